//! Why a step does not fit: for now, or at all.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::limits::MAX_OVERCOMMITTED_TASKS;
use skerry_model::{Hostlist, MemoryRequest, NodeShare, Refusal, RefusalCode};
use skerry_model::{StepShare, with_suggestion};

use super::layout::Problem;
use super::room::Room;
use super::want::{GpuShare, GpuWant, Want};

/// How many steps, or groups of nodes, a cause names.
const MAX_NAMED: usize = 4;

#[derive(Clone, Copy)]
enum Lack {
    Cpus,
    Gpus,
    Gres,
    Memory,
}

impl Lack {
    /// Adds the step's needs one by one, until it no longer fits.
    fn of(problem: Problem<'_>, rooms: &[Room<'_>]) -> Self {
        let fits = |want: &Want| Problem { want, ..problem }.solve(rooms).is_some();
        let but_memory = Want { memory: None, ..problem.want.clone() };
        let but_gres = Want { gres: Vec::new(), ..but_memory.clone() };
        let but_gpus = Want { gpus: GpuWant::default(), ..but_gres.clone() };
        if !fits(&but_gpus) {
            Self::Cpus
        } else if !fits(&but_gres) {
            // GPUs may bring a need for CPUs with them.
            if fits(&Want { cpus_per_gpu: None, ..but_gres }) { Self::Cpus } else { Self::Gpus }
        } else if !fits(&but_memory) {
            Self::Gres
        } else {
            Self::Memory
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Cpus => "CPUs",
            Self::Gpus => "GPUs",
            Self::Gres => "generic resources",
            Self::Memory => "memory",
        }
    }

    fn is_held_by(self, held: &StepShare) -> bool {
        match self {
            Self::Cpus => true,
            Self::Gpus => !held.gpus.is_empty(),
            Self::Gres => !held.gres.is_empty(),
            Self::Memory => held.memory.is_some(),
        }
    }

    fn amount_in(self, share: &NodeShare) -> String {
        let parts: Vec<String> = match self {
            Self::Cpus => vec![share.cpus.to_string()],
            Self::Memory => vec![share.memory.to_string()],
            Self::Gres => share.gres.iter().map(ToString::to_string).collect(),
            Self::Gpus => Vec::from_iter(share.gpus.iter().map(|grant| match &grant.kind {
                Some(kind) => format!("{} {kind}", grant.gpus.len()),
                None => grant.gpus.len().to_string(),
            })),
        };
        if parts.is_empty() { "none".into() } else { parts.join(" + ") }
    }

    /// Slurm's code, which goes by how the resource is counted more than by what it is.
    fn code(self, want: &Want) -> RefusalCode {
        let by_task = matches!(want.gpus.share, GpuShare::PerTask(_) | GpuShare::ForTasks { .. });
        match (self, want.memory) {
            (Self::Cpus, _) if want.overcommit => RefusalCode::BadTaskCount,
            (Self::Gpus, _) if by_task && want.overcommit => RefusalCode::InsufficientGres,
            (Self::Gpus, _) if by_task => RefusalCode::TooManyProcessors,
            (Self::Cpus, _) | (Self::Memory, Some(MemoryRequest::PerCpu(_))) => {
                RefusalCode::TooManyProcessors
            }
            (Self::Gpus | Self::Gres, _) | (Self::Memory, Some(MemoryRequest::PerGpu(_))) => {
                RefusalCode::InvalidGres
            }
            (Self::Memory, _) => RefusalCode::InvalidMemory,
        }
    }
}

fn first_few(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = items.len().saturating_sub(MAX_NAMED);
    let named = Vec::from_iter(items.take(MAX_NAMED)).join(", ");
    if rest > 0 { format!("{named} and {rest} more") } else { named }
}

/// For a step that would fit if the job ran no others.
pub fn busy(problem: Problem<'_>, rooms: &[Room<'_>]) -> Refusal {
    let lack = Lack::of(problem, rooms);
    let holders = rooms.iter().flat_map(|room| &room.holders);
    let holders = holders.filter(|(_, held)| lack.is_held_by(held));
    let steps: BTreeSet<_> = holders.clone().map(|(step, _)| step.id).collect();
    let mut nodes: Vec<&str> = holders.map(|(_, held)| held.node.as_str()).collect();
    nodes.dedup();
    RefusalCode::NodesBusy.because(format!(
        "it waits for {} on {}, in use by {} {}",
        lack.noun(),
        Hostlist::from_iter(nodes),
        if steps.len() == 1 { "step" } else { "steps" },
        first_few(steps.iter().map(ToString::to_string)),
    ))
}

/// For a step that does not fit into these rooms, which are empty.
pub fn too_large(problem: Problem<'_>, rooms: &[Room<'_>]) -> Refusal {
    let lack = Lack::of(problem, rooms);
    let code = lack.code(problem.want);
    if code == RefusalCode::BadTaskCount {
        return code.because(format!(
            "a node takes at most {MAX_OVERCOMMITTED_TASKS} tasks, or one for each CPU"
        ));
    }
    let mut alike = BTreeMap::<String, Vec<&str>>::new();
    rooms
        .iter()
        .for_each(|room| alike.entry(lack.amount_in(room.share)).or_default().push(room.name()));
    let amounts = alike
        .into_iter()
        .map(|(amount, nodes)| format!("{amount} on {}", Hostlist::from_iter(nodes)));
    let cause = format!(
        "the step needs more {} on its {} node(s) than the job has: {}",
        lack.noun(),
        problem.nodes.max.min(u32::try_from(rooms.len()).unwrap_or(u32::MAX)),
        first_few(amounts),
    );
    let grants = rooms.iter().flat_map(|room| &room.share.gpus);
    let held = BTreeSet::from_iter(grants.filter_map(|grant| grant.kind.as_deref()));
    code.because(match problem.want.gpus.kinds().find(|kind| !held.contains(kind)) {
        Some(unknown) => with_suggestion(cause, unknown, held),
        None => cause,
    })
}
