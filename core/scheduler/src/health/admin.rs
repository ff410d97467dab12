//! An administrator withholds parts, and returns them.

use skerry_model::{Caller, Check, Finding, HealthUpdate, Part, Refusal, RefusalCode, Text, Uid};
use skerry_model::{Verdict, limits::MAX_NAME_BYTES};

use super::parts::has_part;
use crate::Scheduler;
use crate::cluster::{Node, NodeIndex};

const BY_ITSELF: &str =
    "is withheld for as long as a process of the job lives, and returns by itself";

impl Scheduler {
    /// Changes all the nodes or, if it refuses, none.
    pub fn update_health(&mut self, caller: Caller, update: &HealthUpdate) -> Result<(), Refusal> {
        let mut nodes = self.cluster.indexes_of(&update.nodes)?;
        nodes.sort_unstable();
        nodes.dedup();
        let mut parts = update.parts.clone();
        parts.sort();
        parts.dedup();
        if let Some(part) = parts.iter().find(|part| matches!(part, Part::Job(_))) {
            return Err(RefusalCode::InvalidArgument.because(format!("{part} {BY_ITSELF}")));
        }
        match &update.reason {
            Some(reason) => self.withhold(caller.uid, &nodes, &parts, reason, update.requeue),
            None => self.give_back(caller.uid, nodes, &parts),
        }
    }

    fn withhold(
        &mut self,
        by: Uid,
        nodes: &[NodeIndex],
        parts: &[Part],
        reason: &Text,
        requeue: bool,
    ) -> Result<(), Refusal> {
        if parts.is_empty() || reason.is_empty() {
            return Err(
                RefusalCode::InvalidArgument.because("withholding needs a part and a reason")
            );
        }
        if reason.len() > MAX_NAME_BYTES {
            let cause = format!("a reason can have at most {MAX_NAME_BYTES} bytes");
            return Err(RefusalCode::TooLong.because(cause));
        }
        nodes.iter().try_for_each(|&index| check_parts(self.cluster.node(index), parts))?;
        for &index in nodes {
            self.revise_health(index, |revision| {
                for part in parts {
                    let finding = Finding::new(
                        part.clone(),
                        Check::Administrator,
                        Verdict::Withhold,
                        reason.clone(),
                    );
                    let finding = Finding { at: revision.now, ..finding };
                    revision.fatal.extend(requeue.then(|| finding.clone()));
                    revision.withhold(finding, by);
                }
            });
        }
        Ok(())
    }

    /// Passes over the nodes that have none of the parts out, unless that is all of them.
    fn give_back(
        &mut self,
        by: Uid,
        mut nodes: Vec<NodeIndex>,
        parts: &[Part],
    ) -> Result<(), Refusal> {
        let is_meant =
            |part: &Part| parts.contains(part) || parts.is_empty() && !matches!(part, Part::Job(_));
        let mut health = nodes.iter().map(|&index| &self.cluster.node(index).record.health);
        let stuck = health.find_map(|it| Some(Part::Job(it.remnants().next()?.attempt.job)));
        nodes.retain(|&index| {
            let mut causes = self.cluster.node(index).record.health.withheld.iter();
            causes.any(|it| is_meant(&it.finding.part) || it.drains_node() && is_meant(&Part::Node))
        });
        if nodes.is_empty() {
            let which = if parts.is_empty() { "nothing" } else { "no such part" };
            return Err(RefusalCode::InvalidNodeState.because(match stuck {
                Some(part) if parts.is_empty() => format!("{part} {BY_ITSELF}"),
                _ => format!("{which} is withheld there"),
            }));
        }
        if is_meant(&Part::Node) {
            nodes.iter().try_for_each(|&index| self.check_is_whole(index))?;
        }
        for index in nodes {
            self.revise_health(index, |revision| revision.give_back(is_meant, by));
        }
        Ok(())
    }

    /// Refuses a node that would give jobs what it does not have.
    pub(crate) fn check_is_whole(&self, index: NodeIndex) -> Result<(), Refusal> {
        let Some(Finding { words, .. }) = self.misconfiguration(index) else { return Ok(()) };
        let name = self.cluster.node(index).name();
        Err(RefusalCode::InvalidNodeState.because(format!(
            "{name} has less than slurm.conf says ({words}): repair it and restart its agent, or \
             correct its line and reconfigure"
        )))
    }

    /// Ends a drain for the node's health. Its withheld parts stay out.
    pub(crate) fn overrule_drain(&mut self, index: NodeIndex, by: Uid) {
        self.revise_health(index, |revision| revision.give_back(|part| *part == Part::Node, by));
    }
}

fn check_parts(node: &Node, parts: &[Part]) -> Result<(), Refusal> {
    let (name, machine) = (node.name(), &node.machine);
    let Some(unknown) = parts.iter().find(|part| !has_part(machine, part)) else { return Ok(()) };
    let (kind, known) = match unknown {
        Part::Nic(_) => {
            ("NICs", Vec::from_iter(machine.wiring.nics.iter().map(|nic| &*nic.name)).join(", "))
        }
        _ => ("GPUs", machine.all_gpus().to_string()),
    };
    Err(RefusalCode::InvalidArgument.because(match known.is_empty() {
        true => format!("{name} has no {unknown}: no {kind} are known there"),
        false => format!("{name} has no {unknown}: its {kind} are {known}"),
    }))
}
