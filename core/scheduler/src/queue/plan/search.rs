//! The earliest time at which a job fits. A sweep over the times at which something leaves a node
//! keeps count of what is free, and asks for a real placement only when the counts would do. A node
//! joins the sweep only once its running jobs leave room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use skerry_model::{GpuSet, Megabytes, Timestamp, Totals};

use super::span::peak;
use super::{Applicant, Candidate, Group, Heed, Seat, Slot, Span, Timeline, find_apart};
use crate::cluster::{Cluster, Fleet, NodeIndex, Usage};
use crate::placement::{Demand, Foothold, Outlook, Placement};

/// Of the nodes that could each hold the whole job, so many are offered to it first.
const FEW: usize = 4;
/// How often components and licenses may put off each other's start before the search gives up.
const MAX_ROUNDS: usize = 32;

/// A node that could serve the job.
struct Spot {
    index: NodeIndex,
    weight: u32,
    cores: u32,
    threads: u32,
    memory: Megabytes,
    least: Foothold,
    /// As of the last look. Until something leaves the node, it can only have become less.
    free: Supply,
}

#[derive(Clone, Copy, Default)]
struct Supply {
    nodes: u32,
    cpus: u64,
    gpus: u64,
}

impl Supply {
    fn plus(self, more: Self) -> Self {
        let (cpus, gpus) = (self.cpus + more.cpus, self.gpus + more.gpus);
        Self { nodes: self.nodes + more.nodes, cpus, gpus }
    }

    fn minus(self, part: Self) -> Self {
        let (cpus, gpus) = (self.cpus - part.cpus, self.gpus - part.gpus);
        Self { nodes: self.nodes - part.nodes, cpus, gpus }
    }

    fn meets(self, need: Totals) -> bool {
        self.nodes >= need.nodes && self.cpus >= need.cpus.into() && self.gpus >= need.gpus.into()
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    timeline: &'a Timeline,
    applicant: &'a Applicant,
    demand: &'a Demand,
    heed: Heed,
}

impl Search<'_> {
    fn spot(&self, cluster: &Cluster, index: NodeIndex) -> Option<Spot> {
        let node = cluster.nodes.get(index).filter(|node| node.is_in_service())?;
        let (machine, least) = (&node.machine, self.demand.foothold_on(node));
        let cores = machine.cores().saturating_sub(node.serving.withheld_cores.len());
        let (threads, memory) = (machine.threads_per_core, node.memory(Fleet::InService));
        let is_large_enough = least.cores <= cores && least.gpus <= least.among.len();
        let weight = node.config.weight;
        let spot = Spot { index, weight, cores, threads, memory, least, free: Supply::default() };
        is_large_enough.then_some(spot)
    }

    /// A node must hold whatever the job's other nodes could not, even if they were the largest.
    fn spot_among_others(&self, cluster: &Cluster, index: NodeIndex, need: Totals) -> Option<Spot> {
        let (mut spot, (cpus, gpus)) = (self.spot(cluster, index)?, self.demand.most_elsewhere());
        let cores = need.cpus.saturating_sub(cpus).div_ceil(spot.threads.max(1));
        spot.least.gpus = spot.least.gpus.max(need.gpus.saturating_sub(gpus));
        spot.least.cores = spot.least.cores.max(cores);
        Some(spot)
    }

    /// No less than what the node could give to a run from `start`.
    fn free(&self, spot: &Spot, start: Timestamp) -> Supply {
        let run = Span::of(start, self.applicant.shortest);
        let stays = self.timeline.stays(spot.index, run, self.heed);
        let taken =
            stays.clone().map(|stay| stay.holds.gpus).fold(GpuSet::default(), GpuSet::union);
        let gpus = spot.least.among.difference(taken).len();
        if gpus < spot.least.gpus || self.applicant.closures.bar(spot.index, run) {
            return Supply::default();
        }
        let cores =
            u64::from(spot.cores).saturating_sub(peak(stays.clone(), run, |it| it.cores.into()));
        let memory = || spot.memory.minus(Megabytes(peak(stays.clone(), run, |it| it.memory.0)));
        if cores < spot.least.cores.into() || memory() < spot.least.memory {
            return Supply::default();
        }
        Supply { nodes: 1, cpus: cores * u64::from(spot.threads), gpus: gpus.into() }
    }

    /// Looks at the node again, and keeps the sum true.
    fn recount(&self, spot: &mut Spot, start: Timestamp, sum: &mut Supply) {
        let free = self.free(spot, start);
        (*sum, spot.free) = (sum.minus(spot.free).plus(free), free);
    }

    fn place_on(
        &self,
        cluster: &mut Cluster,
        nodes: &[NodeIndex],
        start: Timestamp,
    ) -> Option<Placement> {
        let run = Span::of(start, self.applicant.shortest);
        let usage = nodes.iter().map(|&node| {
            let mut usage = Usage::default();
            self.timeline.cover(&mut usage, node, run, self.heed);
            (node, usage)
        });
        let mut closed = cluster.set_of(nodes.iter().copied());
        closed.toggle_range(..);
        let newcomer = Some(self.applicant.tenant);
        self.demand.place_later(
            cluster,
            &Outlook { usage: usage.collect(), newcomer, closed: Some(closed) },
        )
    }

    fn place(
        &self,
        cluster: &mut Cluster,
        spots: &[Spot],
        start: Timestamp,
        need: Totals,
    ) -> Option<Placement> {
        let mut open = Vec::from_iter(spots.iter().filter(|spot| spot.free.nodes > 0));
        open.sort_unstable_by_key(|spot| (spot.weight, spot.index));
        let open = open
            .iter()
            .map(|spot| (spot.index, self.free(spot, start)))
            .filter(|it| it.1.nodes > 0);
        let wants_many = self.demand.need.wants_most_nodes && self.demand.need.max_nodes > 1;
        let ample = open.clone().filter(|(_, free)| free.meets(need)).map(|(index, _)| index);
        let few = Vec::from_iter(ample.take(if wants_many || need.nodes > 1 { 0 } else { FEW }));
        let alone = (!few.is_empty()).then(|| self.place_on(cluster, &few, start)).flatten();
        alone.or_else(|| {
            let (nodes, free): (Vec<_>, Vec<_>) = open.unzip();
            let sum = free.into_iter().fold(Supply::default(), Supply::plus);
            (sum.meets(need) && nodes != few).then(|| self.place_on(cluster, &nodes, start))?
        })
    }

    fn earliest(&self, cluster: &mut Cluster, within: Span) -> Option<(Timestamp, Placement)> {
        let need = self.demand.need.totals(&self.demand.resources);
        let (mut sum, mut start, mut ends) = (Supply::default(), within.from, BinaryHeap::new());
        let next_end = |(position, spot): (usize, &Spot), after| {
            Some(Reverse((self.timeline.next_end(spot.index, after, self.heed)?, position)))
        };
        let Demand { eligible, required, .. } = self.demand;
        let named = required.iter().filter(|&&index| eligible.contains(index));
        let mut spots =
            Vec::from_iter(named.filter_map(|&it| self.spot_among_others(cluster, it, need)));
        let (named, mut counted) = (spots.len(), 0);
        let later = self.timeline.openings.for_gpus(self.demand.least_gpus());
        let is_wanted = |index| eligible.contains(index) && required.binary_search(&index).is_err();
        let mut later = later.filter(|&(_, index)| is_wanted(index)).peekable();
        let (mut misses, mut pause) = (0_u32, 0_u32);
        loop {
            while let Some((_, index)) = later.next_if(|&(at, _)| at <= start) {
                spots.extend(self.spot_among_others(cluster, index, need));
            }
            for (position, spot) in spots.iter_mut().enumerate().skip(counted) {
                self.recount(spot, start, &mut sum);
                ends.extend(next_end((position, spot), start));
            }
            counted = spots.len();
            let opening = self.applicant.closures.next_opening(start);
            let next = [ends.peek().map(|end| end.0.0), opening, later.peek().map(|it| it.0)];
            let next = next.into_iter().flatten().min();
            let next = next.filter(|&next| next < within.until);
            let may_fit = sum.meets(need) && spots[..named].iter().all(|it| it.free.nodes > 0);
            if may_fit && (pause == 0 || next.is_none()) {
                // Where it can, the job leaves the plans of those behind it as they are.
                let searches = [Self { heed: self.heed.with_those_behind(), ..*self }, *self];
                if let Some(found) =
                    searches.iter().find_map(|it| it.place(cluster, &spots, start, need))
                {
                    return Some((start, found));
                }
                let open = spots.iter_mut().filter(|spot| spot.free.nodes > 0);
                open.for_each(|spot| self.recount(spot, start, &mut sum));
                // The counts mislead a job that minds more than counts, so it is tried ever less often.
                misses += u32::from(sum.meets(need));
                pause = misses.saturating_mul(misses) / 256;
            } else {
                pause = pause.saturating_sub(may_fit.into());
            }
            start = next?;
            if opening == Some(start) {
                spots.iter_mut().for_each(|spot| self.recount(spot, start, &mut sum));
            }
            while let Some(&Reverse((_, position))) = ends.peek().filter(|end| end.0.0 <= start) {
                ends.pop();
                self.recount(&mut spots[position], start, &mut sum);
                ends.extend(next_end((position, &spots[position]), start));
            }
        }
    }

    /// Whether the node could take some of the job in a run that starts within the span.
    fn opens(&self, cluster: &Cluster, node: NodeIndex, within: Span) -> bool {
        let Some(spot) =
            self.demand.eligible.contains(node).then(|| self.spot(cluster, node)).flatten()
        else {
            return false;
        };
        let next = |&after: &Timestamp| self.timeline.next_end(node, after, self.heed);
        let starts = std::iter::successors(Some(within.from), next);
        starts.take_while(|&start| start < within.until).any(|it| self.free(&spot, it).nodes > 0)
    }
}

impl Timeline {
    /// The first slot that starts within the span.
    pub(super) fn earliest_slot(
        &self,
        cluster: &mut Cluster,
        group: &Group,
        mut within: Span,
        heed: Heed,
    ) -> Option<Slot> {
        let firsts = || group.iter().filter_map(|candidates| candidates.first());
        let licenses = Vec::from_iter(firsts().flat_map(|it| it.demand.resources.licenses.clone()));
        let limit = firsts().map(|candidate| candidate.applicant.shortest).max()?;
        for _ in 0..MAX_ROUNDS {
            within.from = self.licenses_from(cluster, &licenses, (within.from, limit), heed)?;
            if within.from >= within.until {
                return None;
            }
            let found =
                find_apart(cluster, group, |cluster, Candidate { applicant, .. }, demand| {
                    Search { timeline: self, applicant, demand, heed }.earliest(cluster, within)
                })?;
            let start = found.iter().map(|(_, start, _)| *start).max()?;
            if found.iter().all(|(_, own, _)| *own == start)
                && self.has_licenses(cluster, &licenses, Span::of(start, limit), heed)
            {
                let seat = |(candidate, _, placement): (&Candidate, _, Placement)| {
                    let limit = self.stretch(cluster, candidate, &placement, start, heed);
                    Seat { candidate: candidate.clone(), placement, limit }
                };
                return Some(Slot { start, seats: found.into_iter().map(seat).collect() });
            }
            within.from = start;
        }
        None
    }

    /// Whether what has left the nodes since that version could give the job a slot within the span.
    pub(super) fn has_opened(
        &self,
        cluster: &Cluster,
        group: &Group,
        (version, within): (u64, Span),
        heed: Heed,
    ) -> bool {
        self.freed_since(version).any(|node| {
            group.iter().flatten().any(|Candidate { applicant, demand, .. }| {
                Search { timeline: self, applicant, demand, heed }.opens(cluster, node, within)
            })
        })
    }
}
