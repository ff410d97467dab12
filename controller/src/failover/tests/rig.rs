//! An etcd of one member, and stores that stand behind it.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use skerry_config::EtcdSettings;
use skerry_proto::store::v1::{AuthorityRecord, Leader, LogPosition};
use tempfile::TempDir;

use crate::failover::board::{Board, Fence};
use crate::failover::etcd::Etcd;
use crate::failover::lease::Lease;
use crate::failover::log::Sequel;
use crate::failover::store::ReplicatedStore;
use crate::records::keys::is_history;
use crate::store::{StateFolder, Store, TieredStore, contract};
use crate::tests::harness::eventually;

/// Long, so that a busy machine deposes nobody.
pub const LEASE: Duration = Duration::from_secs(120);

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct EtcdServer {
    process: Child,
    pub settings: EtcdSettings,
    _folder: TempDir,
}

impl EtcdServer {
    /// None if etcd is not installed.
    pub async fn start() -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut command = Command::new("etcd");
        command.env_clear().env("PATH", std::env::var_os("PATH")?).current_dir(folder.path());
        command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        command.args(["--initial-cluster", &format!("default={peers}")]);
        let spawned = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let process = spawned.inspect_err(|_| eprintln!("passed over: there is no etcd")).ok()?;
        let endpoints = vec![clients.parse().unwrap()];
        let settings = EtcdSettings { endpoints, lease: LEASE, ..EtcdSettings::default() };
        let server = Self { process, settings, _folder: folder };
        eventually(async || server.board().look().await.ok()).await;
        Some(server)
    }

    pub(in crate::failover) fn board(&self) -> Board {
        Board::new(Etcd::new(self.settings.clone()).unwrap(), "test")
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

pub fn local_store() -> (TieredStore, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let claimed = StateFolder::claim(folder.path().into()).unwrap();
    (TieredStore::open(claimed, is_history).unwrap(), folder)
}

pub fn origin() -> LogPosition {
    LogPosition { offset: 0, digest: vec![7], origin: vec![7] }
}

pub(in crate::failover) async fn found(board: &Board) -> (Lease, Fence) {
    let lease = eventually(async || Lease::take(&board.etcd, LEASE).await.ok()).await;
    let (leader, authority) = (Leader::default(), AuthorityRecord::default());
    board.found(&leader, &origin(), &authority, lease.id).await.ok();
    (lease, eventually(async || board.look().await.ok()?.leader).await.1)
}

/// Afterwards a standby that has read only the log must hold the same.
pub fn with_replicated_store(test: fn(&dyn Store)) {
    crate::serving_runtime().unwrap().block_on(async {
        let Some(server) = EtcdServer::start().await else { return };
        let (board, (local, _folder), (standby, _other)) =
            (server.board(), local_store(), local_store());
        let (lease, fence) = found(&board).await;
        let store = ReplicatedStore::new(Arc::new(local), board.clone(), fence, lease, origin());
        test(&store);
        let (mut reached, head) =
            (origin(), eventually(async || board.look().await.ok()?.head).await);
        while reached != head {
            let sequel = eventually(async || board.read(&reached, &head).await.ok()).await;
            let Sequel::Batches(writes, next) = sequel else { panic!("{sequel:?}") };
            standby.commit(writes).unwrap();
            reached = next;
        }
        assert!(contract::all_in(&standby) == contract::all_in(&store));
    });
}
