//! `skerry wait JOB…`: waits for jobs to end, and says how each did.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use skerry_model::{ExitStatus, Job, JobId, JobRef, JobState, JobView, RefusalCode, Text, prose};
use tokio::time::{Instant, timeout};

use super::health::cause;
use super::why::{Census, how_it_ended};
use crate::client::{CallError, Client, JobRound, News};

pub const EXIT_STATUS: &str = "Exit status: 0 if every job completed. Otherwise the highest among the jobs: a \
    failed job's exit code, 128 plus the signal that killed it, or 1 for any other end. 124 if the timeout \
    passed first, and 125 if a job is unknown or cannot be watched.";
const TIMED_OUT: u8 = 124;
const CANNOT_WAIT: u8 = 125;
/// Of an array's tasks that did not complete, so many are told of one by one.
const NAMED_TASKS: usize = 20;
/// However short the timeout, the controller has so long for its first answer.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Jobs or arrays (7), tasks (7_3, 7_[1-4]) or components (7+1), with spaces or commas between
    #[arg(required = true, value_name = "JOB", value_parser = |text: &str| JobRef::parse_list(text).map(Jobs))]
    jobs: Vec<Jobs>,
    /// Give up after this long, and leave the jobs alone: 90 (seconds), 90s, 10m, 2h, 1d or 1:30:00
    #[arg(short, long, value_name = "TIME", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Print only errors
    #[arg(short, long)]
    quiet: bool,
}

#[derive(Clone)]
struct Jobs(Vec<JobRef>);

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let (text, refusal) =
        (text.trim().to_lowercase(), "write it as 90, 90s, 10m, 2h, 1d or 1:30:00");
    if text.contains(':') {
        return skerry_model::parse_duration(&text).map_err(|_| refusal.into());
    }
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let split = units.iter().find_map(|&(letter, unit)| Some((text.strip_suffix(letter)?, unit)));
    let (number, unit) = split.unwrap_or((&text, 1));
    let seconds = number.trim().parse::<f64>().map_err(|_| refusal)? * f64::from(unit);
    Duration::try_from_secs_f64(seconds).map_err(|_| refusal.into())
}

pub fn run(options: &Options) -> ExitCode {
    let waited = Client::new().map_err(cause).and_then(|it| it.block_on(wait(&it, options)));
    ExitCode::from(waited.unwrap_or_else(|error| {
        eprintln!("skerry: {}", Text::from(format!("{error:#}")));
        CANNOT_WAIT
    }))
}

/// A job that was named, and has not been told of yet.
struct Awaited {
    named: JobRef,
    /// How many tasks it had at first. One that is cancelled while it waits leaves no record.
    tasks: u32,
}

fn names(named: &JobRef, job: &Job) -> bool {
    match (&named.tasks, &job.array) {
        (Some(tasks), Some(array)) => {
            array.array_id == named.id && !array.task_set().within(tasks).is_empty()
        }
        (Some(_), None) => false,
        (None, _) if named.offset.is_some() => job.is_component_of(named),
        (None, _) => [job.id, job.submitted_id(), job.leader()].contains(&named.id),
    }
}

fn status_of(job: &Job) -> u8 {
    match (job.state, job.exit()) {
        (JobState::Completed, _) => 0,
        (JobState::Failed, ExitStatus { signal: 0, code }) => code.max(1),
        (JobState::Failed, ExitStatus { signal, .. }) => signal.saturating_add(128),
        _ => 1,
    }
}

#[derive(Default)]
struct Records(BTreeMap<JobId, JobView>);

impl Records {
    fn apply(&mut self, round: JobRound) {
        round.gone.iter().for_each(|id| drop(self.0.remove(id)));
        self.0.extend(round.jobs.into_iter().map(|view| (view.job.id, view)));
    }

    fn of<'a>(&'a self, named: &'a JobRef) -> impl Iterator<Item = &'a JobView> {
        // No record of a job comes before the id that it was given.
        self.0.range(named.id..).map(|(_, view)| view).filter(|view| names(named, &view.job))
    }

    fn census(&self, named: &JobRef) -> Census {
        let mut census = Census::default();
        self.of(named).for_each(|view| census.count(view.clone(), named));
        census
    }

    fn begin(&self, named: &JobRef) -> Result<Awaited> {
        if self.of(named).next().is_none() {
            bail!("there is no job {named}");
        }
        Ok(Awaited { named: named.clone(), tasks: self.census(named).total() })
    }

    fn has_ended(&self, named: &JobRef) -> bool {
        self.of(named).all(|view| view.job.state.is_finished())
    }

    /// The sentences about a job that has ended, and its exit status.
    fn ending(&self, Awaited { named, tasks }: &Awaited) -> (Vec<String>, u8) {
        let (mut census, mut views) = (self.census(named), Vec::from_iter(self.of(named)));
        census.add(JobState::Cancelled, tasks.saturating_sub(census.total()));
        let completed = views.iter().filter(|view| view.job.state == JobState::Completed).count();
        let has_losses = views.is_empty() || census.total() as usize > completed;
        let status = views.iter().map(|view| status_of(&view.job)).fold(has_losses.into(), u8::max);
        let Some(summary) = census.sentence(named) else {
            let mut lines = Vec::from_iter(views.into_iter().filter_map(how_it_ended));
            if lines.is_empty() {
                lines.push(format!("Job {named} was cancelled before it had started."));
            }
            return (lines, status);
        };
        views.retain(|view| view.job.state != JobState::Completed);
        views.sort_by_key(|view| (view.job.task().is_none(), view.job.task()));
        let told = views.iter().take(NAMED_TASKS).filter_map(|view| how_it_ended(view));
        let rest = (views.len() > NAMED_TASKS).then(|| {
            format!("sacct -j {} lists the other {}.", named.id, views.len() - NAMED_TASKS)
        });
        (
            [summary].into_iter().chain(told.chain(rest).map(|it| format!("  {it}"))).collect(),
            status,
        )
    }
}

async fn wait(client: &Client, options: &Options) -> Result<u8> {
    let mut named = Vec::new();
    for job in options.jobs.iter().flat_map(|jobs| &jobs.0) {
        named.extend((!named.contains(job)).then(|| job.clone()));
    }
    let (mut feed, began) = (client.link().watch_jobs(&named), Instant::now());
    let (mut records, mut awaited, mut status) = (Records::default(), None::<Vec<Awaited>>, 0);
    loop {
        let least = if awaited.is_none() { FIRST_ANSWER } else { Duration::ZERO };
        let left = options.timeout.map(|most| most.max(least).saturating_sub(began.elapsed()));
        let Ok(news) = timeout(left.unwrap_or(Duration::MAX), feed.next()).await else {
            let left = awaited.map_or(named, |it| it.into_iter().map(|it| it.named).collect());
            if !options.quiet {
                let left = prose::list(left.iter().map(ToString::to_string));
                eprintln!("skerry: timed out while waiting for {left}");
            }
            return Ok(TIMED_OUT);
        };
        match news {
            Ok(News::Snapshot(round)) => {
                records.0.clear();
                records.apply(round);
            }
            Ok(News::Changes(round)) => records.apply(round),
            Ok(News::Lost(problem)) => {
                if !options.quiet {
                    eprintln!("skerry: waiting for the controller: {}", Text::from(problem));
                }
                continue;
            }
            // While the controller was away, the named tasks were cancelled without a record.
            Err(CallError::Refused(refusal))
                if refusal.code == RefusalCode::InvalidJobId
                    && awaited.is_some()
                    && named.iter().all(|job| job.tasks.is_some()) =>
            {
                records.0.clear()
            }
            Err(error) => return Err(cause(error)),
        }
        let awaited = match &mut awaited {
            Some(awaited) => awaited,
            unknown => {
                unknown.insert(named.iter().map(|job| records.begin(job)).collect::<Result<_>>()?)
            }
        };
        for job in awaited.extract_if(.., |job| records.has_ended(&job.named)) {
            let (lines, own_status) = records.ending(&job);
            status = status.max(own_status);
            if !options.quiet {
                // The exit status still matters if nobody reads this.
                writeln!(io::stdout(), "{}", lines.join("\n")).ok();
            }
        }
        if awaited.is_empty() {
            return Ok(status);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_in_seconds_unless_it_says_otherwise() {
        for (text, seconds) in
            [("90", 90), ("0", 0), ("10M", 600), ("1.5h", 5400), ("1:00:05", 3605)]
        {
            assert_eq!(parse_timeout(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for bad in ["", "soon", "-1", "nan", "inf", "1e400", "5x", "1:x"] {
            assert!(parse_timeout(bad).is_err(), "{bad}");
        }
    }
}
