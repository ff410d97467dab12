//! Times takeovers, and submissions on etcd beside those on one controller. Everything runs on
//! loopback, with `etcd` from the PATH: `cargo bench --workspace --bench failover`.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod common;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use common::{Daemon, eventually, free_port, quantile, skerry};
use nix::sys::signal::Signal;
use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::v1::{SubmitRequest, controller_client::ControllerClient};
use tempfile::TempDir;

const TAKEOVERS: usize = 9;
const SUBMITTING_TIME: Duration = Duration::from_secs(3);
const QUEUED_JOBS: usize = 10_000;

struct Site {
    controllers: Vec<Daemon>,
    _etcd: Vec<Daemon>,
    folder: TempDir,
}

impl Site {
    /// With more than one controller, three members of etcd run too.
    fn start(controllers: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = |_| format!("http://127.0.0.1:{}", free_port());
        let members = if controllers > 1 { 0..3 } else { 0..0 };
        let [clients, peers] = [(); 2].map(|()| Vec::from_iter(members.clone().map(url)));
        let cluster = Vec::from_iter(members.clone().map(|it| format!("e{it}={}", peers[it])));
        let start_member = |index: usize| {
            let mut etcd = Command::new("etcd");
            etcd.current_dir(folder.path()).args(["--name", &format!("e{index}")]);
            etcd.args(["--listen-client-urls", &clients[index]]);
            etcd.args(["--advertise-client-urls", &clients[index]]);
            etcd.args(["--listen-peer-urls", &peers[index]]);
            etcd.args(["--initial-advertise-peer-urls", &peers[index]]);
            Daemon::start(
                etcd.args(["--initial-cluster", &cluster.join(",")]),
                &folder.path().join("log"),
            )
        };
        let _etcd = members.map(start_member).collect();
        let mut site = Self { controllers: Vec::new(), _etcd, folder };

        let root = site.folder.path().display();
        let mut shared = format!("SlurmctldPort={}\nSlurmdSpoolDir={root}/spool\n", free_port());
        shared += "NodeName=n1 NodeAddr=127.0.0.1 Port=0 Pretend=YES CPUs=4\n";
        shared.extend(
            (0..controllers).map(|it| format!("SlurmctldHost=c{it}(127.0.0.{})\n", it + 1)),
        );
        shared.extend((controllers > 1).then(|| format!("EtcdEndpoints={}\n", clients.join(","))));
        for index in 0..controllers {
            let own = format!("{shared}StateSaveLocation={root}/state{index}\n");
            std::fs::write(site.path(&format!("c{index}.conf")), own).unwrap();
        }
        site.controllers =
            (0..controllers).map(|it| site.start_controller(it, controllers)).collect();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn start_controller(&self, index: usize, of: usize) -> Daemon {
        let name = format!("c{index}");
        let mut command = skerry(&self.path(&name));
        command.args(["controller", "--config"]).arg(self.path(&format!("{name}.conf")));
        Daemon::start(command.args((of > 1).then(|| format!("--name={name}"))), &self.path("log"))
    }

    /// What a command prints, if it succeeds on that machine.
    fn run(&self, machine: &str, arguments: &str) -> Option<String> {
        let mut command = skerry(&self.path(machine));
        let output = command.args(arguments.split(' ')).current_dir("/").output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    /// Waits until every standby is ready.
    fn leader(&self) -> usize {
        eventually("the controllers", || {
            let said = self.run("c0", "scontrol ping")?;
            let leader = said.lines().find_map(|line| line.strip_suffix(" leads")).unwrap_or("c0");
            (!said.contains("DOWN") && !said.contains("not ready"))
                .then(|| leader[1..].parse().unwrap())
        })
    }

    /// Of held jobs, through the leader's socket. It ends after `time`, or at `most`.
    fn submissions_a_second(&self, callers: usize, time: Duration, most: usize) -> f64 {
        let socket = RunDir(self.path(&format!("c{}", self.leader()))).controller_socket();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let client = ControllerClient::new(connect_unix(&socket).await.unwrap());
            let began = Instant::now();
            let submit = |mut client: ControllerClient<_>| async move {
                let mut count = 0;
                while began.elapsed() < time && count < most / callers {
                    let request =
                        SubmitRequest { hold: true, ..common::submission(&common::spec()) };
                    client.submit(request).await.unwrap();
                    count += 1;
                }
                count
            };
            let all = tokio::task::JoinSet::from_iter((0..callers).map(|_| submit(client.clone())));
            all.join_all().await.iter().sum::<usize>() as f64 / began.elapsed().as_secs_f64()
        })
    }

    /// The agent joins by token, so that it leans on no controller's socket. Root may submit there.
    fn start_agent(&self) -> Daemon {
        let token = eventually("a token", || self.run("c0", "token create --admin"));
        std::fs::write(self.path("token"), token).unwrap();
        let settings = std::fs::read_to_string(self.path("c0.conf")).unwrap();
        let port = settings.lines().next().unwrap().trim_start_matches("SlurmctldPort=");
        let mut agent = skerry(&self.path("n1"));
        agent.args(["agent", "--node=n1", &format!("--join=127.0.0.1:{port}")]);
        agent
            .arg("--token-file")
            .arg(self.path("token"))
            .arg("--state-dir")
            .arg(self.path("agent"));
        Daemon::start(&mut agent, &self.path("log"))
    }

    /// From the fault until a job that is submitted on the node right after it has run.
    fn time_takeovers(&mut self, what: &str, signal: Option<Signal>) {
        let job = "sbatch --wait -o /dev/null --wrap true";
        let mut times = Vec::new();
        for round in 0..TAKEOVERS {
            let leader = self.leader();
            eventually("the node", || self.run("n1", job));
            // Faults are to fall all over the time between two renewals of the lease.
            std::thread::sleep(Duration::from_millis(111) * round as u32);
            let began = Instant::now();
            match signal {
                Some(signal) => self.controllers[leader].signal(signal),
                None => drop(self.run(&format!("c{leader}"), "scontrol takeover").unwrap()),
            }
            self.run("n1", job).unwrap();
            times.push(began.elapsed());
            match signal {
                Some(Signal::SIGKILL) => {
                    self.controllers[leader] = self.start_controller(leader, 3)
                }
                _ => self.controllers[leader].signal(Signal::SIGCONT),
            }
        }
        let [median, longest] = [0.5, 1.0].map(|share| quantile(&mut times, share));
        println!("{what}: median {median:.2?}, longest {longest:.2?} of {TAKEOVERS}");
    }
}

fn main() {
    for callers in [1, 64] {
        let [sled, etcd] = [1, 3]
            .map(|it| Site::start(it).submissions_a_second(callers, SUBMITTING_TIME, usize::MAX));
        println!("submissions a second, {callers} at a time: {sled:.0} on sled, {etcd:.0} on etcd");
    }
    let mut site = Site::start(3);
    site.submissions_a_second(50, Duration::MAX, QUEUED_JOBS);
    let _agent = site.start_agent();
    println!("with {} jobs queued:", site.run("c0", "squeue -h").unwrap().lines().count());
    site.time_takeovers("kill -9 of the leader", Some(Signal::SIGKILL));
    site.time_takeovers("SIGSTOP of the leader", Some(Signal::SIGSTOP));
    site.time_takeovers("scontrol takeover", None);
}
