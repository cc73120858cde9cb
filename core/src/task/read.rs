//! Reads a task. What Julep accepts is accepted, and what it would ignore or fail on later is a warning.

use super::{Block, Compiled, Program, Step, TaskDraft, Template, agent::Agent, tools::Definition};
use crate::schema::Schema;
use crate::source::{Document, Node, Problem, closest};
use crate::{Error, Json, Result, limits};
use countersign_expr::Expr;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Any other key is a subworkflow. The last four come back from the API, and may be sent to it again.
const FIELDS: &[&str] = &[
    "name",
    "description",
    "canonical_name",
    "metadata",
    "input_schema",
    "tools",
    "inherit_tools",
    "id",
    "agent_id",
    "created_at",
    "updated_at",
];

/// What expressions may name, besides what is built in.
const NAMES: &[&str] = &[
    "_",
    "steps",
    "inputs",
    "outputs",
    "state",
    "secrets",
    "agent",
    "task",
    "execution",
    "arguments",
    "developer_id",
    "agent_tools",
    "cursor",
    "current_input",
    "is_main",
    "user",
    "session",
];

#[derive(Default)]
pub(super) struct Compiler {
    pub workflows: BTreeMap<String, Block>,
    pub blocks: Vec<Vec<Step>>,
    pub tools: BTreeMap<String, Definition>,
    /// The labels of the workflow being read.
    pub labels: BTreeSet<String>,
    /// Whether a tool's arguments are being read, which alone may hold a secret.
    pub is_in_arguments: bool,
    pub prompting: Map<String, Value>,
    names: BTreeSet<String>,
}

impl TaskDraft {
    pub fn read(document: &Document) -> Result<Self> {
        Self::read_under(document, None)
    }

    /// The agent lends its tools if the task inherits them, and its record if the task reads it.
    pub fn read_under(document: &Document, agent: Option<&Agent>) -> Result<Self> {
        let (draft, warnings) = document.read_with_warnings(|root| draft(root, agent))?;
        Ok(Self { warnings, ..draft })
    }
}

fn draft(root: &Node, agent: Option<&Agent>) -> Option<TaskDraft> {
    let fields = root.open_fields()?;
    let name = fields.require("name").and_then(|node| node.name(limits::TASK_NAME_CHARS));
    let description =
        fields.get("description").and_then(|node| node.text(limits::DOCUMENT_BYTES)).unwrap_or_default();
    let canonical_name =
        fields.get("canonical_name").and_then(|node| match node.name(limits::TASK_NAME_CHARS)? {
            name if name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
            {
                Some(name)
            }
            name => node.refuse(
                format!("`{name}` is not a canonical name"),
                "use letters, digits and `_`, beginning with a letter",
            ),
        });
    let metadata = fields
        .get("metadata")
        .filter(|node| node.entries().is_some())
        .map_or(json!({}), |node| node.value.clone());
    let input_schema = fields.get("input_schema").and_then(|node| Schema::read(&node));
    let inherits = fields.get("inherit_tools").and_then(|node| node.flag()).unwrap_or(false);

    let mut compiler =
        Compiler { prompting: agent.map(Agent::prompting).unwrap_or_default(), ..Compiler::default() };
    let own_tools = fields.get("tools").map_or(json!([]), |node| node.value.clone());
    let inherited = agent.filter(|_| inherits).into_iter().flat_map(|agent| &agent.tools);
    compiler.tools.extend(inherited.filter_map(Definition::of_agent));
    compiler
        .tools
        .extend(fields.get("tools").and_then(|list| list.each(Definition::read)).unwrap_or_default());
    fields.require("main")?;
    let workflows: Vec<_> = root
        .entries()?
        .into_iter()
        .filter(|(key, node)| !FIELDS.contains(key) && !node.value.is_null())
        .collect();
    let written = compiler.read_workflows(workflows)?;

    let name = name?;

    let mut document = json!({
        "name": name,
        "canonical_name": canonical_name,
        "description": description,
        "metadata": metadata,
        "input_schema": input_schema,
        "tools": own_tools,
        "inherit_tools": inherits,
    });
    let uses = |name| compiler.names.contains(name);
    // These records go into the plan, so they hold the tools without their `setup`.
    let task = uses("task").then(|| {
        let mut record = document.clone();
        record["tools"] = compiler.tools.values().map(|tool| tool.written.clone()).collect();
        Json::of(&record)
    });
    let agent = agent
        .filter(|_| uses("agent") || uses("agent_tools"))
        .map(|agent| Json::of(&agent.view_with_tools()));
    let document = document.as_object_mut()?;
    document.extend(written.clone());
    let program = Program(compiler.finish(input_schema, written, task, agent).into());
    Some(TaskDraft { name: name.into(), document: std::mem::take(document), program, warnings: Vec::new() })
}

impl TryFrom<Json> for Program {
    type Error = Error;

    fn try_from(canonical: Json) -> Result<Self> {
        Document::stored(canonical.parse()?).read(|root| {
            let (fields, mut compiler) = (root.open_fields()?, Compiler::default());
            compiler
                .tools
                .extend(fields.get("tools").and_then(|list| list.each(Definition::read)).unwrap_or_default());
            compiler.prompting =
                fields.get("prompting").and_then(|node| node.value.as_object().cloned()).unwrap_or_default();
            let written = compiler.read_workflows(fields.require("workflows")?.entries()?)?;
            let record = |key| fields.get(key).map(|node| Json::of(node.value));
            let compiled = compiler.finish(
                fields.get("input_schema").and_then(|node| Schema::read(&node)),
                written,
                record("task"),
                record("agent"),
            );
            // Approvals name the hash of the text as it was stored, whichever release reads it.
            Some(Program(Compiled { canonical: canonical.clone(), ..compiled }.into()))
        })
    }
}

impl Compiler {
    /// Returns each workflow in its canonical form.
    fn read_workflows(&mut self, mut workflows: Vec<(&str, Node)>) -> Option<Map<String, Value>> {
        workflows.sort_by_key(|(name, _)| *name);
        for (name, _) in &workflows {
            self.workflows.insert((*name).into(), self.blocks.len());
            self.blocks.push(Vec::new());
        }
        let read = |(name, list): (&str, Node)| {
            if !list.value.is_array() && name != "main" {
                let meant = closest(name, FIELDS.iter().copied());
                let hint = meant
                    .map_or("any other key is a subworkflow, and must be a list of steps".into(), |meant| {
                        format!("did you mean `{meant}`?")
                    });
                return list.report(Problem::UnknownKey, format!("unknown key `{name}`"), hint);
            }
            let items = list.items()?;
            if !(1..=limits::TASK_STEPS).contains(&items.len()) {
                let message =
                    format!("`{name}` has {} steps; it needs 1 to {}", items.len(), limits::TASK_STEPS);
                return list.report(Problem::OverLimit, message, "repeat work with `foreach`");
            }
            self.labels =
                items.iter().filter_map(|step| step.value.get("label")?.as_str()).map(Into::into).collect();
            let steps: Vec<_> =
                items.iter().map(|step| self.step(step, super::steps::Place::top(name == "main"))).collect();
            let (steps, written): (Vec<Step>, Vec<Value>) = steps.into_iter().collect::<Option<_>>()?;
            self.blocks[self.workflows[name]] = steps;
            Some((name.to_owned(), Value::Array(written)))
        };
        workflows.into_iter().map(read).collect::<Vec<_>>().into_iter().collect()
    }

    fn finish(
        self,
        input_schema: Option<Schema>,
        workflows: Map<String, Value>,
        task: Option<Json>,
        agent: Option<Json>,
    ) -> Compiled {
        let tools: Vec<&Value> = self.tools.values().map(|tool| &tool.written).collect();
        let mut canonical = json!({"workflows": workflows, "tools": tools, "input_schema": input_schema, "task": task, "agent": agent});
        let Self { workflows, blocks, names, prompting, .. } = self;
        if blocks.iter().flatten().any(|step| matches!(step.kind, super::StepKind::Prompt(_))) {
            canonical["prompting"] = prompting.clone().into();
        }
        let canonical = Json::of(&canonical);
        Compiled { input_schema, workflows, blocks, names, task, agent, prompting, canonical }
    }

    /// With `is_checked`, a fault in the value's own strings refuses the task, as it does in Julep.
    pub fn template(&mut self, node: &Node, is_checked: bool) -> Template {
        match node.value {
            Value::String(text) => self.expression(node, Expr::parse(text), NAMES, is_checked),
            Value::Array(_) => {
                Template::List(node.items().iter().flatten().map(|item| self.template(item, false)).collect())
            }
            Value::Object(_) => {
                let entry = |(key, value): (&str, Node)| {
                    (Json::of(key), self.template(&value, is_checked && value.value.is_string()))
                };
                Template::Map(node.entries().into_iter().flatten().map(entry).collect())
            }
            literal => Template::Literal(Json::of(literal)),
        }
    }

    pub fn expression(
        &mut self,
        node: &Node,
        parsed: Result<Expr, countersign_expr::Error>,
        known: &[&'static str],
        is_checked: bool,
    ) -> Template {
        let text = node.value.as_str().unwrap_or_default();
        // Julep checks only what is marked as an expression.
        let complain = |message: String, hint: String| match is_checked && text.trim_start().starts_with("$ ")
        {
            true => drop(node.report::<()>(Problem::BadExpression, message, hint)),
            false => node.warn(Problem::BadExpression, message, hint),
        };
        let expr = match parsed {
            Ok(expr) => expr,
            Err(error) => {
                let at = error
                    .span
                    .as_ref()
                    .and_then(|span| text.get(span.start..))
                    .filter(|rest| !rest.is_empty())
                    .map(|rest| format!(", at `{:.30}`", rest));
                complain(
                    format!("{error}{}", at.unwrap_or_default()),
                    if text.trim_start().starts_with("$ ") {
                        "what follows `$` is a Python expression"
                    } else {
                        "this is the body of a Python f-string; write `{'{'}` for a brace"
                    }
                    .into(),
                );
                return Template::Broken(error.to_string());
            }
        };
        for name in expr.free_names() {
            if !known.contains(&name.as_str()) {
                let hint = closest(&name, known.iter().copied()).filter(|_| name.len() > 3);
                let hint = hint.map_or(format!("a field of the input is `_.{name}`"), |meant| {
                    format!("did you mean `{meant}`?")
                });
                complain(format!("the name `{name}` is not defined"), hint);
            }
            if name == "secrets" && !self.is_in_arguments {
                node.warn(
                    Problem::BadExpression,
                    "a secret cannot be used here, and the step fails when it is reached",
                    "write `secrets.NAME` in the `arguments` of the tool that needs it",
                );
            }
            self.names.insert(name);
        }
        let quoted = text
            .split("steps[")
            .skip(1)
            .filter_map(|rest| rest.strip_prefix(['\'', '"'])?.split(['\'', '"']).next());
        for label in quoted.filter(|label| !self.labels.contains(*label)) {
            let meant = closest(label, self.labels.iter().map(String::as_str));
            let hint = meant
                .map_or("only the top-level steps of the same workflow are visible".into(), |meant| {
                    format!("did you mean `{meant}`?")
                });
            node.warn(
                Problem::UnknownStep,
                format!("no step of this workflow has the label `{label}`"),
                hint,
            );
        }
        Template::Expr(expr)
    }
}
