//! One round of the writer: commands go to the scheduler, and a batch comes out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use skerry_model::{Job, JobId, Refusal, RefusalCode, Timestamp};
use skerry_proto::store::v1::Meta;
use skerry_scheduler::{Change, Effect, Scheduler};

use super::command::{Arrival, Command, Reply, Report};
use super::sessions::{Sessions, welcome};
use super::waiting::WaitingSteps;
use crate::attendance::Ward;
use crate::directory::Route;
use crate::identity::Roll;
use crate::records::{self, Answers, Purge, SchedulerHistory};
use crate::store::{Store, StoreResult, Writes};
use crate::view::{Site, View};

/// With less room than this nothing is written.
pub const LEAST_ROOM: u64 = 2 << 20;

pub fn disk_full(free: u64, needed: u64) -> Refusal {
    RefusalCode::CannotSave.because(format!(
        "the disk that holds the controller's state (StateSaveLocation) is full: {} KiB are free \
         and {} KiB are needed",
        free >> 10,
        needed >> 10
    ))
}

/// An answer that waits for its batch. It is called with the refusal to give instead, if any.
type HeldReply = Box<dyn FnOnce(Option<&Refusal>) + Send>;

#[derive(Default)]
pub struct Replies(Vec<HeldReply>);

impl Replies {
    pub fn hold<T: Send + 'static>(&mut self, reply: Reply<T>, answer: Result<T, Refusal>) {
        self.0.push(Box::new(move |instead| {
            reply.send(instead.cloned().map_or(answer, Err)).ok();
        }));
    }

    pub fn release(&mut self) {
        self.0.drain(..).for_each(|reply| reply(None));
    }

    pub fn refuse(&mut self, refusal: &Refusal) {
        self.0.drain(..).for_each(|reply| reply(Some(refusal)));
    }
}

pub struct Round {
    pub now: Timestamp,
    pub free_bytes: u64,
    /// Of the scripts and environments taken in so far.
    pub content_bytes: u64,
    pub writes: Writes,
    pub replies: Replies,
    /// Those that were asked for in this round, and by which way.
    pub new_wards: Vec<(Ward, Route)>,
    /// Those that were found in the store.
    inherited_wards: Vec<Ward>,
}

impl Round {
    pub fn new(now: Timestamp, free_bytes: u64) -> Self {
        let (writes, replies, new_wards, inherited_wards) = Default::default();
        Self { now, free_bytes, content_bytes: 0, writes, replies, new_wards, inherited_wards }
    }
}

/// What may be shown and done once a round's writes are stored.
pub struct Outcome {
    /// The round's time, which its answers bear.
    pub at: Timestamp,
    pub view: Arc<View>,
    pub epoch: u64,
    pub effects: Vec<Effect>,
    pub counts: skerry_scheduler::JobCounts,
    pub scheduling_time: Duration,
    pub started: Vec<Arc<Job>>,
    pub changes: Vec<Change>,
    /// The jobs whose records have changed. A heterogeneous job goes by its first component.
    pub changed: Vec<JobId>,
    pub new_wards: Vec<(Ward, Route)>,
    pub inherited_wards: Vec<Ward>,
}

/// All that is in memory and may be ahead of the store. After a failure it is thrown away.
pub struct Engine {
    pub(super) scheduler: Scheduler,
    pub(super) waiting: WaitingSteps,
    pub(super) store: Arc<dyn Store>,
    history: SchedulerHistory,
    pub(super) site: Arc<Site>,
    pub(super) roll: Arc<Roll>,
    meta: Meta,
    purge: Purge,
    pub wake_at: Option<Timestamp>,
}

impl Engine {
    /// Resumes from the store under a new epoch, which `round` is to save.
    pub fn restore(store: Arc<dyn Store>, site: Arc<Site>, round: &mut Round) -> StoreResult<Self> {
        let mut meta = records::read_meta(&*store)?;
        let stored = records::load(&*store, &meta)?;
        round.inherited_wards.extend(stored.jobs.iter().flat_map(Ward::all_in));
        let history = SchedulerHistory::new(store.clone());
        let scheduler =
            Scheduler::restore(site.settings.clone(), stored, Box::new(history.clone()), round.now);
        if meta.founded == 0 {
            meta.founded = round.now.0;
        }
        meta.epoch += 1;
        records::stage_meta(&mut round.writes, &meta);
        let waiting = WaitingSteps::default();
        let roll = Arc::new(records::roll::load(&*store)?);
        Ok(Self {
            scheduler,
            waiting,
            store,
            history,
            site,
            roll,
            meta,
            purge: Purge::default(),
            wake_at: None,
        })
    }

    pub fn begin(&mut self, round: &mut Round, answers: &mut Answers) {
        self.scheduler.advance(round.now);
        self.retry_waiting(round, answers);
    }

    pub fn apply(
        &mut self,
        command: Command,
        round: &mut Round,
        answers: &mut Answers,
        sessions: &mut Sessions,
    ) {
        match command {
            Command::Request(key, request, reply) => {
                self.take_request(key, *request, reply, round, answers);
            }
            Command::Estimate(submission, reply) => {
                round.replies.hold(reply, self.scheduler.estimate(*submission));
            }
            Command::Explain(job, groups, reply) => {
                round.replies.hold(reply, self.scheduler.prospect(&job, &groups));
            }
            Command::Reconfigure(site, reply) => {
                self.scheduler.reconfigure(site.settings.clone());
                sessions.renew(&self.site.settings, &site.settings);
                self.site = site;
                round.replies.hold(reply, Ok(()));
            }
            Command::Tune(tuning, reply) => {
                self.site = Arc::new(self.site.tuned(tuning));
                self.scheduler.tune(self.site.settings.clone());
                round.replies.hold(reply, Ok(()));
            }
            Command::Enrol(application, reply) => {
                let answer = self.enrol(&application, round);
                round.replies.hold(reply, answer);
            }
            Command::Register(arrival, reply) => {
                let Arrival { session, registration, load, orders } = *arrival;
                let answer = self.scheduler.register(registration).map(|admission| {
                    self.scheduler.heartbeat(&session.node, load);
                    let welcome =
                        welcome(&self.site.settings, self.meta.epoch, &session.node, &admission);
                    sessions.open(session, orders);
                    welcome
                });
                round.replies.hold(reply, answer);
            }
            Command::Report(session, report) if sessions.is_current(&session) => match report {
                Report::Heartbeat(load) => self.scheduler.heartbeat(&session.node, load),
                Report::Health(report) => self.scheduler.report_health(&session.node, report),
                Report::Ended(end) => self.scheduler.attempt_ended(&session.node, end),
                Report::Prepared(attempt) => self.scheduler.prolog_ended(&session.node, attempt),
                Report::Stuck(stuck) => self.scheduler.attempt_stuck(&session.node, *stuck),
                Report::StepEnded(end) => self.scheduler.step_ended(&session.node, end),
                Report::Gone => {
                    sessions.close(&session.node);
                    self.scheduler.disconnect(&session.node);
                }
            },
            Command::GpuUse(session, reports) => {
                reports.into_iter().for_each(|it| self.scheduler.add_gpu_use(&session.node, it));
            }
            Command::HookEnded(attempt, hook, failure) => {
                self.scheduler.hook_ended(attempt, hook, failure)
            }
            Command::Abandon(Ward::Job(job)) => self.scheduler.abandon_job(job),
            Command::Abandon(Ward::Step(step)) => self.scheduler.abandon_step(step),
            Command::Report(..) | Command::Stop => {}
        }
    }

    /// Removes some old jobs if it is time to, and tells when it is next.
    fn purge(&mut self, round: &mut Round) -> StoreResult<Option<Timestamp>> {
        let Some(keep_for) = self.site.settings.history.keep_for else { return Ok(None) };
        if self.purge.due <= round.now {
            let snapshot = self.scheduler.snapshot();
            let is_live = |id| snapshot.is_live(id);
            self.purge.advance(&mut round.writes, &*self.store, round.now, keep_for, is_live)?;
        }
        Ok(Some(self.purge.due))
    }

    /// Schedules, and completes the round's writes. They stay empty if nothing has changed.
    pub fn settle(&mut self, round: &mut Round) -> StoreResult<Outcome> {
        let began = Instant::now();
        let batch = self.scheduler.settle();
        let scheduling_time = began.elapsed();
        self.history.check()?;
        for change in &batch.changes {
            log_health(change);
            records::stage(&mut round.writes, change, self.meta.batch + 1);
        }
        let first_new = JobId(self.meta.next_job_id);
        records::count_new_jobs(&mut round.writes, &*self.store, &batch.changes, first_new)?;
        let purge_at = self.purge(round)?;
        if !round.writes.is_empty() || batch.next_job_id != first_new {
            self.meta.batch += 1;
            self.meta.next_job_id = batch.next_job_id.0;
            records::stage_meta(&mut round.writes, &self.meta);
        }
        for effect in &batch.effects {
            if let Effect::StepRoom(job) = effect {
                self.waiting.wake(*job);
            }
        }
        // Waiting steps get their turn first thing in the next round, which then begins at once.
        let steps_at = self.waiting.is_due().then_some(Timestamp(0));
        self.wake_at = [steps_at, batch.wake_at, purge_at].into_iter().flatten().min();
        let (snapshot, site) = (self.scheduler.snapshot(), self.site.clone());
        let founded = Timestamp(self.meta.founded);
        let (epoch, roll) = (self.meta.epoch, self.roll.clone());
        let view = Arc::new(View { snapshot, batch: self.meta.batch, epoch, founded, site, roll });
        Ok(Outcome {
            at: round.now,
            view,
            epoch: self.meta.epoch,
            effects: batch.effects,
            counts: batch.counts,
            scheduling_time,
            changed: batch.changes.iter().filter_map(changed_job).collect(),
            started: batch.started,
            changes: batch.changes,
            new_wards: std::mem::take(&mut round.new_wards),
            inherited_wards: std::mem::take(&mut round.inherited_wards),
        })
    }
}

fn log_health(change: &Change) {
    if let Change::Health { entry, .. } = change
        && !entry.happening.is_note()
    {
        tracing::warn!("node {}: {}: {}", entry.node, entry.happening, entry.finding);
    }
}

fn changed_job(change: &Change) -> Option<JobId> {
    match change {
        Change::Live(job) | Change::Finished(job) => Some(job.leader()),
        _ => None,
    }
}

pub fn cannot_save(error: impl std::fmt::Display) -> Refusal {
    RefusalCode::CannotSave.because(format!("the controller cannot save its state: {error}"))
}
