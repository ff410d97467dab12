//! A job's record, and the view of it that listings show.

use std::sync::Arc;
use std::time::Duration;

use crate::parse::words;
use crate::{ArrayMember, AttemptId, ContentHash, Dependencies, Ending, ExitStatus, Hostlist};
use crate::{JobId, JobSpec, JobState, Owner, Reason, Run, Text, TimeLimit, Timestamp, Totals};
use crate::{JobRef, PatternValues, Step, StepId};

words! {
    /// Who may release a held job.
    Hold, "a kind of hold" {
        User = "user",
        Admin = "admin",
        /// A `Prolog` has failed. The owner may release it.
        LaunchFailed = "launch_failed",
        /// Its reservation ended while it waited. Its owner may release it.
        ReservationEnded = "reservation_ended",
    }
}

impl Hold {
    pub fn reason(self) -> Reason {
        match self {
            Self::User => Reason::JobHeldUser,
            Self::Admin => Reason::JobHeldAdmin,
            Self::LaunchFailed => Reason::LaunchFailedHeld,
            Self::ReservationEnded => Reason::ReservationDeleted,
        }
    }
}

/// A job's place among the components of a heterogeneous job, which have consecutive ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    /// The first component, which runs the script.
    pub leader: JobId,
    pub offset: u32,
    pub count: u32,
}

/// Everything that is stored about a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    pub owner: Arc<Owner>,
    pub spec: Arc<JobSpec>,
    pub script: ContentHash,
    /// The submitter's variables and resource limits.
    pub environment: ContentHash,
    pub array: Option<Box<ArrayMember>>,
    pub component: Option<Component>,
    pub state: JobState,
    pub submitted: Timestamp,
    /// When nothing but resources or the begin time last stood in its way. None while held or
    /// waiting for other jobs.
    pub eligible: Option<Timestamp>,
    pub hold: Option<Hold>,
    /// Set by an administrator in place of the computed priority.
    pub fixed_priority: Option<u32>,
    /// Added to the computed priority. Like the comment, only an administrator sets it.
    pub site_factor: i32,
    pub admin_comment: Text,
    pub dependencies: Dependencies,
    pub restarts: u32,
    /// What ended its last run, if that was a fault of a node or a preemption.
    pub requeue_cause: Text,
    /// How many of its last runs in a row hardware ended soon after their start.
    pub early_faults: u32,
    /// Set while it waits for the jobs that it has preempted.
    pub promise: Option<Box<crate::Promise>>,
    pub run: Option<Box<Run>>,
    pub ending: Option<Box<Ending>>,
}

impl Job {
    pub fn is_charged_to_any(&self, accounts: &std::collections::BTreeSet<String>) -> bool {
        str::from_utf8(self.spec.account.as_bytes()).is_ok_and(|name| accounts.contains(name))
    }

    pub fn attempt(&self) -> AttemptId {
        AttemptId { job: self.id, restarts: self.restarts }
    }

    /// A step of this run that has not finished.
    pub fn step(&self, id: StepId) -> Option<&Arc<Step>> {
        self.run.as_ref()?.step(id.number).filter(|step| step.id == id)
    }

    /// The id that `sbatch` printed: the array's for a task, otherwise the job's own.
    pub fn submitted_id(&self) -> JobId {
        self.array.as_ref().map_or(self.id, |array| array.array_id)
    }

    /// The id of a heterogeneous job's first component, otherwise the job's own.
    pub fn leader(&self) -> JobId {
        self.component.map_or(self.id, |component| component.leader)
    }

    /// Whether it is a component of a heterogeneous job, and not the first.
    pub fn is_follower(&self) -> bool {
        self.leader() != self.id
    }

    /// Whether a reference without tasks names this job as a component of a heterogeneous one.
    pub fn is_component_of(&self, reference: &JobRef) -> bool {
        self.component.is_some_and(|Component { leader, offset, .. }| {
            let is_meant = reference.offset.is_none_or(|wanted| wanted == offset);
            leader == reference.id && reference.tasks.is_none() && is_meant
        })
    }

    /// The ids of all of a heterogeneous job's components, otherwise only the job's own.
    pub fn component_ids(&self) -> impl Iterator<Item = JobId> + use<> {
        let (first, count) = (self.leader().0, self.component.map_or(1, |it| it.count));
        (first..first.saturating_add(count)).map(JobId)
    }

    pub fn task(&self) -> Option<u32> {
        self.array.as_ref().and_then(|array| array.task())
    }

    /// The partition it runs in or, until then, all that it may run in.
    pub fn partitions(&self) -> &[String] {
        self.run.as_ref().map_or(&self.spec.partitions, |run| std::slice::from_ref(&run.partition))
    }

    pub fn exit(&self) -> ExitStatus {
        self.ending.as_ref().map(|ending| ending.exit).unwrap_or_default()
    }

    /// The highest status of its finished steps.
    pub fn derived_exit(&self) -> ExitStatus {
        self.run.as_ref().map(|run| run.step_exit).unwrap_or_default()
    }

    /// The time that counts against the limit.
    pub fn elapsed(&self, now: Timestamp) -> Duration {
        let Some(run) = &self.run else { return Duration::ZERO };
        let until = match &self.ending {
            Some(ending) => ending.at,
            None if self.state == JobState::Suspended => run.suspension_changed.unwrap_or(now),
            None => now,
        };
        until.since(run.started).saturating_sub(run.time_suspended)
    }

    /// When a started job reaches its time limit, if it is not suspended any further.
    pub fn deadline(&self) -> Option<Timestamp> {
        let (run, limit) = (self.run.as_ref()?, self.spec.time_limit?.duration()?);
        Some(run.started.plus(run.time_suspended).plus(limit))
    }

    /// The paths of standard input, output and error, as far as they are known yet.
    pub fn stream_paths(&self) -> [Text; 3] {
        let share = self.run.as_ref().and_then(|run| run.script_share());
        let values = PatternValues {
            job: self.id,
            array: self.submitted_id(),
            array_task: self.task(),
            name: &self.spec.name,
            user: &self.owner.user,
            node: share.map(|share| share.node.as_str()),
            step: None,
            node_position: self.run.as_ref().map_or(0, |run| run.script_position),
            rank: 0,
        };
        self.spec.process.stream_paths(&values, self.array.is_some())
    }
}

/// A job with what the scheduler derives about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobView {
    pub job: Arc<Job>,
    pub reason: Reason,
    /// The reason in words, where the one word hides the cause.
    pub explanation: Text,
    /// Higher goes first. Zero while held.
    pub priority: u32,
    /// The job's own limit, or else its first partition's default.
    pub time_limit: TimeLimit,
    /// The least that would satisfy the request.
    pub requested: Totals,
    /// What that would cost in its first partition. None where each CPU costs one.
    pub requested_billing: Option<crate::Billing>,
    pub expected_start: Option<Timestamp>,
    /// When its exempt time is over. None for a job that has not started.
    pub preemptable_from: Option<Timestamp>,
    /// When the end of its reservation will stop it, if that is before its time limit.
    pub cut_short_at: Option<Timestamp>,
    /// The nodes that are being kept for it.
    pub planned_nodes: Hostlist,
    /// For `ReqNodeNotAvail`: the nodes it needs that are out of service.
    pub unavailable_nodes: Arc<Hostlist>,
}

/// When and where a job would start if it were submitted now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// The id that it would get.
    pub job: JobId,
    pub start: Timestamp,
    pub cpus: u32,
    pub nodes: Hostlist,
    pub partition: String,
}
