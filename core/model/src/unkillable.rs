//! Processes that outlast SIGKILL, and what they keep from other jobs.

use crate::{AttemptEnd, AttemptId, CoreSet, GpuSet, Megabytes, NodeShare, Text};

/// From an agent: the attempt is over, but some of its processes will not die. An [`AttemptEnd`]
/// follows once they have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StuckAttempt {
    pub end: AttemptEnd,
    /// For people: `pid 4242 (train)`.
    pub processes: Text,
    /// What it was launched with, since the controller may have given the attempt up for lost.
    pub share: Option<NodeShare>,
}

/// What such an attempt still holds on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remnant {
    pub attempt: AttemptId,
    pub cores: CoreSet,
    pub memory: Megabytes,
    pub gpus: GpuSet,
}

impl Remnant {
    pub fn of(attempt: AttemptId, share: &NodeShare) -> Self {
        Self { attempt, cores: share.cores.clone(), memory: share.memory, gpus: share.gpu_set() }
    }
}
