//! Keeps the history out of sled, whose memory and time to open grow with the number of its keys.
//!
//! A batch's writes to the history go into sled as one entry of a journal, so the batch still lands
//! whole with one sync. Readers find them in memory. Once enough have gathered, they are moved to the
//! archive together, and the journal starts over in the same slots under the next generation.

mod cut;
#[cfg(test)]
mod tests;

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, RwLock};
use std::sync::{PoisonError, RwLockReadGuard, RwLockWriteGuard};

use prost::Message;
use skerry_proto::store::v1::{JournalEntry, JournalWrite};

use self::cut::Cut;
use super::archive::{Archive, Progress, Reader};
use super::local::{WITNESS_FILE, guarded};
use super::{LocalStore, Sink, StateFolder, Store, StoreError, StoreResult, Visitor, Writes};
use crate::lock;

const JOURNAL_PREFIX: u8 = 0xfd;
/// A full journal takes the writer some milliseconds to move.
const JOURNAL_WRITES: usize = 2048;
const JOURNAL_BYTES: usize = 1 << 20;
/// With less room the journal is left to grow, which it cannot do for long: new jobs are refused.
const ARCHIVING_ROOM: u64 = 16 << 20;

pub struct TieredStore {
    live: LocalStore,
    folder: PathBuf,
    /// Whether a key belongs to the history. A scan keeps to the tier of its first key.
    is_history: fn(&[u8]) -> bool,
    /// None between a close and the next successful opening.
    history: RwLock<Option<History>>,
    journal: Mutex<Journal>,
    /// Locked throughout each commit.
    cut: Mutex<Option<Cut>>,
    /// There is one cut at a time.
    copying: Mutex<()>,
}

struct History {
    /// What the journal says, which holds over the archive.
    recent: Writes,
    archive: Option<Arc<Archive>>,
}

/// How far the current generation has got.
#[derive(Default)]
struct Journal {
    generation: u64,
    entries: u32,
    writes: usize,
    bytes: usize,
}

impl Journal {
    fn count(&mut self, entry: &JournalEntry) {
        self.entries += 1;
        self.writes += entry.writes.len();
        self.bytes += entry.encoded_len();
    }
}

fn writes_of(entry: JournalEntry) -> impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)> {
    entry.writes.into_iter().map(|JournalWrite { key, value }| (key, value))
}

fn closed() -> StoreError {
    StoreError::Failed("the history is closed after a failed write".into())
}

impl TieredStore {
    pub fn open(folder: StateFolder, is_history: fn(&[u8]) -> bool) -> StoreResult<Self> {
        let (path, (history, journal, cut, copying)) = (folder.path().into(), Default::default());
        let store = Self {
            live: LocalStore::open(folder)?,
            folder: path,
            is_history,
            history,
            journal,
            cut,
            copying,
        };
        store.load(store.live.was_witnessed()?).map(|()| store)
    }

    fn load(&self, check: bool) -> StoreResult<()> {
        let archive = guarded(|| Archive::open(&self.folder, check))?.map(Arc::new);
        let progress = guarded(|| archive.as_ref().map(|it| it.reader()?.progress()).transpose())?;
        let Progress { generation, commits: archived_at } = progress.unwrap_or_default();
        let (mut journal, mut recent) =
            (Journal { generation, ..Journal::default() }, Writes::new());
        let mut latest = None;
        self.live.scan(vec![JOURNAL_PREFIX]..vec![JOURNAL_PREFIX + 1], &mut |_, value| {
            let entry = JournalEntry::decode(value).map_err(StoreError::damaged)?;
            latest = latest.max(Some(entry.generation));
            if entry.generation != generation {
                return Ok(ControlFlow::Break(()));
            }
            journal.count(&entry);
            recent.extend(writes_of(entry));
            Ok(ControlFlow::Continue(()))
        })?;
        if latest > Some(generation) {
            return Err(StoreError::damaged("its file history is missing, or older than the rest"));
        } else if latest.is_none() && generation > 0 {
            return Err(StoreError::damaged("its file history is all that is left of it"));
        }
        // Jobs that the archive holds as finished would be live again, and their ids given twice.
        let commits = self.live.commits()?;
        if let Some(archive) = archive.as_ref().filter(|_| commits < archived_at) {
            if self.live.was_witnessed()? {
                return Err(StoreError::damaged(format!(
                    "its file history is newer than the rest (to go on all the same, remove the \
                     file {WITNESS_FILE})"
                )));
            }
            guarded(|| archive.add(&Writes::new(), Progress { generation, commits }))?;
        }
        *lock(&self.journal) = journal;
        *self.change() = Some(History { recent, archive });
        Ok(())
    }

    fn view(&self) -> RwLockReadGuard<'_, Option<History>> {
        self.history.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self) -> RwLockWriteGuard<'_, Option<History>> {
        self.history.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes something from the recent writes, with the archive as it goes with them. The lock is
    /// not held while the disk is read.
    fn read<T>(&self, take: impl FnOnce(&Writes) -> T) -> StoreResult<(T, Option<Arc<Archive>>)> {
        let history = self.view();
        let History { recent, archive } = history.as_ref().ok_or_else(closed)?;
        Ok((take(recent), archive.clone()))
    }

    fn look<T>(&self, key: &[u8], at: fn(&[u8]) -> T) -> StoreResult<Option<T>> {
        match self.read(|recent| recent.get(key).map(|value| value.as_deref().map(at)))? {
            (Some(recent), _) => Ok(recent),
            (None, Some(archive)) => guarded(|| archive.reader()?.look(key, at)),
            (None, None) => Ok(None),
        }
    }

    fn scan_history(&self, keys: &Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        let copy = |(key, value): (&Vec<u8>, &Option<Vec<u8>>)| (key.clone(), value.clone());
        let (recent, archive) =
            self.read(|all| Vec::from_iter(all.range(keys.clone()).map(copy)))?;
        let reader: Option<Reader> = archive.as_ref().map(|it| it.reader()).transpose()?;
        let archived = reader.as_ref().map(|reader| reader.entries(keys)).transpose()?;
        let (mut archived, mut recent) =
            (archived.into_iter().flatten(), recent.into_iter().peekable());
        let mut old = archived.next().transpose()?;
        loop {
            let new = recent.next_if(|(key, _)| old.as_ref().is_none_or(|old| *key <= old.0));
            let entry = match (&new, &old) {
                (Some((key, value)), _) => (key, value.as_ref()),
                (None, Some((key, value))) => (key, Some(value)),
                (None, None) => return Ok(()),
            };
            if let (key, Some(value)) = entry
                && visit(key, value)?.is_break()
            {
                return Ok(());
            }
            if old.as_ref().is_some_and(|old| old.0 == *entry.0) {
                old = archived.next().transpose()?;
            }
        }
    }

    /// After a crash, the archive's generation tells whether this happened.
    fn archive_recent(&self, journal: &mut Journal) -> StoreResult<()> {
        let generation = journal.generation + 1;
        let archive = {
            // Only a commit changes it, so this keeps nobody waiting.
            let history = self.view();
            let History { recent, archive } = history.as_ref().ok_or_else(closed)?;
            let archive =
                archive.clone().map_or_else(|| Archive::create(&self.folder).map(Arc::new), Ok)?;
            archive.add(recent, Progress { generation, commits: self.live.commits()? })?;
            archive
        };
        *journal = Journal { generation, ..Journal::default() };
        *self.change() = Some(History { recent: Writes::new(), archive: Some(archive) });
        Ok(())
    }
}

impl Store for TieredStore {
    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>> {
        if (self.is_history)(key) { self.look(key, <[u8]>::to_vec) } else { self.live.get(key) }
    }

    fn contains(&self, key: &[u8]) -> StoreResult<bool> {
        if (self.is_history)(key) {
            Ok(self.look(key, |_| ())?.is_some())
        } else {
            self.live.contains(key)
        }
    }

    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        match (self.is_history)(&keys.start) {
            true if keys.is_empty() => Ok(()),
            true => guarded(|| self.scan_history(&keys, visit)),
            false => self.live.scan(keys, visit),
        }
    }

    fn commit(&self, mut writes: Writes) -> StoreResult<()> {
        let mut cut = lock(&self.cut);
        self.set_aside(&mut cut, &writes);
        let of_history = writes.extract_if(.., |key, _| (self.is_history)(key));
        let of_history = Vec::from_iter(of_history.map(|(key, value)| JournalWrite { key, value }));
        if of_history.is_empty() {
            return self.live.commit(writes);
        }
        let mut journal = lock(&self.journal);
        let is_full = journal.writes >= JOURNAL_WRITES || journal.bytes >= JOURNAL_BYTES;
        if is_full && self.free_bytes()? >= ARCHIVING_ROOM {
            guarded(|| self.archive_recent(&mut journal))?;
        }
        let entry = JournalEntry { generation: journal.generation, writes: of_history };
        let slot = [&[JOURNAL_PREFIX][..], &journal.entries.to_be_bytes()].concat();
        writes.insert(slot, Some(entry.encode_to_vec()));
        self.live.commit(writes)?;
        journal.count(&entry);
        self.change().as_mut().ok_or_else(closed)?.recent.extend(writes_of(entry));
        Ok(())
    }

    fn copy(&self, sink: &mut Sink) -> StoreResult<()> {
        self.copy_cut(sink)
    }

    fn reopen(&self) -> StoreResult<()> {
        let mut cut = lock(&self.cut);
        *cut = None;
        let old = self.change().take();
        // Closing writes, and the disk may still fail.
        guarded(|| {
            drop(old);
            Ok(())
        })
        .ok();
        self.live.reopen()?;
        self.load(false)
    }

    fn free_bytes(&self) -> StoreResult<u64> {
        self.live.free_bytes()
    }
}
