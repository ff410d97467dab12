//! The record of a job.

use std::fmt::Display;

use skerry_model::{Hostlist, Job, JobKind, JobState, JobView, MailEvent, MemoryRequest};
use skerry_model::{SwitchLimit, Text, Timestamp};

use super::record::Record;
use super::shares;
use crate::slurm::display::time::{clock, limit_clock, timestamp, timestamp_or};
use crate::slurm::display::tres;
use crate::slurm::display::{escaped, job as shown, list, or, or_null};
use crate::slurm::scontrol::session::Switches;

pub fn record(view: &JobView, now: Timestamp, switches: Switches) -> Record {
    let mut record = Record::new(switches.one_line);
    identity(&mut record, view);
    if switches.details {
        record.line().field("DerivedExitCode", view.job.derived_exit());
    }
    times(&mut record, view, now);
    placement(&mut record, view);
    if let Some(run) = view.job.run.as_ref().filter(|_| switches.details) {
        shares::describe(&mut record, &run.shares);
    }
    requirements(&mut record, view);
    files(&mut record, &view.job);
    extras(&mut record, view);
    record.line().gap();
    record
}

pub fn given(text: &Text) -> Option<&Text> {
    Some(text).filter(|text| !text.is_empty())
}

fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    Some(value).filter(|value| *value != T::default())
}

fn named(nodes: &Hostlist) -> Option<&Hostlist> {
    Some(nodes).filter(|nodes| !nodes.is_empty())
}

fn identity(record: &mut Record, view: &JobView) {
    let (job, spec, owner) = (&view.job, &view.job.spec, &view.job.owner);
    let array = job.array.as_deref();
    let dependencies = Some(&job.dependencies).filter(|all| !all.is_empty());
    let (user, group) = (escaped(&owner.user), escaped(&owner.group));
    record
        .field("JobId", job.id)
        .optional("ArrayJobId", array.map(|array| array.array_id))
        .optional("ArrayTaskId", array.map(shown::array_tasks))
        .optional("ArrayTaskThrottle", array.and_then(|array| array.throttle))
        .optional("HetJobId", job.component.map(|component| component.leader))
        .optional("HetJobOffset", job.component.map(|component| component.offset))
        .field("JobName", &spec.name);
    if let Some(ids) = shown::component_ids(job) {
        record.line().field("HetJobIdSet", ids);
    }
    record
        .line()
        .field("UserId", format_args!("{user}({})", owner.uid))
        .field("GroupId", format_args!("{group}({})", owner.gid))
        .field("MCS_label", "N/A");
    record
        .line()
        .field("Priority", view.priority)
        .field("Nice", spec.nice)
        .field("Account", or_null(&spec.account))
        .field("QOS", or_null(&spec.qos));
    record
        .line()
        .field("JobState", job.state)
        .field("Reason", shown::reason(view).to_string().replace(' ', "_"))
        .field("Dependency", or(dependencies, "(null)"));
    record
        .line()
        .field("Requeue", u8::from(spec.requeue.unwrap_or(true)))
        .field("Restarts", job.restarts)
        .field("BatchFlag", u8::from(spec.kind == JobKind::Batch))
        .field("Reboot", 0)
        .field("ExitCode", job.exit());
}

fn times(record: &mut Record, view: &JobView, now: Timestamp) {
    let job = &view.job;
    let eligible = shown::eligible_time(job);
    let start = shown::start_time(view, now);
    let suspension = job.run.as_ref().and_then(|run| run.suspension_changed);
    let before_suspension = suspension.map_or(0, |at| job.elapsed(at).as_secs());
    record
        .line()
        .field("RunTime", clock(shown::run_time(job, now)))
        .field("TimeLimit", limit_clock(view.time_limit))
        .field("TimeMin", or(job.spec.time_min.map(limit_clock), "N/A"));
    record
        .line()
        .field("SubmitTime", timestamp(job.submitted))
        .field("EligibleTime", timestamp_or(eligible, "Unknown"));
    record.line().field("AccrueTime", timestamp_or(job.eligible.and(eligible), "Unknown"));
    record
        .line()
        .optional("ResizeTime", job.run.as_ref().and_then(|run| run.resized).map(timestamp));
    record
        .line()
        .field("StartTime", timestamp_or(start, "Unknown"))
        .field("EndTime", timestamp_or(shown::end_time(view, now), "Unknown"))
        .field("Deadline", timestamp_or(job.spec.deadline, "N/A"));
    if let Some(start) = start.filter(|_| job.state != JobState::Pending) {
        let preempted = job.run.as_ref().and_then(|run| Some(run.preemption?.at));
        record
            .line()
            .field("PreemptEligibleTime", timestamp(view.preemptable_from.unwrap_or(start)))
            .field("PreemptTime", timestamp_or(preempted, "None"));
    }
    // The scheduler keeps no record of its passes, only of the one that started the job.
    let evaluated = job.run.as_ref().map_or(job.submitted, |run| run.started);
    record
        .line()
        .field("SuspendTime", timestamp_or(suspension, "None"))
        .field("SecsPreSuspend", before_suspension)
        .field("LastSchedEval", timestamp(evaluated))
        .field("Scheduler", "Main");
}

/// A waiting job shows a range, unless its count only follows from the shape of its tasks.
fn node_count(view: &JobView) -> String {
    let (least, resources) = (shown::totals(view).nodes, &view.job.spec.resources);
    let is_implied = resources.tasks_per_node.or(resources.tasks_per_gpu).is_some()
        || resources.cpus_per_task > Some(1);
    match resources.nodes {
        _ if view.job.state != JobState::Pending => least.to_string(),
        Some(_) if !resources.node_counts.is_empty() => resources.node_counts.to_string(),
        Some(range) => format!("{least}-{}", range.max.max(least)),
        None if is_implied => least.to_string(),
        None => format!("{least}-{least}"),
    }
}

fn placement(record: &mut Record, view: &JobView) {
    let (job, process, asked) = (&view.job, &view.job.spec.process, &view.job.spec.resources);
    let totals = shown::totals(view);
    let submitter = format_args!("{}:{}", process.submit_host, process.submit_session);
    let any = |count: Option<u32>| or(count, "*");
    record
        .line()
        .field("Partition", or(list(job.partitions()), "(null)"))
        .field("AllocNode:Sid", submitter);
    record
        .line()
        .field("ReqNodeList", or(named(&asked.required_nodes), "(null)"))
        .field("ExcNodeList", or(named(&asked.excluded_nodes), "(null)"));
    record
        .line()
        .field("NodeList", or(job.run.as_ref().map(|run| run.nodes()), ""))
        .optional("SchedNodeList", named(&view.planned_nodes));
    let features = job.spec.script_features.as_ref().map(|it| Text::from(it.to_string()));
    record.line().optional("BatchFeatures", features).optional("BatchHost", shown::batch_host(job));
    let (cores, threads) = (any(asked.cores_per_socket), any(asked.threads_per_core));
    record
        .line()
        .field("NumNodes", node_count(view))
        .field("NumCPUs", totals.cpus)
        .field("NumTasks", totals.tasks)
        .field("CPUs/Task", asked.cpus_per_task.unwrap_or(1))
        .field("ReqB:S:C:T", format_args!("0:0:{cores}:{threads}"));
    record.line().field("ReqTRES", shown::requested_tres(view));
    record.line().field("AllocTRES", or(tres::allocated(job), "(null)"));
    let per_node = asked.tasks_per_node.unwrap_or(0);
    let (per_socket, per_core) = (any(asked.tasks_per_socket), any(asked.tasks_per_core));
    record
        .line()
        .field("Socks/Node", any(asked.sockets_per_node))
        .field("NtasksPerN:B:S:C", format_args!("{per_node}:0:{per_socket}:{per_core}"))
        .field("CoreSpec", "*");
}

fn requirements(record: &mut Record, view: &JobView) {
    let (job, asked) = (&view.job, &view.job.spec.resources);
    let (memory_key, memory) = match shown::memory(view) {
        MemoryRequest::PerNode(amount) => ("MinMemoryNode", amount),
        MemoryRequest::PerCpu(amount) => ("MinMemoryCPU", amount),
        MemoryRequest::PerGpu(amount) => ("MinMemoryTRES", amount),
    };
    let [features, prefer] = [&asked.constraint, &asked.prefer]
        .map(|it| it.as_ref().map(|it| Text::from(it.to_string())));
    record
        .line()
        .field("MinCPUsNode", shown::min_cpus_per_node(job))
        .field(memory_key, memory)
        .field("MinTmpDiskNode", asked.tmp_disk.unwrap_or_default());
    record.line().field("Features", or(features, "(null)")).field("DelayBoot", "00:00:00");
    record.line().optional("Reservation", Some(&job.spec.reservation).filter(|it| !it.is_empty()));
    record.line().optional("Prefer", prefer);
    record
        .line()
        .field("OverSubscribe", shown::over_subscribe(job))
        .field("Contiguous", u8::from(asked.contiguous))
        .field("Licenses", or(list(&asked.licenses), "(null)"))
        .field("Network", "(null)");
}

fn files(record: &mut Record, job: &Job) {
    record.line().field("Command", or_null(&job.spec.process.command));
    record.line().field("WorkDir", &job.spec.process.work_dir);
    if let Some(comment) = given(&job.admin_comment) {
        record.line().field("AdminComment", comment).gap();
    }
    if let Some(comment) = given(&job.spec.comment) {
        record.line().field("Comment", comment).gap();
    }
    if let Some(extra) = given(&job.spec.extra) {
        record.line().field("Extra", extra).gap();
    }
    if let Some([stdin, stdout, stderr]) = shown::streams(job) {
        record.line().field("StdErr", stderr);
        record.line().field("StdIn", stdin);
        record.line().field("StdOut", stdout);
    }
}

/// `--mail-type=ALL` includes STAGE_OUT, which never occurs here and so is not stored.
fn mail_types(events: &[MailEvent]) -> Option<impl Display> {
    let all = "INVALID_DEPEND,BEGIN,END,FAIL,REQUEUE";
    Some(list(events)?.to_string().replace(all, &format!("{all},STAGE_OUT")))
}

/// The lines that only some jobs have.
fn extras(record: &mut Record, view: &JobView) {
    let (job, spec, asked) = (&view.job, &view.job.spec, &view.job.spec.resources);
    if let Some(SwitchLimit { leaves, wait }) = asked.switches {
        record
            .line()
            .field("Switches", format_args!("{leaves}@{}", clock(wait.unwrap_or_default())));
    }
    record.line().optional("SegmentSize", asked.segment);
    record
        .line()
        .optional("GPUMemory", asked.gpu_memory)
        .optional("GPUModels", unless_default(asked.gpu_models))
        .optional("GPUTopology", unless_default(asked.gpu_topology));
    let flags = [
        (asked.enforce_binding, "GresEnforceBind=Yes"),
        (spec.kill_on_invalid_dependency == Some(true), "KillOInInvalidDependent=Yes"),
        (spec.kill_on_invalid_dependency == Some(false), "KillOInInvalidDependent=No"),
        (asked.spread, "SpreadJob=Yes"),
    ];
    if let Some(flags) = list(flags.iter().filter_map(|(set, flag)| set.then_some(flag))) {
        record.line().word(flags);
    }
    record.line().optional("CpusPerTres", tres::cpus_per_tres(asked));
    record.line().optional("MemPerTres", tres::memory_per_tres(asked));
    record.line().optional("TresBind", tres::job_bind(spec));
    record.line().optional("TresPerJob", tres::per_job(asked));
    record.line().optional("TresPerNode", tres::per_node(asked));
    record.line().optional("TresPerSocket", tres::per_socket(asked));
    record.line().optional("TresPerTask", tres::per_task(asked));
    if let Some(types) = mail_types(&spec.mail_events) {
        let owner = Text::from(job.owner.user.as_str());
        let user = given(&spec.mail_user).unwrap_or(&owner);
        record.line().field("MailUser", user).field("MailType", types);
    }
    record.line().optional("NtasksPerTRES", asked.tasks_per_gpu);
    let of_ending = job.ending.as_ref().and_then(|ending| given(&ending.explanation));
    record.line().optional("Explanation", given(&view.explanation).or(of_ending));
}
