//! The daemons under a service manager, which these tests play.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::harness::{CONTROLLER, Cluster, SKERRY};

struct Service {
    process: Child,
    socket: UnixDatagram,
}

impl Service {
    /// `socket` is as in NOTIFY_SOCKET.
    fn start(cluster: &Cluster, socket: &str, arguments: &[&str]) -> Self {
        let mut command = cluster.command(SKERRY);
        command.args(arguments).stderr(Stdio::null());
        command.env("NOTIFY_SOCKET", socket).env("WATCHDOG_USEC", "200000");
        let address = match socket.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(socket),
        };
        let socket = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { process: command.spawn().unwrap(), socket }
    }

    fn next(&self) -> String {
        let mut message = [0; 256];
        let length = self.socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into()
    }

    /// Reads on meanwhile, as a manager does.
    fn during(&self, work: impl FnOnce() + Send) {
        std::thread::scope(|scope| {
            let work = scope.spawn(work);
            while !work.is_finished() {
                self.next();
            }
        });
    }

    fn stop(mut self, cluster: &Cluster) {
        cluster.run(&format!("kill {}", self.process.id()));
        while self.next() != "STOPPING=1" {}
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[test]
fn the_controller_is_ready_once_it_answers_and_feeds_the_watchdog_while_idle() {
    let mut cluster = Cluster::start();
    cluster.kill_daemon(CONTROLLER);
    let socket = format!("@{}", cluster.work_dir().display());
    let controller = Service::start(&cluster, &socket, &[CONTROLLER]);
    assert_eq!(controller.next(), "READY=1");
    cluster.run(&format!("scontrol ping >/dev/null && kill -HUP {}", controller.process.id()));
    assert_eq!([(); 6].map(|()| controller.next()), ["WATCHDOG=1"; 6]);
    controller.during(|| cluster.run("scontrol reconfigure"));
    controller.stop(&cluster);
}

#[test]
fn an_agent_needs_no_controller_to_be_healthy_and_keeps_the_socket_from_its_children() {
    let mut cluster = Cluster::start();
    cluster.kill_daemon(CONTROLLER);
    cluster.kill_daemon("n1");
    let work = cluster.work_dir().display().to_string();
    cluster.install("check", "env > draft.$$; mv draft.$$ checked");
    let lines = format!("HealthCheckProgram={work}/check HealthCheckInterval=300");
    cluster.run(&format!("echo {lines} >> $SLURM_CONF"));

    let agent = Service::start(&cluster, &format!("{work}/notify"), &["agent", "--node", "n1"]);
    assert_eq!(agent.next(), "READY=1");
    assert_eq!([(); 3].map(|()| agent.next()), ["WATCHDOG=1"; 3]);
    cluster.start_daemon(CONTROLLER);
    agent.during(|| {
        cluster.eventually("grep -c SLURMD_NODENAME checked", "1");
        cluster.run("sbatch -QW -w n1 -o job --wrap env");
    });
    cluster.check("cat checked job | grep -c -e NOTIFY_SOCKET -e WATCHDOG_", "0\n[exit 1]");
    agent.stop(&cluster);
}

#[test]
fn a_hangup_makes_an_agent_read_its_file_without_the_controller() {
    let mut cluster = Cluster::start();
    cluster.kill_daemon(CONTROLLER);
    cluster.kill_daemon("n1");
    let work = cluster.work_dir().display().to_string();
    let agent = Service::start(&cluster, &format!("{work}/notify"), &["agent", "--node", "n1"]);
    assert_eq!(agent.next(), "READY=1");
    cluster.install("check", "touch checked");
    cluster.run(&format!(
        "echo HealthCheckProgram={work}/check HealthCheckInterval=300 >> $SLURM_CONF"
    ));
    agent.during(|| {
        cluster.eventually(&format!("kill -HUP {}; ls checked", agent.process.id()), "checked")
    });
    agent.stop(&cluster);
}

#[test]
fn the_example_configurations_are_honoured_whole() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/examples/config");
    for name in ["minimal", "gpu-cluster"] {
        let file = format!("{examples}/{name}/slurm.conf");
        let loaded = skerry_config::load(Some(file.as_ref())).unwrap();
        assert!(loaded.notices.is_empty(), "{name}: {:?}", loaded.notices);
    }
}
