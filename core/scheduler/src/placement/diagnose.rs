//! Why no nodes of a partition could ever hold a request.

use std::collections::BTreeSet;

use skerry_model::{
    GpuSet, Hostlist, Megabytes, MemoryRequest, Refusal, RefusalCode, with_suggestion,
};

use super::gpus::{model_of, nominal_memory};
use super::{Demand, has_layout};
use crate::cluster::{Cluster, Fleet, Node, PartitionNodes};

fn unavailable(cause: String) -> Refusal {
    RefusalCode::NodeConfigUnavailable.because(cause)
}

/// For a demand that does not fit on the idle cluster.
pub fn diagnose(demand: &Demand, partition: &PartitionNodes, cluster: &mut Cluster) -> Refusal {
    if !demand.gpus.minds_models()
        || !demand.with_mixed_models().fits_when_idle(cluster, Fleet::AsBuilt)
    {
        return first_lack(demand, partition, cluster);
    }
    let all = demand.eligible.ones().flat_map(|index| &cluster.node(index).machine.gpus);
    let models = Vec::from_iter(BTreeSet::from_iter(all.filter_map(model_of))).join(", ");
    unavailable(format!(
        "it would need GPUs of different models ({models}); --gpu-models=mixed allows that"
    ))
}

/// Names the first thing that the partition lacks, with Slurm's detail line where it prints one.
fn first_lack(demand: &Demand, partition: &PartitionNodes, cluster: &Cluster) -> Refusal {
    let Demand { resources, need, .. } = demand;
    let name = &partition.partition.name;
    let members: Vec<&Node> = partition.members.ones().map(|index| cluster.node(index)).collect();
    if let Some(&outside) =
        demand.required.iter().find(|&&index| !partition.members.contains(index))
    {
        return unavailable(format!("{} is not in partition {name}", cluster.node(outside).name()));
    }
    let most_disk = members.iter().map(|node| node.config.tmp_disk).max().unwrap_or_default();
    if let Some(disk) = resources.tmp_disk.filter(|&disk| disk > most_disk) {
        return unavailable(format!(
            "it asks for {disk} of temporary disk, and no node in {name} has over {most_disk}"
        ))
        .with_detail("Temporary disk specification can not be satisfied");
    }
    if let Some(&unsuited) = demand.required.iter().find(|&&index| !demand.eligible.contains(index))
    {
        return unavailable(format!(
            "{} lacks the features or layout asked for",
            cluster.node(unsuited).name()
        ));
    }
    if !members.is_empty() && !members.iter().any(|node| has_layout(resources, node)) {
        return unavailable(format!(
            "no node in {name} has the sockets, cores and threads asked for"
        ))
        .with_detail("Socket, core and/or thread specification can not be satisfied");
    }
    let eligible: Vec<&Node> = demand.eligible.ones().map(|index| cluster.node(index)).collect();
    if eligible.is_empty() {
        return unavailable(format!(
            "no node in {name} has the features and layout asked for without being excluded"
        ));
    }
    let scope = if eligible.len() == members.len() {
        format!("in {name}")
    } else {
        format!("among {}", eligible.iter().map(|node| node.name()).collect::<Hostlist>())
    };
    lack_on_every_node(demand, &eligible, &scope).or_else(|| lack_of_gpu_memory(demand, &eligible, &scope)).unwrap_or_else(|| {
        let wanted = need.totals(resources);
        let sum = |of: fn(&Node) -> u64| eligible.iter().map(|node| of(node)).fold(0, u64::saturating_add);
        let at_most = Some(need.max_nodes).filter(|&most| (most as usize) < eligible.len());
        unavailable(format!(
            "it needs {} CPUs, {} of memory and {} GPUs on {} node(s), and the {} node(s) {scope} have {} CPUs, {} and {} GPUs in all",
            wanted.cpus,
            wanted.memory,
            wanted.gpus,
            at_most.map_or(format!("at least {}", wanted.nodes), |most| format!("at most {most}")),
            eligible.len(),
            sum(|node| node.machine.cpus().into()),
            Megabytes(sum(|node| node.machine.memory.0)),
            sum(|node| node.machine.all_gpus().len().into()),
        ))
    })
}

/// Whether `--gpu-mem` leaves too few GPUs.
fn lack_of_gpu_memory(demand: &Demand, nodes: &[&Node], scope: &str) -> Option<Refusal> {
    let (least, need) = (demand.resources.gpu_memory?, &demand.need);
    let sizes = |node: &&Node| {
        let kinds = need.gpus_on_node(1, 1).map(|(kind, _)| node.gpus_of_kind(kind));
        let gpus = kinds.fold(GpuSet::default(), GpuSet::union).iter();
        Vec::from_iter(gpus.filter_map(|gpu| nominal_memory(node.machine.gpus.get(gpu as usize)?)))
    };
    let sizes = Vec::from_iter(nodes.iter().map(sizes));
    let counts = sizes.iter().map(|sizes| sizes.iter().filter(|&&size| size >= least).count());
    let on_node = need.gpu_count_on_node(need.min_node_tasks, 1);
    let serving = Vec::from_iter(counts.filter(|&count| count >= on_node as usize));
    let (wanted, total) = (need.totals(&demand.resources), serving.iter().sum::<usize>());
    Some(unavailable(match sizes.iter().flatten().max() {
        None => format!("--gpu-mem cannot be met: no node {scope} tells the memory of such GPUs"),
        Some(&most) if most < least => {
            format!("it asks for GPUs of {least}, and no such GPU {scope} has over {most}")
        }
        _ if serving.is_empty() => {
            format!(
                "it needs {on_node} GPUs of {least} on one node, and no node {scope} has so many"
            )
        }
        _ if serving.len() < wanted.nodes as usize || total < wanted.gpus as usize => format!(
            "it needs {} GPUs of {least} on {} node(s), and there are {total} on {} node(s) {scope}",
            wanted.gpus,
            wanted.nodes,
            serving.len()
        ),
        _ => return None,
    }))
}

/// What even the job's smallest part asks in vain of a single node.
fn lack_on_every_node(demand: &Demand, nodes: &[&Node], scope: &str) -> Option<Refusal> {
    let Demand { resources, need, .. } = demand;
    let most = |of: &dyn Fn(&Node) -> u64| nodes.iter().map(|node| of(node)).max().unwrap_or(0);

    let tasks = if resources.overcommit { 1 } else { need.min_node_tasks };
    let cpus = tasks
        .saturating_mul(resources.cpus_per_task.unwrap_or(1))
        .max(resources.min_cpus_per_node.unwrap_or(0));
    let most_cpus = most(&|node| node.machine.cpus().into());
    if u64::from(cpus) > most_cpus {
        let cause =
            format!("it needs {cpus} CPUs on one node, and no node {scope} has over {most_cpus}");
        return Some(unavailable(cause).with_detail("CPU count per node can not be satisfied"));
    }
    let most_memory = Megabytes(most(&|node| node.machine.memory.0));
    if let Some(MemoryRequest::PerNode(memory) | MemoryRequest::PerCpu(memory)) = resources.memory
        && demand.track_memory
        && memory > most_memory
    {
        let cause = format!(
            "it needs {memory} of memory on one node, and no node {scope} has over {most_memory}"
        );
        return Some(unavailable(cause).with_detail("Memory specification can not be satisfied"));
    }
    for (kind, count) in need.gpus_on_node(need.min_node_tasks, 1) {
        let most_gpus = most(&|node| {
            let gpus = node.gpus_of_kind(kind);
            demand.gpus.named(node).map_or(gpus, |named| named.intersection(gpus)).len().into()
        });
        let gpus = nodes.iter().flat_map(|node| &node.machine.gpus);
        let kinds: BTreeSet<&str> =
            gpus.map(|gpu| gpu.kind.as_deref().unwrap_or("(untyped)")).collect();
        let cause = match kind {
            _ if most_gpus >= count.into() => continue,
            _ if kinds.is_empty() => format!("no node {scope} has a GPU"),
            Some(kind) if most_gpus == 0 => {
                let known = Vec::from_iter(kinds);
                let cause = format!(
                    "no node {scope} has a GPU of type {kind}; the types there are: {}",
                    known.join(", ")
                );
                with_suggestion(cause, kind, known)
            }
            _ => format!(
                "it needs {count} GPUs on one node, and no node {scope} has over {most_gpus} of them"
            ),
        };
        return Some(unavailable(cause));
    }
    resources.gres_per_node.iter().filter(|gres| !gres.is_gpu()).find_map(|wanted| {
        let matches = |kind: &Option<String>| wanted.kind.is_none() || wanted.kind == *kind;
        let most_there = most(&|node| {
            let pools = node
                .config
                .gres
                .iter()
                .filter(|pool| pool.name == wanted.name && matches(&pool.kind));
            pools.map(|pool| pool.amount()).fold(0, u64::saturating_add)
        });
        let cause =
            format!("it needs {wanted} on one node, and no node {scope} has over {most_there}");
        (wanted.amount() > most_there).then(|| unavailable(cause))
    })
}
