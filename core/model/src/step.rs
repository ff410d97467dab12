//! Job steps: the sets of tasks that `srun` starts inside a job.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::parse::words;
use crate::{AttemptId, CoreSet, ExitStatus, GpuSet, IndexSet, JobRef, JobState, Megabytes};
use crate::{
    GresRequest, Hostlist, ParseError, Resources, Text, TimeLimit, Timestamp, Uid, parse_number,
};

/// Counts from 0 in each run of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepNumber(pub u32);

impl fmt::Display for StepNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId {
    pub attempt: AttemptId,
    pub number: StepNumber,
}

/// Prints as users write it: `7.0`.
impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.attempt.job, self.number)
    }
}

/// A step as users write it: `7.0` or `7_3.0`, or `7.batch` for the script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepRef {
    pub job: JobRef,
    /// None is the batch script.
    pub number: Option<StepNumber>,
}

impl FromStr for StepRef {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (job, step) = text
            .split_once('.')
            .ok_or_else(|| ParseError::new(text, "is not of the form JOB.STEP"))?;
        let number = (step != "batch").then(|| parse_number(step).map(StepNumber)).transpose()?;
        Ok(Self { job: job.parse()?, number })
    }
}

/// How ranks are dealt to a step's nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Distribution {
    /// Consecutive ranks share a node.
    #[default]
    Block,
    /// So many consecutive ranks to each node in turn. One is Slurm's `cyclic`.
    Plane(u32),
    /// Each rank's node, by name.
    Arbitrary(Vec<String>),
}

/// What `srun` asks of a job. Whatever `resources` leaves unset follows from the job, as in Slurm.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepRequest {
    pub name: Text,
    /// The command line, for the records.
    pub command: Text,
    /// Only what concerns a step: nodes, tasks, CPUs, memory, generic resources and node lists.
    pub resources: Resources,
    /// From `--gres=none`.
    pub without_gres: bool,
    /// Take all of the job's GPUs on each node, for a launcher that starts ranks of its own.
    pub all_gpus: bool,
    /// Take only the CPUs that the tasks need, and not all of the job's on each node.
    pub exact: bool,
    /// Take all of them, whatever else implies `exact`.
    pub whole: bool,
    /// Neither wait for other steps' resources nor keep any from them.
    pub overlap: bool,
    /// Start from this one of the job's nodes.
    pub relative: Option<u32>,
    pub distribution: Distribution,
    /// Fill one node after another, rather than spread the tasks evenly.
    pub pack: bool,
    pub time_limit: Option<TimeLimit>,
    pub source_host: Text,
    pub source_pid: u32,
}

/// What a step uses on one node: a part of the job's share there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepShare {
    pub node: String,
    /// Its tasks, in the order of their local ids.
    pub ranks: IndexSet,
    pub cores: CoreSet,
    pub cpus: u32,
    /// None if it may use all of the job's, and keeps none from other steps.
    pub memory: Option<Megabytes>,
    pub gpus: GpuSet,
    /// Generic resources other than GPUs.
    pub gres: Vec<GresRequest>,
    /// The step's processes on this node are gone.
    pub released: bool,
}

impl StepShare {
    /// Its memory, if that is less than its job has on the node.
    pub fn own_memory(&self, job: &crate::NodeShare) -> Option<Megabytes> {
        self.memory.filter(|&memory| memory.0 > 0 && memory < job.memory)
    }
}

/// What processes have used. Sums, but for the peak.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceUsage {
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    /// The most that any one task had resident, in units of 1024 bytes.
    pub max_rss: u64,
    pub max_rss_rank: u32,
    pub max_rss_node: String,
    /// None until a task has ended, and in records from before these were kept.
    pub tasks: Option<Box<crate::TaskUsage>>,
}

impl ResourceUsage {
    pub fn add(&mut self, other: &Self) {
        self.user_cpu = self.user_cpu.saturating_add(other.user_cpu);
        self.system_cpu = self.system_cpu.saturating_add(other.system_cpu);
        if other.max_rss > self.max_rss {
            (self.max_rss, self.max_rss_rank) = (other.max_rss, other.max_rss_rank);
            self.max_rss_node.clone_from(&other.max_rss_node);
        }
        if let Some(more) = &other.tasks {
            self.tasks.get_or_insert_default().add(more);
        }
    }
}

/// A step's record. It is part of its job's while it runs, and then goes to the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub id: StepId,
    pub name: Text,
    pub command: Text,
    /// Running, then completing once told to stop, and then a finished state.
    pub state: JobState,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub time_limit: Option<TimeLimit>,
    pub cpus_per_task: u32,
    /// Each task's own GPUs, if the step or its job asked so.
    pub gpus_per_task: Option<u32>,
    pub overlap: bool,
    pub distribution: Text,
    /// In the order of the job's nodes.
    pub shares: Vec<StepShare>,
    pub source_host: Text,
    pub source_pid: u32,
    /// Why it did not end by itself, once that is known.
    pub stop: Option<StepStop>,
    /// The cause in words, such as which node was lost.
    pub explanation: Text,
    pub cancelled_by: Option<Uid>,
    /// The highest of the tasks that have ended.
    pub exit: ExitStatus,
    pub usage: ResourceUsage,
}

impl Step {
    pub fn nodes(&self) -> Hostlist {
        self.shares.iter().map(|share| share.node.as_str()).collect()
    }

    pub fn cpus(&self) -> u32 {
        self.shares.iter().map(|share| share.cpus).fold(0, u32::saturating_add)
    }

    pub fn tasks(&self) -> u32 {
        self.shares.iter().map(|share| share.ranks.len()).fold(0, u32::saturating_add)
    }
}

words! {
    /// Why a step is stopped before its tasks have ended.
    StepStop, "a cause for stopping a step" {
        Cancelled = "cancelled",
        TimeLimit = "time_limit",
        /// Its `srun` has gone.
        Abandoned = "abandoned",
        /// Another of its nodes was lost.
        NodeFailure = "node_failure",
    }
}

/// From the controller to an agent, about one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepOrder {
    /// Always answered with a [`StepEnd`], even for a step that never came, which then never starts.
    Stop(StepStop),
    Signal(crate::Signal),
    /// Counts from the step's start. Repeating it does no harm.
    SetLimit(TimeLimit),
    /// The step's end is safely stored, so the node can drop its record.
    Forget,
}

/// From an agent: none of the step's processes is left on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepEnd {
    pub step: StepId,
    /// The highest of its tasks here.
    pub exit: ExitStatus,
    /// Set if it did not end by itself.
    pub stop: Option<StepStop>,
    /// How long before this report it ended.
    pub ago: Duration,
    pub usage: ResourceUsage,
}
