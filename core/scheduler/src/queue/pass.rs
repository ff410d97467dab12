//! One pass down the queue, in order of rank: start what fits, and keep nodes for what does not.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::{Job, JobId, Timestamp};

use super::backfill::Gaps;
use super::blocked::{Blocked, Verdict};
use super::closure::Closures;
use super::entitled::Entitled;
use super::limited::HeldBack;
use super::plan::{Applicant, Candidate, Plan, Runs, Schedule, Seat};
use super::{LineId, Rank, ShapeId, Turn};
use crate::Scheduler;
use crate::cluster::Tenant;
use crate::placement::{Demand, Outlook, Placement};

/// Start estimates that no decision needs are worked out at most this often.
const ESTIMATE_INTERVAL: Duration = Duration::from_secs(1);

/// What the passes have found out about the jobs that they could not start.
#[derive(Default)]
pub struct Forecast {
    pub verdicts: Arc<BTreeMap<LineId, Verdict>>,
    pub plans: Arc<BTreeMap<JobId, Plan>>,
    pub survey: super::survey::Survey,
    pub(super) schedule: Schedule,
    pub(super) runs: Runs,
    /// Nobody reads estimates and explanations, so that only decisions make plans.
    pub(super) is_unread: bool,
    planned_at: Timestamp,
    is_outdated: bool,
    /// The cluster's supply and service versions at the last pass.
    versions: (u64, u64),
}

impl Forecast {
    pub fn refresh_at(&self) -> Option<Timestamp> {
        self.is_outdated.then(|| self.planned_at.plus(ESTIMATE_INTERVAL))
    }
}

#[derive(Default)]
pub(super) struct Pass {
    pub schedule: Schedule,
    pub verdicts: BTreeMap<LineId, Verdict>,
    pub blocked: Blocked,
    pub entitled: Entitled,
    pub gaps: Gaps,
    pub held_back: HeldBack,
    /// The lines for which no victims were found.
    pub hunted: BTreeSet<LineId>,
    /// Something has happened since the last pass, and not only time passed.
    pub has_news: bool,
    /// A trial changes nothing, and ends at the first job that would start.
    pub is_trial: bool,
    pub would_start: Option<Vec<Seat>>,
}

/// Who deserves a turn after one job has had its own.
#[derive(Clone, Copy)]
pub(super) enum Next {
    /// It has started. If it is an array, its next task.
    Again,
    /// The next in its line, and the other lines of its shape.
    Behind,
    OtherLines,
    /// Nobody of its shape.
    Nobody,
}

impl Scheduler {
    /// For a caller that shows no listings, such as a simulator: start estimates and explanations
    /// are left out, and plans are made only when a decision rests on them.
    pub fn skip_estimates(&mut self) {
        self.forecast.is_unread = true;
    }

    pub(crate) fn run_pass(&mut self) {
        self.forecast.is_outdated |=
            std::mem::take(&mut self.queue.has_grown) && !self.forecast.is_unread;
        let is_due = self.forecast.refresh_at().is_some_and(|at| at <= self.now);
        let is_stale = self.now >= self.forecast.planned_at.plus(ESTIMATE_INTERVAL);
        let versions = (self.cluster.supply_version, self.cluster.service_version);
        if self.queue.has_changed || versions != self.forecast.versions || is_due {
            let in_full = is_stale && !self.forecast.is_unread;
            self.pass_for_real(in_full);
            while self.queue.has_changed {
                self.pass_for_real(in_full);
            }
        }
    }

    /// With `in_full`, every job that is entitled to a booking has one afterwards.
    pub(super) fn pass_for_real(&mut self, in_full: bool) {
        let versions = (self.cluster.supply_version, self.cluster.service_version);
        let mut pass =
            Pass { schedule: std::mem::take(&mut self.forecast.schedule), ..Pass::default() };
        pass.has_news = self.queue.has_changed || versions != self.forecast.versions;
        let tally = self.jobs.limits.revision();
        self.walk(&mut pass, None);
        pass.schedule.retain(|job| pass.entitled.includes(job));
        if in_full && pass.entitled.has_unconfirmed() {
            self.forecast.planned_at = self.now;
            self.confirm_bookings(&mut pass);
        }
        if !self.forecast.is_unread {
            self.forecast.is_outdated = pass.entitled.has_unconfirmed();
            if let Some(plans) = pass.schedule.take_plans() {
                self.forecast.plans = Arc::new(plans);
            }
        }
        self.forecast.schedule = pass.schedule;
        self.forecast.verdicts = Arc::new(pass.verdicts);
        self.forecast.versions = versions;
        // A job that has started may have used up a limit of one that was booked before it.
        let is_overtaken = tally != self.jobs.limits.revision() && !pass.entitled.is_empty();
        (self.queue.has_changed, self.queue.has_grown) = (is_overtaken, false);
    }

    /// The pass as it would go now, as far as its first start or the turn of that rank.
    pub(super) fn pass_on_trial(&mut self, until: Option<Rank>) -> Pass {
        let mut pass = Pass { schedule: self.copy_schedule(), is_trial: true, ..Pass::default() };
        self.walk(&mut pass, until);
        pass
    }

    /// For working out what is not to be kept.
    pub(super) fn copy_schedule(&mut self) -> Schedule {
        let Forecast { runs, schedule, .. } = &mut self.forecast;
        runs.follow(&mut schedule.timeline, &mut self.jobs, &self.cluster);
        schedule.clone()
    }

    fn walk(&mut self, pass: &mut Pass, until: Option<Rank>) {
        pass.schedule.begin_round();
        let mut turns: BTreeSet<Turn> = self.queue.heads.clone();
        turns.extend(self.hunters());
        let is_reached = |turn: &Turn| until.is_none_or(|until| turn.rank < until);
        while pass.would_start.is_none()
            && let Some(turn) = turns.pop_first().filter(is_reached)
        {
            let own_line = match self.take_turn(pass, turn) {
                Next::Again => Some(Bound::Included(turn.rank)),
                Next::Behind => Some(Bound::Excluded(turn.rank)),
                Next::OtherLines => None,
                Next::Nobody => continue,
            };
            turns.extend(own_line.and_then(|from| self.queue.next_in_line(turn.line, from)));
            turns.extend(self.queue.next_line(turn));
        }
    }

    fn take_turn(&mut self, pass: &mut Pass, turn: Turn) -> Next {
        let id = turn.line.shape;
        // A job of several partitions may have started in another, and an array's throttle may have filled.
        let job = self.jobs.get(turn.rank.job()).cloned().filter(|_| self.queue.holds(turn));
        let Some(job) = job.filter(|job| !self.hold_back_if_throttled(job)) else {
            return Next::Behind;
        };
        if job.component.is_some() {
            if !pass.verdicts.contains_key(&turn.line) {
                self.take_turn_together(pass, &job, turn);
            }
            return Next::Nobody;
        }
        let Some(candidate) = self.candidate(&job, id) else { return Next::Nobody };

        if let Some(breach) = self.limit_in_the_way(&job, &candidate.partition, &candidate.demand) {
            return self.note_held_back(pass, (&job, turn), candidate, &breach);
        }
        let is_hopeless = pass.gaps.rules_out(id, &candidate.applicant);
        let best = (!is_hopeless).then(|| self.place_shape(id, &candidate.demand)).flatten();
        let fits = is_hopeless || best.is_some();
        let best =
            best.map(|best| self.place_in_reservation(&job, &candidate.demand).unwrap_or(best));
        match best.and_then(|best| self.seat_now(pass, (&job, id), &candidate, best)) {
            Some(Ok(seat)) => {
                self.seat(pass, vec![seat]);
                return Next::Again;
            }
            Some(Err(breach)) => {
                return self.note_held_back(pass, (&job, turn), candidate, &breach);
            }
            None => {}
        }
        if self.try_preempting(pass, (&job, turn.line), &candidate) {
            return Next::Again;
        }
        let Some(wait) = self.note_blocked(pass, &job, turn.line, &candidate) else {
            return Next::Nobody;
        };
        let next = self.entitle(pass, (&job, turn), wait, vec![vec![candidate]]);
        let (shape, depth) = (self.queue.shapes.get(&id), self.settings.policy.planning.depth);
        let goes_on =
            fits && shape.is_some_and(|it| pass.gaps.may_try_another(id, &it.limits, depth));
        if goes_on { Next::Behind } else { next }
    }

    /// The job as the shape's partition would run it.
    pub(super) fn candidate(&self, job: &Job, shape: ShapeId) -> Option<Candidate> {
        let shape = self.queue.shapes.get(&shape)?;
        let longest = self.time_limit_in(job, &shape.partition);
        let applicant = Applicant {
            job: job.id,
            tenant: Tenant::of(job),
            longest,
            shortest: job.spec.time_min.unwrap_or(longest).min(longest),
            deadline: job.spec.deadline,
            closures: Closures(self.closures_for(job)),
        };
        let (partition, demand) = (shape.partition.clone(), shape.demand.as_ref().ok()?.clone());
        Some(Candidate { applicant, partition, demand })
    }

    /// Where the shape fits now, whoever asks and for however long.
    fn place_shape(&mut self, id: ShapeId, demand: &Demand) -> Option<Placement> {
        let shape = self.queue.shapes.get_mut(&id)?;
        let version = self.cluster.supply_version;
        let may_fit =
            shape.unfit_at != Some(version) && self.cluster.has_licenses_for(&demand.resources);
        let placement =
            may_fit.then(|| demand.place_now(&mut self.cluster, &Outlook::default())).flatten();
        shape.unfit_at = placement.is_none().then_some(version);
        placement
    }

    /// Starts a job's components.
    pub(super) fn seat(&mut self, pass: &mut Pass, seats: Vec<Seat>) {
        if pass.is_trial {
            pass.would_start = Some(seats);
            return;
        }
        // The first goes last, since its launch tells of the others' nodes.
        for Seat { candidate, placement, limit } in seats.into_iter().rev() {
            let backfilled = pass.blocked.holds_up(&candidate);
            self.counts.backfilled += u64::from(backfilled);
            pass.schedule.redeem(candidate.applicant.job);
            pass.entitled.redeem(candidate.applicant.job);
            self.start(candidate.applicant.job, &candidate.partition, placement, limit, backfilled);
        }
    }
}
