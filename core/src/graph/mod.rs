//! Graphs: up to fifty typed steps and the dependencies between them. No step can name an address.

mod read;
mod shape;

pub use read::{Draft, StepsUpdate};
pub use shape::order;

use crate::notice::EventType;
use crate::plan::TargetRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub r#ref: String,
    #[serde(flatten)]
    pub kind: StepKind,
    #[serde(default)]
    pub depends_on: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", content = "config", rename_all = "kebab-case")]
pub enum StepKind {
    ScheduleFire {
        schedule_id: String,
    },
    EventingEmit {
        label: String,
    },
    NotifyTest {
        route_id: String,
    },
    Wait {
        seconds: u64,
    },
    ApprovalGate {
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    Task {
        task_id: String,
        /// Literal. By default, the run's own input.
        #[serde(skip_serializing_if = "Option::is_none")]
        input: Option<serde_json::Value>,
    },
    /// Sends an event to one receiver. Only the engine writes these.
    #[schemars(skip)]
    Deliver {
        to: TargetRef,
        event: uuid::Uuid,
        event_type: EventType,
    },
}

impl StepKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::ScheduleFire { .. } => "schedule-fire",
            Self::EventingEmit { .. } => "eventing-emit",
            Self::NotifyTest { .. } => "notify-test",
            Self::Wait { .. } => "wait",
            Self::ApprovalGate { .. } => "approval-gate",
            Self::Task { .. } => "task",
            Self::Deliver { .. } => "deliver",
        }
    }

    pub fn target(&self) -> Option<TargetRef> {
        match self {
            Self::ScheduleFire { schedule_id } => Some(TargetRef::Schedule(schedule_id.clone())),
            Self::NotifyTest { route_id } => Some(TargetRef::Route(route_id.clone())),
            Self::Deliver { to, .. } => Some(to.clone()),
            Self::EventingEmit { .. } | Self::Wait { .. } | Self::ApprovalGate { .. } | Self::Task { .. } => {
                None
            }
        }
    }
}

impl Step {
    pub fn alone(name: &str, kind: StepKind) -> Self {
        Self { r#ref: name.into(), kind, depends_on: Vec::new() }
    }
}

#[cfg(test)]
mod tests;
