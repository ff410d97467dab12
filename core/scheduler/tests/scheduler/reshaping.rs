//! Shrinking and reordering jobs, and who may.

use proptest::prelude::*;
use skerry_model::*;

use crate::invariants::{check, step, take};
use crate::rig::*;
use crate::seeded::seeded;

fn one_node() -> JobUpdate {
    JobUpdate { nodes: Some(NodeRange { min: 1, max: 1 }), ..JobUpdate::default() }
}

#[test]
fn a_shrunk_job_is_charged_at_each_of_its_sizes_across_a_restart() {
    let mut rig = Rig::enforcing_with(|settings| settings.priority.half_life = None);
    rig.submit("nodes=3 time=10");
    rig.wait(100);
    assert_eq!(rig.update(BOB, "1", one_node()), Err(RefusalCode::InvalidUser));
    rig.update(ALICE, "1", one_node()).unwrap();
    rig.confirm_stops();
    rig.wait(20);
    rig.restart();
    rig.wait(30);
    assert_eq!(rig.share_view("root").consumed.seconds(&Resource::Node).round(), 350.0);
}

#[test]
fn a_node_that_was_given_up_takes_work_only_once_it_is_clear() {
    let mut rig = Rig::new();
    rig.stops_at_once = false;
    rig.submit("nodes=4 exclusive");
    rig.submit("exclusive");
    rig.update(ALICE, "1", one_node()).unwrap();
    assert_eq!(rig.view("2").job.state, JobState::Pending);
    rig.confirm_stops();
    rig.settle();
    assert_eq!(["1", "2"].map(|job| rig.view(job).job.state), [JobState::Running; 2]);
}

#[test]
fn a_requeued_job_asks_for_all_its_nodes_again() {
    let mut rig = Rig::new();
    rig.submit("nodes=3");
    rig.update(ALICE, "1", one_node()).unwrap();
    rig.restart();
    rig.act(ALICE, "1", JobAction::Requeue { hold: Some(Hold::User) }).unwrap();
    assert_eq!(rig.view("1").requested.nodes, 3);
}

#[test]
fn the_site_decides_whether_users_shrink_and_reorder() {
    for is_allowed in [false, true] {
        let mut rig =
            Rig::with(|it| (it.policy.user_top, it.policy.user_shrink) = (is_allowed, is_allowed));
        (0..3).for_each(|_| drop(rig.submit("nodes=4 exclusive")));
        let expected = if is_allowed { Ok(()) } else { Err(RefusalCode::AccessDenied) };
        assert_eq!(rig.act(BOB, "3", JobAction::Top), Err(RefusalCode::AccessDenied));
        assert_eq!(rig.act(ALICE, "1,3", JobAction::Top), expected);
        assert_eq!(rig.view("3").priority > rig.view("2").priority, is_allowed);
        assert_eq!(rig.update(ALICE, "1", one_node()), expected);
    }
}

#[test]
fn only_an_administrator_sets_the_sites_fields() {
    let mut rig = Rig::new();
    rig.stops_at_once = false;
    (0..2).for_each(|_| drop(rig.submit("nodes=4 exclusive")));
    for update in [
        JobUpdate { site_factor: Some(5), ..JobUpdate::default() },
        JobUpdate { admin_comment: Some("seen".into()), ..JobUpdate::default() },
        JobUpdate { sharing: Some(Sharing::Shared), ..JobUpdate::default() },
    ] {
        assert_eq!(rig.update(ALICE, "2", update.clone()), Err(RefusalCode::AccessDenied));
        assert_eq!(rig.update(ROOT, "2", update), Ok(()));
    }
    assert_eq!(rig.view("2").priority, rig.view("1").priority + 5);
}

proptest! {
    #![proptest_config(seeded(8, 64))]

    #[test]
    fn nothing_has_two_owners_while_jobs_shrink(story in prop::collection::vec((step(), 1..20_u32), 1..60)) {
        let mut rig = Rig::new();
        rig.stops_at_once = false;
        for (step, job) in story {
            take(&mut rig, step);
            rig.update(ROOT, &job.to_string(), one_node()).ok();
            rig.act(ROOT, &job.to_string(), JobAction::Top).ok();
            check(&rig);
        }
    }
}
