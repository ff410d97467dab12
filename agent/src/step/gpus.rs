//! Which of a step's GPUs each task is shown.

use skerry_model::variables::listed;
use skerry_model::{CoreSet, GpuRule, GpuSet, PerTask};

use super::Here;
use crate::environment::visible_gpus;

#[derive(Clone, Default)]
pub struct Grant {
    pub gpus: GpuSet,
    /// Why it is not what was asked for.
    pub warning: Option<String>,
}

/// `cores` holds those of each task.
pub fn grants(rule: &GpuRule, here: &Here<'_>, cores: &[&CoreSet]) -> Vec<Grant> {
    let (all, ports) = (here.share.gpus, &here.terms.site.machine.wiring.ports);
    let nearest = cores.iter().map(|cores| {
        let port = |gpu: u32| ports.get(gpu as usize);
        let is_near =
            |gpu: &u32| port(*gpu).is_some_and(|it| !it.cores.intersection(cores).is_empty());
        let near: GpuSet = all.iter().filter(is_near).collect();
        if near.is_empty() { all } else { near }
    });
    let (nearest, plain) = (Vec::from_iter(nearest), |gpus| Grant { gpus, warning: None });
    match (rule, here.step.gpus_per_task) {
        _ if all.is_empty() => vec![plain(all); cores.len()],
        (GpuRule::None, _) | (GpuRule::Automatic, None | Some(0)) => vec![plain(all); cores.len()],
        (GpuRule::Automatic, Some(count)) => deal(all, &nearest, count, 1),
        (GpuRule::PerTask(count), _) => deal(all, &nearest, count.get(), 1),
        (GpuRule::Single(sharers), _) => deal(all, &nearest, 1, sharers.get()),
        (GpuRule::Closest, _) => nearest.into_iter().map(plain).collect(),
        (GpuRule::Listed(list), _) => (0..).zip(cores).map(|(id, _)| pick(all, list, id)).collect(),
    }
}

/// Gives each task `count` GPUs and each GPU to `sharers` tasks. Tasks that can have theirs from
/// the `nearest` choose first, so that no task which is far from all takes another's neighbours.
fn deal(all: GpuSet, nearest: &[GpuSet], count: u32, sharers: u32) -> Vec<Grant> {
    let mut users = Vec::from_iter(all.iter().map(|gpu| (gpu, 0_u32)));
    let mut grants = vec![Grant::default(); nearest.len()];
    for is_choosy in [true, false] {
        for (grant, near) in grants.iter_mut().zip(nearest).filter(|it| it.0.gpus.is_empty()) {
            let mut best = Vec::from_iter(&mut users);
            best.sort_by_key(|(gpu, users)| (*users / sharers, !near.contains(*gpu)));
            best.truncate(count as usize);
            let is_own = best.len() == count as usize && best.iter().all(|it| it.1 < sharers);
            if is_choosy && !(is_own && best.iter().all(|it| near.contains(it.0))) {
                continue;
            }
            best.iter_mut().for_each(|(_, users)| *users += 1);
            grant.gpus = best.iter().map(|it| it.0).collect();
            grant.warning = (!is_own).then(|| {
                let (gpus, tasks) = (all.len(), nearest.len());
                format!("Not enough gres to bind: the step has {gpus} GPUs here for {tasks} tasks")
            });
        }
    }
    grants
}

/// As in Slurm, a task whose entry names none of the step's GPUs gets the first.
fn pick(all: GpuSet, list: &PerTask, local_id: u32) -> Grant {
    let places = list.of(local_id);
    let picked = (0..).zip(all.iter()).filter(|(place, _)| places.contains(*place));
    let gpus: GpuSet = picked.map(|(_, gpu)| gpu).collect();
    if !gpus.is_empty() {
        return Grant { gpus, warning: None };
    }
    let warning = format!(
        "--gpu-bind names GPU {places}, but the step's {} GPUs here count from 0: using the first",
        all.len()
    );
    Grant { gpus: all.iter().take(1).collect(), warning: Some(warning) }
}

/// The line of `--gpu-bind=verbose`, in Slurm's form.
pub fn report(own: GpuSet, here: &Here<'_>) -> String {
    let (all, site) = (here.share.gpus, &*here.terms.site);
    let global = listed(own.iter()).unwrap_or_default();
    let local = visible_gpus(own, site.open_gpus(&here.terms.launch), site).unwrap_or_default();
    format!(
        "gpu-bind: usable_gres=0x{:X}; bit_alloc=0x{:X}; local_inx=0; global_list={global}; \
         local_list={local}",
        own.0, all.0
    )
}
