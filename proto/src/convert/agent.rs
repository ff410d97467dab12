//! The messages of agent.proto.

use skerry_model::*;

use super::{Malformed, Wire, enums, structs};
use crate::v1;

structs! {
    Launch {
        attempt, owner, spec, script, environment, array, partition, started, nodes, tasks_per_node,
        cpus_per_node, position, script_position, share, clock, components,
    }
    EpilogReport { is_running, failure }
    GpuUseReport { attempt, used }
    StuckAttempt { end, processes, share }
    AttemptClock { remaining, suspended }
    AttemptEnd { attempt, cause, exit, ago, explanation, epilog, usage }
}

enums! {
    EndCause { Exited, Stopped, TimeLimit, LaunchFailed, NodeFault, PrologFailed }
    StopCause { Finished, Cancelled, TimeLimit, NodeFailure, Requeued, Preempted }
}
