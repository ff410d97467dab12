//! Who holds which cores, GPUs, memory and licenses, and when: running jobs, and booked ones.

mod room;

use std::sync::Arc;

use skerry_model::{Count, GpuSet, Job, JobId, Megabytes, NodeShare, Timestamp};

use super::openings::Openings;
use super::span::{Holder, Span, Stay, UNKNOWN};
use super::{Candidate, Seat};
use crate::cluster::{Cluster, NodeIndex, NodeSet, Tenant};

/// A share of a node, with the figures that a search reads most.
#[derive(Clone)]
pub(super) struct Portion {
    pub cores: u32,
    pub gpus: GpuSet,
    pub memory: Megabytes,
    pub tenant: Tenant,
    pub share: Arc<NodeShare>,
}

impl Portion {
    pub fn new(share: &NodeShare, tenant: Tenant) -> Self {
        let (cores, gpus, memory) = (share.cores.len(), share.gpu_set(), share.memory);
        Self { cores, gpus, memory, tenant, share: Arc::new(share.clone()) }
    }

    pub fn gres(&self, name: &str, kind: &Option<String>) -> u64 {
        let same = self.share.gres.iter().filter(|gres| gres.name == name && gres.kind == *kind);
        same.map(|gres| gres.amount()).sum()
    }

    fn clashes_with(&self, share: &NodeShare, tenant: Tenant) -> bool {
        let minds = self.tenant.keeps_others_out || tenant.keeps_others_out;
        !self.gpus.intersection(share.gpu_set()).is_empty()
            || minds && self.tenant.user != tenant.user
            || !self.share.cores.intersection(&share.cores).is_empty()
    }
}

/// Whose claims a job has to respect. It always respects running jobs.
#[derive(Clone, Copy)]
pub struct Heed {
    /// Claims confirmed in this round are those of the jobs ahead.
    pub(super) round: u64,
    pub(super) job: JobId,
    /// Also those of its own array's earlier tasks.
    pub(super) own: bool,
    /// Also those of the jobs behind it.
    pub(super) behind: bool,
}

impl Heed {
    pub fn with_those_behind(self) -> Self {
        Self { behind: true, ..self }
    }

    fn counts<T>(self, stay: &Stay<T>) -> bool {
        match stay.holder {
            Holder::Run => true,
            Holder::Promise => stay.job != self.job,
            Holder::Claim { round, .. } if stay.job == self.job => self.own && round == self.round,
            Holder::Claim { round, .. } => self.behind || round == self.round,
        }
    }
}

#[derive(Clone, Default)]
struct Berth {
    stays: Vec<Stay<Portion>>,
}

impl Berth {
    /// Jobs without a limit end one after another, oldest first. So of two nodes, the one with
    /// fewer of them counts as free sooner.
    fn order_open_ends(&mut self) {
        let is_open =
            |stay: &&mut Stay<_>| stay.holder == Holder::Run && stay.span.until >= UNKNOWN;
        let mut open = Vec::from_iter(self.stays.iter_mut().filter(is_open));
        open.sort_by_key(|stay| (stay.span.from, stay.job));
        open.into_iter().zip(UNKNOWN.0..).for_each(|(stay, at)| stay.span.until = Timestamp(at));
    }
}

/// A copy shares its nodes until it changes them.
#[derive(Clone, Default)]
pub struct Timeline {
    berths: Vec<Arc<Berth>>,
    /// For each node, the version at which something last left it. Kept apart, to be scanned quickly.
    freed_at: Vec<u64>,
    licenses: Vec<Stay<Vec<Count>>>,
    /// The nodes on which something is kept for a job that does not run yet.
    claimed: NodeSet,
    pub(super) openings: Arc<Openings>,
    /// The cluster's service version for which those were worked out.
    opened_at: Option<u64>,
    /// Grows whenever something leaves a node.
    version: u64,
}

fn count_of(licenses: &[Count], name: &str) -> u64 {
    licenses.iter().filter(|it| it.name == name).map(|it| u64::from(it.amount())).sum()
}

impl Timeline {
    pub(super) fn make_room(&mut self, nodes: usize) {
        self.berths.resize_with(self.berths.len().max(nodes), Arc::default);
        self.freed_at.resize(self.berths.len(), 0);
        self.claimed.grow(self.berths.len());
    }

    /// After the runs on these nodes have changed. With None, or other hardware, it is all nodes.
    pub(super) fn find_openings(&mut self, nodes: Option<Vec<NodeIndex>>, cluster: &Cluster) {
        let is_known =
            self.opened_at.replace(cluster.service_version) == Some(cluster.service_version);
        let nodes =
            nodes.filter(|_| is_known).unwrap_or_else(|| (0..cluster.nodes.len()).collect());
        for index in nodes {
            if let Some((node, berth)) = cluster.nodes.get(index).zip(self.berths.get(index)) {
                Arc::make_mut(&mut self.openings).follow(index, &node.machine, &berth.stays);
            }
        }
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn freed_since(&self, version: u64) -> impl Iterator<Item = NodeIndex> {
        let nodes = self.freed_at.iter().enumerate();
        nodes.filter(move |(_, at)| **at > version).map(|(index, _)| index)
    }

    fn edit(&mut self, node: NodeIndex, change: impl FnOnce(&mut Berth)) {
        let Some(berth) = self.berths.get_mut(node).map(Arc::make_mut) else { return };
        change(berth);
        self.claimed.set(node, berth.stays.iter().any(|stay| stay.holder != Holder::Run));
    }

    fn remove(&mut self, nodes: &[NodeIndex], is_meant: impl Fn(JobId, Holder) -> bool) {
        self.version += 1;
        let version = self.version;
        self.licenses.retain(|stay| !is_meant(stay.job, stay.holder));
        for &node in nodes {
            self.freed_at.get_mut(node).into_iter().for_each(|at| *at = version);
            self.edit(node, |berth| {
                berth.stays.retain(|stay| !is_meant(stay.job, stay.holder));
                berth.order_open_ends();
            });
        }
    }

    pub(super) fn add_licenses(
        &mut self,
        job: JobId,
        holder: Holder,
        span: Span,
        licenses: &[Count],
    ) {
        if !licenses.is_empty() {
            self.licenses.push(Stay { job, holder, span, holds: licenses.to_vec() });
        }
    }

    /// Gives the nodes on which the job still holds something.
    pub(super) fn add_run(
        &mut self,
        job: &Job,
        until: Option<Timestamp>,
        cluster: &Cluster,
    ) -> Vec<NodeIndex> {
        let Some(run) = &job.run else { return Vec::new() };
        let (span, holder) =
            (Span { from: run.started, until: until.unwrap_or(UNKNOWN) }, Holder::Run);
        self.add_licenses(job.id, holder, span, &job.spec.resources.licenses);
        let add = |share: &NodeShare| {
            let (node, holds) =
                (cluster.index_of(&share.node)?, Portion::new(share, Tenant::of(job)));
            self.edit(node, |berth| {
                berth.stays.push(Stay { job: job.id, holder, span, holds });
                berth.order_open_ends();
            });
            Some(node)
        };
        run.shares.iter().filter(|share| !share.released).filter_map(add).collect()
    }

    pub(super) fn add_stay(&mut self, node: NodeIndex, stay: Stay<Portion>) {
        self.edit(node, |berth| berth.stays.push(stay));
    }

    pub(super) fn remove_run(&mut self, job: JobId, nodes: &[NodeIndex]) {
        self.remove(nodes, |other, holder| other == job && !matches!(holder, Holder::Claim { .. }));
    }

    /// `job` is the first of the components that share the booking.
    pub(super) fn add_claim(&mut self, holder: Holder, job: JobId, start: Timestamp, seat: &Seat) {
        let Candidate { applicant, demand, .. } = &seat.candidate;
        let span = Span::held(start, seat.limit);
        self.add_licenses(job, holder, span, &demand.resources.licenses);
        for (node, share) in &seat.placement {
            let holds = Portion::new(share, applicant.tenant);
            self.edit(*node, |berth| berth.stays.push(Stay { job, holder, span, holds }));
        }
    }

    pub(super) fn remove_claim(&mut self, holder: Holder, seat: &Seat) {
        let nodes = Vec::from_iter(seat.placement.iter().map(|(node, _)| *node));
        self.remove(&nodes, |_, other| other == holder);
    }

    /// Marks a claim as confirmed in another round.
    pub(super) fn restamp(&mut self, old: Holder, new: Holder, seat: &Seat) {
        let restamp = |holder: &mut Holder| *holder = if *holder == old { new } else { *holder };
        self.licenses.iter_mut().for_each(|stay| restamp(&mut stay.holder));
        for (node, _) in &seat.placement {
            self.edit(*node, |it| it.stays.iter_mut().for_each(|stay| restamp(&mut stay.holder)));
        }
    }

    pub(super) fn stays(
        &self,
        node: NodeIndex,
        span: Span,
        heed: Heed,
    ) -> impl Iterator<Item = &Stay<Portion>> + Clone {
        let all = self.berths.get(node).map_or(&[][..], |berth| &berth.stays);
        all.iter().filter(move |stay| stay.span.overlaps(span) && heed.counts(stay))
    }

    /// Whether a job is still on the node after its time.
    pub fn is_overrun(&self, node: NodeIndex, now: Timestamp) -> bool {
        let mut stays = self.berths.get(node).into_iter().flat_map(|berth| &berth.stays);
        stays.any(|stay| stay.holder == Holder::Run && stay.span.until <= now)
    }

    /// The next time at which something leaves the node.
    pub(super) fn next_end(
        &self,
        node: NodeIndex,
        after: Timestamp,
        heed: Heed,
    ) -> Option<Timestamp> {
        let onward = Span { from: after, until: Timestamp::NEVER };
        self.stays(node, onward, heed).map(|stay| stay.span.until).min()
    }
}
