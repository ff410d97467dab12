//! The rows that only srun has.

use super::{STEPS, set};
use crate::slurm::job_options::binding;
use crate::slurm::job_options::rule::Submitter::Srun;
use crate::slurm::job_options::rule::Support::Needless;
use crate::slurm::job_options::rule::Variable::{Each, Of};
use crate::slurm::job_options::rule::{Row, flag, optional, value};
use crate::slurm::job_options::step::{self, Interrupt};

#[rustfmt::skip]
pub const PLACE: &[Row] = &[
    value(&["jobid"], "JOB", "Run in this job (default: the one around srun, or a new one)").only(STEPS)
        .reads(&[Each("JOBID"), Each("JOB_ID")])
        .sets(|job, value| set(&mut job.step.job, step::job(value)?)),
    value(&["het-group", "pack-group"], "LIST", "Run in these components of a heterogeneous job, as in 0,2-3").only(STEPS)
        .sets(|job, value| set(&mut job.step.groups, step::groups(value)?)),
    flag(&["exact"], "Take only the CPUs that the tasks need, and leave the rest to other steps").only(STEPS)
        .reads(&[Each("EXACT")])
        .sets(|job, _| set(&mut job.step.exact, true)),
    flag(&["overlap"], "Share CPUs, memory and GPUs with the job's other steps").only(STEPS)
        .reads(&[Each("OVERLAP")])
        .sets(|job, _| set(&mut job.step.overlap, true)),
    flag(&["whole"], "Take all of the job's CPUs on each node, as is usual; -c outranks it").only(STEPS)
        .reads(&[Each("WHOLE")])
        .sets(|job, _| set(&mut job.step.whole, true)),
    flag(&["external-launcher"], "For mpirun's daemons: overlap, and see all of the job on each node").only(STEPS)
        .reads(&[Each("EXTERNAL_LAUNCHER")])
        .sets(|job, _| set(&mut job.step.external_launcher, true)),
    flag(&["interactive"], "Run one task on the job's first node, with all of it, and hold up no step").only(STEPS)
        .sets(|job, _| set(&mut job.step.interactive, true)),
    value(&["relative"], "N", "Start from the job's node N, counted from 0").letter(b'r').only(STEPS)
        .sets(|job, value| set(&mut job.step.relative, value.number(0, i32::MAX.unsigned_abs())?)),
    value(&["prolog"], "PROGRAM", "Run this here before the step, with the step's command line").only(STEPS)
        .reads(&[Each("PROLOG")])
        .sets(|job, value| set(&mut job.step.prolog, value.path()?)),
    value(&["epilog"], "PROGRAM", "Run this here after the step, with the step's command line").only(STEPS)
        .reads(&[Each("EPILOG")])
        .sets(|job, value| set(&mut job.step.epilog, value.path()?)),
];

#[rustfmt::skip]
pub const TASKS: &[Row] = &[
    value(&["mpi"], "TYPE", "Serve MPI's start-up: pmi2, pmix or none; `list` lists them").only(STEPS)
        .reads(&[Each("MPI_TYPE")])
        .sets(|job, value| step::mpi(&mut job.step, value)),
    value(&["cpu-bind", "cpu_bind"], "BINDING", "Which CPUs each task runs on, as in cores or none").only(STEPS)
        .reads(&[Each("CPU_BIND")])
        .sets(binding::cpus),
    value(&["accel-bind"], "LETTERS", "The older --gpu-bind: g is closest, v is verbose, and n is implied").only(STEPS)
        .sets(binding::accelerators),
    flag(&["multi-prog"], "The operand is a file that gives each rank its command").only(STEPS)
        .sets(|job, _| set(&mut job.step.multi_prog, true)),
    optional(&["bcast"], "PATH", "Copy the program to the nodes first, and run the copy").only(STEPS)
        .reads(&[Each("BCAST")])
        .sets(|job, value| set(&mut job.step.broadcast, value.path()?)),
    optional(&["send-libs"], "yes|no", "With --bcast, copy the program's shared libraries too").only(STEPS)
        .reads(&[Each("SEND_LIBS")])
        .sets(|job, value| set(&mut job.step.sends_libraries, step::libraries(value)?)),
    value(&["bcast-exclude"], "FOLDERS", "Copy no library from these (default: /lib, /usr/lib and their 64s)").only(STEPS)
        .reads(&[Each("BCAST_EXCLUDE")])
        .sets(step::kept_folders),
    value(&["task-prolog"], "PROGRAM", "Run this before each task; it may print export, unset and print lines").only(STEPS)
        .reads(&[Each("TASK_PROLOG")])
        .sets(|job, value| set(&mut job.step.task_prolog, value.path()?)),
    value(&["task-epilog"], "PROGRAM", "Run this after each task").only(STEPS)
        .reads(&[Each("TASK_EPILOG")])
        .sets(|job, value| set(&mut job.step.task_epilog, value.path()?)),
    flag(&["preserve-env"], "Keep SLURM_NTASKS and SLURM_NNODES as they are here").letter(b'E').only(STEPS)
        .sets(|job, _| set(&mut job.step.preserve_sizes, true)),
    flag(&["label"], "Start each line of output with its task's rank").letter(b'l').only(STEPS)
        .reads(&[Each("LABELIO")])
        .sets(|job, _| set(&mut job.step.label, true)),
    flag(&["unbuffered"], "Pass output on at once, through a terminal, so that programs hold none back").letter(b'u').only(STEPS)
        .reads(&[Each("UNBUFFEREDIO")])
        .sets(|job, _| set(&mut job.step.unbuffered, true)),
    optional(&["pty"], "FD", "Run the first task on a terminal, as for a shell").only(STEPS)
        .sets(|job, value| set(&mut job.step.terminal, step::terminal(value)?)),
    optional(&["kill-on-bad-exit"], "0|1", "End the step as soon as a task fails").letter(b'K').only(STEPS)
        .reads(&[Each("KILL_BAD_EXIT")])
        .sets(|job, value| set(&mut job.step.kill_on_bad_exit, step::kills_on_bad_exit(value)?)),
    value(&["wait"], "SECONDS", "End the step this long after its first task has ended").letter(b'W').only(STEPS)
        .reads(&[Each("WAIT")])
        .sets(|job, value| set(&mut job.step.stragglers, step::stragglers(value)?)),
    flag(&["disable-status"], "Pass Ctrl-C on to the tasks, rather than list them").letter(b'X').only(STEPS)
        .reads(&[Each("DISABLE_STATUS")])
        .sets(|job, _| set(&mut job.step.interrupt, Interrupt::PassOn)),
    flag(&["quit-on-interrupt"], "End the step at the first Ctrl-C").only(STEPS)
        .sets(|job, _| set(&mut job.step.interrupt, Interrupt::Quit)),
];

/// Each says why in place of its help.
#[rustfmt::skip]
pub const ABSENT: &[Row] = &[
    optional(&["compress"], "TYPE", "the copy that arrives is the same").only(STEPS).reads(&[Each("COMPRESS")]).is(Needless),
    value(&["msg-timeout"], "SECONDS", "srun dials again for as long as its step runs").only(STEPS).is(Needless),
    value(&["slurmd-debug"], "LEVEL", "a node's errors always reach srun").only(STEPS)
        .reads(&[Of(Srun, "SLURMD_DEBUG")]).is(Needless),
    value(&["threads"], "N", "srun dials every node at once").letter(b'T').only(STEPS).reads(&[Each("THREADS")]).is(Needless),
    value(&["treewidth"], "N", "srun dials every node at once").only(STEPS).is(Needless),
    optional(&["resv-ports"], "N", "pmi2 and pmix start without ports; a count above 0 is refused").only(STEPS)
        .reads(&[Each("RESV_PORTS")]).is(Needless),
    flag(&["debugger-test"], "there is no MPIR interface for debuggers").only(STEPS),
    flag(&["no-allocate"], "every step belongs to a job").letter(b'Z').only(STEPS),
];
