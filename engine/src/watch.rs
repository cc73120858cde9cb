//! Waiting for a run to reach some state, without polling where the worker is in this process.

use crate::Engine;
use crate::streams::Loaded;
use countersign_core::Result;
use countersign_core::ledger::StreamId;
use countersign_core::machine::Run;
use std::{collections::HashMap, sync::Mutex, time::Duration};
use tokio::sync::watch;
use tokio::time::Instant;

/// How often a process that is not the worker asks the store: at first, and in the end.
const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

type Latest = Option<Loaded<Run>>;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<StreamId, watch::Sender<Latest>>>);

impl Watchers {
    fn lock(&self) -> std::sync::MutexGuard<'_, HashMap<StreamId, watch::Sender<Latest>>> {
        self.0.lock().expect("no panic under this lock")
    }

    /// The worker calls this whenever a run comes to rest.
    pub fn tell(&self, run: &Loaded<Run>) {
        if let Some(watchers) = self.lock().get(run.stream()) {
            watchers.send_replace(Some(run.clone()));
        }
    }
}

pub(crate) struct Watch<'a> {
    engine: &'a Engine,
    pub run: Loaded<Run>,
    updates: watch::Receiver<Latest>,
    deadline: Instant,
    poll: Duration,
}

impl<'a> Watch<'a> {
    pub async fn start(engine: &'a Engine, run: Loaded<Run>, patience: Duration) -> Result<Self> {
        let updates = engine.watchers.lock().entry(run.stream().clone()).or_default().subscribe();
        let mut watch = Self { engine, run, updates, deadline: Instant::now() + patience, poll: FIRST_POLL };
        // Whatever happened before the subscription is in the store. A worker here caches each run at rest.
        match engine.recent.get::<Run>(watch.run.stream()).filter(|_| engine.queue.works_here()) {
            Some(cached) if cached.chain.len > watch.run.chain.len => watch.run = cached,
            Some(_) => {}
            None => engine.refresh(&mut watch.run).await?,
        }
        Ok(watch)
    }

    /// Waits until the run may have changed. False, with the run up to date, once time is up.
    pub async fn changed(&mut self) -> Result<bool> {
        let next_look = if self.engine.queue.works_here() {
            self.deadline
        } else {
            self.deadline.min(Instant::now() + self.poll)
        };
        if tokio::time::timeout_at(next_look, self.updates.changed()).await.is_ok() {
            let told = self.updates.borrow_and_update().clone();
            if let Some(told) = told.filter(|told| told.chain.len > self.run.chain.len) {
                self.run = told;
            }
            return Ok(true);
        }
        self.poll = SLOWEST_POLL.min(self.poll * 5 / 4);
        self.engine.refresh(&mut self.run).await?;
        Ok(Instant::now() < self.deadline)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watchers = self.engine.watchers.lock();
        // Ours must be gone before the lock is, or two that leave together would each count the other.
        drop(std::mem::replace(&mut self.updates, watch::Sender::default().subscribe()));
        if watchers.get(self.run.stream()).is_some_and(|sender| sender.receiver_count() == 0) {
            watchers.remove(self.run.stream());
        }
    }
}
