//! Acting on what agents find: parts go out of service and come back, and jobs leave broken GPUs.

mod admin;
mod parts;
mod remnants;
mod rules;

use skerry_model::{Check, Finding, GpuSet, HealthEntry, HealthReport, JobId, NodeRecord, Outage};
use skerry_model::{Part, Verdict};
use skerry_topology::Machine;

use crate::cluster::{NodeIndex, shortfall};
use crate::{Change, Effect, Scheduler};
use parts::{gpu_of, localised, uuid_of};
use rules::Revision;

/// Of one report: far more than an agent keeps. Each costs a write to the store.
const MAX_EVENTS: usize = 1024;

impl Scheduler {
    /// An agent tells its new events, and all the conditions that hold now.
    pub fn report_health(&mut self, node: &str, mut report: HealthReport) {
        report.events.truncate(MAX_EVENTS);
        let Some(index) = self.cluster.index_of(node) else { return };
        let reporter = self.cluster.nodes[index].clone();
        let last_number = report.events.iter().map(|event| event.number).max();
        let conditions = report.conditions.into_iter().map(|it| localised(&reporter, it));
        let conditions = self.misconfiguration(index).into_iter().chain(conditions).collect();
        self.revise_health(index, |revision| {
            for event in report.events {
                if event.number > revision.health.last_event {
                    revision.health.last_event = event.number;
                    revision.hear_event(localised(&reporter, event.finding));
                }
            }
            revision.hear_conditions(conditions);
        });
        let stored = last_number.map(|number| Effect::HealthStored { node: node.into(), number });
        self.effects.extend(stored);
    }

    pub(crate) fn note_reboot(&mut self, index: NodeIndex) {
        self.revise_health(index, |revision| revision.rebooted());
    }

    /// For a node whose drain for another reason has just been lifted.
    pub(crate) fn drain_if_faulty(&mut self, index: NodeIndex) {
        self.edit_record(index, drain_for_health);
    }

    /// The node's machine, or its configuration, has changed. The machine was `before`.
    pub(crate) fn follow_hardware(&mut self, index: NodeIndex, before: &Machine) {
        let node = self.cluster.nodes[index].clone();
        let of_agent = node.record.health.conditions.iter();
        let of_agent = of_agent.filter(|it| it.check != Check::Configuration).cloned();
        let conditions = self.misconfiguration(index).into_iter().chain(of_agent).collect();
        let has_moved = |&gpu: &u32| {
            let (then, now) = (uuid_of(before, gpu), uuid_of(&node.machine, gpu));
            let is_elsewhere = || node.machine.gpus.iter().any(|gpu| gpu.uuid.as_ref() == then);
            then.is_some() && then != now && (now.is_some() || is_elsewhere())
        };
        let moved: GpuSet = before.all_gpus().iter().filter(has_moved).collect();
        self.revise_health(index, |revision| {
            revision.hear_conditions(conditions);
            revision.follow_gpus(before, node.config.machine.is_some());
            // Their indexes are out of date, so the agent's next report counts as news.
            let is_outdated =
                |it: &Finding| gpu_of(&it.part).is_some_and(|gpu| moved.contains(gpu));
            revision.health.conditions.retain(|it| !is_outdated(it));
        });
        // Such a job runs on one GPU and is charged for another, which the next job would be given.
        for gpu in moved.iter() {
            let words = "the node's GPUs have been renumbered";
            let finding =
                Finding::new(Part::Gpu(gpu), Check::Configuration, Verdict::Record, words);
            self.drive_off(index, &Finding { at: self.now, ..finding });
        }
    }

    /// The condition of a node that has less than it is configured for.
    fn misconfiguration(&self, index: NodeIndex) -> Option<Finding> {
        let node = self.cluster.node(index);
        let found = node.found.as_ref().filter(|_| !self.settings.agent.config_overrides)?;
        let words = shortfall(&node.config, found)?;
        let known =
            node.record.health.conditions.iter().find(|it| it.check == Check::Configuration);
        let at = known.map_or(self.now, |known| known.at);
        Some(Finding {
            at,
            ..Finding::new(Part::Node, Check::Configuration, Verdict::Drain, words)
        })
    }

    /// The one way to change a node's health, which keeps its history, its state and its jobs in step.
    fn revise_health(&mut self, index: NodeIndex, change: impl FnOnce(&mut Revision)) {
        let node = self.cluster.nodes[index].clone();
        let mut revision = Revision {
            node: node.name(),
            machine: &node.machine,
            now: self.now,
            health: node.record.health.clone(),
            entries: Vec::new(),
            fatal: Vec::new(),
        };
        change(&mut revision);
        let Revision { mut health, entries, fatal, .. } = revision;
        for entry in entries {
            let number = health.logged_changes.saturating_add(health.logged_notes);
            let is_note = entry.happening.is_note();
            let count = if is_note { &mut health.logged_notes } else { &mut health.logged_changes };
            let jobs = Vec::from_iter(match &entry.finding.part {
                Part::Job(id) => Some(*id),
                part => gpu_of(part).and_then(|gpu| self.holder(index, gpu)),
            });
            let entry = Box::new(HealthEntry { number, jobs, ..entry });
            self.changes.push(Change::Health { entry, earlier: *count });
            *count = count.saturating_add(1);
        }
        let is_offer_changed = health.withheld != node.record.health.withheld;
        self.edit_record(index, |record| {
            record.health = health;
            drain_for_health(record);
        });
        if is_offer_changed {
            self.cluster.refresh(index);
        }
        fatal.iter().for_each(|finding| self.drive_off(index, finding));
    }

    /// Ends the job that holds the finding's GPU, if it is about one.
    fn drive_off(&mut self, index: NodeIndex, finding: &Finding) {
        if let Part::Gpu(gpu) = finding.part
            && let Some(job) = self.holder(index, gpu)
        {
            self.lose_gpu(job, index, finding);
        }
    }

    fn holder(&self, index: NodeIndex, gpu: u32) -> Option<JobId> {
        let node = self.cluster.node(index);
        node.usage.tenants.keys().copied().find(|&id| {
            let runs = self.jobs.get(id).into_iter().flat_map(|job| &job.run);
            let mut shares = runs.flat_map(|run| &run.shares);
            shares.any(|share| share.node == node.name() && share.gpu_set().contains(gpu))
        })
    }
}

/// Drains the node while a fault asks for it. A drain or a reason that is somebody else's stays.
fn drain_for_health(record: &mut NodeRecord) {
    let causes = record.health.withheld.iter().filter(|it| it.drains_node());
    match Outage::for_causes(causes) {
        Some(outage) => {
            record.health.has_drained |= !record.drained;
            record.drained = true;
            if record.health.has_drained && !record.down {
                record.outage = Some(outage);
            }
        }
        None => record.drained &= !std::mem::take(&mut record.health.has_drained),
    }
}
