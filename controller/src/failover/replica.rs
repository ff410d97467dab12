//! A controller's own copy of the state, while it does not lead.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use skerry_proto::store::v1::{JournalWrite, LogPosition};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{CALLER_HEADER, MAX_MESSAGE_BYTES, v1};
use tokio::sync::mpsc;
use tonic::transport::Channel;

use crate::records::keys;
use crate::records::position::{self, Footing};
use crate::store::{Replacement, StateFolder, Store, TieredStore, Writes, finish_replacement};
use crate::{backup, off_thread};

/// The leader makes one copy at a time, so this may have to wait for a backup or another standby.
const PIECE_PATIENCE: Duration = Duration::from_secs(600);
/// A standby that hangs on its disk is not to count as ready.
const DISK_PATIENCE: Duration = Duration::from_secs(30);
const PIECES_AHEAD: usize = 4;

pub struct Replica {
    pub folder: StateFolder,
    /// None after a failure, until it is opened again.
    open: Option<(Arc<TieredStore>, Footing)>,
}

impl Replica {
    pub fn new(folder: StateFolder, store: TieredStore) -> Result<Self> {
        let footing = position::footing(&store)?;
        Ok(Self { folder, open: Some((store.into(), footing)) })
    }

    fn trouble(&self) -> String {
        format!("it cannot use its state in {}", self.folder.path().display())
    }

    pub fn has_room(&self, bytes: u64) -> Result<bool> {
        Ok(self.folder.free_bytes().with_context(|| self.trouble())? >= bytes)
    }

    pub async fn open(&mut self) -> Result<(Arc<TieredStore>, Footing)> {
        if let Some(open) = &self.open {
            return Ok(open.clone());
        }
        let folder = self.folder.clone();
        let open = move || {
            finish_replacement(&folder)?;
            let store = TieredStore::open(folder, keys::is_history)?;
            let footing = position::footing(&store)?;
            anyhow::Ok((Arc::new(store), footing))
        };
        let opened = off_thread(open).await.with_context(|| self.trouble())?;
        Ok(self.open.insert(opened).clone())
    }

    /// Does some work on the store, and reads its footing afresh. A failure closes the store.
    pub async fn change<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&TieredStore) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, _) = self.open().await?;
        self.open = None;
        let change = move || {
            let (result, footing) = (work(&store)?, position::footing(&*store)?);
            anyhow::Ok((result, (store, footing)))
        };
        let changed = tokio::time::timeout(DISK_PATIENCE, off_thread(change)).await;
        let changed = changed.unwrap_or_else(|_| Err(anyhow::anyhow!("the disk does not answer")));
        let (result, open) = changed.with_context(|| self.trouble())?;
        self.open = Some(open);
        Ok(result)
    }

    pub async fn apply(&mut self, mut writes: Writes, reached: LogPosition) -> Result<()> {
        position::stage(&mut writes, reached);
        self.change(|store| Ok(store.commit(writes)?)).await
    }

    /// Builds a store from a backup of the leader's, and only then gives up the old one.
    pub async fn copy_from(&mut self, leader: Channel, own_name: &str) -> Result<()> {
        let (folder, (pieces, received)) = (self.folder.clone(), mpsc::channel(PIECES_AHEAD));
        let build = off_thread(move || {
            let replacement = Replacement::begin(&folder)?;
            let store = TieredStore::open(replacement.folder.clone(), keys::is_history)?;
            backup::read(Pieces { received, current: io::Cursor::default() }, |records| {
                let writes = records.into_iter().map(|JournalWrite { key, value }| (key, value));
                Ok(store.commit(writes.collect())?)
            })?;
            // A leader that has yet to commit has stored none.
            let mut writes = Writes::new();
            position::stage(&mut writes, position::footing(&store)?.position);
            store.commit(writes)?;
            anyhow::Ok(replacement)
        });
        let (fetched, built) = tokio::join!(fetch(leader, own_name, pieces), build);
        let replacement = fetched.and(built)?;
        self.open = None;
        Ok(off_thread(|| replacement.accept()).await?)
    }
}

async fn fetch(leader: Channel, standby: &str, pieces: mpsc::Sender<Vec<u8>>) -> Result<()> {
    let plainly = |status: tonic::Status| anyhow::anyhow!("{}", status.message());
    let mut request = tonic::Request::new(v1::BackupRequest { standby: standby.into() });
    request.metadata_mut().insert(CALLER_HEADER, "0:0".parse()?);
    let mut leader = ControllerClient::new(leader).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let mut backup = leader.backup(request).await.map_err(plainly)?.into_inner();
    loop {
        let piece = tokio::time::timeout(PIECE_PATIENCE, backup.message()).await?;
        let Some(piece) = piece.map_err(plainly)? else { return Ok(()) };
        // The reader has failed, and will say why.
        if pieces.send(piece.bytes).await.is_err() {
            return Ok(());
        }
    }
}

struct Pieces {
    received: mpsc::Receiver<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(piece) = self.received.blocking_recv() else { return Ok(0) };
            self.current = io::Cursor::new(piece);
        }
    }
}
