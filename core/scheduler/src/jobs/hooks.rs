//! The site's prologs and epilogs: what a job waits for, and what comes of their failures.

use std::sync::Arc;

use skerry_model::{AttemptEnd, AttemptId, ControllerHook, EndCause, Ending, Hold};
use skerry_model::{IndexSet, Job, JobId, JobKind, JobState, Reason, RunHooks, StepStop, Text};

use super::ending::{position_on, runs_script};
use super::faults::may_requeue;
use crate::cluster::NodeIndex;
use crate::{Effect, Scheduler};

/// Whether a prolog elsewhere keeps the job from being launched on its node at `position`.
pub(crate) fn holds_back(job: &Job, position: usize) -> bool {
    job.run.as_ref().is_some_and(|run| {
        let has_script = runs_script(job, position);
        run.hooks.on_controller.is_some() || has_script && !run.hooks.awaited_prologs.is_empty()
    })
}

pub(crate) fn is_held_back_on(job: &Job, node: &str) -> bool {
    position_on(job, node).is_some_and(|position| holds_back(job, position))
}

impl Scheduler {
    /// Makes a job that has just been given its nodes wait for the prologs that the site asks for.
    pub(super) fn start_prologs(&mut self, job: &mut Job) {
        let (hooks, Some(run)) = (&self.settings.hooks, job.run.as_deref_mut()) else { return };
        // A step waits for the prolog of each of its nodes by itself.
        let exempt = match job.spec.kind {
            _ if hooks.node.prologs.is_empty() || job.spec.process.is_step => None,
            JobKind::Batch => {
                hooks.flags.defer_batch.then(|| IndexSet::single(run.script_position))
            }
            _ => (hooks.flags.alloc && !hooks.flags.no_hold).then(IndexSet::default),
        };
        if let Some(exempt) = exempt {
            let all = IndexSet::first_n(run.shares.len().try_into().unwrap_or(u32::MAX));
            run.hooks.awaited_prologs = all.difference(&exempt);
        }
        if !hooks.controller_prologs.is_empty() {
            self.start_hook(job, ControllerHook::Prolog);
        }
    }

    fn start_hook(&mut self, job: &mut Job, hook: ControllerHook) {
        job.run.iter_mut().for_each(|run| run.hooks.on_controller = Some(hook));
        self.effects.push(Effect::Hook { job: Arc::new(job.clone()), hook });
    }

    /// For a job whose nodes are clear. Tells whether it has yet to wait for the controller's epilog.
    pub(super) fn awaits_controller_epilog(&mut self, job: &mut Job) -> bool {
        let Some(run) = &job.run else { return false };
        if run.hooks.on_controller == Some(ControllerHook::Epilog) {
            return true;
        }
        let has_epilog = !self.settings.hooks.controller_epilogs.is_empty();
        if has_epilog {
            self.start_hook(job, ControllerHook::Epilog);
        }
        has_epilog
    }

    /// Starts again the hooks that an earlier controller did not see to their end.
    pub(crate) fn restart_hooks(&mut self) {
        for entry in self.jobs.entries.values() {
            let hook = entry.job.run.as_ref().and_then(|run| run.hooks.on_controller);
            self.effects.extend(hook.map(|hook| Effect::Hook { job: entry.job.clone(), hook }));
        }
    }

    /// Once the site has no `Prolog` any more, no node would report the end of one.
    pub(crate) fn forget_removed_prologs(&mut self) {
        if !self.settings.hooks.node.prologs.is_empty() {
            return;
        }
        let waits = self.jobs.entries.values().filter_map(|entry| {
            let awaited = &entry.job.run.as_ref()?.hooks.awaited_prologs;
            (!awaited.is_empty()).then(|| (entry.job.id, awaited.clone()))
        });
        Vec::from_iter(waits).into_iter().for_each(|(id, all)| self.stop_awaiting(id, &all));
    }

    /// A node's `Prolog` has succeeded.
    pub fn prolog_ended(&mut self, node: &str, attempt: AttemptId) {
        let job = self.jobs.get(attempt.job).filter(|job| job.attempt() == attempt);
        if let Some(position) = job.and_then(|job| position_on(job, node)) {
            self.stop_awaiting_node(attempt.job, position);
        }
    }

    pub(super) fn stop_awaiting_node(&mut self, id: JobId, position: usize) {
        let run = self.jobs.get(id).and_then(|job| job.run.as_ref());
        let position = position.try_into().unwrap_or(u32::MAX);
        if run.is_some_and(|run| run.hooks.awaited_prologs.contains(position)) {
            self.stop_awaiting(id, &IndexSet::single(position));
        }
    }

    fn stop_awaiting(&mut self, id: JobId, positions: &IndexSet) {
        let Some(mut job) = self.take(id) else { return };
        let was_deferred =
            job.run.as_ref().is_some_and(|run| holds_back(&job, run.script_position as usize));
        if let Some(run) = job.run.as_deref_mut() {
            run.hooks.awaited_prologs = run.hooks.awaited_prologs.difference(positions);
        }
        let first = job.run.as_ref().and_then(|run| run.script_share()).filter(|_| was_deferred);
        if let Some(node) = first.and_then(|share| self.cluster.index_of(&share.node)) {
            self.launch(&job, Some(node));
            self.step_room.insert(id);
        }
        self.put(job);
    }

    /// The controller has run a hook that an [`Effect::Hook`] asked for.
    pub fn hook_ended(&mut self, attempt: AttemptId, hook: ControllerHook, failure: Option<Text>) {
        let job = self.jobs.get(attempt.job).filter(|job| job.attempt() == attempt);
        if job.and_then(|job| job.run.as_ref()?.hooks.on_controller) != Some(hook) {
            return;
        }
        if let Some(failure) = failure.filter(|_| hook == ControllerHook::Prolog) {
            return self.fail_launch(
                attempt.job,
                format!("{hook} failed: {failure}").into(),
                false,
            );
        }
        let Some(mut job) = self.take(attempt.job) else { return };
        job.run.iter_mut().for_each(|run| run.hooks.on_controller = None);
        if hook == ControllerHook::Epilog {
            return self.conclude(job);
        }
        self.launch(&job, None);
        self.step_room.insert(job.id);
        self.put(job);
    }

    /// A job that is ending waits for no prolog.
    pub(super) fn drop_prologs(job: &mut Job) {
        job.run.iter_mut().for_each(|run| run.hooks = RunHooks::default());
    }

    /// Drains a node whose `Prolog` or `Epilog` has failed, and gives up the launch after the former.
    pub(super) fn heed_node_hooks(&mut self, index: NodeIndex, end: &AttemptEnd) {
        if end.cause == EndCause::PrologFailed {
            let node = self.cluster.node(index).name().to_owned();
            let cause = format!("the Prolog failed on {node}: {}", end.explanation);
            let job = self.jobs.get(end.attempt.job).filter(|job| job.attempt() == end.attempt);
            if job.is_some_and(|job| job.ending.is_none())
                && let Some(mut job) = self.take(end.attempt.job)
            {
                // So that an `srun` whose step has yet to reach the node hears why it never will.
                self.clear_steps_from(&mut job, &node, StepStop::NodeFailure, &cause);
                self.put(job);
                self.fail_launch(end.attempt.job, cause.into(), true);
            }
            self.drain_faulty_node(index, "Prolog error".into());
        }
        if !end.epilog.failure.is_empty() {
            self.drain_faulty_node(index, "Epilog error".into());
        }
    }

    /// A batch job goes back to the queue, and is held there if a node failed it or this is not
    /// its first try. Any other job ends. A heterogeneous job does so as a whole.
    fn fail_launch(&mut self, id: JobId, explanation: Text, is_of_node: bool) {
        let leader = self.jobs.get(id).map_or(id, |job| job.leader());
        let Some(mut job) = self.take_unless_ending(leader) else { return };
        let flags = self.settings.hooks.flags;
        let requeue = may_requeue(&job) || flags.force_requeue && job.spec.kind == JobKind::Batch;
        if requeue && (is_of_node || job.restarts > 0) && !flags.no_hold_on_failure {
            job.hold.get_or_insert(Hold::LaunchFailed);
        }
        let state = match requeue {
            true => JobState::Requeued,
            false if is_of_node && job.spec.process.is_step => JobState::Failed,
            false => JobState::Cancelled,
        };
        let ending = Ending::new(self.now, state, Reason::LaunchFailed);
        self.end(job, Ending { explanation, requeue, ..ending });
    }
}
