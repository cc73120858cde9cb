//! The estate: the actions that an owner lets workflows touch. Nothing else can be called.

mod api_call;
mod formula;
mod mcp;
mod model;
mod read;
mod transports;

use crate::catalog::route::{Route, RouteSpec};
use crate::catalog::schedule::{Schedule, ScheduleSpec};
use crate::catalog::{Catalog, Edit, Item};
use crate::ledger::Entry;
use crate::schema::Schema;
use crate::spend::{Pace, in_dollars};
use crate::{Actor, Error, Json, Millis, Result, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub use api_call::ApiCall;
pub use formula::Formula;
pub use mcp::{Listings, Mcp, McpServer, McpTool, McpTools};
pub use model::{Chat, DEFAULT_MAX_TOKENS, Model, Usage};
pub use read::Disk;

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Estate {
    pub actions: BTreeMap<String, Action>,
    pub models: BTreeMap<String, Model>,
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
    /// What a model is told of it.
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Consent::is_plan")]
    pub approval: Consent,
    /// The dollars that a call moves.
    pub amount: Option<Formula>,
    /// The secrets that a task may put in its arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub granted_secrets: Vec<String>,
    /// No plan pins this, so an owner can change it under running work.
    #[serde(default, skip_serializing_if = "Pace::is_free")]
    pub pace: Pace,
}

/// What a call needs beyond the approval of its plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    #[default]
    Plan,
    EachCall,
    /// Each call needs an approval unless this is `False`.
    When(Formula),
    Deny,
}

impl Consent {
    pub fn is_plan(&self) -> bool {
        *self == Self::Plan
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Http(Http),
    Command(Command),
    Sqs { queue_url: String },
    StepFunctions { state_machine_arn: String },
    Mcp(Mcp),
    Chat(Chat),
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
            (Self::Lambda { .. }, _) if action.command().is_some() => {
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
    /// Under a prefix, the methods that `api_call` tools may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub methods: Vec<String>,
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

impl Http {
    pub fn address(&self) -> &str {
        self.url.as_ref().or(self.prefix.as_ref()).map_or("", String::as_str)
    }
}

impl Command {
    pub fn path_of(&self, file: &str) -> std::path::PathBuf {
        std::path::Path::new(&self.dir).join(file)
    }
}

impl Action {
    pub fn http(&self) -> Option<&Http> {
        match &self.call {
            Transport::Http(http)
            | Transport::Chat(Chat { http, .. })
            | Transport::Mcp(Mcp { server: McpServer::Http(http), .. }) => Some(http),
            _ => None,
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.call {
            Transport::Command(command) | Transport::Mcp(Mcp { server: McpServer::Stdio(command), .. }) => {
                Some(command)
            }
            _ => None,
        }
    }

    pub fn chat(&self) -> Option<&Chat> {
        if let Transport::Chat(chat) = &self.call { Some(chat) } else { None }
    }

    pub fn mcp(&self) -> Option<&Mcp> {
        if let Transport::Mcp(mcp) = &self.call { Some(mcp) } else { None }
    }

    /// Whether `api_call` tools may make requests under its prefix.
    pub fn is_api(&self) -> bool {
        self.http().is_some_and(|http| !http.methods.is_empty())
    }

    pub fn needs_approval_for(&self, arguments: &Json) -> bool {
        match &self.approval {
            Consent::Plan => false,
            Consent::When(condition) => self.work_out(condition, arguments).as_deref() != Some("false"),
            Consent::EachCall | Consent::Deny => true,
        }
    }

    /// For an MCP server, `_` is the tool's own arguments, and `tool` its name.
    pub fn work_out(&self, formula: &Formula, arguments: &Json) -> Option<String> {
        let Some(mcp) = self.mcp() else { return formula.value(arguments, None) };
        let (tool, own) = mcp.unwrap(arguments.parse().ok()?).unzip();
        formula.value(&own.as_ref().map_or_else(Json::empty_object, Json::of), tool.as_deref())
    }

    pub fn can_spend(&self) -> bool {
        self.cost_micro_usd > 0
            || self.amount.is_some()
            || self.chat().is_some_and(|chat| chat.input_price + chat.output_price > 0)
    }

    /// Those that it sends with every call.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let headers =
            self.http().into_iter().flat_map(|http| http.bearer.iter().chain(http.headers.values()));
        headers.chain(self.command().into_iter().flat_map(|command| command.env.values())).filter_map(
            |setting| match setting {
                Setting::Secret { secret } => Some(secret.as_str()),
                Setting::Text(_) => None,
            },
        )
    }

    /// An action with only a prefix bounds subscriptions and `api_call` tools, and cannot be called by itself.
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
            Transport::Http(http) if self.is_api() => {
                format!("{} under {}", http.methods.join(", "), http.address())
            }
            Transport::Http(http) => format!("{} {}", http.method, http.address()),
            Transport::Chat(chat) if !self.can_spend() => {
                format!("{} at {}", chat.model, chat.http.address())
            }
            Transport::Chat(chat) => {
                let [input, output] =
                    [chat.input_price, chat.output_price].map(|price| in_dollars(price as i64));
                format!(
                    "{} at {}, {input} and {output} for a million tokens in and out",
                    chat.model,
                    chat.http.address()
                )
            }
            Transport::Mcp(Mcp { server, tool }) => {
                let tool = tool.as_ref().map(|tool| format!("tool {tool} of ")).unwrap_or_default();
                match server {
                    McpServer::Stdio(command) => format!("{tool}MCP server {}", command.argv.join(" ")),
                    McpServer::Http(http) => format!("{tool}MCP server {}", http.address()),
                }
            }
            Transport::Command(command) => format!("command {}", command.argv.join(" ")),
            Transport::Sqs { queue_url } => format!("message to {queue_url}"),
            Transport::StepFunctions { state_machine_arn } => format!("execution of {state_machine_arn}"),
        };
        let secrets: Vec<&str> = self.secrets().collect();
        if !secrets.is_empty() {
            text += &format!(", with secret {}", secrets.join(", "));
        }
        if self.cost_micro_usd > 0 {
            text += &format!(", costing {}", in_dollars(self.cost_micro_usd as i64));
        }
        if !self.granted_secrets.is_empty() {
            text += &format!(", whose arguments may hold secret {}", self.granted_secrets.join(", "));
        }
        if let Some(amount) = &self.amount {
            text += &format!(", moving `{}` dollars", amount.source);
        }
        match &self.approval {
            Consent::Plan | Consent::Deny => {}
            Consent::EachCall => text += ", with an approval for each call",
            Consent::When(condition) => {
                text += &format!(", with an approval for each call where `{}`", condition.source)
            }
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

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// Normalises a subscription's endpoint, which must be HTTPS unless it is on this machine.
pub fn webhook_url(text: &str) -> Result<String, String> {
    let url = parse_url(text).map_err(|cause| format!("`endpoint`: {cause}"))?;
    if url.scheme() == "https" || is_loopback(url.host_str().unwrap_or_default()) {
        Ok(url.into())
    } else {
        Err("`endpoint` must use HTTPS".into())
    }
}

impl Estate {
    pub fn actions_and_models(&self) -> impl Iterator<Item = (&String, &Action)> {
        self.actions.iter().chain(self.models.iter().map(|(name, model)| (name, &*model.0)))
    }

    pub fn of(catalog: &Catalog) -> Self {
        let (schedules, routes) = (catalog.schedules.values(), catalog.routes.values());
        Self {
            actions: catalog
                .actions
                .iter()
                .map(|(name, action)| (name.clone(), Action::clone(action)))
                .collect(),
            models: catalog.models.iter().map(|(name, model)| (name.clone(), Model::clone(model))).collect(),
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
        result.models.extend(self.models.clone());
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
        edits.extend(replace(catalog, actor, &self.models, |_| true)?);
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
