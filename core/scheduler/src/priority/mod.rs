//! Multifactor priority. It is derived whenever it is needed, from what was worked out at the last
//! calculation, so a new calculation touches lines and never jobs.

mod scales;
mod shares;
mod views;

use std::sync::Arc;

use skerry_config::PriorityFlag;
use skerry_model::{FairShare, Job, Payer, PriorityParts, TimeLimit, Timestamp};

use crate::Scheduler;
use crate::usage::{Meters, association_of};
use scales::Scales;

/// Where no weight counts, a job starts from here, which leaves `--nice` room on either side.
const UNWEIGHTED: f64 = (1_u32 << 31) as f64;

/// The part of a job's priority that time leaves alone.
#[derive(Clone, Copy, Debug)]
pub enum Basis {
    Fixed(u32),
    Computed {
        points: f64,
        /// Of its association, among the fair-share standings.
        place: Option<usize>,
    },
}

#[derive(Default)]
pub struct Priorities {
    scales: Arc<Scales>,
    calculated: Timestamp,
    /// The usage as it was then.
    meters: Meters,
    standings: Vec<FairShare>,
}

impl Priorities {
    fn new(scales: Arc<Scales>, meters: &Meters, now: Timestamp) -> Self {
        let usage = |id| meters.billed(Payer::Association(id), now);
        let standings = scales.tree.standings(&scales.settings, usage);
        Self { scales, calculated: now, meters: meters.clone(), standings }
    }

    /// None if no factor that has weight changes with time.
    pub fn next_calculation(&self) -> Option<Timestamp> {
        let Scales { weights, settings, .. } = &*self.scales;
        let changes = weights.age > 0.0 || weights.fair_share > 0.0;
        changes.then(|| self.calculated.plus(settings.calculation_period))
    }

    /// When the job began to age. The same for all jobs where age has no weight.
    pub fn ageing_since(&self, job: &Job) -> Timestamp {
        if self.scales.weights.age == 0.0 {
            Timestamp(0)
        } else if self.scales.settings.has(PriorityFlag::AccrueAlways) {
            job.submitted
        } else {
            job.eligible.unwrap_or(Timestamp::NEVER)
        }
    }

    /// The job's time limit, if its priority depends on that.
    pub fn telling_limit(&self, job: &Job) -> Option<TimeLimit> {
        let Scales { weights, settings, .. } = &*self.scales;
        let tells = weights.size > 0.0 && settings.has(PriorityFlag::SmallRelativeToTime);
        job.spec.time_limit.filter(|_| tells)
    }

    fn age(&self, since: Timestamp) -> f64 {
        if self.scales.weights.age == 0.0 {
            return 0.0;
        }
        let waited = self.calculated.since(since).as_secs_f64();
        shares::part_of(waited, self.scales.settings.max_age.as_secs_f64()).min(1.0)
    }

    fn place(&self, job: &Job, partition: &str) -> Option<usize> {
        let Scales { weights, accounts, tree, .. } = &*self.scales;
        let association = || association_of(accounts, job, partition);
        tree.place_of((weights.fair_share > 0.0).then(association)??)
    }

    fn fair_share(&self, place: Option<usize>) -> f64 {
        place.and_then(|place| self.standings.get(place)?.factor).unwrap_or(0.0)
    }

    /// Each from 0 to 1, unless a `NO_NORMAL` flag says otherwise.
    pub fn factors(&self, job: &Job, partition: &str) -> PriorityParts {
        PriorityParts {
            age: self.age(self.ageing_since(job)),
            fair_share: self.fair_share(self.place(job, partition)),
            ..self.scales.steady_factors(job, partition)
        }
    }

    pub fn basis(&self, job: &Job, partition: &str) -> Basis {
        if let Some(priority) = job.fixed_priority {
            return Basis::Fixed(priority);
        }
        let points = match &*self.scales {
            Scales { is_weighted: false, .. } => UNWEIGHTED,
            scales => scales.steady_factors(job, partition).times(&scales.weights).sum(),
        };
        let points = points + f64::from(job.site_factor) - f64::from(job.spec.nice);
        Basis::Computed { points, place: self.place(job, partition) }
    }

    /// Never zero, which means held.
    pub fn priority(&self, basis: Basis, ageing_since: Timestamp) -> u32 {
        let weights = &self.scales.weights;
        match basis {
            Basis::Fixed(priority) => priority,
            Basis::Computed { points, place } => {
                let changing = weights.fair_share * self.fair_share(place)
                    + weights.age * self.age(ageing_since);
                // A sum that is whole on paper must not lose a point to rounding.
                ((points + changing + 1e-6) as u32).max(1)
            }
        }
    }

    /// Zero while held. A job that has started keeps the priority that it had then.
    pub fn of(&self, job: &Job, partition: &str) -> u32 {
        let is_frozen = job.fixed_priority.is_none()
            && (job.ending.is_some() || !self.scales.settings.has(PriorityFlag::CalculateRunning));
        match job.run.as_ref().and_then(|run| run.priority).filter(|_| is_frozen) {
            _ if job.hold.is_some() => 0,
            Some(at_start) => at_start,
            None => self.priority(self.basis(job, partition), self.ageing_since(job)),
        }
    }

    /// The highest that it has in any of its partitions.
    pub fn highest(&self, job: &Job) -> u32 {
        job.partitions().iter().map(|partition| self.of(job, partition)).max().unwrap_or(0)
    }

    /// What a job that starts now records. None where it can be worked out again at any time.
    pub fn to_record(&self, job: &Job, partition: &str) -> Option<u32> {
        self.scales.is_weighted.then(|| self.of(job, partition))
    }
}

impl Scheduler {
    /// Works priorities out anew if what they rest on has changed, or their period is over.
    pub(crate) fn refresh_priorities(&mut self) {
        let scales = if self.queue.are_priorities_outdated() {
            Arc::new(Scales::new(&self.settings.priority, &self.accounts, &self.cluster))
        } else if self.priorities.next_calculation().is_some_and(|at| at <= self.now) {
            self.priorities.scales.clone()
        } else {
            return;
        };
        self.priorities = Arc::new(Priorities::new(scales, &self.usage.meters, self.now));
        self.queue.rank_by(self.priorities.clone());
    }

    /// While nothing waits, the next event is soon enough.
    pub(crate) fn priorities_due_at(&self) -> Option<Timestamp> {
        let any_waits = self.jobs.entries.len() > self.jobs.by_deadline.len();
        self.priorities.next_calculation().filter(|_| any_waits)
    }
}
