//! Processes that outlast SIGKILL.

use std::sync::mpsc;

use crate::harness::{CONTROLLER, Cluster, SKERRY};

/// Keeps a process from going, without root: it stops on its way out for a tracer that never looks.
struct Grip(#[expect(dead_code, reason = "dropping it ends the tracer")] mpsc::Sender<()>);

impl Grip {
    /// Of the process whose id a job writes to that file, and then lets the job go on.
    fn of(cluster: &Cluster, file: &str) -> (Self, i32) {
        cluster.eventually(&format!("grep -c . {file}"), "1");
        let pid: i32 = cluster.sh(&format!("cat {file}")).parse().unwrap();
        let ((grip, dropped), (seized, has_seized)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            let options = libc::PTRACE_O_TRACEEXIT as usize;
            // SAFETY: this request reads and writes no memory.
            let result = unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, 0_usize, options) };
            seized.send(result).unwrap();
            dropped.recv().ok();
        });
        assert_eq!(has_seized.recv().unwrap(), 0);
        cluster.run("touch go");
        (Self(grip), pid)
    }
}

const LEAVES_A_PROCESS: &str = "sleep 600 & echo $! >pid; until [ -e go ]; do sleep 0.05; done";

fn cluster() -> Cluster {
    let cluster = Cluster::with(
        "UnkillableStepTimeout=1\nUnkillableStepProgram=work/program\nEpilog=work/epilog",
    );
    cluster.install("program", "echo $SLURMD_NODENAME $SLURM_JOB_ID.$SLURM_STEP_ID >>told");
    cluster.install("epilog", "echo $SLURM_JOB_ID >>epilogs");
    cluster.install("leaver", LEAVES_A_PROCESS);
    cluster
}

#[test]
fn it_withholds_its_jobs_share_through_restarts_until_it_goes() {
    let mut cluster = cluster();
    cluster.run("sbatch -Q -w n1 -c 4 --mem=8G --gres=gpu:2 --wrap './leaver; exit 3'");
    let (grip, pid) = Grip::of(&cluster, "pid");
    cluster.await_state("1", "FAILED");
    assert_eq!(cluster.fields("1", "ExitCode"), "ExitCode=3:0");
    cluster.eventually("cat told", "n1 1.4294967291");
    let cause = format!("unkillable: pid {pid} (sleep)");
    for daemon in [CONTROLLER, "n1"] {
        cluster.kill_daemon(daemon);
        cluster.start_daemon(daemon);
        cluster.check(
            "srun -Q -w n1 -c 12 --mem=56G --gres=gpu:6 printenv SLURM_STEP_GPUS",
            "2,3,4,5,6,7",
        );
        cluster.eventually("sinfo -h -n n1 -p gpu -o '%t %C'", "idle 0/12/4/16");
        cluster.check("sinfo -R -h -o '%N %E'", &format!("n1 job:1: {cause}"));
    }
    assert!(cluster.sh("scontrol show node n1").contains(&format!("Reason=job:1: {cause}")));
    let health = cluster.sh(&format!("{SKERRY} health"));
    assert!(health.contains(&format!("{cause}; holds 4 cores, 8G, gpu:0, gpu:1")), "{health}");
    assert!(health.ends_with("2 of 2 nodes, 14 of 16 GPUs"), "{health}");

    cluster.run("sbatch -Q -w n1 --exclusive --wrap true");
    cluster.eventually("squeue -h -O Explanation:", "withheld: job:1 of n1");
    cluster.check("cat epilogs", "2\n3");
    drop(grip);
    cluster.await_state("4", "COMPLETED");
    cluster.check("sinfo -R -h; cat epilogs told", "2\n3\n1\n4\nn1 1.4294967291");
}

#[test]
fn a_cancelled_job_ends_although_its_script_will_not() {
    let cluster = cluster();
    cluster.run("sbatch -Q -w n1 --wrap 'echo $$ >pid; exec sleep 600'");
    let (grip, pid) = Grip::of(&cluster, "pid");
    cluster.run("scancel 1");
    cluster.await_state("1", "CANCELLED");
    cluster.check("sinfo -R -h -o %E", &format!("job:1: unkillable: pid {pid} (sleep)"));
    drop(grip);
    cluster.eventually("sinfo -R -h", "");
}

#[test]
fn a_step_ends_without_it_and_its_job_goes_on() {
    let cluster = cluster();
    cluster.run("sbatch -Q -w n1 -n 1 -o out --wrap 'srun ./leaver; srun -Q echo next'");
    let (grip, pid) = Grip::of(&cluster, "pid");
    cluster.await_state("1", "COMPLETED");
    cluster.eventually("cat out told", "next\nn1 1.0\nn1 1.4294967291");
    cluster.check("sinfo -R -h -o %E", &format!("job:1: unkillable: pid {pid} (sleep)"));
    drop(grip);
    cluster.eventually("sinfo -R -h", "");
}

#[test]
fn the_agent_gives_up_on_what_a_dead_supervisor_left() {
    let cluster = cluster();
    let script = "echo $PPID >supervisor; echo $$ >pid; exec sleep 600";
    cluster.run(&format!("sbatch -Q -w n1 --no-requeue --wrap '{script}'"));
    let (grip, pid) = Grip::of(&cluster, "pid");
    cluster.run("kill -9 $(cat supervisor)");
    cluster.await_state("1", "NODE_FAIL");
    assert!(
        cluster.sh(&format!("{SKERRY} health")).contains(&format!("unkillable: pid {pid} (sleep)"))
    );
    drop(grip);
    cluster.eventually(&format!("{SKERRY} health | grep -c unkillable"), "0\n[exit 1]");
}
