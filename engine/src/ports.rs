//! What the engine needs of a back end. No rule lives behind these ports.

use async_trait::async_trait;
use countersign_core::estate::Platform;
use countersign_core::ledger::{Commit, KeySeed, StreamId};
use countersign_core::machine::{Dispatch, Outcome};
use countersign_core::{Result, RunId, Timestamp};
use std::sync::Arc;

/// Writes that happen together or not at all, except that a store may leave a removed row or marker behind:
/// both are only hints. A batch names each stream, row and marker at most once.
/// Every length in it has been read, so a store need only make sure that no stream has grown.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Each holds only if its stream's length is the commit's `seq`.
    pub appends: Vec<Append>,
    /// Streams that must still have these lengths.
    pub checks: Vec<(StreamId, u64)>,
    pub rows: Vec<RowChange>,
    /// When each stream is next due; `None` removes its marker.
    pub markers: Vec<(StreamId, Option<Timestamp>)>,
    /// `None` deletes the blob.
    pub blobs: Vec<(String, Option<Vec<u8>>)>,
}

#[derive(Clone, Debug)]
pub struct Append {
    pub stream: StreamId,
    pub commit: Commit,
    /// With a stream's first commit. With a later one it takes that seed's place, which must leave no trace in the store.
    pub seed: Option<KeySeed>,
}

#[derive(Clone, Debug)]
pub struct RowChange {
    pub index: String,
    pub key: String,
    /// `None` removes the row.
    pub value: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexRow {
    pub key: String,
    pub value: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub enum Span {
    From { seq: u64, limit: usize },
    Last,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slice {
    pub commits: Vec<Commit>,
    /// False only if the stream ends here. A store may stop short of the limit to bound its reply.
    pub more: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Range<'a> {
    /// The key to go on from, itself left out.
    pub after: Option<&'a str>,
    pub descending: bool,
    /// Fewer rows than this means that the index ends.
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    pub due: Timestamp,
    pub stream: StreamId,
}

/// Streams, seeds and blobs are read consistently. Indexes and markers may lag.
#[async_trait]
pub trait Store: Send + Sync {
    /// Durable once it returns. Fails as `Contended`, writing nothing, if a condition does not hold.
    /// After any other error the batch may or may not have been written.
    async fn commit(&self, batch: Arc<Batch>) -> Result<()>;

    /// False where a check turns a plain write into a contended transaction. The engine then sends checks only
    /// in batches without appends, and otherwise reads its guards again after the write.
    fn checks_cheaply(&self) -> bool {
        true
    }

    async fn read(&self, stream: &StreamId, span: Span) -> Result<Slice>;

    async fn seed(&self, stream: &StreamId) -> Result<Option<KeySeed>>;

    /// Rows in the byte order of their keys.
    async fn range(&self, index: &str, range: Range<'_>) -> Result<Vec<IndexRow>>;

    /// Markers in order, earliest first.
    async fn markers(&self, after: Option<&Marker>, limit: usize) -> Result<Vec<Marker>>;

    async fn blob(&self, name: &str) -> Result<Option<Vec<u8>>>;
}

/// Hints that a stream is due. A hint may be repeated, late or lost: the markers in the store are the truth.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn wake(&self, stream: &StreamId, at: Timestamp) -> Result<()>;

    /// Whether this process does the work, and so hears of a run's progress without asking the store.
    fn works_here(&self) -> bool;
}

/// The targets that only the AWS deployment can call.
#[async_trait]
pub trait Cloud: Send + Sync {
    fn platform(&self) -> Platform;

    /// Makes one attempt of a run's call. The engine applies the timeout, and masks secrets in the reply.
    async fn send(&self, run: RunId, run_created_at: Timestamp, dispatch: &Dispatch) -> Outcome;
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Timestamp(elapsed.as_millis() as i64)
    }
}
