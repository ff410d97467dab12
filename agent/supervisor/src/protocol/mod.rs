//! The protobuf messages between an agent and a supervisor, and in an attempt's folder.
//!
//! An upgraded agent talks to supervisors that an older one started, so a field's number and meaning
//! never change, and a supervisor skips a command that it does not know. Durations are milliseconds.

mod cgroups;
mod hooks;
mod logins;
mod steps;
mod survivors;

use std::time::{Duration, SystemTime};

use prost::{Enumeration, Message, Oneof};

pub use cgroups::*;
pub use hooks::*;
pub use logins::*;
pub use steps::*;
pub use survivors::*;

/// Raised for a change that an older reader would misread.
pub const VERSION: u32 = 1;

/// All that a supervisor starts with. It travels in memory: an environment may hold secrets.
#[derive(Clone, PartialEq, Message)]
pub struct Plan {
    #[prost(uint32, tag = "1")]
    pub job: u32,
    #[prost(string, tag = "2")]
    pub node: String,
    #[prost(uint32, tag = "3")]
    pub uid: u32,
    #[prost(uint32, tag = "4")]
    pub gid: u32,
    #[prost(message, required, tag = "5")]
    pub clock: Clock,
    /// From SIGTERM to SIGKILL.
    #[prost(uint64, tag = "6")]
    pub kill_wait: u64,
    #[prost(message, optional, tag = "7")]
    pub warning: Option<Warning>,
    /// The Linux CPUs that the job's processes are kept on. Empty leaves them free.
    #[prost(uint32, repeated, tag = "8")]
    pub cpus: Vec<u32>,
    /// Only on the node that runs the script.
    #[prost(message, optional, tag = "9")]
    pub batch: Option<Batch>,
    #[prost(message, required, tag = "30")]
    pub hooks: Hooks,
    #[prost(message, required, tag = "50")]
    pub cgroups: Cgroups,
    /// The cgroups that the supervisor itself moves to, one for each hierarchy.
    #[prost(bytes, repeated, tag = "51")]
    pub homes: Vec<Vec<u8>>,
    /// How long a process may outlast SIGKILL before it is given up on. Zero waits for ever.
    #[prost(uint64, tag = "60")]
    pub unkillable_timeout: u64,
}

impl Plan {
    /// `kill_wait`, cut to what can be added to any moment.
    pub(crate) fn grace(&self) -> Duration {
        Duration::from_millis(self.kill_wait.min(u32::MAX.into()))
    }

    pub(crate) fn patience(&self) -> Option<Duration> {
        (self.unkillable_timeout > 0).then(|| Duration::from_millis(self.unkillable_timeout))
    }
}

/// How to start the batch script. Paths are absolute.
#[derive(Clone, PartialEq, Message)]
pub struct Batch {
    #[prost(bytes, tag = "1")]
    pub script: Vec<u8>,
    #[prost(bytes, repeated, tag = "2")]
    pub arguments: Vec<Vec<u8>>,
    /// Each as `NAME=VALUE`. Of two with one name, the later counts.
    #[prost(bytes, repeated, tag = "3")]
    pub environment: Vec<Vec<u8>>,
    /// Lay `environment` over the owner's login environment.
    #[prost(bool, tag = "4")]
    pub login_environment: bool,
    #[prost(bytes, tag = "5")]
    pub work_dir: Vec<u8>,
    #[prost(bytes, tag = "6")]
    pub stdin: Vec<u8>,
    #[prost(bytes, tag = "7")]
    pub stdout: Vec<u8>,
    #[prost(bytes, tag = "8")]
    pub stderr: Vec<u8>,
    /// Empty the output files first.
    #[prost(bool, tag = "9")]
    pub truncate: bool,
    #[prost(uint32, tag = "10")]
    pub umask: u32,
    #[prost(message, repeated, tag = "11")]
    pub limits: Vec<Limit>,
}

/// A soft resource limit.
#[derive(Clone, PartialEq, Message)]
pub struct Limit {
    /// As in slurm.conf: `NOFILE`, `STACK`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// None is unlimited.
    #[prost(uint64, optional, tag = "2")]
    pub soft: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Clock {
    /// Until the time limit, if there is one.
    #[prost(uint64, optional, tag = "1")]
    pub remaining: Option<u64>,
    /// The processes and the clock stand still.
    #[prost(bool, tag = "2")]
    pub suspended: bool,
}

/// A signal that is due some time before the limit.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Warning {
    #[prost(message, required, tag = "1")]
    pub signal: Signal,
    #[prost(uint64, tag = "2")]
    pub before: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Signal {
    #[prost(int32, tag = "1")]
    pub number: i32,
    #[prost(enumeration = "Target", tag = "2")]
    pub target: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Target {
    /// The job's steps, and not its script.
    Steps = 0,
    /// The script's own process.
    Batch = 1,
    /// Every process of the job.
    Full = 2,
}

/// From the agent, one to a packet.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Request {
    #[prost(oneof = "Command", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 30, 50, 130")]
    pub command: Option<Command>,
}

#[derive(Clone, Copy, PartialEq, Oneof)]
pub enum Command {
    /// SIGTERM, then SIGKILL.
    #[prost(enumeration = "StopReason", tag = "1")]
    Stop(i32),
    #[prost(message, tag = "2")]
    Signal(Signal),
    #[prost(message, tag = "3")]
    SetClock(Clock),
    /// Comes with the stream of the step's `srun`, and a file that holds the plan.
    #[prost(uint32, tag = "4")]
    StartStep(u32),
    #[prost(message, tag = "5")]
    Attach(Attach),
    /// Always answered with a [`StepOutcome`], even for a step that never came, which then never starts.
    #[prost(message, tag = "6")]
    StopStep(StopStep),
    #[prost(message, tag = "7")]
    SignalStep(SignalStep),
    /// The step's outcome is safely stored elsewhere.
    #[prost(uint32, tag = "8")]
    ForgetStep(u32),
    #[prost(message, tag = "9")]
    Inspect(Inspect),
    /// Comes with the writer's socket, and a file that holds the [`FileOrder`].
    #[prost(bool, tag = "10")]
    WriteFile(bool),
    /// Comes before a stop.
    #[prost(message, tag = "30")]
    SetStatus(JobStatus),
    #[prost(message, tag = "50")]
    Login(Login),
    #[prost(message, tag = "130")]
    LimitStep(LimitStep),
}

/// From the supervisor, one to a packet.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Reply {
    #[prost(oneof = "Report", tags = "1, 2, 30, 31, 50")]
    pub report: Option<Report>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Report {
    /// The last word, after every step's.
    #[prost(message, tag = "1")]
    Ended(Outcome),
    /// Each new connection hears again of those that have not been forgotten.
    #[prost(message, tag = "2")]
    StepEnded(Box<StepOutcome>),
    /// The prolog has succeeded. Each new connection hears it again.
    #[prost(bool, tag = "30")]
    Prepared(bool),
    /// The job's processes are gone, and the epilog runs. Each new connection hears it again.
    #[prost(message, tag = "31")]
    Closing(Outcome),
    /// Each new connection hears it again, until the processes are gone.
    #[prost(message, tag = "50")]
    Stuck(Stuck),
}

/// Chooses the line that goes to the job's error file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum StopReason {
    /// The script has ended on another node.
    Finished = 0,
    Cancelled = 1,
    TimeLimit = 2,
    NodeFailure = 3,
    Requeued = 4,
    Preempted = 5,
}

/// The file `supervisor`, written before anything of the job runs.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Presence {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    /// The supervisor's process, and so the job's session.
    #[prost(int32, tag = "2")]
    pub pid: i32,
    /// In clock ticks since boot, which tells it from a later process with the same id.
    #[prost(uint64, tag = "3")]
    pub started: u64,
    /// The job's owner.
    #[prost(uint32, tag = "4")]
    pub uid: u32,
}

/// The file `outcome`, written once none of the job's processes is left.
#[derive(Clone, PartialEq, Message)]
pub struct Outcome {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    #[prost(enumeration = "Cause", tag = "2")]
    pub cause: i32,
    #[prost(uint32, tag = "3")]
    pub code: u32,
    #[prost(uint32, tag = "4")]
    pub signal: u32,
    /// Since the Unix epoch.
    #[prost(int64, tag = "5")]
    pub ended: i64,
    /// It may quote a user's path, and so hold any byte.
    #[prost(bytes, tag = "6")]
    pub explanation: Vec<u8>,
    /// Empty unless the epilog has failed.
    #[prost(bytes, tag = "30")]
    pub epilog_failure: Vec<u8>,
    /// Of the script and what it started, steps aside.
    #[prost(message, optional, boxed, tag = "15")]
    pub usage: Option<Box<Usage>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Cause {
    /// The node could not run or follow the job.
    NodeFault = 0,
    Exited = 1,
    Stopped = 2,
    TimeLimit = 3,
    /// The script could not start, for a reason of the job's own.
    LaunchFailed = 4,
    PrologFailed = 5,
}

fn unix_milliseconds() -> i64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Outcome {
    /// The signal that Slurm records for a script that it could not set up.
    pub const SETUP_FAILED: u32 = 53;

    /// An end at this moment.
    pub fn new(cause: Cause, explanation: impl Into<Vec<u8>>) -> Self {
        Self {
            version: VERSION,
            cause: cause.into(),
            code: 0,
            signal: if cause == Cause::LaunchFailed { Self::SETUP_FAILED } else { 0 },
            ended: unix_milliseconds(),
            explanation: explanation.into(),
            epilog_failure: Vec::new(),
            usage: None,
        }
    }

    /// None for what is damaged or of another version.
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes).ok().filter(|outcome| outcome.version == VERSION)
    }
}
