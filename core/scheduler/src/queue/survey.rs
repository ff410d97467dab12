//! The reasons of lines that a limit would hold back, but that no pass reaches: a pass gives up on
//! a shape as soon as it does not fit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::Timestamp;

use super::{LineId, Verdict};
use crate::Scheduler;

/// So many lines are looked at in one batch, which then delays no launch by much.
const SLICE: usize = 512;
/// The pause after a slice, which keeps its cost a small part of the time however many lines wait.
const PAUSE_PER_LINE: Duration = Duration::from_micros(100);

/// No decision rests on it.
#[derive(Default)]
pub struct Survey {
    pub held_back: Arc<BTreeMap<LineId, Verdict>>,
    /// The revision of the limits' tally that it is true for.
    revision: u64,
    under_way: Option<Draft>,
    not_before: Timestamp,
}

struct Draft {
    held_back: BTreeMap<LineId, Verdict>,
    revision: u64,
    next: LineId,
}

impl Scheduler {
    /// None while it is up to date.
    pub(crate) fn next_survey(&self) -> Option<Timestamp> {
        let survey = &self.forecast.survey;
        let is_wanted = survey.revision != self.jobs.limits.revision() && !self.forecast.is_unread;
        is_wanted.then_some(survey.not_before)
    }

    pub(crate) fn survey_limits(&mut self) {
        if self.next_survey().is_none_or(|due| due > self.now) {
            return;
        }
        let (from, revision, mut held_back) = match self.forecast.survey.under_way.take() {
            Some(Draft { held_back, revision, next }) => (next, revision, held_back),
            None => (super::ShapeId(0).all_lines(), self.jobs.limits.revision(), BTreeMap::new()),
        };
        let queue = &self.queue;
        let lines = queue.lines.range(from..);
        let mut heads =
            lines.filter_map(|(&id, line)| Some((id, line.head(&queue.priorities)?.job())));
        let slice = Vec::from_iter(heads.by_ref().take(SLICE));
        let next = heads.next().map(|(line, _)| line);
        held_back.extend(slice.iter().filter_map(|&(line, head)| {
            let (job, shape) = (self.jobs.get(head)?, queue.shapes.get(&line.shape)?);
            let breach =
                self.limit_in_the_way(job, &shape.partition, shape.demand.as_ref().ok()?)?;
            Some((line, Verdict::explained(job.id, breach.reason(), breach.to_string())))
        }));
        let survey = &mut self.forecast.survey;
        survey.not_before = self.now.plus(PAUSE_PER_LINE * slice.len() as u32);
        match next {
            Some(next) => survey.under_way = Some(Draft { held_back, revision, next }),
            None => (survey.held_back, survey.revision) = (held_back.into(), revision),
        }
    }
}
