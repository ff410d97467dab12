//! The command lines of MPI launchers, and of the tools that watch a cluster.

use crate::harness::Cluster;

/// Job 1 runs two tasks and holds three GPUs on each node.
fn cluster_with_a_job() -> Cluster {
    let cluster = Cluster::start();
    cluster.run("sbatch -Q -N2 --ntasks-per-node=2 --gres=gpu:3 -J held --wrap 'sleep 300'");
    cluster.await_state("1", "RUNNING");
    cluster
}

#[test]
fn mpi_launchers_start_one_daemon_on_each_node() {
    let cluster = Cluster::start();
    cluster.install(
        "mpirun",
        "for command in srun scontrol sbatch sinfo; do $command --version; done | cut -c1-14 | uniq
        daemon='printenv SLURMD_NODENAME'
        prrte='--external-launcher --ntasks-per-node=1 --kill-on-bad-exit --mpi=none --cpu-bind=none'
        srun $prrte --ntasks=2 $daemon | sort | xargs
        srun $prrte --nodes=1 --nodelist=n2 --ntasks=1 $daemon
        SLURM_EXTERNAL_LAUNCHER=1 srun -N 2 -n 2 --input none --external-launcher $daemon | sort | xargs
        echo $SLURM_NODELIST $SLURM_TASKS_PER_NODE",
    );
    cluster.check(
        "sbatch -QW -N2 --ntasks-per-node=2 -o out mpirun; cat out",
        "slurm 24.11.5 \nn1 n2\nn2\nn1 n2\nn[1-2] 2(x2)",
    );
}

#[test]
fn jax_and_lightning_find_their_ranks_with_the_first_on_the_first_node() {
    let cluster = Cluster::start();
    cluster.install(
        "rank",
        "echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURMD_NODENAME $SLURM_STEP_NODELIST \
         $SLURM_NTASKS $SLURM_NTASKS_PER_NODE $SLURM_NNODES $SLURM_JOB_NAME",
    );
    cluster.check(
        "sbatch -QW -J fit -N2 --ntasks-per-node=2 -o out --wrap 'srun ./rank'; sort out | sed -n '1p;$p'",
        "0 0 0 n1 n[1-2] 4 2 2 fit\n3 1 1 n2 n[1-2] 4 2 2 fit",
    );
}

#[test]
fn clustershell_gets_its_groups_of_nodes() {
    let cluster = cluster_with_a_job();
    for (command, expected) in [
        ("sinfo -h -o %N", "n[1-2]"),
        ("sinfo -h -o %R:%N", "gpu:n[1-2]\ndebug:n1"),
        ("sinfo -h -o %T:%N", "mixed:n[1-2]"),
        ("sinfo -h -o %N -p debug", "n1"),
        ("sinfo -h -o %N -t mixed", "n[1-2]"),
        ("sinfo -h -N -o %R -n n1", "gpu\ndebug"),
        ("squeue -h -t R -o %i:%N", "1:n[1-2]"),
        ("squeue -h -u $(id -un) -o %N -t R", "n[1-2]"),
        ("squeue -h -o %i -w n2", "1"),
        ("scontrol -o show reservation", "No reservations in the system"),
        (
            "srun --jobid=1 --overlap --nodes=1 --ntasks=1 --nodelist=n2 printenv SLURMD_NODENAME",
            "n2",
        ),
    ] {
        cluster.check(command, expected);
    }
}

#[test]
fn gpustat_and_turm_cut_the_columns_that_they_expect() {
    let cluster = cluster_with_a_job();
    cluster.check("sinfo --noheader | awk '{ print $5, $6 }'", "mix n[1-2]\nmix n1");
    cluster.check(
        "sinfo -o '%1000N|%1000G' --noheader | tr -d ' ' | cut -d'(' -f1",
        "n1|gpu:a100:8\nn2|gpu:v100:8",
    );
    cluster.check(
        "squeue -O tres-per-node:100,nodelist:100,jobid:100 --noheader | xargs",
        "gres/gpu:3 n[1-2] 1",
    );
    cluster.check("scontrol show jobid -dd 1 | grep -c 'GRES=gpu:[av]100:3(IDX:'", "2");
    cluster.check("scontrol show node n1 | grep -cE '^ *(Cfg|Alloc)TRES=cpu='", "2");
    cluster.check(
        "squeue --array --noheader --Format jobid:###,NAME:###,statecompact:###,ArrayTaskID:###",
        "1###held###R###N/A###",
    );
    cluster.check("basename $(squeue --noheader --Format stdout: | sed s/%j/1/)", "slurm-1.out");
}
