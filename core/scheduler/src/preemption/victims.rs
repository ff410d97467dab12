//! What happens to a victim: a warning, and after the grace time its end, or else a suspension.

use std::cmp::Reverse;

use skerry_model::{Ending, Job, JobId, JobState, Order, PreemptMode, Preemption, Reason, Signal};
use skerry_model::{SignalTarget, Timestamp};

use super::rules::is_lending;
use crate::Scheduler;
use crate::jobs::may_requeue;

const SIGTERM: Signal = Signal(15);

fn mark_of(job: &Job) -> Option<Preemption> {
    job.run.as_ref()?.preemption
}

pub fn is_warned(job: &Job) -> bool {
    mark_of(job).is_some_and(|mark| mark.mode != PreemptMode::Suspend)
}

/// A job that ends by itself in its grace time has only done what it was told. So it counts as
/// preempted, and comes back if it would have otherwise.
pub fn heeding_warning(job: &Job, ending: Ending) -> Ending {
    let is_own = ending.state.is_own_end();
    match mark_of(job).filter(|mark| mark.mode != PreemptMode::Suspend) {
        Some(mark) if is_own && ending.at >= mark.at => {
            Ending { exit: ending.exit, ..preempted(job, mark, ending.at) }
        }
        _ => ending,
    }
}

fn preempted(job: &Job, mark: Preemption, at: Timestamp) -> Ending {
    Ending {
        explanation: format!("preempted by job {}", mark.by).into(),
        requeue: mark.mode == PreemptMode::Requeue && may_requeue(job),
        ..Ending::new(at, JobState::Preempted, Reason::None)
    }
}

impl Scheduler {
    fn set_mark(&mut self, id: JobId, mark: Option<Preemption>) {
        if let Some(mut job) = self.take(id) {
            job.run.iter_mut().for_each(|run| run.preemption = mark);
            self.put(job);
        }
    }

    /// Begins the grace time of a job that has not been warned yet.
    pub(super) fn warn(&mut self, job: &Job, mark: Preemption) {
        if is_warned(job) {
            return;
        }
        self.set_mark(job.id, Some(mark));
        let own = job.spec.warning.filter(|_| self.settings.policy.preemption.send_user_signal);
        let (signal, target) = match own {
            Some(own) if own.batch_only => (own.signal, SignalTarget::Batch),
            Some(own) => (own.signal, SignalTarget::Steps),
            None if mark.until > self.now => (SIGTERM, SignalTarget::Steps),
            None => return,
        };
        self.order_all(job, &Order::Signal { attempt: job.attempt(), signal, target });
    }

    /// Stops the jobs whose grace time is over. One for which nobody waits any more runs on.
    pub(super) fn end_grace_times(&mut self) {
        while let Some(&(_, id)) = self.jobs.preempting.warned.first().filter(|it| it.0 <= self.now)
        {
            let Some(mut job) = self.take(id) else { return };
            let promised = self.jobs.preempting.promised.iter();
            let mut promises = promised.filter_map(|&id| self.jobs.get(id)?.promise.as_ref());
            let is_awaited = promises.any(|promise| promise.leaving.contains(&job.attempt()));
            if let Some(mark) = mark_of(&job).filter(|_| is_awaited) {
                let ending = preempted(&job, mark, self.now);
                self.end(job, ending);
            } else {
                job.run.iter_mut().for_each(|run| run.preemption = None);
                self.put(job);
            }
        }
    }

    /// Stops its processes, whose cores then have two owners until one of them has gone.
    pub(super) fn suspend_for(&mut self, id: JobId, by: JobId) {
        if let Some(job) = self.jobs.get(id).filter(|job| !is_lending(job)) {
            let is_running = job.state == JobState::Running;
            let mark = Preemption { by, mode: PreemptMode::Suspend, at: self.now, until: self.now };
            self.set_mark(id, Some(mark));
            if is_running {
                self.set_suspended(id, true);
            }
        }
    }

    /// A job that is using some of the cores of this one, which was suspended for that.
    fn borrower_of(&self, job: &Job) -> Option<JobId> {
        let run = job.run.as_ref().filter(|_| is_lending(job))?;
        let first = self.jobs.get(run.preemption?.by).filter(|it| it.state.is_active());
        first.map(|it| it.id).or_else(|| {
            run.shares.iter().filter(|share| !share.released).find_map(|lent| {
                let node = self.cluster.node(self.cluster.index_of(&lent.node)?);
                let others = node.usage.tenants.keys().filter_map(|&id| self.jobs.get(id));
                let found = others.filter(|other| !is_lending(other)).find(|other| {
                    let mut shares = other.run.iter().flat_map(|run| &run.shares);
                    shares.any(|it| {
                        it.node == lent.node && !it.cores.intersection(&lent.cores).is_empty()
                    })
                });
                found.map(|other| other.id)
            })
        })
    }

    /// Of two that have lent the same cores, the one that had them last gets them back first.
    pub(super) fn resume_lenders(&mut self) {
        let lenders = self.jobs.preempting.lenders.iter().filter_map(|&id| self.jobs.get(id));
        let mut free =
            Vec::from_iter(lenders.filter(|job| self.borrower_of(job).is_none()).cloned());
        free.sort_by_key(|job| Reverse(job.run.as_ref().map(|run| run.started)));
        for job in free {
            if self.borrower_of(&job).is_none() {
                self.set_mark(job.id, None);
                self.set_suspended(job.id, false);
            }
        }
    }
}
