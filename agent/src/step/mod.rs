//! From what `srun` asks and the controller grants, to what a supervisor starts.

mod cpus;
mod gpus;
mod memory;
#[cfg(test)]
mod tests;
mod usage;

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, ensure};
use prost::Message;
use skerry_model::{CpuBind, CpuRule, ExitStatus, GpuBind, GpuRule, Step};
use skerry_model::{StepShare, StepStop, TimeLimit, Timestamp};
use skerry_proto::Wire;
use skerry_supervisor::protocol::StepOutcome;
use skerry_supervisor::stream::{Halt, StepLaunch, StepPlan, TaskPlacement};

use self::cpus::StepCpus;
use self::memory::StepMemory;
pub use self::usage::usage_of;
use crate::environment::{self, Inherited, Task};
use crate::jobs::Terms;
use crate::ledger::StepResult;

/// Every task gets the list of all masks. Past this size, each gets only its own.
const MAX_MASK_LIST_BYTES: usize = 8 << 10;

/// A step on this node.
pub struct Here<'a> {
    pub terms: &'a Terms,
    pub step: &'a Step,
    pub share: &'a StepShare,
}

/// Counts a launch's tasks without making room for them.
#[derive(Message)]
struct Census {
    #[prost(message, repeated, tag = "6")]
    tasks: Vec<()>,
}

/// `launch` is an encoded [`StepLaunch`], from the job's owner at `caller`. An error is for that user.
pub fn plan(launch: &[u8], step: &Step, terms: &Terms, caller: IpAddr) -> Result<StepPlan> {
    let share = step.shares.iter().find(|share| share.node == terms.site.local.name.node);
    let share = share.with_context(|| format!("step {} has no tasks on this node", step.id))?;
    let (asked, granted) = (Census::decode(launch)?.tasks.len(), share.ranks.len() as usize);
    ensure!(asked == granted, "step {} has {granted} tasks on this node, not {asked}", step.id);
    let (here, mut launch) = (Here { terms, step, share }, StepLaunch::decode(launch)?);

    let variables = Inherited::from(std::mem::take(&mut launch.environment));
    let placements = place(&here, &launch, &variables)?;
    launch.environment = environment::of_step(variables, &here, &launch, caller);
    launch.overrides.clear();
    let propagate = launch.propagate.take().map(|limits| limits.names);
    let carried = propagate.as_ref().unwrap_or(&terms.site.propagate_limits);
    launch.limits.retain(|limit| carried.contains(&limit.name));
    let time_limit = step.time_limit.and_then(TimeLimit::duration).to_wire();
    let memory = share.own_memory(&terms.launch.share);
    let memory = memory.map(|given| terms.site.local.confiner.memory_limit(given, &terms.site));
    Ok(StepPlan { number: step.id.number.0, launch, placements, time_limit, memory })
}

fn place(
    here: &Here<'_>,
    launch: &StepLaunch,
    variables: &Inherited,
) -> Result<Vec<TaskPlacement>> {
    let site = &here.terms.site;
    let cpu_bind: CpuBind = launch.cpu_bind.parse().map_err(|it| anyhow!("--cpu-bind: {it}"))?;
    let gpu_bind: GpuBind = launch.gpu_bind.parse().map_err(|it| anyhow!("--gpu-bind: {it}"))?;
    let cpus = StepCpus::new(here, variables);
    let rule = match cpus.settle(cpu_bind.rule) {
        // A task that may run anywhere has no closest GPU.
        CpuRule::Automatic if gpu_bind.rule == GpuRule::Closest => CpuRule::Domains,
        rule => rule,
    };
    let seats = cpus.seats(&rule)?;
    let cores = Vec::from_iter(seats.iter().map(|seat| &seat.cores));
    let grants = gpus::grants(&gpu_bind.rule, here, &cores);
    let memory = StepMemory::new(variables, cpus.are_real.then_some(&site.local.hardware.domains))?;
    let is_bound = cpus.are_real && !cpus::is_unbound(&rule);
    let masks = Vec::from_iter(seats.iter().filter(|_| is_bound).map(|seat| seat.mask())).join(",");
    let masks = Some(masks).filter(|masks| masks.len() <= MAX_MASK_LIST_BYTES);

    let tasks = (0..).zip(&launch.tasks).zip(seats.iter().zip(grants));
    let placements = tasks.map(|((local_id, task), (seat, grant))| {
        let (node, rank) = (&site.local.name.node, task.rank);
        let mut report = Vec::new();
        if cpu_bind.verbose && site.bind_cores {
            let (mask, done) = (seat.mask(), if cpus.are_real { "set" } else { "is pretend" });
            report.push(format!(
                "cpu-bind=MASK - {node}, task {rank:2} {local_id:2}: mask {mask} {done}"
            ));
        }
        report
            .extend(grant.warning.map(|it| format!("skerry: warning: {node}: task {rank}: {it}")));
        if gpu_bind.verbose && !here.share.gpus.is_empty() {
            report.push(gpus::report(grant.gpus, here));
        }
        let memory_nodes = memory.nodes(local_id, &seat.cpus)?;
        report.extend(memory.report(node, rank, local_id, &memory_nodes));
        let mask = is_bound.then(|| masks.clone().unwrap_or_else(|| seat.mask()));
        let (cores, gpus, is_verbose) = (&seat.cores, grant.gpus, cpu_bind.verbose);
        let task = Task { rank, local_id, cores, mask, is_verbose, gpus };
        Ok(TaskPlacement {
            cpus: if cpus.are_real { seat.cpus.iter().collect() } else { Vec::new() },
            environment: environment::of_task(&task, &here.terms.launch, site),
            report: report.into_iter().flat_map(|line| (line + "\n").into_bytes()).collect(),
            memory_nodes: memory_nodes.iter().collect(),
            memory_is_preferred: memory.bind.prefers,
        })
    });
    placements.collect()
}

const STOPS: [(StepStop, Halt); 4] = [
    (StepStop::Cancelled, Halt::Cancelled),
    (StepStop::TimeLimit, Halt::TimeLimit),
    (StepStop::Abandoned, Halt::Abandoned),
    (StepStop::NodeFailure, Halt::NodeFailure),
];

pub fn halt_of(stop: StepStop) -> Halt {
    STOPS.into_iter().find(|pair| pair.0 == stop).map_or(Halt::Cancelled, |pair| pair.1)
}

pub fn result_of(outcome: StepOutcome, node: &str) -> StepResult {
    let byte = |number| u8::try_from(number).unwrap_or(u8::MAX);
    let stop = STOPS.into_iter().find(|pair| outcome.halt.is_some() && pair.1 == outcome.halt());
    StepResult {
        exit: ExitStatus { code: byte(outcome.code), signal: byte(outcome.signal) },
        stop: stop.map(|pair| pair.0),
        at: Timestamp(outcome.ended),
        usage: usage_of(outcome.usage, node),
    }
}
