//! `skerry why JOB`: why a job waits and what would start it, or why it ended and what it used.

mod advice;
mod answer;
mod array;
mod started;
mod usage;
mod waiting;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use skerry_model::{
    HistoryQuery, Job, JobFilter, JobRef, JobState, JobView, RefusalCode, RunRecord, Timestamp,
};

use super::health::cause;
use crate::client::{CallError, Client};
use crate::slurm::display::time::now;
use answer::Answer;
pub use array::Census;
pub use started::how_it_ended;

/// How often the question is asked again if the job starts while it is being answered.
const TRIES: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// A job or array (7), an array's task (7_3), or a component (7+1)
    job: JobRef,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let text = if options.json { in_json(&options.job)? } else { in_words(&options.job)? };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        written => written.map(|()| ExitCode::SUCCESS).context("cannot write the answer"),
    }
}

pub fn in_words(job: &JobRef) -> Result<String> {
    let (census, answers) = inquire(job)?;
    let paragraphs = census.sentence(job).into_iter().chain(answers.iter().map(Answer::text));
    Ok(Vec::from_iter(paragraphs).join("\n\n"))
}

fn in_json(job: &JobRef) -> Result<String> {
    let (census, answers) = inquire(job)?;
    let jobs = Value::from_iter(answers.iter().map(Answer::json));
    Ok(format!("{:#}", json!({ "job": job.to_string(), "tasks": census.json(), "jobs": jobs })))
}

fn inquire(job: &JobRef) -> Result<(Census, Vec<Answer>)> {
    let mut client = Client::new().map_err(cause)?;
    let has_started = |it: &Result<_, CallError>| matches!(it, Err(CallError::Refused(refusal)) if refusal.code == RefusalCode::NotPending);
    let mut tries = (0..TRIES).map(|_| ask(&mut client, job));
    let Some(outcome) = tries.find(|it| !has_started(it)) else {
        bail!("job {job} keeps changing; ask again");
    };
    let (census, answers) = outcome.map_err(cause)?;
    if answers.is_empty() {
        bail!("there is no job {job}");
    }
    Ok((census, answers))
}

/// The reference to this record and no other.
pub fn exactly(job: &Job) -> JobRef {
    match (&job.array, job.component) {
        (Some(array), _) => JobRef::of_tasks(array.array_id, Some(array.task_set().indices())),
        (_, Some(part)) => JobRef { offset: Some(part.offset), ..part.leader.into() },
        _ => job.id.into(),
    }
}

fn query(job: JobRef, with_steps: bool) -> HistoryQuery {
    let filter = JobFilter { jobs: vec![job], ..JobFilter::default() };
    HistoryQuery { filter, with_steps, ..HistoryQuery::default() }
}

fn ask(client: &mut Client, job: &JobRef) -> Result<(Census, Vec<Answer>), CallError> {
    let mut census = Census::default();
    client.history(&query(job.clone(), false), |record| census.count(record.view, job))?;
    let (mut answers, now) = (Vec::new(), now());
    for view in census.examples() {
        answers.push(match view.job.state {
            JobState::Pending => waiting::answer(view, &client.explain(job)?, now),
            _ => answer_for_run(client, view, now)?,
        });
    }
    Ok((census, answers))
}

fn answer_for_run(
    client: &mut Client,
    view: &JobView,
    now: Timestamp,
) -> Result<Answer, CallError> {
    let job = &view.job;
    let mut steps = Vec::new();
    if job.run.is_some() {
        client
            .history(&query(exactly(job), true), |record: RunRecord| steps.extend(record.steps))?;
    }
    Ok(started::answer(view, &steps, now))
}
