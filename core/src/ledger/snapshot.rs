//! A snapshot: a stream's state at one length, so that loading reads only the commits after it. It is a cache,
//! and one that cannot be read is passed over.

use super::Chain;
use crate::{CommitId, Hash, Json};
use serde::{Deserialize, Serialize};

/// A commit's position in its stream, and an entry's in that commit.
pub type Address = (u64, usize);

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub len: u64,
    pub head: Hash,
    /// Each value in it is replaced by its position in `values`.
    pub state: Json,
    pub values: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
pub enum Stored {
    Here(Json),
    /// A large value is not copied: it is this entry's payload.
    At(Address),
}

/// A release reads only its own snapshots, so their form is no promise.
const CONTEXT: &[u8] = concat!("countersign/snapshot/", env!("CARGO_PKG_VERSION")).as_bytes();

impl Chain {
    /// Sealed under the stream's key, so that it is erased with the stream's payloads.
    pub fn seal_snapshot(&self, nonce: CommitId, snapshot: &Snapshot) -> Vec<u8> {
        let sealed = self.key.derive(CONTEXT).seal(nonce.0, &[], Json::of(snapshot).text().into());
        [nonce.0.as_bytes(), &sealed[..]].concat()
    }

    pub fn open_snapshot(&self, stored: &[u8]) -> Option<Snapshot> {
        let (nonce, sealed) = stored.split_first_chunk()?;
        let plain = self.key.derive(CONTEXT).open(uuid::Uuid::from_bytes(*nonce), &[], sealed.into()).ok()?;
        serde_json::from_slice(&plain).ok()
    }
}
