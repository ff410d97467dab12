//! Adding nodes ahead of their agents, so that jobs can queue for them.

use std::sync::Arc;

use skerry_model::{Hostlist, NodeRecord, Refusal, RefusalCode};
use skerry_topology::Machine;

use crate::{Change, Scheduler, StoredNode};

const MAX_NODES: usize = 65_536;

impl Scheduler {
    /// Creates all of them or none. Each is taken for `machine` until its agent describes it.
    pub fn create_nodes(&mut self, names: &Hostlist, machine: Machine) -> Result<(), Refusal> {
        let full = |cause: &str| Err(RefusalCode::NodeTableFull.because(cause));
        if !self.settings.nodes.is_empty() {
            return full("slurm.conf lists the nodes: add a line, and run `scontrol reconfigure`");
        }
        if self.cluster.nodes.len() + names.len() > MAX_NODES {
            return full(&format!("at most {MAX_NODES} nodes can be created"));
        }
        machine.validate().map_err(|problem| RefusalCode::InvalidArgument.because(problem))?;
        let names = names.clone().sorted();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        for name in names.names() {
            let cause = match self.cluster.index_of(name) {
                Some(_) => "exists already",
                None if name.starts_with('.') || !name.chars().all(is_allowed) => "is no host name",
                None => continue,
            };
            return Err(RefusalCode::InvalidNodeName.because(format!("{name} {cause}")));
        }
        let (mut nodes, machine) = (self.cluster.stored_nodes(), Arc::new(machine));
        for name in names.names() {
            let record = NodeRecord { name: name.clone(), ..NodeRecord::default() };
            let node = StoredNode { record, reported: Some(machine.clone()) };
            self.changes.push(Change::Node(Box::new(node.clone())));
            nodes.push(node);
        }
        self.rebuild(self.settings.clone(), nodes, self.stored_partitions());
        Ok(())
    }
}
