//! The cgroups below which this agent makes its jobs' own.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nix::unistd::{AccessFlags, access, getpid};
use skerry_supervisor::cgroup::files;

use super::mounts::Hierarchy;

/// On v2, a cgroup that hands controllers to its children can hold no process. They go to this child.
const LEAF: &str = "supervisors";

/// The jobs' parent in one hierarchy.
pub struct Ground {
    pub hierarchy: Hierarchy,
    pub folder: PathBuf,
    /// It is that of `--cgroup-unit`, and so all of it is the agent's to arrange.
    is_delegated: bool,
}

impl Ground {
    /// One for each hierarchy: the unit's cgroup where it has one, and else this process's own.
    pub fn find(unit: Option<&str>) -> Result<Vec<Self>> {
        let all = Hierarchy::all();
        let of_systemd = all.iter().find(|it| it.has("name=systemd"));
        let of_systemd = of_systemd.or_else(|| all.iter().find(|it| it.is_unified()));
        let sibling = unit.zip(of_systemd).map(|(unit, it)| it.own.with_file_name(unit));
        let ground = |hierarchy: Hierarchy| {
            let delegated = sibling.as_ref().and_then(|unit| hierarchy.folder(unit));
            let has_moved = hierarchy.is_unified() && hierarchy.own.ends_with(LEAF);
            let own = hierarchy.own.parent().filter(|_| has_moved).unwrap_or(&hierarchy.own);
            let is_delegated = delegated.is_some();
            let folder = delegated.or_else(|| hierarchy.folder(own))?;
            Some(Self { hierarchy, folder, is_delegated })
        };
        let grounds = Vec::from_iter(all.into_iter().filter_map(ground));
        if let Some(unit) = unit {
            ensure!(
                !unit.contains('/')
                    && !unit.starts_with('.')
                    && grounds.iter().any(|it| it.is_delegated),
                "--cgroup-unit: no running unit beside the agent's own is named {unit}"
            );
        }
        Ok(grounds)
    }

    /// Where supervisors go, if not where the agent is.
    pub fn home(&self) -> Option<PathBuf> {
        let is_ours = self.is_delegated && access(&self.folder, AccessFlags::W_OK).is_ok();
        is_ours.then(|| match self.hierarchy.is_unified() {
            true => self.folder.join(LEAF),
            false => self.folder.clone(),
        })
    }

    /// Makes the home of a v2 unit, and moves the unit's own process there.
    pub fn settle(&self) -> io::Result<()> {
        match self.home().filter(|_| self.hierarchy.is_unified()) {
            Some(leaf) => vacate(&self.folder, &leaf, &files::members(&self.folder)),
            None => Ok(()),
        }
    }

    /// Lets the jobs' cgroups use a controller.
    pub fn hand_down(&self, controller: &str) -> io::Result<()> {
        if !self.hierarchy.is_unified() {
            return Ok(());
        }
        let place = self.folder.display();
        let offered = files::read(&self.folder, "cgroup.controllers")?;
        if !offered.split_whitespace().any(|it| it == controller) {
            return Err(io::Error::other(format!("{place} has no {controller} controller")));
        }
        let is_top = !self.folder.join("cgroup.type").exists();
        let members = if is_top { Vec::new() } else { files::members(&self.folder) };
        if members.iter().any(|&pid| pid != getpid().as_raw()) {
            return Err(io::Error::other(format!(
                "other processes share {place}: start the agent by its systemd unit, or alone in \
                 a cgroup"
            )));
        }
        if !members.is_empty() {
            vacate(&self.folder, &self.folder.join(LEAF), &members)?;
        }
        files::write(&self.folder, "cgroup.subtree_control", format_args!("+{controller}"))
    }
}

fn vacate(folder: &Path, leaf: &Path, members: &[i32]) -> io::Result<()> {
    files::make(leaf)?;
    for &pid in members.iter().filter(|&&pid| pid > 0) {
        // One that has ended meanwhile is out of the way too.
        files::move_process(leaf, pid).or_else(|error| {
            match files::members(folder).contains(&pid) {
                true => Err(error),
                false => Ok(()),
            }
        })?;
    }
    Ok(())
}
