use std::fs;
use std::path::Path;

use super::*;
use crate::records::{keys, read_meta, stage_meta};
use crate::store::{StateFolder, TieredStore, Writes};

fn open(folder: &Path) -> TieredStore {
    TieredStore::open(StateFolder::claim(folder.into()).unwrap(), keys::is_history).unwrap()
}

/// Rewrites or removes 300 records of the history, and as many live ones.
fn churn(store: &TieredStore, round: u8, bytes: usize) {
    let record = |table, number: u16| {
        let value = (!(number + u16::from(round)).is_multiple_of(4)).then(|| vec![round; bytes]);
        ([&[table][..], &number.to_be_bytes()].concat(), value)
    };
    let mut writes: Writes =
        (0..300).flat_map(|number| [record(b'C', number), record(b'Z', number)]).collect();
    stage_meta(&mut writes, &Meta { next_job_id: 5, ..read_meta(store).unwrap() });
    store.commit(writes).unwrap();
}

fn backup_of(store: &TieredStore, mut meanwhile: impl FnMut()) -> Vec<u8> {
    let mut file = Vec::new();
    let append = |piece: Vec<u8>| {
        if !file.is_empty() {
            meanwhile();
        }
        file.extend(piece);
        Ok(())
    };
    write(store, "test".into(), append).unwrap();
    file
}

fn records(file: &[u8]) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
    let mut all = Vec::new();
    read(file, |records| {
        all.extend(records.into_iter().map(|record| (record.key, record.value)));
        Ok(())
    })
    .unwrap();
    all.sort();
    all
}

#[test]
fn a_backup_shows_one_moment_whatever_is_committed_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    (0..3).for_each(|round| churn(&store, round, 3000));
    let (quiet, mut round) = (records(&backup_of(&store, || {})), 2);
    let busy = backup_of(&store, || {
        round += 1;
        churn(&store, round, 3000);
    });
    assert!(round > 6 && quiet.len() == 451);
    assert!(records(&busy) == quiet);
}

#[test]
fn any_cut_or_altered_backup_is_refused_before_anything_is_written() {
    let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let store = open(folder.path());
    churn(&store, 0, 0);
    let sound = backup_of(&store, || {});
    for at in 0..sound.len() {
        let mut altered = sound.clone();
        altered[at] ^= 1;
        assert!(verify(&sound[..at]).is_err() && verify(&altered[..]).is_err(), "{at}");
    }
    let (file, state) = (elsewhere.path().join("backup"), elsewhere.path().join("state"));
    fs::write(&file, [&sound[..], b"\n"].concat()).unwrap();
    assert!(restore(&file, &state, Restoration::default()).is_err() && !state.exists());
}

#[test]
fn a_restore_jumps_ahead_and_replaces_nothing_but_an_interrupted_one() {
    let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let store = open(folder.path());
    churn(&store, 0, 10);
    let (file, state) = (elsewhere.path().join("backup"), elsewhere.path().join("state"));
    fs::write(&file, backup_of(&store, || {})).unwrap();
    let attempt = |next_job_id| restore(&file, &state, Restoration { next_job_id, hold: false });
    assert!(attempt(Some(4)).unwrap_err().to_string().contains("at least 5"));
    attempt(None).unwrap();
    let meta = read_meta(&open(&state)).unwrap();
    assert!(meta.next_job_id == 1_000_005 && meta.epoch > 1_000_000);
    assert!(attempt(None).unwrap_err().to_string().contains("never overwritten"));

    fs::write(state.join("restoring"), "").unwrap();
    assert!(check_restored(&StateFolder::claim(state.clone()).unwrap()).is_err());
    assert_eq!(attempt(Some(9)).unwrap().next_job_id, 9);
    assert_eq!(open(&state).get(b"C\0\x01"), Ok(Some(vec![0; 10])));
}
