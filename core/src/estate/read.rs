//! Reads an estate file.

use super::{Action, Consent, Estate, Formula, Model, Transport, transports};
use crate::schema::Schema;
use crate::source::{Document, Fields, Node, Problem, closest};
use crate::spend::{Pace, Rate, from_dollars};
use crate::{Millis, Result, limits};
use std::collections::BTreeMap;

/// The disk that an estate file came from. Without one, commands are refused.
pub struct Disk<'a> {
    /// The file's directory, as an absolute path.
    pub dir: &'a str,
    /// Whether a path, relative to `dir`, names a regular file.
    pub is_file: &'a dyn Fn(&str) -> bool,
    /// What keeps such a file from being executed, and how to mend it.
    pub defect: &'a dyn Fn(&str) -> Option<(&'static str, &'static str)>,
}

const SECTIONS: [&str; 4] = ["actions", "models", "schedules", "routes"];

impl Estate {
    pub fn is_estate(document: &Document) -> bool {
        let mut keys = document.value.as_object().into_iter().flat_map(|map| map.keys());
        document.value.get("steps").is_none() && keys.any(|key| closest(key, SECTIONS).is_some())
    }

    pub fn read(document: &Document, disk: Option<&Disk>) -> Result<Self> {
        document.read(|root| {
            let fields = root.fields(&SECTIONS)?;
            let actions: BTreeMap<&str, Option<Action>> = named(fields.get("actions"), "action")
                .into_iter()
                .map(|(name, node)| (name, action(&node, disk)))
                .collect();
            let bind = |key, what| -> BTreeMap<String, String> {
                let bound = named(fields.get(key), what).into_iter();
                bound
                    .filter_map(|(name, node)| Some((name.into(), binding(&node, &actions, what)?)))
                    .collect()
            };
            let (schedules, routes) = (bind("schedules", "schedule"), bind("routes", "route"));
            let models = named(fields.get("models"), "model").into_iter().filter_map(|(name, node)| {
                if actions.contains_key(name) {
                    node.refuse::<()>(
                        format!("`{name}` is also an action, and a stop could not tell them apart"),
                        "rename one",
                    );
                }
                Some((name.into(), model(name, &node)?))
            });
            let models = models.collect();
            let actions =
                actions.into_iter().filter_map(|(name, action)| Some((name.into(), action?))).collect();
            Some(Self { actions, models, schedules, routes })
        })
    }
}

fn named<'a>(section: Option<Node<'a>>, what: &str) -> Vec<(&'a str, Node<'a>)> {
    let Some(section) = section else { return Vec::new() };
    let entries = section.entries().unwrap_or_default();
    if entries.len() > limits::CATALOG_ITEMS {
        let message = format!("there are {} of these; the limit is {}", entries.len(), limits::CATALOG_ITEMS);
        section.report::<()>(Problem::OverLimit, message, "spread them over tenants");
        return Vec::new();
    }
    for (name, node) in &entries {
        // Providers put these in their models' names.
        identifier(node, what, &if what == "model" { name.replace(['/', ':'], "-") } else { (*name).into() });
    }
    entries
}

pub(super) fn identifier<'a>(node: &Node, what: &str, name: &'a str) -> Option<&'a str> {
    match limits::check_identifier(what, name) {
        Ok(()) => Some(name),
        Err(error) => node.refuse(error.message, "rename it"),
    }
}

fn binding(node: &Node, actions: &BTreeMap<&str, Option<Action>>, what: &str) -> Option<String> {
    let node = node.fields(&["action"])?.require("action")?;
    let name = node.name(limits::NAME_CHARS)?;
    let Some(action) = actions.get(name) else {
        let hint = closest(name, actions.keys().copied());
        let hint = hint.map_or("add it under `actions`".into(), |meant| format!("did you mean `{meant}`?"));
        return node.report(Problem::UnknownTarget, format!("no action is named `{name}`"), hint);
    };
    match action {
        Some(action) if !action.is_addressed() => node
            .refuse(format!("action `{name}` has only a prefix, so it cannot be called"), "give it a `url`"),
        Some(action) if what == "route" && !action.notifies => node.refuse(
            format!("a route needs no approval, so it cannot use `{name}`"),
            "mark the action `notifies: true` if all it does is notify",
        ),
        _ => Some(name.into()),
    }
}

fn action(node: &Node, disk: Option<&Disk>) -> Option<Action> {
    let fields = node.fields(&[
        "http",
        "command",
        "mcp",
        "sqs",
        "step_functions",
        "env",
        "pins",
        "unpinned",
        "timeout",
        "idempotent",
        "attempts",
        "cost",
        "amount",
        "input_schema",
        "description",
        "notifies",
        "approval",
        "secrets",
        "max_concurrent",
        "rate",
    ])?;
    let call = transports::transport(node, &fields, disk);
    let flag = |key| fields.get(key).and_then(|node| node.flag());
    let repeats_safely = match &call {
        // An execution is started under a name of its own and looked up by it, so asking twice starts one.
        Some(Transport::StepFunctions { .. }) => true,
        Some(Transport::Http(http))
            if !http.methods.is_empty()
                && http.methods.iter().all(|method| method == "GET" || method == "HEAD") =>
        {
            flag("idempotent").unwrap_or(true)
        }
        _ => flag("idempotent").unwrap_or(false),
    };
    let notifies = flag("notifies").unwrap_or(false);
    for guard in ["approval", "amount"]
        .into_iter()
        .filter_map(|key| fields.get(key))
        .filter(|node| notifies && node.value != "plan")
    {
        guard.refuse::<()>(
            "a notification is sent with no approval or budget, so this would not hold",
            "remove it, or `notifies`",
        );
    }
    let secret = |node: &Node| identifier(node, "secret", node.text(limits::NAME_CHARS)?).map(String::from);
    let mut granted_secrets = fields.get("secrets").and_then(|list| list.each(secret)).unwrap_or_default();
    granted_secrets.sort();
    let approval = fields.get("approval").and_then(|node| consent(&node)).unwrap_or_default();
    let amount = fields.get("amount").and_then(|node| Formula::read(&node));
    let input_schema = fields.get("input_schema").and_then(|node| Schema::read(&node));
    let description =
        fields.get("description").and_then(|node| node.text(limits::DESCRIPTION_CHARS)).map(Into::into);
    let base = with_limits(call, &fields, limits::DEFAULT_TIMEOUT, limits::DEFAULT_ATTEMPTS)?;
    Some(Action {
        idempotent: repeats_safely,
        notifies,
        input_schema,
        description,
        approval,
        amount,
        granted_secrets,
        ..base
    })
}

fn model(name: &str, node: &Node) -> Option<Model> {
    let fields = node.fields(&[
        "base_url",
        "api_key",
        "headers",
        "model",
        "price",
        "max_input_tokens",
        "settings",
        "timeout",
        "attempts",
        "max_concurrent",
        "rate",
    ])?;
    let call = transports::chat(name, &fields).map(Transport::Chat);
    let base = with_limits(call, &fields, limits::MODEL_TIMEOUT, limits::ATTEMPTS)?;
    Some(Model(Action { idempotent: true, ..base }.into()))
}

/// What actions and models have in common.
fn with_limits(
    call: Option<Transport>,
    fields: &Fields,
    usual_timeout: Millis,
    usual_attempts: u32,
) -> Option<Action> {
    let count = |key, most: u32| {
        fields.get(key).and_then(|node| node.integer(1..=most.into())).map(|count| count as u32)
    };
    let rate = fields.get("rate").and_then(|node| {
        let rate = node
            .value
            .as_str()
            .and_then(Rate::parse)
            .filter(|rate| rate.window_ms <= limits::LONGEST_TIMEOUT);
        rate.or_else(|| {
            node.refuse(
                "`rate` must be a count of calls in a time of up to a day",
                "write it like `60/m` or `5/10s`",
            )
        })
    });
    Some(Action {
        timeout_ms: fields.get("timeout").and_then(|node| timeout(&node)).unwrap_or(usual_timeout),
        attempts: count("attempts", limits::ATTEMPTS).unwrap_or(usual_attempts),
        cost_micro_usd: fields.get("cost").and_then(|node| dollars(&node, "one call")).unwrap_or(0),
        pace: Pace { max_concurrent: count("max_concurrent", 1_000_000), rate },
        idempotent: false,
        notifies: false,
        input_schema: None,
        description: None,
        approval: Consent::Plan,
        amount: None,
        granted_secrets: Vec::new(),
        call: call?,
    })
}

fn consent(node: &Node) -> Option<Consent> {
    if node.value.is_object() {
        return Formula::read(&node.fields(&["when"])?.require("when")?).map(Consent::When);
    }
    Some(match node.choice(&["plan", "each_call", "deny"])? {
        "plan" => Consent::Plan,
        "each_call" => Consent::EachCall,
        _ => Consent::Deny,
    })
}

fn timeout(node: &Node) -> Option<Millis> {
    let allowed = |span: &Millis| (Millis(1)..=limits::LONGEST_TIMEOUT).contains(span);
    node.value.as_str().and_then(Millis::parse).filter(allowed).or_else(|| {
        let message =
            format!("`timeout` must be a time with its unit, of at most {}", limits::LONGEST_TIMEOUT);
        node.refuse(message, "write it like `500ms`, `30s` or `5m`")
    })
}

pub(super) fn dollars(node: &Node, of: &str) -> Option<u64> {
    let dollars = node.value.as_f64().filter(|dollars| *dollars == 0.0 || (1e-6..=1e9).contains(dollars));
    dollars.and_then(from_dollars).map(|micro_usd| micro_usd as u64).or_else(|| {
        node.refuse(
            format!("this must be the dollars that {of} costs, from 0.000001"),
            "write a number, like `0.25`",
        )
    })
}
