//! How the tasks of a step differ in what they have used.

/// One quantity, over the tasks of which it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spread {
    pub tasks: u32,
    pub total: u64,
    pub max: u64,
    pub max_rank: u32,
    pub min: u64,
    pub min_rank: u32,
}

impl Spread {
    pub fn of_task(rank: u32, amount: u64) -> Self {
        Self { tasks: 1, total: amount, max: amount, max_rank: rank, min: amount, min_rank: rank }
    }

    /// Of equals the lowest rank is kept, so the order in which nodes report does not matter.
    fn add(&mut self, other: Self) {
        if self.tasks == 0 {
            *self = other;
        } else if other.tasks > 0 {
            self.tasks = self.tasks.saturating_add(other.tasks);
            self.total = self.total.saturating_add(other.total);
            if (other.max, self.max_rank) > (self.max, other.max_rank) {
                (self.max, self.max_rank) = (other.max, other.max_rank);
            }
            if (other.min, other.min_rank) < (self.min, self.min_rank) {
                (self.min, self.min_rank) = (other.min, other.min_rank);
            }
        }
    }

    fn names(&self, rank: u32) -> bool {
        self.tasks > 0 && [self.max_rank, self.min_rank].contains(&rank)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskHome {
    pub rank: u32,
    pub node: String,
}

/// Of tasks that have ended, each with its child processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskUsage {
    /// In milliseconds.
    pub cpu: Spread,
    /// The peak, in bytes.
    pub resident: Spread,
    /// The peak of virtual memory, in bytes. A task that ended before it was looked at has none.
    pub mapped: Spread,
    /// Page faults that needed the disk.
    pub faults: Spread,
    /// Bytes, through any kind of file.
    pub read: Spread,
    pub written: Spread,
    /// Of the ranks that the spreads name, and no others, so a step of any size has a small record.
    pub homes: Vec<TaskHome>,
}

impl TaskUsage {
    fn spreads(&self) -> [Spread; 6] {
        [self.cpu, self.resident, self.mapped, self.faults, self.read, self.written]
    }

    /// Notes that all of its tasks ran on this node.
    pub fn on_node(self, node: &str) -> Self {
        let known = self.spreads().into_iter().filter(|spread| spread.tasks > 0);
        let mut ranks = Vec::from_iter(known.flat_map(|it| [it.max_rank, it.min_rank]));
        ranks.sort_unstable();
        ranks.dedup();
        let homes = ranks.into_iter().map(|rank| TaskHome { rank, node: node.into() }).collect();
        Self { homes, ..self }
    }

    pub fn node_of(&self, rank: u32) -> Option<&str> {
        self.homes.iter().find(|home| home.rank == rank).map(|home| home.node.as_str())
    }

    pub fn add(&mut self, other: &Self) {
        let Self { cpu, resident, mapped, faults, read, written, .. } = self;
        let own = [cpu, resident, mapped, faults, read, written];
        own.into_iter().zip(other.spreads()).for_each(|(own, more)| own.add(more));
        let spreads = self.spreads();
        self.homes.extend_from_slice(&other.homes);
        self.homes.retain(|home| spreads.iter().any(|spread| spread.names(home.rank)));
        self.homes.sort_by_key(|home| home.rank);
        self.homes.dedup_by_key(|home| home.rank);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_add_up_alike_in_any_order() {
        let sum = |ranks: [u32; 4]| {
            let mut sum = TaskUsage::default();
            for rank in ranks {
                let read = Spread::of_task(rank, [5, 9, 2, 9][rank as usize]);
                sum.add(&TaskUsage { read, ..TaskUsage::default() }.on_node(&format!("n{rank}")));
            }
            sum
        };
        let all = sum([0, 1, 2, 3]);
        assert_eq!(all, sum([3, 2, 0, 1]));
        let read = Spread { tasks: 4, total: 25, max: 9, max_rank: 1, min: 2, min_rank: 2 };
        assert_eq!((all.read, all.mapped), (read, Spread::default()));
        assert_eq!(
            [0, 1, 2, 3].map(|rank| all.node_of(rank)),
            [None, Some("n1"), Some("n2"), None]
        );
    }
}
