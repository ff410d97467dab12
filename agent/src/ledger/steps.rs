//! What a node knows of its steps. `srun` starts them without the ledger, and their supervisor sees
//! to it that none starts twice, so the ledger's part is to bring each end to the controller.

use std::ops::RangeInclusive;

use skerry_model::{AttemptId, ExitStatus, ResourceUsage, StepEnd, StepId, StepNumber};
use skerry_model::{StepOrder, StepStop, Timestamp};

use super::{Action, Instruction, Ledger, State};

/// How and when a step ended on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepResult {
    pub exit: ExitStatus,
    pub stop: Option<StepStop>,
    pub at: Timestamp,
    pub usage: ResourceUsage,
}

impl StepResult {
    /// For a step of which no supervisor can tell.
    fn stopped(stop: StepStop, at: Timestamp) -> Self {
        Self { exit: ExitStatus::default(), stop: Some(stop), at, usage: ResourceUsage::default() }
    }

    pub(super) fn report(&self, step: StepId, now: Timestamp) -> StepEnd {
        let Self { exit, stop, at, usage } = self.clone();
        StepEnd { step, exit, stop, ago: now.since(at), usage }
    }
}

#[derive(Clone, Debug)]
pub(super) enum StepState {
    Running,
    Stopping(StepStop),
    Ended(StepResult),
}

fn steps_of(attempt: AttemptId) -> RangeInclusive<StepId> {
    let step = |number| StepId { attempt, number: StepNumber(number) };
    step(0)..=step(u32::MAX)
}

impl Ledger {
    /// A step that has been started and, if there is a `result`, has ended. Repeating it does no harm.
    pub fn on_step(&mut self, step: StepId, result: Option<StepResult>) {
        match (self.steps.get(&step), result) {
            (Some(StepState::Ended(_)), _) | (Some(_), None) => {}
            (None, None) => drop(self.steps.insert(step, StepState::Running)),
            (_, Some(result)) => self.end_step(step, result),
        }
    }

    pub fn on_step_order(
        &mut self,
        step: StepId,
        order: StepOrder,
        now: Timestamp,
    ) -> Option<Action> {
        let is_supervised = matches!(self.attempts.get(&step.attempt), Some(State::Running));
        match (order, self.steps.get(&step)) {
            (StepOrder::Stop(_), Some(StepState::Ended(_))) => {
                self.unreported_steps.insert(step);
                return None;
            }
            (StepOrder::Stop(stop), _) if is_supervised => {
                self.steps.insert(step, StepState::Stopping(stop));
            }
            (StepOrder::Stop(stop), _) => self.end_step(step, StepResult::stopped(stop, now)),
            (StepOrder::Forget, Some(StepState::Ended(_))) => {
                self.steps.remove(&step);
                self.unreported_steps.remove(&step);
            }
            (StepOrder::Forget, _) => return None,
            (StepOrder::Signal(_) | StepOrder::SetLimit(_), _) => {}
        }
        self.tell(step.attempt, Instruction::Step(step.number, order))
    }

    /// The steps that a supervisor has left without a result went with it.
    pub(super) fn end_steps_of(&mut self, attempt: AttemptId, at: Timestamp) {
        for (&step, state) in self.steps.range_mut(steps_of(attempt)) {
            let stop = match state {
                StepState::Running => StepStop::NodeFailure,
                StepState::Stopping(stop) => *stop,
                StepState::Ended(_) => continue,
            };
            *state = StepState::Ended(StepResult::stopped(stop, at));
            self.unreported_steps.insert(step);
        }
    }

    pub(super) fn forget_steps_of(&mut self, attempt: AttemptId) {
        self.steps.extract_if(steps_of(attempt), |_, _| true).for_each(drop);
        self.unreported_steps.extract_if(steps_of(attempt), |_| true).for_each(drop);
    }

    fn end_step(&mut self, step: StepId, result: StepResult) {
        self.steps.insert(step, StepState::Ended(result));
        self.unreported_steps.insert(step);
    }
}
