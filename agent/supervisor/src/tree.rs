//! Finding and signalling a job's processes through `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use nix::unistd::getpid;

use crate::protocol::{Presence, Survivor, Survivors};

/// A process's line in `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pid: i32,
    pub is_zombie: bool,
    parent: i32,
    session: i32,
    pub started: u64,
}

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(pid: i32, line: &[u8]) -> Option<Self> {
        let fields = fields_after_name(line)?;
        Some(Self {
            pid,
            // A process whose first thread has exited shows as a zombie while the others run.
            is_zombie: *fields.first()? == "Z" && *fields.get(17)? == "1",
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

/// They follow the last parenthesis, since a process chooses its own name.
pub fn fields_after_name(stat: &[u8]) -> Option<Vec<&str>> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    Some(str::from_utf8(after_name).ok()?.split_whitespace().collect())
}

/// The first number on a line of `/proc/PID/status`.
pub fn status_number(status: &[u8], name: &str) -> Option<u64> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let line = lines.find_map(|line| line.strip_prefix(name.as_bytes()))?;
    str::from_utf8(line).ok()?.split_whitespace().next()?.parse().ok()
}

pub fn numbered_entries(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn all_processes() -> Vec<Stat> {
    numbered_entries("/proc").filter_map(Stat::of).collect()
}

fn listed_children(pid: i32) -> Vec<i32> {
    let lists = numbered_entries(&format!("/proc/{pid}/task")).filter_map(|thread| {
        fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok()
    });
    let lists: Vec<String> = lists.collect();
    lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
}

fn children_among(processes: &[Stat]) -> impl Fn(i32) -> Vec<i32> + use<> {
    let mut children = BTreeMap::<i32, Vec<i32>>::new();
    for process in processes {
        children.entry(process.parent).or_default().push(process.pid);
    }
    move |pid| children.get(&pid).cloned().unwrap_or_default()
}

/// The roots and all below them, parents first.
fn walk(mut found: Vec<i32>, children_of: impl Fn(i32) -> Vec<i32>) -> Vec<i32> {
    let mut seen: BTreeSet<i32> = found.iter().copied().collect();
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children_of(pid).into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
    found
}

/// Every process below `root`, but for the spared ones and those below them. Parents come first, so
/// that a shell gets a signal before it can see its child die of it.
pub fn below(root: i32, spared: &[i32]) -> Vec<i32> {
    // Not every kernel is built to list children.
    let is_listed = fs::exists("/proc/thread-self/children").unwrap_or(false);
    let searched = (!is_listed).then(|| children_among(&all_processes()));
    let children_of = |pid| {
        let mut children = searched.as_ref().map_or_else(|| listed_children(pid), |of| of(pid));
        children.retain(|child| !spared.contains(child));
        children
    };
    walk(children_of(root), children_of)
}

pub fn descendants(spared: &[i32]) -> Vec<i32> {
    below(getpid().as_raw(), spared)
}

/// It takes a number, since jobs use real-time signals, which nix cannot name.
pub fn signal_process(pid: i32, signal: i32) {
    if pid > 1 {
        // SAFETY: kill takes no pointers.
        unsafe { libc::kill(pid, signal) };
    }
}

pub fn signal_all(processes: &[i32], signals: &[i32]) {
    for &signal in signals {
        processes.iter().for_each(|&pid| signal_process(pid, signal));
    }
}

/// Stops every descendant, and then any that were forked meanwhile.
pub fn freeze_descendants() {
    const MAX_ROUNDS: usize = 100;
    let mut stopped = BTreeSet::new();
    for _ in 0..MAX_ROUNDS {
        let before = stopped.len();
        for pid in descendants(&[]).into_iter().filter(|&pid| stopped.insert(pid)) {
            signal_process(pid, libc::SIGSTOP);
        }
        if stopped.len() == before {
            return;
        }
    }
}

fn real_uid(pid: i32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    status_number(&status, "Uid:")?.try_into().ok()
}

fn has_variable(pid: i32, variable: &[u8]) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|entry| entry == variable)
}

/// Kills this process's descendants that are in a dead step's session or carry its marker, and all
/// below them. Tells how many there were.
pub fn kill_orphans(session: i32, marker: &[u8], spared: &[i32]) -> usize {
    let processes = descendants(spared).into_iter().filter_map(Stat::of);
    // A zombie counts: its children may have moved during the look, and its death brings another.
    let processes: Vec<Stat> = processes.collect();
    let is_orphan = |found: &&Stat| found.session == session || has_variable(found.pid, marker);
    let roots = processes.iter().filter(is_orphan).map(|process| process.pid).collect();
    let orphans = walk(roots, children_among(&processes));
    signal_all(&orphans, &[libc::SIGKILL]);
    orphans.len()
}

/// Kills the owner's processes that are in a dead supervisor's session or carry its marker, and all
/// below them. Tells which those were.
pub fn kill_leftovers(supervisor: &Presence, marker: &[u8]) -> Vec<i32> {
    let mut processes = all_processes();
    let id_is_reused = processes
        .iter()
        .any(|process| process.pid == supervisor.pid && process.started != supervisor.started);
    processes.retain(|process| !process.is_zombie && process.started >= supervisor.started);
    let is_leftover = |process: &&Stat| {
        let in_session = process.session == supervisor.pid && !id_is_reused;
        real_uid(process.pid) == Some(supervisor.uid)
            && (in_session || has_variable(process.pid, marker))
    };
    let roots = processes.iter().filter(is_leftover).map(|process| process.pid).collect();
    let leftovers = walk(roots, children_among(&processes));
    signal_all(&leftovers, &[libc::SIGKILL]);
    leftovers
}

impl Survivors {
    /// It reads no command line, which would hang along with the process.
    pub fn among(processes: &[i32]) -> Self {
        const NAMED: usize = 3;
        let each_once = BTreeSet::from_iter(processes.iter().copied());
        let mut found = Vec::from_iter(each_once.into_iter().filter_map(Stat::of));
        // The dead wait only for a parent that is stuck.
        if found.iter().any(|process| !process.is_zombie) {
            found.retain(|process| !process.is_zombie);
        }
        let name = |&Stat { pid, .. }: &Stat| {
            let mut command = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
            command.pop_if(|byte| *byte == b'\n');
            Survivor { pid, command }
        };
        let unnamed = found.len().saturating_sub(NAMED) as u64;
        Self { named: found.iter().take(NAMED).map(name).collect(), unnamed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_name_cannot_forge_its_fields() {
        let line = b"7 (a) Z 1 1 \xff) S 5 7 3 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0\n";
        let expected = Stat { pid: 7, is_zombie: false, parent: 5, session: 3, started: 999 };
        assert_eq!(Stat::parse(7, line), Some(expected));
    }

    #[test]
    fn without_lists_of_children_parents_still_come_first() {
        let process =
            |(pid, parent)| Stat { pid, is_zombie: false, parent, session: 0, started: 0 };
        let processes = [(2, 9), (3, 1), (4, 2), (9, 5), (6, 5)].map(process);
        assert_eq!(walk(vec![5], children_among(&processes)), [5, 9, 6, 2, 4]);
    }
}
