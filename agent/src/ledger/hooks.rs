//! What the controller hears of an attempt before that is over on the node.

use skerry_model::{AttemptId, NodeShare, StuckAttempt, Text, Timestamp};

use super::{End, Ledger, Report, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The `Prolog` has succeeded.
    Prepared,
    /// The job's processes are gone, and the `Epilog` runs.
    Closing(End),
    /// The job is over but for some processes that outlast SIGKILL.
    Stuck { end: End, processes: Text, share: Option<Box<NodeShare>> },
}

impl Progress {
    pub(super) fn report(&self, attempt: AttemptId, now: Timestamp) -> Report {
        match self.clone() {
            Self::Prepared => Report::Prepared(attempt),
            Self::Closing(end) => {
                let mut end = end.report(attempt, now);
                end.epilog.is_running = true;
                Report::Attempt(end)
            }
            Self::Stuck { end, processes, share } => {
                let (end, share) = (end.report(attempt, now), share.map(|share| *share));
                Report::Stuck(Box::new(StuckAttempt { end, processes, share }))
            }
        }
    }
}

impl Ledger {
    /// Every session tells the latest again, until the attempt has ended.
    pub fn on_progress(&mut self, attempt: AttemptId, progress: Progress) {
        if matches!(self.attempts.get(&attempt), Some(State::Running | State::Sweeping)) {
            self.progress.insert(attempt, progress);
            self.unreported.insert(attempt);
        }
    }
}
