//! `skerry top`: the queue and the nodes' GPUs, live.

mod app;
mod detail;
mod draw;
mod errand;
mod keys;
mod log;
mod owners;
mod picture;
mod screen;
#[cfg(test)]
mod tests;

use std::future::pending;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;
use ratatui::crossterm::event::{Event, KeyEventKind};
use skerry_model::{JobAction, JobFilter, JobRef};

use super::health::cause;
use crate::client::{CallError, Client, Feed, Link, News};
use crate::slurm::display::time::now;
use crate::slurm::signals::{ENDING, Signals};
use app::App;
use detail::Detail;
use errand::Errand;
use keys::Wish;
use screen::Screen;

/// Moves the clocks on, and looks at an open log.
const TICK: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    /// Show only the jobs whose id, name, user, account, partition, state, reason or nodes have each word
    #[arg(value_name = "WORD")]
    filter: Vec<String>,
    /// Show only your own jobs
    #[arg(long)]
    me: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    screen::check()?;
    let client = Client::new().map_err(cause)?;
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let app = App::new(options.filter.join(" "), options.me, has_colour);
    match client.block_on(show(client.link(), app)) {
        // Nobody is left to read a message.
        Err(_) if screen::has_hung_up() => Ok(ended_by(Signal::SIGHUP)),
        outcome => outcome,
    }
}

fn ended_by(signal: Signal) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}

async fn news_from<Round: Default + Send + 'static>(
    feed: Option<&mut Feed<Round>>,
) -> Result<News<Round>, CallError> {
    match feed {
        Some(feed) => feed.next().await,
        None => pending().await,
    }
}

fn cancel(job: &JobRef) -> Result<()> {
    let filter = JobFilter { jobs: vec![job.clone()], ..JobFilter::default() };
    let mut client = Client::new().map_err(cause)?;
    let (refusals, _) = client.control(&filter, &JobAction::Cancel).map_err(cause)?;
    refusals.into_iter().next().map_or(Ok(()), |it| Err(cause(CallError::Refused(it.refusal))))
}

/// Nothing here waits for the controller or a file system, so keys always work.
async fn show(link: Link, mut app: App) -> Result<ExitCode> {
    let mut signals = Signals::catch(ENDING).map_err(|_| anyhow!("cannot catch signals"))?;
    let mut screen = Screen::take().context("cannot take over the terminal")?;
    let (mut events, mut ticks) = (screen::events()?, tokio::time::interval(TICK));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let mut request = app.request();
    let mut queue = link.watch_queue(request.clone());
    // Each carries the job that it is about, since another may be open by the time it is done.
    let mut job_feed = None::<(JobRef, Feed<_>)>;
    let (mut why, mut log, mut cancelling) = (Errand::idle(), Errand::idle(), Errand::idle());
    loop {
        if events.is_empty() {
            screen.draw(|frame| draw::everything(frame, &mut app, now()))?;
        }
        tokio::select! {
            signal = signals.next() => return Ok(ended_by(signal)),
            event = events.recv() => match event.context("cannot read the terminal")? {
                Event::Key(key) if key.kind != KeyEventKind::Release => match app.press(key) {
                    None => {}
                    Some(Wish::Quit) => return Ok(ExitCode::SUCCESS),
                    Some(Wish::Redraw) => screen.wipe()?,
                    Some(Wish::Suspend) => screen.suspend()?,
                    Some(Wish::Cancel(_)) if cancelling.is_busy() => {
                        app.say("An earlier cancel has not been answered yet.");
                    }
                    Some(Wish::Cancel(job)) => {
                        app.say(format!("Cancelling job {job}…"));
                        cancelling.start(move || (cancel(&job), job))?;
                    }
                },
                _ => {}
            },
            news = queue.next() => app.hear(news.map_err(cause)?),
            news = news_from(job_feed.as_mut().map(|(_, feed)| feed)) => {
                if let Some(detail) = &mut app.detail {
                    detail.hear(news);
                }
            }
            (outcome, job) = cancelling.done() => app.say(match outcome {
                Ok(()) => format!("Job {job} has been cancelled."),
                Err(error) => format!("Cannot cancel job {job}: {error:#}"),
            }),
            (answer, job) = why.done() => {
                if let Some(detail) = app.detail_of(&job) {
                    detail.why = Some(answer);
                }
            }
            (tail, job) = log.done() => {
                if let Some(detail) = app.detail_of(&job) {
                    detail.log = Some(tail);
                }
            }
            _ = ticks.tick() => {
                if screen::has_hung_up() {
                    return Ok(ended_by(Signal::SIGHUP));
                }
                app.detail.iter_mut().for_each(Detail::tick);
            }
        }

        if events.is_empty() && request != app.request() {
            request = app.request();
            queue = link.watch_queue(request.clone());
        }
        let wanted = app.detail.as_ref().filter(|it| it.may_change()).map(|it| &it.job);
        if wanted != job_feed.as_ref().map(|(job, _)| job) {
            job_feed = wanted.map(|job| (job.clone(), link.watch_jobs(std::slice::from_ref(job))));
        }
        let Some(detail) = &mut app.detail else { continue };
        let job = detail.job.clone();
        if !why.is_busy() && detail.take_wish_for_why() {
            let answer =
                |job: &JobRef| super::why::in_words(job).unwrap_or_else(|it| format!("{it:#}"));
            why.start(move || (answer(&job), job))?;
        } else if !log.is_busy()
            && let Some(stream) = detail.take_wish_for_log()
        {
            let (view, node) =
                (detail.view.clone(), app.picture.script_node(&detail.view.job).cloned());
            log.start(move || (log::read(&view, stream, node.as_ref()), job))?;
        }
    }
}
