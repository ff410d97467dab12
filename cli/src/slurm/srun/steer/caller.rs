//! What happens at srun's own end: signals, and output that cannot be written.

use std::io;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGWINCH};
use skerry_model::ExitStatus;
use skerry_supervisor::stream::ToStep;
use tokio::time::Instant;

use super::{Alarm, SECOND, Steering};
use crate::slurm::job_options::Interrupt;

impl Steering<'_> {
    pub(super) fn on_signal(&mut self, signal: Signal) {
        let is_in_job = self.steps.iter().any(|it| it.part.step.job.is_some());
        match signal {
            SIGINT => self.on_interrupt(),
            SIGTERM | SIGHUP | SIGQUIT if self.is_cancelled => {}
            // A job that is stopped signals its script's srun too, and the tasks are owed KillWait.
            SIGTERM if is_in_job => self.set(Alarm::Terminate, SECOND / 2),
            SIGTERM | SIGHUP => self.cancel(Duration::ZERO),
            SIGQUIT => {
                self.say("Quit");
                self.cancel(Duration::ZERO);
            }
            SIGWINCH => {
                let size = self.terminal.as_ref().and_then(|terminal| terminal.size().ok());
                size.into_iter().for_each(|size| self.nodes.send_all(ToStep::Resize(size)));
            }
            _ => self.signal(signal),
        }
    }

    fn on_interrupt(&mut self) {
        let is_repeat =
            self.interrupted.replace(Instant::now()).is_some_and(|at| at.elapsed() < SECOND);
        match self.steps.first().map(|first| first.part.step.interrupt).unwrap_or_default() {
            _ if self.is_cancelled => self.set(Alarm::GiveUp, Duration::ZERO),
            Interrupt::ShowTasks if !is_repeat => {
                self.say("interrupt (one more within 1 sec to abort)");
                self.show_tasks();
            }
            manner => {
                self.say_of_steps("sending Ctrl-C to");
                self.signal(SIGINT);
                if is_repeat || manner == Interrupt::Quit {
                    self.cause.get_or_insert(ExitStatus { code: 0, signal: SIGINT as u8 });
                    self.cancel(SECOND);
                }
            }
        }
    }

    /// A closed pipe ends the tasks as it would end them here. Other trouble costs only the output.
    pub(super) fn on_trouble(&mut self) {
        if self.writer.trouble() == Some(io::ErrorKind::BrokenPipe) {
            self.signal(SIGPIPE);
            self.set(Alarm::Kill, self.kill_wait);
        }
    }
}
