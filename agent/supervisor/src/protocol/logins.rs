//! The messages about SSH logins.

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
}
