//! A transaction: appends, conditions, index rows and markers, gathered and then committed as one batch.
//!
//! It checks the tenant's catalog, so nothing is committed on a stale stop, target or policy. Where checks are
//! dear, the catalog has just been read instead, and the worker reads it again before it sends.

mod effects;
mod publish;
mod runs;

pub(crate) use runs::Extras;

use crate::Engine;
use crate::engine::{Snapshot, TenantCache};
use crate::ports::{Append, Batch, RowChange, Span};
use crate::streams::Loaded;
use countersign_core::approval::Approval;
use countersign_core::catalog::{Catalog, Edit};
use countersign_core::finding::Concern;
use countersign_core::ledger::{
    Chain, Change, Entry, Fold, Index, KeySeed, Kind, Leaf, Record, Row, Saved, Stamp, StreamId,
};
use countersign_core::machine::Cause;
use countersign_core::notice::Notice;
use countersign_core::spend::{Meter, MeterKey};
use countersign_core::{Actor, ApprovalId, Code, CommitId, Error, Json, Result, Timestamp};
use std::sync::atomic::Ordering::Relaxed;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use uuid::Uuid;

pub(crate) struct Tx<'a> {
    pub engine: &'a Engine,
    pub tenant: &'a TenantCache,
    pub catalog: Snapshot,
    pub stamp: Stamp,
    batch: Batch,
    wakes: Vec<(StreamId, Timestamp)>,
    edited_catalog: Option<Loaded<Catalog>>,
    written: Vec<crate::recent::Kept>,
    /// Streams to drop from the cache.
    ended: Vec<StreamId>,
    has_heads: bool,
    /// Guards that may be stale.
    trusted: Vec<StreamId>,
    ids_drawn: usize,
    approvals: BTreeMap<ApprovalId, Loaded<Approval>>,
    meters: BTreeMap<MeterKey, Loaded<Meter>>,
    notices: Vec<(Uuid, Notice)>,
    concerns: Vec<Concern>,
}

/// Runs `body` in a transaction and commits it, starting again whenever another writer got there first.
macro_rules! transact {
    ($context:expr, |$tx:ident| $body:expr) => {{
        let mut patience = $crate::tx::Patience::default();
        loop {
            let mut $tx = $crate::tx::Tx::begin(&$context.engine, &$context.tenant);
            let value = $body;
            match $tx.commit().await {
                Ok(_) => break value,
                Err(error) => patience.wait(error).await?,
            }
        }
    }};
}
pub(crate) use transact;

#[derive(Default)]
pub(crate) struct Patience {
    losses: u64,
}

impl Patience {
    /// Enough for a few hundred writers of one stream to each get a turn.
    const LOSSES: u64 = 500;

    pub async fn wait(&mut self, error: Error) -> Result<()> {
        self.losses += 1;
        match error.code {
            Code::Contended if self.losses > Self::LOSSES => {
                Err(Error::unavailable("too many writers at once; try again"))
            }
            Code::Contended if self.losses < 3 => Ok(()),
            Code::Contended => {
                tokio::time::sleep(Duration::from_millis(rand::random_range(0..self.losses.min(40)))).await;
                Ok(())
            }
            _ => Err(error),
        }
    }
}

impl<'a> Tx<'a> {
    /// Tries after a failed write, before the caller hears of it.
    const RESENDS: u32 = 4;

    pub fn begin(engine: &'a Engine, tenant: &'a TenantCache) -> Self {
        let catalog = tenant.catalog();
        let batch =
            Batch { checks: vec![(catalog.0.stream().clone(), catalog.0.chain.len)], ..Batch::default() };
        let stamp = Stamp { id: CommitId(Uuid::now_v7()), at: engine.now() };
        let (wakes, approvals, meters, notices, concerns) = Default::default();
        Self {
            engine,
            tenant,
            catalog,
            stamp,
            batch,
            wakes,
            edited_catalog: None,
            written: Vec::new(),
            ended: Vec::new(),
            has_heads: false,
            trusted: Vec::new(),
            ids_drawn: 0,
            approvals,
            meters,
            notices,
            concerns,
        }
    }

    pub fn new_id(&mut self) -> Uuid {
        self.ids_drawn += 1;
        self.stamp.id.derive("id", self.ids_drawn)
    }

    pub async fn load<S: Fold>(&self, id: impl std::fmt::Display) -> Result<Loaded<S>> {
        Box::pin(self.engine.load(self.tenant.stream(S::KIND, id))).await
    }

    /// Reads a stream as a guard. Where that is cheap, a cached copy is left to the commit to check.
    pub async fn guard<S: Fold>(&mut self, id: impl std::fmt::Display) -> Result<S> {
        let cached = self
            .engine
            .recent
            .get(&self.tenant.stream(S::KIND, &id))
            .filter(|_| self.engine.store.checks_cheaply());
        let loaded = match cached {
            Some(cached) => cached,
            None => self.load(id).await?,
        };
        self.check(&loaded);
        self.trusted.push(loaded.stream().clone());
        loaded.into_state()
    }

    pub fn blank<S: Fold>(&self, id: impl std::fmt::Display) -> Loaded<S> {
        self.engine.blank(self.tenant.stream(S::KIND, id))
    }

    /// Makes the commit fail if this stream grows first.
    pub fn check<S: Fold>(&mut self, loaded: &Loaded<S>) {
        if self.batch.checks.iter().all(|(checked, _)| checked != loaded.stream()) {
            self.batch.checks.push((loaded.stream().clone(), loaded.chain.len));
        }
    }

    pub fn append<S: Fold>(&mut self, before: &Loaded<S>, entries: &[Entry<S::Fact>]) -> Result<Loaded<S>> {
        let mut state = before.state.clone();
        entries.iter().try_for_each(|entry| S::apply(&mut state, self.stamp, entry))?;
        Ok(self.append_folded(before, entries, state.expect("an append has entries")))
    }

    /// `after` is the state with the entries applied.
    fn append_folded<S: Fold>(
        &mut self,
        before: &Loaded<S>,
        entries: &[Entry<S::Fact>],
        after: S,
    ) -> Loaded<S> {
        let loaded = self.append_uncached(before, entries, after, None);
        self.written.extend(crate::recent::Kept::of(&loaded));
        loaded
    }

    fn append_uncached<S: Fold>(
        &mut self,
        before: &Loaded<S>,
        entries: &[Entry<S::Fact>],
        after: S,
        cause: Option<&Cause>,
    ) -> Loaded<S> {
        let (stream, mut chain) = (before.stream(), before.chain.clone());
        let commit = chain.append(self.stamp, cause, entries);
        let bytes = if S::SELF_CONTAINED { 0 } else { before.bytes } + commit.sealed.len();
        self.batch.checks.retain(|(checked, _)| checked != stream);
        self.batch.appends.push(Append {
            stream: stream.clone(),
            seed: (commit.seq == 0).then_some(before.seed),
            commit,
        });

        if matches!(S::KIND, Kind::Approval | Kind::Catalog | Kind::Note) {
            self.log_head(&chain, false);
        }
        let (listed, wanted) = (before.state.as_ref().map(S::indexes).unwrap_or_default(), after.indexes());
        let dropped = listed.iter().filter(|index| !wanted.contains(index)).map(|index| (index, None));
        let added =
            wanted.iter().filter(|index| !listed.contains(index)).map(|index| (index, Some(Vec::new())));
        for (index, value) in dropped.chain(added) {
            self.set_row(index, stream.id().into(), value);
        }
        for row in Row::of_commit(&after, self.stamp, entries) {
            let value = Json::of(&row);
            for index in row.indexes() {
                self.set_row(&index, row.id.to_string(), Some(value.text().into()));
            }
        }
        Loaded { chain, seed: before.seed, bytes, state: Some(after) }
    }

    /// `None` removes it.
    pub fn set_row(&mut self, index: &Index, key: String, value: Option<Vec<u8>>) {
        self.batch.rows.push(RowChange { index: index.name(&self.tenant.name), key, value });
    }

    /// Leaves a stream's head for the next checkpoint.
    pub fn log_head(&mut self, chain: &Chain, ends_run: bool) {
        self.has_heads = true;
        let key = self.stamp.id.derive("head", self.batch.rows.len());
        self.set_row(&Index::Unlogged, key.to_string(), Some(Leaf::of(chain, ends_run).to_string().into()));
    }

    /// Destroys the key of a stream that this transaction has appended to.
    pub fn destroy_key(&mut self, stream: &StreamId) {
        let append = self.batch.appends.iter_mut().find(|append| append.stream == *stream);
        append.expect("an erasure is an entry").seed = Some(KeySeed::DESTROYED);
        self.ended.push(stream.clone());
    }

    pub fn save<R: Record>(&mut self, before: &Loaded<R>, record: &R, kind: Change, actor: &Actor) {
        let entry = Entry::with(Saved { kind, actor: actor.clone() }, Json::of(record));
        self.append_folded(before, &[entry], record.clone());
    }

    /// Saves a record that the engine keeps for itself.
    pub fn keep<R: Record>(&mut self, before: &Loaded<R>, record: &R) {
        let kind = if before.state.is_some() { Change::Update } else { Change::Create };
        self.save(before, record, kind, &Actor::engine());
    }

    /// Adds a row to the ledger of decisions for something that happened outside any run.
    pub fn note(&mut self, row: &Row) {
        let id = self.new_id();
        self.save(&self.blank(id), row, Change::Create, &row.actor);
    }

    /// At most once in a transaction.
    pub fn edit_catalog(&mut self, edits: &[Entry<Edit>]) -> Result<()> {
        if !edits.is_empty() {
            self.edited_catalog = Some(self.append(&self.catalog.0.clone(), edits)?);
        }
        Ok(())
    }

    pub fn put_blob(&mut self, name: String, bytes: Option<Vec<u8>>) {
        self.batch.blobs.push((name, bytes));
    }

    /// Sets a stream's marker without telling the queue: for the worker that has the stream in hand.
    pub fn mark(&mut self, stream: &StreamId, due: Option<Timestamp>) {
        match self.batch.markers.iter_mut().find(|(marked, _)| marked == stream) {
            Some((_, earlier)) => *earlier = earlier.iter().copied().chain(due).min(),
            None => self.batch.markers.push((stream.clone(), due)),
        }
    }

    pub fn wake(&mut self, stream: &StreamId, at: Timestamp) {
        self.mark(stream, Some(at));
        self.wakes.push((stream.clone(), at));
    }

    /// Has every unfinished run look at the catalog again.
    pub fn revisit_runs(&mut self) {
        self.wake(&self.catalog.0.stream().clone(), self.stamp.at);
    }

    /// Returns the checks that the store was spared, for the caller to repeat if it must.
    pub async fn commit(mut self) -> Result<Vec<(StreamId, u64)>> {
        if !self.concerns.is_empty() || !self.notices.is_empty() {
            Box::pin(self.announce()).await?;
        }
        let asks_for_checkpoint =
            self.has_heads && self.tenant.log_is_due_until.load(Relaxed) <= self.stamp.at.0;
        match asks_for_checkpoint {
            true if self.engine.queue.works_here() => self.wake(&self.tenant.log(), self.stamp.at),
            // It can wait until the markers are next read, which spares a message.
            true => self.mark(&self.tenant.log(), Some(self.stamp.at)),
            false => {}
        }
        let is_spared = !self.batch.appends.is_empty() && !self.engine.store.checks_cheaply();
        let unchecked = if is_spared { std::mem::take(&mut self.batch.checks) } else { Vec::new() };
        let batch = Arc::new(self.batch);
        if batch.appends.is_empty() && batch.markers.is_empty() && batch.rows.is_empty() {
            return Ok(unchecked);
        }
        if let Err(error) = Self::write(self.engine, &batch).await {
            if error.code == Code::Contended {
                self.trusted.iter().for_each(|stream| self.engine.recent.forget(stream));
                Box::pin(self.engine.refresh_catalog(self.tenant)).await?;
            }
            return Err(error);
        }
        if asks_for_checkpoint {
            self.tenant.log_is_due_until.store((self.stamp.at + crate::checkpoints::INTERVAL).0, Relaxed);
        }
        self.written.into_iter().for_each(|kept| self.engine.recent.keep(kept));
        self.ended.iter().for_each(|run| self.engine.recent.forget(run));
        if let Some(catalog) = self.edited_catalog {
            self.tenant.install(catalog);
        }
        for (stream, at) in &self.wakes {
            if let Err(error) = self.engine.queue.wake(stream, *at).await {
                tracing::warn!(%stream, %error, "its marker will wake it instead");
            }
        }
        Ok(unchecked)
    }

    /// A write whose reply was lost is sent again. If that one is refused, the commit that stands in its
    /// place may be our own, and its header, which holds our nonce, says so.
    async fn write(engine: &Engine, batch: &Arc<Batch>) -> Result<()> {
        let mut resends = 0;
        loop {
            let Err(error) = engine.store.commit(batch.clone()).await else { return Ok(()) };
            match (error.code, batch.appends.first()) {
                (Code::Unavailable, _) if resends < Self::RESENDS => {
                    resends += 1;
                    tokio::time::sleep(Duration::from_millis(5 << resends)).await;
                }
                (Code::Contended, Some(ours)) if resends > 0 => {
                    let stored = engine
                        .store
                        .read(&ours.stream, Span::From { seq: ours.commit.seq, limit: 1 })
                        .await?;
                    return if stored.commits.first() == Some(&ours.commit) { Ok(()) } else { Err(error) };
                }
                _ => return Err(error),
            }
        }
    }
}
