//! Tells a watchdog whether the writer is stuck, without sending it anything.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Loading the records is one long step. The packaged unit allows a start as long.
const LONGEST_LOAD: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
enum Phase {
    /// It has come to work since the last check.
    #[default]
    Fresh,
    /// A check has seen it at this very work.
    Seen,
    Waiting,
    LoadingUntil(Instant),
}

#[derive(Default)]
pub struct Pulse(Mutex<Phase>);

impl Pulse {
    /// False if the writer has been at one piece of work ever since the last call.
    pub fn has_turned_over(&self) -> bool {
        let mut phase = lock(&self.0);
        match *phase {
            Phase::Fresh => *phase = Phase::Seen,
            Phase::Seen => return false,
            Phase::Waiting => {}
            Phase::LoadingUntil(limit) => return Instant::now() < limit,
        }
        true
    }

    pub(super) fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.during(Phase::Waiting, wait)
    }

    pub(super) fn loading<T>(&self, load: impl FnOnce() -> T) -> T {
        self.during(Phase::LoadingUntil(Instant::now() + LONGEST_LOAD), load)
    }

    fn during<T>(&self, phase: Phase, act: impl FnOnce() -> T) -> T {
        *lock(&self.0) = phase;
        let result = act();
        *lock(&self.0) = Phase::Fresh;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_waiting_and_loading_may_outlast_two_checks() {
        let pulse = Pulse::default();
        let check = || [(); 3].map(|()| pulse.has_turned_over());
        assert_eq!(check(), [true, false, false]);
        assert_eq!(pulse.waiting(check), [true; 3]);
        assert_eq!(check(), [true, false, false]);
        assert_eq!(pulse.loading(check), [true; 3]);
        assert_eq!(pulse.during(Phase::LoadingUntil(Instant::now()), check), [false; 3]);
    }
}
