//! The Queue on tokio. Each stream that is due gets one task; a parked run is only a marker in the store,
//! and one timer stands for the earliest of them.

use async_trait::async_trait;
use countersign_core::ledger::StreamId;
use countersign_core::{Millis, Result, Timestamp};
use countersign_engine::{Engine, Queue, Shift, Store};
use futures_util::FutureExt;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use tokio::sync::{Notify, watch};

/// Streams worked on at once. The rest wait their turn as markers.
const ACTIVE: usize = 4_096;
const MARKERS_AT_ONCE: usize = 256;
/// Timers do not count the time that a laptop sleeps, and a process can die between its commit and its nudge.
const LONGEST_SLEEP: Millis = Millis::seconds(60);
const AFTER_FAILURE: Millis = Millis::seconds(1);

pub struct Scheduler {
    this: Weak<Self>,
    /// Set once this process is the worker.
    engine: OnceLock<Engine>,
    tell_worker: Box<dyn Fn() + Send + Sync>,
    state: Mutex<State>,
    alarm_moved: Notify,
    emptied: Notify,
    draining: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    active: HashMap<StreamId, Arc<Notify>>,
    /// When to read the markers next.
    alarm: Timestamp,
    /// Whether something was due that there was no room for.
    has_backlog: bool,
    /// Whether another process has written, so that even active streams must look again.
    is_nudged: bool,
}

impl Scheduler {
    /// Until `start`, whatever becomes due is passed on through `tell_worker`.
    pub fn new(tell_worker: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let (engine, state, alarm_moved, emptied, draining) = Default::default();
        let tell_worker = Box::new(tell_worker);
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            engine,
            tell_worker,
            state,
            alarm_moved,
            emptied,
            draining,
        })
    }

    /// The caller must be the store's only worker.
    pub fn start(self: &Arc<Self>, engine: Engine, store: Arc<dyn Store>) {
        if self.engine.set(engine.clone()).is_ok() {
            tokio::spawn(self.clone().follow_markers(engine, store));
        }
    }

    pub fn look_again(&self) {
        let mut state = self.state();
        state.is_nudged = true;
        self.set_alarm(&mut state, Timestamp(0));
    }

    pub async fn drain(&self) {
        self.draining.send_replace(true);
        while !self.state().active.is_empty() {
            self.emptied.notified().await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under this lock")
    }

    fn set_alarm(&self, state: &mut State, at: Timestamp) {
        if at < state.alarm {
            state.alarm = at;
            self.alarm_moved.notify_one();
        }
    }

    async fn follow_markers(self: Arc<Self>, engine: Engine, store: Arc<dyn Store>) {
        while !*self.draining.borrow() {
            let (now, alarm) = (engine.now(), self.state().alarm);
            let sleep = now.until(alarm).min(LONGEST_SLEEP).duration();
            if now < alarm && tokio::time::timeout(sleep, self.alarm_moved.notified()).await.is_ok() {
                continue;
            }
            let next = self.start_what_is_due(&engine, &*store).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot read what is due");
                self.state().is_nudged = true;
                engine.now() + AFTER_FAILURE
            });
            self.set_alarm(&mut self.state(), next);
        }
    }

    /// Returns when the next marker is due.
    async fn start_what_is_due(&self, engine: &Engine, store: &dyn Store) -> Result<Timestamp> {
        let is_nudged = {
            let mut state = self.state();
            (state.alarm, state.has_backlog) = (Timestamp::NEVER, false);
            std::mem::take(&mut state.is_nudged)
        };
        let (now, mut after) = (engine.now(), None);
        loop {
            let mut markers = store.markers(after.as_ref(), MARKERS_AT_ONCE).await?;
            for marker in &markers {
                if marker.due > now {
                    return Ok(marker.due);
                }
                if !self.work_on(engine, &marker.stream, is_nudged) {
                    return Ok(Timestamp::NEVER);
                }
            }
            after = markers.pop();
            if after.is_none() {
                return Ok(Timestamp::NEVER);
            }
        }
    }

    /// False if there is no room.
    fn work_on(&self, engine: &Engine, stream: &StreamId, has_news: bool) -> bool {
        let mut state = self.state();
        if let Some(signal) = state.active.get(stream) {
            if has_news {
                signal.notify_one();
            }
            return true;
        }
        if state.active.len() >= ACTIVE || *self.draining.borrow() {
            state.has_backlog = true;
            return false;
        }
        let signal = state.active.entry(stream.clone()).or_default().clone();
        drop(state);
        let this = self.this.upgrade().expect("it is being called");
        tokio::spawn(this.work(engine.clone(), stream.clone(), signal));
        true
    }

    async fn work(self: Arc<Self>, engine: Engine, stream: StreamId, signal: Arc<Notify>) {
        loop {
            let shift =
                Shift { signal: signal.clone(), draining: self.draining.subscribe(), is_sole_worker: true };
            let work = std::panic::AssertUnwindSafe(engine.work(&stream, shift)).catch_unwind();
            let due = work.await.unwrap_or_else(|_| Some(engine.now() + LONGEST_SLEEP));
            let mut state = self.state();
            if signal.notified().now_or_never().is_some() {
                continue;
            }
            state.active.remove(&stream);
            let has_room_again = state.has_backlog && state.active.len() < ACTIVE * 3 / 4;
            self.set_alarm(
                &mut state,
                if has_room_again { Timestamp(0) } else { due.unwrap_or(Timestamp::NEVER) },
            );
            if state.active.is_empty() {
                self.emptied.notify_one();
            }
            return;
        }
    }
}

#[async_trait]
impl Queue for Scheduler {
    async fn wake(&self, stream: &StreamId, at: Timestamp) -> Result<()> {
        match self.engine.get() {
            None => (self.tell_worker)(),
            Some(engine) if at <= engine.now() => drop(self.work_on(engine, stream, true)),
            Some(_) => self.set_alarm(&mut self.state(), at),
        }
        Ok(())
    }

    fn works_here(&self) -> bool {
        self.engine.get().is_some()
    }
}
