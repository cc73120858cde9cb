//! Exports a proof bundle, a page at a time. Between pages all its state is in the cursor, which is sealed, so that a
//! caller can have nothing signed but what the ledger holds.

mod selection;
mod streams;

use super::Context;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::ledger::{Key, Log};
use countersign_core::proof::{FORMAT, Line, Opening, Record, Scope, closing_statement};
use countersign_core::{Error, Hash, Json, Millis, Result, Timestamp, signing};
use schemars::JsonSchema;
use selection::Selection;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};
use streams::Job;

/// A page ends after this much text or time. It holds at least one commit.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_TIME: Duration = Duration::from_secs(5);
/// The log's latest commits are shown even for one run, so that a recent checkpoint needs no mention.
const RECENT_COMMITS: u64 = 32;
/// By how much the clocks that drew ids and timed the log may differ.
const SKEW: Millis = Millis::seconds(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ExportRequest {
    pub scope: Scope,
    /// The `size` of a checkpoint that the auditor kept, back to which the log is then shown.
    pub checkpoint_size: Option<u64>,
    /// From the page before, in place of the other fields.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportPage {
    /// Whole lines. The pages' texts, joined, are the bundle.
    pub text: String,
    /// Absent on the last page.
    pub cursor: Option<String>,
    /// The runs that have been selected so far, a line of retries counting as one.
    pub runs: u64,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    selection: Selection,
    /// The hash of the last line.
    prev: Hash,
    /// The commits of the log whose leaves are still to be shown.
    leaves: std::ops::Range<u64>,
    /// Last first.
    jobs: Vec<Job>,
    /// How many of the catalog's commits are shown.
    catalog: u64,
    runs: u64,
}

struct Export<'a> {
    context: &'a Context,
    progress: Progress,
    text: String,
    /// Those on this page. Remembering more would let the cursor grow.
    standing: Vec<countersign_core::ApprovalId>,
}

impl Context {
    pub async fn export(&self, request: &ExportRequest) -> Result<ExportPage> {
        self.caller.require(Tier::Admin)?;
        let mut export = match &request.cursor {
            Some(cursor) => Export::new(
                self,
                self.open_cursor(cursor)
                    .ok_or_else(|| Error::invalid("`cursor` is not one that this export gave out"))?,
            ),
            None => self.begin_export(request).await?,
        };
        let began = Instant::now();
        while export.step().await? {
            if export.text.len() >= PAGE_BYTES || began.elapsed() >= PAGE_TIME {
                let nonce = uuid::Uuid::now_v7();
                let sealed = self.cursor_key().seal(nonce, &[], Json::of(&export.progress).text().into());
                return Ok(ExportPage {
                    text: export.text,
                    cursor: Some(format!("{nonce}.{}", hex::encode(sealed))),
                    runs: export.progress.runs,
                });
            }
            tokio::task::yield_now().await;
        }
        let signer = self.signer_of(self.worker().load_log().await?.get()?);
        export.write(Record::End {
            signature: signer.sign(signing::BUNDLE, &closing_statement(export.progress.prev)),
        });
        Ok(ExportPage { text: export.text, cursor: None, runs: export.progress.runs })
    }

    fn cursor_key(&self) -> Key {
        self.engine.key.derive(format!("export/{}", self.tenant()))
    }

    fn open_cursor(&self, cursor: &str) -> Option<Progress> {
        let (nonce, sealed) = cursor.split_once('.')?;
        serde_json::from_slice(
            &self.cursor_key().open(nonce.parse().ok()?, &[], hex::decode(sealed).ok()?).ok()?,
        )
        .ok()
    }

    async fn begin_export(&self, request: &ExportRequest) -> Result<Export<'_>> {
        let mut selection = self.select(request.scope.clone()).await?;
        let mut start = selection.scope.since.unwrap_or_default();
        if let Some(run) = selection.scope.run {
            let run = self.load_run(run, None).await?;
            if !run.get()?.plan.subject.kind.needs_approval() {
                return Err(Error::invalid(
                    "this run only delivers a notification, so it has no approval to prove",
                ));
            }
            start = if request.checkpoint_size.is_some() { run.get()?.created_at } else { Timestamp::NEVER };
            transact!(self, |tx| tx.log_head(&run.chain, false));
        }
        self.worker().log_heads().await?;
        let log = self.worker().load_log().await?;
        let (len, kept) = (log.chain.len, request.checkpoint_size.unwrap_or(u64::MAX));
        // The first commit shown is timed before the start, which proves that no leaf since is hidden.
        let (mut first, mut past) = (0, len.saturating_sub(RECENT_COMMITS) + 1);
        while past - first > 1 {
            let middle = first + (past - first) / 2;
            let commit = self.log_at(middle).await?;
            *(if commit.at < start - SKEW && commit.tree.size <= kept { &mut first } else { &mut past }) =
                middle;
        }
        let before = if first > 0 { self.log_at(first - 1).await?.tree } else { Default::default() };
        let checkpoint = self.signed(log.get()?);
        selection.begin(first, checkpoint.at + Millis(1));
        let opening = Opening { format: FORMAT, scope: selection.scope.clone(), checkpoint, before };
        let mut export = Export::new(
            self,
            Progress {
                selection,
                prev: Hash::default(),
                leaves: first..len,
                jobs: Vec::new(),
                catalog: 0,
                runs: 0,
            },
        );
        export.write(Record::Bundle(opening.into()));
        export.show_catalog(self.engine.refresh_catalog(&self.tenant).await?.0.chain.len);
        Ok(export)
    }

    async fn log_at(&self, seq: u64) -> Result<Log> {
        let (commits, _) = self.engine.history::<Log>(self.tenant.log(), seq, 1).await?;
        let entry =
            commits.first().filter(|commit| commit.seq == seq).and_then(|commit| commit.entries.last());
        entry.ok_or_else(|| Error::corrupt(format!("commit {seq} of the log is missing")))?.payload()?.parse()
    }
}

impl<'a> Export<'a> {
    fn new(context: &'a Context, progress: Progress) -> Self {
        Self { context, progress, text: String::new(), standing: Vec::new() }
    }

    fn write(&mut self, record: Record) {
        let line =
            serde_json::to_string(&Line { prev: self.progress.prev, record }).expect("our types serialise");
        self.progress.prev = Hash::of(line.as_bytes());
        self.text.extend([&*line, "\n"]);
    }

    /// False once there is nothing left to do.
    async fn step(&mut self) -> Result<bool> {
        if let Some(seq) = self.progress.leaves.next() {
            let leaves = self.context.log_at(seq).await?.leaves;
            self.write(Record::Leaves(leaves));
        } else if let Some(job) = self.progress.jobs.pop() {
            self.work(job).await?;
        } else {
            let Some(candidates) = self.context.next_candidates(&mut self.progress.selection).await? else {
                return Ok(false);
            };
            self.progress.jobs.extend(candidates.into_iter().rev().map(Job::Consider));
        }
        Ok(true)
    }
}
