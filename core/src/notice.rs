//! Events that subscribers and routes receive. Their types are a closed set, so no text can forge one.

use crate::finding::{Finding, Severity};
use crate::{Json, RunId, Tenant, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    #[serde(rename = "workflow.signal")]
    WorkflowSignal,
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "approval.resolved")]
    ApprovalResolved,
    #[serde(rename = "finding.reported")]
    FindingReported,
    #[serde(rename = "killswitch.engaged")]
    StopEngaged,
    #[serde(rename = "killswitch.reenabled")]
    StopLifted,
    #[serde(rename = "notify.test")]
    NotifyTest,
}

impl EventType {
    /// People need these to handle an emergency, so a stop does not hold them.
    pub fn is_governance(self) -> bool {
        !matches!(self, Self::WorkflowSignal | Self::NotifyTest)
    }

    pub fn source(self) -> &'static str {
        match self {
            Self::WorkflowSignal => "orchestration",
            Self::FindingReported => "security",
            Self::NotifyTest => "notify",
            Self::ApprovalRequested | Self::ApprovalResolved | Self::StopEngaged | Self::StopLifted => {
                "governance"
            }
        }
    }
}

impl std::fmt::Display for EventType {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub event_type: EventType,
    pub payload: Json,
    /// What a route's filters look at.
    pub kind: String,
    pub severity: Severity,
    pub subject_kind: String,
    pub subject_ref: String,
}

impl Notice {
    pub fn new(event_type: EventType, kind: &str, subject: (&str, &str), payload: &impl Serialize) -> Self {
        let (subject_kind, subject_ref) = (subject.0.into(), subject.1.into());
        let (kind, payload) = (kind.into(), Json::of(payload));
        Self { event_type, payload, kind, severity: Severity::Info, subject_kind, subject_ref }
    }

    pub fn signal(workflow: &str, run: RunId, step: &str, label: &str) -> Self {
        let payload = json!({"workflow_ref": workflow, "run_ref": run, "step_ref": step, "label": label});
        Self::new(EventType::WorkflowSignal, label, ("workflow", workflow), &payload)
    }

    pub fn test(route: &str, run: RunId, step: &str) -> Self {
        let text = "This is a test notification from Countersign.";
        let payload = json!({"route_ref": route, "run_ref": run, "step_ref": step, "text": text});
        Self::new(EventType::NotifyTest, "test", ("route", route), &payload)
    }

    pub fn finding(finding: &Finding) -> Self {
        let concern = &finding.concern;
        let subject = (concern.subject_kind.as_str(), concern.subject_ref.as_str());
        Self {
            severity: concern.severity,
            ..Self::new(EventType::FindingReported, &concern.kind, subject, finding)
        }
    }

    /// The webhook body. `Seq` is the event's time in milliseconds: a dense counter would be a key that
    /// every run writes.
    pub fn envelope(&self, id: Uuid, tenant: &Tenant, at: Timestamp) -> Json {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct Envelope<'a> {
            #[serde(rename = "ID")]
            id: Uuid,
            r#type: EventType,
            tenant: &'a Tenant,
            source: &'a str,
            time: Timestamp,
            seq: i64,
            payload: &'a Json,
        }
        let (r#type, source) = (self.event_type, self.event_type.source());
        Json::of(&Envelope { id, r#type, tenant, source, time: at, seq: at.0, payload: &self.payload })
    }
}
