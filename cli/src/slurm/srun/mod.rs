//! `srun`: runs tasks as a step of a job, which it asks for first if there is none.

mod broadcast;
mod create;
mod extras;
mod inherited;
mod launch;
mod multi_prog;
mod part;
mod progress;
mod run;
mod site;
mod steer;
mod streams;
#[cfg(test)]
mod tests;
mod venue;

use std::ffi::OsString;
use std::io::Write;

use nix::sys::signal::Signal::{self, SIGALRM, SIGWINCH};
use skerry_model::{ExitStatus, variables};
use tokio::task::LocalSet;

use super::allocation::{self, Allocation, Manner};
use super::display::time::timestamp;
use super::failure::{Failure, Line, Outcome};
use super::job_options::{Draft, MPI_TYPES, Options, Source, Submitter, Variables, Words};
use super::manual::Manual;
use super::signals::{ENDING, Signals};
use super::step_io::shell_status;
use super::submitter::with_error_status;
use crate::client::{Client, Link};
use part::Part;
use run::Runner;

const NAME: &str = "srun";
const SYNOPSIS: &str =
    "Usage: srun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...";
const SUMMARY: &str = "Runs PROGRAM as parallel tasks, in the job around srun or in one of its own.
Options also come from SLURM_* variables, through which a job passes its shape to its steps.
Parts separated by `:` run together, in the components of a heterogeneous job.";
/// The signals that matter only once there are tasks to pass them to.
const PASSED_ON: &[Signal] = &[SIGALRM, SIGWINCH];

pub fn manual() -> Manual {
    Options::of(Submitter::Srun).manual(format!("{SYNOPSIS}\n{SUMMARY}"))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let options = Options::of(Submitter::Srun);
    let line = part::split(&options, arguments)?;
    let is_given = |name| line.iter().any(|words| words.last(name).is_some());
    if is_given("help") {
        writeln!(out, "{SYNOPSIS}\n\n{SUMMARY}")?;
        options.write_help(out)?;
    } else if is_given("usage") {
        writeln!(out, "{SYNOPSIS}")?;
        options.write_usage(out)?;
    } else if is_given("version") {
        writeln!(out, "{}", crate::VERSION_LINE)?;
    } else if let Some(status) = options.answer(&line, out)? {
        return Ok(status);
    } else {
        let variables = std::env::vars_os().collect();
        return run(&options, &line, &variables, out)
            .map_err(|failure| with_error_status(failure, &variables));
    }
    Ok(0)
}

fn run(
    options: &Options,
    line: &[Words<'_>],
    variables: &Variables,
    out: &mut dyn Write,
) -> Outcome {
    // This first reading only tells which job is meant, and so which variables count.
    let mut draft = Draft::for_step();
    options.apply_variables(&inherited::without_shape(variables), &mut draft)?;
    line.iter().try_for_each(|words| draft.apply_words(words, Source::CommandLine))?;
    if draft.step.list_mpi {
        writeln!(out, "MPI plugin types are...")?;
        MPI_TYPES.iter().try_for_each(|(name, _)| writeln!(out, "\t{name}"))?;
        return Ok(0);
    }
    if line.iter().any(|words| words.operands.is_empty()) && !draft.conduct.test_only {
        return Err(Failure::new(Line::Named("fatal: No command given to execute.".into())));
    }
    let client =
        Client::new().map_err(|error| allocation::call_failure(&error, Submitter::Srun))?;
    let link = &client.link();
    let work = async {
        let Some(named) = draft.step.job.filter(|_| !draft.conduct.test_only) else {
            let parts = line.iter().map(|words| Part::read(options, words, variables, None));
            return run_in_own_job(link, parts.collect::<Outcome<_>>()?, variables).await;
        };
        let job = venue::confirm(link, &named).await?;
        let parts = venue::read_parts(link, &job, options, line, variables).await?;
        let signals = &mut Signals::catch(&[ENDING, PASSED_ON].concat())?;
        let runner = Runner { link, variables, signals };
        Ok(shell_status(runner.run(parts).await?.exit))
    };
    client.block_on(LocalSet::new().run_until(work))
}

async fn run_in_own_job(link: &Link, mut parts: Vec<Part>, variables: &Variables) -> Outcome {
    let requests = parts.iter().map(Part::job_request).collect();
    let conduct = &parts.last().map(|part| part.conduct.clone()).unwrap_or_default();
    if conduct.test_only {
        return estimate(link, allocation::submission(requests)).await;
    }
    let manner =
        Manner { submitter: Submitter::Srun, conduct, immediate: conduct.immediate, variables };
    // A resized window is no reason to stop waiting, so the wait has its own list of signals.
    let mut signals = Signals::catch(ENDING)?;
    let allocation = Allocation::obtain(link, requests, &manner, &mut signals).await?;
    signals.catch_too(PASSED_ON)?;

    let jobs = allocation.jobs();
    if conduct.verbose {
        jobs.iter().for_each(|job| progress::tell_job(job));
    }
    let whole = variables::of_allocation(jobs.iter().map(AsRef::as_ref), allocation.cluster());
    for part in &mut parts {
        launch::overlay(&mut part.environment.variables, &whole);
        launch::overlay(&mut part.environment.variables, &part.step.variables);
    }
    let runner = Runner { link, variables, signals: &mut signals };
    let verdict = runner.run(parts.into_iter().zip(jobs.iter().cloned()).collect()).await;
    let (exit, is_cancelled) = match &verdict {
        Ok(verdict) => (verdict.exit, verdict.is_cancelled),
        Err(failure) => (ExitStatus { code: failure.status, signal: 0 }, false),
    };
    tokio::select! {
        ended = allocation.relinquish(exit, is_cancelled) => {
            // The tasks' status is what the caller needs, and the job ends with srun anyway.
            ended.map_err(|failure| failure.report(NAME)).ok();
        }
        _ = create::ending(&mut signals) => {}
    }
    verdict.map(|verdict| shell_status(verdict.exit))
}

async fn estimate(link: &Link, request: skerry_proto::v1::SubmitRequest) -> Outcome {
    let (estimate, messages) = link.test_submit(request).await.map_err(|error| {
        Failure::of_call(&error, |message| Line::Bare(format!("allocation failure: {message}")))
    })?;
    messages.into_iter().for_each(|message| Line::Named(message).print(NAME));
    let (start, cpus, nodes) = (timestamp(estimate.start), estimate.cpus, estimate.nodes);
    Line::Named(format!(
        "Job {} to start at {start} using {cpus} processors on nodes {nodes} in partition {}",
        estimate.job, estimate.partition
    ))
    .print(NAME);
    Ok(0)
}
