//! `sstat`: what running steps have used so far, as their nodes tell it.

mod fields;
mod options;
mod report;
mod sample;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::{JobFilter, JobRef, JobView, RefusalCode, ResourceUsage};
use skerry_proto::{Wire, v1};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, LocalSet};

use super::display::step::LiveStep;
use super::failure::{Failure, Line, Outcome};
use super::fields::write_names;
use super::getopt;
use super::manual::Manual;
use crate::client::{CallError, Client, Link, call_node};
use fields::FIELDS;
use options::{Asked, Request, Wanted};
use sample::Sample;

const NAME: &str = "sstat";
const USAGE: &str = "\
Usage: sstat [OPTION...] -j JOB[.STEP][,...]

Tells what running steps have used so far. STEP is a number or `batch`; the default is the lowest number.
";
/// Well within the usual limit on open files.
const NODES_AT_ONCE: usize = 128;
/// For each node.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn manual() -> Manual {
    Manual::new(USAGE, options::OPTIONS)
        .with_list("Fields", fields::FIELDS.iter().map(|it| it.name))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    match options::read(arguments)? {
        Asked::Help => {
            writeln!(out, "{USAGE}")?;
            getopt::write_help(out, options::OPTIONS)?;
        }
        Asked::Version => writeln!(out, "{}", crate::VERSION_LINE)?,
        Asked::Fields => write_names(out, FIELDS)?,
        Asked::Report(request) => {
            let client = Client::new().map_err(Failure::error)?;
            client.block_on(LocalSet::new().run_until(run(&client.link(), &request, out)))?;
        }
    }
    Ok(0)
}

/// As in Slurm, a step that cannot be asked is reported, and is no failure of the command.
async fn run(link: &Link, request: &Request, out: &mut dyn Write) -> Outcome<()> {
    request.report.table.write_heading(out)?;
    for wanted in &request.wanted {
        out.flush()?;
        let filter = JobFilter { jobs: vec![wanted.job.clone()], ..JobFilter::default() };
        let views = match link.jobs(&filter, false).await {
            Err(CallError::Refused(refusal)) if refusal.code == RefusalCode::InvalidJobId => {
                Line::error(format!("couldn't get steps for job {}", wanted.job)).print(NAME);
                continue;
            }
            views => views.map_err(|error| Failure::of_call(&error, |it| Line::error(it)))?,
        };
        for step in choose(&views, wanted, request.all_steps) {
            match ask_nodes(link, step).await {
                Ok(sample) => request.report.write_row(out, &sample)?,
                Err(failure) => drop(failure.report(NAME)),
            }
        }
    }
    Ok(())
}

fn choose(views: &[JobView], Wanted { job, step }: &Wanted, all_steps: bool) -> Vec<LiveStep> {
    let mut chosen = Vec::new();
    for view in views {
        let mut live = LiveStep::all_of(&view.job);
        match step {
            Some(suffix) => chosen.extend(live.find(|step| step.has_suffix(suffix))),
            None if all_steps => chosen.extend(live),
            None => chosen.extend(live.find(|step| step.number().is_some())),
        }
    }
    if chosen.is_empty() {
        match step {
            Some(suffix) => Line::error(format!("StepId={job}.{suffix} not found running.")),
            None => Line::error(format!("No steps running for job {job}")),
        }
        .print(NAME);
    }
    chosen
}

/// The nodes that answer make up the sample, and the others are named.
async fn ask_nodes(link: &Link, step: LiveStep) -> Outcome<Sample> {
    let job = JobRef::from(step.job.id);
    let (_, access) = link.reach_job(&job, None).await.map_err(|error| {
        let id = step.id();
        let line =
            |why: &str| Line::error(format!("problem getting step_layout for StepId={id}: {why}"));
        Failure::of_call(&error.blaming_user_id(), line)
    })?;
    let request =
        v1::InspectRequest { credential: access.credential, step: step.number().map(|it| it.0) };
    let (authority, turns) =
        (Arc::<str>::from(access.authority), Arc::new(Semaphore::new(NODES_AT_ONCE)));
    let (nodes, mut asking) = (step.nodes(), JoinSet::new());
    for address in access.nodes.into_iter().filter(|address| nodes.contains(&address.node)) {
        let (authority, turns, request) = (authority.clone(), turns.clone(), request.clone());
        asking.spawn_local(async move {
            let _turn = turns.acquire().await;
            let answer = inspect(&authority, &address, &request).await;
            (address.node, answer)
        });
    }
    let mut answers = asking.join_all().await;
    answers.sort_by(|a, b| skerry_model::natural_order(&a.0, &b.0));

    let mut sample = Sample::new(step);
    for (node, answer) in answers {
        match answer {
            Ok((usage, readings)) => sample.add(&node, &usage, readings),
            Err(cause) => Line::error(format!(
                "slurm_job_step_stat: there was an error with the request to {node} rc = {cause}"
            ))
            .print(NAME),
        }
    }
    if sample.tasks == 0 {
        return Err(Failure::error(format!("StepId={} not found running.", sample.step.id())));
    }
    Ok(sample)
}

async fn inspect(
    authority: &str,
    address: &v1::NodeAddress,
    request: &v1::InspectRequest,
) -> Result<(ResourceUsage, Vec<v1::TaskReading>), String> {
    let call = call_node(authority, address, async |mut node| node.inspect(request.clone()).await);
    let answer = tokio::time::timeout(PATIENCE, call).await.map_err(|_| "it does not answer")??;
    let v1::Inspection { usage, tasks } = answer.into_inner();
    Ok((Wire::from_wire(usage).map_err(|malformed| malformed.to_string())?, tasks))
}
