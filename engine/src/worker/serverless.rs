//! Working without a resident worker: one message at a time, and a sweep for the messages that were lost.

use super::Shift;
use crate::{Clock, Engine, Queue, Store, SystemClock};
use countersign_core::ledger::StreamId;
use countersign_core::{Millis, Result, Timestamp};
use futures_util::future::try_join_all;

/// Markers read, and hints sent, at once.
const SWEPT_AT_ONCE: usize = 100;

/// The bounds of one invocation of a function.
#[derive(Clone, Copy, Debug)]
pub struct Invocation {
    /// Every call must have ended by then, with time left to record it.
    pub calls_end_by: Timestamp,
    /// How many times it sends calls before it hands the run over.
    pub steps: u32,
}

impl Engine {
    /// Works on a stream, then queues it again if there is more to do. An error means: deliver the message again.
    pub async fn step(&self, stream: &StreamId, invocation: Invocation) -> Result<()> {
        let (_never_drains, draining) = tokio::sync::watch::channel(false);
        let shift = Shift { signal: Default::default(), draining, is_sole_worker: false };
        match self.try_work(stream, shift, Some(invocation)).await? {
            Some(due) => self.queue.wake(stream, due).await,
            None => Ok(()),
        }
    }
}

/// Queues whatever is due within `horizon`, earliest first, and stops at `deadline`. Returns how many.
/// It reads only markers, so it needs no key.
pub async fn sweep(
    store: &dyn Store,
    queue: &dyn Queue,
    horizon: Millis,
    deadline: Timestamp,
) -> Result<usize> {
    let (until, mut after, mut count) = (SystemClock.now() + horizon, None, 0);
    loop {
        let mut markers = store.markers(after.as_ref(), SWEPT_AT_ONCE).await?;
        markers.retain(|marker| marker.due <= until);
        count +=
            try_join_all(markers.iter().map(|marker| queue.wake(&marker.stream, marker.due))).await?.len();
        if markers.len() < SWEPT_AT_ONCE || SystemClock.now() >= deadline {
            return Ok(count);
        }
        after = markers.pop();
    }
}
