//! srun's less usual options and input variables, and the variables that jobs are given.

use std::path::Path;

use crate::harness::{Cluster, SKERRY};

#[test]
fn unbuffered_output_passes_a_terminal_that_changes_no_byte() {
    let cluster = Cluster::start();
    let which = "sh -c 'for fd in 0 1 2; do test -t $fd && echo $fd; done; true'";
    cluster.check(&format!("srun -Q {which}; srun -Q -u -o f%t {which}; cat f0"), "");
    cluster.check(&format!("srun -Q -u -N2 {which}"), "1\n1");
    cluster.check("head -c 2000000 /dev/urandom >blob; srun -Q -u cat blob | cmp - blob", "");
    // sed holds its output back on a pipe, and here its input ends only once that output is seen.
    cluster.write("task", "(echo a; until [ -e seen ]; do sleep 0.02; done) | sed s/a/b/");
    cluster.check("srun -Q -u sh task | (read line; echo $line; touch seen)", "b");
}

#[test]
fn memory_is_bound_as_asked() {
    let cluster = Cluster::start();
    cluster.check(
        "srun -Q --mem-bind=map_mem:0,0,p env | grep ^SLURM_MEM_BIND | sort | cut -c15- | xargs",
        "=quiet,prefer,map_mem:0,0 _LIST=0,0 _PREFER=prefer _TYPE=map_mem: _VERBOSE=quiet",
    );
    if !["/proc/self/numa_maps", "/sys/devices/system/node/node0"]
        .iter()
        .all(|it| Path::new(it).exists())
    {
        return;
    }
    // Only a machine's own description binds. A sandbox may forbid the call, which is then told.
    cluster.write(
        "job",
        "policy() { srun -Q --mem-bind=$1 head -1 /proc/self/numa_maps 2>&1; }
         policy local | grep -c ' bind:[0-9]\\|not bound.*not permitted'
         policy prefer,local | grep -c ' prefer:[0-9]\\|not bound.*not permitted'
         policy verbose,local | grep -o '^mem-bind=LOC'
         policy map_mem:999 | grep -o 'NUMA node 999 does not exist'",
    );
    cluster.check(
        &format!("{SKERRY} up -- sh job 2>/dev/null"),
        "1\n1\nmem-bind=LOC\nNUMA node 999 does not exist",
    );
}

#[test]
fn a_copied_program_takes_its_libraries_along() {
    let cluster = Cluster::start();
    cluster.write("answer.c", "int answer(void) { return 42; }");
    cluster.write("main.c", "int answer(void); int main(void) { return answer(); }");
    cluster.write("away", "#!/bin/sh\nmv own gone\n");
    cluster.run(
        "mkdir own to; chmod +x away; cc -shared -fPIC -o own/libanswer.so answer.c
         cc -o main main.c -Lown -lanswer",
    );
    cluster.check(
        "LD_LIBRARY_PATH=$PWD/own srun -Q -N2 --bcast=./to/ --send-libs --prolog=./away ./main 2>e
         echo $?; find to -type f | sort",
        "42\nto/slurm_bcast_1.0_n1\nto/slurm_bcast_1.0_n1_libs/libanswer.so\n\
         to/slurm_bcast_1.0_n2\nto/slurm_bcast_1.0_n2_libs/libanswer.so",
    );
    cluster.check(
        "LD_LIBRARY_PATH=$PWD/gone srun -Q --bcast=copy --send-libs --bcast-exclude=$PWD/gone ./main 2>e
         echo $?; ls copy_libs | grep -o 'libanswer\\|^libc\\.so'",
        "42\nlibc.so",
    );
}

#[test]
fn an_interactive_step_has_the_first_node_and_holds_up_no_other() {
    let cluster = Cluster::start();
    cluster.write(
        "shell",
        "echo $SLURMD_NODENAME $SLURM_NTASKS $SLURM_GPUS_ON_NODE; squeue -s -h -o %j
         srun -I5 printenv SLURMD_NODENAME | sort | xargs",
    );
    cluster.check(
        "salloc -Q -N2 --ntasks-per-node=2 --gpus-per-task=1 srun --interactive -E sh shell",
        "n1 4 2\ninteractive\nn1 n1 n2 n2",
    );
    cluster.check(
        "salloc -Q -N2 srun --interactive -E srun printenv SLURMD_NODENAME | sort | xargs",
        "n1 n2",
    );
}

#[test]
fn the_site_can_put_sallocs_shell_on_the_first_node() {
    let cluster = Cluster::with("LaunchParameters=use_interactive_step");
    cluster.write("shell", "#!/bin/sh\necho ${SLURMD_NODENAME-here} $SLURM_NTASKS $SLURM_CPU_BIND");
    cluster.check(
        "chmod +x shell; export SHELL=./shell; salloc -Q -w n2 -n3 2>e </dev/null; salloc -Q ./shell",
        "n2 3\nhere",
    );
}

#[test]
fn the_site_gives_the_defaults_for_bad_exits_stragglers_and_files() {
    let cluster = Cluster::with("KillOnBadExit=1\nWaitTime=1\nJobFileAppend=1");
    let task = |code| format!("sh -c '[ $SLURM_PROCID = 0 ] && exit {code}; exec sleep 1000'");
    cluster.check(&format!("srun -W0 -N2 {} 2>e; echo $?", task(5)), "143");
    cluster
        .check(&format!("srun -K0 -N2 {} 2>e; echo $?; grep -c 'First task' e", task(5)), "137\n1");
    cluster.check("for word in a b; do srun -Q -o f echo $word; done; cat f", "a\nb");
}

#[test]
fn input_variables_steer_srun() {
    let cluster = Cluster::start();
    for (script, expected) in [
        ("SLURM_TEST_EXEC= srun absent", "srun: fatal: Can not execute absent\n[exit 1]"),
        ("SLURM_TEST_EXEC= srun -Q echo found", "found"),
        ("SLURM_SRUN_REDUCE_TASK_EXIT_MSG=1 srun -Q -N2 false 2>&1 | wc -l", "1"),
        ("SLURM_STEP_GRES=gpu:1 srun -Q sh -c 'echo ${SLURM_GPUS_ON_NODE-none}'", "none"),
        ("SLURM_DEBUG=2 srun printenv SRUN_DEBUG 2>e", "5"),
        (
            "SLURM_DIST_PLANESIZE=2 srun -Q -l -m plane -N2 --ntasks-per-node=3 \
             printenv SLURMD_NODENAME | sort | cut -c4- | xargs",
            "n1 n1 n2 n2 n1 n2",
        ),
        (
            "SLURM_STEP_KILLED_MSG_NODE_ID=1 srun -N2 -W1 \
             sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 1000' 2>&1 | grep -o 'ON n. CANCELLED'",
            "ON n2 CANCELLED",
        ),
    ] {
        cluster.check(script, expected);
    }
}

#[test]
fn verbose_follows_the_step() {
    let cluster = Cluster::start();
    cluster.check(
        "srun -v -w n2 -n2 true 2>&1 | sed '1,/end of defined/d; /queued\\|allocated/d' | sort",
        "srun: Node n2, 2 tasks started\nsrun: jobid 1: nodes(1):`n2', cpu counts: 2(x1)\n\
         srun: launching StepId=1.0 on host n2, 2 tasks: [0-1]\n\
         srun: n2: task 0: Completed\nsrun: n2: task 1: Completed",
    );
}

#[test]
fn values_are_read_as_slurm_reads_them() {
    let cluster = Cluster::start();
    let unparsed = "srun: fatal: Failed to parse --cpu-bind= values.\n[exit 1]";
    for (options, expected) in [
        (
            "--cpu-bind=v,odd",
            format!("error: unrecognized --cpu-bind argument \"odd\"\n{unparsed}"),
        ),
        (
            "--cpu-bind=map_cpu",
            format!("error: missing list for \"--cpu-bind=map_cpu:<list>\"\n{unparsed}"),
        ),
        ("--cpu-bind=rank", "Ignoring --cpu-bind=rank. Rank binding is obsolete.".into()),
        ("--mem-bind=odd", "error: unrecognized --mem-bind argument \"odd\"\n[exit 255]".into()),
        ("--signal=B:USR1", "error: Invalid --signal specification\n[exit 255]".into()),
        ("-T0", "error: Invalid numeric value \"0\" for --threads.\n[exit 1]".into()),
        ("--treewidth=70000", "error: Invalid --treewidth value: 70000\n[exit 255]".into()),
        (
            "--resv-ports=3",
            "error: --resv-ports=3 is not supported by Skerry: ports are not reserved\n[exit 255]"
                .into(),
        ),
    ] {
        cluster.check(&format!("srun -Q {options} true"), &format!("srun: {expected}"));
    }
    cluster.check("srun -Q --resv-ports --treewidth=off -T4 echo ran", "ran");
    cluster.check("srun --cpu-bind=help >o; echo $?; head -1 o", "1\nCPU bind options:");
    for (options, rule) in [
        ("--ntasks-per-core=1", "cores"),
        ("--hint=nomultithread", "threads"),
        ("--threads-per-core=1 --cpu-bind=none", "none"),
    ] {
        cluster
            .check(&format!("srun -Q {options} printenv SLURM_CPU_BIND"), &format!("quiet,{rule}"));
    }
}

#[test]
fn a_job_is_told_its_own_options_and_not_those_of_its_submitter() {
    let cluster = Cluster::start();
    cluster.write(
        "job",
        "#!/bin/sh\necho $SLURM_JOB_DEPENDENCY $SLURM_PROFILE $SLURM_CPU_FREQ_REQ
         [ $SLURM_PRIO_PROCESS = $1 ] && echo nicer
         sbatch -QW -o inner --wrap 'echo ${SLURM_JOB_DEPENDENCY-unset}'",
    );
    cluster.check(
        "nice sbatch -QW -o out -d singleton --profile=task,energy --cpu-freq=low-high:ondemand job $(nice nice)
         cat out inner",
        "singleton Energy,Task Low-High:OnDemand\nnicer\nunset",
    );
}

#[test]
fn a_step_in_a_component_follows_that_components_options() {
    let cluster = Cluster::start();
    cluster.write(
        "job",
        "#!/bin/sh\necho $SLURM_GPUS_PER_NODE_HET_GROUP_1 $SLURM_DISTRIBUTION_HET_GROUP_1
         srun --het-group=1 -l printenv CUDA_VISIBLE_DEVICES | sort | cut -c4- | xargs",
    );
    let components = "-w n2 : -w n1 -n2 -m cyclic --gpus-per-node=8 --gpu-bind=map_gpu:5,2";
    cluster.check(&format!("sbatch -QW -o out {components} job; cat out"), "8 cyclic\n5 2");
    cluster.check(&format!("salloc -Q {components} sh job"), "8 cyclic\n5 2");
}
