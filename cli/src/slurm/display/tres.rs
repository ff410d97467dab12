//! Slurm's strings of trackable resources (TRES) and generic resources (GRES).

use std::fmt::{self, Display};

use skerry_model::{GPU, GpuGrant, GpuSet, GresRequest, Megabytes, MemoryRequest, NodeShare};
use skerry_model::{Job, NodeView, Resource, Resources, Totals, Tres};

use super::{list, or};

/// `1.50G`, or `1536M` if units are not to be converted.
pub fn memory(amount: Megabytes, convert: bool) -> impl Display {
    fmt::from_fn(move |f| match amount.0 {
        megabytes @ 1.. if !convert => write!(f, "{megabytes}M"),
        _ => amount.fmt(f),
    })
}

/// A node's `CfgTRES`.
pub fn configured(node: &NodeView) -> Tres {
    let mut tres = of_nodes([node]);
    tres.remove(&Resource::Node);
    tres
}

/// A node's `AllocTRES`.
pub fn in_use(node: &NodeView) -> Tres {
    let (cpus, gpus) = (node.allocated_cpus, node.allocated_gpus.len());
    let mut tres =
        Tres::from(Totals { cpus, memory: node.allocated_memory, gpus, ..Totals::default() });
    tres.remove(&Resource::Billing);
    tres
}

/// A partition's `TRES`.
pub fn of_nodes<'a>(nodes: impl IntoIterator<Item = &'a NodeView>) -> Tres {
    let mut sum = Tres::NONE;
    for node in nodes {
        let gpus = node.gpus.iter().map(|grant| grant.gpus.len()).sum();
        sum.add(
            &Totals { nodes: 1, tasks: 0, cpus: node.cpus(), memory: node.memory, gpus }.into(),
        );
    }
    sum
}

/// A started job's `AllocTRES`.
pub fn allocated(job: &Job) -> Option<Tres> {
    let mut tres = Tres::from(job.run.as_ref()?.totals());
    tres.remove(&Resource::Billing);
    tres.add_one(Resource::Billing, Tres::allocated(job).amount(&Resource::Billing));
    Some(tres)
}

fn prefixed(item: impl Display) -> impl Display {
    fmt::from_fn(move |f| write!(f, "gres/{item}"))
}

/// `gpu:a100`, without a count.
fn typed<'a>(name: &'a str, kind: Option<&'a str>) -> impl Display {
    fmt::from_fn(move |f| match kind {
        Some(kind) => write!(f, "{name}:{kind}"),
        None => f.write_str(name),
    })
}

/// `gres/gpu:a100:2`.
pub fn per_node(resources: &Resources) -> Option<impl Display> {
    list(resources.gres_per_node.iter().map(prefixed))
}

pub fn per_job(resources: &Resources) -> Option<impl Display> {
    resources.gpus_per_job.as_ref().map(prefixed)
}

pub fn per_socket(resources: &Resources) -> Option<impl Display> {
    resources.gpus_per_socket.as_ref().map(prefixed)
}

/// `cpu=2,gres/gpu=1`.
pub fn per_task(resources: &Resources) -> Option<impl Display> {
    let cpus = resources.cpus_per_task.map(|cpus| format!("cpu={cpus}"));
    let gpus = resources.gpus_per_task.as_ref();
    let gpus =
        gpus.map(|gpus| format!("gres/{}={}", typed(GPU, gpus.kind.as_deref()), gpus.amount()));
    list(cpus.into_iter().chain(gpus))
}

/// The binding that `--gpus-per-task` implies.
pub fn bind(resources: &Resources) -> Option<impl Display> {
    resources.gpus_per_task.as_ref().map(|gpus| format!("gres/gpu:per_task:{}", gpus.amount()))
}

/// The binding that the job names, or else the one that its request implies.
pub fn job_bind(spec: &skerry_model::JobSpec) -> Option<String> {
    let named = (!spec.gpu_binding.is_empty()).then(|| spec.gpu_binding.to_string());
    named.or_else(|| Some(bind(&spec.resources)?.to_string()))
}

pub fn cpus_per_tres(resources: &Resources) -> Option<impl Display> {
    resources.cpus_per_gpu.map(|cpus| format!("gres/gpu:{cpus}"))
}

pub fn memory_per_tres(resources: &Resources) -> Option<impl Display> {
    let MemoryRequest::PerGpu(amount) = resources.memory? else { return None };
    Some(format!("gres/gpu:{}", amount.0))
}

/// A count in the largest binary unit that divides it.
fn count(amount: u64) -> impl Display {
    let power = if amount == 0 { 0 } else { (amount.trailing_zeros() as usize / 10).min(5) };
    let unit = ["", "K", "M", "G", "T", "P"][power];
    fmt::from_fn(move |f| write!(f, "{}{unit}", amount >> (10 * power)))
}

fn counted(gres: &GresRequest, amount: impl Display) -> String {
    format!("{}:{amount}", typed(&gres.name, gres.kind.as_deref()))
}

fn indexed(grant: &GpuGrant, among: GpuSet) -> String {
    let gpus = grant.gpus.intersection(among);
    let indices = or(Some(gpus).filter(|gpus| !gpus.is_empty()), "N/A");
    format!("{}:{}(IDX:{indices})", typed(GPU, grant.kind.as_deref()), gpus.len())
}

/// What a node has: `gpu:a100:8`. Empty if it has nothing.
pub fn node_gres(node: &NodeView) -> String {
    let gpus = node.gpus.iter();
    let gpus =
        gpus.map(|grant| format!("{}:{}", typed(GPU, grant.kind.as_deref()), grant.gpus.len()));
    let others = node.gres.iter().map(|gres| counted(gres, count(gres.amount())));
    Vec::from_iter(gpus.chain(others)).join(",")
}

/// What jobs hold of it: `gpu:a100:2(IDX:0-1)` or `gpu:a100:0(IDX:N/A)`.
pub fn node_gres_used(node: &NodeView) -> String {
    let gpus = node.gpus.iter().map(|grant| indexed(grant, node.allocated_gpus));
    let used = node.allocated_gres.iter().copied().chain(std::iter::repeat(0));
    let others = node.gres.iter().zip(used).map(|(gres, used)| counted(gres, used));
    Vec::from_iter(gpus.chain(others)).join(",")
}

/// Its withheld GPUs: `gpu:a100:1(IDX:3)`, or `N/A`.
pub fn node_gres_drained(node: &NodeView) -> String {
    let withheld = node.record.health.gpus();
    let grants = node.gpus.iter().filter(|grant| !grant.gpus.intersection(withheld).is_empty());
    or(list(grants.map(|grant| indexed(grant, withheld))), "N/A").to_string()
}

/// What a job holds on one node: `gpu:a100:2(IDX:0-1)`. Empty if it holds nothing.
pub fn share_gres(share: &NodeShare) -> String {
    let gpus = share.gpus.iter().map(|grant| indexed(grant, grant.gpus));
    let others = share
        .gres
        .iter()
        .map(|gres| format!("{}(CNT:{})", typed(&gres.name, gres.kind.as_deref()), gres.amount()));
    Vec::from_iter(gpus.chain(others)).join(",")
}
