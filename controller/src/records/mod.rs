//! The controller's records in the store: reading them back, and turning changes into writes.

mod accounts;
mod answers;
mod contents;
mod copies;
pub mod health;
mod history;
pub mod keys;
mod live;
pub mod position;
mod purge;
pub mod roll;
pub mod timeline;

use std::ops::ControlFlow;

use prost::Message;
use skerry_model::{Job, JobId, Timestamp};
use skerry_proto::store::v1::ReservationRecord;
use skerry_proto::store::v1::{JobRecord, Meta, NodeRecord, PartitionRecord, StepRecord};
use skerry_proto::{Malformed, Wire};
use skerry_scheduler::{Change, Stored, StoredNode, StoredPartition};

pub use answers::{Answers, RequestKey};
pub use contents::{Content, Contents, count_new_jobs};
pub use copies::copy_finished_job;
pub use history::{FinishedJobs, SchedulerHistory};
use keys::{Key, Table};
pub use purge::Purge;

use crate::store::{Store, StoreError, StoreResult, Writes};

pub const FORMAT: u32 = 1;

impl From<Malformed> for StoreError {
    fn from(malformed: Malformed) -> Self {
        Self::damaged(malformed)
    }
}

pub fn decode<M: Message + Default>(bytes: &[u8]) -> StoreResult<M> {
    M::decode(bytes).map_err(StoreError::damaged)
}

/// Batch 0 is that of an empty store.
pub fn read_meta(store: &dyn Store) -> StoreResult<Meta> {
    let Some(bytes) = store.get(&Table::Meta.key().0)? else {
        let mut refuse = |_: &[u8], _: &[u8]| Err(StoreError::damaged("its summary is missing"));
        store.scan(vec![0]..vec![0x80], &mut refuse)?;
        return Ok(Meta { format: FORMAT, ..Meta::default() });
    };
    match decode::<Meta>(&bytes)? {
        meta if meta.format == FORMAT => Ok(meta),
        meta if meta.format > FORMAT => Err(StoreError::Newer(meta.format)),
        _ => Err(StoreError::damaged("its summary names no format")),
    }
}

pub fn stage_meta(writes: &mut Writes, meta: &Meta) {
    put(writes, Table::Meta.key(), meta);
}

/// Everything from which a scheduler resumes.
pub fn load(store: &dyn Store, meta: &Meta) -> StoreResult<Stored> {
    let (next_job_id, jobs) = (JobId(meta.next_job_id), live::load(store)?);
    let mut stored =
        Stored { next_job_id, jobs, restored: Timestamp(meta.restored), ..Stored::default() };
    each(store, Table::Node, |node: NodeRecord| {
        let (record, reported) = (Wire::from_wire(node.record)?, Wire::from_wire(node.reported)?);
        stored.nodes.push(StoredNode { record, reported });
        Ok(())
    })?;
    each(store, Table::Reservation, |record: ReservationRecord| {
        stored.reservations.push(Wire::from_wire(record.reservation)?);
        Ok(())
    })?;
    each(store, Table::Partition, |record: PartitionRecord| {
        let current = Wire::from_wire(record.current)?;
        let configured = Wire::from_wire(record.configured)?;
        stored.partitions.push(StoredPartition {
            current,
            configured,
            is_deleted: record.is_deleted,
        });
        Ok(())
    })?;
    stored.accounts = accounts::load(store)?;
    each(store, Table::Usage, |tally: skerry_proto::v1::Tally| {
        stored.usage.push(Wire::from_wire(tally)?);
        Ok(())
    })?;
    Ok(stored)
}

fn each<M: Message + Default>(
    store: &dyn Store,
    table: Table,
    mut take: impl FnMut(M) -> StoreResult<()>,
) -> StoreResult<()> {
    store.scan(table.all(), &mut |_, value| take(decode(value)?).map(ControlFlow::Continue))
}

fn put(writes: &mut Writes, key: Key, record: &impl Message) {
    writes.insert(key.0, Some(record.encode_to_vec()));
}

pub fn stage(writes: &mut Writes, change: &Change, batch: u64) {
    let record = |job: &Job| JobRecord { job: job.to_wire(), batch };
    let by_id = |table: Table, job: &Job| table.key().number(job.id.0);
    let by_name = |table: Table, name: &str| table.key().bytes(name.as_bytes());
    match change {
        Change::Live(job) => put(writes, by_id(Table::Live, job), &record(job)),
        Change::Finished(job) => {
            writes.insert(by_id(Table::Live, job).0, None);
            put(writes, by_id(Table::Finished, job), &record(job));
            writes.extend(history::index_entries(job).map(|(key, value)| (key.0, Some(value))));
        }
        Change::EarlierRun(job) => {
            put(writes, by_id(Table::EarlierRun, job).number(job.restarts), &record(job));
            writes.extend(timeline::entries(job).map(|(key, value)| (key.0, Some(value))));
        }
        Change::Revived(job) => {
            writes.insert(by_id(Table::Finished, job).0, None);
            writes.extend(history::index_entries(job).map(|(key, _)| (key.0, None)));
        }
        Change::StepFinished(step) => {
            let record = StepRecord { step: step.as_ref().to_wire(), batch };
            put(writes, Table::FinishedStep.key().step(step.id), &record);
        }
        Change::Node(node) => {
            let StoredNode { record, reported } = &**node;
            let node = NodeRecord { record: record.to_wire(), reported: reported.to_wire() };
            put(writes, by_name(Table::Node, &record.name), &node);
        }
        Change::Accounts(change) => accounts::stage(writes, change),
        Change::Health { entry, earlier } => health::stage(writes, entry, *earlier),
        Change::Partition(partition) => {
            let StoredPartition { current, configured, is_deleted } = &**partition;
            let record = PartitionRecord {
                current: current.to_wire(),
                configured: configured.to_wire(),
                is_deleted: *is_deleted,
            };
            put(writes, by_name(Table::Partition, &current.name), &record);
        }
        Change::Reservation(reservation) => {
            let record = ReservationRecord { reservation: reservation.as_ref().to_wire() };
            put(writes, by_name(Table::Reservation, &reservation.name), &record);
        }
        Change::ReservationGone(name) => {
            writes.insert(by_name(Table::Reservation, name).0, None);
        }
        Change::Usage(tally) => {
            let record: skerry_proto::v1::Tally = tally.to_wire();
            put(writes, Table::Usage.key().payer(tally.payer), &record);
        }
        Change::UsageDropped(payer) => _ = writes.insert(Table::Usage.key().payer(*payer).0, None),
        Change::PartitionReset(name) => {
            writes.insert(by_name(Table::Partition, name).0, None);
        }
    }
}
