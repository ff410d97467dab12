//! One run of a job: what it was given, and how it ended.

use std::sync::Arc;
use std::time::Duration;

use crate::{CoreSet, GpuSet, GresRequest, Hostlist, JobState, Megabytes, Quality, Reason};
use crate::{GpuUse, ResourceUsage, Step, StepNumber, StopCause, Text, Timestamp, Totals, Uid};

/// GPUs of one model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuGrant {
    pub kind: Option<String>,
    pub gpus: GpuSet,
}

/// What a job holds on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeShare {
    pub node: String,
    pub tasks: u32,
    pub cores: CoreSet,
    /// The threads of those cores.
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: Vec<GpuGrant>,
    /// The compute NICs nearest those GPUs. NICs are shared, not owned.
    pub nics: Vec<String>,
    pub quality: Quality,
    pub gpu_use: GpuUse,
    /// Generic resources other than GPUs.
    pub gres: Vec<GresRequest>,
    /// The job's processes on this node are gone, and all of the above is free again.
    pub released: bool,
}

impl NodeShare {
    pub fn gpu_set(&self) -> GpuSet {
        self.gpus.iter().map(|grant| grant.gpus).fold(GpuSet::default(), GpuSet::union)
    }
}

/// Prints as Slurm's `code:signal`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExitStatus {
    pub code: u8,
    pub signal: u8,
}

impl ExitStatus {
    /// The kernel killed a process for want of memory. As in Slurm, a signal that does not exist.
    pub const OUT_OF_MEMORY: Self = Self { code: 0, signal: 125 };

    pub fn is_success(self) -> bool {
        self == Self::default()
    }
}

/// By code and then signal. A lack of memory is highest, since it explains the others' failures.
impl Ord for ExitStatus {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let rank = |exit: &Self| (*exit == Self::OUT_OF_MEMORY, exit.code, exit.signal);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for ExitStatus {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl std::fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.code, self.signal)
    }
}

/// The latest message of `scontrol notify` for a job's `srun` or `salloc`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Counts from 1.
    pub number: u32,
    pub text: Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub partition: String,
    pub started: Timestamp,
    /// In the nodes' natural order.
    pub shares: Vec<NodeShare>,
    /// Which of them runs the script: the first, but for `--batch`.
    pub script_position: u32,
    /// None where each CPU costs one.
    pub billing: Option<crate::Billing>,
    /// What it had when it started. None where no factor has weight.
    pub priority: Option<u32>,
    /// When it was last suspended or resumed.
    pub suspension_changed: Option<Timestamp>,
    /// How long earlier suspensions lasted, which does not count against the time limit.
    pub time_suspended: Duration,
    pub preemption: Option<crate::Preemption>,
    /// A magnetic reservation took it in, which the job had not named.
    pub drawn_in: bool,
    /// It started ahead of a job of higher priority that was waiting for the same nodes.
    pub backfilled: bool,
    /// When it last gave up some of its nodes.
    pub resized: Option<Timestamp>,
    /// The request as it was before that, to which a requeue goes back.
    pub full_request: Option<Arc<crate::Resources>>,
    pub notice: Option<Notice>,
    /// Those that have not finished, in the order of their numbers.
    pub steps: Vec<Arc<Step>>,
    pub next_step: StepNumber,
    /// The highest of the steps that have finished.
    pub step_exit: ExitStatus,
    /// A step has run out of the job's memory, and not of a smaller limit of its own.
    pub lacked_memory: bool,
    pub hooks: crate::RunHooks,
}

impl Run {
    /// A step that has not finished.
    pub fn step(&self, number: StepNumber) -> Option<&Arc<Step>> {
        self.steps.get(self.steps.binary_search_by_key(&number, |step| step.id.number).ok()?)
    }

    pub fn script_share(&self) -> Option<&NodeShare> {
        self.shares.get(self.script_position as usize)
    }

    pub fn nodes(&self) -> Hostlist {
        self.shares.iter().map(|share| share.node.as_str()).collect()
    }

    pub fn totals(&self) -> Totals {
        let sum =
            |of: fn(&NodeShare) -> u32| self.shares.iter().map(of).fold(0, u32::saturating_add);
        Totals {
            nodes: sum(|_| 1),
            tasks: sum(|share| share.tasks),
            cpus: sum(|share| share.cpus),
            memory: self.shares.iter().map(|share| share.memory).sum(),
            gpus: sum(|share| share.gpu_set().len()),
        }
    }
}

/// How a job ended or, while it is completing, how it is going to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub at: Timestamp,
    /// A finished state.
    pub state: JobState,
    pub reason: Reason,
    pub exit: ExitStatus,
    /// The cause in words, where state and reason do not tell it all.
    pub explanation: Text,
    pub cancelled_by: Option<Uid>,
    /// The job goes back to the queue once its nodes are clear.
    pub requeue: bool,
    /// A part that it relied on broke, so its own failure counts for nothing.
    pub by_hardware: bool,
    /// The node whose failure ended it.
    pub failed_node: Option<String>,
    /// What its script used, steps aside. None until the script's node has told.
    pub script_usage: Option<ResourceUsage>,
}

impl Ending {
    pub fn new(at: Timestamp, state: JobState, reason: Reason) -> Self {
        let (exit, explanation, requeue, by_hardware) = Default::default();
        let (cancelled_by, failed_node, script_usage) = Default::default();
        Self {
            at,
            state,
            reason,
            exit,
            explanation,
            cancelled_by,
            requeue,
            by_hardware,
            failed_node,
            script_usage,
        }
    }

    /// What the job's remaining nodes are told.
    pub fn stop_cause(&self) -> StopCause {
        match self.state {
            JobState::Cancelled => StopCause::Cancelled,
            JobState::Timeout => StopCause::TimeLimit,
            JobState::NodeFail => StopCause::NodeFailure,
            JobState::Requeued => StopCause::Requeued,
            JobState::Preempted => StopCause::Preempted,
            _ => StopCause::Finished,
        }
    }
}
