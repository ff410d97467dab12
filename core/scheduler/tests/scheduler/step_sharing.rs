//! Steps side by side in one job.

use skerry_config::NodeConfig;
use skerry_model::{JobAction, JobId, RefusalCode};
use skerry_scheduler::Effect;
use skerry_topology::Machine;

use crate::rig::*;
use crate::step_rig::*;

#[track_caller]
fn wait_of(rig: &mut Rig, words: &str) -> String {
    let refusal = rig.step(words).unwrap_err();
    assert!(refusal.code.is_step_wait(), "{words}: {refusal}");
    refusal.cause
}

fn was_told_of_room(rig: &mut Rig) -> bool {
    std::mem::take(&mut rig.effects).contains(&Effect::StepRoom(JobId(1)))
}

#[test]
fn exact_steps_share_a_node_and_a_further_one_waits() {
    let mut rig = Rig::running("ntasks=2");
    let first = rig.step("ntasks=1 exact").unwrap();
    assert_eq!(wait_of(&mut rig, "ntasks=1"), "it waits for CPUs on n1, in use by step 1.0");
    rig.step("ntasks=1 exact").unwrap();
    assert_eq!(
        wait_of(&mut rig, "ntasks=1 exact"),
        "it waits for CPUs on n1, in use by steps 1.0, 1.1"
    );
    wait_of(&mut rig, "ntasks=1 exact overcommit");
    assert!(!was_told_of_room(&mut rig));

    rig.finish_step(&first);
    assert!(was_told_of_room(&mut rig));
    assert_eq!(rig.step("ntasks=1 exact").unwrap().shares[0].cores, first.shares[0].cores);
}

#[test]
fn an_overlapping_step_neither_waits_nor_blocks() {
    let mut rig = Rig::running("ntasks=2 mem=2G gres=gpu:2");
    let before = rig.step("overlap mem=2G").unwrap();
    let plain = rig.step("mem=2G").unwrap();
    let after = rig.step("overlap mem=2G").unwrap();
    assert_eq!((&before.shares, &after.shares), (&plain.shares, &plain.shares));
}

#[test]
fn only_memory_that_is_asked_for_is_kept_from_others() {
    let mut rig = Rig::running("ntasks=8 mem=4G");
    rig.step("ntasks=1 exact").unwrap();
    rig.step("ntasks=1 exact mem=3G").unwrap();
    assert_eq!(
        wait_of(&mut rig, "ntasks=1 exact mem=2G"),
        "it waits for memory on n1, in use by step 1.1"
    );
    rig.step("ntasks=2 exact mem-per-cpu=512").unwrap();
    wait_of(&mut rig, "ntasks=1 exact mem=1");
    assert_eq!(rig.step("ntasks=1 exact mem=0").unwrap().shares[0].memory, None);
}

#[test]
fn gpus_and_other_generic_resources_go_to_one_step_at_a_time() {
    let mut rig = Rig::running("ntasks=8 gres=gpu:4 gres=nvme:2");
    let whole = rig.step("ntasks=1 exact").unwrap();
    assert_eq!(
        wait_of(&mut rig, "ntasks=1 exact gpus=1"),
        "it waits for GPUs on n1, in use by step 1.0"
    );
    assert!(wait_of(&mut rig, "ntasks=1 exact gres=nvme:1").contains("generic resources"));
    rig.step("ntasks=1 exact gres=none").unwrap();
    rig.finish_step(&whole);

    let [one, other] = [(); 2].map(|()| rig.step("ntasks=1 exact gres=gpu:2 gres=nvme:1").unwrap());
    assert_eq!(one.shares[0].gpus.union(other.shares[0].gpus), whole.shares[0].gpus);
    wait_of(&mut rig, "ntasks=1 exact gres=nvme:1");
}

#[test]
fn a_step_gets_gpus_of_one_socket_and_the_cores_beside_them() {
    let dgx = skerry_topology::builtin("dgx-1").unwrap();
    let machine = Machine { wiring: dgx.wiring.fitted(dgx.cores(), 16), ..machine("v100") };
    let mut rig = Rig::with(|settings| settings.nodes[0].machine = Some(machine.clone().into()));
    rig.submit("nodelist=n1 exclusive");
    for _ in 0..2 {
        let share = &rig.step("ntasks=1 gpus=4 cpus-per-task=8").unwrap().shares[0];
        assert_eq!(machine.wiring.cores_near(share.gpus), Some(share.cores.clone()));
    }
}

#[test]
fn steps_go_to_the_least_used_node_that_will_do() {
    let mut rig = Rig::running("ntasks=20");
    let mut nodes = |words| rig.step(words).unwrap().nodes().to_string();
    assert_eq!([(); 3].map(|()| nodes("ntasks=1 exact")), ["n1", "n2", "n1"]);
    assert_eq!(nodes("nodes=1 ntasks=4 exact"), "n1");
    assert_eq!(nodes("nodes=1-2 ntasks=2 cpus-per-task=4"), "n1");
}

#[test]
fn a_step_waits_rather_than_exceed_its_tasks_per_node() {
    let mut rig = Rig::running("nodes=2 ntasks-per-node=4");
    rig.step("nodelist=n1 ntasks=3 exact").unwrap();
    wait_of(&mut rig, "ntasks=4 ntasks-per-node=2 exact");
    assert_eq!(
        by_node(&rig.step("ntasks=4 exact").unwrap(), |share| share.ranks.len()),
        "n1:1 n2:3"
    );
}

#[test]
fn what_steps_hold_outlasts_the_controller_and_comes_free_node_by_node() {
    let mut rig = Rig::running("nodes=2");
    let step = rig.step("").unwrap();
    rig.restart();
    wait_of(&mut rig, "ntasks=1");
    rig.report_step("n2", step.id, code(0), None);
    let next = rig.step("ntasks=1").unwrap();
    assert_eq!(format!("{} on {}", next.id, next.nodes()), "1.1 on n2");
}

#[test]
fn a_step_waits_while_its_job_is_suspended_and_no_longer_once_it_ends() {
    let mut rig = Rig::running("");
    rig.act(ROOT, "1", JobAction::Suspend).unwrap();
    assert_eq!(wait_of(&mut rig, ""), "job 1 is SUSPENDED");
    rig.effects.clear();
    rig.act(ROOT, "1", JobAction::Resume).unwrap();
    assert!(was_told_of_room(&mut rig));
    rig.step("").unwrap();

    rig.stops_at_once = false;
    rig.act(ALICE, "1", JobAction::Cancel).unwrap();
    assert!(was_told_of_room(&mut rig));
    assert_eq!(rig.step("").unwrap_err().code, RefusalCode::AlreadyEnding);
}

#[test]
fn one_step_spans_a_thousand_nodes() {
    let node = |n| NodeConfig {
        machine: Some(machine("h100").into()),
        ..NodeConfig::new(&format!("n{n}"))
    };
    let mut rig = Rig::with(|settings| settings.nodes = (1..=1000).map(node).collect());
    rig.submit("nodes=1000 ntasks-per-node=8 gpus-per-task=1");
    let step = rig.brief_step("ntasks=8000 plane=1");
    assert!(step.shares.iter().all(|share| share.ranks.len() == 8 && share.gpus.len() == 8));
    assert_eq!(step.shares[999].ranks.last(), Some(7999));
    assert_eq!(rig.finished_steps.len(), 1);

    let request = step_request("ntasks=8000 plane=1 overlap");
    let mut creations = (0..100).map(|_| rig.scheduler.create_step(ALICE, JobId(1), &request));
    let refusal = creations.find_map(Result::err).unwrap();
    assert!(refusal.code.is_step_wait() && refusal.cause.contains("8 MiB"), "{refusal}");
}

#[test]
fn a_site_can_limit_the_steps_of_a_job() {
    let mut rig = Rig::with(|settings| settings.policy.max_step_count = 2);
    rig.submit("");
    assert_eq!([(); 2].map(|()| rig.brief_step("").id.number.0), [0, 1]);
    assert_eq!(rig.step("").unwrap_err().code, RefusalCode::StepLimit);
}
