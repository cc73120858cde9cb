//! A task's or agent's tools, and what each binds to.

use super::Template;
use super::read::Compiler;
use crate::plan::TargetRef;
use crate::schema::Schema;
use crate::source::{Document, Node};
use crate::{Result, limits};
use serde_json::{Map, Value, json};
use std::sync::Arc;

const TYPES: &[&str] = &[
    "function",
    "integration",
    "system",
    "api_call",
    "computer_20241022",
    "text_editor_20241022",
    "bash_20241022",
];
const REQUEST_KEYS: &[&str] = &[
    "method",
    "url",
    "params",
    "headers",
    "cookies",
    "json",
    "data",
    "content",
    "files",
    "include_response_content",
];

/// A tool as steps and models call it.
#[derive(Debug)]
pub struct Tool {
    pub name: String,
    /// `None` for a function, which the client carries out.
    pub target: Option<TargetRef>,
    pub description: Option<String>,
    /// What a model is told to pass, if the tool itself says.
    pub parameters: Option<Schema>,
    /// Arguments that the definition gives. Each is evaluated only if it is used.
    pub defaults: Vec<(String, Template)>,
}

/// A tool as it is written, less the credentials that only the estate may hold.
pub(super) struct Definition {
    target: Option<TargetRef>,
    pub written: Value,
}

impl Definition {
    pub fn read(node: &Node) -> Option<(String, Self)> {
        let fields = node.open_fields()?;
        let name = fields.require("name").and_then(|name| name.name(limits::NAME_CHARS));
        let kind = fields.require("type")?.choice(TYPES)?;
        let (name, definition) = (name?, fields.get(kind));
        let text = |key| definition.as_ref()?.value.get(key)?.as_str();
        let required = |key| {
            definition.as_ref().or(Some(node))?.open_fields()?.require(key)?.name(limits::DOCUMENT_BYTES)
        };
        let target = match kind {
            "function" => None,
            "integration" => {
                let provider = required("provider")?;
                Some(TargetRef::Integration(
                    text("method").map_or(provider.into(), |method| format!("{provider}.{method}")),
                ))
            }
            "system" => {
                let parts = [Some(required("resource")?), text("subresource"), Some(required("operation")?)];
                Some(TargetRef::Action(parts.into_iter().flatten().collect::<Vec<_>>().join(".")))
            }
            "api_call" => {
                // Only the fixed start of the URL can choose the action.
                let lead = required("method").and(required("url"))?.trim().split(['{', '?', '$']).next()?;
                Some(TargetRef::Api(format!(
                    "{name} {}",
                    url::Url::parse(lead).map(String::from).unwrap_or_default()
                )))
            }
            _ => Some(TargetRef::Action(name.into())),
        };
        let mut definition = definition.map_or(json!({}), |definition| definition.value.clone());
        definition
            .as_object_mut()
            .into_iter()
            .for_each(|definition| definition.retain(|key, _| key != "setup" && key != "secrets"));
        let written = json!({"name": name, "type": kind, "description": node.value.get("description"), kind: definition});
        Some((name.into(), Self { target, written }))
    }

    pub fn check(tool: &Value) -> Result<(String, Self)> {
        Document::stored(tool.clone()).read(Self::read)
    }

    /// An agent's tools were checked when they were stored.
    pub fn of_agent(tool: &Value) -> Option<(String, Self)> {
        Self::check(tool).ok()
    }
}

impl Compiler {
    /// The task's tool of this name, or else the estate's action.
    pub(super) fn tool(&mut self, name: &str) -> Arc<Tool> {
        match self.tools.get(name).map(|known| (known.target.clone(), known.written.clone())) {
            Some((target, written)) => self.bind(name, &Definition { target, written }),
            None => self.bind(
                name,
                &Definition { target: Some(TargetRef::Action(name.into())), written: Value::Null },
            ),
        }
    }

    pub(super) fn bind(&mut self, name: &str, Definition { target, written }: &Definition) -> Arc<Tool> {
        let own = &written[written["type"].as_str().unwrap_or_default()];
        let mut defaults: Map<String, Value> = match target {
            Some(TargetRef::Api(_)) => REQUEST_KEYS
                .iter()
                .map(|key| {
                    ((*key).into(), own.get(key).or(own.get(format!("{key}_"))).cloned().unwrap_or_default())
                })
                .collect(),
            _ => own["arguments"].as_object().cloned().unwrap_or_default(),
        };
        defaults.entry("resource_id").or_insert(own["resource_id"].clone());
        defaults.retain(|_, value| !value.is_null());
        let compile = |root: &Node| {
            Some(
                root.entries()?
                    .into_iter()
                    .map(|(key, node)| (key.into(), self.template(&node, false)))
                    .collect(),
            )
        };
        let schema = [&own["parameters"], &own["params_schema"], &own["schema"]]
            .into_iter()
            .find(|schema| schema.is_object());
        Arc::new(Tool {
            name: name.into(),
            target: target.clone(),
            description: written["description"].as_str().or(own["description"].as_str()).map(Into::into),
            parameters: schema.cloned().map(Schema::new),
            defaults: Document::stored(defaults.into()).read(compile).unwrap_or_default(),
        })
    }
}
