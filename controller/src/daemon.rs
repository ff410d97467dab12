//! Putting a controller together, and taking it down.

use std::convert::Infallible;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use skerry_config::Settings;
use skerry_proto::dial::{RunDir, patiently};
use skerry_proto::lobby::Lobby;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::attendance::Attendance;
use crate::identity::Authority;
use crate::listen::{Listeners, SocketFile};
use crate::records::{Contents, keys};
use crate::rpc::Services;
use crate::store::{Original, StateFolder, Store, TieredStore, finish_replacement};
use crate::view::Site;
use crate::waiters::Waiters;
use crate::writer::{Command, Pulse, Writer, WriterHandle};
use crate::{Helm, now, off_thread};

pub const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// For pings on the TLS port, which clear away the connections of machines that have vanished.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Connections that have yet to show a member's certificate, those in their handshake included.
pub const MAX_STRANGERS: usize = 4096;
const CALLS_PER_CONNECTION: u32 = 10_000;
/// How long the last answers may take to leave.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Likewise where a standby is waiting, which can repeat them.
const BRIEF_LAST_WORDS: Duration = Duration::from_millis(50);
/// These only move bytes and read views, so more would cost memory and gain nothing.
const MAX_SERVING_THREADS: usize = 8;
/// For reading the history and looking up users.
const MAX_BLOCKING_THREADS: usize = 32;

pub fn serving_runtime() -> Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_SERVING_THREADS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
        .context("cannot start threads")
}

pub fn claim_state(settings: &Settings) -> Result<StateFolder> {
    StateFolder::claim(StateFolder::locate(settings.controller.files.state_dir.as_deref())?)
}

/// Opens the store for `start`. If either fails, the folder is left as it was.
pub async fn resume<T>(
    folder: StateFolder,
    start: impl AsyncFnOnce(TieredStore) -> Result<T>,
) -> Result<T> {
    let failed = || format!("cannot resume from {}", folder.path().display());
    crate::backup::check_restored(&folder).with_context(failed)?;
    finish_replacement(&folder).with_context(failed)?;
    // A disk that is nearly full must not keep the controller from starting.
    let original = Original::keep(&folder).inspect_err(|error| {
        tracing::warn!("opening the store with no copy to fall back on: {error}")
    });
    let started = async { start(TieredStore::open(folder.clone(), keys::is_history)?).await }.await;
    if let (Err(_), Ok(original)) = (&started, original)
        && let Err(error) = original.put_back()
    {
        tracing::error!("cannot put the store back as it was: {error}");
    }
    started.with_context(failed)
}

/// A controller that is serving.
pub struct Controller {
    writer: WriterHandle,
    writer_thread: JoinHandle<()>,
    helm: Arc<Helm>,
    patrol: AbortHandle,
    /// They end when it is dropped.
    _doormen: JoinSet<Infallible>,
    servers: JoinSet<Result<(), tonic::transport::Error>>,
    /// Dropping it tells the servers to stop.
    serving: watch::Sender<()>,
    socket_file: Arc<SocketFile>,
}

impl Controller {
    /// Blocks its thread while it loads the state.
    pub async fn start(settings: Settings, run_dir: &RunDir) -> Result<Self> {
        let folder = claim_state(&settings)?;
        // Before loading, so that callers wait at the door instead of being turned away.
        let listeners = Listeners::bind(&settings.controller, run_dir)?;
        resume(folder.clone(), async |store| {
            crate::failover::sharing::go_on_alone(&store, &folder, &settings)?;
            Self::serve(settings, Arc::new(store), listeners, Arc::default()).await
        })
        .await
    }

    pub(crate) async fn serve(
        settings: Settings,
        store: Arc<dyn Store>,
        listeners: Listeners,
        helm: Arc<Helm>,
    ) -> Result<Self> {
        let Listeners { unix, socket_file, tcp, address, web } = listeners;
        let authority = Arc::new(Authority::open(&*store)?);
        let tls = authority.server_tls()?.timeout(HANDSHAKE_PATIENCE);
        let (waiters, attendance) = (Arc::new(Waiters::new()), Arc::new(Attendance::default()));
        let statistics = Arc::<crate::statistics::Statistics>::default();
        let pulse = Arc::<Pulse>::default();
        let (writer, views, writer_thread) = Writer::start(
            store.clone(),
            Site::new(settings),
            waiters.clone(),
            attendance.clone(),
            statistics.clone(),
            pulse.clone(),
        )?;
        helm.watch_over(&pulse);
        let services = Services {
            writer: writer.clone(),
            views,
            contents: Arc::new(Contents::new(store.clone())),
            store,
            waiters,
            listing_turns: Arc::default(),
            watchers: Arc::default(),
            attendance,
            statistics,
            directory: Arc::default(),
            filter: Arc::default(),
            helm: helm.clone(),
            users: Arc::default(),
            authority,
            connections: Arc::default(),
            reconfigured: watch::Sender::new(()),
            address,
            dashboard_url: web.as_ref().map_or("", |door| &door.url).into(),
            started: now(),
        };
        let patrol = tokio::spawn(services.clone().patrol()).abort_handle();
        let (lobby, mut doormen) = (Lobby::for_strangers(MAX_STRANGERS), JoinSet::new());
        let idlers = lobby.clone();
        doormen.spawn(async move { idlers.expel_idlers().await });
        doormen.spawn(services.clone().watch_members());
        doormen.spawn(services.clone().scrub());
        if let Some(door) = web {
            doormen.spawn(crate::web::serve(door, services.clone()));
        }
        let gate = services.behind_gate().await?;

        let serving = watch::Sender::new(());
        let stopped = || {
            let mut serving = serving.subscribe();
            async move { serving.changed().await.unwrap_or_default() }
        };
        let server = || Server::builder().max_concurrent_streams(CALLS_PER_CONNECTION);
        let local = patiently(skerry_proto::guests(unix));
        let remote = lobby.arrivals(TcpIncoming::from(tcp).with_nodelay(Some(true)));
        let tls_server = server().tls_config(tls)?.http2_keepalive_interval(Some(KEEPALIVE));
        let mut servers = JoinSet::new();
        servers.spawn(server().serve_with_incoming_shutdown(gate.clone(), local, stopped()));
        servers.spawn(tls_server.serve_with_incoming_shutdown(gate, remote, stopped()));
        tracing::info!("the controller is serving, with TLS on port {}", address.port());
        Ok(Self {
            writer,
            writer_thread,
            helm,
            patrol,
            _doormen: doormen,
            servers,
            serving,
            socket_file,
        })
    }

    pub fn helm(&self) -> Arc<Helm> {
        self.helm.clone()
    }

    /// Then saves and answers what it has taken in. Running jobs go on.
    pub async fn serve_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.run(stop, LAST_WORDS).await.inspect(|()| tracing::info!("the controller has stopped"))
    }

    /// Likewise, for a leader.
    pub(crate) async fn serve_term_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.run(stop, BRIEF_LAST_WORDS).await
    }

    async fn run(mut self, stop: impl Future<Output = ()>, last_words: Duration) -> Result<()> {
        let failure = tokio::select! {
            () = stop => None,
            () = self.writer.closed() => Some("its writer ended".into()),
            ended = self.servers.join_next() => Some(format!("a server ended: {ended:?}")),
        };
        // The calls that close from here on say nothing about their callers.
        self.patrol.abort();
        drop(self.socket_file);
        drop(self.serving);
        self.writer.tell(Command::Stop).await.ok();
        off_thread(|| self.writer_thread.join()).await.ok();
        tokio::time::timeout(last_words, self.servers.join_all()).await.ok();
        if let Some(failure) = failure {
            bail!("the controller cannot go on: {failure}");
        }
        Ok(())
    }
}
