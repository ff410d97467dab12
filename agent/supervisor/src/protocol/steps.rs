//! The messages about steps, and about files that are sent to a job.

use prost::{Enumeration, Message};

use super::unix_milliseconds;
use crate::stream::Halt;

/// The caller's end of the stream comes with it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Attach {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(enumeration = "Role", tag = "2")]
    pub role: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Role {
    /// `sattach`. Each connection is a new stream, which begins with the recent output.
    Onlooker = 0,
    /// The step's own `srun`. A connection replaces the last one, and resumes its stream.
    Launcher = 1,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct StopStep {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(enumeration = "Halt", tag = "2")]
    pub halt: i32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct SignalStep {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(int32, tag = "2")]
    pub signal: i32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct LimitStep {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// In milliseconds of running since its start. None is no limit.
    #[prost(uint64, optional, tag = "2")]
    pub limit: Option<u64>,
}

/// A socket for the answer comes with it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Inspect {
    /// None is the batch script.
    #[prost(uint32, optional, tag = "1")]
    pub number: Option<u32>,
}

/// The file `steps/NUMBER`, written once none of the step's processes is left.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct StepOutcome {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// With `signal`, the highest of its tasks.
    #[prost(uint32, tag = "2")]
    pub code: u32,
    #[prost(uint32, tag = "3")]
    pub signal: u32,
    /// Set if it did not end by itself.
    #[prost(enumeration = "Halt", optional, tag = "4")]
    pub halt: Option<i32>,
    /// Since the Unix epoch.
    #[prost(int64, tag = "5")]
    pub ended: i64,
    #[prost(message, required, tag = "6")]
    pub usage: Usage,
    /// Some of its processes are left after all, since they outlast SIGKILL.
    #[prost(bool, tag = "60")]
    pub has_survivors: bool,
}

impl StepOutcome {
    /// An end at this moment.
    pub fn new(number: u32, halt: Option<Halt>) -> Self {
        Self { number, halt: halt.map(Into::into), ended: unix_milliseconds(), ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Usage {
    /// In microseconds.
    #[prost(uint64, required, tag = "1")]
    pub user_cpu: u64,
    /// In microseconds.
    #[prost(uint64, tag = "2")]
    pub system_cpu: u64,
    /// The most that one task and its children had resident, in units of 1024 bytes.
    #[prost(uint64, tag = "3")]
    pub max_rss: u64,
    #[prost(uint32, tag = "4")]
    pub max_rss_rank: u32,
    /// Unset until a task has ended.
    #[prost(message, optional, tag = "5")]
    pub tasks: Option<Spreads>,
}

/// How the tasks that have ended differ, in the units of a [`TaskReading`]. Memory is their peak.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Spreads {
    #[prost(message, required, tag = "1")]
    pub cpu: Spread,
    #[prost(message, required, tag = "2")]
    pub resident: Spread,
    #[prost(message, required, tag = "3")]
    pub mapped: Spread,
    #[prost(message, required, tag = "4")]
    pub faults: Spread,
    #[prost(message, required, tag = "5")]
    pub read: Spread,
    #[prost(message, required, tag = "6")]
    pub written: Spread,
}

/// One quantity, over the tasks of which it is known.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Spread {
    #[prost(uint32, tag = "1")]
    pub tasks: u32,
    #[prost(uint64, tag = "2")]
    pub total: u64,
    #[prost(uint64, tag = "3")]
    pub max: u64,
    #[prost(uint32, tag = "4")]
    pub max_rank: u32,
    #[prost(uint64, tag = "5")]
    pub min: u64,
    #[prost(uint32, tag = "6")]
    pub min_rank: u32,
}

/// One task with its child processes, as they are now.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct TaskReading {
    #[prost(uint32, tag = "1")]
    pub rank: u32,
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// In microseconds.
    #[prost(uint64, tag = "3")]
    pub cpu: u64,
    #[prost(uint64, tag = "4")]
    pub resident_bytes: u64,
    #[prost(uint64, tag = "5")]
    pub mapped_bytes: u64,
    #[prost(uint64, tag = "6")]
    pub major_faults: u64,
    #[prost(uint64, tag = "7")]
    pub read_bytes: u64,
    #[prost(uint64, tag = "8")]
    pub written_bytes: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Inspection {
    #[prost(message, required, tag = "1")]
    pub usage: Usage,
    #[prost(message, repeated, tag = "2")]
    pub tasks: Vec<TaskReading>,
}

impl Inspection {
    /// From all that an inspection's socket gave. None if there is no such step, or script.
    pub fn from_answer(answer: &[u8]) -> Option<Self> {
        Self::decode(answer).ok().filter(|_| !answer.is_empty())
    }
}

/// A file to write as the job's owner.
#[derive(Clone, PartialEq, Message)]
pub struct FileOrder {
    /// Absolute, with nothing left to expand.
    #[prost(bytes, tag = "1")]
    pub path: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub mode: u32,
    /// Replace a file that exists.
    #[prost(bool, tag = "3")]
    pub force: bool,
    /// In seconds since the Unix epoch.
    #[prost(int64, optional, tag = "4")]
    pub modified: Option<i64>,
    /// Make its folder, for the owner alone, if that is missing.
    #[prost(bool, tag = "110")]
    pub make_folder: bool,
}

impl FileOrder {
    /// Follows the last piece. Without it the file is discarded.
    pub const END: [u8; 8] = [0; 8];
    /// The writer's answer once the file is in place. Any other is why it is not.
    pub(crate) const WRITTEN: &[u8] = b"\0";

    /// Some of the file's bytes, as the writer's socket takes them.
    pub fn piece(data: &[u8]) -> Vec<u8> {
        match data.len() as u64 {
            0 => Vec::new(),
            length => [&length.to_le_bytes(), data].concat(),
        }
    }

    /// From all that the writer's socket gave. The cause may quote a path, and so hold any byte.
    pub fn result(answer: &[u8]) -> Result<(), Vec<u8>> {
        match answer {
            Self::WRITTEN => Ok(()),
            [] => Err(b"the job ended before the file was written".into()),
            cause => Err(cause.into()),
        }
    }
}
