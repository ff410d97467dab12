//! Agents that join by token. Each has sockets and state of its own and no slurm.conf, as if it
//! were on another machine.

use std::process::Child;

use serde_json::Value;
use tokio::net::TcpSocket;

use crate::harness::{CONTROLLER, Cluster, SKERRY, output_of};

/// Lists n3, and keeps the controller's port through restarts. Gives the controller's address.
fn cluster_with(more: &str) -> (Cluster, String) {
    let cluster = Cluster::start();
    let port = cluster.sh("sed -n 's/.*with TLS on port //p' ../daemons.log");
    cluster.write("more.conf", format!("SlurmctldPort={port}\nNodeName=n3 Gres=gpu:2\n{more}\n"));
    cluster.run(&format!(
        "ln -s {SKERRY} ../bin/skerry; echo Include work/more.conf >>$SLURM_CONF
         scontrol reconfigure; skerry token create --out token >/dev/null 2>&1"
    ));
    (cluster, format!("127.0.0.1:{port}"))
}

/// An address that refuses connections, for as long as the socket is kept.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// Makes what follows run on that machine.
fn on(machine: &str, script: &str) -> String {
    format!("unset SLURM_CONF; export SKERRY_RUN_DIR=$PWD/{machine}.run; {script}")
}

fn agent(machine: &str, options: &str) -> String {
    on(machine, &format!("exec skerry agent --state-dir {machine} {options}"))
}

struct Running(Child);

impl Running {
    fn start(cluster: &Cluster, machine: &str, options: &str) -> Self {
        Self(cluster.spawn(&format!("{} >>{machine}.log 2>&1", agent(machine, options))))
    }

    /// Returns once the machine's commands reach the controller.
    fn connected(cluster: &Cluster, machine: &str, options: &str) -> Self {
        let running = Self::start(cluster, machine, options);
        await_link(cluster, machine);
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[track_caller]
fn await_link(cluster: &Cluster, machine: &str) {
    let ping = format!("scontrol ping >/dev/null 2>&1 && echo up || cat {machine}.log");
    cluster.eventually(&on(machine, &ping), "up");
}

#[test]
fn a_joined_node_runs_jobs_and_needs_neither_token_nor_controller_to_start_again() {
    let (mut cluster, address) = cluster_with("");
    cluster.run(r#"printf '\357\273\277  %s \r\n\r\n' "$(cat token)" >saved"#);
    let (_socket, closed) = closed_port();
    let options = format!("--node n3 --join {closed},{address} --token-file saved");
    let first = Running::connected(&cluster, "far", &options);
    cluster.check(
        "srun -Q -w n3 sh -c 'grep -c NodeName=n3 $SLURM_CONF'
         stat -c %a far/credentials far/credentials/key.pem far/conf/slurm.conf",
        "1\n700\n600\n644",
    );
    cluster.run("! grep -rF $(cut -d. -f3 token) far far.log ../daemons.log");

    drop(first);
    cluster.kill_daemon(CONTROLLER);
    cluster.run("rm saved");
    let second = Running::start(&cluster, "far", &options);
    cluster.eventually("grep -c 'srun reaches it' far.log", "2");
    cluster.start_daemon(CONTROLLER);
    await_link(&cluster, "far");

    drop(second);
    let _plain = Running::connected(&cluster, "far", "");
    cluster.check("srun -Q -w n3 printenv SLURMD_NODENAME", "n3");
}

#[test]
fn a_login_node_is_no_node_and_follows_the_configuration() {
    let (cluster, address) = cluster_with("");
    let options = format!("--node door --login --join {address} --token-file token");
    let _door = Running::connected(&cluster, "door", &options);
    cluster.check(&on("door", "sinfo -hN -p gpu -o %N | xargs"), "n1 n2 n3");
    cluster.run("echo PartitionName=added Nodes=n1 >>more.conf; scontrol reconfigure");
    cluster.eventually(&on("door", "skerry config check | grep -c 'partition added:'"), "1");
}

#[test]
fn a_change_to_what_the_agent_reads_for_itself_is_taken_up() {
    let (cluster, address) = cluster_with("");
    let options = format!("--node n3 --join {address} --token-file token");
    let _far = Running::connected(&cluster, "far", &options);
    cluster.install("check", "echo $SLURM_CONF >checked.$SLURMD_NODENAME");
    cluster.run(
        "echo HealthCheckProgram=$PWD/check HealthCheckInterval=1 >>more.conf; scontrol reconfigure",
    );
    cluster.eventually("sed s,$PWD/,, checked.n3", "far.run/conf/slurm.conf");
}

#[test]
fn a_step_outlasts_the_certificates_first_term() {
    let (cluster, address) = cluster_with("CertificateLifetime=8seconds");
    let options = format!("--node n3 --join {address} --token-file token");
    let _far = Running::connected(&cluster, "far", &options);
    let step = cluster.spawn(
        "srun -Q -w n3 sh -c 'touch began; until [ -e go ]; do sleep 0.05; done; echo whole'",
    );
    cluster.eventually("ls began", "began");
    let expires = || {
        let listed: Value = serde_json::from_str(&cluster.sh("skerry member list --json")).unwrap();
        listed["members"][2]["expires"].as_i64().unwrap()
    };
    // The controller's clock is this machine's, and the expiry is cut to whole seconds.
    let first_end = expires();
    cluster.eventually(&format!("test $(date +%s) -gt {first_end} && echo over"), "over");
    assert!(expires() > first_end);
    cluster.write("go", "");
    assert_eq!(output_of(step), "whole");
    cluster.check("grep -c 'connected to the controller' far.log", "1");
}

#[test]
fn a_machine_that_joins_again_keeps_its_name_and_its_role() {
    let (cluster, address) = cluster_with("");
    let options = format!("--node door --login --join {address} --token-file token");
    drop(Running::connected(&cluster, "door", &options));
    cluster.run("skerry member remove door; skerry token create >token");
    let _door = Running::connected(&cluster, "door", "--token-file token");
    cluster.check(
        "skerry member list | awk '$2 == \"connected\" && $3 == \"login\" {print $1}'",
        "door",
    );
}

#[test]
fn an_idle_node_does_not_cling_to_a_port_that_is_no_longer_its_own() {
    let port = closed_port().0.local_addr().unwrap().port();
    let (cluster, address) = cluster_with(&format!("NodeName=n4 Port={port}"));
    let options = format!("--node n4 --join {address} --token-file token");
    drop(Running::connected(&cluster, "far", &options));
    cluster.run("sed -i 's/ Port=.*//' more.conf; scontrol reconfigure");
    let _far = Running::connected(&cluster, "far", "");
    cluster.check(&format!("grep -c 'srun reaches it at .*:{port}$' far.log"), "1");
}

#[test]
fn a_node_that_was_off_past_its_expiry_needs_a_new_token() {
    let (cluster, address) = cluster_with("CertificateLifetime=5seconds");
    let options = format!("--node n3 --join {address} --token-file token");
    drop(Running::connected(&cluster, "far", &options));
    cluster.eventually("skerry member list | grep -ic expired", "1");
    let said = cluster.sh(&agent("far", ""));
    assert!(said.contains("the certificate of n3 has expired"), "{said}");
    cluster.run("skerry token create >token 2>/dev/null");
    let _far = Running::connected(&cluster, "far", "--node n3 --token-file token");
}

#[test]
fn another_clusters_token_moves_a_machine_there() {
    let ((old, address), (new, elsewhere)) = (cluster_with(""), cluster_with("KillWait=7"));
    drop(Running::connected(
        &old,
        "far",
        &format!("--node n3 --join {address} --token-file token"),
    ));
    let token = new.work_dir().join("token");
    let options = format!("--node n3 --join {elsewhere} --token-file {}", token.display());
    let _far = Running::connected(&old, "far", &options);
    new.check("srun -Q -w n3 sh -c 'grep -c KillWait=7 $SLURM_CONF'", "1");
}

#[test]
fn an_agent_that_is_given_a_file_keeps_to_it() {
    let (cluster, address) = cluster_with("");
    cluster.run("echo SlurmdSpoolDir=$PWD/own/%n SlurmdParameters=config_overrides >own.conf");
    let start = |options: &str| {
        let agent = format!("exec skerry agent --config own.conf --node n3 {options} 2>>far.log");
        let running = Running(cluster.spawn(&on("far", &agent)));
        await_link(&cluster, "far");
        running
    };
    drop(start(&format!("--join {address} --token-file token")));
    let _far = start("");
    cluster.check("env -u SLURM_CONF srun -Q -w n3 sh -c 'basename $SLURM_CONF'", "own.conf");
    cluster.run("test -s own/n3/credentials/key.pem -a ! -e own/n3/conf");
}

#[test]
fn a_removed_node_says_so_and_takes_a_new_token_without_a_restart() {
    let (cluster, address) = cluster_with("");
    let options = format!("--node n3 --join {address} --token-file token");
    let far = Running::connected(&cluster, "far", &options);
    let is_shut_out = on("far", "SKERRY_EXPLAIN=1 sinfo 2>&1 | grep -c 'this node is shut out'");
    cluster.run("skerry member remove n3 >/dev/null");
    cluster.eventually(&is_shut_out, "1");
    cluster.run("skerry token create >token 2>/dev/null");
    await_link(&cluster, "far");

    drop(far);
    cluster.run("skerry member remove n3 >/dev/null");
    let said = cluster.sh(&agent("far", ""));
    assert!(said.ends_with("give --token-file FILE with a new token\n[exit 1]"), "{said}");
}

#[test]
fn what_is_wrong_with_a_token_or_an_address_is_said() {
    let ((cluster, address), (_other, elsewhere)) = (cluster_with(""), cluster_with(""));
    cluster.run("touch empty; echo hello >prose; head -c 70 token >short");
    let (secret, (_socket, closed)) = (cluster.sh("cut -d. -f3 token"), closed_port());
    for (options, expected) in [
        (format!("--join {address}"), "give both --join ADDRESS and --token-file FILE"),
        ("--token-file token".into(), "give both --join ADDRESS and --token-file FILE"),
        (String::new(), "no node has joined in far"),
        (format!("--join {address} --token-file absent"), "token file absent: No such file"),
        (format!("--join {address} --token-file empty"), "empty holds no token: it is empty"),
        (format!("--join {address} --token-file prose"), "it does not begin with"),
        (format!("--join {address} --token-file short"), "cut short"),
        (format!("--join {address} --token-file /dev/zero"), "binary"),
        (format!("--join {address} --token-file $(cat token)"), "takes the name of a file"),
        (format!("--join https://{address} --token-file token"), "an address is HOST or HOST:PORT"),
        (format!("--join {closed} --token-file token"), "nothing listens there"),
        (
            format!("--join {elsewhere} --token-file token"),
            "not the controller that made the token",
        ),
        (format!("--join {address} --token-file token --node n1"), "does not let n1 join"),
        (format!("--join {address} --token-file token --node n9"), "does not let n9 join"),
    ] {
        let said = cluster.sh(&agent("far", &options));
        assert!(said.contains(expected) && said.contains("[exit"), "{options}: {said}");
        assert!(!said.contains(&secret), "{options}");
    }
}
