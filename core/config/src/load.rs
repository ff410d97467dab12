//! From files to settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use skerry_model::{Megabytes, MemoryRequest, Partition};

use crate::files::Files;
use crate::gpus::GresConf;
use crate::keys::cgroup;
use crate::keys::cluster::{self, Cluster};
use crate::keys::companions::FRONTEND_KEYS;
use crate::keys::topology::Plugin;
use crate::nodes::Nodes;
use crate::report::Report;
use crate::sizes::ASSUMED_MEMORY;
use crate::syntax::{Line, Pair};
use crate::{ConfigError, ControllerHost, Notice, NoticeKind, Origin, Settings};
use crate::{Fabric, NodeConfig, fabric, keys, partitions, values};

/// The keys that begin a line about something other than the whole cluster.
const RECORD_KEYS: &str = "NodeName NodeSet DownNodes PartitionName FrontendName";
/// Each line of these adds to the earlier ones.
const LIST_KEYS: &str = "SlurmctldHost Prolog Epilog PrologSlurmctld EpilogSlurmctld";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Loaded {
    pub settings: Settings,
    pub notices: Vec<Notice>,
}

impl Loaded {
    /// The notices that keep a daemon from starting.
    pub fn blockers(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().filter(|notice| notice.kind == NoticeKind::Blocking)
    }
}

/// The settings that a daemon may run with. No path gives those of an unconfigured cluster.
pub fn load(path: Option<&Path>) -> Result<Loaded, ConfigError> {
    unless_blocked(path.map(inspect).transpose()?.unwrap_or_default())
}

/// Like [`load`], and fills in [`Settings::copy`] from the very text that it reads.
pub fn load_with_copy(path: Option<&Path>) -> Result<Loaded, ConfigError> {
    let Some(path) = path else { return load(None) };
    let mut files = Files::default();
    files.kept = Some(Vec::new());
    let mut loaded = unless_blocked(read_all(path, &[], &mut files)?)?;
    let source = loaded.settings.source.as_deref().unwrap_or(path);
    loaded.settings.copy = crate::copy::of(source, &files.kept.unwrap_or_default())?.into();
    Ok(loaded)
}

fn unless_blocked(loaded: Loaded) -> Result<Loaded, ConfigError> {
    let blockers: Vec<&Notice> = loaded.blockers().collect();
    let [Notice { origin, key, consequence, .. }, others @ ..] = &blockers[..] else {
        return Ok(loaded);
    };
    let more = match others.len() {
        0 => String::new(),
        count => format!(" (and {count} more, which `skerry config check` lists)"),
    };
    Err(origin.error(format!(
        "{key} is unsupported and restricts access: {consequence}. Remove it to start{more}"
    )))
}

/// Like [`load`], but keys that would keep a daemon from starting are only among the notices.
pub fn inspect(path: &Path) -> Result<Loaded, ConfigError> {
    inspect_amended(path, &[])
}

/// Like [`inspect`], as if the file went on with these texts, each under a name for messages.
pub fn inspect_amended(path: &Path, amendments: &[(&str, &str)]) -> Result<Loaded, ConfigError> {
    read_all(path, amendments, &mut Files::default())
}

fn read_all(
    path: &Path,
    amendments: &[(&str, &str)],
    files: &mut Files,
) -> Result<Loaded, ConfigError> {
    let mut report = Report::default();
    let mut lines = files.read(path)?;
    for (name, text) in amendments {
        lines.extend(files.lines_of(Path::new(name), text)?);
    }
    let of_kind = |key| lines.iter().filter(move |line| line.head.is(key));
    let mut cluster = read_cluster(&lines, &mut report)?;

    let gres_lines = files.read_optional(&path.with_file_name("gres.conf"))?;
    let gres_conf = GresConf::read(&gres_lines, &mut report)?;
    let mut nodes =
        Nodes::new(&gres_conf, cluster.agent_port, cluster.settings.agent.config_overrides);
    of_kind("NodeName").try_for_each(|line| nodes.add_nodes(line, &mut report))?;
    if nodes.list.is_empty() {
        gres_conf.report_all_unused(&mut report);
    }
    of_kind("NodeSet").try_for_each(|line| nodes.add_set(line, &mut report))?;
    of_kind("DownNodes").try_for_each(|line| nodes.mark_down(line, &mut report))?;
    keys::apply(
        FRONTEND_KEYS,
        of_kind("FrontendName").flat_map(Line::pairs),
        &mut (),
        &mut report,
    )?;

    let base = Partition {
        disable_root_jobs: cluster.disable_root_jobs,
        bills_largest: cluster.settings.priority.has(crate::PriorityFlag::MaxTres),
        ..Partition::new("main")
    };
    let file = Origin { file: path.into(), line: None };
    cluster.settings.partitions =
        partitions::read(of_kind("PartitionName"), base, &nodes, &file, &mut report)?;

    let plugin = cluster.topology_plugin;
    cluster.settings.fabric = read_fabric(&file, &lines, plugin, &nodes.list, files, &mut report)?;
    let cgroup_lines = files.read_optional(&path.with_file_name("cgroup.conf"))?;
    keys::apply(
        cgroup::KEYS,
        cgroup_lines.iter().flat_map(Line::pairs),
        &mut cluster,
        &mut report,
    )?;
    cgroup::settle(
        &mut cluster,
        cgroup_lines.first().map_or(&file, |it| &it.head.origin),
        &mut report,
    );

    let mut settings = finish(cluster);
    settings.controller.dashboard.check().map_err(|cause| file.error(cause))?;
    crate::etcd::check(&settings.controller).map_err(|cause| file.error(cause))?;
    if settings.controller.hosts.len() > 1 && !settings.controller.etcd.is_on() {
        let line = lines.iter().rfind(|line| line.head.is("SlurmctldHost"));
        let consequence = "without EtcdEndpoints, only the first controller is used";
        let origin = line.map_or(&file, |line| &line.head.origin);
        report.add(origin, "SlurmctldHost", NoticeKind::Partial, consequence);
    }
    settings.source = Some(std::path::absolute(path).map_err(|cause| file.error(cause))?);
    if let Some(folder) = settings.source.as_deref().and_then(Path::parent) {
        settings.hooks.anchor_in(folder);
    }
    settings.nodes = nodes.list;
    settle_memory(&mut settings, &nodes.without_memory, &mut report);
    settings.agent.confinement.counts_memory = settings.policy.track_memory;
    let on_nodes = settings.nodes.iter().flat_map(|node| &node.gres).map(|gres| &gres.name);
    let gres_types: BTreeSet<_> = settings.gres_types.iter().chain(on_nodes).cloned().collect();
    settings.gres_types = gres_types.into_iter().collect();
    Ok(Loaded { settings, notices: report.notices })
}

/// A key that is given twice has its last value, as in Slurm.
fn read_cluster(lines: &[Line], report: &mut Report) -> Result<Cluster, ConfigError> {
    let pairs = || lines.iter().filter(|line| !is_record(&line.head)).flat_map(Line::pairs);
    if let Some(Pair { key, origin, .. }) = pairs().find(|pair| is_record(pair)) {
        return Err(origin.error(format!("{key} must be the first key of its line")));
    }
    let single_key = |pair: &Pair| {
        let key = keys::spelling(cluster::KEYS, &pair.key);
        key.filter(|&key| !values::is_among(key, LIST_KEYS))
    };
    let last: BTreeMap<_, _> = pairs().filter_map(|pair| Some((single_key(pair)?, pair))).collect();
    let mut cluster = Cluster::default();
    for pair in pairs() {
        match single_key(pair).and_then(|key| last.get_key_value(key)) {
            Some((key, &later)) if !std::ptr::eq(later, pair) => {
                if later.value != pair.value {
                    let consequence = format!("the value at {} holds", later.origin);
                    report.add(&pair.origin, key, NoticeKind::Inconsistent, &consequence);
                }
            }
            _ => keys::apply(cluster::KEYS, [pair], &mut cluster, report)?,
        }
    }
    Ok(cluster)
}

pub(crate) fn is_record(head: &Pair) -> bool {
    values::is_among(&head.key, RECORD_KEYS) || begins_fabric_line(head)
}

fn begins_fabric_line(pair: &Pair) -> bool {
    values::is_among(&pair.key, fabric::FIRST_KEYS)
}

/// The main file may hold the fabric's lines itself, so a topology file can be checked alone.
fn read_fabric(
    main: &Origin,
    main_lines: &[Line],
    plugin: Plugin,
    nodes: &[NodeConfig],
    files: &mut Files,
    report: &mut Report,
) -> Result<Fabric, ConfigError> {
    let companion = main.file.with_file_name("topology.conf");
    let mut lines: Vec<_> = main_lines.iter().filter(|it| begins_fabric_line(&it.head)).collect();
    let is_only_fabric = !lines.is_empty() && lines.len() == main_lines.len();
    let is_included = lines.iter().any(|line| *line.head.origin.file == *companion);
    let more =
        if is_only_fabric || is_included { Vec::new() } else { files.read_optional(&companion)? };
    lines.extend(&more);
    if lines.is_empty() && matches!(plugin, Plugin::Tree | Plugin::Block) {
        let consequence = "no topology.conf beside this file describes the fabric";
        report.add(main, "TopologyPlugin", NoticeKind::Inconsistent, consequence);
    }
    fabric::read(&lines, plugin, nodes, report)
}

/// Applies the keys whose meaning depends on other keys.
fn finish(cluster: Cluster) -> Settings {
    let mut settings = cluster.settings;
    settings.policy.track_memory = cluster.track_memory.unwrap_or(!settings.policy.whole_nodes);
    let hooks = &mut settings.hooks.node;
    for timeout in [&mut hooks.prolog_timeout, &mut hooks.epilog_timeout] {
        *timeout = timeout.or(cluster.hook_timeout);
    }
    if let Some(withheld) = cluster.withheld_limits {
        settings.agent.propagate_limits = crate::settings::RESOURCE_LIMITS.map(String::from).into();
        settings.agent.propagate_limits.retain(|limit| !withheld.contains(limit));
    }
    if let Some(address) = cluster.controller_address {
        let hosts = &mut settings.controller.hosts;
        match hosts.first_mut() {
            Some(first) => first.address = Some(address),
            None => hosts.push(ControllerHost { name: address, address: None }),
        }
    }
    settings
}

/// In Slurm a job that names no memory takes all of its node's. On a node of unknown memory that
/// would allow one job at a time, so there jobs take a share, or memory is not counted at all.
fn settle_memory(settings: &mut Settings, without_memory: &[Origin], report: &mut Report) {
    let Settings { policy, nodes, .. } = settings;
    let configured =
        nodes.iter().map(|node| node.machine.as_deref().filter(|_| !node.sized_by_agent));
    let mut memories = configured.map(|machine| machine.map(|machine| machine.memory));
    if !policy.track_memory || memories.clone().all(|memory| memory.is_none()) {
        return;
    }
    let consequence = if without_memory.is_empty() {
        policy.default_memory.get_or_insert(MemoryRequest::PerNode(Megabytes(0)));
        return;
    } else if memories.all(|memory| memory == Some(ASSUMED_MEMORY)) {
        policy.track_memory = false;
        "memory is to be counted but no node gives its own, so it keeps no job waiting"
    } else {
        "this line lacks it, so its nodes count as 1 MB and take no job that needs more"
    };
    for origin in without_memory {
        report.add(origin, "RealMemory", NoticeKind::Inconsistent, consequence);
    }
}
