//! A request's many ways of counting nodes, tasks and GPUs, reduced to one.

use skerry_model::limits::{MAX_NODE_COUNTS, MAX_PER_NODE_COUNT};
use skerry_model::{
    GresRequest, IndexSet, Megabytes, MemoryRequest, Refusal, RefusalCode, Resources, Totals,
};

/// So many GPUs of one kind, or of any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuCount {
    pub kind: Option<String>,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuNeed {
    /// Those of a named kind come first. Empty for a job without GPUs.
    PerNode(Vec<GpuCount>),
    PerTask(GpuCount),
    /// At least one on each node.
    Total(GpuCount),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// Take as many nodes as are free, rather than as few as will do.
    pub wants_most_nodes: bool,
    /// None if it follows from the number of nodes or GPUs.
    pub tasks: Option<u32>,
    pub min_node_tasks: u32,
    pub max_node_tasks: u32,
    /// Ties a node's tasks to its part of a [`GpuNeed::Total`].
    pub tasks_per_gpu: Option<u32>,
    pub gpus: GpuNeed,
}

pub fn gpu_count(request: &GresRequest, times: u32) -> Option<GpuCount> {
    let count = u32::try_from(request.amount()).unwrap_or(u32::MAX).saturating_mul(times);
    (count > 0).then(|| GpuCount { kind: request.kind.clone(), count })
}

/// Those of a named kind come first.
pub fn gpus_per_node(resources: &Resources) -> Vec<GpuCount> {
    let per_socket = resources.gpus_per_socket.iter();
    let per_socket =
        per_socket.filter_map(|gpus| gpu_count(gpus, resources.sockets_per_node.unwrap_or(1)));
    let listed = resources.gres_per_node.iter().filter(|gres| gres.is_gpu());
    let mut per_node: Vec<_> =
        listed.filter_map(|gpus| gpu_count(gpus, 1)).chain(per_socket).collect();
    per_node.sort_by_key(|gpus| gpus.kind.is_none());
    per_node
}

fn divide(whole: u32, part: u32, problem: &str) -> Result<u32, Refusal> {
    let divides = part > 0 && whole.is_multiple_of(part);
    divides.then(|| whole / part).ok_or_else(|| RefusalCode::InvalidGres.because(problem))
}

impl Need {
    /// Refuses a request that contradicts itself.
    pub fn of(resources: &Resources) -> Result<Self, Refusal> {
        let gpu_requests = resources
            .gres_per_node
            .iter()
            .filter(|gres| gres.is_gpu())
            .chain(&resources.gpus_per_job)
            .chain(&resources.gpus_per_task);
        if let Some(huge) = gpu_requests
            .chain(&resources.gpus_per_socket)
            .find(|gpus| u32::try_from(gpus.amount()).is_err())
        {
            return Err(
                RefusalCode::InvalidGres.because(format!("the count in {huge} is too large"))
            );
        }
        let (mut tasks, mut node_tasks) = (resources.tasks, resources.tasks_per_node);
        let mut nodes = resources.nodes.map(|range| (range.min.max(1), range.max));
        let mut tasks_per_gpu = None;

        let per_node = gpus_per_node(resources);
        let on_node = per_node.iter().map(|gpus| gpus.count).fold(0, u32::saturating_add);
        let per_task = resources.gpus_per_task.as_ref().and_then(|gpus| gpu_count(gpus, 1));
        let total = resources.gpus_per_job.as_ref().and_then(|gpus| gpu_count(gpus, 1));

        if let (Some(total), Some(each)) = (&total, &per_task) {
            let implied =
                divide(total.count, each.count, "--gpus is no multiple of --gpus-per-task")?;
            if *tasks.get_or_insert(implied) != implied {
                return Err(RefusalCode::InvalidGres
                    .because("--gpus is not --ntasks times --gpus-per-task"));
            }
        }
        let gpus = if on_node > 0 {
            if let Some(total) = &total {
                let count =
                    divide(total.count, on_node, "--gpus is no multiple of the GPUs per node")?;
                if nodes
                    .replace((count, count))
                    .is_some_and(|(min, max)| !(min..=max).contains(&count))
                {
                    return Err(RefusalCode::InvalidGres
                        .because("--gpus is not --nodes times the GPUs per node"));
                }
            }
            if let Some(each) = &per_task {
                let fitting = divide(
                    on_node,
                    each.count,
                    "the GPUs per node are no multiple of --gpus-per-task",
                )?;
                node_tasks = Some(node_tasks.map_or(fitting, |asked| asked.min(fitting)));
            }
            node_tasks =
                node_tasks.or(resources.tasks_per_gpu.map(|each| each.saturating_mul(on_node)));
            GpuNeed::PerNode(per_node)
        } else if let Some(each) = per_task {
            let kind = each.kind.or(total.and_then(|total| total.kind));
            GpuNeed::PerTask(GpuCount { kind, count: each.count })
        } else if let Some(each) = resources.tasks_per_gpu {
            let problem = "--ntasks-per-gpu needs GPUs, or a multiple of it in --ntasks";
            let implied = || divide(tasks.unwrap_or(1), each * u32::from(tasks.is_some()), problem);
            let total =
                total.map_or_else(|| implied().map(|count| GpuCount { kind: None, count }), Ok)?;
            if tasks.take().is_some_and(|tasks| tasks != total.count.saturating_mul(each)) {
                return Err(RefusalCode::InvalidGres
                    .because("--ntasks is not --gpus times --ntasks-per-gpu"));
            }
            tasks_per_gpu = Some(each);
            GpuNeed::Total(total)
        } else {
            total.map_or(GpuNeed::PerNode(Vec::new()), GpuNeed::Total)
        };

        let (min_node_tasks, max_node_tasks) = match (tasks.or(tasks_per_gpu), node_tasks) {
            (Some(_), most) => (1, most.unwrap_or(MAX_PER_NODE_COUNT)),
            (None, exactly) => (exactly.unwrap_or(1), exactly.unwrap_or(1)),
        };
        let wants_most_nodes = resources.spread || nodes.is_some() && !resources.fewest_nodes;
        let (min_nodes, max_nodes) = nodes.unwrap_or((1, u32::MAX));
        let need = Self {
            min_nodes,
            max_nodes,
            wants_most_nodes,
            tasks,
            min_node_tasks,
            max_node_tasks,
            tasks_per_gpu,
            gpus,
        };
        need.with_node_bounds(resources, nodes.is_some())
    }

    /// Narrows the range of node counts by the named nodes, the tasks and the GPUs.
    fn with_node_bounds(
        mut self,
        resources: &Resources,
        range_is_given: bool,
    ) -> Result<Self, Refusal> {
        let parts = [self.tasks, self.total_gpus()].into_iter().flatten().min();
        self.max_nodes = self.max_nodes.min(parts.unwrap_or(u32::MAX));
        let named = u32::try_from(resources.required_nodes.len()).unwrap_or(u32::MAX);
        let quotas = resources.constraint.iter().flat_map(|constraint| &constraint.quotas);
        let by_quotas = quotas.map(|quota| quota.1).fold(0, u32::saturating_add);
        let by_tasks = self.tasks.map_or(1, |tasks| tasks.div_ceil(self.max_node_tasks.max(1)));
        self.min_nodes = self.min_nodes.max(by_tasks).max(named.max(by_quotas).min(self.max_nodes));
        if !range_is_given && parts.is_none() {
            self.max_nodes = self.min_nodes;
        }
        if self.min_nodes > self.max_nodes {
            let cause = format!(
                "its tasks and GPUs need at least {} nodes, yet can use at most {}",
                self.min_nodes, self.max_nodes
            );
            let code = if by_tasks > self.max_nodes {
                RefusalCode::NodeConfigUnavailable
            } else {
                RefusalCode::InvalidNodeCount
            };
            return Err(code.because(cause));
        }
        self.with_listed_counts(&resources.node_counts)
    }

    /// Moves the ends of the range to sizes that `--nodes` lists.
    fn with_listed_counts(self, listed: &IndexSet) -> Result<Self, Refusal> {
        if listed.is_empty() {
            return Ok(self);
        }
        let (least, most) = (self.min_nodes, self.max_nodes);
        let usable = listed.intersection(&IndexSet::from_ranges([least..=most]));
        let cause = match usable.first().zip(usable.last()) {
            _ if listed.len() > MAX_NODE_COUNTS => {
                format!("--nodes lists more than {MAX_NODE_COUNTS} sizes")
            }
            Some((min_nodes, max_nodes)) => return Ok(Self { min_nodes, max_nodes, ..self }),
            None => format!("it can use {least} to {most} nodes, and --nodes allows {listed}"),
        };
        Err(RefusalCode::InvalidNodeCount.because(cause))
    }

    pub fn total_gpus(&self) -> Option<u32> {
        match &self.gpus {
            GpuNeed::Total(total) => Some(total.count),
            _ => None,
        }
    }

    /// The kinds and counts on a node with these tasks and this part of the job's total.
    pub fn gpus_on_node(
        &self,
        tasks: u32,
        part_of_total: u32,
    ) -> impl Iterator<Item = (Option<&str>, u32)> {
        let (counts, factor, fixed) = match &self.gpus {
            GpuNeed::PerNode(counts) => (counts.as_slice(), 1, None),
            GpuNeed::PerTask(each) => (std::slice::from_ref(each), tasks, None),
            GpuNeed::Total(total) => (std::slice::from_ref(total), 1, Some(part_of_total)),
        };
        counts.iter().map(move |gpus| {
            (gpus.kind.as_deref(), fixed.unwrap_or(gpus.count.saturating_mul(factor)))
        })
    }

    pub fn gpu_count_on_node(&self, tasks: u32, part_of_total: u32) -> u32 {
        self.gpus_on_node(tasks, part_of_total).map(|(_, count)| count).fold(0, u32::saturating_add)
    }

    pub fn has_gpus(&self) -> bool {
        self.gpu_count_on_node(1, 1) > 0
    }

    /// The least that would satisfy the request.
    pub fn totals(&self, resources: &Resources) -> Totals {
        let nodes = self.min_nodes;
        let by_gpus =
            self.tasks_per_gpu.zip(self.total_gpus()).map(|(each, gpus)| each.saturating_mul(gpus));
        let tasks = self.tasks.or(by_gpus).unwrap_or(nodes.saturating_mul(self.min_node_tasks));
        let gpus = match &self.gpus {
            GpuNeed::PerNode(_) => self.gpu_count_on_node(1, 1).saturating_mul(nodes),
            GpuNeed::PerTask(each) => each.count.saturating_mul(tasks),
            GpuNeed::Total(total) => total.count,
        };
        let for_tasks = if resources.overcommit { nodes } else { tasks };
        let cpus = for_tasks
            .saturating_mul(resources.cpus_per_task.unwrap_or(1))
            .max(gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0)))
            .max(nodes.saturating_mul(resources.min_cpus_per_node.unwrap_or(0)));
        let memory = match resources.memory {
            Some(MemoryRequest::PerNode(amount)) => amount.times(nodes),
            Some(MemoryRequest::PerCpu(amount)) => amount.times(cpus),
            Some(MemoryRequest::PerGpu(amount)) => amount.times(gpus),
            None => Megabytes(0),
        };
        Totals { nodes, tasks, cpus, memory, gpus }
    }
}
