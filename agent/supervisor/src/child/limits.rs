//! A script's or a task's resource limits, CPUs and NUMA nodes.

use nix::errno::Errno;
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

/// The policy outlasts `exec`, and children inherit it.
pub fn bind_memory(nodes: &[u32], is_preferred: bool) {
    const WORD_BITS: u32 = libc::c_ulong::BITS;
    let Some(highest) = nodes.iter().max() else { return };
    let mut mask: Vec<libc::c_ulong> = vec![0; (highest / WORD_BITS + 1) as usize];
    nodes.iter().for_each(|node| mask[(node / WORD_BITS) as usize] |= 1 << (node % WORD_BITS));
    let mode = if is_preferred { libc::MPOL_PREFERRED } else { libc::MPOL_BIND };
    let bits = mask.len() * WORD_BITS as usize + 1;
    // SAFETY: the kernel reads one bit fewer than it is told, which is all of `mask` and no more.
    let status = unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), bits) };
    if let Err(error) = Errno::result(status) {
        warn(format!("the task's memory is not bound to NUMA nodes {nodes:?}: {}", error.desc()));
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
