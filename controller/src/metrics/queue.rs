//! The live jobs, in one walk.

use std::collections::BTreeMap;
use std::time::Duration;

use skerry_model::{Job, JobState, PartitionState, Reason, Resources, TaskSet, Timestamp};
use skerry_scheduler::least_totals;

use super::Scrape;
use super::page::{Page, Tally};
use super::placement::Placements;

/// An array's waiting record stands for all of its tasks.
pub fn tasks_of(job: &Job) -> u64 {
    job.array.as_ref().and_then(|array| array.waiting()).map_or(1, TaskSet::len).into()
}

/// When its hold, its dependencies and its begin time were last out of the way.
pub fn waiting_since(job: &Job) -> Option<Timestamp> {
    job.eligible.map(|eligible| job.spec.begin.map_or(eligible, |begin| begin.max(eligible)))
}

/// The job waits because its owner or an administrator wants it to.
fn is_deliberate(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        BeginTime
            | Dependency
            | DependencyNeverSatisfied
            | JobArrayTaskLimit
            | JobHeldAdmin
            | JobHeldUser
            | LaunchFailedHeld
            | Reservation
            | ReservationDeleted
    )
}

#[derive(Default)]
struct PartitionQueue {
    by_state: BTreeMap<JobState, u64>,
    by_reason: BTreeMap<Reason, u64>,
    wanted_gpus: u64,
    longest_wait: Duration,
}

/// Neighbours in the queue mostly ask for the same, so the last answer is kept.
#[derive(Default)]
struct GpuCounter<'a>(Option<(&'a Resources, u32)>);

impl<'a> GpuCounter<'a> {
    fn count(&mut self, resources: &'a Resources) -> u32 {
        let known = self.0.filter(|(last, _)| *last == resources).map(|(_, gpus)| gpus);
        let gpus = known.unwrap_or_else(|| least_totals(resources).map_or(0, |it| it.gpus));
        self.0 = Some((resources, gpus));
        gpus
    }
}

pub fn add(page: &mut Page, scrape: &Scrape) {
    let partitions = &scrape.cluster.partitions;
    let mut queues = BTreeMap::from_iter(
        partitions.iter().map(|partition| (partition.name.as_str(), PartitionQueue::default())),
    );
    let (mut placements, mut gpus) = (Placements::new(scrape), GpuCounter::default());
    let jobs = scrape.view.snapshot.jobs_with_reasons();
    for (job, reason) in jobs.filter(|(job, _)| scrape.viewer.sees_job(job)) {
        // A job that waits in several partitions counts once, so that sums are right.
        let queue = queues.entry(job.partitions().first().map_or("", String::as_str)).or_default();
        let tasks = tasks_of(job);
        *queue.by_state.entry(job.state).or_default() += tasks;
        if job.state == JobState::Running {
            placements.count(job);
        }
        let Some(reason) = reason else { continue };
        *queue.by_reason.entry(reason).or_default() += tasks;
        if let Some(since) = waiting_since(job).filter(|_| !is_deliberate(reason)) {
            let wanted = tasks.saturating_mul(gpus.count(&job.spec.resources).into());
            queue.wanted_gpus = queue.wanted_gpus.saturating_add(wanted);
            queue.longest_wait = queue.longest_wait.max(scrape.now.since(since));
        }
    }
    add_queues(page, &queues);
    page.gauges(
        "partition_up",
        "1 if the partition takes and starts jobs",
        ["partition"],
        partitions.iter().map(|it| ([&it.name], (it.state == PartitionState::Up).into())),
    );
    let mut licenses = Tally::default();
    for license in &scrape.cluster.licenses {
        licenses.add([&license.name, "allocated"], license.used);
        licenses.add([&license.name, "idle"], license.total.saturating_sub(license.used));
    }
    page.gauges("licenses", "Licenses", ["license", "state"], licenses.rows());
    placements.add_to(page);
}

fn add_queues(page: &mut Page, queues: &BTreeMap<&str, PartitionQueue>) {
    let (mut by_state, mut by_reason) = (Tally::default(), Tally::default());
    for (&partition, queue) in queues {
        for state in JobState::ALL.iter().filter(|state| !state.is_finished()) {
            by_state.add([partition, state.word()], *queue.by_state.get(state).unwrap_or(&0));
        }
        for (reason, &count) in &queue.by_reason {
            by_reason.add([partition, reason.word()], count);
        }
    }
    page.gauges("jobs", "Live jobs and array tasks", ["partition", "state"], by_state.rows());
    let help = "Waiting jobs and array tasks, by the reason that squeue shows";
    page.gauges("pending_jobs", help, ["partition", "reason"], by_reason.rows());
    page.gauges(
        "pending_gpus",
        "GPUs that eligible waiting jobs ask for",
        ["partition"],
        queues.iter().map(|(partition, queue)| ([partition], queue.wanted_gpus as f64)),
    );
    page.gauges(
        "longest_wait_seconds",
        "The longest that a waiting job has been eligible",
        ["partition"],
        queues.iter().map(|(partition, queue)| ([partition], queue.longest_wait.as_secs_f64())),
    );
}
