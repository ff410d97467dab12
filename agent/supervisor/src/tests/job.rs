//! A real supervisor running a script in a folder of its own.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::unistd::{getegid, geteuid};
use tempfile::TempDir;

use crate::protocol::{Batch, Command, Outcome, Plan, StopReason};
use crate::{Connection, Folder, Nursery};

/// Lets the test binary be a supervisor, as the first line of the real one's `main` does.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn take_over_if_asked() {
        crate::take_over_if_asked();
    }
    take_over_if_asked
};

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// None once it is gone.
pub fn state_of(pid: &str) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit(") ").next()?.chars().next()
}

pub struct Job {
    pub plan: Plan,
    pub folder: Folder,
    pub connection: Option<Connection>,
    supervisor: Option<i32>,
    scratch: TempDir,
}

impl Job {
    pub fn of(script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::set_permissions(&scratch, PermissionsExt::from_mode(0o777)).unwrap();
        let path = |name| scratch.path().join(name).into_os_string().into_vec();
        let batch = Batch {
            script: format!("#!/bin/sh\n{script}\n").into(),
            environment: vec![b"PATH=/usr/bin:/bin".into()],
            work_dir: path(""),
            stdin: b"/dev/null".into(),
            stdout: path("out"),
            stderr: path("out"),
            umask: 0o022,
            ..Batch::default()
        };
        let plan = Plan {
            job: 1,
            node: "n2".into(),
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            kill_wait: 600_000,
            batch: Some(batch),
            ..Plan::default()
        };
        // Longer than a socket's address can be.
        let folder = Folder::at(scratch.path().join("a".repeat(120)));
        Self { plan, folder, connection: None, supervisor: None, scratch }
    }

    pub fn batch(&mut self) -> &mut Batch {
        self.plan.batch.as_mut().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn path_bytes(&self, name: &str) -> Vec<u8> {
        self.path(name).into_os_string().into_vec()
    }

    pub fn start(&mut self) {
        let mut processes = Vec::new();
        self.start_from(&mut Nursery::default(), &mut processes);
        assert!(processes[0].wait().unwrap().success());
    }

    pub fn start_from(&mut self, nursery: &mut Nursery, processes: &mut Vec<Child>) {
        self.folder.create().unwrap();
        fs::set_permissions(self.folder.path(), PermissionsExt::from_mode(0o711)).unwrap();
        let spawn = |mut command: std::process::Command| {
            processes.push(command.spawn()?);
            Ok(processes[processes.len() - 1].id())
        };
        self.connection = Some(nursery.start_supervisor(&self.folder, &self.plan, spawn).unwrap());
        self.supervisor = Some(eventually(|| self.folder.presence()).pid);
    }

    pub fn supervisor_pid(&self) -> i32 {
        self.supervisor.unwrap()
    }

    fn is_supervised(&self) -> bool {
        self.supervisor.is_some_and(|pid| state_of(&pid.to_string()).is_some_and(|it| it != 'Z'))
    }

    pub fn tell(&self, command: Command) {
        self.connection.as_ref().unwrap().command(command).unwrap();
    }

    pub fn stop(&mut self, reason: StopReason) -> Outcome {
        self.tell(Command::Stop(reason.into()));
        self.wait()
    }

    /// What the supervisor stored, which must be what it told.
    pub fn wait(&mut self) -> Outcome {
        eventually(|| (!self.is_supervised()).then_some(()));
        let stored = self.folder.outcome();
        if let Some(connection) = self.connection.take() {
            assert_eq!(connection.outcome().unwrap(), stored);
        }
        stored.unwrap()
    }

    pub fn run(&mut self) -> Outcome {
        self.start();
        self.wait()
    }

    /// Waits until the file holds so many lines.
    pub fn lines(&self, name: &str, count: usize) -> Vec<String> {
        eventually(|| {
            let text = String::from_utf8_lossy(&fs::read(self.path(name)).ok()?).into_owned();
            (text.matches('\n').count() >= count).then(|| text.lines().map(Into::into).collect())
        })
    }
}

impl Drop for Job {
    /// A failed test leaves nothing running.
    fn drop(&mut self) {
        if self.is_supervised() {
            crate::tree::signal_process(self.supervisor_pid(), libc::SIGKILL);
        }
        self.folder.kill_leftovers();
    }
}
