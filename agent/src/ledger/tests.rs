use skerry_model::StepStop;

use super::*;
use crate::fixtures::{attempt, launch};

const NOW: Timestamp = Timestamp(5000);

fn order_launch(ledger: &mut Ledger, job: u32) -> Option<Action> {
    ledger.on_order(Order::Launch(launch(job).into()), NOW)
}

fn order_stop(ledger: &mut Ledger, job: u32) -> Option<Action> {
    ledger.on_order(Order::Stop { attempt: attempt(job), cause: StopCause::Cancelled }, NOW)
}

fn forget(ledger: &mut Ledger, job: u32) -> Option<Action> {
    ledger.on_order(Order::Forget { attempt: attempt(job) }, NOW)
}

fn end(cause: EndCause) -> End {
    End::new(cause, Timestamp(3000), "")
}

fn reports(ledger: &mut Ledger) -> Vec<(u32, EndCause)> {
    let reports = std::iter::from_fn(|| ledger.next_report(NOW));
    let summary = |report| match report {
        Report::Attempt(end) => (end.attempt.job.0, end.cause),
        other => panic!("{other:?}"),
    };
    reports.map(summary).collect()
}

#[test]
fn an_attempt_starts_once_however_often_it_is_launched() {
    let mut ledger = Ledger::default();
    assert_eq!(order_launch(&mut ledger, 1), Some(Action::Start(launch(1).into())));
    assert_eq!(order_launch(&mut ledger, 1), None);
    ledger.on_supervisor_gone(attempt(1), Some(end(EndCause::Exited)));
    assert_eq!(reports(&mut ledger), [(1, EndCause::Exited)]);
    assert_eq!(order_launch(&mut ledger, 1), None);
    assert_eq!(reports(&mut ledger), [(1, EndCause::Exited)]);
    assert_eq!(forget(&mut ledger, 1), Some(Action::Erase(attempt(1))));
    assert_eq!(order_launch(&mut ledger, 1), None);
}

#[test]
fn stopping_an_unknown_attempt_ends_it_for_good() {
    let mut ledger = Ledger::default();
    assert!(matches!(order_stop(&mut ledger, 1), Some(Action::Record(..))));
    assert_eq!(reports(&mut ledger), [(1, EndCause::Stopped)]);
    assert_eq!(order_stop(&mut ledger, 1), None);
    assert_eq!(reports(&mut ledger), [(1, EndCause::Stopped)]);
    assert_eq!(order_launch(&mut ledger, 1), None);
}

#[test]
fn every_hello_repeats_an_end_until_it_is_forgotten() {
    let mut ledger = Ledger::default();
    order_launch(&mut ledger, 1);
    order_launch(&mut ledger, 2);
    ledger.on_supervisor_gone(attempt(1), Some(end(EndCause::Exited)));
    assert_eq!(forget(&mut ledger, 2), None);
    for _ in 0..2 {
        let Inventory { running, ended, .. } = ledger.hello(NOW);
        assert_eq!((running, ended[0].ago.as_secs()), (vec![attempt(2)], 2));
        assert!(!ledger.has_report());
    }
    forget(&mut ledger, 1);
    assert_eq!(ledger.hello(NOW).ended, []);
}

#[test]
fn a_dead_supervisors_attempt_runs_until_its_leftovers_are_gone() {
    let mut ledger = Ledger::default();
    order_launch(&mut ledger, 1);
    assert_eq!(ledger.on_supervisor_gone(attempt(1), None), Some(Action::Sweep(attempt(1))));
    assert_eq!(order_stop(&mut ledger, 1), None);
    assert_eq!(ledger.hello(NOW), Inventory { running: vec![attempt(1)], ..Inventory::default() });
    assert!(matches!(ledger.on_swept(attempt(1), NOW), Some(Action::Record(..))));
    assert_eq!(reports(&mut ledger), [(1, EndCause::NodeFault)]);
}

#[test]
fn records_are_adopted_by_what_they_show_and_a_reboot_keeps_only_real_ends() {
    let (erase, sweep) = (Some(Action::Erase(attempt(1))), Some(Action::Sweep(attempt(1))));
    let [exited, fault] = [EndCause::Exited, EndCause::NodeFault].map(end).map(Found::Ended);
    for (found, has_rebooted, action, running_and_ended) in [
        (Found::Running, false, None, (1, 0)),
        (Found::Orphaned, false, sweep, (1, 0)),
        (Found::Unstarted, false, erase.clone(), (0, 0)),
        (fault.clone(), false, None, (0, 1)),
        (exited, true, None, (0, 1)),
        (fault, true, erase.clone(), (0, 0)),
        (Found::Orphaned, true, erase, (0, 0)),
    ] {
        let mut ledger = Ledger::default();
        assert_eq!(ledger.adopt(attempt(1), found, has_rebooted), action);
        let Inventory { running, ended, .. } = ledger.hello(NOW);
        assert_eq!((running.len(), ended.len()), running_and_ended);
    }
}

#[test]
fn an_older_epoch_is_refused_until_its_cluster_is_abandoned() {
    let mut ledger = Ledger::new(4);
    assert_eq!(ledger.admit_epoch(4), Ok(false));
    assert_eq!(ledger.admit_epoch(5), Ok(true));
    assert_eq!(ledger.admit_epoch(4), Err(StaleEpoch { offered: 4, seen: 5 }));
    order_launch(&mut ledger, 1);
    let stop = Instruction::Stop(StopCause::Cancelled);
    assert_eq!(ledger.abandon(), [Action::Tell(attempt(1), stop)]);
    ledger.on_supervisor_gone(attempt(1), Some(end(EndCause::Stopped)));
    assert_eq!(ledger.abandon(), [Action::Erase(attempt(1))]);
    assert_eq!(ledger.hello(NOW), Inventory::default());
    assert_eq!(ledger.admit_epoch(1), Ok(true));
    assert!(order_launch(&mut ledger, 1).is_some());
}

fn step(number: u32) -> StepId {
    StepId { attempt: attempt(1), number: StepNumber(number) }
}

fn exited() -> Option<StepResult> {
    Some(StepResult { exit: ExitStatus::default(), stop: None, at: NOW, usage: Default::default() })
}

/// The steps' ends that come before any attempt's.
fn step_reports(ledger: &mut Ledger) -> Vec<(u32, Option<StepStop>)> {
    let next = || match ledger.next_report(NOW)? {
        Report::Step(end) => Some((end.step.number.0, end.stop)),
        Report::Attempt(_) | Report::Prepared(_) | Report::Stuck(_) => None,
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_steps_end_is_repeated_until_it_is_forgotten() {
    let mut ledger = Ledger::default();
    order_launch(&mut ledger, 1);
    ledger.on_step(step(0), exited());
    ledger.on_step(step(0), None);
    ledger.on_step(step(1), None);
    assert_eq!(step_reports(&mut ledger), [(0, None)]);
    assert_eq!(ledger.on_step_order(step(0), StepOrder::Stop(StepStop::Cancelled), NOW), None);
    assert_eq!(step_reports(&mut ledger), [(0, None)]);
    assert_eq!(ledger.on_step_order(step(1), StepOrder::Forget, NOW), None);
    let hello = ledger.hello(NOW);
    assert_eq!((hello.running_steps, hello.ended_steps[0].step), (vec![step(1)], step(0)));

    let forget = Action::Tell(attempt(1), Instruction::Step(StepNumber(0), StepOrder::Forget));
    assert_eq!(ledger.on_step_order(step(0), StepOrder::Forget, NOW), Some(forget));
    assert_eq!(ledger.hello(NOW).ended_steps, []);
}

#[test]
fn every_stop_is_answered_and_steps_end_with_their_supervisor() {
    let (mut ledger, stop) = (Ledger::default(), StepOrder::Stop(StepStop::Abandoned));
    assert_eq!(ledger.on_step_order(step(0), stop, NOW), None);
    assert_eq!(step_reports(&mut ledger), [(0, Some(StepStop::Abandoned))]);

    order_launch(&mut ledger, 1);
    ledger.on_step(step(1), None);
    assert!(ledger.on_step_order(step(2), stop, NOW).is_some());
    ledger.on_supervisor_gone(attempt(1), None);
    assert!(!ledger.has_report());
    ledger.on_swept(attempt(1), NOW);
    let expected = [(1, Some(StepStop::NodeFailure)), (2, Some(StepStop::Abandoned))];
    assert_eq!(step_reports(&mut ledger), expected);
    forget(&mut ledger, 1);
    assert_eq!(ledger.hello(NOW), Inventory::default());
}
