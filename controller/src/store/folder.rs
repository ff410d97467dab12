//! The private folder that holds a controller's state.

use std::fs::{DirBuilder, File, Metadata, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use nix::unistd::geteuid;

const LOCK_FILE: &str = "lock";

/// Held by one controller at a time.
#[derive(Clone)]
pub struct StateFolder {
    path: PathBuf,
    _lock: Arc<File>,
}

impl StateFolder {
    /// Skerry keeps to a subfolder of `StateSaveLocation`, so that Slurm's files there are untouched.
    pub fn locate(configured: Option<&Path>) -> Result<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|p| p.is_absolute());
        let path = match configured {
            Some(location) => location.join("skerry"),
            None if geteuid().is_root() => "/var/lib/skerry/controller".into(),
            None => variable("XDG_STATE_HOME")
                .or_else(|| Some(variable("HOME")?.join(".local/state")))
                .context("there is nowhere to keep the state: set StateSaveLocation or HOME")?
                .join("skerry/controller"),
        };
        Ok(std::path::absolute(path)?)
    }

    pub fn claim(path: PathBuf) -> Result<Self> {
        let lock = make_private(&path)
            .with_context(|| format!("cannot use the state folder {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: Arc::new(lock) }),
            Err(TryLockError::WouldBlock) => {
                bail!("another controller is using the state in {}", path.display())
            }
            Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn free_bytes(&self) -> std::io::Result<u64> {
        let disk = nix::sys::statvfs::statvfs(&self.path)?;
        // A filesystem of no fixed size reports no blocks at all.
        let blocks = if disk.blocks() == 0 { u64::MAX } else { disk.blocks_available() };
        Ok(blocks.saturating_mul(disk.fragment_size()))
    }

    /// All that it holds but its lock, and what a filesystem has at its top.
    pub fn contents(&self) -> std::io::Result<Vec<PathBuf>> {
        let paths = self.path.read_dir()?.map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
        paths.retain(|path| !path.ends_with(LOCK_FILE) && !path.ends_with("lost+found"));
        Ok(paths)
    }

    /// Gives what root has written to the folder's owner or, if that is root, to its parent's.
    pub fn give_to_owner(&self) -> std::io::Result<()> {
        let owner = match (self.path.metadata()?, self.path.parent()) {
            (own, Some(parent)) if own.uid() == 0 => parent.metadata()?,
            (own, _) => own,
        };
        let own = [self.path.join(LOCK_FILE), self.path.clone()];
        self.contents()?.iter().chain(&own).try_for_each(|path| give(path, &owner))
    }
}

/// Only root's files can be somebody else's than they should.
pub(super) fn give(path: &Path, owner: &Metadata) -> std::io::Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    std::os::unix::fs::lchown(path, Some(owner.uid()), Some(owner.gid()))
}

/// Gives the folder's lock file.
fn make_private(path: &Path) -> std::io::Result<File> {
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    // The folders above may hold agents' spools too, which their jobs must reach.
    DirBuilder::new().recursive(true).mode(0o755).create(path)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o700))?;
    // A new folder survives a power cut only once its parent is synced.
    for parent in path.ancestors().skip(1).take(missing) {
        File::open(parent)?.sync_all()?;
    }
    File::options().create(true).truncate(false).write(true).open(path.join(LOCK_FILE))
}
