//! Tasks in Julep's v1 format: a `main` list of `tool` steps and `foreach` loops over one.

use crate::ledger::{Index, Kind, Record};
use crate::schema::Schema;
use crate::source::{Document, Node, Problem};
use crate::{Actor, Json, Result, Timestamp, limits};
use countersign_expr::Expr;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What decides how a task behaves, and so what its hash covers.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub input_schema: Option<Schema>,
    pub main: Vec<TaskStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum TaskStep {
    Tool(Tool),
    Foreach { foreach: Foreach },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    /// The name of an action of the estate.
    pub tool: String,
    pub arguments: Template,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Foreach {
    pub r#in: Template,
    pub r#do: Tool,
}

/// What a task's step is called in plans and runs, and the step before it.
pub(crate) fn place_of(position: usize) -> (String, Vec<String>) {
    let name = |position| format!("main.{position}");
    (name(position), position.checked_sub(1).map(name).into_iter().collect())
}

impl Tool {
    pub fn target(&self) -> crate::plan::TargetRef {
        crate::plan::TargetRef::Action(self.tool.clone())
    }
}

impl TaskStep {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tool(_) => "tool",
            Self::Foreach { .. } => "foreach",
        }
    }

    pub fn tool(&self) -> &Tool {
        match self {
            Self::Tool(tool) | Self::Foreach { foreach: Foreach { r#do: tool, .. } } => tool,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskDraft {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(flatten)]
    pub program: Program,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: String,
    #[serde(flatten)]
    pub draft: TaskDraft,
    pub owner_actor: Actor,
    pub created_at: Timestamp,
}

impl Record for Task {
    const KIND: Kind = Kind::Task;
    const INDEX: Option<Index> = Some(Index::Tasks);
}

/// A value whose strings are expressions, parsed once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
#[schemars(with = "Value")]
pub struct Template {
    source: Value,
    parsed: Part,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Literal(Value),
    Expr(Expr),
    List(Vec<Part>),
    Map(Vec<(String, Part)>),
}

impl Part {
    fn parse(source: &Value) -> Result<Self, String> {
        Ok(match source {
            Value::String(text) => Self::Expr(Expr::parse(text)?),
            Value::Array(items) => Self::List(items.iter().map(Self::parse).collect::<Result<_, _>>()?),
            Value::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), Self::parse(value)?)));
                Self::Map(entries.collect::<Result<_, String>>()?)
            }
            _ => Self::Literal(source.clone()),
        })
    }

    /// `room` is the bytes that expressions may still yield, so that many copies of a large value fail early.
    fn eval(&self, input: &Value, room: &mut usize) -> Result<Value, String> {
        Ok(match self {
            Self::Literal(value) => value.clone(),
            Self::Expr(expr) => {
                let value = expr.eval(input)?;
                let too_large =
                    || format!("the value is larger than the limit of {} bytes", limits::VALUE_BYTES);
                *room = room.checked_sub(Json::of(&value).text().len()).ok_or_else(too_large)?;
                value
            }
            Self::List(items) => items.iter().map(|item| item.eval(input, room)).collect::<Result<_, _>>()?,
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, part)| Ok((key.clone(), part.eval(input, room)?)));
                entries.collect::<Result<_, String>>()?
            }
        })
    }
}

impl TryFrom<Value> for Template {
    type Error = String;

    fn try_from(source: Value) -> Result<Self, String> {
        Ok(Self { parsed: Part::parse(&source)?, source })
    }
}

impl From<Template> for Value {
    fn from(template: Template) -> Self {
        template.source
    }
}

impl Template {
    pub fn eval(&self, input: &Json) -> Result<Json, String> {
        if matches!(&self.parsed, Part::Expr(expr) if expr.is_identity()) {
            return Ok(input.clone());
        }
        let input = input.parse().map_err(|error| error.message)?;
        Ok(Json::of(&self.parsed.eval(&input, &mut { limits::VALUE_BYTES })?))
    }

    fn read(node: &Node) -> Option<Self> {
        fn report_each(node: &Node) {
            match node.value {
                Value::String(text) => {
                    if let Err(cause) = Expr::parse(text) {
                        node.refuse::<()>(cause, "write `$ _`, `$ _.field` or plain text");
                    }
                }
                Value::Array(_) => node.items().iter().flatten().for_each(report_each),
                Value::Object(_) => node.entries().iter().flatten().for_each(|(_, node)| report_each(node)),
                _ => {}
            }
        }
        report_each(node);
        node.value.clone().try_into().ok()
    }
}

impl TaskDraft {
    pub fn is_task(document: &Document) -> bool {
        document.value.get("main").is_some()
    }

    pub fn read(document: &Document) -> Result<Self> {
        document.read(|root| {
            let fields = root.fields(&["name", "description", "input_schema", "main"])?;
            let name = fields.require("name").and_then(|node| node.name(limits::TASK_NAME_CHARS));
            let description = fields.get("description").and_then(|node| node.text(limits::DESCRIPTION_CHARS));
            let input_schema = fields.get("input_schema").and_then(|node| Schema::read(&node));
            let list = fields.require("main")?;
            let main = list.each(step)?;
            if !(1..=limits::TASK_STEPS).contains(&main.len()) {
                let message =
                    format!("`main` has {} steps; it needs 1 to {}", main.len(), limits::TASK_STEPS);
                return list.report(Problem::OverLimit, message, "repeat work with `foreach`");
            }
            let description = description.unwrap_or_default().into();
            Some(Self { name: name?.into(), description, program: Program { input_schema, main } })
        })
    }
}

fn step(node: &Node) -> Option<TaskStep> {
    if node.value.get("foreach").is_none() {
        return tool(node).map(TaskStep::Tool);
    }
    let fields = node.fields(&["foreach"])?.require("foreach")?.fields(&["in", "do"])?;
    let items = fields.require("in").and_then(|node| Template::read(&node));
    let body = fields.require("do").and_then(|node| tool(&node));
    Some(TaskStep::Foreach { foreach: Foreach { r#in: items?, r#do: body? } })
}

fn tool(node: &Node) -> Option<Tool> {
    if node.value.is_object() && node.value.get("tool").is_none() {
        return node.refuse(
            "this kind of step is not supported",
            "use `tool`, or a `foreach` whose `do` is a `tool`",
        );
    }
    let fields = node.fields(&["tool", "arguments"])?;
    let name = fields.require("tool").and_then(|node| node.name(limits::NAME_CHARS));
    let arguments = match fields.get("arguments") {
        Some(node) if node.value != "_" => Template::read(&node),
        _ => Value::from("$ _").try_into().ok(),
    };
    Some(Tool { tool: name?.into(), arguments: arguments? })
}
