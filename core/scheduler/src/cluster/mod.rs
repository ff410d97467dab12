//! The nodes, partitions and licenses, and the commands that concern them.

mod admin;
mod agents;
mod build;
mod create;
mod delete;
mod description;
mod network;
mod node;
mod partitions;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use skerry_config::{Fabric, NodeConfig, Settings};
use skerry_model::{Contact, Job, JobId, JobState, LicenseView, NodeRecord, NodeShare, Outage};
use skerry_model::{Partition, Resources, Sharing, Timestamp, Uid, natural_order};
use skerry_topology::{Placer, Wiring};

use crate::{Change, StoredNode, StoredPartition};
pub use admin::assign;
pub use build::Build;
use description::Description;
pub use description::shortfall;
pub use network::{Group, Network, Spread, Tier};
pub use node::{Fleet, Node, Serving, Tenant, Usage};

/// A node's place in [`Cluster::nodes`].
pub type NodeIndex = usize;
pub type NodeSet = FixedBitSet;

/// Orders nodes lightest first, and then fullest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    pub weight: u32,
    pub free_gpus: u32,
    pub free_cores: u32,
    pub node: NodeIndex,
}

/// Those with at least so many GPUs free, in order. It does not read the others.
pub fn rooms_for(rooms: &BTreeSet<Room>, free_gpus: u32) -> impl Iterator<Item = &Room> {
    let from =
        move |weight, free_gpus| rooms.range(Room { weight, free_gpus, ..Room::default() }..);
    let heavier = move |weight: &u32| Some(from(weight.checked_add(1)?, 0).next()?.weight);
    let weights = std::iter::successors(rooms.first().map(|room| room.weight), heavier);
    weights
        .flat_map(move |weight| from(weight, free_gpus).take_while(move |it| it.weight == weight))
}

#[derive(Clone, Debug)]
pub struct PartitionNodes {
    pub partition: Partition,
    pub members: NodeSet,
}

#[derive(Default)]
pub struct Cluster {
    pub nodes: imbl::Vector<Arc<Node>>,
    by_name: BTreeMap<String, NodeIndex>,
    /// The nodes that take work and have a core free.
    pub with_room: BTreeSet<Room>,
    timeouts: BTreeSet<(Timestamp, NodeIndex)>,
    pub upkeep: upkeep::Upkeep,
    classes: BTreeMap<Arc<Wiring>, usize>,
    builds: build::Builds,
    pub placers: Vec<Placer>,
    /// `Placement=first-free`.
    pub first_free: bool,
    fabric: Fabric,
    /// Worked out when it is next needed, after any node is added or described anew.
    network: Option<Arc<Network>>,
    pub partitions: Arc<Vec<PartitionNodes>>,
    pub licenses: Arc<Vec<LicenseView>>,
    /// Grows whenever something comes free. What did not fit stays unfit until it does.
    pub supply_version: u64,
    /// Grows whenever a node, or a part of one, enters or leaves service.
    pub service_version: u64,
}

impl Tenant {
    pub fn of(job: &Job) -> Self {
        Self {
            user: job.owner.uid,
            keeps_others_out: job.spec.resources.sharing == Sharing::SameUser,
        }
    }
}

impl Cluster {
    /// Also gives the changes that drop stored partitions which slurm.conf has overtaken.
    pub fn new(
        settings: &Settings,
        nodes: Vec<StoredNode>,
        changed: Vec<StoredPartition>,
        now: Timestamp,
    ) -> (Self, Vec<Change>) {
        let mut stored: BTreeMap<_, _> =
            nodes.into_iter().map(|node| (node.record.name.clone(), node)).collect();
        let mut configs = settings.nodes.clone();
        if configs.is_empty() {
            let joined = stored.values().filter(|node| node.reported.is_some());
            configs.extend(joined.map(|node| NodeConfig::new(&node.record.name)));
        }
        configs.sort_by(|a, b| natural_order(&a.name, &b.name));

        let mut cluster = Self { fabric: settings.fabric.clone(), ..Self::default() };
        cluster.first_free = settings.policy.first_free;
        let timeout = settings.policy.node_timeout.map(|timeout| now.plus(timeout));
        for config in configs {
            let stored = stored.remove(&config.name);
            let node = cluster.add_node(config, stored, settings, now);
            cluster.edit(node, |node| node.timeout = timeout);
        }

        let (partitions, changes) = partitions::overlaid(&settings.partitions, changed);
        cluster.set_partitions(partitions);

        let licenses = settings.licenses.iter();
        let unused = licenses.map(|license| LicenseView {
            name: license.name.clone(),
            total: license.amount(),
            used: 0,
        });
        cluster.licenses = Arc::new(unused.collect());
        (cluster, changes)
    }

    fn add_node(
        &mut self,
        config: NodeConfig,
        stored: Option<StoredNode>,
        settings: &Settings,
        now: Timestamp,
    ) -> NodeIndex {
        let fresh = || (NodeRecord { name: config.name.clone(), ..NodeRecord::default() }, None);
        let (mut record, reported) =
            stored.map_or_else(fresh, |stored| (stored.record, stored.reported));
        if config.drained && !record.drained || config.down && !record.down {
            record.drained |= config.drained;
            record.down |= config.down;
            record.unresponsive &= !config.down;
            record.outage =
                Some(Outage { reason: config.reason.clone(), by: Some(Uid(0)), at: now });
        }
        record.health.has_drained &= !config.drained;
        let found = reported.filter(|_| !config.pretend);
        let Description { machine, is_discovered } =
            Description::of(&config, found.as_ref(), settings.agent.config_overrides);
        let index = self.nodes.len();
        self.network = None;
        self.upkeep.follow(index, upkeep::Plans::default(), upkeep::Plans::of(&record));
        self.by_name.insert(config.name.clone(), index);
        self.nodes.push_back(Arc::new(Node {
            serving: Arc::default(),
            config: Arc::new(config),
            machine,
            found,
            is_discovered,
            class: 0,
            build: Build::default(),
            record,
            contact: Contact::Never,
            timeout: None,
            load: None,
            usage: Usage::default(),
            completing: BTreeSet::new(),
            stale: BTreeSet::new(),
            last_busy: None,
        }));
        self.refresh(index);
        index
    }

    /// Works out anew what the node offers.
    pub fn refresh(&mut self, index: NodeIndex) {
        let serving = Serving::of(self.node(index));
        let (wiring, class) = self.class_of(serving.wiring);
        let serving = Arc::new(Serving { wiring, ..serving });
        if serving != self.node(index).serving {
            self.supply_version += 1;
            self.service_version += 1;
        }
        self.edit(index, |node| (node.serving, node.class) = (serving, class));
    }

    fn class_of(&mut self, wiring: Arc<Wiring>) -> (Arc<Wiring>, usize) {
        if let Some((known, &class)) = self.classes.get_key_value(&wiring) {
            return (known.clone(), class);
        }
        self.classes.insert(wiring.clone(), self.placers.len());
        let placer = if self.first_free { Placer::first_free } else { Placer::new };
        self.placers.push(placer(&wiring));
        (wiring, self.placers.len() - 1)
    }

    fn set_partitions(&mut self, partitions: Vec<Partition>) {
        let with_members = |partition: Partition| {
            let members = match &partition.nodes {
                Some(names) => {
                    self.set_of(names.names().iter().filter_map(|name| self.index_of(name)))
                }
                None => self.set_of(0..self.nodes.len()),
            };
            PartitionNodes { partition, members }
        };
        self.partitions = Arc::new(partitions.into_iter().map(with_members).collect());
    }

    pub fn network(&mut self) -> Arc<Network> {
        let known = self.network.take();
        let network = known.unwrap_or_else(|| Arc::new(Network::new(&self.fabric, self)));
        self.network.insert(network).clone()
    }

    pub fn set_of(&self, nodes: impl IntoIterator<Item = NodeIndex>) -> NodeSet {
        let mut set = NodeSet::with_capacity(self.nodes.len());
        set.extend(nodes);
        set
    }

    pub fn stored_nodes(&self) -> Vec<StoredNode> {
        self.nodes.iter().map(|node| node.stored()).collect()
    }

    /// Carries over what the agents have told the cluster that this one replaces.
    pub fn keep_contacts_of(&mut self, old: &Self, settings: &Settings) {
        for before in &old.nodes {
            let Some(index) = self.index_of(before.name()) else { continue };
            self.edit(index, |node| {
                (node.contact, node.load, node.last_busy) =
                    (before.contact, before.load, before.last_busy);
                node.stale.clone_from(&before.stale);
                if before.contact == Contact::Connected || settings.policy.node_timeout.is_none() {
                    node.timeout = None;
                }
            });
        }
    }

    pub fn index_of(&self, name: &str) -> Option<NodeIndex> {
        self.by_name.get(name).copied()
    }

    pub fn node(&self, index: NodeIndex) -> &Node {
        &self.nodes[index]
    }

    pub fn partition(&self, name: &str) -> Option<&PartitionNodes> {
        self.partitions.iter().find(|part| part.partition.name == name)
    }

    /// The one way to change a node, which keeps the indexes true.
    pub fn edit(&mut self, index: NodeIndex, change: impl FnOnce(&mut Node)) {
        let room = |node: &Node| {
            let (free_gpus, free_cores) =
                (node.free_gpus(&node.usage).len(), node.free_core_count(&node.usage));
            let room = Room { weight: node.config.weight, free_gpus, free_cores, node: index };
            (node.takes_work() && free_cores > 0).then_some(room)
        };
        let node = Arc::make_mut(&mut self.nodes[index]);
        let (room_before, timeout_before, served_before) =
            (room(node), node.timeout, node.is_in_service());
        let (machine_before, config_before, serving_before) =
            (node.machine.clone(), node.config.clone(), node.serving.clone());
        let plans_before = upkeep::Plans::of(&node.record);
        change(node);
        self.upkeep.follow(index, plans_before, upkeep::Plans::of(&node.record));
        let has_same_machine = Arc::ptr_eq(&machine_before, &node.machine);
        self.network.take_if(|_| !has_same_machine);
        if !(has_same_machine
            && Arc::ptr_eq(&config_before, &node.config)
            && Arc::ptr_eq(&serving_before, &node.serving))
        {
            node.build = self.builds.of(node);
        }
        let room_now = room(node);
        if room_now != room_before {
            room_before.map(|room| self.with_room.remove(&room));
            self.with_room.extend(room_now);
            self.supply_version += u64::from(room_now > room_before);
        }
        if node.timeout != timeout_before {
            timeout_before.map(|at| self.timeouts.remove(&(at, index)));
            self.timeouts.extend(node.timeout.map(|at| (at, index)));
        }
        self.service_version +=
            u64::from(node.is_in_service() != served_before || !has_same_machine);
    }

    pub fn occupy(&mut self, node: NodeIndex, job: &Job, share: &NodeShare) {
        self.edit(node, |node| {
            let lent = node.usage.cores.intersection(&share.cores);
            node.usage.lent.extend(Some(lent).filter(|lent| !lent.is_empty()));
            node.usage.add(job.id, Tenant::of(job), share);
            if job.state == JobState::Completing {
                node.completing.insert(job.id);
            }
        });
    }

    pub fn vacate(&mut self, node: NodeIndex, job: JobId, share: &NodeShare, now: Timestamp) {
        self.edit(node, |node| {
            node.usage.remove(job, share);
            node.completing.remove(&job);
            node.last_busy = Some(now);
        });
    }

    pub fn take_licenses(&mut self, resources: &Resources) {
        self.adjust_licenses(resources, u32::saturating_add);
    }

    pub fn return_licenses(&mut self, resources: &Resources) {
        self.adjust_licenses(resources, u32::saturating_sub);
        self.supply_version += u64::from(!resources.licenses.is_empty());
    }

    fn adjust_licenses(&mut self, resources: &Resources, adjust: fn(u32, u32) -> u32) {
        for wanted in &resources.licenses {
            let mut pools = Arc::make_mut(&mut self.licenses).iter_mut();
            if let Some(pool) = pools.find(|pool| pool.name == wanted.name) {
                pool.used = adjust(pool.used, wanted.amount());
            }
        }
    }

    pub fn has_licenses_for(&self, resources: &Resources) -> bool {
        self.licenses.iter().all(|pool| {
            let wanted = resources.licenses.iter().filter(|license| license.name == pool.name);
            let wanted: u64 = wanted.map(|license| u64::from(license.amount())).sum();
            wanted <= u64::from(pool.total.saturating_sub(pool.used))
        })
    }

    pub fn next_timeout(&self) -> Option<Timestamp> {
        self.timeouts.first().map(|(at, _)| *at)
    }

    pub fn pop_overdue(&mut self, now: Timestamp) -> Option<NodeIndex> {
        let &(_, node) = self.timeouts.first().filter(|(at, _)| *at <= now)?;
        self.edit(node, |node| node.timeout = None);
        Some(node)
    }
}
