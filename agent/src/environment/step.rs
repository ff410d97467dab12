//! The variables of a step's tasks: `srun`'s, with the job's, the step's and the task's own on top.

use std::net::IpAddr;

use skerry_model::variables::{self, Allocation, Table, listed, maybe, shown};
use skerry_model::{CoreSet, CpuBind, GpuSet, Launch};
use skerry_supervisor::stream::StepLaunch;

use super::{Inherited, defaults, gpu_choice, identity, nic_choice, placement};
use crate::plan::Site;
use crate::step::Here;

/// What all of the step's tasks on this node see. Each is `NAME=VALUE`.
pub fn of_step(
    mut inherited: Inherited,
    here: &Here<'_>,
    launch: &StepLaunch,
    caller: IpAddr,
) -> Vec<Vec<u8>> {
    let (job, site) = (&here.terms.launch, &*here.terms.site);
    inherited.drop_other_task();
    inherited.drop_foreign_configuration(&site.local);
    let allocation = allocation(&inherited, job);
    // A batch script's list is that of its own node.
    let job_gpus = inherited.get("SLURM_JOB_GPUS").and(listed(job.share.gpu_set().iter()));
    let gpus = here.share.gpus;
    let own = vec![
        ("SLURM_CPUS_ON_NODE", shown(here.share.cpus)),
        ("SLURM_GPUS_ON_NODE", maybe(Some(gpus.len()).filter(|&count| count > 0))),
        ("SLURM_GTIDS", listed(launch.tasks.iter().map(|task| task.rank))),
        ("SLURM_JOB_GPUS", job_gpus),
        ("SLURM_JOB_GROUP", shown(&job.owner.group)),
        ("SLURM_LAUNCH_NODE_IPADDR", shown(caller)),
        ("SLURM_NODEID", shown(launch.world.position)),
        ("SLURM_SRUN_COMM_HOST", shown(caller)),
        ("SLURM_STEP_GPUS", listed(gpus.iter())),
        ("SLURM_UMASK", shown(format_args!("{:04o}", launch.umask))),
    ];
    inherited.fill(defaults(site));
    let (shape, gpus) =
        (variables::of_steps(&[here.step]), gpu_choice(gpus, site.open_gpus(job), site));
    for table in [allocation, identity(job, site), placement(job, site), shape, gpus, own] {
        inherited.apply(table);
    }
    inherited.apply(nic_choice(&inherited, job, site));
    inherited.apply(cpu_binding(&launch.cpu_bind));
    inherited.overlay(launch.overrides.clone().into());
    for name in launch.overrides.iter().filter(|entry| !entry.contains(&b'=')) {
        inherited.unset(name);
    }
    inherited.into_list()
}

fn allocation(inherited: &Inherited, job: &Launch) -> Table {
    let id = job.attempt.job.to_string();
    let kept: &[&str] = if inherited.names_component(id.as_bytes()) {
        // Every component goes by the first one's id.
        &["SLURM_JOBID", "SLURM_JOB_ID", "SLURM_JOB_NAME"]
    } else if inherited.get("SLURM_JOB_ID") == Some(id.as_bytes()) {
        // Users rename their job to tell libraries how to behave, as Lightning asks them to.
        &["SLURM_JOB_NAME"]
    } else {
        &[]
    };
    let mut table = Allocation::of_launch(job).identity();
    table.retain(|(name, _)| !kept.contains(name) || inherited.get(name).is_none());
    table
}

/// What `--cpu-bind` asked for. A task that is bound gets the real masks in place of the list.
fn cpu_binding(option: &str) -> Table {
    let Some(bind) = option.parse::<CpuBind>().ok().filter(|_| !option.is_empty()) else {
        return Table::new();
    };
    let is_verbosity = |word: &&str| ["v", "verbose", "q", "quiet"].contains(word);
    let rule = Vec::from_iter(option.split(',').filter(|word| !is_verbosity(word))).join(",");
    let (kind, list) = rule.split_at(rule.find(':').map_or(rule.len(), |colon| colon + 1));
    let verbosity = if bind.verbose { "verbose" } else { "quiet" };
    vec![
        ("SLURM_CPU_BIND", listed([verbosity, &rule].into_iter().filter(|it| !it.is_empty()))),
        ("SLURM_CPU_BIND_LIST", shown(list)),
        ("SLURM_CPU_BIND_TYPE", shown(kind)),
        ("SLURM_CPU_BIND_VERBOSE", shown(verbosity)),
    ]
}

pub struct Task<'a> {
    pub rank: u32,
    pub local_id: u32,
    pub cores: &'a CoreSet,
    /// The masks of the node's tasks, if it is bound to CPUs of its own.
    pub mask: Option<String>,
    pub is_verbose: bool,
    pub gpus: GpuSet,
}

/// What one task sees beside its step's.
pub fn of_task(task: &Task<'_>, job: &Launch, site: &Site) -> Vec<Vec<u8>> {
    let if_bound = |word| task.mask.as_ref().and(shown(word));
    let own: Table = vec![
        ("SKERRY_TASK_CORES", shown(task.cores)),
        ("SLURM_CPU_BIND_LIST", maybe(task.mask.as_ref())),
        ("SLURM_CPU_BIND_TYPE", if_bound("mask_cpu:")),
        ("SLURM_CPU_BIND_VERBOSE", if_bound(if task.is_verbose { "verbose" } else { "quiet" })),
        ("SLURM_LOCALID", shown(task.local_id)),
        ("SLURM_PROCID", shown(task.rank)),
        ("SLURM_STEP_GPUS", listed(task.gpus.iter())),
    ];
    let mut variables = Inherited::default();
    [own, gpu_choice(task.gpus, site.open_gpus(job), site)]
        .into_iter()
        .for_each(|table| variables.apply(table));
    variables.into_list()
}
