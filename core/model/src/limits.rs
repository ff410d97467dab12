//! Bounds on what a user may send. Past each, the answer is a refusal that names the limit.

pub const MAX_SCRIPT_BYTES: usize = 4 << 20;
pub const MAX_ENVIRONMENT_BYTES: usize = 4 << 20;
/// For a job's name, and for each of its other labels, such as the comment.
pub const MAX_NAME_BYTES: usize = 1024;
pub const MAX_PATH_BYTES: usize = 4096;
/// For all of a script's arguments together.
pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;
pub const MAX_ARRAY_INDEX: u32 = 4_000_000;
/// Separate runs of consecutive indices in one list.
pub const MAX_INDEX_RUNS: usize = 100_000;
pub const MAX_HOSTLIST_NAMES: usize = 1_000_000;
pub const MAX_DEPENDENCIES: usize = 10_000;
pub const MAX_LIVE_JOBS: u32 = 5_000_000;
pub const MAX_INCLUDE_DEPTH: usize = 16;
/// Slurm keeps per-node CPU and task counts in 16 bits, with the top values reserved.
pub const MAX_PER_NODE_COUNT: u32 = 65_533;
/// In one job at one time. A further step waits.
pub const MAX_LIVE_STEPS: usize = 10_000;
/// For the records of a job's live steps together, which must fit in one message.
pub const MAX_LIVE_STEP_BYTES: usize = 8 << 20;
pub const MAX_STEP_TASKS: u32 = 1_000_000;
/// How far `--overcommit` goes on a node with fewer CPUs than this.
pub const MAX_OVERCOMMITTED_TASKS: u32 = 512;
/// Of a heterogeneous job.
pub const MAX_COMPONENTS: u32 = 128;
/// In one answer from the nodes' history of findings.
pub const MAX_HEALTH_ENTRIES: u32 = 5_000;
/// The sizes that `--nodes` may list, each of which can cost a search.
pub const MAX_NODE_COUNTS: u32 = 1024;
