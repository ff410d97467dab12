//! Ranking the nodes that can hold a job, and dividing the job among those taken.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{GpuSet, Link, NodeShare, Sharing};
use skerry_topology::Placer;

use super::fabric::{Search, rails};
use super::offer::{Offer, Supply};
use super::{Demand, Fit, Outlook, Part, Placement, Pool, in_natural_order};
use crate::cluster::{Cluster, NodeIndex, Room, Usage};

/// Goes by weight, then by the fastest ring, then by the tightest fit. Under
/// `Placement=first-free`, by weight and then in the nodes' order.
pub fn single_node(
    demand: &Demand,
    pool: &Pool,
    cluster: &mut Cluster,
    outlook: &Outlook,
) -> Option<Placement> {
    let Cluster { nodes, with_room, placers, .. } = cluster;
    let need = &demand.need;
    let whole =
        demand.part_with(need.tasks.unwrap_or(need.min_node_tasks), need.total_gpus().unwrap_or(1));
    let gpus = need.gpu_count_on_node(whole.tasks, whole.gpus);
    if demand.first_free {
        let is_open = |room: &&Room| room.free_gpus >= gpus && pool.nodes.contains(room.node);
        let open = with_room.iter().filter(is_open).map(|room| (room.weight, room.node));
        return BTreeSet::from_iter(open).into_iter().find_map(|(_, index)| {
            let (node, placer) = (&*nodes[index], &mut placers[nodes[index].class]);
            Some(vec![(index, whole_share(outlook.fit(demand, index, node)?, whole, placer)?)])
        });
    }
    let unbeatable = placers.iter_mut().filter_map(|placer| placer.ideal_ring(gpus)).max();

    let mut next_weight = with_room.first().map(|room| room.weight);
    while let Some(weight) = next_weight {
        let rooms = with_room.range(Room { weight, free_gpus: gpus, ..Room::default() }..);
        let mut best: Option<(Option<Link>, Placement)> = None;
        for room in rooms.take_while(|room| room.weight == weight) {
            let node = &*nodes[room.node];
            let placer = &mut placers[node.class];
            let could_win = best.as_ref().is_none_or(|(ring, _)| placer.ideal_ring(gpus) > *ring);
            if !could_win || !pool.nodes.contains(room.node) {
                continue;
            }
            let fit = outlook.fit(demand, room.node, node);
            let Some(share) = fit.and_then(|fit| whole_share(fit, whole, placer)) else { continue };
            let ring = share.quality.ring.filter(|_| gpus > 1);
            if best.as_ref().is_none_or(|(best_ring, _)| ring > *best_ring) {
                best = Some((ring, vec![(room.node, share)]));
            }
            if ring >= unbeatable {
                break;
            }
        }
        if let Some((_, placement)) = best {
            return Some(placement);
        }
        let heavier = Room { weight: weight.checked_add(1)?, ..Room::default() };
        next_weight = with_room.range(heavier..).next().map(|room| room.weight);
    }
    None
}

fn whole_share(fit: Fit<'_>, whole: Part, placer: &mut Placer) -> Option<NodeShare> {
    (fit.holds(whole) && fit.offer(placer).is_some()).then(|| fit.share(whole, placer))?
}

/// Goes by the network, then by weight, by what each node covers of the job and by the tightest fit.
pub fn any_nodes<'a>(
    search: &Search<'_>,
    fits: impl Iterator<Item = (NodeIndex, Fit<'a>)>,
    placers: &mut [Placer],
) -> Option<Placement> {
    let mut when_idle = BTreeMap::new();
    let offer = |(index, fit): (NodeIndex, Fit<'a>)| {
        let mut own = || Some(Offer::new(index, fit, fit.offer(&mut placers[fit.node.class])?));
        if !fit.usage.is_idle() || fit.demand.resources.enforce_binding {
            return own();
        }
        Some(when_idle.entry(fit.node.build).or_insert_with(own).as_ref()?.of_twin(index, fit))
    };
    let mut offers: Vec<Offer<'_>> = fits.filter_map(offer).collect();
    if !Supply::of(&offers).meets(&search.goal.need) {
        return None;
    }
    offers.sort_unstable_by_key(Offer::rank);
    let chosen = search.best(&offers)?;
    let placement = shares(search.goal.demand, &chosen.offers, None, placers)?;
    // An exclusive job has all that its nodes offer, even where different GPUs are withheld.
    let has_whole_nodes = search.goal.demand.resources.sharing == Sharing::Exclusive;
    let ignores_rails = search.goal.demand.first_free && !search.bounds.same_rails;
    if has_whole_nodes || ignores_rails || rails::are_aligned(&placement) {
        return Some(placement);
    }
    rails::align(search, &offers, &chosen, &placement, placers)
        .or_else(|| (!search.bounds.same_rails).then_some(placement))
}

/// Divides the job among the nodes. With `rails`, it gets no GPUs but those.
pub fn shares(
    demand: &Demand,
    taken: &[Offer<'_>],
    rails: Option<GpuSet>,
    placers: &mut [Placer],
) -> Option<Placement> {
    let mut offers = taken.to_vec();
    offers.sort_by_key(|offer| offer.index);
    let parts = divide(demand, &offers);
    let share = |(&Offer { index, fit, .. }, part): (&Offer<'_>, Part)| {
        let narrowed = rails.map(|rails| {
            let off_rails = fit.node.machine.all_gpus().difference(rails);
            Usage { gpus: fit.usage.gpus.union(off_rails), ..fit.usage.clone() }
        });
        let fit = Fit { usage: narrowed.as_ref().unwrap_or(fit.usage), ..fit };
        Some((index, fit.share(part, &mut placers[fit.node.class])?))
    };
    offers.iter().zip(parts).map(share).collect::<Option<_>>().map(in_natural_order)
}

fn divide(demand: &Demand, offers: &[Offer<'_>]) -> Vec<Part> {
    let Demand { need, resources, .. } = demand;
    // Slurm fills one node after another. Collectives between GPUs want equal parts.
    let evenly = need.has_gpus()
        || resources.sharing == Sharing::Exclusive
        || resources.tasks_per_node.is_some()
        || resources.overcommit
        || resources.spread;
    let most = |of: fn(Part) -> u32| offers.iter().map(|offer| of(offer.most)).collect::<Vec<_>>();
    let tasks = deal(need.tasks, need.min_node_tasks, &most(|part| part.tasks), evenly);
    let gpus = deal(need.total_gpus(), 1, &most(|part| part.gpus), true);
    tasks.into_iter().zip(gpus).map(|(tasks, gpus)| demand.part_with(tasks, gpus)).collect()
}

/// Gives each node `least`, and then deals out the rest of the total within the nodes' limits.
fn deal(total: Option<u32>, least: u32, limits: &[u32], evenly: bool) -> Vec<u32> {
    let mut counts = vec![least; limits.len()];
    let mut left =
        counts.iter().fold(total.unwrap_or(0), |left, count| left.saturating_sub(*count));
    loop {
        let open = counts.iter().zip(limits).filter(|(count, limit)| count < limit).count() as u32;
        if left == 0 || open == 0 {
            return counts;
        }
        let helping = if evenly { (left / open).max(1) } else { left };
        for (count, limit) in counts.iter_mut().zip(limits) {
            let more = helping.min(left).min(limit.saturating_sub(*count));
            (*count, left) = (*count + more, left - more);
        }
    }
}
