//! A store seen through one test's own names, and the pieces that batches are made of.

use countersign_core::ledger::{Commit, KeySeed, StreamId};
use countersign_core::{Code, Timestamp};
use countersign_engine::Store;
use countersign_engine::ports::{Append, Batch, Marker, Range, RowChange, Span};
use std::time::{Duration, Instant};
use std::{fmt::Debug, sync::Arc};

pub const SEED: KeySeed = KeySeed([7; 32]);

pub struct Kit {
    pub store: Arc<dyn Store>,
    tenant: String,
}

/// The bytes are not UTF-8, so a store that treats them as text is found out.
pub fn commit(seq: u64, label: &str) -> Commit {
    Commit { seq, header: format!("{label} {seq}").into(), sealed: vec![0, 0xff, seq as u8] }
}

pub fn append(stream: &StreamId, commit: Commit) -> Append {
    Append { stream: stream.clone(), seed: (commit.seq == 0).then_some(SEED), commit }
}

pub fn appending(stream: &StreamId, commit: Commit) -> Batch {
    Batch { appends: vec![append(stream, commit)], ..Batch::default() }
}

pub fn row(index: &str, key: &str, value: Option<&str>) -> RowChange {
    RowChange { index: index.into(), key: key.into(), value: value.map(Into::into) }
}

/// Indexes and markers may lag. The limit only ends a test that has failed.
async fn settles_at<T: PartialEq + Debug>(expected: T, read: impl AsyncFn() -> T) {
    let start = Instant::now();
    loop {
        let found = read().await;
        if found == expected || start.elapsed() > Duration::from_secs(60) {
            return assert_eq!(found, expected);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl Kit {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, tenant: uuid::Uuid::now_v7().simple().to_string() }
    }

    /// For an index or a blob.
    pub fn name(&self, name: &str) -> String {
        format!("{}/{name}", self.tenant)
    }

    pub fn stream(&self, id: &str) -> StreamId {
        StreamId::from_stored(&self.name(&format!("run/{id}")))
    }

    /// Whether the batch was written. Any refusal but `Contended` fails the test.
    pub async fn offer(&self, batch: Batch) -> bool {
        let outcome = self.store.commit(Arc::new(batch)).await;
        outcome.inspect_err(|error| assert_eq!(error.code, Code::Contended, "{error}")).is_ok()
    }

    pub async fn write(&self, batch: Batch) {
        assert!(self.offer(batch).await, "a batch whose conditions hold was refused");
    }

    /// Makes a stream of `length` commits.
    pub async fn filled(&self, id: &str, length: u64) -> (StreamId, Vec<Commit>) {
        let (stream, commits) = (self.stream(id), (0..length).map(|seq| commit(seq, id)).collect::<Vec<_>>());
        for commit in &commits {
            self.write(appending(&stream, commit.clone())).await;
        }
        (stream, commits)
    }

    /// Follows `more` to the stream's end.
    pub async fn read_from(&self, stream: &StreamId, from: u64, limit: usize) -> Vec<Commit> {
        let mut commits = Vec::new();
        loop {
            let span = Span::From { seq: from + commits.len() as u64, limit };
            let slice = self.store.read(stream, span).await.unwrap();
            assert!(slice.commits.len() <= limit, "a page is longer than its limit");
            assert!(!(slice.more && slice.commits.is_empty()), "a reader would never get past this page");
            commits.extend(slice.commits);
            if !slice.more {
                return commits;
            }
        }
    }

    pub async fn read_all(&self, stream: &StreamId) -> Vec<Commit> {
        self.read_from(stream, 0, 100).await
    }

    pub async fn blob(&self, name: &str) -> Option<Vec<u8>> {
        self.store.blob(name).await.unwrap()
    }

    /// Pages through an index from `range` on, until it reads as these keys and values.
    pub async fn expect_range(&self, index: &str, range: Range<'_>, expected: &[(&str, &str)]) {
        let expected = expected.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec()));
        let read = async || {
            let mut rows: Vec<(String, Vec<u8>)> = Vec::new();
            loop {
                let after = rows.last().map(|(key, _)| key.as_str()).or(range.after);
                let page = self.store.range(index, Range { after, ..range }).await.unwrap();
                assert!(page.len() <= range.limit, "a page is longer than its limit");
                assert!(page.iter().all(|row| Some(row.key.as_str()) != after), "a page repeats its cursor");
                let is_last = page.len() < range.limit;
                rows.extend(page.into_iter().map(|row| (row.key, row.value)));
                if is_last {
                    return rows;
                }
            }
        };
        settles_at(expected.collect(), read).await;
    }

    pub async fn expect_rows(&self, index: &str, expected: &[(&str, &str)]) {
        self.expect_range(index, Range { after: None, descending: false, limit: 100 }, expected).await;
    }

    /// Pages through all markers, until this test's own are these.
    pub async fn expect_markers(&self, limit: usize, expected: &[(i64, &StreamId)]) {
        let expected = expected.iter().map(|&(due, it)| Marker { due: Timestamp(due), stream: it.clone() });
        let read = async || {
            let mut all: Vec<Marker> = Vec::new();
            loop {
                let page = self.store.markers(all.last(), limit).await.unwrap();
                assert!(page.len() <= limit, "a page is longer than its limit");
                if page.is_empty() {
                    all.retain(|marker| marker.stream.as_str().starts_with(&self.tenant));
                    return all;
                }
                all.extend(page);
                assert!(all.is_sorted_by(|earlier, later| earlier < later), "markers are out of order");
            }
        };
        settles_at(expected.collect(), read).await;
    }
}
