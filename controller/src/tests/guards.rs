//! Who gets in, and as whom, over real connections.

use skerry_model::{JobFilter, NodeAction, NodeUpdate, RefusalCode, Uid};
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{CALLER_HEADER, Wire, v1};
use tonic::Request;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::agent::{Agent, Credentials, hello, signing_request};
use super::harness::{Cluster, fresh_key, job, list, listing, refusal};

pub const ALICE: &str = "54321:54321";
pub const BOB: &str = "54322:54322";
pub const ROOT: &str = "0:0";

pub fn by<T>(caller: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert(CALLER_HEADER, caller.parse().unwrap());
    request
}

#[tokio::test]
async fn a_certificate_outlasts_a_restart_and_cannot_beget_others() {
    let cluster = Cluster::start().await;
    let mut credentials = Credentials::enrol(&cluster, "n1").await;
    let cluster = cluster.restart().await;
    credentials.enrolment.address = Credentials::enrol(&cluster, "n2").await.enrolment.address;
    let request = v1::EnrolRequest { node: "n3".into(), signing_request: signing_request().0 };
    let denied = AgentsClient::new(credentials.channel()).enrol(by(ROOT, request)).await;
    assert_eq!(refusal(denied.unwrap_err()).code, RefusalCode::AccessDenied);
}

#[tokio::test]
async fn the_socket_goes_by_the_kernel_and_not_by_the_header() {
    let cluster = Cluster::start().await;
    let _agent = Agent::join(&cluster).await;
    cluster.client().submit(by(ALICE, job("a"))).await.unwrap();
    let jobs = list(cluster.client(), Request::new(listing(&JobFilter::default()))).await.unwrap();
    assert_eq!(jobs[0].job.owner.uid, Uid(nix::unistd::geteuid().as_raw()));
    let health =
        HealthClient::new(cluster.socket.clone()).check(HealthCheckRequest::default()).await;
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
}

#[tokio::test]
async fn users_see_neither_others_scripts_nor_arguments_nor_answers() {
    let cluster = Cluster::start().await;
    let _agent = Agent::join(&cluster).await;
    let mut client = ControllerClient::new(cluster.plain_node("n2").await.channel());
    let request = job("secret");
    for (caller, id) in [(ALICE, 1), (BOB, 2)] {
        assert_eq!(client.submit(by(caller, request.clone())).await.unwrap().into_inner().job, id);
    }
    let script = || v1::GetScriptRequest { job: "1".into() };
    assert_eq!(
        client.get_script(by(ALICE, script())).await.unwrap().into_inner().script,
        b"secret"
    );
    for other in [BOB, ROOT] {
        let denied = client.get_script(by(other, script())).await.unwrap_err();
        assert_eq!(refusal(denied).code, RefusalCode::InvalidUser);
    }
    let jobs = list(client, by(BOB, listing(&JobFilter::default()))).await.unwrap();
    let with_arguments = jobs.iter().filter(|view| !view.job.spec.process.arguments.is_empty());
    assert_eq!(with_arguments.map(|view| view.job.id.0).collect::<Vec<_>>(), [2]);
}

#[tokio::test]
async fn a_plain_node_drains_itself_and_does_no_more() {
    let cluster = Cluster::start().await;
    let plain = cluster.plain_node("n1").await;
    let _agent = Agent::with(&plain, hello(&[])).await.unwrap();
    let trusted = Credentials::enrol(&cluster, "head").await;
    let update = async |through: &Credentials, caller, nodes: &str, action| {
        let (nodes, reason) = (nodes.parse().unwrap(), Some("why".into()));
        let update = NodeUpdate { nodes, action: Some(action), reason, ..NodeUpdate::default() };
        let request = v1::UpdateNodesRequest { request_key: fresh_key(), update: update.to_wire() };
        let done = ControllerClient::new(through.channel()).update_nodes(by(caller, request)).await;
        done.map(drop).map_err(|status| refusal(status).code)
    };
    let denied = Err(RefusalCode::InvalidUser);
    assert_eq!(update(&plain, ALICE, "n1", NodeAction::Drain).await, denied);
    assert_eq!(update(&plain, ROOT, "n[1-2]", NodeAction::Drain).await, denied);
    assert_eq!(update(&plain, ROOT, "n1", NodeAction::Drain).await, Ok(()));
    assert_eq!(update(&plain, ROOT, "n1", NodeAction::Resume).await, denied);
    assert_eq!(update(&trusted, ROOT, "n1", NodeAction::Resume).await, Ok(()));
}
