//! A step's end: by itself, by order, with its job, or with one of its nodes.
//!
//! A step that is told to stop is completing, and keeps what it holds on each node until that node
//! confirms. Its `stop` is set only once it is certain that it did not end by itself: the reports of
//! a step that went well may well arrive after its `srun` has left, or its job has ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use skerry_model::{
    Caller, ExitStatus, Job, JobRef, JobState, NodeShare, Refusal, RefusalCode, Signal, Step,
    StepEnd,
};
use skerry_model::{StepId, StepLimit, StepNumber, StepOrder, StepStop, TimeLimit, Timestamp};

use crate::cluster::NodeIndex;
use crate::jobs::check_owner;
use crate::jobs::update::changed_limit;
use crate::{Change, Effect, Scheduler};

fn is_on(step: &Step, node: &str) -> bool {
    step.shares.iter().any(|share| share.node == node && !share.released)
}

fn release(step: &mut Step, node: &str, at: Timestamp) {
    if let Some(share) = step.shares.iter_mut().find(|share| share.node == node) {
        share.released = true;
    }
    step.ended = step.ended.max(Some(at.max(step.started)));
}

/// As in Slurm, a step is cancelled if a signal ended it, or if it was its job's time that ran out.
fn final_state(step: &Step) -> JobState {
    let deadline = step.time_limit.map(|limit| limit.end(step.started));
    match step.stop {
        Some(StepStop::NodeFailure) => JobState::NodeFail,
        Some(StepStop::TimeLimit) if deadline.is_some() && deadline <= step.ended => {
            JobState::Timeout
        }
        _ if step.exit == ExitStatus::OUT_OF_MEMORY => JobState::OutOfMemory,
        Some(_) => JobState::Cancelled,
        None if step.exit.is_success() => JobState::Completed,
        None if step.exit.signal > 0 => JobState::Cancelled,
        None => JobState::Failed,
    }
}

fn has_own_memory(step: &Step, job: &[NodeShare]) -> bool {
    let whole = |node: &str| job.iter().find(|share| share.node == node);
    step.shares.iter().any(|part| whole(&part.node).and_then(|it| part.own_memory(it)).is_some())
}

impl Scheduler {
    /// Signals a step or, without a signal, cancels it. Of an array, it is that step of each task.
    pub fn control_step(
        &mut self,
        caller: Caller,
        job: &JobRef,
        number: StepNumber,
        signal: Option<Signal>,
    ) -> Result<(), Refusal> {
        let jobs = self.jobs.members(job);
        jobs.iter().try_for_each(|job| check_owner(caller, job))?;
        let steps = jobs.iter().filter_map(|job| job.run.as_ref()?.step(number).cloned());
        let steps: Vec<_> = steps.collect();
        if steps.is_empty() {
            let cause = format!("no step {job}.{number} is running");
            return Err(RefusalCode::InvalidJobId.because(cause));
        }
        for step in steps {
            match signal {
                Some(signal) => self.order_step(&step, StepOrder::Signal(signal)),
                None if step.state != JobState::Running => {}
                None => self.edit_step(step.id, |scheduler, step| {
                    (step.stop, step.cancelled_by) = (Some(StepStop::Cancelled), Some(caller.uid));
                    scheduler.stop_step(step, StepStop::Cancelled);
                }),
            }
        }
        Ok(())
    }

    pub(crate) fn limit_steps(&mut self, job: &Job, limit: StepLimit) -> Result<(), Refusal> {
        let steps = job.run.iter().flat_map(|run| &run.steps);
        let steps = steps.filter(|step| limit.step.is_none_or(|number| number == step.id.number));
        let changed = |step: &Arc<Step>| {
            let before = step.time_limit.unwrap_or(TimeLimit::Unlimited);
            changed_limit(before, limit.change, TimeLimit::Unlimited).map(|new| (step.id, new))
        };
        let changes = steps.map(changed).collect::<Result<Vec<_>, Refusal>>()?;
        if changes.is_empty() {
            let cause = format!("no such step of job {} is running", job.id);
            return Err(RefusalCode::InvalidJobId.because(cause));
        }
        for (id, limit) in changes {
            self.edit_step(id, |scheduler, step| {
                step.time_limit = Some(limit);
                scheduler.order_step(step, StepOrder::SetLimit(limit));
            });
        }
        Ok(())
    }

    /// Stops a step whose `srun` has gone.
    pub fn abandon_step(&mut self, id: StepId) {
        self.edit_step(id, |scheduler, step| scheduler.stop_step(step, StepStop::Abandoned));
    }

    /// An agent reports that a step's processes are gone from its node.
    pub fn step_ended(&mut self, node: &str, end: StepEnd) {
        self.order_step_on(node, end.step, StepOrder::Forget);
        if !self.live_step(end.step).is_some_and(|step| is_on(step, node)) {
            return;
        }
        self.step_room.insert(end.step.attempt.job);
        self.edit_step(end.step, |scheduler, step| {
            release(step, node, scheduler.now.minus(end.ago));
            step.exit = step.exit.max(end.exit);
            step.usage.add(&end.usage);
            step.stop = step.stop.or(end.stop);
            // Of the other causes, every node learns by itself.
            if end.stop == Some(StepStop::NodeFailure) {
                if step.explanation.is_empty() {
                    step.explanation = format!("it failed on node {node}").into();
                }
                scheduler.stop_step(step, StepStop::NodeFailure);
            }
        });
    }

    /// The order that stops a job stops its steps too.
    pub(crate) fn end_steps_with(&mut self, job: &mut Job) {
        self.step_room.insert(job.id);
        for step in job.run.iter_mut().flat_map(|run| &mut run.steps) {
            Arc::make_mut(step).state = JobState::Completing;
        }
    }

    /// The job is gone from a node that has not reported these steps' ends, and never will.
    pub(crate) fn clear_steps_from(
        &mut self,
        job: &mut Job,
        node: &str,
        cause: StepStop,
        why: &str,
    ) {
        self.step_room.insert(job.id);
        let steps = job.run.iter_mut().flat_map(|run| &mut run.steps);
        for step in steps.filter(|step| is_on(step, node)).map(Arc::make_mut) {
            release(step, node, self.now);
            if step.stop.is_none() {
                (step.stop, step.explanation) = (Some(cause), why.into());
            }
            if cause == StepStop::NodeFailure {
                self.stop_step(step, cause);
            }
        }
        self.retire_steps(job);
    }

    /// For a node that may have yet to get a job's launch. Only the job's supervisor can keep a
    /// stopped step from starting late, so [`Self::reconcile_steps`] gives these after the launch.
    pub(crate) fn withdraw_step_stops(&mut self, from: &str) {
        self.effects.retain(|effect| {
            !matches!(effect, Effect::StepOrder { node, order: StepOrder::Stop(_), .. } if node == from)
        });
    }

    /// Repeats the stops and limits that a node may have missed, and stops the steps that it should not have.
    /// A step that it does not know is left alone, since its `srun` may be about to start it.
    pub(crate) fn reconcile_steps(&mut self, index: NodeIndex, mut running: BTreeSet<StepId>) {
        let node = self.cluster.node(index).name().to_owned();
        for id in self.tenants(index) {
            let Some(job) = self.jobs.get(id).cloned() else { continue };
            let steps = job.run.iter().flat_map(|run| &run.steps);
            for step in steps.filter(|step| is_on(step, &node)) {
                if running.remove(&step.id)
                    && let Some(limit) = step.time_limit
                {
                    self.order_step_on(&node, step.id, StepOrder::SetLimit(limit));
                }
                if step.state == JobState::Completing && job.ending.is_none() {
                    let cause = step.stop.unwrap_or(StepStop::Abandoned);
                    self.order_step_on(&node, step.id, StepOrder::Stop(cause));
                }
            }
        }
        for stale in running {
            self.order_step_on(&node, stale, StepOrder::Stop(StepStop::NodeFailure));
        }
    }

    fn live_step(&self, id: StepId) -> Option<&Arc<Step>> {
        self.jobs.get(id.attempt.job)?.step(id)
    }

    fn edit_step(&mut self, id: StepId, change: impl FnOnce(&mut Self, &mut Step)) {
        if self.live_step(id).is_none() {
            return;
        }
        let Some(mut job) = self.take(id.attempt.job) else { return };
        let mut steps = job.run.iter_mut().flat_map(|run| &mut run.steps);
        if let Some(step) = steps.find(|step| step.id == id) {
            change(self, Arc::make_mut(step));
        }
        self.retire_steps(&mut job);
        self.put(job);
    }

    fn stop_step(&mut self, step: &mut Step, cause: StepStop) {
        if step.state == JobState::Running {
            step.state = JobState::Completing;
            self.order_step(step, StepOrder::Stop(cause));
        }
    }

    /// Moves to the history the steps that are gone from all their nodes.
    fn retire_steps(&mut self, job: &mut Job) {
        let Some(run) = job.run.as_deref_mut() else { return };
        let is_clear = |step: &mut Arc<Step>| step.shares.iter().all(|share| share.released);
        for mut step in run.steps.extract_if(.., is_clear) {
            Arc::make_mut(&mut step).state = final_state(&step);
            run.step_exit = run.step_exit.max(step.exit);
            run.lacked_memory |=
                step.state == JobState::OutOfMemory && !has_own_memory(&step, &run.shares);
            self.changes.push(Change::StepFinished(step));
        }
    }

    fn order_step(&mut self, step: &Step, order: StepOrder) {
        for share in step.shares.iter().filter(|share| !share.released) {
            self.order_step_on(&share.node, step.id, order);
        }
    }

    fn order_step_on(&mut self, node: &str, step: StepId, order: StepOrder) {
        self.effects.push(Effect::StepOrder { node: node.into(), step, order });
    }
}
