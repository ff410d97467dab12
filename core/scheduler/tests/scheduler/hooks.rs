use std::sync::Arc;
use std::time::Duration;

use skerry_model::{AttemptEnd, ControllerHook, EndCause, EpilogReport, ExitStatus, JobAction};
use skerry_model::{JobState, MailEvent};
use skerry_scheduler::Effect;

use crate::rig::{ALICE, Rig, submission};

fn fail_prolog(rig: &mut Rig, node: &str, job: &str) {
    let attempt = rig.view(job).job.attempt();
    rig.report(node, attempt, EndCause::PrologFailed, ExitStatus::default());
    rig.settle();
}

fn end_hook(rig: &mut Rig, hook: ControllerHook, failure: Option<&str>) {
    let attempt = rig.view("1").job.attempt();
    rig.scheduler.hook_ended(attempt, hook, failure.map(Into::into));
    rig.settle();
}

fn launched(rig: &Rig) -> Vec<&str> {
    rig.launches.iter().map(|(node, _)| node.as_str()).collect()
}

fn letters(rig: &Rig) -> Vec<MailEvent> {
    let event = |effect: &Effect| match effect {
        Effect::Mail { event, .. } => Some(*event),
        _ => None,
    };
    rig.effects.iter().filter_map(event).collect()
}

#[test]
fn the_site_decides_what_a_failed_prolog_does_to_a_batch_job() {
    for (may_requeue, force_requeue, no_hold, expected) in [
        (true, false, false, "launch failed requeued held"),
        (true, false, true, "BeginTime"),
        (false, false, false, "CANCELLED"),
        (false, true, false, "launch failed requeued held"),
    ] {
        let mut rig = Rig::with(|settings| {
            settings.policy.requeue_by_default = may_requeue;
            settings.hooks.flags.force_requeue = force_requeue;
            settings.hooks.flags.no_hold_on_failure = no_hold;
        });
        rig.submit("nodes=2");
        fail_prolog(&mut rig, "n2", "1");
        assert_eq!(rig.status("1"), expected);
        assert!(rig.view("1").explanation.to_string().contains("Prolog failed on n2: as told"));
        assert!(rig.running.is_empty());
    }
}

#[test]
fn a_failed_prolog_of_a_later_component_requeues_the_whole_job() {
    let mut rig = Rig::new();
    rig.submit("gres=gpu:a100:8 : gres=gpu:v100:8");
    fail_prolog(&mut rig, "n3", "1+1");
    assert!(rig.live.values().all(|job| job.state == JobState::Pending) && rig.live.len() == 2);
    assert_eq!(rig.act(ALICE, "1", JobAction::Release), Ok(()));
}

#[test]
fn a_job_ends_with_its_script_and_frees_its_node_after_the_epilog() {
    let mut rig = Rig::new();
    rig.submit("nodes=4 gres=gpu:8");
    rig.submit("nodes=4 gres=gpu:8");
    let (attempt, ended) = (rig.view("1").job.attempt(), rig.now);
    let end = |epilog, ago| AttemptEnd {
        attempt,
        cause: EndCause::Exited,
        exit: ExitStatus::default(),
        ago: Duration::from_secs(ago),
        explanation: "".into(),
        epilog,
        usage: None,
    };
    rig.stops_at_once = false;
    rig.scheduler
        .attempt_ended("n1", end(EpilogReport { is_running: true, failure: "".into() }, 0));
    rig.wait(100);
    assert!(rig.running.values().all(|&is_stopped| is_stopped));
    ["n2", "n3", "n4"]
        .iter()
        .for_each(|it| rig.report(it, attempt, EndCause::Stopped, ExitStatus::default()));
    rig.settle();
    assert_eq!(rig.statuses("1 2"), "COMPLETING Resources");
    rig.scheduler.attempt_ended("n1", end(EpilogReport::default(), 100));
    rig.settle();
    assert_eq!(rig.statuses("1 2"), "COMPLETED n[1-4]");
    assert_eq!(rig.view("1").job.ending.as_ref().unwrap().at, ended);
}

#[test]
fn the_controllers_prolog_gets_a_second_try_and_may_reboot_the_nodes() {
    let mut rig = Rig::with(|settings| settings.hooks.controller_prologs = vec!["/p".into()]);
    rig.submit("");
    rig.connect("n1", 77);
    rig.settle();
    assert_eq!(rig.status("1"), "n1");
    for expected in ["BeginTime", "launch failed requeued held"] {
        end_hook(&mut rig, ControllerHook::Prolog, Some("no"));
        assert_eq!(rig.status("1"), expected);
        rig.wait(10);
    }
    rig.act(ALICE, "1", JobAction::Release).unwrap();
    assert!(launched(&rig).is_empty());
    end_hook(&mut rig, ControllerHook::Prolog, None);
    assert_eq!(launched(&rig), ["n1"]);
}

#[test]
fn the_controllers_epilog_is_asked_for_again_after_a_restart() {
    let mut rig = Rig::with(|settings| settings.hooks.controller_epilogs = vec!["/e".into()]);
    rig.submit("");
    rig.exit("1", 0);
    rig.restart();
    assert_eq!(rig.effects.iter().filter(|it| matches!(it, Effect::Hook { .. })).count(), 2);
    assert_eq!(rig.status("1"), "COMPLETING");
    end_hook(&mut rig, ControllerHook::Epilog, Some("only logged"));
    assert_eq!(rig.status("1"), "COMPLETED");
}

#[test]
fn a_deferred_script_waits_for_no_prolog_that_has_been_removed() {
    let mut rig = Rig::with(|settings| {
        (settings.hooks.node.prologs, settings.hooks.flags.defer_batch) = (vec!["/p".into()], true);
    });
    rig.submit("nodes=3");
    rig.scheduler.prolog_ended("n2", rig.view("1").job.attempt());
    rig.settle();
    rig.restart();
    assert_eq!(launched(&rig), ["n2", "n3"]);
    rig.scheduler.reconfigure(Arc::new(crate::rig::settings()));
    rig.settle();
    assert_eq!(launched(&rig), ["n2", "n3", "n1"]);
}

#[test]
fn a_deferred_script_waits_wherever_batch_has_put_it() {
    let mut rig = Rig::with(|settings| {
        (settings.hooks.node.prologs, settings.hooks.flags.defer_batch) = (vec!["/p".into()], true);
    });
    let mut job = submission(ALICE, "nodes=3 constraint=a100|v100 nodelist=n[1-3]");
    job.spec.script_features = "v100".parse().ok();
    rig.scheduler.submit(job).unwrap();
    rig.settle();
    assert_eq!(launched(&rig), ["n1", "n2"]);
    for node in ["n1", "n2"] {
        rig.scheduler.prolog_ended(node, rig.view("1").job.attempt());
    }
    rig.settle();
    assert_eq!(launched(&rig), ["n1", "n2", "n3"]);
}

#[test]
fn mail_tells_of_the_time_used_and_takes_no_cancellation_for_a_failure() {
    use MailEvent::{End, TimeLimit50, TimeLimit80, TimeLimit90};
    let mut rig = Rig::new();
    rig.submit(
        "time=10 mail=TIME_LIMIT_50 mail=TIME_LIMIT_80 mail=TIME_LIMIT_90 mail=FAIL mail=END",
    );
    for (seconds, count) in [(299, 0), (1, 1), (250, 3)] {
        rig.wait(seconds);
        assert_eq!(letters(&rig).len(), count);
    }
    rig.act(ALICE, "1", JobAction::Cancel).unwrap();
    assert_eq!(letters(&rig), [TimeLimit50, TimeLimit80, TimeLimit90, End]);
}
