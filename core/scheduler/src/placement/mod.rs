//! The choice of nodes for a job, and of what it gets on each.

mod diagnose;
mod fabric;
mod fit;
mod foothold;
mod gpus;
mod least;
mod need;
mod offer;
mod select;
mod terms;
mod what_if;

use std::collections::BTreeMap;
use std::sync::Arc;

use skerry_model::{Constraint, FeatureExpr, NodeShare, Refusal, Resources, natural_order};

use crate::cluster::{
    Cluster, Fleet, Network, Node, NodeIndex, NodeSet, PartitionNodes, Tenant, Usage, rooms_for,
};
pub use diagnose::diagnose;
pub use fabric::blame_network;
use fabric::{Bounds, Search};
use fit::Fit;
pub use fit::{Part, largest};
pub use foothold::Foothold;
use gpus::GpuFilter;
use offer::Goal;
use terms::Floor;

pub use need::{GpuCount, Need, gpu_count, gpus_per_node};

/// A request worked out against one partition's nodes.
#[derive(Clone, Debug)]
pub struct Demand {
    pub resources: Arc<Resources>,
    pub need: Need,
    pub track_memory: bool,
    first_free: bool,
    /// Must all be among the job's nodes.
    pub required: Vec<NodeIndex>,
    /// Sets of nodes, any one of which can serve the whole job, in order of preference.
    pools: Vec<Pool>,
    /// Every node in any pool.
    pub eligible: NodeSet,
    /// Left out when asking whether it could ever run.
    bounds: Bounds,
    pub gpus: GpuFilter,
    floor: Floor,
    /// No one model of GPU could hold the job, so its nodes may differ in theirs.
    pub crosses_models: bool,
    /// The most GPUs that an eligible node has.
    widest: u32,
    /// Likewise CPUs.
    most_cpus: u32,
    /// Worked out when a limit first asks.
    least: std::sync::OnceLock<skerry_model::Tres>,
}

#[derive(Clone, Debug)]
struct Pool {
    nodes: NodeSet,
    /// At least so many of the job's nodes must come from each set.
    quotas: Vec<(NodeSet, u32)>,
}

/// In the nodes' natural order.
pub type Placement = Vec<(NodeIndex, NodeShare)>;

impl Demand {
    pub fn new(
        resources: Arc<Resources>,
        partition: &PartitionNodes,
        cluster: &Cluster,
        track_memory: bool,
    ) -> Result<Self, Refusal> {
        let mut need = Need::of(&resources)?;
        need.max_nodes = need
            .max_nodes
            .min(partition.partition.max_nodes.unwrap_or(u32::MAX))
            .max(need.min_nodes);
        let mut required = cluster.indexes_of(&resources.required_nodes)?;
        required.sort_unstable();
        required.dedup();
        let mut allowed = cluster.set_of(
            partition.members.ones().filter(|&index| suits(&resources, cluster.node(index))),
        );
        let excluded =
            resources.excluded_nodes.names().iter().filter_map(|name| cluster.index_of(name));
        allowed.difference_with(&cluster.set_of(excluded));
        // As in Slurm, naming more nodes than the job can use gives it a choice among them.
        if required.len() > Need::of(&resources)?.max_nodes as usize {
            allowed.intersect_with(&cluster.set_of(required.drain(..)));
        }

        let preferred =
            resources.prefer.iter().flat_map(|prefer| pools(Some(prefer), &allowed, cluster));
        let pools: Vec<Pool> =
            preferred.chain(pools(resources.constraint.as_ref(), &allowed, cluster)).collect();
        let eligible = cluster.set_of(pools.iter().flat_map(|pool| pool.nodes.ones()));
        let bounds = Bounds::asked_by(&resources);
        let gpus = GpuFilter::new(&resources, &need, &eligible, cluster);
        let widths = eligible.ones().map(|index| cluster.node(index).machine.all_gpus().len());
        let widest = widths.max().unwrap_or(0);
        let most_cpus =
            eligible.ones().map(|it| cluster.node(it).machine.cpus()).max().unwrap_or(0);
        let (floor, crosses_models) = Default::default();
        Ok(Self {
            resources,
            need,
            track_memory,
            first_free: cluster.first_free,
            required,
            pools,
            eligible,
            bounds,
            gpus,
            floor,
            crosses_models,
            widest,
            most_cpus,
            least: Default::default(),
        })
    }

    /// Makes the job wait for nodes that lie as close together as those of `ideal`.
    fn hold_out_for(&mut self, ideal: &Placement, network: &Network) {
        self.bounds = self.bounds.up_to(ideal, network);
    }

    fn search<'s>(&'s self, pool: &'s Pool, network: &'s Network, bounds: Bounds) -> Search<'s> {
        Search { goal: Goal { demand: self, pool, need: self.need.clone() }, network, bounds }
    }

    /// The same request, kept off some nodes.
    pub fn without(&self, nodes: &NodeSet) -> Self {
        let mut narrowed = self.clone();
        narrowed.pools.iter_mut().for_each(|pool| pool.nodes.difference_with(nodes));
        narrowed.eligible.difference_with(nodes);
        narrowed
    }

    /// A part with these numbers, or with the tasks that its GPUs imply.
    fn part_with(&self, tasks: u32, gpus: u32) -> Part {
        Part {
            tasks: self.need.tasks_per_gpu.map_or(tasks, |each| each.saturating_mul(gpus)),
            gpus,
        }
    }

    /// The most CPUs and GPUs that all but one of its nodes could give.
    pub fn most_elsewhere(&self) -> (u32, u32) {
        let others = self.need.max_nodes.saturating_sub(1);
        (self.most_cpus.saturating_mul(others), self.widest.saturating_mul(others))
    }

    /// The least that any one of its nodes can take, even if the others give all their GPUs.
    fn least_part(&self) -> Part {
        let need = &self.need;
        let (_, by_others) = self.most_elsewhere();
        let gpus = need.total_gpus().unwrap_or(0).saturating_sub(by_others).max(1);
        self.part_with(need.min_node_tasks, gpus)
    }

    /// A node with fewer GPUs free is of no use to it.
    pub fn least_gpus(&self) -> u32 {
        let least = self.least_part();
        self.need.gpu_count_on_node(least.tasks, least.gpus)
    }

    /// The best that is free now.
    pub fn place_now(&self, cluster: &mut Cluster, outlook: &Outlook) -> Option<Placement> {
        self.pools.iter().find_map(|pool| {
            let is_simple = self.need.min_nodes == 1
                && self.required.is_empty()
                && pool.quotas.is_empty()
                && self.resources.segment <= Some(1);
            if is_simple && (self.need.max_nodes == 1 || !self.need.wants_most_nodes) {
                let found = select::single_node(self, pool, cluster, outlook);
                if found.is_some() || self.need.max_nodes == 1 {
                    return found;
                }
            }
            let (network, gpus) = (cluster.network(), self.least_gpus());
            self.on_best_model(pool, cluster, |demand, pool, cluster| {
                let Cluster { nodes, with_room, placers, .. } = cluster;
                let open = rooms_for(with_room, gpus)
                    .map(|room| room.node)
                    .filter(|&index| pool.nodes.contains(index));
                let fits = open
                    .filter_map(|index| Some((index, outlook.fit(demand, index, &nodes[index])?)));
                select::any_nodes(&demand.search(pool, &network, self.bounds), fits, placers)
            })
        })
    }

    /// Where it would fit among the nodes in service, full ones included, under this outlook.
    pub fn place_later(&self, cluster: &mut Cluster, outlook: &Outlook) -> Option<Placement> {
        let network = cluster.network();
        let place = |demand: &Self, pool: &Pool, Cluster { nodes, placers, .. }: &mut Cluster| {
            let none = NodeSet::new();
            let open = pool.nodes.difference(outlook.closed.as_ref().unwrap_or(&none));
            let serving = open.filter(|&index| nodes[index].is_in_service());
            let fits = serving
                .filter_map(|index| Some((index, outlook.fit(demand, index, &nodes[index])?)));
            select::any_nodes(&demand.search(pool, &network, self.bounds), fits, placers)
        };
        self.pools.iter().find_map(|pool| self.on_best_model(pool, cluster, place))
    }

    /// Whether it would fit on that hardware, if nothing ran there.
    pub fn fits_when_idle(&self, cluster: &mut Cluster, fleet: Fleet) -> bool {
        self.place_when_idle(cluster, fleet).is_some()
    }

    pub fn place_when_idle(&self, cluster: &mut Cluster, fleet: Fleet) -> Option<Placement> {
        let (network, usage) = (cluster.network(), &fleet.idle_usage());
        let place = |demand: &Self, pool: &Pool, Cluster { nodes, placers, .. }: &mut Cluster| {
            let counted = pool.nodes.ones().filter(|&index| fleet.includes(&nodes[index]));
            let fits = counted.map(|index| (index, Fit { demand, node: &nodes[index], usage }));
            select::any_nodes(&demand.search(pool, &network, Bounds::default()), fits, placers)
        };
        self.pools.iter().find_map(|pool| self.on_best_model(pool, cluster, place))
    }
}

/// The state of the nodes that a placement has to reckon with.
#[derive(Default)]
pub struct Outlook {
    /// For the nodes on which that is not their present usage.
    pub usage: BTreeMap<NodeIndex, Usage>,
    /// None pays no heed to `--exclusive=user`.
    pub newcomer: Option<Tenant>,
    /// The nodes that it may not use.
    pub closed: Option<NodeSet>,
}

impl Outlook {
    fn is_closed(&self, index: NodeIndex) -> bool {
        self.closed.as_ref().is_some_and(|closed| closed.contains(index))
    }

    /// None if the node does not admit the newcomer.
    fn fit<'a>(&'a self, demand: &'a Demand, index: NodeIndex, node: &'a Node) -> Option<Fit<'a>> {
        if self.is_closed(index) {
            return None;
        }
        let usage = self.usage.get(&index).unwrap_or(&node.usage);
        self.newcomer.is_none_or(|newcomer| usage.admits(newcomer)).then_some(Fit {
            demand,
            node,
            usage,
        })
    }
}

/// Tests what does not depend on other jobs. A node that has yet to describe itself might suit.
fn suits(resources: &Resources, node: &Node) -> bool {
    let layout_may_do = has_layout(resources, node) || !node.is_described();
    resources.tmp_disk <= Some(node.config.tmp_disk) && layout_may_do
}

fn has_layout(resources: &Resources, node: &Node) -> bool {
    resources.sockets_per_node <= Some(node.machine.sockets)
        && resources.cores_per_socket <= Some(node.machine.cores_per_socket)
        && resources.threads_per_core <= Some(node.machine.threads_per_core)
}

fn pools(constraint: Option<&Constraint>, allowed: &NodeSet, cluster: &Cluster) -> Vec<Pool> {
    let Some(constraint) = constraint else {
        return vec![Pool { nodes: allowed.clone(), quotas: Vec::new() }];
    };
    let having = |features: &FeatureExpr, among: &NodeSet| {
        cluster.set_of(
            among.ones().filter(|&index| features.holds_for(cluster.node(index).features())),
        )
    };
    let pool = |nodes: NodeSet| {
        let quotas =
            constraint.quotas.iter().map(|(features, count)| (having(features, &nodes), *count));
        Pool { quotas: quotas.collect(), nodes }
    };
    let matching = having(&constraint.every, allowed);
    if constraint.one_for_all.is_empty() {
        return vec![pool(matching)];
    }
    constraint.one_for_all.iter().map(|features| pool(having(features, &matching))).collect()
}

fn in_natural_order(mut placement: Placement) -> Placement {
    placement.sort_by(|a, b| natural_order(&a.1.node, &b.1.node));
    placement
}
