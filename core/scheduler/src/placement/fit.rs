//! How much of a job one node can hold, and the concrete share that it then gives.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use skerry_model::{
    CoreSet, GpuGrant, GpuSet, GresRequest, Link, Megabytes, MemoryRequest, NodeShare, Quality,
    Sharing,
};
use skerry_topology::{GpuQuery, Placer};

use super::Demand;
use super::need::GpuNeed;
use crate::cluster::{Node, Usage};

/// A node's part of a job, in numbers. As an offer, the most that it could take of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub tasks: u32,
    /// Its part of the GPUs, when those are counted for the whole job.
    pub gpus: u32,
}

/// The largest number in the range that passes a test which all smaller ones pass too.
pub fn largest(range: RangeInclusive<u32>, passes: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = range.into_inner();
    while low < high {
        let middle = high - (high - low) / 2;
        if passes(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

/// One demand against one node in a given state.
#[derive(Clone, Copy)]
pub struct Fit<'a> {
    pub demand: &'a Demand,
    pub node: &'a Node,
    pub usage: &'a Usage,
}

impl Fit<'_> {
    fn is_exclusive(&self) -> bool {
        self.demand.resources.sharing == Sharing::Exclusive
    }

    fn usable_threads(&self) -> u32 {
        let limit = self.demand.resources.threads_per_core.unwrap_or(u32::MAX);
        self.node.machine.threads_per_core.min(limit).max(1)
    }

    pub fn cores_for(&self, part: Part) -> u32 {
        let Demand { resources, need, .. } = self.demand;
        let tasks = if resources.overcommit { 1 } else { part.tasks };
        let gpus = need.gpu_count_on_node(part.tasks, part.gpus);
        let cpus = tasks
            .saturating_mul(resources.cpus_per_task.unwrap_or(1))
            .max(gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0)))
            .max(resources.min_cpus_per_node.unwrap_or(0));
        let by_density = resources.tasks_per_core.map_or(1, |most| tasks.div_ceil(most.max(1)));
        cpus.div_ceil(self.usable_threads()).max(by_density)
    }

    pub fn memory_for(&self, cores: u32, gpus: u32) -> Megabytes {
        let machine = &self.node.machine;
        match self.demand.resources.memory {
            Some(MemoryRequest::PerNode(Megabytes(0)) | MemoryRequest::PerCpu(Megabytes(0))) => {
                machine.memory
            }
            Some(MemoryRequest::PerNode(amount)) => amount,
            Some(MemoryRequest::PerCpu(amount)) => amount.times(cores).times(self.usable_threads()),
            Some(MemoryRequest::PerGpu(amount)) => amount.times(gpus),
            None => Megabytes(machine.memory.times(cores).0 / u64::from(machine.cores().max(1))),
        }
    }

    fn has_gpus_for(&self, part: Part) -> bool {
        self.demand.gpus.groups(self.node).any(|group| {
            let mut free = self.node.free_gpus(self.usage).intersection(group);
            self.demand.need.gpus_on_node(part.tasks, part.gpus).all(|(kind, count)| {
                let matching = free.intersection(self.node.gpus_of_kind(kind));
                free = free.difference(matching.iter().take(count as usize).collect());
                matching.len() >= count
            })
        })
    }

    /// The generic resources other than GPUs that the job would take, by the node's own entries.
    fn counted_gres(&self) -> Option<Vec<GresRequest>> {
        let pools = &self.node.config.gres;
        let free = |pool: &GresRequest| {
            pool.amount().saturating_sub(self.usage.gres_used(&pool.name, &pool.kind))
        };
        let mut taken = vec![0; pools.len()];
        for wanted in self.demand.resources.gres_per_node.iter().filter(|gres| !gres.is_gpu()) {
            let mut missing = wanted.amount();
            for (pool, taken) in pools.iter().zip(&mut taken) {
                if pool.name == wanted.name && (wanted.kind.is_none() || wanted.kind == pool.kind) {
                    let amount = missing.min(free(pool) - *taken);
                    (*taken, missing) = (*taken + amount, missing - amount);
                }
            }
            if missing > 0 {
                return None;
            }
        }
        let amounts = pools
            .iter()
            .zip(taken)
            .map(|(pool, taken)| (pool, if self.is_exclusive() { free(pool) } else { taken }));
        let used = amounts.filter(|(_, amount)| *amount > 0);
        Some(
            used.map(|(pool, amount)| GresRequest { count: Some(amount), ..pool.clone() })
                .collect(),
        )
    }

    pub fn holds(&self, part: Part) -> bool {
        let Self { demand, node, usage } = self;
        let by_sockets =
            demand.resources.tasks_per_socket.map(|most| most.saturating_mul(node.machine.sockets));
        let needed = self.cores_for(part);
        let cores = if self.is_exclusive() { needed.max(node.machine.cores()) } else { needed };
        let memory =
            || self.memory_for(cores, demand.need.gpu_count_on_node(part.tasks, part.gpus));
        part.tasks <= demand.need.max_node_tasks.min(by_sockets.unwrap_or(u32::MAX))
            && cores <= node.free_core_count(usage)
            && self.has_gpus_for(part)
            && (!demand.track_memory || memory().plus(usage.memory) <= node.memory(usage.fleet))
    }

    /// The most that the node could take, if it can take any.
    pub fn offer(&self, placer: &mut Placer) -> Option<Part> {
        let Demand { need, resources, .. } = self.demand;
        let least = self.demand.part_with(need.min_node_tasks, 1);
        if self.is_exclusive() && !self.usage.tenants.is_empty() || !self.holds(least) {
            return None;
        }
        self.counted_gres()?;
        if resources.enforce_binding {
            self.share(least, placer)?;
        }
        // The other nodes must be left one task and one GPU each.
        let most = |total: Option<u32>| total.map(|total| total.saturating_sub(need.min_nodes - 1));
        let most_gpus =
            most(need.total_gpus()).unwrap_or(1).min(self.node.machine.gpus.len() as u32);
        let gpus =
            largest(1..=most_gpus, |gpus| self.holds(self.demand.part_with(least.tasks, gpus)));
        let most_tasks = most(need.tasks).unwrap_or(least.tasks);
        let tasks = largest(least.tasks..=most_tasks, |tasks| self.holds(Part { tasks, ..least }));
        self.above_floor(Part { tasks, gpus }, placer)
    }

    /// Cuts an offer down to the most GPUs that are as well wired as the job requires.
    fn above_floor(&self, most: Part, placer: &mut Placer) -> Option<Part> {
        let Demand { need, floor, .. } = self.demand;
        if !floor.is_set() {
            return Some(most);
        }
        let least = need.min_node_tasks;
        let mut is_fine =
            |tasks, gpus| self.share(self.demand.part_with(tasks, gpus), placer).is_some();
        match need.gpus {
            GpuNeed::PerNode(_) => is_fine(least, 1).then_some(most),
            GpuNeed::PerTask(_) => {
                Some(Part { tasks: (least..=most.tasks).rfind(|&it| is_fine(it, 1))?, ..most })
            }
            GpuNeed::Total(_) => {
                Some(Part { gpus: (1..=most.gpus).rfind(|&it| is_fine(least, it))?, ..most })
            }
        }
    }

    /// Between a node's models, the wiring decides, and then the one with the fewest GPUs free.
    pub fn choose_gpus(
        &self,
        part: Part,
        allowed: GpuSet,
        spans_nodes: bool,
        placer: &mut Placer,
    ) -> Option<GpuSet> {
        if !self.demand.gpus.minds_models() {
            let group = self.demand.gpus.groups(self.node).next()?;
            return self.choose_gpus_among(part, allowed.intersection(group), spans_nodes, placer);
        }
        let choices = self.demand.gpus.groups(self.node).filter_map(|group| {
            let gpus =
                self.choose_gpus_among(part, allowed.intersection(group), spans_nodes, placer)?;
            let Quality { ring, nic_reach, numa_nodes, .. } = placer.quality(gpus);
            let nearness = nic_reach.filter(|_| spans_nodes).min(Some(Link::Pxb));
            let free = self.node.free_gpus(self.usage).intersection(group).len();
            Some(((Reverse(ring), Reverse(nearness), numa_nodes, free), gpus))
        });
        choices.min().map(|(_, gpus)| gpus)
    }

    fn choose_gpus_among(
        &self,
        part: Part,
        allowed: GpuSet,
        spans_nodes: bool,
        placer: &mut Placer,
    ) -> Option<GpuSet> {
        let (mut free, mut chosen) = (self.node.free_gpus(self.usage), GpuSet::default());
        for (kind, count) in self.demand.need.gpus_on_node(part.tasks, part.gpus) {
            let candidates = free.intersection(allowed).intersection(self.node.gpus_of_kind(kind));
            let gpus =
                placer.choose(GpuQuery { free, candidates, count, multi_node: spans_nodes })?.gpus;
            (free, chosen) = (free.difference(gpus), chosen.union(gpus));
        }
        Some(chosen)
    }

    fn choose_gpus_and_cores(
        &self,
        part: Part,
        spans_nodes: bool,
        placer: &mut Placer,
    ) -> Option<(GpuSet, CoreSet)> {
        let (machine, free) = (&self.node.machine, self.node.free_cores(self.usage));
        if self.is_exclusive() {
            return Some((self.node.free_gpus(self.usage), free));
        }
        let near = |gpus: GpuSet| match machine.wiring.cores_near(gpus) {
            Some(near) if self.demand.resources.enforce_binding && !gpus.is_empty() => {
                free.intersection(&near)
            }
            _ => free.clone(),
        };
        let mut allowed = machine.all_gpus();
        loop {
            let gpus = self.choose_gpus(part, allowed, spans_nodes, placer)?;
            if let Some(cores) = machine.choose_cores(&near(gpus), gpus, self.cores_for(part)) {
                return Some((gpus, cores));
            }
            // Bound to its GPUs' cores, the job lacks some: do without the GPU that has the fewest.
            let poorest = gpus.iter().map(GpuSet::single).min_by_key(|&gpu| near(gpu).len())?;
            allowed = allowed.difference(poorest);
        }
    }

    /// Picks the GPUs, NICs and cores for a part that the node holds.
    pub fn share(&self, part: Part, placer: &mut Placer) -> Option<NodeShare> {
        let Demand { need, .. } = self.demand;
        let spans_nodes = need.tasks.is_some_and(|all| part.tasks < all)
            || need.total_gpus().is_some_and(|all| part.gpus < all)
            || need.min_nodes > 1
            || need.wants_most_nodes && need.max_nodes > 1;
        let (gpus, cores) = self.choose_gpus_and_cores(part, spans_nodes, placer)?;
        let quality = Some(placer.quality(gpus)).filter(|&it| self.demand.floor.admits(it))?;
        let machine = &self.node.machine;
        let granted = |all: GpuGrant| GpuGrant { gpus: all.gpus.intersection(gpus), ..all };
        Some(NodeShare {
            node: self.node.name().into(),
            tasks: part.tasks,
            cpus: cores.len().saturating_mul(machine.threads_per_core),
            memory: self.memory_for(cores.len(), gpus.len()).min(machine.memory),
            cores,
            gpus: machine
                .gpus_by_kind()
                .into_iter()
                .map(granted)
                .filter(|grant| !grant.gpus.is_empty())
                .collect(),
            nics: placer.nearest_nics(gpus),
            quality,
            gres: self.counted_gres()?,
            gpu_use: Default::default(),
            released: false,
        })
    }
}
