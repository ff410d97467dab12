//! Finding out which hierarchy can see to each duty, by having it do so for a job without processes.

use std::io;
use std::os::unix::ffi::OsStringExt;

use nix::sched::sched_getcpu;
use skerry_supervisor::protocol::{Cgroups, Device, Group, MemoryLimit};

use super::ground::Ground;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    /// Freezing them, and killing them all.
    Processes,
    Cores,
    Memory,
    Swap,
    Devices,
}

impl Duty {
    pub fn name(self) -> &'static str {
        match self {
            Self::Processes => "processes",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Swap => "swap",
            Self::Devices => "devices",
        }
    }

    fn v1_controller(self) -> &'static str {
        match self {
            Self::Processes => "freezer",
            Self::Cores => "cpuset",
            Self::Memory | Self::Swap => "memory",
            Self::Devices => "devices",
        }
    }

    /// Every cgroup of v2 can freeze, and filter devices.
    pub fn v2_controller(self) -> Option<&'static str> {
        (!matches!(self, Self::Processes | Self::Devices)).then(|| self.v1_controller())
    }

    /// The position of the first ground that can, or why none does.
    pub fn assign(self, grounds: &[Ground], name: &str, prefers_v1: bool) -> Result<usize, String> {
        let controller = self.v1_controller();
        let is_on_v1 = grounds.iter().any(|it| it.hierarchy.has(controller));
        let may_do = |ground: &Ground| match ground.hierarchy.is_unified() {
            true => !is_on_v1 || self.v2_controller().is_none(),
            false => ground.hierarchy.has(controller),
        };
        let mut candidates = Vec::from_iter(grounds.iter().enumerate().filter(|it| may_do(it.1)));
        candidates.sort_by_key(|(_, ground)| ground.hierarchy.is_unified() == prefers_v1);
        let mut first_failure = None;
        for (position, ground) in candidates {
            match self.try_on(ground, name) {
                Ok(()) => return Ok(position),
                Err(error) => _ = first_failure.get_or_insert(error.to_string()),
            }
        }
        Err(first_failure.unwrap_or_else(|| format!("no {controller} cgroup is mounted")))
    }

    fn try_on(self, ground: &Ground, name: &str) -> io::Result<()> {
        self.v2_controller().map_or(Ok(()), |controller| ground.hand_down(controller))?;
        let mut group = bare_group(ground, name);
        let memory = MemoryLimit { ram: Some(1 << 30), ..MemoryLimit::default() };
        match self {
            Self::Processes => group.freezes = true,
            Self::Cores => group.cpus = vec![sched_getcpu()?.try_into().map_err(io::Error::other)?],
            Self::Memory => group.memory = Some(memory),
            Self::Swap => group.memory = Some(MemoryLimit { swap: Some(0), ..memory }),
            Self::Devices => group.denied = vec![Device::default()],
        }
        let cgroups = Cgroups { groups: vec![group] };
        let created = cgroups.create();
        cgroups.dissolve();
        created
    }
}

/// A group that has no duty yet.
pub fn bare_group(ground: &Ground, name: &str) -> Group {
    let path = ground.folder.join(name).into_os_string().into_vec();
    Group { path, is_unified: ground.hierarchy.is_unified(), ..Group::default() }
}
