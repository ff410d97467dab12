//! The counters that `sdiag` shows. They are kept in memory only.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use skerry_model::Uid;
use skerry_proto::v1;
use skerry_scheduler::JobCounts;

use crate::metrics::Recorder;
use crate::now;

/// Further users are counted only by call.
const MAX_CALLERS: usize = 4096;

pub struct Statistics {
    figures: Mutex<v1::Statistics>,
    /// For Prometheus.
    pub recorder: Recorder,
}

impl Default for Statistics {
    fn default() -> Self {
        let figures = Mutex::new(v1::Statistics { since: now().0, ..Default::default() });
        Self { figures, recorder: Recorder::default() }
    }
}

fn add(timing: &mut v1::Timing, took: Duration) {
    let took = took.as_micros().try_into().unwrap_or(u64::MAX);
    timing.count += 1;
    timing.total = timing.total.saturating_add(took);
    (timing.longest, timing.last) = (timing.longest.max(took), took);
}

impl Statistics {
    fn figures(&self) -> MutexGuard<'_, v1::Statistics> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self) -> v1::Statistics {
        self.figures().clone()
    }

    pub fn calls(&self) -> BTreeMap<String, v1::Timing> {
        self.figures().calls.iter().map(|(name, timing)| (name.clone(), *timing)).collect()
    }

    pub fn reset(&self) {
        let mut figures = self.figures();
        *figures = v1::Statistics {
            since: now().0,
            jobs_backfilled_since_start: figures.jobs_backfilled_since_start,
            jobs_pending: figures.jobs_pending,
            jobs_running: figures.jobs_running,
            ..Default::default()
        };
    }

    pub fn count_cycle(&self, jobs: JobCounts, took: Duration) {
        let mut figures = self.figures();
        add(figures.cycles.get_or_insert_default(), took);
        figures.jobs_submitted += jobs.submitted;
        figures.jobs_started += jobs.started;
        figures.jobs_completed += jobs.completed;
        figures.jobs_cancelled += jobs.cancelled;
        figures.jobs_failed += jobs.failed;
        figures.jobs_backfilled += jobs.backfilled;
        figures.jobs_backfilled_since_start += jobs.backfilled;
        (figures.jobs_pending, figures.jobs_running) = (jobs.pending, jobs.running);
    }

    pub fn count_commit(&self, took: Duration) {
        add(self.figures().commits.get_or_insert_default(), took);
        self.recorder.count_commit(took);
    }

    pub fn count_limited(&self, Uid(uid): Uid) {
        let limited = &mut self.figures().limited;
        if limited.len() < MAX_CALLERS || limited.contains_key(&uid) {
            *limited.entry(uid).or_default() += 1;
        }
    }

    /// Only calls that have passed the access table come here, so their names are few.
    pub fn count_call(&self, path: &str, caller: Option<Uid>, took: Duration) {
        let (mut figures, name) = (self.figures(), path.rsplit('/').next().unwrap_or(path));
        match figures.calls.get_mut(name) {
            Some(timing) => add(timing, took),
            None => add(figures.calls.entry(name.into()).or_default(), took),
        }
        if let Some(Uid(uid)) = caller
            && (figures.callers.len() < MAX_CALLERS || figures.callers.contains_key(&uid))
        {
            add(figures.callers.entry(uid).or_default(), took);
        }
    }
}
