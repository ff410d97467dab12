//! Agents coming and going, and squaring what they run with what they should.

use std::collections::BTreeSet;
use std::sync::Arc;

use skerry_config::{NodeConfig, ReturnToService};
use skerry_model::{
    AttemptId, Contact, Hostlist, JobId, NodeLoad, NodeRecord, Order, Outage, Refusal,
};
use skerry_model::{RefusalCode, StopCause, Text};
use skerry_topology::Machine;

use super::{Description, NodeIndex};
use crate::{Admission, Change, Registration, Scheduler};

impl Scheduler {
    /// An agent has connected. The batch's orders for its node bring it up to date.
    pub fn register(&mut self, registration: Registration) -> Result<Admission, Refusal> {
        let Registration {
            node: name,
            incarnation,
            machine,
            health,
            running,
            ended,
            running_steps,
            ended_steps,
        } = registration;
        let index = match self.cluster.index_of(&name) {
            Some(index) => index,
            None => self.add_unlisted_node(&name)?,
        };
        let found_cores = machine.cores();
        let has_forgotten = self.cluster.node(index).record.incarnation != Some(incarnation);
        if has_forgotten {
            self.note_reboot(index);
        }
        self.describe_node(index, machine);

        let policy = self.settings.policy.return_to_service;
        self.cluster.edit(index, |node| (node.contact, node.timeout) = (Contact::Connected, None));
        self.edit_record(index, |record| {
            record.incarnation = Some(incarnation);
            let was_only_silent = record.unresponsive;
            // Agents also register when the controller restarts, which must undo no administrator's word.
            record.down &= match policy {
                ReturnToService::Never => true,
                ReturnToService::IfUnresponsive => !was_only_silent,
                ReturnToService::Always => !was_only_silent && !has_forgotten,
            };
        });
        if has_forgotten {
            self.finish_reboot(index);
        }
        // A fault explains the ends that it caused.
        self.report_health(&name, health);
        ended_steps.into_iter().for_each(|end| self.step_ended(&name, end));
        ended.into_iter().for_each(|end| self.attempt_ended(&name, end));
        self.withdraw_step_stops(&name);
        self.reconcile(index, running.into_iter().collect(), has_forgotten);
        self.reconcile_steps(index, running_steps.into_iter().collect());

        let node = self.cluster.node(index);
        let has_real_cores = !node.config.pretend && found_cores >= node.machine.cores();
        Ok(Admission {
            machine: node.machine.clone(),
            pretend: node.config.pretend,
            has_real_cores,
        })
    }

    /// The node takes no more work, but its jobs go on until `SlurmdTimeout` has passed.
    pub fn disconnect(&mut self, node: &str) {
        let Some(index) = self.cluster.index_of(node) else { return };
        let timeout = self.settings.policy.node_timeout.map(|timeout| self.now.plus(timeout));
        self.cluster.edit(index, |node| (node.contact, node.timeout) = (Contact::Lost, timeout));
        if self.cluster.node(index).record.down {
            self.evict(index, "is down");
        }
    }

    pub fn heartbeat(&mut self, node: &str, load: NodeLoad) {
        if let Some(index) = self.cluster.index_of(node) {
            self.cluster.edit(index, |node| node.load = Some(load));
        }
    }

    pub(crate) fn on_node_silent(&mut self, index: NodeIndex) {
        let node = self.cluster.node(index);
        // It was created ahead of its agent, which may take its time.
        if node.found.is_some() && node.record.incarnation.is_none() {
            return;
        }
        let outage = Outage { reason: "Not responding".into(), by: None, at: self.now };
        self.cluster.edit(index, |node| node.contact = Contact::Lost);
        self.edit_record(index, |record| {
            record.unresponsive |= !record.down;
            record.down = true;
            record.outage.get_or_insert(outage);
        });
        self.evict(index, "stopped responding");
    }

    /// Keeps a node that cannot run jobs from failing one after another.
    pub(crate) fn drain_faulty_node(&mut self, index: NodeIndex, reason: Text) {
        let outage = Outage { reason, by: None, at: self.now };
        self.edit_record(index, |record| {
            record.drained = true;
            if std::mem::take(&mut record.health.has_drained) || record.outage.is_none() {
                record.outage = Some(outage);
            }
        });
    }

    pub(crate) fn edit_record(&mut self, index: NodeIndex, change: impl FnOnce(&mut NodeRecord)) {
        let mut record = self.cluster.node(index).record.clone();
        change(&mut record);
        record.unresponsive &= record.down;
        record.failing &= record.drained;
        if !record.drained && !record.down {
            record.resume_at = None;
            record.outage.take_if(|_| record.reboot.is_none());
        }
        if record != self.cluster.node(index).record {
            self.reservations.needs_tending = true;
            self.cluster.edit(index, |node| node.record = record);
            self.changes.push(Change::Node(Box::new(self.cluster.node(index).stored())));
        }
    }

    /// Gives up every job on the node. What still runs there is stale, and is stopped when possible.
    pub(super) fn evict(&mut self, index: NodeIndex, what_happened: &str) {
        let name = self.cluster.node(index).name().to_owned();
        for id in self.tenants(index) {
            let Some(attempt) = self.jobs.get(id).map(|job| job.attempt()) else { continue };
            if self.cluster.node(index).contact == Contact::Connected {
                self.stop_stale(index, attempt);
            }
            self.lose_share(id, &name, what_happened);
        }
    }

    pub(crate) fn tenants(&self, index: NodeIndex) -> Vec<JobId> {
        self.cluster.node(index).usage.tenants.keys().copied().collect()
    }

    pub(crate) fn stop_stale(&mut self, index: NodeIndex, attempt: AttemptId) {
        self.cluster.edit(index, |node| _ = node.stale.insert(attempt));
        self.order(index, Order::Stop { attempt, cause: StopCause::NodeFailure });
    }

    fn reconcile(
        &mut self,
        index: NodeIndex,
        mut running: BTreeSet<AttemptId>,
        has_forgotten: bool,
    ) {
        self.free_remnants(index, |attempt| !running.contains(&attempt));
        running.retain(|&attempt| !self.cluster.node(index).has_remnant(attempt));
        let name = self.cluster.node(index).name().to_owned();
        for id in self.tenants(index) {
            let Some(job) = self.jobs.get(id).cloned() else { continue };
            let attempt = job.attempt();
            match (running.remove(&attempt), &job.ending) {
                (_, Some(ending)) => {
                    self.order(index, Order::Stop { attempt, cause: ending.stop_cause() })
                }
                (true, None) => {
                    self.order(index, Order::SetClock { attempt, clock: self.clock_of(&job) })
                }
                // A prolog may reboot the nodes on which it holds the launch back.
                (false, None) if crate::jobs::hooks::is_held_back_on(&job, &name) => {}
                (false, None) if has_forgotten => self.lose_share(id, &name, "was restarted"),
                (false, None) if job.started().is_some_and(|started| started < self.restored) => {
                    self.lose_share(id, &name, "no longer had the job when a backup was restored")
                }
                // A node remembers every attempt until told to forget it, so this one never arrived.
                (false, None) => self.launch(&job, Some(index)),
            }
        }
        self.cluster.edit(index, |node| node.stale.clear());
        running.into_iter().for_each(|attempt| self.stop_stale(index, attempt));
    }

    fn add_unlisted_node(&mut self, name: &str) -> Result<NodeIndex, Refusal> {
        if !self.settings.nodes.is_empty() {
            return Err(
                RefusalCode::InvalidNodeName.because(format!("slurm.conf has no node {name}"))
            );
        }
        if !name.parse::<Hostlist>().is_ok_and(|list| list.names() == [name]) {
            return Err(
                RefusalCode::InvalidNodeName.because(format!("\"{name}\" is not a host name"))
            );
        }
        let index = self.cluster.add_node(NodeConfig::new(name), None, &self.settings, self.now);
        let partitions = self.cluster.partitions.iter().map(|part| part.partition.clone());
        self.cluster.set_partitions(partitions.collect());
        Ok(index)
    }

    /// Lays what the agent found over what is configured.
    fn describe_node(&mut self, index: NodeIndex, found: Machine) {
        let before = self.cluster.nodes[index].clone();
        if before.config.pretend || before.found.as_deref() == Some(&found) {
            return;
        }
        let found = Some(Arc::new(found));
        let Description { machine, is_discovered } =
            Description::of(&before.config, found.as_ref(), self.settings.agent.config_overrides);
        if (&machine, is_discovered) != (&before.machine, before.is_discovered) {
            self.reconsider_all();
        }
        self.cluster.edit(index, |node| {
            (node.machine, node.found, node.is_discovered) = (machine, found, is_discovered);
        });
        self.cluster.refresh(index);
        self.changes.push(Change::Node(Box::new(self.cluster.node(index).stored())));
        self.follow_hardware(index, &before.machine);
    }
}
