//! A stored graph. Each change is a whole new snapshot, so the stream is the list of revisions.

use crate::graph::{Draft, Step};
use crate::ledger::{Kind, Record, Stamp};
use crate::{Actor, Error, Hash, Result, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workflow {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub enabled: bool,
    pub version: u64,
    pub step_count: usize,
    /// With no input, against the targets as they are now; in a revision, as they were then.
    pub plan_hash: Hash,
    pub owner_actor: Actor,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
    pub archived_at: Option<Timestamp>,
    /// Left out of lists.
    pub steps: Option<Vec<Step>>,
}

impl Record for Workflow {
    const KIND: Kind = Kind::Workflow;
}

impl Workflow {
    pub fn new(draft: Draft, owner: &Actor, stamp: Stamp) -> Self {
        Self {
            id: stamp.id.derive("workflow", 0).to_string(),
            name: draft.name,
            description: draft.description,
            enabled: draft.enabled,
            version: 1,
            step_count: draft.steps.len(),
            plan_hash: Hash::default(),
            owner_actor: owner.clone(),
            created_at: stamp.at,
            updated_at: None,
            archived_at: None,
            steps: Some(draft.steps),
        }
    }

    pub fn steps(&self) -> &[Step] {
        self.steps.as_deref().unwrap_or_default()
    }

    /// The next revision, for the caller to change. `edited` is the version that the caller saw, if it says.
    pub fn revise(&self, edited: Option<u64>, at: Timestamp) -> Result<Self> {
        if self.archived_at.is_some() {
            return Err(Error::conflict(format!("workflow {} is archived", self.name)));
        }
        self.check_version(edited)?;
        Ok(Self { version: self.version + 1, updated_at: Some(at), ..self.clone() })
    }

    pub fn check_version(&self, seen: Option<u64>) -> Result<()> {
        match seen {
            Some(seen) if seen != self.version => Err(Error::conflict(format!(
                "workflow {} is at version {}, not {seen}",
                self.name, self.version
            ))),
            _ => Ok(()),
        }
    }

    pub fn with_steps(self, steps: Vec<Step>) -> Self {
        Self { step_count: steps.len(), steps: Some(steps), ..self }
    }

    pub fn check_runnable(&self) -> Result<()> {
        let obstacle = match self {
            Self { archived_at: Some(_), .. } => "is archived",
            Self { enabled: false, .. } => "is disabled",
            Self { step_count: 0, .. } => "has no steps",
            _ => return Ok(()),
        };
        Err(Error::conflict(format!("workflow {} {obstacle}", self.name)))
    }
}
