//! Findings: gaps in governance that someone should look at.

use crate::ledger::{Index, Kind, Record};
use crate::{Hash, Hasher, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingStatus {
    Open,
    Triaged,
    Resolved,
    Dismissed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Concern {
    pub kind: String,
    pub severity: Severity,
    pub source: String,
    pub subject_kind: String,
    pub subject_ref: String,
    pub title: String,
}

impl Concern {
    pub fn new(kind: &str, (subject_kind, subject_ref): (&str, &str), title: String) -> Self {
        Self {
            kind: kind.into(),
            severity: Severity::Medium,
            source: kind.into(),
            subject_kind: subject_kind.into(),
            subject_ref: subject_ref.into(),
            title,
        }
    }

    /// A concern is not raised again while a finding with the same digest is open or triaged.
    pub fn digest(&self) -> Hash {
        let parts = [&self.kind, &self.subject_kind, &self.subject_ref, &self.title];
        parts.into_iter().fold(Hasher::new("countersign/finding/1"), Hasher::field).finish()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: Uuid,
    #[serde(flatten)]
    pub concern: Concern,
    pub status: FindingStatus,
    pub detail_hash: Hash,
    pub occurred_at: Timestamp,
}

impl Finding {
    pub fn is_outstanding(&self) -> bool {
        matches!(self.status, FindingStatus::Open | FindingStatus::Triaged)
    }
}

impl Record for Finding {
    const KIND: Kind = Kind::Finding;

    fn index(&self) -> Option<Index> {
        Some(Index::Findings)
    }
}
