//! Settles the several ways of counting GPUs, with Slurm's messages for those that disagree.

use skerry_model::{GPU, GresRequest, MemoryRequest, NodeRange, Refusal, RefusalCode, Resources};

use super::draft::Draft;
use super::settle::Rejection;
use super::value::{fatal, unsupported};
use crate::slurm::failure::Failure;
use crate::slurm::values::parse_gres_list;

/// As written: only the last value of each can be at fault.
#[derive(Default)]
pub struct GpuOptions {
    pub gres: String,
    pub per_job: String,
    pub per_node: String,
    pub per_socket: String,
    pub per_task: String,
    /// The other name of `--ntasks-per-gpu`.
    pub tasks_per_tres: Option<u32>,
}

/// Reads `[TYPE:]COUNT,…`.
fn read_gpus(text: &str) -> Result<Vec<GresRequest>, Refusal> {
    let items = text.split(',').filter(|item| !item.is_empty());
    let parsed: Result<_, _> = items.map(|item| format!("{GPU}:{item}").parse()).collect();
    parsed.map_err(|error| RefusalCode::InvalidGres.because(error))
}

fn read_one_type(option: &str, text: &str) -> Result<Option<GresRequest>, Rejection> {
    let mut requests = read_gpus(text)?;
    if requests.len() > 1 {
        let why = "name one type of GPU, or several with --gpus-per-node";
        return Err(unsupported(format!("--{option}={text}"), why).into());
    }
    Ok(requests.pop())
}

/// Slurm wants each type on each node. Here the nodes get equal parts, and are one unless named.
fn share_types(
    all: Vec<GresRequest>,
    text: &str,
    resources: &mut Resources,
) -> Result<(), Rejection> {
    let named = u32::try_from(resources.required_nodes.len()).unwrap_or(u32::MAX);
    let count = resources.nodes.map_or(named, |nodes| nodes.min).max(1);
    resources.nodes = Some(NodeRange { min: count, max: count });
    for gpus in all {
        if !gpus.amount().is_multiple_of(count.into()) {
            let why = "each type's count must be a multiple of the number of nodes";
            return Err(unsupported(format!("--gpus={text}"), why).into());
        }
        let each = gpus.amount() / u64::from(count);
        resources.gres_per_node.push(GresRequest::gpus(gpus.kind.as_deref(), each));
    }
    Ok(())
}

impl Draft {
    pub(super) fn settle_gpus(&mut self) -> Result<(), Rejection> {
        let (options, resources) = (&self.gpus, &mut self.resources);
        match read_gpus(&options.per_job)? {
            several if several.len() > 1 => share_types(several, &options.per_job, resources)?,
            mut one => resources.gpus_per_job = one.pop(),
        }
        resources.gpus_per_socket = read_one_type("gpus-per-socket", &options.per_socket)?;
        resources.gpus_per_task =
            read_one_type("gpus-per-task", &options.per_task)?.or(self.task_share.gpus.take());
        let gres = parse_gres_list(&options.gres)
            .map_err(|error| RefusalCode::InvalidGres.because(error))?;
        // Scripts often say the same with --gres and --gpus-per-node, and do not mean the sum.
        for request in read_gpus(&options.per_node)?.into_iter().chain(gres) {
            let list = &mut resources.gres_per_node;
            list.retain(|other| (&other.name, &other.kind) != (&request.name, &request.kind));
            list.push(request);
        }
        // Nothing in the request tells this option from --gres, which sets no variable.
        if !options.per_node.is_empty() {
            self.step_defaults.insert("SLURM_GPUS_PER_NODE", options.per_node.clone());
        }
        if let (Some(per_gpu), Some(per_tres)) = (resources.tasks_per_gpu, options.tasks_per_tres)
            && per_gpu != per_tres
        {
            return Err(fatal(format!(
                "Inconsistent values set to --ntasks-per-gpu={per_gpu} and --ntasks-per-tres={per_tres} "
            ))
            .into());
        }
        resources.tasks_per_gpu = resources.tasks_per_gpu.or(options.tasks_per_tres);
        let rivals = [
            ("gpus-per-task", resources.gpus_per_task.is_some()),
            ("gpus-per-socket", resources.gpus_per_socket.is_some()),
            ("ntasks-per-node", resources.tasks_per_node.is_some()),
        ];
        if let Some((rival, _)) =
            rivals.iter().find(|(_, is_set)| *is_set && resources.tasks_per_gpu.is_some())
        {
            let text = "is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU";
            return Err(fatal(format!("--{rival} {text}")).into());
        }
        if mixes_typed_and_untyped(resources) {
            let text = "Invalid GRES specification (with and without type identification)";
            return Err(Failure::error(text)
                .because("name the GPUs' type in every option or in none")
                .into());
        }
        if self.step.job.is_some() {
            return Ok(());
        }
        // Beside -N alone, --gpus-per-task means one task on each node.
        if resources.gpus_per_task.is_some()
            && resources.tasks.or(resources.tasks_per_node).is_none()
        {
            resources.tasks = exact_nodes(resources);
        }
        match disagreement(resources) {
            Some(detail) => Err(RefusalCode::InvalidGres.because("").with_detail(detail).into()),
            None => Ok(()),
        }
    }
}

/// Slurm's words for the first way in which the counts cannot all hold.
fn disagreement(resources: &Resources) -> Option<String> {
    const FAILED: &str = "Failed to validate job spec";
    let amount = |request: &Option<GresRequest>| request.as_ref().map_or(0, GresRequest::amount);
    let [job, socket, task] =
        [&resources.gpus_per_job, &resources.gpus_per_socket, &resources.gpus_per_task].map(amount);
    let on_each_node = resources.gres_per_node.iter().filter(|request| request.is_gpu());
    let node = on_each_node.map(GresRequest::amount).fold(0, u64::saturating_add);
    let (NodeRange { min: min_nodes, max: max_nodes }, tasks) = implied_size(resources);
    let exceeds = |part: u64, whole: u64| whole > 0 && part > whole;
    let has_gpus = [job, node, socket, task] != [0; 4] || resources.tasks_per_gpu.is_some();

    Some(if exceeds(node, job) || exceeds(socket, node) || exceeds(socket.max(task), job) {
        "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket".into()
    } else if exceeds(task, node) {
        "Failed to ensure --gpus >= --gpus-per-task".into()
    } else if socket > 0 && resources.sockets_per_node.is_none() {
        "--gpus-per-socket option requires --sockets-per-node specification".into()
    } else if node > 0 && job % node != 0 {
        format!("{FAILED}, --gpus is not multiple of --gres=gpu/--gpus-per-node")
    } else if job > 0 && node > 0 && !(min_nodes.into()..=max_nodes.into()).contains(&(job / node))
    {
        format!(
            "{FAILED}. Based on --gpu and --gres=gpu/--gpus-per-node required nodes ({}) doesn't fall \
             between min_nodes ({min_nodes}) and max_nodes ({max_nodes}) boundaries.",
            job / node
        )
    } else if task > 0 && job % task != 0 {
        format!("{FAILED}, --gpus not multiple of --gpus-per-task")
    } else if job > 0 && task > 0 && tasks.is_some_and(|tasks| tasks != job / task) {
        format!(
            "{FAILED}. Based on --gpus and --gpus-per-task number of requested tasks differ from -n/--ntasks."
        )
    } else if task > 0 && job == 0 && tasks.is_none() {
        format!(
            "{FAILED}. --gpus-per-task or --tres-per-task used without either --gpus or -n/--ntasks is not allowed."
        )
    } else if exceeds(min_nodes.into(), job) {
        format!("{FAILED}, --gpus < -N")
    } else if let Some(per_gpu) = resources.tasks_per_gpu.filter(|_| [job, node] == [0; 2]) {
        match resources.tasks {
            Some(tasks) if tasks % per_gpu == 0 => return None,
            Some(_) => format!("{FAILED}, -n/--ntasks has to be a multiple of --ntasks-per-gpu."),
            None => {
                "gres_job_state_validate: --ntasks-per-tres needs either a GRES GPU specification \
                     or a node/ntask specification"
                    .into()
            }
        }
    } else if let Some(cpus) = resources.cpus_per_gpu.filter(|_| !has_gpus) {
        format!("Requested cpus_per_tres=gres/gpu:{cpus} but did not request any GPU.")
    } else if let Some(MemoryRequest::PerGpu(memory)) = resources.memory.filter(|_| !has_gpus) {
        format!("Requested mem_per_tres=gres/gpu:{} but did not request any GPU.", memory.0)
    } else {
        return None;
    })
}

fn exact_nodes(resources: &Resources) -> Option<u32> {
    resources.nodes.filter(|nodes| nodes.min == nodes.max).map(|nodes| nodes.min)
}

/// The numbers of nodes and tasks, as far as the options other than the GPUs' tell them.
fn implied_size(resources: &Resources) -> (NodeRange, Option<u64>) {
    let Resources { nodes, tasks, tasks_per_node, .. } = *resources;
    let named = u32::try_from(resources.required_nodes.len()).unwrap_or(u32::MAX);
    let least = nodes.map(|nodes| nodes.min).or(Some(named).filter(|&named| named > 0));
    let by_tasks = tasks.zip(tasks_per_node).map(|(tasks, each)| tasks.div_ceil(each));
    let by_nodes = exact_nodes(resources)
        .zip(tasks_per_node)
        .map(|(nodes, each)| u64::from(nodes) * u64::from(each));
    let open_range = NodeRange { min: least.or(by_tasks).unwrap_or(1), max: u32::MAX };
    (nodes.unwrap_or(open_range), tasks.map(u64::from).or(by_nodes))
}

fn mixes_typed_and_untyped(resources: &Resources) -> bool {
    let others = [&resources.gpus_per_job, &resources.gpus_per_socket, &resources.gpus_per_task];
    let requests = resources.gres_per_node.iter().chain(others.into_iter().flatten());
    let mut gpus = requests.filter(|request| request.is_gpu() && request.amount() > 0);
    gpus.next().is_some_and(|first| gpus.any(|other| other.kind.is_some() != first.kind.is_some()))
}
