//! A scheduler with a store in memory and agents that do as they are told.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skerry_config::{NodeConfig, Settings};
use skerry_model::*;
use skerry_scheduler::*;
use skerry_topology::{Gpu, Machine, Wiring};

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

/// 16 cores, 64 GiB and eight GPUs.
pub fn machine(kind: &str) -> Machine {
    let gpus = vec![Gpu { kind: Some(kind.into()), ..Gpu::default() }; 8];
    Machine { gpus, wiring: Wiring::flat(8), ..Machine::plain(2, 8, 1, Megabytes(65_536)) }
}

/// n1 and n2 have A100s, and n3 and n4 V100s. `debug` takes one of the first two for 30 minutes.
pub fn settings() -> Settings {
    let node = |(name, kind): (&str, &str)| NodeConfig {
        machine: Some(machine(kind)),
        features: vec![kind.into()],
        gres: vec!["nvme:4".parse().unwrap()],
        ..NodeConfig::new(name)
    };
    let debug = Partition {
        nodes: Some("n[1-2]".parse().unwrap()),
        max_time: TimeLimit::Minutes(30),
        max_nodes: Some(1),
        ..Partition::new("debug")
    };
    let gpu = Partition {
        is_default: true,
        default_time: Some(TimeLimit::Minutes(60)),
        ..Partition::new("gpu")
    };
    let mut settings = Settings {
        nodes: [("n1", "a100"), ("n2", "a100"), ("n3", "v100"), ("n4", "v100")].map(node).into(),
        partitions: vec![gpu, debug],
        licenses: vec!["solver:2".parse().unwrap()],
        gres_types: vec!["nvme".into()],
        ..Settings::default()
    };
    settings.policy.default_memory = Some(MemoryRequest::PerCpu(Megabytes(1024)));
    settings
}

/// Reads `key=value` words named after sbatch's options. A `:` by itself begins the next component.
pub fn submission(caller: Caller, words: &str) -> Submission {
    let words = Vec::from_iter(words.split_whitespace());
    let mut components =
        words.split(|&word| word == ":").map(|it| component(caller, &it.join(" ")));
    let first = components.next().unwrap();
    Submission { further_components: components.map(|it| it.spec).collect(), ..first }
}

fn component(caller: Caller, words: &str) -> Submission {
    let mut spec = JobSpec { name: "job".into(), ..JobSpec::default() };
    spec.process.work_dir = "/".into();
    let (mut array, mut dependencies, mut hold) = (None, Dependencies::default(), false);
    let mut resources = Resources::default();
    for word in words.split_whitespace() {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            "nodes" => {
                let (min, max) = value.split_once('-').unwrap_or((value, value));
                resources.nodes =
                    Some(NodeRange { min: min.parse().unwrap(), max: max.parse().unwrap() });
            }
            "ntasks" => resources.tasks = value.parse().ok(),
            "ntasks-per-node" => resources.tasks_per_node = value.parse().ok(),
            "ntasks-per-gpu" => resources.tasks_per_gpu = value.parse().ok(),
            "cpus-per-task" => resources.cpus_per_task = value.parse().ok(),
            "cpus-per-gpu" => resources.cpus_per_gpu = value.parse().ok(),
            "mem" => resources.memory = value.parse().ok().map(MemoryRequest::PerNode),
            "mem-per-cpu" => resources.memory = value.parse().ok().map(MemoryRequest::PerCpu),
            "mem-per-gpu" => resources.memory = value.parse().ok().map(MemoryRequest::PerGpu),
            "gres" => resources.gres_per_node.push(value.parse().unwrap()),
            "gpus" => resources.gpus_per_job = format!("gpu:{value}").parse().ok(),
            "gpus-per-task" => resources.gpus_per_task = format!("gpu:{value}").parse().ok(),
            "gpu-mem" => resources.gpu_memory = value.parse().ok(),
            "gpu-models" => resources.gpu_models = value.parse().unwrap(),
            "gpu-topology" => resources.gpu_topology = value.parse().unwrap(),
            "enforce-binding" => resources.enforce_binding = true,
            "exclusive" => resources.sharing = value.parse().unwrap_or(Sharing::Exclusive),
            "constraint" => resources.constraint = value.parse().ok(),
            "prefer" => resources.prefer = value.parse().ok(),
            "nodelist" => resources.required_nodes = value.parse().unwrap(),
            "exclude" => resources.excluded_nodes = value.parse().unwrap(),
            "segment" => resources.segment = value.parse().ok(),
            "switches" => {
                let (leaves, seconds) = value.split_once('@').unwrap_or((value, ""));
                let wait = seconds.parse().ok().map(Duration::from_secs);
                resources.switches = Some(SwitchLimit { leaves: leaves.parse().unwrap(), wait });
            }
            "contiguous" => resources.contiguous = true,
            "licenses" => resources.licenses.push(value.parse().unwrap()),
            "partition" => spec.partitions = value.split(',').map(Into::into).collect(),
            "time" => spec.time_limit = value.parse().ok(),
            "time-min" => spec.time_min = value.parse().ok(),
            "begin" => spec.begin = value.parse().ok().map(Timestamp::from_seconds),
            "deadline" => spec.deadline = value.parse().ok().map(Timestamp::from_seconds),
            "nice" => spec.nice = value.parse().unwrap(),
            "account" => spec.account = value.into(),
            "qos" => spec.qos = value.into(),
            "name" => spec.name = value.into(),
            "reservation" => spec.reservation = value.into(),
            "mail" => spec.mail_events.push(value.parse().unwrap()),
            "no-requeue" => spec.requeue = Some(false),
            "no-kill" => spec.survive_node_failure = true,
            "kill-on-invalid-dep" => spec.kill_on_invalid_dependency = Some(true),
            "array" => array = value.parse().ok(),
            "dependency" => dependencies = value.parse().unwrap(),
            "kind" => spec.kind = value.parse().unwrap(),
            "overcommit" => resources.overcommit = true,
            "threads-per-core" => resources.threads_per_core = value.parse().ok(),
            "ntasks-per-core" => resources.tasks_per_core = value.parse().ok(),
            "hold" => hold = true,
            _ => panic!("no such option: {word}"),
        }
    }
    spec.resources = Arc::new(resources);
    let owner = Owner { uid: caller.uid, user: format!("user{}", caller.uid), ..Owner::default() };
    let (script, environment) = Default::default();
    Submission {
        caller,
        owner,
        groups: Vec::new(),
        spec,
        further_components: Vec::new(),
        script,
        environment,
        array,
        dependencies,
        hold,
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
        let found = self.found.get(node).or_else(|| config?.machine.as_ref()).cloned();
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

    /// The job's script exits.
    pub fn exit(&mut self, job: &str, code: u8) {
        let job = self.view(job).job;
        let node = &job.run.as_ref().unwrap().shares[0].node;
        self.report(node, job.attempt(), EndCause::Exited, ExitStatus { code, signal: 0 });
        self.settle();
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now = self.now.plus(Duration::from_secs(seconds));
        self.scheduler.advance(self.now);
        self.settle();
    }

    pub fn try_submit(&mut self, caller: Caller, words: &str) -> Result<Accepted, Refusal> {
        let outcome = self.scheduler.submit(submission(caller, words));
        self.settle();
        outcome
    }

    /// Gives the job's id.
    pub fn submit(&mut self, words: &str) -> String {
        self.try_submit(ALICE, words).unwrap().job.to_string()
    }

    pub fn act(
        &mut self,
        caller: Caller,
        jobs: &str,
        action: JobAction,
    ) -> Result<(), RefusalCode> {
        let refusals = self.scheduler.control(caller, &naming(jobs), &action, &[]);
        self.settle();
        refusals.first().map_or(Ok(()), |refused| Err(refused.refusal.code))
    }

    pub fn update(
        &mut self,
        caller: Caller,
        jobs: &str,
        update: JobUpdate,
    ) -> Result<(), RefusalCode> {
        self.act(caller, jobs, JobAction::Update(Box::new(update)))
    }

    pub fn set_nodes(&mut self, nodes: &str, action: NodeAction) -> Result<(), Refusal> {
        let (nodes, reason) = (nodes.parse().unwrap(), Some("repairs".into()));
        let update = NodeUpdate { nodes, action: Some(action), reason, ..NodeUpdate::default() };
        let outcome = self.scheduler.update_nodes(ROOT, &update);
        self.settle();
        outcome
    }

    pub fn view(&self, job: &str) -> JobView {
        let (snapshot, filter) = (self.scheduler.snapshot(), naming(job));
        let mut finished = self.history.job(filter.jobs[0].id);
        if let Some(tasks) = &filter.jobs[0].tasks {
            self.history
                .visit_array(filter.jobs[0].id, Some(tasks), &mut |task| finished = Some(task));
        }
        let live = snapshot.jobs(&filter).next();
        live.or_else(|| finished.map(|job| snapshot.view_finished(job))).unwrap()
    }

    /// The reason of a waiting job, the nodes of a running one, or else the state.
    pub fn status(&self, job: &str) -> String {
        let view = self.view(job);
        match (view.job.state, &view.job.run) {
            (JobState::Pending, _) => view.reason.to_string(),
            (JobState::Running, Some(run)) => run.nodes().to_string(),
            (state, _) => state.to_string(),
        }
    }

    pub fn statuses(&self, jobs: &str) -> String {
        Vec::from_iter(jobs.split(' ').map(|job| self.status(job))).join(" ")
    }
}

fn naming(jobs: &str) -> JobFilter {
    JobFilter { jobs: JobRef::parse_list(jobs).unwrap(), ..JobFilter::default() }
}
