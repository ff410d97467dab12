//! `skerry logs JOB`: a job's output, wherever it went.

mod alarm;
pub mod clean;
pub mod place;
mod printer;
pub mod tail;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use skerry_model::{Job, JobId, JobRef, JobState, JobView, NodeView, OpenMode, Reason, Text};

use super::health::cause;
use super::why::how_it_ended;
use crate::client::{Client, JobRound, Link, News};
use crate::slurm::display::job::{self as shown, batch_host};
use crate::slurm::display::time::now;
use alarm::Alarm;
use place::{Place, Stream, lack_of_files};
use printer::{Found, Printer, Source};

/// How long the controller may be away, unless the job is followed.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a node may take to open the files of a job that has started.
const LAUNCH: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// A job or array (7), or tasks of an array (7_3, 7_[1-4])
    job: JobRef,
    /// Wait for the job to start, and go on printing until it has ended
    #[arg(short, long)]
    follow: bool,
    /// Begin with the last so many lines of each file
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<u64>,
    /// Print only the file of standard output
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Print only the file of standard error, and to standard output
    #[arg(long)]
    stderr: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let client = Client::new().map_err(cause)?;
    let is_unread = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
    };
    match client.block_on(show(client.link(), options)) {
        Err(error) if is_unread(&error) => Ok(ExitCode::SUCCESS),
        shown => shown,
    }
}

fn note(message: impl Into<Text>) {
    writeln!(io::stderr(), "skerry: {}", message.into()).ok();
}

/// A record whose output may still grow, or has yet to be printed.
struct Followed {
    view: JobView,
    sources: Vec<Source>,
}

struct Session<'a> {
    options: &'a Options,
    link: Link,
    nodes: Option<Vec<NodeView>>,
    followed: BTreeMap<JobId, Followed>,
    done: BTreeSet<JobId>,
    printer: Printer,
    is_first: bool,
    has_failed: bool,
}

async fn show(link: Link, options: &Options) -> Result<ExitCode> {
    // A heterogeneous job has one script, which its first component runs.
    let mut feed = link.watch_jobs(&[JobRef { offset: None, ..options.job.clone() }]);
    let ((nodes, followed, done), printer) = (Default::default(), Printer::new());
    let mut session = Session {
        options,
        link,
        nodes,
        followed,
        done,
        printer,
        is_first: true,
        has_failed: false,
    };
    let (mut alarm, deadline) = (Alarm::new(), tokio::time::Instant::now() + PATIENCE);
    loop {
        tokio::select! {
            news = feed.next() => match news.map_err(cause)? {
                News::Snapshot(mut round) => {
                    let present = BTreeSet::from_iter(round.jobs.iter().map(|view| view.job.id));
                    round.gone.extend(session.followed.keys().filter(|id| !present.contains(id)));
                    session.take_in(round).await?;
                }
                News::Changes(round) => session.take_in(round).await?,
                News::Lost(problem) => {
                    note(format!("waiting for the controller: {problem}"));
                    continue;
                }
            },
            () = alarm.ring() => {}
            () = tokio::time::sleep_until(deadline), if !options.follow => {
                bail!("the controller has not answered in {} seconds", PATIENCE.as_secs());
            }
        }
        if options.follow {
            let sources = session.followed.values().flat_map(|it| &it.sources);
            alarm.set(sources.flat_map(|source| source.place.paths()));
        }
        session.print(&mut alarm)?;
        if session.followed.is_empty() {
            return Ok(if session.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
    }
}

fn has_begun(view: &JobView) -> bool {
    view.job.run.is_some() && view.reason != Reason::Prolog
}

impl Session<'_> {
    async fn take_in(&mut self, round: JobRound) -> Result<()> {
        let gone = Vec::from_iter(round.gone.iter().filter_map(|id| self.followed.remove(id)));
        // A task that is cancelled while it waits leaves no record.
        let is_all_gone = round.jobs.is_empty() && self.followed.is_empty() && self.done.is_empty();
        if is_all_gone && gone.iter().any(|it| it.view.job.run.is_none()) {
            bail!("job {} was cancelled before it had started", self.options.job);
        }
        let has_any_live = round.jobs.iter().any(|it| !it.job.state.is_finished());
        let has_any_run = round.jobs.iter().any(|it| has_begun(it) || it.job.restarts > 0);
        for view in round.jobs {
            let job = &view.job;
            if job.is_follower() || job.state.is_finished() && self.done.contains(&job.id) {
                continue;
            }
            if let Some(lack) = lack_of_files(job) {
                bail!(lack);
            }
            // One cancelled task says nothing of those that still wait.
            let speaks_for_all = !has_any_live || !job.state.is_finished();
            if self.is_first && !has_any_run && speaks_for_all {
                self.tell_of_wait(&view)?;
            }
            let before = self.followed.remove(&job.id);
            let is_new_run = before.as_ref().is_none_or(|it| {
                (has_begun(&it.view), it.view.job.restarts) != (has_begun(&view), job.restarts)
            });
            if let Some(before) = before.as_ref().filter(|it| it.view.job.restarts != job.restarts)
            {
                for source in &before.sources {
                    self.printer.catch_up(source).ok();
                }
                note(format!("job {} has been requeued", shown::id(job)));
            }
            let sources = match before {
                Some(before) if !is_new_run => before.sources,
                _ if has_begun(&view) || self.is_first && job.restarts > 0 => {
                    self.sources(job).await?
                }
                _ => Vec::new(),
            };
            self.followed.insert(job.id, Followed { view, sources });
        }
        self.is_first = false;
        Ok(())
    }

    fn tell_of_wait(&self, view: &JobView) -> Result<()> {
        let (id, reason) = (shown::id(&view.job), shown::reason(view));
        if view.job.ending.is_some() {
            bail!("job {id} ended as {} before it had started, and has no output", view.job.state);
        } else if !self.options.follow {
            bail!("job {id} has not started ({reason}); skerry logs -f waits for it");
        }
        note(format!("waiting for job {id} to start ({reason})"));
        Ok(())
    }

    async fn sources(&mut self, job: &Job) -> Result<Vec<Source>> {
        if Place::needs_node(job) && self.nodes.is_none() {
            self.nodes = Some(self.link.nodes().await.map_err(cause)?);
        }
        let mut nodes = self.nodes.iter().flatten();
        let node = nodes.find(|node| Some(node.record.name.as_str()) == batch_host(job));
        let [output, errors] = [Stream::Output, Stream::Errors].map(|it| Place::of(job, it, node));
        let Options { job: named, stdout, stderr, lines, follow } = self.options;
        let mut places = match (stdout, stderr) {
            (_, true) => vec![(errors, false)],
            _ if *stdout || output == errors => vec![(output, false)],
            _ => vec![(output, false), (errors, true)],
        };
        places.retain(|(place, _)| place.path() != Path::new("/dev/null"));
        if places.is_empty() {
            bail!("job {} sends that output to /dev/null", shown::id(job));
        }
        let is_one_task = named.tasks.as_ref().is_some_and(|tasks| tasks.len() == 1);
        let is_among_several =
            job.array.is_some() && named.id == job.submitted_id() && !is_one_task;
        let empties =
            job.spec.process.open_mode.map_or(job.restarts == 0, |it| it == OpenMode::Truncate);
        let is_fresh = |&at: &_| *follow && empties && (!self.is_first || now().since(at) < LAUNCH);
        let leftover = job.started().filter(is_fresh).map(|at| (at, Instant::now() + LAUNCH));
        let source = |(place, is_for_stderr)| Source {
            place,
            heading: is_among_several.then(|| shown::id(job).to_string()),
            is_for_stderr,
            last_lines: lines.filter(|_| self.is_first),
            leftover,
        };
        Ok(places.into_iter().map(source).collect())
    }

    /// Prints what is new, task by task, and lets go of the records that will have no more.
    fn print(&mut self, alarm: &mut Alarm) -> Result<()> {
        let mut in_order = Vec::from_iter(self.followed.values_mut());
        in_order.sort_by_key(|it| it.view.job.task());
        for Followed { view, sources } in in_order {
            let is_last = view.job.state.is_finished() || !self.options.follow;
            for mut source in std::mem::take(sources) {
                source.leftover = source.leftover.filter(|_| !is_last);
                let problem = match self.printer.catch_up(&source) {
                    Ok(Found::Nothing) if is_last => absence(&view.job, &source.place),
                    Ok(found) => {
                        if found == Found::Leftover {
                            alarm.look_again();
                        }
                        sources.push(source);
                        continue;
                    }
                    Err(error) if error.is::<printer::Unwritable>() => return Err(error),
                    Err(error) => format!("{error:#}"),
                };
                note(problem);
                self.has_failed = true;
            }
            if is_last {
                self.done.insert(view.job.id);
            } else {
                self.done.remove(&view.job.id);
            }
            if is_last && self.options.follow && view.job.state != JobState::Completed {
                how_it_ended(view).into_iter().for_each(note);
            }
        }
        self.followed.retain(|id, _| !self.done.contains(id));
        Ok(())
    }
}

fn absence(job: &Job, place: &Place) -> String {
    let (id, file) = (shown::id(job), place.shown());
    match batch_host(job) {
        Some(node) => format!(
            "the output of job {id} is not at {file}: it has been moved or not written yet, or only {node} has that folder"
        ),
        None => format!("job {id} has been requeued, and its earlier output is not at {file}"),
    }
}
