//! A running attempt, as the Node service finds and reaches it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::sync::Arc;

use prost::Message;
use skerry_config::Occupancy;
use skerry_model::{AttemptId, GpuSet, Launch};
use skerry_proto::{Wire, v1};
use skerry_supervisor::{Connection, Folder};
use tokio::io::{AsyncReadExt, Interest, unix::AsyncFd};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::Local;
use crate::plan::Site;

/// Open calls of one job on this node: many more than it has CPUs to run steps on.
const MAX_CALLS: usize = 4096;
/// Room for the readings of thousands of tasks.
const MAX_ANSWER_BYTES: u64 = 256 << 10;
const TERMS: &str = "terms";

/// What an attempt was launched with, from which its steps are planned.
pub struct Terms {
    pub launch: Launch,
    pub site: Arc<Site>,
}

/// The file `terms` in the attempt's folder, in protobuf.
#[derive(Message)]
struct Stored {
    #[prost(message, optional, tag = "1")]
    launch: Option<v1::Launch>,
    #[prost(message, required, tag = "2")]
    welcome: v1::Welcome,
    #[prost(bool, tag = "3")]
    is_fenced: bool,
}

impl Terms {
    pub fn store(&self, folder: &Folder) -> io::Result<()> {
        let stored = Stored {
            launch: self.launch.to_wire(),
            welcome: self.site.welcome.clone(),
            is_fenced: self.site.is_fenced,
        };
        let mut options = File::options();
        options.write(true).create_new(true).mode(0o600);
        options.open(folder.path().join(TERMS))?.write_all(&stored.encode_to_vec())
    }

    pub fn load(folder: &Folder, local: &Arc<Local>) -> anyhow::Result<Self> {
        let Stored { launch, welcome, is_fenced } =
            Stored::decode(&*fs::read(folder.path().join(TERMS))?)?;
        let site = Site { is_fenced, ..Site::new(local, welcome)? };
        Ok(Self { launch: Wire::from_wire(launch)?, site: site.into() })
    }
}

pub struct Tenant {
    /// None if their file is damaged. The steps that run can still be reached.
    pub terms: Option<Terms>,
    pub(super) supervisor: AsyncFd<Connection>,
    seats: Arc<Semaphore>,
}

impl Tenant {
    pub fn new(supervisor: Connection, terms: Option<Terms>) -> io::Result<Self> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        // SAFETY: a connection owns one descriptor, and keeps it open until it is dropped.
        let supervisor = unsafe { AsyncFd::register_with_interest(supervisor, interest) }?;
        Ok(Self { terms, supervisor, seats: Semaphore::new(MAX_CALLS).into() })
    }

    /// By the numbers that discovery gave them.
    pub fn gpus(&self) -> GpuSet {
        let Some(Terms { launch, site }) = &self.terms else { return GpuSet::default() };
        launch.share.gpu_set().iter().filter_map(|gpu| Some(site.found_gpu(gpu)?.0)).collect()
    }

    /// A place for one more call, if there is one.
    pub fn seat(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.seats).try_acquire_owned().ok()
    }

    /// Asks the supervisor for a stream, waiting while it is behind.
    pub async fn open(
        &self,
        ask: impl Fn(&Connection) -> io::Result<StdUnixStream>,
    ) -> io::Result<UnixStream> {
        UnixStream::from_std(self.supervisor.async_io(Interest::WRITABLE, ask).await?)
    }
}

/// All that a stream says before it ends or fails. The other end may be the job owner's process.
pub async fn read_answer(stream: &mut UnixStream) -> Vec<u8> {
    let mut answer = Vec::new();
    stream.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).await.ok();
    answer
}

/// The attempts that the node has a record of. None stands for one whose supervisor is gone.
#[derive(Clone, Default)]
pub struct Directory(watch::Sender<BTreeMap<AttemptId, Option<Arc<Tenant>>>>);

impl Directory {
    pub(super) fn set(&self, attempt: AttemptId, tenant: Option<Arc<Tenant>>) {
        self.0.send_modify(|all| drop(all.insert(attempt, tenant)));
    }

    pub(super) fn remove(&self, attempt: AttemptId) {
        self.0.send_modify(|all| drop(all.remove(&attempt)));
    }

    /// Those whose supervisors live.
    pub fn tenants(&self) -> Vec<Arc<Tenant>> {
        self.0.borrow().values().flatten().cloned().collect()
    }

    pub fn occupancy(&self) -> Occupancy {
        let all = self.0.borrow();
        let terms = || all.values().flatten().filter_map(|tenant| tenant.terms.as_ref());
        let held = terms().map(|terms| terms.launch.share.cpus).fold(0, u32::saturating_add);
        match terms().next() {
            _ if all.values().all(Option::is_none) => Occupancy::Idle,
            Some(terms) if held >= terms.site.machine.cpus() => Occupancy::Allocated,
            _ => Occupancy::Mixed,
        }
    }

    /// Waits until the attempt has been launched here. None if it has ended.
    pub async fn arrival(&self, attempt: AttemptId) -> Option<Arc<Tenant>> {
        let mut all = self.0.subscribe();
        all.wait_for(|all| all.contains_key(&attempt)).await.ok()?.get(&attempt)?.clone()
    }
}
