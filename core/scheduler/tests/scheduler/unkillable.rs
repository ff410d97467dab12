//! Jobs that leave a process which will not die.

use std::time::Duration;

use skerry_model::*;
use skerry_scheduler::Effect;

use crate::health_rig::finding;
use crate::rig::*;

const HALF: &str = "nodelist=n1 cpus-per-task=8 mem=32G gres=gpu:4";

/// Its script has exited, and its node goes on listing it.
fn stick(rig: &mut Rig, attempt: AttemptId, share: Option<NodeShare>) {
    rig.running.insert(("n1".into(), attempt), false);
    let end = AttemptEnd {
        attempt,
        cause: EndCause::Exited,
        exit: ExitStatus::default(),
        ago: Duration::ZERO,
        explanation: Text::default(),
        epilog: Default::default(),
        usage: None,
    };
    rig.scheduler
        .attempt_stuck("n1", StuckAttempt { end, processes: "pid 7 (train)".into(), share });
    rig.settle();
}

fn with_half_of_n1_stuck() -> (Rig, AttemptId, NodeShare) {
    let mut rig = Rig::new();
    let job = rig.submit(HALF);
    let (attempt, share) = (rig.view(&job).job.attempt(), rig.share(&job));
    stick(&mut rig, attempt, None);
    (rig, attempt, share)
}

fn let_go(rig: &mut Rig, attempt: AttemptId) {
    rig.report("n1", attempt, EndCause::Exited, ExitStatus::default());
    rig.settle();
}

fn is_forgotten(rig: &Rig) -> bool {
    rig.effects.iter().any(|it| matches!(it, Effect::Order { order: Order::Forget { .. }, .. }))
}

#[test]
fn the_job_ends_and_only_its_own_share_is_withheld_until_the_process_goes() {
    let (mut rig, attempt, stuck) = with_half_of_n1_stuck();
    assert_eq!(rig.status("1"), "COMPLETED");
    let explanation = rig.view("1").job.ending.as_ref().unwrap().explanation.to_string();
    assert_eq!(explanation, "node n1 could not kill pid 7 (train)");
    assert_eq!(rig.out("n1"), "job:1");
    assert_eq!(rig.reason("n1"), "job:1: unkillable: pid 7 (train)");
    assert!(!is_forgotten(&rig));

    for too_much in ["cpus-per-task=9 mem=1G", "mem=33G", "gres=gpu:5", "exclusive"] {
        let job = rig.submit(&format!("nodelist=n1 {too_much}"));
        assert!(rig.status(&job).starts_with("ReqNodeNotAvail"), "{too_much}");
    }
    let rest = rig.submit(HALF);
    assert!(rig.share(&rest).cores.intersection(&stuck.cores).is_empty());
    assert!(rig.share(&rest).gpu_set().intersection(stuck.gpu_set()).is_empty());
    rig.exit(&rest, 0);

    let_go(&mut rig, attempt);
    assert_eq!((rig.out("n1"), rig.status("2")), (String::new(), "n1".into()));
    assert_eq!(rig.happenings(), "job:1 withheld, job:1 cleared");
    assert_eq!(rig.health_history[0].jobs, [JobId(1)]);
}

#[test]
fn no_start_is_planned_on_what_is_withheld() {
    let (mut rig, ..) = with_half_of_n1_stuck();
    let [first, second] = [(); 2].map(|()| rig.submit(&format!("{HALF} time=10")));
    let cores = rig.share(&first).cores;
    rig.wait(60);
    assert_eq!(rig.status(&second), "Resources");
    rig.exit(&first, 0);
    assert_eq!(rig.share(&second).cores, cores);
}

#[test]
fn it_outlasts_restarts_reports_and_administrators_but_not_a_reboot() {
    let (mut rig, attempt, _) = with_half_of_n1_stuck();
    rig.restart();
    stick(&mut rig, attempt, None);
    rig.hold("n1", &[finding("gpu:7", Check::Ecc, Verdict::Withhold)]);
    rig.give_back("n1", "").unwrap();
    rig.hold("n1", &[]);
    for parts in ["", "job:1"] {
        assert!(rig.give_back("n1", parts).unwrap_err().cause.contains("returns by itself"));
    }
    assert!(rig.withhold("n1", "job:2", false).is_err());
    assert_eq!(rig.reason("n1"), "job:1: unkillable: pid 7 (train)");
    let beside = rig.submit(HALF);
    assert_eq!(rig.status(&beside), "n1");
    rig.reboot("n1");
    assert_eq!(rig.out("n1"), "");
}

#[test]
fn an_attempt_that_was_given_up_for_lost_withholds_what_its_node_says() {
    for (knows_its_share, expected) in [(true, "n1"), (false, "ReqNodeNotAvail")] {
        let mut rig = Rig::new();
        let job = rig.submit(&format!("{HALF} no-requeue"));
        let (attempt, share) = (rig.view(&job).job.attempt(), rig.share(&job));
        rig.stops_at_once = false;
        rig.cut("n1");
        rig.wait(3600);
        rig.reconnect("n1");
        rig.set_nodes("n1", NodeAction::Resume).ok();
        let next = rig.submit(HALF);
        assert_eq!(rig.view(&next).job.state, JobState::Pending);
        stick(&mut rig, attempt, knows_its_share.then_some(share));
        assert!(rig.status(&next).starts_with(expected), "{}", rig.status(&next));
    }
}

#[test]
fn a_requeued_job_runs_again_beside_its_own_remnant() {
    let mut rig = Rig::new();
    let job = rig.submit(HALF);
    let (attempt, first) = (rig.view(&job).job.attempt(), rig.share(&job));
    rig.stops_at_once = false;
    rig.event(
        "n1",
        crate::health_rig::xid(first.gpu_set().iter().next().unwrap(), 48, Verdict::Withhold),
    );
    assert_eq!(rig.status(&job), "COMPLETING");
    stick(&mut rig, attempt, None);
    rig.wait(600);
    assert!(rig.share(&job).gpu_set().intersection(first.gpu_set()).is_empty());
    let_go(&mut rig, attempt);
    assert_eq!(rig.status(&job), "n1");
}
