//! Saying no: Slurm's message for the tools, and the cause for the person.

use crate::parse::words;

words! {
    /// Each code's word is Slurm's message for it, which tools match on.
    RefusalCode, "a known refusal" {
        AccessDenied = "Access/permission denied",
        InvalidUser = "Invalid user id",
        InvalidJobId = "Invalid job id specified",
        AlreadyFinished = "Job has already finished",
        NotPending = "Job is no longer pending execution",
        Pending = "Job is pending execution",
        NotRunning = "Job is not running",
        Held = "Job is in held state, pending scheduler release",
        NotSuspended = "Job is not suspended",
        Disabled = "Requested operation is presently disabled",
        InvalidPartition = "Invalid partition name specified",
        PartitionBusy = "Partition is in use",
        NodeTableFull = "Unable to add node, node table is full",
        NoDefaultPartition = "No partition specified or system default partition",
        PartitionUnavailable = "Required partition not available (inactive or drain)",
        GroupNotPermitted = "User's group not permitted to use this partition",
        InvalidAccount = "Invalid account or account/partition combination specified",
        InvalidQos = "Invalid qos specification",
        AccountingPolicy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
        InvalidNodeName = "Invalid node name specified",
        InvalidNodeState = "Invalid node state specified",
        InvalidNodeCount = "Node count specification invalid",
        NodeConfigUnavailable = "Requested node configuration is not available",
        TooManyProcessors = "More processors requested than permitted",
        BadTaskCount = "Task count specification invalid",
        InvalidMemory = "Memory required by task is not available",
        InvalidTimeLimit = "Requested time limit is invalid (missing or exceeds some limit)",
        InvalidTimeMin = "Invalid time-min specification (exceeds job's time or other limits)",
        InvalidGres = "Invalid generic resource (gres) specification",
        InvalidFeature = "Invalid feature specification",
        InvalidBatchFeature = "Job --batch option is invalid or not a subset of --constraint",
        InvalidPreference = "Invalid preferred feature specification",
        InvalidReservation = "Requested reservation is invalid",
        ReservationDenied = "Access denied to requested reservation",
        ReservationBusy = "Requested reservation is in use",
        ReservationOverlap = "Requested reservation overlaps with another reservation",
        ReservationExists = "Duplicate reservation name",
        ReservationStarted = "Reservation already started",
        ReservationForNobody = "Reservation request lacks users, groups or accounts",
        InvalidGroup = "Invalid group id",
        InvalidTime = "Invalid time specified",
        NotSupported = "Requested operation not supported on this system",
        InvalidLicenses = "Invalid license specification",
        InvalidArray = "Invalid job array specification",
        InvalidNice = "Invalid --nice value",
        Dependency = "Job dependency problem",
        CircularDependency = "Circular job dependency",
        TooLong = "Pathname of a file, directory or other parameter too long",
        NodesBusy = "Requested nodes are busy",
        AlreadyEnding = "Job/step already completing or completed",
        StepLimit = "Step limit reached for this job",
        TooManyThreads = "Cannot request more threads per core than the job allocation",
        InsufficientGres = "Insufficient GRES available in allocation",
        BatchOnly = "Only batch jobs are accepted or processed",
        NoScript = "Job script not specified",
        ComponentAlone = "Operation not permitted on individual component of heterogeneous job",
        InvalidArgument = "Invalid argument",
        QueueFull = "Resource temporarily unavailable",
        CannotSave = "I/O error writing script/environment to file",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {cause}")]
pub struct Refusal {
    pub code: RefusalCode,
    /// A line that Slurm prints before its message for some refusals. Usually empty.
    pub detail: String,
    /// What exactly is wrong, in words that help to put it right. Safe to print.
    pub cause: String,
}

impl RefusalCode {
    /// The request is sound, and may succeed later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::QueueFull | Self::CannotSave)
    }

    /// A step refused so may be granted once others have ended, or its job is resumed.
    pub fn is_step_wait(self) -> bool {
        matches!(self, Self::NodesBusy | Self::Disabled)
    }

    pub fn because(self, cause: impl std::fmt::Display) -> Refusal {
        let cause = crate::Text::from(cause.to_string()).to_string();
        Refusal { code: self, detail: String::new(), cause }
    }
}

impl Refusal {
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: crate::Text::from(detail.into()).to_string(), ..self }
    }
}

/// Why an action on several jobs passed over one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRefusal {
    pub job: crate::JobRef,
    pub refusal: Refusal,
}
