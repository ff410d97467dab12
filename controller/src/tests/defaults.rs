//! A submission that says no more than it must.

use nix::unistd::{User, geteuid};
use skerry_model::{JobFilter, JobSpec, Process, RefusalCode, Text};
use skerry_proto::{Wire, v1};

use super::harness::{Cluster, fresh_key, job, list, listing, spec};

fn bare(script: &str) -> v1::SubmitRequest {
    v1::SubmitRequest { request_key: fresh_key(), script: script.into(), ..Default::default() }
}

async fn accepted(cluster: &Cluster, request: v1::SubmitRequest) -> JobSpec {
    cluster.submit(v1::SubmitRequest { hold: true, ..request }).await.unwrap();
    let jobs = list(cluster.client(), tonic::Request::new(listing(&JobFilter::default()))).await;
    JobSpec::clone(&jobs.unwrap()[0].job.spec)
}

#[tokio::test]
async fn a_script_and_a_key_are_enough() {
    let cluster = Cluster::start().await;
    let _agent = super::agent::Agent::join(&cluster).await;
    let Some(user) = User::from_uid(geteuid()).unwrap() else {
        let refusal = cluster.submit(bare("#!/bin/sh")).await.unwrap_err();
        return assert!(refusal.cause.contains("work_dir is unset"), "{refusal}");
    };
    let JobSpec { name, process, .. } = accepted(&cluster, bare("#!/bin/sh")).await;
    let home = Text::from(user.dir.as_os_str());
    assert_eq!((name, process.umask, process.login_environment), ("job".into(), 0o022, true));
    assert_eq!([process.work_dir, process.submit_dir], [home.clone(), home]);
}

#[tokio::test]
async fn what_is_said_stands_even_if_it_is_zero_or_empty() {
    let cluster = Cluster::start().await;
    let _agent = super::agent::Agent::join(&cluster).await;
    let (submit_line, submit_dir) = ("sbatch -J".into(), "/tmp".into());
    let process = Process { umask: 0, submit_line, submit_dir, ..spec().process };
    let said = JobSpec { name: Text::default(), process: process.clone(), ..spec() };
    let environment = Some(v1::Environment::default());
    let request = v1::SubmitRequest { spec: said.to_wire(), environment, ..job("a") };
    let kept = accepted(&cluster, request).await;
    assert_eq!((kept.name, kept.process), (Text::default(), process));
}

#[tokio::test]
async fn a_batch_job_needs_a_script() {
    let cluster = Cluster::start().await;
    assert_eq!(cluster.submit(bare("")).await.unwrap_err().code, RefusalCode::NoScript);
}
