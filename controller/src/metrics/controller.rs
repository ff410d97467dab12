//! The controller's own work.

use std::time::Duration;

use skerry_model::Timestamp;
use skerry_proto::v1::{ControllerState, ControllerStatus};

use super::page::Page;
use super::recorder::Recorded;
use crate::statistics::Statistics;

pub struct Process {
    pub started: Timestamp,
    /// Commands that wait for the writer.
    pub backlog: usize,
    pub roster: Vec<ControllerStatus>,
}

fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

pub fn add(
    page: &mut Page,
    cluster: &str,
    process: &Process,
    statistics: &Statistics,
    recorded: &Recorded,
) {
    let build = [([cluster, env!("CARGO_PKG_VERSION")], 1.0)];
    page.gauges("controller_info", "Always 1", ["cluster_name", "version"], build);
    let started = process.started.seconds() as f64;
    page.gauge("controller_start_time_seconds", "When the controller started", started);
    if let Some(bytes) = resident_bytes() {
        page.gauge("controller_resident_bytes", "The controller's resident memory", bytes);
    }

    let standbys = process.roster.iter().filter(|it| it.state() != ControllerState::Leader);
    let is_ready =
        |it: &&ControllerStatus| it.state() == ControllerState::Standby && !it.has_other_settings;
    let (all, ready) = (standbys.clone().count(), standbys.filter(is_ready).count());
    let counts = [(["ready"], ready as f64), (["unready"], (all - ready) as f64)];
    page.gauges("standby_controllers", "By whether they could take over", ["state"], counts);

    let help = "The scheduler's time for each batch of commands";
    page.histogram("scheduler_cycle_seconds", help, &recorded.cycles);
    page.histogram("commit_seconds", "The time to store and sync each batch", &recorded.commits);
    page.gauge("waiting_commands", "Commands that wait for the scheduler", process.backlog as f64);
    let help = "1 while changes are refused, since the state cannot be saved";
    page.gauge("store_stalled", help, recorded.is_stalled.into());
    let help = "Times that the controller stopped taking changes, and had to reload its state";
    page.counter("store_stalls", help, recorded.stalls);
    if let Some(free) = recorded.free_bytes {
        page.gauge("store_free_bytes", "Free space under StateSaveLocation", free as f64);
    }

    let calls = statistics.calls();
    let counts = calls.iter().map(|(method, timing)| ([method], timing.count as f64));
    page.counters("calls", "Calls of the gRPC API that were answered", ["method"], counts);
    let seconds = |micros| Duration::from_micros(micros).as_secs_f64();
    let times = calls.iter().map(|(method, timing)| ([method], seconds(timing.total)));
    page.counters("call_seconds", "The time until those answers began", ["method"], times);
}
