//! A scheduler with a store in memory and agents that do as they are told.

mod site;
mod users;
mod words;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use site::{machine, settings};
use skerry_config::Settings;
use skerry_model::*;
use skerry_scheduler::*;
use skerry_topology::Machine;
pub use words::submission;

pub const ALICE: Caller = Caller { uid: Uid(2001), is_admin: false };
pub const BOB: Caller = Caller { uid: Uid(2002), is_admin: false };
pub const ROOT: Caller = Caller { uid: Uid(0), is_admin: true };

#[derive(Clone, Default)]
pub struct MemoryHistory(pub Arc<Mutex<BTreeMap<JobId, Job>>>);

impl History for MemoryHistory {
    fn job(&self, id: JobId) -> Option<Job> {
        self.0.lock().unwrap().get(&id).cloned()
    }

    fn visit_array(&self, array: JobId, tasks: Option<&IndexSet>, visit: &mut dyn FnMut(Job)) {
        for job in self.0.lock().unwrap().values() {
            let member = job.array.as_ref().filter(|member| member.array_id == array);
            if member.is_some_and(|member| {
                tasks.is_none_or(|tasks| !member.task_set().within(tasks).is_empty())
            }) {
                visit(job.clone());
            }
        }
    }
}

pub struct Rig {
    pub scheduler: Scheduler,
    pub settings: Arc<Settings>,
    pub now: Timestamp,
    pub history: MemoryHistory,
    pub live: BTreeMap<JobId, Job>,
    stored_nodes: BTreeMap<String, StoredNode>,
    stored_partitions: BTreeMap<String, StoredPartition>,
    pub reservations: BTreeMap<String, Reservation>,
    stored_accounts: Accounts,
    pub stored_usage: BTreeMap<Payer, Tally>,
    pub earlier_runs: Vec<Arc<Job>>,
    next_job_id: JobId,
    /// What the agents run, and whether each has been told to stop it.
    pub running: BTreeMap<(String, AttemptId), bool>,
    /// The steps that the agents run, and why each has been told to stop.
    pub running_steps: BTreeMap<(String, StepId), Option<StepStop>>,
    pub finished_steps: Vec<Arc<Step>>,
    /// Orders to these are lost.
    pub cut_off: Vec<String>,
    /// False leaves stopped attempts running until [`Rig::confirm_stops`].
    pub stops_at_once: bool,
    pub launches: Vec<(String, AttemptId)>,
    pub effects: Vec<Effect>,
    /// What the agents find, where that is not what is configured.
    pub found: BTreeMap<String, Machine>,
    /// The conditions that hold, with their nodes.
    pub conditions: Vec<(String, Finding)>,
    pub health_history: Vec<HealthEntry>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = settings();
        change(&mut settings);
        let (settings, now, history) =
            (Arc::new(settings), Timestamp::from_seconds(1000), MemoryHistory::default());
        let mut rig = Self {
            scheduler: Scheduler::restore(
                settings.clone(),
                Stored::default(),
                Box::new(history.clone()),
                now,
            ),
            settings,
            now,
            history,
            live: BTreeMap::new(),
            stored_nodes: BTreeMap::new(),
            stored_partitions: BTreeMap::new(),
            reservations: BTreeMap::new(),
            stored_accounts: Accounts::default(),
            stored_usage: BTreeMap::new(),
            earlier_runs: Vec::new(),
            next_job_id: JobId(0),
            running: BTreeMap::new(),
            running_steps: BTreeMap::new(),
            finished_steps: Vec::new(),
            cut_off: Vec::new(),
            stops_at_once: true,
            launches: Vec::new(),
            effects: Vec::new(),
            found: BTreeMap::new(),
            conditions: Vec::new(),
            health_history: Vec::new(),
        };
        rig.connect_all();
        rig
    }

    fn connect_all(&mut self) {
        for node in &self.settings.clone().nodes {
            if !self.cut_off.contains(&node.name) {
                self.reconnect(&node.name);
            }
        }
        self.settle();
    }

    /// Without a reboot.
    pub fn reconnect(&mut self, node: &str) {
        self.connect(node, self.node(node).record.incarnation.unwrap_or(1));
    }

    pub fn connect(&mut self, node: &str, incarnation: u64) {
        self.cut_off.retain(|other| other != node);
        let running = self.running.keys().filter(|key| key.0 == node).map(|key| key.1).collect();
        let config = self.settings.nodes.iter().find(|config| config.name == node);
        let found = self.found.get(node).or_else(|| config?.machine.as_deref()).cloned();
        let registration = Registration {
            node: node.into(),
            incarnation,
            machine: found.unwrap_or_else(|| machine("h100")),
            health: HealthReport { events: vec![], conditions: self.conditions_of(node) },
            running,
            ended: vec![],
            running_steps: self
                .running_steps
                .keys()
                .filter(|key| key.0 == node)
                .map(|key| key.1)
                .collect(),
            ended_steps: vec![],
        };
        self.scheduler.register(registration).unwrap();
    }

    /// Edits the account book.
    pub fn accounts<R>(&mut self, edit: impl FnOnce(&mut Accounts) -> R) -> R {
        let mut book = Accounts::clone(self.scheduler.accounts());
        let outcome = edit(&mut book);
        self.scheduler.replace_accounts(book);
        self.settle();
        outcome
    }

    pub fn cut(&mut self, node: &str) {
        self.cut_off.push(node.into());
        self.scheduler.disconnect(node);
    }

    /// Replaces the scheduler with one that knows only what was stored.
    pub fn restart(&mut self) {
        let stored = Stored {
            next_job_id: self.next_job_id,
            accounts: self.stored_accounts.clone(),
            usage: self.stored_usage.values().cloned().collect(),
            jobs: self.live.values().cloned().collect(),
            nodes: self.stored_nodes.values().cloned().collect(),
            partitions: self.stored_partitions.values().cloned().collect(),
            reservations: self.reservations.values().cloned().collect(),
            ..Stored::default()
        };
        self.scheduler = Scheduler::restore(
            self.settings.clone(),
            stored,
            Box::new(self.history.clone()),
            self.now,
        );
        self.connect_all();
    }

    pub fn settle(&mut self) {
        loop {
            let batch = self.scheduler.settle();
            self.next_job_id = batch.next_job_id;
            batch.changes.into_iter().for_each(|change| self.store(change));
            batch.effects.into_iter().for_each(|effect| self.carry_out(effect));
            if !self.stops_at_once || !self.confirm_stops() {
                return;
            }
        }
    }

    fn store(&mut self, change: Change) {
        let mut history = self.history.0.lock().unwrap();
        match change {
            Change::Live(job) => _ = self.live.insert(job.id, Job::clone(&job)),
            Change::Finished(job) => {
                self.live.remove(&job.id);
                assert!(
                    history.insert(job.id, Job::clone(&job)).is_none(),
                    "job {} finished twice",
                    job.id
                );
            }
            Change::Accounts(change) => self.stored_accounts.apply(change),
            Change::EarlierRun(job) => self.earlier_runs.push(job),
            Change::Usage(tally) => _ = self.stored_usage.insert(tally.payer, tally),
            Change::UsageDropped(payer) => _ = self.stored_usage.remove(&payer),
            Change::Health { entry, .. } => self.health_history.push(*entry),
            Change::StepFinished(step) => self.finished_steps.push(step),
            Change::Revived(job) => _ = history.remove(&job.id),
            Change::Node(node) => _ = self.stored_nodes.insert(node.record.name.clone(), *node),
            Change::Partition(stored) => {
                _ = self.stored_partitions.insert(stored.current.name.clone(), *stored)
            }
            Change::PartitionReset(name) => _ = self.stored_partitions.remove(&name),
            Change::Reservation(it) => _ = self.reservations.insert(it.name.clone(), *it),
            Change::ReservationGone(name) => _ = self.reservations.remove(&name),
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match &effect {
            Effect::Order { node, .. } | Effect::StepOrder { node, .. }
                if self.cut_off.contains(node) => {}
            Effect::StepOrder { node, step, order: StepOrder::Stop(cause) } => {
                self.running_steps.insert((node.clone(), *step), Some(*cause));
            }
            Effect::Order { node, order: Order::Launch(launch) } => {
                let key = (node.clone(), launch.attempt);
                assert!(!self.launches.contains(&key), "{key:?} launched twice");
                self.launches.push(key.clone());
                self.running.insert(key, false);
            }
            Effect::Order { node, order: Order::Stop { attempt, .. } } => {
                self.running.insert((node.clone(), *attempt), true);
            }
            _ => {}
        }
        self.effects.push(effect);
    }

    /// Reports the end of every attempt that was told to stop. False if there was none.
    pub fn confirm_stops(&mut self) -> bool {
        let had_steps = self.confirm_step_stops();
        let stopped = self
            .running
            .iter()
            .filter(|(key, stopping)| **stopping && !self.cut_off.contains(&key.0));
        let stopped: Vec<_> = stopped.map(|(key, _)| key.clone()).collect();
        for (node, attempt) in &stopped {
            self.report(node, *attempt, EndCause::Stopped, ExitStatus { code: 0, signal: 15 });
        }
        had_steps || !stopped.is_empty()
    }

    pub fn report(&mut self, node: &str, attempt: AttemptId, cause: EndCause, exit: ExitStatus) {
        self.running.remove(&(node.into(), attempt));
        self.running_steps.retain(|key, _| key.0 != node || key.1.attempt != attempt);
        let end = AttemptEnd {
            attempt,
            cause,
            exit,
            ago: Duration::ZERO,
            explanation: "as told".into(),
            epilog: Default::default(),
            usage: None,
        };
        self.scheduler.attempt_ended(node, end);
    }
}
