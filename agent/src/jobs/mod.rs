//! Carries out the ledger's actions on the spool and the supervisors.

mod faults;
mod tenant;
mod unkillable;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use skerry_model::{AttemptId, EndCause, Launch, Order, StepId, StepNumber, StepOrder};
use skerry_supervisor::Nursery;
use skerry_supervisor::protocol::{Cause, Command, JobStatus, Outcome, StepOutcome};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::task::JoinSet;

pub use self::tenant::{Directory, Tenant, Terms, read_answer};
use self::watch::{Event, News, Watcher, sweep};
use crate::ledger::{Action, End, Found, Inventory, Ledger, Report};
use crate::plan::{self, Contents, Site};
use crate::spool::Spool;
use crate::{Local, discovery, now, step};

/// For one supervisor: room to stop and forget every step that it could be running.
const MAX_QUEUED_COMMANDS: usize = 1 << 16;
const MAX_QUEUED_NEWS: usize = 64;

type Tidings = (AttemptId, News);

pub struct Jobs {
    local: Arc<Local>,
    ledger: Ledger,
    spool: Spool,
    nursery: Nursery,
    directory: Directory,
    supervisors: BTreeMap<AttemptId, mpsc::Sender<Command>>,
    /// One for each attempt that has not ended.
    watchers: JoinSet<Event>,
    news: (mpsc::Sender<Tidings>, mpsc::Receiver<Tidings>),
}

impl Jobs {
    /// Takes up whatever earlier agents left in the spool.
    pub fn recover(spool: Spool, local: &Arc<Local>) -> Result<Self> {
        let boot = discovery::boot_id()?;
        let has_rebooted = spool.state().boot != boot;
        let mut jobs = Self {
            local: Arc::clone(local),
            ledger: Ledger::new(spool.state().epoch),
            spool,
            nursery: Nursery::default(),
            directory: Directory::default(),
            supervisors: BTreeMap::new(),
            watchers: JoinSet::new(),
            news: mpsc::channel(MAX_QUEUED_NEWS),
        };
        for attempt in jobs.spool.attempts()? {
            let found =
                jobs.find(attempt).with_context(|| format!("cannot reach job {attempt}"))?;
            jobs.read_steps(attempt);
            let action = jobs.ledger.adopt(attempt, found, has_rebooted);
            jobs.perform(action);
        }
        jobs.spool.update(|state| state.boot = boot)?;
        Ok(jobs)
    }

    fn find(&mut self, attempt: AttemptId) -> io::Result<Found> {
        let folder = self.spool.folder(attempt);
        // In this order, since a supervisor stores its result before it stops listening.
        if let Some(connection) = folder.connect()? {
            let terms = Terms::load(&folder, &self.local).inspect_err(|error| {
                tracing::warn!("job {attempt} can start no more steps: {error}")
            });
            self.watch(attempt, Tenant::new(connection, terms.ok())?);
            return Ok(Found::Running);
        }
        self.directory.set(attempt, None);
        Ok(match folder.outcome() {
            Some(outcome) => Found::Ended(plan::end_of(outcome)),
            None if folder.was_started() => Found::Orphaned,
            None => Found::Unstarted,
        })
    }

    /// Steps start without the ledger, which learns of them here.
    fn read_steps(&mut self, attempt: AttemptId) {
        for (number, outcome) in self.spool.folder(attempt).steps() {
            self.on_step(attempt, number, outcome);
        }
    }

    fn on_step(&mut self, attempt: AttemptId, number: u32, outcome: Option<StepOutcome>) {
        if outcome.is_some_and(|outcome| outcome.has_survivors) {
            self.on_stuck_step(attempt, number);
        }
        let result = outcome.map(|outcome| step::result_of(outcome, &self.local.name.node));
        self.ledger.on_step(StepId { attempt, number: StepNumber(number) }, result);
    }

    pub fn directory(&self) -> Directory {
        self.directory.clone()
    }

    pub fn spool(&self) -> &Spool {
        &self.spool
    }

    pub fn incarnation(&self) -> u64 {
        self.spool.incarnation()
    }

    pub fn hello(&mut self) -> Inventory {
        Vec::from_iter(self.supervisors.keys().copied())
            .into_iter()
            .for_each(|it| self.read_steps(it));
        self.ledger.hello(now())
    }

    pub fn has_report(&self) -> bool {
        self.ledger.has_report()
    }

    pub fn next_report(&mut self) -> Option<Report> {
        self.ledger.next_report(now())
    }

    /// Before serving a cluster other than the last, ends and drops every attempt of that one.
    pub async fn join(&mut self, authority: &str) -> Result<()> {
        if self.spool.state().authority == authority {
            return Ok(());
        }
        if !self.supervisors.is_empty() {
            tracing::warn!("the controller's state is new: stopping the jobs of the old one first");
        }
        loop {
            self.ledger.abandon().into_iter().for_each(|action| self.perform(Some(action)));
            if self.ledger.is_empty() {
                return self
                    .spool
                    .update(|state| (state.authority, state.epoch) = (authority.into(), 0));
            }
            self.tend().await;
        }
    }

    pub fn admit_epoch(&mut self, epoch: u64) -> Result<()> {
        let is_new = self.ledger.admit_epoch(epoch).context("refusing a deposed controller")?;
        // A full spool must not keep the node from hearing that its jobs are to stop.
        if is_new && let Err(error) = self.spool.update(|state| state.epoch = epoch) {
            tracing::warn!("{error:#}");
        }
        Ok(())
    }

    pub fn launch(&mut self, launch: Launch, contents: Contents, site: &Arc<Site>) {
        let (attempt, order) = (launch.attempt, Order::Launch(Box::new(launch)));
        if let Some(Action::Start(launch)) = self.ledger.on_order(order, now())
            && let Err(end) = self.start(*launch, contents, site)
        {
            let action = self.ledger.on_start_failed(attempt, end);
            self.perform(action);
        }
    }

    pub fn refuse_launch(&mut self, attempt: AttemptId, problem: String) {
        let action =
            self.ledger.on_bad_launch(attempt, End::new(EndCause::NodeFault, now(), problem));
        self.perform(action);
    }

    /// For every order but a launch.
    pub fn obey(&mut self, order: Order) {
        if let Order::Explain { attempt, words } = order {
            return self.explain(attempt, words);
        }
        let action = self.ledger.on_order(order, now());
        self.perform(action);
    }

    /// For the attempt's `Epilog`, before the attempt is stopped.
    pub fn tell_status(&self, attempt: AttemptId, status: JobStatus) {
        if let Some(supervisor) = self.supervisors.get(&attempt) {
            supervisor.try_send(Command::SetStatus(status)).ok();
        }
    }

    pub fn obey_for_step(&mut self, step: StepId, order: StepOrder) {
        let action = self.ledger.on_step_order(step, order, now());
        self.perform(action);
    }

    /// Waits for one thing to happen to an attempt, and deals with it. It is safe to cancel.
    pub async fn tend(&mut self) {
        let event = tokio::select! {
            // A watcher passes on its steps' ends before it ends itself.
            biased;
            Some((attempt, news)) = self.news.1.recv() => return match news {
                News::StepEnded(outcome) => self.on_step(attempt, outcome.number, Some(*outcome)),
                News::Progress(progress) => self.ledger.on_progress(attempt, progress),
                News::Stuck(stuck) => self.on_stuck(attempt, stuck),
            },
            Some(event) = self.watchers.join_next() => event,
        };
        let action = match event {
            Ok(Event::SupervisorGone(attempt, outcome)) => {
                outcome.iter().for_each(|outcome| log_hooks(attempt, outcome));
                self.supervisors.remove(&attempt);
                self.local.hardware.meter.stop(attempt);
                self.directory.set(attempt, None);
                self.read_steps(attempt);
                self.ledger.on_supervisor_gone(attempt, outcome.map(plan::end_of))
            }
            Ok(Event::Swept(attempt)) => self.ledger.on_swept(attempt, now()),
            Err(error) => return tracing::error!("lost track of a job: {error}"),
        };
        self.perform(action);
    }

    /// Goes on tending the attempts while waiting for something else.
    pub async fn tend_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = self.tend() => {}
            }
        }
    }

    fn start(&mut self, launch: Launch, contents: Contents, site: &Arc<Site>) -> Result<(), End> {
        let plan = plan::of(&launch, contents, site).map_err(plan::end_of)?;
        let (attempt, folder) = (launch.attempt, self.spool.folder(launch.attempt));
        let launch = Launch { components: Vec::new(), ..launch };
        let terms = Terms { launch, site: Arc::clone(site) };
        let spawn = || {
            folder.create()?;
            terms.store(&folder)?;
            // tokio reaps a child that is dropped.
            let spawn = |command| {
                let child = tokio::process::Command::from(command).spawn()?;
                child.id().ok_or_else(|| io::Error::other("its nursery has ended"))
            };
            Tenant::new(self.nursery.start_supervisor(&folder, &plan, spawn)?, Some(terms))
        };
        let tenant = spawn().map_err(|error| {
            let place = folder.path().display();
            let problem = format!("cannot start a supervisor in {place}: {error}");
            End::new(EndCause::NodeFault, now(), problem)
        })?;
        tracing::debug!("started job {attempt}");
        self.watch(attempt, tenant);
        Ok(())
    }

    fn watch(&mut self, attempt: AttemptId, tenant: Tenant) {
        self.local.hardware.meter.start(attempt, tenant.gpus());
        let (tenant, folder) = (Arc::new(tenant), self.spool.folder(attempt));
        let (commands, queued) = mpsc::channel(MAX_QUEUED_COMMANDS);
        self.supervisors.insert(attempt, commands);
        self.directory.set(attempt, Some(Arc::clone(&tenant)));
        let watcher = Watcher { attempt, tenant, folder, news: self.news.0.clone() };
        self.watchers.spawn(watcher.run(queued));
    }

    fn perform(&mut self, action: Option<Action>) {
        let (attempt, verb, done) = match action {
            // A start needs the script, and so is carried out where its order arrives.
            None | Some(Action::Start(_)) => return,
            Some(Action::Tell(attempt, instruction)) => {
                let Some(supervisor) = self.supervisors.get(&attempt) else { return };
                // Any other failure means that it has ended, which its watcher sees too.
                let Err(TrySendError::Full(_)) = supervisor.try_send(plan::command_of(instruction))
                else {
                    return;
                };
                (attempt, "reach the supervisor of", Err(io::ErrorKind::WouldBlock.into()))
            }
            Some(Action::Sweep(attempt)) => {
                let (folder, news) = (self.spool.folder(attempt), self.news.0.clone());
                self.watchers.spawn(sweep(attempt, folder, self.patience(attempt), news));
                return;
            }
            Some(Action::Record(attempt, end)) => {
                if !end.explanation.is_empty() {
                    tracing::warn!("job {attempt}: {}", end.explanation);
                }
                self.directory.set(attempt, None);
                let folder = self.spool.folder(attempt);
                folder.create().ok();
                (attempt, "store the end of", folder.write_outcome(&plan::outcome_of(end)))
            }
            Some(Action::Erase(attempt)) => {
                self.directory.remove(attempt);
                (attempt, "remove the record of", self.spool.folder(attempt).remove())
            }
        };
        if let Err(error) = done {
            tracing::warn!("cannot {verb} job {attempt}: {error}");
        }
    }
}

fn log_hooks(attempt: AttemptId, outcome: &Outcome) {
    let prolog = (outcome.cause() == Cause::PrologFailed).then_some(&outcome.explanation);
    let epilog = Some(&outcome.epilog_failure).filter(|failure| !failure.is_empty());
    for (hook, failure) in [("Prolog", prolog), ("Epilog", epilog)] {
        if let Some(failure) = failure.map(|failure| skerry_model::Text::from(&failure[..])) {
            tracing::error!("the {hook} of job {attempt} has failed: {failure}");
        }
    }
}
