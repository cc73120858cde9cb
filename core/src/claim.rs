//! A claim is a stream named after a key. Appends are conditional, so the key has one holder at a time.

use crate::ledger::{Kind, Record};
use crate::{Hash, Hasher, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub holder: Uuid,
    pub since: Timestamp,
}

impl Record for Claim {
    const KIND: Kind = Kind::Claim;
}

pub fn key(purpose: &str, parts: &[&str]) -> Hash {
    parts.iter().fold(Hasher::new("countersign/claim/1").field(purpose), Hasher::field).finish()
}
