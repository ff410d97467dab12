//! Shares and priorities as `sshare` and `sprio` list them.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{Association, Consumption, Job, JobState, Payer, PriorityView, ShareView};
use skerry_model::{FairShare, QosUsage, Timestamp};

use super::shares::ShareTree;
use crate::Snapshot;
use crate::usage::{Spell, with_ancestors};

impl Snapshot {
    /// Every association, each followed by those below it. The figures are those that jobs are
    /// ranked by or, if a calculation is overdue or fair share has no weight, those of `now`.
    pub fn shares(&self, now: Timestamp) -> Vec<ShareView> {
        let (priorities, accounts) = (&self.priorities, self.accounts());
        let is_in_use = priorities.scales.weights.fair_share > 0.0
            && priorities.next_calculation().is_some_and(|at| now < at);
        let (meters, at) = if is_in_use {
            (&priorities.meters, priorities.calculated)
        } else {
            (&self.usage, now)
        };
        let usage = |id| meters.billed(Payer::Association(id), at);
        let standings = ShareTree::of(accounts).standings(&self.settings.priority, usage);
        let mut committed = self.committed(now);
        let view = |(association, standing): (&Association, FairShare)| {
            let payer = Payer::Association(association.id);
            let parent = association.parent.and_then(|id| accounts.association(id));
            ShareView {
                association: association.clone(),
                parent_account: parent.map(|it| it.account.clone()).unwrap_or_default(),
                standing,
                consumed: meters.consumed(payer, at),
                committed: committed.remove(&payer).unwrap_or_default(),
            }
        };
        accounts.tree().into_iter().map(|(_, it)| it.as_ref()).zip(standings).map(view).collect()
    }

    pub fn qos_usage(&self, now: Timestamp) -> Vec<QosUsage> {
        let mut committed = self.committed(now);
        let usage = |qos| QosUsage {
            qos,
            consumed: self.usage.consumed(Payer::Qos(qos), now),
            committed: committed.remove(&Payer::Qos(qos)).unwrap_or_default(),
        };
        self.accounts().all_qos().map(|qos| qos.id).map(usage).collect()
    }

    /// What the jobs on the nodes may yet use. One without a time limit adds nothing.
    fn committed(&self, now: Timestamp) -> BTreeMap<Payer, Consumption> {
        let on_nodes = BTreeSet::from_iter(
            self.nodes.iter().flat_map(|node| node.usage.tenants.keys().copied()),
        );
        let mut committed = BTreeMap::<Payer, Consumption>::new();
        for job in on_nodes.into_iter().filter_map(|id| self.job(id)) {
            let limit = job.spec.time_limit.and_then(|limit| limit.duration());
            let spell = Spell::of(job, self.accounts(), None).filter(|_| job.state.is_active());
            let Some((spell, limit)) = spell.zip(limit) else { continue };
            let left = limit.saturating_sub(job.elapsed(now)).as_secs_f64();
            for payer in spell.payers.iter().flat_map(|it| with_ancestors(self.accounts(), *it)) {
                committed.entry(payer).or_default().add(&spell.rate, left);
            }
        }
        committed
    }

    /// One for each partition of a job that is eligible and waits, and otherwise none.
    pub fn priority_views(&self, job: &Job, now: Timestamp) -> Vec<PriorityView> {
        if job.state != JobState::Pending || job.eligible.is_none_or(|since| since > now) {
            return Vec::new();
        }
        let view = |partition: &String| PriorityView {
            job: job.id,
            owner: job.owner.clone(),
            partition: partition.clone(),
            account: job.spec.account.clone(),
            qos: job.spec.qos.clone(),
            nice: job.spec.nice,
            site_factor: job.site_factor,
            priority: self.priorities.of(job, partition),
            factors: job.fixed_priority.is_none().then(|| self.priorities.factors(job, partition)),
        };
        job.spec.partitions.iter().map(view).collect()
    }
}
