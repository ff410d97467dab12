//! What the controller and the agents say to each other about an attempt.

use std::sync::Arc;
use std::time::Duration;

use crate::parse::words;
use crate::{
    ArrayMember, AttemptId, ContentHash, ExitStatus, Hostlist, Job, JobSpec, NodeShare, Owner,
};
use crate::{ResourceUsage, Signal, SignalTarget, Text, Timestamp};

/// Everything that one node needs to run its part of an attempt, but for the script and environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub attempt: AttemptId,
    pub owner: Arc<Owner>,
    pub spec: Arc<JobSpec>,
    pub script: ContentHash,
    pub environment: ContentHash,
    pub array: Option<Box<ArrayMember>>,
    pub partition: String,
    pub started: Timestamp,
    pub nodes: Arc<Hostlist>,
    pub tasks_per_node: Arc<Vec<u32>>,
    pub cpus_per_node: Arc<Vec<u32>>,
    /// This node's place among `nodes`.
    pub position: u32,
    /// That of the node which runs the script.
    pub script_position: u32,
    pub share: NodeShare,
    pub clock: AttemptClock,
    /// Every component of a heterogeneous job, for the node that runs its script. Otherwise empty.
    pub components: Vec<Arc<Job>>,
}

/// An attempt's time. It is relative, so that it does not matter whether machines' clocks agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttemptClock {
    /// Until the time limit, if there is one. It does not run down while suspended.
    pub remaining: Option<Duration>,
    pub suspended: bool,
}

words! {
    /// Why an attempt is being stopped, for the line in its output.
    StopCause, "a cause for stopping" {
        /// The script has ended on another node.
        Finished = "finished",
        Cancelled = "cancelled",
        TimeLimit = "time_limit",
        NodeFailure = "node_failure",
        Requeued = "requeued",
        Preempted = "preempted",
    }
}

/// From the controller to an agent. Repeating any but `Signal` and `Explain` does no harm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Launch(Box<Launch>),
    /// SIGTERM, then SIGKILL. Always answered with an [`AttemptEnd`], even for an unknown attempt.
    Stop {
        attempt: AttemptId,
        cause: StopCause,
    },
    Signal {
        attempt: AttemptId,
        signal: Signal,
        target: SignalTarget,
    },
    /// Changes the time limit, suspends or resumes.
    SetClock {
        attempt: AttemptId,
        clock: AttemptClock,
    },
    /// Adds a line to the job's error file. It goes to the node that runs the script, before `Stop`
    /// or `Forget`.
    Explain {
        attempt: AttemptId,
        words: Text,
    },
    /// The attempt's end is safely stored, so the node can drop its record.
    Forget {
        attempt: AttemptId,
    },
}

words! {
    EndCause, "a cause for ending" {
        /// The script ended by itself.
        Exited = "exited",
        /// It was told to stop.
        Stopped = "stopped",
        TimeLimit = "time_limit",
        /// The script could not start, for a reason of the job's own, such as its output path.
        LaunchFailed = "launch_failed",
        /// The node could not run or follow the job: its spool is full, or the supervisor died.
        NodeFault = "node_fault",
        /// The site's `Prolog` has failed, so nothing of the job has run here.
        PrologFailed = "prolog_failed",
    }
}

/// From an agent: none of the attempt's processes is left on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptEnd {
    pub attempt: AttemptId,
    pub cause: EndCause,
    pub exit: ExitStatus,
    /// How long before this report it ended.
    pub ago: Duration,
    pub explanation: Text,
    pub epilog: crate::EpilogReport,
    /// What the script used, if it ran here.
    pub usage: Option<ResourceUsage>,
}
