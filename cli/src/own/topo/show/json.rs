//! The drawing's facts, for programs. What is unknown is null.

use serde_json::{Value, json};
use skerry_model::GpuSet;
use skerry_topology::picture::scene::{Holder, Leg, Scene, role_name};
use skerry_topology::{Branch, Gpu, HopKind, NicPort, PcieLink, Rate, Slot, TreePart};

pub fn describe(scene: &Scene) -> Value {
    let machine = &scene.machine;
    let numa_nodes = machine.numa_nodes.iter().map(|node| {
        let cores = (!node.cores.is_empty()).then(|| node.cores.to_string());
        json!({"id": node.id, "cores": cores, "memory_mb": node.memory.map(|memory| memory.0)})
    });
    let islands = machine.wiring.islands().into_iter().map(|island| {
        let links = scene.links_among(island).into_iter().filter(|link| !link.is_pcie());
        let links = list(links.map(|link| link.to_string()));
        json!({"gpus": indices(island), "links": links, "switched": scene.is_switched(island)})
    });
    json!({
        "name": scene.name,
        "pretend": scene.pretend,
        "cores": scene.knows_cores.then(|| machine.cores()),
        "threads_per_core": scene.knows_cores.then_some(machine.threads_per_core),
        "memory_mb": (machine.memory.0 > 0).then_some(machine.memory.0),
        "driver": machine.driver,
        "nvswitches": (machine.nvswitches > 0).then_some(machine.nvswitches),
        "numa_nodes": list(numa_nodes),
        "gpus": list((0..).zip(&machine.gpus).map(|(index, each)| gpu(scene, index, each))),
        "nics": list(machine.nics.iter().map(|each| nic(scene, each))),
        "islands": list(islands),
        "tree": list(machine.tree().iter().map(branch)),
        "hops": list(scene.legs().iter().map(hop)),
        "jobs": list(scene.holders.iter().map(holder)),
        "job": scene.focus.as_ref().map(holder),
    })
}

fn gpu(scene: &Scene, index: u32, gpu: &Gpu) -> Value {
    let wiring = &scene.machine.wiring;
    let to_gpus = scene.machine.all_gpus().iter().map(|other| spelled(wiring.link(index, other)));
    let to_nics = wiring.ports.get(index as usize).into_iter().flat_map(|port| &port.nic_links);
    let to_nics = wiring.nics.iter().zip(to_nics).map(|(nic, link)| (&nic.name, link.to_string()));
    let holder = scene.holders.iter().find(|holder| holder.share.gpu_set().contains(index));
    json!({
        "index": index,
        "kind": gpu.kind,
        "model": gpu.model,
        "vendor": spelled(gpu.vendor),
        "memory_mb": gpu.memory.map(|memory| memory.0),
        "uuid": gpu.uuid,
        "mig_parent": gpu.mig.as_ref().map(|mig| &mig.parent),
        "domain": spelled(gpu.domain.as_ref()),
        "address": spelled(gpu.address),
        "numa_node": numa_node(&gpu.slot),
        "pcie": gpu.slot.as_ref().map(|slot| pcie(slot.link)),
        "gpu_links": list(to_gpus),
        "nic_links": Value::from_iter(to_nics),
        "withheld": scene.withheld_gpus.contains(index),
        "job": holder.map(|holder| &holder.job),
    })
}

fn nic(scene: &Scene, nic: &NicPort) -> Value {
    let wired = scene.machine.wiring.nics.iter().find(|wired| wired.name == nic.name);
    json!({
        "name": nic.name,
        "role": wired.map(|wired| role_name(wired.role)),
        "port": nic.port,
        "fabric": spelled(nic.fabric),
        "gigabits_per_second": nic.rate.map(Rate::as_gigabits),
        "up": nic.up,
        "address": spelled(nic.address),
        "numa_node": numa_node(&nic.slot),
        "pcie": nic.slot.as_ref().map(|slot| pcie(slot.link)),
        "withheld": scene.withheld_nics.contains(&nic.name),
    })
}

fn branch(at: &Branch) -> Value {
    let (kind, id) = part(&at.part);
    let children = list(at.children.iter().map(branch));
    json!({"type": kind, "id": id, "pcie": pcie(at.link), "children": children})
}

fn part(part: &TreePart) -> (&'static str, Value) {
    match part {
        TreePart::NumaNode(id) => ("numa_node", json!(id)),
        TreePart::Elsewhere => ("unknown", Value::Null),
        TreePart::HostBridge(name) => ("host_bridge", json!(name)),
        TreePart::Switch(name) => ("switch", json!(name)),
        TreePart::Gpu(index) => ("gpu", json!(index)),
        TreePart::Nic(name) => ("nic", json!(name)),
    }
}

fn hop(leg: &Leg) -> Value {
    json!({
        "kind": match leg.hop.kind {
            HopKind::GpuToGpu => "gpu_to_gpu",
            HopKind::GpuToPcie => "gpu_to_pcie",
            HopKind::SwitchUplink => "switch_uplink",
            HopKind::PcieToNic => "pcie_to_nic",
            HopKind::NicToNetwork => "nic_to_network",
        },
        "medium": leg.hop.medium,
        "gigabytes_per_second": leg.hop.rate.map(Rate::as_gigabytes),
        "assumed": leg.hop.is_assumed,
        "slowest": leg.is_slowest,
        "parts": list(leg.hop.parts.iter().map(|each| part(each).1)),
    })
}

fn holder(Holder { job, user, share, .. }: &Holder) -> Value {
    json!({
        "id": job,
        "user": user,
        "gpus": indices(share.gpu_set()),
        "nics": share.nics,
        "cores": share.cores.to_string(),
        "ring": spelled(share.quality.ring),
        "ideal_ring": spelled(share.quality.ideal_ring),
        "nic_reach": spelled(share.quality.nic_reach),
    })
}

fn pcie(link: PcieLink) -> Value {
    let known = |number: u8| (number > 0).then_some(number);
    link.rate().map_or(Value::Null, |rate| {
        json!({
            "generation": known(link.generation),
            "width": known(link.width),
            "max_generation": known(link.max_generation),
            "max_width": known(link.max_width),
            "gigabytes_per_second": rate.as_gigabytes(),
        })
    })
}

fn numa_node(slot: &Option<Slot>) -> Option<u32> {
    slot.as_ref().map(|slot| slot.numa_node)
}

fn indices(gpus: GpuSet) -> Value {
    list(gpus.iter())
}

fn spelled(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn list(items: impl Iterator<Item = impl Into<Value>>) -> Value {
    Value::Array(items.map(Into::into).collect())
}
