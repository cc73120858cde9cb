//! Takes the heads that commits have left into the tenant's log. No step waits for this.

use crate::ports::Range;
use crate::streams::Loaded;
use crate::tx::transact;
use crate::worker::Worker;
use countersign_core::ledger::{Index, Log};
use countersign_core::signing::Signer;
use countersign_core::{Hash, Millis, Result, Timestamp};

/// The least time between two rounds that nobody asked for.
pub(crate) const INTERVAL: Millis = Millis::seconds(10);
/// In one commit of the log.
const LEAVES: usize = 256;

impl Worker {
    /// The first key is the whole store's; each later one is the tenant's own.
    pub fn signer(&self, rotation: Option<&Hash>) -> Signer {
        let key = self.engine.key.derive("signing");
        rotation.map_or(key.clone(), |rotation| key.derive(rotation.0)).signer()
    }

    pub async fn load_log(&self) -> Result<Loaded<Log>> {
        let mut log = self.engine.load::<Log>(self.tenant.log()).await?;
        log.state.get_or_insert_default();
        Ok(log)
    }

    /// Logs every head that was left before this began, and says whether there was any.
    pub async fn log_heads(&self) -> Result<bool> {
        let (index, mut after) = (Index::Unlogged.name(&self.tenant.name), None);
        loop {
            let mut logged = transact!(self, |tx| {
                let log = self.load_log().await?;
                let rows = self
                    .engine
                    .store
                    .range(&index, Range { after: after.as_deref(), descending: false, limit: LEAVES })
                    .await?;
                if !rows.is_empty() {
                    tx.keep(
                        &log,
                        &log.get()?.with_leaves(
                            tx.stamp.at,
                            rows.iter().map(|row| String::from_utf8_lossy(&row.value).into()),
                        ),
                    );
                    rows.iter().for_each(|row| tx.set_row(&Index::Unlogged, row.key.clone(), None));
                }
                rows
            });
            if logged.len() < LEAVES {
                return Ok(after.is_some() || !logged.is_empty());
            }
            after = logged.pop().map(|row| row.key);
        }
    }

    /// A round that finds something is followed by another, so a writer need ask only once in each interval.
    pub async fn checkpoint_when_due(&self) -> Result<Option<Timestamp>> {
        let (now, next) = (self.engine.now(), self.load_log().await?.get()?.at + INTERVAL);
        let due = if now < next {
            Some(next)
        } else {
            self.log_heads().await?.then(|| self.engine.now() + INTERVAL)
        };
        transact!(self, |tx| tx.mark(&self.tenant.log(), due));
        Ok(due)
    }
}
