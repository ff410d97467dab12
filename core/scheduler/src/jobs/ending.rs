//! The end of a job's run: stopping, giving its nodes back, and then history or the queue again.

use std::sync::Arc;

use skerry_model::{AttemptEnd, EndCause, Ending, ExitStatus, Job, JobId, JobKind, JobState};
use skerry_model::{MailEvent, NodeShare, Order, Reason, Run, StepStop, Timestamp};

use super::faults::{count_early_fault, may_requeue};
use crate::cluster::NodeIndex;
use crate::preemption::heeding_warning;
use crate::{Change, Effect, Scheduler};

pub(super) fn position_on(job: &Job, node: &str) -> Option<usize> {
    job.run.as_ref()?.shares.iter().position(|share| share.node == node && !share.released)
}

pub(super) fn runs_script(job: &Job, position: usize) -> bool {
    job.spec.kind == JobKind::Batch
        && job.run.as_ref().is_some_and(|run| run.script_position as usize == position)
}

/// The ending of a job whose work ended by itself.
pub fn natural_ending(at: Timestamp, exit: ExitStatus) -> Ending {
    let (state, reason) = match exit {
        exit if exit.is_success() => (JobState::Completed, Reason::None),
        ExitStatus::OUT_OF_MEMORY => (JobState::OutOfMemory, Reason::OutOfMemory),
        exit if exit.signal > 0 => (JobState::Failed, Reason::RaisedSignal),
        _ => (JobState::Failed, Reason::NonZeroExitCode),
    };
    Ending { exit, ..Ending::new(at, state, reason) }
}

impl Scheduler {
    /// The nodes on which the job still has processes.
    pub(super) fn nodes_of(&self, job: &Job) -> Vec<NodeIndex> {
        let shares = job.run.iter().flat_map(|run| &run.shares).filter(|share| !share.released);
        shares.filter_map(|share| self.cluster.index_of(&share.node)).collect()
    }

    pub(crate) fn order_all(&mut self, job: &Job, order: &Order) {
        self.nodes_of(job).into_iter().for_each(|node| self.order(node, order.clone()));
    }

    /// Ends a job that has been taken out. It is completing until all its nodes are clear.
    pub(crate) fn end(&mut self, mut job: Job, ending: Ending) {
        let ending = heeding_warning(&job, ending);
        self.forgo_promise(&mut job);
        if job.state == JobState::Suspended {
            self.account_for_suspension(&mut job);
        }
        for node in self.nodes_of(&job) {
            self.cluster.edit(node, |node| _ = node.completing.insert(job.id));
            self.order(node, Order::Stop { attempt: job.attempt(), cause: ending.stop_cause() });
        }
        Self::drop_prologs(&mut job);
        self.end_steps_with(&mut job);
        self.end_followers(&job, &ending);
        let leader =
            Some(job.leader()).filter(|_| job.is_follower()).map(|id| (id, ending.clone()));
        (job.state, job.ending) = (JobState::Completing, Some(Box::new(ending)));
        self.conclude_if_clear(job);
        leader.into_iter().for_each(|(id, ending)| self.follower_ended(id, ending));
    }

    pub(super) fn account_for_suspension(&self, job: &mut Job) {
        if let Some(run) = job.run.as_deref_mut() {
            run.time_suspended += self.now.since(run.suspension_changed.unwrap_or(self.now));
            run.suspension_changed = Some(self.now);
        }
    }

    /// An agent reports that an attempt's processes are gone from its node. While the node's
    /// `Epilog` runs, the job ends but keeps its share.
    pub fn attempt_ended(&mut self, node: &str, end: AttemptEnd) {
        let Some(index) = self.cluster.index_of(node) else { return };
        self.free_remnants(index, |attempt| attempt == end.attempt && !end.epilog.is_running);
        self.hear_end(index, node, end);
    }

    pub(crate) fn hear_end(&mut self, index: NodeIndex, node: &str, end: AttemptEnd) {
        let is_clear = !end.epilog.is_running;
        if !is_clear && end.cause == EndCause::NodeFault {
            return;
        }
        self.heed_node_hooks(index, &end);
        let excuse = self.excuse_failure(node, &end);
        if is_clear && !self.cluster.node(index).has_remnant(end.attempt) {
            self.order(index, Order::Forget { attempt: end.attempt });
        }
        if is_clear && self.cluster.node(index).stale.contains(&end.attempt) {
            self.cluster.edit(index, |node| _ = node.stale.remove(&end.attempt));
        }
        let current = self.jobs.get(end.attempt.job).filter(|job| job.attempt() == end.attempt);
        let Some(position) = current.and_then(|job| position_on(job, node)) else { return };
        if end.cause == EndCause::NodeFault {
            self.drain_faulty_node(
                index,
                format!("job {}: {}", end.attempt.job, end.explanation).into(),
            );
            return self.lose_share(end.attempt.job, node, &format!("failed: {}", end.explanation));
        }
        if is_clear && self.release_in_place(end.attempt.job, position, index) {
            return;
        }
        let Some(mut job) = self.take(end.attempt.job) else { return };
        if is_clear {
            self.release(&mut job, position);
        }
        self.clear_steps_from(&mut job, node, StepStop::Cancelled, "");
        let has_script = runs_script(&job, position);
        let at = self.now.minus(end.ago).max(job.run.as_ref().map_or(self.now, |run| run.started));

        let preempted_at = job.run.as_ref().and_then(|run| Some(run.preemption?.at));
        if let Some(ending) = job.ending.as_deref_mut() {
            // The script was done before its other nodes were lost, ran out of time or were needed.
            let was_overtaken = matches!(ending.state, JobState::Timeout | JobState::NodeFail)
                && at < ending.at
                || ending.state == JobState::Preempted && Some(at) < preempted_at;
            // A broken part is often noticed only after the script has failed of it.
            let is_own_end = end.exit.is_success() || !ending.by_hardware;
            if has_script && end.cause == EndCause::Exited && was_overtaken && is_own_end {
                *ending = natural_ending(at, end.exit);
            }
            // A node that never ran the script, or has forgotten it, has no status to tell.
            let has_status = end.cause == EndCause::Exited || !end.exit.is_success();
            if has_script && has_status {
                ending.exit = end.exit;
            }
            if has_script && end.usage.is_some() {
                ending.script_usage = end.usage;
            }
            return self.conclude_if_clear(job);
        }
        if let Some(excuse) = excuse {
            return self.end(job, Ending { at, exit: end.exit, script_usage: end.usage, ..excuse });
        }
        let ending = match end.cause {
            EndCause::Exited => natural_ending(at, end.exit),
            EndCause::TimeLimit => Ending::new(at, JobState::Timeout, Reason::TimeLimit),
            EndCause::LaunchFailed => {
                Ending { state: JobState::Failed, ..natural_ending(at, end.exit) }
            }
            EndCause::Stopped | EndCause::NodeFault | EndCause::PrologFailed => {
                Ending::new(at, JobState::Cancelled, Reason::None)
            }
        };
        let AttemptEnd { exit, explanation, usage: script_usage, .. } = end;
        self.end(job, Ending { exit, explanation, script_usage, ..ending });
    }

    /// Gives up the job's part on a node that cannot confirm its end.
    pub(crate) fn lose_share(&mut self, id: JobId, node: &str, what_happened: &str) {
        let Some(position) = self.jobs.get(id).and_then(|job| position_on(job, node)) else {
            return;
        };
        let Some(mut job) = self.take(id) else { return };
        self.release(&mut job, position);
        let explanation = format!("node {node} {what_happened}");
        self.clear_steps_from(&mut job, node, StepStop::NodeFailure, &explanation);
        let can_go_on = !runs_script(&job, position) && !self.nodes_of(&job).is_empty();
        if job.ending.is_some() || job.spec.survive_node_failure && can_go_on {
            self.conclude_if_clear(job);
            return self.stop_awaiting_node(id, position);
        }
        let ending = Ending {
            explanation: explanation.into(),
            requeue: may_requeue(&job),
            failed_node: Some(node.into()),
            ..Ending::new(self.now, JobState::NodeFail, Reason::NodeDown)
        };
        self.end(job, ending);
    }

    fn release(&mut self, job: &mut Job, position: usize) {
        self.note_release(job);
        let Some(share) = job.run.as_deref_mut().and_then(|run| run.shares.get_mut(position))
        else {
            return;
        };
        share.released = true;
        if let Some(node) = self.cluster.index_of(&share.node) {
            self.cluster.vacate(node, job.id, share, self.now);
        }
    }

    /// Frees one node of a job that is ending, if nothing else about the job changes by that. Taking
    /// the job out would count all its nodes again for each.
    fn release_in_place(&mut self, id: JobId, position: usize, node: NodeIndex) -> bool {
        let is_one_of_several = |job: &&Arc<Job>| {
            let is_held = |(at, share): (usize, &NodeShare)| at != position && !share.released;
            let others_remain = |run: &Run| {
                run.steps.is_empty() && run.shares.iter().enumerate().rev().any(is_held)
            };
            job.ending.is_some()
                && !runs_script(job, position)
                && job.run.as_deref().is_some_and(others_remain)
        };
        if self.jobs.get(id).filter(is_one_of_several).is_none() {
            return false;
        }
        let Some(share) = self.jobs.release_share(id, position) else { return false };
        self.cluster.vacate(node, id, share, self.now);
        self.unsaved_jobs.insert(id);
        self.step_room.insert(id);
        true
    }

    fn conclude_if_clear(&mut self, mut job: Job) {
        let is_clear = job.run.iter().flat_map(|run| &run.shares).all(|share| share.released);
        let step_exit = job.derived_exit();
        let lacked_memory = job.run.as_ref().is_some_and(|run| run.lacked_memory);
        let Some(ending) = job.ending.as_deref_mut().filter(|_| is_clear) else {
            return self.put(job);
        };
        // Only now has every node told how its steps ended.
        if lacked_memory && ending.state == JobState::Failed {
            (ending.state, ending.reason) = (JobState::OutOfMemory, Reason::OutOfMemory);
            ending.exit = ExitStatus::OUT_OF_MEMORY;
        }
        // A job that was stopped from outside ended before its srun could give a status.
        let was_stopped =
            matches!(ending.state, JobState::Cancelled | JobState::Timeout | JobState::Preempted);
        if job.spec.process.is_step && was_stopped && ending.exit.is_success() {
            ending.exit = step_exit;
        }
        if self.awaits_controller_epilog(&mut job) { self.put(job) } else { self.conclude(job) }
    }

    pub(super) fn conclude(&mut self, mut job: Job) {
        let Some(ending) = job.ending.as_deref() else { return self.put(job) };
        let requeue = ending.requeue;
        job.state = ending.state;
        self.follow_usage(&job);
        self.counts.count_end(&job);
        if job.run.is_some() {
            self.cluster.return_licenses(&job.spec.resources);
        }
        self.to_review.extend(self.jobs.affected_by(&job));
        let job = Arc::new(job);
        if requeue {
            return self.queue_again(job);
        }
        self.settle_followers(&job, false);
        self.finished.add(job.clone());
        self.mail_ending(&job);
        let whole = job.submitted_id();
        let finished = [
            Some(job.id).filter(|&id| id != whole),
            Some(whole).filter(|&id| !self.jobs.is_live(id)),
        ];
        self.effects.extend(finished.into_iter().flatten().map(Effect::Finished));
        self.changes.push(Change::Finished(job));
    }

    /// Files the ended run among the earlier ones, and lets the job wait again after a pause.
    pub(super) fn queue_again(&mut self, ended: Arc<Job>) {
        self.mail(&ended, MailEvent::Requeue);
        let unasked = ended.ending.as_ref().filter(|ending| {
            matches!(ending.state, JobState::NodeFail | JobState::Preempted)
                || ending.reason == Reason::LaunchFailed
        });
        let mut job = Job {
            state: JobState::Pending,
            restarts: ended.restarts.saturating_add(1),
            requeue_cause: unasked.map(|ending| ending.explanation.clone()).unwrap_or_default(),
            run: None,
            ending: None,
            ..Job::clone(&ended)
        };
        count_early_fault(&ended, &mut job);
        if let Some(request) = ended.run.as_ref().and_then(|run| run.full_request.clone()) {
            Arc::make_mut(&mut job.spec).resources = request;
        }
        if ended.run.as_ref().is_some_and(|run| run.drawn_in) {
            Arc::make_mut(&mut job.spec).reservation.clear();
        }
        Arc::make_mut(&mut job.spec).begin =
            Some(self.now.plus(self.settings.policy.requeue_delay));
        self.settle_followers(&ended, true);
        self.changes.push(Change::EarlierRun(ended));
        self.put(job);
    }
}
