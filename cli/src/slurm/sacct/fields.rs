//! sacct's fields. One that is not measured or kept is empty, never a made-up zero.

use std::fmt::Display;
use std::time::Duration;

use skerry_model::{Resource, Timestamp};

use super::cells::{Row, amount, cpu_time, megabytes, node, node_list, rank, with_suffix};
use super::flags::Flag;
use super::options::fatal;
use super::run::{RunStep, reason};
use super::site::Needs;
use super::usage::{Figure, Measure, PUT_OUT, TAKEN_IN};
use crate::slurm::display::time::{clock, limit_clock, timestamp_or};
use crate::slurm::display::{job as show, list, or};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::fields::{Column, Field, field, uncut};
use crate::slurm::table::comma_list;

/// Which lines a field is filled in on, and with what.
pub enum Content {
    Any(fn(&Row<'_>) -> String),
    OfJob(fn(&Row<'_>) -> String),
    OfStep(fn(&Row<'_>, &RunStep) -> String),
    Blank,
}

fn shown(value: Option<impl Display>) -> String {
    or(value, "").to_string()
}

fn moment(at: Option<Timestamp>) -> String {
    timestamp_or(at, "Unknown").to_string()
}

/// In the order in which abbreviations are tried.
#[rustfmt::skip]
pub const FIELDS: &[Field<Content>] = {
    use {Content::*, Figure::*, Measure::*};
    &[
        field("Account", 10, Any(|r| r.text(&r.job.spec.account))),
        field("AdminComment", 15, OfJob(|r| r.text(&r.job.admin_comment))),
        uncut("AllocCPUS", 10, Any(|r| r.cpus().to_string())),
        field("AllocNodes", 10, Any(|r| r.allocated().amount(&Resource::Node).to_string())),
        field("AllocTRES", 10, Any(|r| r.tres(r.allocated()))),
        field("AssocID", 7, Any(|r| shown(r.report.site.association(r.job).map(|it| it.id.0)))),
        field("AveCPU", 10, OfStep(|r, step| r.used(step, Cpu, Average, amount))),
        field("AveCPUFreq", 10, Blank),
        field("AveDiskRead", 14, OfStep(|r, step| r.used(step, Read, Average, megabytes))),
        field("AveDiskWrite", 14, OfStep(|r, step| r.used(step, Written, Average, megabytes))),
        field("AvePages", 10, OfStep(|r, step| r.used(step, Faults, Average, amount))),
        field("AveRSS", 10, OfStep(|r, step| r.used(step, Memory, Average, amount))),
        field("AveVMSize", 10, OfStep(|r, step| r.used(step, Mapped, Average, amount))),
        field("BlockID", 16, Blank),
        field("Cluster", 10, Any(|r| r.report.site.cluster.clone())),
        field("Comment", 14, OfJob(|r| r.text(&r.report.site.comment(r.job)))),
        field("Constraints", 19, OfJob(|r| shown(r.job.spec.resources.constraint.as_ref()))),
        field("ConsumedEnergy", 14, Blank),
        field("ConsumedEnergyRaw", 17, Blank),
        field("Container", 19, Blank),
        uncut("CPUTime", 10, Any(|r| clock(Duration::from_secs(r.cpu_seconds_held())).to_string())),
        uncut("CPUTimeRAW", 10, Any(|r| r.cpu_seconds_held().to_string())),
        field("DBIndex", -21, Any(|r| r.index().to_string())),
        field("DerivedExitCode", 15, OfJob(|r| r.job.derived_exit().to_string())),
        uncut("Elapsed", 10, Any(|r| clock(r.span().elapsed()).to_string())),
        uncut("ElapsedRaw", 10, Any(|r| r.span().elapsed().as_secs().to_string())),
        field("Eligible", 19, Any(|r| moment(r.step.map(|step| step.started).or(r.job.eligible)))),
        field("End", 19, Any(|r| moment(r.span().end))),
        field("ExitCode", 8, Any(|r| r.exit())),
        field("Extra", 14, OfJob(|r| r.text(&r.job.spec.extra))),
        field("FailedNode", 8, OfJob(|r| shown(r.job.ending.as_ref().and_then(|it| it.failed_node.as_ref())))),
        field("Flags", 19, OfJob(|r| shown(list(Vec::from_iter(Flag::of(r.job).map(Flag::word)))))),
        uncut("GID", 6, OfJob(|r| r.job.owner.gid.to_string())),
        field("Group", 9, OfJob(|r| r.job.owner.group.clone())),
        field("JobID", -12, Any(|r| r.id())),
        field("JobIDRaw", -12, Any(|r| with_suffix(r.job.id, r.step))),
        field("JobName", 10, Any(|r| r.text(r.step.map_or(&r.job.spec.name, |step| &step.name)))),
        field("Layout", 9, OfStep(|_, step| step.layout.to_string())),
        field("Licenses", 10, OfJob(|r| shown(list(&r.job.spec.resources.licenses)))),
        field("MaxDiskRead", 12, OfStep(|r, step| r.used(step, Read, Max, megabytes))),
        field("MaxDiskReadNode", 15, OfStep(|r, step| r.used(step, Read, Max, node))),
        field("MaxDiskReadTask", 15, OfStep(|r, step| r.used(step, Read, Max, rank))),
        field("MaxDiskWrite", 12, OfStep(|r, step| r.used(step, Written, Max, megabytes))),
        field("MaxDiskWriteNode", 16, OfStep(|r, step| r.used(step, Written, Max, node))),
        field("MaxDiskWriteTask", 16, OfStep(|r, step| r.used(step, Written, Max, rank))),
        field("MaxPages", 8, OfStep(|r, step| r.used(step, Faults, Max, amount))),
        field("MaxPagesNode", 12, OfStep(|r, step| r.used(step, Faults, Max, node))),
        field("MaxPagesTask", 14, OfStep(|r, step| r.used(step, Faults, Max, rank))),
        field("MaxRSS", 10, OfStep(|r, step| r.used(step, Memory, Max, amount))),
        field("MaxRSSNode", 10, OfStep(|r, step| r.used(step, Memory, Max, node))),
        field("MaxRSSTask", 10, OfStep(|r, step| r.used(step, Memory, Max, rank))),
        field("MaxVMSize", 10, OfStep(|r, step| r.used(step, Mapped, Max, amount))),
        field("MaxVMSizeNode", 14, OfStep(|r, step| r.used(step, Mapped, Max, node))),
        field("MaxVMSizeTask", 14, OfStep(|r, step| r.used(step, Mapped, Max, rank))),
        field("McsLabel", 12, Blank),
        field("MinCPU", 10, OfStep(|r, step| r.used(step, Cpu, Min, amount))),
        field("MinCPUNode", 10, OfStep(|r, step| r.used(step, Cpu, Min, node))),
        field("MinCPUTask", 10, OfStep(|r, step| r.used(step, Cpu, Min, rank))),
        uncut("NCPUS", 10, Any(|r| r.cpus().to_string())),
        field("NNodes", 8, Any(|r| r.requested(&Resource::Node, show::totals(&r.run.view).nodes))),
        field("NodeList", 15, Any(|r| r.step.map_or_else(|| node_list(r.job), |step| step.nodes.to_string()))),
        uncut("NTasks", 8, OfStep(|_, step| step.tasks.to_string())),
        field("Partition", 10, OfJob(|r| r.job.partitions().join(","))),
        uncut("Planned", 10, OfJob(|r| clock(r.run.time_waited()).to_string())),
        uncut("PlannedCPU", 10, OfJob(|r| clock(Duration::from_secs(r.cpu_seconds_waited())).to_string())),
        uncut("PlannedCPURAW", 13, OfJob(|r| r.cpu_seconds_waited().to_string())),
        uncut("Priority", 10, OfJob(|r| r.run.view.priority.to_string())),
        field("QOS", 10, OfJob(|r| r.text(&r.job.spec.qos))),
        field("QOSRAW", 6, OfJob(|r| shown(r.report.site.qos_id(r.job)))),
        field("QOSREQ", 10, Blank),
        field("Reason", 22, OfJob(|r| reason(&r.run.view).word().into())),
        field("ReqCPUFreq", 10, Any(|r| r.frequency())),
        field("ReqCPUFreqGov", 13, Any(|r| r.frequency())),
        field("ReqCPUFreqMax", 13, Any(|r| r.frequency())),
        field("ReqCPUFreqMin", 13, Any(|r| r.frequency())),
        uncut("ReqCPUS", 8, Any(|r| r.requested(&Resource::Cpu, r.run.view.requested.cpus))),
        field("ReqMem", 10, OfJob(|r| r.report.units.megabytes(r.run.view.requested.memory.0))),
        field("ReqNodes", 8, Any(|r| r.requested(&Resource::Node, r.run.view.requested.nodes))),
        field("ReqTRES", 10, OfJob(|r| r.tres(&r.report.site.requested(&r.run.view)))),
        field("Reservation", 20, OfJob(|r| r.job.spec.reservation.clone())),
        field("ReservationId", 8, Blank),
        field("Restarts", 8, OfJob(|r| r.job.restarts.to_string())),
        field("SLUID", 14, Any(|r| r.unique_id())),
        field("Start", 19, Any(|r| r.start())),
        field("State", 10, Any(|r| r.state())),
        field("StdErr", 20, OfJob(|r| r.stream(2))),
        field("StdIn", 20, OfJob(|r| r.stream(0))),
        field("StdOut", 20, OfJob(|r| r.stream(1))),
        field("Submit", 19, Any(|r| moment(Some(r.step.map_or(r.job.submitted, |step| step.started))))),
        field("SubmitLine", 20, Any(|r| r.text(r.step.map_or(&r.job.spec.process.submit_line, |step| &step.command)))),
        uncut("Suspended", 10, Any(|r| clock(r.span().suspended).to_string())),
        field("SystemComment", 15, Blank),
        field("SystemCPU", 10, Any(|r| cpu_time(r.usage().system_cpu))),
        field("Timelimit", 10, OfJob(|r| limit_clock(r.run.view.time_limit).to_string())),
        field("TimelimitRaw", 10, OfJob(|r| or(r.run.view.time_limit.duration().map(|it| it.as_secs() / 60), "UNLIMITED").to_string())),
        field("TotalCPU", 10, Any(|r| cpu_time(r.usage().user_cpu.saturating_add(r.usage().system_cpu)))),
        field("TRESUsageInAve", 14, OfStep(|r, step| r.all_used(step, TAKEN_IN, Average, amount))),
        field("TRESUsageInMax", 14, OfStep(|r, step| r.all_used(step, TAKEN_IN, Max, amount))),
        field("TRESUsageInMaxNode", 18, OfStep(|r, step| r.all_used(step, TAKEN_IN, Max, node))),
        field("TRESUsageInMaxTask", 18, OfStep(|r, step| r.all_used(step, TAKEN_IN, Max, rank))),
        field("TRESUsageInMin", 14, OfStep(|r, step| r.all_used(step, TAKEN_IN, Min, amount))),
        field("TRESUsageInMinNode", 18, OfStep(|r, step| r.all_used(step, TAKEN_IN, Min, node))),
        field("TRESUsageInMinTask", 18, OfStep(|r, step| r.all_used(step, TAKEN_IN, Min, rank))),
        field("TRESUsageInTot", 14, OfStep(|r, step| r.all_used(step, TAKEN_IN, Total, amount))),
        field("TRESUsageOutAve", 15, OfStep(|r, step| r.all_used(step, PUT_OUT, Average, amount))),
        field("TRESUsageOutMax", 15, OfStep(|r, step| r.all_used(step, PUT_OUT, Max, amount))),
        field("TRESUsageOutMaxNode", 19, OfStep(|r, step| r.all_used(step, PUT_OUT, Max, node))),
        field("TRESUsageOutMaxTask", 19, OfStep(|r, step| r.all_used(step, PUT_OUT, Max, rank))),
        field("TRESUsageOutMin", 15, OfStep(|r, step| r.all_used(step, PUT_OUT, Min, amount))),
        field("TRESUsageOutMinNode", 19, OfStep(|r, step| r.all_used(step, PUT_OUT, Min, node))),
        field("TRESUsageOutMinTask", 19, OfStep(|r, step| r.all_used(step, PUT_OUT, Min, rank))),
        field("TRESUsageOutTot", 15, OfStep(|r, step| r.all_used(step, PUT_OUT, Total, amount))),
        uncut("UID", 6, OfJob(|r| r.job.owner.uid.to_string())),
        field("User", 9, OfJob(|r| r.job.owner.user.clone())),
        field("UserCPU", 10, Any(|r| cpu_time(r.usage().user_cpu))),
        field("WCKey", 10, OfJob(|r| r.text(&r.job.spec.wckey))),
        field("WCKeyID", 10, Blank),
        field("WorkDir", 20, OfJob(|r| r.text(&r.job.spec.process.work_dir))),
        field("GPUMem", 10, OfJob(|r| shown(r.run.gpu_use().peak_memory.map(|it| r.report.units.megabytes(it.0))))),
        field("GPUUtil", 7, OfJob(|r| shown(r.run.gpu_use().busy_percent()))),
    ]
};

/// So many at the end are not Slurm's, and `ALL` leaves them out.
const OWN_FIELDS: usize = 2;

pub const USUAL: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
pub const BRIEF: &str = "JobID,State,ExitCode";
pub const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,\
    AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,\
    MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,\
    ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,\
    MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,\
    AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,\
    TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,\
    TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot";

pub fn needs(columns: &[Column<Content>]) -> Needs {
    let has = |name| columns.iter().any(|column| column.field.name == name);
    Needs { accounts: has("AssocID") || has("QOSRAW"), partitions: has("ReqTRES") }
}

fn unknown(item: &str) -> Failure {
    let name = item.split('%').next().unwrap_or_default();
    let former = [("AllocGRES", "AllocTRES"), ("ReqGRES", "ReqTRES")];
    match former.into_iter().find(|(old, _)| old.eq_ignore_ascii_case(name)) {
        Some((old, new)) => fatal(format!("{old} has been removed, please use {new}")),
        None => Failure::error(format!("Invalid field requested: \"{item}\""))
            .because("`sacct --helpformat` lists the fields")
            .suggesting(name, FIELDS.iter().map(|it| it.name)),
    }
}

/// `ALL` stands for every field, and `ALL%20` gives them all that width.
pub fn columns(format: &str) -> Outcome<Vec<Column<Content>>> {
    let mut columns = Vec::new();
    for item in comma_list(format) {
        let read = |text: &str| Column::read(FIELDS, text).ok_or_else(|| unknown(item));
        let (name, width) = item.split_at(item.find('%').unwrap_or(item.len()));
        if name.eq_ignore_ascii_case("all") {
            for field in &FIELDS[..FIELDS.len() - OWN_FIELDS] {
                columns.push(read(&format!("{}{width}", field.name))?);
            }
        } else {
            columns.push(read(item)?);
        }
    }
    Ok(columns)
}
