//! What a supervisor has measured, in the model's terms.

use std::time::Duration;

use skerry_model::{ResourceUsage, Spread, TaskUsage};
use skerry_supervisor::protocol::{self, Spreads, Usage};

/// `unit` is how many of the supervisor's units make one of the model's.
fn spread_of(spread: protocol::Spread, unit: u64) -> Spread {
    let protocol::Spread { tasks, total, max, max_rank, min, min_rank } = spread;
    Spread { tasks, total: total / unit, max: max / unit, max_rank, min: min / unit, min_rank }
}

fn tasks_of(spreads: Spreads) -> TaskUsage {
    TaskUsage {
        cpu: spread_of(spreads.cpu, 1000),
        resident: spread_of(spreads.resident, 1),
        mapped: spread_of(spreads.mapped, 1),
        faults: spread_of(spreads.faults, 1),
        read: spread_of(spreads.read, 1),
        written: spread_of(spreads.written, 1),
        homes: Vec::new(),
    }
}

pub fn usage_of(usage: Usage, node: &str) -> ResourceUsage {
    ResourceUsage {
        user_cpu: Duration::from_micros(usage.user_cpu),
        system_cpu: Duration::from_micros(usage.system_cpu),
        max_rss: usage.max_rss,
        max_rss_rank: usage.max_rss_rank,
        max_rss_node: node.into(),
        tasks: usage.tasks.map(|spreads| Box::new(tasks_of(spreads).on_node(node))),
    }
}
