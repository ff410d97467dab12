//! What users and the administrator do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::{
    AttemptId, Caller, ExitStatus, JobAction, JobId, JobSpec, JobState, NodeAction,
};
use skerry_model::{NodeRange, NodeUpdate, Owner, Resources, Step, StepId, StepRequest, TimeLimit};
use skerry_model::{Timestamp, Uid};
use skerry_scheduler::Submission;
use tokio::sync::oneshot;

use super::clients::Wish;
use super::dice::Dice;
use super::sights::Sight;
use super::site::{CORES, GPUS, URGENT};
use super::supervisor::Phase;
use super::world::{STORM_SECONDS, World};
use crate::attendance::Ward;
use crate::directory::Route;
use crate::records::Content;
use crate::view::Site;
use crate::writer::{Command, Request};

const SUBMISSIONS: usize = 12;
const INTERVENTIONS: usize = 6;
/// How long `srun` tries to reach a node.
const SRUN_PATIENCE: Duration = Duration::from_secs(10);
const PATROL_PAUSE: Duration = Duration::from_secs(20);
const INSPECTION_PAUSE: Duration = Duration::from_secs(30);

/// One submission, and what has really become of it.
pub struct Work {
    pub words: String,
    spec: JobSpec,
    pub nodes: u32,
    /// Whether a second component like the first makes it a heterogeneous job.
    pub has_follower: bool,
    /// More than one make an array.
    pub tasks: u32,
    steps: u32,
    /// Of its script, if nothing stops it.
    pub duration: Duration,
    pub exit: ExitStatus,
    pub acknowledged: Option<JobId>,
    pub may_be_cancelled: bool,
    /// The attempts whose script ran to its end.
    pub exited: BTreeSet<AttemptId>,
    /// The attempts that reached their time limit on some node.
    pub timed_out: BTreeSet<AttemptId>,
}

/// A job is named after its place in the world's work.
pub fn index_of(spec: &JobSpec) -> usize {
    str::from_utf8(&spec.name.as_bytes()[1..]).unwrap().parse().unwrap()
}

fn asking_for(nodes: u32, cpus: u32, gpus: u32) -> Resources {
    Resources {
        nodes: Some(NodeRange { min: nodes, max: nodes }),
        cpus_per_task: Some(cpus),
        gres_per_node: Vec::from_iter((gpus > 0).then(|| format!("gpu:{gpus}").parse().unwrap())),
        ..Resources::default()
    }
}

impl Work {
    pub fn choose(index: usize, cluster_size: u32, dice: &mut Dice) -> Self {
        let nodes = if dice.percent(40) { dice.number(2..=cluster_size) } else { 1 };
        let (cpus, gpus) = (dice.one_of([1, 2, 4, CORES]), dice.one_of([0, 1, 2, GPUS]));
        let tasks = if dice.percent(15) { dice.number(2..=4) } else { 1 };
        let has_follower = tasks == 1 && 2 * nodes <= cluster_size && dice.percent(15);
        let mut spec = JobSpec {
            name: format!("w{index}").into(),
            partitions: Vec::from_iter(dice.percent(25).then(|| URGENT.into())),
            resources: asking_for(nodes, cpus, gpus).into(),
            time_limit: Some(TimeLimit::Minutes(1)),
            requeue: Some(dice.percent(75)),
            survive_node_failure: dice.percent(15),
            ..JobSpec::default()
        };
        spec.process.work_dir = "/".into();
        let duration = if dice.percent(15) { dice.seconds(55..=90) } else { dice.seconds(0..=40) };
        let words = format!(
            "{}: {tasks} x {nodes} node(s), {cpus} CPUs, {gpus} GPUs, {duration:?} {:?}{}{}{}",
            spec.name,
            spec.partitions,
            if spec.requeue == Some(true) { "" } else { " --no-requeue" },
            if spec.survive_node_failure { " --no-kill" } else { "" },
            if has_follower { " : the same again" } else { "" },
        );
        Self {
            words,
            spec,
            nodes,
            has_follower,
            tasks,
            steps: dice.one_of([0, 0, 1, 3]),
            duration,
            exit: ExitStatus { code: dice.one_of([0, 0, 0, 3]), signal: 0 },
            acknowledged: None,
            may_be_cancelled: false,
            exited: BTreeSet::new(),
            timed_out: BTreeSet::new(),
        }
    }

    pub fn request(&self) -> Request {
        let (uid, contents) = (Uid(2001), [self.words.clone().into(), vec![]].map(Content::new));
        let submission = Submission {
            caller: Caller { uid, is_admin: false },
            owner: Owner { uid, user: "alice".into(), ..Owner::default() },
            groups: Vec::new(),
            spec: self.spec.clone(),
            further_components: Vec::from_iter(self.has_follower.then(|| self.spec.clone())),
            script: contents[0].hash,
            environment: contents[1].hash,
            array: (self.tasks > 1).then(|| format!("1-{}%2", self.tasks).parse().unwrap()),
            dependencies: Default::default(),
            hold: false,
        };
        Request::Submit { submission: submission.into(), contents, route: Route::Direct }
    }
}

impl World {
    pub fn plan_work(&mut self) {
        for index in 0..SUBMISSIONS {
            self.work.push(Work::choose(index, self.nodes.len() as u32, &mut self.dice));
            let delay = self.dice.seconds(0..=STORM_SECONDS * 2 / 3);
            self.after(delay, move |world| world.ask(Wish::Submit(index)));
        }
        (0..INTERVENTIONS).for_each(|_| self.sometime(Self::intervene));
        self.after(INSPECTION_PAUSE, Self::inspect);
    }

    fn intervene(&mut self) {
        match self.dice.number(1..=10) {
            1..=2 => self.act_on_a_job(JobAction::Cancel),
            3..=5 => self.act_on_a_job(JobAction::Requeue { hold: None }),
            6 => self.act_on_a_job(JobAction::Suspend),
            7..=8 => {
                let runs = self.books.live.values().filter_map(|job| job.run.as_ref());
                let step = self.dice.any(runs.flat_map(|run| &run.steps)).map(|step| step.id);
                step.into_iter().for_each(|step| self.ask(Wish::CancelStep(step)));
            }
            9 => {
                let name = self.dice.any(&self.nodes).unwrap().name.clone();
                self.set_node(&name, NodeAction::Down);
            }
            _ => {
                self.note("client", "scontrol reconfigure");
                self.saw(Sight::Reconfigured);
                let site = Site::new(self.settings.clone());
                self.tell(Command::Reconfigure(site.into(), oneshot::channel().0));
            }
        }
    }

    /// Mostly on one that has started, and now and then on one that has finished.
    fn act_on_a_job(&mut self, action: JobAction) {
        let is_any = self.dice.percent(30);
        let live = self.books.live.values().filter(|job| is_any || job.run.is_some());
        let finished = self.books.finished.values().filter(|_| is_any);
        let Some(job) = self.dice.any(live.chain(finished)) else { return };
        self.work[index_of(&job.spec)].may_be_cancelled |= action == JobAction::Cancel;
        self.ask(Wish::Control(job.id, action));
    }

    fn set_node(&mut self, name: &str, action: NodeAction) {
        let reason = (action == NodeAction::Down).then(|| "repairs".into());
        let (nodes, action) = (name.parse().unwrap(), Some(action));
        self.ask(Wish::Nodes(NodeUpdate { nodes, action, reason, ..NodeUpdate::default() }));
    }

    /// The administrator undoes what only an administrator can. A node that was merely silent, and
    /// a job that a preemptor suspended, must come back by themselves.
    fn inspect(&mut self) {
        self.after(INSPECTION_PAUSE, Self::inspect);
        let Some(controller) = &self.controller else { return };
        for node in controller.view().snapshot.cluster().nodes {
            if node.record.drained || node.record.down && !node.record.unresponsive {
                self.set_node(&node.record.name, NodeAction::Resume);
            }
        }
        let wishes = self.books.live.values().filter_map(|job| match &job.run {
            None if job.hold.is_some() => Some(Wish::Control(job.id, JobAction::Release)),
            Some(run) if job.state == JobState::Suspended && run.preemption.is_none() => {
                Some(Wish::Control(job.id, JobAction::Resume))
            }
            _ => None,
        });
        Vec::from_iter(wishes).into_iter().for_each(|wish| self.ask(wish));
    }

    /// The `srun`s of a script that has just started.
    pub fn plan_steps(&mut self, node: usize, attempt: AttemptId, work: usize) {
        for _ in 0..self.work[work].steps {
            let Work { nodes, spec, .. } = &self.work[work];
            let has_gpus = !spec.resources.gres_per_node.is_empty();
            let resources = asking_for(self.dice.number(1..=*nodes), 1, has_gpus.into());
            let request = StepRequest { resources, exact: true, ..StepRequest::default() };
            let delay = self.dice.seconds(0..=10);
            self.after(delay, move |world| {
                let script = world.nodes[node].processes.get(&attempt);
                if script.is_some_and(|script| script.phase == Phase::Running) {
                    world.ask(Wish::Step(attempt.job, request.into()));
                }
            });
        }
    }

    /// `srun` brings its grant to each node.
    pub fn run_step(&mut self, step: Step) {
        let (step, duration) = (Arc::new(step), self.dice.seconds(0..=15));
        let until = self.now.plus(SRUN_PATIENCE);
        for share in &step.shares {
            let node = self.nodes.iter().position(|node| node.name == share.node).unwrap();
            self.reach_node(node, step.clone(), duration, until);
        }
        let (id, srun_lasts) = (step.id, self.dice.seconds(5..=30));
        self.after(srun_lasts, move |world| world.patrol(id));
    }

    fn reach_node(&mut self, node: usize, step: Arc<Step>, duration: Duration, until: Timestamp) {
        let delay = self.dice.millis(1..=1000);
        self.after(delay, move |world| {
            if !world.start_step(node, &step, duration) && world.now < until {
                world.reach_node(node, step, duration, until);
            }
        });
    }

    /// Stands in for the controller's watch over steps whose `srun` has gone.
    fn patrol(&mut self, step: StepId) {
        if self.books.live.get(&step.attempt.job).is_some_and(|job| job.step(step).is_some()) {
            self.tell(Command::Abandon(Ward::Step(step)));
            self.after(PATROL_PAUSE, move |world| world.patrol(step));
        }
    }
}
