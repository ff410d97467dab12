//! The store on this machine's disk: sled, with what it needs to be really durable.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::sums::{Sums, share_of};
use super::{StateFolder, Store, StoreError, StoreResult, Visitor, Writes};
use crate::{lock, panic_message};

/// With larger values a page can go to sled's `blobs/`, which it never syncs.
const MAX_VALUE_BYTES: usize = 4096;
/// A value begins with the number of further pieces that it has.
const HEADER_BYTES: usize = size_of::<u32>();
const CACHE_BYTES: u64 = 4 << 20;
/// This file's own keys, which sort after every caller's.
const COMMITS_KEY: [u8; 1] = [0xfe];
const SUMS_KEY: [u8; 2] = [0xfe, 1];
const PIECE_PREFIX: u8 = 0xff;
/// Repeats the count of commits outside sled, which drops the rest of a damaged log without a word.
pub(super) const WITNESS_FILE: &str = "commits";

pub struct LocalStore {
    /// None between a close and the next successful opening.
    database: Mutex<Option<Arc<Database>>>,
    folder: StateFolder,
}

struct Database {
    tree: sled::Db,
    log: File,
    witness: File,
    commits: AtomicU64,
    was_witnessed: bool,
    sums: Mutex<Sums>,
    /// A table is checked by its first whole scan, or else before the first commit.
    unchecked: Mutex<Sums>,
    /// Keeps a batch from replacing a split value while its pieces are being read.
    splits: RwLock<()>,
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            // When sled copies an error, it puts the debug form in place of the message.
            sled::Error::Io(error) if error.to_string().starts_with("Os {") => {
                Self::Failed(error.kind().to_string())
            }
            sled::Error::Io(error) => error.into(),
            sled::Error::Corruption { .. } => {
                Self::damaged("its file db, conf or snap.* is cut short or fails a checksum")
            }
            other => Self::damaged(other),
        }
    }
}

/// Databases panic on some kinds of damage.
pub(super) fn guarded<T>(work: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(StoreError::damaged(panic_message(&*panic))))
}

fn piece_key(key: &[u8], number: u32) -> Vec<u8> {
    [&[PIECE_PREFIX], key, &number.to_be_bytes()].concat()
}

/// Gives the number of further pieces, and the first.
fn split_head(head: &[u8]) -> StoreResult<(u32, &[u8])> {
    let (count, first) =
        head.split_first_chunk().ok_or_else(|| StoreError::damaged("a value has no header"))?;
    Ok((u32::from_be_bytes(*count), first))
}

fn open_sled(folder: &Path) -> StoreResult<sled::Db> {
    // sled would take a half-written snapshot for the newest one, and never open again.
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "generating") {
            std::fs::remove_file(path)?;
        }
    }
    let open = || sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    // sled's threads, and readers, may hold the file of a closed database a moment longer.
    for _ in 0..200 {
        match open().open() {
            Err(error) if error.to_string().contains("could not acquire lock") => {
                std::thread::sleep(Duration::from_millis(5));
            }
            opened => return Ok(opened?),
        }
    }
    Ok(open().open()?)
}

/// sled syncs neither its settings file nor its folders.
fn sync_files(folder: &Path) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        File::open(entry?.path())?.sync_all()?;
    }
    File::open(folder)?.sync_all()
}

/// After a failed sync the kernel's cache can show what the disk does not hold.
pub(super) fn forget_cached(path: &Path) -> std::io::Result<()> {
    posix_fadvise(File::open(path)?, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).ok();
    Ok(())
}

fn add_up(tree: &sled::Db) -> StoreResult<Sums> {
    let mut sums = Sums::default();
    for entry in tree.range(..COMMITS_KEY) {
        let (key, head) = entry?;
        sums.replace(&key, None, Some(&head));
    }
    Ok(sums)
}

impl Database {
    fn open(folder: &Path) -> StoreResult<Self> {
        let witness_path = folder.join(WITNESS_FILE);
        let witnessed = std::fs::read(&witness_path).unwrap_or_default();
        // A garbled witness still tells that there was a commit, so the checksums are compared.
        let at_least = u64::from(!witnessed.is_empty());
        let witnessed = String::from_utf8_lossy(&witnessed).trim().parse().unwrap_or(at_least);
        let is_empty = |name| folder.join(name).metadata().map_or(true, |file| file.len() == 0);
        if witnessed > 0 && is_empty("db") {
            return Err(StoreError::damaged("its file db is missing or empty"));
        }
        if is_empty("db") {
            // The second opening makes a snapshot. Without one, sled takes an unreadable log for an
            // empty one and writes over it.
            open_sled(folder)?.flush()?;
        }
        let tree = open_sled(folder)?;
        let stored = tree.get(COMMITS_KEY)?.and_then(|count| (*count).try_into().ok());
        let commits = stored.map_or(0, u64::from_be_bytes);
        if commits < witnessed {
            return Err(StoreError::damaged(format!(
                "only {commits} of its {witnessed} commits can be read (to go on without the rest, \
                 remove the file {WITNESS_FILE})"
            )));
        }
        let stored = tree.get(SUMS_KEY)?.filter(|_| witnessed > 0);
        let (sums, unchecked) = match stored.and_then(|sums| Sums::decode(&sums, commits)) {
            Some(sums) => (sums.clone().into(), sums.into()),
            None => (add_up(&tree)?.into(), Mutex::default()),
        };
        let witness =
            File::options().create(true).truncate(false).write(true).open(witness_path)?;
        sync_files(folder)?;
        let log = File::open(folder.join("db"))?;
        let (commits, was_witnessed) = (commits.into(), witnessed > 0);
        Ok(Self {
            tree,
            log,
            witness,
            commits,
            was_witnessed,
            sums,
            unchecked,
            splits: RwLock::default(),
        })
    }

    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>> {
        let _steady = self.splits.read().unwrap_or_else(PoisonError::into_inner);
        let Some(head) = self.tree.get(key)? else { return Ok(None) };
        let (further, first) = split_head(&head)?;
        let mut value = first.to_vec();
        for number in 0..further {
            let piece = self.tree.get(piece_key(key, number))?;
            value.extend_from_slice(
                &piece.ok_or_else(|| StoreError::damaged("a piece of a value is missing"))?,
            );
        }
        Ok(Some(value))
    }

    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        let unchecked = match (&keys.start[..], &keys.end[..]) {
            (&[table], &[end]) if end.checked_sub(1) == Some(table) => {
                lock(&self.unchecked).0.contains_key(&table).then_some(table)
            }
            _ => None,
        };
        let mut sum = 0_u32;
        for entry in self.tree.range(keys) {
            let (key, head) = entry?;
            if unchecked.is_some() {
                sum = sum.wrapping_add(share_of(&key, &head));
            }
            let flow = match split_head(&head)? {
                (0, whole) => visit(&key, whole)?,
                _ => match self.get(&key)? {
                    Some(joined) => visit(&key, &joined)?,
                    None => continue,
                },
            };
            if flow.is_break() {
                return Ok(());
            }
        }
        unchecked.map_or(Ok(()), |table| self.check(table, sum))
    }

    fn check(&self, table: u8, sum: u32) -> StoreResult<()> {
        let mut unchecked = lock(&self.unchecked);
        if unchecked.0.get(&table).is_some_and(|&expected| expected != sum) {
            return Err(StoreError::damaged(format!(
                "its file db has lost changes to table {} (to go on without them, remove the file \
                 {WITNESS_FILE})",
                table.escape_ascii()
            )));
        }
        unchecked.0.remove(&table);
        Ok(())
    }

    fn check_the_rest(&self) -> StoreResult<()> {
        let tables = lock(&self.unchecked).0.clone();
        let mut pass = |_: &[u8], _: &[u8]| Ok(ControlFlow::Continue(()));
        tables
            .into_keys()
            .try_for_each(|table| self.scan(vec![table]..vec![table.saturating_add(1)], &mut pass))
    }

    fn stage(&self, batch: &mut sled::Batch, key: &[u8], value: Option<&[u8]>) -> StoreResult<()> {
        let old = self.tree.get(key)?;
        if let Some(old) = &old {
            (0..split_head(old)?.0).for_each(|number| batch.remove(piece_key(key, number)));
        }
        let Some(value) = value else {
            lock(&self.sums).replace(key, old.as_deref(), None);
            batch.remove(key);
            return Ok(());
        };
        let mut pieces = value.chunks(MAX_VALUE_BYTES - HEADER_BYTES);
        let first = pieces.next().unwrap_or_default();
        let mut further = 0_u32;
        for piece in pieces {
            batch.insert(piece_key(key, further), piece);
            further += 1;
        }
        let head = [&further.to_be_bytes(), first].concat();
        lock(&self.sums).replace(key, old.as_deref(), Some(&head));
        batch.insert(key, head);
        Ok(())
    }

    fn commit(&self, writes: Writes) -> StoreResult<()> {
        self.check_the_rest()?;
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            self.stage(&mut batch, &key, value.as_deref())?;
        }
        let commits = self.commits.fetch_add(1, Ordering::Relaxed) + 1;
        batch.insert(&COMMITS_KEY, &commits.to_be_bytes());
        batch.insert(&SUMS_KEY, lock(&self.sums).encode(commits));
        {
            let _alone = self.splits.write().unwrap_or_else(PoisonError::into_inner);
            self.tree.apply_batch(batch)?;
        }
        // sled's flush only hands the bytes to the kernel.
        self.tree.flush()?;
        self.log.sync_data()?;
        // Neither synced nor needed: a witness that lags only notices less.
        self.witness.write_all_at(format!("{commits:020}\n").as_bytes(), 0).ok();
        Ok(())
    }
}

impl LocalStore {
    pub fn open(folder: StateFolder) -> StoreResult<Self> {
        let database = guarded(|| Database::open(folder.path()))?;
        Ok(Self { database: Mutex::new(Some(Arc::new(database))), folder })
    }

    pub(super) fn commits(&self) -> StoreResult<u64> {
        self.with(|database| Ok(database.commits.load(Ordering::Relaxed)))
    }

    /// False for a new store, and where an administrator has agreed to go on without lost commits.
    pub(super) fn was_witnessed(&self) -> StoreResult<bool> {
        self.with(|database| Ok(database.was_witnessed))
    }

    fn with<T>(&self, work: impl FnOnce(&Database) -> StoreResult<T>) -> StoreResult<T> {
        let database = lock(&self.database).clone();
        let closed = || StoreError::Failed("the store is closed after a failed write".into());
        guarded(move || work(&*database.ok_or_else(closed)?))
    }
}

impl Store for LocalStore {
    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>> {
        self.with(|database| database.get(key))
    }

    fn contains(&self, key: &[u8]) -> StoreResult<bool> {
        self.with(|database| Ok(database.tree.contains_key(key)?))
    }

    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        self.with(|database| database.scan(keys, visit))
    }

    fn commit(&self, writes: Writes) -> StoreResult<()> {
        self.with(|database| database.commit(writes))
    }

    fn reopen(&self) -> StoreResult<()> {
        let old = lock(&self.database).take();
        // Closing panics if the disk still fails.
        catch_unwind(AssertUnwindSafe(|| drop(old))).ok();
        forget_cached(&self.folder.path().join("db"))?;
        let database = guarded(|| Database::open(self.folder.path()))?;
        *lock(&self.database) = Some(Arc::new(database));
        Ok(())
    }

    fn free_bytes(&self) -> StoreResult<u64> {
        Ok(self.folder.free_bytes()?)
    }
}
