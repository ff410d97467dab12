//! How full some nodes are, and how long the queue, at one moment.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use skerry_model::{Contact, GpuSet, Job, JobState, NodeView};

use super::census::jobs_in;

/// Their order is that of the file of samples.
#[derive(Clone, Copy)]
pub enum Figure {
    Gpus,
    GpusAllocated,
    /// Held by no job, and not to be had.
    GpusOut,
    Cpus,
    CpusAllocated,
    CpusOut,
    Running,
    Pending,
}

pub const FIGURES: usize = Figure::Pending as usize + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading(pub [u64; FIGURES]);

impl Reading {
    pub fn of<'a>(nodes: &[NodeView], jobs: impl Iterator<Item = &'a Arc<Job>>) -> Self {
        let mut reading = Self::default();
        nodes.iter().for_each(|node| reading.add_node(node));
        for job in jobs {
            let waits = job.state == JobState::Pending;
            reading[if waits { Figure::Pending } else { Figure::Running }] += jobs_in(job);
        }
        reading
    }

    pub fn add_node(&mut self, node: &NodeView) {
        let (gpus, health) = (gpus_of(node), &node.record.health);
        let spare_cpus = node.cpus().saturating_sub(node.allocated_cpus);
        let (gpus_out, cpus_out) = match Condition::of(node).takes_jobs() {
            true => (health.gpus(), spare_cpus.min(health.cores().len() * node.threads_per_core)),
            false => (gpus, spare_cpus),
        };
        for (figure, amount) in [
            (Figure::Gpus, gpus.len()),
            (Figure::GpusAllocated, node.allocated_gpus.intersection(gpus).len()),
            (Figure::GpusOut, gpus_out.intersection(gpus).difference(node.allocated_gpus).len()),
            (Figure::Cpus, node.cpus()),
            (Figure::CpusAllocated, node.allocated_cpus),
            (Figure::CpusOut, cpus_out),
        ] {
            self[figure] += u64::from(amount);
        }
    }
}

impl Index<Figure> for Reading {
    type Output = u64;

    fn index(&self, figure: Figure) -> &u64 {
        &self.0[figure as usize]
    }
}

impl IndexMut<Figure> for Reading {
    fn index_mut(&mut self, figure: Figure) -> &mut u64 {
        &mut self.0[figure as usize]
    }
}

pub fn gpus_of(node: &NodeView) -> GpuSet {
    node.gpus.iter().map(|model| model.gpus).fold(GpuSet::default(), GpuSet::union)
}

/// A node's state in one word: the gravest that applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Allocated,
    Mixed,
    Idle,
    Reserved,
    Maintenance,
    Draining,
    Drained,
    Unreachable,
    Down,
}

impl Condition {
    pub fn of(node: &NodeView) -> Self {
        let is_busy = node.allocated_cpus > 0;
        match node.contact {
            _ if node.record.down => Self::Down,
            Contact::Never | Contact::Lost => Self::Unreachable,
            _ if node.record.drained && is_busy => Self::Draining,
            _ if node.record.drained => Self::Drained,
            _ if node.maintenance => Self::Maintenance,
            _ if node.allocated_cpus >= node.cpus() => Self::Allocated,
            _ if is_busy => Self::Mixed,
            _ if !node.reservation.is_empty() => Self::Reserved,
            _ => Self::Idle,
        }
    }

    pub fn takes_jobs(self) -> bool {
        self <= Self::Reserved
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Allocated => "allocated",
            Self::Mixed => "mixed",
            Self::Idle => "idle",
            Self::Reserved => "reserved",
            Self::Maintenance => "maintenance",
            Self::Draining => "draining",
            Self::Drained => "drained",
            Self::Unreachable => "unreachable",
            Self::Down => "down",
        }
    }
}
