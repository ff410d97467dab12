//! How the state stands to the log in etcd, which a controller with standbys keeps with every batch.

use prost::Message;
use skerry_proto::Fingerprint;
use skerry_proto::store::v1::{LogPosition, PositionRecord};

use super::keys::Table;
use super::{decode, put, read_meta};
use crate::store::{Store, StoreResult, Writes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// No controller has ever taken charge of it.
    Empty,
    /// It has lived under a single controller, and so may be the only one of its kind.
    Alone,
    /// It is the outcome of a log.
    Logged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Footing {
    pub lineage: Lineage,
    /// For a state that comes from no log, where one that it founds would begin.
    pub position: LogPosition,
}

/// Who wrote a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Own,
    Leader,
}

fn stored(store: &dyn Store) -> StoreResult<Option<PositionRecord>> {
    store.get(&Table::Position.key().0)?.map(|bytes| decode(&bytes)).transpose()
}

pub fn footing(store: &dyn Store) -> StoreResult<Footing> {
    let meta = read_meta(store)?;
    let offset = match stored(store)? {
        Some(PositionRecord { position: Some(position), has_left: false, .. }) => {
            return Ok(Footing { lineage: Lineage::Logged, position });
        }
        // Past the old log, so that copies of that one count as behind.
        left => left.and_then(|it| it.position).map_or(0, |it| it.offset.saturating_add(1)),
    };
    let authority = store.get(&Table::Authority.key().0)?.unwrap_or_default();
    let digest = Fingerprint::of(&[authority, meta.encode_to_vec()].concat()).0.into();
    let lineage = if meta.epoch == 0 { Lineage::Empty } else { Lineage::Alone };
    Ok(Footing { lineage, position: LogPosition { offset, digest } })
}

pub fn stage(writes: &mut Writes, position: LogPosition, source: Source) {
    let is_own = source == Source::Own;
    let record = PositionRecord { position: Some(position), has_left: false, is_own };
    put(writes, Table::Position.key(), &record);
}

/// Marks a state that is about to change outside the log. If it came from one, this tells who
/// wrote its last batch.
pub fn leave_log(store: &dyn Store) -> StoreResult<Option<Source>> {
    let Some(record) = stored(store)?.filter(|record| !record.has_left) else { return Ok(None) };
    let (source, mut writes) =
        (if record.is_own { Source::Own } else { Source::Leader }, Writes::new());
    put(&mut writes, Table::Position.key(), &PositionRecord { has_left: true, ..record });
    store.commit(writes).map(|()| Some(source))
}
