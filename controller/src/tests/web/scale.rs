//! Times the pages of a real controller with 1,000 scripted nodes and 100,000 jobs.
//!
//! `SKERRY=/path/to/skerry cargo test --workspace --lib web::scale -- --ignored --nocapture`

use std::process::Stdio;
use std::time::{Duration, Instant};

use skerry_proto::dial::{RUN_DIR_VARIABLE, RunDir, connect_unix};
use skerry_proto::v1;
use skerry_proto::v1::agent_message::Message::Heartbeat;
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_client::ControllerClient;
use tokio::task::JoinSet;
use tonic::transport::Channel;

use super::browser::Browser;
use super::pages::{gpu_hello, gpu_job};
use crate::tests::agent::{Agent, Credentials, signing_request};
use crate::tests::guards::by;
use crate::tests::harness::eventually;

const NODES: u32 = 1000;
const USERS: u32 = 100;
const JOBS_EACH: u32 = 1000;

async fn enrol(socket: &Channel, node: String) -> Credentials {
    let (signing_request, key) = signing_request();
    let request = v1::EnrolRequest { node, signing_request };
    let enrolment = AgentsClient::new(socket.clone()).enrol(request).await.unwrap().into_inner();
    Credentials { enrolment, key: Some(key) }
}

async fn keep_up(mut agent: Agent) {
    let mut beats = tokio::time::interval(Duration::from_millis(agent.welcome.heartbeat_interval));
    loop {
        tokio::select! {
            _ = beats.tick() => agent.send(Heartbeat(Default::default())).await,
            order = agent.next() => drop(order.unwrap()),
        }
    }
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn pages_of_a_large_cluster() {
    let folder = tempfile::Builder::new().prefix("skerry-scale").tempdir().unwrap();
    let (conf, run_dir) = (folder.path().join("slurm.conf"), RunDir(folder.path().join("run")));
    let keys = "SlurmctldPort=0\nDashboardAddress=127.0.0.1:0\nStateSaveLocation";
    std::fs::write(&conf, format!("{keys}={}\n", folder.path().display())).unwrap();
    let mut command = tokio::process::Command::new(std::env::var_os("SKERRY").expect("set SKERRY"));
    command.arg("controller").env("SLURM_CONF", &conf).env(RUN_DIR_VARIABLE, &run_dir.0);
    let _controller = command.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let socket = eventually(async || connect_unix(&run_dir.controller_socket()).await.ok()).await;

    let (mut agents, mut submitters) = (JoinSet::new(), JoinSet::new());
    for node in 1..=NODES {
        let credentials = enrol(&socket, format!("gpu{node:04}")).await;
        agents.spawn(keep_up(Agent::with(&credentials, gpu_hello()).await.unwrap()));
    }
    let client = ControllerClient::new(enrol(&socket, "login".into()).await.channel());
    for user in 0..USERS {
        let (mut client, caller) = (client.clone(), format!("{}:100", 60_000 + user));
        submitters.spawn(async move {
            for number in 0..JOBS_EACH {
                let job = gpu_job(&format!("sweep-{user}-{number}"), 1 << (user % 4));
                client.submit(by(&caller, job)).await.unwrap();
            }
        });
    }
    submitters.join_all().await;

    let browser = Browser::through(socket, None, None).await;
    println!("{:32} {:>9} {:>9} {:>7}", "page", "first", "median", "KiB");
    for path in [
        "/",
        "/queue",
        "/queue?page=900",
        "/queue?q=sweep-7-&state=pending",
        "/queue?state=finished",
        "/jobs/1",
        "/jobs/1/topology.svg",
        "/nodes/gpu0500",
        "/utilisation",
        "/metrics",
    ] {
        let (mut times, mut bytes) = (Vec::new(), 0);
        for _ in 0..9 {
            let began = Instant::now();
            let reply = browser.get(path).await;
            times.push(began.elapsed());
            assert!(reply.status == 200 && reply.body.len() < 512 << 10, "{path}: {}", reply.head);
            bytes = reply.body.len();
        }
        let first = times[0];
        times.sort();
        println!("{path:32} {first:>9.1?} {:>9.1?} {:>7}", times[4], bytes >> 10);
    }
    browser.get("/queue").await.check(200, "of 100,000");
    browser.get("/").await.check(200, "<b>1,000</b> of 1,000");
}
