//! The Store contract on SQLite, and what only a store in a file promises.

use super::contract;
use super::contract::kit::{Kit, SEED, appending, commit, row};
use countersign::SqliteStore;
use countersign_core::{Hash, Timestamp};
use countersign_engine::{Store, ports::Batch};
use futures_util::future::join;
use std::{path::PathBuf, sync::Arc};
use tempfile::TempDir;

fn file(dir: &TempDir) -> PathBuf {
    dir.path().join("store.db")
}

fn open_in(dir: &TempDir) -> Arc<dyn Store> {
    Arc::new(SqliteStore::open(&file(dir), Hash::of(b"key")).unwrap())
}

pub async fn open() -> (Arc<dyn Store>, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    (open_in(&dir), dir)
}

contract::store_contract!(open);

/// The engine never names a length that it has not read, so the contract leaves this open.
#[tokio::test]
async fn an_append_or_a_check_beyond_the_end_is_refused() {
    let (store, _dir) = open().await;
    let kit = Kit::new(store);
    for (id, length) in [("absent", 0), ("begun", 2)] {
        let (stream, commits) = kit.filled(id, length).await;
        assert!(!kit.offer(appending(&stream, commit(length + 1, "ahead"))).await, "{id}");
        assert!(
            !kit.offer(Batch { checks: vec![(stream.clone(), length + 1)], ..Batch::default() }).await,
            "{id}"
        );
        assert_eq!(kit.read_all(&stream).await, commits);
    }
}

#[tokio::test]
async fn reopening_keeps_everything() {
    let (store, dir) = open().await;
    let mut kit = Kit::new(store);
    let (stream, commits) = kit.filled("kept", 2).await;
    kit.write(Batch {
        rows: vec![row("index", "key", Some("value"))],
        markers: vec![(stream.clone(), Some(Timestamp(5)))],
        blobs: vec![("blob".into(), Some(vec![1]))],
        ..Batch::default()
    })
    .await;

    // Another store takes its place first, so that this one is let go before its file is opened again.
    let (stand_in, _kept) = open().await;
    kit.store = stand_in;
    kit.store = open_in(&dir);

    assert_eq!(kit.read_all(&stream).await, commits);
    assert_eq!(kit.store.seed(&stream).await.unwrap(), Some(SEED));
    assert_eq!(kit.blob("blob").await, Some(vec![1]));
    kit.expect_rows("index", &[("key", "value")]).await;
    kit.expect_markers(10, &[(5, &stream)]).await;
    assert!(!kit.offer(appending(&stream, commit(1, "rival"))).await);
}

#[tokio::test]
async fn another_key_does_not_open_the_store() {
    let (_store, dir) = open().await;
    assert!(SqliteStore::open(&file(&dir), Hash::of(b"another key")).is_err());
}

#[tokio::test]
async fn two_stores_on_one_file_agree_on_each_winner() {
    let (store, dir) = open().await;
    let (left, right) = (Kit::new(store), Kit::new(open_in(&dir)));
    let (stream, mut winners) = (left.stream("shared"), Vec::new());
    for seq in 0..20 {
        let entry = |label| appending(&stream, commit(seq, label));
        let won = join(left.offer(entry("left")), right.offer(entry("right"))).await;
        assert_ne!(won.0, won.1, "position {seq}");
        winners.push(commit(seq, if won.0 { "left" } else { "right" }));
        assert_eq!(left.read_all(&stream).await, winners);
        assert_eq!(right.read_all(&stream).await, winners);
    }
}

#[tokio::test]
async fn the_database_refuses_to_change_or_delete_a_commit() {
    let (store, dir) = open().await;
    let kit = Kit::new(store);
    let (stream, commits) = kit.filled("fixed", 2).await;
    let database = rusqlite::Connection::open(file(&dir)).unwrap();
    for statement in ["UPDATE commits SET header = x'00'", "DELETE FROM commits"] {
        let error = database.execute(statement, []).unwrap_err();
        assert_eq!(error.sqlite_error_code(), Some(rusqlite::ErrorCode::ConstraintViolation), "{statement}");
    }
    assert_eq!(kit.read_all(&stream).await, commits);
}
