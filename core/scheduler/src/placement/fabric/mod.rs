//! The choice between nodes, by where they lie in the network.

mod groups;
pub mod rails;
mod refusal;
mod segments;

use std::cmp::Reverse;

use skerry_model::Resources;
use skerry_topology::NicFabric;

use super::offer::{Goal, Offer, Supply, indexes};
use super::{Placement, largest};
use crate::cluster::{Network, Spread};
pub use refusal::blame_network;

/// What a job waits for rather than take the best that is free.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    blocks: Option<u32>,
    leaves: Option<u32>,
    pub same_rails: bool,
}

impl Bounds {
    pub fn asked_by(resources: &Resources) -> Self {
        let leaves = resources.switches.map(|limit| limit.leaves).filter(|&leaves| leaves > 0);
        Self { leaves, ..Self::default() }
    }

    /// Also demands all that `ideal` has.
    pub fn up_to(self, ideal: &Placement, network: &Network) -> Self {
        let Spread { blocks, leaves } = spread_of(ideal, network);
        Self {
            blocks: Some(blocks),
            leaves: Some(leaves.min(self.leaves.unwrap_or(leaves))),
            same_rails: rails::are_aligned(ideal),
        }
    }

    fn admit(self, spread: Spread) -> bool {
        self.blocks.is_none_or(|most| spread.blocks <= most)
            && self.leaves.is_none_or(|most| spread.leaves <= most)
    }
}

pub fn spread_of(placement: &Placement, network: &Network) -> Spread {
    network.spread(&Vec::from_iter(placement.iter().map(|(index, _)| *index)))
}

/// Nodes that together hold the job.
pub struct Choice<'a> {
    pub offers: Vec<Offer<'a>>,
    pub spread: Spread,
}

impl Choice<'_> {
    fn weight(&self) -> Option<u32> {
        self.offers.iter().map(|offer| offer.weight).max()
    }
}

pub struct Search<'s> {
    pub goal: Goal<'s>,
    pub network: &'s Network,
    pub bounds: Bounds,
}

impl Search<'_> {
    /// The best nodes among the offers, which come best first.
    pub fn best<'a>(&self, offers: &[Offer<'a>]) -> Option<Choice<'a>> {
        let anywhere = self.goal.take(offers.to_vec())?;
        if anywhere.len() == 1 && self.segment() == 1 {
            return Some(self.choice_of(anywhere));
        }
        let choices = self.islands(offers).into_iter().filter_map(|it| self.in_island(&it));
        choices.min_by_key(|choice| self.cost(choice))
    }

    /// Less is better.
    fn cost(&self, choice: &Choice<'_>) -> impl Ord + use<> {
        let count = choice.offers.len();
        let wanted = if self.goal.need.wants_most_nodes { count } else { 0 };
        (Reverse(wanted), choice.spread, choice.weight(), count)
    }

    fn segment(&self) -> u32 {
        self.goal.demand.resources.segment.unwrap_or(1).max(1)
    }

    fn choice_of<'a>(&self, offers: Vec<Offer<'a>>) -> Choice<'a> {
        Choice { spread: self.network.spread(&indexes(&offers)), offers }
    }

    /// The sets of nodes that one job may span: one tree, and not both InfiniBand and RoCE.
    fn islands<'a>(&self, offers: &[Offer<'a>]) -> Vec<Vec<Offer<'a>>> {
        let rdma = |offer: &Offer<'_>| self.network.rdma_of(offer.index);
        let kinds = [Some(NicFabric::InfiniBand), Some(NicFabric::Roce)];
        let mut islands = Vec::new();
        for tree in groups::split(offers, &self.network.trees) {
            if kinds.iter().all(|&kind| tree.iter().any(|offer| rdma(offer) == kind)) {
                let without = |kind| tree.iter().filter(|it| rdma(it) != kind).copied().collect();
                islands.extend(kinds.into_iter().rev().map(without));
            } else {
                islands.push(tree);
            }
        }
        islands
    }

    /// Of a range of node counts, takes the largest that keeps within the bounds.
    fn in_island<'a>(&self, offers: &[Offer<'a>]) -> Option<Choice<'a>> {
        let (need, step) = (&self.goal.need, self.segment());
        if !self.goal.demand.resources.node_counts.is_empty() {
            return self.of_listed_count(offers);
        }
        if !need.wants_most_nodes {
            return self.closest(&self.goal, offers);
        }
        let free = self.goal.take(offers.to_vec())?.len() as u32;
        let (least, most) = (need.min_nodes.div_ceil(step), free / step);
        let of = |steps: u32| self.closest(&self.goal.with_node_count(steps * step), offers);
        if most < least {
            return None;
        }
        of(most).or_else(|| {
            let fewer = (least < most).then(|| least..=most - 1)?;
            of(largest(fewer, |steps| of(steps).is_some()))
        })
    }

    /// The largest of the sizes in `--nodes` that can be had, or the smallest if fewest are wanted.
    fn of_listed_count<'a>(&self, offers: &[Offer<'a>]) -> Option<Choice<'a>> {
        let need = &self.goal.need;
        let possible = need.min_nodes..=need.max_nodes.min(offers.len() as u32);
        let is_usable =
            |count: &u32| possible.contains(count) && count.is_multiple_of(self.segment());
        let mut counts =
            Vec::from_iter(self.goal.demand.resources.node_counts.iter().filter(is_usable));
        if need.wants_most_nodes {
            counts.reverse();
        }
        counts.into_iter().find_map(|count| self.closest(&self.goal.with_node_count(count), offers))
    }

    /// The fewest blocks and leaves, and those in the smallest neighbourhood that has as few.
    fn closest<'a>(&self, goal: &Goal<'_>, offers: &[Offer<'a>]) -> Option<Choice<'a>> {
        let overall = self.fewest(goal, offers)?;
        let target = overall.spread;
        let mut best = Some(overall).filter(|choice| self.allows(choice));
        if target == (Spread { blocks: 1, leaves: 1 }) {
            return best;
        }
        for tier in &self.network.neighbourhoods {
            let mut areas = groups::split(offers, tier);
            areas.retain(|area| Supply::of(area).meets(&goal.need));
            areas.sort_by_cached_key(|area| groups::tightness(goal, area, tier));
            let choices = areas.iter().filter_map(|area| self.fewest(goal, area));
            for choice in choices.filter(|choice| self.allows(choice)) {
                let merit = |choice: &Choice<'_>| (choice.spread, choice.weight());
                let is_no_worse = best.as_ref().is_none_or(|best| merit(&choice) <= merit(best));
                if is_no_worse && choice.spread <= target {
                    return Some(choice);
                }
                if best.as_ref().is_none_or(|best| merit(&choice) < merit(best)) {
                    best = Some(choice);
                }
            }
        }
        best
    }

    fn fewest<'a>(&self, goal: &Goal<'_>, offers: &[Offer<'a>]) -> Option<Choice<'a>> {
        let Network { blocks, leaves, .. } = self.network;
        let taken = match self.segment() {
            1 => goal.take(groups::narrow(
                goal,
                groups::narrow(goal, offers.to_vec(), blocks),
                leaves,
            )),
            size => segments::take(goal, offers, size, self.network),
        };
        Some(self.choice_of(taken?))
    }

    /// A job that sizes its own segments, or names all its nodes, is free of `BlockSizes`.
    fn allows(&self, choice: &Choice<'_>) -> bool {
        let demand = self.goal.demand;
        let is_exempt =
            demand.resources.segment.is_some() || demand.required.len() == choice.offers.len();
        self.bounds.admit(choice.spread)
            && (is_exempt || self.network.keeps_block_sizes(&indexes(&choice.offers)))
    }
}
