//! Approval policies: how many people decide what, and within how long.

use super::{Catalog, enabled};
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

impl PolicySpec {
    pub fn check(&self) -> Result<()> {
        limits::check_name("name", &self.name)?;
        self.spec.check()?;
        // A misspelt action of ours would guard nothing, and say nothing.
        let action = self.spec.r#match.action.as_str();
        let ours = crate::approval::ACTIONS;
        let meant = crate::source::closest(action, ours);
        if !ours.contains(&action)
            && (meant.is_some() || action.starts_with("orchestration.") || action.contains('*'))
        {
            let message =
                format!("no approval has the action `{action}`; the built-in ones are {}", ours.join(", "));
            return Err(crate::Error::invalid(message));
        }
        Ok(())
    }
}

impl Catalog {
    /// The oldest enabled policy that matches.
    pub fn policy_for(&self, action: &str, subject_kind: &str) -> Option<&Policy> {
        let admits = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        self.policies.values().map(AsRef::as_ref).find(|Policy { spec, .. }| {
            let wanted = &spec.spec.r#match;
            spec.enabled && admits(&wanted.action, action) && admits(&wanted.subject_kind, subject_kind)
        })
    }
}
