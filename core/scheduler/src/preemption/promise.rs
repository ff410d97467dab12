//! The preemptor's side: making a promise, and redeeming it or giving it up.

use std::sync::Arc;

use skerry_model::Reason;
use skerry_model::{AttemptId, Contact, Job, JobId, NodeShare, Preemption, Promise};

use super::rules::{Fate, Victim};
use super::victims::is_warned;
use crate::Scheduler;
use crate::cluster::NodeIndex;
use crate::jobs::{Standing, deadline::time_left};
use crate::placement::Placement;
use crate::queue::{Candidate, Seat, Span};

/// How many of its victims a waiting job's explanation names.
const NAMED: usize = 8;

impl Scheduler {
    /// Keeps the seat for the job or, of an array, for its first task that is ready, and sees to
    /// it that the victims go. False if the job is back in line all the same.
    pub(crate) fn promise(&mut self, seat: Seat, victims: &[&Victim]) -> bool {
        let Some(mut job) = self.take_next_run(seat.candidate.applicant.job) else { return false };
        let (by, at) = (job.id, self.now);
        let (mut leaving, mut lending, mut due) = (Vec::new(), Vec::new(), at);
        for (run, fate) in victims.iter().flat_map(|it| it.runs.iter().map(|run| (run, it.fate))) {
            if let Fate::Stops(mode, until) = fate {
                self.warn(run, Preemption { by, mode, at, until });
                due = due.max(until);
            }
            if fate == Fate::Lends { &mut lending } else { &mut leaving }.push(run.attempt());
        }
        let shares = seat.placement.into_iter().map(|(_, share)| share).collect();
        let (partition, limit) = (seat.candidate.partition, seat.limit);
        job.promise = Some(Box::new(Promise { partition, shares, limit, leaving, lending, due }));
        self.put(job);
        self.end_grace_times();
        self.tend_promise(by);
        self.jobs.get(by).is_some_and(|job| job.promise.is_some() || job.run.is_some())
    }

    /// A job with a promise is in no line.
    pub(crate) fn standing_by(job: &Job) -> Standing {
        let leaving = job.promise.as_ref().map_or(&[][..], |promise| &promise.leaving);
        let named = leaving.iter().take(NAMED).map(|run| run.job.to_string());
        let more = if leaving.len() > NAMED { " and more" } else { "" };
        let named = Vec::from_iter(named).join(", ");
        let explanation = format!("it has preempted, and starts after job(s) {named}{more}").into();
        Standing::Gated { reason: Reason::Resources, explanation }
    }

    /// Its victims that are still in their grace time then run on.
    pub(crate) fn forgo_promise(&mut self, job: &mut Job) {
        if job.promise.take().is_some() {
            self.to_review.extend(self.jobs.affected_by(job));
            self.queue.replan();
        }
    }

    fn run_of(&self, attempt: AttemptId) -> Option<&Arc<Job>> {
        self.jobs.get(attempt.job).filter(|job| job.attempt() == attempt && job.run.is_some())
    }

    /// Whether the run still has processes on any of the promised nodes.
    fn is_in_the_way(job: &Job, promise: &Promise) -> bool {
        let mut held = job.run.iter().flat_map(|run| &run.shares).filter(|share| !share.released);
        job.ending.is_none() || held.any(|it| promise.shares.iter().any(|own| own.node == it.node))
    }

    pub(super) fn tend_promise(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id).cloned() else { return };
        let Some(promise) = job.promise.as_deref() else { return };
        // A job that was to be suspended may have begun to end instead.
        let lending = promise.lending.iter().filter_map(|&attempt| self.run_of(attempt));
        let leaving = promise.leaving.iter().filter_map(|&attempt| self.run_of(attempt));
        let leaving = leaving.chain(lending.filter(|run| run.ending.is_some()));
        let staying = Vec::from_iter(leaving.filter(|run| Self::is_in_the_way(run, promise)));
        let is_going = |run: &&Arc<Job>| match &run.ending {
            Some(ending) => self.now < self.overdue_at(ending.at),
            None => is_warned(run),
        };
        let (is_clear, will_clear) = (staying.is_empty(), staying.iter().all(is_going));
        let seat = will_clear.then(|| self.promised_seat(&job, promise)).flatten();
        let Some(seat) = seat else { return self.give_up(id) };

        // After a restart of the controller, the agents are given time to come back.
        let nodes = || seat.placement.iter().map(|(index, _)| self.cluster.node(*index));
        let is_ready = is_clear && nodes().all(|node| node.takes_work());
        if is_ready || is_clear && nodes().any(|node| node.contact == Contact::Lost) {
            if !(is_ready && self.redeem(seat, &promise.lending)) {
                self.give_up(id);
            }
        } else if promise.due.plus(super::MARGIN) <= self.now
            && let Some(mut job) = self.take(id)
        {
            job.promise.iter_mut().for_each(|promise| promise.due = self.now);
            self.put(job);
        }
    }

    fn give_up(&mut self, id: JobId) {
        if let Some(mut job) = self.take(id) {
            self.forgo_promise(&mut job);
            self.put(job);
        }
    }

    /// None if the job or its nodes have changed so that it could not start there.
    fn promised_seat(&mut self, job: &Job, promise: &Promise) -> Option<Seat> {
        let standing = &self.jobs.entries.get(&job.id)?.standing;
        matches!(standing, Standing::Gated { reason: Reason::Resources, .. }).then_some(())?;
        let candidate =
            self.candidates(job).into_iter().find(|it| it.partition == promise.partition)?;
        let Candidate { applicant, demand, .. } = &candidate;
        let limit =
            promise.limit.min(applicant.longest).min(time_left(applicant.deadline, self.now));
        let serves = |share: &NodeShare| {
            let index = self.cluster.index_of(&share.node)?;
            let node = self.cluster.node(index);
            let is_usable = demand.eligible.contains(index)
                && !node.record.down
                && !node.record.drained
                && node.offers(share)
                && !applicant.closures.bar(index, Span::of(self.now, limit));
            is_usable.then(|| (index, share.clone()))
        };
        let placement = promise.shares.iter().map(serves).collect::<Option<Placement>>()?;
        let may_start = limit >= applicant.shortest && self.reservation_objection(job).is_none();
        may_start.then_some(Seat { candidate, placement, limit })
    }

    /// The last check that nothing gets two running owners, whatever has happened since the promise.
    fn is_vacant(&self, index: NodeIndex, share: &NodeShare, lenders: &[Arc<Job>]) -> bool {
        let node = self.cluster.node(index);
        let mut usage = node.usage.clone();
        let lent = lenders.iter().flat_map(|job| &job.run).flat_map(|run| &run.shares);
        lent.filter(|it| it.node == share.node && !it.released)
            .for_each(|it| usage.give_up_cores(&it.cores));
        let has_memory = usage.memory.plus(share.memory) <= node.memory(usage.fleet);
        let has_gres = share.gres.iter().all(|wanted| {
            let pool = node
                .config
                .gres
                .iter()
                .find(|it| (&it.name, &it.kind) == (&wanted.name, &wanted.kind));
            let used = usage.gres_used(&wanted.name, &wanted.kind);
            pool.is_some_and(|pool| used.saturating_add(wanted.amount()) <= pool.amount())
        });
        usage.cores.intersection(&share.cores).is_empty()
            && usage.gpus.intersection(share.gpu_set()).is_empty()
            && (has_memory || !self.settings.policy.track_memory)
            && has_gres
    }

    /// Starts a job that has a promise, on that seat. False if it cannot, and nothing has changed.
    pub(crate) fn redeem(&mut self, seat: Seat, lending: &[AttemptId]) -> bool {
        let Seat { candidate: Candidate { applicant, partition, demand }, placement, limit } = seat;
        let lenders = lending.iter().filter_map(|&attempt| self.run_of(attempt));
        let lenders = Vec::from_iter(lenders.filter(|job| job.state.is_active()).cloned());
        if !placement.iter().all(|(index, share)| self.is_vacant(*index, share, &lenders))
            || !self.cluster.has_licenses_for(&demand.resources)
        {
            return false;
        }
        let Some(job) = self.jobs.get(applicant.job).cloned() else { return false };
        let allowed =
            self.place_within_limits(&job, &partition, &demand, (placement, limit), |_, _| None);
        let Ok((placement, limit)) = allowed else { return false };
        lenders.iter().for_each(|lender| self.suspend_for(lender.id, applicant.job));
        self.start(applicant.job, &partition, placement, limit, false);
        true
    }
}
