//! The Store contract on DynamoDB, reliable and not, and what its writes cost in kind.

use crate::contract;
use countersign_aws::DynamoStore;
use countersign_aws_tests::proxy::{Fate, Proxy};
use countersign_aws_tests::{config, config_through, storage, unique};
use countersign_core::Code;
use countersign_core::ledger::{Commit, KeySeed, StreamId};
use countersign_engine::Store;
use countersign_engine::ports::{Append, Batch, Range, RowChange, Span};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

async fn through(proxy: &Proxy) -> Arc<dyn Store> {
    Arc::new(DynamoStore::new(&config_through(&proxy.url).await, storage(&unique("store")).await))
}

mod reliable {
    use super::*;

    async fn open() -> (Arc<dyn Store>, impl Sized) {
        (Arc::new(DynamoStore::new(&config().await, storage(&unique("store")).await)), ())
    }

    contract::store_contract!(open);
}

mod throttled_conflicted_stale_and_losing_replies {
    use super::*;

    async fn open() -> (Arc<dyn Store>, impl Sized) {
        let proxy = Proxy::unreliable(10).await;
        (through(&proxy).await, proxy)
    }

    contract::store_contract!(open);
}

fn append(seq: u64, header: &str, seed: Option<KeySeed>) -> Append {
    let commit = Commit { seq, header: header.into(), sealed: Vec::new() };
    Append { stream: StreamId::from_stored("default/run/one"), commit, seed }
}

#[tokio::test]
async fn each_fault_of_a_put_or_a_transaction_leaves_one_commit_and_a_success() {
    for fault in [Fate::Throttled, Fate::Conflicted, Fate::ReplyLost] {
        for (seed, operation) in [(None, "PutItem"), (Some(KeySeed([1; 32])), "TransactWriteItems")] {
            let has_struck = AtomicBool::new(false);
            let proxy =
                Proxy::start(
                    move |_, _| if has_struck.swap(true, Ordering::Relaxed) { Fate::Passed } else { fault },
                )
                .await;
            let (store, append) = (through(&proxy).await, append(0, "ours", seed));
            store.commit(Batch { appends: vec![append.clone()], ..Batch::default() }.into()).await.unwrap();
            let seen: Vec<_> =
                proxy.take_seen().into_iter().map(|seen| (seen.operation, seen.fate)).collect();
            assert_eq!(seen, [(operation.to_owned(), fault), (operation.to_owned(), Fate::Passed)]);
            assert_eq!(
                store.read(&append.stream, Span::From { seq: 0, limit: 9 }).await.unwrap().commits,
                [append.commit]
            );
        }
    }
}

#[tokio::test]
async fn a_row_written_ahead_counts_only_if_its_own_commit_landed() {
    // As if the loser had died before it could remove its row.
    let proxy =
        Proxy::start(|operation, _| if operation == "DeleteItem" { Fate::Swallowed } else { Fate::Passed })
            .await;
    let store = through(&proxy).await;
    let batch = |name: &str| {
        let row = RowChange { index: "decisions".into(), key: name.into(), value: Some(name.into()) };
        Arc::new(Batch { appends: vec![append(0, name, None)], rows: vec![row], ..Batch::default() })
    };
    store.commit(batch("winner")).await.unwrap();
    assert_eq!(store.commit(batch("loser")).await.unwrap_err().code, Code::Contended);
    assert_eq!(
        proxy.take_seen().iter().map(|seen| &seen.operation).collect::<Vec<_>>(),
        ["PutItem", "PutItem", "PutItem", "PutItem", "DeleteItem"]
    );
    let rows = store.range("decisions", Range { after: None, descending: false, limit: 1 }).await.unwrap();
    assert_eq!(rows.iter().map(|row| &row.key).collect::<Vec<_>>(), ["winner"]);
}

#[tokio::test]
async fn tables_of_a_newer_format_are_refused() {
    let store = DynamoStore::new(&config().await, storage(&unique("store")).await);
    store.check_format().await.unwrap();
    store
        .commit(Batch { blobs: vec![("format".into(), Some("2".into()))], ..Batch::default() }.into())
        .await
        .unwrap();
    assert!(store.check_format().await.unwrap_err().message.contains("format 2, from a newer release"));
}
