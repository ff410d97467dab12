//! What the supervisor does at its agent's word.

use std::os::fd::OwnedFd;
use std::time::Instant;

use super::{Phase, Supervisor, stop_of};
use crate::child::{self, Script};
use crate::connection::message_in;
use crate::line::Line;
use crate::protocol::{Clock, Command, JobStatus, Signal, Target};
use crate::{Folder, tree, usage};

impl Supervisor {
    /// Deals on the way with the commands that mean the same at any time.
    pub(super) fn next_command(
        &mut self,
        line: &mut Line,
        folder: &Folder,
    ) -> Option<(Command, Vec<OwnedFd>)> {
        loop {
            match line.command()? {
                (Command::ForgetStep(number), _) if line.forget(number) => {
                    folder.remove_step(number)
                }
                (Command::SetStatus(JobStatus { exit, derived }), _) => {
                    self.status = JobStatus { exit, derived: derived.max(self.status.derived) };
                }
                other => return Some(other),
            }
        }
    }

    /// A request that cannot be met has its socket closed.
    pub(super) fn obey(&mut self, command: Command, descriptors: Vec<OwnedFd>) {
        let mut descriptors = descriptors.into_iter();
        match (command, descriptors.next(), descriptors.next()) {
            (Command::Stop(reason), ..) => {
                let (reason, cause) = stop_of(reason);
                self.stop(reason, cause);
            }
            (Command::Signal(signal), ..) => self.signal(signal),
            (Command::SetClock(clock), ..) if self.phase == Phase::Running => self.set_clock(clock),
            (Command::StartStep(number), Some(stream), Some(plan)) => {
                self.steps.start(&self.plan, number, stream, plan);
            }
            (Command::Attach(attach), Some(stream), _) => {
                self.steps.attach(attach.number, attach.role(), stream);
            }
            (Command::StopStep(stop), ..) => self.steps.stop(stop.number, stop.halt()),
            (Command::LimitStep(order), ..) => self.steps.set_limit(order.number, order.limit),
            (Command::SignalStep(order), ..) => self.steps.signal(Some(order.number), order.signal),
            (Command::Inspect(inspect), Some(socket), _) => match (inspect.number, &self.script) {
                (Some(number), _) => self.steps.inspect(number, socket),
                (None, Some(_)) => {
                    let script = self.outside_steps();
                    usage::of_tree(&script).answer(vec![usage::reading(0, &script)], socket);
                }
                (None, None) => {}
            },
            (Command::Login(login), Some(socket), _) => self.answer_login(login, socket),
            (Command::WriteFile(_), Some(socket), Some(order)) if self.phase == Phase::Running => {
                if let Ok(order) = message_in(order) {
                    child::writer::start(&self.plan, &order, socket);
                }
            }
            _ => {}
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        if signal.target() != Target::Batch {
            self.steps.signal(None, signal.number);
        }
        match (signal.target(), self.script.as_ref().and_then(Script::pid)) {
            (Target::Full, _) => tree::signal_all(&self.outside_steps(), &[signal.number]),
            (Target::Batch, Some(pid)) => tree::signal_process(pid, signal.number),
            (Target::Batch, None) | (Target::Steps, _) => {}
        }
    }

    fn set_clock(&mut self, clock: Clock) {
        match (self.timer.is_suspended(), clock.suspended) {
            (false, true) => {
                tree::freeze_descendants();
                // A SIGCONT from the job's owner cannot undo this one.
                self.plan.cgroups.set_frozen(true);
            }
            (true, false) => {
                self.plan.cgroups.set_frozen(false);
                tree::signal_all(&tree::descendants(&[]), &[libc::SIGCONT]);
            }
            _ => {}
        }
        self.set_timers(clock);
    }

    pub(super) fn set_timers(&mut self, clock: Clock) {
        let now = Instant::now();
        self.timer.set(clock, now);
        self.steps.set_suspended(clock.suspended, now);
    }
}
