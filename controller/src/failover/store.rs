//! The leader's store: a batch goes to etcd's log first, and then to the controller's own disk.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use skerry_proto::store::v1::LogPosition;
use tokio::runtime::Handle;

use super::board::{Board, Fence};
use super::lease::Lease;
use crate::lock;
use crate::records::position;
use crate::store::{Sink, Store, StoreError, StoreResult, TieredStore, Visitor, Writes};

/// It lasts one term. A commit that fails ends the term, and the log tells the next leader whether
/// the batch landed.
pub struct ReplicatedStore {
    local: Arc<TieredStore>,
    board: Board,
    fence: Fence,
    lease: Lease,
    head: Mutex<LogPosition>,
    /// On which etcd is called.
    runtime: Handle,
}

impl ReplicatedStore {
    /// `local` must stand at `head`.
    pub fn new(
        local: Arc<TieredStore>,
        board: Board,
        fence: Fence,
        lease: Lease,
        head: LogPosition,
    ) -> Self {
        Self { local, board, fence, lease, head: head.into(), runtime: Handle::current() }
    }

    fn commit_to_both(&self, mut writes: Writes) -> Result<()> {
        let mut head = lock(&self.head);
        let appended = async {
            tokio::select! {
                biased;
                why = self.lease.lost() => Err(anyhow!(why)),
                appended = self.board.append(&writes, &head, self.fence) => appended,
            }
        };
        *head = tokio::task::block_in_place(|| self.runtime.block_on(appended))?;
        position::stage(&mut writes, head.clone());
        Ok(self.local.commit(writes)?)
    }
}

impl Store for ReplicatedStore {
    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>> {
        self.local.get(key)
    }

    fn contains(&self, key: &[u8]) -> StoreResult<bool> {
        self.local.contains(key)
    }

    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        self.local.scan(keys, visit)
    }

    fn commit(&self, writes: Writes) -> StoreResult<()> {
        self.commit_to_both(writes).map_err(|error| {
            self.lease.give_up(format!("it cannot commit: {error:#}"));
            StoreError::Failed(format!("{error:#}"))
        })
    }

    fn copy(&self, sink: &mut Sink) -> StoreResult<()> {
        self.local.copy(sink)
    }

    fn reopen(&self) -> StoreResult<()> {
        self.local.reopen()
    }

    fn free_bytes(&self) -> StoreResult<u64> {
        self.local.free_bytes()
    }

    fn is_in_charge(&self) -> bool {
        self.lease.holds()
    }
}
