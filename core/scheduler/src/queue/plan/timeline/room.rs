//! What the timeline leaves for one more job.

use skerry_model::{Count, GpuSet, JobId, Megabytes, NodeShare, TimeLimit, Timestamp};

use super::{Heed, Timeline, count_of};
use crate::cluster::{Cluster, Fleet, Node, NodeIndex, Usage};
use crate::placement::{Outlook, Placement, largest};
use crate::queue::plan::span::{Holder, Span, Stay, peak};
use crate::queue::plan::{Applicant, Candidate, Seat};

impl Timeline {
    /// Adds all that is in use on the node at any time in the span.
    pub(in crate::queue::plan) fn cover(
        &self,
        usage: &mut Usage,
        node: NodeIndex,
        span: Span,
        heed: Heed,
    ) {
        let (stays, mut held) = (self.stays(node, span, heed), Usage::default());
        stays.clone().for_each(|stay| held.add(stay.job, stay.holds.tenant, &stay.holds.share));
        // Unlike cores and GPUs, amounts that are held at different times do not add up.
        held.memory = Megabytes(peak(stays.clone(), span, |portion| portion.memory.0));
        for ((name, kind), used) in &mut held.gres {
            *used = peak(stays.clone(), span, |portion| portion.gres(name, kind));
        }
        usage.cover(&held);
    }

    /// What a job that starts now has to reckon with.
    pub fn outlook(
        &self,
        cluster: &Cluster,
        applicant: &Applicant,
        run: Span,
        heed: Heed,
    ) -> Outlook {
        self.outlook_for(cluster, (applicant, 0), run, heed)
    }

    /// The same for a job that takes at least so many GPUs of any node. It closes the nodes on which
    /// claims leave fewer, which is much quicker than to work out what they do leave.
    pub fn outlook_for(
        &self,
        cluster: &Cluster,
        (applicant, least_gpus): (&Applicant, u32),
        run: Span,
        heed: Heed,
    ) -> Outlook {
        let (closed, newcomer) = (applicant.closures.closed(run), Some(applicant.tenant));
        let mut outlook = Outlook { closed, newcomer, ..Outlook::default() };
        for index in self.claimed.ones() {
            let claims = self.stays(index, run, heed).filter(|it| it.holder != Holder::Run);
            let Some(claimed) = claims.map(|it| it.holds.gpus).reduce(GpuSet::union) else {
                continue;
            };
            let Some(node) = cluster.nodes.get(index) else { continue };
            if node.free_gpus(&node.usage).difference(claimed).len() < least_gpus {
                outlook.closed.get_or_insert_with(|| cluster.set_of([])).grow_and_insert(index);
            } else if node.takes_work() && node.free_core_count(&node.usage) > 0 {
                let usage = outlook.usage.entry(index).or_insert(node.usage.clone());
                self.cover(usage, index, run, heed);
            }
        }
        outlook
    }

    /// Whether nothing that the job has to respect stands in the way of such a run.
    pub fn is_clear(
        &self,
        cluster: &Cluster,
        Candidate { applicant, demand, .. }: &Candidate,
        placement: &Placement,
        run: Span,
        heed: Heed,
    ) -> bool {
        let has_room = |node: &Node, index, share: &NodeShare| {
            let stays = self.stays(index, run, heed);
            let memory =
                || Megabytes(peak(stays.clone(), run, |it| it.memory.0)).plus(share.memory);
            let has_gres = share.gres.iter().all(|wanted| {
                let (name, kind) = (&wanted.name, &wanted.kind);
                let pool = node.config.gres.iter().find(|it| it.name == *name && it.kind == *kind);
                let used = peak(stays.clone(), run, |portion| portion.gres(name, kind));
                pool.is_some_and(|pool| used.saturating_add(wanted.amount()) <= pool.amount())
            });
            !stays.clone().any(|stay| stay.holds.clashes_with(share, applicant.tenant))
                && (!demand.track_memory || memory() <= node.memory(Fleet::InService))
                && has_gres
        };
        self.has_licenses(cluster, &demand.resources.licenses, run, heed)
            && placement.iter().all(|(index, share)| {
                !applicant.closures.bar(*index, run)
                    && has_room(cluster.node(*index), *index, share)
            })
    }

    /// The longest limit that the job accepts and that is clear, given that its shortest is.
    pub fn stretch(
        &self,
        cluster: &Cluster,
        candidate: &Candidate,
        placement: &Placement,
        start: Timestamp,
        heed: Heed,
    ) -> TimeLimit {
        let is_clear = |it| self.is_clear(cluster, candidate, placement, Span::of(start, it), heed);
        match (candidate.applicant.shortest, candidate.applicant.longest_from(start)) {
            (TimeLimit::Minutes(least), most)
                if most > TimeLimit::Minutes(least) && !is_clear(most) =>
            {
                let most =
                    if let TimeLimit::Minutes(it) = most { it } else { TimeLimit::MAX_MINUTES };
                TimeLimit::Minutes(largest(least..=most, |it| is_clear(TimeLimit::Minutes(it))))
            }
            (_, most) => most,
        }
    }

    pub fn has_licenses(&self, cluster: &Cluster, wanted: &[Count], run: Span, heed: Heed) -> bool {
        let stays = self.licenses.iter().filter(|it| it.span.overlaps(run) && heed.counts(it));
        wanted.iter().all(|Count { name, .. }| {
            let pool = cluster.licenses.iter().find(|pool| pool.name == *name);
            let used = peak(stays.clone(), run, |held| count_of(held, name));
            pool.is_none_or(|pool| used + count_of(wanted, name) <= pool.total.into())
        })
    }

    /// The first time from `from` on at which the licenses are free for so long.
    pub(in crate::queue::plan) fn licenses_from(
        &self,
        cluster: &Cluster,
        wanted: &[Count],
        (from, limit): (Timestamp, TimeLimit),
        heed: Heed,
    ) -> Option<Timestamp> {
        let ends = self.licenses.iter().map(|stay| stay.span.until).filter(|&end| end > from);
        let mut starts = Vec::from_iter(ends.filter(|_| !wanted.is_empty()).chain([from]));
        starts.sort_unstable();
        starts.into_iter().find(|&at| self.has_licenses(cluster, wanted, Span::of(at, limit), heed))
    }

    /// The jobs that hold something on these nodes, or one of these licenses, during the span:
    /// each with whether it runs, and when it holds it.
    pub fn holders(
        &self,
        seat: &Seat,
        span: Span,
        heed: Heed,
    ) -> impl Iterator<Item = (JobId, bool, Span)> {
        fn told<T>(stay: &Stay<T>) -> (JobId, bool, Span) {
            (stay.job, stay.holder == Holder::Run, stay.span)
        }
        let wanted = &seat.candidate.demand.resources.licenses;
        let licensed = self.licenses.iter().filter(move |stay| {
            let is_wanted = wanted.iter().any(|it| count_of(&stay.holds, &it.name) > 0);
            is_wanted && stay.span.overlaps(span) && heed.counts(stay)
        });
        let placed = seat.placement.iter().flat_map(move |(node, _)| self.stays(*node, span, heed));
        placed.map(told).chain(licensed.map(told))
    }
}
