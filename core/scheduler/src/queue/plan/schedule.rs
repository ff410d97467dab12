//! The bookings of the first blocked jobs, which last from one pass to the next.
//!
//! Each pass is a *round*, in which bookings are confirmed in order of rank. A job may start, or be
//! booked, only where it leaves every booking confirmed before it whole. And a booking that is whole
//! is given up only for an earlier one. So only a job of higher rank, or a change to the nodes or to
//! a running job, can put off a planned start.

use std::collections::BTreeMap;
use std::time::Duration;

use skerry_model::{JobId, Timestamp};

use super::span::Holder;
use super::{Candidate, Group, Heed, Plan, Seat, Slot, Span, Timeline};
use crate::cluster::Cluster;
use crate::jobs::JobTable;
use crate::limits::{Onset, Projection, parts_of};
use crate::placement::Placement;

/// So many times, a search that a limit puts off goes on from the very next end of a job.
const SINGLE_STEPS: u32 = 4;

#[derive(Clone)]
pub struct Booking {
    pub slot: Slot,
    /// None if it starts beyond the window, so that nothing is kept for it.
    claim: Option<Holder>,
    round: u64,
    /// How many bookings were confirmed before it in that round.
    position: u32,
    /// The versions of the timeline and of the nodes in service at which it could start no sooner.
    searched: (u64, u64),
    /// A limit kept it from an earlier slot, and may stop doing so without any change to its nodes.
    is_put_off: bool,
}

impl Booking {
    pub fn is_kept(&self) -> bool {
        self.claim.is_some()
    }
}

/// When a job may be booked.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub not_before: Timestamp,
    /// Nothing is kept for a start that is further off than this.
    pub window: Option<Duration>,
    /// No job starts before one ahead of it that could use the same nodes.
    pub in_order: bool,
    /// The jobs, if their limits are to be planned too.
    pub limits: Option<&'a JobTable>,
}

impl Terms<'_> {
    /// Under strict FIFO nothing is kept, and so limits are not planned.
    pub fn under_limits_of(self, jobs: &JobTable) -> Terms<'_> {
        let Self { not_before, window, in_order, .. } = self;
        Terms { not_before, window, in_order, limits: Some(jobs).filter(|_| !in_order) }
    }
}

#[derive(Clone, Default)]
pub struct Schedule {
    pub timeline: Timeline,
    /// Under a job's first component. An array has one for each of its next tasks.
    bookings: BTreeMap<JobId, Vec<Booking>>,
    round: u64,
    confirmed: u32,
    next_booking: u64,
    /// Since the plans were last taken.
    has_changed: bool,
}

/// Whether the nodes are still the ones that the placement was made for.
fn still_serves(cluster: &Cluster, candidate: &Candidate, placement: &Placement) -> bool {
    placement.iter().all(|(index, share)| {
        let node = cluster.nodes.get(*index).filter(|_| candidate.demand.eligible.contains(*index));
        node.is_some_and(|node| {
            node.is_in_service() && node.name() == share.node && node.offers(share)
        })
    })
}

impl Schedule {
    pub fn is_empty(&self) -> bool {
        self.bookings.is_empty()
    }

    /// From now on, every booking counts as one of a job behind until it is confirmed.
    pub fn begin_round(&mut self) {
        (self.round, self.confirmed) = (self.round + 1, 0);
    }

    /// For a job that is to start now: it respects the jobs ahead.
    pub fn heed(&self, job: JobId) -> Heed {
        Heed { round: self.round, job, own: false, behind: false }
    }

    /// An array has one for each of its next tasks, in order.
    pub fn bookings_of(&self, job: JobId) -> &[Booking] {
        self.bookings.get(&job).map_or(&[], Vec::as_slice)
    }

    /// The jobs for which something is kept.
    pub fn booked_jobs(&self) -> impl Iterator<Item = JobId> {
        let kept = self.bookings.iter().filter(|(_, own)| own.iter().any(Booking::is_kept));
        kept.map(|(job, _)| *job)
    }

    /// The limits beside the bookings that have been confirmed in this round, but for one job's.
    pub fn projection<'a>(
        &'a self,
        jobs: &'a JobTable,
        cluster: &'a Cluster,
        but: Option<JobId>,
    ) -> Projection<'a, impl Iterator<Item = &'a Slot> + Clone> {
        let others = self.bookings.iter().filter(move |(job, _)| Some(**job) != but);
        let ahead =
            others.flat_map(|(_, own)| own).filter(|it| it.round == self.round && it.is_kept());
        Projection { jobs, cluster, booked: ahead.map(|booking| &booking.slot) }
    }

    /// Where the job has been booked, if the time for that has come and it still asks for the same.
    pub fn due(
        &self,
        cluster: &Cluster,
        candidate: &Candidate,
        now: Timestamp,
    ) -> Option<&Placement> {
        let slot = &self.bookings_of(candidate.applicant.job).first()?.slot;
        let seat = slot.seats.first().filter(|_| slot.start <= now)?;
        let suits = seat.candidate.demand.resources == candidate.demand.resources
            && still_serves(cluster, candidate, &seat.placement);
        suits.then_some(&seat.placement)
    }

    /// Books so many runs of a job, behind all that have been confirmed in this round.
    pub fn confirm(&mut self, cluster: &mut Cluster, group: &Group, runs: u32, terms: Terms) {
        let Some(job) = group.iter().flatten().next().map(|first| first.applicant.job) else {
            return;
        };
        let mut old = self.bookings.remove(&job).unwrap_or_default().into_iter();
        let heed = Heed { own: true, ..self.heed(job) };
        let from = terms.not_before.max(if terms.in_order {
            self.last_start_among(group)
        } else {
            Timestamp(0)
        });
        let terms = Terms { not_before: from, ..terms };
        for _ in 0..runs {
            let Some(booking) = self.renew(cluster, group, old.next(), terms, heed) else { break };
            self.bookings.entry(job).or_default().push(booking);
        }
        old.for_each(|booking| self.release(&booking));
    }

    fn last_start_among(&self, group: &Group) -> Timestamp {
        let competes = |seat: &Seat| {
            let nodes = &seat.candidate.demand.eligible;
            group.iter().flatten().any(|it| !it.demand.eligible.is_disjoint(nodes))
        };
        let ahead = self.bookings.values().flatten().filter(|booking| booking.round == self.round);
        let slots = ahead.map(|booking| &booking.slot).filter(|it| it.seats.iter().any(competes));
        slots.map(|slot| slot.start).max().unwrap_or_default()
    }

    fn renew(
        &mut self,
        cluster: &mut Cluster,
        group: &Group,
        old: Option<Booking>,
        terms: Terms,
        heed: Heed,
    ) -> Option<Booking> {
        let from = terms.not_before;
        let is_within_limits = |Booking { slot, .. }: &&Booking| {
            terms.limits.is_none_or(|jobs| {
                let onset = Onset::Planned(slot.start.max(from));
                self.projection(jobs, cluster, None).check(parts_of(&slot.seats), onset).is_ok()
            })
        };
        let whole = old
            .as_ref()
            .filter(is_within_limits)
            .and_then(|old| Some((old, self.as_it_stands(cluster, group, old, from, heed)?)));
        let until = whole.as_ref().map_or(Timestamp::NEVER, |(old, _)| old.slot.start.max(from));
        let within = Span { from, until };
        let may_gain = |old| {
            from < until && (terms.in_order || self.may_gain(cluster, group, old, within, heed))
        };
        let is_worth_a_search = whole.as_ref().is_none_or(|(old, _)| may_gain(old));
        let (sooner, is_put_off) = match is_worth_a_search {
            true => self.search(cluster, group, within, terms.limits, heed),
            false => (None, false),
        };

        let mut booking = match (sooner, whole.map(|(_, seats)| seats), old) {
            (None, Some(seats), Some(old)) => self.carry_over(old, until, seats),
            (sooner, _, old) => {
                old.inspect(|old| self.release(old));
                let slot = sooner?;
                let is_near = terms.window.is_none_or(|window| slot.start <= from.plus(window));
                self.book(slot, is_near)
            }
        };
        (booking.round, booking.position) = (self.round, self.confirmed);
        booking.searched = (self.timeline.version(), cluster.service_version);
        booking.is_put_off = is_put_off;
        self.confirmed += 1;
        Some(booking)
    }

    /// An early slot that the limits allow, and whether they forbade an earlier one. After the
    /// first few tries the strides double, so that there are few however many jobs share a limit.
    fn search(
        &self,
        cluster: &mut Cluster,
        group: &Group,
        mut within: Span,
        limits: Option<&JobTable>,
        heed: Heed,
    ) -> (Option<Slot>, bool) {
        let mut tries = 0_u32;
        while let Some(mut slot) = self.timeline.earliest_slot(cluster, group, within, heed) {
            let Some(jobs) = limits else { return (Some(slot), false) };
            let passed_over = 2_usize.saturating_pow(tries.saturating_sub(SINGLE_STEPS)) - 1;
            let verdict = {
                let projection = self.projection(jobs, cluster, None);
                let longest = projection.longest(parts_of(&slot.seats), Onset::Planned(slot.start));
                longest.map_err(|clash| projection.relief(&clash, passed_over))
            };
            match verdict {
                Ok(most) => {
                    slot.seats.iter_mut().for_each(|seat| seat.cut(most));
                    return (Some(slot), tries > 0);
                }
                Err(Some(relief)) if relief < within.until => within.from = relief,
                Err(_) => return (None, true),
            }
            tries += 1;
        }
        (None, tries > 0)
    }

    /// If the booking is whole, and still suits the job: the job's candidate for each of its seats.
    fn as_it_stands<'g>(
        &self,
        cluster: &Cluster,
        group: &'g Group,
        booking: &Booking,
        from: Timestamp,
        heed: Heed,
    ) -> Option<Vec<&'g Candidate>> {
        let Slot { start, seats } = &booking.slot;
        let start = from.max(*start);
        let candidate_for = |(seat, candidates): (&Seat, &'g Vec<Candidate>)| {
            let now = candidates.iter().find(|it| it.partition == seat.candidate.partition)?;
            let run =
                Span::of(start, now.applicant.shortest.max(seat.limit.min(now.applicant.longest)));
            let is_whole = now.demand.resources == seat.candidate.demand.resources
                && still_serves(cluster, now, &seat.placement)
                && self.timeline.is_clear(cluster, now, &seat.placement, run, heed);
            is_whole.then_some(now)
        };
        booking.claim.and(seats.iter().zip(group).map(candidate_for).collect())
    }

    /// Whether anything has happened that could give a whole booking an earlier slot.
    fn may_gain(
        &self,
        cluster: &Cluster,
        group: &Group,
        old: &Booking,
        within: Span,
        heed: Heed,
    ) -> bool {
        let has_overtaken =
            |other: &Booking| other.round != self.round && other.position < old.position;
        // Licenses and closures change without anything leaving a node, and so may its choices.
        let minds_more = |(seat, candidates): (&Seat, &Vec<Candidate>)| match candidates.as_slice()
        {
            [Candidate { applicant, demand, .. }] => {
                !demand.resources.licenses.is_empty()
                    || applicant.closures != seat.candidate.applicant.closures
                    || applicant.shortest != seat.candidate.applicant.shortest
                    || !std::sync::Arc::ptr_eq(demand, &seat.candidate.demand)
            }
            _ => true,
        };
        old.is_put_off
            || old.searched.1 != cluster.service_version
            || old.slot.seats.iter().zip(group).any(minds_more)
            || self.bookings.values().flatten().any(has_overtaken)
            || self.timeline.has_opened(cluster, group, (old.searched.0, within), heed)
    }

    /// Keeps a whole booking. Its start moves only if it has passed, while a job overran its time.
    fn carry_over(
        &mut self,
        mut booking: Booking,
        start: Timestamp,
        candidates: Vec<&Candidate>,
    ) -> Booking {
        let mut has_moved = std::mem::replace(&mut booking.slot.start, start) != start;
        for (seat, candidate) in booking.slot.seats.iter_mut().zip(candidates) {
            let limit =
                candidate.applicant.shortest.max(seat.limit.min(candidate.applicant.longest));
            has_moved |= limit != seat.limit;
            seat.limit = limit;
            seat.candidate.demand = candidate.demand.clone();
            seat.candidate.applicant.clone_from(&candidate.applicant);
        }
        match booking.claim {
            Some(old @ Holder::Claim { booking: id, .. }) if !has_moved => {
                let new = Holder::Claim { booking: id, round: self.round };
                booking.slot.seats.iter().for_each(|seat| self.timeline.restamp(old, new, seat));
                Booking { claim: Some(new), ..booking }
            }
            _ => {
                self.release(&booking);
                self.book(booking.slot, true)
            }
        }
    }

    fn book(&mut self, slot: Slot, is_kept: bool) -> Booking {
        (self.next_booking, self.has_changed) = (self.next_booking + 1, true);
        let claim =
            is_kept.then_some(Holder::Claim { booking: self.next_booking, round: self.round });
        if let Some((claim, first)) = claim.zip(slot.seats.first()) {
            let job = first.candidate.applicant.job;
            slot.seats
                .iter()
                .for_each(|seat| self.timeline.add_claim(claim, job, slot.start, seat));
        }
        Booking { slot, claim, round: self.round, position: 0, searched: (0, 0), is_put_off: false }
    }

    fn release(&mut self, booking: &Booking) {
        self.has_changed = true;
        if let Some(claim) = booking.claim {
            booking.slot.seats.iter().for_each(|seat| self.timeline.remove_claim(claim, seat));
        }
    }

    /// The job, or the next task of the array, has started.
    pub fn redeem(&mut self, job: JobId) {
        let bookings = self.bookings.get_mut(&job).filter(|bookings| !bookings.is_empty());
        if let Some(booking) = bookings.map(|bookings| bookings.remove(0)) {
            self.release(&booking);
        }
    }

    pub fn retain(&mut self, is_entitled: impl Fn(JobId) -> bool) {
        let lapsed = Vec::from_iter(self.bookings.extract_if(.., |&job, _| !is_entitled(job)));
        lapsed.iter().flat_map(|(_, bookings)| bookings).for_each(|booking| self.release(booking));
    }

    /// None if they are what they were when last taken.
    pub fn take_plans(&mut self) -> Option<BTreeMap<JobId, Plan>> {
        let firsts = self.bookings.values().filter_map(|bookings| bookings.first());
        std::mem::take(&mut self.has_changed)
            .then(|| firsts.flat_map(|it| it.slot.plans()).collect())
    }
}
