//! Slurm's job states and one-word reasons, which tools parse.

use crate::LimitReason;
use crate::parse::words;

words! {
    JobState, "a job state" {
        Pending = "PENDING",
        Running = "RUNNING",
        Suspended = "SUSPENDED",
        /// Over, but some node has yet to confirm that its processes are gone.
        Completing = "COMPLETING",
        Completed = "COMPLETED",
        Cancelled = "CANCELLED",
        Failed = "FAILED",
        Timeout = "TIMEOUT",
        Preempted = "PREEMPTED",
        /// It could not start in time to be over by its deadline.
        Deadline = "DEADLINE",
        NodeFail = "NODE_FAIL",
        OutOfMemory = "OUT_OF_MEMORY",
        /// Only of a job's earlier runs, in the history.
        Requeued = "REQUEUED",
    }
}

impl JobState {
    pub fn code(self) -> &'static str {
        match self {
            Self::Pending => "PD",
            Self::Running => "R",
            Self::Suspended => "S",
            Self::Completing => "CG",
            Self::Completed => "CD",
            Self::Cancelled => "CA",
            Self::Failed => "F",
            Self::Timeout => "TO",
            Self::Preempted => "PR",
            Self::Deadline => "DL",
            Self::NodeFail => "NF",
            Self::OutOfMemory => "OOM",
            Self::Requeued => "RQ",
        }
    }

    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended | Self::Completing)
    }

    /// The job's script or command ended it, and nothing from outside.
    pub fn is_own_end(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::OutOfMemory)
    }

    /// The job has its nodes and has not been told to stop.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Suspended)
    }
}

words! {
    /// Why a job waits, or why it ended as it did.
    #[derive(Default)]
    Reason, "a reason" {
        #[default]
        None = "None",
        Resources = "Resources",
        Priority = "Priority",
        Dependency = "Dependency",
        DependencyNeverSatisfied = "DependencyNeverSatisfied",
        BeginTime = "BeginTime",
        JobHeldUser = "JobHeldUser",
        JobHeldAdmin = "JobHeldAdmin",
        JobArrayTaskLimit = "JobArrayTaskLimit",
        Licenses = "Licenses",
        PartitionDown = "PartitionDown",
        PartitionInactive = "PartitionInactive",
        PartitionTimeLimit = "PartitionTimeLimit",
        PartitionNodeLimit = "PartitionNodeLimit",
        PartitionConfig = "PartitionConfig",
        InvalidAccount = "InvalidAccount",
        InvalidQos = "InvalidQOS",
        AccountNotAllowed = "AccountNotAllowed",
        QosNotAllowed = "QOSNotAllowed",
        ReqNodeNotAvail = "ReqNodeNotAvail",
        ReservedForMaintenance = "ReqNodeNotAvail, Reserved for maintenance",
        MayBeReserved = "ReqNodeNotAvail, May be reserved for other job",
        Reservation = "Reservation",
        ReservationDeleted = "ReservationDeleted",
        BadConstraints = "BadConstraints",
        /// It has its nodes, and waits for a prolog.
        Prolog = "Prolog",
        LaunchFailed = "JobLaunchFailure",
        LaunchFailedHeld = "launch failed requeued held",
        NonZeroExitCode = "NonZeroExitCode",
        RaisedSignal = "RaisedSignal",
        OutOfMemory = "OutOfMemory",
        DeadLine = "DeadLine",

        TimeLimit = "TimeLimit",
        NodeDown = "NodeDown",
        ..Limit(LimitReason),
    }
}
