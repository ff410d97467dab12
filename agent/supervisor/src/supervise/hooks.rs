//! The supervisor before and after the job's own processes, while the node's hooks run.

use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags};
use nix::sys::prctl;

use super::{Supervisor, stop_of};
use crate::Folder;
use crate::child::{self, node_hook::HookProcess};
use crate::line::Line;
use crate::protocol::{Cause, Command, JobStatus, NodeHook, Outcome, Report, StopReason};
use crate::wait::wait;

/// More than the agent lets in for one job.
const MAX_DEFERRED: usize = 8192;

pub(super) type Deferred = Vec<(Command, Vec<OwnedFd>)>;

impl Supervisor {
    /// Gives the commands that have waited for it, or the job's end if it is not to start. A stop
    /// lets the prolog finish, so that the epilog finds nothing half done.
    pub(super) fn run_prolog(
        &mut self,
        line: &mut Line,
        folder: &Folder,
    ) -> Result<Deferred, Outcome> {
        let Some(hook) = self.plan.hooks.prolog.clone() else { return Ok(Deferred::new()) };
        let (mut deferred, mut stop) = (Deferred::new(), None);
        let context = vec!["SLURM_SCRIPT_CONTEXT=prolog_slurmd".into()];
        let result =
            self.run_hook(
                &hook,
                context,
                (line, folder),
                |this, command, descriptors| match command {
                    Command::Stop(reason) => stop = stop.or(Some(stop_of(reason))),
                    Command::SetClock(clock) => this.set_timers(clock),
                    Command::Signal(_) | Command::SignalStep(_) | Command::Inspect(_) => {}
                    Command::Login(_) => {}
                    _ if deferred.len() < MAX_DEFERRED => deferred.push((command, descriptors)),
                    _ => {}
                },
            );
        let (reason, outcome) = match (result, stop) {
            (Err(words), _) => (StopReason::NodeFailure, Outcome::new(Cause::PrologFailed, words)),
            (Ok(()), _) if self.cause == Cause::NodeFault => {
                (StopReason::NodeFailure, self.outcome())
            }
            (Ok(()), Some((reason, cause))) => (reason, Outcome::new(cause, "")),
            (Ok(()), None) => {
                line.set_progress(Report::Prepared(true));
                return Ok(deferred);
            }
        };
        match outcome.cause() {
            Cause::PrologFailed => self.steps.close_because(reason, "the node's Prolog has failed"),
            _ => self.steps.close(reason),
        }
        deferred
            .into_iter()
            .for_each(|(command, descriptors)| self.answer_late(command, descriptors));
        self.pass_on_steps(line, folder);
        Err(outcome)
    }

    /// Adds its failure to the job's outcome.
    pub(super) fn run_epilog(
        &mut self,
        outcome: Outcome,
        line: &mut Line,
        folder: &Folder,
    ) -> Outcome {
        let Some(hook) = self.plan.hooks.epilog.clone() else { return outcome };
        // Daemons that it starts are not the job's.
        prctl::set_child_subreaper(false).ok();
        self.steps.close(self.reason);
        line.set_progress(Report::Closing(outcome.clone()));
        let JobStatus { mut exit, derived } = self.status;
        if self.plan.batch.is_some() {
            exit = JobStatus::of_wait(outcome.code, outcome.signal);
        }
        let variables = vec![
            "SLURM_SCRIPT_CONTEXT=epilog_slurmd".into(),
            format!("SLURM_JOB_DERIVED_EC={derived}"),
            format!("SLURM_JOB_END_TIME={}", outcome.ended / 1000),
            format!("SLURM_JOB_EXIT_CODE={exit}"),
            format!("SLURM_JOB_EXIT_CODE2={}:{}", exit >> 8, exit & 0xff),
        ];
        let result = self.run_hook(&hook, variables, (line, folder), Self::answer_late);
        Outcome { epilog_failure: result.err().unwrap_or_default(), ..outcome }
    }

    /// Nothing of the job runs any more, but `srun` and the controller wait to hear so of steps.
    fn answer_late(&mut self, command: Command, descriptors: Vec<OwnedFd>) {
        if matches!(command, Command::StartStep(_) | Command::StopStep(_)) {
            self.obey(command, descriptors);
        }
    }

    /// Serves the agent until the hook has ended.
    fn run_hook(
        &mut self,
        hook: &NodeHook,
        own_variables: Vec<String>,
        (line, folder): (&mut Line, &Folder),
        mut heed: impl FnMut(&mut Self, Command, Vec<OwnedFd>),
    ) -> Result<(), Vec<u8>> {
        let mut variables = self.plan.hooks.environment.clone();
        variables.extend(own_variables.into_iter().map(String::into_bytes));
        let turnstile = folder.path().parent().filter(|_| self.plan.hooks.serial);
        let process = HookProcess::start(hook, &variables, turnstile)
            .map_err(|error| child::cannot("start", b"a process for it", error))?;
        loop {
            if self.is_terminated() {
                self.cause = Cause::NodeFault;
            }
            let mut ended = None;
            child::reap_all(&self.meter, |pid, exit| {
                ended = ended.or((pid == process.pid).then_some(exit))
            });
            while let Some((command, descriptors)) = self.next_command(line, folder) {
                heed(self, command, descriptors);
            }
            self.pass_on_steps(line, folder);
            if let Some(exit) = ended {
                return process.result(exit);
            }
            let mut descriptors = line.descriptors(false);
            descriptors.push(PollFd::new(self.signals.as_fd(), PollFlags::POLLIN));
            wait(descriptors, None);
        }
    }
}
