//! `scontrol top`, `notify` and `wait_job`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use skerry_model::{JobAction, JobFilter, JobRef, JobState, Reason, Refusal, RefusalCode};

use super::act;
use super::session::Session;
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};

/// Anyone may wait for a job, and only its owner may follow one, so `wait_job` asks at intervals.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

fn first(words: &[OsString]) -> String {
    words.first().map(|word| word.to_string_lossy().into()).unwrap_or_default()
}

fn naming(typed: &str) -> Outcome<(JobRef, JobFilter)> {
    let job: JobRef = typed
        .parse()
        .map_err(|problem| Failure::bare(format!("Invalid job_id {typed}")).because(problem))?;
    Ok((job.clone(), JobFilter { jobs: vec![job], ..JobFilter::default() }))
}

/// For a command that reports only the first job on which its action fails.
pub fn control(
    session: &mut Session,
    jobs: &JobFilter,
    action: &JobAction,
) -> Result<(), CallError> {
    let refused = session.client.control(jobs, action)?.0.into_iter().next();
    refused.map_or(Ok(()), |refused| Err(CallError::Refused(refused.refusal)))
}

pub fn top(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let typed = first(words);
    let filter = act::filter_by_ids(&typed).map_err(CallError::Refused);
    let moved = filter.and_then(|filter| control(session, &filter, &JobAction::Top));
    moved.map_err(|error| session.hushed(act::failure_for(&typed, &error)))
}

pub fn notify(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let (_, filter) = naming(&first(words))?;
    let message = Vec::from_iter(words.iter().skip(1).map(|word| word.as_bytes())).join(&b' ');
    control(session, &filter, &JobAction::Notify(message.into())).map_err(|error| {
        let error = match error {
            CallError::Refused(refusal) if refusal.code == RefusalCode::AlreadyFinished => {
                CallError::Refused(Refusal { code: RefusalCode::AlreadyEnding, ..refusal })
            }
            other => other,
        };
        let line = |message: &str| Line::Bare(format!("job notify failure: {message}"));
        session.hushed(Failure::of_call(&error, line))
    })
}

pub fn wait(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let (job, filter) = naming(&first(words))?;
    let say = |text: String| Failure::new(Line::Named(text));
    loop {
        let problem = |error| say(format!("Problem running job {job}")).because(error);
        let mut views = session.client.jobs(&filter, false).map_err(problem)?;
        // An array's id is that of one of its tasks too.
        if job.tasks.is_none() && job.offset.is_none() {
            views.retain(|view| view.job.id == job.id);
        }
        match views.first().map(|view| (view.job.state, view.reason)) {
            Some((JobState::Pending, _) | (JobState::Running, Reason::Prolog)) => {
                std::thread::sleep(LOOK_INTERVAL);
            }
            Some((state, _)) if state.is_active() => {
                let ready = say(format!("Nodes are ready for job {job}")).with_status(0);
                return Ok(session.report(session.hushed(ready))?);
            }
            _ => return Err(say(format!("Job {job} no longer running"))),
        }
    }
}
