use skerry_model::{Megabytes, Unconfined};
use skerry_topology::{Gpu, GpuLinks, Machine, NicFabric, NicPort, PcieLink, Rate, Slot};

use super::{Check, Patient, diagnose};

/// Nodes n1, n2 and so on, each with four switched GPUs and two RoCE NICs on PCIe 5.
fn cluster(count: u32) -> Vec<Patient> {
    let slot = Some(Slot { link: PcieLink::full(5, 16), ..Slot::default() });
    let links = GpuLinks { up: 18, switched: true, rate: None };
    let gpu = Gpu { kind: Some("h100".into()), slot: slot.clone(), links, ..Gpu::default() };
    let nic = |name: &str| NicPort {
        name: name.into(),
        fabric: Some(NicFabric::Roce),
        rate: Some(Rate::gigabits(400)),
        flow_control: Some(true),
        slot: slot.clone(),
        ..NicPort::default()
    };
    let machine = Machine {
        gpus: vec![gpu; 4],
        nics: vec![nic("mlx5_0"), nic("mlx5_1")],
        driver: Some("550.54.15".into()),
        ..Machine::plain(2, 8, 1, Megabytes(1))
    };
    let patient = |at| Patient {
        name: format!("n{at}"),
        machine: machine.clone(),
        clock_ahead: Some(-3),
        unconfined: None,
    };
    (1..=count).map(patient).collect()
}

/// The lines that name nodes.
fn found(mut patients: Vec<Patient>, skipped: &[Check]) -> Vec<String> {
    patients.iter_mut().for_each(|patient| patient.machine.wire(|_, _| None));
    let report = diagnose(&patients, &[], skipped).to_string();
    let lines = report.lines().filter(|line| line.starts_with("  n") || line.starts_with("Note"));
    lines.map(|line| line.trim().into()).collect()
}

fn link(slot: &mut Option<Slot>) -> &mut PcieLink {
    &mut slot.as_mut().unwrap().link
}

#[test]
fn nodes_of_other_builds_and_unknown_facts_are_no_trouble() {
    let mut nodes = cluster(4);
    nodes[0].machine.gpus.iter_mut().for_each(|gpu| gpu.kind = Some("h200".into()));
    nodes[0].machine.driver = Some("570.1".into());
    nodes[1].machine.driver = None;
    nodes[2].machine.nics[0].name = "mlx5_7".into();
    link(&mut nodes[3].machine.gpus[0].slot).generation = 1;
    assert_eq!(found(nodes, &[]), [""; 0]);
}

#[test]
fn the_few_differ_from_the_many() {
    let mut nodes = cluster(6);
    (0..2).for_each(|node| nodes[node].machine.driver = Some("570.1".into()));
    nodes[2].machine.gpus.pop();
    nodes[3].machine.gpus[1].links.up = 16;
    nodes[4].machine.nics[1].up = Some(false);
    let expected = [
        "n[1-2]: the version is 570.1, but 550.54.15 on 4 peers",
        "n3: the number of GPUs is 3, but 4 on 5 peers",
        "n4: GPU0's path to GPU1 is NV16, but NV18 on 4 peers (and 2 more differences)",
        "n5: the set of compute NICs is 1 x 400 Gb/s RoCE, but 2 x 400 Gb/s RoCE on 5 peers",
    ];
    assert_eq!(found(nodes, &[]), expected);
}

#[test]
fn of_two_nodes_the_worse_is_blamed() {
    let mut nodes = cluster(2);
    nodes[1].machine.driver = Some("550.127.05".into());
    nodes[1].machine.gpus[3].links.up = 0;
    let expected = [
        "n1: the version is 550.54.15, but 550.127.05 on 1 peer",
        "n2: GPU0's path to GPU3 is PHB, but NV18 on 1 peer (and 2 more differences)",
    ];
    assert_eq!(found(nodes, &[]), expected);
}

#[test]
fn slots_flow_control_and_clocks_need_no_peer() {
    let ailing = || {
        let mut nodes = cluster(1);
        let Patient { machine, clock_ahead, .. } = &mut nodes[0];
        machine.nics.iter_mut().for_each(|nic| *link(&mut nic.slot) = PcieLink::full(4, 16));
        link(&mut machine.gpus[2].slot).width = 8;
        (machine.nics[0].flow_control, machine.nics[1].flow_control) = (Some(false), None);
        *clock_ahead = Some(-61_700);
        nodes
    };
    let expected = [
        "n1: GPU2 runs on 8 of its 16 lanes",
        "n1: mlx5_0,mlx5_1: 400 Gb/s on PCIe 4 x16, which carries 252",
        "n1: mlx5_0: it is off for every priority",
        "n1: it is 62 s behind the controller's",
        "Note: n1: priority flow control cannot be read on some RoCE ports.",
    ];
    assert_eq!(found(ailing(), &[]), expected);
    assert_eq!(found(ailing(), &[Check::FlowControl, Check::Clock]), expected[..2]);
}

#[test]
fn what_a_node_cannot_confine_is_named() {
    let mut nodes = cluster(2);
    nodes[1].unconfined = Some(Unconfined { cores: true, memory: true, ..Unconfined::default() });
    assert_eq!(found(nodes, &[]), ["n2: it cannot confine cores, memory"]);
}

#[test]
fn what_a_node_tells_never_reaches_the_terminal_raw() {
    let mut nodes = cluster(3);
    nodes[0].machine.driver = Some("\x1b[2J".into());
    assert_eq!(found(nodes, &[]), [r"n1: the version is \x1b[2J, but 550.54.15 on 2 peers"]);
}
