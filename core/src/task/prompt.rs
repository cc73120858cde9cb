//! A prompt step: how it is read, and the request that it makes of a model.

use super::read::Compiler;
use super::tools::Definition;
use super::{Program, Template, Tool};
use crate::estate::{Chat, DEFAULT_MAX_TOKENS};
use crate::plan::{Plan, TargetRef, Via};
use crate::source::{Fields, Node, Problem};
use crate::{Json, limits};
use serde_json::{Map, Value, json};
use std::sync::Arc;

const DEFAULT_MODEL: &str = "gpt-4o";
/// Only the step itself says these, so that no computed setting adds a tool or changes the form of the reply.
const NOT_SETTINGS: [&str; 8] =
    ["model", "messages", "tools", "tool_choice", "functions", "function_call", "stream", "stream_options"];

/// These steer Julep's sessions, and a strict server would refuse them.
const SESSION_SETTINGS: [&str; 4] = ["recall", "save", "remember", "agent"];

#[derive(Debug)]
pub struct Prompt {
    pub messages: Template,
    pub settings: Template,
    /// `TargetRef::any_model` if only running it tells which.
    pub model: TargetRef,
    /// Those that the model is offered.
    pub tools: Vec<Arc<Tool>>,
    tool_choice: Option<Value>,
    pub unwrap: bool,
    pub auto_run_tools: bool,
    pub max_turns: u64,
}

/// A function as the model sees it.
pub struct Offer<'a> {
    pub name: String,
    pub tool: &'a Tool,
    /// Which of its tools, where `tool` is a whole MCP server.
    pub inner: Option<&'a str>,
    description: Option<&'a str>,
    pub(crate) parameters: Option<&'a Value>,
}

impl Compiler {
    pub(super) fn prompt(&mut self, own: &Node, fields: &Fields) -> Option<Prompt> {
        if !own.value.is_string() {
            own.each(|message| {
                message.open_fields()?.require("role")?.choice(&[
                    "user",
                    "assistant",
                    "system",
                    "tool",
                    "developer",
                ])
            })?;
        }
        let flag = |key| fields.get(key).and_then(|node| node.flag()).unwrap_or(false);
        let (auto_run_tools, tool_choice) =
            (flag("auto_run_tools"), fields.get("tool_choice").map(|node| node.value.clone()));
        let tools = match fields.get("tools").filter(|node| node.value != "all") {
            Some(list) => list.each(|entry| self.offered(entry))?,
            None if auto_run_tools || tool_choice.is_some() => {
                self.tools.keys().cloned().collect::<Vec<_>>().iter().map(|name| self.tool(name)).collect()
            }
            None => Vec::new(),
        };
        if let Some(choice) = fields
            .get("tool_choice")
            .filter(|choice| tools.is_empty() && choice.value != "auto" && choice.value != "none")
        {
            choice.warn(
                Problem::BadValue,
                "there is no tool to choose, unless the agent lends one",
                "list some under `tools`",
            );
        }
        let settings = fields.get("settings").map_or(Template::Map(Vec::new()), |node| self.settings(&node));
        let named = match &settings {
            Template::Map(entries) => match entries.iter().find(|(key, _)| key.text() == "\"model\"") {
                Some((_, Template::Expr(name))) => name.plain_text(),
                Some((_, Template::Broken(_))) => None,
                _ => Some(default_model(&self.prompting)),
            },
            _ => None,
        };
        Some(Prompt {
            model: named.map_or_else(TargetRef::any_model, |name| TargetRef::Model(name.into())),
            messages: self.template(own, false),
            max_turns: fields
                .get("max_turns")
                .and_then(|node| node.integer(1..=limits::TURNS))
                .unwrap_or(limits::DEFAULT_TURNS),
            unwrap: flag("unwrap"),
            settings,
            tools,
            tool_choice,
            auto_run_tools,
        })
    }

    /// A schema's braces are not an f-string's, so a `response_format` is taken as it is written.
    fn settings(&mut self, node: &Node) -> Template {
        let Some(entries) = Some(node).filter(|node| node.value.is_object()).and_then(Node::entries) else {
            return self.template(node, false);
        };
        let entry = |(key, value): (&str, Node)| match key {
            "response_format" if value.value.is_object() => {
                (Json::of(key), Template::Literal(Json::of(value.value)))
            }
            _ => (Json::of(key), self.template(&value, false)),
        };
        Template::Map(entries.into_iter().map(entry).collect())
    }

    fn offered(&mut self, entry: &Node) -> Option<Arc<Tool>> {
        if entry.value.is_string() {
            return Some(self.tool(entry.name(limits::NAME_CHARS)?));
        }
        let Some(reference) = entry.open_fields()?.get("ref") else {
            let (name, definition) = Definition::read(entry)?;
            return Some(self.bind(&name, &definition));
        };
        match reference.open_fields()?.get("name") {
            Some(name) => Some(self.tool(name.name(limits::NAME_CHARS)?)),
            None => reference.refuse("a plan knows its tools by name", "write `ref: {name: NAME}`"),
        }
    }
}

fn default_model(settings: &Map<String, Value>) -> &str {
    settings.get("model").and_then(Value::as_str).unwrap_or(DEFAULT_MODEL)
}

impl Program {
    /// Lays a prompt's evaluated settings over the agent's, and names their model.
    pub fn settle(&self, given: &Json) -> Result<(TargetRef, Map<String, Value>), String> {
        let given: Option<Map<String, Value>> = given.parse().map_err(|_| "`settings` must be a map")?;
        let mut settings = self.prompting.clone();
        settings.extend(given.into_iter().flatten().filter(|(_, value)| !value.is_null()));
        Ok((TargetRef::Model(default_model(&settings).into()), settings))
    }
}

impl Prompt {
    pub fn runs_tools(&self) -> bool {
        self.auto_run_tools && !self.tools.is_empty()
    }

    pub fn offers<'a>(&'a self, plan: &'a Plan) -> Vec<Offer<'a>> {
        let mut offers: Vec<Offer> = Vec::new();
        for tool in &self.tools {
            let target = tool.target.as_ref().and_then(|target| plan.target(target));
            let action = target.and_then(|target| target.action.as_deref());
            let own = Offer {
                name: tool.name.clone(),
                tool,
                inner: None,
                description: tool
                    .description
                    .as_deref()
                    .or(action.and_then(|action| action.description.as_deref())),
                parameters: tool
                    .parameters
                    .as_ref()
                    .or(action
                        .filter(|action| !action.is_api())
                        .and_then(|action| action.input_schema.as_ref()))
                    .map(|schema| schema.source()),
            };
            let Some(pinned) = target.and_then(|target| target.mcp_tools()) else {
                offers.push(own);
                continue;
            };
            let is_whole = target.is_some_and(|target| target.via == Via::Direct)
                && action.and_then(|action| action.mcp()).is_some_and(|mcp| mcp.tool.is_none());
            offers.extend(pinned.iter().map(|(name, pinned)| Offer {
                name: if is_whole { format!("{}_{name}", tool.name) } else { tool.name.clone() },
                inner: is_whole.then_some(name),
                description: pinned.description.as_deref().or(own.description),
                parameters: Some(pinned.input_schema.source()),
                tool,
            }));
        }
        // Providers take only these characters, at most 64 of them, and no name twice.
        let mut taken = std::collections::BTreeSet::new();
        for (position, offer) in offers.iter_mut().enumerate() {
            let name = offer.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            offer.name = if name.len() <= 64 && taken.insert(name.clone()) {
                name
            } else {
                format!("{name:.56}_{position}")
            };
        }
        offers
    }

    /// The first request, and whether the limit on its answer's length is ours.
    pub fn request(
        &self,
        plan: &Plan,
        chat: &Chat,
        settings: Map<String, Value>,
        messages: &Json,
    ) -> Result<(Map<String, Value>, bool), String> {
        let mut request = Map::from_iter([("model".into(), chat.model.as_str().into())]);
        let given = chat.settings.clone().into_iter().chain(settings);
        request.extend(given.filter(|(key, value)| {
            !value.is_null() && !NOT_SETTINGS.iter().chain(&SESSION_SETTINGS).any(|other| other == key)
        }));
        let is_capped = chat.output_price > 0 && Chat::answer_limit(&request).is_none();
        if is_capped {
            request.insert("max_tokens".into(), DEFAULT_MAX_TOKENS.into());
        }
        let functions: Vec<Value> = self.offers(plan).into_iter().map(|offer| {
            let parameters = offer.parameters.cloned().unwrap_or(json!({"type": "object", "properties": {}}));
            json!({"type": "function", "function": {"name": offer.name, "description": offer.description.unwrap_or_default(), "parameters": parameters}})
        }).collect();
        if !functions.is_empty() {
            request.insert("tools".into(), functions.into());
            request.extend(self.tool_choice.iter().map(|choice| ("tool_choice".into(), tool_choice(choice))));
        }
        let messages = match messages.parse().map_err(|error| error.message)? {
            Value::Array(messages) => messages,
            text => vec![json!({"role": "user", "content": text})],
        };
        request.insert("messages".into(), messages.into_iter().map(message).collect::<Result<_, _>>()?);
        Ok((request, is_capped))
    }
}

/// Julep may leave out the `type` of a named choice.
fn tool_choice(choice: &Value) -> Value {
    choice.get("function").map_or(
        choice.clone(),
        |function| json!({"type": "function", "function": {"name": function["name"]}}),
    )
}

fn message(given: Value) -> Result<Value, String> {
    let Value::Object(mut message) = given else {
        return Err("each message must be a map with a `role`".into());
    };
    message.retain(|key, value| {
        !value.is_null() && ["role", "content", "name", "tool_call_id", "tool_calls"].contains(&key.as_str())
    });
    match message.get_mut("content") {
        Some(Value::Array(parts))
            if parts.iter().all(|part| part.is_string() || part["type"].is_string()) =>
        {
            *parts = std::mem::take(parts).into_iter().flat_map(content_parts).collect();
        }
        Some(Value::String(_)) | None => {}
        Some(other) => *other = other.to_string().into(),
    }
    Ok(message.into())
}

fn content_parts(mut part: Value) -> Vec<Value> {
    if part.is_string() {
        return vec![json!({"type": "text", "text": part})];
    }
    match (part["type"].as_str(), &part["content"]) {
        (Some("tool_result"), Value::Array(inner)) => {
            return inner.iter().cloned().flat_map(content_parts).collect();
        }
        (Some("image_url"), _) if part["image_url"].is_string() => {
            part["image_url"] = json!({"url": part["image_url"]})
        }
        (Some("text"), _) if !part["text"].is_string() => part["text"] = part["text"].to_string().into(),
        _ => {}
    }
    vec![part]
}
