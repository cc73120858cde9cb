//! Writes streams into a bundle, each commit after all that a verifier needs to check it.

use super::Export;
use crate::ports::Span;
use countersign_core::approval::{Fact as ApprovalFact, Purpose};
use countersign_core::catalog::Edit;
use countersign_core::ledger::{Chain, Disclosed, Kind, Shown, StreamId};
use countersign_core::machine::{Cause, Fact};
use countersign_core::proof::{Outline, Record};
use countersign_core::{ApprovalId, Error, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

const COMMITS_AT_ONCE: usize = 64;

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    Consider(StreamId),
    /// A stream, up to where it ends now. Whatever it has read is then sure to be shown at that length or more.
    Whole(StreamId),
    Commits {
        stream: StreamId,
        seqs: std::ops::Range<u64>,
        is_prepared: bool,
    },
}

fn read<F: DeserializeOwned>(commit: &Disclosed) -> Result<Shown<F>> {
    commit.open().map_err(|why| Error::corrupt(format!("commit {} of {}: {why}", commit.seq, commit.stream)))
}

impl Export<'_> {
    pub(super) async fn work(&mut self, job: Job) -> Result<()> {
        let engine = &self.context.engine;
        match job {
            Job::Consider(candidate) => {
                let streams = self.context.case_of(candidate, &self.progress.selection).await?;
                if !streams.is_empty() {
                    self.write(Record::Case { has_retries: streams.len() > 1 });
                    self.progress.runs += u64::from(streams[0].kind() == Some(Kind::Run));
                    self.progress.jobs.extend(streams.into_iter().rev().map(Job::Whole));
                }
            }
            // An approval that was withdrawn in the turn that asked for it has no stream.
            Job::Whole(stream) => {
                let len =
                    engine.store.read(&stream, Span::Last).await?.commits.last().map(|last| last.seq + 1);
                self.progress.jobs.extend(len.map(|len| Job::Commits {
                    stream,
                    seqs: 0..len,
                    is_prepared: false,
                }));
            }
            Job::Commits { stream, seqs, is_prepared } => self.show(stream, seqs, is_prepared).await?,
        }
        Ok(())
    }

    pub(super) fn show_catalog(&mut self, len: u64) {
        if len > self.progress.catalog {
            let seqs = std::mem::replace(&mut self.progress.catalog, len)..len;
            self.progress.jobs.push(Job::Commits {
                stream: self.context.tenant.stream(Kind::Catalog, "main"),
                seqs,
                is_prepared: false,
            });
        }
    }

    async fn commits(
        &self,
        stream: &StreamId,
        seq: u64,
        limit: usize,
    ) -> Result<(Chain, Vec<countersign_core::ledger::Commit>)> {
        let engine = &self.context.engine;
        let (chain, slice) =
            (engine.chain_of(stream).await?, engine.store.read(stream, Span::From { seq, limit }).await?);
        let found = chain.filter(|_| slice.commits.first().is_some_and(|first| first.seq == seq));
        Ok((
            found.ok_or_else(|| Error::corrupt(format!("commit {seq} of {stream} is missing")))?,
            slice.commits,
        ))
    }

    /// Stops at a commit that needs other streams before or after it, and leaves the rest as a job behind those.
    async fn show(
        &mut self,
        stream: StreamId,
        seqs: std::ops::Range<u64>,
        mut is_prepared: bool,
    ) -> Result<()> {
        let (mut chain, commits) =
            self.commits(&stream, seqs.start, COMMITS_AT_ONCE.min((seqs.end - seqs.start) as usize)).await?;
        let (behind, mut next) = (self.progress.jobs.len(), seqs.start);
        let without_payloads = self.progress.selection.scope.without_payloads;
        for commit in commits {
            let mut commit = chain.disclose(commit)?;
            match stream.kind() {
                Some(Kind::Run) => {
                    let shown = read::<Fact>(&commit)?;
                    if !std::mem::take(&mut is_prepared) && self.prepare(&shown) {
                        is_prepared = true;
                        break;
                    }
                    self.accompany(&shown, without_payloads).await?;
                }
                Some(Kind::Approval) if commit.seq == 0 => {
                    if let Some(ApprovalFact::Opened { id, terms }) =
                        read(&commit)?.opened.entries.first().map(|entry| &entry.fact)
                    {
                        self.standing
                            .extend(matches!(terms.purpose, Purpose::Standing { .. }).then_some(*id));
                    }
                }
                Some(Kind::Catalog) => commit.withhold(Edit::is_private)?,
                _ => {}
            }
            // A note's record is a row of the ledger of decisions, which holds nobody's data.
            if without_payloads && stream.kind() != Some(Kind::Note) {
                commit.withhold(|_: &IgnoredAny| true)?;
            }
            self.write(Record::Commit(commit));
            next += 1;
            if self.progress.jobs.len() > behind {
                break;
            }
        }
        if next < seqs.end {
            self.progress.jobs.insert(behind, Job::Commits { stream, seqs: next..seqs.end, is_prepared });
        }
        Ok(())
    }

    fn show_approval(&mut self, id: ApprovalId) {
        if !self.standing.contains(&id) {
            self.progress.jobs.push(Job::Whole(self.context.tenant.stream(Kind::Approval, id)));
        }
    }

    /// Queues what must come before a run's commit, and says whether there is any.
    fn prepare(&mut self, commit: &Shown<Fact>) -> bool {
        let queued = self.progress.jobs.len();
        if let Some(Fact::Created { origin, .. }) = commit.opened.entries.first().map(|entry| &entry.fact) {
            origin
                .approval_ref
                .filter(|_| origin.parent.is_none())
                .into_iter()
                .for_each(|id| self.show_approval(id));
        }
        guards(commit.cause.as_ref(), Kind::Catalog).for_each(|(_, len)| self.show_catalog(*len));
        self.progress.jobs.len() > queued
    }

    /// Writes the lines that go with a run's commit, and queues the streams that it begins.
    async fn accompany(&mut self, commit: &Shown<Fact>, without_payloads: bool) -> Result<()> {
        for (meter, len) in
            guards(commit.cause.as_ref(), Kind::Meter).filter(|(_, len)| *len > 0 && !without_payloads)
        {
            let (mut chain, mut reading) = self.commits(meter, len - 1, 1).await?;
            self.write(Record::Reading(chain.disclose(reading.remove(0))?));
        }
        for entry in commit.opened.entries.iter().rev() {
            entry.fact.asks().into_iter().for_each(|id| self.show_approval(id));
            self.progress.jobs.extend(
                entry
                    .fact
                    .starts_task()
                    .map(|(_, task)| Job::Whole(self.context.tenant.stream(Kind::Run, task))),
            );
            if let (Fact::Created { origin, .. }, Some(plan), true) =
                (&entry.fact, &entry.payload, without_payloads)
                && let Some(outline) = Outline::of(plan.parse()?).filter(|_| origin.parent.is_none())
            {
                self.write(Record::Outline(outline.into()));
            }
        }
        Ok(())
    }
}

fn guards(cause: Option<&Cause>, kind: Kind) -> impl Iterator<Item = &(StreamId, u64)> {
    cause.into_iter().flat_map(|cause| &cause.read).filter(move |(stream, _)| stream.kind() == Some(kind))
}
