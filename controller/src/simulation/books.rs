//! What the disk durably holds of jobs, read from each batch as it lands.

use std::collections::BTreeMap;

use skerry_model::{AttemptId, Job, JobId, JobState, NodeShare, Reason};
use skerry_proto::Wire;
use skerry_proto::store::v1::{JobRecord, NodeRecord};

use super::sights::Sight;
use super::world::World;
use crate::records::decode;
use crate::records::keys::{Table, job_of};

#[derive(Default)]
pub struct Books {
    pub live: BTreeMap<JobId, Job>,
    pub finished: BTreeMap<JobId, Job>,
    /// What each attempt was given, when it was first stored.
    pub grants: BTreeMap<AttemptId, Vec<NodeShare>>,
}

impl Books {
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.live.values().chain(self.finished.values())
    }
}

fn job_in(record: &[u8]) -> Job {
    Job::from_wire(decode::<JobRecord>(record).unwrap().job).unwrap()
}

fn sight_of(job: &Job, is_requeued: bool) -> Option<Sight> {
    let reason = job.ending.as_ref()?.reason;
    Some(match (job.state, is_requeued) {
        (JobState::Completed, false) => Sight::Completed,
        (JobState::Failed, false) => Sight::Failed,
        (JobState::Cancelled, false) => Sight::Cancelled,
        (JobState::Timeout, false) => Sight::TimedOut,
        (JobState::Preempted, false) => Sight::Preempted,
        (JobState::NodeFail, false) => Sight::NodeFailed,
        (JobState::Preempted, true) => Sight::RequeuedByPreemption,
        (JobState::NodeFail, true) => Sight::RequeuedForNode,
        (JobState::Requeued, true) if reason == Reason::None => Sight::RequeuedByUser,
        _ => return None,
    })
}

impl World {
    pub fn keep_books(&mut self) {
        let landed = std::mem::take(&mut self.disk.state().landed);
        for batch in landed {
            batch.iter().for_each(|(key, value)| self.enter(key, value.as_deref()));
            self.check_submissions();
            self.check_components();
        }
    }

    fn enter(&mut self, key: &[u8], value: Option<&[u8]>) {
        let is_in = |table: Table| key[0] == table as u8;
        match value {
            Some(record) if is_in(Table::Live) => {
                let job = job_in(record);
                let before = self.books.live.get(&job.id).map(|job| (job.attempt(), job.state));
                if before != Some((job.attempt(), job.state)) {
                    self.enter_state(&job);
                }
                self.books.live.insert(job.id, job);
            }
            Some(record) if is_in(Table::Finished) || is_in(Table::EarlierRun) => {
                let job = job_in(record);
                self.enter_state(&job);
                self.check_ending(&job);
                sight_of(&job, is_in(Table::EarlierRun)).into_iter().for_each(|it| self.saw(it));
                if is_in(Table::Finished) {
                    self.books.finished.insert(job.id, job);
                }
            }
            Some(record) if is_in(Table::Node) => {
                let node = decode::<NodeRecord>(record).unwrap().record.unwrap();
                let (name, down, drained) = (node.name, node.down, node.drained);
                self.note("store", format_args!("node {name}: down={down} drained={drained}"));
                if node.unresponsive {
                    self.saw(Sight::NodeTimedOut);
                }
            }
            None if is_in(Table::Live) => _ = self.books.live.remove(&job_of(key).unwrap()),
            None if is_in(Table::Finished) => _ = self.books.finished.remove(&job_of(key).unwrap()),
            _ => {}
        }
    }

    fn enter_state(&mut self, job: &Job) {
        let (attempt, name, state) = (job.attempt(), &job.spec.name, job.state);
        let nodes = job.run.as_ref().map(|run| format!(" on {}", run.nodes())).unwrap_or_default();
        self.note("store", format_args!("{attempt} ({name}) is {state}{nodes}"));
        if let Some(run) = &job.run {
            self.books.grants.entry(attempt).or_insert_with(|| run.shares.clone());
        }
    }
}
