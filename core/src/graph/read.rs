//! Reads a graph from a file or a request body.

use super::{Step, StepKind, shape};
use crate::catalog::{Catalog, schedule::DesiredStatus};
use crate::source::{Document, Fields, Node, Problem, closest};
use crate::{Result, limits};
use schemars::JsonSchema;

/// A workflow as its author writes it.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Draft {
    pub name: String,
    pub description: Option<String>,
    #[schemars(default = "crate::catalog::enabled")]
    pub enabled: bool,
    #[schemars(default)]
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, JsonSchema)]
pub struct StepsUpdate {
    pub steps: Vec<Step>,
    /// The version that was edited. If the workflow has moved on, the update is refused.
    pub version: Option<u64>,
}

impl Draft {
    /// Without a catalog, schedules and routes are not looked up.
    pub fn read(document: &Document, catalog: Option<&Catalog>) -> Result<Self> {
        document.read(|root| {
            let fields = root.fields(&["name", "description", "enabled", "steps"])?;
            let name = fields.require("name").and_then(|node| node.name(limits::NAME_CHARS));
            let description = fields.get("description").and_then(|node| node.text(limits::DESCRIPTION_CHARS));
            let enabled = fields.get("enabled").and_then(|node| node.flag()).unwrap_or(true);
            let steps = fields.get("steps").map_or(Some(Vec::new()), |node| steps(&node, catalog))?;
            let description = description.filter(|text| !text.is_empty()).map(Into::into);
            Some(Self { name: name?.into(), description, enabled, steps })
        })
    }
}

impl StepsUpdate {
    pub fn read(document: &Document, catalog: &Catalog) -> Result<Self> {
        document.read(|root| {
            let fields = root.fields(&["steps", "version"])?;
            let version = fields.get("version").and_then(|node| node.integer(1..=u64::MAX));
            Some(Self { steps: steps(&fields.require("steps")?, Some(catalog))?, version })
        })
    }
}

/// What could be read of a step, so that the graph's shape is checked even when a config is wrong.
pub(super) struct Outline<'a> {
    pub name: &'a str,
    pub name_node: Node<'a>,
    pub depends_on: Vec<(&'a str, Node<'a>)>,
    kind: Option<StepKind>,
}

fn steps(list: &Node, catalog: Option<&Catalog>) -> Option<Vec<Step>> {
    let nodes = list.items()?;
    if nodes.len() > limits::GRAPH_STEPS {
        let message = format!("the graph has {} steps; the limit is {}", nodes.len(), limits::GRAPH_STEPS);
        return list.report(Problem::OverLimit, message, "split it into two workflows");
    }
    let outlines: Vec<Outline> = nodes.into_iter().filter_map(|node| outline(node, catalog)).collect();
    shape::check(&outlines);
    let step = |outline: Outline| {
        let depends_on = outline.depends_on.iter().map(|(name, _)| (*name).to_owned()).collect();
        Some(Step { r#ref: outline.name.into(), kind: outline.kind?, depends_on })
    };
    outlines.into_iter().map(step).collect()
}

fn outline<'a>(node: Node<'a>, catalog: Option<&Catalog>) -> Option<Outline<'a>> {
    let named =
        node.value.get("ref").and_then(|name| name.as_str()).filter(|name| name.len() <= limits::NAME_CHARS);
    let node = node.in_step(named);
    let fields = node.fields(&["ref", "kind", "config", "depends_on"])?;
    let name_node = fields.require("ref");
    let name = name_node.as_ref().and_then(reference);
    let kind = kind(&fields, catalog);
    let listed = fields.get("depends_on").and_then(|list| list.items()).unwrap_or_default();
    let depends_on =
        listed.into_iter().filter_map(|item| Some((item.text(limits::NAME_CHARS)?, item))).collect();
    Some(Outline { name: name?, name_node: name_node?, depends_on, kind })
}

fn reference<'a>(node: &Node<'a>) -> Option<&'a str> {
    let name = node.text(limits::NAME_CHARS)?;
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if !(name.starts_with(plain)
        && name.len() <= 64
        && name.chars().all(|c| plain(c) || c == '_' || c == '-'))
    {
        let hint = "use up to 64 lowercase letters, digits, `_` and `-`, beginning with a letter or digit";
        node.refuse::<()>(format!("`{name}` is not a valid ref"), hint);
    }
    Some(name)
}

/// Only a task's input needs the limit on a config's size: every other field has a smaller bound.
fn kind(step: &Fields, catalog: Option<&Catalog>) -> Option<StepKind> {
    let kinds = ["schedule-fire", "eventing-emit", "notify-test", "wait", "approval-gate", "task"];
    let only = |key: &'static [&'static str; 1]| step.require("config")?.fields(key)?.require(key[0]);
    Some(match step.require("kind")?.choice(&kinds)? {
        "schedule-fire" => {
            StepKind::ScheduleFire { schedule_id: schedule(&only(&["schedule_id"])?, catalog)? }
        }
        "eventing-emit" => {
            StepKind::EventingEmit { label: only(&["label"])?.name(limits::NAME_CHARS)?.into() }
        }
        "notify-test" => StepKind::NotifyTest { route_id: route(&only(&["route_id"])?, catalog)? },
        "wait" => StepKind::Wait { seconds: only(&["seconds"])?.integer(1..=limits::WAIT_SECONDS)? },
        "task" => {
            let node = step.require("config")?;
            if node.value.to_string().len() > limits::CONFIG_BYTES {
                return node.report(
                    Problem::OverLimit,
                    format!("the config is larger than {} bytes", limits::CONFIG_BYTES),
                    "pass it as the run's input",
                );
            }
            let config = node.fields(&["task_id", "input"])?;
            let input = config.get("input").map(|input| input.value.clone());
            StepKind::Task { task_id: config.require("task_id")?.name(limits::NAME_CHARS)?.into(), input }
        }
        _ => {
            let reason = step.get("config").and_then(|config| config.fields(&["reason"])?.get("reason"));
            let reason = reason.and_then(|node| node.text(limits::NAME_CHARS));
            StepKind::ApprovalGate { reason: reason.filter(|text| !text.is_empty()).map(Into::into) }
        }
    })
}

fn schedule(node: &Node, catalog: Option<&Catalog>) -> Option<String> {
    let id = node.name(limits::NAME_CHARS)?;
    let Some(Catalog { schedules, .. }) = catalog else { return Some(id.into()) };
    match schedules.get(id).map(|schedule| schedule.desired_status) {
        None => missing(node, "schedule", id, schedules.keys()),
        Some(DesiredStatus::Retired) => {
            node.report(Problem::UnknownTarget, format!("schedule {id} is retired"), "use an active schedule")
        }
        Some(_) => Some(id.into()),
    }
}

fn route(node: &Node, catalog: Option<&Catalog>) -> Option<String> {
    let id = node.name(limits::NAME_CHARS)?;
    match catalog {
        Some(Catalog { routes, .. }) if !routes.contains_key(id) => missing(node, "route", id, routes.keys()),
        _ => Some(id.into()),
    }
}

fn missing<'a>(node: &Node, what: &str, id: &str, known: impl Iterator<Item = &'a String>) -> Option<String> {
    let hint = match closest(id, known.map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("declare it under `{what}s` in the estate, or create it through the API"),
    };
    node.report(Problem::UnknownTarget, format!("{what} {id} does not exist"), hint)
}
