//! Undoing what sled does on opening. It cuts its log off at a damaged spot and replaces its
//! snapshot before anyone can tell that the store has to be refused.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::StateFolder;
use super::local::WITNESS_FILE;

const COPIES: &str = "before-opening";
/// What the copies must leave free, since opening the store writes too.
const OPENING_ROOM: u64 = 16 << 20;

/// The live store's files as they were. The copies are not synced, and go when this is dropped.
pub struct Original {
    folder: StateFolder,
}

/// The history is not among them: nothing is written to it until the store is accepted.
pub(super) fn live_files(folder: &Path) -> io::Result<Vec<OsString>> {
    let is_live =
        |name: &str| ["db", "conf", WITNESS_FILE].contains(&name) || name.starts_with("snap.");
    let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name.to_str().is_some_and(is_live));
    Ok(names)
}

impl Original {
    pub fn keep(folder: &StateFolder) -> io::Result<Self> {
        Self::keep_if_room(folder, || folder.free_bytes())
    }

    fn keep_if_room(folder: &StateFolder, free: impl Fn() -> io::Result<u64>) -> io::Result<Self> {
        let original = Self { folder: folder.clone() };
        // A killed controller's copies may be incomplete.
        fs::remove_dir_all(original.copies()).ok();
        fs::create_dir(original.copies())?;
        for name in live_files(folder.path())? {
            fs::copy(folder.path().join(&name), original.copies().join(&name))?;
        }
        if free()? < OPENING_ROOM {
            return Err(io::Error::other("the disk is nearly full"));
        }
        Ok(original)
    }

    /// The copies take the files' names, so what sled's threads still write goes nowhere.
    pub fn put_back(self) -> io::Result<()> {
        let (folder, copies) = (self.folder.path(), self.copies());
        let (kept, present) = (live_files(&copies)?, live_files(folder)?);
        for name in &kept {
            File::open(copies.join(name))?.sync_all()?;
            if let Ok(owner) = folder.join(name).metadata().or_else(|_| folder.metadata()) {
                super::folder::give(&copies.join(name), &owner)?;
            }
            fs::rename(copies.join(name), folder.join(name))?;
        }
        for name in present.iter().filter(|name| !kept.contains(name)) {
            fs::remove_file(folder.join(name))?;
        }
        File::open(folder)?.sync_all()
    }

    fn copies(&self) -> PathBuf {
        self.folder.path().join(COPIES)
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        fs::remove_dir_all(self.copies()).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_that_leave_no_room_to_open_the_store_are_given_up() {
        let location = tempfile::tempdir().unwrap();
        let folder = StateFolder::claim(location.path().into()).unwrap();
        fs::write(location.path().join("db"), "a log").unwrap();
        for (free, is_kept) in [(OPENING_ROOM, true), (100 << 10, false)] {
            let original = Original::keep_if_room(&folder, || Ok(free));
            let is_there = location.path().join(COPIES).join("db").exists();
            assert_eq!((original.is_ok(), is_there), (is_kept, is_kept));
        }
    }
}
