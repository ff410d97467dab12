//! A real agent and real supervisors, against a controller that the tests play.

mod health;
mod stand_in;
mod steps;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use nix::sys::signal::{Signal::SIGKILL, kill};
use nix::unistd::{Pid, getegid, geteuid};
use skerry_config::{ControllerHost, Settings};
use skerry_model::{EndCause, Launch, StopCause};
use skerry_proto::dial::connect_unix;
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_message::Message as ToAgent;
use skerry_proto::{CALLER_HEADER, Wire, v1};
use tonic::Code;
use tower::ServiceExt;

use self::stand_in::{Controller, RunningAgent};
use super::*;
use crate::fixtures::{attempt, launch};

const PATIENCE: Duration = Duration::from_secs(60);
/// Waits for the file `go`, or for the test's folder to be removed.
const UNTIL_GO: &str = "echo $$ >pid; while [ -e pid -a ! -e go ]; do sleep 0.02; done";

/// Runs a test with a folder of its own, a controller and an agent.
fn with_node(test: impl AsyncFnOnce(&Path, Controller, RunningAgent)) {
    let scratch = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let controller = Controller::start(scratch.path()).await;
        let agent = RunningAgent::start(scratch.path(), 0);
        timeout(PATIENCE, test(scratch.path(), controller, agent)).await.unwrap();
    });
}

fn launch_in(folder: &Path, job: u32) -> Launch {
    let mut launch = launch(job);
    Arc::make_mut(&mut launch.spec).process.work_dir = folder.as_os_str().into();
    launch
}

async fn line_in(file: impl AsRef<Path>) -> String {
    loop {
        match fs::read_to_string(&file) {
            Ok(text) if text.ends_with('\n') => return text.trim().into(),
            _ => sleep(Duration::from_millis(5)).await,
        }
    }
}

fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_job_outlives_its_agent_and_its_end_is_kept_until_forgotten() {
    with_node(async |folder, mut controller, agent| {
        let first = controller.welcome(1).await;
        let script = format!("echo $SLURM_JOB_ID on $SLURMD_NODENAME; {UNTIL_GO}; exit 3");
        first.launch(1, &launch_in(folder, 1), &script).await;
        line_in(folder.join("pid")).await;
        drop(agent);

        let agent = RunningAgent::start(folder, 0);
        let mut second = controller.welcome(1).await;
        assert_eq!(second.hello.incarnation, first.hello.incarnation);
        assert_eq!(second.hello.running, [attempt(1).to_wire()]);
        second.launch(1, &launch_in(folder, 1), "echo again").await;
        fs::write(folder.join("go"), "").unwrap();
        assert_eq!(second.next_end().await.unwrap().exit.code, 3);
        assert_eq!(line_in(folder.join("slurm-1.out")).await, "1 on n1");
        drop(agent);

        let _agent = RunningAgent::start(folder, 0);
        let mut third = controller.welcome(1).await;
        assert_eq!(third.hello.ended[0].exit.unwrap().code, 3);
        third.send(ToAgent::Forget(attempt(1).to_wire())).await;
        let stop = v1::StopOrder {
            attempt: attempt(2).to_wire(),
            cause: StopCause::Cancelled.to_wire(),
            ..Default::default()
        };
        third.send(ToAgent::Stop(stop)).await;
        assert_eq!(third.next_end().await.unwrap().attempt, attempt(2));
        assert!(!folder.join("spool/attempts/1.0").exists());
    });
}

#[test]
fn a_killed_supervisor_is_a_node_fault_and_its_processes_go() {
    with_node(async |folder, mut controller, _agent| {
        let mut session = controller.welcome(1).await;
        let script = "(setsid sleep 60 & echo $! >daemon); (env -i sleep 60 & echo $! >bare)
                      echo $$ >script; echo $PPID >supervisor; exec sleep 60";
        session.launch(1, &launch_in(folder, 1), script).await;
        let supervisor = line_in(folder.join("supervisor")).await;
        kill(Pid::from_raw(supervisor.parse().unwrap()), SIGKILL).unwrap();
        assert_eq!(session.next_end().await.unwrap().cause, EndCause::NodeFault);
        for name in ["daemon", "bare", "script"] {
            assert!(!is_alive(&line_in(folder.join(name)).await), "{name}");
        }
    });
}

#[test]
fn a_deposed_controller_is_left_but_a_new_cluster_starts_afresh() {
    with_node(async |folder, mut controller, agent| {
        let session = controller.welcome(5).await;
        session.launch(5, &launch_in(folder, 1), UNTIL_GO).await;
        let old_job = line_in(folder.join("pid")).await;
        drop(agent);
        let _agent = RunningAgent::start(folder, 0);
        assert_eq!(controller.welcome(4).await.next_end().await, None);

        drop(controller);
        let mut session = Controller::start(folder).await.welcome(1).await;
        assert!(session.hello.running.is_empty() && session.hello.ended.is_empty());
        assert!(!is_alive(&old_job));
        session.launch(1, &launch_in(folder, 1), "exit 4").await;
        assert_eq!(session.next_end().await.unwrap().exit.code, 4);
    });
}

#[test]
fn a_silent_controller_is_dropped_and_a_distant_one_dialled_with_the_stored_certificate() {
    with_node(async |folder, mut controller, agent| {
        assert_eq!(controller.welcome_with_heartbeat(1, 10).await.next_end().await, None);
        let _session = controller.welcome(1).await;
        drop(agent);
        fs::remove_file(folder.join("run/controller.sock")).unwrap();
        let _agent = RunningAgent::start(folder, controller.port);
        let mut session = controller.welcome(1).await;
        session.launch(1, &launch_in(folder, 1), "true").await;
        assert_eq!(session.next_end().await.unwrap().cause, EndCause::Exited);
    });
}

#[test]
fn calls_are_passed_on_in_the_name_that_the_kernel_gives() {
    with_node(async |folder, mut controller, _agent| {
        line_in(folder.join("spool/credentials/key.pem")).await;
        let channel = connect_unix(&folder.join("run/agent-n1.sock")).await.unwrap();
        let call = async || {
            let request =
                http::Request::post("/skerry.v1.Controller/Ping").header(CALLER_HEADER, "7:7");
            let answer = channel.clone().oneshot(request.body(Default::default()).unwrap()).await;
            Status::from_header_map(answer.unwrap().headers()).unwrap()
        };
        assert_eq!(call().await.code(), Code::Unavailable);
        let _session = controller.welcome(1).await;
        while call().await.code() == Code::Unavailable {}
        assert_eq!(call().await.message(), format!("[\"{}:{}\"]", geteuid(), getegid()));
        let mut enrolment = v1::enrolment_client::EnrolmentClient::new(channel.clone());
        let listed = enrolment.list_members(v1::ListMembersRequest {}).await;
        assert_eq!(listed.unwrap_err().message(), call().await.message());
        let renewed = enrolment.renew(v1::RenewRequest {}).await;
        assert!(renewed.unwrap_err().message().contains("only the calls of commands"));
        let enrolled = AgentsClient::new(channel).enrol(v1::EnrolRequest::default()).await;
        assert_eq!(enrolled.unwrap_err().code(), Code::Unimplemented);
    });
}

#[test]
fn controllers_are_dialled_by_address_or_else_by_name() {
    use super::controllers::configured_addresses;
    let mut controller = Settings::default().controller;
    assert_eq!(configured_addresses(&controller), ["127.0.0.1:6817"]);
    let host = |name: &str, address: Option<&str>| ControllerHost {
        name: name.into(),
        address: address.map(Into::into),
    };
    controller.hosts = vec![host("a", None), host("b", Some("::1"))];
    assert_eq!(configured_addresses(&controller), ["a:6817", "[::1]:6817"]);
    controller.port = 0;
    assert!(configured_addresses(&controller).is_empty());
}
