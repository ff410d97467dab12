//! The cluster that most tests run on.

use skerry_config::{NodeConfig, Settings};
use skerry_model::*;
use skerry_topology::{Gpu, Machine, Wiring};

/// 16 cores, 64 GiB and eight GPUs.
pub fn machine(kind: &str) -> Machine {
    let gpus = vec![Gpu { kind: Some(kind.into()), ..Gpu::default() }; 8];
    Machine { gpus, wiring: Wiring::flat(8), ..Machine::plain(2, 8, 1, Megabytes(65_536)) }
}

/// n1 and n2 have A100s, and n3 and n4 V100s. `debug` takes one of the first two for 30 minutes.
pub fn settings() -> Settings {
    let node = |(name, kind): (&str, &str)| NodeConfig {
        machine: Some(machine(kind).into()),
        features: vec![kind.into()],
        gres: vec!["nvme:4".parse().unwrap()],
        ..NodeConfig::new(name)
    };
    let debug = Partition {
        nodes: Some("n[1-2]".parse().unwrap()),
        max_time: TimeLimit::Minutes(30),
        max_nodes: Some(1),
        ..Partition::new("debug")
    };
    let gpu = Partition {
        is_default: true,
        default_time: Some(TimeLimit::Minutes(60)),
        ..Partition::new("gpu")
    };
    let mut settings = Settings {
        nodes: [("n1", "a100"), ("n2", "a100"), ("n3", "v100"), ("n4", "v100")].map(node).into(),
        partitions: vec![gpu, debug],
        licenses: vec!["solver:2".parse().unwrap()],
        gres_types: vec!["nvme".into()],
        ..Settings::default()
    };
    settings.policy.default_memory = Some(MemoryRequest::PerCpu(Megabytes(1024)));
    settings
}
