//! Holding, releasing, requeueing, suspending, resuming and changing lists of jobs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use skerry_model::{IndexSet, JobAction, JobFilter, JobId, JobRef, JobRefusal, JobState};
use skerry_model::{Refusal, RefusalCode};

use super::keyword::Keyword;
use super::session::Session;
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};

/// The jobs that a name stands for.
pub const LIVE_STATES: [JobState; 3] = [JobState::Pending, JobState::Running, JobState::Suspended];

/// `MESSAGE for job JOBS`.
pub fn failure_for(jobs: &str, error: &CallError) -> Failure {
    Failure::of_call(error, |message| Line::Bare(format!("{message} for job {jobs}")))
}

fn describe(JobRefusal { job, refusal }: JobRefusal, action: &JobAction) -> Failure {
    // Slurm asks who may suspend before it looks at an array's tasks.
    let is_about_caller = refusal.code == RefusalCode::AccessDenied
        && matches!(action, JobAction::Suspend | JobAction::Resume);
    let error = CallError::Refused(refusal);
    let Some(tasks) = job.tasks else { return failure_for(&job.id.to_string(), &error) };
    let tasks = format!("{}_{tasks}", job.id);
    if is_about_caller {
        return failure_for(&tasks, &error);
    }
    Failure::of_call(&error, |message| Line::Bare(format!("{tasks}: {message}")))
}

/// An empty list is refused, since as a filter it would pick every job.
pub fn filter_by_ids(list: &str) -> Result<JobFilter, Refusal> {
    match JobRef::parse_list(list) {
        Ok(jobs) if jobs.is_empty() => Err(RefusalCode::InvalidJobId.because("no job is named")),
        Ok(jobs) => Ok(JobFilter { jobs, ..JobFilter::default() }),
        Err(problem) => Err(RefusalCode::InvalidJobId.because(problem)),
    }
}

/// Reports each job on which the action fails. Gives the last refusal of a whole job.
pub fn apply(
    session: &mut Session,
    typed: &str,
    filter: Result<JobFilter, Refusal>,
    action: &JobAction,
) -> Outcome<Option<RefusalCode>> {
    if session.switches.acting_user.is_some_and(|uid| uid.0 != nix::unistd::getuid().as_raw()) {
        let advice = "run scontrol as that user instead, with sudo -u";
        return Err(Failure::error("--uid of another user is not supported").because(advice));
    }
    let answer = filter
        .map_err(CallError::Refused)
        .and_then(|filter| session.client.control(&filter, action));
    let refusals = match answer {
        Ok((refusals, messages)) => {
            messages.into_iter().for_each(|message| Line::Named(message).print("scontrol"));
            refusals
        }
        Err(error) => {
            let failure = session.hushed(failure_for(typed, &error));
            let CallError::Refused(refusal) = error else { return Err(failure) };
            session.report(failure)?;
            return Ok(Some(refusal.code));
        }
    };
    let mut last = None;
    for mut refused in refusals {
        if refused.job.tasks.is_none() && refused.refusal.code != RefusalCode::InvalidJobId {
            refused.job.tasks = tasks_of(session, refused.job.id);
        }
        last = refused.job.tasks.is_none().then_some(refused.refusal.code).or(last);
        session.report(session.hushed(describe(refused, action)))?;
    }
    Ok(last)
}

/// Slurm spells out the tasks of an array that it refuses. None for a job that is no array.
fn tasks_of(session: &mut Session, id: JobId) -> Option<IndexSet> {
    let filter = JobFilter { jobs: vec![id.into()], ..JobFilter::default() };
    let views = session.client.jobs(&filter, false).ok()?;
    let members = views.iter().filter_map(|view| view.job.array.as_deref());
    let sets =
        Vec::from_iter(members.filter(|it| it.array_id == id).map(|it| it.task_set().indices()));
    Some(IndexSet::from_ranges(sets.iter().flat_map(IndexSet::ranges))).filter(|it| !it.is_empty())
}

/// What follows `KEY=`, for any of these keys.
fn value_of<'w>(word: &'w OsStr, keys: &[&'static str]) -> Option<&'w [u8]> {
    let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=');
    let key = String::from_utf8_lossy(halves.next()?);
    halves.next().filter(|_| keys.iter().any(|known| Keyword(known).accepts(&key)))
}

pub fn run(session: &mut Session, action: &JobAction, words: &[OsString]) -> Outcome<()> {
    let is_hold = matches!(action, JobAction::Hold { .. } | JobAction::Release);
    let is_requeue = matches!(action, JobAction::Requeue { .. });
    if let Some(word) = words.iter().find(|word| is_requeue && value_of(word, &["State"]).is_some())
    {
        let what = format!("requeueing with {}", word.display());
        return Err(super::absent::refused(what, "SpecialExit"));
    }
    let (states, words) = match words {
        [first, rest @ ..]
            if is_requeue && first.eq_ignore_ascii_case("Incomplete") && !rest.is_empty() =>
        {
            (vec![JobState::Running, JobState::Suspended], rest)
        }
        all => (Vec::new(), all),
    };
    for word in words {
        let ids = String::from_utf8_lossy(value_of(word, &["Job|Id"]).unwrap_or(word.as_bytes()));
        let filter = match value_of(word, &["Name", "JobName"]) {
            Some(name) if is_hold => Ok(JobFilter {
                names: vec![name.into()],
                states: LIVE_STATES.into(),
                ..JobFilter::default()
            }),
            _ => filter_by_ids(&ids).map(|filter| JobFilter { states: states.clone(), ..filter }),
        };
        if let Some(code) = apply(session, &ids, filter, action)?
            && is_hold
        {
            session
                .report(session.hushed(Failure::bare(format!("slurm_suspend error: {code}"))))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_without_ids_never_becomes_every_job() {
        for list in ["", ",", " ", "abc", "1,x"] {
            assert_eq!(filter_by_ids(list).unwrap_err().code, RefusalCode::InvalidJobId);
        }
        assert_eq!(filter_by_ids("1,4_[2,5]").unwrap().jobs.len(), 2);
    }

    #[test]
    fn jobs_and_tasks_are_refused_in_different_words() {
        let words = |job: &str, code: RefusalCode| {
            let refused = JobRefusal { job: job.parse().unwrap(), refusal: code.because("") };
            describe(refused, &JobAction::Suspend).lines.remove(0)
        };
        let bare = |text: &str| Line::Bare(text.into());
        assert_eq!(words("1", RefusalCode::Pending), bare("Job is pending execution for job 1"));
        assert_eq!(words("4_[1-2]", RefusalCode::Pending), bare("4_1-2: Job is pending execution"));
        assert_eq!(
            words("4_[1-2]", RefusalCode::AccessDenied),
            bare("Access/permission denied for job 4_1-2")
        );
    }
}
