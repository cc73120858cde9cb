//! Targets: what a step really reaches, resolved through the catalog. A plan pins each one.

use crate::catalog::Catalog;
use crate::catalog::schedule::{DesiredStatus, ScheduleSpec};
use crate::catalog::subscription::LONGEST_INTERVAL_SECONDS;
use crate::estate::{Action, ApiCall, Consent, Listings, McpTools};
use crate::spend::{Dimension, MeterKey, Pace};
use crate::{Hash, Json, Millis};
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
    /// A tool's name, a space and its URL: the action of that name, or else the one whose prefix covers the URL.
    Api(String),
    Model(String),
    Route(String),
    Schedule(String),
    Subscription(String),
}

impl fmt::Display for TargetRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Action(name) => write!(out, "action {name}"),
            Self::Integration(name) => write!(out, "integration {name}"),
            Self::Api(tool) => write!(out, "api {tool}"),
            Self::Model(name) => write!(out, "model {name}"),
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
            Some(("api", tool)) => Ok(Self::Api(tool.into())),
            Some(("model", name)) => Ok(Self::Model(name.into())),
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
    /// One tool of an action that is a whole MCP server.
    Tool(String),
    /// Within the prefix and methods of an action.
    Prefix,
    Schedule {
        spec: ScheduleSpec,
        status: DesiredStatus,
    },
    Route {
        name: String,
        enabled: bool,
    },
    Subscription {
        endpoint: String,
        enabled: bool,
        attempts: u32,
        interval_seconds: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub via: Via,
    pub action_name: String,
    /// Absent if the estate has no such action, or none that may be reached this way.
    pub action: Option<Arc<Action>>,
    /// The SHA-256 of each file that a command pins; null if it cannot be read.
    pub files: BTreeMap<String, Option<Hash>>,
    /// The tools of an MCP server that can be reached this way, or why they could not be listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Arc<Result<McpTools, String>>>,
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

/// `name`, or if only its part before a dot is an action, that part and the rest.
fn split<'a>(name: &'a str, catalog: &Catalog) -> Option<(&'a str, &'a str)> {
    name.split_once('.')
        .filter(|(lead, _)| !catalog.actions.contains_key(name) && catalog.actions.contains_key(*lead))
}

impl TargetRef {
    /// Stands for every model of the estate, where a prompt works out its model as it runs.
    pub fn any_model() -> Self {
        Self::Model("*".into())
    }

    pub fn includes(&self, other: &Self) -> bool {
        self == other || matches!(other, Self::Model(_)) && *self == Self::any_model()
    }

    /// The target as it is now. Its tools are taken from `pinned`: they are compared as the call is sent.
    pub fn resolve_again(
        &self,
        pinned: Option<&Target>,
        catalog: &Catalog,
        digests: &Files,
    ) -> Option<Target> {
        Some(Target {
            tools: pinned.and_then(|pinned| pinned.tools.clone()),
            ..self.resolve(catalog, digests)?
        })
    }

    pub fn resolve(&self, catalog: &Catalog, digests: &Files) -> Option<Target> {
        let (via, name) = match self {
            Self::Model(name) => (Via::Direct, name.as_str()),
            Self::Action(name) => match split(name, catalog) {
                Some((server, tool))
                    if catalog.actions[server].mcp().is_some_and(|mcp| mcp.tool.is_none()) =>
                {
                    (Via::Tool(tool.into()), server)
                }
                _ => (Via::Direct, name.as_str()),
            },
            Self::Integration(name) => {
                (Via::Direct, split(name, catalog).map_or(name.as_str(), |(provider, _)| provider))
            }
            Self::Api(tool) => {
                let (name, url) = tool.split_once(' ').unwrap_or((tool, ""));
                let covering =
                    catalog.actions.iter().filter(|(_, action)| action.is_api() && action.covers(url));
                let closest =
                    || covering.max_by_key(|(_, action)| action.http().map(|http| http.address().len()));
                match catalog.actions.get_key_value(name).or_else(closest) {
                    Some((name, action)) if action.is_api() => (Via::Prefix, name.as_str()),
                    _ => (Via::Direct, name),
                }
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
        let action = match self {
            Self::Model(_) => catalog.models.get(name).map(|model| &model.0),
            _ => catalog.actions.get(name),
        };
        let action = action.filter(|action| match via {
            Via::Direct | Via::Tool(_) | Via::Schedule { .. } => action.is_addressed(),
            Via::Route { .. } => action.is_addressed() && action.notifies,
            Via::Subscription { .. } | Via::Prefix => true,
        });
        let files = match action.and_then(|action| action.command()) {
            Some(command) => command
                .pins
                .iter()
                .map(|pin| (pin.clone(), digests.get(&command.path_of(pin)).copied()))
                .collect(),
            _ => BTreeMap::new(),
        };
        let unpaced = |action: &Arc<Action>| match action.pace.is_free() {
            true => action.clone(),
            false => Action { pace: Pace::default(), ..Action::clone(action) }.into(),
        };
        Some(Target { via, action_name: name.into(), action: action.map(unpaced), files, tools: None })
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
            let wanted = match self {
                Self::Route(_) | Self::Subscription(_) => {
                    format!("an action `{name}`, marked `notifies: true`,")
                }
                Self::Api(_) => format!(
                    "an action `{name}`, or any that covers its URL, with `http: {{prefix, methods}}`"
                ),
                Self::Model(_) if *self == Self::any_model() => "a model under `models`".into(),
                Self::Model(_) => format!("`{name}` under `models`"),
                _ => format!("an action `{name}`"),
            };
            return unwired(format!("{self} is not wired: register {wanted} in the estate"));
        };
        if action.approval == Consent::Deny {
            return Err(Obstacle::Inactive(format!("the estate denies action {name}")));
        }
        if let Some(Err(why)) = target.tools.as_deref() {
            return unwired(format!("the tools of action {name} are not known: {why}"));
        }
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
        self.files
            .iter()
            .filter_map(|(file, digest)| Some((self.action.as_ref()?.command()?.path_of(file), *digest)))
    }

    /// Pins those of its server's tools that it can reach, if it is an MCP action.
    pub(super) fn with_tools(self, listings: &Listings) -> Self {
        let Some(mcp) = self.action.as_ref().and_then(|action| action.mcp()) else { return self };
        let only = if let Via::Tool(tool) = &self.via { Some(tool) } else { mcp.tool.as_ref() };
        let listed =
            listings.get(&self.action_name).cloned().unwrap_or(Err("its server was not asked".into()));
        let tools = listed.and_then(|mut tools| {
            let Some(only) = only else { return Ok(tools) };
            let missing = format!("its server has no tool `{only}`");
            Ok([tools.remove_entry(only).ok_or(missing)?].into())
        });
        Self { tools: Some(tools.into()), ..self }
    }

    pub fn mcp_tools(&self) -> Option<&McpTools> {
        self.tools.as_deref()?.as_ref().ok()
    }

    /// Refuses arguments that the target would not take. Why may quote them.
    pub fn check_arguments(&self, arguments: &Json) -> Result<(), String> {
        let Some(action) = &self.action else { return Ok(()) };
        let value = || arguments.parse().map_err(|error| error.message);
        if let Some(schema) = action.input_schema.as_ref().filter(|_| self.is_metered()) {
            schema.check(&value()?)?;
        }
        if self.via == Via::Prefix {
            ApiCall::within(action, arguments.text())?;
        }
        if let Some(mcp) = action.mcp()
            && let Some((name, inner)) = mcp.unwrap(value()?)
        {
            let tool = self.mcp_tools().and_then(|tools| tools.get(&name));
            tool.ok_or(format!("the plan pins no tool `{name}` of this server"))?
                .input_schema
                .check(&inner)?;
        }
        Ok(())
    }

    /// Whether it is more than a notification.
    pub fn is_metered(&self) -> bool {
        !matches!(self.via, Via::Route { .. } | Via::Subscription { .. })
    }

    pub fn is_model(&self) -> bool {
        self.action.as_ref().is_some_and(|action| action.chat().is_some())
    }

    pub fn meter(&self) -> MeterKey {
        MeterKey::new(if self.is_model() { Dimension::Model } else { Dimension::Agent }, &self.action_name)
    }

    pub fn pace(&self, catalog: &Catalog) -> Pace {
        let action = match self.is_model() {
            true => catalog.models.get(&self.action_name).map(|model| &model.0),
            false => catalog.actions.get(&self.action_name),
        };
        action.map(|action| action.pace).unwrap_or_default()
    }

    /// Whether its calls write to a meter.
    pub fn is_counted(&self, catalog: &Catalog) -> bool {
        self.action.as_ref().is_some_and(|action| action.can_spend()) || !self.pace(catalog).is_free()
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
