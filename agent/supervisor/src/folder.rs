//! An attempt's folder in the spool. Nothing in it is synced: a reboot ends the attempt anyway.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use prost::Message;

use crate::connection::Connection;
use crate::protocol::{Cgroups, Outcome, Presence, StepOutcome, VERSION};
use crate::tree;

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
        let traced =
            self.presence().map(|presence| tree::kill_leftovers(&presence, &self.marker()));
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

    pub(crate) fn presence(&self) -> Option<Presence> {
        let presence = Presence::decode(&*fs::read(self.0.join(PRESENCE)).ok()?).ok();
        presence.filter(|found| found.version == VERSION)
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
