//! Deleting nodes that have described themselves.

use skerry_model::{Hostlist, NodeRecord, Refusal, RefusalCode};

use crate::{Change, Scheduler, StoredNode};

impl Scheduler {
    /// Deletes all of them or none. A node whose agent registers again starts afresh.
    pub fn delete_nodes(&mut self, names: &Hostlist) -> Result<(), Refusal> {
        let indexes = self.cluster.indexes_of(names)?;
        if !self.settings.nodes.is_empty() {
            return Err(RefusalCode::InvalidNodeState.because(format!(
                "slurm.conf lists {names}: take that out, and run `scontrol reconfigure`"
            )));
        }
        if let Some(&busy) = indexes.iter().find(|&&index| !self.tenants(index).is_empty()) {
            let name = self.cluster.node(busy).name();
            return Err(RefusalCode::NodesBusy.because(format!("{name} still has jobs")));
        }
        let mut nodes = self.cluster.stored_nodes();
        for index in indexes {
            // With nothing reported, it is no node of the cluster.
            let name = self.cluster.node(index).name().into();
            let record = NodeRecord { name, ..NodeRecord::default() };
            nodes[index] = StoredNode { record, reported: None };
            self.changes.push(Change::Node(Box::new(nodes[index].clone())));
        }
        self.rebuild(self.settings.clone(), nodes, self.stored_partitions());
        Ok(())
    }
}
