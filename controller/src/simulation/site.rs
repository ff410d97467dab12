//! A small cluster, whose policies differ from seed to seed.

use std::time::Duration;

use skerry_config::{NodeConfig, PreemptBy, Settings};
use skerry_model::{Megabytes, MemoryRequest, Partition, PreemptMode};
use skerry_topology::{Gpu, Machine, Wiring};

use super::dice::Dice;

pub const CORES: u32 = 8;
pub const GPUS: u32 = 4;
/// The partition whose jobs preempt all others.
pub const URGENT: &str = "urgent";

pub fn machine() -> Machine {
    let (gpus, wiring) = (vec![Gpu::default(); GPUS as usize], Wiring::flat(GPUS as _));
    Machine { gpus, wiring, ..Machine::plain(1, CORES, 1, Megabytes(65_536)) }
}

pub fn choose(dice: &mut Dice) -> Settings {
    let node =
        |n| NodeConfig { machine: Some(machine().into()), ..NodeConfig::new(&format!("n{n}")) };
    let grace_time = Duration::from_secs(dice.one_of([0, 10]));
    let mut settings = Settings {
        nodes: (1..=dice.number(2..=4)).map(node).collect(),
        partitions: vec![
            Partition { is_default: true, grace_time, ..Partition::new("normal") },
            Partition { priority_tier: 2, ..Partition::new(URGENT) },
        ],
        ..Settings::default()
    };
    let policy = &mut settings.policy;
    policy.default_memory = Some(MemoryRequest::PerCpu(Megabytes(1024)));
    policy.node_timeout = Some(Duration::from_secs(dice.one_of([10, 30])));
    policy.requeue_delay = Duration::from_secs(dice.one_of([0, 10]));
    policy.preemption.by = PreemptBy::PartitionTier;
    policy.preemption.mode =
        dice.one_of([PreemptMode::Requeue, PreemptMode::Cancel, PreemptMode::Suspend]);
    let mut programs = || Vec::from_iter(dice.percent(30).then(|| "/hook".to_owned()));
    let hooks = &mut settings.hooks;
    (hooks.node.prologs, hooks.node.epilogs) = (programs(), programs());
    (hooks.controller_prologs, hooks.controller_epilogs) = (programs(), programs());
    hooks.flags.defer_batch = dice.percent(50);
    settings
}

pub fn describe(Settings { nodes, policy, hooks, .. }: &Settings) -> String {
    let hooks = [
        ("Prolog", &hooks.node.prologs),
        ("Epilog", &hooks.node.epilogs),
        ("PrologSlurmctld", &hooks.controller_prologs),
        ("EpilogSlurmctld", &hooks.controller_epilogs),
    ];
    let hooks = Vec::from_iter(hooks.iter().filter(|it| !it.1.is_empty()).map(|it| it.0));
    let (timeout, mode) = (policy.node_timeout.unwrap_or_default(), policy.preemption.mode);
    format!("{} nodes, SlurmdTimeout={timeout:?} PreemptMode={mode} {hooks:?}", nodes.len())
}
