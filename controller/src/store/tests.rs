use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;

fn open(folder: &Path) -> StoreResult<LocalStore> {
    LocalStore::open(StateFolder::claim(folder.into()).unwrap())
}

fn value(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

fn put(store: &LocalStore, key: &[u8], length: usize) {
    store.commit(Writes::from([(key.into(), Some(value(length)))])).unwrap();
}

/// A closed store with 20 commits.
fn used_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    (0..20).for_each(|key| put(&store, &[key], 1000));
    folder
}

#[test]
fn values_of_any_size_come_back_and_none_goes_to_the_unsynced_blobs() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    let lengths = [0, 1, 4091, 4092, 4093, 8184, 20_000, 1 << 20];
    (0..).zip(lengths).for_each(|(key, length)| put(&store, &[key], length));
    store.commit((100..127).map(|key| (vec![key], Some(value(4092)))).collect()).unwrap();
    store.reopen().unwrap();

    let mut found = Vec::new();
    let mut collect = |_: &[u8], value: &[u8]| {
        found.push(value.to_vec());
        Ok(ControlFlow::Continue(()))
    };
    store.scan(vec![0]..vec![100], &mut collect).unwrap();
    assert!(found == lengths.map(value));
    assert_eq!(folder.path().join("blobs").read_dir().unwrap().count(), 0);
}

#[test]
fn a_replaced_or_removed_value_leaves_no_pieces() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    [b"a", b"b"].iter().for_each(|key| put(&store, *key, 50_000));
    store.commit(Writes::from([(b"a".into(), Some(value(10))), (b"b".into(), None)])).unwrap();
    assert_eq!((store.get(b"a"), store.get(b"b")), (Ok(Some(value(10))), Ok(None)));
    let mut refuse = |key: &[u8], _: &[u8]| Err(StoreError::damaged(key.escape_ascii()));
    assert_eq!(store.scan(vec![0xff]..vec![0xff, 0xff], &mut refuse), Ok(()));
}

#[test]
fn the_folder_is_private_and_takes_one_controller() {
    let location = tempfile::tempdir().unwrap();
    let path = StateFolder::locate(Some(location.path())).unwrap();
    let _first = StateFolder::claim(path.clone()).unwrap();
    assert_eq!(path.parent(), Some(location.path()));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(StateFolder::claim(path).err().unwrap().to_string().contains("another controller"));
}

#[test]
fn a_snapshot_that_was_cut_short_does_not_block_opening() {
    let folder = used_folder();
    std::fs::write(folder.path().join("snap.7FFFFFFFFFFFFFFF.generating"), "").unwrap();
    assert_eq!(open(folder.path()).unwrap().get(&[19]), Ok(Some(value(1000))));
}

/// Gives the log's bytes before and after the failed openings.
fn refuses_to_open_after(damage: fn(&mut Vec<u8>)) -> [Vec<u8>; 2] {
    let folder = used_folder();
    let file = folder.path().join("db");
    let mut log = std::fs::read(&file).unwrap();
    damage(&mut log);
    std::fs::write(&file, &log).unwrap();
    for _ in 0..2 {
        let error = open(folder.path()).err();
        assert!(matches!(error, Some(StoreError::Damaged(_))), "{error:?}");
    }
    [log, std::fs::read(&file).unwrap()]
}

#[test]
fn an_unreadable_log_is_not_taken_for_a_new_one() {
    for damage in [Vec::clear, |log: &mut Vec<u8>| log.fill(0x5a)] {
        let [before, after] = refuses_to_open_after(damage);
        assert!(before == after);
    }
}

#[test]
fn commits_lost_from_the_end_of_the_log_are_noticed() {
    refuses_to_open_after(|log| log.truncate(8000));
    refuses_to_open_after(|log| log[8000..8100].fill(0x5a));
}

#[test]
fn a_garbled_witness_still_counts_as_one() {
    let folder = used_folder();
    std::fs::write(folder.path().join("commits"), b"\xff\0junk").unwrap();
    assert!(open(folder.path()).unwrap().was_witnessed().unwrap());
}
