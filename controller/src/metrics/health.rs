//! What is wrong with nodes now. Only a node with some trouble gets series of its own.

use std::collections::BTreeSet;

use skerry_model::{ClusterView, Part};

use super::nodes::NodeState;
use super::page::{Page, Tally};

/// Without its number or name, of which there is no end.
fn part_label(part: &Part) -> &'static str {
    match part {
        Part::Node => "node",
        Part::Gpu(_) => "gpu",
        Part::NvLinks(_) => "nvlink",
        Part::Nic(_) => "nic",
        Part::Job(_) => "job",
    }
}

pub fn add(page: &mut Page, cluster: &ClusterView) {
    let (mut out, mut withheld) = (Tally::default(), Tally::default());
    let (mut warnings, mut unconfined) = (Tally::default(), Tally::default());
    for node in &cluster.nodes {
        let (name, health) = (node.record.name.as_str(), &node.record.health);
        let state = NodeState::of(node);
        if !state.is_in_service() {
            out.add([name, state.word()], 1_u8);
        }
        let causes = health.withheld.iter().map(|it| (&it.finding.part, it.finding.check));
        for (part, check) in BTreeSet::from_iter(causes) {
            withheld.add([name, part_label(part), check.word()], 1_u8);
        }
        health.warnings().for_each(|finding| warnings.add([finding.check.word()], 1_u8));
        let limits = node.load.and_then(|load| load.unconfined).unwrap_or_default().names();
        limits.into_iter().for_each(|limit| unconfined.add([limit], 1_u8));
    }
    let help = "1 for each node that takes no new jobs";
    page.gauges("node_out_of_service", help, ["node", "state"], out.rows());
    let help = "Parts that are kept from jobs, by the check that found the fault";
    page.gauges("withheld_parts", help, ["node", "part", "check"], withheld.rows());
    let help = "Conditions that hold and keep nothing out of service";
    page.gauges("health_warnings", help, ["check"], warnings.rows());
    let help = "Nodes that are configured to enforce a limit on jobs, and cannot";
    page.gauges("unconfined_nodes", help, ["limit"], unconfined.rows());
}
