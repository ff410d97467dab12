//! Between the cluster's vocabulary and the supervisor's.

use std::sync::Arc;
use std::time::Duration;

use skerry_model::{
    AttemptClock, EndCause, ExitStatus, GpuSet, JobKind, Launch, OpenMode, PatternValues,
};
use skerry_model::{Signal, SignalTarget, StepOrder, StopCause, Text, Timestamp};
use skerry_proto::{Malformed, Wire, v1};
use skerry_supervisor::protocol::{self, Batch, Cause, Clock, Command, Limit, Outcome, Plan};
use skerry_supervisor::protocol::{SignalStep, StopReason, StopStep, Target, Warning};
use skerry_topology::{Gpu, Machine};

use crate::confine::Fence;
use crate::ledger::{End, Instruction};
use crate::{Local, environment, step};

/// The script and what it inherits from its submitter. Empty on every node but the first.
#[derive(Default)]
pub struct Contents {
    pub script: Vec<u8>,
    pub environment: v1::Environment,
}

/// Where a job runs: this machine, on the terms of the controller's Welcome.
pub struct Site {
    pub local: Arc<Local>,
    pub cluster: String,
    /// The node as the controller sees it.
    pub machine: Machine,
    pub kill_wait: Duration,
    pub propagate_limits: Vec<String>,
    pub bind_cores: bool,
    pub pretend: bool,
    pub export_nics: bool,
    pub topology_address: String,
    pub topology_pattern: String,
    pub fence: Option<Fence>,
    /// Jobs can open only their own GPUs. One that is running keeps the answer that it began with.
    pub is_fenced: bool,
    /// What all of this was read from.
    pub welcome: v1::Welcome,
}

impl Site {
    pub fn new(local: &Arc<Local>, welcome: v1::Welcome) -> Result<Self, Malformed> {
        let machine: Machine = Wire::from_wire(welcome.machine.clone())?;
        let fence = local.confiner.fence(&machine, &local.hardware).filter(|_| !welcome.pretend);
        Ok(Self {
            local: Arc::clone(local),
            cluster: welcome.cluster.clone(),
            machine,
            is_fenced: fence.is_some(),
            fence,
            kill_wait: Wire::from_wire(welcome.kill_wait)?,
            propagate_limits: welcome.propagate_limits.clone(),
            bind_cores: welcome.bind_cores,
            pretend: welcome.pretend,
            export_nics: welcome.export_nics,
            topology_address: welcome.topology_address.clone(),
            topology_pattern: welcome.topology_pattern.clone(),
            welcome,
        })
    }

    /// The number and the description that discovery gave one of the controller's GPUs. A node may
    /// be configured with only some of those that it has.
    pub fn found_gpu(&self, gpu: u32) -> Option<(u32, &Gpu)> {
        let uuid = &self.machine.gpus.get(gpu as usize).filter(|_| !self.pretend)?.uuid;
        let mut found = (0..).zip(&self.local.hardware.machine.gpus);
        found.find(|(index, it)| if uuid.is_some() { it.uuid == *uuid } else { *index == gpu })
    }

    /// The only GPUs that the job can open. None if it can open all.
    pub fn open_gpus(&self, job: &Launch) -> Option<GpuSet> {
        self.is_fenced.then(|| job.share.gpu_set())
    }

    /// The Linux CPUs of each core. None if jobs are not bound here.
    pub fn real_cores(&self) -> Option<Vec<Vec<u32>>> {
        let is_bound = self.bind_cores && !self.pretend;
        is_bound.then(|| self.local.hardware.processors.cores_of(&self.machine))?
    }
}

/// Fails with the attempt's end if this agent may not run it.
pub fn of(launch: &Launch, contents: Contents, site: &Site) -> Result<Plan, Outcome> {
    let (owner, node, me) = (&launch.owner, &site.local.name.node, site.local.user);
    if !me.is_root() && me.as_raw() != owner.uid.0 {
        let problem = format!(
            "the agent of {node} runs as uid {me} and not as root, so it cannot run the jobs of {} \
             (uid {})",
            owner.user, owner.uid
        );
        return Err(Outcome::new(Cause::LaunchFailed, problem));
    }
    let warning = launch.spec.warning.map(|warning| {
        let target = if warning.batch_only { SignalTarget::Batch } else { SignalTarget::Steps };
        let before = u64::from(warning.seconds_before) * 1000;
        Warning { signal: signal_of(warning.signal, target), before }
    });
    let cores = site.real_cores().unwrap_or_default();
    let cpus = launch.share.cores.iter().filter_map(|core| cores.get(core as usize));
    let cpus = Vec::from_iter(cpus.flatten().copied());
    Ok(Plan {
        job: launch.attempt.job.0,
        node: node.clone(),
        uid: owner.uid.0,
        gid: owner.gid.0,
        clock: clock_of(launch.clock),
        kill_wait: site.kill_wait.to_wire(),
        unkillable_timeout: site.welcome.unkillable_timeout,
        warning,
        cgroups: site.local.confiner.cgroups_of(launch, &cpus, site),
        homes: site.local.confiner.homes(),
        cpus,
        batch: has_script(launch).then(|| batch_of(launch, contents, site)),
        hooks: crate::hooks::of(launch, site),
    })
}

pub fn has_script(launch: &Launch) -> bool {
    launch.position == launch.script_position && launch.spec.kind == JobKind::Batch
}

/// None if no script of the attempt runs here.
pub fn error_file(launch: &Launch, site: &Site) -> Option<Vec<u8>> {
    let [.., stderr] = stream_paths(launch, site);
    has_script(launch).then_some(stderr)
}

fn stream_paths(launch: &Launch, site: &Site) -> [Vec<u8>; 3] {
    let values = PatternValues {
        job: launch.attempt.job,
        array: launch.array.as_ref().map_or(launch.attempt.job, |array| array.array_id),
        array_task: launch.array.as_ref().and_then(|array| array.task()),
        name: &launch.spec.name,
        user: &launch.owner.user,
        // Pretend nodes share one host, whose name would not tell them apart.
        node: Some(if site.pretend { &site.local.name.node } else { &site.local.name.host }),
        step: None,
        node_position: launch.position,
        rank: 0,
    };
    launch.spec.process.stream_paths(&values, launch.array.is_some()).map(Text::into_bytes)
}

fn batch_of(launch: &Launch, contents: Contents, site: &Site) -> Batch {
    let process = &launch.spec.process;
    let [stdin, stdout, stderr] = stream_paths(launch, site);
    let carried = process.propagate.as_ref().unwrap_or(&site.propagate_limits);
    let limits = contents.environment.limits.into_iter().filter(|it| carried.contains(&it.name));
    let is_first_run = launch.attempt.restarts == 0;
    Batch {
        script: contents.script,
        arguments: process.arguments.to_wire(),
        environment: environment::of_batch_job(contents.environment.variables, launch, site),
        login_environment: process.login_environment,
        work_dir: process.work_dir.to_wire(),
        stdin,
        stdout,
        stderr,
        truncate: process.open_mode.map_or(is_first_run, |mode| mode == OpenMode::Truncate),
        umask: process.umask,
        limits: limits.map(|limit| Limit { name: limit.name, soft: limit.soft }).collect(),
    }
}

fn clock_of(clock: AttemptClock) -> Clock {
    Clock { remaining: clock.remaining.to_wire(), suspended: clock.suspended }
}

fn signal_of(signal: Signal, target: SignalTarget) -> protocol::Signal {
    let target = match target {
        SignalTarget::Steps => Target::Steps,
        SignalTarget::Batch => Target::Batch,
        SignalTarget::Full => Target::Full,
    };
    protocol::Signal { number: signal.0.into(), target: target.into() }
}

pub fn command_of(instruction: Instruction) -> Command {
    let reason_of = |cause| match cause {
        StopCause::Finished => StopReason::Finished,
        StopCause::Cancelled => StopReason::Cancelled,
        StopCause::TimeLimit => StopReason::TimeLimit,
        StopCause::NodeFailure => StopReason::NodeFailure,
        StopCause::Requeued => StopReason::Requeued,
        StopCause::Preempted => StopReason::Preempted,
    };
    match instruction {
        Instruction::Stop(cause) => Command::Stop(reason_of(cause).into()),
        Instruction::Signal(signal, target) => Command::Signal(signal_of(signal, target)),
        Instruction::SetClock(clock) => Command::SetClock(clock_of(clock)),
        Instruction::Step(number, StepOrder::Stop(stop)) => {
            Command::StopStep(StopStep { number: number.0, halt: step::halt_of(stop).into() })
        }
        Instruction::Step(number, StepOrder::Signal(signal)) => {
            Command::SignalStep(SignalStep { number: number.0, signal: signal.0.into() })
        }
        Instruction::Step(number, StepOrder::SetLimit(limit)) => {
            let limit = limit.duration().map(|limit| limit.as_secs() * 1000);
            Command::LimitStep(skerry_supervisor::protocol::LimitStep { number: number.0, limit })
        }
        Instruction::Step(number, StepOrder::Forget) => Command::ForgetStep(number.0),
    }
}

const CAUSES: [(EndCause, Cause); 6] = [
    (EndCause::Exited, Cause::Exited),
    (EndCause::Stopped, Cause::Stopped),
    (EndCause::TimeLimit, Cause::TimeLimit),
    (EndCause::LaunchFailed, Cause::LaunchFailed),
    (EndCause::NodeFault, Cause::NodeFault),
    (EndCause::PrologFailed, Cause::PrologFailed),
];

pub fn end_of(outcome: Outcome) -> End {
    let cause = CAUSES.into_iter().find(|(_, cause)| *cause == outcome.cause());
    let byte = |number| u8::try_from(number).unwrap_or(u8::MAX);
    End {
        cause: cause.map_or(EndCause::NodeFault, |(cause, _)| cause),
        exit: ExitStatus { code: byte(outcome.code), signal: byte(outcome.signal) },
        at: Timestamp(outcome.ended),
        explanation: outcome.explanation.into(),
        epilog_failure: outcome.epilog_failure.into(),
        // A script runs on its job's first node, which needs no naming.
        usage: outcome.usage.as_deref().map(|&usage| crate::step::usage_of(usage, "").into()),
    }
}

pub fn outcome_of(end: End) -> Outcome {
    let cause = CAUSES.into_iter().find(|(cause, _)| *cause == end.cause);
    let cause = cause.map_or(Cause::NodeFault, |(_, cause)| cause);
    let (code, signal) = (end.exit.code.into(), end.exit.signal.into());
    Outcome { code, signal, ended: end.at.0, ..Outcome::new(cause, end.explanation.into_bytes()) }
}

#[cfg(test)]
mod tests {
    use nix::unistd::Uid;

    use super::*;
    use crate::fixtures::{launch, local, site};

    #[test]
    fn only_root_runs_other_users_jobs_and_only_the_first_node_the_script() {
        let mut launch = Launch { position: 1, ..launch(1) };
        Arc::make_mut(&mut launch.owner).uid.0 = 2001;
        let plan_as = |uid| {
            let local = Local { user: Uid::from_raw(uid), ..local() };
            of(&launch, Contents::default(), &site(local)).map_err(end_of)
        };
        assert_eq!(plan_as(0).unwrap().batch, None);
        assert!(plan_as(2001).is_ok());
        let refusal = plan_as(2002).unwrap_err();
        assert_eq!(refusal.cause, EndCause::LaunchFailed);
        assert!(refusal.explanation.to_string().contains("jobs of alice (uid 2001)"));
    }

    #[test]
    fn a_requeued_job_appends_unless_it_asked_to_truncate() {
        for (restarts, open_mode, truncate) in [
            (0, None, true),
            (1, None, false),
            (0, Some(OpenMode::Append), false),
            (1, Some(OpenMode::Truncate), true),
        ] {
            let mut launch = launch(1);
            launch.attempt.restarts = restarts;
            Arc::make_mut(&mut launch.spec).process.open_mode = open_mode;
            assert_eq!(batch_of(&launch, Contents::default(), &site(local())).truncate, truncate);
        }
    }

    #[test]
    fn the_jobs_choice_of_limits_overrides_the_sites() {
        let site = Site { propagate_limits: vec!["STACK".into()], ..site(local()) };
        for (propagate, expected) in [(None, "STACK"), (Some(vec!["CORE".into()]), "CORE")] {
            let mut launch = launch(1);
            Arc::make_mut(&mut launch.spec).process.propagate = propagate;
            let mut contents = Contents::default();
            let limit = |name: &str| v1::ResourceLimit { name: name.into(), soft: None };
            contents.environment.limits = ["CORE", "STACK"].map(limit).into();
            let carried = batch_of(&launch, contents, &site).limits;
            assert_eq!(carried, [Limit { name: expected.into(), soft: None }]);
        }
    }
}
