//! Targets: what a step really reaches, resolved through the catalog. A plan pins each one.

use crate::catalog::Catalog;
use crate::catalog::schedule::{DesiredStatus, ScheduleSpec};
use crate::catalog::subscription::LONGEST_INTERVAL_SECONDS;
use crate::estate::{Action, Transport};
use crate::{Hash, Millis};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

/// The digests of the pinned files that could be read.
pub type Files = BTreeMap<PathBuf, Hash>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub enum TargetRef {
    Action(String),
    /// `provider.method`: the action of that name, or else the provider's.
    Integration(String),
    Route(String),
    Schedule(String),
    Subscription(String),
}

impl fmt::Display for TargetRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Action(name) => write!(out, "action {name}"),
            Self::Integration(name) => write!(out, "integration {name}"),
            Self::Route(id) => write!(out, "route {id}"),
            Self::Schedule(id) => write!(out, "schedule {id}"),
            Self::Subscription(id) => write!(out, "subscription {id}"),
        }
    }
}

impl Serialize for TargetRef {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl TryFrom<String> for TargetRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(' ') {
            Some(("action", name)) => Ok(Self::Action(name.into())),
            Some(("integration", name)) => Ok(Self::Integration(name.into())),
            Some(("route", id)) => Ok(Self::Route(id.into())),
            Some(("schedule", id)) => Ok(Self::Schedule(id.into())),
            Some(("subscription", id)) => Ok(Self::Subscription(id.into())),
            _ => Err(format!("`{text}` is not a target")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Direct,
    Schedule { spec: ScheduleSpec, status: DesiredStatus },
    Route { name: String, enabled: bool },
    Subscription { endpoint: String, enabled: bool, attempts: u32, interval_seconds: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub via: Via,
    pub action_name: String,
    /// Absent if the estate has no such action, or none that may be reached this way.
    pub action: Option<Arc<Action>>,
    /// The SHA-256 of each file that a command pins; null if it cannot be read.
    pub files: BTreeMap<String, Option<Hash>>,
}

/// Why a target cannot be called.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The schedule, route or subscription is missing or switched off.
    Inactive(String),
    /// Nothing usable stands behind it.
    Unwired(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Inactive(why) | Self::Unwired(why)) = self;
        out.write_str(why)
    }
}

/// When a call is sent again.
#[derive(Clone, Copy, Debug)]
pub struct RetryRule {
    pub idempotent: bool,
    pub attempts: u32,
    pub first_delay: Millis,
    pub longest_delay: Millis,
}

impl TargetRef {
    pub fn resolve(&self, catalog: &Catalog, digests: &Files) -> Option<Target> {
        let (via, name) = match self {
            Self::Action(name) => (Via::Direct, name.as_str()),
            Self::Integration(name) => {
                let candidates = [name.as_str(), name.split('.').next().unwrap_or_default()];
                (
                    Via::Direct,
                    candidates.into_iter().find(|name| catalog.actions.contains_key(*name)).unwrap_or(name),
                )
            }
            Self::Schedule(id) => {
                let schedule = catalog.schedules.get(id)?;
                (
                    Via::Schedule { spec: schedule.spec.clone(), status: schedule.desired_status },
                    &*schedule.spec.subject_ref,
                )
            }
            Self::Route(id) => {
                let spec = &catalog.routes.get(id)?.spec;
                (Via::Route { name: spec.name.clone(), enabled: spec.enabled }, &*spec.destination)
            }
            Self::Subscription(id) => {
                let spec = &catalog.subscriptions.get(id)?.spec;
                let (attempts, interval_seconds) = (spec.max_attempts, spec.initial_interval_seconds);
                let via = Via::Subscription {
                    endpoint: spec.endpoint.clone(),
                    enabled: spec.enabled,
                    attempts,
                    interval_seconds,
                };
                (via, catalog.action_covering(&spec.endpoint).unwrap_or_default())
            }
        };
        let action = catalog.actions.get(name).filter(|action| match via {
            Via::Direct | Via::Schedule { .. } => action.is_addressed(),
            Via::Route { .. } => action.is_addressed() && action.notifies,
            Via::Subscription { .. } => true,
        });
        let files = match action.map(|action| &action.call) {
            Some(Transport::Command(command)) => command
                .pins
                .iter()
                .map(|pin| (pin.clone(), digests.get(&command.path_of(pin)).copied()))
                .collect(),
            _ => BTreeMap::new(),
        };
        Some(Target { via, action_name: name.into(), action: action.cloned(), files })
    }

    /// The files to digest before this target is resolved.
    pub fn pinned_paths(&self, catalog: &Catalog) -> Vec<PathBuf> {
        self.resolve(catalog, &Files::new()).iter().flat_map(Target::pinned).map(|(path, _)| path).collect()
    }

    /// The action that a call to this target would use, or why there is none.
    pub fn usable<'a>(
        &self,
        target: Option<&'a Target>,
        catalog: &Catalog,
    ) -> Result<&'a Arc<Action>, Obstacle> {
        let inactive = |state: &str| Err(Obstacle::Inactive(format!("{self} {state}")));
        let Some(target) = target else { return inactive("does not exist") };
        match target.via {
            Via::Schedule { status: DesiredStatus::Paused, .. } => return inactive("is paused"),
            Via::Schedule { status: DesiredStatus::Retired, .. } => return inactive("is retired"),
            Via::Route { enabled: false, .. } | Via::Subscription { enabled: false, .. } => {
                return inactive("is disabled");
            }
            _ => {}
        }
        let name = &target.action_name;
        let unwired = |why: String| Err(Obstacle::Unwired(why));
        let Some(action) = &target.action else {
            let mark = if matches!(self, Self::Route(_) | Self::Subscription(_)) {
                ", marked `notifies: true`,"
            } else {
                ""
            };
            return unwired(format!("{self} is not wired: register an action `{name}`{mark} in the estate"));
        };
        if let Some(secret) = action.secrets().find(|secret| !catalog.secrets.contains_key(*secret)) {
            return unwired(format!(
                "action {name} needs the secret {secret}: run `countersign secret set {secret}`"
            ));
        }
        if let Some((file, _)) = target.files.iter().find(|(_, digest)| digest.is_none()) {
            return unwired(format!("action {name} pins the file {file}, which cannot be read"));
        }
        Ok(action)
    }
}

impl Target {
    pub fn pinned(&self) -> impl Iterator<Item = (PathBuf, Option<Hash>)> {
        self.files.iter().filter_map(|(file, digest)| match &self.action.as_ref()?.call {
            Transport::Command(command) => Some((command.path_of(file), *digest)),
            _ => None,
        })
    }

    /// Notifications are never refused by a budget: they are how people hear of one.
    pub fn is_metered(&self) -> bool {
        matches!(self.via, Via::Direct | Via::Schedule { .. })
    }

    pub fn cost(&self) -> u64 {
        self.action.as_ref().map_or(0, |action| action.cost_micro_usd)
    }

    pub fn retry_rule(&self) -> RetryRule {
        match self.via {
            // Webhooks are delivered at least once; the receiver tells repeats by the event's id.
            Via::Subscription { attempts, interval_seconds, .. } => RetryRule {
                idempotent: true,
                attempts,
                first_delay: Millis::seconds(interval_seconds),
                longest_delay: Millis::seconds(LONGEST_INTERVAL_SECONDS),
            },
            _ => RetryRule {
                idempotent: self.action.as_ref().is_some_and(|action| action.idempotent),
                attempts: self.action.as_ref().map_or(1, |action| action.attempts),
                first_delay: Millis(500),
                longest_delay: Millis::seconds(60),
            },
        }
    }
}
