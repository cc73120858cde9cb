//! Approval policies: how many people decide what, and within how long.

use super::{Catalog, enabled};
use crate::approval::BUILT_IN;
use crate::source::closest;
use crate::{Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RiskTier {
    Low,
    Medium,
    High,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PolicyKind {
    Approval,
}

/// A blank field matches anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Match {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub action: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject_kind: String,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default)]
    pub r#match: Match,
    pub required_approvals: Option<u32>,
    pub expires_in_seconds: Option<u64>,
    pub escalate_in_seconds: Option<u64>,
    pub risk_tier: Option<RiskTier>,
    /// Each approver must sign with a key that an owner registered for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_signature: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicySpec {
    pub name: String,
    pub kind: PolicyKind,
    #[serde(default = "enabled")]
    pub enabled: bool,
    pub spec: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub id: String,
    #[serde(flatten)]
    pub spec: PolicySpec,
    /// Why it guarded less than it seems to, when it was saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Rule {
    pub fn check(&self) -> Result<()> {
        limits::check_length("action", &self.r#match.action, limits::NAME_CHARS)?;
        limits::check_length("subject_kind", &self.r#match.subject_kind, limits::NAME_CHARS)?;
        limits::check_range("required_approvals", self.required_approvals, 1..=limits::QUORUM)?;
        limits::check_range(
            "expires_in_seconds",
            self.expires_in_seconds,
            1..=limits::LONGEST_WINDOW_SECONDS,
        )?;
        limits::check_range(
            "escalate_in_seconds",
            self.escalate_in_seconds,
            1..=limits::LONGEST_WINDOW_SECONDS,
        )
    }
}

impl Match {
    fn admits(&self, action: &str, subject_kind: &str) -> bool {
        let admits = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        admits(&self.action, action) && admits(&self.subject_kind, subject_kind)
    }
}

impl Policy {
    pub fn new(id: &str, spec: &PolicySpec, catalog: &Catalog) -> Result<Self> {
        limits::check_name("name", &spec.name)?;
        spec.spec.check()?;
        let wanted @ Match { action, subject_kind } = &spec.spec.r#match;
        let mut warning = None;
        if !BUILT_IN.iter().any(|(action, kind)| wanted.admits(action, kind)) {
            let ours = BUILT_IN.map(|(action, kind)| format!("{action} on a {kind}")).join(", ");
            let (actions, kinds) = (BUILT_IN.map(|(action, _)| action), BUILT_IN.map(|(_, kind)| kind));
            // A misspelling of one of ours would guard nothing, and say nothing.
            let is_meant_for_ours = match action.as_str() {
                "" => closest(subject_kind, kinds).is_some(),
                _ => {
                    closest(action, actions).is_some()
                        || action.contains('*')
                        || action.starts_with("orchestration.")
                        || actions.iter().any(|ours| ours.ends_with(&format!(".{action}")))
                }
            };
            if is_meant_for_ours {
                return Err(crate::Error::invalid(format!(
                    "this policy matches no approval; the built-in ones are {ours}"
                )));
            }
            warning = Some(format!(
                "this policy matches only approvals made by hand; the built-in ones are {ours}"
            ));
        }
        let mut older =
            catalog.policies.values().filter(|other| other.id.as_str() < id && other.spec.enabled);
        if let Some(other) = older.find(|other| other.spec.spec.r#match.admits(action, subject_kind)) {
            warning = Some(format!(
                "this policy never applies: the older policy {} matches all that it does",
                other.spec.name
            ));
        }
        Ok(Self { id: id.into(), spec: spec.clone(), warning })
    }
}

impl Catalog {
    /// The oldest enabled policy that matches.
    pub fn policy_for(&self, action: &str, subject_kind: &str) -> Option<&Policy> {
        let mut policies = self.policies.values().map(AsRef::as_ref);
        policies.find(|Policy { spec, .. }| spec.enabled && spec.spec.r#match.admits(action, subject_kind))
    }
}
