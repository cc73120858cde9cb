//! The ledger of decisions: one row for each request, action, refusal and end.
//!
//! A run's rows are a view of its entries. What happens outside any run, such as a refusal, is a stream of
//! one row. Rows hold no payload data.

use super::{Index, Kind, Record, Stamp};
use crate::{Actor, ActorKind, ApprovalId, Hash, RunId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    RunRequest,
    Run,
    RunStep,
    RunEnd,
    FireRequest,
    Fire,
    /// A vote on an approval that was refused.
    Decision,
    Erasure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OpStatus {
    Requested,
    Dispatched,
    GatePassed,
    Blocked,
    BudgetBlocked,
    Failed,
    Skipped,
    Unknown,
    Reconciled,
    Completed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    Approved,
    Pending,
    Rejected,
    Expired,
    NoGate,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub id: Uuid,
    pub subject_kind: String,
    pub subject_ref: String,
    pub schedule_ref: Option<String>,
    pub run_ref: Option<RunId>,
    pub step_ref: Option<String>,
    pub op: Op,
    pub op_status: OpStatus,
    pub gate_status: GateStatus,
    pub plan_hash: Option<Hash>,
    pub approval_ref: Option<ApprovalId>,
    pub dispatch_ref: Option<String>,
    pub actor: Actor,
    pub actor_kind: ActorKind,
    pub result: Option<String>,
    pub occurred_at: Timestamp,
}

impl Row {
    pub fn new(stamp: Stamp, actor: &Actor, subject: (&str, &str), op: Op, op_status: OpStatus) -> Self {
        Self {
            id: stamp.id.0,
            subject_kind: subject.0.into(),
            subject_ref: subject.1.into(),
            schedule_ref: (subject.0 == "schedule").then(|| subject.1.into()),
            run_ref: None,
            step_ref: None,
            op,
            op_status,
            gate_status: GateStatus::NoGate,
            plan_hash: None,
            approval_ref: None,
            dispatch_ref: None,
            actor: actor.clone(),
            actor_kind: actor.kind(),
            result: None,
            occurred_at: stamp.at,
        }
    }

    /// The rows of one commit, with ids that sort in the order of its entries.
    pub fn of_commit<S: super::Fold>(
        state: &S,
        stamp: Stamp,
        entries: &[super::Entry<S::Fact>],
    ) -> Vec<Self> {
        let rows = entries.iter().filter_map(|entry| state.row(stamp, entry)).enumerate();
        rows.map(|(position, row)| Self { id: stamp.id.derive(S::KIND.name(), position), ..row }).collect()
    }

    pub fn indexes(&self) -> impl Iterator<Item = Index> {
        std::iter::once(Index::Decisions).chain(self.schedule_ref.clone().map(Index::DecisionsOfSchedule))
    }
}

impl Record for Row {
    const KIND: Kind = Kind::Note;

    fn index(&self) -> Option<Index> {
        Some(Index::Notes)
    }

    fn row(&self) -> Option<Row> {
        Some(self.clone())
    }
}
