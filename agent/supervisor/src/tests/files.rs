use std::fs;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::fs::{MetadataExt, symlink};

use super::caller::{answer, blocking};
use super::job::Job;
use crate::protocol::FileOrder;

fn order(job: &Job, name: &str) -> FileOrder {
    FileOrder { path: job.path_bytes(name), mode: 0o750, ..FileOrder::default() }
}

fn send(job: &Job, order: &FileOrder, bytes: &[u8]) -> Result<(), String> {
    let mut socket = blocking(job.agent().write_file(order).unwrap());
    socket.write_all(bytes).and_then(|()| socket.shutdown(Shutdown::Write)).ok();
    FileOrder::result(&answer(socket)).map_err(|cause| String::from_utf8(cause).unwrap())
}

fn whole(data: &[u8]) -> Vec<u8> {
    data.chunks(300_000).flat_map(FileOrder::piece).chain(FileOrder::END).collect()
}

#[test]
fn a_file_arrives_with_its_mode_and_time_and_replaces_another_only_by_force() {
    let job = Job::for_steps();
    let data: Vec<u8> = (0..1_000_000_u32).map(|index| (index % 251) as u8).collect();
    let first = FileOrder { modified: Some(1_000_000), ..order(&job, "tool") };
    assert_eq!(send(&job, &first, &whole(&data)), Ok(()));
    let found = job.path("tool").metadata().unwrap();
    assert_eq!((found.mode() & 0o7777, found.mtime(), found.nlink()), (0o750, 1_000_000, 1));
    assert!(send(&job, &first, &whole(&data[1..])).unwrap_err().ends_with("tool: File exists"));
    assert!(fs::read(job.path("tool")).unwrap() == data);

    symlink("tool", job.path("link")).unwrap();
    assert_eq!(send(&job, &FileOrder { force: true, ..order(&job, "link") }, &whole(b"")), Ok(()));
    assert!(job.path("link").is_symlink() && fs::read(job.path("tool")).unwrap().is_empty());
}

#[test]
fn a_failed_transfer_says_why_and_leaves_nothing() {
    let job = Job::for_steps();
    fs::create_dir(job.path("to")).unwrap();
    nix::unistd::mkfifo(&job.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for (name, bytes, cause) in [
        ("to/file", FileOrder::piece(b"half"), "the transfer was cut short"),
        ("to/absent/file", whole(b"x"), "No such file or directory"),
        ("to", whole(b"x"), "Is a directory"),
        ("pipe", whole(b"x"), "it is not a regular file"),
    ] {
        let failure = send(&job, &FileOrder { force: true, ..order(&job, name) }, &bytes);
        assert_eq!(failure, Err(format!("cannot write {}: {cause}", job.path(name).display())));
    }
    assert_eq!(fs::read_dir(job.path("to")).unwrap().count(), 0);
}
