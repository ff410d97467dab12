//! When the warning signal and the time limit are due. Nothing here reads a clock.

use std::time::{Duration, Instant};

use crate::protocol::{Clock, Signal, Warning};

/// A warning that is overdue from the start waits this long, so that the script can set its trap.
const TRAP_ALLOWANCE: Duration = Duration::from_secs(5);
/// Limits change by whole minutes. A smaller gain is only the same limit, told again.
const REAL_EXTENSION: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alarm {
    Warn(Signal),
    TimeLimit,
}

pub struct Timer {
    /// None is no limit.
    remaining: Option<Duration>,
    /// When `remaining` was true. None while suspended.
    running_since: Option<Instant>,
    /// How long it ran before its suspensions.
    used: Duration,
    warning: Option<Warning>,
    earliest_warning: Instant,
    has_warned: bool,
}

impl Timer {
    pub fn new(clock: Clock, warning: Option<Warning>, now: Instant) -> Self {
        let remaining = clock.remaining.map(Duration::from_millis);
        let overdue =
            clock.remaining.zip(warning).filter(|(left, warning)| *left <= warning.before);
        let allowance =
            overdue.map(|(left, _)| TRAP_ALLOWANCE.min(Duration::from_millis(left / 2)));
        Self {
            remaining,
            running_since: (!clock.suspended).then_some(now),
            used: Duration::ZERO,
            warning,
            earliest_warning: now + allowance.unwrap_or_default(),
            has_warned: false,
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.running_since.is_none()
    }

    /// A limit that moves away again brings a second warning.
    pub fn set(&mut self, clock: Clock, now: Instant) {
        let elapsed = self.running_since.map(|since| now - since).unwrap_or_default();
        let before = self.remaining.map_or(Duration::MAX, |left| left.saturating_sub(elapsed));
        self.remaining = clock.remaining.map(Duration::from_millis);
        self.running_since = (!clock.suspended).then_some(now);
        let after = self.remaining.unwrap_or(Duration::MAX);
        let lead = Duration::from_millis(self.warning.map_or(0, |warning| warning.before));
        if after.saturating_sub(before) > REAL_EXTENSION && after > lead {
            self.has_warned = false;
        }
    }

    pub fn set_suspended(&mut self, is_suspended: bool, now: Instant) {
        let elapsed = self.running_since.map(|since| now - since).unwrap_or_default();
        self.remaining = self.remaining.map(|left| left.saturating_sub(elapsed));
        self.used += elapsed;
        self.running_since = (!is_suspended).then_some(now);
    }

    /// For a timer that has only been suspended and resumed: a limit that counts from its start.
    pub fn set_total(&mut self, limit: Option<Duration>) {
        self.remaining = limit.map(|limit| limit.saturating_sub(self.used));
    }

    pub fn next(&self) -> Option<(Instant, Alarm)> {
        let (since, remaining) = self.running_since.zip(self.remaining)?;
        let limit = since.checked_add(remaining)?;
        let Some(warning) = self.warning.filter(|_| !self.has_warned) else {
            return Some((limit, Alarm::TimeLimit));
        };
        let due = since + remaining.saturating_sub(Duration::from_millis(warning.before));
        Some((due.max(self.earliest_warning).min(limit), Alarm::Warn(warning.signal)))
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Alarm> {
        let (_, alarm) = self.next().filter(|(due, _)| *due <= now)?;
        self.has_warned = true;
        Some(alarm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIGNAL: Signal = Signal { number: 10, target: 1 };
    const WARN: Alarm = Alarm::Warn(SIGNAL);

    fn running(seconds: u64) -> Clock {
        Clock { remaining: Some(seconds * 1000), suspended: false }
    }

    #[test]
    fn a_new_total_counts_from_the_start_without_suspensions() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut timer = Timer::new(Clock::default(), None, start);
        timer.set_suspended(true, at(10));
        timer.set_suspended(false, at(40));
        timer.set_total(Some(Duration::from_secs(60)));
        assert_eq!(timer.next(), Some((at(90), Alarm::TimeLimit)));
    }

    fn timer(limit: u64, before: u64) -> (Timer, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let warning = Warning { signal: SIGNAL, before: before * 1000 };
        let at = move |seconds| start + Duration::from_secs(seconds);
        (Timer::new(running(limit), Some(warning), start), at)
    }

    #[test]
    fn the_warning_comes_once_and_then_the_limit() {
        let (mut timer, at) = timer(60, 50);
        assert_eq!(timer.take_due(at(9)), None);
        assert_eq!(timer.take_due(at(10)), Some(WARN));
        timer.set(running(51), at(10));
        assert_eq!(timer.next(), Some((at(61), Alarm::TimeLimit)));
    }

    #[test]
    fn a_longer_limit_warns_again_and_a_shorter_one_at_once() {
        let (mut timer, at) = timer(60, 50);
        assert_eq!(timer.take_due(at(10)), Some(WARN));
        timer.set(running(100), at(20));
        assert_eq!(timer.next(), Some((at(70), WARN)));
        timer.set(running(30), at(30));
        assert_eq!(timer.next(), Some((at(30), WARN)));
    }

    #[test]
    fn nothing_is_due_while_suspended_or_without_a_limit() {
        let (mut timer, at) = timer(60, 50);
        timer.set(Clock { suspended: true, ..running(55) }, at(5));
        assert_eq!(timer.next(), None);
        timer.set(running(55), at(500));
        assert_eq!(timer.next(), Some((at(505), WARN)));
        timer.set(Clock::default(), at(501));
        assert_eq!(timer.next(), None);
    }

    #[test]
    fn a_suspension_moves_the_limit_by_its_length() {
        let (_, at) = timer(0, 0);
        let mut timer = Timer::new(running(60), None, at(0));
        timer.set_suspended(true, at(10));
        assert_eq!(timer.next(), None);
        timer.set_suspended(false, at(110));
        timer.set_suspended(false, at(120));
        assert_eq!(timer.next(), Some((at(160), Alarm::TimeLimit)));
    }

    #[test]
    fn a_warning_longer_than_the_limit_lets_the_script_start() {
        let (timer, at) = timer(60, 90);
        assert_eq!(timer.next(), Some((at(5), WARN)));
    }
}
