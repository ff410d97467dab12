//! The messages of priority.proto.

use skerry_model::*;

use super::{Malformed, Wire, one_of, structs};
use crate::v1;

structs! {
    ResourceFigure { resource, value }
    Consumption { wall, resources }
    Tally { payer, since, at, consumed }
    FairShare { shares, usage, effective_usage, level, factor }
    ShareView { association, parent_account, standing, consumed, committed }
    PriorityParts { age, association, fair_share, size, partition, qos, resources }
    PriorityView { job, owner, partition, account, qos, nice, site_factor, priority, factors }
    QosUsage { qos, consumed, committed }
}

one_of!(Payer as Payer.payer: v1::payer::Payer { Association, Qos });

impl Wire<f64> for f64 {
    fn to_wire(&self) -> f64 {
        *self
    }

    fn from_wire(wire: f64) -> Result<Self, Malformed> {
        if wire.is_nan() { Err(Malformed::new("not a number")) } else { Ok(wire) }
    }
}
