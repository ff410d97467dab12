//! What the usual seeds must come across, so that the test cannot pass by doing nothing.

macro_rules! sights {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Sight {
            $($name,)*
        }

        impl Sight {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

sights! {
    // Faults of the controller.
    CrashBetweenCommits,
    CrashInLostCommit,
    CrashInLandedCommit,
    CrashAfterCommit,
    FailedCommitLost,
    FailedCommitLanded,
    FullDisk,
    // Of nodes.
    AgentCrash,
    AgentCrashBeforeAction,
    SupervisorKilled,
    Reboot,
    PrologFailure,
    // Of the network.
    Partition,
    NodeTimedOut,
    MessageDropped,
    MessageDelayed,
    MessageRepeated,
    RequestDropped,
    AnswerDropped,
    RequestRepeated,
    // What came of them.
    AnswerGivenAgain,
    ClientGaveUp,
    LaunchIgnored,
    LaunchOnReturn,
    RunningJobAdopted,
    TwinRunning,
    // The work.
    MultiNodeStart,
    ArrayTaskStart,
    HeterogeneousStart,
    StepStart,
    StepStopped,
    Suspended,
    Reconfigured,
    Completed,
    Failed,
    Cancelled,
    TimedOut,
    Preempted,
    NodeFailed,
    RequeuedByUser,
    RequeuedForNode,
    RequeuedByPreemption,
}
