//! Starting the batch script.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{AccessFlags, Pid, access, execve, getpid, pipe2, setpgid};
use prost::Message;

use super::environment::Environment;
use super::limits::{Limits, bind_to};
use super::task_hook::TaskHooks;
use super::{Exit, Failure, cannot, close_descriptors, enter_cgroup, enter_work_dir};
use super::{identity, launch_failed, spawn, streams};
use crate::Folder;
use crate::cgroup::Leaf;
use crate::connection::MAX_PACKET_BYTES;
use crate::protocol::{Batch, Cause, Outcome, Plan};
use crate::tally::Tally;
use crate::usage::{FIRST_SAMPLE, SAMPLE_INTERVAL};

/// The script's process, as its supervisor knows it.
pub struct Script {
    pid: i32,
    exit: Option<Exit>,
    /// The process of the `TaskEpilog`, which follows the script's.
    epilog: Option<i32>,
    /// Holds an [`Outcome`] if the child failed before it became the script.
    failures: File,
    /// Of its processes that have ended, with the most memory that was seen in use.
    usage: Tally,
    next_sample: Instant,
}

impl Script {
    /// Does not wait for `exec`.
    pub fn start(plan: &Plan, batch: &Batch, folder: &Folder) -> io::Result<Self> {
        folder.write_script(&batch.script, plan.uid)?;
        let (failures, report) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let mut report = File::from(report);
        let pid = spawn(&[report.as_raw_fd()], || {
            let Err(failure) = become_script(plan, batch, folder, &report);
            report.write_all(&failure.encode_to_vec()).ok();
            streams::error(&failure.explanation);
        })?;
        let (usage, next_sample) = (Tally::default(), Instant::now() + FIRST_SAMPLE);
        Ok(Self { pid, exit: None, epilog: None, failures: failures.into(), usage, next_sample })
    }

    /// The script's process and then its epilog's. None once both have ended.
    pub fn pid(&self) -> Option<i32> {
        self.exit.is_none().then_some(self.pid).or(self.epilog)
    }

    pub fn ended(&mut self, exit: Exit, plan: &Plan, folder: &Folder) {
        if self.epilog.take().is_some() {
            return;
        }
        self.exit = Some(exit);
        let Some(batch) = plan.batch.as_ref().filter(|_| hooks(plan).has_epilog()) else { return };
        let run = || {
            setpgid(Pid::from_raw(0), Pid::from_raw(0)).ok();
            if enter_cgroup(plan, Leaf::Batch).and(identity::assume(plan.uid, plan.gid)).is_ok() {
                umask(Mode::from_bits_truncate(batch.umask));
                let environment = complete(Environment::default(), batch, folder, self.pid);
                hooks(plan).run_epilogs(&environment, &batch.work_dir);
            }
        };
        self.epilog = spawn(&[], run).ok();
    }

    /// Counts in the script's own process, or one that it left behind.
    pub fn charge(&mut self, ended: Tally) {
        self.usage.add(ended);
    }

    pub fn next_sample(&self) -> Instant {
        self.next_sample
    }

    /// The kernel keeps each process's own peak. Only a look finds that of all of them together.
    pub fn sample_memory(&mut self, processes: &[i32]) {
        self.usage.add(Tally::of_live(processes));
        self.next_sample = Instant::now() + SAMPLE_INTERVAL;
    }

    /// Adds how the script ended, or why it never began.
    pub fn complete(mut self, outcome: Outcome) -> Outcome {
        let mut report = [0; MAX_PACKET_BYTES];
        let length = self.failures.read(&mut report).unwrap_or(0);
        match report.get(..length).and_then(Outcome::read) {
            Some(failure) if outcome.cause() == Cause::Exited => failure,
            _ => {
                // A script that is itself unkillable has no status.
                let Exit { code, signal, .. } = self.exit.unwrap_or_else(Exit::killed);
                Outcome { code, signal, usage: Some(self.usage.into_usage().into()), ..outcome }
            }
        }
    }
}

fn hooks(plan: &Plan) -> TaskHooks<'_> {
    TaskHooks { prologs: [&plan.hooks.task_prolog, &[]], epilogs: [&[], &plan.hooks.task_epilog] }
}

/// Lays the job's variables over `environment`.
fn complete(mut environment: Environment, batch: &Batch, folder: &Folder, pid: i32) -> Environment {
    batch.environment.iter().for_each(|variable| environment.put(variable));
    environment.put(format!("SLURM_TASK_PID={pid}").as_bytes());
    environment.put(&folder.marker());
    environment
}

fn become_script(plan: &Plan, batch: &Batch, folder: &Folder, report: &File) -> Failure {
    // A group of its own, so that `kill 0` in the script spares the supervisor.
    setpgid(Pid::from_raw(0), Pid::from_raw(0)).ok();
    enter_cgroup(plan, Leaf::Batch)?;
    identity::assume(plan.uid, plan.gid)?;
    umask(Mode::from_bits_truncate(batch.umask));
    streams::connect(batch)?;
    bind_to(&plan.cpus);
    enter_work_dir(&batch.work_dir)?;

    let inherited =
        if batch.login_environment { Environment::at_login()? } else { Environment::default() };
    let mut environment = complete(inherited, batch, folder, getpid().as_raw());
    hooks(plan).run_prologs(&mut environment);
    environment.provide_temporary_folder();
    let environment = environment.for_exec();

    let script = folder.script();
    let word = |bytes: &[u8]| {
        CString::new(bytes).map_err(|_| launch_failed("an argument of the script holds a NUL byte"))
    };
    let program = word(script.as_os_str().as_bytes())?;
    let arguments = batch.arguments.iter().map(|argument| word(argument));
    let arguments: Result<Vec<_>, _> = [Ok(program.clone())].into_iter().chain(arguments).collect();
    let arguments = arguments?;

    // The name service may have opened some.
    close_descriptors(&[report.as_raw_fd()]);
    Limits::capped(&batch.limits).apply();
    let Err(error) = execve(&program, &arguments, &environment);
    Err(exec_failure(&script, &batch.script, error))
}

/// As in Slurm, the exit code is the error's number.
fn exec_failure(path: &Path, script: &[u8], error: Errno) -> Outcome {
    if let Err(error) = access(path, AccessFlags::X_OK) {
        let mut problem = cannot("run the script's copy", path.as_os_str().as_bytes(), error);
        problem.extend(b"; users must be able to reach the spool, and it must not be noexec");
        return Outcome::new(Cause::NodeFault, problem);
    }
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words =
        first_line.strip_prefix(b"#!").unwrap_or_default().split(|byte| b" \t".contains(byte));
    let explanation = match (error, words.find(|word| !word.is_empty())) {
        (Errno::E2BIG, _) => cannot("pass on", b"so large an environment or argument", error),
        (_, Some(interpreter)) => cannot("run the script's interpreter", interpreter, error),
        (_, None) => cannot("run", b"a script whose first line names no interpreter", error),
    };
    Outcome { code: error as u32, signal: 0, ..launch_failed(explanation) }
}
