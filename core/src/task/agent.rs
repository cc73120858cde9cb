//! Agents: settings and tools that tasks are created under.

use super::tools::Definition;
use crate::ledger::{Index, Kind, Record};
use crate::{Error, Result, Timestamp, limits};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: String,
    settings: Map<String, Value>,
    /// Each with its `id` and timestamps.
    pub tools: Vec<Value>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
}

impl Record for Agent {
    const KIND: Kind = Kind::Agent;

    fn index(&self) -> Option<Index> {
        self.deleted_at.is_none().then_some(Index::Agents)
    }
}

fn defaults() -> Map<String, Value> {
    let defaults = json!({
        "name": "", "about": "", "model": "gpt-4o", "instructions": [], "default_settings": null,
        "default_system_template": null, "canonical_name": null, "project": "default", "metadata": {},
    });
    defaults.as_object().cloned().unwrap_or_default()
}

fn stamped(
    mut record: Map<String, Value>,
    id: &str,
    created_at: impl Serialize,
    updated_at: Timestamp,
) -> Value {
    record.extend([
        ("id".into(), id.into()),
        ("created_at".into(), json!(created_at)),
        ("updated_at".into(), json!(updated_at)),
    ]);
    record.into()
}

impl Agent {
    pub fn new(id: &str, at: Timestamp) -> Self {
        Self {
            id: id.into(),
            settings: defaults(),
            tools: Vec::new(),
            created_at: at,
            updated_at: at,
            deleted_at: None,
        }
    }

    /// With `is_whole`, settings that are not given go back to their defaults. Unknown keys are ignored.
    pub fn set(&mut self, given: &Map<String, Value>, is_whole: bool) -> Result<()> {
        for (key, default) in defaults() {
            let Some(value) = given.get(&key).filter(|value| !value.is_null()) else {
                if is_whole {
                    self.settings[&key] = default;
                }
                continue;
            };
            let (fits, wanted) = match key.as_str() {
                "default_settings" | "metadata" => (value.is_object(), "a map"),
                "instructions" => (
                    value.is_string()
                        || value.as_array().is_some_and(|list| list.iter().all(Value::is_string)),
                    "text or a list of it",
                ),
                _ => (value.is_string(), "text"),
            };
            if !fits {
                return Err(Error::invalid(format!("`{key}` must be {wanted}")));
            }
            self.settings[&key] = value.clone();
        }
        limits::check_name("name", self.settings["name"].as_str().unwrap_or_default())
    }

    pub fn view(&self) -> Value {
        stamped(self.settings.clone(), &self.id, self.created_at, self.updated_at)
    }

    /// Its model, under its default settings.
    pub(super) fn prompting(&self) -> Map<String, Value> {
        let settings = self.settings["default_settings"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        self.settings
            .get_key_value("model")
            .into_iter()
            .chain(settings)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub(super) fn view_with_tools(&self) -> Value {
        let mut view = self.view();
        view["tools"] =
            self.tools.iter().filter_map(Definition::of_agent).map(|(_, tool)| tool.written).collect();
        view
    }

    pub fn tool_position(&self, id: &str) -> Result<usize> {
        self.tools.iter().position(|tool| tool["id"] == id).ok_or_else(|| Error::not_found("tool", id))
    }

    /// Adds the tool, or replaces the one with this id. Without `is_whole`, only the keys given change.
    pub fn put_tool(
        &mut self,
        id: &str,
        given: &Map<String, Value>,
        is_whole: bool,
        at: Timestamp,
    ) -> Result<Value> {
        let old = self.tool_position(id).ok().map(|position| self.tools.remove(position));
        let mut fields =
            old.as_ref().filter(|_| !is_whole).and_then(Value::as_object).cloned().unwrap_or_default();
        fields.extend(given.clone());
        let tool = stamped(fields, id, old.map_or(json!(at), |old| old["created_at"].clone()), at);
        let (name, _) = Definition::check(&tool)?;
        if self.tools.iter().any(|other| other["name"] == name) {
            return Err(Error::conflict(format!("the agent already has a tool named `{name}`")));
        }
        limits::check_range("tools (their number)", Some(self.tools.len() + 1), 1..=limits::TASK_STEPS)?;
        self.tools.push(tool.clone());
        Ok(tool)
    }
}
