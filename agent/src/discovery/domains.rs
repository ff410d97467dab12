//! The NUMA nodes, and which Linux CPUs each has.

use std::path::{Path, PathBuf};

use skerry_model::{IndexSet, Megabytes, parse_number};
use skerry_topology::NumaNode;

use super::Processors;
use super::sysfs::attribute::{entries, text};

/// In order. Empty where the kernel does not tell.
#[derive(Clone, Debug, Default)]
pub struct Domains(Vec<Domain>);

#[derive(Clone, Debug)]
struct Domain {
    id: u32,
    cpus: IndexSet,
    memory: Option<Megabytes>,
    /// To each node, in order.
    distances: Vec<u32>,
}

impl Domain {
    fn read((name, folder): (String, PathBuf)) -> Option<Self> {
        let file = |name| text(folder.join(name)).unwrap_or_default();
        let total = |meminfo: &str| {
            meminfo.split_once("MemTotal:")?.1.split_whitespace().next()?.parse::<u64>().ok()
        };
        Some(Self {
            id: parse_number(name.strip_prefix("node")?).ok()?,
            cpus: IndexSet::from_printed(&file("cpulist")).ok()?,
            memory: total(&file("meminfo")).map(|kilobytes| Megabytes(kilobytes / 1024)),
            distances: file("distance").split(' ').map_while(|it| it.parse().ok()).collect(),
        })
    }
}

impl Domains {
    pub fn read(root: &Path) -> Self {
        let entries = entries(root.join("sys/devices/system/node"));
        Self(entries.into_iter().filter_map(Domain::read).collect())
    }

    pub fn of(&self, cpu: u32) -> Option<u32> {
        self.0.iter().find(|domain| domain.cpus.contains(cpu)).map(|domain| domain.id)
    }

    pub fn ids(&self) -> IndexSet {
        self.0.iter().map(|domain| domain.id).collect()
    }

    /// The node itself, unless it is only memory: a device there is best served by the closest cores.
    pub fn nearest_with_cpus(&self, id: u32) -> u32 {
        let own = self.0.iter().find(|domain| domain.id == id && domain.cpus.is_empty());
        let others = own.into_iter().flat_map(|own| self.0.iter().zip(&own.distances));
        let nearest = others.filter(|(other, _)| !other.cpus.is_empty()).min_by_key(|it| it.1);
        nearest.map_or(id, |(other, _)| other.id)
    }

    /// Without those that have neither CPUs nor memory, of which Grace has seven for each GPU.
    pub fn nodes(&self, processors: &Processors) -> Vec<NumaNode> {
        let is_real = |it: &&Domain| !it.cpus.is_empty() || it.memory != Some(Megabytes(0));
        let node = |Domain { id, cpus, memory, .. }: &Domain| NumaNode {
            id: *id,
            cores: processors.cores_among(cpus),
            memory: *memory,
        };
        self.0.iter().filter(is_real).map(node).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_node_may_have_no_cpus_or_several_ranges() {
        let root = tempfile::tempdir().unwrap();
        for (name, cpus) in [("node0", "0-1,4-5\n"), ("node1", "\n"), ("node8", "2-3\n")] {
            let folder = root.path().join("sys/devices/system/node").join(name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("cpulist"), cpus).unwrap();
        }
        let domains = Domains::read(root.path());
        assert_eq!([4, 3, 6].map(|cpu| domains.of(cpu)), [Some(0), Some(8), None]);
    }
}
