//! New steps.

use std::sync::Arc;

use skerry_model::limits::{MAX_LIVE_STEP_BYTES, MAX_LIVE_STEPS, MAX_NAME_BYTES, MAX_STEP_TASKS};
use skerry_model::{Caller, Distribution, Job, JobId, JobState, Refusal, RefusalCode, Run, Step};
use skerry_model::{Resources, StepId, StepNumber, StepRequest, StepShare, Text, Timestamp};

use super::layout::{Layout, Problem};
use super::room::Room;
use super::want::{Density, Want, too_many_tasks};
use super::{deal, nodes, refusal};
use crate::jobs::hooks::holds_back;
use crate::jobs::{check_counts, check_length, check_list_lengths, check_owner};
use crate::{RESTORED_STEP_STRIDE, Scheduler};

fn check_form(request: &StepRequest) -> Result<(), Refusal> {
    for (what, text) in
        [("the step's name", &request.name), ("the host's name", &request.source_host)]
    {
        check_length(what, text.len(), MAX_NAME_BYTES)?;
        if text.as_bytes().contains(&0) {
            return Err(RefusalCode::InvalidArgument.because(format!("{what} holds a NUL byte")));
        }
    }
    check_list_lengths([request.resources.gres_per_node.len()])?;
    check_counts(&request.resources).map_err(|cause| RefusalCode::InvalidArgument.because(cause))
}

fn steps_made(run: &Run, restored: Timestamp) -> u32 {
    if run.started < restored { run.next_step.0 % RESTORED_STEP_STRIDE } else { run.next_step.0 }
}

/// The job's run, if it can take a step now.
fn open_run(job: &Job, max_step_count: u32, restored: Timestamp) -> Result<&Run, Refusal> {
    let refuse = |code: RefusalCode| code.because(format!("job {} is {}", job.id, job.state));
    match (job.state, job.run.as_deref()) {
        (JobState::Running, Some(run)) if run.hooks.on_controller.is_some() => {
            Err(RefusalCode::Disabled.because(format!("job {} waits for PrologSlurmctld", job.id)))
        }
        // Until its launch, the script's node could not keep a stopped step from starting.
        (JobState::Running, _) if holds_back(job, 0) => {
            Err(RefusalCode::Disabled.because(format!("job {} waits for its Prolog", job.id)))
        }
        (JobState::Running, Some(run)) if steps_made(run, restored) >= max_step_count => {
            Err(RefusalCode::StepLimit.because(format!("MaxStepCount is {max_step_count}")))
        }
        (JobState::Running, Some(run)) if run.steps.len() >= MAX_LIVE_STEPS => {
            Err(RefusalCode::NodesBusy
                .because(format!("it waits for one of the job's {MAX_LIVE_STEPS} steps to end")))
        }
        (JobState::Running, Some(run)) => Ok(run),
        (JobState::Pending, _) => Err(refuse(RefusalCode::Pending)),
        (JobState::Suspended, _) => Err(refuse(RefusalCode::Disabled)),
        _ => Err(match job.ending.as_ref().filter(|ending| !ending.explanation.is_empty()) {
            Some(ending) => RefusalCode::AlreadyEnding.because(&ending.explanation),
            None => refuse(RefusalCode::AlreadyEnding),
        }),
    }
}

fn check_threads(asked: &Resources, job: &Resources, rooms: &[Room<'_>]) -> Result<(), Refusal> {
    let most = job.threads_per_core.or_else(|| rooms.iter().map(Room::threads_per_core).max());
    match most.filter(|&most| asked.threads_per_core > Some(most)) {
        Some(most) => Err(RefusalCode::TooManyThreads
            .because(format!("the job has {most} thread(s) of each core"))),
        None => Ok(()),
    }
}

/// Roughly what the step adds to its job's record.
fn record_size(step: &Step) -> usize {
    let of_share = |share: &StepShare| {
        let runs = share.ranks.ranges().count() + share.cores.ranges().count();
        32 + share.node.len() + 14 * runs
    };
    let texts = step.name.len() + step.command.len() + step.source_host.len();
    128 + texts + step.shares.iter().map(of_share).sum::<usize>()
}

/// Overlapping steps need no resources, so nothing else keeps them from swamping the controller.
fn check_record_size(job: &Job, step: &Step) -> Result<(), Refusal> {
    let live = job.run.iter().flat_map(|run| &run.steps);
    let (size, others) = (record_size(step), live.map(|step| record_size(step)).sum::<usize>());
    if others > 0 && size + others > MAX_LIVE_STEP_BYTES {
        return Err(RefusalCode::NodesBusy.because(format!(
            "it waits for other steps to end, since a job's step records may take only {} MiB",
            MAX_LIVE_STEP_BYTES >> 20
        )));
    }
    Ok(())
}

/// As in Slurm, a density that the job could never meet gives way to the number of tasks.
fn lay_out<'a>(problem: Problem<'a>, rooms: &'a [Room<'a>]) -> Result<Layout<'a>, Refusal> {
    if let Some(layout) = problem.solve(rooms) {
        return Ok(layout);
    }
    let empty: Vec<_> = rooms.iter().map(Room::emptied).collect();
    if problem.solve(&empty).is_some() {
        Err(refusal::busy(problem, rooms))
    } else if problem.keeps_density && !matches!(problem.want.density, Density::Listed(_)) {
        lay_out(Problem { keeps_density: false, ..problem }, rooms)
    } else {
        Err(refusal::too_large(problem, &empty))
    }
}

/// Slurm's name for it, which calls one task on each node cyclic.
fn distribution_name(request: &StepRequest, shares: &[StepShare]) -> Text {
    let name = match request.distribution {
        Distribution::Block if shares.iter().any(|share| share.ranks.len() > 1) => "Block",
        Distribution::Block | Distribution::Plane(1) => "Cyclic",
        Distribution::Plane(_) => "Plane",
        Distribution::Arbitrary(_) => "Arbitrary",
    };
    if request.pack { format!("{name},Pack").into() } else { name.into() }
}

/// A step that counts its CPUs by its GPUs divides them among its tasks.
fn cpus_per_task(want: &Want, shares: &[StepShare]) -> u32 {
    let by_gpus = shares.iter().filter_map(|share| {
        want.cpus_per_gpu?.saturating_mul(share.gpus.len()).checked_div(share.ranks.len())
    });
    by_gpus.min().unwrap_or(0).max(want.cpus_per_task)
}

impl Scheduler {
    /// Gives a step its part of a running job. A refusal changes nothing, and if its code
    /// [is a wait](RefusalCode::is_step_wait), a change to the job may bring another answer.
    pub fn create_step(
        &mut self,
        caller: Caller,
        id: JobId,
        request: &StepRequest,
    ) -> Result<Arc<Step>, Refusal> {
        check_form(request)?;
        let step = {
            let job = self.known_job(id)?;
            check_owner(caller, &job)?;
            let step = self.draft_step(&job, request)?;
            check_record_size(&job, &step)?;
            Arc::new(step)
        };
        if let Some(mut job) = self.take(id) {
            if let Some(run) = job.run.as_deref_mut() {
                run.steps.push(step.clone());
                run.next_step = StepNumber(step.id.number.0 + 1);
            }
            self.put(job);
        }
        Ok(step)
    }

    fn draft_step(&mut self, job: &Job, request: &StepRequest) -> Result<Step, Refusal> {
        let (policy, resources) = (&self.settings.policy, &job.spec.resources);
        let run = open_run(job, policy.max_step_count, self.restored)?;
        let want = Want::of(request, resources, policy.track_memory)?;
        let mut rooms = Room::all_of(run, &self.cluster);
        let nodes = nodes::narrow(&mut rooms, request, &want, resources, &self.cluster)?;
        check_threads(&request.resources, resources, &rooms)?;
        if !request.overlap {
            Room::charge(&mut rooms, run);
        }
        let layout = lay_out(Problem { want: &want, nodes, keeps_density: true }, &rooms)?;
        let shares = self.cut_shares(&layout, &request.distribution)?;
        let command = request.command.as_bytes();
        Ok(Step {
            id: StepId { attempt: job.attempt(), number: run.next_step },
            name: request.name.clone(),
            // Only for the records, which need no more than its beginning.
            command: command.get(..MAX_NAME_BYTES).unwrap_or(command).to_vec().into(),
            state: JobState::Running,
            started: self.now,
            ended: None,
            time_limit: request.time_limit,
            cpus_per_task: cpus_per_task(&want, &shares),
            gpus_per_task: want.gpus.per_task(),
            overlap: request.overlap,
            distribution: distribution_name(request, &shares),
            shares,
            source_host: request.source_host.clone(),
            source_pid: request.source_pid,
            stop: None,
            explanation: Text::default(),
            cancelled_by: None,
            exit: Default::default(),
            usage: Default::default(),
        })
    }

    fn cut_shares(
        &mut self,
        layout: &Layout<'_>,
        distribution: &Distribution,
    ) -> Result<Vec<StepShare>, Refusal> {
        let counts: Vec<u32> = layout.iter().map(|(_, part)| part.tasks).collect();
        if deal::sum(counts.iter().copied()) > MAX_STEP_TASKS {
            return Err(too_many_tasks());
        }
        let ranks = match distribution {
            Distribution::Block => deal::ranks_in_planes(&counts, u32::MAX),
            Distribution::Plane(plane) => deal::ranks_in_planes(&counts, *plane),
            Distribution::Arbitrary(listed) => {
                deal::ranks_as_listed(layout.iter().map(|(fit, _)| fit.room.name()), listed)
            }
        };
        let parts = layout.iter().zip(ranks);
        let shares = parts.map(|(&(fit, part), ranks)| {
            fit.share(part, ranks, layout.len() > 1, &mut self.cluster)
        });
        Ok(shares.collect())
    }
}
