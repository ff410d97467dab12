//! A node's state in Slurm's terms.

use std::fmt::{self, Display};
use std::time::Duration;

use skerry_model::{ClusterView, Contact, NodeView, Outage, Partition, Uid};

/// How long a job has waited before its nodes show as planned. It is Slurm's usual pause between
/// plans, and keeps the states from flickering as short jobs follow each other.
const PLANNED_AFTER: Duration = Duration::from_secs(30);

/// In Slurm's order, by which listings sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BaseState {
    /// Its agent has not been heard from yet.
    Unknown,
    Down,
    Idle,
    Allocated,
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeState {
    /// What it has free is being kept for a waiting job.
    pub planned: bool,
    pub maintenance: bool,
    pub reserved: bool,
    pub not_responding: bool,
    pub completing: bool,
    pub drain: bool,
    /// The drain is one of `State=FAIL`.
    pub failing: bool,
    pub reboot_requested: bool,
    pub reboot_issued: bool,
    pub base: BaseState,
}

impl NodeState {
    pub fn of(node: &NodeView) -> Self {
        let base = match node.allocated_cpus {
            _ if node.record.down => BaseState::Down,
            _ if node.only_completing => BaseState::Idle,
            0 if node.contact == Contact::Never => BaseState::Unknown,
            0 => BaseState::Idle,
            cpus if cpus < node.cpus() => BaseState::Mixed,
            _ => BaseState::Allocated,
        };
        let is_issued = node.record.reboot.map(|reboot| reboot.due.is_some());
        let not_responding = node.contact == Contact::Lost && is_issued != Some(true);
        let (maintenance, reserved) = (node.maintenance, !node.reservation.is_empty());
        let has_room = matches!(base, BaseState::Idle | BaseState::Mixed) && !node.record.drained;
        let is_long_ago = |since| super::time::now().since(since) >= PLANNED_AFTER;
        Self {
            planned: has_room && node.awaited_since.is_some_and(is_long_ago),
            maintenance,
            reserved,
            base,
            drain: node.record.drained,
            failing: node.record.failing,
            reboot_requested: is_issued == Some(false),
            reboot_issued: is_issued == Some(true),
            completing: node.completing,
            not_responding,
        }
    }

    /// Jobs, or what is left of them, are on the node.
    pub fn is_busy(self) -> bool {
        self.completing || matches!(self.base, BaseState::Allocated | BaseState::Mixed)
    }

    /// Any other node in maintenance keeps its name, and gets a `$`.
    fn shows_as_maintenance(self) -> bool {
        self.maintenance && !self.drain && matches!(self.base, BaseState::Idle | BaseState::Unknown)
    }

    /// The compact and the long name.
    fn names(self) -> (&'static str, &'static str) {
        match self.base {
            _ if self.shows_as_maintenance() => ("maint", "maint"),
            _ if self.reboot_issued || self.reboot_requested && !self.is_busy() => {
                ("boot", "reboot")
            }
            BaseState::Allocated if self.failing => ("failg", "failing"),
            _ if self.failing => ("fail", "fail"),
            _ if self.drain && self.is_busy() => ("drng", "draining"),
            _ if self.drain => ("drain", "drained"),
            BaseState::Down => ("down", "down"),
            BaseState::Allocated if self.completing => ("alloc", "allocated"),
            _ if self.completing => ("comp", "completing"),
            BaseState::Allocated => ("alloc", "allocated"),
            BaseState::Mixed => ("mix", "mixed"),
            BaseState::Idle if self.reserved => ("resv", "reserved"),
            BaseState::Idle if self.planned => ("plnd", "planned"),
            BaseState::Idle => ("idle", "idle"),
            BaseState::Unknown => ("unk", "unknown"),
        }
    }

    fn marked(self, name: &'static str) -> impl Display {
        let still_completing = self.completing && self.base == BaseState::Allocated && !self.drain;
        let mark = match (self.not_responding, still_completing) {
            _ if self.maintenance && !self.shows_as_maintenance() => "$",
            _ if self.reboot_issued => "^",
            _ if self.reboot_requested && self.is_busy() => "@",
            (true, _) => "*",
            (false, true) => "+",
            _ if self.planned && self.base == BaseState::Mixed && !self.completing => "-",
            (false, false) => "",
        };
        fmt::from_fn(move |f| write!(f, "{name}{mark}"))
    }

    /// `mix`, `drng` or `down*`.
    pub fn compact(self) -> impl Display {
        self.marked(self.names().0)
    }

    /// `mixed`, `draining` or `down*`.
    pub fn long(self) -> impl Display {
        self.marked(self.names().1)
    }

    /// The base state and then each flag, as JSON lists them.
    pub fn words(self) -> Vec<&'static str> {
        let base = match self.base {
            BaseState::Unknown => "UNKNOWN",
            BaseState::Down => "DOWN",
            BaseState::Idle => "IDLE",
            BaseState::Allocated => "ALLOCATED",
            BaseState::Mixed => "MIXED",
        };
        let words = [
            (true, base),
            (self.completing, "COMPLETING"),
            (self.drain && !self.failing, "DRAIN"),
            (self.failing, "FAIL"),
            (self.maintenance, "MAINTENANCE"),
            (self.reboot_requested, "REBOOT_REQUESTED"),
            (self.reboot_issued, "REBOOT_ISSUED"),
            (self.reserved, "RESERVED"),
            (self.planned, "PLANNED"),
            (self.not_responding, "NOT_RESPONDING"),
        ];
        words.into_iter().filter_map(|(set, word)| set.then_some(word)).collect()
    }
}

/// As scontrol prints it: `MIXED+DRAIN`.
impl Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().join("+"))
    }
}

/// Who took the node out of service. What the controller did by itself is put down to root.
pub fn outage_author(outage: &Outage) -> Uid {
    outage.by.unwrap_or(Uid(0))
}

/// The load average: `0.73`.
pub fn load(hundredths: impl Into<u64>) -> impl Display {
    let hundredths = hundredths.into();
    fmt::from_fn(move |f| write!(f, "{}.{:02}", hundredths / 100, hundredths % 100))
}

/// A partition's nodes, in natural order.
pub fn members<'a>(
    cluster: &'a ClusterView,
    partition: &'a Partition,
) -> impl Iterator<Item = &'a NodeView> + Clone {
    cluster.nodes.iter().filter(|node| node.partitions.contains(&partition.name))
}

/// The Slurm release that a node's agent stands in for, once it has been heard from.
pub fn version(node: &NodeView) -> Option<&'static str> {
    (node.contact != Contact::Never).then_some("24.11.5")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::display::fixtures;

    #[test]
    fn a_node_with_room_is_planned_once_its_job_has_waited_a_while() {
        let (long_ago, not_yet) = (fixtures::STARTED, skerry_model::Timestamp::NEVER);
        for (allocated_cpus, since, expected) in [
            (0, long_ago, "plnd planned IDLE+PLANNED"),
            (1, long_ago, "mix- mixed- MIXED+PLANNED"),
            (16, long_ago, "alloc allocated ALLOCATED"),
            (0, not_yet, "idle idle IDLE"),
        ] {
            let (idle, awaited_since) = (fixtures::cluster().nodes.remove(0), Some(since));
            let state = NodeState::of(&NodeView { allocated_cpus, awaited_since, ..idle });
            assert_eq!(format!("{} {} {state}", state.compact(), state.long()), expected);
        }
    }

    #[test]
    fn a_reservation_renames_an_idle_node_and_maintenance_marks_a_busy_one() {
        for (allocated_cpus, maintenance, expected) in [
            (0, false, "resv reserved IDLE+RESERVED"),
            (16, false, "alloc allocated ALLOCATED+RESERVED"),
            (0, true, "maint maint IDLE+MAINTENANCE+RESERVED"),
            (1, true, "mix$ mixed$ MIXED+MAINTENANCE+RESERVED"),
        ] {
            let (idle, reservation) = (fixtures::cluster().nodes.remove(0), "r".into());
            let state =
                NodeState::of(&NodeView { allocated_cpus, maintenance, reservation, ..idle });
            assert_eq!(format!("{} {} {state}", state.compact(), state.long()), expected);
        }
    }
}
