//! A controller in a temporary folder, on a store that fails on demand.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skerry_config::Settings;
use skerry_model::{JobAction, JobFilter, JobRef, JobSpec, JobView, Process, Refusal};
use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{MAX_MESSAGE_BYTES, Wire, refusal_of, v1};
use tempfile::TempDir;
use tonic::Status;
use tonic::transport::Channel;

use crate::Controller;
use crate::listen::Listeners;
use crate::store::{StateFolder, Store, StoreError, StoreResult, TieredStore, Visitor, Writes};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    BeforeLanding,
    AfterLanding,
}

#[derive(Default)]
pub struct Faults {
    pub next_commit: Option<Failure>,
    pub cannot_reopen: bool,
    pub free_bytes: Option<u64>,
    pub commits: u32,
    /// Commits wait while it is set.
    pub is_stalled: bool,
    pub has_stalled: bool,
    is_broken: bool,
}

pub struct FlakyStore {
    real: TieredStore,
    pub faults: Mutex<Faults>,
}

fn injected<T>() -> StoreResult<T> {
    Err(StoreError::Failed("the disk is on fire".into()))
}

impl FlakyStore {
    fn usable(&self) -> StoreResult<&TieredStore> {
        if self.faults.lock().unwrap().is_broken { injected() } else { Ok(&self.real) }
    }
}

impl Store for FlakyStore {
    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>> {
        self.usable()?.get(key)
    }

    fn contains(&self, key: &[u8]) -> StoreResult<bool> {
        self.usable()?.contains(key)
    }

    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        self.usable()?.scan(keys, visit)
    }

    fn commit(&self, writes: Writes) -> StoreResult<()> {
        let store = self.usable()?;
        while self.faults.lock().unwrap().is_stalled {
            self.faults.lock().unwrap().has_stalled = true;
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut faults = self.faults.lock().unwrap();
        let failure = faults.next_commit.take();
        if failure != Some(Failure::BeforeLanding) {
            store.commit(writes)?;
            faults.commits += 1;
        }
        faults.is_broken = failure.is_some();
        if faults.is_broken { injected() } else { Ok(()) }
    }

    fn copy(&self, sink: &mut crate::store::Sink) -> StoreResult<()> {
        self.usable()?.copy(sink)
    }

    fn reopen(&self) -> StoreResult<()> {
        let mut faults = self.faults.lock().unwrap();
        faults.is_broken = faults.cannot_reopen;
        if faults.is_broken { injected() } else { self.real.reopen() }
    }

    fn free_bytes(&self) -> StoreResult<u64> {
        Ok(self.faults.lock().unwrap().free_bytes.unwrap_or(u64::MAX))
    }
}

pub struct Cluster {
    pub controller: Controller,
    pub store: Arc<FlakyStore>,
    pub socket: Channel,
    pub address: std::net::SocketAddr,
    /// For the next start.
    pub settings: Settings,
    pub folder: TempDir,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::with(|_, _| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Settings, &std::path::Path)) -> Self {
        let (folder, mut settings) = (TempDir::new().unwrap(), Settings::default());
        adjust(&mut settings, folder.path());
        settings.controller.port = 0;
        let real = TieredStore::open(
            StateFolder::claim(folder.path().join("state")).unwrap(),
            crate::records::keys::is_history,
        );
        let store = Arc::new(FlakyStore { real: real.unwrap(), faults: Mutex::default() });
        Self::launch(settings, store, folder).await
    }

    async fn launch(settings: Settings, store: Arc<FlakyStore>, folder: TempDir) -> Self {
        let run_dir = RunDir(folder.path().join("run"));
        let listeners = Listeners::bind(&settings.controller, &run_dir).unwrap();
        let address = listeners.address;
        let controller =
            Controller::serve(settings.clone(), store.clone(), listeners, Arc::default())
                .await
                .unwrap();
        let socket = connect_unix(&run_dir.controller_socket()).await.unwrap();
        Self { controller, store, socket, address, settings, folder }
    }

    pub async fn restart(self) -> Self {
        self.controller.serve_until(async {}).await.unwrap();
        self.store.reopen().unwrap();
        Self::launch(self.settings, self.store, self.folder).await
    }

    pub fn faults(&self) -> std::sync::MutexGuard<'_, Faults> {
        self.store.faults.lock().unwrap()
    }

    pub fn client(&self) -> ControllerClient<Channel> {
        ControllerClient::new(self.socket.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub async fn submit(&self, request: v1::SubmitRequest) -> Result<u32, Refusal> {
        self.client().submit(request).await.map(|answer| answer.into_inner().job).map_err(refusal)
    }

    pub async fn control(&self, jobs: &str, action: JobAction) -> Result<(), Refusal> {
        let (filter, action) = (naming(jobs).to_wire(), action.to_wire());
        let request = v1::ControlJobsRequest { request_key: fresh_key(), filter, action };
        let answer = self.client().control_jobs(request).await.map_err(refusal)?;
        assert_eq!(answer.into_inner().refusals, []);
        Ok(())
    }

    /// Each job as `id:state`, in order of id.
    pub async fn states(&self, filter: JobFilter) -> Result<String, Refusal> {
        let mut jobs = list(self.client(), tonic::Request::new(listing(&filter))).await?;
        jobs.sort_by_key(|view| view.job.id);
        let each = jobs.iter().map(|view| format!("{}:{}", view.job.id, view.job.state.code()));
        Ok(each.collect::<Vec<_>>().join(" "))
    }

    pub async fn all_states(&self) -> String {
        self.states(JobFilter::default()).await.unwrap()
    }
}

pub fn listing(filter: &JobFilter) -> v1::ListJobsRequest {
    v1::ListJobsRequest { filter: filter.to_wire(), ..Default::default() }
}

pub async fn list(
    mut client: ControllerClient<Channel>,
    request: tonic::Request<v1::ListJobsRequest>,
) -> Result<Vec<JobView>, Refusal> {
    let mut pages = client.list_jobs(request).await.map_err(refusal)?.into_inner();
    let mut jobs = Vec::new();
    while let Some(page) = pages.message().await.unwrap() {
        jobs.extend(Vec::<JobView>::from_wire(page.jobs).unwrap());
    }
    Ok(jobs)
}

pub fn naming(jobs: &str) -> JobFilter {
    JobFilter { jobs: JobRef::parse_list(jobs).unwrap(), ..JobFilter::default() }
}

pub fn refusal(status: Status) -> Refusal {
    refusal_of(&status).unwrap_or_else(|| panic!("not a refusal: {status}"))
}

pub fn fresh_key() -> Vec<u8> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    u128::from(NEXT.fetch_add(1, Ordering::Relaxed)).to_be_bytes().into()
}

pub fn spec() -> JobSpec {
    let process =
        Process { work_dir: "/".into(), arguments: vec!["x".into()], ..Process::default() };
    JobSpec { name: "test".into(), process, ..JobSpec::default() }
}

pub fn job(script: &str) -> v1::SubmitRequest {
    v1::SubmitRequest {
        request_key: fresh_key(),
        spec: spec().to_wire(),
        script: script.into(),
        environment: Some(v1::Environment { variables: vec![b"A=1".into()], limits: Vec::new() }),
        ..v1::SubmitRequest::default()
    }
}

/// Fails the test rather than hang it.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match attempt().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    })
    .await
}
