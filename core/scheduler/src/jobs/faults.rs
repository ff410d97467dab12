//! Jobs that hardware has ended: they go back to the queue if they may, and are told why.

use std::time::Duration;

use skerry_model::{
    AttemptEnd, EndCause, Ending, Finding, Job, JobId, JobKind, JobState, NodeShare, Order, Part,
};
use skerry_model::{Hold, Reason, Text, Timestamp, Withheld};

use crate::Scheduler;
use crate::cluster::NodeIndex;

/// A job is held once hardware has ended so many of its runs in a row, each within [`EARLY`].
const MAX_EARLY_FAULTS: u32 = 5;
const EARLY: Duration = Duration::from_secs(60 * 60);

/// A job may itself be what hangs GPUs or fills disks, and would then work its way through the whole
/// cluster. A large job meets many faults by chance, but seldom so soon after each start.
pub fn count_early_fault(ended: &Job, requeued: &mut Job) {
    let is_early = ended.run.as_ref().zip(ended.ending.as_ref()).is_some_and(|(run, ending)| {
        ending.by_hardware && !ended.is_follower() && ending.at.since(run.started) < EARLY
    });
    requeued.early_faults = if is_early { ended.early_faults.saturating_add(1) } else { 0 };
    if requeued.early_faults >= MAX_EARLY_FAULTS {
        let (count, last) = (std::mem::take(&mut requeued.early_faults), &requeued.requeue_cause);
        requeued.requeue_cause = format!("{last}; was held after {count} faults in a row").into();
        requeued.hold.get_or_insert(Hold::User);
    }
}

pub fn may_requeue(job: &Job) -> bool {
    job.spec.requeue == Some(true) && job.spec.kind == JobKind::Batch
}

/// Whether the job relies on what this keeps out.
fn bears_on(cause: &Withheld, share: &NodeShare, spans_nodes: bool) -> bool {
    cause.drains_node()
        || match &cause.finding.part {
            Part::Gpu(gpu) => share.gpu_set().contains(*gpu),
            Part::NvLinks(gpu) => {
                share.gpu_set().contains(*gpu) && (spans_nodes || share.gpu_set().len() > 1)
            }
            Part::Nic(name) => spans_nodes && share.nics.contains(name),
            Part::Node => true,
            Part::Job(_) => false,
        }
}

impl Scheduler {
    /// One of the job's GPUs on this node has failed.
    pub(crate) fn lose_gpu(&mut self, id: JobId, index: NodeIndex, finding: &Finding) {
        let Some(job) = self.jobs.get(id).cloned() else { return };
        let Some(run) = &job.run else { return };
        // A job that is being stopped anyway stays so, unless it has just failed of this very fault.
        if job.ending.as_ref().is_some_and(|ending| ending.state != JobState::Failed) {
            return;
        }
        let node = self.cluster.node(index).name().to_owned();
        let has_script =
            job.spec.kind == JobKind::Batch && run.script_share().is_some_and(|it| it.node == node);
        let can_go_on = job.ending.is_none() && !has_script && self.nodes_of(&job).len() > 1;
        if job.spec.survive_node_failure && can_go_on {
            self.explain(&job, format!("the job goes on without node {node}: {finding}").into());
            self.stop_stale(index, job.attempt());
            return self.lose_share(id, &node, &format!("failed: {finding}"));
        }
        let at = finding.at.min(self.now).max(run.started);
        let ending = self.blame_hardware(&job, &node, finding, at);
        let Some(mut job) = self.take(id) else { return };
        match job.ending.as_deref_mut() {
            Some(failed) => {
                let requeue = ending.requeue || failed.requeue;
                *failed = Ending { at: failed.at, exit: failed.exit, requeue, ..ending };
                self.put(job);
            }
            None => self.end(job, ending),
        }
    }

    /// The ending of a script that has failed, if something that it relied on broke while it ran.
    pub(super) fn excuse_failure(&mut self, node: &str, end: &AttemptEnd) -> Option<Ending> {
        let has_failed = end.cause == EndCause::LaunchFailed
            || end.cause == EndCause::Exited && !end.exit.is_success();
        let job = self.jobs.get(end.attempt.job).filter(|job| job.attempt() == end.attempt);
        let job = job.filter(|job| has_failed && job.ending.is_none())?.clone();
        let run = job.run.as_ref()?;
        run.script_share().filter(|share| share.node == node && !share.released)?;
        let (node, finding) = run.shares.iter().find_map(|share| {
            let node = self.cluster.node(self.cluster.index_of(&share.node)?);
            let cause = node.record.health.withheld.iter().find(|cause| {
                let is_new = cause.by.is_none() && cause.since > run.started;
                is_new && bears_on(cause, share, run.shares.len() > 1)
            })?;
            Some((&share.node, cause.finding.clone()))
        })?;
        Some(self.blame_hardware(&job, node, &finding, self.now))
    }

    /// Also tells the job.
    fn blame_hardware(
        &mut self,
        job: &Job,
        node: &str,
        finding: &Finding,
        at: Timestamp,
    ) -> Ending {
        let explanation = Text::from(format!("node {node}: {finding}"));
        let leader = self.jobs.get(job.leader()).map_or(job, |leader| leader);
        let fate = if may_requeue(leader) { "is requeued" } else { "ends" };
        self.explain(job, format!("the job {fate} for a fault of {explanation}").into());
        let ending = Ending::new(at, JobState::NodeFail, Reason::NodeDown);
        let (requeue, failed_node) = (may_requeue(job), Some(node.into()));
        Ending { explanation, requeue, by_hardware: true, failed_node, ..ending }
    }

    /// Adds a line to the error file of the job's script, if that still runs or has only just ended.
    pub(super) fn explain(&mut self, job: &Job, words: Text) {
        let leader = self.jobs.get(job.leader()).map_or(job, |leader| leader);
        let first = leader.run.as_ref().and_then(|run| run.script_share());
        let first = first.filter(|share| leader.spec.kind == JobKind::Batch && !share.released);
        if let Some(index) = first.and_then(|share| self.cluster.index_of(&share.node)) {
            let attempt = leader.attempt();
            self.order(index, Order::Explain { attempt, words });
        }
    }
}
