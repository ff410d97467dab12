//! The rows for what a job is, when it runs and how it starts.

use std::path::PathBuf;

use skerry_model::{Text, TimeLimit};

use super::{BATCH, BATCH_AND_STEPS, INTERACTIVE, set};
use crate::slurm::job_options::rule::Submitter::{Salloc, Sbatch, Srun};
use crate::slurm::job_options::rule::Support::CommandLineOnly;
use crate::slurm::job_options::rule::Variable::{Each, Of, Shared};
use crate::slurm::job_options::rule::{Row, flag, optional, value};
use crate::slurm::job_options::{privileged, step, syntax};
use crate::slurm::values::parse_signal;

#[rustfmt::skip]
pub const IDENTITY: &[Row] = &[
    value(&["job-name"], "NAME", "Name the job (default: the script's or program's name)").letter(b'J')
        .reads(&[Of(Sbatch, "SBATCH_JOB_NAME"), Of(Srun, "SLURM_JOB_NAME")])
        .sets(|job, value| set(&mut job.spec.name, value.label()?)),
    value(&["partition"], "NAMES", "Run in whichever of these partitions can start it first").letter(b'p')
        .reads(&[Each("PARTITION")])
        .sets(|job, value| set(&mut job.spec.partitions, value.list())),
    value(&["array"], "INDICES", "Run once for each index, as in 0-99, 1-9:2 or 0-99%8").letter(b'a').only(BATCH)
        .reads(&[Each("ARRAY_INX")])
        .sets(|job, value| set(&mut job.array, value.string())),
    value(&["account"], "NAME", "The account to charge").letter(b'A')
        .reads(&[Each("ACCOUNT")])
        .sets(|job, value| set(&mut job.spec.account, value.label()?)),
    value(&["qos"], "NAMES", "The quality of service; of a list, the one that starts it first").letter(b'q')
        .reads(&[Each("QOS")])
        .sets(|job, value| set(&mut job.spec.qos, value.label()?)),
    value(&["wckey"], "KEY", "A label for reports")
        .reads(&[Each("WCKEY")])
        .sets(|job, value| set(&mut job.spec.wckey, value.label()?)),
    value(&["comment"], "TEXT", "A note to keep with the job")
        .sets(|job, value| set(&mut job.spec.comment, value.label()?)),
    value(&["extra"], "TEXT", "A second note, for tools; it chooses no nodes")
        .sets(|job, value| set(&mut job.spec.extra, value.label()?)),
    value(&["uid"], "USER", "As root: submit as this user").only(BATCH)
        .sets(|job, value| set(&mut job.conduct.user, privileged::user(value)?)),
    value(&["gid"], "GROUP", "As root: submit as this group").only(BATCH)
        .sets(|job, value| set(&mut job.conduct.group, privileged::group(value)?)),
    value(&["mail-type"], "EVENTS", "When to send mail: BEGIN, END, FAIL, REQUEUE, TIME_LIMIT, ALL")
        .sets(syntax::add_mail_events),
    value(&["mail-user"], "ADDRESS", "Where to send mail")
        .sets(|job, value| set(&mut job.spec.mail_user, value.label()?)),
    value(&["clusters", "cluster"], "NAMES", "Submit only if this cluster is named, or `all`").letter(b'M')
        .reads(&[Shared("SLURM_CLUSTERS"), Each("CLUSTERS")])
        .sets(|job, value| set(&mut job.conduct.clusters, value.list())),
];

#[rustfmt::skip]
pub const TIMING: &[Row] = &[
    value(&["time"], "LIMIT", "The time limit, as in 30, 2:00:00 or 1-12").letter(b't')
        .reads(&[Each("TIMELIMIT")])
        .sets(|job, value| set(&mut job.spec.time_limit, value.parse::<TimeLimit>()?)),
    value(&["time-min"], "LIMIT", "Accept a limit this short in order to start sooner")
        .sets(|job, value| set(&mut job.spec.time_min, value.parse::<TimeLimit>()?)),
    value(&["signal"], "[B:]SIG[@SECS]", "Signal the steps (B: the script) before the time limit")
        .reads(&[Each("SIGNAL")])
        .sets(|job, value| set(&mut job.spec.warning, syntax::warning_signal(value)?)),
    value(&["begin"], "TIME", "Start no sooner, as in 16:00, now+1hour or 2030-01-20").letter(b'b')
        .sets(|job, value| set(&mut job.spec.begin, syntax::begin(value)?)),
    value(&["deadline"], "TIME", "Run only if the job can be over by then")
        .sets(|job, value| set(&mut job.spec.deadline, syntax::begin(value)?)),
    value(&["dependency"], "LIST", "Wait for other jobs, as in afterok:7:8 or singleton").letter(b'd')
        .reads(&[Of(Srun, "SLURM_DEPENDENCY")])
        .sets(|job, value| set(&mut job.dependency, value.string())),
    value(&["kill-on-invalid-dep"], "yes|no", "Cancel the job if its dependency can never be met").only(BATCH)
        .sets(|job, value| {
            set(&mut job.spec.kill_on_invalid_dependency, value.choice(&[("yes", true), ("no", false)])?)
        }),
    flag(&["hold"], "Wait for `scontrol release`").letter(b'H')
        .sets(|job, _| set(&mut job.hold, true)),
    optional(&["nice"], "N", "Lower the job's priority by N (default 100)")
        .sets(|job, value| set(&mut job.spec.nice, syntax::nice(value)?)),
    value(&["priority"], "N|TOP", "As an operator: give the job this priority")
        .sets(|job, value| set(&mut job.spec.priority, privileged::priority(value)?)),
    flag(&["requeue"], "Let the job run again, as after a node's failure").only(BATCH)
        .reads(&[Each("REQUEUE")])
        .sets(|job, _| set(&mut job.spec.requeue, true)),
    flag(&["no-requeue"], "Never run the job again").only(BATCH)
        .reads(&[Each("NO_REQUEUE")])
        .sets(|job, _| set(&mut job.spec.requeue, false)),
    optional(&["no-kill"], "off", "Go on running when a node other than the first fails").letter(b'k')
        .reads(&[Each("NO_KILL")])
        .sets(|job, value| {
            let choices = [("", true), ("set", true), ("off", false), ("no", false)];
            set(&mut job.spec.survive_node_failure, value.choice(&choices)?)
        }),
    value(&["reservation"], "NAMES", "Run in this reservation; of a list, the one that starts it first")
        .reads(&[Each("RESERVATION")])
        .sets(|job, value| set(&mut job.spec.reservation, value.string())),
];

#[rustfmt::skip]
pub const PROCESS: &[Row] = &[
    value(&["wrap"], "COMMAND", "Run this with sh, in place of a script").only(BATCH).is(CommandLineOnly),
    value(&["chdir"], "DIR", "The working directory (default: the current one)").letter(b'D')
        .reads(&[Of(Srun, "SLURM_WORKING_DIR"), Of(Srun, "SLURM_REMOTE_CWD")])
        .sets(|job, value| set(&mut job.spec.process.work_dir, value.path()?)),
    value(&["output"], "PATTERN", "Standard output; %j is the id, %x the name, %A_%a an array task").letter(b'o')
        .only(BATCH_AND_STEPS).reads(&[Of(Sbatch, "SBATCH_OUTPUT"), Of(Srun, "SRUN_OUTPUT")])
        .sets(|job, value| set(&mut job.spec.process.stdout, value.path()?)),
    value(&["error"], "PATTERN", "Standard error (default: with the output)").letter(b'e')
        .only(BATCH_AND_STEPS).reads(&[Of(Sbatch, "SBATCH_ERROR"), Of(Srun, "SRUN_ERROR")])
        .sets(|job, value| set(&mut job.spec.process.stderr, value.path()?)),
    value(&["input"], "PATTERN", "Standard input (default: /dev/null)").letter(b'i')
        .only(BATCH_AND_STEPS).reads(&[Of(Sbatch, "SBATCH_INPUT"), Of(Srun, "SRUN_INPUT")])
        .sets(|job, value| set(&mut job.spec.process.stdin, value.path()?)),
    value(&["open-mode"], "MODE", "append to the output files, or truncate them")
        .only(BATCH_AND_STEPS).reads(&[Each("OPEN_MODE")])
        .sets(|job, value| set(&mut job.spec.process.open_mode, syntax::open_mode(value)?)),
    value(&["export"], "LIST", "The variables to pass on: ALL, NONE, NIL, NAME, NAME=VALUE").only(BATCH_AND_STEPS)
        .reads(&[Of(Sbatch, "SBATCH_EXPORT"), Of(Srun, "SLURM_EXPORT_ENV"), Of(Srun, "SRUN_EXPORT_ENV")])
        .sets(|job, value| set(&mut job.export.list, value.given.map(Text::from))),
    value(&["export-file"], "FILE|FD", "Take the variables from NUL-separated NAME=VALUE entries").only(BATCH)
        .sets(|job, value| set(&mut job.export.file, value.given.map(PathBuf::from))),
    optional(&["get-user-env"], "MODE", "Start from your login environment")
        .only(BATCH).reads(&[Each("GET_USER_ENV")])
        .sets(|job, value| set(&mut job.spec.process.login_environment, syntax::login_environment(value)?)),
    optional(&["propagate"], "LIMITS", "The resource limits to pass on, as in STACK,NOFILE").only(BATCH_AND_STEPS)
        .sets(|job, value| set(&mut job.spec.process.propagate, syntax::propagate(value)?)),
];

#[rustfmt::skip]
pub const CONDUCT: &[Row] = &[
    flag(&["wait"], "Return when the job ends, with its exit status").letter(b'W')
        .only(BATCH).reads(&[Each("WAIT")])
        .sets(|job, _| set(&mut job.conduct.wait, true)),
    optional(&["immediate"], "SECONDS", "Give up unless the resources are free now, or this soon").letter(b'I')
        .only(INTERACTIVE).reads(&[Each("IMMEDIATE")])
        .sets(|job, value| set(&mut job.conduct.immediate, step::immediate(value)?)),
    flag(&["no-shell"], "Run nothing, and leave the job until it is cancelled or its time is up").only(&[Salloc])
        .sets(|job, _| set(&mut job.conduct.no_shell, true)),
    optional(&["kill-command"], "SIGNAL", "Signal the command if the job is taken away").letter(b'K')
        .only(&[Salloc]).reads(&[Each("KILL_CMD")])
        .sets(|job, value| {
            let named = |_| parse_signal(&value.string()).ok_or_else(|| value.invalid("it takes a signal"));
            set(&mut job.conduct.kill_command, Some(value.given.map(named).transpose()?))
        }),
    flag(&["bell"], "Ring the terminal's bell when the job starts").only(&[Salloc]).reads(&[Each("BELL")])
        .sets(|job, _| set(&mut job.conduct.bell, true)),
    flag(&["no-bell"], "Do not ring the bell, even after a long wait").only(&[Salloc]).reads(&[Each("NO_BELL")])
        .sets(|job, _| set(&mut job.conduct.bell, false)),
    flag(&["test-only"], "Tell when and where the job would start, and submit nothing").only(BATCH_AND_STEPS)
        .sets(|job, _| set(&mut job.conduct.test_only, true)),
    flag(&["parsable"], "Print only the job's id").only(BATCH)
        .sets(|job, _| set(&mut job.conduct.parsable, true)),
    flag(&["quiet"], "Print no id and no news, only errors").letter(b'Q')
        .sets(|job, _| set(&mut job.conduct.quiet, true)),
    flag(&["verbose"], "List the options in force").letter(b'v')
        .reads(&[Each("DEBUG")])
        .sets(|job, _| set(&mut job.conduct.verbose, true)),
    flag(&["ignore-pbs"], "Do not read the script's #PBS and #BSUB lines")
        .only(BATCH).reads(&[Each("IGNORE_PBS")])
        .sets(|job, _| set(&mut job.conduct.ignore_foreign_directives, true)),
    value(&["autocomplete"], "TEXT", "List the options that hold this text, for a shell").is(CommandLineOnly),
    flag(&["help"], "Show this help").letter(b'h').is(CommandLineOnly),
    flag(&["usage"], "List the options' names").is(CommandLineOnly),
    flag(&["version"], "Show the version").letter(b'V').is(CommandLineOnly),
];
