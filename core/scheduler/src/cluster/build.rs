//! Telling which nodes would offer any job the same when idle, so that one can answer for all.

use std::collections::BTreeMap;

use skerry_model::{CoreSet, GpuSet, GresRequest, Megabytes};

use super::Node;

/// Nodes of one build differ in nothing that an offer rests on, but for which cores are near a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build(usize);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Traits {
    class: usize,
    weight: u32,
    processors: [u32; 3],
    memory: Megabytes,
    gpus: Vec<(Option<String>, Option<String>, Option<Megabytes>)>,
    serving: (GpuSet, CoreSet, Megabytes),
    features: Vec<String>,
    gres: Vec<GresRequest>,
}

#[derive(Default)]
pub struct Builds(BTreeMap<Traits, Build>);

impl Builds {
    pub fn of(&mut self, Node { class, config, machine, serving, .. }: &Node) -> Build {
        let gpus = machine.gpus.iter().map(|gpu| (gpu.kind.clone(), gpu.model.clone(), gpu.memory));
        let traits = Traits {
            class: *class,
            weight: config.weight,
            processors: [machine.sockets, machine.cores_per_socket, machine.threads_per_core],
            memory: machine.memory,
            gpus: gpus.collect(),
            serving: (serving.gpus, serving.withheld_cores.clone(), serving.withheld_memory),
            features: serving.features.clone(),
            gres: config.gres.clone(),
        };
        let next = Build(self.0.len());
        *self.0.entry(traits).or_insert(next)
    }
}
