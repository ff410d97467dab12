//! The columns of a listing of jobs.

use std::fmt;

use skerry_model::JobKind;
use skerry_model::TimeLimit;

use super::row::JobRow;
use crate::slurm::display::time::{short, timestamp, timestamp_or};
use crate::slurm::display::{escaped, job as show, list, or, or_null, tres};
use crate::slurm::table::{Column, Fit, Host, columns};

/// A job that does not care sorts after any that does.
fn any_last(wanted: Option<u32>) -> u32 {
    wanted.unwrap_or(u32::MAX)
}

fn geometry(row: &JobRow) -> impl fmt::Display {
    let [sockets, cores, threads] = row.geometry().map(|wanted| or(wanted, "*"));
    fmt::from_fn(move |f| write!(f, "{sockets}:{cores}:{threads}"))
}

/// The columns that a brief listing cannot fill.
pub const OF_THE_PROCESS: [&str; 7] =
    ["Command", "WorkDir", "StdIn", "StdOut", "StdErr", "AllocNodes", "AllocSID"];

pub const JOB_COLUMNS: &[Column<JobRow>] = columns! { row: JobRow;
    'i' "JobArrayId" "JOBID" => row.full_id(), by row.id_order();
    'A' "JobId" "JOBID" => row.id, by row.id;
    'F' "ArrayJobId" "ARRAY_JOB_ID" => row.submitted_id(), by row.submitted_id();
    'K' "ArrayTaskId" "ARRAY_TASK_ID" => row.tasks(), by any_last(row.task());
    'j' "Name" "NAME" => row.spec.name, by &row.spec.name;
    'u' "UserName" "USER" => escaped(&row.owner.user), by &row.owner.user;
    'U' "UserId" "UID" => row.owner.uid, by row.owner.uid;
    'g' "GroupName" "GROUP" => escaped(&row.owner.group), by &row.owner.group;
    'G' "GroupId" "GROUP" => row.owner.gid, by row.owner.gid;
    'a' "Account" "ACCOUNT" => or_null(&row.spec.account);
    _ "AssocId" "ASSOC_ID" => row.association_id().unwrap_or(0), by row.association_id();
    'q' "QOS" "QOS" => or_null(&row.spec.qos);
    'w' "WCKey" "WCKEY" => or_null(&row.spec.wckey);
    'k' "Comment" "COMMENT" => or_null(&row.spec.comment);
    'P' "Partition" "PARTITION" => row.partition_list(), by row.partitions();
    _ "Cluster" "CLUSTER" => row.context.cluster;

    't' "StateCompact" "ST" => row.state.code(), by row.state.code();
    'T' "State" "STATE" => row.state, by row.state.word();
    'r' "Reason" "REASON" => show::reason(&row.view);
    'R' "ReasonList" "NODELIST(REASON)" [fit: Fit::Nodes] => row.nodes_or_reason();
    _ "Explanation" "EXPLANATION" => row.view.explanation;
    'E' "Dependency" "DEPENDENCY"
        => or(Some(&row.dependencies).filter(|all| !all.is_empty()), "(null)");
    'p' "Priority" "PRIORITY"
        => format_args!("{:.14}", f64::from(row.view.priority) / f64::from(u32::MAX)),
        by row.view.priority;
    'Q' "PriorityLong" "PRIORITY" => row.view.priority, by row.view.priority;
    'y' "Nice" "NICE" => row.spec.nice, by row.spec.nice;
    _ "exit_code" "EXIT_CODE" => row.exit();
    _ "Requeue" "REQUEUE" => u8::from(row.spec.requeue.unwrap_or_default());
    _ "RestartCnt" "RESTART_COUNT" => row.restarts;

    'V' "SubmitTime" "SUBMIT_TIME" => timestamp(row.submitted), by row.submitted.seconds();
    _ "EligibleTime" "ELIGIBLE_TIME" => timestamp_or(show::eligible_time(row), "N/A");
    _ "AccrueTime" "ACCRUE_TIME"
        => timestamp_or(row.eligible.filter(|&at| at <= row.context.now), "N/A");
    _ "LastSchedEval" "LAST_SCHED_EVAL" => timestamp(show::last_evaluated(row, row.context.now));
    'S' "StartTime" "START_TIME" => timestamp_or(row.start(), "N/A"), by row.start_order();
    'e' "EndTime" "END_TIME" => row.end_text(), by row.end().map(|end| end.seconds());
    _ "PendingTime" "PENDING_TIME" => row.seconds_pending();
    'M' "TimeUsed" "TIME" [fit: Fit::Duration] => short(row.time_used()), by row.time_used();
    'L' "TimeLeft" "TIME_LEFT" [fit: Fit::Duration] => or(row.time_left().map(short), "UNLIMITED"),
        by (row.time_left().is_none(), row.time_left());
    'l' "TimeLimit" "TIME_LIMIT" [fit: Fit::Duration] => row.view.time_limit,
        by row.view.time_limit;
    _ "Deadline" "DEADLINE" => timestamp_or(row.spec.deadline, "N/A");
    _ "MinTime" "TIME_MIN" => row.spec.time_min.unwrap_or(TimeLimit::Minutes(0));

    'N' "NodeList" "NODELIST" [fit: Fit::Nodes] => row.nodes(), by Host(row.first_node());
    'B' "BatchHost" "EXEC_HOST" => show::batch_host(row).unwrap_or("n/a"), by show::batch_host(row);
    'Y' "SchedNodes" "SCHEDNODES" [fit: Fit::Nodes]
        => or(Some(&row.view.planned_nodes).filter(|nodes| !nodes.is_empty()), "(null)");
    'n' "ReqNodes" "REQ_NODES" [fit: Fit::Nodes] => row.resources().required_nodes;
    'x' "ExcNodes" "EXC_NODES" [fit: Fit::Nodes] => row.resources().excluded_nodes;
    'D' "NumNodes" "NODES" => row.node_count(), by row.node_count();
    _ "MaxNodes" "MAX_NODES" => show::max_nodes(&row.view);
    'C' "NumCPUs" "CPUS" => show::totals(&row.view).cpus, by show::totals(&row.view).cpus;
    _ "MaxCPUs" "MAX_CPUS" => show::totals(&row.view).cpus;
    'c' "MinCPUs" "MIN_CPUS" => show::min_cpus_per_node(row), by show::min_cpus_per_node(row);
    _ "NumTasks" "TASKS" => show::totals(&row.view).tasks;
    _ "CPUsPerTask|cpus-per-task" "CPUS_PER_TASK" => row.resources().cpus_per_task.unwrap_or(1);
    _ "NTPerNode" "NTASKS_PER_NODE" => row.resources().tasks_per_node.unwrap_or(0);
    _ "NTPerSocket" "NTASKS_PER_SOCKET" => or(row.resources().tasks_per_socket, "N/A");
    _ "NTPerCore" "NTASKS_PER_CORE" => or(row.resources().tasks_per_core, "N/A");
    'H' "Sockets" "SOCKETS_PER_NODE" => or(row.geometry()[0], "*"), by any_last(row.geometry()[0]);
    'I' "Cores" "CORES_PER_SOCKET" => or(row.geometry()[1], "*"), by any_last(row.geometry()[1]);
    'J' "Threads" "THREADS_PER_CORE" => or(row.geometry()[2], "*"), by any_last(row.geometry()[2]);
    'z' "SCT" "S:C:T" => geometry(row), by row.geometry().map(any_last);
    'm' "MinMemory" "MIN_MEMORY" => row.size(row.memory()), by row.memory();
    'd' "MinTmpDisk" "MIN_TMP_DISK" => row.size(row.resources().tmp_disk.unwrap_or_default()),
        by row.resources().tmp_disk;
    'f' "Feature" "FEATURES" => or(row.resources().constraint.as_ref(), "(null)");
    _ "Prefer" "PREFER" => or(row.resources().prefer.as_ref(), "(null)");
    'W' "Licenses" "LICENSES" => or(list(&row.resources().licenses), "(null)");
    'h' "OverSubscribe" "OVER_SUBSCRIBE" => show::over_subscribe(row);
    _ "ReqSwitch" "REQ_SWITCH" => row.resources().switches.map_or(0, |limit| limit.leaves);
    _ "Wait4Switch" "WAIT4SWITCH" => short(row.resources().switches.and_then(|it| it.wait).unwrap_or_default());
    'O' "Contiguous" "CONTIGUOUS" => u8::from(row.resources().contiguous);

    _ "tres-alloc|tres" "TRES_ALLOC" => tres::allocated(&row.view.job).unwrap_or_else(|| show::requested_tres(&row.view));
    'b' "tres-per-node|Gres" "TRES_PER_NODE" => or(tres::per_node(row.resources()), "N/A");
    _ "tres-per-job" "TRES_PER_JOB" => or(tres::per_job(row.resources()), "N/A");
    _ "tres-per-socket" "TRES_PER_SOCKET" => or(tres::per_socket(row.resources()), "N/A");
    _ "tres-per-task" "TRES_PER_TASK" => or(tres::per_task(row.resources()), "N/A");
    _ "tres-bind" "TRES_BIND" => or(tres::job_bind(&row.spec), "N/A");
    _ "cpus-per-tres" "CPUS_PER_TRES" => or(tres::cpus_per_tres(row.resources()), "N/A");
    _ "mem-per-tres" "MEM_PER_TRES" => or(tres::memory_per_tres(row.resources()), "N/A");

    'o' "Command" "COMMAND" => or_null(&row.spec.process.command);
    'Z' "WorkDir" "WORK_DIR" => row.spec.process.work_dir;
    _ "StdIn" "STDIN" => or_null(&row.streams()[0]);
    _ "StdOut" "STDOUT" => or_null(&row.streams()[1]);
    _ "StdErr" "STDERR" => or_null(&row.streams()[2]);
    _ "AllocNodes" "ALLOC_NODES" => or_null(&row.spec.process.submit_host);
    _ "AllocSID" "ALLOC_SID" => row.spec.process.submit_session;
    _ "BatchFlag" "BATCH_FLAG" => u8::from(row.spec.kind == JobKind::Batch);

    // For things that Skerry lacks: what Slurm prints when they are not in use.
    'v' "Reservation" "RESERVATION" => or(Some(&row.spec.reservation).filter(|it| !it.is_empty()), "(null)");
    'X' "CoreSpec" "CORE_SPEC" => "N/A";
    _ "admin_comment" "ADMIN_COMMENT" => or_null(&row.admin_comment);
    _ "BoardsPerNode" "BOARDS_PER_NODE" => 0;
    _ "BurstBuffer" "BURST_BUFFER" => "(null)";
    _ "BurstBufferState" "BURST_BUFFER_STATE" => "(null)";
    _ "ClusterFeature" "CLUSTER_FEATURES" => "(null)";
    _ "Container" "CONTAINER" => "(null)";
    _ "ContainerId" "CONTAINERID" => "(null)";
    _ "DelayBoot" "DELAY_BOOT" => "0:00";
    _ "DerivedEC" "DERIVED_EC" => row.derived_exit();
    _ "HetJobId" "HET_JOB_ID" => or(row.component.map(|it| it.leader), "N/A");
    _ "HetJobIdSet" "HET_JOB_ID_SET" => or(show::component_ids(row), "N/A");
    _ "HetJobOffset" "HET_JOB_OFFSET" => or(row.component.map(|it| it.offset), "N/A");
    _ "MCSLabel" "MCSLABEL" => "(null)";
    _ "Network" "NETWORK" => "(null)";
    _ "NTPerBoard" "NTASKS_PER_BOARD" => 0;
    _ "Origin" "ORIGIN" => "NA";
    _ "OriginRaw" "ORIGIN_RAW" => "NA";
    _ "PreemptTime" "PREEMPT_TIME" => timestamp_or(row.run.as_ref().and_then(|run| Some(run.preemption?.at)), "N/A");
    _ "Profile" "PROFILE" => "NotSet";
    _ "Reboot" "REBOOT" => 0;
    _ "ResizeTime" "RESIZE_TIME" => timestamp_or(row.run.as_ref().and_then(|run| run.resized), "N/A");
    _ "SiblingsActive" "ACTIVE_SIBLINGS" => "NA";
    _ "SiblingsActiveRaw" "ACTIVE_SIBLINGS_RAW" => "NA";
    _ "SiblingsViable" "VIABLE_SIBLINGS" => "NA";
    _ "SiblingsViableRaw" "VIALBLE_SIBLINGS_RAW" => "NA";
    _ "SPerBoard" "SOCKETS_PER_BOARD" => 0;
    _ "system_comment" "SYSTEM_COMMENT" => "(null)";
    _ "tres-freq" "TRES_FREQ" => "N/A";
};
