//! The Node service, called as `srun` calls it.

use prost::Message;
use skerry_model::{Step, StepOrder, StepStop};
use skerry_proto::v1::attach_request::Message as ToNode;
use skerry_proto::v1::broadcast_request::Message as Part;
use skerry_proto::v1::node_client::NodeClient;
use skerry_supervisor::stream::{CallerChannel, FromStep, StepLaunch, TaskLaunch};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::stand_in::Session;
use super::*;
use crate::fixtures::step;

fn address(session: &Session, node: &str) -> v1::NodeAddress {
    let address = format!("127.0.0.1:{}", session.hello.port);
    v1::NodeAddress { node: node.into(), address, ..Default::default() }
}

async fn dial(controller: &Controller, session: &Session) -> NodeClient<Channel> {
    skerry_proto::node::connect(&controller.authority.pem(), &address(session, "n1")).await.unwrap()
}

fn claims(step: &Step, may_start: bool) -> v1::Claims {
    let attempt = step.id.attempt.to_wire();
    v1::Claims { attempt, step: Some(step.to_wire()), may_start, nodes: Vec::new() }
}

/// Runs a shell script as a step's one task, and gives its output.
async fn run(
    node: &NodeClient<Channel>,
    credential: v1::Credential,
    folder: &Path,
    script: &str,
) -> Result<String, Status> {
    let launch = StepLaunch {
        environment: vec!["PATH=/usr/bin:/bin".into()],
        work_dir: folder.to_str().unwrap().into(),
        command: ["/bin/sh", "-c", script].map(Vec::from).into(),
        tasks: vec![TaskLaunch::default()],
        ..StepLaunch::default()
    };
    let (requests, queued) = mpsc::channel(8);
    let send = async |it| requests.send(v1::AttachRequest { message: Some(it) }).await.ok();
    let opening = v1::Opening { credential: Some(credential), launch: launch.encode_to_vec() };
    send(ToNode::Opening(opening)).await;
    let mut replies = node.clone().attach(ReceiverStream::new(queued)).await?.into_inner();
    let (mut channel, mut output) = (CallerChannel::default(), Vec::new());
    loop {
        while let Some(data) = channel.take_outgoing() {
            send(ToNode::Frames(v1::Frames { data })).await;
        }
        let Some(frames) = replies.message().await? else {
            return Ok(String::from_utf8(output).unwrap());
        };
        channel.feed(&frames.data).unwrap();
        while let Some(message) = channel.next_urgent().or_else(|| channel.next_bulk()) {
            if let FromStep::Output(piece) = message {
                output.extend(piece.data);
            }
        }
    }
}

#[test]
fn a_step_may_come_before_its_job_and_after_a_restart_but_never_twice() {
    with_node(async |folder, mut controller, agent| {
        let (mut session, job) = (controller.welcome(1).await, launch_in(folder, 1));
        let node = dial(&controller, &session).await;
        let [first, second] = [0, 1].map(|it| controller.sign(&claims(&step(&job, it, 1), true)));
        let script = "echo $SLURM_JOB_ID.$SLURM_STEP_ID for $SLURM_JOB_USER; exit 3";
        let (output, ()) = tokio::join!(run(&node, first.clone(), folder, script), async {
            session.launch(1, &job, UNTIL_GO).await
        });
        assert_eq!(output.unwrap(), "1.0 for alice\n");
        assert_eq!(session.next_step_end().await.exit.code, 3);
        drop(agent);

        let _agent = RunningAgent::start(folder, 0);
        let session = controller.welcome(1).await;
        assert_eq!(session.hello.ended_steps.len(), 1);
        session.send(ToAgent::Step((step(&job, 0, 1).id, StepOrder::Forget).to_wire())).await;
        let node = dial(&controller, &session).await;
        assert_eq!(run(&node, second, folder, script).await.unwrap(), "1.1 for alice\n");
        let again = run(&node, first, folder, script).await.unwrap_err();
        assert_eq!(again.message(), "step 1.0 is not running on this node");
    });
}

#[test]
fn a_step_that_was_stopped_before_it_came_never_starts() {
    with_node(async |folder, mut controller, _agent| {
        let (mut session, job) = (controller.welcome(1).await, launch_in(folder, 1));
        let step = step(&job, 0, 1);
        session.launch(1, &job, UNTIL_GO).await;
        session
            .send(ToAgent::Step((step.id, StepOrder::Stop(StepStop::Abandoned)).to_wire()))
            .await;
        assert_eq!(session.next_step_end().await.stop, Some(StepStop::Abandoned));
        let (node, credential) =
            (dial(&controller, &session).await, controller.sign(&claims(&step, true)));
        let late = run(&node, credential.clone(), folder, "true").await.unwrap_err();
        assert_eq!(late.code(), Code::FailedPrecondition);

        fs::write(folder.join("go"), "").unwrap();
        session.next_end().await;
        let later = run(&node, credential, folder, "true").await.unwrap_err();
        assert_eq!(later.message(), "job 1 has ended on this node");
    });
}

#[test]
fn only_the_clusters_own_credential_starts_a_step() {
    with_node(async |folder, mut controller, _agent| {
        let (session, job) = (controller.welcome(1).await, launch_in(folder, 1));
        session.launch(1, &job, UNTIL_GO).await;
        let (node, step) = (dial(&controller, &session).await, step(&job, 0, 1));
        let watching = controller.sign(&claims(&step, false));
        let altered =
            v1::Credential { claims: claims(&step, true).encode_to_vec(), ..watching.clone() };
        let foreign = Controller::start(&folder.join("other")).await.sign(&claims(&step, true));
        let of_the_job = controller.sign(&v1::Claims { step: None, ..claims(&step, true) });
        for (credential, code) in [
            (v1::Credential::default(), Code::Unauthenticated),
            (altered, Code::Unauthenticated),
            (foreign, Code::Unauthenticated),
            (watching, Code::PermissionDenied),
            (of_the_job, Code::PermissionDenied),
        ] {
            assert_eq!(run(&node, credential, folder, "true").await.unwrap_err().code(), code);
        }
        let inspection = node.clone().inspect(v1::InspectRequest::default()).await;
        assert_eq!(inspection.unwrap_err().code(), Code::Unauthenticated);

        let authority = controller.authority.pem();
        let mistaken = skerry_proto::node::connect(&authority, &address(&session, "n2")).await;
        assert!(mistaken.unwrap_err().cause.contains("certificate"));
    });
}

#[test]
fn a_file_is_written_only_whole_and_passed_only_to_the_jobs_nodes() {
    with_node(async |folder, mut controller, _agent| {
        let (session, mut job) = (controller.welcome(1).await, launch_in(folder, 1));
        job.nodes = Arc::new("n[1-2]".parse().unwrap());
        session.launch(1, &job, UNTIL_GO).await;
        let (node, path) = (dial(&controller, &session).await, folder.join("copy"));
        let of_a_step = claims(&step(&job, 0, 1), false);
        let n2 = address(&session, "n2");
        let of_the_job = v1::Claims { step: None, nodes: vec![n2.clone()], ..of_a_step.clone() };
        let send = async |claims: &v1::Claims, descendant: &v1::NodeAddress, total| {
            let opening = v1::BroadcastOpening {
                credential: Some(controller.sign(claims)),
                path: path.to_str().unwrap().into(),
                mode: 0o600,
                descendants: vec![descendant.clone()],
                ..Default::default()
            };
            let parts = [Part::Opening(opening), Part::Data("abc".into()), Part::TotalBytes(total)];
            let requests = parts.map(|part| v1::BroadcastRequest { message: Some(part) });
            node.clone().broadcast(tokio_stream::iter(requests)).await.map(|it| it.into_inner())
        };
        let unsigned = v1::NodeAddress { address: String::new(), ..n2.clone() };
        for stray in [address(&session, "n9"), unsigned] {
            let refusal = send(&of_the_job, &stray, 3).await.unwrap_err();
            assert_eq!(refusal.code(), Code::InvalidArgument);
        }
        assert_eq!(send(&of_a_step, &n2, 3).await.unwrap_err().code(), Code::PermissionDenied);
        assert_eq!(send(&of_the_job, &n2, 4).await.unwrap_err().code(), Code::DataLoss);
        assert!(!path.exists());
        let failures = send(&of_the_job, &n2, 3).await.unwrap().failures;
        assert_eq!(Vec::from_iter(failures.iter().map(|failure| &failure.node)), ["n2"]);
        assert_eq!(fs::read(&path).unwrap(), b"abc");
    });
}
