//! One line of sinfo: nodes that look alike, with the first partition in which they were met.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use skerry_model::{ClusterView, Hostlist, NodeView, Outage, Partition, Uid};

use crate::slurm::display::node::{BaseState, NodeState, outage_author};
use crate::slurm::display::user_name;
use crate::slurm::table::{Column, Merge};

/// What is the same for every line.
pub struct Context {
    pub cluster: ClusterView,
    /// The cluster was asked for by name, and so has one in the listing.
    pub is_named: bool,
    /// Those who took nodes out of service, each looked up once and only if shown.
    pub user_names: RefCell<HashMap<Uid, String>>,
}

pub struct Group {
    pub context: Rc<Context>,
    /// Positions in the cluster's lists. The nodes ascend, and there may be none.
    pub partition: usize,
    pub nodes: Vec<usize>,
}

/// Nodes or CPUs, by what they are doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub allocated: u64,
    pub idle: u64,
    pub other: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.allocated + self.idle + self.other
    }
}

impl Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.allocated, self.idle, self.other, self.total())
    }
}

/// The least and the most of a figure among a line's nodes. Prints as `16` or `16+`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub min: u64,
    pub max: u64,
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.min, if self.max > self.min { "+" } else { "" })
    }
}

/// What stands for a figure that a node has not reported, so that it sorts last.
pub const UNREPORTED: u64 = u64::MAX;

impl Span {
    /// `3`, `3-7` or `3-N/A`.
    pub fn both_ends<T: Display>(self, show: fn(u64) -> T) -> impl Display {
        fmt::from_fn(move |f| match (self.min, self.max) {
            (UNREPORTED, _) => f.write_str("N/A"),
            (min, UNREPORTED) => write!(f, "{}-N/A", show(min)),
            (min, max) if min < max => write!(f, "{}-{}", show(min), show(max)),
            (only, _) => show(only).fmt(f),
        })
    }
}

impl Group {
    pub fn partition(&self) -> &Partition {
        &self.context.cluster.partitions[self.partition]
    }

    pub fn views(&self) -> impl Iterator<Item = &NodeView> {
        self.nodes.iter().filter_map(|&position| self.context.cluster.nodes.get(position))
    }

    /// It speaks for the rest in every column that kept unlike nodes apart.
    pub fn first(&self) -> Option<&NodeView> {
        self.views().next()
    }

    pub fn state(&self) -> Option<NodeState> {
        self.first().map(NodeState::of)
    }

    pub fn outage(&self) -> Option<Outage> {
        self.first()?.reason()
    }

    pub fn outage_author(&self) -> Option<(String, Uid)> {
        let uid = outage_author(&self.outage()?);
        let mut names = self.context.user_names.borrow_mut();
        Some((names.entry(uid).or_insert_with(|| user_name(uid)).clone(), uid))
    }

    pub fn hosts(&self, name: fn(&NodeView) -> &str) -> Hostlist {
        self.views().map(name).collect()
    }

    pub fn span<T: Into<u64>>(&self, figure: fn(&NodeView) -> T) -> Span {
        let figures = || self.views().map(|node| figure(node).into());
        Span { min: figures().min().unwrap_or(0), max: figures().max().unwrap_or(0) }
    }

    pub fn load(&self) -> Span {
        self.span(|node| node.load.map_or(UNREPORTED, |load| load.load.into()))
    }

    pub fn free_memory(&self) -> Span {
        self.span(|node| node.load.map_or(UNREPORTED, |load| load.free_memory.0))
    }

    /// Sockets, cores and threads.
    pub fn geometry(&self) -> [Span; 3] {
        [
            self.span(|node| node.sockets),
            self.span(|node| node.cores_per_socket),
            self.span(|node| node.threads_per_core),
        ]
    }

    /// `split` tells how much of a node is busy, and how much there is.
    fn usage(&self, split: impl Fn(&NodeView) -> (u32, u32)) -> Usage {
        let mut usage = Usage::default();
        for node in self.views() {
            let (state, (busy, all)) = (NodeState::of(node), split(node));
            let is_out = state.drain || state.base == BaseState::Down;
            usage.allocated += u64::from(busy);
            *if is_out { &mut usage.other } else { &mut usage.idle } +=
                u64::from(all.saturating_sub(busy));
        }
        usage
    }

    pub fn node_usage(&self) -> Usage {
        self.usage(|node| (NodeState::of(node).is_busy().into(), 1))
    }

    pub fn cpu_usage(&self) -> Usage {
        let withheld = |node: &NodeView| {
            let cpus = node.record.health.cores().len().saturating_mul(node.threads_per_core);
            cpus.min(node.cpus().saturating_sub(node.allocated_cpus))
        };
        let mut usage = self.usage(|node| (node.allocated_cpus, node.cpus() - withheld(node)));
        usage.other += self.views().map(|node| u64::from(withheld(node))).sum::<u64>();
        usage
    }
}

/// Joins the lines that agree in all of these columns.
pub fn merge(lines: Vec<Group>, columns: &[&Column<Group>], exact: bool) -> Vec<Group> {
    let must_agree = |column: &&&Column<Group>| match column.merge {
        Merge::Never => true,
        Merge::AsRange => exact,
        Merge::AsSum => false,
    };
    let (mut merged, mut positions) = (Vec::<Group>::new(), HashMap::new());
    for line in lines {
        let key =
            Vec::from_iter(columns.iter().filter(must_agree).map(|column| column.text(&line)));
        let position = *positions.entry(key).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(earlier) => earlier.nodes.extend(line.nodes),
            None => merged.push(line),
        }
    }
    for line in &mut merged {
        // A node of several partitions may have come once for each.
        line.nodes.sort_unstable();
        line.nodes.dedup();
    }
    merged
}
