//! Schedules: named ways to fire an action. The cadence is stored and hashed, and fires nothing.

use crate::{Actor, Error, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    Agent,
    Swarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TriggerKind {
    Cron,
    Event,
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DesiredStatus {
    Active,
    Paused,
    Retired,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleSpec {
    pub name: String,
    pub subject_kind: SubjectKind,
    /// The name of an action of the estate.
    pub subject_ref: String,
    pub trigger_kind: TriggerKind,
    pub cadence_spec: Option<String>,
    #[serde(default)]
    pub expected_interval_seconds: u64,
    #[serde(default = "default_grace")]
    pub grace_factor: u64,
}

fn default_grace() -> u64 {
    2
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SchedulePatch {
    pub desired_status: Option<DesiredStatus>,
    pub subject_ref: Option<String>,
    pub cadence_spec: Option<String>,
    pub expected_interval_seconds: Option<u64>,
    pub grace_factor: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub id: String,
    #[serde(flatten)]
    pub spec: ScheduleSpec,
    pub desired_status: DesiredStatus,
    /// Whether the estate file declares it.
    pub from_estate: bool,
    pub owner_actor: Actor,
    pub created_at: Timestamp,
}

impl ScheduleSpec {
    pub(crate) fn manual(name: &str, action: &str) -> Self {
        Self {
            name: name.into(),
            subject_kind: SubjectKind::Agent,
            subject_ref: action.into(),
            trigger_kind: TriggerKind::Manual,
            cadence_spec: None,
            expected_interval_seconds: 0,
            grace_factor: default_grace(),
        }
    }

    pub fn check(&self) -> Result<()> {
        limits::check_name("name", &self.name)?;
        limits::check_name("subject_ref", &self.subject_ref)?;
        limits::check_length("cadence_spec", self.cadence_spec.as_deref().unwrap_or(""), limits::NAME_CHARS)?;
        limits::check_range("grace_factor", Some(self.grace_factor), 1..=10)?;
        match (self.expected_interval_seconds, self.trigger_kind) {
            (0, _) => Ok(()),
            (seconds, TriggerKind::Cron) => limits::check_range(
                "expected_interval_seconds",
                Some(seconds),
                60..=limits::LONGEST_WINDOW_SECONDS,
            ),
            _ => Err(Error::invalid("`expected_interval_seconds` is only for a `cron` trigger")),
        }
    }
}

impl Schedule {
    pub fn new(id: String, spec: ScheduleSpec, owner: &Actor, at: Timestamp) -> Self {
        let desired_status = DesiredStatus::Active;
        Self { id, spec, desired_status, from_estate: false, owner_actor: owner.clone(), created_at: at }
    }

    pub fn patched(&self, patch: SchedulePatch) -> Result<Self> {
        let old = self.spec.clone();
        let spec = ScheduleSpec {
            subject_ref: patch.subject_ref.unwrap_or(old.subject_ref),
            cadence_spec: patch.cadence_spec.or(old.cadence_spec),
            expected_interval_seconds: patch
                .expected_interval_seconds
                .unwrap_or(old.expected_interval_seconds),
            grace_factor: patch.grace_factor.unwrap_or(old.grace_factor),
            ..old
        };
        spec.check()?;
        Ok(Self { spec, desired_status: patch.desired_status.unwrap_or(self.desired_status), ..self.clone() })
    }
}
