//! What `srun` asks one node to run. All of it is done as the job's owner, so none of it is trusted
//! any further than that user is.

use prost::{Enumeration, Message};

use crate::protocol::{Limit, MemoryLimit};

#[derive(Clone, PartialEq, Message)]
pub struct StepLaunch {
    /// Each as `NAME=VALUE`. The node adds what only it knows. Of two with one name, the later counts.
    #[prost(bytes, repeated, tag = "1")]
    pub environment: Vec<Vec<u8>>,
    /// Absolute.
    #[prost(bytes, tag = "2")]
    pub work_dir: Vec<u8>,
    #[prost(uint32, tag = "3")]
    pub umask: u32,
    #[prost(message, repeated, tag = "4")]
    pub limits: Vec<Limit>,
    /// The program and its arguments, for the tasks that have none of their own.
    #[prost(bytes, repeated, tag = "5")]
    pub command: Vec<Vec<u8>>,
    /// This node's tasks, in the order of their local ids.
    #[prost(message, repeated, tag = "6")]
    pub tasks: Vec<TaskLaunch>,
    /// Append to the output files, rather than empty them first.
    #[prost(bool, tag = "7")]
    pub append: bool,
    /// As `--cpu-bind` takes it. Empty is the default.
    #[prost(string, tag = "8")]
    pub cpu_bind: String,
    /// As `--gpu-bind` takes it. Empty is the default.
    #[prost(string, tag = "9")]
    pub gpu_bind: String,
    #[prost(enumeration = "Mpi", tag = "10")]
    pub mpi: i32,
    #[prost(message, required, tag = "11")]
    pub world: World,
    /// The submitter's resource limits to carry over. None leaves that to slurm.conf.
    #[prost(message, optional, tag = "12")]
    pub propagate: Option<LimitNames>,
    /// Variables that win over the node's: those of `--preserve-env`, and of a heterogeneous step.
    /// A name without `=` is unset.
    #[prost(bytes, repeated, tag = "30")]
    pub overrides: Vec<Vec<u8>>,
    /// From `--task-prolog` and `--task-epilog`. Empty is none.
    #[prost(bytes, tag = "31")]
    pub task_prolog: Vec<u8>,
    #[prost(bytes, tag = "32")]
    pub task_epilog: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LimitNames {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TaskLaunch {
    /// In the [`World`].
    #[prost(uint32, tag = "1")]
    pub rank: u32,
    /// From `--multi-prog`. Empty is the step's command.
    #[prost(bytes, repeated, tag = "2")]
    pub command: Vec<Vec<u8>>,
    /// For each stream, an absolute path on the node, or nothing to connect it to `srun`. Tasks may
    /// share a path.
    #[prost(bytes, tag = "3")]
    pub stdin: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub stdout: Vec<u8>,
    #[prost(bytes, tag = "5")]
    pub stderr: Vec<u8>,
    /// Run it on a terminal of this size, in place of the three streams.
    #[prost(message, optional, tag = "6")]
    pub terminal: Option<WindowSize>,
    /// Put before each line that goes to a file on the node.
    #[prost(bytes, tag = "7")]
    pub label: Vec<u8>,
    /// Its output, if that goes to `srun`, passes a terminal, so that the C library holds none back.
    #[prost(bool, tag = "110")]
    pub unbuffered: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct WindowSize {
    #[prost(uint32, tag = "1")]
    pub rows: u32,
    #[prost(uint32, tag = "2")]
    pub columns: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Mpi {
    None = 0,
    Pmi2 = 1,
    Pmix = 2,
}

/// All the ranks that one `srun` starts: a step or, in a heterogeneous job, several.
#[derive(Clone, PartialEq, Message)]
pub struct World {
    /// The same on every node, and unlike any other world's: `7.0`.
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub size: u32,
    /// This node's place among all of them.
    #[prost(uint32, tag = "3")]
    pub position: u32,
    /// Every node by its place. Only where MPI is asked for.
    #[prost(message, repeated, tag = "4")]
    pub nodes: Vec<WorldNode>,
    /// Random, and the same on every node. It keeps other users from guessing the name of PMIx's world.
    #[prost(fixed64, tag = "5")]
    pub secret: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct WorldNode {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, repeated, tag = "2")]
    pub ranks: Vec<u32>,
}

/// What the agent makes of a launch and of the controller's grant, for the supervisor.
#[derive(Clone, PartialEq, Message)]
pub struct StepPlan {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// With the node's variables added, and only the limits that are to be carried over.
    #[prost(message, required, tag = "2")]
    pub launch: StepLaunch,
    /// One for each of the launch's tasks.
    #[prost(message, repeated, tag = "3")]
    pub placements: Vec<TaskPlacement>,
    /// Milliseconds. It does not run down while the job is suspended.
    #[prost(uint64, optional, tag = "4")]
    pub time_limit: Option<u64>,
    /// Set if it has less than its job.
    #[prost(message, optional, tag = "50")]
    pub memory: Option<MemoryLimit>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TaskPlacement {
    /// The Linux CPUs that it is kept on. Empty leaves it on the job's.
    #[prost(uint32, repeated, tag = "1")]
    pub cpus: Vec<u32>,
    /// Laid over the step's environment. The supervisor adds only `SLURM_TASK_PID` and MPI's.
    #[prost(bytes, repeated, tag = "2")]
    pub environment: Vec<Vec<u8>>,
    /// Whole lines for the task's standard error, from a `verbose` binding.
    #[prost(bytes, tag = "3")]
    pub report: Vec<u8>,
    /// The NUMA nodes that hold its memory. Empty leaves that to the kernel.
    #[prost(uint32, repeated, tag = "110")]
    pub memory_nodes: Vec<u32>,
    /// It may use other nodes when those are full.
    #[prost(bool, tag = "111")]
    pub memory_is_preferred: bool,
}
