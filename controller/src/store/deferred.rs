//! A file for redb that stays untouched until there is something to store. redb writes on opening
//! and on closing, and a store that is refused must be left as it was.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use redb::BackendError;

use crate::lock;

#[derive(Clone, Debug)]
pub struct DeferredFile {
    file: Arc<File>,
    /// What redb believes to have done. None once it has been done.
    held: Arc<Mutex<Option<Vec<Change>>>>,
}

#[derive(Debug)]
enum Change {
    Write(u64, Vec<u8>),
    SetLength(u64),
    Sync,
}

impl DeferredFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), held: Arc::new(Mutex::new(Some(Vec::new()))) }
    }

    /// Makes the held changes in their order, and every later one at once.
    pub fn release(&self) -> io::Result<()> {
        let mut held = lock(&self.held);
        for change in held.iter().flatten() {
            match change {
                Change::Write(offset, bytes) => self.file.write_all_at(bytes, *offset)?,
                Change::SetLength(length) => self.file.set_len(*length)?,
                Change::Sync => self.file.sync_data()?,
            }
        }
        *held = None;
        Ok(())
    }

    /// False if the change is to be made now.
    fn hold(&self, change: impl FnOnce() -> Change) -> bool {
        lock(&self.held).as_mut().map(|held| held.push(change())).is_some()
    }

    fn length_after(&self, changes: &[Change]) -> io::Result<u64> {
        Ok(changes.iter().fold(self.file.metadata()?.len(), |length, change| match change {
            Change::Write(offset, bytes) => length.max(offset + bytes.len() as u64),
            Change::SetLength(length) => *length,
            Change::Sync => length,
        }))
    }

    fn read_after(&self, changes: &[Change], start: u64, out: &mut [u8]) -> io::Result<()> {
        let end = start.saturating_add(out.len() as u64);
        if end > self.length_after(changes)? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let place = |offset: u64| (offset.clamp(start, end) - start) as usize;
        let (on_disk, beyond) = out.split_at_mut(place(self.file.metadata()?.len()));
        self.file.read_exact_at(on_disk, start)?;
        beyond.fill(0);
        for change in changes {
            match change {
                Change::Write(offset, bytes) => {
                    let shared = &mut out[place(*offset)..place(offset + bytes.len() as u64)];
                    let bytes = bytes.iter().skip(start.saturating_sub(*offset) as usize);
                    shared.iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
                }
                Change::SetLength(length) => out[place(*length)..].fill(0),
                Change::Sync => {}
            }
        }
        Ok(())
    }
}

impl redb::StorageBackend for DeferredFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.length_after(lock(&self.held).as_deref().unwrap_or_default())?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        if let Some(changes) = lock(&self.held).as_deref() {
            return Ok(self.read_after(changes, offset, out)?);
        }
        Ok(self.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        if !self.hold(|| Change::SetLength(length)) {
            self.file.set_len(length)?;
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        if !self.hold(|| Change::Sync) {
            self.file.sync_data()?;
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        if !self.hold(|| Change::Write(offset, bytes.into())) {
            self.file.write_all_at(bytes, offset)?;
        }
        Ok(())
    }

    fn close(&self) -> Result<(), BackendError> {
        Ok(self.file.unlock()?)
    }
}
