//! How steps end, also when messages are late, repeated or lost.

use std::time::Duration;

use skerry_model::JobState::*;
use skerry_model::{Caller, ExitStatus, JobAction, JobId, NodeAction, RefusalCode, Signal};
use skerry_model::{Order, StepId, StepNumber, StepOrder, StepStop};
use skerry_scheduler::Effect;

use crate::rig::*;
use crate::step_rig::*;

const TERMINATED: ExitStatus = ExitStatus { code: 0, signal: 15 };

fn control(
    rig: &mut Rig,
    caller: Caller,
    step: u32,
    signal: Option<Signal>,
) -> Result<(), RefusalCode> {
    let outcome = rig.scheduler.control_step(caller, &JobId(1).into(), StepNumber(step), signal);
    rig.settle();
    outcome.map_err(|refusal| refusal.code)
}

fn nodes_told(rig: &Rig, wanted: StepOrder) -> Vec<&str> {
    let told = rig.effects.iter().filter_map(|effect| match effect {
        Effect::StepOrder { node, order, .. } if *order == wanted => Some(node.as_str()),
        _ => None,
    });
    told.collect()
}

fn two_nodes(job: &str, step: &str) -> (Rig, StepId) {
    let mut rig = Rig::running(&format!("nodes=2 {job}"));
    let id = rig.step(step).unwrap().id;
    (rig, id)
}

#[test]
fn a_step_ends_with_its_last_node_and_its_highest_status() {
    for (exit, state) in [(code(0), Completed), (code(3), Failed), (TERMINATED, Cancelled)] {
        let (mut rig, id) = two_nodes("", "");
        for _repeated in 0..2 {
            rig.report_step("n2", id, exit, None);
        }
        rig.wait(5);
        assert_eq!(rig.stored_step(id).state, Running);
        rig.report_step("n1", id, code(0), None);
        rig.settle();
        let step = rig.stored_step(id);
        assert_eq!((step.state, step.exit, step.ended), (state, exit, Some(rig.now)));
        assert_eq!(nodes_told(&rig, StepOrder::Forget), ["n2", "n2", "n1"]);
        rig.brief_step("");
        assert_eq!(rig.view("1").job.derived_exit(), exit);
        assert_eq!(step.usage.user_cpu, Duration::from_secs(2));
        assert_eq!((rig.scheduler.snapshot().step(id), rig.view("1").job.state), (None, Running));
    }
}

#[test]
fn a_cancelled_step_keeps_its_cores_until_it_has_gone() {
    let (mut rig, id) = two_nodes("", "");
    rig.stops_at_once = false;
    assert_eq!(control(&mut rig, BOB, 0, None), Err(RefusalCode::AccessDenied));
    assert_eq!(control(&mut rig, ALICE, 1, None), Err(RefusalCode::InvalidJobId));
    control(&mut rig, ALICE, 0, Some(Signal(10))).unwrap();
    assert_eq!(nodes_told(&rig, StepOrder::Signal(Signal(10))), ["n1", "n2"]);
    assert_eq!(rig.stored_step(id).state, Running);

    control(&mut rig, ALICE, 0, None).unwrap();
    assert_eq!(rig.step("").unwrap_err().code, RefusalCode::NodesBusy);
    rig.confirm_stops();
    rig.step("").unwrap();
    let step = rig.stored_step(id);
    assert_eq!((step.state, step.cancelled_by), (Cancelled, Some(ALICE.uid)));
}

#[test]
fn only_a_steps_own_time_limit_makes_it_a_timeout() {
    for (limit, state) in [("time=1", Timeout), ("time=5", Cancelled), ("", Cancelled)] {
        let (mut rig, id) = two_nodes("", limit);
        rig.wait(61);
        for node in ["n1", "n2"] {
            rig.report_step(node, id, TERMINATED, Some(StepStop::TimeLimit));
        }
        rig.settle();
        assert_eq!(rig.stored_step(id).state, state, "{limit}");
    }
}

#[test]
fn a_jobs_end_is_the_end_of_its_steps() {
    let (mut rig, id) = two_nodes("", "");
    rig.exit("1", 0);
    assert_eq!((rig.stored_step(id).state, rig.view("1").job.state), (Cancelled, Completed));
    assert!(rig.view("1").job.run.as_ref().unwrap().steps.is_empty());
}

#[test]
fn a_step_that_went_well_is_completed_however_late_the_reports() {
    let (mut rig, id) = two_nodes("kind=attended", "");
    rig.stops_at_once = false;
    rig.scheduler.abandon_step(id);
    rig.scheduler.relinquish(ALICE, JobId(1), code(0), false).unwrap();
    ["n1", "n2"].into_iter().for_each(|node| rig.report_step(node, id, code(0), None));
    rig.settle();
    assert_eq!(rig.stored_step(id).state, Completed);
}

#[test]
fn a_stop_reaches_a_node_that_was_away_even_after_a_restart() {
    let (mut rig, id) = two_nodes("", "");
    rig.cut("n2");
    rig.scheduler.abandon_step(id);
    rig.settle();
    rig.restart();
    assert_eq!(rig.stored_step(id).state, Completing);
    rig.connect("n2", 1);
    rig.settle();
    let step = rig.stored_step(id);
    assert_eq!((step.state, step.stop), (Cancelled, Some(StepStop::Abandoned)));
}

#[test]
fn a_node_that_returns_keeps_the_steps_it_should_have_and_no_others() {
    let (mut rig, id) = two_nodes("", "");
    let unknown = StepId { number: StepNumber(7), ..id };
    // srun has yet to reach n2.
    rig.running_steps.remove(&("n2".into(), id));
    rig.running_steps.insert(("n1".into(), unknown), None);
    rig.restart();
    assert_eq!(Vec::from_iter(rig.running_steps.keys().cloned()), [("n1".into(), id)]);
    assert_eq!(rig.stored_step(id).state, Running);
}

#[test]
fn a_lost_node_stops_its_steps_everywhere_and_is_named() {
    let (mut rig, id) = two_nodes("no-kill", "");
    let elsewhere = rig.step("ntasks=1 overlap").unwrap().id;
    rig.set_nodes("n2", NodeAction::Down).unwrap();
    let step = rig.stored_step(id);
    assert_eq!(step.state, NodeFail);
    assert!(step.explanation.to_string().starts_with("node n2 "), "{}", step.explanation);
    assert_eq!(rig.stored_step(elsewhere).state, Running);
    assert_eq!(rig.step("").unwrap().nodes().to_string(), "n1");
}

#[test]
fn a_requeued_job_counts_its_steps_anew_and_ignores_the_old_ones() {
    let (mut rig, old) = two_nodes("", "");
    rig.act(ALICE, "1", JobAction::Requeue { hold: None }).unwrap();
    rig.wait(200);
    let new = rig.step("").unwrap();
    rig.report_step("n1", old, code(1), None);
    rig.scheduler.abandon_step(old);
    rig.settle();
    assert_eq!((new.id.number, rig.stored_step(new.id)), (old.number, new.clone()));
}

#[test]
fn a_job_that_fails_after_a_step_used_up_its_memory_is_out_of_memory() {
    let lack = ExitStatus::OUT_OF_MEMORY;
    for (step, script, expected) in [
        ("", 1, (OutOfMemory, lack)),
        ("", 0, (Completed, code(0))),
        ("mem=10", 1, (Failed, code(1))),
    ] {
        let (mut rig, id) = two_nodes("mem=100", step);
        // The script's node is heard first, and the one that lacked memory last.
        rig.stops_at_once = false;
        rig.report_step("n1", id, code(1), Some(StepStop::Cancelled));
        rig.report("n1", id.attempt, skerry_model::EndCause::Exited, code(script));
        rig.report_step("n2", id, lack, None);
        rig.report("n2", id.attempt, skerry_model::EndCause::Stopped, code(0));
        rig.settle();
        assert_eq!((rig.stored_step(id).state, rig.stored_step(id).exit), (OutOfMemory, lack));
        let job = rig.view("1").job;
        assert_eq!(((job.state, job.exit()), job.derived_exit()), (expected, lack));
    }
}

#[test]
fn a_returning_node_gets_a_lost_launch_before_the_stop_of_a_step() {
    let mut rig = Rig::new();
    rig.cut_off.push("n2".into());
    rig.submit("nodes=2 nodelist=n[1-2]");
    let step = rig.step("nodes=2").unwrap();
    rig.scheduler.abandon_step(step.id);
    rig.reconnect("n2");
    rig.effects.clear();
    rig.settle();
    let orders = rig.effects.iter().filter_map(|effect| match effect {
        Effect::Order { node, order: Order::Launch(_) } if node == "n2" => Some("launch"),
        Effect::StepOrder { node, order: StepOrder::Stop(_), .. } if node == "n2" => Some("stop"),
        _ => None,
    });
    assert_eq!(Vec::from_iter(orders), ["launch", "stop"]);
}

#[test]
fn a_step_waits_until_a_deferred_script_is_launched() {
    let mut rig = Rig::with(|settings| {
        settings.hooks.node.prologs = vec!["/prolog".into()];
        settings.hooks.flags.defer_batch = true;
    });
    rig.submit("nodes=2 nodelist=n[1-2]");
    assert!(rig.step("nodes=2").unwrap_err().code.is_step_wait());
    rig.effects.clear();
    rig.scheduler.prolog_ended("n2", rig.view("1").job.attempt());
    rig.settle();
    assert!(rig.effects.contains(&Effect::StepRoom(JobId(1))));
    rig.step("nodes=2").unwrap();
}
