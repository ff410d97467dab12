//! Job steps.

use skerry_model::*;

use super::{Malformed, Wire, as_field, enums, structs};
use crate::v1::{self, step_order};

structs! {
    Component { leader, offset, count }
    StepId { attempt, number }
    Step {
        id, name, command, state, started, ended, time_limit, cpus_per_task, gpus_per_task, overlap,
        distribution, shares, source_host, source_pid, stop, cancelled_by, exit, usage,
        explanation,
    }
    StepShare { node, ranks, cores, cpus, memory, gpus, gres, released }
    ResourceUsage { user_cpu, system_cpu, max_rss, max_rss_rank, max_rss_node, tasks }
    TaskUsage { cpu, resident, mapped, faults, read, written, homes }
    Spread { tasks, total, max, max_rank, min, min_rank }
    TaskHome { rank, node }
    StepRequest {
        name, command, resources, without_gres, exact, overlap, relative, distribution, time_limit,
        source_host, source_pid, pack, whole, all_gpus,
    }
    StepEnd { step, exit, stop, ago, usage }
}

enums! {
    StepStop { Cancelled, TimeLimit, Abandoned, NodeFailure }
}

as_field!(Distribution, v1::Distribution);

impl Wire<v1::Distribution> for Distribution {
    fn to_wire(&self) -> v1::Distribution {
        match self {
            Self::Block => v1::Distribution::default(),
            Self::Plane(plane) => v1::Distribution { plane: *plane, arbitrary: Vec::new() },
            Self::Arbitrary(nodes) => v1::Distribution { plane: 0, arbitrary: nodes.clone() },
        }
    }

    fn from_wire(wire: v1::Distribution) -> Result<Self, Malformed> {
        Ok(match wire.plane {
            _ if !wire.arbitrary.is_empty() => Self::Arbitrary(wire.arbitrary),
            0 => Self::Block,
            plane => Self::Plane(plane),
        })
    }
}

impl Wire<v1::StepOrder> for (StepId, StepOrder) {
    fn to_wire(&self) -> v1::StepOrder {
        let order = match self.1 {
            StepOrder::Stop(cause) => step_order::Order::Stop(cause.to_wire()),
            StepOrder::Signal(signal) => step_order::Order::Signal(signal.to_wire()),
            StepOrder::SetLimit(limit) => step_order::Order::SetLimit(limit.to_wire()),
            StepOrder::Forget => step_order::Order::Forget(true),
        };
        v1::StepOrder { step: self.0.to_wire(), order: Some(order) }
    }

    fn from_wire(wire: v1::StepOrder) -> Result<Self, Malformed> {
        let order = match wire.order.ok_or_else(|| Malformed::new("the order is missing"))? {
            step_order::Order::Stop(cause) => StepOrder::Stop(Wire::from_wire(cause)?),
            step_order::Order::Signal(signal) => StepOrder::Signal(Wire::from_wire(signal)?),
            step_order::Order::SetLimit(limit) => StepOrder::SetLimit(Wire::from_wire(limit)?),
            step_order::Order::Forget(_) => StepOrder::Forget,
        };
        Ok((Wire::from_wire(wire.step)?, order))
    }
}
