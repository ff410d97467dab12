//! The supervisor's life: one loop that waits for commands, for children and for the clock.

mod commands;
mod enclosure;
mod hooks;
mod logins;
mod unkillable;

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use nix::sys::prctl;
use nix::sys::signal::Signal::{SIGCHLD, SIGTERM};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{dup2_stdin, dup2_stdout, getpid, setsid};

use self::enclosure::Enclosure;
use crate::child::{self, Exit, Script};
use crate::connection::{Listener, message_in};
use crate::line::Line;
use crate::protocol::{Cause, JobStatus, Outcome, Plan, Presence, StopReason, VERSION};
use crate::step::Roster;
use crate::tally::TrafficMeter;
use crate::timer::{Alarm, Timer};
use crate::wait::{KILL_ROUND, LONGEST_WAIT, take_signals, wait};
use crate::{Folder, tree};

/// How long SIGTERM waits for the line in the error file, which may lie on a hung mount.
const NOTICE_WAIT: Duration = Duration::from_secs(1);

/// Of the script and what it started. Each step goes through phases of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// A child is writing the line that says why the job stops.
    Announcing {
        writer: i32,
        until: Instant,
    },
    /// SIGTERM has been sent.
    Terminating {
        until: Instant,
    },
    Killing {
        until: Instant,
    },
}

pub fn run(folder: &Folder) -> io::Result<()> {
    let listener = Listener(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = Line::new(listener);
    let outcome = match Supervisor::start(folder) {
        Ok(mut supervisor) => {
            let outcome = supervisor.run_job(&mut line, folder);
            supervisor.run_epilog(outcome, &mut line, folder)
        }
        Err(error) => setup_failed(folder, &error),
    };
    let is_saved = folder.write_outcome(&outcome).is_ok();
    // With a full spool, this process is the only record until an agent has heard it.
    while !line.tell(&outcome) && !is_saved && folder.path().exists() {
        wait(line.descriptors(true), Some(Instant::now() + LONGEST_WAIT));
    }
    Ok(())
}

pub fn setup_failed(folder: &Folder, error: &io::Error) -> Outcome {
    let place = folder.path().display();
    Outcome::new(Cause::NodeFault, format!("cannot set the job up in {place}: {error}"))
}

fn stop_of(reason: i32) -> (StopReason, Cause) {
    match reason.try_into().unwrap_or(StopReason::Cancelled) {
        StopReason::TimeLimit => (StopReason::TimeLimit, Cause::TimeLimit),
        reason => (reason, Cause::Stopped),
    }
}

struct Supervisor {
    plan: Plan,
    signals: SignalFd,
    meter: TrafficMeter,
    timer: Timer,
    phase: Phase,
    script: Option<Script>,
    steps: Roster,
    enclosure: Enclosure,
    /// Why the job is ending, once it is.
    reason: StopReason,
    cause: Cause,
    status: JobStatus,
    logins: logins::Logins,
    vigil: unkillable::Vigil,
}

impl Supervisor {
    /// Takes the plan from standard output, where the nursery put it.
    fn start(folder: &Folder) -> io::Result<Self> {
        let signals = take_signals(&[SIGCHLD, SIGTERM])?;
        setsid()?;
        child::reset_signal_actions();

        let plan: Plan = message_in(io::stdout().as_fd().try_clone_to_owned()?)?;
        // Its arguments are the nursery's, so only this tells `ps` whose it is.
        prctl::set_name(&CString::new(format!("skerry:{}", plan.job))?)?;
        dup2_stdin(io::stderr())?;
        dup2_stdout(io::stderr())?;

        let pid = getpid().as_raw();
        let started = tree::Stat::of(pid).ok_or(io::Error::other("/proc is unreadable"))?.started;
        folder.write_presence(&Presence { version: VERSION, pid, started, uid: plan.uid })?;
        enclosure::move_out(&plan)?;
        let enclosure = Enclosure::new(&plan);
        let timer = Timer::new(plan.clock, plan.warning, Instant::now());
        let (script, status) = (None, JobStatus::default());
        let steps = Roster::new(&plan, folder);
        let (phase, reason, cause) = (Phase::Running, StopReason::Finished, Cause::Exited);
        let (logins, vigil) = Default::default();
        Ok(Self {
            plan,
            signals,
            meter: TrafficMeter::open(),
            timer,
            phase,
            script,
            steps,
            enclosure,
            reason,
            cause,
            status,
            logins,
            vigil,
        })
    }

    fn run_job(&mut self, line: &mut Line, folder: &Folder) -> Outcome {
        let deferred = match self.run_prolog(line, folder) {
            Ok(deferred) => deferred,
            Err(outcome) => return outcome,
        };
        if let Err(error) = self.start_script(folder) {
            self.plan.cgroups.dissolve();
            return setup_failed(folder, &error);
        }
        deferred.into_iter().for_each(|(command, descriptors)| self.obey(command, descriptors));
        self.pass_on_steps(line, folder);
        self.see_through(line, folder)
    }

    fn start_script(&mut self, folder: &Folder) -> io::Result<()> {
        // Only now, so that daemons which the prolog starts are not taken for the job's.
        prctl::set_child_subreaper(true)?;
        Enclosure::open(&self.plan, folder)?;
        let script = self.plan.batch.as_ref().map(|batch| Script::start(&self.plan, batch, folder));
        self.script = script.transpose()?;
        if self.timer.is_suspended() {
            tree::freeze_descendants();
        }
        Ok(())
    }

    /// Takes the signals that have come.
    fn is_terminated(&self) -> bool {
        let mut is_terminated = false;
        while let Ok(Some(signal)) = self.signals.read_signal() {
            is_terminated |= signal.ssi_signo == SIGTERM as u32;
        }
        is_terminated
    }

    fn pass_on_steps(&mut self, line: &mut Line, folder: &Folder) {
        for outcome in self.steps.take_ended() {
            let status = JobStatus::of_wait(outcome.code, outcome.signal);
            self.status.derived = self.status.derived.max(status);
            folder.write_step(outcome.number, Some(&line.keep(outcome)));
        }
        line.tell_steps();
    }

    /// Returns only when no process of the job is left.
    fn see_through(&mut self, line: &mut Line, folder: &Folder) -> Outcome {
        loop {
            self.wait(line);
            let is_terminated = self.is_terminated();
            // First, so that a script that has ended by itself is not taken for a stopped one.
            self.reap(folder);
            if is_terminated {
                self.stop(StopReason::NodeFailure, Cause::NodeFault);
            }
            while let Some((command, descriptors)) = self.next_command(line, folder) {
                self.obey(command, descriptors);
            }
            self.follow_clock();
            // Commands may have started children.
            let is_over = self.phase != Phase::Running
                && !self.reap(folder)
                && self.steps.is_empty()
                && self.enclosure.close(&self.plan);
            let has_logins = self.phase != Phase::Running && self.logins.follow();
            self.pass_on_steps(line, folder);
            if is_over && !has_logins {
                return self.final_outcome();
            }
            if let Phase::Killing { .. } = self.phase {
                Enclosure::kill_outside_steps(&self.plan);
                tree::signal_all(&self.outside_steps(), &[libc::SIGKILL]);
                self.phase = Phase::Killing { until: Instant::now() + KILL_ROUND };
                self.keep_vigil(line);
            }
        }
    }

    fn wait(&self, line: &Line) {
        let deadline = match self.phase {
            Phase::Running => self.timer.next().map(|(due, _)| due),
            Phase::Terminating { until } => self.logins.next_look().or(Some(until)),
            Phase::Announcing { until, .. } | Phase::Killing { until } => Some(until),
        };
        let deadline = deadline.into_iter().chain(self.enclosure.deadline()).min();
        let mut descriptors = line.descriptors(false);
        descriptors.push(PollFd::new(self.signals.as_fd(), PollFlags::POLLIN));
        // Whatever ends the wait, the loop looks at every source.
        let sample = self.script.as_ref().map(Script::next_sample);
        wait(descriptors, deadline.into_iter().chain(self.steps.deadline()).chain(sample).min());
    }

    /// The script and what it started, and the logins.
    fn outside_steps(&self) -> Vec<i32> {
        self.processes(&self.steps.processes())
    }

    /// The job's, but for the spared ones and those below them.
    fn processes(&self, spared: &[i32]) -> Vec<i32> {
        [tree::descendants(spared), self.logins.processes()].concat()
    }

    /// Collects the children that have ended, and tells whether any is left.
    fn reap(&mut self, folder: &Folder) -> bool {
        let meter = std::mem::take(&mut self.meter);
        let has_children = child::reap_all(&meter, |pid, exit| self.on_exit(pid, exit, folder));
        self.meter = meter;
        let may_kill = match self.phase {
            Phase::Running => true,
            // A shell dies of SIGTERM at once, while its `srun` still has the tasks' last words to write.
            Phase::Terminating { .. } => !self.steps.has_had_steps(),
            Phase::Announcing { .. } | Phase::Killing { .. } => false,
        };
        if may_kill && self.script.as_ref().is_some_and(|script| script.pid().is_none()) {
            self.steps.close(self.reason);
            self.phase = Phase::Killing { until: Instant::now() };
        }
        has_children
    }

    fn on_exit(&mut self, pid: i32, exit: Exit, folder: &Folder) {
        if let Some(script) = &mut self.script
            && !self.steps.processes().contains(&pid)
        {
            script.charge(exit.usage);
        }
        if let Some(script) = self.script.as_mut().filter(|script| script.pid() == Some(pid)) {
            script.ended(exit, &self.plan, folder);
        } else if matches!(self.phase, Phase::Announcing { writer, .. } if writer == pid) {
            self.terminate();
        } else {
            self.steps.on_exit(pid, exit);
        }
    }

    fn follow_clock(&mut self) {
        let now = Instant::now();
        self.steps.follow_clock(now);
        self.enclosure.follow_clock(&self.plan);
        if let Some(script) = self.script.as_mut().filter(|script| script.next_sample() <= now) {
            script.sample_memory(&tree::descendants(&self.steps.processes()));
        }
        match self.phase {
            Phase::Running => match self.timer.take_due(now) {
                Some(Alarm::Warn(signal)) => self.signal(signal),
                Some(Alarm::TimeLimit) => self.stop(StopReason::TimeLimit, Cause::TimeLimit),
                None => {}
            },
            Phase::Announcing { until, .. } if until <= now => self.terminate(),
            Phase::Terminating { until } if until <= now => self.phase = Phase::Killing { until },
            _ => {}
        }
    }

    /// Only the first reason counts.
    fn stop(&mut self, reason: StopReason, cause: Cause) {
        if self.phase != Phase::Running {
            return;
        }
        (self.reason, self.cause) = (reason, cause);
        match child::announce_stop(&self.plan, reason) {
            Some(writer) => {
                self.phase = Phase::Announcing { writer, until: Instant::now() + NOTICE_WAIT };
            }
            None => self.terminate(),
        }
    }

    fn terminate(&mut self) {
        self.steps.close(self.reason);
        self.logins.follow();
        // SIGCONT last: a stopped shell then finds SIGTERM waiting before it does anything else.
        tree::signal_all(&self.outside_steps(), &[libc::SIGTERM, libc::SIGCONT]);
        self.phase = Phase::Terminating { until: Instant::now() + self.plan.grace() };
    }

    fn outcome(&mut self) -> Outcome {
        let explanation = match self.cause {
            Cause::NodeFault => "the job's supervisor was terminated, as at a shutdown",
            _ => "",
        };
        let outcome = Outcome::new(self.cause, explanation);
        match self.script.take() {
            Some(script) => self.enclosure.judge(script.complete(outcome)),
            None => outcome,
        }
    }
}
