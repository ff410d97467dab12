//! Refusals as gRPC statuses.

use prost::Message;
use skerry_model::{Refusal, RefusalCode};
use tonic::{Code, Status};

use crate::{Malformed, Wire, v1};

pub fn status_of(refusal: &Refusal) -> Status {
    let code = match refusal.code {
        RefusalCode::AccessDenied | RefusalCode::InvalidUser | RefusalCode::GroupNotPermitted => {
            Code::PermissionDenied
        }
        RefusalCode::InvalidJobId => Code::NotFound,
        RefusalCode::QueueFull | RefusalCode::CannotSave => Code::ResourceExhausted,
        _ => Code::InvalidArgument,
    };
    let details: v1::Refusal = refusal.to_wire();
    Status::with_details(code, refusal.to_string(), details.encode_to_vec().into())
}

/// None if the call failed for another reason than a refusal, such as a lost connection.
pub fn refusal_of(status: &Status) -> Option<Refusal> {
    Refusal::from_wire(v1::Refusal::decode(status.details()).ok()?).ok()
}

const SLOW_DOWN: &str = "skerry-slow-down";

/// The call has not been looked at. Commands make it again in a second, for as long as it takes.
pub fn slow_down(why: impl Into<String>) -> Status {
    let mut status = Status::unavailable(why);
    status.metadata_mut().insert(SLOW_DOWN, 1.into());
    status
}

pub fn is_slow_down(status: &Status) -> bool {
    status.metadata().contains_key(SLOW_DOWN)
}

const LEADER: &str = "skerry-leader";

/// A standby's answer, which names the leader's `host:port`.
pub fn referral(words: String, leader: &str) -> Status {
    let mut status = Status::unavailable(words);
    if let Ok(leader) = leader.parse() {
        status.metadata_mut().insert(LEADER, leader);
    }
    status
}

pub fn leader_in(status: &Status) -> Option<String> {
    Some(status.metadata().get(LEADER)?.to_str().ok()?.into())
}

impl From<Malformed> for Status {
    fn from(malformed: Malformed) -> Self {
        status_of(&RefusalCode::InvalidArgument.because(malformed))
    }
}
