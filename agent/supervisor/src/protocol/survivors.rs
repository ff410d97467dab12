//! The messages about processes that outlast SIGKILL.

use prost::Message;

use super::Outcome;

/// The job is over but for these processes.
#[derive(Clone, PartialEq, Message)]
pub struct Stuck {
    #[prost(message, required, tag = "1")]
    pub outcome: Outcome,
    #[prost(message, required, tag = "2")]
    pub survivors: Survivors,
}

#[derive(Clone, PartialEq, Message)]
pub struct Survivors {
    /// The first few.
    #[prost(message, repeated, tag = "1")]
    pub named: Vec<Survivor>,
    #[prost(uint64, tag = "2")]
    pub unnamed: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Survivor {
    #[prost(int32, tag = "1")]
    pub pid: i32,
    /// The name that it gave itself, which may hold any byte.
    #[prost(bytes, tag = "2")]
    pub command: Vec<u8>,
}
