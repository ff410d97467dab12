//! A site that asks for confinement, on whatever machine the tests run. The suite `confinement` has
//! the rest.

use crate::harness::{Cluster, SKERRY};

#[test]
fn a_job_is_held_to_its_memory_or_else_the_doctor_says_so() {
    let mut cluster = Cluster::with("TaskPlugin=task/cgroup");
    cluster.write("../cgroup.conf", "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n");
    for node in ["n1", "n2"] {
        cluster.kill_daemon(node);
        cluster.start_daemon(node);
    }
    cluster.eventually("grep -Ec 'jobs are (not )?confined' ../daemons.log", "4");
    cluster.run("srun -N2 true");
    cluster.install("hog", "exec dd if=/dev/zero of=/dev/null bs=150M count=1 status=none");
    cluster.sh("sbatch --wait --mem=50 -o out --wrap ./hog");
    let record = cluster.sh("sacct -nP -j 2 -o State,ExitCode");

    let gaps = cluster.sh(&format!("{SKERRY} doctor | grep -o 'n\\[1-2\\]: it cannot confine.*'"));
    if gaps.contains("memory") {
        return assert_eq!(record, "COMPLETED|0:0\nCOMPLETED|0:0");
    }
    assert_eq!(record, "OUT_OF_MEMORY|0:125\nOUT_OF_MEMORY|0:125");
    cluster.check("grep -c 'Detected 1 oom_kill event in StepId=2.batch' out", "1");
    cluster.check("squeue -h -t OOM -o '%i %t %R'", "2 OOM (OutOfMemory)");
    cluster.check(
        &format!("{SKERRY} why 2 | grep -c 'ran out of memory, of which it had 50 MB'"),
        "1",
    );

    let step = "srun -N2 --mem=50 sh -c '[ $SLURM_PROCID = 0 ] || ./hog'";
    let told = "skerry: error: Detected 1 oom_kill event in StepId=3.0. Some of the step tasks \
        have been OOM Killed.\nsrun: error: n2: task 1: Out Of Memory";
    cluster.check(&format!("{step} 2>&1 | grep error:"), told);
    cluster.await_state("3", "OUT_OF_MEMORY");

    // Neither task would ever end by itself.
    let step =
        "srun -N2 --mem=50 --oom-kill-step sh -c '[ $SLURM_PROCID = 0 ] || ./hog; sleep 600'";
    cluster.check(&format!("{step} >/dev/null 2>&1"), "[exit 1]");
    cluster.await_state("4", "OUT_OF_MEMORY");
}
