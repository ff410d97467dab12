//! A job's cgroup in one hierarchy, and all that differs between v1 and v2.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{self, read, write};
use super::{Leaf, device_filter};
use crate::child::streams::as_path;
use crate::protocol::{Device, Group, MemoryLimit};
use crate::tree;

impl Group {
    pub(super) fn folder(&self) -> &Path {
        as_path(&self.path)
    }

    pub(super) fn has_leaves(&self) -> bool {
        self.is_unified || self.freezes || self.memory.is_some()
    }

    /// Holds all that counts against the job's memory.
    pub(super) fn limited(&self) -> PathBuf {
        self.folder().join("user")
    }

    pub(super) fn leaf(&self, leaf: Leaf) -> PathBuf {
        match leaf {
            _ if !self.has_leaves() => self.folder().into(),
            Leaf::Helpers => self.folder().join("helpers"),
            Leaf::Batch => self.limited().join("batch"),
            Leaf::Step(number) => self.limited().join(format!("step_{number}")),
            Leaf::Login => self.limited().join("login"),
        }
    }

    pub(super) fn create(&self) -> io::Result<()> {
        files::make_new(self.folder())?;
        if self.freezes {
            read(self.folder(), self.freezer())?;
        }
        if !self.cpus.is_empty() {
            self.keep_to_cpus()?;
        }
        if !self.denied.is_empty() {
            self.deny_devices()?;
        }
        if let Some(limit) = self.memory {
            self.share_out_memory(self.folder())?;
            files::make_new(&self.limited())?;
            self.share_out_memory(&self.limited())?;
            self.limit_memory(&self.limited(), limit)?;
        } else if self.has_leaves() {
            files::make_new(&self.limited())?;
        }
        Ok(())
    }

    pub(super) fn make_leaf(&self, leaf: Leaf, memory: Option<MemoryLimit>) -> io::Result<()> {
        let folder = self.leaf(leaf);
        files::make(&folder)?;
        self.memory.and(memory).map_or(Ok(()), |limit| self.limit_memory(&folder, limit))
    }

    /// On v1, a thread that moves itself spares the kernel a lock that can take tens of milliseconds.
    pub(super) fn door(&self, leaf: Leaf) -> io::Result<File> {
        files::open(&self.leaf(leaf), if self.is_unified { "cgroup.procs" } else { "tasks" })
    }

    fn keep_to_cpus(&self) -> io::Result<()> {
        let folder = self.folder();
        if !self.is_unified {
            // A v1 cpuset takes no process until it has memory nodes, and its children inherit none.
            write(folder, "cpuset.mems", read(&folder.join(".."), "cpuset.mems")?)?;
            write(folder, "cgroup.clone_children", 1)?;
        }
        write(folder, "cpuset.cpus", Vec::from_iter(self.cpus.iter().map(u32::to_string)).join(","))
    }

    fn deny_devices(&self) -> io::Result<()> {
        if self.is_unified {
            return device_filter::attach(self.folder(), &self.denied);
        }
        self.denied.iter().try_for_each(|Device { major, minor }| {
            write(self.folder(), "devices.deny", format_args!("c {major}:{minor} rwm"))
        })
    }

    /// Makes what the children of `folder` use count as its own.
    fn share_out_memory(&self, folder: &Path) -> io::Result<()> {
        match self.is_unified {
            true => write(folder, "cgroup.subtree_control", "+memory"),
            false if read(folder, "memory.use_hierarchy")?.trim() == "1" => Ok(()),
            false => write(folder, "memory.use_hierarchy", 1),
        }
    }

    fn limit_memory(&self, folder: &Path, limit: MemoryLimit) -> io::Result<()> {
        let MemoryLimit { ram, swap, swappiness } = limit;
        let values: &[(&str, Option<u64>)] = match self.is_unified {
            true => &[("memory.max", ram), ("memory.swap.max", swap)],
            false => &[
                ("memory.limit_in_bytes", ram),
                ("memory.memsw.limit_in_bytes", ram.zip(swap).map(|(a, b)| a.saturating_add(b))),
                ("memory.swappiness", swappiness.map(u64::from)),
            ],
        };
        values
            .iter()
            .try_for_each(|(file, value)| value.map_or(Ok(()), |it| write(folder, file, it)))
    }

    /// How many of the leaf's processes the kernel has killed for want of memory.
    pub(super) fn oom_kills(&self, leaf: Leaf) -> u64 {
        let file = if self.is_unified { "memory.events" } else { "memory.oom_control" };
        let events = read(&self.leaf(leaf), file).unwrap_or_default();
        tree::status_number(events.as_bytes(), "oom_kill ").unwrap_or(0)
    }

    fn freezer(&self) -> &'static str {
        if self.is_unified { "cgroup.freeze" } else { "freezer.state" }
    }

    pub(super) fn set_frozen(&self, folder: &Path, is_frozen: bool) {
        let [thawed, frozen] = if self.is_unified { ["0", "1"] } else { ["THAWED", "FROZEN"] };
        if self.freezes {
            write(folder, self.freezer(), if is_frozen { frozen } else { thawed }).ok();
        }
    }

    /// Sends SIGKILL to all in `folder` and below it, however fast they fork.
    pub(super) fn kill(&self, folder: &Path) {
        if self.is_unified && write(folder, "cgroup.kill", 1).is_ok() {
            return;
        }
        self.set_frozen(folder, true);
        tree::signal_all(&files::members_below(folder), &[libc::SIGKILL]);
        // On v1 the frozen do not die.
        files::family(folder).iter().for_each(|folder| self.set_frozen(folder, false));
    }
}
