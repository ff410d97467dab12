//! What every store promises. Each test runs on the local store, and on the one behind etcd.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use super::{StateFolder, Store, TieredStore, Writes};
use crate::failover::tests::rig::with_replicated_store;
use crate::records::keys::is_history;

type Records = BTreeMap<Vec<u8>, Vec<u8>>;

/// A table of the history, and a live one.
const TABLES: [u8; 2] = *b"FJ";

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod on_sled {
            $(#[test] fn $test() { super::with_local_store(super::$test) })*
        }
        mod on_etcd {
            $(#[test] fn $test() { super::with_replicated_store(super::$test) })*
        }
    };
}

on_both_stores![
    values_of_any_size_come_back,
    a_batch_of_any_size_lands_whole,
    a_scan_keeps_to_its_range_and_stops_when_told,
    it_reads_as_a_map_through_changes_and_reopenings,
    a_copy_is_of_one_moment,
];

fn with_local_store(test: fn(&dyn Store)) {
    let folder = tempfile::tempdir().unwrap();
    test(
        &TieredStore::open(StateFolder::claim(folder.path().into()).unwrap(), is_history).unwrap(),
    );
}

fn value(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

fn scanned(store: &dyn Store, keys: Range<Vec<u8>>, most: usize) -> Records {
    let mut found = Vec::new();
    let mut collect = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), value.to_vec()));
        Ok(if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    };
    store.scan(keys, &mut collect).unwrap();
    assert!(found.is_sorted_by(|a, b| a.0 < b.0));
    found.into_iter().collect()
}

pub fn all_in(store: &dyn Store) -> Records {
    let table = |&table: &u8| scanned(store, vec![table]..vec![table + 1], usize::MAX);
    TABLES.iter().flat_map(table).collect()
}

fn put_all(store: &dyn Store, records: &Records) {
    let writes = records.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
    store.commit(writes.collect()).unwrap();
}

fn in_each_table(count: u16, length: usize) -> Records {
    let record =
        |table: u8, number: u16| ([&[table][..], &number.to_be_bytes()].concat(), value(length));
    TABLES.iter().flat_map(|&table| (0..count).map(move |number| record(table, number))).collect()
}

fn values_of_any_size_come_back(store: &dyn Store) {
    for length in [0, 1, 4093, 4 << 20, 20] {
        let records = in_each_table(1, length);
        put_all(store, &records);
        store.reopen().unwrap();
        assert!(records.iter().all(|(key, value)| store.get(key).unwrap().as_ref() == Some(value)));
    }
}

/// It has more writes and more bytes than etcd takes in one request.
fn a_batch_of_any_size_lands_whole(store: &dyn Store) {
    let records = in_each_table(1000, 1500);
    store.commit(Writes::new()).unwrap();
    put_all(store, &records);
    store.reopen().unwrap();
    assert!(all_in(store) == records);
}

fn a_scan_keeps_to_its_range_and_stops_when_told(store: &dyn Store) {
    put_all(store, &in_each_table(10, 1));
    for table in TABLES {
        let numbers = |most| {
            let found = scanned(store, vec![table, 0, 3]..vec![table, 0, 7], most);
            Vec::from_iter(found.into_keys().map(|key| key[2]))
        };
        assert_eq!((numbers(99), numbers(2)), (vec![3, 4, 5, 6], vec![3, 4]));
    }
}

fn it_reads_as_a_map_through_changes_and_reopenings(store: &dyn Store) {
    let (mut dice, mut expected) = (fastrand::Rng::with_seed(9), Records::new());
    let key = |dice: &mut fastrand::Rng| vec![TABLES[dice.usize(..2)], dice.u8(..40)];
    for round in 0..30 {
        let write = |_| (key(&mut dice), dice.bool().then(|| value(dice.usize(..30_000))));
        let writes: Writes = (0..20).map(write).collect();
        for (key, value) in writes.clone() {
            match value {
                Some(value) => expected.insert(key, value),
                None => expected.remove(&key),
            };
        }
        store.commit(writes).unwrap();
        if round % 7 == 0 {
            store.reopen().unwrap();
        }
        let key = key(&mut dice);
        assert_eq!(store.contains(&key), Ok(expected.contains_key(&key)));
        assert!(all_in(store) == expected, "round {round}");
    }
}

fn a_copy_is_of_one_moment(store: &dyn Store) {
    let (before, mut copied) = (in_each_table(100, 3000), Records::new());
    put_all(store, &before);
    let mut sink = |key: &[u8], value: &[u8]| {
        if copied.is_empty() {
            put_all(store, &in_each_table(200, 5));
        }
        copied.insert(key.into(), value.into());
        Ok(())
    };
    store.copy(&mut sink).unwrap();
    copied.retain(|key, _| TABLES.contains(&key[0]));
    assert!(copied == before);
}
