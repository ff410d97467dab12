//! What is wrong with a node whatever the others are like.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::Unconfined;
use skerry_topology::{Machine, NicFabric, NicPort, PcieLink};

use super::{Check, Patient, Symptom};

/// In milliseconds. NTP does a thousand times better, and a heartbeat is seldom this late.
const TOLERATED_SKEW: u64 = 2000;

pub(super) fn symptoms(patient: &Patient) -> Vec<Symptom<'_>> {
    let machine = &patient.machine;
    let checks = [
        (Check::PcieWidth, narrow_links(machine)),
        (Check::NicSlot, slow_slots(machine)),
        (Check::FlowControl, Vec::from_iter(lossy_ports(machine))),
        (Check::Clock, Vec::from_iter(patient.clock_ahead.and_then(skew))),
        (Check::Confinement, Vec::from_iter(patient.unconfined.map(loose_parts))),
    ];
    let each = |(check, found): (Check, Vec<String>)| {
        found.into_iter().map(move |words| Symptom { check, node: &patient.name, words })
    };
    checks.into_iter().flat_map(each).collect()
}

pub(super) fn hides_flow_control(machine: &Machine) -> bool {
    roce_ports(machine).any(|nic| nic.flow_control.is_none())
}

fn ports_in_use(machine: &Machine) -> impl Iterator<Item = &NicPort> {
    machine.nics.iter().filter(|nic| nic.up != Some(false))
}

fn roce_ports(machine: &Machine) -> impl Iterator<Item = &NicPort> {
    ports_in_use(machine).filter(|nic| nic.fabric == Some(NicFabric::Roce))
}

fn narrow_links(machine: &Machine) -> Vec<String> {
    let gpus = machine.gpus.iter().enumerate().map(|(at, gpu)| (format!("GPU{at}"), &gpu.slot));
    let nics = ports_in_use(machine).map(|nic| (nic.name.clone(), &nic.slot));
    let mut links = BTreeSet::new();
    let mut check = |name: String, link: PcieLink| {
        if link.is_narrow() {
            links.insert(format!("{name} runs on {} of its {} lanes", link.width, link.max_width));
        }
    };
    for (name, slot) in gpus.chain(nics).filter_map(|(name, slot)| Some((name, slot.as_ref()?))) {
        check(name, slot.link);
        for switch in &slot.switches {
            check(format!("the uplink of switch {}", switch.name), switch.link);
        }
    }
    links.into_iter().collect()
}

/// Only its own link counts: traffic with a GPU under the same switch goes no higher.
fn slow_slots(machine: &Machine) -> Vec<String> {
    let excess = |nic: &NicPort| {
        let link = nic.slot.as_ref()?.link;
        let (port, slot) = nic.rate.zip(link.rate()).filter(|(port, slot)| port > slot)?;
        let (port, slot) = (port.as_gigabits(), slot.as_gigabits());
        Some(format!("{port} Gb/s on {link}, which carries {slot:.0}"))
    };
    let mut alike = BTreeMap::<String, Vec<&str>>::new();
    for (nic, words) in ports_in_use(machine).filter_map(|nic| Some((nic, excess(nic)?))) {
        alike.entry(words).or_default().push(&nic.name);
    }
    alike.into_iter().map(|(words, names)| format!("{}: {words}", names.join(","))).collect()
}

fn lossy_ports(machine: &Machine) -> Option<String> {
    let lossy = roce_ports(machine).filter(|nic| nic.flow_control == Some(false));
    let names = Vec::from_iter(lossy.map(|nic| &*nic.name));
    (!names.is_empty()).then(|| format!("{}: it is off for every priority", names.join(",")))
}

fn loose_parts(unconfined: Unconfined) -> String {
    format!("it cannot confine {}", unconfined.names().join(", "))
}

fn skew(ahead: i64) -> Option<String> {
    let (way, size) = (if ahead > 0 { "ahead of" } else { "behind" }, ahead.unsigned_abs());
    let seconds = size.saturating_add(500) / 1000;
    (size >= TOLERATED_SKEW).then(|| format!("it is {seconds} s {way} the controller's"))
}
