//! The child that writes a broadcast file. The file appears whole or not at all.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{getpid, linkat};

use super::streams::as_path;
use super::{cannot, enter_cgroup, identity, spawn};
use crate::cgroup::Leaf;
use crate::protocol::{FileOrder, Plan};

/// The child reads the file from `socket`, and answers there.
pub fn start(plan: &Plan, order: &FileOrder, socket: OwnedFd) {
    let mut socket = UnixStream::from(socket);
    let spawned = spawn(&[socket.as_raw_fd()], || {
        // Signals that are meant for the job's programs must not end it.
        let mut blocked = SigSet::all();
        blocked.remove(Signal::SIGTERM);
        blocked.thread_block().ok();
        let written =
            enter_cgroup(plan, Leaf::Login).and_then(|()| identity::assume(plan.uid, plan.gid));
        let written = written.map_err(|failed| failed.explanation);
        let written = written.and_then(|()| {
            write(order, &mut socket).map_err(|error| cannot("write", &order.path, error))
        });
        socket.write_all(written.as_ref().err().map_or(FileOrder::WRITTEN, Vec::as_slice)).ok();
    });
    if let Err(error) = spawned {
        socket.write_all(&cannot("start a process to write", &order.path, error)).ok();
    }
}

fn write(order: &FileOrder, source: &mut impl Read) -> io::Result<()> {
    let named = as_path(&order.path);
    if let Some(folder) = named.parent().filter(|_| order.make_folder) {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // A link stays, and its target is replaced.
    let path = fs::canonicalize(named).unwrap_or_else(|_| named.into());
    match fs::metadata(&path) {
        Ok(found) if found.is_dir() => return Err(Errno::EISDIR.into()),
        Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(_) if !order.force => return Err(Errno::EEXIST.into()),
        _ => {}
    }
    let mut draft = Draft::beside(&path)?;
    copy_pieces(source, &mut draft.file)?;
    draft.file.set_permissions(Permissions::from_mode(order.mode & 0o7777))?;
    if let Some(modified) = order.modified.and_then(time_at) {
        draft.file.set_modified(modified)?;
    }
    draft.publish(&path, order.force)
}

fn copy_pieces(source: &mut impl Read, file: &mut File) -> io::Result<()> {
    let cut_short = || io::Error::other("the transfer was cut short");
    loop {
        let mut length = [0; 8];
        source.read_exact(&mut length).map_err(|_| cut_short())?;
        if length == FileOrder::END {
            return Ok(());
        }
        let length = u64::from_le_bytes(length);
        let mut piece = io::BufReader::with_capacity(256 << 10, source.by_ref().take(length));
        if io::copy(&mut piece, file)? < length {
            return Err(cut_short());
        }
    }
}

fn time_at(seconds: i64) -> Option<SystemTime> {
    let distance = Duration::from_secs(seconds.unsigned_abs());
    match seconds < 0 {
        true => SystemTime::UNIX_EPOCH.checked_sub(distance),
        false => SystemTime::UNIX_EPOCH.checked_add(distance),
    }
}

/// A file that is not in its place yet.
struct Draft {
    file: File,
    name: Hidden,
    /// It has no name so far, and so vanishes even if this process is killed.
    is_nameless: bool,
}

/// A name that is removed again.
struct Hidden(PathBuf);

impl Drop for Hidden {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

impl Draft {
    fn beside(path: &Path) -> io::Result<Self> {
        let folder = path.parent().ok_or(Errno::EISDIR)?;
        // Nodes may share the folder, so a process id alone is not enough.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = folder.join(format!(".sbcast-{}-{now:x}", getpid()));
        let mut options = File::options();
        options.write(true).mode(0o600);
        let nameless = options.clone().custom_flags(libc::O_TMPFILE).open(folder);
        let is_nameless = nameless.is_ok();
        let file = nameless.or_else(|_| options.create_new(true).open(&name))?;
        Ok(Self { file, name: Hidden(name), is_nameless })
    }

    fn publish(self, path: &Path, may_replace: bool) -> io::Result<()> {
        let Self { file, name, is_nameless } = self;
        if is_nameless {
            let open = format!("/proc/self/fd/{}", file.as_raw_fd());
            linkat(AT_FDCWD, open.as_str(), AT_FDCWD, &name.0, AtFlags::AT_SYMLINK_FOLLOW)?;
        }
        // First, since a program that is open for writing cannot be run, and NFS fails only here.
        nix::unistd::close(file)?;
        if may_replace {
            return fs::rename(&name.0, path);
        }
        match fs::hard_link(&name.0, path) {
            // Not every file system has links.
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::rename(&name.0, path),
            linked => linked,
        }
    }
}
