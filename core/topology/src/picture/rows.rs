//! The PCIe tree as a list of rows, which the terminal and the picture both draw.

use crate::{Branch, NicRole, PcieLink, TreePart};
use skerry_model::{Megabytes, PciAddress};

use super::scene::{Holder, Scene, role_name, safe};

/// Its texts are safe to print.
pub struct Row {
    pub part: TreePart,
    /// For it and each ancestor below the root: whether a later sibling follows.
    pub continues: Vec<bool>,
    pub name: String,
    pub about: String,
    pub address: String,
    pub link: PcieLink,
    pub standing: Standing,
    /// Who holds it, or what is wrong with it.
    pub note: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Free,
    Held,
    /// By the job that was asked about.
    InFocus,
    Faulty,
}

impl Row {
    pub fn is_device(&self) -> bool {
        is_device(&self.part)
    }
}

fn is_device(part: &TreePart) -> bool {
    matches!(part, TreePart::Gpu(_) | TreePart::Nic(_))
}

pub fn rows(scene: &Scene) -> Vec<Row> {
    let mut rows = Vec::new();
    for root in &scene.machine.tree() {
        add(scene, root, Vec::new(), &mut rows);
    }
    rows
}

fn add(scene: &Scene, branch: &Branch, continues: Vec<bool>, rows: &mut Vec<Row>) {
    rows.push(Row { continues: continues.clone(), ..describe(scene, branch) });
    let children: Vec<&Branch> = branch.children.iter().map(|child| shown(branch, child)).collect();
    for (position, child) in (1..).zip(&children) {
        add(scene, child, [&continues[..], &[position < children.len()]].concat(), rows);
    }
}

/// Passes over a host bridge that joins nothing, and an inner switch that only extends one
/// device's link.
fn shown<'a>(parent: &Branch, branch: &'a Branch) -> &'a Branch {
    match (&parent.part, &branch.part, &branch.children[..]) {
        (_, TreePart::HostBridge(_), [only]) => only,
        (TreePart::Switch(_), TreePart::Switch(_), [only])
            if is_device(&only.part) && branch.link.rate() >= only.link.rate() =>
        {
            only
        }
        _ => branch,
    }
}

fn describe(scene: &Scene, branch: &Branch) -> Row {
    let row = |name: &str| Row {
        part: branch.part.clone(),
        continues: Vec::new(),
        name: safe(name),
        about: String::new(),
        address: String::new(),
        link: branch.link,
        standing: Standing::Free,
        note: String::new(),
    };
    match &branch.part {
        TreePart::NumaNode(id) => {
            Row { about: numa_node(scene, *id), ..row(&format!("NUMA node {id}")) }
        }
        TreePart::Elsewhere => row("Place unknown"),
        TreePart::HostBridge(_) => row("Host bridge"),
        TreePart::Switch(name) => {
            let is_cascade = branch.children.iter().any(|child| shown(branch, child) != child);
            let address = printed(name.parse().ok());
            Row { address, ..row(if is_cascade { "PCIe switches" } else { "PCIe switch" }) }
        }
        TreePart::Gpu(index) => gpu(scene, *index, row(&format!("GPU {index}"))),
        TreePart::Nic(name) => nic(scene, name, row(name)),
    }
}

fn numa_node(scene: &Scene, id: u32) -> String {
    let node = scene.machine.numa_nodes.iter().find(|node| node.id == id);
    let cores =
        node.filter(|node| !node.cores.is_empty()).map(|node| format!("cores {}", node.cores));
    joined([cores, node.and_then(|node| node.memory).map(roughly)], ", ")
}

fn gpu(scene: &Scene, index: u32, row: Row) -> Row {
    let Some(gpu) = scene.machine.gpus.get(index as usize) else { return row };
    let holds = |holder: &&Holder| holder.share.gpu_set().contains(index);
    let (focus, holder) = (scene.focus.iter().find(holds), scene.holders.iter().find(holds));
    let fault = match scene.withheld_gpus.contains(index) {
        true => Some("withheld"),
        false => scene.dead_links.contains(index).then_some("NVLinks out"),
    };
    let size = if gpu.mig.is_some() { Some("MIG".into()) } else { gpu.memory.map(roughly) };
    let row =
        Row { about: joined([gpu.kind.clone(), size], " "), address: printed(gpu.address), ..row };
    with_standing(row, fault, focus, holder)
}

fn nic(scene: &Scene, name: &String, row: Row) -> Row {
    let Some(port) = scene.machine.nic(name) else { return row };
    let role = scene.machine.wiring.nics.iter().find(|nic| nic.name == *name).map(|nic| nic.role);
    let role = role.filter(|&role| role != NicRole::Other).map(|role| role_name(role).into());
    let medium = Some(port.medium()).filter(|words| !words.is_empty());
    let about = joined([role, medium, (port.up == Some(false)).then(|| "down".into())], ", ");
    let focus = scene.focus.as_ref().filter(|job| job.share.nics.contains(name));
    let fault = scene.withheld_nics.contains(name).then_some("withheld");
    with_standing(Row { about, address: printed(port.address), ..row }, fault, focus, None)
}

fn with_standing(
    row: Row,
    fault: Option<&str>,
    focus: Option<&Holder>,
    holder: Option<&Holder>,
) -> Row {
    let standing = match (fault, focus, holder) {
        (Some(_), _, _) => Standing::Faulty,
        (_, Some(_), _) => Standing::InFocus,
        (_, _, Some(_)) => Standing::Held,
        _ => Standing::Free,
    };
    let who = focus.or(holder).map(|holder| format!("job {} ({})", holder.job, holder.user));
    Row { standing, note: joined([fault.map(String::from), who], ", "), ..row }
}

/// Drivers keep a little for themselves, so an 80 GB card reports 81559M.
fn roughly(memory: Megabytes) -> String {
    Megabytes(if memory.0 < 4096 { memory.0 } else { memory.0.saturating_add(512) / 1024 * 1024 })
        .to_string()
}

fn printed(address: Option<PciAddress>) -> String {
    address.map(|address| address.to_string()).unwrap_or_default()
}

fn joined<const N: usize>(items: [Option<String>; N], separator: &str) -> String {
    safe(&items.into_iter().flatten().collect::<Vec<_>>().join(separator))
}
