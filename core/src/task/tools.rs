//! A task's or agent's tools, and what each binds to.

use crate::plan::TargetRef;
use crate::source::{Document, Node};
use crate::{Result, limits};
use serde_json::{Value, json};

const TYPES: &[&str] = &[
    "function",
    "integration",
    "system",
    "api_call",
    "computer_20241022",
    "text_editor_20241022",
    "bash_20241022",
];

pub(super) struct Tool {
    /// `None` for a function, which the client carries out.
    pub target: Option<TargetRef>,
    /// Arguments that a step's own are laid over.
    pub defaults: Option<Value>,
    pub written: Value,
}

impl Tool {
    pub fn read(node: &Node) -> Option<(String, Self)> {
        let fields = node.open_fields()?;
        let name = fields.require("name").and_then(|name| name.name(limits::NAME_CHARS));
        let kind = fields.require("type")?.choice(TYPES)?;
        let (name, definition) = (name?, fields.get(kind));
        let text = |key| definition.as_ref()?.value.get(key)?.as_str();
        let required =
            |key| definition.as_ref().or(Some(node))?.open_fields()?.require(key)?.name(limits::NAME_CHARS);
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
            _ => Some(TargetRef::Action(name.into())),
        };
        let mut definition = definition.map_or(json!({}), |definition| definition.value.clone());
        // Credentials belong to the estate. A plan is shown to every reader, so these stay out of it.
        for key in ["setup", "headers", "cookies"] {
            definition.as_object_mut().map(|definition| definition.shift_remove(key));
        }
        let defaults = definition.get("arguments").filter(|arguments| arguments.is_object()).cloned();
        let written = json!({"name": name, "type": kind, "description": node.value.get("description"), kind: definition});
        Some((name.into(), Self { target, defaults, written }))
    }

    pub fn check(tool: &Value) -> Result<(String, Self)> {
        Document::stored(tool.clone()).read(Self::read)
    }

    /// An agent's tools were checked when they were stored.
    pub fn of_agent(tool: &Value) -> Option<(String, Self)> {
        Self::check(tool).ok()
    }
}
