//! An MCP server as an action, and its tools as a plan pins them.

use super::{Command, Http};
use crate::schema::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mcp {
    pub server: McpServer,
    /// The one tool that the action is. Without it, a call's arguments are `{tool_name, arguments}`.
    pub tool: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpServer {
    Stdio(Command),
    Http(Http),
}

/// All that a model is told of a tool, and so all that could mislead it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct McpTool {
    pub description: Option<String>,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
}

pub type McpTools = BTreeMap<String, McpTool>;

/// What each MCP action's server offers now, or why that is not known, by the action's name.
pub type Listings = BTreeMap<String, Result<McpTools, String>>;

impl Mcp {
    /// The tool that a call names, and that tool's own arguments. A call that names none asks for the list.
    pub fn unwrap(&self, mut arguments: Value) -> Option<(String, Value)> {
        if let Some(tool) = &self.tool {
            return Some((tool.clone(), arguments));
        }
        let inner = arguments.get_mut("arguments").map(Value::take).filter(|inner| !inner.is_null());
        Some((arguments.get("tool_name")?.as_str()?.into(), inner.unwrap_or(json!({}))))
    }
}
