//! A job as its owner described it.

use std::path::Path;
use std::sync::Arc;

use crate::parse::words;
use crate::{Constraint, Resources, Text, TimeLimit, Timestamp};

/// A Linux signal's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal(pub u8);

/// From `--signal`: a warning sent before the time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarningSignal {
    pub signal: Signal,
    pub seconds_before: u32,
    /// To the batch script alone, rather than to the job's steps.
    pub batch_only: bool,
}

words! {
    OpenMode, "an open mode" {
        Append = "append",
        Truncate = "truncate",
    }
}

words! {
    /// The occasions of `--mail-type`, in the order in which scontrol lists them.
    MailEvent, "a mail type" {
        InvalidDependency = "INVALID_DEPEND",
        Begin = "BEGIN",
        End = "END",
        Fail = "FAIL",
        Requeue = "REQUEUE",
        TimeLimit = "TIME_LIMIT",
        TimeLimit90 = "TIME_LIMIT_90",
        TimeLimit80 = "TIME_LIMIT_80",
        TimeLimit50 = "TIME_LIMIT_50",
        /// Mail about each task rather than about the array.
        ArrayTasks = "ARRAY_TASKS",
    }
}

words! {
    /// What a job runs, and so what ends it.
    #[derive(Default)]
    JobKind, "a kind of job" {
        /// It runs a script, and ends with it.
        #[default]
        Batch = "batch",
        /// It lasts until the `srun` or `salloc` that asked for it gives it up, or dies.
        Attended = "attended",
        /// From `salloc --no-shell`: it lasts until it is cancelled or its time is up. The later
        /// components of a heterogeneous batch job are of this kind too, and end with the first.
        Detached = "detached",
    }
}

/// One of the submitter's soft resource limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceLimit {
    /// As in slurm.conf: `NOFILE`, `STACK`.
    pub name: String,
    /// None is unlimited.
    pub soft: Option<u64>,
}

/// How to start the job's script.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// The script's path, for listings. Empty if it came from `--wrap` or standard input.
    pub command: Text,
    pub arguments: Vec<Text>,
    /// Absolute.
    pub work_dir: Text,
    pub submit_dir: Text,
    pub submit_host: Text,
    /// The session id of the submitting process.
    pub submit_session: u32,
    /// The command that asked for the job, with spaces between its words.
    pub submit_line: Text,
    /// `--dependency` as it was given, for `SLURM_JOB_DEPENDENCY`.
    pub dependency: Text,
    /// The submitter's nice value, for `SLURM_PRIO_PROCESS`.
    pub submit_nice: i32,
    /// File-name patterns, relative to `work_dir`. Empty means the default.
    pub stdin: Text,
    pub stdout: Text,
    pub stderr: Text,
    /// None truncates on the first run and appends after a requeue.
    pub open_mode: Option<OpenMode>,
    pub umask: u32,
    /// From `--propagate`: the limits to carry over. None leaves that to slurm.conf.
    pub propagate: Option<Vec<String>>,
    /// Start from the user's login environment, as `--export=NONE` and `--get-user-env` do.
    pub login_environment: bool,
    /// The job is an `srun`'s own, and its one step stands in for a script.
    pub is_step: bool,
}

impl Process {
    /// A path as the job sees it from its working directory.
    pub fn resolve(&self, path: &Text) -> Text {
        Path::new(self.work_dir.as_os_str()).join(path.as_os_str()).into_os_string().into()
    }
}

/// What an administrator has set for a job, and the account book therefore does not overrule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waivers {
    pub time: bool,
    pub qos: bool,
}

/// Empty text means "not given".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobSpec {
    pub kind: JobKind,
    pub name: Text,
    /// The job runs in whichever can take it first. The controller fills in the default.
    pub partitions: Vec<String>,
    pub resources: Arc<Resources>,
    /// The controller fills in the partition's default as soon as the partition is known.
    pub time_limit: Option<TimeLimit>,
    /// The limit may be cut to this if the job can then start sooner.
    pub time_min: Option<TimeLimit>,
    pub begin: Option<Timestamp>,
    /// The job runs only if it can be over by then.
    pub deadline: Option<Timestamp>,
    pub nice: i32,
    /// Asked for in place of the computed one. The controller moves it into the job's record.
    pub priority: Option<u32>,
    /// The controller fills in the site's default.
    pub requeue: Option<bool>,
    pub kill_on_invalid_dependency: Option<bool>,
    /// Go on running when a node other than the script's fails.
    pub survive_node_failure: bool,
    pub warning: Option<WarningSignal>,
    /// From `--batch`: the script runs on the first node that has these, if any has.
    pub script_features: Option<Constraint>,
    /// From `--tres-bind` or `--gpu-bind`, for listings. Steps inherit it as a variable.
    pub gpu_binding: Text,
    pub account: Text,
    pub qos: Text,
    /// Only the controller sets these.
    pub waivers: Waivers,
    pub wckey: Text,
    pub reservation: String,
    pub comment: Text,
    pub extra: Text,
    pub mail_user: Text,
    pub mail_events: Vec<MailEvent>,
    pub process: Process,
}
