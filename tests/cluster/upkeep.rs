//! Floods, backups, and the state that earlier releases stored.

use std::path::Path;

use crate::harness::{CONTROLLER, Cluster, SKERRY};

/// A job that notes its start, waits for a file named after it, and exits with 3.
const GATED: &str = "#!/bin/sh\necho $SLURM_JOB_ID >>started\nuntil [ -e gate$SLURM_JOB_ID ]; do sleep 0.02; done\nexit 3\n";

#[test]
fn a_flood_of_commands_is_served_without_a_failure() {
    let cluster = Cluster::start();
    cluster.run(
        "for i in $(seq 100); do sbatch -QH --wrap true & squeue -t all >/dev/null & done; wait",
    );
    cluster.check("squeue -h | wc -l", "100");
}

#[test]
fn a_restored_controller_takes_up_what_its_nodes_still_run() {
    let mut cluster = Cluster::start();
    cluster.write("job.sh", GATED);
    cluster.run("for i in 1 2; do sbatch -Q -w n1 --no-requeue job.sh; done; sbatch -Q -w n1 -d afterany:2 job.sh");
    cluster.eventually("sort started", "1\n2");
    cluster.check(
        &format!("{SKERRY} backup copy | cut -d, -f2; stat -c %a copy"),
        " with 3 live jobs and 0 finished\n600",
    );
    // Job 2 ends and is forgotten, 3 starts, and 4 is one that the backup never saw.
    cluster.run("touch gate2; sbatch -Q -w n2 --wrap 'echo $$ >unknown; exec sleep 300'");
    cluster.eventually("test -s unknown && sort started", "1\n2\n3");
    cluster.kill_daemon(CONTROLLER);
    assert!(cluster.sh(&format!("{SKERRY} restore copy")).contains("never overwritten"));
    cluster.check(
        &format!("rm -r ../state; {SKERRY} restore copy | tail -1"),
        "The next job is 1000004. Start the controller now.",
    );
    cluster.start_daemon(CONTROLLER);

    cluster.eventually("sort started", "1\n2\n3\n3");
    cluster.eventually("[ ! -e /proc/$(cat unknown) ]", "");
    cluster.run("touch gate1 gate3");
    cluster.await_empty_queue();
    cluster.check("sacct -nXP -o jobid,state", "1|FAILED\n2|NODE_FAIL\n3|FAILED");
    cluster.check("sbatch -W --parsable -w n2 --wrap true", "1000004");
}

fn lose_controller_and_restore(cluster: &mut Cluster) {
    cluster.kill_daemon(CONTROLLER);
    cluster.run(&format!("rm -r ../state; {SKERRY} restore copy >/dev/null"));
    cluster.start_daemon(CONTROLLER);
}

#[test]
fn a_job_that_ran_steps_since_the_backup_can_run_more() {
    let mut cluster = Cluster::with("MaxStepCount=2");
    cluster.run("sbatch -Q --wrap 'touch started; exec sleep 300'");
    cluster.eventually("ls started", "started");
    let step = "timeout 60 srun --jobid 1 printenv SLURM_STEP_ID";
    cluster.check(&format!("{SKERRY} backup copy >/dev/null; {step}"), "0");
    lose_controller_and_restore(&mut cluster);
    cluster.eventually("sinfo -h -o %t | sort", "idle\nmix");
    cluster.check(&format!("{step}; {step}"), "1000000\n1000001");
    assert!(cluster.sh(step).contains("Step limit reached"));
}

#[test]
fn a_job_that_was_requeued_since_the_backup_runs_again_on_the_same_node() {
    let mut cluster = Cluster::start();
    cluster.run("sbatch -Q -w n1 --wrap 'echo ${SLURM_RESTART_COUNT:-0} >>runs; exec sleep 300'");
    cluster.eventually("cat runs", "0");
    cluster.run(&format!("{SKERRY} backup copy >/dev/null; scontrol requeue 1"));
    cluster.eventually("cat runs", "0\n1");
    lose_controller_and_restore(&mut cluster);
    cluster.eventually("cat runs", "0\n1\n1");
}

#[test]
fn a_backup_replaces_only_a_backup_and_a_spoilt_one_is_named() {
    let cluster = Cluster::start();
    let skerry = |arguments| cluster.sh(&format!("{SKERRY} {arguments}"));
    for arguments in ["backup copy", "backup copy", "backup --verify copy"] {
        assert!(skerry(arguments).starts_with("copy: cluster test at "));
    }
    cluster.run("echo precious >notes; head -c -1 copy >short");
    assert_eq!(
        skerry("backup notes"),
        "skerry: cannot back up to notes: it exists, and is not a backup\n[exit 1]"
    );
    assert_eq!(
        skerry("backup --verify short"),
        "skerry: cannot use short: it is cut short\n[exit 1]"
    );
    assert!(skerry("backup absent/copy").contains("there is no folder"));
    cluster.check("ls -A; cat notes", "copy\nnotes\nshort\nprecious");
}

#[test]
fn every_stored_format_opens_as_a_folder_and_as_a_backup() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored");
    let mut archives =
        Vec::from_iter(fixtures.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    archives.retain(|path| path.extension().is_some_and(|extension| extension == "tgz"));
    assert!(!archives.is_empty());
    for archive in archives {
        for bring_back in
            ["cp -r skerry ../state".into(), format!("{SKERRY} restore backup >/dev/null")]
        {
            let mut cluster = Cluster::start();
            [CONTROLLER, "n1", "n2"].iter().for_each(|name| cluster.kill_daemon(name));
            cluster.run(&format!(
                "tar -xzof {}; rm -r ../state/skerry; {bring_back}",
                archive.display()
            ));
            cluster.start_daemon(CONTROLLER);
            cluster.run(&format!("SKERRY={SKERRY} sh questions | diff answers -"));
            cluster.kill_daemon(CONTROLLER);
        }
    }
}
