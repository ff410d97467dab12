//! One node: what it has, what is in use, and whether it can take work.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skerry_config::NodeConfig;
use skerry_model::{AttemptId, Contact, CoreSet, GpuSet, JobId, Megabytes, NodeLoad, NodeRecord};
use skerry_model::{NodeShare, NodeView, Timestamp, Uid};
use skerry_topology::{Machine, Wiring};

use crate::StoredNode;

/// What is in use on a node, now or at some planned time.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub cores: CoreSet,
    /// Cores that a suspended job has lent, and that so have one more owner for each set.
    pub lent: Vec<CoreSet>,
    pub gpus: GpuSet,
    pub memory: Megabytes,
    /// By name and kind.
    pub gres: BTreeMap<(String, Option<String>), u64>,
    pub tenants: BTreeMap<JobId, Tenant>,
    /// Whether withheld parts count as free, which only the question "could it ever fit?" assumes.
    pub fleet: Fleet,
}

/// The hardware that a question about idle nodes is asked of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fleet {
    /// The nodes in service, less their withheld parts.
    #[default]
    InService,
    /// Every node with all its parts, as it will be once repaired.
    AsBuilt,
}

impl Fleet {
    pub fn includes(self, node: &Node) -> bool {
        self == Self::AsBuilt || node.is_in_service()
    }

    pub fn idle_usage(self) -> Usage {
        Usage { fleet: self, ..Usage::default() }
    }
}

/// What a node offers to jobs: its machine, less what is withheld.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Serving {
    pub gpus: GpuSet,
    pub withheld_cores: CoreSet,
    pub withheld_memory: Megabytes,
    /// One copy for all of its class.
    pub wiring: Arc<Wiring>,
    pub features: Vec<String>,
}

impl Serving {
    pub fn of(node: &Node) -> Self {
        let (config, machine, health) = (&node.config, &node.machine, &node.record.health);
        // Sizes and types that are only written down imply nothing, as in Slurm.
        let is_detailed = node.is_discovered || config.wired_by_file;
        let implied = machine.features().into_iter();
        let implied = implied.filter(|feature| is_detailed && !config.features.contains(feature));
        Self {
            gpus: machine.all_gpus().difference(health.gpus()),
            withheld_cores: health.cores(),
            withheld_memory: health.memory(),
            wiring: machine.wiring.without(health.dead_links(), &health.nics()).into(),
            features: config.features.iter().cloned().chain(implied).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tenant {
    pub user: Uid,
    /// It shares the node with its own user's jobs only.
    pub keeps_others_out: bool,
}

impl Usage {
    pub fn add(&mut self, job: JobId, tenant: Tenant, share: &NodeShare) {
        self.tenants.insert(job, tenant);
        self.cores = self.cores.union(&share.cores);
        self.gpus = self.gpus.union(share.gpu_set());
        self.memory = self.memory.plus(share.memory);
        for gres in &share.gres {
            let used = self.gres.entry((gres.name.clone(), gres.kind.clone())).or_default();
            *used = used.saturating_add(gres.amount());
        }
    }

    pub fn remove(&mut self, job: JobId, share: &NodeShare) {
        self.tenants.remove(&job);
        self.give_up_cores(&share.cores);
        self.gpus = self.gpus.difference(share.gpu_set());
        self.memory = self.memory.minus(share.memory);
        for gres in &share.gres {
            if let Some(used) = self.gres.get_mut(&(gres.name.clone(), gres.kind.clone())) {
                *used = used.saturating_sub(gres.amount());
            }
        }
    }

    /// Takes one owner from each of the cores, which frees those that have no other.
    pub fn give_up_cores(&mut self, cores: &CoreSet) {
        let mut freed = Cow::Borrowed(cores);
        self.lent.retain_mut(|lent| {
            let rest = lent.difference(&freed);
            freed = Cow::Owned(freed.difference(lent));
            *lent = rest;
            !lent.is_empty()
        });
        self.cores = self.cores.difference(&freed);
    }

    /// Grows to hold `other` as well, which is the same node at another time.
    pub fn cover(&mut self, other: &Self) {
        self.tenants.extend(&other.tenants);
        self.cores = self.cores.union(&other.cores);
        self.gpus = self.gpus.union(other.gpus);
        self.memory = self.memory.max(other.memory);
        for (key, &amount) in &other.gres {
            let used = self.gres.entry(key.clone()).or_default();
            *used = amount.max(*used);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.tenants.is_empty()
            && self.gpus.is_empty()
            && self.cores.is_empty()
            && self.memory == Megabytes(0)
            && self.gres.values().all(|&used| used == 0)
    }

    pub fn gres_used(&self, name: &str, kind: &Option<String>) -> u64 {
        self.gres.get(&(name.into(), kind.clone())).copied().unwrap_or(0)
    }

    /// Whether `--exclusive=user`, the newcomer's or a tenant's, lets it in.
    pub fn admits(&self, newcomer: Tenant) -> bool {
        let minds = |tenant: &Tenant| tenant.keeps_others_out || newcomer.keeps_others_out;
        self.tenants.values().all(|tenant| tenant.user == newcomer.user || !minds(tenant))
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub config: Arc<NodeConfig>,
    /// Has no CPUs until a node that describes itself has done so.
    pub machine: Arc<Machine>,
    /// What its agent last reported, unless the node is pretend.
    pub found: Option<Arc<Machine>>,
    /// The parts of `machine` are those of `found`.
    pub is_discovered: bool,
    pub serving: Arc<Serving>,
    /// Which placer serves [`Self::wiring`].
    pub class: usize,
    pub build: super::Build,
    pub record: NodeRecord,
    pub contact: Contact,
    /// When it goes down unless its agent is back.
    pub timeout: Option<Timestamp>,
    pub load: Option<NodeLoad>,
    pub usage: Usage,
    /// Tenants that have been told to stop.
    pub completing: BTreeSet<JobId>,
    /// Attempts that it still runs although they were given up for lost.
    pub stale: BTreeSet<AttemptId>,
    pub last_busy: Option<Timestamp>,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn is_described(&self) -> bool {
        self.machine.cores() > 0
    }

    pub fn is_in_service(&self) -> bool {
        self.contact == Contact::Connected && !self.record.drained && !self.record.down
    }

    /// Nobody knows what a stale attempt holds, so nothing starts beside one.
    pub fn takes_work(&self) -> bool {
        self.is_in_service() && self.stale.is_empty()
    }

    pub fn free_cores(&self, usage: &Usage) -> CoreSet {
        let unused = CoreSet::first_n(self.machine.cores()).difference(&usage.cores);
        match self.withholds_cores(usage.fleet) {
            true => unused.difference(&self.serving.withheld_cores),
            false => unused,
        }
    }

    pub fn free_core_count(&self, usage: &Usage) -> u32 {
        match self.withholds_cores(usage.fleet) {
            true => self.free_cores(usage).len(),
            false => self.machine.cores().saturating_sub(usage.cores.len()),
        }
    }

    fn withholds_cores(&self, fleet: Fleet) -> bool {
        fleet == Fleet::InService && !self.serving.withheld_cores.is_empty()
    }

    /// What jobs may have together.
    pub fn memory(&self, fleet: Fleet) -> Megabytes {
        match fleet {
            Fleet::InService => self.machine.memory.minus(self.serving.withheld_memory),
            Fleet::AsBuilt => self.machine.memory,
        }
    }

    /// Whether it has the share's cores and GPUs, and withholds none of them.
    pub fn offers(&self, share: &NodeShare) -> bool {
        share.cores.last() < Some(self.machine.cores())
            && share.cores.intersection(&self.serving.withheld_cores).is_empty()
            && share.gpu_set().difference(self.usable_gpus()).is_empty()
    }

    /// Whether unkillable processes of the attempt are known to be here.
    pub fn has_remnant(&self, attempt: AttemptId) -> bool {
        self.record.health.remnants().any(|remnant| remnant.attempt == attempt)
    }

    pub fn free_gpus(&self, usage: &Usage) -> GpuSet {
        let offered = match usage.fleet {
            Fleet::InService => self.usable_gpus(),
            Fleet::AsBuilt => self.machine.all_gpus(),
        };
        offered.difference(usage.gpus)
    }

    /// Those that are not withheld.
    pub fn usable_gpus(&self) -> GpuSet {
        self.serving.gpus
    }

    /// The machine's, without dead links and withheld NICs.
    pub fn wiring(&self) -> &Wiring {
        &self.serving.wiring
    }

    /// The configured ones, and those that its hardware implies.
    pub fn features(&self) -> &[String] {
        &self.serving.features
    }

    /// Every GPU if no kind is named.
    pub fn gpus_of_kind(&self, kind: Option<&str>) -> GpuSet {
        let Some(wanted) = kind else { return self.machine.all_gpus() };
        let matching =
            |actual: Option<&str>| actual.is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        let gpus = (0..).zip(&self.machine.gpus);
        gpus.filter(|(_, gpu)| matching(gpu.kind.as_deref())).map(|(index, _)| index).collect()
    }

    pub fn stored(&self) -> StoredNode {
        StoredNode { record: self.record.clone(), reported: self.found.clone() }
    }

    pub fn view(&self, partitions: Vec<String>) -> NodeView {
        let Self { config, machine, usage, .. } = self;
        NodeView {
            record: self.record.clone(),
            contact: self.contact,
            address: config.address.clone(),
            hostname: config.hostname.clone(),
            port: config.port,
            sockets: machine.sockets,
            cores_per_socket: machine.cores_per_socket,
            threads_per_core: machine.threads_per_core,
            memory: machine.memory,
            tmp_disk: config.tmp_disk,
            weight: config.weight,
            features: self.features().to_vec(),
            gpus: machine.gpus_by_kind(),
            gres: config.gres.clone(),
            pretend: config.pretend,
            partitions,
            allocated_cpus: usage.cores.len().saturating_mul(machine.threads_per_core),
            allocated_memory: usage.memory,
            allocated_gpus: usage.gpus,
            allocated_gres: config
                .gres
                .iter()
                .map(|gres| usage.gres_used(&gres.name, &gres.kind))
                .collect(),
            completing: !self.completing.is_empty() || !self.stale.is_empty(),
            only_completing: (1..=self.completing.len()).contains(&usage.tenants.len()),
            reservation: String::new(),
            maintenance: false,
            awaited_since: None,
            last_busy: self.last_busy,
            load: self.load,
        }
    }
}
