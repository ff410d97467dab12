//! `skerry wait`.

use std::io::{BufRead, BufReader};
use std::process::Child;

use crate::harness::{CONTROLLER, Cluster, SKERRY, output_of};

/// With `skerry` on the path.
pub fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.run(&format!("ln -s {SKERRY} ../bin/skerry"));
    cluster
}

/// Waits for the script's next line, and leaves the rest unread.
pub fn next_line(script: &mut Child) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, script.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim_end().into()
}

const TIMELESS: &str =
    "sed -E 's/ of [^ ]+ (was|comp|fail)/ \\1/; s/ by [^ ]+ at / at /; s/ at [0-9T:-]*[0-9]//'";

#[test]
fn each_end_is_told_and_the_worst_is_the_status() {
    let cluster = cluster();
    cluster.run("for end in true 'exit 3' 'kill -9 $$'; do sbatch -Q -J j --wrap \"$end\"; done");
    cluster.run("sbatch -Q -H -J j --wrap true; scancel 4");
    cluster.check(
        &format!("skerry wait 1,2 3 4 1 | sort | {TIMELESS}"),
        "Job 1 (j) completed.\n\
         Job 2 (j) failed: it exited with code 3.\n\
         Job 3 (j) failed: it was ended by signal 9 (Killed).\n\
         Job 4 (j) was cancelled, before it had started.",
    );
    cluster.check(
        "for jobs in 1 1,2 2,3 4; do skerry wait -q $jobs; echo $?; done | xargs",
        "0 3 137 1",
    );
}

#[test]
fn an_array_is_summed_up_and_a_task_is_waited_for_alone() {
    let cluster = cluster();
    cluster.run(
        "sbatch -Q -J j -a 0-3%1 --wrap '[ $SLURM_ARRAY_TASK_ID != 2 ] || sleep 300; exit $SLURM_ARRAY_TASK_ID'",
    );
    cluster.check(&format!("skerry wait 1_0 | {TIMELESS}"), "Job 1_0 (j) completed.");
    let mut waiting = cluster.spawn("skerry wait 1_0 1_3");
    next_line(&mut waiting);
    cluster.await_state("1_2", "RUNNING");
    cluster.run("scancel 1_3; scancel 1_2");
    let said = output_of(waiting);
    assert!(
        said.starts_with("Job 1_3 ") && said.ends_with("before it had started.\n[exit 1]"),
        "{said}"
    );
    cluster.check(
        &format!("skerry wait 1 | {TIMELESS} | sed -n '1s/:.*//p; 2p'"),
        "Array 1 has 4 tasks\n  Job 1_1 (j) failed: it exited with code 1.",
    );
}

#[test]
fn a_timeout_and_an_unknown_job_have_statuses_of_their_own() {
    let cluster = cluster();
    cluster.run("sbatch -Q -H --wrap true");
    cluster.check("skerry wait -t 0.1 1", "skerry: timed out while waiting for 1\n[exit 124]");
    cluster.check("skerry wait 1 9", "skerry: there is no job 9\n[exit 125]");
    cluster.check("skerry wait 1_2", "skerry: there is no job 1_2\n[exit 125]");
    cluster.run("scontrol release 1; skerry wait -q 1; skerry wait -q -t 0 1");
}

#[test]
fn it_outlasts_the_controller_and_works_through_an_agent() {
    let mut cluster = cluster();
    cluster.run("sbatch -Q --wrap true; sbatch -Q -H --wrap 'exit 7'");
    cluster.run("mkdir door; ln -s $(ls $SKERRY_RUN_DIR/*n1*.sock) door/");
    let mut waiting = cluster.spawn("SKERRY_RUN_DIR=$PWD/door skerry wait 1 2");
    assert!(next_line(&mut waiting).starts_with("Job 1 "));
    cluster.kill_daemon(CONTROLLER);
    assert!(next_line(&mut waiting).starts_with("skerry: waiting for the controller"));
    cluster.start_daemon(CONTROLLER);
    cluster.run("scontrol release 2");
    assert!(output_of(waiting).ends_with("it exited with code 7.\n[exit 7]"));
}
