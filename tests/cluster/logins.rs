//! `skerry pam`, with a shell in the place of sshd. The suite `confinement` has a real one.

use nix::unistd::{User, geteuid};

use crate::harness::{CONTROLLER, Cluster, SKERRY, output_of};

/// Root needs no job, so under root the tests are about another user.
fn user() -> String {
    let me = User::from_uid(geteuid()).unwrap().filter(|me| !me.uid.is_root());
    me.map_or("nobody".into(), |me| me.name)
}

fn cluster() -> Cluster {
    let cluster = Cluster::with("KillWait=600");
    let run = format!("PAM_USER=${{PAM_USER:-{}}} PAM_SERVICE=none", user());
    let pam = format!("{SKERRY} pam --run-dir $SKERRY_RUN_DIR --pam-dir .");
    cluster.install("pam", &format!("type=$1; shift; PAM_TYPE=$type {run} exec {pam} \"$@\""));
    // That user may have no path to the binary.
    let switch = "setpriv --reuid=nobody --regid=$(id -g nobody) --clear-groups";
    let switch = if geteuid().is_root() { switch } else { "" };
    cluster.install("own", &format!("exec {switch} /proc/self/fd/9 \"$@\" 9<{SKERRY}"));
    cluster.run("chmod a+rx ..");
    cluster
}

fn start_job(cluster: &Cluster, options: &str) {
    let submit = format!("./own sbatch --parsable -o /dev/null {options} --wrap 'sleep 600'");
    let job = cluster.sh(&submit);
    cluster.await_state(&job, "RUNNING");
    cluster.eventually("./pam account", "");
}

#[test]
fn only_a_running_job_or_an_exception_admits() {
    let mut cluster = cluster();
    let no_job = format!(
        "skerry: access denied: {} has no running job on this node; get one with salloc or sbatch\n[exit 1]",
        user()
    );
    cluster.check("./pam account", &no_job);
    cluster.check("./pam open_session", &no_job);
    cluster.run("./pam close_session");
    start_job(&cluster, "-w n2");
    cluster.run("scontrol suspend 1");
    cluster.eventually("./pam account", &no_job);
    cluster.run("scontrol resume 1");
    cluster.eventually("./pam account", "");
    cluster.kill_daemon(CONTROLLER);
    cluster.run("./pam account");

    ["n1", "n2"].iter().for_each(|agent| cluster.kill_daemon(agent));
    cluster
        .check("./pam account", "skerry: access denied: the node's agent is not running\n[exit 1]");
    for phase in ["account", "open_session"] {
        cluster.run(&format!("PAM_USER=root ./pam {phase}"));
        cluster.run(&format!("./pam {phase} --allow-users=other,{}", user()));
        cluster.run(&format!("./pam {phase} --allow-groups=missing,$(id -gn {})", user()));
    }
    assert!(cluster.sh("PAM_USER=root ./pam auth").ends_with("not on auth\n[exit 1]"));
    [CONTROLLER, "n2"].iter().for_each(|daemon| cluster.start_daemon(daemon));
    cluster.eventually("./pam account", "");
    cluster.run("scancel 1");
    cluster.await_empty_queue();
    cluster.check("./pam account", &no_job);
}

#[test]
fn a_login_joins_the_latest_job_and_ends_with_it_under_a_new_agent() {
    let mut cluster = cluster();
    start_job(&cluster, "-w n1 --gres=gpu:2");
    start_job(&cluster, "-w n1 --gres=gpu:2");
    // The second job's launch may still be on its way.
    let joins = "sh -c './pam open_session; true'";
    cluster.eventually(joins, "skerry: this login is part of job 2, and ends with it");
    cluster.run("./own login-env");

    // Its child does not heed SIGTERM, and loses its parent to it.
    let login = cluster.spawn(
        "./pam open_session; ./own login-env >variables; (trap '' TERM; touch in; exec sleep 600) & wait",
    );
    cluster.eventually("ls in", "in");
    cluster.check(". ./variables; echo $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES", "2 2,3");
    cluster.kill_daemon("n1");
    cluster.start_daemon("n1");
    cluster.run("scancel 2");
    assert_eq!(output_of(login), "skerry: this login is part of job 2, and ends with it");
    cluster.await_state("2", "CANCELLED");
    cluster.run("scancel 1");
    cluster.await_empty_queue();
}

#[test]
fn an_allocation_ends_as_soon_as_its_login_has() {
    let cluster = cluster();
    cluster.run("./own salloc -Q --no-shell -w n1");
    cluster.eventually("./pam account", "");
    let login = cluster.spawn(
        "./pam open_session >/dev/null; trap 'sleep 0.3; echo left; exit 0' TERM; sleep 600 & touch in; wait",
    );
    cluster.eventually("ls in", "in");
    cluster.run("scancel 1");
    cluster.await_state("1", "CANCELLED");
    assert_eq!(output_of(login), "left");
}

#[test]
fn a_process_that_listens_joins_no_job() {
    let cluster = cluster();
    let _listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut pam = cluster.command(SKERRY);
    pam.env("PAM_TYPE", "open_session").env("PAM_USER", user()).env("PAM_SERVICE", "none");
    let said = pam.args(["pam", "--run-dir", "../run", "--pam-dir", "."]).output().unwrap();
    assert!(String::from_utf8_lossy(&said.stderr).contains("a server's listener"), "{said:?}");
    assert!(!said.status.success());
}
