//! An attempt's folder in the spool. Nothing in it is synced: a reboot ends the attempt anyway.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, fchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use prost::Message;

use crate::connection::{Connection, Listener, file_of};
use crate::protocol::{Cgroups, Outcome, Plan, Presence, StepOutcome, VERSION};
use crate::{PROGRAM_NAME, tree};

const PRESENCE: &str = "supervisor";
const CGROUPS: &str = "cgroups";
const OUTCOME: &str = "outcome";
/// Holds a file for each step that has not been forgotten, which is empty while the step runs.
const STEPS: &str = "steps";
/// Scripts look for this name in `$0` to learn that they run as a batch job.
const SCRIPT: &str = "slurm_script";

/// Others may pass through it, to a script that only its owner can read.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// `path` must be absolute.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Fails if it exists, so that an attempt starts at most once.
    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().mode(0o711).create(&self.0)
    }

    /// Follows no links.
    pub fn remove(&self) -> io::Result<()> {
        self.cgroups().as_ref().map(Cgroups::dissolve);
        fs::remove_dir_all(&self.0)
    }

    /// The command that starts a supervisor here, and a connection that already leads to it.
    /// Drop the command once it is spawned: until then the supervisor seems alive.
    pub fn prepare(&self, plan: &Plan) -> io::Result<(Command, Connection)> {
        let listener = Listener::bind(&self.0)?;
        let connection = self.connect()?.ok_or(io::ErrorKind::ConnectionRefused)?;
        // This is the agent's own version even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(PROGRAM_NAME).arg(&self.0);
        command.stdin(listener.0).stdout(file_of(plan)?).stderr(Stdio::null());
        Ok((command, connection))
    }

    /// None if no supervisor is alive here.
    pub fn connect(&self) -> io::Result<Option<Connection>> {
        Connection::dial(&self.0)
    }

    /// Whether a supervisor got far enough that something of the job may have run.
    pub fn was_started(&self) -> bool {
        self.0.join(PRESENCE).exists()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        Outcome::read(&fs::read(self.0.join(OUTCOME)).ok()?)
    }

    pub fn write_outcome(&self, outcome: &Outcome) -> io::Result<()> {
        let unfinished = self.0.join(OUTCOME).with_extension("new");
        create_file(&unfinished, 0o600)?.write_all(&outcome.encode_to_vec())?;
        fs::rename(unfinished, self.0.join(OUTCOME))
    }

    /// The steps that have come here and not been forgotten, with the outcomes of those that ended.
    pub fn steps(&self) -> Vec<(u32, Option<StepOutcome>)> {
        let read = |entry: fs::DirEntry| {
            let number = entry.file_name().to_str()?.parse().ok()?;
            let bytes = fs::read(entry.path()).ok()?;
            Some((number, StepOutcome::decode(&*bytes).ok().filter(|_| !bytes.is_empty())))
        };
        let entries = fs::read_dir(self.0.join(STEPS)).into_iter().flatten().flatten();
        let mut steps: Vec<_> = entries.filter_map(read).collect();
        steps.sort_by_key(|&(number, _)| number);
        steps
    }

    /// Kills what can be traced to a supervisor that died, and tells which processes those were.
    /// Repeat it until it gives None.
    pub fn kill_leftovers(&self) -> Option<Vec<i32>> {
        let bytes = fs::read(self.0.join(PRESENCE)).unwrap_or_default();
        let presence = Presence::decode(&*bytes).ok().filter(|found| found.version == VERSION);
        let traced = presence.map(|presence| tree::kill_leftovers(&presence, &self.marker()));
        let lasting = self.cgroups().filter(|cgroups| !cgroups.dissolve());
        let left = [traced.filter(|it| !it.is_empty()), lasting.map(|cgroups| cgroups.members())];
        left.into_iter().flatten().reduce(|traced, members| [traced, members].concat())
    }

    /// None if the job is not confined, or not yet.
    pub fn cgroups(&self) -> Option<Cgroups> {
        let cgroups = Cgroups::decode(&*fs::read(self.0.join(CGROUPS)).ok()?).ok();
        cgroups.filter(|cgroups| !cgroups.is_empty())
    }

    pub(crate) fn write_cgroups(&self, cgroups: &Cgroups) -> io::Result<()> {
        create_file(&self.0.join(CGROUPS), 0o600)?.write_all(&cgroups.encode_to_vec())
    }

    /// The variable by which a job's processes are known once their supervisor is gone.
    pub(crate) fn marker(&self) -> Vec<u8> {
        [b"SKERRY_JOB_SPOOL=", self.0.as_os_str().as_bytes()].concat()
    }

    /// The variable by which a step's processes are known once the step's own process is gone.
    pub(crate) fn step_marker(&self, number: u32) -> Vec<u8> {
        [b"SKERRY_STEP_SPOOL=", self.step(number).as_os_str().as_bytes()].concat()
    }

    fn step(&self, number: u32) -> PathBuf {
        self.0.join(STEPS).join(number.to_string())
    }

    /// A full spool stops no step: the supervisor remembers what it could not write.
    pub(crate) fn write_step(&self, number: u32, outcome: Option<&StepOutcome>) {
        let bytes = outcome.map(Message::encode_to_vec).unwrap_or_default();
        DirBuilder::new().mode(0o700).create(self.0.join(STEPS)).ok();
        // One small write, so a reader finds all of it or none.
        let mut options = File::options();
        let file = options.write(true).create(true).mode(0o600).open(self.step(number));
        file.and_then(|mut file| file.write_all(&bytes)).ok();
    }

    pub(crate) fn remove_step(&self, number: u32) {
        fs::remove_file(self.step(number)).ok();
    }

    pub(crate) fn write_presence(&self, presence: &Presence) -> io::Result<()> {
        create_file(&self.0.join(PRESENCE), 0o600)?.write_all(&presence.encode_to_vec())
    }

    pub(crate) fn script(&self) -> PathBuf {
        self.0.join(SCRIPT)
    }

    pub(crate) fn write_script(&self, script: &[u8], owner: u32) -> io::Result<()> {
        let mut file = create_file(&self.script(), 0o500)?;
        file.write_all(script)?;
        fchown(&file, Some(owner), None)
    }
}

fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(mode).open(path)
}
