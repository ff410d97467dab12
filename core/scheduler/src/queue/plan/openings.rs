//! The nodes in the order in which their running jobs leave room, so that a search for a start
//! reads only those that could matter by then.

use std::collections::BTreeSet;

use skerry_model::{GpuSet, Timestamp};
use skerry_topology::Machine;

use super::span::{Holder, Stay};
use super::timeline::Portion;
use crate::cluster::NodeIndex;

/// There is one order for each of these numbers of GPUs. Room is always also a core.
const SIZES: [u32; 6] = [0, 1, 2, 4, 8, 16];
const ALREADY: Timestamp = Timestamp(i64::MIN);

#[derive(Clone, Default)]
pub(super) struct Openings {
    orders: [BTreeSet<(Timestamp, NodeIndex)>; SIZES.len()],
    by_node: Vec<Option<[Timestamp; SIZES.len()]>>,
}

impl Openings {
    /// Before its time, a node has no room for so many GPUs.
    pub fn for_gpus(&self, gpus: u32) -> impl Iterator<Item = (Timestamp, NodeIndex)> {
        self.orders[SIZES.iter().rposition(|&size| size <= gpus).unwrap_or(0)].iter().copied()
    }

    pub fn follow(&mut self, node: NodeIndex, machine: &Machine, stays: &[Stay<Portion>]) {
        let mut runs = Vec::from_iter(stays.iter().filter(|stay| stay.holder == Holder::Run));
        runs.sort_unstable_by_key(|stay| std::cmp::Reverse(stay.span.until));
        // Going back in time from the last end, ever more is held.
        let (mut times, mut gpus, mut cores) = ([ALREADY; SIZES.len()], GpuSet::default(), 0_u32);
        for Stay { span, holds, .. } in runs {
            (gpus, cores) = (gpus.union(holds.gpus), cores.saturating_add(holds.cores));
            let free = machine.all_gpus().difference(gpus).len();
            for (time, size) in times.iter_mut().zip(SIZES) {
                if free < size || cores >= machine.cores() {
                    *time = span.until.max(*time);
                }
            }
        }
        if self.by_node.len() <= node {
            self.by_node.resize(node + 1, None);
        }
        let old = self.by_node[node].replace(times);
        for (size, order) in self.orders.iter_mut().enumerate() {
            let old = old.map(|old| old[size]);
            if old != Some(times[size]) {
                old.map(|old| order.remove(&(old, node)));
                order.insert((times[size], node));
            }
        }
    }
}
