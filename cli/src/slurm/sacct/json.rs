//! A run's object in `sacct --json`.

use std::time::Duration;

use serde_json::Value;
use skerry_model::{JobState, MemoryRequest, ResourceUsage, Timestamp, Tres, Uid};

use super::cells::{node_list, streams, with_suffix};
use super::flags::Flag;
use super::run::{Fate, Run, RunStep, Span, reason};
use super::site::Site;
use super::usage::{Figure, Measure, PUT_OUT, TAKEN_IN, reading};
use crate::slurm::display::{job as show, list, user_name};
use crate::slurm::json::value::{empty_list, minutes, or_zero, shown, unset};
use crate::slurm::json::{exit_code, moment, number, object, text};

/// Slurm numbers these from 1, and a site's own from 1001.
const BUILT_IN: [&str; 8] = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"];

fn resource(full_name: &str, count: u64, site: &Site) -> Value {
    let (kind, name) = full_name.split_once('/').unwrap_or((full_name, ""));
    let own = site.tracked.iter().map(ToString::to_string).filter(|it| !BUILT_IN.contains(&&**it));
    let ids = (1..).zip(BUILT_IN.map(String::from)).chain((1001..).zip(own));
    let id = ids.filter(|(_, known)| known == full_name).map(|(id, _)| id).next();
    object! { "type": kind, "name": name, "id": id.unwrap_or(0), "count": count }
}

fn tres(tres: &Tres, site: &Site) -> Value {
    site.tracked_of(tres).map(|(it, count)| resource(&it.to_string(), count, site)).collect()
}

fn used(run: &Run, step: &RunStep, measures: &[Measure], site: &Site) -> Value {
    let list = |figure| {
        let readings = measures.iter().filter_map(|&measure| reading(run, step, measure, figure));
        let mut objects = Vec::from_iter(readings.map(|reading| {
            let mut object = resource(reading.measure.name(), reading.amount, site);
            if let Some((node, rank)) = reading.task {
                (object["task"], object["node"]) = (rank.into(), node.into());
            }
            object
        }));
        // Tools pick from these lists by position, and Slurm's go by id.
        objects
            .sort_by_key(|object| object["id"].as_u64().filter(|&id| id > 0).unwrap_or(u64::MAX));
        objects
    };
    object! {
        "max": list(Figure::Max),
        "min": list(Figure::Min),
        "average": list(Figure::Average),
        "total": list(Figure::Total),
    }
}

/// What a job's `time` and a step's have in common.
fn times(mut own: Value, span: Span, usage: &ResourceUsage) -> Value {
    let split = |time: Duration| {
        object! { "seconds": time.as_secs(), "microseconds": time.subsec_micros() }
    };
    own["elapsed"] = span.elapsed().as_secs().into();
    own["suspended"] = span.suspended.as_secs().into();
    own["system"] = split(usage.system_cpu);
    own["total"] = split(usage.user_cpu.saturating_add(usage.system_cpu));
    own["user"] = split(usage.user_cpu);
    own
}

fn canceller(fate: Fate) -> Value {
    let user: Option<Uid> = fate.cancelled_by.filter(|_| fate.state == JobState::Cancelled);
    shown(user.map(user_name))
}

fn step(run: &Run, step: &RunStep, site: &Site) -> Value {
    let moments = object! { "end": moment(step.span.end), "start": moment(step.span.start) };
    object! {
        "time": times(moments, step.span, &step.usage.clone().unwrap_or_default()),
        "exit_code": exit_code(step.fate.exit),
        "nodes": object! {
            "count": step.nodes.len(),
            "range": step.nodes.to_string(),
            "list": step.nodes.names(),
        },
        "tasks": object! { "count": step.tasks },
        "pid": "",
        "CPU": object! {
            "requested_frequency": object! { "min": unset(), "max": unset() },
            "governor": "Unknown",
        },
        "kill_request_user": canceller(step.fate),
        "state": [step.fate.state.word()],
        "statistics": object! {
            "CPU": object! { "actual_frequency": 0 },
            "energy": object! { "consumed": unset() },
        },
        "step": object! { "id": with_suffix(run.view.job.id, Some(step)), "name": text(&step.name) },
        "task": object! { "distribution": text(&step.layout) },
        "tres": object! {
            // Slurm's word for what tasks take in, as opposed to what they write out.
            "requested": used(run, step, TAKEN_IN, site),
            "consumed": used(run, step, PUT_OUT, site),
            "allocated": tres(&step.allocated, site),
        },
    }
}

pub fn job(run: &Run, site: &Site) -> Value {
    let (view, job, spec) = (&run.view, &run.view.job, &run.view.job.spec);
    let (array, association) = (job.array.as_deref(), site.association(job));
    let seconds = |at: Option<Timestamp>| at.map_or(0, Timestamp::seconds);
    let moments = object! {
        "eligible": seconds(job.eligible),
        "end": seconds(run.span.end),
        "planned": or_zero(Some(run.time_waited().as_secs())),
        "start": seconds(run.span.start),
        "submission": job.submitted.seconds(),
        "limit": minutes(view.time_limit),
    };
    let (per_cpu, per_node) = match show::memory(view) {
        MemoryRequest::PerCpu(amount) => (Some(amount.0), None),
        MemoryRequest::PerNode(amount) => (None, Some(amount.0)),
        MemoryRequest::PerGpu(_) => (None, None),
    };
    let [stdin, stdout, stderr] = streams(job, false).map(|path| text(&path));
    let [stdin_expanded, stdout_expanded, stderr_expanded] = streams(job, true).map(|it| text(&it));
    let throttle = array.and_then(|array| array.throttle).unwrap_or(0);
    object! {
        "account": text(&spec.account),
        "comment": object! { "administrator": text(&job.admin_comment), "job": text(&site.comment(job)), "system": "" },
        "allocation_nodes": job.run.as_ref().map_or(0, |run| run.shares.len()),
        "array": object! {
            "job_id": array.map_or(0, |array| array.array_id.0),
            "limits": object! { "max": object! { "running": object! { "tasks": throttle } } },
            "task_id": number(job.task()),
            "task": shown(array.and_then(|array| array.waiting()).map(show::task_list)),
        },
        "association": object! {
            "account": text(&spec.account),
            "cluster": site.cluster.as_str(),
            "partition": shown(association.and_then(|it| it.partition.as_ref())),
            "user": job.owner.user.as_str(),
            "id": association.map_or(0, |it| it.id.0),
        },
        "block": "",
        "cluster": site.cluster.as_str(),
        "constraints": shown(spec.resources.constraint.as_ref()),
        "container": "",
        "derived_exit_code": exit_code(job.derived_exit()),
        "time": times(moments, run.span, &run.usage()),
        "exit_code": exit_code(run.fate.exit),
        "extra": text(&spec.extra),
        "failed_node": shown(job.ending.as_ref().and_then(|ending| ending.failed_node.as_ref())),
        "flags": Value::from_iter(Flag::of(job).map(Flag::json_word)),
        "group": job.owner.group.as_str(),
        "het": object! {
            "job_id": job.component.map_or(0, |component| component.leader.0),
            "job_offset": number(job.component.map(|component| component.offset)),
        },
        "job_id": job.id.0,
        "name": text(&spec.name),
        "licenses": shown(list(&spec.resources.licenses)),
        "mcs": object! { "label": "" },
        "nodes": node_list(job),
        "partition": job.partitions().join(","),
        "hold": job.hold.is_some(),
        "priority": number(Some(view.priority)),
        "qos": text(&spec.qos),
        "qosreq": "",
        "required": object! {
            "CPUs": view.requested.cpus,
            "memory_per_cpu": number(per_cpu),
            "memory_per_node": number(per_node),
        },
        "kill_request_user": canceller(run.fate),
        "restart_cnt": job.restarts,
        "reservation": object! { "id": 0, "name": spec.reservation.as_str() },
        "script": "",
        "stdin_expanded": stdin_expanded,
        "stdout_expanded": stdout_expanded,
        "stderr_expanded": stderr_expanded,
        "stdout": stdout,
        "stderr": stderr,
        "stdin": stdin,
        "state": object! { "current": [run.fate.state.word()], "reason": reason(view).word() },
        "steps": Value::from_iter(run.steps.iter().map(|it| step(run, it, site))),
        "submit_line": text(&spec.process.submit_line),
        "tres": object! {
            "allocated": tres(&run.allocated, site),
            "requested": tres(&site.requested(view), site),
        },
        "used_gres": "",
        "user": job.owner.user.as_str(),
        "wckey": object! { "wckey": text(&spec.wckey), "flags": empty_list() },
        "working_directory": text(&spec.process.work_dir),
    }
}
