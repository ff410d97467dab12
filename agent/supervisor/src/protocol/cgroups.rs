//! What a job is confined to, and where its cgroups lie.

use prost::Message;

/// What stands for the signal of a script, a task or a step that has run out of memory, as in Slurm.
pub const OUT_OF_MEMORY: u32 = 125;

/// Part of the plan, and the file `cgroups`. Without groups, the job is not confined.
#[derive(Clone, PartialEq, Message)]
pub struct Cgroups {
    #[prost(message, repeated, tag = "1")]
    pub groups: Vec<Group>,
}

/// The job's cgroup in one hierarchy, with what that hierarchy sees to.
#[derive(Clone, PartialEq, Message)]
pub struct Group {
    /// Absolute. Its parent exists.
    #[prost(bytes, tag = "1")]
    pub path: Vec<u8>,
    /// It is of cgroup v2.
    #[prost(bool, tag = "2")]
    pub is_unified: bool,
    /// The job is frozen and killed through it.
    #[prost(bool, tag = "3")]
    pub freezes: bool,
    /// The only Linux CPUs to run on. Empty leaves them free.
    #[prost(uint32, repeated, tag = "4")]
    pub cpus: Vec<u32>,
    #[prost(message, optional, tag = "5")]
    pub memory: Option<MemoryLimit>,
    /// These cannot be opened. All others can.
    #[prost(message, repeated, tag = "6")]
    pub denied: Vec<Device>,
}

/// In bytes.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct MemoryLimit {
    /// None sets no limit, but still counts what the kernel kills.
    #[prost(uint64, optional, tag = "1")]
    pub ram: Option<u64>,
    /// Beyond `ram`. None is as much as there is.
    #[prost(uint64, optional, tag = "2")]
    pub swap: Option<u64>,
    /// Only cgroup v1 has it.
    #[prost(uint32, optional, tag = "3")]
    pub swappiness: Option<u32>,
}

/// A character device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct Device {
    #[prost(uint32, tag = "1")]
    pub major: u32,
    #[prost(uint32, tag = "2")]
    pub minor: u32,
}
