//! `skerry config check`: what a configuration describes, and what of it Skerry does not honour.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use skerry_config::NoticeKind::{Blocking, Inconsistent, Needless, Partial, Unsupported};
use skerry_config::{Block, Fabric, Loaded, NodeConfig, Settings, Switch};
use skerry_model::{Hostlist, Text};
use skerry_proto::dial::RunDir;
use skerry_topology::Machine;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what a configuration describes and what of it is unsupported; exit 0 if a controller
    /// would start with it
    Check {
        /// A slurm.conf, the folder that holds it, or a topology.conf [default: the one that the daemons would find]
        file: Option<PathBuf>,
    },
}

/// The slurm.conf that holds here: on a machine that has joined a cluster, the controller's.
pub fn locate(explicit: Option<&Path>) -> Option<PathBuf> {
    let copy = || RunDir::for_commands().iter().map(RunDir::configuration).find(|it| it.exists());
    skerry_config::named(explicit).or_else(copy).or_else(|| skerry_config::locate(None))
}

pub fn run(Command::Check { file }: &Command) -> Result<ExitCode> {
    let path = locate(file.as_deref()).context(
        "no slurm.conf in SLURM_CONF, /etc/skerry or /etc/slurm: name the file to check",
    )?;
    let path = if path.is_dir() { path.join("slurm.conf") } else { path };
    let loaded = skerry_config::inspect(&path)?;
    match write_report(&mut io::stdout().lock(), &loaded) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if loaded.blockers().next().is_some() => Ok(ExitCode::FAILURE),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn write_report(out: &mut impl Write, loaded: &Loaded) -> io::Result<()> {
    write_summary(out, &loaded.settings)?;
    let of_kind = |kind| loaded.notices.iter().filter(move |notice| notice.kind == kind);
    let needless: BTreeSet<String> =
        of_kind(Needless).map(|notice| notice.key.to_string()).collect();
    if !needless.is_empty() {
        writeln!(out, "\nNeedless here: {}", Vec::from_iter(needless).join(", "))?;
    }
    for kind in [Inconsistent, Partial, Unsupported, Blocking] {
        for (position, notice) in of_kind(kind).enumerate() {
            writeln!(out, "{}{notice}", if position == 0 { "\n" } else { "" })?;
        }
    }
    match loaded.blockers().count() {
        0 => writeln!(out, "\nA controller would start with this configuration."),
        count => writeln!(
            out,
            "\nNo controller would start: remove the {} that Skerry cannot enforce.",
            counted(count as u64, "restriction")
        ),
    }
}

fn write_summary(out: &mut impl Write, settings: &Settings) -> io::Result<()> {
    let Settings { cluster_name, nodes, partitions, .. } = settings;
    let machines = || nodes.iter().filter_map(|node| node.machine.as_deref());
    writeln!(
        out,
        "Cluster {cluster_name}: {}, {}, {}, {}",
        counted(nodes.len() as u64, "node"),
        counted(machines().map(|machine| u64::from(machine.cpus())).sum(), "CPU"),
        counted(machines().map(|machine| machine.gpus.len() as u64).sum(), "GPU"),
        counted(partitions.len() as u64, "partition"),
    )?;
    if nodes.is_empty() {
        writeln!(out, "  nodes describe themselves as they join")?;
    }
    let mut alike: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for node in nodes {
        alike.entry(describe(node)).or_default().push(&node.name);
    }
    let mut groups: Vec<_> = alike
        .into_iter()
        .map(|(what, names)| (Hostlist::from_iter(names).sorted(), what))
        .collect();
    groups.sort();
    for (names, description) in groups {
        writeln!(out, "  {names}: {description}")?;
    }
    for partition in partitions {
        let mark = if partition.is_default { " (default)" } else { "" };
        let members = match &partition.nodes {
            Some(nodes) => counted(nodes.len() as u64, "node"),
            None => "all nodes".into(),
        };
        let (name, limit) = (&partition.name, partition.max_time);
        writeln!(out, "  partition {name}{mark}: {members}, time limit {limit}")?;
    }
    write_switches(out, &settings.fabric)?;
    write_blocks(out, &settings.fabric)
}

fn write_switches(out: &mut impl Write, fabric: &Fabric) -> io::Result<()> {
    let Some(top) = fabric.switches.iter().map(|switch| switch.level).max() else { return Ok(()) };
    let nodes: BTreeSet<_> = fabric.switches.iter().flat_map(|it| it.nodes.names()).collect();
    let (levels, nodes) =
        (counted(u64::from(top) + 1, "level"), counted(nodes.len() as u64, "node"));
    writeln!(out, "\nSwitches: {} on {levels}, over {nodes}", fabric.switches.len())?;
    for switch @ Switch { name, level, nodes, switches, .. } in &fabric.switches {
        let size = counted(fabric.nodes_under(switch).len() as u64, "node");
        if switch.is_leaf() {
            writeln!(out, "  leaf {name}: {size}, {nodes}")?;
        } else {
            writeln!(out, "  switch {name} (level {level}): {size}, through {switches}")?;
        }
    }
    Ok(())
}

fn write_blocks(
    out: &mut impl Write,
    Fabric { blocks, block_sizes, .. }: &Fabric,
) -> io::Result<()> {
    if block_sizes.is_empty() {
        return Ok(());
    }
    let nodes = counted(blocks.iter().map(|block| block.nodes.len() as u64).sum(), "node");
    let sizes = block_sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    writeln!(out, "\nBlocks: {} over {nodes}, with BlockSizes={sizes}", blocks.len())?;
    blocks.iter().try_for_each(|Block { name, nodes }| match nodes.len() {
        0 => writeln!(out, "  block {name}: empty"),
        count => writeln!(out, "  block {name}: {}, {nodes}", counted(count as u64, "node")),
    })
}

fn describe(node: &NodeConfig) -> String {
    let mut parts = node.machine.as_deref().map_or(vec!["as its agent reports".into()], hardware);
    parts.extend(node.gres.iter().map(ToString::to_string));
    parts.extend(node.pretend.then(|| "pretend hardware".into()));
    parts.join(", ")
}

fn hardware(machine: &Machine) -> Vec<String> {
    let sizes = [counted(machine.cpus().into(), "CPU"), format!("{} MB", machine.memory.0)];
    let gpus = machine.gpus_by_kind().into_iter().map(|group| {
        let noun = group.kind.map_or("GPU".into(), |kind| format!("{} GPU", Text::from(kind)));
        counted(group.gpus.len().into(), &noun)
    });
    sizes.into_iter().chain(gpus).collect()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_shows_switches_and_blocks() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("topology.conf");
        let text = "SwitchName=a Nodes=n2,n1\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n\
            BlockName=rack Nodes=n[1-3]";
        std::fs::write(&file, text).unwrap();
        let mut report = Vec::new();
        write_report(&mut report, &skerry_config::inspect(&file).unwrap()).unwrap();
        let expected = "
Switches: 3 on 2 levels, over 3 nodes
  leaf a: 2 nodes, n[1-2]
  leaf b: 1 node, n3
  switch top (level 1): 3 nodes, through a,b

Blocks: 1 over 3 nodes, with BlockSizes=3
  block rack: 3 nodes, n[1-3]
";
        let report = String::from_utf8(report).unwrap();
        assert!(report.contains(expected), "{report}");
    }

    #[test]
    fn the_report_sums_up_the_cluster_and_lists_every_restriction() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("slurm.conf");
        let text = "AuthType=auth/munge\nUsePAM=1\nResvProlog=/bin/true\n\
            NodeName=n[1-2] CPUs=4 RealMemory=64 Gres=gpu:t4:2\nPartitionName=p Nodes=n1 AllocNodes=n1";
        std::fs::write(&file, text).unwrap();
        let mut report = Vec::new();
        write_report(&mut report, &skerry_config::inspect(&file).unwrap()).unwrap();
        let report = String::from_utf8(report).unwrap().replace(file.to_str().unwrap(), "FILE");
        let expected = "\
Cluster skerry: 2 nodes, 8 CPUs, 4 GPUs, 1 partition
  n[1-2]: 4 CPUs, 64 MB, 2 t4 GPUs
  partition p: 1 node, time limit UNLIMITED

Needless here: AuthType

FILE:3: ResvProlog is unsupported: the program is not run

FILE:2: UsePAM is unsupported and restricts access: PAM would not be asked before a job starts
FILE:5: AllocNodes is unsupported and restricts access: jobs could be submitted from any machine

No controller would start: remove the 2 restrictions that Skerry cannot enforce.
";
        assert_eq!(report, expected);
    }
}
