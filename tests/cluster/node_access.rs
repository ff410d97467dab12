//! Makes every call of the agents' Node service with every kind of credential.
//!
//! A node knows no users. Who is given which credential is walked in the controller's own tests.

use prost::Message;
use skerry_proto::dial::connect_unix;
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::v1::node_client::NodeClient;
use skerry_proto::{FILE_DESCRIPTOR_SET, node, v1};
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::harness::Cluster;

/// `Y` is served, `-` is refused, `x` is turned away as unsigned, and `e` is told that the job has
/// ended. The columns are credentials: none, another cluster's, an altered one, an ended job's, the
/// job's, and one to watch its step.
const TABLE: &[(&str, &str, &str)] = &[
    ("Attach", "watch", "xxxe-Y"),
    ("Attach", "start", "xxxe--"),
    ("Inspect", "inspect", "xxxeYY"),
    ("Broadcast", "write", "xxxeY-"),
];

async fn access(cluster: &Cluster, job: &str, step: Option<u32>) -> v1::Access {
    let socket = cluster.work_dir().with_file_name("run").join("controller.sock");
    let mut client = ControllerClient::new(connect_unix(&socket).await.unwrap());
    let answer = client.reach_job(v1::ReachJobRequest { job: job.into(), step }).await;
    answer.unwrap().into_inner().access.unwrap()
}

fn with_a_step() -> Cluster {
    let cluster = Cluster::start();
    cluster.run("sbatch -Q -w n1 --wrap 'srun sh -c \"touch began; sleep 600\"'");
    cluster.eventually("ls began", "began");
    cluster
}

async fn attempt(
    deed: &str,
    mut node: NodeClient<Channel>,
    credential: Option<v1::Credential>,
    cluster: &Cluster,
) -> Result<(), Status> {
    use v1::broadcast_request::Message as Part;
    match deed {
        "watch" | "start" => {
            let launch = if deed == "start" { vec![0] } else { Vec::new() };
            let opening = v1::attach_request::Message::Opening(v1::Opening { credential, launch });
            let request = v1::AttachRequest { message: Some(opening) };
            node.attach(tokio_stream::iter([request])).await.map(drop)
        }
        "inspect" => node.inspect(v1::InspectRequest { credential, step: Some(0) }).await.map(drop),
        _ => {
            let path = cluster.work_dir().join("copy").into_os_string().into_encoded_bytes();
            let opening =
                v1::BroadcastOpening { credential, path, mode: 0o600, ..Default::default() };
            let parts = [Part::Opening(opening), Part::TotalBytes(0)];
            let parts = parts.map(|part| v1::BroadcastRequest { message: Some(part) });
            assert_eq!(node.broadcast(tokio_stream::iter(parts)).await?.into_inner().failures, []);
            Ok(())
        }
    }
}

#[test]
fn every_call_of_the_node_service_is_in_the_table() {
    let set = prost_types::FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).unwrap();
    let mut services = set.file.iter().flat_map(|file| &file.service);
    for method in &services.find(|service| service.name() == "Node").unwrap().method {
        assert!(TABLE.iter().any(|row| row.0 == method.name()), "{} needs a row", method.name());
    }
}

#[tokio::test]
async fn every_credential_opens_its_calls_and_only_the_enrolled_key_is_trusted() {
    let (cluster, other) = (with_a_step(), with_a_step());
    cluster.run("sbatch -Q -w n1 --wrap 'touch second; sleep 600'");
    cluster.eventually("ls second", "second");
    let ended = access(&cluster, "2", None).await.credential;
    cluster.run("scancel 2");
    cluster.await_state("2", "CANCELLED");
    let (job, step) = (access(&cluster, "1", None).await, access(&cluster, "1", Some(0)).await);
    let claims = job.credential.clone().unwrap().claims;
    let altered = step.credential.clone().map(|signed| v1::Credential { claims, ..signed });
    let foreign = access(&other, "1", None).await.credential;
    let credentials = [None, foreign, altered, ended, job.credential, step.credential];

    let n1 = &job.nodes[0];
    for (call, deed, expected) in TABLE {
        let mut marks = String::new();
        for credential in credentials.clone() {
            let node = node::connect(&job.authority, n1).await.unwrap();
            marks.push(match attempt(deed, node, credential, &cluster).await {
                Ok(()) => 'Y',
                Err(status) if status.code() == Code::PermissionDenied => '-',
                Err(status) if status.code() == Code::Unauthenticated => 'x',
                Err(status) if status.message().starts_with("job 2 ") => 'e',
                Err(status) => panic!("{call}: {status}"),
            });
        }
        assert_eq!(marks, *expected, "{call}, to {deed}");
    }

    for (address, cause) in [
        (v1::NodeAddress { key: vec![0; 32], ..n1.clone() }, "key is not the one"),
        (v1::NodeAddress { is_shut_out: true, ..n1.clone() }, "no longer a member"),
    ] {
        let failure = node::connect(&job.authority, &address).await.unwrap_err();
        assert!(failure.cause.contains(cause), "{failure}");
    }
}
