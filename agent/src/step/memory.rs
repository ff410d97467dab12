//! Which NUMA nodes hold each task's memory.

use anyhow::{Result, anyhow, bail};
use skerry_model::{IndexSet, MemoryBind, MemoryRule};

use super::cpus::mask_of;
use crate::discovery::Domains;
use crate::environment::Inherited;

pub struct StepMemory<'a> {
    pub bind: MemoryBind,
    /// None where nothing is bound, or the kernel knows no NUMA nodes.
    domains: Option<&'a Domains>,
}

impl<'a> StepMemory<'a> {
    pub fn new(variables: &Inherited, domains: Option<&'a Domains>) -> Result<Self> {
        let asked = String::from_utf8_lossy(variables.get("SLURM_MEM_BIND").unwrap_or_default());
        let bind = asked.parse().map_err(|error| anyhow!("--mem-bind: {error}"))?;
        Ok(Self { bind, domains: domains.filter(|domains| !domains.ids().is_empty()) })
    }

    /// For a task on these CPUs. Empty leaves it unbound.
    pub fn nodes(&self, local_id: u32, cpus: &IndexSet) -> Result<IndexSet> {
        let Some(domains) = self.domains else { return Ok(IndexSet::default()) };
        let nodes = match &self.bind.rule {
            MemoryRule::None => IndexSet::default(),
            MemoryRule::Local => cpus.iter().filter_map(|cpu| domains.of(cpu)).collect(),
            MemoryRule::Rank => IndexSet::single(local_id),
            MemoryRule::Map(list) | MemoryRule::Mask(list) => list.of(local_id),
        };
        if let Some(absent) = nodes.difference(&domains.ids()).first() {
            let rule = self.bind.rule.word().trim_end_matches(':');
            bail!(
                "NUMA node {absent} does not exist; cannot bind local task {local_id} to it \
                 (--mem-bind={rule})"
            );
        }
        Ok(if self.bind.prefers { nodes.lowest(1) } else { nodes })
    }

    /// The line of `--mem-bind=verbose`, in Slurm's form.
    pub fn report(&self, node: &str, rank: u32, local_id: u32, own: &IndexSet) -> Option<String> {
        let all = self.domains.filter(|_| self.bind.verbose)?.ids();
        let rule = match self.bind.rule {
            MemoryRule::None => "NONE",
            MemoryRule::Local => "LOC",
            MemoryRule::Rank => "RANK",
            MemoryRule::Map(_) => "MAP",
            MemoryRule::Mask(_) => "MASK",
        };
        let manner = if self.bind.prefers { " PREFER " } else { "=" };
        let (mask, done) =
            if own.is_empty() { (mask_of(&all), "") } else { (mask_of(own), " set") };
        Some(format!(
            "mem-bind{manner}{rule} - {node}, task {rank:2} {local_id:2}: mask {mask}{done}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_rule_picks_among_the_machines_nodes() {
        let root = tempfile::tempdir().unwrap();
        for (name, cpus) in [("node0", "0-3"), ("node1", "4-7")] {
            let folder = root.path().join("sys/devices/system/node").join(name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("cpulist"), cpus).unwrap();
        }
        let domains = Domains::read(root.path());
        let nodes = |bind: &str, task, cpus: &str| {
            let variables = Inherited::from(vec![format!("SLURM_MEM_BIND={bind}").into_bytes()]);
            let memory = StepMemory::new(&variables, Some(&domains)).unwrap();
            let nodes = memory.nodes(task, &cpus.parse().unwrap());
            nodes.map_or_else(|error| error.to_string(), |nodes| nodes.to_string())
        };
        assert_eq!([nodes("local", 0, "5-6"), nodes("local", 0, "3-4")], ["1", "0-1"]);
        assert_eq!([nodes("prefer,local", 0, "3-4"), nodes("none", 0, "0")], ["0", ""]);
        assert_eq!([nodes("rank", 1, "0"), nodes("map_mem:1,0", 2, "0")], ["1", "1"]);
        assert!(nodes("mask_mem:0x5", 0, "0").starts_with("NUMA node 2 does not exist"));
    }
}
