//! How well jobs lie on their nodes' wiring and on the network.

use std::collections::HashMap;

use skerry_config::Private;
use skerry_model::{Hostlist, Job, Link, NodeShare};

use super::Scrape;
use super::page::{Page, Tally};

const LINKS: [&str; 7] = ["NVLink", "XGMI", "PIX", "PXB", "PHB", "NODE", "SYS"];
const BEST: &str = "best";
const WORSE: &str = "worse";
const SPANS: [&str; 4] = ["1", "2", "3-4", "5+"];

/// Without the width of a bundle, which would only multiply the series.
fn link_label(link: Link) -> &'static str {
    let [nvlink, xgmi, pix, pxb, phb, node, sys] = LINKS;
    match link {
        Link::NvLink(_) => nvlink,
        Link::Xgmi(_) => xgmi,
        Link::Pix => pix,
        Link::Pxb => pxb,
        Link::Phb => phb,
        Link::Node => node,
        Link::Sys => sys,
    }
}

fn span_label(groups: usize) -> &'static str {
    let [one, two, few, many] = SPANS;
    match groups {
        ..=1 => one,
        2 => two,
        3..=4 => few,
        _ => many,
    }
}

/// Its slowest link, and whether the idle machine has better. None for fewer than two GPUs.
pub fn gpu_set_labels(share: &NodeShare) -> Option<[&'static str; 2]> {
    let ring = share.quality.ring?;
    let is_worse = share.quality.ideal_ring.is_some_and(|ideal| ring < ideal);
    Some([link_label(ring), if is_worse { WORSE } else { BEST }])
}

pub fn no_gpu_sets() -> Tally<'static, 2> {
    Tally::zeros(LINKS.into_iter().flat_map(|link| [[link, BEST], [link, WORSE]]))
}

/// Leaf switches, or blocks.
struct Tier<'a> {
    name: &'static str,
    group_of: HashMap<&'a str, usize>,
}

impl<'a> Tier<'a> {
    fn new(name: &'static str, groups: impl Iterator<Item = &'a Hostlist>) -> Self {
        let members = groups.enumerate().flat_map(|(group, nodes)| {
            nodes.names().iter().map(move |node| (node.as_str(), group))
        });
        Self { name, group_of: members.collect() }
    }

    /// None if some node is in no group.
    fn span(&self, shares: &[NodeShare]) -> Option<usize> {
        let groups = shares.iter().map(|share| self.group_of.get(share.node.as_str()));
        let mut groups = groups.collect::<Option<Vec<_>>>()?;
        groups.sort_unstable();
        groups.dedup();
        Some(groups.len())
    }
}

/// Of the running jobs.
pub struct Placements<'a> {
    tiers: Vec<Tier<'a>>,
    gpu_sets: Tally<'static, 2>,
    nic_reaches: Tally<'static, 1>,
    spans: Tally<'static, 2>,
}

impl<'a> Placements<'a> {
    pub fn new(scrape: &Scrape<'a>) -> Self {
        let fabric = &scrape.view.site.settings.fabric;
        let mut tiers = vec![
            Tier::new("leaf", fabric.switches.iter().map(|switch| &switch.nodes)),
            Tier::new("block", fabric.blocks.iter().map(|block| &block.nodes)),
        ];
        tiers.retain(|tier| !tier.group_of.is_empty() && scrape.viewer.sees(Private::Nodes));
        let spans = Tally::zeros(tiers.iter().flat_map(|tier| SPANS.map(|it| [tier.name, it])));
        Self { tiers, gpu_sets: no_gpu_sets(), nic_reaches: Tally::default(), spans }
    }

    pub fn count(&mut self, job: &Job) {
        let Some(run) = &job.run else { return };
        run.shares.iter().filter_map(gpu_set_labels).for_each(|set| self.gpu_sets.add(set, 1_u8));
        if run.shares.len() < 2 {
            return;
        }
        for reach in run.shares.iter().filter_map(|share| share.quality.nic_reach) {
            self.nic_reaches.add([link_label(reach)], 1_u8);
        }
        for tier in &self.tiers {
            if let Some(span) = tier.span(&run.shares) {
                self.spans.add([tier.name, span_label(span)], 1_u8);
            }
        }
    }

    pub fn add_to(self, page: &mut Page) {
        let help = "Sets of several GPUs on one node that running jobs hold";
        page.gauges("gpu_sets", help, ["link", "fit"], self.gpu_sets.rows());
        let help = "Running multi-node jobs' shares of nodes, by their worst path from GPU to NIC";
        page.gauges("multi_node_shares", help, ["nic_link"], self.nic_reaches.rows());
        let help = "Running multi-node jobs, by how many leaf switches or blocks they span";
        page.gauges("multi_node_jobs", help, ["tier", "span"], self.spans.rows());
    }
}
