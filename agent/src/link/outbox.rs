//! Puts a session's reports in order: the controller must hear of a fault before it hears that a job
//! failed, so that it requeues the job rather than blaming it.

use std::collections::VecDeque;
use std::time::Duration;

use skerry_model::{AttemptEnd, EndCause, HealthReport};
use skerry_proto::Wire;
use skerry_proto::v1::agent_message::Message as Outgoing;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::health::Monitor;
use crate::jobs::Jobs;
use crate::ledger::Report;

/// For the other nodes of a job to tell of a fault of theirs.
const PEERS_TIME: Duration = Duration::from_millis(500);

pub struct Outbox {
    monitor: Monitor,
    health: watch::Receiver<HealthReport>,
    /// The last report that went out, with every event.
    told: HealthReport,
    /// Failures that wait for the monitor. They hold up no other end.
    held: JoinSet<AttemptEnd>,
    released: VecDeque<AttemptEnd>,
}

fn is_failure(end: &AttemptEnd) -> bool {
    end.cause == EndCause::Exited && !end.exit.is_success()
}

impl Outbox {
    /// Also gives the report for a Hello that lists these ends.
    pub async fn open(monitor: &Monitor, ends: &[AttemptEnd]) -> (Self, HealthReport) {
        if ends.iter().any(is_failure) {
            monitor.catch_up().await;
        }
        let (monitor, health) = (monitor.clone(), monitor.reports());
        let report = health.borrow().clone();
        let (held, released) = Default::default();
        (Self { monitor, health, told: report.clone(), held, released }, report)
    }

    pub fn confirm(&self, number: u64) {
        self.monitor.confirm(number);
    }

    pub fn has_message(&self) -> bool {
        !self.released.is_empty() || *self.health.borrow() != self.told
    }

    /// Waits until it may have a message. It is safe to cancel.
    pub async fn tend(&mut self) {
        tokio::select! {
            Ok(()) = self.health.changed() => {}
            Some(end) = self.held.join_next() => self.released.extend(end),
            else => std::future::pending().await,
        }
    }

    /// None if nothing can go yet.
    pub fn next(&mut self, jobs: &mut Jobs) -> Option<Outgoing> {
        if let Some(news) = self.news() {
            return Some(Outgoing::Health(news.to_wire()));
        }
        if let Some(end) = self.released.pop_front() {
            return Some(Outgoing::Ended(end.to_wire()));
        }
        match jobs.next_report()? {
            Report::Step(end) => {
                if !end.exit.is_success() {
                    self.monitor.ask();
                }
                Some(Outgoing::StepEnded(end.to_wire()))
            }
            Report::Prepared(attempt) => Some(Outgoing::Prepared(attempt.to_wire())),
            Report::Stuck(stuck) => Some(Outgoing::Stuck(stuck.to_wire())),
            Report::Attempt(end) if is_failure(&end) => {
                self.hold(jobs.has_gpus_elsewhere(end.attempt), end);
                None
            }
            Report::Attempt(end) => Some(Outgoing::Ended(end.to_wire())),
        }
    }

    fn news(&mut self) -> Option<HealthReport> {
        let mut report = Some(self.health.borrow().clone()).filter(|it| *it != self.told)?;
        let before = std::mem::replace(&mut self.told, report.clone());
        let last_told = before.events.last().map(|event| event.number);
        report.events.retain(|event| Some(event.number) > last_told);
        (!report.events.is_empty() || report.conditions != before.conditions).then_some(report)
    }

    fn hold(&mut self, has_peers: bool, end: AttemptEnd) {
        let (monitor, since) = (self.monitor.clone(), Instant::now());
        self.held.spawn(async move {
            if has_peers {
                sleep(PEERS_TIME.saturating_sub(end.ago)).await;
            }
            monitor.catch_up().await;
            AttemptEnd { ago: end.ago.saturating_add(since.elapsed()), ..end }
        });
    }
}
