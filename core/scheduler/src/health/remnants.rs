//! A job with an unkillable process ends like any other, and its share of the node is withheld in
//! its place. So the share waits for no time limit, and is charged to nobody.

use skerry_model::{AttemptId, Check, CoreSet, Finding, Part, Remnant, StuckAttempt, Verdict};

use super::parts::cut;
use crate::Scheduler;
use crate::cluster::NodeIndex;

impl Scheduler {
    /// An agent reports that some processes of an attempt that is over will not die.
    pub fn attempt_stuck(&mut self, node: &str, stuck: StuckAttempt) {
        let Some(index) = self.cluster.index_of(node) else { return };
        let StuckAttempt { mut end, processes, share } = stuck;
        let (attempt, processes) = (end.attempt, cut(&processes));
        let job = self.jobs.get(attempt.job).filter(|job| job.attempt() == attempt);
        let mut shares = job.iter().flat_map(|job| &job.run).flat_map(|run| &run.shares);
        let held = shares.find(|share| share.node == node && !share.released);
        let is_expected = held.is_some();
        let remnant = held.or(share.as_ref()).map(|share| Remnant::of(attempt, share));
        let remnant = remnant.unwrap_or_else(|| self.whole_node(index, attempt));
        // An attempt has a core, so only an agent that is out of its mind gets past this.
        let known = self.cluster.node(index);
        let has_room = known.record.health.remnants().count() <= 2 * known.machine.cpus() as usize;
        if known.has_remnant(attempt) || !has_room {
            return;
        }
        let (part, words) = (Part::Job(attempt.job), processes.clone());
        let finding = Finding::new(part, Check::Unkillable, Verdict::Withhold, words);
        let finding = Finding { at: self.now, ..finding };
        self.revise_health(index, |revision| revision.withhold_remnant(finding, remnant));

        if is_expected && let Some(mut job) = self.take(attempt.job) {
            let explanation = job.ending.as_deref_mut().map(|ending| &mut ending.explanation);
            let explanation = explanation.unwrap_or(&mut end.explanation);
            if explanation.is_empty() {
                *explanation = format!("node {node} could not kill {processes}").into();
            }
            self.put(job);
        }
        end.epilog = Default::default();
        self.hear_end(index, node, end);
    }

    /// For an attempt of which nobody knows what it was given.
    fn whole_node(&self, index: NodeIndex, attempt: AttemptId) -> Remnant {
        let machine = &self.cluster.node(index).machine;
        let cores = CoreSet::first_n(machine.cores());
        Remnant { attempt, cores, memory: machine.memory, gpus: machine.all_gpus() }
    }

    pub(crate) fn free_remnants(&mut self, index: NodeIndex, is_gone: impl Fn(AttemptId) -> bool) {
        if self.cluster.node(index).record.health.remnants().any(|it| is_gone(it.attempt)) {
            self.revise_health(index, |revision| revision.free_remnants(is_gone));
        }
    }
}
