//! Erasing payloads, on request or as they grow old. A run's data is also in its approvals, its tasks and its retries,
//! so they all go together.

use crate::ports::Range;
use crate::tx::transact;
use crate::worker::Worker;
use countersign_core::approval::{Approval, Purpose};
use countersign_core::claim::{self, Claim};
use countersign_core::ledger::{Fold, Index, Kind, StreamId, key_before};
use countersign_core::machine::Run;
use countersign_core::retention::Sweep;
use countersign_core::{Actor, ApprovalId, Code, Error, Millis, Result, RunId, Timestamp};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Of each index, in one round of retention.
const SWEPT_AT_ONCE: usize = 32;
const BETWEEN_SWEEPS: Millis = Millis::hours(1);

/// Everything whose payloads went together.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    pub runs: Vec<RunId>,
    pub approvals: Vec<ApprovalId>,
}

impl Worker {
    async fn state<S: Fold>(&self, id: impl std::fmt::Display) -> Result<Option<S>> {
        Ok(self.engine.load(self.tenant.stream(S::KIND, id)).await?.state)
    }

    /// The graph's run that a run is a step of, or else itself, and the runs that this retries, oldest first.
    pub async fn line_to(&self, id: RunId) -> Result<Vec<RunId>> {
        let (mut line, mut next) = (Vec::new(), Some(id));
        while let Some(id) = next {
            let run = self.state::<Run>(id).await?.ok_or_else(|| Error::not_found("run", id))?.remains();
            line.extend(run.origin.parent.is_none().then_some(id));
            next = run.origin.parent.or(run.retry_of);
        }
        line.reverse();
        Ok(line)
    }

    /// Refuses if any of the runs is still going, or ended after `horizon`.
    async fn family_of(&self, id: RunId, horizon: Timestamp) -> Result<Erased> {
        let mut family = Erased { runs: self.line_to(id).await?, approvals: Vec::new() };
        while let Some(last) = family.runs.last()
            && let Some(retry) = self.state::<Claim>(claim::key("retry", &[&last.to_string()])).await?
        {
            family.runs.push(RunId(retry.holder));
        }
        let mut next = 0;
        while let Some(&id) = family.runs.get(next) {
            let run = self.state::<Run>(id).await?.ok_or_else(|| Error::not_found("run", id))?;
            run.check_erasable()?;
            if run.finished_at > Some(horizon) {
                return Err(Error::conflict(format!("run {id} is not old enough")));
            }
            family.approvals.extend(run.origin.approval_ref.filter(|_| run.origin.parent.is_none()));
            let gather = |commit: countersign_core::ledger::Opened<_>| {
                for fact in
                    commit.entries.iter().map(|entry| -> &countersign_core::machine::Fact { &entry.fact })
                {
                    family.approvals.extend(fact.asks());
                    family.runs.extend(fact.starts_task().map(|(_, task)| task));
                }
                Ok(())
            };
            self.engine.each_commit::<Run>(&self.tenant.stream(Kind::Run, id), 0, gather).await?;
            next += 1;
        }
        Ok(family)
    }

    /// `id` is a run's or an approval's. After an interruption it can be asked again, and does the rest.
    pub async fn erase(
        &self,
        id: &str,
        by: &Actor,
        reason: Option<&str>,
        horizon: Timestamp,
    ) -> Result<Erased> {
        let run = match self.state::<Approval>(id).await? {
            Some(approval) => approval.terms.run().or(approval.spent_by),
            None => Some(id.parse()?),
        };
        let mut family = match run {
            Some(run) => self.family_of(run, horizon).await?,
            None => Erased { runs: Vec::new(), approvals: vec![id.parse()?] },
        };
        for id in &family.runs {
            transact!(self, |tx| {
                let run = tx.load::<Run>(id).await?;
                let decision = run.get()?.erase(tx.stamp, by, reason)?;
                if !decision.entries.is_empty() {
                    tx.enact(&run, decision).await?;
                    tx.destroy_key(run.stream());
                    tx.put_blob(crate::streams::snapshot_name(run.stream()), None);
                }
            });
        }
        self.engine.legacies.clear();
        for id in std::mem::take(&mut family.approvals) {
            family.approvals.extend(transact!(self, |tx| {
                let loaded = tx.load::<Approval>(id).await?;
                // A standing approval holds no run's data.
                let is_shared = |approval: &Approval| {
                    run.is_some() && matches!(approval.terms.purpose, Purpose::Standing { .. })
                };
                let approval = loaded.state.as_ref().filter(|approval| !is_shared(approval));
                if let Some(approval) = approval.filter(|approval| !approval.is_erased) {
                    tx.append(&loaded, &approval.erase(by, tx.stamp.at)?)?;
                    tx.destroy_key(loaded.stream());
                }
                approval.map(|_| id)
            }));
        }
        Ok(family)
    }

    /// Walks the runs and approvals once, in the order of their creation. What is still in use is listed as overdue,
    /// and that list is walked in every round.
    pub async fn enforce_retention(&self, stream: &StreamId) -> Result<Option<Timestamp>> {
        self.engine.refresh_catalog(&self.tenant).await?;
        Ok(transact!(self, |tx| {
            let loaded = self.engine.load::<Sweep>(stream.clone()).await?;
            let (mut sweep, now) = (loaded.get()?.clone(), tx.stamp.at);
            let mut due = sweep.retention.days.map(|_| now + BETWEEN_SWEEPS);
            let (horizon, engine) = (sweep.retention.horizon(now), Actor::engine());
            for (index, after) in [Index::Runs, Index::Approvals, Index::Overdue].iter().zip(&mut sweep.after)
            {
                let Some(horizon) = horizon else { break };
                let range = Range { after: after.as_deref(), descending: false, limit: SWEPT_AT_ONCE };
                let mut rows = self.engine.store.range(&index.name(&self.tenant.name), range).await?;
                rows.retain(|row| row.key < key_before(horizon));
                let erasures = join_all(
                    rows.iter().map(|row| self.erase(&row.key, &engine, Some("retention"), horizon)),
                )
                .await;
                for (row, erased) in rows.iter().zip(erasures) {
                    match (erased, *index == Index::Overdue) {
                        (Ok(_), true) => tx.set_row(index, row.key.clone(), None),
                        (Ok(_), false)
                        | (Err(Error { code: Code::Conflict | Code::Corrupt | Code::NotFound, .. }), true) => {
                        }
                        (Err(Error { code: Code::Conflict | Code::Corrupt | Code::NotFound, .. }), false) => {
                            tx.set_row(&Index::Overdue, row.key.clone(), Some(Vec::new()))
                        }
                        (Err(error), _) => return Err(error),
                    }
                }
                if rows.len() == SWEPT_AT_ONCE {
                    due = Some(now);
                } else if *index == Index::Overdue {
                    (*after, rows) = Default::default();
                }
                *after = rows.pop().map(|row| row.key).or(after.take());
            }
            if sweep == *loaded.get()? {
                tx.check(&loaded)
            } else {
                tx.keep(&loaded, &sweep)
            }
            tx.mark(stream, due);
            due
        }))
    }
}
