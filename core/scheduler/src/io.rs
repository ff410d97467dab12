//! What goes into the scheduler and what comes out of it.

use std::sync::Arc;

use skerry_model::{Accounts, BookChange};
use skerry_model::{
    ArrayRequest, AttemptEnd, AttemptId, Caller, ContentHash, Dependencies, ExitStatus,
};
use skerry_model::{HealthEntry, HealthReport};
use skerry_model::{IndexSet, Job, JobId, JobSpec, JobState, MailEvent, NodeRecord, Order, Owner};
use skerry_model::{Partition, Step, StepEnd, StepId, StepOrder, Timestamp};
use skerry_topology::Machine;

/// A request for a new job.
#[derive(Clone, Debug)]
pub struct Submission {
    pub caller: Caller,
    pub owner: Owner,
    /// The names of the owner's groups. Needed only where a partition admits by group.
    pub groups: Vec<String>,
    pub spec: JobSpec,
    /// The other components of a heterogeneous job.
    pub further_components: Vec<JobSpec>,
    pub script: ContentHash,
    pub environment: ContentHash,
    pub array: Option<ArrayRequest>,
    pub dependencies: Dependencies,
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accepted {
    pub job: JobId,
    /// What the submitter should know, such as a limit that will keep the job waiting.
    pub warnings: Vec<String>,
}

/// What an agent says of itself when it connects.
#[derive(Clone, Debug)]
pub struct Registration {
    pub node: String,
    pub incarnation: u64,
    pub machine: Machine,
    pub health: HealthReport,
    pub running: Vec<AttemptId>,
    pub ended: Vec<AttemptEnd>,
    pub running_steps: Vec<StepId>,
    pub ended_steps: Vec<StepEnd>,
}

/// The node as the scheduler sees it, for its agent.
#[derive(Clone, Debug)]
pub struct Admission {
    pub machine: Arc<Machine>,
    pub pretend: bool,
    /// Its cores are the machine's real ones, so that processes can be bound to them.
    pub has_real_cores: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredNode {
    pub record: NodeRecord,
    /// What its agent last reported, unless the node is pretend.
    pub reported: Option<Arc<Machine>>,
}

/// A partition that an administrator has created, changed or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPartition {
    pub current: Partition,
    /// Its line in slurm.conf at the time, if any. Once the file differs from this, the file wins.
    pub configured: Option<Partition>,
    pub is_deleted: bool,
}

/// A restore moves a run's step numbers on to the next multiple of this, past those given since the
/// backup. The numbers that are skipped do not count towards `MaxStepCount`.
pub const RESTORED_STEP_STRIDE: u32 = 1_000_000;

/// All the records from which a scheduler resumes.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// When this state was last restored from a backup. Zero for never.
    pub restored: skerry_model::Timestamp,
    pub next_job_id: JobId,
    /// The live ones.
    pub jobs: Vec<Job>,
    pub nodes: Vec<StoredNode>,
    pub partitions: Vec<StoredPartition>,
    pub reservations: Vec<skerry_model::Reservation>,
    pub accounts: Accounts,
    pub usage: Vec<skerry_model::Tally>,
}

/// One change to the records. A batch's changes are stored in order, and all or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Writes a live job.
    Live(Arc<Job>),
    /// Removes a live job, if it was stored, and writes it to the history.
    Finished(Arc<Job>),
    /// Writes a run that ended in a requeue, under its attempt, to the history of earlier runs.
    EarlierRun(Arc<Job>),
    /// Removes this finished job from the history, since it is about to run again.
    Revived(Arc<Job>),
    /// Writes a step to the history. Until then it is part of its live job.
    StepFinished(Arc<Step>),
    Node(Box<StoredNode>),
    Accounts(BookChange),
    /// Adds to a node's history, which has had `earlier` entries of its sort: notes, or the others.
    Health {
        entry: Box<HealthEntry>,
        earlier: u64,
    },
    Usage(skerry_model::Tally),
    /// Removes the tally of an association or a QOS that has gone.
    UsageDropped(skerry_model::Payer),
    Partition(Box<StoredPartition>),
    /// Removes a [`StoredPartition`] by name.
    PartitionReset(String),
    Reservation(Box<skerry_model::Reservation>),
    /// Removes a reservation by name.
    ReservationGone(String),
}

/// Something to do once the batch is stored, and not before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// For a node that is not connected this can be dropped: registering brings it up to date.
    Order { node: String, order: Order },
    /// Like an order for an attempt, this can be dropped for a node that is not connected.
    StepOrder { node: String, step: StepId, order: StepOrder },
    /// The node's events up to this number need not be sent again.
    HealthStored { node: String, number: u64 },
    /// If the node misses this, its reboot times out.
    Reboot { node: String, program: String },
    /// A step that this job had to refuse for now may get another answer. At most one in a batch.
    StepRoom(JobId),
    /// This job has finished and so, if the id is an array's, has every one of its tasks.
    Finished(JobId),
    /// To be answered with [`crate::Scheduler::hook_ended`].
    Hook { job: Arc<Job>, hook: skerry_model::ControllerHook },
    Mail {
        job: Arc<Job>,
        event: MailEvent,
        /// For the one letter about the end of a whole array.
        array: Option<ArrayOutcome>,
    },
}

/// All that has come of the commands since the last batch.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub next_job_id: JobId,
    pub effects: Vec<Effect>,
    pub counts: crate::JobCounts,
    /// The jobs that have started, as they were then.
    pub started: Vec<Arc<Job>>,
    /// When the scheduler next has something to do even if no command comes.
    pub wake_at: Option<Timestamp>,
}

/// How the finished tasks of an array ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArrayOutcome {
    pub succeeded: IndexSet,
    /// Some task ended otherwise, or was cancelled before it started.
    pub any_failed: bool,
    pub highest_exit: ExitStatus,
    pub lowest_code: Option<u8>,
}

impl ArrayOutcome {
    /// Counts in one of the array's finished records.
    pub fn record(&mut self, job: &Job) {
        match job.task() {
            Some(task) if job.state == JobState::Completed => self.succeeded.insert(task),
            _ => self.any_failed = true,
        }
        self.any_failed |= job.array.as_ref().is_some_and(|array| array.dropped > 0);
        self.highest_exit = self.highest_exit.max(job.exit());
        self.lowest_code = Some(self.lowest_code.unwrap_or(u8::MAX).min(job.exit().code));
    }
}

/// The finished jobs of every stored batch, read-only.
///
/// An implementation that cannot read answers as if nothing were there and fails the next commit, so
/// that no decision made on that answer is kept.
pub trait History: Send {
    fn job(&self, id: JobId) -> Option<Job>;

    /// Visits an array's finished records whose tasks are among `tasks`, or all of them, in any order.
    fn visit_array(&self, array: JobId, tasks: Option<&IndexSet>, visit: &mut dyn FnMut(Job));
}
