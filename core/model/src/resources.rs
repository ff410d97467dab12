//! What a job asks for, as it was asked.

use std::time::Duration;

use crate::parse::words;
use crate::{Constraint, Count, GresRequest, Hostlist, IndexSet, Megabytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeRange {
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MemoryRequest {
    /// Zero means all of the node's memory.
    PerNode(Megabytes),
    PerCpu(Megabytes),
    PerGpu(Megabytes),
}

words! {
    /// Who else may run on the job's nodes.
    #[derive(Default)]
    Sharing, "a kind of node sharing" {
        #[default]
        Shared = "shared",
        /// Only jobs of the same user.
        SameUser = "user",
        /// Nobody: the job takes every core and generic resource.
        Exclusive = "exclusive",
    }
}

words! {
    /// What a job does when the best wiring that it could ever get is in use.
    #[derive(Default)]
    GpuTopology, "prefer or require" {
        /// It takes the best that is free.
        #[default]
        Prefer = "prefer",
        /// It waits.
        Require = "require",
    }
}

words! {
    /// Whether the GPUs of a job that names no kind may be of different models.
    #[derive(Default)]
    GpuModels, "auto, same or mixed" {
        /// One model. Only if none could ever hold the whole job, one on each node.
        #[default]
        Auto = "auto",
        Same = "same",
        Mixed = "mixed",
    }
}

/// From `--switches`: for a while, the job waits rather than lie under more leaf switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwitchLimit {
    pub leaves: u32,
    /// None waits as long as the site allows.
    pub wait: Option<Duration>,
}

/// Everything that decides where a job fits. Waiting jobs with equal resources are tried as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    pub nodes: Option<NodeRange>,
    /// The only numbers of nodes within that range that will do. Empty allows all.
    pub node_counts: IndexSet,
    pub tasks: Option<u32>,
    /// Exact on its own, and a maximum beside `tasks`.
    pub tasks_per_node: Option<u32>,
    /// A maximum.
    pub tasks_per_socket: Option<u32>,
    /// A maximum.
    pub tasks_per_core: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub min_cpus_per_node: Option<u32>,
    /// Use only nodes with at least so many.
    pub sockets_per_node: Option<u32>,
    /// Use only nodes with at least so many.
    pub cores_per_socket: Option<u32>,
    /// Use no more of each core's threads than this.
    pub threads_per_core: Option<u32>,
    /// A node's tasks share the CPUs of one task.
    pub overcommit: bool,
    /// None gives a share of the node's memory in proportion to the cores taken.
    pub memory: Option<MemoryRequest>,
    pub tmp_disk: Option<Megabytes>,
    /// From `--gres` and `--gpus-per-node`.
    pub gres_per_node: Vec<GresRequest>,
    pub gpus_per_job: Option<GresRequest>,
    pub gpus_per_task: Option<GresRequest>,
    /// Counts for each of `sockets_per_node`.
    pub gpus_per_socket: Option<GresRequest>,
    /// Take only cores that lie next to the job's GPUs.
    pub enforce_binding: bool,
    /// Take only GPUs that each have so much memory of their own.
    pub gpu_memory: Option<Megabytes>,
    pub gpu_models: GpuModels,
    pub gpu_topology: GpuTopology,
    pub switches: Option<SwitchLimit>,
    /// The job's nodes come in groups of so many, each within one block.
    pub segment: Option<u32>,
    pub sharing: Sharing,
    pub constraint: Option<Constraint>,
    /// Tried first, in place of `constraint`.
    pub prefer: Option<Constraint>,
    pub required_nodes: Hostlist,
    pub excluded_nodes: Hostlist,
    /// Take nodes that are neighbours in the cluster's order.
    pub contiguous: bool,
    /// Take as many nodes as there are tasks to put on them.
    pub spread: bool,
    /// Of a range of node counts, take the fewest that will do rather than the most that are free.
    pub fewest_nodes: bool,
    pub licenses: Vec<Count>,
}

/// A request or an allocation summed over its nodes: the figures of Slurm's TRES strings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub nodes: u32,
    pub tasks: u32,
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: u32,
}
