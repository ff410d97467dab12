//! What users and administrators do to one job: cancel, signal, hold, release, requeue, suspend.

use skerry_model::{Caller, Ending, Hold, Job, JobAction, JobId, JobKind, JobState, Order};
use skerry_model::{Reason, Refusal, RefusalCode, SignalTarget};

use super::accept::check_access;
use super::components::not_alone;
use super::control::{Request, SIGKILL, wrong_state};
use crate::Scheduler;

impl Scheduler {
    pub(super) fn apply(&mut self, request: Request<'_>, current: &Job) -> Result<(), Refusal> {
        let (caller, attempt, state) = (request.caller, current.attempt(), current.state);
        let is_ending = current.ending.as_ref().is_some_and(|ending| !ending.requeue);
        match request.action {
            _ if is_ending && !matches!(request.action, JobAction::Requeue { .. }) => {
                return Err(wrong_state(current, RefusalCode::AlreadyFinished));
            }
            JobAction::Cancel | JobAction::Signal { signal: SIGKILL, .. }
                if current.is_follower() && !state.is_active() =>
            {
                return Err(not_alone(current, "cancelled while it waits"));
            }
            JobAction::Cancel
            | JobAction::Signal { signal: SIGKILL, target: SignalTarget::Steps } => {
                self.cancel(current.id, caller);
            }
            JobAction::Signal { target: SignalTarget::Batch, .. }
                if state.is_active() && current.spec.kind != JobKind::Batch =>
            {
                return Err(RefusalCode::NoScript
                    .because(format!("job {} comes from srun or salloc", current.id)));
            }
            &JobAction::Signal { signal, target } if state.is_active() => {
                self.order_all(current, &Order::Signal { attempt, signal, target });
            }
            JobAction::Signal { signal: SIGKILL, .. } => self.cancel(current.id, caller),
            JobAction::Signal { .. } => return Err(wrong_state(current, RefusalCode::NotRunning)),
            &JobAction::Hold { releasable } => {
                let hold = hold_by(
                    caller,
                    current,
                    Some(if releasable { Hold::User } else { Hold::Admin }),
                );
                self.edit(current.id, |job| job.hold = hold);
            }
            JobAction::Release if current.hold == Some(Hold::Admin) && !caller.is_admin => {
                return Err(
                    RefusalCode::AccessDenied.because("an administrator has put the job on hold")
                );
            }
            JobAction::Release => self.edit(current.id, |job| job.hold = None),
            &JobAction::Requeue { hold } => self.requeue(request, current, hold)?,
            JobAction::Suspend if state == JobState::Running => {
                self.set_suspended(current.id, true)
            }
            JobAction::Suspend if state == JobState::Suspended => {}
            JobAction::Suspend => return Err(wrong_state(current, RefusalCode::NotRunning)),
            JobAction::Resume if crate::preemption::is_lending(current) => {
                let cause = "it was preempted, and resumes by itself once its cores are free";
                return Err(RefusalCode::NodesBusy.because(cause));
            }
            JobAction::Resume if state == JobState::Suspended => {
                self.set_suspended(current.id, false)
            }
            JobAction::Resume => return Err(wrong_state(current, RefusalCode::NotSuspended)),
            JobAction::Update(update) => self.update(request, current, update)?,
            JobAction::Notify(text) => self.notify(current, text)?,
            &JobAction::LimitSteps(limit) => self.limit_steps(current, limit)?,
            // The jobs of a list move together, before any is looked at alone.
            JobAction::Top => {}
        }
        Ok(())
    }

    pub(super) fn edit(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        if let Some(mut job) = self.take(id) {
            change(&mut job);
            self.to_review.extend(self.jobs.affected_by(&job));
            self.put(job);
        }
    }

    fn cancel(&mut self, id: JobId, caller: Caller) {
        let Some(mut job) = self.take(id) else { return };
        let ending = Ending {
            cancelled_by: Some(caller.uid),
            ..Ending::new(
                self.now,
                JobState::Cancelled,
                job.hold.map_or(Reason::None, Hold::reason),
            )
        };
        match job.ending.as_deref_mut() {
            // Already being stopped, on its way back to the queue.
            Some(earlier) => {
                *earlier = Ending { at: earlier.at, exit: earlier.exit, ..ending };
                self.put(job);
            }
            None => self.end(job, ending),
        }
    }

    fn requeue(
        &mut self,
        request: Request<'_>,
        current: &Job,
        hold: Option<Hold>,
    ) -> Result<(), Refusal> {
        if current.state == JobState::Pending {
            return Err(wrong_state(current, RefusalCode::Pending));
        }
        self.check_requeue(request, current)?;
        let Some(mut job) = self.take(current.id) else { return Ok(()) };
        job.hold = hold_by(request.caller, current, hold);
        match job.ending.as_deref_mut() {
            Some(ending) => {
                ending.requeue = true;
                self.put(job);
            }
            None => self.end(
                job,
                Ending { requeue: true, ..Ending::new(self.now, JobState::Requeued, Reason::None) },
            ),
        }
        Ok(())
    }

    /// A suspended job keeps all that it has. Only preemption lends its cores to another.
    pub(crate) fn set_suspended(&mut self, id: JobId, suspended: bool) {
        let Some(mut job) = self.take(id) else { return };
        if !suspended {
            self.account_for_suspension(&mut job);
        } else if let Some(run) = job.run.as_deref_mut() {
            run.suspension_changed = Some(self.now);
        }
        self.queue.replan();
        self.step_room.insert(id);
        job.state = if suspended { JobState::Suspended } else { JobState::Running };
        self.order_all(
            &job,
            &Order::SetClock { attempt: job.attempt(), clock: self.clock_of(&job) },
        );
        self.put(job);
    }

    /// A user's requeue is a submission, which the partition must still admit. A job that is still
    /// running may go back into a partition that is draining.
    pub(super) fn check_requeue(&self, request: Request<'_>, job: &Job) -> Result<(), Refusal> {
        if job.is_follower() {
            return Err(not_alone(job, "requeued"));
        }
        if job.spec.kind != JobKind::Batch {
            return Err(RefusalCode::BatchOnly
                .because(format!("job {} has no script to run again", job.id)));
        }
        if job.spec.requeue != Some(true) {
            return Err(RefusalCode::Disabled.because(format!("job {} has Requeue=0", job.id)));
        }
        let partitions = job.spec.partitions.iter().filter_map(|name| self.cluster.partition(name));
        let checks =
            partitions.map(|part| check_access(&part.partition, request.caller, request.groups));
        let mut refusals = checks.filter_map(Result::err).filter(|_| !request.caller.is_admin);
        let counts = |refusal: &Refusal| {
            job.state.is_finished() || refusal.code != RefusalCode::PartitionUnavailable
        };
        refusals.find(counts).map_or(Ok(()), Err)
    }
}

/// The job's hold once this caller has asked for one. A user can neither place nor weaken an
/// administrator's hold.
pub fn hold_by(caller: Caller, job: &Job, asked: Option<Hold>) -> Option<Hold> {
    match asked {
        Some(hold) if caller.is_admin => Some(hold),
        Some(_) => job.hold.or(Some(Hold::User)),
        None => job.hold,
    }
}
