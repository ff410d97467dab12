//! The variables that a batch script or a task sees: its submitter's, with the job's own on top.

mod inherited;
mod nics;
mod step;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering;
use std::time::Duration;

use skerry_model::variables::{self, Allocation, LAUNCHERS, Table, listed, maybe, shown};
use skerry_model::{GpuSet, Launch, OpenMode, Text, TimeLimit};
use skerry_proto::dial::RUN_DIR_VARIABLE;

pub use self::inherited::Inherited;
use self::inherited::PER_TASK_BINDING;
pub use self::step::{Task, of_step, of_task};
use crate::plan::Site;

/// Slurm's end time for a job without a limit.
const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Each variable is `NAME=VALUE`.
pub fn of_batch_job(variables: Vec<Vec<u8>>, launch: &Launch, site: &Site) -> Vec<Vec<u8>> {
    let mut inherited = Inherited::from(variables);
    inherited.drop_stale(&launch.spec.resources);
    inherited.drop_foreign_configuration(&site.local);
    [defaults(site), script_defaults(launch)].into_iter().for_each(|table| inherited.fill(table));
    let allocation = Allocation::of_launch(launch);
    let tables = [
        allocation.identity(),
        allocation.request(),
        identity(launch, site),
        placement(launch, site),
        script(launch, site),
        gpu_choice(launch.share.gpu_set(), site.open_gpus(launch), site),
        nic_choice(&inherited, launch, site),
    ];
    tables.into_iter().for_each(|table| inherited.apply(table));
    let components = launch.components.iter().filter_map(|job| Allocation::of_job(job));
    inherited.apply(variables::of_components(&Vec::from_iter(components)));
    inherited.into_list()
}

/// All that the node's `Prolog` and `Epilog` see. They run as root, so none of it is inherited.
pub fn of_hooks(launch: &Launch, site: &Site) -> Vec<Vec<u8>> {
    let gpus = launch.share.gpu_set();
    let own = vec![
        ("SLURMD_NODENAME", shown(&site.local.name.node)),
        ("SLURM_CLUSTER_NAME", shown(&site.cluster)),
        ("SLURM_JOB_GPUS", listed(gpus.iter())),
    ];
    let mut variables = Inherited::default();
    [
        launch.hook_variables(),
        defaults(site),
        placement(launch, site),
        gpu_choice(gpus, None, site),
        own,
    ]
    .into_iter()
    .for_each(|table| variables.apply(table));
    variables.into_list()
}

/// What points an SSH login's programs at the job that it has joined.
pub fn of_login(launch: &Launch, site: &Site) -> Vec<Vec<u8>> {
    let gpus = launch.share.gpu_set();
    let own =
        vec![("SLURM_JOB_GPUS", listed(gpus.iter())), ("SLURM_JOB_ID", shown(launch.attempt.job))];
    let mut variables = Inherited::default();
    let nics = nic_choice(&variables, launch, site);
    [gpu_choice(gpus, site.open_gpus(launch), site), nics, own]
        .into_iter()
        .for_each(|table| variables.apply(table));
    variables.into_list()
}

/// What the submitter, or one of its options, may have set otherwise.
fn defaults(site: &Site) -> Table {
    vec![
        ("SLURM_CONF", site.local.config_file.as_ref().map(|file| file.as_os_str().into())),
        ("SLURM_OOM_KILL_STEP", shown(u8::from(site.local.confiner.oom_kills_step()))),
    ]
}

fn script_defaults(launch: &Launch) -> Table {
    let per_task = launch.spec.resources.gpus_per_task.as_ref();
    let binding = per_task.map(|gpus| format!("{PER_TASK_BINDING}{}", gpus.amount()));
    let launchers = LAUNCHERS.into_iter().map(|(name, value)| (name, shown(value)));
    launchers.chain([("SLURM_TRES_BIND", maybe(binding))]).collect()
}

/// The job's run on this node.
fn identity(launch: &Launch, site: &Site) -> Table {
    let Launch { attempt, owner, spec, started, .. } = launch;
    let (node, array) = (&site.local.name.node, launch.array.as_deref());
    let limit = spec.time_limit.and_then(TimeLimit::duration).unwrap_or(NO_LIMIT);
    vec![
        ("SLURMD_NODENAME", shown(node)),
        ("SLURM_ARRAY_JOB_ID", maybe(array.map(|array| array.array_id))),
        ("SLURM_ARRAY_TASK_COUNT", maybe(array.map(|array| array.shape.count))),
        ("SLURM_ARRAY_TASK_ID", maybe(array.and_then(|array| array.task()))),
        ("SLURM_ARRAY_TASK_MAX", maybe(array.map(|array| array.shape.max))),
        ("SLURM_ARRAY_TASK_MIN", maybe(array.map(|array| array.shape.min))),
        ("SLURM_ARRAY_TASK_STEP", maybe(array.map(|array| array.shape.step))),
        ("SLURM_CLUSTER_NAME", shown(&site.cluster)),
        ("SLURM_JOB_DEPENDENCY", variables::given(&spec.process.dependency)),
        ("SLURM_JOB_END_TIME", shown(started.plus(limit).seconds())),
        ("SLURM_JOB_GID", shown(owner.gid)),
        ("SLURM_JOB_START_TIME", shown(started.seconds())),
        ("SLURM_JOB_UID", shown(owner.uid)),
        ("SLURM_JOB_USER", shown(&owner.user)),
        ("SLURM_PRIO_PROCESS", shown(spec.process.submit_nice)),
        ("SLURM_RESTART_COUNT", maybe(Some(attempt.restarts).filter(|&count| count > 0))),
        ("SLURM_TOPOLOGY_ADDR", shown(&site.topology_address)),
        ("SLURM_TOPOLOGY_ADDR_PATTERN", shown(&site.topology_pattern)),
    ]
}

/// A script passes for a step of one task, with all that the job has on its node.
fn script(launch: &Launch, site: &Site) -> Table {
    let (process, gpus) = (&launch.spec.process, launch.share.gpu_set());
    let open_mode = process.open_mode.map(|mode| if mode == OpenMode::Append { "a" } else { "t" });
    vec![
        ("ENVIRONMENT", shown("BATCH")),
        ("HOSTNAME", shown(&site.local.name.node)),
        ("SLURM_CPUS_ON_NODE", shown(launch.share.cpus)),
        ("SLURM_GET_USER_ENV", maybe(process.login_environment.then_some(1))),
        ("SLURM_GPUS_ON_NODE", maybe(Some(gpus.len()).filter(|&count| count > 0))),
        ("SLURM_GTIDS", shown(0)),
        ("SLURM_JOB_GPUS", listed(gpus.iter())),
        ("SLURM_LOCALID", shown(0)),
        ("SLURM_NODEID", shown(launch.position)),
        ("SLURM_OPEN_MODE", maybe(open_mode)),
        ("SLURM_PROCID", shown(0)),
    ]
}

/// The GPUs' numbers as the vendor's tools count them: among those that are `open` behind a fence,
/// and else among all that the machine has.
fn found_numbers(gpus: GpuSet, open: Option<GpuSet>, site: &Site) -> Option<Text> {
    let rocm = &site.local.hardware.rocm_numbers;
    let number = |(index, _)| rocm.get(index as usize).copied().unwrap_or(index);
    renumbered(gpus, open, |gpu| site.found_gpu(gpu).map_or(gpu, number))
}

/// `number` is a GPU's where all are open.
fn renumbered(gpus: GpuSet, open: Option<GpuSet>, number: impl Fn(u32) -> u32) -> Option<Text> {
    let before = |own| open.map(|open| open.iter().filter(|&it| number(it) < own).count() as u32);
    listed(gpus.iter().map(&number).map(|own| before(own).unwrap_or(own)))
}

/// The GPUs' numbers as CUDA, HIP and OpenCL count them.
pub fn visible_gpus(gpus: GpuSet, open: Option<GpuSet>, site: &Site) -> Option<Text> {
    // AMD's runtime applies its own list first, and the others then count within what is left.
    let is_renumbered = site.local.hardware.has_amd_gpus && !site.pretend;
    if is_renumbered { listed(0..gpus.len()) } else { found_numbers(gpus, open, site) }
}

/// Numbers, which scripts parse, unless CUDA could take one for another GPU: it does not number
/// MIG instances, and leaves out a card that is lost.
fn cuda_devices(gpus: GpuSet, open: Option<GpuSet>, site: &Site) -> Option<Text> {
    let is_unsure = site.local.hardware.gpu_numbers_unsure.load(Ordering::Relaxed);
    let uuid = |gpu| site.found_gpu(gpu)?.1.uuid.as_ref();
    match is_unsure.then(|| gpus.iter().map(uuid).collect::<Option<Vec<_>>>()).flatten() {
        Some(uuids) => listed(uuids),
        None => visible_gpus(gpus, open, site),
    }
}

/// Points each vendor's runtime at the GPUs.
fn gpu_choice(gpus: GpuSet, open: Option<GpuSet>, site: &Site) -> Table {
    let mut table = Table::new();
    // On a node whose GPUs the cluster does not manage, the submitter's own choice stands.
    if !site.machine.gpus.is_empty() {
        table.extend([
            ("CUDA_VISIBLE_DEVICES", cuda_devices(gpus, open, site)),
            ("GPU_DEVICE_ORDINAL", visible_gpus(gpus, open, site)),
            ("ROCR_VISIBLE_DEVICES", found_numbers(gpus, open, site)),
            ("ZE_AFFINITY_MASK", renumbered(gpus, open, |gpu| gpu)),
        ]);
    }
    if !gpus.is_empty() {
        // CUDA would otherwise number the fastest GPU first.
        table.push(("CUDA_DEVICE_ORDER", shown("PCI_BUS_ID")));
    }
    table
}

fn nic_choice(inherited: &Inherited, launch: &Launch, site: &Site) -> Table {
    let ports = nics::ports(&launch.share, &site.machine).filter(|_| site.export_nics);
    nics::choice(inherited, ports.as_deref())
}

/// Skerry's own.
fn placement(launch: &Launch, site: &Site) -> Table {
    let (share, run_dir) = (&launch.share, &site.local.run_dir);
    vec![
        ("SKERRY_GPU_RING", maybe(share.quality.ring)),
        ("SKERRY_JOB_CORES", shown(&share.cores)),
        ("SKERRY_JOB_NICS", listed(&share.nics)),
        ("SKERRY_PRETEND_HARDWARE", maybe(site.pretend.then_some(1))),
        (RUN_DIR_VARIABLE, (!run_dir.is_system()).then(|| run_dir.0.as_os_str().into())),
    ]
}
