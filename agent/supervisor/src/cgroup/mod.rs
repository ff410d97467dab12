//! A job's cgroups, from their making to their removal. Nothing here waits for a process.
//!
//! ```text
//! JOB/            cores and devices
//!   helpers/      the steps' own processes, which must outlive a lack of memory to report it
//!   user/         the job's memory
//!     batch/  step_N/  login/
//! ```
//!
//! A v1 hierarchy that only sees to cores or devices has `JOB` alone.

mod device_filter;
pub mod files;
mod group;
pub(crate) mod memory;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};

use crate::protocol::{Cgroups, Group, MemoryLimit};

/// Where in a job's cgroups a process belongs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaf {
    Helpers,
    Batch,
    Step(u32),
    /// What the job did not start: an SSH session, or the writer of a broadcast file.
    Login,
}

impl Cgroups {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// After a failure, [`Self::dissolve`] removes what was made.
    pub fn create(&self) -> io::Result<()> {
        self.groups.iter().try_for_each(Group::create)
    }

    /// Puts a process under the job's limits, to be frozen and killed with it.
    pub fn adopt(&self, pid: i32) -> io::Result<()> {
        self.make_leaf(Leaf::Login, None)?;
        self.groups.iter().try_for_each(|group| files::move_process(&group.leaf(Leaf::Login), pid))
    }

    /// Every process in any of them.
    pub fn members(&self) -> Vec<i32> {
        let members = self.groups.iter().flat_map(|group| files::members_below(group.folder()));
        BTreeSet::from_iter(members).into_iter().collect()
    }

    /// Removes them, or else kills what is in the way. Repeat it until it gives true.
    pub fn dissolve(&self) -> bool {
        let busy = Vec::from_iter(self.groups.iter().filter(|it| !files::remove(it.folder())));
        busy.iter().for_each(|group| group.kill(group.folder()));
        busy.is_empty()
    }

    /// `memory` is a limit within the job's.
    pub(crate) fn make_leaf(&self, leaf: Leaf, memory: Option<MemoryLimit>) -> io::Result<()> {
        self.branching().try_for_each(|group| group.make_leaf(leaf, memory))
    }

    /// Removes a leaf, or else kills what is in it. Repeat it until it gives true.
    pub(crate) fn clear_leaf(&self, leaf: Leaf) -> bool {
        let is_clear = |group: &Group| {
            let folder = group.leaf(leaf);
            files::remove(&folder) || files::members_below(&folder).is_empty()
        };
        let busy = Vec::from_iter(self.branching().filter(|group| !is_clear(group)));
        busy.iter().for_each(|group| group.kill(&group.leaf(leaf)));
        busy.is_empty()
    }

    pub(crate) fn kill(&self, leaf: Leaf) {
        self.branching().for_each(|group| group.kill(&group.leaf(leaf)));
    }

    /// Leaf by leaf, since on v1 a step must be thawed to be killed while the rest stands still.
    pub(crate) fn set_frozen(&self, is_frozen: bool) {
        // So that a login which comes later is frozen too.
        if is_frozen {
            self.make_leaf(Leaf::Login, None).ok();
        }
        for group in self.groups.iter().filter(|group| group.freezes) {
            files::children(&group.limited()).for_each(|leaf| group.set_frozen(&leaf, is_frozen));
        }
    }

    pub(crate) fn thaw(&self, leaf: Leaf) {
        let freezers = self.groups.iter().filter(|group| group.freezes);
        freezers.for_each(|group| group.set_frozen(&group.leaf(leaf), false));
    }

    /// It takes root to get one, but not to use it.
    pub(crate) fn entrance(&self, leaf: Leaf) -> io::Result<Entrance> {
        self.groups.iter().map(|group| group.door(leaf)).collect::<Result<_, _>>().map(Entrance)
    }

    /// Makes the leaf if it is missing, and moves this process, which must have one thread and still be root.
    pub(crate) fn enter(&self, leaf: Leaf) -> io::Result<()> {
        if !self.is_empty() {
            give_up_immunity();
            self.make_leaf(leaf, None)?;
        }
        self.entrance(leaf)?.enter()
    }

    fn branching(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| group.has_leaves())
    }
}

/// A site may shield its agent from the kernel's OOM killer. A job that inherited the shield would
/// hang at its limit.
fn give_up_immunity() {
    const SCORE: &str = "/proc/self/oom_score_adj";
    if fs::read(SCORE).is_ok_and(|score| score.starts_with(b"-")) {
        fs::write(SCORE, "0").ok();
    }
}

/// The open files through which a process of one thread moves itself into a leaf.
#[derive(Default)]
pub(crate) struct Entrance(Vec<File>);

impl Entrance {
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.0.iter().map(AsRawFd::as_raw_fd)
    }

    pub fn enter(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|mut door| door.write_all(b"0"))
    }
}
