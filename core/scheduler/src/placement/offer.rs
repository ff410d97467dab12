//! What nodes offer a job, and taking enough of those offers, with no thought of the network.

use std::cmp::Reverse;

use super::{Demand, Fit, Need, Part, Pool};
use crate::cluster::{NodeIndex, NodeSet};

#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub index: NodeIndex,
    pub fit: Fit<'a>,
    pub most: Part,
    pub weight: u32,
    /// How much of the job's scarcer total it covers, in millionths.
    coverage: u32,
    /// Its free GPUs and cores, where the tightest fit counts.
    tightness: (u32, u32),
}

impl<'a> Offer<'a> {
    pub fn new(index: NodeIndex, fit: Fit<'a>, most: Part) -> Self {
        let supply = Supply { nodes: u32::MAX, tasks: most.tasks, gpus: most.gpus };
        let coverage = u32::try_from(supply.coverage(&fit.demand.need)).unwrap_or(u32::MAX);
        let Fit { demand, node, usage } = fit;
        let tightness = match demand.first_free {
            true => (0, 0),
            false => (node.free_gpus(usage).len(), node.free_core_count(usage)),
        };
        Self { index, fit, most, weight: node.config.weight, coverage, tightness }
    }

    /// The same from a node that is just like this one.
    pub fn of_twin(self, index: NodeIndex, fit: Fit<'a>) -> Self {
        Self { index, fit, ..self }
    }

    /// Less is better: by weight, then by what it covers of the job, then by the tightest fit.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.weight, Reverse(self.coverage), self.tightness, self.index)
    }
}

pub fn indexes(offers: &[Offer<'_>]) -> Vec<NodeIndex> {
    offers.iter().map(|offer| offer.index).collect()
}

/// The sum of some offers.
#[derive(Clone, Copy, Default)]
pub struct Supply {
    nodes: u32,
    tasks: u32,
    gpus: u32,
}

impl Supply {
    pub fn of(offers: &[Offer<'_>]) -> Self {
        Self::default().with(offers)
    }

    pub fn with(self, offers: &[Offer<'_>]) -> Self {
        offers.iter().fold(self, |sum, offer| Self {
            nodes: sum.nodes.saturating_add(1),
            tasks: sum.tasks.saturating_add(offer.most.tasks),
            gpus: sum.gpus.saturating_add(offer.most.gpus),
        })
    }

    pub fn meets(self, need: &Need) -> bool {
        self.nodes >= need.min_nodes
            && need.tasks <= Some(self.tasks)
            && need.total_gpus() <= Some(self.gpus)
    }

    /// How much of the job's scarcest total this is, in millionths.
    pub fn coverage(self, need: &Need) -> u64 {
        let ratio = |part: u32, total: u32| u64::from(part) * 1_000_000 / u64::from(total.max(1));
        let by_tasks = need.tasks.map(|total| ratio(self.tasks, total));
        let by_gpus = need.total_gpus().map(|total| ratio(self.gpus, total));
        by_tasks.into_iter().chain(by_gpus).fold(ratio(self.nodes, need.min_nodes), u64::min)
    }
}

/// What the offers that are taken must amount to.
#[derive(Clone)]
pub struct Goal<'g> {
    pub demand: &'g Demand,
    pub pool: &'g Pool,
    /// The demand's own, or that with the number of nodes settled.
    pub need: Need,
}

impl Goal<'_> {
    pub fn with_node_count(&self, count: u32) -> Self {
        let need = Need {
            min_nodes: count,
            max_nodes: count,
            wants_most_nodes: false,
            ..self.need.clone()
        };
        Self { need, ..*self }
    }

    pub fn requires(&self, offer: &Offer<'_>) -> bool {
        self.demand.required.binary_search(&offer.index).is_ok()
    }

    pub fn is_met_by(&self, taken: &[Offer<'_>]) -> bool {
        let count_in = |nodes: &NodeSet| taken.iter().filter(|it| nodes.contains(it.index)).count();
        Supply::of(taken).meets(&self.need)
            && taken.len() <= self.need.max_nodes as usize
            && taken.iter().filter(|it| self.requires(it)).count() == self.demand.required.len()
            && self.pool.quotas.iter().all(|(nodes, count)| count_in(nodes) >= *count as usize)
    }

    /// Takes the lightest, of those the ones that cover the most, and otherwise goes in order.
    pub fn take<'a>(&self, mut offers: Vec<Offer<'a>>) -> Option<Vec<Offer<'a>>> {
        if !Supply::of(&offers).meets(&self.need) {
            return None;
        }
        if self.demand.resources.contiguous {
            return self.take_neighbours(offers);
        }
        offers.sort_by_key(|offer| (offer.weight, Reverse(offer.coverage)));
        self.take_in_order(&offers).or_else(|| {
            // The lightest nodes are too small for so few of them to do.
            offers.sort_by_key(|offer| Reverse(offer.coverage));
            self.take_in_order(&offers)
        })
    }

    /// Takes the named nodes, then those that quotas call for, then the rest in the order given.
    fn take_in_order<'a>(&self, offers: &[Offer<'a>]) -> Option<Vec<Offer<'a>>> {
        let (mut taken, mut rest): (Vec<_>, Vec<_>) =
            offers.iter().copied().partition(|offer| self.requires(offer));
        for (nodes, count) in &self.pool.quotas {
            let have = taken.iter().filter(|offer| nodes.contains(offer.index)).count();
            let matching = rest.extract_if(.., |offer| nodes.contains(offer.index));
            taken.extend(matching.take((*count as usize).saturating_sub(have)));
        }
        self.fill(taken, &rest)
    }

    fn take_neighbours<'a>(&self, mut offers: Vec<Offer<'a>>) -> Option<Vec<Offer<'a>>> {
        offers.sort_by_key(|offer| offer.index);
        let runs = offers.chunk_by(|a, b| a.index + 1 == b.index);
        let mut starts = runs.flat_map(|run| (0..run.len()).map(move |start| &run[start..]));
        starts.find_map(|run| self.fill(Vec::new(), run))
    }

    /// Adds offers in order for as long as the job wants more.
    fn fill<'a>(&self, mut taken: Vec<Offer<'a>>, more: &[Offer<'a>]) -> Option<Vec<Offer<'a>>> {
        let (need, mut supply) = (&self.need, Supply::of(&taken));
        for &offer in more {
            if supply.nodes >= need.max_nodes || supply.meets(need) && !need.wants_most_nodes {
                break;
            }
            supply = supply.with(&[offer]);
            taken.push(offer);
        }
        self.is_met_by(&taken).then_some(taken)
    }
}
