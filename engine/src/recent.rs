//! The streams that were read or written lately, already folded. Streams only grow, so a copy is never wrong,
//! only behind, and whoever takes one reads on from its end, or commits on the condition that it is not.

use crate::streams::Loaded;
use countersign_core::ledger::{Fold, Kind, StreamId};
use std::{any::Any, collections::HashMap, sync::Arc, sync::Mutex};

/// When the newer of two generations is this large, the older is dropped.
const GENERATION_BYTES: usize = 2 << 20;
/// What a small stream's state takes beyond its payloads.
const OVERHEAD_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(crate) struct Recent(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<StreamId, Kept>,
    older: HashMap<StreamId, Kept>,
    newer_bytes: usize,
}

pub(crate) struct Kept {
    stream: StreamId,
    length: u64,
    bytes: usize,
    loaded: Arc<dyn Any + Send + Sync>,
}

impl Kept {
    /// A catalog has a cache of its own, and a note is never read as a stream.
    pub fn of<S: Fold>(loaded: &Loaded<S>) -> Option<Self> {
        let is_worth_it = loaded.chain.len > 0 && !matches!(S::KIND, Kind::Catalog | Kind::Note);
        // A long run is the one that is dearest to read again, so it must not push itself out.
        let bytes = (loaded.bytes + OVERHEAD_BYTES).min(GENERATION_BYTES / 2);
        is_worth_it.then(|| Self {
            stream: loaded.stream().clone(),
            length: loaded.chain.len,
            bytes,
            loaded: Arc::new(loaded.clone()),
        })
    }
}

impl Recent {
    pub fn get<S: Fold>(&self, stream: &StreamId) -> Option<Loaded<S>> {
        let generations = self.0.lock().expect("no panic under this lock");
        let loaded = generations.newer.get(stream).or_else(|| generations.older.get(stream))?.loaded.clone();
        drop(generations);
        loaded.downcast_ref().cloned()
    }

    pub fn put<S: Fold>(&self, loaded: &Loaded<S>) {
        Kept::of(loaded).into_iter().for_each(|kept| self.keep(kept));
    }

    pub fn forget(&self, stream: &StreamId) {
        let mut generations = self.0.lock().expect("no panic under this lock");
        generations.older.remove(stream);
        generations.newer_bytes -= generations.newer.remove(stream).map_or(0, |kept| kept.bytes);
    }

    pub fn keep(&self, kept: Kept) {
        let mut generations = self.0.lock().expect("no panic under this lock");
        if generations.newer_bytes > GENERATION_BYTES {
            (generations.older, generations.newer_bytes) = (std::mem::take(&mut generations.newer), 0);
        }
        if generations
            .newer
            .get(&kept.stream)
            .or(generations.older.get(&kept.stream))
            .is_some_and(|known| known.length > kept.length)
        {
            return;
        }
        generations.newer_bytes += kept.bytes;
        if let Some(replaced) = generations.newer.insert(kept.stream.clone(), kept) {
            generations.newer_bytes -= replaced.bytes;
        }
    }
}
