//! The nodes, from `NodeName`, `DownNodes` and `NodeSet` lines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use skerry_model::{Hostlist, ParseError};
use skerry_topology::{Machine, NicRoles};

use crate::gpus::{GresConf, each_gpu};
use crate::keys::node::{Condition, DOWN_NODES_KEYS, KEYS, NODE_SET_KEYS};
use crate::keys::node::{NodeGres, NodeLine, NodeSetLine};
use crate::report::Report;
use crate::sizes::Sizes;
use crate::syntax::Line;
use crate::{ConfigError, NodeConfig, NoticeKind, Origin, keys, values};

/// As in Slurm.
const MAX_NODES: usize = 65_536;

pub struct Nodes<'a> {
    pub list: Vec<NodeConfig>,
    /// The lines that give a node's sizes but not its memory.
    pub without_memory: Vec<Origin>,
    gres_conf: &'a GresConf,
    default_port: Option<u16>,
    /// `config_overrides`.
    on_trust: bool,
    defaults: NodeLine,
    /// Each node's position in `list`, and the line that defined it.
    known: BTreeMap<String, (usize, Origin)>,
    sets: BTreeMap<String, Vec<String>>,
}

impl<'a> Nodes<'a> {
    pub fn new(gres_conf: &'a GresConf, default_port: Option<u16>, on_trust: bool) -> Self {
        let (list, without_memory, defaults, known, sets) = Default::default();
        Self { list, without_memory, gres_conf, default_port, on_trust, defaults, known, sets }
    }

    pub fn add_nodes(&mut self, line: &Line, report: &mut Report) -> Result<(), ConfigError> {
        let origin = &line.head.origin;
        let mut given = self.defaults.clone();
        keys::apply(KEYS, &line.rest, &mut given, report)?;
        if line.sets_defaults() {
            self.defaults = given;
            return Ok(());
        }
        let names =
            self.new_names(&line.head.value, &given).map_err(|cause| origin.error(cause))?;
        let (gpus, counted): (Vec<_>, Vec<_>) =
            given.gres.iter().cloned().partition(|gres| gres.resource.is_gpu());
        let bare = self.bare_machine(&given, &gpus, origin, report)?;
        let mut equipped: BTreeMap<&[usize], Option<Arc<Machine>>> = BTreeMap::new();
        for (index, name) in names.names().iter().enumerate() {
            if let Some((_, first)) = self.known.get(name) {
                return Err(origin.error(format!("node {name} is already defined at {first}")));
            }
            let gres_lines = self.gres_conf.lines_naming(name);
            if !equipped.contains_key(gres_lines) {
                let mut machine = bare.clone();
                match &mut machine {
                    None => self.gres_conf.report_unused(name, report),
                    Some(machine) if given.hardware.is_some() => {
                        self.gres_conf.name_devices(machine, name, origin, report)?;
                    }
                    Some(machine) => self.gres_conf.equip(machine, name, &gpus, origin, report)?,
                }
                let checked = machine.iter().try_for_each(Machine::validate);
                checked.map_err(|cause| origin.error(cause))?;
                equipped.insert(gres_lines, machine.map(Arc::new));
            }
            let mut node = self.node(name, index, &given);
            node.machine = equipped.get(gres_lines).cloned().flatten();
            node.gres = counted.iter().map(|gres| gres.resource.clone()).collect();
            self.known.insert(name.clone(), (self.list.len(), origin.clone()));
            self.list.push(node);
        }
        Ok(())
    }

    fn new_names(&self, text: &str, given: &NodeLine) -> Result<Hostlist, String> {
        let invalid = |cause: ParseError| format!("NodeName: {cause}");
        let names: Hostlist = text.parse().map_err(invalid)?;
        if names.is_empty() {
            return Err("NodeName names no node".into());
        }
        if self.list.len() + names.len() > MAX_NODES {
            return Err(format!("a cluster is limited to {MAX_NODES} nodes"));
        }
        for name in names.names() {
            if values::is_among(&values::name(name).map_err(invalid)?, "ALL DEFAULT") {
                return Err(format!("no node can be named {name}"));
            }
        }
        let lists = [
            ("NodeHostname", given.hostnames.len()),
            ("NodeAddr", given.addresses.len()),
            ("Port", given.ports.len()),
        ];
        match lists.into_iter().find(|&(_, count)| count > 1 && count < names.len()) {
            Some((key, count)) => {
                Err(format!("{key} has {count} values for {} nodes", names.len()))
            }
            None => Ok(names),
        }
    }

    /// The line's node at `index`, without its hardware.
    fn node(&self, name: &str, index: usize, given: &NodeLine) -> NodeConfig {
        fn pick<T: Clone>(list: &[T], index: usize) -> Option<T> {
            list.get(index).or(list.first()).cloned()
        }
        let plain = NodeConfig::new(name);
        let hostname = pick(given.hostnames.names(), index).unwrap_or_else(|| name.into());
        let Condition { drained, down, reason } = given.condition.clone();
        NodeConfig {
            sources: given.sources.of_node(name, &hostname),
            address: pick(given.addresses.names(), index).unwrap_or_else(|| hostname.clone()),
            hostname,
            port: pick(&given.ports, index).or(self.default_port).unwrap_or(plain.port),
            wired_by_file: given.hardware.is_some(),
            sized_by_agent: self.is_sized_by_agent(given),
            detection: self.gres_conf.detection_of(name),
            nic_roles: given.nic_roles.clone(),
            pretend: given.pretend,
            features: given.features.clone(),
            weight: given.weight.unwrap_or(plain.weight),
            tmp_disk: given.tmp_disk,
            drained,
            down,
            reason,
            ..plain
        }
    }

    fn is_sized_by_agent(&self, given: &NodeLine) -> bool {
        let is_real = !given.pretend && !self.on_trust;
        is_real && given.hardware.is_some() && given.sizes == Sizes::default()
    }

    /// What the line's nodes have in common: everything but the GPUs of gres.conf.
    fn bare_machine(
        &mut self,
        given: &NodeLine,
        gpus: &[NodeGres],
        origin: &Origin,
        report: &mut Report,
    ) -> Result<Option<Machine>, ConfigError> {
        let NicRoles { compute, storage } = &given.nic_roles;
        if let Some(name) = compute.iter().find(|name| storage.contains(name)) {
            return Err(origin.error(format!("{name} is in both ComputeNICs and StorageNICs")));
        }
        let hardware =
            given.hardware.as_ref().map(|name| load_hardware(name, origin)).transpose()?;
        let sizes = hardware.as_ref().map_or(given.sizes, |hardware| given.sizes.or_from(hardware));
        if sizes == Sizes::default() && gpus.is_empty() {
            if given.pretend {
                return Err(origin.error("Pretend needs sizes or Hardware to pretend with"));
            }
            return Ok(None);
        }
        let mut machine = sizes.machine().map_err(|cause| origin.error(cause))?;
        if sizes.cpus.is_some_and(|cpus| cpus != machine.cpus()) {
            let consequence = format!("its sockets, cores and threads make {}", machine.cpus());
            report.add(origin, "CPUs", NoticeKind::Inconsistent, &consequence);
        }
        if sizes.memory.is_none() && !self.is_sized_by_agent(given) {
            self.without_memory.push(origin.clone());
        }
        if let Some(hardware) = hardware {
            machine = hardware.fitted_to(&machine);
            given.nic_roles.apply(&mut machine.wiring);
            let nics = &machine.wiring.nics;
            let is_absent =
                |name: &&String| nics.iter().all(|nic| nic.is_named() && nic.name != **name);
            if let Some(name) = compute.iter().chain(storage).find(is_absent) {
                let consequence = format!("it has no NIC named {name}");
                report.add(origin, "Hardware", NoticeKind::Inconsistent, &consequence);
            }
            rename_gpus(&mut machine, gpus).map_err(|cause| origin.error(cause))?;
        }
        Ok(Some(machine))
    }

    pub fn add_set(&mut self, line: &Line, report: &mut Report) -> Result<(), ConfigError> {
        let origin = &line.head.origin;
        let name = values::name(&line.head.value).map_err(|cause| origin.error(cause))?;
        if self.known.contains_key(&name) || self.sets.contains_key(&name) {
            return Err(origin.error(format!("{name} is already the name of a node or a set")));
        }
        let mut set = NodeSetLine::default();
        keys::apply(NODE_SET_KEYS, &line.rest, &mut set, report)?;
        let named = self.resolve(&set.nodes, origin)?;
        let is_member = |node: &&NodeConfig| {
            named.is_none() || set.feature.iter().any(|feature| node.features.contains(feature))
        };
        let others = self.list.iter().filter(is_member).map(|node| &node.name);
        let members = named.iter().flat_map(Hostlist::names).chain(others).cloned().collect();
        self.sets.insert(name, members);
        Ok(())
    }

    pub fn mark_down(&mut self, line: &Line, report: &mut Report) -> Result<(), ConfigError> {
        let origin = &line.head.origin;
        if self.list.is_empty() {
            return Err(origin.error("DownNodes needs NodeName lines for its nodes"));
        }
        let condition =
            Condition { down: true, drained: false, reason: "Set in slurm.conf".into() };
        let mut given = NodeLine { condition, ..NodeLine::default() };
        keys::apply(DOWN_NODES_KEYS, &line.rest, &mut given, report)?;
        let positions: Vec<usize> = match self.resolve(&line.head.value, origin)? {
            None => (0..self.list.len()).collect(),
            Some(nodes) => {
                nodes.names().iter().filter_map(|n| Some(self.known.get(n)?.0)).collect()
            }
        };
        for position in positions {
            let node = &mut self.list[position];
            Condition { drained: node.drained, down: node.down, reason: node.reason } =
                given.condition.clone();
        }
        Ok(())
    }

    /// Reads a list of nodes and sets. `ALL` gives None. Where no node is configured any may join,
    /// so any name is good.
    pub fn resolve(&self, text: &str, origin: &Origin) -> Result<Option<Hostlist>, ConfigError> {
        let listed: Hostlist = text.parse().map_err(|cause| origin.error(cause))?;
        let mut names = BTreeSet::new();
        for name in listed.sorted().names() {
            match self.sets.get(name) {
                _ if values::is_among(name, "ALL") => return Ok(None),
                Some(members) => names.extend(members.iter().cloned()),
                None if self.known.contains_key(name) || self.list.is_empty() => {
                    names.insert(name.clone());
                }
                None => return Err(origin.error(format!("no NodeName line defines {name}"))),
            }
        }
        Ok(Some(Hostlist::from_iter(names).sorted()))
    }
}

fn load_hardware(name: &str, origin: &Origin) -> Result<Machine, ConfigError> {
    if let Some(machine) = skerry_topology::builtin(name) {
        return Ok(machine);
    }
    let beside = origin.file.parent().unwrap_or(Path::new("")).join(name);
    skerry_topology::load(&beside.to_string_lossy())
        .map_err(|cause| origin.error(format!("Hardware: {cause}")))
}

/// Beside `Hardware=`, `Gres=` can only give the GPUs their types.
fn rename_gpus(machine: &mut Machine, wanted: &[NodeGres]) -> Result<(), String> {
    let (listed, count) = (each_gpu(wanted)?, machine.gpus.len());
    if !wanted.is_empty() && listed.len() != count {
        return Err(format!("Gres has {} GPUs, but Hardware has {count}", listed.len()));
    }
    for (gpu, gres) in machine.gpus.iter_mut().zip(listed) {
        gpu.kind = gres.resource.kind.clone().or(gpu.kind.take());
    }
    Ok(())
}
