//! `salloc`: holds a job for as long as a command runs on this machine.

mod command;
mod request;
mod terminal;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use skerry_model::{ExitStatus, Job, JobState};

use super::allocation::{Allocation, Manner};
use super::failure::{Failure, Line, Outcome};
use super::job_options::{Options, Submitter, Variables};
use super::manual::Manual;
use super::signals::{self, Signals};
use super::submitter::with_error_status;
use crate::client::{Client, Link};
use command::{Program, Running};
use request::Order;

const NAME: &str = "salloc";
const SYNOPSIS: &str = "Usage: salloc [OPTION...] [: OPTION...]... [COMMAND [ARGUMENT...]]";
const SUMMARY: &str =
    "Waits for a job, runs COMMAND (default: your shell) on this machine, and then ends the job.
Inside, srun starts tasks on the job's nodes. A colon parts the components of a heterogeneous job.
Options also come from SALLOC_* variables, which the command line overrides.";

/// After a wait this long the user may be looking elsewhere, so the bell rings.
const LONG_WAIT: Duration = Duration::from_secs(10);

pub fn manual() -> Manual {
    Options::of(Submitter::Salloc).manual(format!("{SYNOPSIS}\n{SUMMARY}"))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let options = Options::of(Submitter::Salloc);
    let components = options.split_components(arguments)?;
    let asks_for = |name| components.iter().any(|words| words.last(name).is_some());
    if asks_for("help") {
        writeln!(out, "{SYNOPSIS}\n\n{SUMMARY}")?;
        options.write_help(out)?;
    } else if asks_for("usage") {
        writeln!(out, "{SYNOPSIS}")?;
        options.write_usage(out)?;
    } else if asks_for("version") {
        writeln!(out, "{}", crate::VERSION_LINE)?;
    } else if let Some(status) = options.answer(&components, out)? {
        return Ok(status);
    } else {
        let variables = std::env::vars_os().collect();
        let ran = Order::read(&options, &components, &variables).and_then(|order| {
            let client = Client::new().map_err(Failure::error)?;
            client.block_on(run(&client.link(), order, &variables, out))
        });
        return ran.map_err(|failure| with_error_status(failure, &variables));
    }
    Ok(0)
}

async fn run(link: &Link, order: Order, variables: &Variables, out: &mut dyn Write) -> Outcome {
    let Order { components, conduct, mut program, is_shell } = order;
    if is_shell && uses_interactive_step(link).await? {
        program.iter_mut().for_each(Program::move_to_first_node);
    }
    let immediate = conduct.immediate;
    let manner = Manner { submitter: Submitter::Salloc, conduct: &conduct, immediate, variables };
    program.iter().try_for_each(Program::prepare)?;

    let (asked, mut signals) = (Instant::now(), Signals::catch(signals::ENDING)?);
    let allocation = Allocation::obtain(link, components, &manner, &mut signals).await?;
    manner.say(Line::Named(format!("Granted job allocation {}", allocation.id())));
    for run in allocation.jobs().iter().filter_map(|job| job.run.as_ref()) {
        manner.say(Line::Named(format!("Nodes {} are ready for job", run.nodes())));
    }
    if conduct.bell.unwrap_or(asked.elapsed() > LONG_WAIT) && io::stdout().is_terminal() {
        out.write_all(b"\x07").and_then(|()| out.flush()).ok();
    }
    match program {
        Some(program) => Tenancy { allocation, manner, signals, is_held: true }.run(&program).await,
        None => Ok(0),
    }
}

async fn uses_interactive_step(link: &Link) -> Outcome<bool> {
    let failed = |error| super::allocation::call_failure(&error, Submitter::Salloc);
    let listing = link.settings().await.map_err(failed)?;
    let launch = listing.settings.iter().find(|it| it.key == "LaunchParameters");
    Ok(launch.is_some_and(|it| it.value.contains("use_interactive_step")))
}

/// The time during which the command runs, which may outlast the job.
struct Tenancy<'a> {
    allocation: Allocation,
    manner: Manner<'a>,
    signals: Signals,
    is_held: bool,
}

impl Tenancy<'_> {
    async fn run(mut self, program: &Program) -> Outcome {
        // The terminal is ours again by the time that this returns.
        let (exit, status) = match self.watch(program).await {
            Ok(Some(exit)) => (exit, status_after(exit)),
            Ok(None) => (ExitStatus::default(), 1),
            Err(failure) => (ExitStatus { code: 1, signal: 0 }, failure.report(NAME)),
        };
        if self.is_held {
            let id = self.allocation.id();
            self.manner.say(Line::Named(format!("Relinquishing job allocation {id}")));
            self.relinquish(exit).await;
        }
        Ok(status)
    }

    /// Gives how the command ended, or None after a hangup, which does not wait for it.
    async fn watch(&mut self, program: &Program) -> Outcome<Option<ExitStatus>> {
        let mut changes = Signals::catch(&[SIGCHLD])?;
        let mut command = program.start(&self.allocation)?;
        loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => {
                    if matches!(signal, SIGHUP | SIGTERM) {
                        command.signal(signal as u8);
                    }
                    if signal == SIGHUP {
                        return Ok(None);
                    }
                    if self.is_held {
                        self.relinquish(ExitStatus { code: 0, signal: signal as u8 }).await;
                        self.manner.say(self.manner.revocation(self.allocation.id()));
                    }
                }
                job = self.allocation.ended(), if self.is_held => self.revoked(&job, &command),
                _ = changes.next() => {
                    if let Some(exit) = command.poll()? {
                        return Ok(Some(exit));
                    }
                }
            }
        }
    }

    /// Ctrl-C stops the wait for an absent controller. A failure does not change the command's
    /// status: the job ends anyway once salloc has.
    async fn relinquish(&mut self, exit: ExitStatus) {
        self.is_held = false;
        let interrupt = async { while self.signals.next().await != SIGINT {} };
        tokio::select! {
            answer = self.allocation.relinquish(exit, false) => {
                answer.map_err(|failure| failure.report(NAME)).ok();
            }
            () = interrupt => {}
        }
    }

    fn revoked(&mut self, job: &Job, command: &Running) {
        self.is_held = false;
        let id = self.allocation.id();
        self.manner.say(match &job.ending {
            Some(ending) if ending.state == JobState::Timeout => Line::Named(format!(
                "Job {id} has exceeded its time limit and its allocation has been revoked."
            )),
            _ => self.manner.revocation(id),
        });
        if let Some(ending) = &job.ending {
            self.manner.say(Line::Cause(ending.explanation.to_string()));
        }
        if let Some(chosen) = self.manner.conduct.kill_command {
            // An interactive shell ignores SIGTERM.
            let usual = if command.has_terminal() { SIGHUP } else { SIGTERM };
            command.signal(chosen.map_or(usual as u8, |signal| signal.0));
        }
    }
}

/// As in Slurm, the signals with which people end a session do not count as failure.
fn status_after(exit: ExitStatus) -> u8 {
    match exit.signal.into() {
        0 => exit.code,
        libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGKILL => 0,
        _ => 1,
    }
}
