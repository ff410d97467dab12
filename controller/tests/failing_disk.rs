//! The real store meets a real write error. The limit that causes it binds a whole process, so this
//! test has one to itself.

use std::time::Duration;

use nix::libc::SIGXFSZ;
use nix::sys::resource::{Resource::RLIMIT_FSIZE, getrlimit, setrlimit};
use skerry_config::{NodeConfig, Settings};
use skerry_controller::Controller;
use skerry_model::{JobSpec, Megabytes, Process, RefusalCode};
use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{Wire, refusal_of, v1};
use skerry_topology::Machine;
use tokio::signal::unix::{SignalKind, signal};

fn job(number: u8, script_bytes: usize) -> v1::SubmitRequest {
    let process = Process { work_dir: "/".into(), ..Process::default() };
    v1::SubmitRequest {
        request_key: vec![number; 16],
        spec: JobSpec { process, ..JobSpec::default() }.to_wire(),
        script: vec![number; script_bytes],
        ..v1::SubmitRequest::default()
    }
}

#[tokio::test]
async fn the_controller_comes_back_from_a_failed_write_by_itself() {
    let (folder, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
    let machine = Some(Machine::plain(1, 4, 1, Megabytes(4096)));
    settings.nodes = vec![NodeConfig { machine: machine.map(Into::into), ..NodeConfig::new("n1") }];
    settings.controller.port = 0;
    settings.controller.files.state_dir = Some(folder.path().into());
    let run_dir = RunDir(folder.path().join("run"));
    let controller = Controller::start(settings, &run_dir).await.unwrap();
    let mut client =
        ControllerClient::new(connect_unix(&run_dir.controller_socket()).await.unwrap());
    let mut submit = async |request| client.submit(request).await.map(|it| it.into_inner().job);
    assert_eq!(submit(job(1, 100)).await.unwrap(), 1);

    // Caught, the signal leaves the write to fail instead of ending the process.
    let _caught = signal(SignalKind::from_raw(SIGXFSZ)).unwrap();
    let (usual, most) = getrlimit(RLIMIT_FSIZE).unwrap();
    setrlimit(RLIMIT_FSIZE, 50_000, most).unwrap();
    let refused = submit(job(2, 100_000)).await;
    setrlimit(RLIMIT_FSIZE, usual, most).unwrap();
    let refusal = refusal_of(&refused.unwrap_err()).unwrap();
    assert!(refusal.code == RefusalCode::CannotSave && refusal.cause.contains("too large"));

    let accepted = tokio::time::timeout(Duration::from_secs(60), async {
        loop {
            match submit(job(3, 100_000)).await {
                Ok(id) => return id,
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    });
    assert_eq!(accepted.await, Ok(2), "the first job is kept, and the refused one is not");
    controller.serve_until(async {}).await.unwrap();
}
