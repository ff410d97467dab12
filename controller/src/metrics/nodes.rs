//! Nodes, and their GPUs, CPUs and memory, each in exactly one state.

use skerry_model::{ClusterView, Contact, GpuSet, Megabytes, NodeView};

use super::page::{Page, Tally};

/// For GPUs whose line in slurm.conf gives no type.
const UNTYPED: &str = "gpu";
const PART_STATES: [&str; 5] = ["allocated", "idle", "reserved", "withheld", "unavailable"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    Down,
    Draining,
    Drained,
    /// Its agent is not connected, and it is not down yet.
    Unreachable,
    Maintenance,
    Allocated,
    Mixed,
    Idle,
}

impl NodeState {
    const ALL: [Self; 8] = {
        use NodeState::*;
        [Down, Draining, Drained, Unreachable, Maintenance, Allocated, Mixed, Idle]
    };

    pub fn of(node: &NodeView) -> Self {
        let is_busy = node.allocated_cpus > 0 || node.completing;
        match node.record.drained {
            true if is_busy => Self::Draining,
            true => Self::Drained,
            false if node.record.down => Self::Down,
            false if node.contact != Contact::Connected => Self::Unreachable,
            false if node.maintenance => Self::Maintenance,
            false if !is_busy => Self::Idle,
            false if node.allocated_cpus < node.cpus() => Self::Mixed,
            false => Self::Allocated,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Draining => "draining",
            Self::Drained => "drained",
            Self::Unreachable => "unreachable",
            Self::Maintenance => "maintenance",
            Self::Allocated => "allocated",
            Self::Mixed => "mixed",
            Self::Idle => "idle",
        }
    }

    pub fn is_in_service(self) -> bool {
        matches!(self, Self::Allocated | Self::Mixed | Self::Idle)
    }
}

/// A node's amount of something, in the order of [`PART_STATES`].
struct Split([u64; 5]);

impl Split {
    fn new(node: &NodeView, total: u64, allocated: u64, withheld: u64) -> Self {
        let free = total.saturating_sub(allocated).saturating_sub(withheld);
        Self(match NodeState::of(node).is_in_service() {
            true if node.reservation.is_empty() => [allocated, free, 0, withheld, 0],
            true => [allocated, 0, free, withheld, 0],
            false => [allocated, 0, 0, withheld, free],
        })
    }

    /// A faulty GPU counts as withheld even while a job still has it.
    fn of_gpus(node: &NodeView, gpus: GpuSet) -> Self {
        let withheld = gpus.intersection(node.record.health.gpus());
        let allocated = gpus.intersection(node.allocated_gpus).difference(withheld);
        Self::new(node, gpus.len().into(), allocated.len().into(), withheld.len().into())
    }

    fn of_cpus(node: &NodeView) -> Self {
        let withheld = node.record.health.cores().len().saturating_mul(node.threads_per_core);
        Self::new(node, node.cpus().into(), node.allocated_cpus.into(), withheld.into())
    }

    fn of_memory(node: &NodeView) -> Self {
        let bytes = |memory: Megabytes| memory.0.saturating_mul(1 << 20);
        let withheld = bytes(node.record.health.memory());
        Self::new(node, bytes(node.memory), bytes(node.allocated_memory), withheld)
    }

    fn idle(&self) -> u64 {
        let [_, idle, ..] = self.0;
        idle
    }

    fn by_state(&self) -> impl Iterator<Item = (&'static str, u64)> {
        PART_STATES.into_iter().zip(self.0)
    }
}

/// What a job could make of the node's idle GPUs.
const ROOMS: [&str; 3] = ["whole", "shared", "stranded"];

fn room_on(node: &NodeView, cpus: &Split, memory: &Split) -> &'static str {
    let [whole, shared, stranded] = ROOMS;
    match NodeState::of(node) {
        NodeState::Idle => whole,
        _ if cpus.idle() == 0 || memory.idle() == 0 => stranded,
        _ => shared,
    }
}

pub fn add(page: &mut Page, cluster: &ClusterView) {
    let mut nodes = Tally::zeros(NodeState::ALL.map(|state| [state.word()]));
    let (mut all_cpus, mut all_memory) = (Tally::default(), Tally::default());
    let (mut by_type, mut by_partition, mut idle) = <(Tally<2>, Tally<2>, Tally<2>)>::default();
    for node in &cluster.nodes {
        nodes.add([NodeState::of(node).word()], 1_u8);
        let (cpus, memory) = (Split::of_cpus(node), Split::of_memory(node));
        cpus.by_state().for_each(|(state, count)| all_cpus.add([state], count));
        memory.by_state().for_each(|(state, bytes)| all_memory.add([state], bytes));
        let room = room_on(node, &cpus, &memory);
        for model in &node.gpus {
            let kind = model.kind.as_deref().unwrap_or(UNTYPED);
            let gpus = Split::of_gpus(node, model.gpus);
            for (state, count) in gpus.by_state() {
                by_type.add([kind, state], count);
                node.partitions.iter().for_each(|name| by_partition.add([name, state], count));
            }
            for each in ROOMS {
                idle.add([kind, each], if each == room { gpus.idle() } else { 0 });
            }
        }
    }
    page.gauges("nodes", "Nodes", ["state"], nodes.rows());
    page.gauges("gpus", "GPUs", ["type", "state"], by_type.rows());
    let help = "GPUs, counted in each partition of their node";
    page.gauges("partition_gpus", help, ["partition", "state"], by_partition.rows());
    let help = "Idle GPUs, by how much else of their node is free";
    page.gauges("idle_gpus", help, ["type", "room"], idle.rows());
    page.gauges("cpus", "CPUs", ["state"], all_cpus.rows());
    page.gauges("memory_bytes", "The nodes' memory for jobs", ["state"], all_memory.rows());
}
