//! The worker's side of the engine: given a stream that is due, do what it is due for.

mod driver;
mod serverless;

pub use serverless::{Invocation, sweep};

use crate::Engine;
use crate::engine::TenantCache;
use crate::ports::Range;
use crate::tx::transact;
use countersign_core::approval::Approval;
use countersign_core::ledger::{Index, Kind, StreamId};
use countersign_core::{Error, Millis, Result, Timestamp};
use std::sync::Arc;
use tokio::sync::{Notify, watch};

/// How long a stream that could not be worked on is left alone.
const AFTER_FAILURE: Millis = Millis::seconds(1);
/// Runs made due in one commit.
const REVISITED_AT_ONCE: usize = 50;

/// The conditions under which a back end has a stream worked on.
pub struct Shift {
    /// Notified when someone else has written to the stream, or to something that it waits for.
    pub signal: Arc<Notify>,
    /// Once true, no call starts, and the work returns when those under way have ended.
    pub draining: watch::Receiver<bool>,
    /// Whether no other worker can be alive, so that a call which this one did not send is in doubt at once.
    pub is_sole_worker: bool,
}

/// One tenant's streams, with nobody signed in.
pub(crate) struct Worker {
    pub engine: Engine,
    pub tenant: Arc<TenantCache>,
}

impl Engine {
    /// Works on a stream until it has to wait, and returns when it is due next. Its marker says the same,
    /// or earlier.
    pub async fn work(&self, stream: &StreamId, shift: Shift) -> Option<Timestamp> {
        self.try_work(stream, shift, None).await.unwrap_or_else(|error| {
            tracing::warn!(%stream, %error, "will try again");
            Some(self.now() + AFTER_FAILURE)
        })
    }

    async fn try_work(
        &self,
        stream: &StreamId,
        shift: Shift,
        invocation: Option<Invocation>,
    ) -> Result<Option<Timestamp>> {
        let (tenant, kind, _) = stream.parts()?;
        let worker = Worker { engine: self.clone(), tenant: self.existing_tenant(&tenant).await? };
        match kind {
            Kind::Run => driver::drive(&worker, stream, shift, invocation).await,
            Kind::Approval => Box::pin(worker.expire(stream)).await,
            Kind::Catalog => Box::pin(worker.revisit_open_runs(stream)).await.map(|()| None),
            // Each sweep sends a message for it, and they must not all go on.
            Kind::Log => Ok(Box::pin(worker.checkpoint_when_due()).await?.filter(|_| invocation.is_none())),
            Kind::Retention => Box::pin(worker.enforce_retention(stream)).await,
            _ => Err(Error::corrupt("such a stream is never due")),
        }
    }
}

impl Worker {
    /// Records an expiry, so that subscribers hear of it. Readers never depend on this.
    async fn expire(&self, stream: &StreamId) -> Result<Option<Timestamp>> {
        self.engine.refresh_catalog(&self.tenant).await?;
        Ok(transact!(self, |tx| {
            let loaded = self.engine.load::<Approval>(stream.clone()).await?;
            let approval = loaded.get()?;
            let due = approval
                .is_recorded_pending()
                .then_some(approval.terms.expires_at)
                .filter(|at| *at > tx.stamp.at);
            match approval.withdraw(None, tx.stamp.at).filter(|_| due.is_none()) {
                Some(expiry) => drop(tx.amend_approval(&loaded, &[expiry])?),
                None => {
                    tx.check(&loaded);
                    tx.mark(stream, due);
                }
            }
            due
        }))
    }

    /// A stop or a budget has changed, so every unfinished run must look at it. The catalog's marker stays
    /// until each of them has its own, which is why no wake-up can be lost.
    async fn revisit_open_runs(&self, catalog: &StreamId) -> Result<()> {
        let index = Index::OpenRuns.name(&self.tenant.name);
        self.engine.refresh_catalog(&self.tenant).await?;
        transact!(self, |whole| {
            let mut after = None;
            loop {
                let range = Range { after: after.as_deref(), descending: false, limit: REVISITED_AT_ONCE };
                let mut runs = self.engine.store.range(&index, range).await?;
                transact!(self, |tx| runs
                    .iter()
                    .for_each(|run| tx.wake(&self.tenant.stream(Kind::Run, &run.key), tx.stamp.at)));
                after = runs.pop().map(|run| run.key);
                if after.is_none() {
                    break;
                }
            }
            whole.mark(catalog, None);
        });
        Ok(())
    }
}
