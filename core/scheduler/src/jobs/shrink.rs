//! A running job gives up some of its nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use skerry_model::{Caller, Contact, Hostlist, Job, JobState, JobUpdate, NodeRange, NodeShare};
use skerry_model::{Order, Refusal, RefusalCode, Resources, Run, StepStop, StopCause};

use crate::Scheduler;

/// So that the job's later steps ask for no more than it has kept.
fn fit_request(resources: &mut Resources, run: &Run) {
    let totals = run.totals();
    resources.nodes = Some(NodeRange { min: totals.nodes, max: totals.nodes });
    resources.node_counts = Default::default();
    resources.tasks = resources.tasks.map(|_| totals.tasks);
    if let Some(gpus) = &mut resources.gpus_per_job {
        gpus.count = Some(gpus.amount().min(totals.gpus.into()));
    }
    resources.segment.take_if(|segment| !totals.nodes.is_multiple_of(*segment));
    let kept = BTreeSet::from_iter(run.shares.iter().map(|share| &share.node));
    let required = resources.required_nodes.names().iter().filter(|name| kept.contains(name));
    resources.required_nodes = Hostlist::from_iter(required);
}

impl Scheduler {
    /// The nodes that an update would leave to a job that has started. None if it leaves them all.
    pub(super) fn kept_nodes(
        &self,
        caller: Caller,
        job: &Job,
        update: &JobUpdate,
    ) -> Result<Option<BTreeSet<String>>, Refusal> {
        let Some(run) = &job.run else { return Ok(None) };
        let held = run.shares.iter().filter(|share| !share.released);
        let held = Vec::from_iter(held.map(|share| share.node.clone()));
        let kept = match (&update.required_nodes, update.nodes) {
            (Some(named), _) => named.names(),
            (None, Some(NodeRange { min: 0, .. })) => {
                return Err(RefusalCode::InvalidNodeCount.because("a job needs a node"));
            }
            (None, Some(NodeRange { min, .. })) => held.get(..min as usize).ok_or_else(|| {
                RefusalCode::NotSupported.because("a running job can shrink, and not grow")
            })?,
            (None, None) => &held,
        };
        let kept = BTreeSet::from_iter(kept.iter().cloned());
        let misnamed = |cause| Err(RefusalCode::InvalidNodeName.because(cause));
        if held.iter().filter(|node| kept.contains(*node)).count() < kept.len() {
            return misnamed(format!("the job runs only on {}", Hostlist::from_iter(&held)));
        }
        if let Some(first) = held.first().filter(|first| !kept.contains(*first)) {
            return misnamed(format!("the job must keep its first node, {first}"));
        }
        if let Some(share) =
            run.script_share().filter(|it| !it.released && !kept.contains(&it.node))
        {
            return misnamed(format!("the job must keep {}, where its script runs", share.node));
        }
        let (code, cause) = match job.state {
            _ if kept.len() == held.len() => return Ok(None),
            _ if !caller.is_admin && !self.settings.policy.user_shrink => {
                (RefusalCode::AccessDenied, "SchedulerParameters has disable_job_shrink")
            }
            _ if job.component.is_some() => {
                (RefusalCode::NotSupported, "a heterogeneous job cannot shrink")
            }
            JobState::Running if run.hooks.awaits_prolog() || run.preemption.is_some() => {
                (RefusalCode::Disabled, "the job waits for a prolog, or is being preempted")
            }
            JobState::Running => return Ok(Some(kept)),
            _ => (RefusalCode::NotRunning, "a suspended job cannot shrink"),
        };
        Err(code.because(cause))
    }

    /// For a job that has been taken out.
    pub(super) fn shrink(&mut self, job: &mut Job, kept: &BTreeSet<String>) {
        self.close_spell(job.id);
        let Some(run) = job.run.as_deref_mut() else { return };
        let is_leaving = |share: &mut NodeShare| !kept.contains(&share.node);
        let before_script = run.shares.iter().take(run.script_position as usize);
        run.script_position = before_script.filter(|it| kept.contains(&it.node)).count() as u32;
        let leaving = Vec::from_iter(run.shares.extract_if(.., is_leaving));
        run.resized = Some(self.now);
        run.full_request.get_or_insert_with(|| job.spec.resources.clone());
        fit_request(Arc::make_mut(&mut Arc::make_mut(&mut job.spec).resources), run);
        self.bill(job);
        let attempt = job.attempt();
        for share in leaving.iter().filter(|share| !share.released) {
            self.clear_steps_from(job, &share.node, StepStop::Cancelled, "the job was shrunk");
            let Some(index) = self.cluster.index_of(&share.node) else { continue };
            // As a stale attempt, it keeps new work off the node until its processes are gone.
            self.cluster.edit(index, |node| {
                node.usage.remove(job.id, share);
                node.stale.extend((node.contact == Contact::Connected).then_some(attempt));
                node.last_busy = Some(self.now);
            });
            self.order(index, Order::Stop { attempt, cause: StopCause::Finished });
        }
        self.queue.replan();
    }
}
