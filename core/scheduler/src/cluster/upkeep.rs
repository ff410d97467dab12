//! What is planned for a node: a reboot once it is idle, or its return to service at a set time.

use std::collections::BTreeSet;

use skerry_model::{Caller, Contact, NodeAction, NodeRecord, NodeUpdate, Outage, Reboot};
use skerry_model::{RebootWhen, Refusal, RefusalCode, Timestamp, Uid};

use super::NodeIndex;
use crate::{Effect, Scheduler};

/// The part of a node's record that [`Upkeep`] indexes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Plans {
    alarm: Option<Timestamp>,
    awaits_reboot: bool,
}

impl Plans {
    pub fn of(record: &NodeRecord) -> Self {
        let due = record.reboot.map(|reboot| reboot.due);
        let alarm = due.flatten().into_iter().chain(record.resume_at).min();
        Self { alarm, awaits_reboot: due == Some(None) }
    }
}

#[derive(Default)]
pub struct Upkeep {
    alarms: BTreeSet<(Timestamp, NodeIndex)>,
    awaiting_reboot: BTreeSet<NodeIndex>,
}

impl Upkeep {
    pub fn follow(&mut self, node: NodeIndex, before: Plans, now: Plans) {
        if before != now {
            before.alarm.map(|at| self.alarms.remove(&(at, node)));
            self.alarms.extend(now.alarm.map(|at| (at, node)));
            crate::jobs::set_member(&mut self.awaiting_reboot, node, now.awaits_reboot);
        }
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.first().map(|(at, _)| *at)
    }
}

fn add_to_reason(record: &mut NodeRecord, words: &str) {
    if let Some(outage) = &mut record.outage {
        outage.reason = [outage.reason.as_bytes(), b" : ", words.as_bytes()].concat().into();
    }
}

impl Scheduler {
    /// A node that is to reboot already is passed over.
    pub(super) fn request_reboots(
        &mut self,
        caller: Caller,
        nodes: &[NodeIndex],
        when: RebootWhen,
        next: Option<NodeAction>,
        outage: Option<Outage>,
    ) -> Result<(), Refusal> {
        if self.settings.hooks.reboot_program.is_none() {
            return Err(RefusalCode::NotSupported.because("slurm.conf has no RebootProgram"));
        }
        if !matches!(next, None | Some(NodeAction::Down | NodeAction::Resume)) {
            let cause = "after a reboot a node can be down or resumed";
            return Err(RefusalCode::InvalidNodeState.because(cause));
        }
        let is_urgent = when == RebootWhen::Asap;
        let reason = if is_urgent { "Reboot ASAP" } else { "reboot requested" };
        let usual = Outage { reason: reason.into(), by: Some(caller.uid), at: self.now };
        for &index in nodes {
            self.edit_record(index, |record| {
                if record.reboot.is_some() {
                    return;
                }
                let has_drained = is_urgent && (!record.drained || record.health.has_drained);
                record.drained |= is_urgent;
                record.health.has_drained &= !is_urgent;
                let next = next.or(has_drained.then_some(NodeAction::Undrain));
                record.reboot = Some(Reboot { next, has_drained, due: None });
                record.outage = outage.clone().or(record.outage.take()).or(Some(usual.clone()));
            });
        }
        Ok(())
    }

    /// It comes before the pass, so that a node which has just come free is not given more work.
    pub(crate) fn issue_reboots(&mut self) {
        let Some(program) = &self.settings.hooks.reboot_program else { return };
        let is_idle = |index: &NodeIndex| {
            let node = self.cluster.node(*index);
            node.contact == Contact::Connected && node.usage.tenants.is_empty()
        };
        let awaiting = self.cluster.upkeep.awaiting_reboot.iter().copied();
        let (idle, program) = (Vec::from_iter(awaiting.filter(is_idle)), program.clone());
        let due = self.now.plus(self.settings.policy.reboot_timeout);
        for index in idle {
            self.edit_record(index, |record| {
                (record.down, record.unresponsive) = (true, false);
                record.reboot.iter_mut().for_each(|reboot| reboot.due = Some(due));
                add_to_reason(record, "reboot issued");
            });
            let node = self.cluster.node(index).name().into();
            self.effects.push(Effect::Reboot { node, program: program.clone() });
        }
    }

    /// The node has come back as a new incarnation.
    pub(super) fn finish_reboot(&mut self, index: NodeIndex) {
        let issued = self.cluster.node(index).record.reboot.filter(|reboot| reboot.due.is_some());
        let Some(Reboot { next, has_drained, .. }) = issued else { return };
        self.edit_record(index, |record| {
            record.reboot = None;
            record.down = next == Some(NodeAction::Down);
            record.drained &= !has_drained && next != Some(NodeAction::Resume);
            add_to_reason(record, "reboot complete");
        });
        self.drain_if_faulty(index);
    }

    pub(crate) fn ring_node_alarms(&mut self) {
        let now = self.now;
        while let Some(&(_, index)) = self.cluster.upkeep.alarms.first().filter(|it| it.0 <= now) {
            let mut is_to_resume = false;
            self.edit_record(index, |record| {
                is_to_resume = record.resume_at.take_if(|at| *at <= now).is_some();
                if record.reboot.take_if(|it| it.due.is_some_and(|due| due <= now)).is_some() {
                    add_to_reason(record, "reboot timed out");
                }
            });
            if is_to_resume {
                let nodes = [self.cluster.node(index).name()].into_iter().collect();
                let update =
                    NodeUpdate { nodes, action: Some(NodeAction::Idle), ..NodeUpdate::default() };
                // A node that lacks some of its hardware stays out of service, and tells why.
                self.update_nodes(Caller { uid: Uid(0), is_admin: true }, &update).ok();
            }
        }
    }
}
