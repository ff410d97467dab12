//! The narrow interface to durable storage: ordered keys, and batches that land whole or not at all.

mod archive;
#[cfg(test)]
pub mod contract;
mod deferred;
mod folder;
mod local;
mod original;
mod replace;
mod sums;
#[cfg(test)]
mod tests;
mod tiered;

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

pub use folder::StateFolder;
pub use local::LocalStore;
pub use original::Original;
pub use replace::{Replacement, finish_replacement};
pub use tiered::TieredStore;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Failed(String),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the store has format {0}, which only a later release of Skerry can read")]
    Newer(u32),
}

impl StoreError {
    pub fn damaged(problem: impl std::fmt::Display) -> Self {
        Self::Damaged(problem.to_string())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub type StoreResult<T> = Result<T, StoreError>;

/// One batch. None removes its key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// Is handed each key with its value, and says whether to go on.
pub type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> StoreResult<ControlFlow<()>> + 'a;

/// Is handed each record of a copy.
pub type Sink<'a> = dyn FnMut(&[u8], &[u8]) -> StoreResult<()> + 'a;

/// Any thread may read while one commits. Keys are short and begin with an ASCII character.
pub trait Store: Send + Sync {
    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>>;

    fn contains(&self, key: &[u8]) -> StoreResult<bool>;

    /// Visits the keys in order.
    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()>;

    /// Returns once the batch would survive a power cut. After an error it may or may not have
    /// landed, and the store is of no use until it is reopened.
    fn commit(&self, writes: Writes) -> StoreResult<()>;

    /// Hands over every record as it was after one commit, in no order, while later commits go on.
    fn copy(&self, _: &mut Sink) -> StoreResult<()> {
        Err(StoreError::Failed("this kind of store cannot be copied".into()))
    }

    /// Forgets all that is not durable.
    fn reopen(&self) -> StoreResult<()>;

    fn free_bytes(&self) -> StoreResult<u64>;

    /// False once another controller may have taken over. It never becomes true again.
    fn is_in_charge(&self) -> bool {
        true
    }
}
