//! A job's object.

use std::collections::HashMap;

use nix::sys::signal::Signal;
use serde_json::Value;
use skerry_model::{
    ClusterView, ExitStatus, Job, JobKind, JobView, MemoryRequest, NodeShare, NodeView,
};
use skerry_model::{JobState, Run, Sharing, TimeLimit, Timestamp};

use super::value::*;
use crate::slurm::display::{job as show, list, time, tres};

/// Builds jobs' objects, which tell of their nodes' sockets and cores too.
pub struct Jobs<'a> {
    cluster: &'a str,
    nodes: HashMap<&'a str, &'a NodeView>,
    now: Timestamp,
}

pub fn exit_code(exit: ExitStatus) -> Value {
    let signal = Some(exit.signal).filter(|&signal| signal != 0);
    let name = Signal::try_from(i32::from(exit.signal)).ok();
    let status = match (signal, exit.code) {
        (Some(_), _) => "SIGNALED",
        (None, 0) => "SUCCESS",
        (None, _) => "ERROR",
    };
    object! {
        "status": [status],
        "return_code": number(signal.is_none().then_some(exit.code)),
        "signal": object! {
            "id": number(signal),
            "name": shown(name.map(|name| name.as_str().trim_start_matches("SIG"))),
        },
    }
}

/// To Slurm, completing is a flag on the state that the job is heading for.
fn state(job: &Job) -> Value {
    let heading_for = job.ending.as_ref().filter(|_| job.state == JobState::Completing);
    let base =
        heading_for.map(|ending| if ending.requeue { JobState::Pending } else { ending.state });
    base.into_iter().chain([job.state]).map(JobState::word).collect()
}

fn flags(job: &Job) -> Value {
    let (spec, resources) = (&job.spec, &job.spec.resources);
    let flags = [
        (spec.kill_on_invalid_dependency == Some(true), "KILL_INVALID_DEPENDENCY"),
        (spec.kill_on_invalid_dependency == Some(false), "NO_KILL_INVALID_DEPENDENCY"),
        (resources.enforce_binding, "GRES_BINDING_ENFORCED"),
        (resources.spread, "SPREAD_JOB"),
        (resources.fewest_nodes, "PREFER_MINIMUM_NODE_COUNT"),
        (resources.tasks.is_some(), "EXACT_TASK_COUNT_REQUESTED"),
        (resources.cpus_per_task.is_some(), "EXACT_CPU_COUNT_REQUESTED"),
        (job.state.is_active(), "JOB_WAS_RUNNING"),
        (!job.dependencies.is_empty(), "DEPENDENT"),
    ];
    flags.into_iter().filter_map(|(set, flag)| set.then_some(flag)).collect()
}

impl<'a> Jobs<'a> {
    pub fn new(cluster: &'a ClusterView) -> Self {
        let nodes = cluster.nodes.iter().map(|node| (node.record.name.as_str(), node)).collect();
        Self { cluster: &cluster.name, nodes, now: time::now() }
    }

    fn sockets(&self, share: &NodeShare) -> Value {
        let Some(node) = self.nodes.get(share.node.as_str()) else { return empty_list() };
        let core = |socket: u32, index: u32| {
            let number = socket.saturating_mul(node.cores_per_socket).saturating_add(index);
            let status = if share.cores.contains(number) { "ALLOCATED" } else { "UNALLOCATED" };
            object! { "index": index, "status": [status] }
        };
        let cores =
            |socket| Value::from_iter((0..node.cores_per_socket).map(|at| core(socket, at)));
        (0..node.sockets)
            .map(|socket| object! { "index": socket, "cores": cores(socket) })
            .collect()
    }

    fn resources(&self, job: &Job, run: &Run) -> Value {
        let allocation = run.shares.iter().enumerate().map(|(index, share)| {
            object! {
                "index": index,
                "name": share.node.as_str(),
                "cpus": object! { "count": share.cpus, "used": 0 },
                "memory": object! { "used": 0, "allocated": share.memory.0 },
                "sockets": self.sockets(share),
            }
        });
        let whole = job.spec.resources.sharing == Sharing::Exclusive;
        object! {
            "select_type": ["CORE"],
            "nodes": object! {
                "count": run.shares.len(),
                "select_type": [if whole { "RESERVED" } else { "ONE_ROW" }],
                "list": run.nodes().to_string(),
                "whole": whole,
                "allocation": Value::from_iter(allocation),
            },
            "cpus": run.totals().cpus,
            "threads_per_core": number(job.spec.resources.threads_per_core),
        }
    }

    pub fn job(&self, view: &JobView) -> Value {
        let job = &*view.job;
        let (spec, resources, run) = (&job.spec, &job.spec.resources, job.run.as_deref());
        let (array, totals) = (job.array.as_deref(), show::totals(view));
        let waiting = array.filter(|array| array.task().is_none());
        let [stdin, stdout, stderr] = show::streams(job).unwrap_or_default();
        let (per_cpu, per_node) = match show::memory(view) {
            MemoryRequest::PerCpu(amount) => (Some(amount.0), None),
            MemoryRequest::PerNode(amount) | MemoryRequest::PerGpu(amount) => {
                (None, Some(amount.0))
            }
        };
        let held = run.iter().flat_map(|run| &run.shares).filter(|share| !share.released);
        let gres_detail = held.map(tres::share_gres).filter(|gres| !gres.is_empty());
        let reason = show::reason(view).to_string();
        let description = match reason == view.reason.word() {
            true => text(&view.explanation),
            false => reason.into(),
        };
        let mail_user = Some(&spec.mail_user).filter(|user| !user.is_empty());
        let shared: &[&str] = match resources.sharing {
            Sharing::Shared => &[],
            Sharing::SameUser => &["user"],
            Sharing::Exclusive => &["none"],
        };
        let fields = object! {
            "account": text(&spec.account),
            "accrue_time": moment(job.eligible),
            "allocating_node": text(&spec.process.submit_host),
            "array_job_id": or_zero(array.map(|array| array.array_id.0)),
            "array_task_id": number(job.task()),
            "array_max_tasks": or_zero(array.and_then(|array| array.throttle)),
            "array_task_string": shown(waiting.map(show::array_tasks)),
            "batch_flag": job.spec.kind == JobKind::Batch,
            "het_job_id": or_zero(job.component.map(|component| component.leader.0)),
            "het_job_id_set": shown(show::component_ids(job)),
            "het_job_offset": or_zero(job.component.map(|component| component.offset)),
            "batch_host": shown(show::batch_host(job)),
            "billable_tres": number(run.map(|_| f64::from(totals.cpus))),
            "cluster": self.cluster,
            "command": text(&spec.process.command),
            "admin_comment": text(&job.admin_comment),
            "resize_time": moment(job.run.as_ref().and_then(|run| run.resized)),
            "comment": text(&spec.comment),
            "contiguous": resources.contiguous,
            "required_switches": resources.switches.map_or(0, |limit| limit.leaves),
            "maximum_switch_wait_time": resources.switches.and_then(|it| it.wait).map_or(0, |it| it.as_secs()),
            "cores_per_socket": number(resources.cores_per_socket),
            "cpus": number(Some(totals.cpus)),
            "cpus_per_task": number(resources.cpus_per_task.or(Some(1))),
            "cpus_per_tres": shown(tres::cpus_per_tres(resources)),
            "current_working_directory": text(&spec.process.work_dir),
            "dependency": job.dependencies.to_string(),
            "derived_exit_code": exit_code(job.derived_exit()),
            "eligible_time": moment(show::eligible_time(job)),
            "end_time": moment(show::end_time(view, self.now)),
            "excluded_nodes": resources.excluded_nodes.to_string(),
            "exit_code": exit_code(job.exit()),
            "features": shown(resources.constraint.as_ref()),
            "flags": flags(job),
            "gres_detail": Value::from_iter(gres_detail),
            "group_id": job.owner.gid.0,
            "group_name": job.owner.group.as_str(),
            "hold": job.hold.is_some(),
            "job_id": job.id.0,
            "job_resources": run.map(|run| self.resources(job, run)),
            "job_state": state(job),
            "last_sched_evaluation": moment(Some(show::last_evaluated(job, self.now))),
            "licenses": shown(list(&resources.licenses)),
            "mail_type": Value::from_iter(spec.mail_events.iter().map(|event| event.word())),
            "mail_user": mail_user.map_or_else(|| job.owner.user.as_str().into(), text),
            "max_nodes": or_zero(run.is_none().then(|| show::max_nodes(view))),
            "memory_per_cpu": number(per_cpu),
            "memory_per_node": number(per_node),
            "memory_per_tres": shown(tres::memory_per_tres(resources)),
            "minimum_cpus_per_node": number(Some(show::min_cpus_per_node(job))),
            "minimum_tmp_disk_per_node": or_zero(resources.tmp_disk.map(|size| size.0)),
            "name": text(&spec.name),
            "nice": spec.nice,
            "node_count": number(Some(totals.nodes)),
            "nodes": shown(run.map(Run::nodes)),
            "partition": job.partitions().join(","),
            "prefer": shown(resources.prefer.as_ref()),
            "priority": number(Some(view.priority)),
            "qos": text(&spec.qos),
            "requeue": spec.requeue.unwrap_or_default(),
            "required_nodes": resources.required_nodes.to_string(),
            "restart_cnt": job.restarts,
            "resv_name": spec.reservation.as_str(),
            "preempt_time": moment(run.and_then(|run| Some(run.preemption?.at))),
            "preemptable_time": moment(view.preemptable_from),
            "scheduled_nodes": view.planned_nodes.to_string(),
            "shared": shared,
            "sockets_per_node": number(resources.sockets_per_node),
            "standard_error": text(&stderr),
            "standard_input": text(&stdin),
            "standard_output": text(&stdout),
            "start_time": moment(show::start_time(view, self.now)),
            "state_description": description,
            "state_reason": view.reason.word().split(',').next(),
            "submit_time": moment(Some(job.submitted)),
            "suspend_time": moment(run.and_then(|run| run.suspension_changed)),
            "pre_sus_time": or_zero(run.and_then(|run| {
                Some(show::run_time(job, run.suspension_changed?).as_secs())
            })),
            "tasks": number(Some(totals.tasks)),
            "tasks_per_core": or_infinite(resources.tasks_per_core),
            "tasks_per_node": or_zero(resources.tasks_per_node),
            "tasks_per_socket": or_infinite(resources.tasks_per_socket),
            "tasks_per_tres": or_zero(resources.tasks_per_gpu),
            "threads_per_core": number(resources.threads_per_core),
            "deadline": moment(spec.deadline),
            "time_limit": minutes(view.time_limit),
            "time_minimum": minutes(spec.time_min.unwrap_or(TimeLimit::Minutes(0))),
            "tres_alloc_str": shown(tres::allocated(job)),
            "tres_bind": shown(tres::job_bind(spec)),
            "batch_features": shown(spec.script_features.as_ref()),
            "extra": text(&spec.extra),
            "tres_per_job": shown(tres::per_job(resources)),
            "tres_per_node": shown(tres::per_node(resources)),
            "tres_per_socket": shown(tres::per_socket(resources)),
            "tres_per_task": shown(tres::per_task(resources)),
            "tres_req_str": show::requested_tres(view).to_string(),
            "user_id": job.owner.uid.0,
            "user_name": job.owner.user.as_str(),
            "wckey": text(&spec.wckey),
        };
        with_constants(fields, unused_fields())
    }
}

fn unused_fields() -> [(Value, &'static str); 9] {
    let texts = "burst_buffer burst_buffer_state cluster_features
        container container_id cron failed_node federation_origin federation_siblings_active
        federation_siblings_viable mcs_label network selinux_context
        system_comment tres_freq";
    let wrapped_zeros = "delay_boot max_cpus
        tasks_per_board";
    let zeros = "association_id core_spec sockets_per_board";
    [
        ("".into(), texts),
        (number(Some(0)), wrapped_zeros),
        (0.into(), zeros),
        (unset(), "cpu_frequency_governor cpu_frequency_maximum cpu_frequency_minimum"),
        (empty_list(), "job_size_str priority_by_partition"),
        (object! { "flags": empty_list() }, "power"),
        (["NOT_SET"].into(), "profile"),
        (false.into(), "reboot"),
        (32_766.into(), "thread_spec"),
    ]
}
