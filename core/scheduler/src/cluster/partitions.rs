//! Partitions that an administrator creates, changes and deletes, over those of slurm.conf.

use skerry_config::PriorityFlag;
use skerry_model::limits::MAX_NAME_BYTES;
use skerry_model::{Hostlist, Partition, PartitionAction, PartitionUpdate};
use skerry_model::{Refusal, RefusalCode, Sharing, with_suggestion};

use super::{Cluster, assign};
use crate::{Change, Scheduler, StoredPartition};

/// Every change looks at them all.
const MAX_PARTITIONS: usize = 4096;

fn named<'a>(partitions: &'a [Partition], name: &str) -> Option<&'a Partition> {
    partitions.iter().find(|partition| partition.name == name)
}

/// The partitions in force, and the changes that drop the records which slurm.conf has overtaken.
pub(super) fn overlaid(
    configured: &[Partition],
    records: Vec<StoredPartition>,
) -> (Vec<Partition>, Vec<Change>) {
    let (mut partitions, mut resets) = (configured.to_vec(), Vec::new());
    for StoredPartition { current, configured: then, is_deleted } in records {
        match partitions.iter().position(|partition| partition.name == current.name) {
            _ if named(configured, &current.name) != then.as_ref() => {
                resets.push(Change::PartitionReset(current.name));
            }
            Some(at) if is_deleted => drop(partitions.remove(at)),
            Some(at) => partitions[at] = current,
            None => partitions.push(current),
        }
    }
    (partitions, resets)
}

fn apply(partition: &mut Partition, update: &PartitionUpdate) {
    assign(&mut partition.state, &update.state);
    assign(&mut partition.is_default, &update.is_default);
    assign(&mut partition.hidden, &update.hidden);
    assign(&mut partition.root_only, &update.root_only);
    assign(&mut partition.max_time, &update.max_time);
    assign(&mut partition.default_time, &update.default_time.map(Some));
    assign(&mut partition.min_nodes, &update.min_nodes);
    assign(&mut partition.max_nodes, &update.max_nodes);
    assign(&mut partition.priority_tier, &update.priority_tier);
    assign(&mut partition.preempt_mode, &update.preempt_mode.map(Some));
    assign(&mut partition.grace_time, &update.grace_time);
    assign(&mut partition.needs_reservation, &update.needs_reservation);
    assign(&mut partition.job_factor, &update.job_factor);
    assign(&mut partition.billing_weights, &update.billing_weights);
    assign(&mut partition.default_memory, &update.default_memory);
    assign(&mut partition.allow_groups, &update.allow_groups);
    assign(&mut partition.admitted_accounts.allow, &update.allow_accounts);
    assign(&mut partition.admitted_accounts.deny, &update.deny_accounts);
    assign(&mut partition.admitted_qos.allow, &update.allow_qos);
    assign(&mut partition.admitted_qos.deny, &update.deny_qos);
    assign(&mut partition.disable_root_jobs, &update.disable_root_jobs);
    assign(&mut partition.max_memory, &update.max_memory);
    if let Some(defaults) = update.job_defaults {
        partition.default_cpus_per_gpu = defaults.cpus;
        partition.default_memory_per_gpu = defaults.memory;
    }
    let was = partition.sharing;
    partition.sharing = if update.exclusive.unwrap_or(was == Sharing::Exclusive) {
        Sharing::Exclusive
    } else if update.exclusive_user.unwrap_or(was == Sharing::SameUser) {
        Sharing::SameUser
    } else {
        Sharing::Shared
    };
}

impl Scheduler {
    pub fn update_partition(&mut self, update: &PartitionUpdate) -> Result<(), Refusal> {
        let before = self.stored_partitions();
        let mut partitions = self.cluster.partition_list();
        if update.action == PartitionAction::Create {
            partitions.push(self.new_partition(&update.name)?);
        }
        let Some(at) = partitions.iter().position(|partition| partition.name == update.name) else {
            return Err(self.cluster.unknown_partition(&update.name));
        };
        if update.action == PartitionAction::Delete {
            self.check_is_unused(&update.name)?;
            partitions.remove(at);
        } else {
            self.change_partition(&mut partitions[at], update)?;
            if update.is_default == Some(true) {
                partitions.iter_mut().for_each(|it| it.is_default = it.name == update.name);
            }
        }
        self.cluster.set_partitions(partitions);

        let after = self.stored_partitions();
        let gone = before.iter().filter(|stored| !after.contains(stored));
        self.changes.extend(gone.map(|it| Change::PartitionReset(it.current.name.clone())));
        let new = after.into_iter().filter(|stored| !before.contains(stored));
        self.changes.extend(new.map(|stored| Change::Partition(Box::new(stored))));
        self.follow_limits();
        self.reconsider_all();
        Ok(())
    }

    /// How the partitions in force differ from those of slurm.conf.
    pub(super) fn stored_partitions(&self) -> Vec<StoredPartition> {
        let (configured, current) = (&self.settings.partitions, self.cluster.partition_list());
        let deleted = configured.iter().filter(|it| named(&current, &it.name).is_none());
        let changed = current.iter().filter(|it| named(configured, &it.name) != Some(it));
        let record = |partition: &Partition, is_deleted| StoredPartition {
            current: partition.clone(),
            configured: named(configured, &partition.name).cloned(),
            is_deleted,
        };
        deleted.map(|it| record(it, true)).chain(changed.map(|it| record(it, false))).collect()
    }

    /// As in Slurm, it has no nodes until it is given some.
    fn new_partition(&self, name: &str) -> Result<Partition, Refusal> {
        let is_allowed = |c: char| c.is_ascii_graphic() && !",=#\"\\".contains(c);
        let cause = if self.cluster.partition(name).is_some() {
            format!("partition {name} exists already")
        } else if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_allowed) {
            "a partition's name is ASCII, without spaces, commas, quotes, =, # or \\".into()
        } else if self.cluster.partitions.len() >= MAX_PARTITIONS {
            format!("there are {MAX_PARTITIONS} partitions already")
        } else {
            return Ok(Partition {
                nodes: Some(Hostlist::default()),
                min_nodes: 1,
                bills_largest: self.settings.priority.has(PriorityFlag::MaxTres),
                ..Partition::new(name)
            });
        };
        Err(RefusalCode::InvalidPartition.because(cause))
    }

    fn change_partition(
        &self,
        partition: &mut Partition,
        update: &PartitionUpdate,
    ) -> Result<(), Refusal> {
        if let Some(nodes) = &update.nodes {
            self.cluster.indexes_of(nodes)?;
            partition.nodes = Some(nodes.clone().sorted());
        }
        if let Some(qos) = update.qos.as_deref().map(str::to_lowercase) {
            if !qos.is_empty() && self.accounts.qos(&qos).is_none() {
                return Err(RefusalCode::InvalidQos.because(format!("there is no QOS {qos}")));
            }
            partition.qos = Some(qos).filter(|qos| !qos.is_empty());
        }
        apply(partition, update);
        Ok(())
    }

    fn check_is_unused(&self, name: &str) -> Result<(), Refusal> {
        let mut jobs = self.jobs.entries.values().map(|entry| &entry.job);
        let job = jobs.find(|job| job.partitions().iter().any(|it| it == name));
        let reservation = self.reservations.records().find(|it| it.partition == name);
        let user = job.map(|job| format!("job {}", job.id));
        match user.or(reservation.map(|it| format!("reservation {}", it.name))) {
            Some(user) => Err(RefusalCode::PartitionBusy.because(format!("{user} is in it"))),
            None => Ok(()),
        }
    }
}

impl Cluster {
    fn partition_list(&self) -> Vec<Partition> {
        self.partitions.iter().map(|part| part.partition.clone()).collect()
    }

    pub fn unknown_partition(&self, name: &str) -> Refusal {
        let visible = self
            .partitions
            .iter()
            .map(|part| &part.partition)
            .filter(|partition| !partition.hidden);
        let names: Vec<&str> = visible.map(|partition| partition.name.as_str()).collect();
        let cause = format!("there is no partition {name}, only: {}", names.join(", "));
        RefusalCode::InvalidPartition.because(with_suggestion(cause, name, names))
    }
}
