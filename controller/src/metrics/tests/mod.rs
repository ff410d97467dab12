mod scene;
mod shipped;

use std::sync::Arc;

use skerry_config::Private;
use skerry_model::*;
use skerry_scheduler::Submission;

use super::placement::gpu_set_labels;
use crate::identity::Viewer;
use scene::{ROOT, Scene, owner, request};

/// The labels and the value of each of the metric's series that is not zero.
fn nonzero(page: &str, name: &str) -> String {
    let series = page.lines().filter_map(|line| line.strip_prefix("skerry_")?.strip_prefix(name));
    let shown = series.filter(|rest| rest.starts_with(['{', ' '])).filter_map(|rest| {
        let (labels, value) = rest.rsplit_once(' ')?;
        let values = Vec::from_iter(labels.split('"').skip(1).step_by(2)).join("/");
        let value = value.parse::<f64>().unwrap();
        (value != 0.0).then(|| format!("{values}={value}"))
    });
    Vec::from_iter(shown).join(" ")
}

#[track_caller]
fn check(page: &str, expected: &[(&str, &str)]) {
    let found = expected.iter().map(|(name, _)| (*name, nonzero(page, name)));
    let expected = expected.iter().map(|(name, series)| (*name, series.to_string()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

/// User 1 runs on three of four nodes. User 2 has waited 90 s for all four, and holds an array.
fn busy() -> Scene {
    let mut scene = Scene::new(4, "a100");
    scene.submit(request(1, 3, 8));
    scene.submit(Submission { array: "1-5".parse().ok(), hold: true, ..request(2, 1, 1) });
    scene.pass(10);
    scene.submit(request(2, 4, 2));
    scene.pass(90);
    scene
}

#[test]
fn the_queue_counts_tasks_and_only_eligible_jobs_wait() {
    let mut scene = busy();
    let mut later = request(2, 1, 4);
    (later.spec.begin, later.spec.partitions) =
        (Some(Timestamp(i64::MAX / 2)), vec!["spare".into(), "main".into()]);
    scene.submit(later);
    check(
        &scene.scrape(),
        &[
            ("jobs", "main/PENDING=6 main/RUNNING=1 spare/PENDING=1"),
            ("pending_jobs", "main/JobHeldUser=5 main/Resources=1 spare/BeginTime=1"),
            ("pending_gpus", "main=8"),
            ("longest_wait_seconds", "main=90"),
            ("jobs_submitted_total", "=8"),
            ("partition_up", "main=1 spare=1"),
            ("licenses", "solver/idle=2"),
        ],
    );
}

#[test]
fn a_start_counts_once_with_its_wait_and_an_end_with_its_state() {
    let mut scene = Scene::new(1, "a100");
    let mut later = request(1, 1, 2);
    later.spec.begin = Some(Timestamp::from_seconds(1_000_100));
    scene.submit(later);
    scene.submit(Submission { array: "1-5".parse().ok(), hold: true, ..request(2, 1, 1) });
    scene.pass(130);
    let jobs = JobFilter { jobs: vec![JobId(2).into()], ..JobFilter::default() };
    scene.scheduler.control(ROOT, &jobs, &JobAction::Cancel, &[]);
    scene.pass(5);
    check(
        &scene.scrape(),
        &[
            ("jobs_started_total", "=1"),
            ("job_wait_seconds_count", "main=1"),
            ("job_wait_seconds_sum", "main=30"),
            ("gpu_sets_placed_total", "NVLink/best=1"),
            ("jobs_ended_total", "CANCELLED=5"),
            ("scheduler_cycle_seconds_count", "=4"),
        ],
    );
}

#[test]
fn every_gpu_is_in_one_state() {
    let mut scene = Scene::new(4, "a100");
    for (node, gpus, memory) in [("n1", 2, 1024), ("n2", 1, 0)] {
        let mut job = request(1, 1, gpus);
        let resources = Arc::make_mut(&mut job.spec.resources);
        resources.required_nodes = node.parse().unwrap();
        resources.memory = Some(MemoryRequest::PerNode(Megabytes(memory)));
        scene.submit(job);
    }
    scene.withhold("n3", Part::Gpu(5));
    scene.scheduler.disconnect("n4");
    check(
        &scene.scrape(),
        &[
            ("nodes", "idle=1 mixed=2 unreachable=1"),
            ("gpus", "a100/allocated=3 a100/idle=20 a100/unavailable=8 a100/withheld=1"),
            ("idle_gpus", "a100/shared=6 a100/stranded=7 a100/whole=7"),
            ("node_out_of_service", "n4/unreachable=1"),
            ("withheld_parts", "n3/gpu/administrator=1"),
            ("health_findings_total", "administrator/withhold=1"),
        ],
    );
}

#[test]
fn placements_are_judged_by_wiring_and_by_leaves() {
    let expected = [("gpu_sets", "NVLink/best=3"), ("multi_node_jobs", "leaf/2=1")];
    check(&busy().scrape(), &expected);
    let labels = |ring, ideal_ring| {
        let quality = Quality { ring, ideal_ring, ..Quality::default() };
        gpu_set_labels(&NodeShare { quality, ..NodeShare::default() })
    };
    assert_eq!(labels(Some(Link::Sys), Some(Link::NvLink(4))), Some(["SYS", "worse"]));
    assert_eq!(labels(Some(Link::Pix), Some(Link::Pix)), Some(["PIX", "best"]));
    assert_eq!(labels(None, None), None);
}

#[test]
fn private_data_hides_what_the_commands_would() {
    let mut scene = busy();
    scene.withhold("n4", Part::Gpu(0));
    let hiding = |kind| {
        scene.scrape_as(&Viewer::new([kind].into(), owner(2), Vec::new(), &Accounts::default()))
    };
    let hidden = [("jobs", "main/PENDING=6"), ("gpu_sets", ""), ("job_wait_seconds_count", "")];
    check(&hiding(Private::Jobs), &hidden);
    check(&hiding(Private::Usage), &[("gpu_sets_placed_total", ""), ("gpu_sets", "NVLink/best=3")]);
    for (kind, secrets) in [
        (Private::Nodes, &["n4", "a100", "leaf\"", "skerry_nodes", "skerry_health"][..]),
        (Private::Partitions, &["spare"]),
        (Private::Events, &["skerry_health_findings"]),
    ] {
        let (open, closed) = (scene.scrape(), hiding(kind));
        for secret in secrets {
            assert!(open.contains(secret) && !closed.contains(secret), "{secret}");
        }
    }
}

#[test]
fn more_nodes_jobs_and_users_make_no_more_series() {
    let series = |nodes, jobs| {
        let mut scene = Scene::new(nodes, "a100");
        (1..=jobs).for_each(|user| drop(scene.scheduler.submit(request(user, 1, 8)).unwrap()));
        scene.settle();
        scene.scrape().lines().count()
    };
    assert_eq!(series(2, 5), series(40, 500));
}

#[test]
fn a_label_stays_text() {
    let page = Scene::new(1, "a\"} 1\n\\").scrape();
    assert!(page.contains(r#"skerry_gpus{type="a\"} 1\n\\",state="idle"} 8"#), "{page}");
}
