//! An administrator's changes to nodes and partitions.

use std::sync::Arc;

use skerry_model::{
    Caller, Contact, Hostlist, NodeAction, NodeUpdate, Outage, Partition, PartitionUpdate, Refusal,
};
use skerry_model::{RefusalCode, limits::MAX_NAME_BYTES, with_suggestion};

use super::{Cluster, NodeIndex};
use crate::{Change, Scheduler, StoredPartition};

impl Cluster {
    /// Refuses a list with a name that is no node's.
    pub fn indexes_of(&self, names: &Hostlist) -> Result<Vec<NodeIndex>, Refusal> {
        let unknown =
            |name| RefusalCode::InvalidNodeName.because(format!("the cluster has no node {name}"));
        names.names().iter().map(|name| self.index_of(name).ok_or_else(|| unknown(name))).collect()
    }
}

impl Scheduler {
    /// A node that cannot be resumed is reported, and the others are changed all the same.
    pub fn update_nodes(&mut self, caller: Caller, update: &NodeUpdate) -> Result<(), Refusal> {
        let nodes = self.cluster.indexes_of(&update.nodes)?;
        let reason = update.reason.clone().filter(|reason| !reason.is_empty());
        if matches!(update.action, Some(NodeAction::Drain | NodeAction::Down)) && reason.is_none() {
            return Err(
                RefusalCode::InvalidArgument.because("taking a node out of service needs a reason")
            );
        }
        if reason.iter().chain(&update.comment).any(|text| text.len() > MAX_NAME_BYTES) {
            let cause = format!("a reason or comment can have at most {MAX_NAME_BYTES} bytes");
            return Err(RefusalCode::TooLong.because(cause));
        }
        let outage = reason.map(|reason| Outage { reason, by: Some(caller.uid), at: self.now });

        let mut outcome = Ok(());
        for index in nodes {
            let record = &self.cluster.node(index).record;
            if update.action == Some(NodeAction::Resume) && !record.drained && !record.down {
                let cause = format!("{} is neither drained nor down", record.name);
                outcome = Err(RefusalCode::InvalidNodeState.because(cause));
                continue;
            }
            if matches!(
                update.action,
                Some(NodeAction::Undrain | NodeAction::Resume | NodeAction::Idle)
            ) {
                if let Err(refusal) = self.check_is_whole(index) {
                    outcome = Err(refusal);
                    continue;
                }
                self.overrule_drain(index, caller.uid);
            }
            self.update_node(index, update, outage.clone());
        }
        if update.features.is_some() || update.weight.is_some() {
            self.reconsider_all();
        }
        outcome
    }

    fn update_node(&mut self, index: NodeIndex, update: &NodeUpdate, outage: Option<Outage>) {
        self.edit_record(index, |record| {
            match update.action {
                Some(NodeAction::Drain) => {
                    (record.drained, record.health.has_drained) = (true, false)
                }
                Some(NodeAction::Down) => (record.down, record.unresponsive) = (true, false),
                Some(NodeAction::Undrain) => record.drained = false,
                Some(NodeAction::Resume | NodeAction::Idle) => {
                    (record.drained, record.down) = (false, false)
                }
                None => {}
            }
            record.outage = outage.or(record.outage.take());
            assign(&mut record.comment, &update.comment);
        });
        let timeout = self.settings.policy.node_timeout.map(|timeout| self.now.plus(timeout));
        self.cluster.edit(index, |node| {
            let config = Arc::make_mut(&mut node.config);
            assign(&mut config.features, &update.features);
            assign(&mut config.weight, &update.weight);
            // A node that is resumed without its agent goes down again in time.
            if node.contact != Contact::Connected {
                node.timeout = node.timeout.or(timeout);
            }
        });
        self.cluster.refresh(index);
        if update.action == Some(NodeAction::Down) {
            self.evict(index, "was set down");
        }
    }

    pub fn update_partition(&mut self, update: &PartitionUpdate) -> Result<(), Refusal> {
        let mut partitions: Vec<Partition> =
            self.cluster.partitions.iter().map(|part| part.partition.clone()).collect();
        let Some(partition) = partitions.iter_mut().find(|partition| partition.name == update.name)
        else {
            return Err(self.cluster.unknown_partition(&update.name));
        };
        if let Some(nodes) = &update.nodes {
            self.cluster.indexes_of(nodes)?;
            partition.nodes = Some(nodes.clone().sorted());
        }
        assign(&mut partition.state, &update.state);
        assign(&mut partition.is_default, &update.is_default);
        assign(&mut partition.hidden, &update.hidden);
        assign(&mut partition.root_only, &update.root_only);
        assign(&mut partition.max_time, &update.max_time);
        assign(&mut partition.default_time, &update.default_time.map(Some));
        assign(&mut partition.min_nodes, &update.min_nodes);
        assign(&mut partition.max_nodes, &update.max_nodes);
        assign(&mut partition.priority_tier, &update.priority_tier);
        assign(&mut partition.preempt_mode, &update.preempt_mode.map(Some));
        assign(&mut partition.grace_time, &update.grace_time);
        assign(&mut partition.needs_reservation, &update.needs_reservation);
        assign(&mut partition.job_factor, &update.job_factor);
        assign(&mut partition.billing_weights, &update.billing_weights);
        assign(&mut partition.default_memory, &update.default_memory);
        assign(&mut partition.allow_groups, &update.allow_groups);
        assign(&mut partition.admitted_accounts.allow, &update.allow_accounts);
        assign(&mut partition.admitted_accounts.deny, &update.deny_accounts);
        assign(&mut partition.admitted_qos.allow, &update.allow_qos);
        assign(&mut partition.admitted_qos.deny, &update.deny_qos);
        if let Some(qos) = update.qos.as_deref().map(str::to_lowercase) {
            if !qos.is_empty() && self.accounts.qos(&qos).is_none() {
                return Err(RefusalCode::InvalidQos.because(format!("there is no QOS {qos}")));
            }
            partition.qos = Some(qos).filter(|qos| !qos.is_empty());
        }
        if update.is_default == Some(true) {
            partitions.iter_mut().for_each(|other| other.is_default = other.name == update.name);
        }

        let before = self.cluster.partitions.iter().zip(&self.settings.partitions);
        for (current, (_, configured)) in
            partitions.iter().zip(before).filter(|(now, (was, _))| **now != was.partition)
        {
            let stored =
                StoredPartition { current: current.clone(), configured: configured.clone() };
            self.changes.push(Change::Partition(Box::new(stored)));
        }
        self.cluster.set_partitions(partitions);
        self.follow_limits();
        self.reconsider_all();
        Ok(())
    }
}

impl Cluster {
    pub fn unknown_partition(&self, name: &str) -> Refusal {
        let visible = self
            .partitions
            .iter()
            .map(|part| &part.partition)
            .filter(|partition| !partition.hidden);
        let names: Vec<&str> = visible.map(|partition| partition.name.as_str()).collect();
        let cause = format!("there is no partition {name}, only: {}", names.join(", "));
        RefusalCode::InvalidPartition.because(with_suggestion(cause, name, names))
    }
}

/// Sets a field if the update names it.
pub fn assign<T: Clone>(field: &mut T, update: &Option<T>) {
    if let Some(value) = update {
        field.clone_from(value);
    }
}
