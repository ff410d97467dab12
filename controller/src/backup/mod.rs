//! Backups: every record of the store at one moment, in a format that owes nothing to its databases.
//!
//! After [`MAGIC`] come frames: a length of four bytes, a `BackupFrame`, and the SHA-256 of the
//! previous frame's sum followed by this frame. So none can be altered, dropped or moved.

mod restore;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use ring::digest::{self, SHA256};
use skerry_model::Timestamp;
use skerry_proto::store::v1::{BackupFrame, BackupHeader, JournalWrite, Meta};

pub use self::restore::{Restoration, check_restored, restore};
use crate::records::keys::Table;
use crate::records::{FORMAT, decode};
use crate::store::{Store, StoreError, StoreResult};

/// Every backup begins so.
pub const MAGIC: &[u8] = b"skerry backup\n";
const LAYOUT: u32 = 1;
const FRAME_BYTES: usize = 256 << 10;
/// Far above a full frame with the largest record.
const MAX_FRAME_BYTES: usize = 64 << 20;

/// What a sound backup holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub cluster: String,
    pub taken: Timestamp,
    pub live_jobs: u64,
    pub finished_jobs: u64,
    pub next_job_id: u32,
}

#[derive(Default)]
struct Chain([u8; 32]);

impl Chain {
    fn extend(&mut self, frame: &[u8]) -> [u8; 32] {
        let mut sum = digest::Context::new(&SHA256);
        sum.update(&self.0);
        sum.update(frame);
        self.0.copy_from_slice(sum.finish().as_ref());
        self.0
    }

    fn seal(&mut self, frame: &BackupFrame) -> Vec<u8> {
        let frame = frame.encode_to_vec();
        [&(frame.len() as u32).to_be_bytes()[..], &frame, &self.extend(&frame)].concat()
    }

    fn read(&mut self, from: &mut impl Read) -> Result<BackupFrame> {
        let mut take = |length: usize| {
            let mut bytes = vec![0; length];
            match from.read_exact(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    bail!("it is cut short")
                }
                read => Ok(read.map(|()| bytes)?),
            }
        };
        let length = u32::from_be_bytes(take(4)?[..].try_into()?) as usize;
        ensure!(length <= MAX_FRAME_BYTES, "it is damaged: a frame has an impossible length");
        let frame = take(length)?;
        ensure!(take(32)? == self.extend(&frame), "it is damaged: a frame fails its checksum");
        Ok(BackupFrame::decode(&*frame)?)
    }
}

/// Hands the backup to `send`, a piece at a time.
pub(crate) fn write(
    store: &dyn Store,
    cluster: String,
    mut send: impl FnMut(Vec<u8>) -> StoreResult<()>,
) -> StoreResult<()> {
    let header = Some(BackupHeader { layout: LAYOUT, cluster, taken: crate::now().0 });
    let (mut chain, mut frame, mut bytes) = (Chain::default(), BackupFrame::default(), 0);
    send([MAGIC, &chain.seal(&BackupFrame { header, ..BackupFrame::default() })].concat())?;
    store.copy(&mut |key, value| {
        frame.records.push(JournalWrite { key: key.into(), value: Some(value.into()) });
        bytes += key.len() + value.len();
        if bytes >= FRAME_BYTES {
            bytes = 0;
            send(chain.seal(&std::mem::take(&mut frame)))?;
        }
        Ok(())
    })?;
    send(chain.seal(&BackupFrame { is_last: true, ..frame }))
}

/// Reads a backup to its end, and fails unless it is whole and this release can restore it.
pub fn verify(backup: impl Read) -> Result<Summary> {
    read(backup, |_| Ok(()))
}

/// Hands on each frame's records once the frame has proved sound.
pub(crate) fn read(
    mut from: impl Read,
    mut take: impl FnMut(Vec<JournalWrite>) -> Result<()>,
) -> Result<Summary> {
    let (mut magic, mut chain) = (Vec::new(), Chain::default());
    from.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    ensure!(magic == MAGIC, "it is not a backup made by `skerry backup`");
    let BackupHeader { layout, cluster, taken } =
        chain.read(&mut from)?.header.context("it has no header")?;
    ensure!(
        layout <= LAYOUT,
        "it has layout {layout}, which only a later release of Skerry can read"
    );
    let (mut summary, mut meta) =
        (Summary { cluster, taken: Timestamp(taken), ..Summary::default() }, None);
    loop {
        let BackupFrame { records, is_last, .. } = chain.read(&mut from)?;
        for JournalWrite { key, value } in &records {
            let table =
                *key.first().filter(|table| table.is_ascii()).context("a record has no table")?;
            summary.live_jobs += u64::from(table == Table::Live as u8);
            summary.finished_jobs += u64::from(table == Table::Finished as u8);
            if table == Table::Meta as u8 {
                meta = Some(decode::<Meta>(value.as_deref().unwrap_or_default())?);
            }
        }
        take(records)?;
        if is_last {
            break;
        }
    }
    ensure!(from.read(&mut [0])? == 0, "something follows its end");
    let meta = meta.context("it lacks the store's summary")?;
    ensure!(meta.format <= FORMAT, StoreError::Newer(meta.format));
    Ok(Summary { next_job_id: meta.next_job_id, ..summary })
}
