//! What runs on this machine, as its agents tell: `listjobs`, `liststeps`, `listpids`, `pidinfo`.

use std::collections::BTreeSet;
use std::ffi::OsString;

use serde_json::Value;
use skerry_agent::logins::{self, Census};
use skerry_model::{JobFilter, JobId, parse_number};
use skerry_proto::dial::RunDir;

use super::session::Session;
use crate::slurm::display::{job::end_time, or, time};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::json::{Subject, number, object};

/// A step's processes, or those of the script or of the logins.
struct Group {
    job: u32,
    step: String,
    /// Parents first.
    processes: Vec<i32>,
    /// Of a numbered step: the parent of its tasks.
    keeper: Option<i32>,
}

impl Group {
    fn all_of(Census { job, steps, script, logins }: Census) -> impl Iterator<Item = Self> {
        let steps =
            steps.into_iter().map(|it| (it.number.to_string(), it.processes, Some(it.keeper)));
        let others = [("batch".into(), script, None), ("extern".into(), logins, None)];
        let all = steps.chain(others.into_iter().filter(|group| !group.1.is_empty()));
        all.map(move |(step, processes, keeper)| Self { job, step, processes, keeper })
    }

    /// The local and the global id of a process that is a task.
    fn task_ids(&self, pid: i32) -> Option<(u32, u32)> {
        let Some(keeper) = self.keeper else {
            return (self.step == "batch" && self.processes.first() == Some(&pid))
                .then_some((0, 0));
        };
        let value = |file: &str, end: u8, key: &str| {
            let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
            let found =
                bytes.split(|&byte| byte == end).find_map(|it| it.strip_prefix(key.as_bytes()));
            str::from_utf8(found?).ok()?.trim().parse::<u32>().ok()
        };
        value("status", b'\n', "PPid:").filter(|parent| parent.cast_signed() == keeper)?;
        value("environ", 0, "SLURM_LOCALID=").zip(value("environ", 0, "SLURM_PROCID="))
    }
}

fn census(node: Option<&OsString>) -> Outcome<Vec<Census>> {
    let (node, mut jobs) = (node.map(|node| node.to_string_lossy()), Vec::new());
    for run_dir in RunDir::for_commands() {
        jobs.extend(logins::census(&run_dir, node.as_deref()).map_err(Failure::error)?);
    }
    jobs.sort_by_key(|census| census.job);
    Ok(jobs)
}

fn groups(node: Option<&OsString>) -> Outcome<Vec<Group>> {
    Ok(census(node)?.into_iter().flat_map(Group::all_of).collect())
}

fn write_json(
    session: &mut Session,
    subject: Subject,
    items: impl Iterator<Item = Value>,
) -> Outcome<()> {
    let cluster = session.client.ping().map(|answer| answer.cluster).unwrap_or_default();
    Ok(session.write_document(subject, &cluster, items)?)
}

/// Slurm says this and succeeds.
fn nothing_runs() -> Failure {
    Failure::bare("No slurmstepd's found on this node").with_status(0)
}

pub fn jobs(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let ids = BTreeSet::from_iter(census(words.first())?.iter().map(|census| census.job));
    if session.switches.dialect.is_some() {
        return write_json(
            session,
            Subject::JobStates,
            ids.iter().map(|&id| object! { "job_id": id }),
        );
    }
    if ids.is_empty() {
        return Err(nothing_runs());
    }
    writeln!(session.out, "JOBID")?;
    Ok(ids.iter().try_for_each(|id| writeln!(session.out, "{id:<8}"))?)
}

pub fn steps(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let groups = groups(words.first())?;
    if session.switches.dialect.is_some() {
        let item = |it: &Group| object! { "job_id": it.job, "step_id": it.step.as_str() };
        return write_json(session, Subject::LocalSteps, groups.iter().map(item));
    }
    if groups.is_empty() {
        return Err(nothing_runs());
    }
    writeln!(session.out, "JOBID    STEPID  ")?;
    Ok(groups.iter().try_for_each(|it| writeln!(session.out, "{:<8} {:<8}", it.job, it.step))?)
}

/// The groups of `JOB`, `JOB.STEP` or `*`, of which there is at least one.
fn chosen(words: &[OsString]) -> Outcome<Vec<Group>> {
    let mut groups = groups(words.get(1))?;
    let node = words.get(1).map_or("(null)".into(), |node| node.to_string_lossy());
    let is_idle = groups.is_empty();
    let absence = match words.first().map(|word| word.to_string_lossy()).filter(|it| it != "*") {
        None => "No job steps exist on this node.".into(),
        Some(typed) => {
            let (job, step) =
                typed.split_once('.').map_or((&*typed, None), |it| (it.0, Some(it.1)));
            let job: u32 = parse_number(job)
                .map_err(|_| Failure::bare(format!("\"{typed}\" does not look like a jobid")))?;
            groups.retain(|it| it.job == job && step.is_none_or(|step| step == it.step));
            match step {
                Some(_) => format!("StepId={typed} does not exist on node {node}."),
                None if is_idle => format!("JobId={job} does not exist on node {node}."),
                None => format!("There are no steps for job {job} on node {node}."),
            }
        }
    };
    if groups.is_empty() { Err(Failure::bare(absence)) } else { Ok(groups) }
}

pub fn pids(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let groups = chosen(words)?;
    let rows = groups.iter().flat_map(|group| {
        group.processes.iter().map(move |&pid| (pid, group, group.task_ids(pid).unzip()))
    });
    if session.switches.dialect.is_some() {
        let items = rows.map(|(pid, group, (local, global))| {
            object! {
                "global_task_id": number(global),
                "local_task_id": number(local),
                "job_id": group.job,
                "pid": pid,
                "step_id": group.step.as_str(),
            }
        });
        return write_json(session, Subject::Pids, items);
    }
    writeln!(session.out, "PID      JOBID    STEPID   LOCALID GLOBALID")?;
    for (pid, Group { job, step, .. }, (local, global)) in rows {
        let [local, global] = [local, global].map(|id| or(id, "-").to_string());
        writeln!(session.out, "{pid:<8} {job:<8} {step:<8} {local:<7} {global:<8} ")?;
    }
    Ok(())
}

pub fn job_of_pid(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let pid = words.first().and_then(|word| word.to_str()?.parse::<i32>().ok());
    let has_it = |group: &Group| pid.is_some_and(|pid| group.processes.contains(&pid));
    let Some(id) = groups(None)?.into_iter().find(has_it).map(|group| JobId(group.job)) else {
        return Err(session.hushed(Failure::bare("Failed to locate job for requested pid")));
    };
    let views =
        session.client.jobs(&JobFilter { jobs: vec![id.into()], ..JobFilter::default() }, false);
    let views = views.map_err(|error| session.failed("slurm_get_end_time", &error))?;
    let now = time::now();
    let end = views.iter().find(|view| view.job.id == id).and_then(|view| end_time(view, now));
    // Slurm ends a job without a limit in a year.
    let in_a_year = now.plus(std::time::Duration::from_secs(365 * 86_400));
    let end = end.filter(|&end| end != skerry_model::Timestamp::NEVER).unwrap_or(in_a_year);
    writeln!(session.out, "Slurm JobId={id} ends at {}", time::banner(end))?;
    let left = (end.seconds() - now.seconds()).max(0);
    Ok(writeln!(session.out, "Job remaining time is {left} seconds")?)
}
