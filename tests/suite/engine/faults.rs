//! A store that fails, holds back or loses the reply of the operations that a test chooses.

use crate::support::eventually;
use async_trait::async_trait;
use countersign_core::ledger::{KeySeed, Kind, StreamId};
use countersign_core::{Error, Result};
use countersign_engine::ports::{Batch, IndexRow, Marker, Range, Slice, Span, Store};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use tokio::sync::watch;

pub const ALWAYS: usize = usize::MAX;

pub enum Op<'a> {
    Commit(&'a Batch),
    Read(&'a StreamId),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It does not happen.
    Fail,
    /// It happens, and its caller hears that it failed.
    LoseReply,
    /// It waits until the rule ends.
    Hold,
}

/// Chooses the commits that record a fact of this kind.
pub fn recording(fact: &str) -> impl Fn(&Op) -> bool + use<> {
    let tag = format!(r#""kind":"{fact}""#);
    move |op| {
        let Op::Commit(batch) = op else { return false };
        batch.appends.iter().any(|append| String::from_utf8_lossy(&append.commit.header).contains(&tag))
    }
}

pub fn reading(kind: Kind) -> impl Fn(&Op) -> bool {
    move |op| matches!(op, Op::Read(stream) if stream.parts().unwrap().1 == kind)
}

pub struct Rule {
    chooses: Box<dyn Fn(&Op) -> bool + Send + Sync>,
    fault: Fault,
    times: usize,
    hits: AtomicUsize,
    ended: watch::Sender<bool>,
}

impl Rule {
    pub fn hits(&self) -> usize {
        self.hits.load(SeqCst)
    }

    pub async fn await_hits(&self, count: usize) {
        eventually("the fault has struck", async || (self.hits() >= count).then_some(())).await;
    }

    /// A rule that never struck would leave its test proving nothing.
    #[track_caller]
    pub fn end(&self) {
        assert!(self.hits() > 0, "the fault never struck");
        self.ended.send_replace(true);
    }
}

pub struct FaultyStore {
    inner: Arc<dyn Store>,
    rules: Mutex<Vec<Arc<Rule>>>,
    commits_read: AtomicUsize,
}

impl FaultyStore {
    pub fn over(inner: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self { inner, rules: Mutex::default(), commits_read: 0.into() })
    }

    pub fn commits_read(&self) -> usize {
        self.commits_read.load(SeqCst)
    }

    /// The fault strikes the next `times` operations that are chosen. The oldest rule that applies wins.
    pub fn inject(
        &self,
        fault: Fault,
        times: usize,
        chooses: impl Fn(&Op) -> bool + Send + Sync + 'static,
    ) -> Arc<Rule> {
        let (hits, ended) = Default::default();
        let rule = Arc::new(Rule { chooses: Box::new(chooses), fault, times, hits, ended });
        self.rules.lock().unwrap().push(rule.clone());
        rule
    }

    fn strike(&self, op: &Op) -> Option<Arc<Rule>> {
        let rules = self.rules.lock().unwrap();
        let mut live = rules.iter().filter(|rule| !*rule.ended.borrow() && rule.hits() < rule.times);
        let rule = live.find(|rule| (rule.chooses)(op))?;
        rule.hits.fetch_add(1, SeqCst);
        Some(rule.clone())
    }

    async fn perform<T>(&self, op: Op<'_>, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(rule) = self.strike(&op) else { return operation.await };
        match rule.fault {
            Fault::Fail => {}
            Fault::LoseReply => drop(operation.await),
            Fault::Hold => {
                rule.ended.subscribe().wait_for(|ended| *ended).await.unwrap();
                return operation.await;
            }
        }
        Err(Error::unavailable("an injected fault"))
    }
}

/// SQLite would put up with a repeat, but the port forbids it, because other stores do not.
fn assert_no_repeats<T: Ord + std::fmt::Debug>(names: impl Iterator<Item = T>) {
    let mut seen = std::collections::BTreeSet::new();
    names.for_each(|name| assert_eq!(seen.replace(name), None, "named twice in one batch"));
}

#[async_trait]
impl Store for FaultyStore {
    async fn commit(&self, batch: Arc<Batch>) -> Result<()> {
        let appended = batch.appends.iter().map(|append| &append.stream);
        assert_no_repeats(appended.chain(batch.checks.iter().map(|(stream, _)| stream)));
        assert_no_repeats(batch.rows.iter().map(|row| (&row.index, &row.key)));
        assert_no_repeats(batch.markers.iter().map(|(stream, _)| stream));
        self.perform(Op::Commit(&batch), self.inner.commit(batch.clone())).await
    }

    async fn read(&self, stream: &StreamId, span: Span) -> Result<Slice> {
        let slice = self.perform(Op::Read(stream), self.inner.read(stream, span)).await?;
        self.commits_read.fetch_add(slice.commits.len(), SeqCst);
        Ok(slice)
    }

    async fn seed(&self, stream: &StreamId) -> Result<Option<KeySeed>> {
        self.perform(Op::Read(stream), self.inner.seed(stream)).await
    }

    async fn range(&self, index: &str, range: Range<'_>) -> Result<Vec<IndexRow>> {
        self.perform(Op::Other, self.inner.range(index, range)).await
    }

    async fn markers(&self, after: Option<&Marker>, limit: usize) -> Result<Vec<Marker>> {
        self.perform(Op::Other, self.inner.markers(after, limit)).await
    }

    async fn blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.perform(Op::Other, self.inner.blob(name)).await
    }
}
