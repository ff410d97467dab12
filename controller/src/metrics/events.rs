//! What has happened to jobs and hardware since the controller started.

use skerry_config::Private;

use super::Scrape;
use super::page::Page;
use super::recorder::{Recorded, no_waits};

pub fn add(page: &mut Page, scrape: &Scrape, recorded: &Recorded) {
    let sees = |kinds: [Private; 2]| kinds.into_iter().all(|kind| scrape.viewer.sees(kind));
    // `sdiag` tells everybody these three.
    page.counter("jobs_submitted", "Jobs and array tasks accepted", recorded.submitted);
    page.counter("jobs_started", "Runs started", recorded.started);
    let help = "Runs started while a job ahead of them waited";
    page.counter("jobs_backfilled", help, recorded.backfilled);
    // These sum up everybody's records, which `sacct` would not show.
    if sees([Private::Jobs, Private::Usage]) {
        add_runs(page, scrape, recorded);
    }
    if sees([Private::Nodes, Private::Events]) {
        let help = "New findings of the nodes' health checks";
        page.counters("health_findings", help, ["check", "verdict"], recorded.findings.rows());
    }
}

fn add_runs(page: &mut Page, scrape: &Scrape, recorded: &Recorded) {
    let help = "Jobs and array tasks that have left the queue, by their last state";
    page.counters("jobs_ended", help, ["state"], recorded.ended.rows());
    page.counter("jobs_requeued", "Runs after which the job was queued again", recorded.requeued);

    let mut waits = recorded.waits.clone();
    for partition in &scrape.cluster.partitions {
        waits.entry(partition.name.clone()).or_insert_with(no_waits);
    }
    page.histograms(
        "job_wait_seconds",
        "How long started runs had been eligible",
        ["partition"],
        waits.into_iter().map(|(partition, waits)| ([partition], waits)),
    );
    let help = "Sets of several GPUs on one node that were given to runs";
    page.counters("gpu_sets_placed", help, ["link", "fit"], recorded.gpu_sets.rows());
}
