//! Giving up on processes that outlast SIGKILL. The job ends without them, and the supervisor stays
//! until they have gone.

use std::time::Instant;

use super::Supervisor;
use crate::line::Line;
use crate::protocol::{Outcome, Report, Stuck, Survivors};

#[derive(Default)]
pub(super) enum Vigil {
    /// Some process has yet to be sent SIGKILL.
    #[default]
    Early,
    Since(Instant),
    /// The job has ended so.
    GivenUp(Outcome),
}

impl Supervisor {
    /// After each round of SIGKILL that has left something.
    pub(super) fn keep_vigil(&mut self, line: &mut Line) {
        let Some(patience) = self.plan.patience() else { return };
        match self.vigil {
            Vigil::Early if self.steps.are_all_killed() => {
                self.vigil = Vigil::Since(Instant::now())
            }
            Vigil::Since(since) if since.elapsed() >= patience => {
                let survivors =
                    Survivors::among(&[self.processes(&[]), self.plan.cgroups.members()].concat());
                // It fails, but learns whether the job ran out of memory.
                self.enclosure.close(&self.plan);
                let outcome = self.outcome();
                line.set_progress(Report::Stuck(Stuck { outcome: outcome.clone(), survivors }));
                self.vigil = Vigil::GivenUp(outcome);
            }
            _ => {}
        }
    }

    /// Once no process is left.
    pub(super) fn final_outcome(&mut self) -> Outcome {
        match std::mem::take(&mut self.vigil) {
            Vigil::GivenUp(outcome) => outcome,
            _ => self.outcome(),
        }
    }
}
