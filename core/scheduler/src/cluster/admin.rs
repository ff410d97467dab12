//! An administrator's changes to nodes.

use std::sync::Arc;

use skerry_model::{Caller, Contact, Hostlist, NodeAction, NodeUpdate, Outage, Refusal};
use skerry_model::{NodeRecord, RefusalCode, Timestamp, limits::MAX_NAME_BYTES};

use super::{Cluster, NodeIndex};
use crate::Scheduler;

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
        let takes_out = update.reboot.is_none()
            && matches!(
                update.action,
                Some(NodeAction::Drain | NodeAction::Down | NodeAction::Fail)
            );
        if update.resume_after.is_some() && !takes_out {
            let cause = "only a node that is being drained or set down can be resumed later";
            return Err(RefusalCode::InvalidArgument.because(cause));
        }
        if takes_out && reason.is_none() {
            return Err(
                RefusalCode::InvalidArgument.because("taking a node out of service needs a reason")
            );
        }
        let texts =
            [&reason, &update.comment, &update.extra, &update.instance_id, &update.instance_type];
        if texts.into_iter().flatten().any(|text| text.len() > MAX_NAME_BYTES) {
            let cause = format!("a reason or comment can have at most {MAX_NAME_BYTES} bytes");
            return Err(RefusalCode::TooLong.because(cause));
        }
        let outage = reason.map(|reason| Outage { reason, by: Some(caller.uid), at: self.now });
        if let Some(when) = update.reboot {
            return self.request_reboots(caller, &nodes, when, update.action, outage);
        }

        let mut outcome = Ok(());
        for index in nodes {
            let record = &self.cluster.node(index).record;
            let is_out = record.drained || record.down || record.reboot.is_some();
            let awaits_reboot = record.reboot.is_some_and(|reboot| reboot.due.is_none());
            if update.action == Some(NodeAction::CancelReboot) && !awaits_reboot {
                let cause = format!("{} waits for no reboot", record.name);
                outcome = Err(RefusalCode::InvalidNodeState.because(cause));
                continue;
            }
            if update.action == Some(NodeAction::Resume) && !is_out {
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
        let resume_at = update.resume_after.map(|wait| self.now.plus(wait));
        self.edit_record(index, |record| {
            update.action.into_iter().for_each(|action| set_state(record, action, resume_at));
            record.outage = outage.or(record.outage.take());
            assign(&mut record.comment, &update.comment);
            assign(&mut record.extra, &update.extra);
            assign(&mut record.instance_id, &update.instance_id);
            assign(&mut record.instance_type, &update.instance_type);
        });
        if update.action == Some(NodeAction::CancelReboot) {
            self.drain_if_faulty(index);
        }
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
}

/// An administrator's later word also decides what the node is after a reboot.
fn set_state(record: &mut NodeRecord, action: NodeAction, resume_at: Option<Timestamp>) {
    match action {
        NodeAction::Drain | NodeAction::Fail => {
            (record.drained, record.health.has_drained) = (true, false);
            (record.failing, record.resume_at) = (action == NodeAction::Fail, resume_at);
            if let Some(reboot) = &mut record.reboot {
                reboot.has_drained = false;
                reboot.next.take_if(|next| *next != NodeAction::Down);
            }
        }
        NodeAction::Down => {
            (record.down, record.unresponsive, record.resume_at) = (true, false, resume_at);
            record.reboot.iter_mut().for_each(|reboot| reboot.next = Some(NodeAction::Down));
        }
        NodeAction::Undrain => record.drained = false,
        NodeAction::Resume | NodeAction::Idle => {
            (record.drained, record.down, record.reboot) = (false, false, None);
        }
        NodeAction::CancelReboot => {
            record.drained &= !record.reboot.take().is_some_and(|reboot| reboot.has_drained);
        }
    }
}

/// Sets a field if the update names it.
pub fn assign<T: Clone>(field: &mut T, update: &Option<T>) {
    if let Some(value) = update {
        field.clone_from(value);
    }
}
