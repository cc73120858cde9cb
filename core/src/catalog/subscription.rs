//! Webhook subscriptions. An endpoint must lie within an action that an owner marked `notifies`.

use super::{Catalog, enabled};
use crate::access::{Caller, Tier};
use crate::notice::EventType;
use crate::{Actor, Error, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Viewer,
    Editor,
    Admin,
    Owner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionSpec {
    pub name: String,
    pub event_types: Vec<EventType>,
    pub endpoint: String,
    #[serde(default = "enabled")]
    pub enabled: bool,
    #[serde(default)]
    pub role: Role,
    #[serde(default = "default_attempts")]
    pub max_attempts: u32,
    #[serde(default = "default_interval")]
    pub initial_interval_seconds: u64,
}

/// With doubling from 30 seconds up to 8 hours, these span about a day.
fn default_attempts() -> u32 {
    13
}

fn default_interval() -> u64 {
    30
}

pub const LONGEST_INTERVAL_SECONDS: u64 = 8 * 3_600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subscription {
    pub id: String,
    #[serde(flatten)]
    pub spec: SubscriptionSpec,
    pub secret_hint: String,
    pub owner_actor: Actor,
    pub created_at: Timestamp,
}

impl SubscriptionSpec {
    /// Checks the spec, and lowers its role to the caller's.
    pub fn checked(mut self, caller: &Caller, catalog: &Catalog) -> Result<Self> {
        limits::check_name("name", &self.name)?;
        limits::check_length("endpoint", &self.endpoint, limits::DESCRIPTION_CHARS)?;
        limits::check_range(
            "event_types (its length)",
            Some(self.event_types.len()),
            1..=limits::LIST_ITEMS,
        )?;
        limits::check_range("max_attempts", Some(self.max_attempts), 1..=limits::ATTEMPTS)?;
        let interval = Some(self.initial_interval_seconds);
        limits::check_range("initial_interval_seconds", interval, 1..=LONGEST_INTERVAL_SECONDS)?;
        self.endpoint = crate::estate::webhook_url(&self.endpoint).map_err(Error::invalid)?;
        if catalog.action_covering(&self.endpoint).is_none() {
            return Err(Error::invalid(format!(
                "no action marked `notifies: true` covers {}; an owner adds its `url` or `prefix` to the estate",
                self.endpoint
            )));
        }
        let own = match caller.tier {
            Tier::Read => Role::Viewer,
            Tier::Write => Role::Editor,
            Tier::Admin => Role::Admin,
            Tier::Owner => Role::Owner,
        };
        if self.role as u8 > own as u8 {
            self.role = own;
        }
        Ok(self)
    }
}

impl Subscription {
    /// Every role may read every event, so what remains to check is that its owner still has access.
    pub fn wants(&self, event_type: EventType, catalog: &Catalog) -> bool {
        self.spec.enabled
            && self.spec.event_types.contains(&event_type)
            && (self.owner_actor.is_terminal()
                || catalog.live_tokens().any(|token| token.caller.actor == self.owner_actor))
    }
}

impl Catalog {
    pub fn action_covering(&self, endpoint: &str) -> Option<&str> {
        let found = self.actions.iter().find(|(_, action)| action.notifies && action.covers(endpoint));
        found.map(|(name, _)| name.as_str())
    }
}
