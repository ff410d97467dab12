//! Nodes as they are stored, and the cluster as listings show it.

use crate::parse::words;
use crate::{
    GpuGrant, GpuSet, GresRequest, Megabytes, NodeHealth, Partition, Text, Timestamp, Uid,
};

/// Why a node is out of service, and who took it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub reason: Text,
    /// None if the controller did it by itself.
    pub by: Option<Uid>,
    pub at: Timestamp,
}

/// A reboot that an administrator has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reboot {
    /// The state to take afterwards.
    pub next: Option<crate::NodeAction>,
    /// The node is drained only for this.
    pub has_drained: bool,
    /// When the node must be back. None until the reboot is issued.
    pub due: Option<Timestamp>,
}

/// The part of a node's state that outlasts the controller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeRecord {
    pub name: String,
    pub drained: bool,
    pub down: bool,
    /// It is down only because its agent stayed away.
    pub unresponsive: bool,
    pub outage: Option<Outage>,
    pub comment: Text,
    pub extra: Text,
    pub instance_id: Text,
    pub instance_type: Text,
    /// It was drained with `State=FAIL`.
    pub failing: bool,
    /// When it returns to service by itself.
    pub resume_at: Option<Timestamp>,
    pub reboot: Option<Reboot>,
    /// Changes whenever the node may have forgotten what it launched: at a reboot, or with a new spool.
    pub incarnation: Option<u64>,
    pub health: NodeHealth,
}

words! {
    /// Whether the node's agent is connected.
    Contact, "a kind of contact" {
        /// Not since this controller started.
        Never = "never",
        Connected = "connected",
        Lost = "lost",
    }
}

/// What an agent's heartbeat tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeLoad {
    /// The one-minute load average, in hundredths.
    pub load: u32,
    pub free_memory: Megabytes,
    pub booted: Timestamp,
    pub agent_started: Timestamp,
    /// By the node's clock.
    pub sent: Timestamp,
    /// By the controller's.
    pub received: Timestamp,
    /// None if the node confines all that it is configured to.
    pub unconfined: Option<Unconfined>,
}

/// What an agent is configured to hold jobs to, and cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unconfined {
    /// They are not frozen and killed through a cgroup.
    pub processes: bool,
    pub cores: bool,
    pub memory: bool,
    pub swap: bool,
    pub devices: bool,
}

impl Unconfined {
    pub fn names(self) -> Vec<&'static str> {
        let all = [
            (self.processes, "processes"),
            (self.cores, "cores"),
            (self.memory, "memory"),
            (self.swap, "swap"),
            (self.devices, "devices"),
        ];
        all.into_iter().filter_map(|(is_free, name)| is_free.then_some(name)).collect()
    }
}

impl NodeLoad {
    /// By how many milliseconds the node's clock is ahead, less the time that the news took.
    pub fn clock_ahead(&self) -> i64 {
        self.sent.0.saturating_sub(self.received.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeView {
    pub record: NodeRecord,
    pub contact: Contact,
    pub address: String,
    pub hostname: String,
    pub port: u16,
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
    pub memory: Megabytes,
    pub tmp_disk: Megabytes,
    pub weight: u32,
    pub features: Vec<String>,
    /// Its GPUs, by model.
    pub gpus: Vec<GpuGrant>,
    /// Its other generic resources.
    pub gres: Vec<GresRequest>,
    /// The hardware is a description, and not what the machine has.
    pub pretend: bool,
    pub partitions: Vec<String>,
    pub allocated_cpus: u32,
    pub allocated_memory: Megabytes,
    pub allocated_gpus: GpuSet,
    /// In the order of `gres`.
    pub allocated_gres: Vec<u64>,
    /// Processes of a job that has ended may still be there.
    pub completing: bool,
    /// Every job that holds a part of it is completing.
    pub only_completing: bool,
    /// The active reservation that it is in, or else empty.
    pub reservation: String,
    /// It is in an active reservation for maintenance.
    pub maintenance: bool,
    /// Since when the oldest of the jobs that it is being kept for has waited.
    pub awaited_since: Option<Timestamp>,
    pub last_busy: Option<Timestamp>,
    pub load: Option<NodeLoad>,
}

impl NodeView {
    /// Why it is out of service or, failing that, why some of its parts are.
    pub fn reason(&self) -> Option<Outage> {
        self.record.outage.clone().or_else(|| Outage::for_causes(&self.record.health.withheld))
    }

    pub fn cpus(&self) -> u32 {
        self.sockets.saturating_mul(self.cores_per_socket).saturating_mul(self.threads_per_core)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LicenseView {
    pub name: String,
    pub total: u32,
    pub used: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterView {
    pub name: String,
    /// In natural order.
    pub nodes: Vec<NodeView>,
    /// In the order of slurm.conf, each with its nodes spelled out.
    pub partitions: Vec<Partition>,
    pub licenses: Vec<LicenseView>,
    /// In the order of creation.
    pub reservations: Vec<crate::Reservation>,
}
