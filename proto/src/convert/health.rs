//! The messages of health.proto.

use skerry_model::*;

use super::{Malformed, Wire, enums, structs};
use crate::v1;

structs! {
    Finding { part, check, code, verdict, words, at }
    HealthEvent { number, finding }
    HealthReport { events, conditions }
    NodeHealth { withheld, conditions, failures, last_event, has_drained, logged_changes, logged_notes }
    Withheld { finding, until, since, by, uuid, remnant }
    Remnant { attempt, cores, memory, gpus }
    PartFailure { part, at }
    HealthEntry { node, number, at, happening, finding, by, jobs }
    HealthUpdate { nodes, parts, reason, requeue }
}

enums! {
    Verdict { Application, Record, Withhold, Drain }
}
