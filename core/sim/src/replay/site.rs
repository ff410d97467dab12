//! The cluster that a trace is replayed on.

use std::collections::BTreeMap;

use serde::Serialize;
use skerry_config::{NodeConfig, Settings};
use skerry_model::{Accounts, Hostlist, Partition};
use skerry_topology::Machine;

#[derive(Clone, Debug, Default)]
pub struct Site {
    pub settings: Settings,
    /// What the nodes' agents would find, where that is more than the settings tell.
    pub machines: BTreeMap<String, Machine>,
    /// The trace's users and accounts join these, with one share each.
    pub accounts: Accounts,
    /// Lets a job that gives no count of nodes take its GPUs from any number of them.
    pub scatter: bool,
}

/// What the nodes in service have together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Capacity {
    pub nodes: u64,
    pub cpus: u64,
    pub gpus: u64,
}

impl Site {
    /// No program runs in virtual time, and every job is charged to its user's account.
    pub(crate) fn virtual_settings(&self) -> Settings {
        let mut settings = Settings { hooks: Default::default(), ..self.settings.clone() };
        settings.policy.names_accounting = true;
        settings
    }

    pub(crate) fn machine<'a>(&'a self, node: &'a NodeConfig) -> Option<&'a Machine> {
        self.machines.get(&node.name).or(node.machine.as_deref())
    }

    /// The nodes that would describe themselves, and so cannot be simulated.
    pub fn undescribed_nodes(&self) -> Hostlist {
        let unknown = self.settings.nodes.iter().filter(|node| self.machine(node).is_none());
        unknown.map(|node| node.name.as_str()).collect()
    }

    /// The most GPUs that any node of the partition has.
    pub(crate) fn gpus_per_node(&self, partition: Option<&Partition>) -> u32 {
        let members = partition.and_then(|partition| partition.nodes.as_ref());
        let is_member =
            |node: &&NodeConfig| members.is_none_or(|it| it.names().contains(&node.name));
        let machines = self.settings.nodes.iter().filter(is_member).flat_map(|it| self.machine(it));
        machines.map(|machine| machine.all_gpus().len()).max().unwrap_or(0)
    }
}
