//! The machine's cgroup hierarchies, and this process's place in each.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hierarchy {
    /// Of a v1 hierarchy, such as `memory` or `name=systemd`. That of v2 has none.
    pub controllers: Vec<String>,
    /// This process's cgroup, as the kernel names it.
    pub own: PathBuf,
    /// The cgroup that is mounted, and where.
    top: PathBuf,
    mount_point: PathBuf,
}

impl Hierarchy {
    pub fn all() -> Vec<Self> {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        let mut all = Self::parse(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"));
        // A mount may be hidden by a later one.
        all.retain(|it| it.folder(&it.own).is_some());
        all.dedup_by(|a, b| a.controllers == b.controllers);
        all
    }

    /// One for each mount, the latest first.
    fn parse(memberships: &str, mounts: &str) -> Vec<Self> {
        let mut found = Vec::new();
        for line in memberships.lines() {
            let mut fields = line.splitn(3, ':').skip(1);
            let (Some(list), Some(own)) = (fields.next(), fields.next()) else { continue };
            let controllers = Vec::from_iter(list.split_terminator(',').map(String::from));
            for (top, mount_point) in mounts.lines().rev().filter_map(|it| mount(it, &controllers))
            {
                found.push(Self {
                    controllers: controllers.clone(),
                    own: own.into(),
                    top,
                    mount_point,
                });
            }
        }
        found
    }

    pub fn is_unified(&self) -> bool {
        self.controllers.is_empty()
    }

    pub fn has(&self, controller: &str) -> bool {
        self.controllers.iter().any(|it| it == controller)
    }

    /// None if there is no such cgroup, or it is out of the mount's sight.
    pub fn folder(&self, cgroup: &Path) -> Option<PathBuf> {
        self.path(cgroup).filter(|folder| folder.join("cgroup.procs").exists())
    }

    fn path(&self, cgroup: &Path) -> Option<PathBuf> {
        let below = cgroup.strip_prefix(&self.top).ok().filter(|it| !it.starts_with(".."))?;
        Some(self.mount_point.components().chain(below.components()).collect())
    }
}

/// The top and the place of a line of `mountinfo`, if it mounts the hierarchy with these controllers.
fn mount(line: &str, controllers: &[String]) -> Option<(PathBuf, PathBuf)> {
    let (place, source) = line.split_once(" - ")?;
    let (mut place, mut source) = (place.split(' ').skip(3), source.split(' '));
    let (kind, options) = (source.next()?, source.nth(1)?);
    let is_it = match controllers.first() {
        None => kind == "cgroup2",
        Some(first) => kind == "cgroup" && options.split(',').any(|option| option == first),
    };
    let unescaped = |path: &str| path.replace("\\040", " ").replace("\\134", "\\").into();
    is_it.then_some((unescaped(place.next()?), unescaped(place.next()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own_folders(memberships: &str, mounts: &str) -> Vec<String> {
        let shown = |it: Hierarchy| {
            Some(format!("{}={}", it.controllers.join("+"), it.path(&it.own)?.display()))
        };
        Hierarchy::parse(memberships, mounts).into_iter().filter_map(shown).collect()
    }

    #[test]
    fn each_controller_is_found_where_it_is_mounted() {
        let mounts = "\
            36 27 0:32 / /cg rw - tmpfs tmpfs rw,mode=755\n\
            37 36 0:33 / /cg/cpu,cpuacct rw shared:5 - cgroup cgroup rw,cpu,cpuacct\n\
            39 36 0:35 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
            40 36 0:36 / /cg/memory rw - cgroup cgroup rw,memory\n\
            46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw,nsdelegate\n";
        let memberships = "5:devices:/\n4:memory:/a:b\n3:cpuset:/\n1:cpu,cpuacct:/c\n0::/d/e\n";
        let expected = [
            "memory=/cg/memory/a:b",
            "cpuset=/cg/cpuset",
            "cpu+cpuacct=/cg/cpu,cpuacct/c",
            "=/cg/unified/d/e",
        ];
        assert_eq!(own_folders(memberships, mounts), expected);
    }

    #[test]
    fn a_container_sees_only_what_is_below_its_mount() {
        let mounts = "1 0 0:1 /m/a\\134x2db /my\\040cg rw - cgroup2 cgroup2 rw\n";
        assert_eq!(own_folders("0::/m/a\\x2db/agent\n", mounts), ["=/my cg/agent"]);
        assert_eq!(own_folders("0::/m/other\n", mounts), [""; 0]);
        assert_eq!(own_folders("0::/../out\n", "1 0 0:1 / /cg rw - cgroup2 none rw\n"), [""; 0]);
    }
}
