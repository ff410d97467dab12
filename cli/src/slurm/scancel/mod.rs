//! `scancel`: cancels jobs, or sends them a signal.

mod choice;
mod options;
mod steps;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};

use skerry_model::{JobFilter, JobRef, JobRefusal, Refusal, RefusalCode};

use super::failure::{Failure, Line, Outcome};
use super::manual::Manual;
use super::{clusters, getopt};
use crate::client::{CallError, Client};
use choice::Target;
use options::{Request, me};

/// Slurm exits with the low byte of its error number, which for a denial is 2002.
const DENIED_STATUS: u8 = 210;

const USAGE: &str = "\
Usage: scancel [OPTION...] [JOB...]

Cancels jobs, or sends them a signal. JOB is 7, a task 7_3, some tasks 7_[1-4,9],
a step 7.0, or a list of those. Filters combine, with each other and with any JOB.
";

fn call_failed(error: CallError) -> Failure {
    Failure::of_call(&error, |message| Line::error(message))
}

/// Likewise, for a component that cannot be cancelled alone.
const COMPONENT_STATUS: u8 = 60;

pub fn manual() -> Manual {
    Manual::with_variables(USAGE, options::OPTIONS, options::VARIABLES)
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let request = Request::parse(arguments, |name| std::env::var_os(name))?;
    if request.help {
        writeln!(out, "{USAGE}")?;
        return Ok(getopt::write_help(out, options::OPTIONS).map(|()| 0)?);
    }
    if request.version {
        return Ok(writeln!(out, "{}", crate::VERSION_LINE).map(|()| 0)?);
    }
    let filter = request.filter()?;
    if request.jobs.is_empty() && request.steps.is_empty() && request.criteria.is_empty() {
        return Err(Failure::error("No job identification provided"));
    }
    let mut client = Client::new().map_err(call_failed)?;
    if let Some(names) = &request.clusters {
        clusters::ask_and_check(&mut client, names)?;
    }
    let mut scancel = Scancel { request: &request, client, out, status: 0 };
    let Some(filter) = filter else {
        scancel.report_no_match();
        return Ok(0);
    };
    super::partitions::remark_on_unknown(&mut scancel.client, &filter.partitions, "scancel")
        .map_err(call_failed)?;
    request.steps.iter().try_for_each(|step| scancel.run_on_step(step, &filter))?;
    if !request.jobs.is_empty() || request.steps.is_empty() {
        scancel.run(filter)?;
    }
    Ok(scancel.status)
}

struct Scancel<'a> {
    request: &'a Request,
    client: Client,
    out: &'a mut dyn Write,
    status: u8,
}

impl Scancel<'_> {
    fn run(&mut self, filter: JobFilter) -> Outcome<()> {
        let request = self.request;
        let is_plain = !request.interactive && request.signal.is_none();
        if is_plain && request.criteria.is_empty() {
            return self.act(JobFilter { jobs: request.jobs.clone(), ..JobFilter::default() });
        }
        // With no job to tell of and none to be denied, the controller can do the choosing.
        let may_change_all = me().0 == 0 || filter.users == [me()];
        if is_plain && request.jobs.is_empty() && !request.verbose && may_change_all {
            return self.act(filter);
        }
        let mut jobs = Vec::new();
        for target in self.targets(&filter)? {
            if !request.interactive || self.confirm("job_id", &target, "")? {
                jobs.push(target.id);
            }
        }
        // The filter goes along, to spare a job that has changed since it was listed.
        if jobs.is_empty() { Ok(()) } else { self.act(JobFilter { jobs, ..filter }) }
    }

    fn targets(&mut self, filter: &JobFilter) -> Outcome<Vec<Target>> {
        let (targets, unknown) = self.live(&self.request.jobs, filter)?;
        unknown.iter().for_each(|job| self.report_unknown(format!("id {job}")));
        if targets.is_empty() {
            self.report_no_match();
        }
        Ok(targets)
    }

    /// The live jobs among `wanted` that pass the filter, and the ids that name no live job.
    fn live(
        &mut self,
        wanted: &[JobRef],
        filter: &JobFilter,
    ) -> Outcome<(Vec<Target>, Vec<JobRef>)> {
        let by_id = JobFilter { jobs: wanted.into(), ..JobFilter::default() };
        let mut listed =
            match self.client.jobs(if wanted.is_empty() { filter } else { &by_id }, false) {
                Err(CallError::Refused(it)) if it.code == RefusalCode::InvalidJobId => Vec::new(),
                listed => listed.map_err(call_failed)?,
            };
        listed.retain(|view| !view.job.state.is_finished());
        let (mut targets, unknown) = choice::choose(&listed, wanted);
        targets.retain(|target| filter.admits(&target.job));
        Ok((targets, unknown))
    }

    /// Asks about a job or, with a suffix, about its step. The end of the input means no.
    fn confirm(&mut self, key: &str, Target { id, job }: &Target, suffix: &str) -> Outcome<bool> {
        let (name, partitions) = (&job.spec.name, job.partitions().join(","));
        loop {
            write!(
                self.out,
                "Cancel {key}={id}{suffix} name={name} partition={partitions} [y/n]? "
            )?;
            self.out.flush()?;
            let mut answer = Vec::new();
            let read = io::stdin().lock().take(1024).read_until(b'\n', &mut answer);
            read.map_err(|error| Failure::error(format!("cannot read an answer: {error}")))?;
            match answer.first() {
                Some(b'y' | b'Y') => return Ok(true),
                Some(b'n' | b'N') | None => return Ok(false),
                Some(_) => {}
            }
        }
    }

    fn act(&mut self, filter: JobFilter) -> Outcome<()> {
        let action = self.request.action();
        if self.request.verbose {
            filter.jobs.iter().for_each(|job| self.announce(job));
        }
        let (refusals, _) = self.client.control(&filter, &action).map_err(call_failed)?;
        for JobRefusal { job, refusal } in refusals {
            self.report(describe(format!("id {job}"), refusal, self.request.verbose));
        }
        Ok(())
    }

    fn report(&mut self, failure: Option<Failure>) {
        self.status = self.status.max(failure.map_or(0, |failure| failure.report("scancel")));
    }

    fn verb(&self) -> String {
        self.request.signal.map_or("Terminating".into(), |signal| format!("Signal {} to", signal.0))
    }

    fn announce(&self, job: &JobRef) {
        let (Request { batch, full, .. }, verb) = (self.request, self.verb());
        let part = [(full, "full "), (batch, "batch ")].into_iter().find(|(given, _)| **given);
        Line::Named(format!("{verb} {}job {job}", part.map_or("", |it| it.1))).print("scancel");
    }

    fn report_unknown(&mut self, what: String) {
        self.status = self.status.max(1);
        if !self.request.quiet {
            let message = format!("Kill job error on job {what}: {}", RefusalCode::InvalidJobId);
            Line::error(message).print("scancel");
        }
    }

    fn report_no_match(&self) {
        if self.request.verbose && !self.request.criteria.is_empty() {
            let criteria = self.request.criteria.iter();
            let given =
                String::from_iter(criteria.map(|(it, value)| format!("{}={value} ", it.label())));
            Line::error(format!("No active jobs match ALL job filters, including: {given}"))
                .print("scancel");
        }
    }
}

/// A job or step that is already gone is no failure, and is mentioned only under `--verbose`.
fn describe(what: String, refusal: Refusal, verbose: bool) -> Option<Failure> {
    let (message, status) = match refusal.code {
        RefusalCode::InvalidJobId => (refusal.code.word(), 0),
        RefusalCode::AlreadyFinished | RefusalCode::AlreadyEnding => {
            (RefusalCode::AlreadyEnding.word(), 0)
        }
        RefusalCode::AccessDenied => (refusal.code.word(), DENIED_STATUS),
        RefusalCode::ComponentAlone => (refusal.code.word(), COMPONENT_STATUS),
        other => (other.word(), 1),
    };
    let failure = Failure::error(format!("Kill job error on job {what}: {message}"));
    (verbose || status != 0).then(|| failure.because(refusal.cause).with_status(status))
}
