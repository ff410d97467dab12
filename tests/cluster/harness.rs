//! A private cluster for one test.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const SKERRY: &str = env!("CARGO_BIN_EXE_skerry");
pub const CONTROLLER: &str = "controller";
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Two nodes of 16 cores, 64 GiB and eight GPUs: A100s in n1, V100s in n2.
const CONFIGURATION: &str = "
ClusterName=test
SlurmctldPort=0
SlurmdParameters=config_overrides
SchedulerParameters=requeue_delay=0
TaskPlugin=task/none
DefMemPerCPU=1024
KillWait=1
GresTypes=gpu
Licenses=solver:2
NodeName=DEFAULT NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=8 RealMemory=65536
NodeName=n1 Gres=gpu:a100:8 Features=a100
NodeName=n2 Gres=gpu:v100:8 Features=v100
PartitionName=gpu Nodes=ALL Default=YES DefaultTime=60
PartitionName=debug Nodes=n1 MaxTime=30
";

pub struct Cluster {
    daemons: BTreeMap<String, Child>,
    dir: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with("")
    }

    /// Adds lines to slurm.conf.
    pub fn with(more: &str) -> Self {
        Self::with_agents(more, &[])
    }

    /// Also starts the agents of the nodes that those lines add.
    pub fn with_agents(more: &str, nodes: &[&str]) -> Self {
        let dir = tempfile::Builder::new().prefix("skerry-test-").tempdir_in("/tmp").unwrap();
        let root = dir.path().display();
        let places = format!("StateSaveLocation={root}/state\nSlurmdSpoolDir={root}/spool/%n");
        std::fs::write(dir.path().join("slurm.conf"), format!("{CONFIGURATION}{places}\n{more}\n"))
            .unwrap();
        std::fs::create_dir(dir.path().join("work")).unwrap();
        let mut cluster = Self { daemons: BTreeMap::new(), dir };
        assert!(
            cluster
                .command(SKERRY)
                .arg("link")
                .arg(cluster.dir.path().join("bin"))
                .status()
                .unwrap()
                .success()
        );
        [CONTROLLER, "n1", "n2"].iter().chain(nodes).for_each(|name| cluster.start_daemon(name));
        cluster.eventually("sinfo -h -o %t", "idle");
        cluster
    }

    /// The folder in which commands run.
    pub fn work_dir(&self) -> PathBuf {
        self.dir.path().join("work")
    }

    pub fn command(&self, program: &str) -> Command {
        let (mut command, root) = (Command::new(program), self.dir.path());
        command.env_clear().current_dir(self.work_dir()).stdin(Stdio::null());
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", root.display())).env("TZ", "UTC");
        command.env("SLURM_CONF", root.join("slurm.conf")).env("SKERRY_RUN_DIR", root.join("run"));
        command
    }

    /// Starts the controller, or a node's agent.
    pub fn start_daemon(&mut self, name: &str) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.dir.path().join("daemons.log"))
            .unwrap();
        let arguments =
            if name == CONTROLLER { vec![CONTROLLER] } else { vec!["agent", "--node", name] };
        let daemon = self
            .command(SKERRY)
            .args(arguments)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        if let Some(mut earlier) = self.daemons.insert(name.into(), daemon.unwrap()) {
            assert!(earlier.try_wait().unwrap().is_some(), "{name} runs already");
        }
    }

    pub fn kill_daemon(&mut self, name: &str) {
        let mut daemon = self.daemons.remove(name).unwrap();
        daemon.kill().unwrap();
        daemon.wait().unwrap();
    }

    /// Starts a shell script, with both its output streams on one pipe.
    pub fn spawn(&self, script: &str) -> Child {
        self.command("sh")
            .arg("-c")
            .arg(format!("exec 2>&1\n{script}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// What a shell script prints and, if it fails, its status.
    pub fn sh(&self, script: &str) -> String {
        output_of(self.spawn(script))
    }

    #[track_caller]
    pub fn check(&self, script: &str, expected: &str) {
        assert_eq!(self.sh(script), expected, "from: {script}");
    }

    /// Runs a script that must print nothing and succeed.
    #[track_caller]
    pub fn run(&self, script: &str) {
        self.check(script, "");
    }

    #[track_caller]
    pub fn eventually(&self, script: &str, expected: &str) {
        let began = Instant::now();
        while self.sh(script) != expected {
            if began.elapsed() > PATIENCE {
                return self.check(script, expected);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub fn await_state(&self, job: &str, state: &str) {
        self.eventually(&format!("squeue -h -t all -j {job} -o %T"), state);
    }

    #[track_caller]
    pub fn await_empty_queue(&self) {
        self.eventually("squeue -h", "");
    }

    /// The named `Key=Value` pairs of `scontrol show job`, in its order.
    pub fn fields(&self, job: &str, keys: &str) -> String {
        let shown = self.sh(&format!("scontrol show job {job}"));
        let is_named = |pair: &&str| {
            pair.split_once('=').is_some_and(|(key, _)| keys.split(' ').any(|named| named == key))
        };
        Vec::from_iter(shown.split_whitespace().filter(is_named)).join(" ")
    }

    /// Makes a shell script of `body`, which runs in the folder of the commands wherever it is
    /// started. A shell writes it, since a file that this process had open could be busy.
    pub fn install(&self, name: &str, body: &str) {
        let folder = self.work_dir();
        self.write("draft", format!("#!/bin/sh\ncd {}\n{body}\n", folder.display()));
        self.run(&format!("install -D -m 755 draft {name}"));
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.work_dir().join(name), contents).unwrap();
    }
}

pub fn output_of(script: Child) -> String {
    let output = script.wait_with_output().unwrap();
    let status =
        output.status.code().filter(|&code| code != 0).map(|code| format!("[exit {code}]"));
    (String::from_utf8_lossy(&output.stdout).into_owned() + &status.unwrap_or_default())
        .trim_end()
        .into()
}

impl Drop for Cluster {
    /// Jobs outlive the daemons, so they are cancelled first.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                std::fs::read_to_string(self.dir.path().join("daemons.log")).unwrap_or_default()
            );
        }
        if self.daemons.contains_key(CONTROLLER) {
            self.sh("scancel --me; for _ in $(seq 200); do [ -n \"$(squeue -h)\" ] || break; sleep 0.05; done");
        }
        for name in Vec::from_iter(self.daemons.keys().cloned()) {
            self.kill_daemon(&name);
        }
    }
}
