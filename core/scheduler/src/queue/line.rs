//! A line: the waiting jobs that are alike in all but how long they have waited.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use skerry_model::{Job, JobId, TimeLimit, Timestamp};

use super::ShapeId;
use crate::priority::{Basis, Priorities};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineId {
    pub shape: ShapeId,
    pub(super) number: u64,
}

impl ShapeId {
    /// Stands for every line of the shape of which nothing more is known.
    pub fn all_lines(self) -> LineId {
        LineId { shape: self, number: 0 }
    }
}

/// A job's place in its line, which stays the same while it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    ageing_since: Timestamp,
    submitted: JobId,
    task: u32,
    job: JobId,
}

impl Place {
    pub fn of(job: &Job, priorities: &Priorities) -> Self {
        Self {
            ageing_since: priorities.ageing_since(job),
            submitted: job.submitted_id(),
            task: job.task().unwrap_or(u32::MAX),
            job: job.id,
        }
    }
}

/// A job's place in the whole queue. Less goes first. It holds until priorities are next worked
/// out, which is never during a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_reserved: Reverse<bool>,
    tier: Reverse<u16>,
    priority: Reverse<u32>,
    pub(super) place: Place,
}

impl Rank {
    pub fn priority(self) -> u32 {
        self.priority.0
    }

    pub fn job(self) -> JobId {
        self.place.job
    }
}

/// A job that stands for all whose priority and limits follow from the same things as its own.
#[derive(Clone)]
pub(super) struct Kin {
    pub job: Arc<Job>,
    /// Its time limit, where priorities depend on that.
    pub limit: Option<TimeLimit>,
}

impl Kin {
    fn key(&self) -> impl Ord + '_ {
        let (job, spec) = (&self.job, &self.job.spec);
        let charged_to = (job.owner.uid, &spec.account, &spec.qos);
        (charged_to, &spec.reservation, spec.nice, job.site_factor, job.fixed_priority, self.limit)
    }
}

impl Ord for Kin {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Kin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Kin {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Kin {}

pub(super) struct Line {
    /// Its jobs name a reservation, whose time nobody else may make them miss.
    pub is_reserved: bool,
    pub tier: u16,
    pub basis: Basis,
    pub places: BTreeSet<Place>,
}

impl Line {
    pub fn first_from(&self, from: Bound<Place>, priorities: &Priorities) -> Option<Rank> {
        let place = *self.places.range((from, Bound::Unbounded)).next()?;
        let priority = Reverse(priorities.priority(self.basis, place.ageing_since));
        Some(Rank {
            is_reserved: Reverse(self.is_reserved),
            tier: Reverse(self.tier),
            priority,
            place,
        })
    }

    pub fn head(&self, priorities: &Priorities) -> Option<Rank> {
        self.first_from(Bound::Unbounded, priorities)
    }
}
