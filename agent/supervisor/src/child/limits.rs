//! A script's or a task's resource limits and CPUs.

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

use super::streams::warn;
use crate::protocol::Limit;

/// The limits that a job can inherit, under their names in slurm.conf.
pub const RESOURCE_LIMITS: [(&str, Resource); 10] = [
    ("AS", Resource::RLIMIT_AS),
    ("CORE", Resource::RLIMIT_CORE),
    ("CPU", Resource::RLIMIT_CPU),
    ("DATA", Resource::RLIMIT_DATA),
    ("FSIZE", Resource::RLIMIT_FSIZE),
    ("MEMLOCK", Resource::RLIMIT_MEMLOCK),
    ("NOFILE", Resource::RLIMIT_NOFILE),
    ("NPROC", Resource::RLIMIT_NPROC),
    ("RSS", Resource::RLIMIT_RSS),
    ("STACK", Resource::RLIMIT_STACK),
];

/// Soft limits that are ready to be set.
pub struct Limits(Vec<(Resource, u64, u64)>);

impl Limits {
    /// Caps each at this node's hard limit, and warns where that lowers it.
    pub fn capped(limits: &[Limit]) -> Self {
        let cap = |limit: &Limit| {
            let (name, resource) =
                RESOURCE_LIMITS.into_iter().find(|(name, _)| *name == limit.name)?;
            let (current, hard) = getrlimit(resource).ok()?;
            let wanted = limit.soft.unwrap_or(RLIM_INFINITY);
            // The kernel derives NPROC from each machine's memory, so it differs without anyone's asking.
            if wanted > hard && resource != Resource::RLIMIT_NPROC {
                let wanted = limit.soft.map_or("unlimited".into(), |soft| soft.to_string());
                warn(format!("the {name} limit is {hard}, this node's most, and not {wanted}"));
            }
            (wanted.min(hard) != current).then_some((resource, wanted.min(hard), hard))
        };
        Self(limits.iter().filter_map(cap).collect())
    }

    /// This comes last before `exec`, since a low limit may leave no room to allocate or write.
    pub fn apply(&self) {
        for &(resource, soft, hard) in &self.0 {
            if let Err(error) = setrlimit(resource, soft, hard) {
                warn(format!("cannot set {resource:?}: {}", error.desc()));
            }
        }
    }
}

pub fn bind_to(cpus: &[u32]) {
    if let Err(error) = bind(0, cpus) {
        warn(format!("the job is not bound to its CPUs {cpus:?}: {}", error.desc()));
    }
}

/// Zero stands for this process.
pub fn bind(pid: i32, cpus: &[u32]) -> nix::Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu as usize))?;
    sched_setaffinity(Pid::from_raw(pid), &set)
}
