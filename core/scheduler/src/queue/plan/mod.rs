//! Looking ahead: when and where a blocked job can start if the jobs ahead use all their time.
//!
//! The [`Timeline`] knows who holds what, and until when. A search finds the earliest [`Slot`] in
//! it, and the [`Schedule`] keeps that slot for its job from one pass to the next.

mod apart;
mod openings;
mod promises;
mod runs;
mod schedule;
mod search;
mod span;
mod timeline;

use std::sync::Arc;

use skerry_model::{Hostlist, JobId, TimeLimit, Timestamp};

use super::closure::Closures;
use crate::cluster::Tenant;
use crate::jobs::deadline::time_left;
use crate::placement::{Demand, Placement};
pub use apart::find_apart;
pub use runs::{ChangedRuns, Runs};
pub use schedule::{Schedule, Terms};
pub use span::{Span, UNKNOWN};
pub use timeline::{Heed, Timeline};

/// A job's planned start, as listings show it.
#[derive(Clone, Debug)]
pub struct Plan {
    /// None if it waits for a job without a time limit.
    pub start: Option<Timestamp>,
    pub nodes: Hostlist,
}

/// Who wants to run, and for how long.
#[derive(Clone)]
pub struct Applicant {
    pub job: JobId,
    pub tenant: Tenant,
    /// The limit that it asks for.
    pub longest: TimeLimit,
    /// The least that it accepts.
    pub shortest: TimeLimit,
    pub deadline: Option<Timestamp>,
    pub closures: Closures,
}

impl Applicant {
    pub fn longest_from(&self, start: Timestamp) -> TimeLimit {
        self.longest.min(time_left(self.deadline, start)).max(self.shortest)
    }

    /// The limit, brought as near to `most` as the job accepts.
    pub fn cut(&self, limit: TimeLimit, most: TimeLimit) -> TimeLimit {
        limit.min(most.max(self.shortest))
    }
}

/// One job in one partition.
#[derive(Clone)]
pub struct Candidate {
    pub applicant: Applicant,
    pub partition: String,
    pub demand: Arc<Demand>,
}

/// For each component of a job, its candidates in order of preference. Most jobs have one of one.
pub type Group = Vec<Vec<Candidate>>;

/// Where one component runs, and for how long.
#[derive(Clone)]
pub struct Seat {
    pub candidate: Candidate,
    pub placement: Placement,
    pub limit: TimeLimit,
}

/// A time at which all of a job's components can start.
#[derive(Clone)]
pub struct Slot {
    pub start: Timestamp,
    pub seats: Vec<Seat>,
}

pub fn nodes_of<'a>(seats: impl IntoIterator<Item = &'a Seat>) -> Hostlist {
    let shares = seats.into_iter().flat_map(|seat| &seat.placement);
    shares.map(|(_, share)| share.node.as_str()).collect()
}

impl Seat {
    pub fn cut(&mut self, most: TimeLimit) {
        self.limit = self.candidate.applicant.cut(self.limit, most);
    }
}

impl Slot {
    /// None if it comes after a job without a time limit.
    pub fn known_start(&self) -> Option<Timestamp> {
        Some(self.start).filter(|&start| start < UNKNOWN)
    }

    fn plans(&self) -> impl Iterator<Item = (JobId, Plan)> {
        self.seats.iter().map(|seat| {
            let plan = Plan { start: self.known_start(), nodes: nodes_of([seat]) };
            (seat.candidate.applicant.job, plan)
        })
    }
}
