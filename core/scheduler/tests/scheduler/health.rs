//! Parts going out of service and coming back, and what becomes of their jobs.

use std::time::Duration;

use skerry_model::Verdict::{Application, Drain, Record, Withhold};
use skerry_model::*;
use skerry_scheduler::Effect;

use crate::health_rig::{finding, xid};
use crate::rig::*;

fn first_gpu(rig: &Rig, job: &str) -> u32 {
    rig.share(job).gpu_set().iter().next().unwrap()
}

/// Reports that the script on n1 ended a second ago.
fn ended_earlier(rig: &mut Rig, job: &str, code: u8) {
    let attempt = rig.view(job).job.attempt();
    rig.running.remove(&("n1".into(), attempt));
    let (exit, ago) = (ExitStatus { code, signal: 0 }, Duration::from_secs(1));
    let end = AttemptEnd {
        attempt,
        cause: EndCause::Exited,
        exit,
        ago,
        explanation: "".into(),
        epilog: Default::default(),
        usage: None,
    };
    rig.scheduler.attempt_ended("n1", end);
    rig.settle();
}

#[test]
fn a_bad_gpu_costs_only_its_own_job_which_is_told_why() {
    let mut rig = Rig::new();
    let [victim, neighbour] = [(); 2].map(|()| rig.submit("nodelist=n1 gres=gpu:2"));
    let bad = first_gpu(&rig, &victim);
    rig.event("n1", xid(bad, 48, Withhold));
    assert_eq!(rig.out("n1"), format!("gpu:{bad}"));
    assert_eq!(rig.statuses("1 2"), "BeginTime n1");
    assert_eq!(rig.health_history[0].jobs, [JobId(1)]);
    let told = rig.effects.iter().filter_map(|effect| match effect {
        Effect::Order { order: Order::Explain { words, .. }, .. } => Some(words.to_string()),
        Effect::Order { order: Order::Stop { cause, .. }, .. } => Some(cause.to_string()),
        _ => None,
    });
    let cause = format!("node n1: gpu:{bad}: Xid 48: broken");
    let line = format!("the job is requeued for a fault of {cause}");
    assert_eq!(Vec::from_iter(told), [&line, "node_failure"]);

    rig.restart();
    rig.wait(10);
    assert!(!rig.share(&victim).gpu_set().contains(bad));
    assert_eq!(rig.view(&victim).explanation.to_string(), format!("requeued: {cause}"));
    assert_eq!(rig.view(&neighbour).job.restarts, 0);
}

#[test]
fn an_applications_fault_is_only_recorded() {
    let mut rig = Rig::new();
    let job = rig.submit("nodelist=n1 gres=gpu:8");
    rig.wait(1);
    (0..5).for_each(|_| rig.event("n1", xid(0, 13, Application)));
    assert_eq!((rig.out("n1"), rig.status(&job)), ("".into(), "n1".into()));
    assert_eq!(rig.health_history.len(), 5);
    rig.exit(&job, 1);
    assert_eq!(rig.status(&job), "FAILED");
}

#[test]
fn a_job_that_cannot_be_requeued_ends_as_node_fail() {
    for words in ["no-requeue", "kind=attended"] {
        let mut rig = Rig::new();
        let job = rig.submit(&format!("nodelist=n1 gres=gpu:8 {words}"));
        rig.event("n1", xid(3, 48, Withhold));
        assert_eq!(rig.status(&job), "NODE_FAIL");
        assert_eq!(rig.view(&job).explanation, "node n1: gpu:3: Xid 48: broken".into());
    }
}

#[test]
fn a_script_that_ended_just_before_the_report_is_requeued_only_if_it_failed() {
    for (code, expected) in [(1, "BeginTime"), (0, "COMPLETED")] {
        let mut rig = Rig::new();
        let job = rig.submit("nodelist=n1 gres=gpu:8");
        rig.wait(60);
        rig.tell("n1", 1, xid(3, 48, Withhold));
        ended_earlier(&mut rig, &job, code);
        assert_eq!(rig.status(&job), expected);
    }
}

#[test]
fn another_nodes_fault_turns_a_failure_into_a_requeue_but_not_a_cancellation() {
    for (cancels, expected) in [(false, "BeginTime"), (true, "CANCELLED")] {
        let mut rig = Rig::new();
        rig.stops_at_once = false;
        let job = rig.submit("nodelist=n[1-2] nodes=2 gres=gpu:8");
        match cancels {
            true => rig.act(ALICE, &job, JobAction::Cancel).unwrap(),
            false => rig.exit(&job, 1),
        }
        rig.event("n2", xid(0, 48, Withhold));
        rig.confirm_stops();
        rig.settle();
        assert_eq!(rig.status(&job), expected);
    }
}

#[test]
fn no_kill_gives_up_the_node_and_a_component_takes_its_whole_job_back() {
    let mut rig = Rig::new();
    let job = rig.submit("nodelist=n[1-2] nodes=2 gres=gpu:8 no-kill");
    rig.event("n2", xid(0, 48, Withhold));
    assert_eq!(rig.view(&job).job.state, JobState::Running);
    assert!(rig.node("n2").allocated_gpus.is_empty());

    let whole = rig.submit("nodelist=n3 : nodelist=n4 gres=gpu:4");
    rig.event("n4", xid(first_gpu(&rig, "3"), 48, Withhold));
    rig.wait(10);
    assert_eq!((rig.statuses("2 3"), rig.view(&whole).job.restarts), ("n3 n4".into(), 1));
}

#[test]
fn a_drain_lets_jobs_finish_and_requeues_those_that_fail() {
    let mut rig = Rig::new();
    let [good, bad] = [(); 2].map(|()| rig.submit("nodelist=n1"));
    rig.wait(1);
    rig.hold("n1", &[finding("node", Check::Mount, Drain).with_code("/home")]);
    assert_eq!(
        (rig.reason("n1"), rig.statuses("1 2")),
        ("mount /home: broken".into(), "n1 n1".into())
    );
    rig.exit(&good, 0);
    rig.exit(&bad, 1);
    rig.wait(10);
    assert_eq!(rig.statuses("1 2"), "COMPLETED ReqNodeNotAvail");
    rig.hold("n1", &[]);
    assert_eq!((rig.reason("n1"), rig.status(&bad)), ("".into(), "n1".into()));
    rig.exit(&bad, 1);
    assert_eq!(rig.status(&bad), "FAILED");
}

#[test]
fn health_never_undoes_an_administrators_drain() {
    let full = [finding("node", Check::Disk, Drain)];
    let mut rig = Rig::new();
    rig.set_nodes("n1", NodeAction::Drain).unwrap();
    for node in ["n1", "n2"] {
        rig.hold(node, &full);
    }
    rig.set_nodes("n2", NodeAction::Drain).unwrap();
    for node in ["n1", "n2"] {
        rig.hold(node, &[]);
        assert_eq!((rig.out(node), rig.reason(node)), ("drained".into(), "repairs".into()));
    }
}

#[test]
fn resuming_a_node_leaves_the_gpu_that_drained_it_out() {
    let mut rig = Rig::new();
    rig.event("n1", xid(2, 79, Drain));
    assert_eq!(rig.out("n1"), "gpu:2 drained");
    rig.set_nodes("n1", NodeAction::Resume).unwrap();
    rig.restart();
    assert_eq!(rig.out("n1"), "gpu:2");
    let job = rig.submit("nodelist=n1 exclusive");
    assert_eq!(rig.share(&job).gpu_set().to_string(), "0-1,3-7");
}

#[test]
fn a_job_that_needs_a_withheld_gpu_waits_and_holds_up_nobody() {
    let mut rig = Rig::new();
    rig.event("n1", xid(2, 48, Withhold));
    let job = rig.submit("nodelist=n1 gres=gpu:8");
    rig.submit("nodelist=n1 gres=gpu:7");
    assert_eq!(rig.statuses("1 2"), "ReqNodeNotAvail n1");
    let view = rig.view(&job);
    assert_eq!(view.unavailable_nodes.to_string(), "n1");
    assert_eq!(view.explanation, "withheld: gpu:2 of n1".into());
    rig.exit("2", 0);
    rig.give_back("n1", "gpu:2").unwrap();
    assert_eq!(rig.status(&job), "n1");
}

#[test]
fn an_event_counts_once_and_lasts_until_a_reboot() {
    let mut rig = Rig::new();
    rig.event("n1", xid(2, 48, Withhold));
    rig.restart();
    rig.give_back("n1", "").unwrap();
    rig.tell("n1", 1, xid(2, 48, Withhold));
    rig.settle();
    assert_eq!(rig.out("n1"), "");
    assert_eq!(rig.effects.last(), Some(&Effect::HealthStored { node: "n1".into(), number: 1 }));

    rig.event("n1", xid(2, 48, Withhold));
    rig.event("n1", xid(2, 64, Withhold));
    rig.reboot("n1");
    rig.tell("n1", 1, xid(5, 48, Withhold));
    rig.settle();
    assert_eq!(rig.out("n1"), "gpu:5");
    let expected = "gpu:2 withheld, gpu:2 returned, gpu:2 withheld, gpu:2 noted, gpu:2 rebooted, \
                    gpu:5 withheld";
    assert_eq!(rig.happenings(), expected);
}

#[test]
fn the_third_failure_in_a_day_needs_an_administrator() {
    let narrow = [finding("gpu:1", Check::PcieWidth, Withhold)];
    let mut rig = Rig::new();
    let mut flap = |hours_later: u64| {
        rig.wait(hours_later * 3600);
        rig.hold("n1", &narrow);
        rig.restart();
        rig.hold("n1", &[]);
        rig.out("n1")
    };
    assert_eq!([0, 13, 13, 1].map(&mut flap), ["", "", "", "gpu:1"]);
    rig.reboot("n1");
    assert_eq!(rig.out("n1"), "gpu:1");
    rig.give_back("n1", "gpu:1").unwrap();
    rig.hold("n1", &narrow);
    rig.hold("n1", &[]);
    assert_eq!(rig.out("n1"), "");
}

#[test]
fn a_part_is_out_until_all_its_causes_are_over_or_overruled() {
    let (narrow, worn) =
        (finding("gpu:1", Check::PcieWidth, Withhold), finding("gpu:1", Check::Ecc, Withhold));
    let mut rig = Rig::new();
    rig.hold("n1", &[narrow.clone(), worn.clone()]);
    rig.hold("n1", &[Finding { verdict: Record, ..narrow }, worn]);
    assert_eq!(rig.reason("n1"), "gpu:1: ECC: broken");
    rig.give_back("n[1-4]", "gpu:1").unwrap();
    rig.restart();
    assert_eq!(rig.out("n1"), "");
    assert_eq!(rig.node("n1").record.health.warnings().count(), 2);
}

#[test]
fn an_administrators_withholding_spares_the_job_unless_told_and_outlasts_reboots() {
    let mut rig = Rig::new();
    rig.submit("nodelist=n1 gres=gpu:8");
    rig.submit("nodelist=n2 gres=gpu:8");
    rig.withhold("n[1-2]", "gpu:0", false).unwrap();
    assert_eq!(rig.statuses("1 2"), "n1 n2");
    rig.withhold("n1", "gpu:0", true).unwrap();
    rig.event("n2", xid(0, 48, Withhold));
    assert_eq!(rig.statuses("1 2"), "BeginTime BeginTime");
    rig.reboot("n2");
    assert_eq!(rig.reason("n2"), "gpu:0: administrator: noisy");
}

#[test]
fn a_wrong_word_changes_nothing() {
    let mut rig = Rig::new();
    let cause = |outcome: Result<(), Refusal>| outcome.unwrap_err().cause;
    assert_eq!(
        cause(rig.withhold("n1", "gpu:0 gpu:8", false)),
        "n1 has no gpu:8: its GPUs are 0-7"
    );
    assert_eq!(
        cause(rig.withhold("n1", "nic:ib0", false)),
        "n1 has no nic:ib0: no NICs are known there"
    );
    assert_eq!(cause(rig.withhold("n[1-5]", "gpu:0", false)), "the cluster has no node n5");
    assert_eq!(cause(rig.give_back("n1", "")), "nothing is withheld there");
    rig.event("n1", xid(70, 48, Withhold));
    assert_eq!((rig.out("n1"), rig.happenings()), ("".into(), "node noted".into()));
}

#[test]
fn placement_routes_round_dead_links_and_nics() {
    let mut rig = Rig::with(|settings| {
        for node in &mut settings.nodes {
            (node.machine, node.pretend) =
                (skerry_topology::builtin("dgx-a100").map(Into::into), true);
        }
    });
    let probe = rig.submit("nodelist=n[1-2] nodes=2 gres=gpu:8");
    let nic = rig.share(&probe).nics[0].clone();
    rig.wait(1);
    let port = finding(&format!("nic:{nic}"), Check::PortDown, Withhold);
    rig.hold("n1", &[port, finding("nvlink:0", Check::NvLink, Withhold)]);
    assert_eq!(rig.status(&probe), "n[1-2]");
    rig.exit(&probe, 1);
    rig.wait(10);
    let whole = rig.share(&probe);
    assert!(!whole.nics.contains(&nic) && whole.quality.ring.unwrap().is_pcie(), "{whole:?}");
    rig.exit(&probe, 0);

    let job = rig.submit("nodelist=n1 gres=gpu:7");
    assert_eq!(rig.share(&job).gpu_set().to_string(), "1-7");
}

#[test]
fn a_node_returns_with_its_storage_however_often_that_goes() {
    let mut rig = Rig::new();
    for _ in 0..5 {
        rig.hold("n1", &[finding("node", Check::Mount, Drain)]);
        assert_eq!(rig.out("n1"), "node drained");
        rig.hold("n1", &[]);
    }
    assert_eq!(rig.out("n1"), "");
}
