//! Tasks in Julep's v1 format, and the agents that they belong to.

pub mod agent;
mod prompt;
mod read;
mod steps;
mod template;
mod tools;

pub use prompt::{Offer, Prompt};
pub use template::Template;
pub use tools::Tool;

use crate::ledger::{Index, Kind, Record};
use crate::plan::TargetRef;
use crate::schema::Schema;
use crate::source::Document;
use crate::{Actor, Json, Millis, Result, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The position of a list of steps in a program: a named workflow, or the one step of a branch.
pub type Block = usize;

/// A task, compiled. It is stored and hashed as its canonical document, in which spelling has no part.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(with = "Value")]
pub struct Program(Arc<Compiled>);

#[derive(Debug)]
pub struct Compiled {
    pub input_schema: Option<Schema>,
    pub workflows: BTreeMap<String, Block>,
    pub blocks: Vec<Vec<Step>>,
    /// The names that its expressions use.
    pub names: BTreeSet<String>,
    /// The records that expressions may read, present only if one does.
    pub task: Option<Json>,
    pub agent: Option<Json>,
    /// The agent's model and settings, which a prompt's own are laid over.
    prompting: Map<String, Value>,
    canonical: Json,
}

#[derive(Debug)]
pub struct Step {
    pub label: Option<String>,
    pub kind: StepKind,
    /// What Julep calls its kind.
    pub kind_name: &'static str,
    /// What a person who approves it reads.
    pub summary: String,
}

#[derive(Debug)]
pub enum StepKind {
    Evaluate(Template),
    Set(Template),
    Get(String),
    Log(Template),
    Return(Template),
    Error(String),
    Sleep(Millis),
    Workflow {
        name: String,
        arguments: Template,
    },
    Wait {
        info: Template,
        timeout: Millis,
    },
    Call {
        tool: Arc<Tool>,
        arguments: Template,
    },
    Prompt(Box<Prompt>),
    /// `if` and `switch`. A case without a condition always matches.
    Choose(Vec<Case>),
    Loop(Loop),
}

#[derive(Debug)]
pub struct Case {
    pub condition: Option<Template>,
    pub body: Block,
    /// What its branch is called in transitions.
    pub name: &'static str,
}

#[derive(Debug)]
pub struct Loop {
    /// `foreach`, `mapreduce` or `parallel`.
    pub name: &'static str,
    /// `parallel` has none: each of its bodies gets `_`.
    pub items: Option<Template>,
    pub bodies: Vec<Block>,
    /// Items at once. A batch ends before the next starts.
    pub width: usize,
    /// Without one, results are appended to `initial`.
    pub reduce: Option<Template>,
    pub initial: Json,
    /// Whether an item that fails gives its error as its result, instead of failing the run.
    pub carries_on: bool,
}

impl std::ops::Deref for Program {
    type Target = Compiled;

    fn deref(&self) -> &Compiled {
        &self.0
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.canonical == other.canonical
    }
}

impl Serialize for Program {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.canonical.serialize(out)
    }
}

impl Program {
    pub fn main(&self) -> &[Step] {
        &self.blocks[self.workflows["main"]]
    }

    /// A step and every step that it can lead to.
    pub fn within<'a>(&'a self, step: &'a Step) -> Vec<&'a Step> {
        let (mut found, mut seen, mut next) = (vec![step], BTreeSet::new(), 0);
        while let Some(step) = found.get(next) {
            let blocks = match &step.kind {
                StepKind::Workflow { name, .. } => self.workflows.get(name).copied().into_iter().collect(),
                _ => step.branches(),
            };
            found.extend(
                blocks.into_iter().filter(|block| seen.insert(*block)).flat_map(|block| &self.blocks[block]),
            );
            next += 1;
        }
        found
    }

    pub fn targets(&self) -> BTreeSet<TargetRef> {
        self.blocks.iter().flatten().flat_map(Step::targets).cloned().collect()
    }

    /// Each step of each workflow, and the rest of the task, by name: for telling how two programs differ.
    pub(crate) fn outline(&self) -> Map<String, Value> {
        let mut outline: Map<String, Value> = self.canonical.parse().unwrap_or_default();
        let workflows: BTreeMap<String, Vec<Value>> = outline
            .shift_remove("workflows")
            .and_then(|it| serde_json::from_value(it).ok())
            .unwrap_or_default();
        for (name, steps) in workflows {
            outline.extend(
                steps
                    .into_iter()
                    .enumerate()
                    .map(|(position, step)| (format!("step {name}.{position}"), step)),
            );
        }
        outline
    }
}

impl Step {
    /// The name of its class in Julep.
    pub fn class(&self) -> String {
        let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
        let suffix = if ["error", "if_else"].contains(&self.kind_name) { "WorkflowStep" } else { "Step" };
        self.kind_name.split('_').map(capital).collect::<String>() + suffix
    }

    pub fn targets(&self) -> impl Iterator<Item = &TargetRef> {
        let (model, tools) = match &self.kind {
            StepKind::Call { tool, .. } => (None, std::slice::from_ref(tool)),
            StepKind::Prompt(prompt) => {
                (Some(&prompt.model), if prompt.auto_run_tools { &prompt.tools[..] } else { &[] })
            }
            _ => (None, &[][..]),
        };
        model.into_iter().chain(tools.iter().flat_map(|tool| &tool.target))
    }

    pub fn branches(&self) -> Vec<Block> {
        match &self.kind {
            StepKind::Choose(cases) => cases.iter().map(|case| case.body).collect(),
            StepKind::Loop(repeat) => repeat.bodies.clone(),
            _ => Vec::new(),
        }
    }
}

/// What a workflow's step is called in plans and runs, and the step before it.
pub(crate) fn place_of(workflow: &str, position: usize) -> (String, Vec<String>) {
    let name = |position| format!("{workflow}.{position}");
    (name(position), position.checked_sub(1).map(name).into_iter().collect())
}

/// A task as its author wrote it, with defaults filled in.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "Map<String, Value>")]
pub struct TaskDraft {
    pub name: String,
    pub document: Map<String, Value>,
    pub program: Program,
    /// What looks wrong, though Julep would accept it.
    pub warnings: Vec<crate::source::Diagnostic>,
}

impl TaskDraft {
    pub fn canonical_name(&self) -> Option<&str> {
        self.document["canonical_name"].as_str()
    }

    /// The document as it is stored under an id, from which a missing canonical name is made.
    pub fn document_of(&self, id: &str) -> Map<String, Value> {
        let mut document = self.document.clone();
        if self.canonical_name().is_none() {
            document["canonical_name"] = format!("task_{}", id.replace('-', "")).into();
        }
        document
    }

    pub fn is_task(document: &Document) -> bool {
        let mut keys = document.value.as_object().into_iter().flat_map(|map| map.keys());
        document.value.get("main").is_some()
            || document.value.get("steps").is_none()
                && keys.any(|key| crate::source::closest(key, ["main"]).is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub agent_id: Option<String>,
    pub name: String,
    pub document: Json,
    /// As it runs under no agent.
    pub program: Program,
    pub owner_actor: Actor,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Task {
    /// The document with the record's own fields, as the API returns it.
    pub fn view(&self) -> Result<Value> {
        let mut view: Value = self.document.parse()?;
        let own =
            serde_json::json!({"id": self.id, "created_at": self.created_at, "updated_at": self.updated_at});
        view.as_object_mut()
            .into_iter()
            .for_each(|view| view.extend(own.as_object().cloned().unwrap_or_default()));
        Ok(view)
    }
}

impl Record for Task {
    const KIND: Kind = Kind::Task;

    fn index(&self) -> Option<Index> {
        Some(Index::TasksOf(self.agent_id.clone().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests;
