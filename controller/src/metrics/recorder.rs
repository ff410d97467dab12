//! What the writer counts as it goes. It is kept in memory only, and `sdiag --reset` leaves it alone.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::histogram::Histogram;
use skerry_model::{Check, Happening, Job, JobState, Verdict};
use skerry_scheduler::{Change, JobCounts};

use super::page::Tally;
use super::placement::{gpu_set_labels, no_gpu_sets};
use super::queue::{tasks_of, waiting_since};
use crate::lock;

/// In seconds.
const LATENCY_BOUNDS: [f64; 16] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0,
];
/// In seconds, up to a week.
const WAIT_BOUNDS: [u32; 12] =
    [1, 10, 60, 300, 900, 1800, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400];

/// A scrape holds the lock only to copy the figures, whose size does not grow with jobs or nodes.
pub struct Recorder(Mutex<Recorded>);

#[derive(Clone)]
pub struct Recorded {
    pub cycles: Histogram,
    pub commits: Histogram,
    pub stalls: u64,
    pub is_stalled: bool,
    /// As of the latest round.
    pub free_bytes: Option<u64>,
    pub submitted: u64,
    pub started: u64,
    pub backfilled: u64,
    pub requeued: u64,
    pub ended: Tally<'static, 1>,
    /// By partition.
    pub waits: BTreeMap<String, Histogram>,
    pub gpu_sets: Tally<'static, 2>,
    pub findings: Tally<'static, 2>,
}

pub fn no_waits() -> Histogram {
    Histogram::new(WAIT_BOUNDS.map(f64::from))
}

impl Default for Recorder {
    fn default() -> Self {
        let ends = JobState::ALL.iter().filter(|it| it.is_finished() && **it != JobState::Requeued);
        let with_verdicts =
            |check: &'static Check| Verdict::ALL.iter().map(|it| [check.word(), it.word()]);
        Self(Mutex::new(Recorded {
            cycles: Histogram::new(LATENCY_BOUNDS),
            commits: Histogram::new(LATENCY_BOUNDS),
            stalls: 0,
            is_stalled: false,
            free_bytes: None,
            submitted: 0,
            started: 0,
            backfilled: 0,
            requeued: 0,
            ended: Tally::zeros(ends.map(|state| [state.word()])),
            waits: BTreeMap::new(),
            gpu_sets: no_gpu_sets(),
            findings: Tally::zeros(Check::ALL.iter().flat_map(with_verdicts)),
        }))
    }
}

impl Recorder {
    pub(super) fn read(&self) -> Recorded {
        lock(&self.0).clone()
    }

    pub fn count_commit(&self, took: Duration) {
        lock(&self.0).commits.observe(took.as_secs_f64());
    }

    pub fn note_free_bytes(&self, free: u64) {
        lock(&self.0).free_bytes = Some(free);
    }

    pub fn note_stall(&self, is_stalled: bool) {
        let mut recorded = lock(&self.0);
        recorded.stalls += u64::from(is_stalled);
        recorded.is_stalled = is_stalled;
    }

    /// For a batch that is stored, so that nothing is counted that a failed commit takes back.
    pub fn count_batch(
        &self,
        took: Duration,
        counts: JobCounts,
        started: &[Arc<Job>],
        changes: &[Change],
    ) {
        let mut recorded = lock(&self.0);
        recorded.cycles.observe(took.as_secs_f64());
        recorded.submitted += counts.submitted;
        recorded.started += counts.started;
        recorded.backfilled += counts.backfilled;
        started.iter().for_each(|job| recorded.count_start(job));
        changes.iter().for_each(|change| recorded.count_change(change));
    }
}

impl Recorded {
    fn count_start(&mut self, job: &Job) {
        let Some(run) = &job.run else { return };
        let wait = waiting_since(job).map_or(0.0, |since| run.started.since(since).as_secs_f64());
        match self.waits.get(&run.partition) {
            Some(waits) => waits.observe(wait),
            None => self.waits.entry(run.partition.clone()).or_insert_with(no_waits).observe(wait),
        }
        run.shares.iter().filter_map(gpu_set_labels).for_each(|set| self.gpu_sets.add(set, 1_u8));
    }

    fn count_change(&mut self, change: &Change) {
        match change {
            Change::Finished(job) => self.ended.add([job.state.word()], tasks_of(job)),
            Change::EarlierRun(_) => self.requeued += 1,
            Change::Health { entry, .. } if is_new_finding(entry.happening) => {
                self.findings.add([entry.finding.check.word(), entry.finding.verdict.word()], 1_u8);
            }
            _ => {}
        }
    }
}

fn is_new_finding(happening: Happening) -> bool {
    matches!(happening, Happening::Noted | Happening::Withheld | Happening::KeptOut)
}
