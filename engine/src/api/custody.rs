//! Erasure, retention, and what follows a restore.

use super::Context;
use crate::ports::Range;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::approval::Approval;
use countersign_core::ledger::{Change, Index, Leaf};
use countersign_core::machine::RunView;
use countersign_core::retention::{Retention, Sweep};
use countersign_core::{Error, Result, RunId, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::erasure::Erased;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// A run, or an approval.
    pub id: uuid::Uuid,
    /// It stays readable in the ledger for good.
    pub reason: Option<String>,
}

/// Send the reply back as it is, until its `next` is `done`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Restoration {
    pub next: Part,
    pub after: Option<String>,
    pub voided_approvals: u64,
    pub held_runs: u64,
}

/// Runs come last, because voiding an approval can start a delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RestorationPart")]
pub enum Part {
    #[default]
    Epoch,
    Approvals,
    Runs,
    Done,
}

impl Context {
    pub async fn erase(&self, request: &ErasureRequest) -> Result<Erased> {
        self.caller.require(Tier::Owner)?;
        self.worker()
            .erase(&request.id.to_string(), &self.caller.actor, request.reason.as_deref(), Timestamp::NEVER)
            .await
    }

    pub async fn retention(&self) -> Result<Retention> {
        Ok(self.load::<Sweep>("main").await?.state.unwrap_or_default().retention)
    }

    pub async fn set_retention(&self, retention: Retention) -> Result<Retention> {
        self.caller.require(Tier::Owner)?;
        transact!(self, |tx| {
            let before = tx.load::<Sweep>("main").await?;
            let sweep = Sweep { retention: retention.check()?, ..before.state.clone().unwrap_or_default() };
            tx.save(&before, &sweep, Change::Update, &self.caller.actor);
            tx.wake(before.stream(), tx.stamp.at);
        });
        Ok(retention)
    }

    /// Does the next part of making a restored copy safe to work on. No worker may run until the last is done.
    pub async fn restore(&self, mut progress: Restoration) -> Result<Restoration> {
        self.caller.require(Tier::Owner)?;
        let (index, following) = match progress.next {
            Part::Epoch => {
                self.worker().log_heads().await?;
                self.amend_log(Some(Leaf::Restored.to_string()), |log| log.epoch += 1).await?;
                return Ok(Restoration { next: Part::Approvals, ..progress });
            }
            Part::Approvals => (Index::Approvals, Part::Runs),
            Part::Runs => (Index::OpenRuns, Part::Done),
            Part::Done => return Ok(progress),
        };
        let range =
            Range { after: progress.after.as_deref(), descending: false, limit: limits::DEFAULT_PAGE };
        let mut rows = self.engine.store.range(&index.name(self.tenant()), range).await?;
        let one = async |id: &str| match index {
            Index::Approvals => Ok::<_, Error>(transact!(self, |tx| {
                let loaded = tx.load::<Approval>(id).await?;
                let closing = loaded.get()?.void(&self.caller.actor, tx.stamp.at);
                closing.map(|closing| tx.amend_approval(&loaded, &[closing])).transpose()?.is_some()
            })),
            _ => {
                let run = self
                    .command(self.load_run(id.parse()?, None).await?, |run, stamp| {
                        Ok(run.hold_after_restore(stamp))
                    })
                    .await?;
                Ok(!run.status.has_ended())
            }
        };
        let count =
            if index == Index::Approvals { &mut progress.voided_approvals } else { &mut progress.held_runs };
        for row in &rows {
            *count += u64::from(one(&row.key).await?);
        }
        progress.after = rows.pop().map(|row| row.key);
        Ok(Restoration { next: if progress.after.is_some() { progress.next } else { following }, ..progress })
    }

    /// With a graph's run go those of its tasks.
    pub async fn release(&self, id: RunId) -> Result<RunView> {
        self.caller.require(Tier::Admin)?;
        let (run, by) = (self.load_run(id, None).await?, &self.caller.actor);
        if !self.caller.may_decide() {
            return Err(Error::forbidden(format!("only a person releases a run, and {by} is a service")));
        }
        for child in run.get()?.children().collect::<Vec<_>>() {
            let child = self.load_run(child, None).await?;
            if child.get()?.is_held() {
                self.command(child, |run, stamp| run.release(stamp, by)).await?;
            }
        }
        self.command(run, |run, stamp| run.release(stamp, by)).await
    }

    /// The unfinished runs that a restore holds, deliveries of events included.
    pub async fn held_runs(&self, paging: &super::page::Paging) -> Result<super::page::Page<RunView>> {
        let select = |row: crate::ports::IndexRow| async move {
            let run = self.load_run(row.key.parse()?, None).await?.into_state()?;
            Ok(run.is_held().then(|| run.summary(&self.catalog())))
        };
        self.page(Index::OpenRuns, paging, select).await
    }
}
