//! One run of a job as Slurm's accounts have it, with the batch script as its first step.

use std::time::Duration;

use skerry_model::{ExitStatus, GpuUse, Hostlist, Job, JobState, JobView, NodeShare, Reason};
use skerry_model::{Resource, ResourceUsage, Step, StepNumber, StepShare, Text, Timestamp};
use skerry_model::{Tres, Uid};

use crate::slurm::display::step::has_script;

/// When a job or a step ran.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub suspended: Duration,
    now: Timestamp,
}

impl Span {
    /// The end less the start, as they are shown in whole seconds, and less the time suspended.
    pub fn elapsed(&self) -> Duration {
        let Some(start) = self.start else { return Duration::ZERO };
        let end = self.end.unwrap_or(self.now).minus(self.suspended).max(start);
        Duration::from_secs(end.seconds().abs_diff(start.seconds()))
    }

    fn truncate(&mut self, first: Timestamp, last: Timestamp) {
        let end = self.end.map_or(last, |end| end.min(last));
        (self.start, self.end) =
            (Some(self.start.map_or(end, |it| it.max(first).min(end))), Some(end));
    }
}

/// How a job or a step stands or ended.
#[derive(Clone, Copy, Debug)]
pub struct Fate {
    pub state: JobState,
    pub exit: ExitStatus,
    pub cancelled_by: Option<Uid>,
}

pub struct RunStep {
    /// None is the batch script.
    pub number: Option<StepNumber>,
    pub name: Text,
    pub command: Text,
    pub started: Timestamp,
    pub span: Span,
    pub fate: Fate,
    pub nodes: Hostlist,
    pub tasks: u32,
    pub layout: Text,
    pub allocated: Tres,
    /// None until it has ended, or if its node never told.
    pub usage: Option<ResourceUsage>,
}

pub struct Run {
    pub view: JobView,
    pub span: Span,
    pub fate: Fate,
    pub allocated: Tres,
    pub steps: Vec<RunStep>,
    /// False if only some of its steps were asked for.
    pub has_own_line: bool,
}

/// What keeps or kept the job from starting, other than its turn.
pub fn reason(view: &JobView) -> Reason {
    match view.reason {
        Reason::Priority | Reason::Resources => Reason::None,
        _ if view.job.run.is_some() => Reason::None,
        reason => reason,
    }
}

/// A step is charged no billing and holds no licenses.
fn step_tres(shares: &[NodeShare]) -> Tres {
    let mut tres = Tres::of_shares(shares, &[]);
    tres.remove(&Resource::Billing);
    tres
}

/// The step's part of what the job holds on that node.
fn part_of(whole: &NodeShare, part: &StepShare) -> NodeShare {
    let (cpus, memory) = (part.cpus, part.memory.unwrap_or(whole.memory));
    let (mut gpus, gres) = (whole.gpus.clone(), part.gres.clone());
    gpus.iter_mut().for_each(|grant| grant.gpus = grant.gpus.intersection(part.gpus));
    NodeShare { cpus, memory, gpus, gres, ..NodeShare::default() }
}

fn script_state(job: &Job) -> JobState {
    let Some(ending) = &job.ending else { return job.state };
    match ending.exit {
        ExitStatus::OUT_OF_MEMORY => JobState::OutOfMemory,
        exit if exit.signal > 0 => JobState::Cancelled,
        exit if exit.code > 0 => JobState::Failed,
        _ if ending.script_usage.is_some() || job.state == JobState::Completed => {
            JobState::Completed
        }
        // Its node never told how it ended.
        _ => JobState::Cancelled,
    }
}

impl Run {
    /// Without `steps`, the batch script is left out too.
    pub fn new(view: JobView, steps: Option<&[Step]>, now: Timestamp) -> Self {
        let job = view.job.clone();
        let suspended = job.run.as_ref().map_or(Duration::ZERO, |run| {
            let since = run.suspension_changed.filter(|_| job.state == JobState::Suspended);
            run.time_suspended.saturating_add(now.since(since.unwrap_or(now)))
        });
        // The status of a script that was stopped from outside is on the script's own line.
        let is_own_end = job.state.is_own_end();
        let fate = Fate {
            state: job.state,
            exit: if is_own_end { job.exit() } else { ExitStatus::default() },
            cancelled_by: job.ending.as_ref().and_then(|ending| ending.cancelled_by),
        };
        let span = Span { start: job.started(), end: job.ended(), suspended, now };
        let allocated = Tres::allocated(&job);
        let mut run = Self { view, span, fate, allocated, steps: Vec::new(), has_own_line: true };
        if let Some(steps) = steps {
            run.steps =
                run.script().into_iter().chain(steps.iter().map(|it| run.step(it))).collect();
        }
        run
    }

    fn shares(&self) -> &[NodeShare] {
        self.view.job.run.as_ref().map_or(&[], |run| &run.shares)
    }

    fn script(&self) -> Option<RunStep> {
        let job = &self.view.job;
        let share = job.run.as_ref()?.script_share().filter(|_| has_script(job))?;
        let usage = job.ending.as_ref().and_then(|ending| ending.script_usage.clone());
        Some(RunStep {
            number: None,
            name: "batch".into(),
            command: Text::default(),
            started: job.started()?,
            span: self.span,
            fate: Fate { state: script_state(job), exit: job.exit(), cancelled_by: None },
            nodes: [share.node.as_str()].into_iter().collect(),
            tasks: 1,
            layout: "Unknown".into(),
            allocated: step_tres(std::slice::from_ref(share)),
            usage: usage.map(|usage| ResourceUsage {
                max_rss_node: share.node.clone(),
                tasks: usage.tasks.map(|tasks| tasks.on_node(&share.node).into()),
                ..usage
            }),
        })
    }

    fn step(&self, step: &Step) -> RunStep {
        let (job, has_ended) = (&self.view.job, step.state.is_finished());
        let (end, now) = (step.ended.filter(|_| has_ended), self.span.now);
        // Only the job's sum of suspensions is kept. It goes to the steps that saw the last one.
        let changed = job.run.as_ref().and_then(|run| run.suspension_changed);
        let was_suspended =
            changed.is_some_and(|at| (step.started..=end.unwrap_or(now)).contains(&at));
        let length = end.unwrap_or(now).since(step.started);
        let suspended =
            if was_suspended { self.span.suspended.min(length) } else { Duration::ZERO };
        let fate = match has_ended {
            true => Fate { state: step.state, exit: step.exit, cancelled_by: step.cancelled_by },
            false => Fate { state: job.state, exit: ExitStatus::default(), cancelled_by: None },
        };
        // A step's nodes come in the order of the job's.
        let mut wholes = self.shares().iter();
        let parts = step.shares.iter().filter_map(|part| {
            wholes.find(|whole| whole.node == part.node).map(|whole| part_of(whole, part))
        });
        RunStep {
            number: Some(step.id.number),
            name: step.name.clone(),
            command: step.command.clone(),
            started: step.started,
            span: Span { start: Some(step.started), end, suspended, now },
            fate,
            nodes: step.nodes(),
            tasks: step.tasks(),
            layout: step.distribution.clone(),
            allocated: step_tres(&Vec::from_iter(parts)),
            usage: Some(&step.usage).filter(|it| has_ended && **it != Default::default()).cloned(),
        }
    }

    pub fn truncate(&mut self, first: Timestamp, last: Timestamp) {
        self.span.truncate(first, last);
        self.steps.iter_mut().for_each(|step| step.span.truncate(first, last));
    }

    /// Of the steps that are shown.
    pub fn usage(&self) -> ResourceUsage {
        let mut sum = ResourceUsage::default();
        self.steps.iter().flat_map(|step| &step.usage).for_each(|usage| sum.add(usage));
        sum
    }

    /// Of all its GPUs. They are read for the job, and not for its steps.
    pub fn gpu_use(&self) -> GpuUse {
        self.shares().iter().map(|share| share.gpu_use).fold(GpuUse::default(), GpuUse::plus)
    }

    /// From when it could start until it did, or ended.
    pub fn time_waited(&self) -> Duration {
        let job = &self.view.job;
        let until = job.started().or(job.ended()).unwrap_or(self.span.now);
        let since = job.eligible.unwrap_or(until).min(until);
        Duration::from_secs(until.seconds().abs_diff(since.seconds()))
    }
}
