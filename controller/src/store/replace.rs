//! Putting another store in place of a folder's own. A crash leaves the old one or the new one.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{StateFolder, original};

/// The folder of the new store takes these names in turn.
const BUILDING: &str = "incoming";
const WHOLE: &str = "incoming.whole";
const MOVING_IN: &str = "incoming.moving";

/// A store that is being built beside the folder's own.
pub struct Replacement {
    pub folder: StateFolder,
    home: StateFolder,
}

impl Replacement {
    pub fn begin(home: &StateFolder) -> anyhow::Result<Self> {
        finish_replacement(home)?;
        Ok(Self { folder: StateFolder::claim(home.path().join(BUILDING))?, home: home.clone() })
    }

    /// From here on the next [`finish_replacement`] puts it in place. The new store must be closed.
    pub fn accept(self) -> io::Result<()> {
        rename(self.home.path(), BUILDING, WHOLE)
    }
}

fn rename(home: &Path, old: &str, new: &str) -> io::Result<()> {
    File::open(home)?.sync_all()?;
    fs::rename(home.join(old), home.join(new))?;
    File::open(home)?.sync_all()
}

/// Puts an accepted replacement in place, or clears away one that was not. To be called before the
/// folder's store is opened.
pub fn finish_replacement(home: &StateFolder) -> io::Result<()> {
    let home = home.path();
    if home.join(BUILDING).exists() {
        fs::remove_dir_all(home.join(BUILDING))?;
    }
    if home.join(WHOLE).exists() {
        for name in store_files(home)? {
            fs::remove_file(home.join(name))?;
        }
        rename(home, WHOLE, MOVING_IN)?;
    }
    let incoming = home.join(MOVING_IN);
    if incoming.exists() {
        for name in store_files(&incoming)? {
            fs::rename(incoming.join(&name), home.join(name))?;
        }
        File::open(home)?.sync_all()?;
        fs::remove_dir_all(incoming)?;
    }
    Ok(())
}

fn store_files(folder: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let mut names = original::live_files(folder)?;
    let history = super::archive::FILE;
    names.extend(folder.join(history).exists().then(|| history.into()));
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_in(folder: &Path) -> Vec<String> {
        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        store_files(folder).unwrap().into_iter().map(read).collect()
    }

    #[test]
    fn a_crash_at_any_stage_leaves_one_store_whole() {
        // What lies at home, and what in the folder of the new store.
        let old = [("db", "old"), ("history", "old")];
        let new = [("db", "new"), ("conf", "new")];
        for (at_home, stage, incoming, expected) in [
            (&old[..], BUILDING, &new[..], "old"),
            (&old, WHOLE, &new, "new"),
            (&old[1..], WHOLE, &new, "new"),
            (&new[..1], MOVING_IN, &new[1..], "new"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let (home, stage) = (folder.path(), folder.path().join(stage));
            fs::create_dir(&stage).unwrap();
            at_home.iter().for_each(|(name, text)| fs::write(home.join(name), text).unwrap());
            incoming.iter().for_each(|(name, text)| fs::write(stage.join(name), text).unwrap());
            finish_replacement(&StateFolder::claim(home.into()).unwrap()).unwrap();
            assert_eq!((store_in(home), stage.exists()), (vec![expected.to_owned(); 2], false));
        }
    }
}
