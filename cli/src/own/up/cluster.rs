//! The daemons of a local cluster, in a private folder that goes when they do.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Pid;
use skerry_model::{ClusterView, Contact, JobAction, JobFilter, JobState, JobView};
use skerry_proto::dial::{RUN_DIR_VARIABLE, RunDir};
use skerry_proto::v1;
use tempfile::TempDir;

use super::Layout;
use crate::client::{Client, NewToken};

const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);

struct Daemon {
    name: String,
    arguments: Vec<String>,
    process: Child,
    log: PathBuf,
}

pub struct LocalCluster {
    client: Client,
    daemons: Vec<Daemon>,
    /// Until then there can be no jobs.
    has_started: bool,
    dir: TempDir,
}

impl LocalCluster {
    /// Returns once every node takes jobs.
    pub fn start(layout: &Layout) -> Result<Self> {
        let dir = private_dir()?;
        std::fs::write(dir.path().join("slurm.conf"), layout.slurm_conf(dir.path()))?;
        crate::own::link::make_links(&dir.path().join("bin"))?;
        std::os::unix::fs::symlink(std::env::current_exe()?, dir.path().join("bin/skerry"))?;
        let client = Client::through(vec![RunDir(dir.path().join("run"))])?;
        let mut cluster = Self { client, daemons: Vec::new(), has_started: false, dir };

        cluster.spawn("controller", &["controller"])?;
        cluster.wait_until("the controller to answer", |client| client.ping().is_ok())?;
        for node in layout.nodes.names() {
            cluster.spawn(&format!("agent-{node}"), &["agent", "--node", node])?;
        }
        let all_connected =
            |view: ClusterView| view.nodes.iter().all(|node| node.contact == Contact::Connected);
        cluster.wait_until("the agents to connect", |client| {
            client.cluster().is_ok_and(all_connected)
        })?;
        cluster.has_started = true;
        Ok(cluster)
    }

    /// A command that finds this cluster, and its Slurm commands before any others.
    pub fn command(&self, program: &OsStr) -> Result<Command> {
        let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let path =
            [self.dir.path().join("bin")].into_iter().chain(std::env::split_paths(&inherited));
        let mut command = Command::new(program);
        command.env("PATH", std::env::join_paths(path)?);
        command.env("SLURM_CONF", self.dir.path().join("slurm.conf"));
        command.env(RUN_DIR_VARIABLE, self.dir.path().join("run"));
        Ok(command)
    }

    pub fn view(&mut self) -> Result<ClusterView> {
        Ok(self.client.cluster()?)
    }

    /// It lasts as long as the cluster.
    pub fn dashboard_token(&mut self) -> Result<NewToken> {
        let purpose = v1::TokenPurpose::Dashboard.into();
        Ok(self.client.create_token(v1::TokenScope { purpose, ..Default::default() }, None)?)
    }

    pub fn finished_jobs(&mut self) -> Result<Vec<JobView>> {
        let mut jobs = self.client.jobs(&in_states(true), false)?;
        jobs.sort_by_key(|view| (view.job.submitted_id(), view.job.task()));
        Ok(jobs)
    }

    fn spawn(&mut self, name: &str, arguments: &[&str]) -> Result<()> {
        let log = self.dir.path().join(format!("{name}.log"));
        let output = File::create(&log)?;
        let mut command = self.command(std::env::current_exe()?.as_os_str())?;
        command.args(arguments).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        for variable in crate::own::service_manager::VARIABLES {
            command.env_remove(variable);
        }
        // Out of reach of the terminal's Ctrl-C, but not left behind if this process is killed.
        command.process_group(0);
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)) };
        let process = command.spawn().with_context(|| format!("cannot start the {name}"))?;
        self.daemons.push(Daemon {
            name: name.into(),
            arguments: arguments.iter().map(ToString::to_string).collect(),
            process,
            log,
        });
        Ok(())
    }

    fn wait_until(&mut self, what: &str, is_ready: impl Fn(&mut Client) -> bool) -> Result<()> {
        let began = Instant::now();
        loop {
            for daemon in &mut self.daemons {
                if daemon.process.try_wait()?.is_some() {
                    bail!("the {} stopped: {}", daemon.name, daemon.last_words());
                }
            }
            if is_ready(&mut self.client) {
                return Ok(());
            }
            if began.elapsed() > PATIENCE {
                let last_words = self.daemons.last().map(Daemon::last_words).unwrap_or_default();
                bail!("gave up waiting for {what}: {last_words}");
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn restart_dead_daemons(&mut self) -> Result<()> {
        let is_dead =
            |daemon: &mut Daemon| !daemon.process.try_wait().is_ok_and(|status| status.is_none());
        for dead in Vec::from_iter(self.daemons.extract_if(.., is_dead)) {
            eprintln!("skerry: the {} had stopped: {}", dead.name, dead.last_words());
            self.spawn(&dead.name, &Vec::from_iter(dead.arguments.iter().map(String::as_str)))?;
        }
        Ok(())
    }

    /// Jobs outlive their agents, so they have to go first.
    fn cancel_jobs(&mut self) -> Result<()> {
        let is_empty = |client: &mut Client| {
            client.jobs(&in_states(false), false).is_ok_and(|jobs| jobs.is_empty())
        };
        if !self.has_started {
            return Ok(());
        }
        self.restart_dead_daemons()?;
        if is_empty(&mut self.client) {
            return Ok(());
        }
        let unfinished = self.client.jobs(&in_states(false), false).unwrap_or_default();
        if unfinished.iter().any(|view| view.job.state != JobState::Completing) {
            eprintln!(
                "skerry: cancelling the jobs that have not finished (sbatch --wait waits for a job)"
            );
        }
        self.wait_until("the jobs to end", |client| {
            client.control(&JobFilter::default(), &JobAction::Cancel).is_ok() && is_empty(client)
        })
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        if let Err(error) = self.cancel_jobs() {
            eprintln!("skerry: some of the jobs' processes may be left: {error:#}");
        }
        for daemon in self.daemons.iter_mut().rev() {
            if daemon.process.try_wait().is_ok_and(|status| status.is_none()) {
                kill(Pid::from_raw(daemon.process.id().cast_signed()), Signal::SIGTERM).ok();
                daemon.process.wait().ok();
            }
        }
    }
}

impl Daemon {
    fn last_words(&self) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        log.lines().last().unwrap_or("it logged nothing").into()
    }
}

fn in_states(finished: bool) -> JobFilter {
    let states = JobState::ALL.iter().copied().filter(|state| state.is_finished() == finished);
    JobFilter { states: states.collect(), ..JobFilter::default() }
}

/// Jobs' scripts must be able to run from it, and a socket's path can have only 107 bytes.
fn private_dir() -> Result<TempDir> {
    let suits = |dir: &PathBuf| {
        let allows_programs =
            statvfs(dir).is_ok_and(|disk| !disk.flags().contains(FsFlags::ST_NOEXEC));
        dir.is_absolute() && dir.as_os_str().len() <= 32 && allows_programs
    };
    let usual = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    let mut builder = tempfile::Builder::new();
    builder.prefix("skerry-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let mut parents = usual.into_iter().chain(std::env::home_dir()).filter(suits);
    parents.find_map(|parent| builder.tempdir_in(parent).ok()).context(
        "found no folder for the cluster: set TMPDIR to a short, writable path that is not mounted noexec",
    )
}
