//! What etcd takes from whom, and what a standby reads back.

use prost::Message;
use skerry_proto::store::v1::{Leader, LogPiece, LogPosition};

use super::rig::{EtcdServer, LEASE, found, origin};
use crate::failover::etcd::put;
use crate::failover::lease::Lease;
use crate::failover::log::Sequel;
use crate::store::Writes;

fn batch(byte: u8, length: usize) -> Writes {
    Writes::from([(vec![b'J', byte], Some(vec![byte; length]))])
}

#[tokio::test]
async fn a_deposed_leader_commits_nothing_and_its_half_written_batch_is_never_read() {
    let Some(server) = EtcdServer::start().await else { return };
    let board = server.board();
    let (old_lease, old) = found(&board).await;
    let head = board.append(&batch(1, 10), &origin(), old).await.unwrap();
    let piece = LogPiece { bytes: vec![9; 5], digest: Vec::new() }.encode_to_vec();
    let unfinished =
        (0..3).map(|it| put(board.log_key(head.offset + it * 100), piece.clone(), None));
    board.etcd.transact(Vec::new(), unfinished.collect()).await.unwrap();

    let (lease, leader) = (Lease::take(&board.etcd, LEASE).await.unwrap(), Leader::default());
    assert_eq!(board.campaign(&leader, &head, lease.id).await, Ok(None), "another leads");
    board.etcd.revoke(old_lease.id).await.unwrap();
    assert_eq!(board.campaign(&leader, &origin(), lease.id).await, Ok(None), "it is behind");
    let new = board.campaign(&leader, &head, lease.id).await.unwrap().unwrap();

    let refused = board.append(&batch(2, 10), &head, old).await.unwrap_err();
    assert_eq!(refused.to_string(), "etcd no longer has it as the leader");
    let end = board.append(&batch(3, 10), &head, new).await.unwrap();
    assert_eq!(board.read(&head, &end).await.unwrap(), Sequel::Batches(batch(3, 10), end));
}

#[tokio::test]
async fn a_batch_whose_answer_was_lost_lands_once() {
    let Some(server) = EtcdServer::start().await else { return };
    let board = server.board();
    let (_lease, fence) = found(&board).await;
    let first = board.append(&batch(1, 10), &origin(), fence).await.unwrap();
    assert_eq!(board.append(&batch(1, 10), &origin(), fence).await.unwrap(), first);
    assert!(board.append(&batch(2, 10), &origin(), fence).await.is_err());
    assert_eq!(board.look().await.unwrap().head, Some(first));
}

#[tokio::test]
async fn a_standby_is_told_if_the_log_is_trimmed_or_went_on_from_another_state() {
    let Some(server) = EtcdServer::start().await else { return };
    let board = server.board();
    let (_lease, fence) = found(&board).await;
    let first = board.append(&batch(1, 1 << 20), &origin(), fence).await.unwrap();
    let head = board.append(&batch(2, 10), &first, fence).await.unwrap();
    let other = LogPosition { digest: vec![8], ..first.clone() };
    assert_eq!(board.read(&other, &head).await.unwrap(), Sequel::Diverged);
    let between = LogPosition { offset: first.offset - 1, ..other };
    assert_eq!(board.read(&between, &head).await.unwrap(), Sequel::Diverged);
    board.trim(1, fence).await.unwrap();
    assert_eq!(board.read(&origin(), &head).await.unwrap(), Sequel::Trimmed);
    assert_eq!(board.read(&first, &head).await.unwrap(), Sequel::Batches(batch(2, 10), head));
}

/// Controllers of different releases share one log during an upgrade.
#[tokio::test]
async fn the_log_keeps_its_format() {
    let Some(server) = EtcdServer::start().await else { return };
    let board = server.board();
    let (_lease, fence) = found(&board).await;
    let head = board.append(&batch(1, 2), &origin(), fence).await.unwrap();
    let entry = board.etcd.range(b"/skerry/test/log/0000000000000000".into(), Vec::new()).await;
    let encoded = b"\x12\x08\x0a\x02J\x01\x12\x02\x01\x01";
    let sum = |bytes: &[u8]| skerry_proto::Fingerprint::of(bytes).0;
    let digest = sum(&[&[7][..], &sum(encoded)].concat());
    assert_eq!(
        entry.unwrap().kvs[0].value,
        [b"\x0a\x0a", &encoded[..], b"\x12\x20", &digest].concat()
    );
    assert_eq!(head, LogPosition { offset: 266, digest: digest.into(), ..origin() });
}
