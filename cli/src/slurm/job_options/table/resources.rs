//! The rows for what a job needs.

use skerry_model::{GpuModels, GpuTopology, Megabytes};

use super::{BATCH, set};
use crate::slurm::job_options::per_task::TaskShare;
use crate::slurm::job_options::rule::Submitter::Srun;
use crate::slurm::job_options::rule::Variable::{Each, Of, Shared};
use crate::slurm::job_options::rule::{Row, flag, optional, value};
use crate::slurm::job_options::{binding, frequency, nodes, step_defaults, syntax};

#[rustfmt::skip]
pub const NODES: &[Row] = &[
    value(&["nodes"], "MIN[-MAX]", "The number of nodes, or the numbers that will do, as in 1,2,4 or 2-8:2").letter(b'N')
        .reads(&[Of(Srun, "SLURM_NNODES"), Of(Srun, "SLURM_JOB_NUM_NODES")])
        .sets(syntax::set_nodes),
    flag(&["use-min-nodes"], "Of a range, take the fewest nodes rather than the most")
        .reads(&[Each("USE_MIN_NODES")])
        .sets(|job, _| set(&mut job.resources.fewest_nodes, true)),
    flag(&["spread-job"], "Spread the tasks over as many nodes as possible")
        .reads(&[Each("SPREAD_JOB")])
        .sets(|job, _| set(&mut job.resources.spread, true)),
    value(&["nodelist"], "HOSTS", "Use these nodes, as in n[1-4]").letter(b'w')
        .sets(|job, value| set(&mut job.nodes.required, value.given.unwrap_or_default())),
    value(&["nodefile"], "FILE", "Use the nodes that this file names").letter(b'F')
        .sets(|job, value| set(&mut job.nodes.required, nodes::node_file(value)?)),
    value(&["exclude"], "HOSTS", "Use none of these nodes").letter(b'x')
        .sets(|job, value| set(&mut job.nodes.excluded, value.given.unwrap_or_default())),
    value(&["constraint"], "FEATURES", "Use nodes with these features, as in a100&ib or a100|h100").letter(b'C')
        .reads(&[Each("CONSTRAINT")])
        .sets(|job, value| set(&mut job.constraint, value.string())),
    value(&["prefer"], "FEATURES", "Try these features before those of --constraint")
        .sets(|job, value| set(&mut job.prefer, value.string())),
    value(&["batch"], "FEATURES", "Run the script on a node with these features of --constraint").only(BATCH)
        .reads(&[Each("BATCH")])
        .sets(|job, value| set(&mut job.script_features, value.string())),
    flag(&["contiguous"], "Use nodes that are neighbours in the cluster's order")
        .sets(|job, _| set(&mut job.resources.contiguous, true)),
    value(&["switches"], "N[@TIME]", "Wait up to TIME for nodes under at most N leaf switches")
        .reads(&[Each("REQ_SWITCH")])
        .sets(|job, value| set(&mut job.resources.switches, syntax::switch_limit(value)?)),
    value(&["segment"], "N", "Take nodes in groups of N, each within one block")
        .sets(|job, value| set(&mut job.resources.segment, value.count_per_node()?)),
    optional(&["exclusive"], "user", "Share the nodes with no other job, or no other user")
        .reads(&[Each("EXCLUSIVE")])
        .sets(|job, value| set(&mut job.resources.sharing, syntax::sharing(value)?)),
    value(&["mincpus"], "N", "At least N CPUs on each node")
        .sets(|job, value| set(&mut job.resources.min_cpus_per_node, value.count_per_node()?)),
    value(&["sockets-per-node"], "N", "Use nodes with at least N sockets")
        .sets(|job, value| set(&mut job.resources.sockets_per_node, value.count_per_node()?)),
    value(&["cores-per-socket"], "N", "Use nodes with at least N cores in a socket")
        .sets(|job, value| set(&mut job.resources.cores_per_socket, value.count_per_node()?)),
    value(&["threads-per-core"], "N", "Use N of each core's threads")
        .reads(&[Each("THREADS_PER_CORE")])
        .sets(|job, value| set(&mut job.resources.threads_per_core, value.count_per_node()?)),
    value(&["extra-node-info"], "S[:C[:T]]", "Sockets, cores and threads at once").letter(b'B')
        .sets(syntax::set_node_shape),
    value(&["tmp"], "SIZE", "Use nodes with this much temporary disk space")
        .sets(|job, value| set(&mut job.resources.tmp_disk, value.parse::<Megabytes>()?)),
];

#[rustfmt::skip]
pub const TASKS: &[Row] = &[
    value(&["ntasks"], "N", "The number of tasks").letter(b'n')
        .reads(&[Of(Srun, "SLURM_NPROCS"), Of(Srun, "SLURM_NTASKS")])
        .sets(|job, value| set(&mut job.resources.tasks, value.number(1, i32::MAX.unsigned_abs())?)),
    value(&["ntasks-per-node", "tasks-per-node"], "N", "Tasks on each node; with -n, the most")
        .reads(&[Of(Srun, "SLURM_NTASKS_PER_NODE")])
        .sets(|job, value| set(&mut job.resources.tasks_per_node, value.count_per_node()?)),
    value(&["ntasks-per-socket"], "N", "The most tasks on a socket")
        .reads(&[Of(Srun, "SLURM_NTASKS_PER_SOCKET")])
        .sets(|job, value| set(&mut job.resources.tasks_per_socket, value.count_per_node()?)),
    value(&["ntasks-per-core"], "N", "The most tasks on a core")
        .reads(&[Of(Srun, "SLURM_NTASKS_PER_CORE")])
        .sets(|job, value| set(&mut job.resources.tasks_per_core, value.count_per_node()?)),
    value(&["cpus-per-task"], "N", "CPUs for each task").letter(b'c')
        .reads(&[Of(Srun, "SLURM_CPUS_PER_TASK")])
        .sets(|job, value| set(&mut job.resources.cpus_per_task, value.count_per_node()?)),
    value(&["tres-per-task"], "LIST", "CPUs, GPUs, licenses and the like for each task, as in cpu=4,gres/gpu=1")
        .reads(&[Each("TRES_PER_TASK")])
        .sets(|job, value| set(&mut job.task_share, TaskShare::read(value)?)),
    flag(&["overcommit"], "Let a node's tasks share the CPUs of one").letter(b'O')
        .reads(&[Each("OVERCOMMIT")])
        .sets(|job, _| set(&mut job.resources.overcommit, true)),
    value(&["hint"], "HINT", "nomultithread, multithread, compute_bound or memory_bound")
        .reads(&[Shared("SLURM_HINT"), Each("HINT")])
        .sets(|job, value| set(&mut job.hint, syntax::hint(value)?)),
    value(&["mem"], "SIZE", "Memory on each node, as in 500M or 64G; 0 is all of it")
        .reads(&[Each("MEM_PER_NODE")])
        .sets(|job, value| set(&mut job.memory_per_node, value.parse::<Megabytes>()?)),
    value(&["mem-per-cpu"], "SIZE", "Memory for each CPU")
        .reads(&[Each("MEM_PER_CPU")])
        .sets(|job, value| set(&mut job.memory_per_cpu, value.parse::<Megabytes>()?)),
    value(&["core-spec"], "N", "Ignored with a notice: no cores are set aside").letter(b'S')
        .reads(&[Each("CORE_SPEC")])
        .sets(|job, value| syntax::ignore_specialized(job, value, "-S")),
    value(&["thread-spec"], "N", "Ignored with a notice: no threads are set aside")
        .reads(&[Each("THREAD_SPEC")])
        .sets(|job, value| syntax::ignore_specialized(job, value, "--thread-spec")),
];

#[rustfmt::skip]
pub const GPUS: &[Row] = &[
    value(&["gres"], "LIST", "Resources on each node, as in gpu:4 or gpu:a100:8; `help` lists them")
        .reads(&[Each("GRES"), Of(Srun, "SLURM_STEP_GRES")])
        .sets(|job, value| set(&mut job.gpus.gres, value.string())),
    value(&["gpus"], "[TYPE:]N", "GPUs for the whole job").letter(b'G')
        .reads(&[Each("GPUS")])
        .sets(|job, value| set(&mut job.gpus.per_job, value.string())),
    value(&["gpus-per-node"], "[TYPE:]N", "GPUs on each node")
        .reads(&[Each("GPUS_PER_NODE")])
        .sets(|job, value| set(&mut job.gpus.per_node, value.string())),
    value(&["gpus-per-socket"], "[TYPE:]N", "GPUs for each of --sockets-per-node")
        .reads(&[Each("GPUS_PER_SOCKET")])
        .sets(|job, value| set(&mut job.gpus.per_socket, value.string())),
    value(&["gpus-per-task"], "[TYPE:]N", "GPUs for each task")
        .reads(&[Each("GPUS_PER_TASK")])
        .sets(|job, value| set(&mut job.gpus.per_task, value.string())),
    value(&["ntasks-per-gpu"], "N", "Tasks for each GPU")
        .reads(&[Of(Srun, "SLURM_NTASKS_PER_GPU")])
        .sets(|job, value| set(&mut job.resources.tasks_per_gpu, value.count_per_node()?)),
    value(&["ntasks-per-tres"], "N", "The same as --ntasks-per-gpu")
        .sets(|job, value| set(&mut job.gpus.tasks_per_tres, value.count_per_node()?)),
    value(&["cpus-per-gpu"], "N", "CPUs for each GPU")
        .reads(&[Each("CPUS_PER_GPU")])
        .sets(|job, value| set(&mut job.resources.cpus_per_gpu, value.count_per_node()?)),
    value(&["mem-per-gpu"], "SIZE", "Memory for each GPU")
        .reads(&[Each("MEM_PER_GPU")])
        .sets(|job, value| set(&mut job.memory_per_gpu, value.parse::<Megabytes>()?)),
    value(&["gpu-mem"], "SIZE", "Use GPUs that each have this much memory, as in 40G")
        .reads(&[Each("GPU_MEM")])
        .sets(|job, value| set(&mut job.resources.gpu_memory, syntax::gpu_memory(value)?)),
    value(&["gpu-models"], "RULE", "auto, same or mixed: whether the GPUs may be of different models")
        .reads(&[Each("GPU_MODELS")])
        .sets(|job, value| set(&mut job.resources.gpu_models, value.parse::<GpuModels>()?)),
    value(&["gpu-topology"], "RULE", "prefer takes the best wiring that is free; require waits for the best there is")
        .reads(&[Each("GPU_TOPOLOGY")])
        .sets(|job, value| set(&mut job.resources.gpu_topology, value.parse::<GpuTopology>()?)),
    value(&["gres-flags"], "FLAGS", "enforce-binding takes only cores next to the GPUs")
        .reads(&[Each("GRES_FLAGS")])
        .sets(|job, value| set(&mut job.resources.enforce_binding, syntax::enforces_binding(value)?)),
    value(&["licenses"], "LIST", "Licenses, as in matlab:2").letter(b'L')
        .sets(|job, value| set(&mut job.licenses, value.string())),
];

#[rustfmt::skip]
pub const STEPS: &[Row] = &[
    value(&["distribution"], "METHOD", "How tasks are dealt to nodes and cores, as in block:cyclic").letter(b'm')
        .reads(&[Each("DISTRIBUTION")]).sets(step_defaults::distribution),
    value(&["gpu-bind"], "BINDING", "Which GPUs each task sees, as in closest or per_task:1")
        .reads(&[Each("GPU_BIND")]).sets(step_defaults::gpu_binding),
    value(&["tres-bind"], "gres/gpu:BINDING", "The same as --gpu-bind")
        .reads(&[Each("TRES_BIND")]).sets(step_defaults::resource_binding),
    value(&["mem-bind"], "BINDING", "Which NUMA nodes hold each task's memory, as in local")
        .reads(&[Each("MEM_BIND")]).sets(binding::memory),
    value(&["cpu-freq"], "FREQUENCY", "Only sets SLURM_CPU_FREQ_REQ: frequencies are not managed")
        .reads(&[Shared("SLURM_CPU_FREQ_REQ")]).sets(frequency::of_cpus),
    value(&["gpu-freq"], "FREQUENCY", "Only sets SLURM_GPU_FREQ: frequencies are not managed")
        .reads(&[Each("GPU_FREQ")]).sets(frequency::of_gpus),
    optional(&["oom-kill-step"], "0|1", "End a whole step when one task runs out of memory")
        .reads(&[Shared("SLURM_OOM_KILL_STEP"), Of(Srun, "SLURM_OOMKILLSTEP")]).sets(step_defaults::out_of_memory_kill),
];
