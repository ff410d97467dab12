//! A store in memory, whose commits fail when they are told to.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use crate::store::{Store, StoreError, StoreResult, Visitor, Writes};

type Records = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub struct Disk(Mutex<State>);

#[derive(Default)]
pub struct State {
    /// What readers see. As with sled, that includes a batch whose sync has failed.
    cached: Records,
    /// What would survive a power cut, while that is less.
    durable: Option<Records>,
    /// The next commit fails. This is whether it lands all the same.
    pub next_failure_lands: Option<bool>,
    /// A commit has failed since the last opening.
    pub is_broken: bool,
    pub cannot_reopen: bool,
    pub is_full: bool,
    /// The batches that have become durable since the books last took them.
    pub landed: Vec<Writes>,
}

fn failure() -> StoreError {
    StoreError::Failed("the disk has failed".into())
}

impl State {
    pub fn lose_cache(&mut self) {
        if let Some(durable) = self.durable.take() {
            self.cached = durable;
        }
        self.is_broken = false;
    }
}

impl Disk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.0)
    }

    pub fn contents(&self) -> Records {
        self.state().cached.clone()
    }
}

impl Store for Disk {
    fn get(&self, key: &[u8]) -> StoreResult<Option<Vec<u8>>> {
        Ok(self.state().cached.get(key).cloned())
    }

    fn contains(&self, key: &[u8]) -> StoreResult<bool> {
        Ok(self.state().cached.contains_key(key))
    }

    fn scan(&self, keys: Range<Vec<u8>>, visit: &mut Visitor) -> StoreResult<()> {
        // A copy, since the visitor may read too.
        let copy = |(key, value): (&Vec<u8>, &Vec<u8>)| (key.clone(), value.clone());
        let entries = Vec::from_iter(self.state().cached.range(keys).map(copy));
        for (key, value) in entries {
            if visit(&key, &value)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn commit(&self, writes: Writes) -> StoreResult<()> {
        let mut state = self.state();
        assert!(!state.is_broken, "the writer commits to a store that it has not reopened");
        let fate = state.next_failure_lands.take();
        match fate {
            Some(false) => state.durable = Some(state.cached.clone()),
            Some(true) | None => state.landed.push(writes.clone()),
        }
        for (key, value) in writes {
            match value {
                Some(value) => state.cached.insert(key, value),
                None => state.cached.remove(&key),
            };
        }
        state.is_broken = fate.is_some();
        if state.is_broken { Err(failure()) } else { Ok(()) }
    }

    fn reopen(&self) -> StoreResult<()> {
        let mut state = self.state();
        (!state.cannot_reopen).then(|| state.lose_cache()).ok_or_else(failure)
    }

    fn free_bytes(&self) -> StoreResult<u64> {
        Ok(if self.state().is_full { 0 } else { u64::MAX })
    }
}
