//! What an agent finds, laid over what is configured.

use std::sync::Arc;

use skerry_config::{Detection, NodeConfig, Settings};
use skerry_model::{CoreSet, JobState, Link, Megabytes, NodeAction, Verdict};
use skerry_topology::{GresGpu, Machine, Wiring, builtin};

use crate::health_rig::xid;
use crate::rig::*;

/// A DGX A100 whose GPUs have these serial numbers.
fn dgx(serials: &[u32]) -> Machine {
    let mut machine = builtin("dgx-a100").unwrap();
    machine.driver = Some("550.54.15".into());
    machine.gpus.truncate(serials.len());
    machine.wiring.ports.truncate(serials.len());
    machine.wiring.ports.iter_mut().for_each(|port| port.gpu_links.truncate(serials.len()));
    for (index, (gpu, serial)) in machine.gpus.iter_mut().zip(serials).enumerate() {
        (gpu.uuid, gpu.device) =
            (Some(format!("GPU-{serial}")), Some(format!("/dev/nvidia{index}")));
    }
    machine
}

const ALL: &[u32] = &[0, 1, 2, 3, 4, 5, 6, 7];

/// n1's agent restarts, and finds this.
fn find(rig: &mut Rig, machine: Machine) {
    rig.found.insert("n1".into(), machine);
    rig.reconnect("n1");
    rig.settle();
}

fn with_n1(change: impl FnOnce(&mut NodeConfig)) -> Rig {
    let mut rig = Rig::with(|settings| change(&mut settings.nodes[0]));
    find(&mut rig, dgx(ALL));
    rig
}

#[test]
fn a_configured_node_keeps_its_sizes_and_types_and_gains_the_rest() {
    let mut rig = with_n1(|node| {
        (node.machine, node.features) = (Some(machine("big").into()), vec!["own".into()])
    });
    rig.cut("n1");
    rig.restart();
    let node = rig.node("n1");
    assert_eq!((node.cpus(), node.memory), (16, Megabytes(65_536)));
    assert_eq!(node.features.join(","), "own,big,infiniband,driver-550,driver-550.54.15");
    rig.reconnect("n1");
    let job = rig.submit("gres=gpu:big:2 constraint=driver-550");
    let share = rig.share(&job);
    assert_eq!((share.quality.ring, share.nics.len()), (Some(Link::NvLink(12)), 2));
}

#[test]
fn a_node_with_only_a_file_has_the_processors_and_memory_that_it_finds() {
    let mut rig = with_n1(|node| {
        node.machine = builtin("dgx-a100").map(Into::into);
        (node.wired_by_file, node.sized_by_agent) = (true, true);
    });
    find(&mut rig, dgx(ALL).fitted_to(&Machine::plain(2, 48, 1, Megabytes(900_000))));
    let node = rig.node("n1");
    assert_eq!((node.cpus(), node.memory, node.record.drained), (96, Megabytes(900_000), false));
    find(&mut rig, dgx(&[0, 1, 2]));
    assert_eq!(rig.node("n1").record.outage.unwrap().reason.to_string().matches(" of ").count(), 1);
}

#[test]
fn autodetect_ranks_the_links_of_gres_conf_against_those_found() {
    let pair = |links: [i32; 2]| GresGpu { cores: CoreSet::default(), links: Some(links.into()) };
    let (written, unwritten) =
        (Wiring::from_gres(&[pair([-1, 4]), pair([4, -1])]).unwrap(), Wiring::flat(2));
    for (wiring, detection, ring) in [
        (&written, Detection::Supplementary, "NV4"),
        (&written, Detection::Preferred, "NV12"),
        (&unwritten, Detection::Supplementary, "NV12"),
        (&unwritten, Detection::Off, "NODE"),
    ] {
        let mut rig = with_n1(|node| {
            let machine = node.machine.as_mut().map(Arc::make_mut).unwrap();
            machine.gpus.truncate(2);
            (machine.wiring, node.detection) = (wiring.clone(), detection);
        });
        let job = rig.submit("nodelist=n1 gres=gpu:2");
        assert_eq!(rig.share(&job).quality.ring.unwrap().to_string(), ring, "{detection:?}");
    }
}

#[test]
fn findings_follow_the_gpus_that_gres_conf_chose() {
    let mut rig = with_n1(|node| {
        let machine = node.machine.as_mut().map(Arc::make_mut).unwrap();
        machine.gpus.truncate(2);
        machine.gpus[0].device = Some("/dev/nvidia6".into());
        machine.gpus[1].device = Some("/dev/nvidia7".into());
        machine.wiring = Wiring::flat(2);
    });
    rig.event("n1", xid(0, 48, Verdict::Withhold));
    rig.event("n1", xid(7, 48, Verdict::Withhold));
    assert_eq!(rig.happenings(), "node noted, gpu:1 withheld");
    assert_eq!(rig.node("n1").record.health.withheld[0].uuid.as_deref(), Some("GPU-7"));
}

#[test]
fn a_node_with_too_little_is_drained_until_it_is_whole() {
    let mut rig = Rig::new();
    for _ in 0..4 {
        find(&mut rig, Machine { memory: Megabytes(60_000), ..dgx(&ALL[..7]) });
        let reason = "configuration: found 7 of 8 GPUs, 60000 of 65536 MB of memory";
        assert_eq!((rig.out("n1"), rig.reason("n1")), ("node drained".into(), reason.into()));
        assert!(
            rig.set_nodes("n1", NodeAction::Resume).is_err() && rig.give_back("n1", "").is_err()
        );
        find(&mut rig, dgx(ALL));
        assert_eq!(rig.out("n1"), "");
    }
}

#[test]
fn sizes_are_judged_anew_with_the_configuration_and_may_be_taken_on_trust() {
    let changes: [fn(&mut Settings); 3] = [
        |settings| settings.agent.config_overrides = true,
        |settings| settings.nodes[0].pretend = true,
        |settings| settings.nodes[0].machine = Some(Machine::plain(1, 2, 1, Megabytes(512)).into()),
    ];
    for change in changes {
        let mut rig = Rig::new();
        find(&mut rig, Machine::plain(1, 2, 1, Megabytes(1024)));
        assert!(rig.reason("n1").contains("0 of 8 GPUs, 2 of 16 CPUs"));
        change(Arc::make_mut(&mut rig.settings));
        rig.scheduler.reconfigure(rig.settings.clone());
        assert_eq!(rig.out("n1"), "");
    }
}

#[test]
fn a_withheld_gpu_is_followed_by_its_uuid() {
    let mut rig = with_n1(|node| node.machine = None);
    rig.withhold("n1", "gpu:5", false).unwrap();
    find(&mut rig, dgx(&[0, 1, 3, 4, 5, 6, 7]));
    assert_eq!(rig.out("n1"), "gpu:4");
    find(&mut rig, dgx(&[0, 1, 2, 3, 4, 99, 6, 7]));
    assert_eq!(
        (rig.out("n1"), rig.happenings()),
        ("".into(), "gpu:5 withheld, gpu:4 replaced".into())
    );

    rig.withhold("n1", "gpu:7", false).unwrap();
    find(&mut rig, dgx(&[0, 1, 2, 3, 4, 99, 6]));
    assert_eq!(rig.reason("n1"), "administrator: gpu:7 has gone: noisy");
    assert_eq!(rig.out("n1"), "node drained");
}

#[test]
fn a_job_whose_gpus_were_renumbered_is_requeued() {
    let mut rig = with_n1(|node| node.machine = None);
    let jobs = [(); 2].map(|()| rig.submit("nodelist=n1 gres=gpu:4"));
    let stays = jobs.each_ref().map(|job| rig.share(job).gpu_set().contains(0));
    find(&mut rig, dgx(&[0, 1, 2, 3, 5, 6, 7]));
    assert_eq!(jobs.map(|job| rig.view(&job).job.state == JobState::Running), stays);
}

#[test]
fn a_withheld_gpu_can_be_left_out_of_the_configuration() {
    let mut rig = with_n1(|_| {});
    rig.withhold("n1", "gpu:7", false).unwrap();
    let machine =
        Arc::make_mut(&mut rig.settings).nodes[0].machine.as_mut().map(Arc::make_mut).unwrap();
    machine.gpus.truncate(7);
    machine.wiring = Wiring::flat(7);
    rig.scheduler.reconfigure(rig.settings.clone());
    assert_eq!(rig.out("n1"), "");
}

#[test]
fn a_withheld_gpu_that_cannot_be_read_has_not_been_replaced() {
    let mut rig = with_n1(|node| node.machine = None);
    rig.withhold("n1", "gpu:5", false).unwrap();
    let mut unread = dgx(ALL);
    unread.gpus[5].uuid = None;
    for machine in [unread, dgx(ALL)] {
        find(&mut rig, machine);
        assert_eq!((rig.out("n1"), rig.happenings()), ("gpu:5".into(), "gpu:5 withheld".into()));
    }
}
