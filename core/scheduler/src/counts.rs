//! How many jobs came and went.

use skerry_model::{Job, JobState, TaskSet};

use crate::Scheduler;

/// Each task of an array counts, and each run of a job that is requeued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobCounts {
    /// In one batch, like all but the last two.
    pub submitted: u64,
    pub started: u64,
    /// Started while a job ahead of it waited.
    pub backfilled: u64,
    /// Its script or command came to an end, with whatever status, or its time did.
    pub completed: u64,
    pub cancelled: u64,
    /// The cluster ended it, as for a lost node.
    pub failed: u64,
    /// After the batch.
    pub pending: u64,
    pub running: u64,
}

fn tasks_of(job: &Job) -> u64 {
    job.array.as_ref().and_then(|array| array.waiting()).map_or(1, TaskSet::len).into()
}

impl JobCounts {
    pub(crate) fn count_submission(&mut self, job: &Job) {
        self.submitted += tasks_of(job);
    }

    pub(crate) fn count_end(&mut self, job: &Job) {
        match job.state {
            state if state.is_own_end() || state == JobState::Timeout => self.completed += 1,
            JobState::Cancelled => self.cancelled += tasks_of(job),
            JobState::Requeued => {}
            _ => self.failed += tasks_of(job),
        }
    }
}

impl Scheduler {
    pub(crate) fn take_counts(&mut self) -> JobCounts {
        let running = self.jobs.by_deadline.len() as u64;
        let pending = u64::from(self.jobs.task_count()).saturating_sub(running);
        JobCounts { pending, running, ..std::mem::take(&mut self.counts) }
    }
}
