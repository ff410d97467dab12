//! The ways of picking jobs, and of changing jobs, nodes and partitions.

use std::time::Duration;

use crate::parse::words;
use crate::{Constraint, Count, Dependencies, GresRequest, Hold, Hostlist, Job, JobRef, JobState};
use crate::{MailEvent, MemoryRequest, NodeRange, PartitionState, Signal, Text, TimeLimit};
use crate::{Timestamp, Uid};

/// Picks the jobs that match every list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobFilter {
    pub jobs: Vec<JobRef>,
    pub users: Vec<Uid>,
    pub states: Vec<JobState>,
    pub names: Vec<Text>,
    pub partitions: Vec<String>,
    pub accounts: Vec<Text>,
    pub qos: Vec<Text>,
    pub wckeys: Vec<Text>,
    pub reservations: Vec<String>,
    pub licenses: Vec<String>,
    /// Jobs that were given any of these.
    pub nodes: Hostlist,
    /// Compare names, accounts and QOS without regard to letter case, as squeue does.
    pub ignore_case: bool,
}

impl JobFilter {
    /// Tests all but `jobs`, which are looked up rather than searched for.
    pub fn admits(&self, job: &Job) -> bool {
        fn lists<T: PartialEq>(wanted: &[T], value: &T) -> bool {
            wanted.is_empty() || wanted.contains(value)
        }
        fn overlaps<'a>(wanted: &[String], mut values: impl Iterator<Item = &'a String>) -> bool {
            wanted.is_empty() || values.any(|value| wanted.contains(value))
        }
        let lists_text = |wanted: &[Text], value: &Text| {
            let is_alike = |text: &Text| text.as_bytes().eq_ignore_ascii_case(value.as_bytes());
            lists(wanted, value) || self.ignore_case && wanted.iter().any(is_alike)
        };
        let spec = &job.spec;
        let shares = job.run.iter().flat_map(|run| &run.shares);
        lists(&self.users, &job.owner.uid)
            && lists(&self.states, &job.state)
            && lists_text(&self.names, &spec.name)
            && lists_text(&self.accounts, &spec.account)
            && lists_text(&self.qos, &spec.qos)
            && lists(&self.wckeys, &spec.wckey)
            && lists(&self.reservations, &spec.reservation)
            && overlaps(&self.partitions, job.partitions().iter())
            && overlaps(&self.licenses, spec.resources.licenses.iter().map(|license| &license.name))
            && overlaps(self.nodes.names(), shares.map(|share| &share.node))
    }
}

words! {
    SignalTarget, "a signal's target" {
        /// The job's steps, and not its script.
        Steps = "steps",
        /// The script's own process.
        Batch = "batch",
        /// Every process of the job.
        Full = "full",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobAction {
    Cancel,
    Signal {
        signal: Signal,
        target: SignalTarget,
    },
    /// An administrator's hold is [`Hold::Admin`] unless `releasable` lets the owner undo it.
    Hold {
        releasable: bool,
    },
    Release,
    Requeue {
        hold: Option<Hold>,
    },
    Suspend,
    Resume,
    Update(Box<JobUpdate>),
    /// Puts the named jobs, in their order, before their owner's like ones.
    Top,
    /// Adds a line to the job's error file, or has its `srun` or `salloc` print it.
    Notify(Text),
    /// Changes the time limit of one running step or, without a number, of all.
    LimitSteps(StepLimit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepLimit {
    pub step: Option<crate::StepNumber>,
    pub change: TimeChange,
}

/// A job's CPUs in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuRange {
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeChange {
    Set(TimeLimit),
    /// Minutes more or, if negative, fewer.
    Add(i32),
}

/// The fields of `scontrol update job`. None leaves a field alone, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobUpdate {
    pub name: Option<Text>,
    pub comment: Option<Text>,
    pub wckey: Option<Text>,
    pub mail_user: Option<Text>,
    pub mail_events: Option<Vec<MailEvent>>,
    pub time_limit: Option<TimeChange>,
    /// Of a job that runs. It becomes a time limit, rounded up.
    pub end_time: Option<Timestamp>,
    pub extra: Option<Text>,
    /// Like the site factor, only for an administrator.
    pub admin_comment: Option<Text>,
    pub site_factor: Option<i32>,
    /// The job loses the age that counted towards its priority.
    pub reset_age: bool,
    pub requeue: Option<bool>,
    pub nice: Option<i32>,
    /// Zero holds the job.
    pub priority: Option<u32>,
    /// Zero lifts the throttle.
    pub array_throttle: Option<u32>,
    // The rest can change only while the job waits, but `nodes` or `required_nodes` shrinks one that runs.
    pub account: Option<Text>,
    pub qos: Option<Text>,
    pub partitions: Option<Vec<String>>,
    pub time_min: Option<TimeLimit>,
    /// Empty takes it out of its reservation.
    pub reservation: Option<String>,
    pub begin: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub dependencies: Option<Dependencies>,
    pub work_dir: Option<Text>,
    pub stdin: Option<Text>,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    pub nodes: Option<NodeRange>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub min_cpus_per_node: Option<u32>,
    pub cpus: Option<CpuRange>,
    pub sockets_per_node: Option<u32>,
    pub cores_per_socket: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub tmp_disk: Option<crate::Megabytes>,
    /// Only for an administrator.
    pub sharing: Option<crate::Sharing>,
    pub memory: Option<MemoryRequest>,
    pub gres_per_node: Option<Vec<GresRequest>>,
    pub gpus_per_job: Option<GresRequest>,
    pub constraint: Option<Option<Constraint>>,
    pub prefer: Option<Option<Constraint>>,
    pub required_nodes: Option<Hostlist>,
    pub excluded_nodes: Option<Hostlist>,
    pub contiguous: Option<bool>,
    /// Zero lifts the limit of `--switches`.
    pub switches: Option<u32>,
    pub switch_wait: Option<Duration>,
    pub licenses: Option<Vec<Count>>,
}

words! {
    NodeAction, "a node state that can be set" {
        /// Let its jobs finish, and start no more.
        Drain = "DRAIN",
        /// Stop its jobs, requeueing those that allow it.
        Down = "DOWN",
        /// Return a drained or down node to service. An error for any other.
        Resume = "RESUME",
        /// Undo a drain, and leave a down node down.
        Undrain = "UNDRAIN",
        /// Return to service, whatever its state.
        Idle = "IDLE",
        /// Drain it, and mark it as about to fail.
        Fail = "FAIL",
        /// Withdraw a reboot that has not been issued.
        CancelReboot = "CANCEL_REBOOT",
    }
}

/// The fields of `scontrol update node`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeUpdate {
    pub nodes: Hostlist,
    pub action: Option<NodeAction>,
    pub reason: Option<Text>,
    pub comment: Option<Text>,
    /// Like the weight, these last until slurm.conf is next read.
    pub features: Option<Vec<String>>,
    pub weight: Option<u32>,
    pub extra: Option<Text>,
    pub instance_id: Option<Text>,
    pub instance_type: Option<Text>,
    /// Beside a drain or a down: the node returns to service after so long.
    pub resume_after: Option<Duration>,
    /// `action` is then the state to take afterwards: down or resumed.
    pub reboot: Option<RebootWhen>,
}

words! {
    RebootWhen, "a time to reboot" {
        /// Once the node happens to have no jobs.
        Idle = "idle",
        /// Likewise, and it is drained until then.
        Asap = "asap",
    }
}

words! {
    #[derive(Default)]
    PartitionAction, "something to do to a partition" {
        #[default]
        Update = "update",
        Create = "create",
        Delete = "delete",
    }
}

/// The fields of `scontrol update partition`, and of `create` and `delete`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionUpdate {
    pub name: String,
    pub action: PartitionAction,
    pub state: Option<PartitionState>,
    pub nodes: Option<Hostlist>,
    pub is_default: Option<bool>,
    pub hidden: Option<bool>,
    pub root_only: Option<bool>,
    pub disable_root_jobs: Option<bool>,
    pub exclusive: Option<bool>,
    pub exclusive_user: Option<bool>,
    pub max_memory: Option<Option<MemoryRequest>>,
    pub job_defaults: Option<GpuDefaults>,
    pub max_time: Option<TimeLimit>,
    pub default_time: Option<TimeLimit>,
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<Option<u32>>,
    pub priority_tier: Option<u16>,
    pub preempt_mode: Option<crate::PreemptMode>,
    pub grace_time: Option<Duration>,
    pub needs_reservation: Option<bool>,
    pub job_factor: Option<u16>,
    pub billing_weights: Option<crate::TresWeights>,
    pub default_memory: Option<Option<MemoryRequest>>,
    pub allow_groups: Option<Vec<String>>,
    pub allow_accounts: Option<Vec<String>>,
    pub deny_accounts: Option<Vec<String>>,
    pub allow_qos: Option<Vec<String>>,
    pub deny_qos: Option<Vec<String>>,
    /// Empty takes the partition's QOS away.
    pub qos: Option<String>,
}

/// A partition's `JobDefaults`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuDefaults {
    pub cpus: Option<u32>,
    pub memory: Option<crate::Megabytes>,
}
