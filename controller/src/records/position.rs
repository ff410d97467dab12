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

impl Footing {
    /// Its claim to begin a log. The greatest wins.
    pub fn offer(&self) -> Option<u64> {
        match self.lineage {
            Lineage::Empty => None,
            Lineage::Alone => Some(u64::MAX),
            Lineage::Logged => Some(self.position.offset),
        }
    }
}

pub fn footing(store: &dyn Store) -> StoreResult<Footing> {
    let meta = read_meta(store)?;
    if let Some(bytes) = store.get(&Table::Position.key().0)? {
        let position = decode::<PositionRecord>(&bytes)?.position.unwrap_or_default();
        return Ok(Footing { lineage: Lineage::Logged, position });
    }
    let authority = store.get(&Table::Authority.key().0)?.unwrap_or_default();
    let digest = Vec::from(Fingerprint::of(&[authority, meta.encode_to_vec()].concat()).0);
    let lineage = if meta.epoch == 0 { Lineage::Empty } else { Lineage::Alone };
    Ok(Footing { lineage, position: LogPosition { offset: 0, origin: digest.clone(), digest } })
}

pub fn stage(writes: &mut Writes, position: LogPosition) {
    put(writes, Table::Position.key(), &PositionRecord { position: Some(position) });
}

/// For a state that is about to change outside the log.
pub fn leave_log(store: &dyn Store) -> StoreResult<()> {
    store.commit(Writes::from([(Table::Position.key().0, None)]))
}
