//! Noticing that the kernel has killed some of a script's or a step's processes for want of memory.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::Leaf;
use crate::protocol::Cgroups;

/// How soon the rest of a step follows a victim, where it is to.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

impl Cgroups {
    pub(crate) fn oom_kills(&self, leaf: Leaf) -> u64 {
        let counting = self.groups.iter().find(|group| group.memory.is_some());
        counting.map_or(0, |group| group.oom_kills(leaf))
    }
}

/// Slurm's line, which people and tools search for.
pub fn notice(kills: u64, job: u32, step: impl Display) -> String {
    let events = if kills == 1 { "event" } else { "events" };
    format!(
        "Detected {kills} oom_kill {events} in StepId={job}.{step}. Some of the step tasks have \
         been OOM Killed."
    )
}

/// Looks out for the first victim of a step that is to end with it, as `--oom-kill-step` asks.
pub struct Lookout {
    leaf: Leaf,
    next: Option<Instant>,
}

impl Lookout {
    /// Of two variables with one name, the later counts.
    pub fn new(cgroups: &Cgroups, leaf: Leaf, environment: &[Vec<u8>]) -> Self {
        let mut variables = environment.iter().rev();
        let is_asked = variables.find_map(|it| it.strip_prefix(b"SLURM_OOM_KILL_STEP="));
        let is_wanted = is_asked == Some(b"1") && !cgroups.is_empty();
        Self { leaf, next: is_wanted.then(|| Instant::now() + LOOK_INTERVAL) }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next
    }

    /// Has the next look come at once.
    pub fn hurry(&mut self) {
        self.next = self.next.map(|_| Instant::now());
    }

    /// True once.
    pub fn sees_victim(&mut self, cgroups: &Cgroups) -> bool {
        let now = Instant::now();
        if self.next.is_none_or(|next| next > now) {
            return false;
        }
        let has_victim = cgroups.oom_kills(self.leaf) > 0;
        self.next = (!has_victim).then_some(now + LOOK_INTERVAL);
        has_victim
    }
}
