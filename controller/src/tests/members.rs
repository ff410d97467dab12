//! Joining, staying and being shut out. The rules themselves are tested beside the roll.

use std::ops::ControlFlow;

use skerry_config::NodeConfig;
use skerry_model::{ClusterView, RefusalCode};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::v1::controller_message::Message as ToAgent;
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use skerry_proto::{Wire, v1};
use tonic::Code;

use super::agent::{Agent, Credentials, hello, signing_request};
use super::guards::{ALICE, by};
use super::harness::{Cluster, Failure, eventually, job, refusal, soon};
use super::joining::{join_request, removal, scope};
use crate::identity::{Applicant, Authority, Role};
use crate::store::Store;

async fn ping(credentials: &Credentials) -> Result<(), Code> {
    let answer = ControllerClient::new(credentials.channel()).ping(v1::PingRequest {}).await;
    answer.map(drop).map_err(|status| status.code())
}

async fn nodes(cluster: &Cluster) -> Vec<String> {
    let described = cluster.client().describe_cluster(v1::DescribeClusterRequest::default()).await;
    let view = ClusterView::from_wire(described.unwrap().into_inner()).unwrap();
    view.nodes.into_iter().map(|node| node.record.name).collect()
}

#[tokio::test]
async fn a_join_outlasts_a_lost_answer_and_a_restart_and_leaves_no_secret() {
    let cluster = Cluster::start().await;
    let token = cluster.token(scope("")).await;
    let request = join_request(&token, "n1");
    cluster.faults().next_commit = Some(Failure::AfterLanding);
    cluster.send_join(&token, request.clone()).await.ok();
    let cluster = cluster.restart().await;
    let commits = cluster.faults().commits;
    assert_eq!(ping(&cluster.send_join(&token, request).await.unwrap()).await, Ok(()));
    assert_eq!(cluster.faults().commits, commits);

    let second = cluster.send_join(&token, join_request(&token, "n2")).await;
    assert!(refusal(second.err().unwrap()).cause.ends_with("has been used up"));
    let mut search = |_: &[u8], value: &[u8]| {
        assert!(!value.windows(32).any(|bytes| bytes == token.secret.reveal()));
        Ok(ControlFlow::Continue(()))
    };
    cluster.store.scan(b"T".into()..b"U".into(), &mut search).unwrap();
    cluster.store.scan(b"R".into()..b"S".into(), &mut search).unwrap();
}

#[tokio::test]
async fn a_token_is_not_shown_to_another_clusters_controller() {
    let (ours, theirs) = (Cluster::start().await, Cluster::start().await);
    let token = ours.token(scope("")).await;
    let failure = theirs.send_join(&token, join_request(&token, "n1")).await.err().unwrap();
    assert!(failure.message().contains("not the controller that made the token"), "{failure}");
}

#[tokio::test]
async fn a_strangers_messages_are_bounded_in_size_and_number() {
    let cluster = Cluster::start().await;
    let token = cluster.token(scope("")).await;
    let mut client = EnrolmentClient::new(cluster.as_stranger(&token));
    let long = v1::JoinRequest { node: "n".repeat(1 << 19), ..Default::default() };
    assert_eq!(client.join(long).await.unwrap_err().code(), Code::OutOfRange);
    let mut codes = Vec::new();
    while codes.len() < 2000 && codes.last() != Some(&Code::ResourceExhausted) {
        codes.push(client.join(v1::JoinRequest::default()).await.unwrap_err().code());
    }
    assert_eq!(codes.last(), Some(&Code::ResourceExhausted));
}

#[tokio::test]
async fn removal_ends_the_session_and_the_open_calls_and_sruns_trust() {
    let cluster = Cluster::start().await;
    let credentials = cluster.plain_node("n1").await;
    let mut agent = Agent::with(&credentials, hello(&[])).await.unwrap();
    let mut client = ControllerClient::new(credentials.channel());
    client.submit(by(ALICE, job("a"))).await.unwrap();
    agent.launch().await;
    let attend = v1::AttendJobRequest { job: 1, keep: false };
    let mut updates = client.attend_job(by(ALICE, attend)).await.unwrap().into_inner();
    let address = async || {
        let request = v1::ReachJobRequest { job: "1".into(), step: None };
        let answer = cluster.client().reach_job(request).await.unwrap().into_inner();
        let node = answer.access.unwrap().nodes.remove(0);
        (node.key.len(), node.is_shut_out)
    };
    assert_eq!((address().await, &*cluster.members().await), ((32, false), "n1:Connected"));

    let unknown = cluster.enrolment().remove_members(removal("n[1-2]")).await;
    assert_eq!(refusal(unknown.unwrap_err()).cause, "the cluster has no member n2");
    assert_eq!(ping(&credentials).await, Ok(()));
    cluster.enrolment().remove_members(removal("n1")).await.unwrap();
    assert!(client.submit(by(ALICE, job("b"))).await.is_err());
    assert_eq!((address().await, &*cluster.members().await), ((32, true), "n1:Removed"));
    agent.hung_up().await;
    soon(async { while updates.message().await.is_ok_and(|page| page.is_some()) {} }).await;
    assert_eq!(ping(&credentials).await, Err(Code::Unauthenticated));
    assert_eq!(cluster.all_states().await, "1:R");
}

#[tokio::test]
async fn a_reusable_token_replaces_the_key_of_the_node_at_its_address() {
    let node =
        |name, address: &str| NodeConfig { address: address.into(), ..NodeConfig::new(name) };
    let listed = vec![node("n1", "127.0.0.1"), node("n2", "127.0.0.2")];
    let cluster = Cluster::with(|settings, _| settings.nodes = listed).await;
    let token = cluster.token(v1::TokenScope { is_reusable: true, ..scope("n[1-2]") }).await;
    let boot = async |name| cluster.send_join(&token, join_request(&token, name)).await;
    let first = boot("n1").await.unwrap();
    let mut agent = Agent::with(&first, hello(&[])).await.unwrap();
    let second = boot("n1").await.unwrap();
    agent.hung_up().await;
    assert_eq!([ping(&first).await, ping(&second).await], [Err(Code::Unauthenticated), Ok(())]);
    let cause = refusal(boot("n2").await.err().unwrap()).cause;
    assert!(cause.ends_with("own address (127.0.0.2), not from 127.0.0.1"), "{cause}");
}

#[tokio::test]
async fn a_login_node_is_no_node_and_hears_of_a_new_configuration() {
    let cluster = Cluster::with(|settings, folder| {
        std::fs::write(folder.join("slurm.conf"), "NodeName=n1\n").unwrap();
        *settings = crate::load_settings(&folder.join("slurm.conf")).unwrap();
    })
    .await;
    let (token, node) = (cluster.token(scope("")).await, cluster.plain_node("n1").await);
    let (request, key) = join_request(&token, "login");
    let request = (v1::JoinRequest { is_login: true, ..request }, key);
    let login = cluster.send_join(&token, request).await.unwrap();
    let mut agent = Agent::with(&login, v1::Hello::default()).await.unwrap();
    assert!(agent.welcome.is_login);
    assert_eq!(nodes(&cluster).await, ["n1"]);

    let reconfigure = async |text| {
        std::fs::write(cluster.folder.path().join("slurm.conf"), text).unwrap();
        cluster.client().reconfigure(v1::ReconfigureRequest::default()).await.unwrap();
    };
    reconfigure("NodeName=n2 # a note\n").await;
    let Ok(ToAgent::Reconfigured(digest)) = agent.next().await else { panic!("no news came") };
    let mut client = EnrolmentClient::new(login.channel());
    let copy = client.get_configuration(v1::GetConfigurationRequest {}).await.unwrap().into_inner();
    assert!(copy.digest == digest && digest != agent.welcome.configuration);
    assert_eq!(copy.files[0].text, "NodeName=n2\n");

    assert_eq!(cluster.members().await, "login:Connected n1:Unlisted");
    assert_eq!(ping(&node).await, Err(Code::InvalidArgument));
    reconfigure("NodeName=n[1-2]\n").await;
    assert_eq!(ping(&node).await, Ok(()));
}

#[tokio::test]
async fn local_enrolment_commits_only_a_change_and_older_certificates_count_here() {
    let cluster = Cluster::start().await;
    let mut credentials = Credentials::enrol(&cluster, "n1").await;
    let commits = cluster.faults().commits;
    let mut client = EnrolmentClient::new(Credentials::enrol(&cluster, "n1").await.channel());
    assert_eq!(client.renew(v1::RenewRequest {}).await.unwrap().into_inner(), v1::Term::default());
    assert_eq!(cluster.faults().commits, commits);

    let ((request, key), authority) =
        (signing_request(), Authority::open(&*cluster.store).unwrap());
    let certificate = authority.certify(&Applicant::new("old", &request).unwrap(), Role::AdminHost);
    (credentials.enrolment.certificate, credentials.key) = (certificate.unwrap(), Some(key));
    assert_eq!(ping(&credentials).await, Ok(()));
}

#[tokio::test]
async fn only_a_configured_standby_is_let_in_as_one_and_only_for_a_user() {
    for (has_etcd, name, caller, is_served) in [
        (true, "b", true, true),
        (true, "b", false, false),
        (true, "c", true, false),
        (false, "b", true, false),
    ] {
        let cluster = Cluster::with(|settings, _| {
            let host =
                |name: &str| skerry_config::ControllerHost { name: name.into(), address: None };
            settings.controller.hosts = vec![host("localhost"), host("b")];
            settings
                .controller
                .etcd
                .endpoints
                .extend("http://e:1".parse().ok().filter(|_| has_etcd));
        })
        .await;
        let tls = Authority::open(&*cluster.store).unwrap().standby_tls(name).unwrap();
        let leader =
            tonic::transport::Endpoint::new(format!("https://{}", cluster.address)).unwrap();
        let mut client = ControllerClient::new(leader.tls_config(tls).unwrap().connect_lazy());
        let request = if caller { by(ALICE, job("a")) } else { tonic::Request::new(job("a")) };
        assert_eq!(client.submit(request).await.is_ok(), is_served, "{has_etcd} {name} {caller}");
    }
}

#[tokio::test]
async fn only_an_idle_node_is_deleted_and_it_stays_so() {
    let cluster = Cluster::start().await;
    let mut agent = Agent::with(&cluster.plain_node("n1").await, hello(&[])).await.unwrap();
    cluster.submit(job("a")).await.unwrap();
    let (attempt, _) = agent.launch().await;
    let mut other = Agent::with(&cluster.plain_node("n2").await, hello(&[])).await.unwrap();
    let hide =
        v1::PartitionUpdate { name: "main".into(), hidden: Some(true), ..Default::default() };
    let request_key = super::harness::fresh_key();
    let request = v1::UpdatePartitionRequest { request_key, update: Some(hide) };
    cluster.client().update_partition(request).await.unwrap();
    let delete = async || {
        let request = v1::RemoveMembersRequest { delete_nodes: true, ..removal("n1") };
        cluster.enrolment().remove_members(request).await.map(drop).map_err(|it| refusal(it).code)
    };
    assert_eq!(delete().await, Err(RefusalCode::NodesBusy));
    agent.finish(attempt, 0).await;
    eventually(async || delete().await.ok()).await;
    cluster.submit(job("b")).await.unwrap();
    assert_eq!(other.launch().await.1.script, b"b");
    let described = cluster.client().describe_cluster(v1::DescribeClusterRequest::default()).await;
    assert!(described.unwrap().into_inner().partitions[0].hidden);

    drop((agent, other));
    let cluster = cluster.restart().await;
    assert_eq!(nodes(&cluster).await, ["n2"]);
    assert_eq!(cluster.members().await, "n1:Removed n2:Away");
}
