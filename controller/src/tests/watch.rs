//! The subscriptions, as a caller of the API meets them.

use std::time::Duration;

use skerry_config::Private;
use skerry_model::{JobAction, JobState, JobView, RefusalCode};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{Wire, is_slow_down, v1};
use tonic::Streaming;

use super::agent::{Agent, Credentials};
use super::guards::{ALICE, BOB, by};
use super::harness::{Cluster, eventually, fresh_key, job, naming, refusal, soon};

fn held() -> v1::SubmitRequest {
    v1::SubmitRequest { hold: true, ..job("a") }
}

fn about(jobs: &[&str]) -> v1::WatchJobsRequest {
    v1::WatchJobsRequest { jobs: jobs.iter().map(ToString::to_string).collect() }
}

/// As `2:PD -1`.
fn told(changes: v1::JobChanges) -> String {
    let jobs = Vec::<JobView>::from_wire(changes.jobs).unwrap();
    let jobs = jobs.iter().map(|view| format!("{}:{}", view.job.id, view.job.state.code()));
    Vec::from_iter(jobs.chain(changes.gone.iter().map(|id| format!("-{id}")))).join(" ")
}

async fn next(stream: &mut Streaming<v1::JobChanges>) -> Option<String> {
    soon(stream.message()).await.unwrap().map(told)
}

/// The next round that says anything, as one message.
async fn round(stream: &mut Streaming<v1::QueueChanges>) -> v1::QueueChanges {
    let (mut jobs, mut nodes) = (Vec::new(), Vec::new());
    loop {
        let mut message = soon(stream.message()).await.unwrap().unwrap();
        let Some(changes) = &mut message.jobs else { continue };
        jobs.append(&mut changes.jobs);
        nodes.append(&mut message.nodes);
        if !changes.has_more {
            changes.jobs = jobs;
            return v1::QueueChanges { nodes, ..message };
        }
    }
}

#[tokio::test]
async fn named_jobs_come_at_once_and_then_only_as_they_change_until_all_have_ended() {
    let cluster = Cluster::start().await;
    for _ in 0..4 {
        cluster.submit(held()).await.unwrap();
    }
    cluster.control("1", JobAction::Cancel).await.unwrap();
    let watched = cluster.client().watch_jobs(about(&["1", "2", "3", "99"])).await;
    let mut stream = watched.unwrap().into_inner();
    assert_eq!(next(&mut stream).await.unwrap(), "2:PD 3:PD 1:CA");
    for id in ["3", "2"] {
        cluster.control(id, JobAction::Cancel).await.unwrap();
        assert_eq!(next(&mut stream).await.unwrap(), format!("{id}:CA"));
    }
    assert_eq!(next(&mut stream).await, None);
}

#[tokio::test]
async fn a_task_that_is_cancelled_without_a_record_is_gone() {
    let cluster = Cluster::start().await;
    cluster.submit(v1::SubmitRequest { array: Some("1-5".into()), ..held() }).await.unwrap();
    let mut stream = cluster.client().watch_jobs(about(&["1_3"])).await.unwrap().into_inner();
    assert_eq!(next(&mut stream).await.unwrap(), "1:PD");
    cluster.control("1_3", JobAction::Cancel).await.unwrap();
    assert_eq!(next(&mut stream).await.unwrap(), "-1");
    assert_eq!(next(&mut stream).await, None);
}

#[tokio::test]
async fn the_queue_is_cut_to_its_head_and_counted_whole() {
    let cluster = Cluster::start().await;
    for array in [None, None, Some("1-10".into())] {
        cluster.submit(v1::SubmitRequest { array, ..held() }).await.unwrap();
    }
    let request = v1::WatchQueueRequest { limit: 2, ..Default::default() };
    let mut stream = cluster.client().watch_queue(request).await.unwrap().into_inner();
    let first = round(&mut stream).await;
    let summary = first.summary.unwrap();
    assert_eq!(told(first.jobs.unwrap()), "1:PD 2:PD");
    assert_eq!((summary.order, summary.waiting, summary.left_out), (vec![1, 2], 12, 1));
    cluster.control("1", JobAction::Cancel).await.unwrap();
    let second = round(&mut stream).await;
    assert_eq!(told(second.jobs.unwrap()), "3:PD -1");
    assert_eq!(second.summary.unwrap().order, [2, 3]);
}

#[tokio::test]
async fn every_word_of_a_search_must_match_whatever_its_case() {
    let cluster = Cluster::start().await;
    for name in ["Train-A", "ÉVAL", "train-b"] {
        let mut request = held();
        request.spec.as_mut().unwrap().name = name.into();
        cluster.submit(request).await.unwrap();
    }
    for (words, expected) in [
        ("TRAIN", &[1, 3][..]),
        ("éval", &[2]),
        ("jobheld n-b", &[3]),
        ("2", &[2]),
        ("running", &[]),
    ] {
        let search = words.split(' ').map(String::from).collect();
        let request = v1::WatchQueueRequest { search, ..Default::default() };
        let mut stream = cluster.client().watch_queue(request).await.unwrap().into_inner();
        assert_eq!(round(&mut stream).await.summary.unwrap().order, expected, "{words}");
    }
}

#[tokio::test]
async fn a_reader_that_stalls_holds_up_nobody_and_then_gets_the_latest() {
    let cluster = Cluster::start().await;
    // More than the stream's window holds.
    for _ in 0..40 {
        let mut request = held();
        let process = request.spec.as_mut().unwrap().process.as_mut().unwrap();
        process.arguments = vec![vec![b'x'; 100_000]];
        cluster.submit(request).await.unwrap();
    }
    let mut stalled = cluster.client().watch_queue(v1::WatchQueueRequest::default()).await.unwrap();
    let mut lively = cluster.client().watch_jobs(about(&["40"])).await.unwrap().into_inner();
    assert_eq!(next(&mut lively).await.unwrap(), "40:PD");
    for id in 2..=40 {
        soon(cluster.control(&id.to_string(), JobAction::Cancel)).await.unwrap();
    }
    assert_eq!(next(&mut lively).await.unwrap(), "40:CA");
    while round(stalled.get_mut()).await.summary.is_none_or(|summary| summary.order != [1]) {}
}

#[tokio::test]
async fn private_data_hides_jobs_tenants_and_nodes() {
    for kind in [Private::Jobs, Private::Nodes] {
        let cluster = Cluster::with(|settings, _| settings.private_data.extend([kind])).await;
        let mut agent = Agent::join(&cluster).await;
        let mut client = ControllerClient::new(Credentials::enrol(&cluster, "n2").await.channel());
        client.submit(by(ALICE, job("a"))).await.unwrap();
        agent.launch().await;
        let request = v1::WatchQueueRequest { with_nodes: true, ..Default::default() };
        let mut seen_by = async |caller| {
            let mut stream = client.watch_queue(by(caller, request.clone())).await.unwrap();
            let seen = round(stream.get_mut()).await;
            let tenants: usize = seen.nodes.iter().map(|node| node.tenants.len()).sum();
            let jobs = Vec::<JobView>::from_wire(seen.jobs.unwrap().jobs).unwrap();
            assert!(jobs.iter().all(|view| view.job.state == JobState::Running));
            let arguments = jobs.first().map(|view| view.job.spec.process.arguments.len());
            (arguments, tenants, !seen.nodes.is_empty())
        };
        let seen = [seen_by(ALICE).await, seen_by(BOB).await];
        if kind == Private::Nodes {
            assert_eq!(seen, [(Some(1), 0, false), (Some(0), 0, false)]);
            continue;
        }
        assert_eq!(seen, [(Some(1), 1, true), (None, 0, true)]);
        for id in ["1", "99"] {
            let mut stream = client.watch_jobs(by(BOB, about(&[id]))).await.unwrap().into_inner();
            let unknown = RefusalCode::InvalidJobId.because(format!("there is no job {id}"));
            assert_eq!(refusal(stream.message().await.unwrap_err()), unknown);
        }
    }
}

#[tokio::test]
async fn private_usage_hides_others_jobs_once_they_have_left_the_queues_listing() {
    let cluster = Cluster::with(|settings, _| {
        settings.private_data.extend([Private::Usage]);
        settings.controller.finished_job_age = Duration::ZERO;
    })
    .await;
    let _agent = Agent::join(&cluster).await;
    let mut client = ControllerClient::new(Credentials::enrol(&cluster, "n2").await.channel());
    client.submit(by(ALICE, held())).await.unwrap();
    let mut early = client.watch_jobs(by(BOB, about(&["1"]))).await.unwrap().into_inner();
    assert_eq!(next(&mut early).await.unwrap(), "1:PD");
    let (filter, action) = (naming("1").to_wire(), JobAction::Cancel.to_wire());
    let cancel = v1::ControlJobsRequest { request_key: fresh_key(), filter, action };
    client.control_jobs(by(ALICE, cancel)).await.unwrap();
    assert_eq!(next(&mut early).await.unwrap(), "1:CA");

    eventually(async || cluster.states(naming("1")).await.err()).await;
    let mut late = client.watch_jobs(by(BOB, about(&["1"]))).await.unwrap().into_inner();
    assert_eq!(refusal(late.message().await.unwrap_err()).code, RefusalCode::InvalidJobId);
    let mut own = client.watch_jobs(by(ALICE, about(&["1"]))).await.unwrap().into_inner();
    assert_eq!(next(&mut own).await.unwrap(), "1:CA");
}

#[tokio::test]
async fn senseless_and_excessive_subscriptions_are_refused() {
    let cluster = Cluster::start().await;
    let mut client = cluster.client();
    let all = v1::WatchQueueRequest::default;
    for request in [
        v1::WatchQueueRequest { limit: 10_001, ..all() },
        v1::WatchQueueRequest { search: vec!["a".into(); 17], ..all() },
        v1::WatchQueueRequest { filter: naming("1").to_wire(), ..all() },
    ] {
        let refused = refusal(client.watch_queue(request).await.unwrap_err());
        assert_eq!(refused.code, RefusalCode::InvalidArgument);
    }
    let refused = refusal(client.watch_jobs(about(&[])).await.unwrap_err());
    assert_eq!(refused.code, RefusalCode::InvalidArgument);
    let mut open = Vec::new();
    for _ in 0..64 {
        open.push(client.watch_queue(all()).await.unwrap());
    }
    assert!(is_slow_down(&client.watch_queue(all()).await.unwrap_err()));
}
