//! The messages about SSH logins, and about which processes are a job's.

use prost::{Enumeration, Message};

/// Comes with a socket, on which [`Login::YES`] or the reason for a failure is written. A job that
/// is not running, or that the process does not belong to, closes it without a word.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Login {
    #[prost(enumeration = "LoginAction", tag = "1")]
    pub action: i32,
    #[prost(int32, tag = "2")]
    pub pid: i32,
}

impl Login {
    pub const YES: &[u8] = b"yes";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum LoginAction {
    /// Would the job take a login?
    Check = 0,
    /// The process and all that it starts become the job's.
    Join = 1,
    /// Is the process part of one of the job's logins?
    Recognise = 2,
    /// Which processes has the job? The answer is a [`Census`].
    List = 3,
}

/// A job's processes on one node.
#[derive(Clone, PartialEq, Message)]
pub struct Census {
    /// The agent fills it in.
    #[prost(uint32, tag = "1")]
    pub job: u32,
    #[prost(message, repeated, tag = "2")]
    pub steps: Vec<StepCensus>,
    /// The script's, parents first.
    #[prost(int32, repeated, tag = "3")]
    pub script: Vec<i32>,
    #[prost(int32, repeated, tag = "4")]
    pub logins: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StepCensus {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// The parent of its tasks.
    #[prost(int32, tag = "2")]
    pub keeper: i32,
    #[prost(int32, repeated, tag = "3")]
    pub processes: Vec<i32>,
}
