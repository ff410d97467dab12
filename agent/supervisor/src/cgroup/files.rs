//! The files of a cgroup. Errors name the file.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn read(folder: &Path, file: &str) -> io::Result<String> {
    let path = folder.join(file);
    fs::read_to_string(&path).map_err(at(&path))
}

pub(super) fn open(folder: &Path, file: &str) -> io::Result<File> {
    let path = folder.join(file);
    File::options().write(true).open(&path).map_err(at(&path))
}

/// In one call, since the kernel takes each write for a whole value.
pub fn write(folder: &Path, file: &str, value: impl Display) -> io::Result<()> {
    open(folder, file)?.write_all(value.to_string().as_bytes()).map_err(at(&folder.join(file)))
}

pub(super) fn make_new(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder).map_err(at(folder))
}

/// It may be there already.
pub fn make(folder: &Path) -> io::Result<()> {
    match make_new(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// With all of its threads. 0 is this process.
pub fn move_process(folder: &Path, pid: i32) -> io::Result<()> {
    write(folder, "cgroup.procs", pid)
}

/// Its own processes. One that lies in another PID namespace is 0.
pub fn members(folder: &Path) -> Vec<i32> {
    read(folder, "cgroup.procs").unwrap_or_default().lines().flat_map(str::parse).collect()
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path())
}

/// It and all below it, parents first. A job that runs as root may have made some of its own.
pub(super) fn family(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut next) = (vec![folder.to_owned()], 0);
    while let Some(below) = found.get(next).map(|folder| children(folder)) {
        found.extend(below);
        next += 1;
    }
    found
}

pub(super) fn members_below(folder: &Path) -> Vec<i32> {
    family(folder).iter().flat_map(|folder| members(folder)).filter(|&pid| pid > 0).collect()
}

/// Removes it with all below it. False only while a process is in the way.
pub(super) fn remove(folder: &Path) -> bool {
    let is_busy = |folder: &Path| {
        fs::remove_dir(folder).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
    };
    !is_busy(folder) || !family(folder).iter().rev().any(|folder| is_busy(folder))
}
