//! Rebooting nodes, creating partitions, and tuning and stopping the controller.

use crate::harness::{CONTROLLER, Cluster};

const STATE: &str = "sinfo -h -p gpu -n n1 -o '%T %E'";

fn restart(cluster: &mut Cluster, daemon: &str) {
    cluster.kill_daemon(daemon);
    cluster.start_daemon(daemon);
}

/// Its program only leaves a file that is named after the node.
fn with_reboot_program(more: &str) -> Cluster {
    let cluster = Cluster::with(more);
    cluster
        .check("scontrol reboot n1 2>&1 | head -1", "scontrol: error: RebootProgram isn't defined");
    cluster.install("pretend", "echo $1 >>$SLURMD_NODENAME");
    cluster
        .run("echo \"RebootProgram=\\\"$PWD/pretend now\\\"\" >>$SLURM_CONF; scontrol reconfigure");
    cluster
}

#[test]
fn a_node_reboots_once_it_is_idle_and_then_returns() {
    let mut cluster = with_reboot_program("ResumeTimeout=600");
    cluster.run("sbatch -Q -w n1 --wrap 'sleep 300'; scontrol reboot asap n1");
    cluster.check(STATE, "draining@ Reboot ASAP");
    cluster.run("scontrol cancel_reboot n1");
    cluster.check(STATE, "mixed none");
    cluster.run("scontrol reboot asap reason=kernel n1");
    restart(&mut cluster, CONTROLLER);
    cluster.run("test ! -e n1; scancel 1");
    cluster.eventually("cat n1", "now");
    cluster.check(STATE, "reboot^ kernel : reboot issued");
    // To the controller, a new spool is a reboot.
    cluster.kill_daemon("n1");
    cluster.run("rm -r ../spool/n1");
    cluster.start_daemon("n1");
    cluster.eventually(STATE, "idle none");
    cluster.check("sbatch -QW -w n1 --wrap true; cat n1", "now");
}

#[test]
fn a_node_that_never_reboots_stays_down() {
    let cluster = with_reboot_program("ResumeTimeout=1");
    cluster.run("scontrol reboot n1");
    cluster.eventually(STATE, "down reboot requested : reboot issued : reboot timed out");
}

#[test]
fn a_nodes_marks_are_kept_and_it_resumes_when_it_was_told_to() {
    let mut cluster = Cluster::start();
    cluster.run("scontrol update NodeName=n1 State=FAIL Reason=fan Extra=x InstanceType=p5");
    restart(&mut cluster, CONTROLLER);
    cluster.eventually(STATE, "fail fan");
    cluster.check(
        "scontrol show node n1 | grep -oE '(Extra|InstanceType)=.*'",
        "Extra=x\nInstanceType=p5",
    );
    cluster.run("scontrol update NodeName=n1 State=DOWN Reason=rest ResumeAfter=1");
    restart(&mut cluster, CONTROLLER);
    cluster.eventually(STATE, "idle none");
}

#[test]
fn partitions_are_created_and_deleted_until_the_file_is_read_again() {
    let mut cluster = Cluster::start();
    let listing = "sinfo -h -o '%R %N %l' | sort";
    cluster.run("scontrol create PartitionName=new Nodes=n2 MaxTime=5 OverSubscribe=EXCLUSIVE");
    cluster.run("scontrol delete PartitionName=debug; sbatch -Q -p new --wrap 'sleep 300'");
    cluster.check(
        "scontrol delete PartitionName=new",
        "delete_partition PartitionName=new: Partition is in use\n[exit 1]",
    );
    cluster.check(
        "scontrol create PartitionName=new",
        "Error creating the partition: Invalid partition name specified\n[exit 1]",
    );
    restart(&mut cluster, CONTROLLER);
    let changed = "gpu n[1-2] infinite\nnew n2 5:00";
    cluster.check(listing, changed);
    cluster.check("squeue -h -o '%N %C'; scancel 1", "n2 16");
    cluster.run("scontrol write config saved >/dev/null; scontrol reconfigure");
    restart(&mut cluster, CONTROLLER);
    cluster.check(listing, "debug n1 30:00\ngpu n[1-2] infinite");
    cluster.run("cp saved.* $SLURM_CONF; scontrol reconfigure");
    cluster.check(listing, changed);
}

#[test]
fn jobs_queue_for_a_node_that_is_created_ahead_of_its_agent() {
    let mut cluster = Cluster::start();
    let create =
        "scontrol create NodeName=big State=FUTURE CPUs=64 RealMemory=99000 Gres=gpu:h100:8";
    assert!(cluster.sh(create).ends_with("node table is full\n[exit 1]"));
    cluster.run("sed -i '/^NodeName/d; /^PartitionName/d' $SLURM_CONF; scontrol reconfigure");
    cluster.run(create);
    restart(&mut cluster, CONTROLLER);
    cluster.check("sinfo -h -n big -o '%c %G %T'", "64 gpu:h100:8 unknown");
    cluster.check("sbatch -Q -G h100:8 --wrap true; squeue -h -o %T; scancel 1", "PENDING");
    cluster.start_daemon("big");
    cluster.eventually("sinfo -h -n big -o %T", "idle");
}

#[test]
fn the_controller_is_tuned_and_stopped() {
    let mut cluster = Cluster::start();
    let shown = "scontrol show config | awk '/^(FairShareDampeningFactor|SlurmctldDebug) / {print $3}' | xargs";
    cluster
        .run("sbatch -Q --wrap 'sleep 300'; scontrol fsdampeningfactor 5; scontrol setdebug debug");
    cluster.check(shown, "5 debug");
    cluster.run("scontrol reconfigure");
    cluster.check(shown, "1 info");
    cluster.run("scontrol setdebug quiet; scontrol shutdown");
    cluster.eventually("scontrol show daemons", "slurmd");
    cluster.run("! grep 'controller has stopped' ../daemons.log");
    restart(&mut cluster, CONTROLLER);
    cluster.check("squeue -h -o %T", "RUNNING");
}
