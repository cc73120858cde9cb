//! The ledger. Everything that Countersign knows is an append-only, hash-chained stream of commits.
//!
//! A commit holds the entries that were decided together. An entry is a public fact and, perhaps, a payload;
//! the chain covers the facts and a salted digest of each payload, and the payloads are sealed.

mod chain;
mod log;
mod row;
mod seal;
mod snapshot;

pub use chain::{COMMIT_FORMAT, Chain, Commit, Disclosed, Opened, Shown};
pub use log::{Head, Leaf, Log, Tree};
pub use row::{GateStatus, Op, OpStatus, Row};
pub use seal::{Key, KeySeed};
pub use snapshot::{Address, Snapshot, Stored};

use crate::{CommitId, Error, Json, Result, Tenant, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{fmt, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Agent,
    Approval,
    Catalog,
    Claim,
    Finding,
    Log,
    Meter,
    Note,
    Quiet,
    Retention,
    Run,
    Task,
    Workflow,
}

impl Kind {
    const NAMES: [(Self, &str); 13] = [
        (Self::Agent, "agent"),
        (Self::Approval, "approval"),
        (Self::Catalog, "catalog"),
        (Self::Claim, "claim"),
        (Self::Finding, "finding"),
        (Self::Log, "log"),
        (Self::Meter, "meter"),
        (Self::Note, "note"),
        (Self::Quiet, "quiet"),
        (Self::Retention, "retention"),
        (Self::Run, "run"),
        (Self::Task, "task"),
        (Self::Workflow, "workflow"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

/// `tenant/kind/id`. The tenant leads, so no id can reach into another tenant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamId(Arc<str>);

impl StreamId {
    pub fn new(tenant: &Tenant, kind: Kind, id: impl fmt::Display) -> Self {
        Self(format!("{tenant}/{}/{id}", kind.name()).into())
    }

    /// For a store, reading back what `as_str` gave it.
    pub fn from_stored(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn kind(&self) -> Option<Kind> {
        let kind = self.0.split('/').nth(1)?;
        Kind::NAMES.iter().find(|(_, name)| *name == kind).map(|(kind, _)| *kind)
    }

    pub fn parts(&self) -> Result<(Tenant, Kind, &str)> {
        let parse = || {
            let (tenant, rest) = self.0.split_once('/')?;
            Some((tenant.parse().ok()?, self.kind()?, rest.split_once('/')?.1))
        };
        parse().ok_or_else(|| Error::corrupt(format!("`{self}` is not the name of a stream")))
    }

    pub fn within_tenant(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }

    pub fn id(&self) -> &str {
        self.0.splitn(3, '/').last().unwrap_or_default()
    }
}

/// When a UUIDv7 was drawn.
pub fn time_of(id: &str) -> Option<Timestamp> {
    Some(Timestamp((id.parse::<uuid::Uuid>().ok()?.as_u128() >> 80) as i64))
}

/// An index's key that sorts just before every id drawn from this time on.
pub fn key_before(time: Timestamp) -> String {
    uuid::Uuid::from_u128((time.0.max(0) as u128) << 80).to_string()
}

impl fmt::Display for StreamId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Which commit an entry belongs to, and when it was decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub id: CommitId,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry<F> {
    #[serde(flatten)]
    pub fact: F,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Json>,
}

impl<F> Entry<F> {
    pub fn bare(fact: F) -> Self {
        Self { fact, payload: None }
    }

    pub fn with(fact: F, payload: Json) -> Self {
        Self { fact, payload: Some(payload) }
    }

    pub fn payload(&self) -> Result<&Json> {
        self.payload.as_ref().ok_or_else(|| Error::corrupt("an entry lacks its payload"))
    }
}

/// A state that is the fold of a stream's entries.
pub trait Fold: Clone + Send + Sync + 'static {
    const KIND: Kind;
    /// Whether the last commit alone gives the state.
    const SELF_CONTAINED: bool = false;
    type Fact: Clone + Serialize + DeserializeOwned + Send + Sync;

    /// Folds in a recorded fact. It evaluates nothing, so an upgrade cannot change what history means.
    fn apply(state: &mut Option<Self>, stamp: Stamp, entry: &Entry<Self::Fact>) -> Result<()>;

    /// Turns the state after the first commit into a snapshot's. `None` if it does not fit.
    fn restore(&mut self, _: &Snapshot, _values: &[Json]) -> Option<()> {
        None
    }

    /// The indexes that list this stream.
    fn indexes(&self) -> Vec<Index> {
        Vec::new()
    }

    /// The row that an entry adds to the tenant's ledger of decisions.
    fn row(&self, _: Stamp, _: &Entry<Self::Fact>) -> Option<Row> {
        None
    }
}

/// A sorted list of ids or rows within a tenant. Indexes are caches of what the commits say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Index {
    Agents,
    Approvals,
    PendingApprovals,
    Decisions,
    DecisionsOfSchedule(String),
    Findings,
    Notes,
    /// Runs and approvals that are old enough to be erased, and were still in use when retention came to them.
    Overdue,
    /// The heads that the next checkpoint takes in. A value is a leaf.
    Unlogged,
    /// Everything unfinished, deliveries included: what an emergency stop concerns.
    OpenRuns,
    Runs,
    RunsOf(String),
    /// Runs that failed or were cancelled: few among many, so worth a list of their own.
    UnsuccessfulRuns,
    /// An agent's tasks, or with no id those that have no agent.
    TasksOf(String),
}

impl Index {
    pub fn name(&self, tenant: &Tenant) -> String {
        let (name, part) = match self {
            Self::Approvals => ("approvals", ""),
            Self::PendingApprovals => ("pending", ""),
            Self::Decisions => ("decisions", ""),
            Self::DecisionsOfSchedule(id) => ("decisions/", id.as_str()),
            Self::Findings => ("findings", ""),
            Self::Notes => ("notes", ""),
            Self::Overdue => ("overdue", ""),
            Self::Unlogged => ("unlogged", ""),
            Self::OpenRuns => ("open", ""),
            Self::Runs => ("runs", ""),
            Self::RunsOf(id) => ("runs/", id.as_str()),
            Self::UnsuccessfulRuns => ("unsuccessful", ""),
            Self::TasksOf(id) => ("tasks/", id.as_str()),
            Self::Agents => ("agents", ""),
        };
        [tenant.as_str(), "/", name, part].concat()
    }
}

/// The fact of a stream whose every commit carries the whole record as its payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub kind: Change,
    pub actor: crate::Actor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Create,
    Update,
    Restore,
    Archive,
}

/// A stream of whole snapshots, so that its history is its list of revisions.
pub trait Record: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;

    fn index(&self) -> Option<Index> {
        None
    }

    fn row(&self) -> Option<Row> {
        None
    }
}

impl<R: Record> Fold for R {
    const KIND: Kind = R::KIND;
    const SELF_CONTAINED: bool = true;
    type Fact = Saved;

    fn apply(state: &mut Option<Self>, _: Stamp, entry: &Entry<Saved>) -> Result<()> {
        *state = Some(entry.payload()?.parse()?);
        Ok(())
    }

    fn indexes(&self) -> Vec<Index> {
        self.index().into_iter().collect()
    }

    fn row(&self, _: Stamp, _: &Entry<Saved>) -> Option<Row> {
        Record::row(self)
    }
}

#[cfg(test)]
mod tests;
