//! How a step goes from running to its farewell, by itself or because it is stopped.

use std::time::{Duration, Instant};

use super::Step;
use crate::child::{self, streams};
use crate::mpi::Server;
use crate::protocol::StepOutcome;
use crate::step::orders::Stop;
use crate::step::wiring::Problem;
use crate::stream::{Farewell, FromStep, Halt};
use crate::tree;
use crate::usage::{FIRST_SAMPLE, SAMPLE_INTERVAL};
use crate::wait::KILL_ROUND;

/// How long what the tasks left running may keep their output open, as `tee` does while it finishes.
const SETTLING_WAIT: Duration = Duration::from_secs(1);
/// What survives SIGKILL this long, such as a program that became root, is left to the supervisor.
const KILLING_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Running {
        next_sample: Instant,
    },
    /// The tasks have had SIGTERM.
    Terminating {
        until: Instant,
    },
    /// The tasks have ended by themselves.
    Settling {
        until: Instant,
    },
    Killing {
        until: Instant,
    },
    /// The processes are gone, and their last output is being read.
    Draining,
    /// The farewell has been sent.
    Leaving,
}

impl Phase {
    pub fn running() -> Self {
        Self::Running { next_sample: Instant::now() + FIRST_SAMPLE }
    }
}

impl Step<'_> {
    /// When [`Self::advance`] has something to do, if nothing happens before.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running { next_sample } => {
                self.lookout.deadline().into_iter().chain([next_sample]).min()
            }
            Phase::Terminating { until } | Phase::Settling { until } => Some(until),
            Phase::Killing { until } => Some(until.min(Instant::now() + KILL_ROUND)),
            Phase::Draining => self.callers.has_room().then(Instant::now),
            Phase::Leaving => None,
        }
    }

    /// The first stop is the one on record. A later one may still cut the tasks' time short.
    pub(super) fn stop(&mut self, stop: Stop) {
        if stop.halt() == Halt::Abandoned {
            self.callers.hang_up();
        } else if stop.of_job.is_some() {
            self.callers.stop_expecting();
        }
        if !stop.is_gentle() {
            self.kill();
        }
        if !self.tasks.are_running() {
            return;
        }
        if matches!(self.phase, Phase::Running { .. }) {
            self.mpi.iter_mut().for_each(Server::stopping);
            tree::signal_all(&self.processes(), &[libc::SIGTERM, libc::SIGCONT]);
            self.phase = Phase::Terminating { until: Instant::now() + self.job.grace() };
        }
        if self.stop.is_none() {
            self.stop = Some(stop);
            self.announce(stop);
        }
    }

    /// One node says why the step stops.
    fn announce(&mut self, stop: Stop) {
        let mut variables = self.plan.launch.environment.iter();
        let chosen = variables.find_map(|it| it.strip_prefix(b"SLURM_STEP_KILLED_MSG_NODE_ID="));
        let chosen = chosen.and_then(|place| str::from_utf8(place).ok()?.parse().ok());
        if self.plan.launch.world.position == chosen.unwrap_or(0_u32) {
            let step = format!("STEP {}.{}", self.job.job, self.plan.number);
            self.tell(&child::stop_notice(&step, &self.job.node, stop.reason()));
        }
    }

    /// Adds a line to the standard error of the first task here.
    pub(super) fn tell(&mut self, words: &str) {
        let Some(first) = self.plan.launch.tasks.first() else { return };
        match first.stderr.is_empty() || first.terminal.is_some() {
            true => self.callers.send(FromStep::Notice(streams::line("error", words.as_bytes()))),
            false => streams::append_error(&first.stderr, words.as_bytes()),
        }
    }

    pub(super) fn fail(&mut self, problem: Problem) {
        if self.failure.is_empty() {
            self.failure = problem;
        }
        self.kill();
    }

    fn kill(&mut self) {
        if !matches!(self.phase, Phase::Killing { .. } | Phase::Draining | Phase::Leaving) {
            self.mpi.iter_mut().for_each(Server::stopping);
            self.phase = Phase::Killing { until: Instant::now() + KILLING_WAIT };
            tree::signal_all(&self.processes(), &[libc::SIGKILL]);
        }
    }

    /// Goes through every phase whose time has come.
    pub(super) fn advance(&mut self, buffer: &mut [u8]) {
        let now = Instant::now();
        loop {
            match self.phase {
                Phase::Running { .. } | Phase::Terminating { .. } | Phase::Settling { .. }
                    if !self.has_children =>
                {
                    self.phase = Phase::Draining;
                }
                Phase::Running { .. } if !self.tasks.are_running() => {
                    self.phase = Phase::Settling { until: now + SETTLING_WAIT };
                }
                Phase::Running { next_sample } if next_sample <= now => {
                    self.tasks.sample_memory();
                    self.phase = Phase::Running { next_sample: Instant::now() + SAMPLE_INTERVAL };
                }
                Phase::Terminating { until } if until <= now => self.kill(),
                Phase::Settling { until } if until <= now || self.outputs.is_empty() => self.kill(),
                Phase::Killing { until } if until <= now || !self.has_children => {
                    self.phase = Phase::Draining;
                }
                Phase::Killing { .. } => {
                    return tree::signal_all(&self.processes(), &[libc::SIGKILL]);
                }
                Phase::Draining if self.outputs.is_empty() => self.take_leave(),
                Phase::Draining if self.callers.has_room() => {
                    self.outputs.pump(None, buffer, &mut self.callers);
                    if !self.outputs.is_empty() {
                        return;
                    }
                }
                _ => return,
            }
        }
    }

    fn take_leave(&mut self) {
        let halt = self.stop.map(|stop| stop.halt());
        let (code, signal) = match (self.failure.is_empty(), self.tasks.are_running()) {
            (false, _) => (1, 0),
            (true, true) => self.tasks.highest.max((0, libc::SIGKILL.unsigned_abs())),
            (true, false) => self.tasks.highest,
        };
        let ending = StepOutcome::new(self.plan.number, halt);
        let outcome = StepOutcome { code, signal, usage: self.tasks.usage(), ..ending };
        if let Some(supervisor) = &self.supervisor {
            supervisor.send(&outcome, &[]).ok();
        }
        let failure = std::mem::take(&mut self.failure);
        self.callers.send(FromStep::Ended(Farewell { halt: halt.map(Into::into), failure }));
        self.phase = Phase::Leaving;
    }
}
