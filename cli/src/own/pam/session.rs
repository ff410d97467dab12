//! Which process stands for a login.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use nix::unistd::getppid;

/// The one that has opened the PAM session, which sshd forks for each connection. It is killed with
/// the job, and so must be no server that others depend on.
pub fn process() -> Result<i32> {
    let pid = getppid().as_raw();
    ensure!(pid > 1, "the login has ended");
    let listens = is_listening(pid).context("cannot inspect the process that opens the session")?;
    ensure!(!listens, "the session is opened by a server's listener, which no job may take over");
    Ok(pid)
}

fn is_listening(pid: i32) -> std::io::Result<bool> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    let open = BTreeSet::from_iter(descriptors.filter_map(|it| fs::read_link(it.path()).ok()));
    // A kernel without IPv6 has only the first.
    let tables = fs::read_to_string(format!("/proc/{pid}/net/tcp"))?
        + &fs::read_to_string(format!("/proc/{pid}/net/tcp6")).unwrap_or_default();
    let is_open = |inode| open.contains(std::path::Path::new(&format!("socket:[{inode}]")));
    Ok(tables.lines().filter_map(listening_inode).any(is_open))
}

fn listening_inode(row: &str) -> Option<&str> {
    const LISTEN: &str = "0A";
    let cells = Vec::from_iter(row.split_whitespace());
    cells.get(9).copied().filter(|_| cells.get(3) == Some(&LISTEN))
}
