//! What a step needs on its nodes, with all that its request leaves open taken from its job.

use std::collections::BTreeMap;

use skerry_model::limits::MAX_STEP_TASKS;
use skerry_model::{Distribution, GresRequest, Megabytes, MemoryRequest, Refusal, RefusalCode};
use skerry_model::{Resources, Sharing, StepRequest};

use crate::placement::{GpuCount, Need, gpu_count, gpus_per_node};

#[derive(Clone, Debug, Default)]
pub struct GpuWant {
    /// On each node. Those of a named kind come first.
    pub per_node: Vec<GpuCount>,
    pub share: GpuShare,
}

impl GpuWant {
    /// The types that it names.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        let shared = match &self.share {
            GpuShare::None | GpuShare::All => None,
            GpuShare::PerTask(count) | GpuShare::Total(count) => count.kind.as_deref(),
            GpuShare::ForTasks { kind, .. } => kind.as_deref(),
        };
        self.per_node.iter().filter_map(|count| count.kind.as_deref()).chain(shared)
    }
}

/// How a node's GPUs are counted, other than by the node.
#[derive(Clone, Debug, Default)]
pub enum GpuShare {
    #[default]
    None,
    /// All that the job has there.
    All,
    PerTask(GpuCount),
    /// One for every so many tasks.
    ForTasks {
        kind: Option<String>,
        tasks: u32,
    },
    /// For the whole step. A node may get none.
    Total(GpuCount),
}

/// What sets the number of tasks on a node.
#[derive(Clone, Debug)]
pub enum Density {
    /// Nothing but what the node can hold.
    Any,
    Fixed(u32),
    PerSocket(u32),
    /// As many as the job has CPUs for.
    ByCpus,
    /// So many for each of the job's GPUs.
    PerGpu(u32),
    /// By the node's name.
    Listed(BTreeMap<String, u32>),
}

#[derive(Clone, Debug)]
pub struct Want {
    /// None is the sum of `density` over the nodes. Beside a number, `density` is a maximum.
    pub tasks: Option<u32>,
    pub density: Density,
    /// How many tasks a node is dealt at a time.
    pub plane: u32,
    pub cpus_per_task: u32,
    pub cpus_per_gpu: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub tasks_per_core: Option<u32>,
    pub exact: bool,
    pub overcommit: bool,
    /// None keeps no memory from other steps.
    pub memory: Option<MemoryRequest>,
    pub gpus: GpuWant,
    /// Generic resources other than GPUs, on each node.
    pub gres: Vec<GresRequest>,
}

fn one(request: &Option<GresRequest>) -> Option<GpuCount> {
    gpu_count(request.as_ref()?, 1)
}

fn names_gres(asked: &Resources) -> bool {
    let gpus = [&asked.gpus_per_job, &asked.gpus_per_task, &asked.gpus_per_socket];
    !asked.gres_per_node.is_empty()
        || asked.tasks_per_gpu.is_some()
        || gpus.into_iter().any(Option::is_some)
}

impl GpuWant {
    fn only(share: GpuShare) -> Self {
        Self { per_node: Vec::new(), share }
    }

    /// Variables from the job and options often come together, so the narrower way of counting wins.
    fn asked(asked: &Resources) -> Self {
        let (per_node, total) = (gpus_per_node(asked), one(&asked.gpus_per_job));
        match (one(&asked.gpus_per_task), asked.tasks_per_gpu, total) {
            (Some(each), _, total) => {
                let kind = each.kind.or(total.and_then(|total| total.kind));
                Self { per_node, share: GpuShare::PerTask(GpuCount { kind, ..each }) }
            }
            (None, Some(tasks), total) if per_node.is_empty() => {
                Self::only(GpuShare::ForTasks { kind: total.and_then(|total| total.kind), tasks })
            }
            (None, None, Some(total)) => Self::only(GpuShare::Total(total)),
            _ => Self { per_node, share: GpuShare::None },
        }
    }

    /// What the job asked for, which for a job of whole nodes is less than it holds.
    fn inherited(job: &Resources) -> Self {
        let is_as_asked = job.sharing == Sharing::Exclusive || job.gpus_per_task.is_some();
        if is_as_asked && job.tasks_per_gpu.is_none() {
            return Self::asked(job);
        }
        let has_gpus = Need::of(job).is_ok_and(|need| need.has_gpus());
        Self::only(if has_gpus { GpuShare::All } else { GpuShare::None })
    }

    pub fn total(&self) -> Option<u32> {
        match &self.share {
            GpuShare::Total(total) => Some(total.count),
            _ => None,
        }
    }

    pub fn per_task(&self) -> Option<u32> {
        match &self.share {
            GpuShare::PerTask(each) => Some(each.count),
            _ => None,
        }
    }
}

impl Want {
    pub fn of(request: &StepRequest, job: &Resources, track_memory: bool) -> Result<Self, Refusal> {
        let asked = &request.resources;
        let (gpus, gres) = match (request.without_gres, names_gres(asked)) {
            _ if request.all_gpus => (GpuWant::only(GpuShare::All), [].as_slice()),
            (true, _) => (GpuWant::default(), [].as_slice()),
            (false, true) => (GpuWant::asked(asked), asked.gres_per_node.as_slice()),
            (false, false) => (GpuWant::inherited(job), job.gres_per_node.as_slice()),
        };
        let (tasks, density) = count_tasks(request, &gpus)?;
        if tasks > Some(MAX_STEP_TASKS) {
            return Err(too_many_tasks());
        }
        let is_amount = |memory: &MemoryRequest| {
            let (MemoryRequest::PerNode(amount)
            | MemoryRequest::PerCpu(amount)
            | MemoryRequest::PerGpu(amount)) = memory;
            *amount > Megabytes(0)
        };
        Ok(Self {
            tasks,
            // A host file is followed even where it differs from the job's own layout.
            overcommit: asked.overcommit || job.overcommit || matches!(density, Density::Listed(_)),
            density,
            plane: match request.distribution {
                _ if request.pack => u32::MAX,
                Distribution::Plane(plane) => plane.max(1),
                _ => 1,
            },
            cpus_per_task: asked.cpus_per_task.unwrap_or(1),
            cpus_per_gpu: asked.cpus_per_gpu,
            threads_per_core: asked.threads_per_core.or(job.threads_per_core),
            tasks_per_core: asked.tasks_per_core,
            exact: !request.whole
                && (request.exact || asked.cpus_per_task.or(asked.cpus_per_gpu).is_some()),
            memory: asked.memory.filter(is_amount).filter(|_| track_memory),
            gpus,
            gres: gres.iter().filter(|gres| !gres.is_gpu()).cloned().collect(),
        })
    }
}

pub fn too_many_tasks() -> Refusal {
    RefusalCode::BadTaskCount.because(format!("a step can have at most {MAX_STEP_TASKS} tasks"))
}

fn count_tasks(request: &StepRequest, gpus: &GpuWant) -> Result<(Option<u32>, Density), Refusal> {
    let asked = &request.resources;
    if let Distribution::Arbitrary(nodes) = &request.distribution {
        return count_listed(nodes, asked.tasks);
    }
    let for_gpus = |gpus: u32| asked.tasks_per_gpu.map(|each| each.saturating_mul(gpus));
    let on_node = gpus.per_node.iter().map(|gpus| gpus.count).reduce(u32::saturating_add);
    let tasks = asked.tasks.or_else(|| for_gpus(one(&asked.gpus_per_job)?.count));
    let density = match (asked.tasks_per_node.or_else(|| for_gpus(on_node?)), tasks) {
        (Some(count), _) => Density::Fixed(count),
        (None, Some(_)) => asked.tasks_per_socket.map_or(Density::Any, Density::PerSocket),
        (None, None) => match asked.tasks_per_gpu {
            Some(each) => Density::PerGpu(each),
            None if asked.cpus_per_task.is_some() => Density::ByCpus,
            None => Density::Fixed(1),
        },
    };
    Ok((tasks, density))
}

fn count_listed(nodes: &[String], asked: Option<u32>) -> Result<(Option<u32>, Density), Refusal> {
    let listed = u32::try_from(nodes.len()).unwrap_or(u32::MAX);
    let tasks = asked.unwrap_or(listed);
    if tasks != listed || listed == 0 {
        return Err(RefusalCode::BadTaskCount
            .because("an arbitrary distribution names one node for each task")
            .with_detail(format!(
                "You asked for {tasks} tasks but hostlist specified {listed} nodes"
            )));
    }
    let mut counts = BTreeMap::<String, u32>::new();
    nodes.iter().for_each(|node| *counts.entry(node.clone()).or_default() += 1);
    Ok((Some(tasks), Density::Listed(counts)))
}
