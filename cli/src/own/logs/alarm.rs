//! Waiting for files to grow or to appear.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as On, InitFlags, Inotify, WatchDescriptor};
use nix::sys::statfs::{self, FsType};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Gathers a burst of writes into one look.
const SETTLE: Duration = Duration::from_millis(10);
const XFS: FsType = FsType(0x5846_5342);
const ZFS: FsType = FsType(0x2fc1_2fc1);
/// Only this kernel writes to these. On any other, such as NFS or Lustre, inotify misses other hosts.
const LOCAL: [FsType; 6] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::TMPFS_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
    XFS,
    ZFS,
];

pub struct Alarm {
    /// None if the user has no instance left.
    kernel: Option<(Inotify, AsyncFd<OwnedFd>)>,
    watches: HashSet<WatchDescriptor>,
    must_poll: bool,
}

impl Alarm {
    /// Call it inside the runtime.
    pub fn new() -> Self {
        let kernel =
            Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok().and_then(|it| {
                let copy = std::os::fd::AsFd::as_fd(&it).try_clone_to_owned().ok()?;
                // SAFETY: an `OwnedFd` keeps its one descriptor open until it is dropped.
                let ready = unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) };
                Some((it, ready.ok()?))
            });
        Self { kernel, watches: HashSet::new(), must_poll: false }
    }

    /// Watches these and no others. Call it before reading them, so that no write falls in between.
    pub fn set<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) {
        let Some((kernel, _)) = &self.kernel else { return self.must_poll = true };
        let before = std::mem::take(&mut self.watches);
        self.must_poll = false;
        for path in paths {
            let watched = watch(kernel, path);
            self.must_poll |= watched.is_none_or(|(_, is_enough)| !is_enough);
            self.watches.extend(watched.map(|(watch, _)| watch));
        }
        for &stale in before.difference(&self.watches) {
            kernel.rm_watch(stale).ok();
        }
    }

    /// Makes the next wait end soon, whatever happens.
    pub fn look_again(&mut self) {
        self.must_poll = true;
    }

    pub async fn ring(&self) {
        let told = async {
            let Some((kernel, ready)) = &self.kernel else { return std::future::pending().await };
            while let Ok(mut guard) = ready.readable().await {
                tokio::time::sleep(SETTLE).await;
                if guard.try_io(|_| Ok(kernel.read_events()?)).is_ok() {
                    return;
                }
            }
        };
        tokio::select! {
            () = told => {}
            () = tokio::time::sleep(POLL_INTERVAL), if self.must_poll => {}
        }
    }
}

/// Watches the file or, until it exists, the nearest folder that does. Also tells whether that is enough.
fn watch(kernel: &Inotify, path: &Path) -> Option<(WatchDescriptor, bool)> {
    let mut missing = None::<&Path>;
    for place in path.ancestors() {
        let change =
            missing.map_or(On::IN_MODIFY | On::IN_ATTRIB, |_| On::IN_CREATE | On::IN_MOVED_TO);
        match kernel.add_watch(place, change | On::IN_MOVE_SELF | On::IN_DELETE_SELF) {
            Err(Errno::ENOENT) => missing = Some(place),
            watched => {
                let is_local =
                    statfs::statfs(place).is_ok_and(|it| LOCAL.contains(&it.filesystem_type()));
                // It may have come just now, or be a link to what is made elsewhere.
                let is_absent = |it: &Path| {
                    it.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound)
                };
                return Some((watched.ok()?, is_local && missing.is_none_or(is_absent)));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_kernel_tells_of_a_folder_a_file_and_a_write_in_turn() {
        let folder = tempfile::tempdir().unwrap();
        let (inner, mut alarm) = (folder.path().join("logs"), Alarm::new());
        let file = inner.join("out");
        for contents in [None, Some(""), Some("more")] {
            alarm.set([file.as_path()].into_iter());
            alarm.must_poll = alarm.kernel.is_none();
            contents
                .map_or_else(|| std::fs::create_dir(&inner), |it| std::fs::write(&file, it))
                .unwrap();
            tokio::time::timeout(Duration::from_secs(60), alarm.ring()).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_file_system_that_is_not_known_to_be_local_is_polled() {
        let mut alarm = Alarm::new();
        alarm.set([Path::new("/proc/self/status")].into_iter());
        assert!(alarm.must_poll);
    }
}
