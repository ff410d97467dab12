//! `srun` and `sattach`, on their own and inside a job.

use crate::harness::{Cluster, output_of};

/// A shell function that waits until a command succeeds.
const AWAIT: &str = "await() { for _ in $(seq 3000); do \"$@\" && return; sleep 0.02; done; echo \"never: $*\"; }\n";

#[test]
fn on_its_own_it_makes_a_job_that_ends_as_the_tasks_do() {
    let cluster = Cluster::start();
    cluster.check("srun -Q -N2 -n3 -l printenv SLURMD_NODENAME | sort", "0: n1\n1: n1\n2: n2");
    cluster.check("srun -Q sh -c 'echo out; echo err >&2' >o 2>e; cat o e", "out\nerr");
    cluster.check(
        "srun -Q -w n2 -n3 sh -c 'echo last; exit $((SLURM_PROCID == 1 ? 7 : 0))'",
        "last\nlast\nlast\nsrun: error: n2: task 1: Exited with exit code 7\n[exit 7]",
    );
    cluster
        .check("srun -Q -w n1 sh -c 'kill $$'", "srun: error: n1: task 0: Terminated\n[exit 143]");
    cluster.check("srun -Q absent 2>e; echo $?; grep -c 'execve(): absent: No such' e", "2\n1");
    cluster.await_empty_queue();
    let fields = |job| cluster.fields(job, "JobName JobState ExitCode");
    assert_eq!(fields("1"), "JobName=printenv JobState=COMPLETED ExitCode=0:0");
    assert_eq!(fields("3"), "JobName=sh JobState=FAILED ExitCode=7:0");
    assert_eq!(fields("4"), "JobName=sh JobState=FAILED ExitCode=0:15");
}

#[test]
fn a_cancelled_job_has_its_tasks_status_only_if_it_is_sruns_own() {
    let cluster = Cluster::start();
    for (job, launcher, status) in [("1", "", "0:15"), ("2", "salloc", "0:0")] {
        cluster.run(&format!(
            "{AWAIT}{launcher} srun sh -c 'touch up.{job}; exec sleep 1000' 2>/dev/null &
            await test -e up.{job}; scancel {job}; wait"
        ));
        cluster.await_state(job, "CANCELLED");
        assert_eq!(cluster.fields(job, "ExitCode"), format!("ExitCode={status}"));
    }
}

#[test]
fn a_script_that_cannot_start_is_told_why() {
    let cluster = Cluster::start();
    for (script, why) in [
        ("#!/bin/sh\r\ntrue\r\n", "has DOS line ends (CRLF): convert it with dos2unix"),
        ("#! /no/python -u\n", "needs the interpreter /no/python, which is missing"),
        ("\u{feff}#!/bin/sh\n", "starts with a byte-order mark, which hides its #! line"),
        ("true\n", "is no program for this node, and has no #! line"),
    ] {
        cluster.write("tool", script);
        cluster.check(
            "chmod +x tool; srun -Q ./tool 2>e; grep 'tool ' e",
            &format!("skerry: error: ./tool {why}"),
        );
    }
}

#[test]
fn steps_inherit_the_jobs_shape_unless_told_otherwise() {
    let cluster = Cluster::start();
    cluster.write(
        "job.sh",
        r#"#!/bin/sh
#SBATCH -N2 --ntasks-per-node=2 -c2 --gpus-per-task=1
step() {
    srun -Q "$@" sh -c '[ $SLURM_PROCID != 0 ] ||
        echo $SLURM_STEP_NODELIST $SLURM_STEP_TASKS_PER_NODE $SLURM_CPUS_PER_TASK $(printenv CUDA_VISIBLE_DEVICES | grep -o . | grep -cv ,)'
}
step
step -N1 -r1
step -n1 -w n1 -c1 --gres=none
step -n1 -w n1 --gres=gpu:2
step --external-launcher --ntasks-per-node=1 --ntasks=2 | cut -d' ' -f1,2
echo n2 n1 n2 n2 | tr ' ' '\n' >hosts
SLURM_HOSTFILE=hosts srun -l -c1 --gres=none -m arbitrary printenv SLURMD_NODENAME | sort | xargs
srun -n4 -m cyclic -l printenv SLURMD_NODENAME | sort | xargs
srun -N1 -n1 -E -J own printenv SLURM_NTASKS SLURM_JOB_NAME
srun -N3 -n3 true
"#,
    );
    cluster.check(
        "sbatch -Q -W -o out job.sh; cat out",
        "n[1-2] 2(x2) 2 1\nn2 2 2 1\nn1 1 1 0\nn1 1 2 2\nn[1-2] 1(x2)\n0: n2 1: n1 2: n2 3: n2\n\
         0: n1 1: n2 2: n1 3: n2\n4\nown\nsrun: error: Only allocated 2 nodes asked for 3",
    );
    cluster.check(
        "srun --jobid=1 true; srun --jobid=9 true 2>&1 | head -1",
        "srun: error: Slurm job 1 has expired\n\
         srun: Check SLURM_JOB_ID environment variable. Expired or invalid job 1\n\
         srun: error: Unable to confirm allocation for job 9: Invalid job id specified",
    );
}

#[test]
fn streams_go_where_the_options_say() {
    let cluster = Cluster::start();
    cluster.run("salloc -Q --no-shell -N2 --ntasks-per-node=2");
    let check = |script: &str, expected| {
        cluster.check(&format!("export SLURM_JOB_ID=1\n{script}"), expected)
    };
    check("seq 3 | srun -n3 wc -l", "3\n3\n3");
    check("seq 3 | srun -n2 -l -i1 wc -l | sort", "0: 0\n1: 3");
    check("seq 4 >four; srun -n2 -i four -o1 wc -l; srun -n2 -o none echo lost", "4");
    check("srun -n2 -o t%t -e all sh -c 'echo $SLURM_PROCID; echo e >&2'; cat t0 t1", "e\ne\n0\n1");
    check("for mode in t t a; do srun -n1 -o f --open-mode=$mode echo $mode; done; cat f", "t\na");
    check(
        "srun -n4 -l -o f sh -c 'yes abcdefgh | head -9000'; sort f | uniq -c | xargs",
        "9000 0: abcdefgh 9000 1: abcdefgh 9000 2: abcdefgh 9000 3: abcdefgh",
    );
    check("head -c 3000000 /dev/urandom >blob; srun -n1 -w n2 cat <blob | cmp - blob", "");
    check("(srun -n1 yes 2>/dev/null; echo $? >status) | head -1; cat status", "y\n141");
    check(
        "srun -o four/such true",
        "srun: error: Could not open stdout file: Not a directory\n[exit 1]",
    );
    check("srun -n1 -o logs/%j/out echo kept; cat logs/1/out", "kept");
    check("srun -n1 echo x 2>e >/dev/full; echo $?; grep -c 'No space left' e", "1\n1");
    cluster.eventually("squeue -s -h", "");
}

#[test]
fn a_failed_or_finished_task_can_end_the_others() {
    let cluster = Cluster::start();
    let task = "sh -c '[ $SLURM_PROCID = 0 ] && exit 5; exec sleep 1000'";
    for (option, status) in [("-K", "143"), ("-W1", "137")] {
        let script = format!("srun -N2 {option} {task} 2>e; echo $?; grep Exited e");
        cluster
            .check(&script, &format!("{status}\nsrun: error: n1: task 0: Exited with exit code 5"));
    }
    cluster.await_empty_queue();
}

#[test]
fn signals_are_passed_on_or_end_the_step() {
    let cluster = Cluster::start();
    cluster.write(
        "task",
        "trap 'touch got.$SLURM_PROCID' USR1; touch up.$SLURM_PROCID; while :; do sleep 0.05; done",
    );
    let script = "srun -N2 sh task 2>e & srun=$!
        await test -e up.0 -a -e up.1; kill -USR1 $srun; await test -e got.0 -a -e got.1
        kill -INT $srun; await grep -q running e; grep -e interrupt -e running e
        kill $srun; wait $srun";
    cluster.check(
        &format!("{AWAIT}{script}"),
        "srun: interrupt (one more within 1 sec to abort)\nsrun: StepId=1.0 tasks 0-1: running\n[exit 137]",
    );
    cluster.await_state("1", "FAILED");
    let killed = format!("FAILED|0:9\nCANCELLED by {}|0:9", nix::unistd::getuid());
    cluster.eventually("sacct -nP -j 1 -o state,exitcode", &killed);
}

#[test]
fn the_tasks_of_a_cancelled_job_get_their_time_to_finish() {
    let cluster = Cluster::with("KillWait=30");
    cluster.write(
        "task",
        "trap 'sleep 1; touch saved; exit' TERM; touch up; while :; do sleep 0.05; done",
    );
    cluster.run(&format!("{AWAIT}sbatch -Q --wrap 'srun sh task'; await test -e up; scancel 1"));
    cluster.await_empty_queue();
    cluster.check("ls saved", "saved");
}

#[test]
fn a_terminal_is_raw_and_resized_for_the_task_and_then_restored() {
    let cluster = Cluster::start();
    let pair = nix::pty::openpty(None, None).unwrap();
    let tty = nix::unistd::ttyname(&pair.slave).unwrap().display().to_string();
    cluster.write(
        "task",
        "stty size >before; until [ \"$(stty size)\" = '40 90' ]; do sleep 0.02; done; exit 4",
    );
    let script = format!(
        "stty rows 31 cols 101 <{tty}; stty -g <{tty} >saved
        srun -Q --pty sh task <{tty} 2>/dev/null & srun=$!
        await test -s before; cat before; stty -a <{tty} | grep -o -e -icanon
        stty rows 40 cols 90 <{tty}; kill -WINCH $srun; wait $srun; echo $?
        stty -g <{tty} | cmp - saved"
    );
    cluster.check(&format!("{AWAIT}{script}"), "31 101\n-icanon\n4");
}

#[test]
fn ranks_can_run_different_programs() {
    let cluster = Cluster::start();
    cluster.write("conf", "0 echo leader\n1-2 echo worker %t %o\n");
    cluster.check(
        "srun -Q -l --multi-prog conf x | sort",
        "0: leader x\n1: worker 1 0 x\n2: worker 2 1 x",
    );
    cluster.check(
        "srun -Q -l -w n2 printenv SLURM_NTASKS : -w n1 -n2 -c2 printenv SLURM_CPUS_PER_TASK | sort",
        "0: 3\n1: 2\n2: 2",
    );
    cluster.check(
        "salloc -Q -w n1 : -w n2 -n2 sh -c 'for group in 0 1 0,1; do
            srun -l --het-group=$group printenv SLURMD_NODENAME | sort | xargs; done'",
        "0: n1\n0: n2 1: n2\n0: n1 1: n2 2: n2",
    );
}

#[test]
fn the_program_can_be_copied_and_have_hooks() {
    let cluster = Cluster::start();
    cluster.write("tool", "#!/bin/sh\necho \"$(basename $0) $*\"\n");
    cluster.check(
        "chmod +x tool; srun -Q --bcast=copy --prolog=./tool --epilog=echo ./tool a",
        &format!("tool {0}/copy a\ncopy a\n{0}/copy a", cluster.work_dir().display()),
    );
}

#[test]
fn sattach_shows_earlier_and_later_output() {
    let cluster = Cluster::start();
    cluster.write("task", "echo early; until [ -e go ]; do sleep 0.05; done; echo late; exit 3");
    let srun = cluster.spawn("srun -Q -N2 sh task >direct 2>/dev/null");
    cluster.eventually("cat direct", "early\nearly");
    cluster.check(
        "sattach --layout 1.0",
        "Job step layout:\n\t2 tasks, 2 nodes (n[1-2])\n\n\tNode 0 (n1), 1 task(s): 0 \n\tNode 1 (n2), 1 task(s): 1",
    );
    cluster.check(
        "sattach 1.5",
        "sattach: error: Could not get job step info: Invalid job id specified\n[exit 1]",
    );
    let onlooker = cluster.spawn("sattach -l 1.0 >seen 2>/dev/null");
    cluster.eventually("sort seen", "0: early\n1: early");
    cluster.run("touch go");
    assert_eq!([output_of(srun), output_of(onlooker)], ["[exit 3]", "[exit 3]"]);
    cluster.check("sort seen | xargs", "0: early 0: late 1: early 1: late");
}

#[test]
fn misuse_is_refused_before_a_job_is_made() {
    let cluster = Cluster::start();
    for (options, message) in [
        ("", "fatal: No command given to execute."),
        ("-r1 true", "fatal: --relative option invalid for job allocation request"),
        ("--exclusive --overlap true", "error: --exclusive and --overlap are mutually exclusive"),
        ("--exclusive --whole true", "error: --exact and --whole are mutually exclusive."),
        ("--pty -o f true", "error: --error/--input/--output are incompatible with --pty"),
        ("--mpi=no true", "error: Invalid MPI type 'no', --mpi=list for acceptable types"),
        ("--multi-prog none", "error: Could not open multi_prog config file none"),
    ] {
        cluster.check(
            &format!("SLURM_EXIT_ERROR=9 srun {options}"),
            &format!("srun: {message}\n[exit 9]"),
        );
    }
    cluster.run("squeue -h -t all");
}
