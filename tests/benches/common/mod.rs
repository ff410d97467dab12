//! What the benchmarks share: daemons that end with them, requests, and figures.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skerry_model::{JobSpec, Process};
use skerry_proto::{Wire, v1};

const PATIENCE: Duration = Duration::from_secs(60);

/// The binary in `SKERRY`, or else that of this build.
pub fn skerry(run_dir: &Path) -> Command {
    let named = std::env::var_os("SKERRY").unwrap_or(env!("CARGO_BIN_EXE_skerry").into());
    let mut command = Command::new(named);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("SKERRY_RUN_DIR", run_dir);
    command.stdin(Stdio::null());
    command
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn mebibytes_of(pid: &str, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().unwrap() / 1024.0
}

/// It is killed when dropped.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let spawned = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        Self(spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }

    /// A line of its status in /proc, such as `VmHWM`.
    pub fn mebibytes(&self, field: &str) -> f64 {
        mebibytes_of(&self.0.id().to_string(), field)
    }

    /// What the children of its first thread hold that no file does.
    pub fn mebibytes_of_children(&self) -> f64 {
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id()));
        children.unwrap().split_whitespace().map(|pid| mebibytes_of(pid, "RssAnon:")).sum()
    }

    /// Of all its threads, those that have ended too.
    pub fn processor_time(&self) -> Duration {
        let clock = nix::time::clock_getcpuclockid(Pid::from_raw(self.0.id() as i32)).unwrap();
        clock.now().unwrap().into()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Some(found) => return found,
            None => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn fresh_key() -> Vec<u8> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    u128::from(NEXT.fetch_add(1, Ordering::Relaxed)).to_be_bytes().into()
}

pub fn spec() -> JobSpec {
    let (work_dir, arguments) = ("/home/someone/project".into(), vec!["train.sh".into()]);
    let process = Process { work_dir, arguments, ..Process::default() };
    JobSpec { name: "train".into(), process, ..JobSpec::default() }
}

/// With a short script, and an environment of about 1 KiB.
pub fn submission(spec: &JobSpec) -> v1::SubmitRequest {
    let variables = (0..20).map(|number| format!("VARIABLE_{number}={:40}", "").into()).collect();
    v1::SubmitRequest {
        request_key: fresh_key(),
        spec: spec.to_wire(),
        script: b"#!/bin/sh\nsrun python train.py\n".into(),
        environment: Some(v1::Environment { variables, limits: Vec::new() }),
        ..v1::SubmitRequest::default()
    }
}

/// The time that `share` of them do not exceed.
pub fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort_unstable();
    let place = (times.len() as f64 * share).ceil() as usize;
    times.get(place.saturating_sub(1)).copied().unwrap_or_default()
}
