//! Where the daemons' Unix sockets are, and how to connect to one.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use nix::unistd::geteuid;
use tokio::net::{UnixListener, UnixStream};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::{Channel, Endpoint};

/// Names the folder of the sockets, for a cluster that does not use the usual one.
pub const RUN_DIR_VARIABLE: &str = "SKERRY_RUN_DIR";
pub const SYSTEM_RUN_DIR: &str = "/run/skerry";
const CONTROLLER_SOCKET: &str = "controller.sock";

/// A folder of sockets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunDir(pub PathBuf);

impl RunDir {
    fn named() -> Option<Self> {
        std::env::var_os(RUN_DIR_VARIABLE).filter(|dir| !dir.is_empty()).map(|dir| Self(dir.into()))
    }

    fn personal() -> Self {
        match std::env::var_os("XDG_RUNTIME_DIR").filter(|dir| !dir.is_empty()) {
            Some(dir) => Self(Path::new(&dir).join("skerry")),
            None => Self(format!("/tmp/skerry-{}", geteuid()).into()),
        }
    }

    fn is_owned_by(&self, uid: u32) -> bool {
        self.0.metadata().is_ok_and(|folder| folder.uid() == uid)
    }

    /// Where a daemon that this user runs puts its socket.
    pub fn for_daemon() -> Self {
        let (system, me) = (Self(SYSTEM_RUN_DIR.into()), geteuid());
        let may_use_system = me.is_root() || system.is_owned_by(me.as_raw());
        Self::named().unwrap_or_else(|| if may_use_system { system } else { Self::personal() })
    }

    /// Where a command looks, in order.
    pub fn for_commands() -> Vec<Self> {
        if let Some(named) = Self::named() {
            return vec![named];
        }
        // Anyone can make a folder under /tmp, and must not be handed this user's jobs for it.
        let personal = Some(Self::personal()).filter(|dir| dir.is_owned_by(geteuid().as_raw()));
        [Self(SYSTEM_RUN_DIR.into())].into_iter().chain(personal).collect()
    }

    pub fn is_system(&self) -> bool {
        self.0 == Path::new(SYSTEM_RUN_DIR)
    }

    pub fn controller_socket(&self) -> PathBuf {
        self.0.join(CONTROLLER_SOCKET)
    }

    pub fn agent_socket(&self, node: &str) -> PathBuf {
        self.0.join(format!("agent-{node}.sock"))
    }

    /// Where an agent that has joined a cluster shows its copy of the controller's slurm.conf.
    pub fn configuration(&self) -> PathBuf {
        self.0.join("conf/slurm.conf")
    }

    /// The sockets that lead to the controller: its own if it runs here, and then the agents'.
    pub fn sockets(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.controller_socket();
        let agents = std::iter::once_with(|| self.ending_in("sock")).flatten();
        let agents = agents.filter(|socket| !socket.ends_with(CONTROLLER_SOCKET));
        own.exists().then_some(own).into_iter().chain(agents)
    }

    /// Where an agent answers for SSH logins. Its name is no longer than that of the agent's own.
    pub fn login_socket(&self, node: &str) -> PathBuf {
        self.agent_socket(node).with_extension("pam")
    }

    pub fn login_sockets(&self) -> Vec<PathBuf> {
        self.ending_in("pam")
    }

    fn ending_in(&self, ending: &str) -> Vec<PathBuf> {
        let paths = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == ending)).collect()
    }

    /// Listens on a socket in this folder, open to every user. Replaces one that a dead daemon left.
    pub fn listen(&self, socket: &Path) -> io::Result<UnixListener> {
        if !self.0.exists() {
            std::fs::DirBuilder::new().recursive(true).mode(0o755).create(&self.0)?;
            std::fs::set_permissions(&self.0, PermissionsExt::from_mode(0o755))?;
        }
        if !geteuid().is_root() && !self.is_owned_by(geteuid().as_raw()) {
            return Err(io::Error::other("the folder belongs to another user"));
        }
        if std::os::unix::net::UnixStream::connect(socket).is_ok() {
            return Err(io::Error::new(
                io::ErrorKind::AddrInUse,
                "another daemon is listening there",
            ));
        }
        // Renaming leaves no moment without a socket, in which a command would give up.
        let unpublished = socket.with_extension("new");
        std::fs::remove_file(&unpublished).ok();
        let listener = UnixListener::bind(&unpublished)?;
        std::fs::set_permissions(&unpublished, PermissionsExt::from_mode(0o666))?;
        std::fs::rename(&unpublished, socket)?;
        Ok(listener)
    }
}

/// Pauses after a failed accept, as when descriptors run out, rather than spinning.
pub fn patiently<C>(
    connections: impl Stream<Item = io::Result<C>>,
) -> impl Stream<Item = io::Result<C>> {
    connections.then(|accepted| async move {
        if let Err(error) = &accepted {
            tracing::warn!("cannot accept a connection: {error}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        accepted
    })
}

/// A gRPC channel over one connection to `socket`. It does not reconnect.
pub async fn connect_unix(socket: &Path) -> io::Result<Channel> {
    let mut stream = Some(UnixStream::connect(socket).await?);
    let connector = tower::service_fn(move |_| {
        std::future::ready(
            stream.take().map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::NotConnected)),
        )
    });
    Endpoint::from_static("http://skerry")
        .connect_with_connector(connector)
        .await
        .map_err(io::Error::other)
}

/// For a controller that has standbys: the connection fails within about a `lease` of its freezing
/// or vanishing, which is when another takes over.
pub fn watchful(endpoint: Endpoint, lease: Duration) -> Endpoint {
    let endpoint = endpoint.connect_timeout(lease).tcp_nodelay(true);
    endpoint.http2_keep_alive_interval(lease / 3).keep_alive_timeout(lease * 2 / 3)
}
