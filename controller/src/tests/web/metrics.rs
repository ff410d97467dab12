//! `/metrics`, while the writer is in trouble.

use skerry_proto::v1;

use super::browser::{Browser, switch_on};
use crate::tests::agent::Agent;
use crate::tests::harness::{Cluster, Failure, eventually, job};

fn held() -> v1::SubmitRequest {
    v1::SubmitRequest { hold: true, ..job("a") }
}

async fn shows(browser: &Browser, lines: &[&str]) {
    eventually(async || {
        let page = browser.get("/metrics").await.body;
        lines.iter().all(|wanted| page.lines().any(|line| line == *wanted)).then_some(())
    })
    .await
}

#[tokio::test]
async fn a_scrape_needs_a_token_and_does_not_wait_for_a_commit() {
    let cluster = Cluster::with(switch_on).await;
    let (_agent, browser) = (Agent::join(&cluster).await, Browser::of(&cluster, None).await);
    assert_eq!(browser.send("GET /metrics", "", "").await.status, 401);
    cluster.faults().is_stalled = true;
    let scraping = async {
        eventually(async || cluster.faults().has_stalled.then_some(())).await;
        let page = browser.get("/metrics").await;
        cluster.faults().is_stalled = false;
        page
    };
    let (submitted, page) = tokio::join!(cluster.submit(held()), scraping);
    assert_eq!(submitted, Ok(1));
    page.check(200, "\nskerry_jobs_submitted_total 0\n");
    assert!(page.header("content-type").starts_with("text/plain; version=0.0.4"));
    shows(&browser, &["skerry_jobs_submitted_total 1"]).await;
}

#[tokio::test]
async fn a_failed_commit_shows_as_a_stall_and_its_job_is_not_counted() {
    let cluster = Cluster::with(switch_on).await;
    let (_agent, browser) = (Agent::join(&cluster).await, Browser::of(&cluster, None).await);
    cluster.faults().cannot_reopen = true;
    cluster.faults().next_commit = Some(Failure::BeforeLanding);
    let mending = async {
        shows(&browser, &["skerry_store_stalled 1.0"]).await;
        cluster.faults().cannot_reopen = false;
    };
    let (submitted, ()) = tokio::join!(cluster.submit(held()), mending);
    assert!(submitted.is_err());
    let mended = [
        "skerry_store_stalled 0.0",
        "skerry_store_stalls_total 1",
        "skerry_jobs_submitted_total 0",
    ];
    shows(&browser, &mended).await;
}
