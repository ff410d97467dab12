//! Who is preempted, and when nobody is.

use skerry_config::Enforcement;
use skerry_model::*;

use crate::preemption_rig::*;
use crate::rig::*;

/// The jobs that have been warned, stopped or suspended.
fn victims(rig: &Rig) -> Vec<u32> {
    let is_hit = |job: &&Job| job.restarts > 0 || job.run.iter().any(|it| it.preemption.is_some());
    rig.live.values().filter(is_hit).map(|job| job.id.0).collect()
}

#[test]
fn the_least_work_is_lost() {
    let mut rig = on_nodes(2);
    rig.submit("qos=spot gres=gpu:8 time=600");
    rig.wait(3600);
    rig.submit("qos=spot gres=gpu:4 time=600");
    rig.wait(1800);
    rig.submit_each(&["qos=spot gres=gpu:2 time=600"; 2]);
    rig.wait(2000);
    rig.submit("qos=urgent gres=gpu:4");
    assert_eq!(victims(&rig), [3, 4]);
}

#[test]
fn one_dearer_victim_is_taken_in_place_of_several_that_add_up_to_more() {
    let mut rig = on_nodes(1);
    rig.submit_each(&[
        "gres=gpu:1",
        "qos=spot gres=gpu:3",
        "qos=spot gres=gpu:2",
        "qos=spot gres=gpu:2",
    ]);
    rig.submit("qos=urgent gres=gpu:3");
    assert_eq!(victims(&rig), [2]);

    let mut rig = on_nodes(4);
    rig.submit_each(&["qos=spot gres=gpu:8"; 2]);
    rig.wait(30);
    rig.submit_each(&["qos=spot gres=gpu:8 nodes=2", "qos=urgent gres=gpu:8 nodes=2"]);
    assert_eq!(victims(&rig), [3]);
}

#[test]
fn a_lower_class_goes_first_whatever_it_loses() {
    let mut rig = on_nodes(2);
    rig.submit("qos=spot gres=gpu:8");
    rig.wait(3000);
    rig.submit_each(&["qos=dear gres=gpu:8", "qos=urgent gres=gpu:8"]);
    assert_eq!(victims(&rig), [1]);
}

#[test]
fn among_equal_losses_the_best_ring_decides() {
    let mut rig = preempting(|settings| {
        settings.nodes.truncate(1);
        settings.partitions.truncate(1);
        settings.nodes[0].machine = skerry_topology::builtin("dgx-1").map(Into::into);
    });
    rig.submit_each(&["qos=spot gres=gpu:1"; 8]);
    for count in [2, 4] {
        let urgent = rig.submit(&format!("qos=urgent gres=gpu:{count}"));
        let quality = rig.view(&urgent).job.run.as_ref().unwrap().shares[0].quality;
        assert_eq!(quality.ring, quality.ideal_ring);
    }
    assert_eq!(victims(&rig).len(), 6);
}

#[test]
fn nobody_is_preempted_in_vain() {
    let mut rig = on_nodes(4);
    rig.submit_each(&[
        "qos=spot gres=gpu:4 nodelist=n[1-4]",
        "gres=gpu:1 nodelist=n1 licenses=solver:2",
    ]);
    rig.reserve("nodes=n2 start=30 flags=IGNORE_JOBS").unwrap();
    rig.set_nodes("n3", NodeAction::Drain).unwrap();
    for words in
        ["nodelist=n1", "nodelist=n2", "nodelist=n3", "nodes=2", "nodelist=n4 licenses=solver"]
    {
        let job = rig.submit(&format!("qos=urgent gres=gpu:8 {words}"));
        rig.act(ALICE, &job, JobAction::Cancel).unwrap();
    }
    assert_eq!(victims(&rig), [0_u32; 0]);
}

#[test]
fn each_task_of_an_array_preempts_for_itself_within_the_throttle() {
    let mut rig = on_nodes(1);
    rig.submit_each(&["qos=gentle gres=gpu:2"; 4]);
    rig.submit("qos=urgent gres=gpu:1 array=1-8%3");
    assert_eq!(victims(&rig).len(), 2);
    rig.wait(GRACE);
    assert_eq!(rig.statuses("5_1 5_2 5_3 5_4"), "n1 n1 n1 JobArrayTaskLimit");
}

#[test]
fn jobs_that_wait_for_victims_count_against_limits() {
    let mut rig = preempting(|settings| {
        settings.policy.enforce =
            Enforcement { associations: true, limits: true, ..Default::default() };
    });
    rig.accounts(|book| {
        book.add_user("user2001", "root", None).unwrap();
        book.edit_qos("urgent", |qos| qos.limits.max_jobs = Some(2)).unwrap();
    });
    rig.submit_each(&["qos=gentle exclusive"; 4]);
    rig.submit_each(&["qos=urgent exclusive"; 4]);
    assert_eq!(victims(&rig).len(), 2);
    rig.wait(GRACE);
    assert_eq!(rig.statuses("7 8"), "QOSMaxJobsPerUserLimit QOSMaxJobsPerUserLimit");
    assert!(["5", "6"].iter().all(|job| rig.view(job).job.run.is_some()));
}

#[test]
fn a_preemptor_has_its_turn_behind_any_queue_but_delays_no_booking() {
    let mut rig = on_nodes(1);
    rig.submit("qos=spot exclusive time=600");
    rig.submit_each(&["exclusive time=30"; 40]);
    rig.submit("qos=urgent exclusive time=700");
    assert_eq!(victims(&rig), [0_u32; 0]);
    rig.wait(1);
    let short = rig.try_submit(BOB, "qos=urgent exclusive time=30").unwrap().job;
    assert_eq!(rig.status(&short.to_string()), "n1");
}
