//! `scontrol show topology`: the switches and blocks between nodes.

use std::collections::HashSet;

use skerry_model::{Hostlist, Text};
use skerry_proto::v1::{BlockView, FabricView, SwitchView};

use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::scontrol::session::Session;

/// A switch or a block.
struct Entry<'a> {
    name: &'a str,
    nodes: &'a str,
    line: String,
}

fn entries(fabric: &FabricView) -> Vec<Entry<'_>> {
    let switches = fabric.switches.iter().map(|switch| {
        let SwitchView { name, level, link_speed, nodes, switches } = switch;
        let mut line = format!("SwitchName={name} Level={level} LinkSpeed={link_speed}");
        for (key, names) in [("Nodes", nodes), ("Switches", switches)] {
            line.extend((!names.is_empty()).then(|| format!(" {key}={names}")));
        }
        Entry { name, nodes, line }
    });
    let blocks = fabric.blocks.iter().enumerate().map(|(index, block)| {
        let BlockView { name, nodes, size, is_aggregate } = block;
        let key = if *is_aggregate { "AggregatedBlock" } else { "BlockName" };
        let line = format!("{key}={name} BlockIndex={index} Nodes={nodes} BlockSize={size}");
        Entry { name, nodes, line }
    });
    switches.chain(blocks).collect()
}

/// The entry of that name, or else those that have all of these nodes.
fn named<'a>(mut entries: Vec<Entry<'a>>, name: &str) -> Vec<Entry<'a>> {
    if entries.iter().any(|entry| entry.name == name) {
        entries.retain(|entry| entry.name == name);
        return entries;
    }
    let wanted: Hostlist = name.parse().unwrap_or_default();
    entries.retain(|entry| {
        let nodes: Hostlist = entry.nodes.parse().unwrap_or_default();
        let nodes: HashSet<_> = nodes.names().iter().collect();
        !wanted.is_empty() && wanted.names().iter().all(|node| nodes.contains(node))
    });
    entries
}

pub fn show(session: &mut Session, name: Option<&str>) -> Outcome<()> {
    let fabric = session.client.fabric().map_err(|it| session.failed("slurm_load_topo", &it))?;
    let mut entries = entries(&fabric);
    if let Some(name) = name.filter(|_| !entries.is_empty()) {
        entries = named(entries, name);
        if entries.is_empty() {
            let kind = if fabric.switches.is_empty() { "block" } else { "switch" };
            let name = Text::from(name);
            let text = format!("Topology information contains no {kind} or node named {name}");
            // Slurm says this and succeeds.
            return Err(Failure::error(text).with_status(0));
        }
    }
    let width = std::env::var("SLURM_TOPO_LEN").ok().and_then(|it| it.trim().parse().ok());
    for entry in entries {
        let line: String =
            entry.line.chars().take(width.filter(|&it| it > 0).unwrap_or(usize::MAX)).collect();
        writeln!(session.out, "{}", Text::from(line))?;
    }
    Ok(())
}
