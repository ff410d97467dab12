//! A B-tree in one file, of which only a cache of fixed size is ever in memory.

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use redb::{DatabaseError, ReadOnlyTable, ReadableDatabase, ReadableTable};
use redb::{ReadableTableMetadata, TableDefinition};

use super::deferred::DeferredFile;
use super::local::forget_cached;
use super::{Sink, StoreError, StoreResult, Writes};

pub(super) const FILE: &str = "history";
/// A new archive takes its name only once it is whole.
const UNFINISHED_FILE: &str = "history.new";
const CACHE_BYTES: usize = 4 << 20;
/// Up to this size, checking every page adds only milliseconds to a start.
const CHECKED_BYTES: u64 = 16 << 20;
const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");
/// This file's own key, which sorts after every caller's.
const PROGRESS_KEY: &[u8] = &[0xfe];

pub struct Archive(redb::Database, DeferredFile);

/// How far the live store had got at the archive's last change.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The first of the journal that the archive does not hold.
    pub generation: u64,
    pub commits: u64,
}

/// The archive as it was at one moment.
pub struct Reader(ReadOnlyTable<&'static [u8], &'static [u8]>);

fn failure(error: impl Into<redb::Error>) -> StoreError {
    match error.into() {
        // The system's errors have a number, and what redb finds wrong with the bytes has none.
        redb::Error::Io(error) if error.raw_os_error().is_some() => {
            StoreError::Failed(format!("its file {FILE}: {error}"))
        }
        error @ (redb::Error::PreviousIo | redb::Error::DatabaseAlreadyOpen) => {
            StoreError::Failed(error.to_string())
        }
        other => StoreError::damaged(format!("its file {FILE} cannot be read: {other}")),
    }
}

/// redb checks its own sums only when it repairs a file, so every value ends in one of ours.
pub(super) fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_be_bytes()
}

fn sealed(key: &[u8], value: &[u8]) -> Vec<u8> {
    [value, &checksum(key, value)].concat()
}

fn unsealed<'a>(key: &[u8], stored: &'a [u8]) -> StoreResult<&'a [u8]> {
    match stored.split_last_chunk() {
        Some((value, sum)) if *sum == checksum(key, value) => Ok(value),
        _ => Err(StoreError::damaged(format!("a record in its file {FILE} fails its checksum"))),
    }
}

impl Archive {
    /// None if the folder has none yet. With `check`, every page of a small one is checked.
    pub fn open(folder: &Path, check: bool) -> StoreResult<Option<Self>> {
        let path = folder.join(FILE);
        if !path.try_exists()? {
            return Ok(None);
        }
        let length = path.metadata()?.len();
        if length == 0 {
            return Err(StoreError::damaged(format!("its file {FILE} is empty")));
        }
        if !check {
            forget_cached(&path)?;
        }
        Self::in_file(&path, check && length <= CHECKED_BYTES).map(Some)
    }

    fn in_file(path: &Path, check: bool) -> StoreResult<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        // Readers may hold the file of a closed archive a moment longer.
        for _ in 0..200 {
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            }
            let (mut builder, file) = (redb::Builder::new(), DeferredFile::new(file));
            builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(check);
            return Ok(Self(builder.create_with_backend(file.clone()).map_err(failure)?, file));
        }
        Err(failure(DatabaseError::DatabaseAlreadyOpen))
    }

    pub fn create(folder: &Path) -> StoreResult<Self> {
        let unfinished = folder.join(UNFINISHED_FILE);
        File::create(&unfinished)?;
        let archive = Self::in_file(&unfinished, false)?;
        archive.add(&Writes::new(), Progress::default())?;
        std::fs::rename(unfinished, folder.join(FILE))?;
        File::open(folder)?.sync_all()?;
        Ok(archive)
    }

    /// Returns once the writes, and the progress that they lead to, would survive a power cut.
    pub fn add(&self, writes: &Writes, progress: Progress) -> StoreResult<()> {
        self.1.release()?;
        let mut transaction = self.0.begin_write().map_err(failure)?;
        // Otherwise the first opening after a crash reads the whole file.
        transaction.set_quick_repair(true);
        let mut records = transaction.open_table(RECORDS).map_err(failure)?;
        for (key, value) in writes {
            let old = match value {
                Some(value) => records.insert(&key[..], &sealed(key, value)[..]),
                None => records.remove(&key[..]),
            };
            old.map_err(failure)?;
        }
        let progress = [progress.generation, progress.commits].map(u64::to_be_bytes).concat();
        records.insert(PROGRESS_KEY, &sealed(PROGRESS_KEY, &progress)[..]).map_err(failure)?;
        drop(records);
        transaction.commit().map_err(failure)
    }

    pub fn reader(&self) -> StoreResult<Reader> {
        self.0.begin_read().map_err(failure)?.open_table(RECORDS).map(Reader).map_err(failure)
    }
}

impl Reader {
    pub fn progress(&self) -> StoreResult<Progress> {
        let read = |bytes: &[u8]| {
            let (&[generation, commits], []) = bytes.as_chunks() else { return None };
            let [generation, commits] = [generation, commits].map(u64::from_be_bytes);
            Some(Progress { generation, commits })
        };
        let stored = self.look(PROGRESS_KEY, read)?.flatten();
        stored.ok_or_else(|| StoreError::damaged(format!("its file {FILE} has no number")))
    }

    pub fn look<T>(&self, key: &[u8], at: impl FnOnce(&[u8]) -> T) -> StoreResult<Option<T>> {
        let stored = self.0.get(key).map_err(failure)?;
        stored.map(|stored| unsealed(key, stored.value()).map(at)).transpose()
    }

    /// Hands over every record, and fails if a damaged page hides one from a scan or a look-up.
    pub fn read_through(&self, sink: &mut Sink) -> StoreResult<()> {
        let hidden = || StoreError::damaged(format!("its file {FILE} has lost track of records"));
        // The archive's own record counts too.
        let (mut count, mut last) = (1, Vec::new());
        for entry in self.entries(&(Vec::new()..PROGRESS_KEY.into()))? {
            let (key, value) = entry?;
            if key <= last || self.0.get(&key[..]).map_err(failure)?.is_none() {
                return Err(hidden());
            }
            sink(&key, &value)?;
            (count, last) = (count + 1, key);
        }
        if count == self.0.len().map_err(failure)? { Ok(()) } else { Err(hidden()) }
    }

    pub fn entries(
        &self,
        keys: &Range<Vec<u8>>,
    ) -> StoreResult<impl Iterator<Item = StoreResult<(Vec<u8>, Vec<u8>)>>> {
        let entries = self.0.range(&keys.start[..]..&keys.end[..]).map_err(failure)?;
        Ok(entries.map(|entry| {
            let (key, stored) = entry.map_err(failure)?;
            Ok((key.value().into(), unsealed(key.value(), stored.value())?.into()))
        }))
    }
}
