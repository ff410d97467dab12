//! The messages of job.proto.

use skerry_model::*;

use super::{Malformed, Wire, boxed, enums, one_of, structs};
use crate::v1;

structs! {
    JobSpec {
        waivers, extra,
        reservation,
        priority, script_features, gpu_binding,
        name, partitions, resources, time_limit, time_min, begin, deadline, nice, requeue,
        kill_on_invalid_dependency, survive_node_failure, warning, account, qos, wckey, comment,
        mail_user, mail_events, process, kind,
    }
    Resources {
        node_counts,
        nodes, tasks, tasks_per_node, tasks_per_socket, tasks_per_core, tasks_per_gpu, cpus_per_task,
        cpus_per_gpu, min_cpus_per_node, sockets_per_node, cores_per_socket, threads_per_core,
        overcommit, memory, tmp_disk, gres_per_node, gpus_per_job, gpus_per_task, gpus_per_socket,
        enforce_binding, sharing, constraint, prefer, required_nodes, excluded_nodes, contiguous,
        spread, fewest_nodes, licenses, gpu_memory, gpu_models, gpu_topology, switches, segment,
    }
    Waivers { time, qos }
    NodeRange { min, max }
    SwitchLimit { leaves, wait }
    WarningSignal { signal, seconds_before, batch_only }
    Process {
        command, arguments, work_dir, submit_dir, submit_host, submit_session, stdin, stdout, stderr,
        open_mode, umask, propagate, login_environment, is_step, submit_line,
        dependency, submit_nice,
    }
    ResourceLimit { name, soft }
    Job {
        promise, site_factor, admin_comment,
        id, owner, spec, script, environment, array, state, submitted, eligible, hold, fixed_priority,
        dependencies, restarts, requeue_cause, early_faults, run, ending, component,
    }
    Owner { uid, gid, user, group }
    ArrayMember { array_id, tasks, shape, throttle, dropped }
    TaskSet { origin, step, ordinals }
    ArrayShape { count, min, max, step }
    Dependencies { items, any }
    Dependency { kind, job, task, whole_array, delay_minutes, failed }
    Preemption { by, mode, at, until }
    Promise { partition, shares, limit, leaving, lending, due }
    Run {
        preemption, drawn_in, backfilled,
        resized, full_request, notice,
        billing, priority, script_position,
        partition, started, shares, suspension_changed, time_suspended, steps, next_step, step_exit,
        hooks, lacked_memory,
    }
    NodeShare { node, tasks, cores, cpus, memory, gpus, nics, quality, gres, released, gpu_use }
    Notice { number, text }
    GpuUse { busy_sum, busy_readings, peak_memory }
    RunHooks { on_controller, awaited_prologs }
    GpuGrant { kind, gpus }
    Quality { ring, ideal_ring, nic_reach, numa_nodes }
    Ending {
        at, state, reason, exit, explanation, cancelled_by, requeue, by_hardware, failed_node,
        script_usage,
    }
    ExitStatus { code, signal }
    AttemptId { job, restarts }
}

boxed!(Run, Ending, Promise, Resources);

enums! {
    Sharing { Shared, SameUser, Exclusive }
    GpuModels { Auto, Same, Mixed }
    GpuTopology { Prefer, Require }
    MailEvent {
        InvalidDependency, Begin, End, Fail, Requeue, TimeLimit, TimeLimit90, TimeLimit80, TimeLimit50,
        ArrayTasks,
    }
    JobKind { Batch, Attended, Detached }
    OpenMode { Append, Truncate }
    JobState {
        Preempted,
        Pending, Running, Suspended, Completing, Completed, Cancelled, Failed, Timeout, NodeFail, Requeued,
        Deadline, OutOfMemory,
    }
    Hold { User, Admin, LaunchFailed, ReservationEnded }
    ControllerHook { Prolog, Epilog }
    DependencyKind { After, AfterAny, AfterOk, AfterNotOk, AfterCorr, Singleton }
    SignalTarget { Steps, Batch, Full }
}

one_of!(MemoryRequest as Memory.amount: v1::memory::Amount { PerNode, PerCpu, PerGpu });
one_of!(ArrayTasks as ArrayTasks.tasks: v1::array_tasks::Tasks { Waiting, Single });
