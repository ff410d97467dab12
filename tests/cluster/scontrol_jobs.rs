//! Reordering, notifying, shrinking and looking into jobs with scontrol.

use crate::harness::{CONTROLLER, Cluster};

fn restart(cluster: &mut Cluster) {
    cluster.kill_daemon(CONTROLLER);
    cluster.start_daemon(CONTROLLER);
}

#[test]
fn top_decides_which_job_starts_next() {
    let mut cluster = Cluster::start();
    cluster.run("scontrol update PartitionName=gpu State=DOWN");
    cluster.run(
        "for i in 1 2 3 4; do sbatch -Q -N2 --exclusive --wrap 'echo $SLURM_JOB_ID >>order'; done",
    );
    cluster.check("scontrol top 4,3; squeue -h -S i -o %y | xargs", "2 2 1 0");
    cluster.check(
        "scontrol hold 2; scontrol top 2",
        "Job is in held state, pending scheduler release for job 2\n[exit 1]",
    );
    restart(&mut cluster);
    cluster.run("scontrol update PartitionName=gpu State=UP");
    cluster.eventually("xargs <order", "4 3 1");
}

#[test]
fn a_message_reaches_the_script_salloc_and_srun() {
    let cluster = Cluster::start();
    cluster.run("sbatch -Q -o out --wrap 'echo up; sleep 300'; sbatch -QH --wrap true");
    cluster.eventually("cat out", "up");
    cluster.check("scontrol wait_job 1", "scontrol: Nodes are ready for job 1");
    cluster.run("scontrol notify 1 save your work");
    cluster.eventually("grep -c 'error: save your work$' out", "1");
    cluster.check(
        "scontrol notify 2 x",
        "job notify failure: Requested operation is presently disabled\n[exit 1]",
    );
    for command in ["salloc", "srun"] {
        let script = format!(
            "scontrol notify $SLURM_JOB_ID hi; timeout 60 sh -c \"until grep -q hi {command}.err; do sleep 0.05; done\""
        );
        cluster.check(
            &format!("{command} -Q sh -c '{script}' 2>{command}.err; cat {command}.err"),
            &format!("{command}: hi"),
        );
    }
}

#[test]
fn a_shrunk_job_frees_its_node_and_goes_on() {
    let mut cluster = Cluster::start();
    cluster.run("sbatch -Q -N2 -n2 --exclusive --wrap 'srun sh -c \"echo \\$\\$ >\\$SLURMD_NODENAME; exec sleep 300\" & sleep 300'");
    cluster.eventually("cat n1 n2 | wc -l", "2");
    cluster.check(
        "scontrol update JobId=1 NumNodes=3",
        "Requested operation not supported on this system for job 1\n[exit 1]",
    );
    cluster.check(
        "scontrol update JobId=1 NodeList=n2",
        "Invalid node name specified for job 1\n[exit 1]",
    );
    cluster.run("scontrol update JobId=1 NumNodes=1");
    cluster.run("sbatch -QW -w n2 --exclusive --wrap '! kill -0 $(cat n2)'");
    restart(&mut cluster);
    cluster.check("squeue -h -o '%T %N %C'", "RUNNING n1 16");
    cluster.check("srun --jobid=1 --overlap printenv SLURMD_NODENAME", "n1");
    cluster.run("scancel 1");
    cluster.await_empty_queue();
}

#[test]
fn a_jobs_fields_change_and_outlast_the_controller() {
    let mut cluster = Cluster::start();
    cluster.run("sbatch -QH -c8 --wrap true; sbatch -Q -t 10 --wrap 'srun sleep 300'");
    cluster.run("scontrol update JobId=1 NumCPUs=4 AdminComment=seen Extra=x ResetAccrueTime");
    cluster.eventually("squeue -hs -o %i | grep -c 2.0", "1");
    cluster.run("scontrol update StepId=2.0 TimeLimit=3; scontrol update StepId=2 TimeLimit=+2");
    cluster.check(
        "scontrol update StepId=2.9 TimeLimit=3",
        "slurm_update error: Invalid job id specified\n[exit 1]",
    );
    cluster.check(
        "scontrol update JobId=1 EndTime=now+1hour",
        "Job is not running for job 1\n[exit 1]",
    );
    cluster.run("scontrol update JobId=2 EndTime=now+2hours; squeue -h -j2 -o %l | grep -q ^2:0");
    restart(&mut cluster);
    assert_eq!(
        cluster.fields("1", "NumCPUs AdminComment Extra"),
        "NumCPUs=4 AdminComment=seen Extra=x"
    );
    cluster.check("scontrol show step 2.0 | grep -o 'TimeLimit=.*'", "TimeLimit=00:05:00");
    cluster.check(
        "squeue -h -j1 -O admin_comment | xargs; sacct -nXP -j1 -o AdminComment",
        "seen\nseen",
    );
    cluster.run("scontrol update JobId=1 NumCPUs=6 SiteFactor=7");
    assert_eq!(cluster.fields("1", "NumCPUs"), "NumCPUs=6");
    cluster.check(
        "scontrol update PartitionName=gpu State=DOWN; scontrol release 1; sprio -h -o %S | xargs",
        "7",
    );
}

#[test]
fn a_machines_processes_are_listed_by_job_and_step() {
    let cluster = Cluster::start();
    cluster.check("scontrol listpids", "No job steps exist on this node.\n[exit 1]");
    cluster.run("sbatch -Q -w n1 -n2 --wrap 'echo $$ >script; srun sh -c \"echo \\$\\$ >task\\$SLURM_PROCID; exec sleep 300\"'");
    cluster.eventually("cat task0 task1 | wc -l", "2");
    cluster.check(
        "scontrol listjobs | xargs; scontrol liststeps n1 | xargs",
        "JOBID 1\nJOBID STEPID 1 0 1 batch",
    );
    let row = |file: &str| {
        format!(
            "scontrol listpids 1 | awk -v pid=$(cat {file}) '$1 == pid {{print $2, $3, $4, $5}}'"
        )
    };
    cluster.eventually(&row("task1"), "1 0 1 1");
    cluster.check(&row("script"), "1 batch 0 0");
    cluster.check("scontrol listpids 1.7 n1", "StepId=1.7 does not exist on node n1.\n[exit 1]");
    cluster.check(
        "scontrol pidinfo $(cat task0) | cut -c1-21",
        "Slurm JobId=1 ends at\nJob remaining time is",
    );
    cluster.check("scontrol pidinfo $$", "Failed to locate job for requested pid\n[exit 1]");
}

#[test]
fn limits_are_shown_beside_what_counts_against_them() {
    let cluster = Cluster::with("AccountingStorageType=accounting_storage/slurmdbd");
    cluster.run("(sacctmgr -i add account lab GrpTRES=gres/gpu=4; sacctmgr -i add user $(id -un) account=lab; sacctmgr -i modify qos normal set MaxJobsPerUser=3) >/dev/null");
    cluster.run("sbatch -Q -A lab -G2 --wrap 'sleep 300'; sbatch -QH -A lab --wrap true");
    cluster.await_state("1", "RUNNING");
    cluster.check(
        "scontrol -o show assoc_mgr accounts=lab flags=assoc | grep 'UserName= ' | grep -oE 'GrpSubmitJobs=\\S*|gres/gpu=4[^,]*'",
        "GrpSubmitJobs=N(2)\ngres/gpu=4(2)",
    );
    cluster.check("scontrol show assoc_mgr flags=qos | grep -o 'MaxJobsPU=\\S*'", "MaxJobsPU=3(1)");
}
