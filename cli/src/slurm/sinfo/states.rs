//! `sinfo --states`.

use crate::slurm::display::node::{BaseState, NodeState};
use crate::slurm::failure::{Failure, Line, Outcome};

type Test = fn(NodeState) -> bool;

/// For those of Slurm's states that no node here is ever in.
const NEVER: Test = |_| false;

/// In Slurm's order, by which an abbreviation means the first state that it fits. Each has its
/// name, then any other spellings.
const STATES: &[(&[&str], Test)] = &[
    (&["unknown"], |state| state.base == BaseState::Unknown),
    (&["down"], |state| state.base == BaseState::Down),
    (&["idle"], |state| state.base == BaseState::Idle),
    (&["allocated"], |state| matches!(state.base, BaseState::Allocated | BaseState::Mixed)),
    (&["?", "error"], NEVER),
    (&["mixed"], |state| state.base == BaseState::Mixed),
    (&["future", "futr"], NEVER),
    (&["drain"], |state| state.drain),
    (&["drained"], |state| state.drain && !state.is_busy()),
    (&["draining", "drng"], |state| state.drain && state.is_busy()),
    (&["no_respond", "not_responding"], |state| state.not_responding),
    (&["reserved", "resv"], |state| state.reserved),
    (&["planned", "plnd"], |state| state.planned),
    (&["blocked"], NEVER),
    (&["cloud"], NEVER),
    (&["completing"], |state| state.completing),
    (&["powering_down"], NEVER),
    (&["powered_down"], NEVER),
    (&["power_down", "pow_dn"], NEVER),
    (&["powering_up", "power_up", "pow_up"], NEVER),
    (&["fail", "failing", "failg"], |state| state.failing),
    (&["maint"], |state| state.maintenance),
    (&["reboot", "reboot_requested", "boot"], |state| state.reboot_requested),
    (&["reboot^", "reboot_issued", "boot^"], |state| state.reboot_issued),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    STATES.iter().filter_map(|(spellings, _)| spellings.first().copied())
}

pub struct StateFilter {
    tests: Vec<Test>,
    /// Joined by `&`.
    needs_all: bool,
}

impl StateFilter {
    pub fn parse(text: &str) -> Outcome<Self> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self { tests: Vec::new(), needs_all: true });
        }
        let needs_all = text.contains('&');
        let words = text.split(if needs_all { '&' } else { ',' }).map(str::trim);
        let tests = words.filter(|word| !word.is_empty()).map(|word| {
            let start = word.to_ascii_lowercase();
            let found =
                STATES.iter().find(|(names, _)| names.iter().any(|n| n.starts_with(&start)));
            found.map(|(_, test)| *test).ok_or_else(|| {
                Failure::error(format!("Bad state string: \"{word}\"")).and(Line::error(format!(
                    "valid states: {}",
                    Vec::from_iter(names()).join(",")
                )))
            })
        });
        Ok(Self { tests: tests.collect::<Outcome<_>>()?, needs_all })
    }

    pub fn admits(&self, state: NodeState) -> bool {
        let mut results = self.tests.iter().map(|test| test(state));
        if self.needs_all { results.all(|passed| passed) } else { results.any(|passed| passed) }
    }
}
