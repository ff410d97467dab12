//! What Slurm shows of a job that is not simply a field of its record.

use std::ffi::CStr;
use std::fmt::{self, Display};
use std::time::Duration;

use skerry_model::{
    ArrayMember, ArrayTasks, Job, JobKind, JobView, Megabytes, MemoryRequest, Reason, Text,
};
use skerry_model::{Sharing, TaskSet, Timestamp, Totals};

/// The distance between the tasks of a set that is long, sparse and even enough for Slurm to
/// print it with a step.
fn even_step(tasks: &TaskSet) -> Option<u32> {
    let mut indices = tasks.iter();
    let (first, second) = (indices.next()?, indices.next()?);
    let step = second - first;
    let is_even = || tasks.iter().zip(tasks.iter().skip(1)).all(|(a, b)| b - a == step);
    (step > 1 && tasks.len() > 5 && tasks.last()? - first > 10 && is_even()).then_some(step)
}

/// `0,5,10`, `1-20` or `1-59:2`.
pub fn task_list(tasks: &TaskSet) -> impl Display {
    fmt::from_fn(move |f| match (tasks.first(), tasks.last(), even_step(tasks)) {
        (Some(first), Some(last), Some(step)) => write!(f, "{first}-{last}:{step}"),
        _ => tasks.fmt(f),
    })
}

/// A task's index, or the waiting tasks with their throttle: `3`, `1-20%2` or `1-59:2`.
pub fn array_tasks(array: &ArrayMember) -> impl Display {
    fmt::from_fn(move |f| {
        let tasks = match &array.tasks {
            ArrayTasks::Single(index) => return index.fmt(f),
            ArrayTasks::Waiting(tasks) => tasks,
        };
        task_list(tasks).fmt(f)?;
        array.throttle.iter().try_for_each(|most| write!(f, "%{most}"))
    })
}

/// `7-9`: the ids of a heterogeneous job's components.
pub fn component_ids(job: &Job) -> Option<String> {
    job.component.and(job.component_ids().last()).map(|last| format!("{}-{last}", job.leader()))
}

/// `7`, `7+1`, `4_3` or `4_[1-20%2]`.
pub fn id(job: &Job) -> impl Display {
    fmt::from_fn(move |f| match job.array.as_deref() {
        None => match job.component {
            Some(component) => write!(f, "{}+{}", component.leader, component.offset),
            None => job.id.fmt(f),
        },
        Some(array) => match array.task() {
            Some(index) => write!(f, "{}_{index}", array.array_id),
            None => write!(f, "{}_[{}]", array.array_id, array_tasks(array)),
        },
    })
}

pub fn describe_signal(number: u8) -> String {
    // SAFETY: strsignal gives null or a C string that lasts until this thread's next call.
    let words = unsafe {
        let text = libc::strsignal(number.into());
        (!text.is_null()).then(|| CStr::from_ptr(text))
    };
    words.unwrap_or_default().to_string_lossy().into()
}

/// One word, but for `ReqNodeNotAvail, UnavailableNodes:n4` and `RaisedSignal:9(Killed)`.
/// A QOS that the partition does not admit has a sentence. scontrol puts `_` for the spaces.
pub fn reason(view: &JobView) -> impl Display {
    fmt::from_fn(move |f| {
        if view.reason == Reason::QosNotAllowed && !view.explanation.is_empty() {
            return view.explanation.fmt(f);
        }
        f.write_str(view.reason.word())?;
        if view.reason == Reason::ReqNodeNotAvail && !view.unavailable_nodes.is_empty() {
            write!(f, ", UnavailableNodes:{}", view.unavailable_nodes)?;
        }
        if let (Reason::RaisedSignal, signal @ 1..) = (view.reason, view.job.exit().signal) {
            write!(f, ":{signal}({})", describe_signal(signal))?;
        }
        Ok(())
    })
}

/// What the job was given or, until then, the least that it needs.
pub fn totals(view: &JobView) -> Totals {
    view.job.run.as_ref().map_or(view.requested, |run| run.totals())
}

/// The least that it needs, as `ReqTRES` has it.
pub fn requested_tres(view: &JobView) -> skerry_model::Tres {
    skerry_model::Tres::from(view.requested).billed_at(view.requested_billing)
}

/// The one that the job would be charged to today.
pub fn association<'a>(
    job: &Job,
    accounts: &'a skerry_model::Accounts,
) -> Option<&'a skerry_model::Association> {
    let account = str::from_utf8(job.spec.account.as_bytes()).ok()?;
    let partition = job.partitions().first().map_or("", String::as_str);
    accounts.association_for(&job.owner.user, account, partition).map(AsRef::as_ref)
}

/// The node that runs the script.
pub fn batch_host(job: &Job) -> Option<&str> {
    Some(&job.run.as_ref()?.script_share()?.node)
}

/// The paths of standard input, output and error, which only a batch job has.
pub fn streams(job: &Job) -> Option<[Text; 3]> {
    (job.spec.kind == JobKind::Batch).then(|| job.stream_paths())
}

/// When it started or is expected to. For a job that ended unstarted, Slurm gives the end.
pub fn start_time(view: &JobView, now: Timestamp) -> Option<Timestamp> {
    let job = &view.job;
    let known = job.run.as_ref().map(|run| run.started).or(job.ending.as_ref().map(|end| end.at));
    let begin = job.spec.begin.filter(|&begin| begin > now);
    known.or(view.expected_start.map(|start| start.max(now)).max(begin))
}

/// When it ended, or will at the latest.
pub fn end_time(view: &JobView, now: Timestamp) -> Option<Timestamp> {
    let latest = || {
        let suspended = view.job.run.as_ref().map_or(Duration::ZERO, |run| run.time_suspended);
        Some(start_time(view, now)?.plus(suspended).plus(view.time_limit.duration()?))
    };
    view.job.ending.as_ref().map(|ending| ending.at).or_else(latest)
}

/// When it could first have started, or will be able to.
pub fn eligible_time(job: &Job) -> Option<Timestamp> {
    job.eligible.max(job.spec.begin)
}

/// The time that it has run, in the whole seconds by which its start and end are shown.
pub fn run_time(job: &Job, now: Timestamp) -> Duration {
    let Some(run) = &job.run else { return Duration::ZERO };
    let until = run.started.plus(job.elapsed(now));
    Duration::from_secs(until.seconds().abs_diff(run.started.seconds()))
}

/// The fewest CPUs that each of its nodes must give.
pub fn min_cpus_per_node(job: &Job) -> u32 {
    let resources = &job.spec.resources;
    let per_task = resources.cpus_per_task.unwrap_or(1);
    let tasks = resources.tasks_per_node.filter(|_| !resources.overcommit).unwrap_or(1);
    per_task.saturating_mul(tasks).max(resources.min_cpus_per_node.unwrap_or(1))
}

/// The memory asked for, or else the share for each node that stands in for a request.
pub fn memory(view: &JobView) -> MemoryRequest {
    view.job.spec.resources.memory.unwrap_or_else(|| {
        let Totals { memory, nodes, .. } = totals(view);
        MemoryRequest::PerNode(Megabytes(memory.0 / u64::from(nodes.max(1))))
    })
}

pub fn memory_amount(request: MemoryRequest) -> Megabytes {
    use MemoryRequest::{PerCpu, PerGpu, PerNode};
    let (PerNode(amount) | PerCpu(amount) | PerGpu(amount)) = request;
    amount
}

pub fn over_subscribe(job: &Job) -> &'static str {
    match job.spec.resources.sharing {
        Sharing::Shared => "OK",
        Sharing::SameUser => "USER",
        Sharing::Exclusive => "NO",
    }
}

/// The most nodes that it may take.
pub fn max_nodes(view: &JobView) -> u32 {
    let range = view.job.spec.resources.nodes.filter(|_| view.job.run.is_none());
    range.map_or(0, |range| range.max).max(totals(view).nodes)
}

/// Scheduling runs on events, so a waiting job's reason is always current.
pub fn last_evaluated(job: &Job, now: Timestamp) -> Timestamp {
    let ended = job.ending.as_ref().map(|ending| ending.at);
    job.run.as_ref().map(|run| run.started).or(ended).unwrap_or(now)
}
