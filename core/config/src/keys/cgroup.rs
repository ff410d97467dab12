//! The keys of cgroup.conf, and what they come to beside `TaskPlugin` and `ProctrackType`.

use skerry_model::{Megabytes, ParseError, parse_number};

use super::cluster::Cluster;
use super::{Key, Outcome, choice, honour, needless, put, unsupported};
use crate::report::Report;
use crate::values::{boolean, is_among, items, within};
use crate::{Confinement, NoticeKind, Origin, Percent};

/// What the files say, where silence means something else than "no".
#[derive(Default)]
pub struct Wishes {
    /// Whether `TaskPlugin` has `task/cgroup`.
    pub task_plugin: Option<bool>,
    /// Whether `ProctrackType` is `proctrack/cgroup`.
    pub proctrack: Option<bool>,
    is_disabled: bool,
    cores: Option<bool>,
    memory: Option<bool>,
    swap: Option<bool>,
    devices: Option<bool>,
}

fn rules(cluster: &mut Cluster) -> &mut Confinement {
    &mut cluster.settings.agent.confinement
}

#[rustfmt::skip]
pub const KEYS: &[Key<Cluster>] = &[
    choice("CgroupPlugin", PLUGINS),
    honour("ConstrainCores", |c, v| put(&mut c.cgroups.cores, Some(boolean(v)?))),
    honour("ConstrainRAMSpace", |c, v| put(&mut c.cgroups.memory, Some(boolean(v)?))),
    honour("ConstrainSwapSpace", |c, v| put(&mut c.cgroups.swap, Some(boolean(v)?))),
    honour("ConstrainDevices", |c, v| put(&mut c.cgroups.devices, Some(boolean(v)?))),
    honour("AllowedRAMSpace", |c, v| put(&mut rules(c).allowed_ram, v.parse()?)),
    honour("AllowedSwapSpace", |c, v| put(&mut rules(c).allowed_swap, v.parse()?)),
    honour("MaxRAMPercent", |c, v| put(&mut rules(c).max_ram, v.parse()?)),
    honour("MaxSwapPercent", |c, v| put(&mut rules(c).max_with_swap, at_most_all(v)?)),
    honour("MinRAMSpace", |c, v| put(&mut rules(c).min_ram, megabytes(v)?)),
    honour("MemorySwappiness", |c, v| put(&mut rules(c).swappiness, Some(within(v, 0..=100)?))),
    unsupported("ConstrainKmemSpace AllowedKmemSpace MaxKmemPercent MinKmemSpace",
        "the kernel's memory has no limit of its own").unless("no false"),
    unsupported("SignalChildrenProcesses", "a step's signals reach all of its processes").unless("yes true"),
    needless("AllowedDevicesFile CgroupAutomount CgroupMountpoint CgroupReleaseAgentDir EnableControllers \
        IgnoreSystemd IgnoreSystemdOnFailure SystemdTimeout TaskAffinity"),
];

const PLUGINS: &[Key<Cluster>] = &[
    honour("autodetect", |c, _| choose_plugin(c, false, None)),
    honour("cgroup/v1", |c, _| choose_plugin(c, false, Some(true))),
    honour("cgroup/v2", |c, _| choose_plugin(c, false, Some(false))),
    honour("disabled", |c, _| choose_plugin(c, true, None)),
];

#[rustfmt::skip]
pub const TASK_PLUGINS: &[Key<Cluster>] = &[
    honour("task/none none", |c, _| add_task_plugin(c, false, false)),
    honour("task/affinity affinity", |c, _| add_task_plugin(c, true, false)),
    honour("task/cgroup cgroup", |c, _| add_task_plugin(c, true, true)),
];

#[rustfmt::skip]
pub const TASK_PLUGIN_PARAMETERS: &[Key<Cluster>] = &[
    honour("OOMKillStep", |c, _| put(&mut rules(c).oom_kills_step, true)),
    needless("Sched Cores"),
    unsupported("None Sockets Threads Boards Cpusets Autobind SlurmdOffSpec Verbose", "jobs are bound to whole cores"),
];

fn choose_plugin(cluster: &mut Cluster, is_disabled: bool, prefers_v1: Option<bool>) -> Outcome {
    cluster.cgroups.is_disabled = is_disabled;
    put(&mut rules(cluster).prefers_v1, prefers_v1)
}

fn add_task_plugin(cluster: &mut Cluster, binds: bool, is_cgroup: bool) -> Outcome {
    *cluster.cgroups.task_plugin.get_or_insert_default() |= is_cgroup;
    put(&mut cluster.settings.agent.bind_cores, binds)
}

pub(super) fn set_proctrack(cluster: &mut Cluster, text: &str) -> Outcome {
    let is_cgroup = items(text).next().map(|it| is_among(it, "proctrack/cgroup cgroup"));
    put(&mut cluster.cgroups.proctrack, is_cgroup)
}

fn at_most_all(text: &str) -> Result<Percent, ParseError> {
    let percent = Some(text.parse()?).filter(|&percent| percent <= Percent::ALL);
    percent.ok_or_else(|| ParseError::new(text, "is above 100"))
}

/// `scontrol show config` prints it with its unit.
fn megabytes(text: &str) -> Result<Megabytes, ParseError> {
    parse_number::<u32>(text.trim_end_matches(['M', 'B', 'm', 'b'])).map(|it| Megabytes(it.into()))
}

/// A site that chose among Slurm's plugins or constraints gets what Slurm gave it. One that says
/// nothing gets all, unless its nodes are taken on trust. `file` is cgroup.conf.
pub fn settle(cluster: &mut Cluster, file: &Origin, report: &mut Report) {
    let Wishes { task_plugin, proctrack, is_disabled, cores, memory, swap, devices } =
        cluster.cgroups;
    let asked = [cores, memory, swap, devices];
    let is_unasked = asked.iter().all(Option::is_none) && !cluster.settings.agent.config_overrides;
    let by_default = is_unasked && task_plugin.or(proctrack.filter(|it| !it)).unwrap_or(true);
    let may_constrain = !is_disabled && task_plugin != Some(false);
    if !may_constrain && asked.contains(&Some(true)) {
        let (key, consequence) = match is_disabled {
            true => ("CgroupPlugin", "it is disabled, so nothing is constrained"),
            false => ("TaskPlugin", "it lacks task/cgroup, so nothing is constrained"),
        };
        report.add(file, key, NoticeKind::Inconsistent, consequence);
    }
    let it = rules(cluster);
    [it.cores, it.memory, it.swap, it.devices] =
        asked.map(|asked| may_constrain && asked.unwrap_or(by_default));
    it.uses_cgroups = it.constrains() || !is_disabled && proctrack == Some(true);
}
