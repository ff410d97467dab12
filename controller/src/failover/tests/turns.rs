//! Whole controllers that lead in turn, each on a loopback address of its own.

use skerry_config::{ControllerHost, Settings};
use skerry_model::{JobAction, JobFilter};
use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::v1::ControllerState::{self, Down, Leader, Standby};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{Wire, v1};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tonic::transport::Channel;

use super::rig::{EtcdServer, free_port};
use crate::tests::harness::{eventually, fresh_key, job, list, listing, naming, soon};
use crate::{Candidate, Controller};

const NAMES: [&str; 3] = ["a", "b", "c"];

struct Site {
    etcd: EtcdServer,
    port: u16,
    folder: TempDir,
}

struct Running(oneshot::Sender<()>, JoinHandle<anyhow::Result<()>>);

impl Running {
    async fn stop(self) {
        drop(self.0);
        soon(self.1).await.unwrap().unwrap();
    }

    async fn ended(self) -> anyhow::Result<()> {
        soon(self.1).await.unwrap()
    }
}

impl Site {
    async fn new() -> Option<Self> {
        let etcd = EtcdServer::start().await?;
        Some(Self { etcd, port: free_port(), folder: tempfile::tempdir().unwrap() })
    }

    fn settings(&self, name: &str) -> Settings {
        let mut settings = Settings { cluster_name: "test".into(), ..Settings::default() };
        let host = |(name, number): (&str, u8)| ControllerHost {
            name: name.into(),
            address: Some(format!("127.0.0.{number}")),
        };
        settings.controller.hosts = NAMES.into_iter().zip(1..).map(host).collect();
        settings.controller.port = self.port;
        settings.controller.files.state_dir = Some(self.folder.path().join(name));
        settings
    }

    fn run_dir(&self, name: &str) -> RunDir {
        RunDir(self.folder.path().join(name).join("run"))
    }

    async fn start(&self, name: &str) -> Running {
        let mut settings = self.settings(name);
        settings.controller.etcd = self.etcd.settings.clone();
        let start =
            async || Candidate::start(settings.clone(), Some(name), &self.run_dir(name)).await;
        // The last one's threads may hold its folder a moment longer.
        let candidate = eventually(async || start().await.ok()).await;
        let ((stop, stopped), helm) = (oneshot::channel(), candidate.helm());
        let until = async move {
            tokio::select! { _ = stopped => {}, () = helm.follow(drop) => {} }
        };
        Running(stop, tokio::spawn(candidate.serve_until(until)))
    }

    async fn start_alone(&self, name: &str) -> Running {
        let mut settings = self.settings(name);
        settings.controller.hosts.retain(|host| host.name == name);
        let start = async || Controller::start(settings.clone(), &self.run_dir(name)).await.ok();
        let (controller, (stop, stopped)) = (eventually(start).await, oneshot::channel());
        Running(stop, tokio::spawn(controller.serve_until(async { stopped.await.unwrap_or(()) })))
    }

    /// Repeats a call at one controller's socket until it succeeds, as commands do.
    async fn call<T, E>(
        &self,
        name: &str,
        rpc: impl AsyncFn(ControllerClient<Channel>) -> Result<T, E>,
    ) -> T {
        let socket = self.run_dir(name).controller_socket();
        let connect = async || connect_unix(&socket).await.ok().map(ControllerClient::new);
        eventually(async || rpc(connect().await?).await.ok()).await
    }

    async fn await_roster(&self, at: &str, expected: [ControllerState; 3]) {
        self.call(at, async |mut client| {
            let roster = client.ping(v1::PingRequest {}).await.map_err(drop)?.into_inner();
            roster.controllers.iter().map(|it| it.state()).eq(expected).then_some(()).ok_or(())
        })
        .await;
    }

    async fn submit(&self, at: &str, request: &v1::SubmitRequest) -> u32 {
        self.call(at, async |mut client| client.submit(request.clone()).await)
            .await
            .into_inner()
            .job
    }

    async fn cancel(&self, at: &str, job: &str) {
        let (filter, action) = (naming(job).to_wire(), JobAction::Cancel.to_wire());
        let request = v1::ControlJobsRequest { request_key: fresh_key(), filter, action };
        self.call(at, async |mut client| client.control_jobs(request.clone()).await).await;
    }

    async fn take_over(&self, at: &str, host: &str) {
        let request = v1::TakeoverRequest { host: host.into() };
        self.call(at, async |mut client| client.takeover(request.clone()).await).await;
    }

    async fn states(&self, at: &str) -> String {
        let client =
            self.call(at, async |mut it| it.ping(v1::PingRequest {}).await.map(|_| it)).await;
        let mut jobs =
            list(client, tonic::Request::new(listing(&JobFilter::default()))).await.unwrap();
        jobs.sort_by_key(|view| view.job.id);
        Vec::from_iter(jobs.iter().map(|it| format!("{}:{}", it.job.id, it.job.state.code())))
            .join(" ")
    }

    async fn forget_log(&self) {
        let board = self.etcd.board();
        let all = crate::failover::etcd::delete(board.key(""), board.key("~"));
        eventually(async || board.etcd.transact(Vec::new(), vec![all.clone()]).await.ok()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_controller_leads_with_the_jobs_and_the_answers_of_the_others() {
    let Some(site) = Site::new().await else { return };
    let [a, b, c] = [site.start("a").await, site.start("b").await, site.start("c").await];
    site.await_roster("c", [Leader, Standby, Standby]).await;
    let first = job("one");
    assert_eq!([site.submit("b", &first).await, site.submit("a", &job("two")).await], [1, 2]);
    site.cancel("c", "2").await;

    site.take_over("a", "c").await;
    site.await_roster("a", [Standby, Standby, Leader]).await;
    assert_eq!(site.submit("c", &first).await, 1);
    a.stop().await;
    c.stop().await;
    site.await_roster("b", [Down, Leader, Down]).await;
    assert_eq!(site.states("b").await, "1:PD 2:CA");

    let a = site.start("a").await;
    site.await_roster("a", [Standby, Leader, Down]).await;
    site.call("b", async |mut client| client.shutdown(v1::ShutdownRequest {}).await).await;
    assert!(a.ended().await.is_ok() && b.ended().await.is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_site_moves_from_one_controller_to_several_and_back_and_no_state_is_overwritten() {
    let Some(site) = Site::new().await else { return };
    let alone = site.start_alone("b").await;
    site.submit("b", &job("one")).await;
    site.cancel("b", "1").await;
    alone.stop().await;

    let [c, b] = [site.start("c").await, site.start("b").await];
    site.await_roster("c", [Down, Leader, Standby]).await;
    site.take_over("b", "c").await;
    site.submit("b", &job("two")).await;
    b.stop().await;
    site.call("c", async |mut client| client.shutdown(v1::ShutdownRequest {}).await).await;
    c.ended().await.unwrap();

    for (name, hosts, cause) in
        [("b", 1, "remove the file shared"), ("c", 3, "leave one SlurmctldHost")]
    {
        let mut settings = site.settings(name);
        settings.controller.hosts.truncate(hosts);
        let start = async || Controller::start(settings.clone(), &site.run_dir(name)).await;
        eventually(async || {
            format!("{:#}", start().await.err().unwrap()).contains(cause).then_some(())
        })
        .await;
    }
    let alone = site.start_alone("c").await;
    site.submit("c", &job("three")).await;
    alone.stop().await;
    let refusal = site.start("c").await.ended().await.unwrap_err().to_string();
    assert!(refusal.contains("is left as it is"), "{refusal}");

    site.forget_log().await;
    let c = site.start("c").await;
    site.submit("c", &job(&"four".repeat(9999))).await;
    let refusal = site.start("b").await.ended().await.unwrap_err().to_string();
    assert!(refusal.contains("is left as it is"), "{refusal}");
    std::fs::remove_dir_all(site.folder.path().join("b")).unwrap();
    let b = site.start("b").await;
    site.await_roster("b", [Down, Standby, Leader]).await;
    c.stop().await;
    assert_eq!(site.states("b").await, "1:CA 2:PD 3:PD 4:PD");
    b.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_etcd_is_filled_again_from_the_controller_that_got_furthest() {
    let Some(site) = Site::new().await else { return };
    let [a, b, c] = [site.start("a").await, site.start("b").await, site.start("c").await];
    site.await_roster("a", [Leader, Standby, Standby]).await;
    b.stop().await;
    site.take_over("a", "c").await;
    a.stop().await;
    site.submit("c", &job("one")).await;
    c.stop().await;

    site.forget_log().await;
    let all = [site.start("a").await, site.start("b").await, site.start("c").await];
    site.await_roster("a", [Standby, Standby, Leader]).await;
    site.take_over("a", "b").await;
    assert_eq!(site.states("b").await, "1:PD");

    // Also while they run, and with no change to make the leader notice.
    site.await_roster("a", [Standby, Leader, Standby]).await;
    site.forget_log().await;
    eventually(async || site.etcd.board().look().await.ok()?.leader).await;
    assert_eq!(site.submit("a", &job("two")).await, 2);
    for running in all {
        running.stop().await;
    }
}
