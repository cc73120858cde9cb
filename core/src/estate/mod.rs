//! The estate: the actions that an owner lets workflows touch. Nothing else can be called.

mod read;

use crate::catalog::route::{Route, RouteSpec};
use crate::catalog::schedule::{Schedule, ScheduleSpec};
use crate::catalog::{Catalog, Edit, Item};
use crate::ledger::Entry;
use crate::schema::Schema;
use crate::{Actor, Error, Millis, Result, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub use read::Disk;

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Estate {
    pub actions: BTreeMap<String, Action>,
    /// Each schedule's action.
    pub schedules: BTreeMap<String, String>,
    /// Each route's action.
    pub routes: BTreeMap<String, String>,
}

/// What becomes of the actions, schedules and routes that an estate does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Others {
    #[default]
    Remove,
    Keep,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    pub call: Transport,
    pub timeout_ms: Millis,
    pub idempotent: bool,
    pub attempts: u32,
    pub cost_micro_usd: u64,
    pub notifies: bool,
    pub input_schema: Option<Schema>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Http(Http),
    Command(Command),
    Sqs { queue_url: String },
    StepFunctions { state_machine_arn: String },
}

/// Where the engine runs, which decides the actions that it can carry out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Platform {
    #[default]
    Local,
    Lambda {
        longest_timeout: Millis,
    },
}

impl Platform {
    pub fn check(self, name: &str, action: &Action) -> Result<(), String> {
        let why = match (self, &action.call) {
            (Self::Local, Transport::Sqs { .. } | Transport::StepFunctions { .. }) => {
                "calls AWS, which only the AWS deployment does".into()
            }
            (Self::Lambda { .. }, Transport::Command(_)) => {
                "is a command, which the AWS deployment does not run".into()
            }
            (Self::Lambda { longest_timeout }, _) if action.timeout_ms > longest_timeout => {
                format!(
                    "has a timeout of {}, and this deployment's functions allow {longest_timeout}: shorten it, or raise StepTimeout",
                    action.timeout_ms
                )
            }
            _ => return Ok(()),
        };
        Err(format!("action {name} {why}"))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Http {
    pub method: String,
    /// Exactly one of `url` and `prefix` is set.
    pub url: Option<String>,
    pub prefix: Option<String>,
    pub bearer: Option<Setting>,
    pub headers: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    pub argv: Vec<String>,
    /// The directory of the estate file.
    pub dir: String,
    /// The files whose contents the plan hash covers.
    pub pins: Vec<String>,
    pub env: BTreeMap<String, Setting>,
}

/// A reference to a secret is a type of its own, so no text can pass for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Setting {
    Text(String),
    Secret { secret: String },
}

impl Command {
    pub fn path_of(&self, file: &str) -> std::path::PathBuf {
        std::path::Path::new(&self.dir).join(file)
    }
}

impl Action {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let (bearer, settings) = match &self.call {
            Transport::Http(http) => (http.bearer.as_ref(), &http.headers),
            Transport::Command(command) => (None, &command.env),
            Transport::Sqs { .. } | Transport::StepFunctions { .. } => (None, const { &BTreeMap::new() }),
        };
        bearer.into_iter().chain(settings.values()).filter_map(|setting| match setting {
            Setting::Secret { secret } => Some(secret.as_str()),
            Setting::Text(_) => None,
        })
    }

    /// An action with only a prefix bounds subscriptions, and cannot be called by itself.
    pub fn is_addressed(&self) -> bool {
        !matches!(&self.call, Transport::Http(Http { url: None, .. }))
    }

    /// Whether a normalised URL is this action's, or lies under its prefix at a boundary of the path.
    pub fn covers(&self, endpoint: &str) -> bool {
        match &self.call {
            Transport::Http(Http { url: Some(url), .. }) => url == endpoint,
            Transport::Http(Http { prefix: Some(prefix), .. }) => {
                endpoint.strip_prefix(prefix).is_some_and(|rest| {
                    // A server may decode these into a step out of the prefix.
                    let path = rest.split('?').next().unwrap_or_default().to_ascii_lowercase();
                    let escapes =
                        ["%2f", "%5c", "%2e", "%25", "..;"].iter().any(|escape| path.contains(escape));
                    !escapes && (prefix.ends_with('/') || path.is_empty() || path.starts_with('/'))
                })
            }
            _ => false,
        }
    }

    pub fn describe(&self) -> String {
        let mut text = match &self.call {
            Transport::Http(http) => format!(
                "{} {}",
                http.method,
                http.url.as_ref().or(http.prefix.as_ref()).map_or("", String::as_str)
            ),
            Transport::Command(command) => format!("command {}", command.argv.join(" ")),
            Transport::Sqs { queue_url } => format!("message to {queue_url}"),
            Transport::StepFunctions { state_machine_arn } => format!("execution of {state_machine_arn}"),
        };
        let secrets: Vec<&str> = self.secrets().collect();
        if !secrets.is_empty() {
            text += &format!(", with secret {}", secrets.join(", "));
        }
        if self.cost_micro_usd > 0 {
            text += &format!(", costing {}", crate::spend::in_dollars(self.cost_micro_usd));
        }
        text
    }
}

fn parse_url(text: &str) -> Result<url::Url, String> {
    let url = url::Url::parse(text).map_err(|cause| format!("this is not a URL: {cause}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("the URL must start with https:// or http://".into());
    }
    if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
        return Err("the URL must hold no user name, password or fragment".into());
    }
    Ok(url)
}

/// Normalises a subscription's endpoint, which must be HTTPS unless it is on this machine.
pub fn webhook_url(text: &str) -> Result<String, String> {
    let url = parse_url(text).map_err(|cause| format!("`endpoint`: {cause}"))?;
    let is_loopback = match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    };
    if url.scheme() == "https" || is_loopback {
        Ok(url.into())
    } else {
        Err("`endpoint` must use HTTPS".into())
    }
}

impl Estate {
    pub fn of(catalog: &Catalog) -> Self {
        let (schedules, routes) = (catalog.schedules.values(), catalog.routes.values());
        Self {
            actions: catalog
                .actions
                .iter()
                .map(|(name, action)| (name.clone(), Action::clone(action)))
                .collect(),
            schedules: schedules
                .filter(|it| it.from_estate)
                .map(|it| (it.id.clone(), it.spec.subject_ref.clone()))
                .collect(),
            routes: routes
                .filter(|it| it.from_estate)
                .map(|it| (it.id.clone(), it.spec.destination.clone()))
                .collect(),
        }
    }

    /// What the catalog's estate becomes when this one is applied.
    pub fn applied_to(&self, catalog: &Catalog, others: Others) -> Self {
        let mut result = if others == Others::Keep { Self::of(catalog) } else { Self::default() };
        result.actions.extend(self.actions.clone());
        result.schedules.extend(self.schedules.clone());
        result.routes.extend(self.routes.clone());
        result
    }

    /// The catalog as it would be with this estate applied.
    pub fn laid_over(&self, catalog: &Catalog) -> Result<Catalog> {
        let mut result = catalog.clone();
        self.edits(catalog, &Actor::engine(), Timestamp::default())?
            .iter()
            .try_for_each(|edit| result.edit(edit))?;
        Ok(result)
    }

    /// The edits that make the catalog's estate this one. A schedule or route that someone paused or tuned
    /// through the API stays so.
    pub fn edits(&self, catalog: &Catalog, actor: &Actor, at: Timestamp) -> Result<Vec<Entry<Edit>>> {
        let schedules = self.schedules.iter().map(|(name, action)| {
            let fresh = || Schedule::new(name.clone(), ScheduleSpec::manual(name, action), actor, at);
            let mut schedule = catalog.schedules.get(name).map_or_else(fresh, |kept| Schedule::clone(kept));
            (schedule.spec.subject_ref, schedule.from_estate) = (action.clone(), true);
            (name.clone(), schedule)
        });
        let routes = self.routes.iter().map(|(name, action)| {
            let fresh = || {
                let spec = RouteSpec { name: name.clone(), enabled: true, ..RouteSpec::default() };
                Route {
                    id: name.clone(),
                    spec,
                    from_estate: true,
                    owner_actor: actor.clone(),
                    created_at: at,
                }
            };
            let mut route = catalog.routes.get(name).map_or_else(fresh, |kept| Route::clone(kept));
            route.spec.destination = action.clone();
            (name.clone(), route)
        });
        let mut others = catalog.routes.values().filter(|route| !route.from_estate);
        if let Some(taken) = others.find(|route| self.routes.contains_key(&route.spec.name)) {
            return Err(Error::conflict(format!(
                "a route named `{}` was created through the API",
                taken.spec.name
            )));
        }
        let mut edits = replace(catalog, actor, &self.actions, |_| true)?;
        edits.extend(replace(catalog, actor, &schedules.collect(), |schedule| schedule.from_estate)?);
        edits.extend(replace(catalog, actor, &routes.collect(), |route| route.from_estate)?);
        Ok(edits)
    }
}

fn replace<T: Item>(
    catalog: &Catalog,
    actor: &Actor,
    wanted: &BTreeMap<String, T>,
    is_managed: impl Fn(&T) -> bool,
) -> Result<Vec<Entry<Edit>>> {
    let table = T::table(catalog);
    let dropped = table.iter().filter(|(id, item)| is_managed(item) && !wanted.contains_key(*id));
    let changed = wanted.iter().filter(|(id, item)| table.get(*id).map(AsRef::as_ref) != Some(item));
    let removals = dropped.map(|(id, _)| catalog.remove::<T>(actor, id));
    removals.chain(changed.map(|(id, item)| catalog.put(actor, id, item))).collect()
}

#[cfg(test)]
mod tests;
