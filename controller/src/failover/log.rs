//! The log of batches in etcd. Pieces are keyed by offset, and only those before the head count.
//!
//! So a batch of any size is committed by the one transaction that moves the head past it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use prost::Message;
use skerry_proto::Fingerprint;
use skerry_proto::store::v1::{JournalEntry, JournalWrite, LogPiece, LogPosition};
use tokio::time::{Instant, sleep};

use super::board::{Board, Fence, HEAD};
use super::etcd::{EtcdResult, delete, holds, put};
use crate::store::Writes;

/// etcd takes 1.5 MiB in a request, and holds up every lease while it writes one.
const PIECE_BYTES: usize = 512 << 10;
/// Roughly what a piece costs etcd besides its bytes, so that offsets measure room.
const PIECE_OVERHEAD: u64 = 256;
const READ_BYTES: u64 = 2 << 20;
/// For one piece, when etcd renews the lease and yet takes no writes, as when it is full.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// What follows a position.
#[derive(Debug, PartialEq)]
pub enum Sequel {
    /// One batch or more, as one, and the position after them.
    Batches(Writes, LogPosition),
    /// The log no longer reaches back so far.
    Trimmed,
    /// The log went on from another state.
    Diverged,
}

fn digest_after(position: &LogPosition, batch: &[u8]) -> Vec<u8> {
    Fingerprint::of(&[&position.digest[..], &Fingerprint::of(batch).0].concat()).0.into()
}

fn encode(writes: &Writes) -> Vec<u8> {
    let write = |(key, value): (&Vec<u8>, &Option<Vec<u8>>)| JournalWrite {
        key: key.clone(),
        value: value.clone(),
    };
    JournalEntry { generation: 0, writes: writes.iter().map(write).collect() }.encode_to_vec()
}

impl Board {
    /// Gives the new head. After an error the batch may or may not have landed.
    pub async fn append(
        &self,
        writes: &Writes,
        head: &LogPosition,
        fence: Fence,
    ) -> Result<LogPosition> {
        let batch = encode(writes);
        let mut end = LogPosition { digest: digest_after(head, &batch), ..head.clone() };
        let mut rest = &batch[..];
        loop {
            let (bytes, later) = rest.split_at(rest.len().min(PIECE_BYTES));
            let digest = if later.is_empty() { end.digest.clone() } else { Vec::new() };
            let piece = LogPiece { bytes: bytes.into(), digest }.encode_to_vec();
            let mut work = vec![put(self.log_key(end.offset), piece, None)];
            end.offset += bytes.len() as u64 + PIECE_OVERHEAD;
            work.extend(later.is_empty().then(|| put(self.key(HEAD), end.encode_to_vec(), None)));

            let give_up_at = Instant::now() + WRITE_PATIENCE;
            while let Err(error) = self.try_to_write(work.clone(), head, &end, fence).await? {
                if Instant::now() > give_up_at {
                    return Err(error);
                }
                sleep(RETRY_PAUSE).await;
            }
            if later.is_empty() {
                return Ok(end);
            }
            rest = later;
        }
    }

    /// The inner error is worth another try.
    async fn try_to_write(
        &self,
        work: Vec<skerry_proto::etcd::Operation>,
        head: &LogPosition,
        end: &LogPosition,
        fence: Fence,
    ) -> Result<Result<()>> {
        let conditions = vec![self.fenced(fence), holds(self.key(HEAD), head.encode_to_vec())];
        match self.etcd.transact(conditions, work).await {
            Ok(Some(_)) => return Ok(Ok(())),
            Err(error) => return Ok(Err(error.into())),
            Ok(None) => {}
        }
        // An earlier try may have landed although its answer was lost.
        match self.look().await {
            Err(error) => Ok(Err(error)),
            Ok(sight) if sight.leader.as_ref().map(|it| it.1) != Some(fence) => {
                bail!("etcd no longer has it as the leader")
            }
            Ok(sight) if sight.head.as_ref() == Some(end) => Ok(Ok(())),
            Ok(_) => bail!("the log in etcd has changed behind its back"),
        }
    }

    /// Reads on from `from`, which lies before `head`, as far as suits one commit.
    pub async fn read(&self, from: &LogPosition, head: &LogPosition) -> Result<Sequel> {
        let (mut writes, mut reached) = (Writes::new(), from.clone());
        let (mut batch, mut offset) = (Vec::new(), from.offset);
        while reached == *from {
            let end = head.offset.min(offset.saturating_add(READ_BYTES));
            let entries = self.etcd.range(self.log_key(offset), self.log_key(end)).await?.kvs;
            if entries.is_empty() {
                return self.why_missing(offset).await;
            }
            for entry in entries {
                if entry.key != self.log_key(offset) {
                    return self.why_missing(offset).await;
                }
                let piece = LogPiece::decode(&*entry.value).context("etcd's log is damaged")?;
                offset = offset.saturating_add(piece.bytes.len() as u64 + PIECE_OVERHEAD);
                batch.extend(piece.bytes);
                if piece.digest.is_empty() {
                    continue;
                } else if piece.digest != digest_after(&reached, &batch) {
                    return Ok(Sequel::Diverged);
                }
                let entry = JournalEntry::decode(&*std::mem::take(&mut batch))?;
                writes.extend(entry.writes.into_iter().map(|write| (write.key, write.value)));
                reached = LogPosition { offset, digest: piece.digest, ..reached };
            }
        }
        Ok(Sequel::Batches(writes, reached))
    }

    /// If older pieces are still there, then this log never had one at that offset.
    async fn why_missing(&self, offset: u64) -> Result<Sequel> {
        let has_older =
            offset > 0 && self.etcd.has_any(self.log_key(0), self.log_key(offset)).await?;
        Ok(if has_older { Sequel::Diverged } else { Sequel::Trimmed })
    }

    /// Drops the pieces before `offset`, and has etcd use their room again.
    pub async fn trim(&self, offset: u64, fence: Fence) -> EtcdResult<()> {
        let old = delete(self.log_key(0), self.log_key(offset));
        match self.etcd.transact(vec![self.fenced(fence)], vec![old]).await? {
            Some(revision) => self.etcd.compact(revision).await,
            None => Ok(()),
        }
    }
}
