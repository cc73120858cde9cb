//! Reading what a task's redrive takes over: the whole history of each run before it.

use crate::Engine;
use crate::engine::TenantCache;
use countersign_core::ledger::{Kind, StreamId};
use countersign_core::machine::{Legacy, Run};
use countersign_core::{Result, RunId};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// A function is invoked many times for one run, and should not read that history each time.
const REMEMBERED: usize = 2;

/// A run, and its length when it was read.
type Version = (StreamId, u64);

#[derive(Default)]
pub(crate) struct Legacies(Mutex<VecDeque<(Version, Arc<Legacy>)>>);

impl Legacies {
    pub fn clear(&self) {
        self.0.lock().expect("no panic under this lock").clear();
    }
}

impl Engine {
    pub(crate) async fn legacy(&self, tenant: &TenantCache, latest: RunId) -> Result<Arc<Legacy>> {
        let mut run = self.load::<Run>(tenant.stream(Kind::Run, latest)).await?;
        let version = (run.stream().clone(), run.chain.len);
        let remembered = || self.legacies.0.lock().expect("no panic under this lock");
        if let Some((_, legacy)) = remembered().iter().find(|(known, _)| *known == version) {
            return Ok(legacy.clone());
        }
        let mut line = vec![run.stream().clone()];
        while let Some(earlier) = run.get()?.plan.retry.as_ref().map(|retry| retry.of) {
            run = self.load(tenant.stream(Kind::Run, earlier)).await?;
            line.push(run.stream().clone());
        }
        let mut legacy = Legacy::default();
        for stream in line.iter().rev() {
            let mut state = None;
            self.each_commit::<Run>(stream, 0, |commit| {
                commit.entries.iter().try_for_each(|entry| legacy.absorb(&mut state, commit.stamp, entry))
            })
            .await?;
        }
        let (legacy, mut remembered) = (Arc::new(legacy), remembered());
        remembered.push_front((version, legacy.clone()));
        remembered.truncate(REMEMBERED);
        Ok(legacy)
    }
}
