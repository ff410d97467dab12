//! What a node knows of its attempts. Events and the time go in, and actions come out: there is no
//! I/O here, so that a simulator can drive it.

mod hooks;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use skerry_model::{AttemptClock, AttemptEnd, AttemptId, EndCause, ExitStatus, Launch, Order};
use skerry_model::{EpilogReport, ResourceUsage, StopCause, Text, Timestamp};
use skerry_model::{Signal, SignalTarget, StepEnd, StepId, StepNumber, StepOrder};

pub use self::hooks::Progress;
pub use self::steps::StepResult;
use self::steps::StepState;

/// So many forgotten attempts are still known, against a launch that is repeated late.
const MAX_FORGOTTEN: usize = 1024;
pub(crate) const SUPERVISOR_DIED: &str = "the job's supervisor died";

/// How and when an attempt ended on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct End {
    pub cause: EndCause,
    pub exit: ExitStatus,
    pub at: Timestamp,
    pub explanation: Text,
    /// Empty unless the `Epilog` has failed.
    pub epilog_failure: Text,
    /// Of the script, if it ran here.
    pub usage: Option<Box<ResourceUsage>>,
}

impl End {
    pub fn new(cause: EndCause, at: Timestamp, explanation: impl Into<Text>) -> Self {
        Self {
            cause,
            exit: ExitStatus::default(),
            at,
            explanation: explanation.into(),
            epilog_failure: Text::default(),
            usage: None,
        }
    }

    fn report(&self, attempt: AttemptId, now: Timestamp) -> AttemptEnd {
        let Self { cause, exit, at, explanation, epilog_failure, usage } = self.clone();
        let epilog = EpilogReport { is_running: false, failure: epilog_failure };
        let usage = usage.map(|usage| *usage);
        AttemptEnd { attempt, cause, exit, ago: now.since(at), explanation, epilog, usage }
    }
}

/// What an attempt's record on disk shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// Its supervisor is alive.
    Running,
    Ended(End),
    /// Its supervisor is gone, and left no result.
    Orphaned,
    /// No supervisor ever started, so nothing of the job has run.
    Unstarted,
}

/// For an attempt's supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Stop(StopCause),
    Signal(Signal, SignalTarget),
    SetClock(AttemptClock),
    Step(StepNumber, StepOrder),
}

/// For the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Step(StepEnd),
    Attempt(AttemptEnd),
    /// The attempt's `Prolog` has succeeded.
    Prepared(AttemptId),
    Stuck(Box<skerry_model::StuckAttempt>),
}

/// What a session opens with: what runs, and every end that is not yet forgotten.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    pub running: Vec<AttemptId>,
    pub ended: Vec<AttemptEnd>,
    pub running_steps: Vec<StepId>,
    pub ended_steps: Vec<StepEnd>,
}

/// To be done before the ledger hears of anything else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Make the attempt's record, then start its supervisor. Answer with [`Ledger::on_supervisor_gone`]
    /// once that has ended, or with [`Ledger::on_start_failed`].
    Start(Box<Launch>),
    Tell(AttemptId, Instruction),
    /// Kill what a dead supervisor left, then answer with [`Ledger::on_swept`].
    Sweep(AttemptId),
    /// Store an end that no supervisor stored.
    Record(AttemptId, End),
    Erase(AttemptId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its epoch is {offered}, and this node has served a controller of epoch {seen}")]
pub struct StaleEpoch {
    pub offered: u64,
    pub seen: u64,
}

#[derive(Clone, Debug)]
enum State {
    Running,
    /// It counts as running until its leftovers are gone, since they may hold its GPUs.
    Sweeping,
    Ended(End),
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    epoch: u64,
    attempts: BTreeMap<AttemptId, State>,
    /// Ended attempts of which this session's controller is still to be told.
    unreported: BTreeSet<AttemptId>,
    forgotten: VecDeque<AttemptId>,
    /// Those that this session's Hello listed, so no launch of them can be on its way. If one comes
    /// once they are forgotten, a restored controller has given their number to a new run.
    inherited: BTreeSet<AttemptId>,
    steps: BTreeMap<StepId, StepState>,
    unreported_steps: BTreeSet<StepId>,
    /// Of the running attempts that have hooks, or unkillable processes.
    progress: BTreeMap<AttemptId, Progress>,
}

impl Ledger {
    /// `epoch` is the highest that the node has seen.
    pub fn new(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Takes up a record that an earlier agent left, after [`Ledger::on_step`] for each step in it.
    pub fn adopt(
        &mut self,
        attempt: AttemptId,
        found: Found,
        has_rebooted: bool,
    ) -> Option<Action> {
        match found {
            Found::Ended(end) if !has_rebooted || end.cause != EndCause::NodeFault => {
                self.end(attempt, end);
            }
            // The new incarnation tells that it is lost. A fault would take the node out of service.
            Found::Ended(_) => return self.erase(attempt),
            _ if has_rebooted => return self.erase(attempt),
            Found::Running => drop(self.attempts.insert(attempt, State::Running)),
            Found::Orphaned => return self.sweep(attempt),
            // The controller launches again what a Hello leaves out.
            Found::Unstarted => return self.erase(attempt),
        }
        None
    }

    /// Tells whether the epoch is new, and so must be stored before any order is obeyed.
    pub fn admit_epoch(&mut self, offered: u64) -> Result<bool, StaleEpoch> {
        if offered < self.epoch {
            return Err(StaleEpoch { offered, seen: self.epoch });
        }
        Ok(std::mem::replace(&mut self.epoch, offered) < offered)
    }

    /// Begins a session.
    pub fn hello(&mut self, now: Timestamp) -> Inventory {
        self.unreported.clear();
        self.unreported_steps.clear();
        self.forgotten.clear();
        self.inherited = self.attempts.keys().copied().collect();
        self.unreported.extend(self.progress.keys());
        let mut all = Inventory::default();
        for (&attempt, state) in &self.attempts {
            match state {
                State::Running | State::Sweeping => all.running.push(attempt),
                State::Ended(end) => all.ended.push(end.report(attempt, now)),
            }
        }
        for (&step, state) in &self.steps {
            match state {
                StepState::Running | StepState::Stopping(_) => all.running_steps.push(step),
                StepState::Ended(result) => all.ended_steps.push(result.report(step, now)),
            }
        }
        all
    }

    pub fn has_report(&self) -> bool {
        !self.unreported.is_empty() || !self.unreported_steps.is_empty()
    }

    /// A step's end comes before its attempt's.
    pub fn next_report(&mut self, now: Timestamp) -> Option<Report> {
        if let Some(step) = self.unreported_steps.pop_first() {
            let StepState::Ended(result) = self.steps.get(&step)? else { return None };
            return Some(Report::Step(result.report(step, now)));
        }
        let attempt = self.unreported.pop_first()?;
        let State::Ended(end) = self.attempts.get(&attempt)? else {
            return Some(self.progress.get(&attempt)?.report(attempt, now));
        };
        Some(Report::Attempt(end.report(attempt, now)))
    }

    pub fn on_order(&mut self, order: Order, now: Timestamp) -> Option<Action> {
        match order {
            Order::Launch(launch) => self.is_new(launch.attempt).then(|| {
                self.attempts.insert(launch.attempt, State::Running);
                Action::Start(launch)
            }),
            Order::Stop { attempt, .. } if !self.attempts.contains_key(&attempt) => {
                self.record(attempt, End::new(EndCause::Stopped, now, ""))
            }
            Order::Stop { attempt, cause } => {
                self.repeat_end(attempt);
                self.tell(attempt, Instruction::Stop(cause))
            }
            Order::Signal { attempt, signal, target } => {
                self.tell(attempt, Instruction::Signal(signal, target))
            }
            Order::SetClock { attempt, clock } => self.tell(attempt, Instruction::SetClock(clock)),
            Order::Explain { .. } => None,
            Order::Forget { attempt } => self.forget(attempt),
        }
    }

    /// A launch that cannot even be read ends its attempt.
    pub fn on_bad_launch(&mut self, attempt: AttemptId, end: End) -> Option<Action> {
        self.is_new(attempt).then(|| self.record(attempt, end))?
    }

    pub fn on_start_failed(&mut self, attempt: AttemptId, end: End) -> Option<Action> {
        matches!(self.attempts.get(&attempt)?, State::Running).then(|| self.record(attempt, end))?
    }

    /// `end` is the result that it left, if any.
    pub fn on_supervisor_gone(&mut self, attempt: AttemptId, end: Option<End>) -> Option<Action> {
        match (self.attempts.get(&attempt)?, end) {
            (State::Running, Some(end)) => self.end(attempt, end),
            (State::Running, None) => return self.sweep(attempt),
            _ => {}
        }
        None
    }

    pub fn on_swept(&mut self, attempt: AttemptId, now: Timestamp) -> Option<Action> {
        let end = End::new(EndCause::NodeFault, now, SUPERVISOR_DIED);
        matches!(self.attempts.get(&attempt)?, State::Sweeping)
            .then(|| self.record(attempt, end))?
    }

    /// Gives up everything of a cluster that is no more, whose job ids and epochs the new one will
    /// use again. Repeat it after each event until the ledger is empty.
    pub fn abandon(&mut self) -> Vec<Action> {
        self.epoch = 0;
        self.steps.clear();
        self.unreported_steps.clear();
        let attempts: Vec<AttemptId> = self.attempts.keys().copied().collect();
        let stop = Instruction::Stop(StopCause::Cancelled);
        let give_up = |attempt| self.forget(attempt).or_else(|| self.tell(attempt, stop));
        attempts.into_iter().filter_map(give_up).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    fn is_new(&mut self, attempt: AttemptId) -> bool {
        self.repeat_end(attempt);
        !self.attempts.contains_key(&attempt) && !self.forgotten.contains(&attempt)
    }

    fn repeat_end(&mut self, attempt: AttemptId) {
        if let Some(State::Ended(_)) = self.attempts.get(&attempt) {
            self.unreported.insert(attempt);
        }
    }

    fn tell(&self, attempt: AttemptId, instruction: Instruction) -> Option<Action> {
        matches!(self.attempts.get(&attempt)?, State::Running)
            .then_some(Action::Tell(attempt, instruction))
    }

    fn end(&mut self, attempt: AttemptId, end: End) {
        self.progress.remove(&attempt);
        self.end_steps_of(attempt, end.at);
        self.attempts.insert(attempt, State::Ended(end));
        self.unreported.insert(attempt);
    }

    fn record(&mut self, attempt: AttemptId, end: End) -> Option<Action> {
        self.end(attempt, end.clone());
        Some(Action::Record(attempt, end))
    }

    fn sweep(&mut self, attempt: AttemptId) -> Option<Action> {
        self.attempts.insert(attempt, State::Sweeping);
        Some(Action::Sweep(attempt))
    }

    fn forget(&mut self, attempt: AttemptId) -> Option<Action> {
        let State::Ended(_) = self.attempts.get(&attempt)? else { return None };
        self.attempts.remove(&attempt);
        self.unreported.remove(&attempt);
        if !self.inherited.remove(&attempt) {
            self.forgotten.truncate(MAX_FORGOTTEN - 1);
            self.forgotten.push_front(attempt);
        }
        self.erase(attempt)
    }

    fn erase(&mut self, attempt: AttemptId) -> Option<Action> {
        self.forget_steps_of(attempt);
        Some(Action::Erase(attempt))
    }
}
