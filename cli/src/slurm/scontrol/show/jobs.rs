//! Finding the jobs and steps to show.

use std::cmp::Reverse;
use std::sync::Arc;

use skerry_model::{ArrayTasks, Hostlist, JobFilter, JobRef, JobState, JobView, RefusalCode};

use super::{job, json, say_absent, say_not_found, step};
use crate::client::CallError;
use crate::slurm::display::step::LiveStep;
use crate::slurm::display::time::{self, clock, timestamp};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::session::Session;

pub fn is_unknown_job(error: &CallError) -> bool {
    matches!(error, CallError::Refused(refusal) if refusal.code == RefusalCode::InvalidJobId)
}

/// A task that still waits among others is shown as if it had a record of its own.
fn narrowed(mut view: JobView, task: u32) -> Option<JobView> {
    let array = Arc::make_mut(&mut view.job).array.as_mut()?;
    array.task_set().contains(task).then_some(())?;
    array.tasks = ArrayTasks::Single(task);
    Some(view)
}

/// A job that is unknown is an error, and a task that a known job lacks is not.
fn load(session: &mut Session, wanted: Option<&JobRef>) -> Result<Vec<JobView>, CallError> {
    let Some(wanted) = wanted else {
        return session.client.jobs(&JobFilter::default(), !session.switches.all);
    };
    let mut list = |job: JobRef| {
        session.client.jobs(&JobFilter { jobs: vec![job], ..JobFilter::default() }, false)
    };
    let task = wanted.tasks.as_ref().and_then(|tasks| tasks.first());
    let mut views = match list(wanted.clone()) {
        Err(error) if task.is_some() && is_unknown_job(&error) => list(wanted.id.into())?,
        listed => listed?,
    };
    if let Some(task) = task {
        return Ok(views.into_iter().filter_map(|view| narrowed(view, task)).collect());
    }
    // Slurm gives the array's own record, then the newest task first.
    views.sort_by_key(|view| {
        (view.job.component.map(|it| it.offset), view.job.id != wanted.id, Reverse(view.job.id))
    });
    Ok(views)
}

/// Reads `7`, `7_3` or `7+1`. Empty text and `0` stand for every job.
fn parse_id(typed: Option<&str>, function: &str) -> Outcome<Option<JobRef>> {
    let Some(typed) = typed.filter(|typed| !matches!(*typed, "" | "0")) else { return Ok(None) };
    let is_single = |job: &JobRef| job.tasks.as_ref().is_none_or(|tasks| tasks.len() == 1);
    typed.parse().ok().filter(is_single).map(Some).ok_or_else(|| {
        Failure::bare(format!("{function} error: {}", RefusalCode::InvalidJobId))
            .because("name one job or task by its id; `squeue -n NAME` finds a job by name")
    })
}

pub fn jobs(session: &mut Session, typed: Option<&str>) -> Outcome<()> {
    let wanted = parse_id(typed, "scontrol_print_job").map_err(|it| session.hushed(it))?;
    let views = load(session, wanted.as_ref());
    if session.switches.dialect.is_some() {
        return json::jobs(session, views);
    }
    let views = views.map_err(|error| session.failed("slurm_load_jobs", &error))?;
    let now = time::now();
    for view in &views {
        write!(session.out, "{}", job::record(view, now, session.switches))?;
    }
    match wanted {
        _ if !views.is_empty() => Ok(()),
        Some(wanted) => say_not_found(session, "Job", &wanted.to_string()),
        None => say_absent(session, "No jobs in the system"),
    }
}

pub fn steps(session: &mut Session, typed: Option<&str>) -> Outcome<()> {
    let (id, suffix) = typed.map_or(("", ""), |typed| typed.split_once('.').unwrap_or((typed, "")));
    let wanted = parse_id(Some(id), "scontrol_print_step")?;
    let views = load(session, wanted.as_ref()).map_err(|error| {
        let call = format!("scontrol_print_step: slurm_get_job_steps({id})");
        session.hushed(Failure::of_call(&error, |it| Line::error(format!("{call} failed: {it}"))))
    })?;
    let mut steps = Vec::from_iter(views.iter().flat_map(|view| LiveStep::all_of(&view.job)));
    steps.retain(|live| suffix.is_empty() || live.has_suffix(suffix));
    if session.switches.dialect.is_some() {
        return json::steps(session, &steps);
    }
    for live in &steps {
        write!(session.out, "{}", step::record(live, session.switches))?;
    }
    match wanted {
        _ if !steps.is_empty() => Ok(()),
        Some(_) => say_not_found(session, "Job step", &format!("{id}.{suffix}")),
        None => say_absent(session, "No job steps in the system"),
    }
}

pub fn completing(session: &mut Session) -> Outcome<()> {
    let filter = JobFilter { states: vec![JobState::Completing], ..JobFilter::default() };
    let views = session.client.jobs(&filter, !session.switches.all);
    for JobView { job, .. } in views.map_err(|error| session.failed("slurm_load_jobs", &error))? {
        let (Some(run), Some(ending)) = (&job.run, &job.ending) else { continue };
        let busy = run.shares.iter().filter(|share| !share.released);
        writeln!(
            session.out,
            "JobId={} EndTime={} CompletingTime={} Nodes(COMPLETING)={} ",
            job.id,
            timestamp(ending.at),
            clock(time::now().since(ending.at)),
            Hostlist::from_iter(busy.map(|share| share.node.as_str())),
        )?;
    }
    Ok(())
}
