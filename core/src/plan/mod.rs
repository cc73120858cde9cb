//! A plan: a definition, the targets that it reaches and its input, under one hash.
//!
//! Two plans that can behave differently never share a hash, and spelling never changes one.

mod cost;
mod diff;
mod preview;
mod target;

pub use cost::WorstCase;
pub use preview::{Preview, PreviewStep};
pub use target::{Files, Obstacle, RetryRule, Target, TargetRef, Via};

use crate::catalog::Catalog;
use crate::estate::Listings;
use crate::graph::{self, Step, StepKind};
use crate::spend::Ceiling;
use crate::task::Program;
use crate::{Error, Hash, Hasher, Json, Result, RunId, Tenant};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RunSubjectKind")]
pub enum SubjectKind {
    Workflow,
    Task,
    /// A direct fire.
    Schedule,
    /// A route's test.
    Route,
    /// The delivery of an event.
    Event,
}

impl SubjectKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Workflow => "workflow",
            Self::Task => "task",
            Self::Schedule => "schedule",
            Self::Route => "route",
            Self::Event => "event",
        }
    }

    /// The rest can reach only actions marked `notifies`.
    pub fn needs_approval(self) -> bool {
        matches!(self, Self::Workflow | Self::Task | Self::Schedule)
    }
}

/// What a plan is the plan of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub kind: SubjectKind,
    pub id: String,
    pub name: String,
}

impl Subject {
    pub fn new(kind: SubjectKind, id: &str, name: &str) -> Self {
        Self { kind, id: id.into(), name: name.into() }
    }

    pub fn pair(&self) -> (&'static str, &str) {
        (self.kind.name(), &self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// In canonical order.
    Graph(Vec<Step>),
    Task(Program),
}

impl Body {
    pub fn graph(steps: &[Step]) -> Self {
        Self::Graph(graph::order(steps))
    }

    pub fn task_ids(&self) -> impl Iterator<Item = &String> {
        let steps = if let Self::Graph(steps) = self { &steps[..] } else { &[] };
        steps.iter().filter_map(|step| {
            if let StepKind::Task { task_id, .. } = &step.kind { Some(task_id) } else { None }
        })
    }

    pub fn targets(&self, tasks: &Embedded, catalog: &Catalog) -> BTreeSet<TargetRef> {
        let mut targets: BTreeSet<TargetRef> = match self {
            Self::Graph(steps) => {
                let embedded = tasks.values().flat_map(|(_, program)| program.targets());
                steps.iter().filter_map(|step| step.kind.target()).chain(embedded).collect()
            }
            Self::Task(program) => program.targets(),
        };
        if !catalog.models.is_empty() && targets.remove(&TargetRef::any_model()) {
            targets.extend(catalog.models.keys().cloned().map(TargetRef::Model));
        }
        targets
    }
}

/// The tasks that a graph's steps run, by id, each with its name. One that does not exist is left out.
pub type Embedded = BTreeMap<String, (String, Program)>;

/// What a retry takes over from the run that failed.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retry {
    pub of: RunId,
    /// The first run of the line, from which idempotency keys come.
    pub root: RunId,
    /// A graph's steps that are not run again.
    pub kept: BTreeSet<String>,
    /// How the plan differs from that run's.
    pub changes: Option<String>,
    /// A task's results that are used again, where it comes to the same call.
    pub reusable: Option<Reusable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reusable {
    pub count: usize,
    /// The first few, each as its step, its target and the start of its result.
    pub first: Vec<String>,
    /// Whether some result comes from another revision, and so may be wanted at another place.
    pub is_revised: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub subject: Subject,
    pub body: Body,
    /// Null where the schedule or route does not exist.
    pub targets: BTreeMap<TargetRef, Option<Target>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tasks: Embedded,
    pub input: Json,
    #[serde(default, skip_serializing_if = "Ceiling::is_open")]
    pub budget: Ceiling,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    pub definition_hash: Hash,
    pub plan_hash: Hash,
}

/// The plan of nothing.
impl Default for Plan {
    fn default() -> Self {
        let subject = Subject::new(SubjectKind::Workflow, "", "");
        Self::new(&Tenant::default(), subject, Body::Graph(Vec::new()), &Catalog::default(), &Files::new())
    }
}

impl Plan {
    /// A plan with the input `{}`.
    pub fn new(tenant: &Tenant, subject: Subject, body: Body, catalog: &Catalog, files: &Files) -> Self {
        Self::embedding(tenant, subject, body, Embedded::new(), catalog, files, &Listings::new())
    }

    pub fn embedding(
        tenant: &Tenant,
        subject: Subject,
        body: Body,
        tasks: Embedded,
        catalog: &Catalog,
        files: &Files,
        listings: &Listings,
    ) -> Self {
        let resolve = |reference: TargetRef| {
            let target = reference.resolve(catalog, files).map(|target| target.with_tools(listings));
            (reference, target)
        };
        let targets: BTreeMap<_, _> = body.targets(&tasks, catalog).into_iter().map(resolve).collect();
        let input = Json::empty_object();
        let (budget, retry, definition_hash, plan_hash) = Default::default();
        let plan = Self { subject, body, targets, tasks, input, budget, retry, definition_hash, plan_hash };
        Self { definition_hash: plan.hash_definition(tenant), ..plan }.hashed()
    }

    fn hash_definition(&self, tenant: &Tenant) -> Hash {
        let definition = Hasher::new("countersign/definition/1")
            .field(tenant.as_str())
            .field(self.subject.kind.name())
            .field(&self.subject.name)
            .field(Json::of(&self.body).text())
            .field(Json::of(&self.targets).text());
        self.tasks.values().fold(definition, |hasher, task| hasher.field(Json::of(task).text())).finish()
    }

    /// Whether its two hashes are those of its content, given the digest of its input.
    pub(crate) fn has_true_hashes(&self, tenant: &Tenant, input: Hash) -> bool {
        self.definition_hash == self.hash_definition(tenant) && self.plan_hash == self.hash_with(input)
    }

    pub fn input_digest(&self) -> Hash {
        Hash::of(self.input.text().as_bytes())
    }

    /// A graph cannot observe the order of keys, so they are sorted, and sent sorted.
    pub fn with_input(self, input: Option<&Value>) -> Self {
        let Some(input) = input.filter(|input| !input.is_null()) else { return self };
        if self.program().is_some() || !self.tasks.is_empty() {
            return self.with_exact_input(Json::of(input));
        }
        let mut sorted = input.clone();
        sorted.sort_all_objects();
        self.with_exact_input(Json::of(&sorted))
    }

    pub fn with_exact_input(self, input: Json) -> Self {
        Self { input, ..self }.hashed()
    }

    /// Only a task has a budget of its own: a graph's calls are all known, and each of its tasks is a run apart.
    pub fn with_budget(self, budget: Ceiling) -> Result<Self> {
        match self.program() {
            _ if budget == self.budget => Ok(self),
            Some(_) => Ok(Self { budget, ..self }.hashed()),
            None => Err(Error::invalid(
                "only a task's run takes a `budget`; an owner's budgets and a standing approval's bound a graph",
            )),
        }
    }

    pub fn with_retry(self, retry: Retry) -> Self {
        Self { retry: Some(retry), ..self }.hashed()
    }

    fn hashed(self) -> Self {
        Self { plan_hash: self.hash_with(self.input_digest()), ..self }
    }

    fn hash_with(&self, input: Hash) -> Hash {
        let mut hasher = Hasher::new("countersign/plan/1").field(self.definition_hash.0).field(input.0);
        if !self.budget.is_open() {
            hasher = hasher.field("budget").field(Json::of(&self.budget).text());
        }
        if let Some(retry) = &self.retry {
            hasher = hasher.field("retry").field(Json::of(retry).text());
        }
        hasher.finish()
    }

    pub fn steps(&self) -> &[Step] {
        match &self.body {
            Body::Graph(steps) => steps,
            Body::Task(_) => &[],
        }
    }

    /// The plan of a `task` step, cut from this one. Its hashes stay those that were approved.
    pub fn of_embedded(&self, step: &Step) -> Result<Self> {
        let StepKind::Task { task_id, input } = &step.kind else { unreachable!("only task steps come here") };
        let (name, program) = self.tasks.get(task_id).ok_or_else(|| Error::not_found("task", task_id))?;
        let reached = program.targets();
        Ok(Self {
            subject: Subject::new(SubjectKind::Task, task_id, name),
            body: Body::Task(program.clone()),
            targets: self
                .targets
                .iter()
                .filter(|(target, _)| reached.iter().any(|reached| reached.includes(target)))
                .map(|(key, pin)| (key.clone(), pin.clone()))
                .collect(),
            tasks: Embedded::new(),
            input: input.as_ref().map_or_else(|| self.input.clone(), Json::of),
            retry: None,
            ..*self
        })
    }

    /// Refuses a graph whose `task` step names no task.
    pub fn check_tasks(&self) -> Result<()> {
        let mut steps = self.steps().iter().filter(|step| matches!(step.kind, StepKind::Task { .. }));
        steps.try_for_each(|step| {
            self.of_embedded(step).map(drop).map_err(|error| blame(step, Error::invalid(error.message)))
        })
    }

    pub fn program(&self) -> Option<&Program> {
        if let Body::Task(program) = &self.body { Some(program) } else { None }
    }

    /// A notification needs none, and nor does a task that can reach nothing.
    pub fn needs_approval(&self) -> bool {
        self.subject.kind.needs_approval() && (self.program().is_none() || !self.targets.is_empty())
    }

    /// The names of the actions and models that it can reach.
    pub fn actions(&self) -> impl Iterator<Item = &String> {
        self.targets.values().flatten().map(|target| &target.action_name)
    }

    pub fn target(&self, reference: &TargetRef) -> Option<&Target> {
        self.targets.get(reference)?.as_ref()
    }

    pub(crate) fn is_revised(&self) -> bool {
        self.retry
            .as_ref()
            .and_then(|retry| retry.reusable.as_ref())
            .is_some_and(|reusable| reusable.is_revised)
    }

    pub fn is_kept(&self, step: &str) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.kept.contains(step))
    }

    /// The schema under which a step's action is given the run's input. Without one it is given `{}`.
    pub fn input_schema_of(&self, step: &Step) -> Option<&crate::schema::Schema> {
        let StepKind::ScheduleFire { .. } = step.kind else { return None };
        self.target(&step.kind.target()?)?.action.as_ref()?.input_schema.as_ref()
    }

    /// Refuses an input that something in the plan would not take, before anyone is asked to approve it.
    pub fn check_input(&self) -> Result<()> {
        let refuse = |why| Error::invalid(format!("the input is not accepted: {why}"));
        if let Some(schema) = self.program().and_then(|program| program.input_schema.as_ref()) {
            return schema.check(&self.input.parse()?).map_err(refuse);
        }
        for step in self.steps().iter().filter(|step| !self.is_kept(&step.r#ref)) {
            let checked = match (&step.kind, self.input_schema_of(step)) {
                (StepKind::Task { .. }, _) => {
                    self.of_embedded(step).map_or(Ok(()), |plan| plan.check_input())
                }
                (_, Some(schema)) => schema.check(&self.input.parse()?).map_err(refuse),
                (_, None) => Ok(()),
            };
            checked.map_err(|error| blame(step, error))?;
        }
        Ok(())
    }

    pub fn check_previewed(&self, previewed: Option<Hash>) -> Result<()> {
        match previewed.filter(|previewed| *previewed != self.plan_hash) {
            Some(previewed) => Err(Error::conflict(format!(
                "the plan is now {}, not the previewed {previewed}",
                self.plan_hash
            ))),
            None => Ok(()),
        }
    }

    /// A task with an unbound tool is refused before it asks for approval.
    pub fn check_wired(&self, catalog: &Catalog) -> Result<()> {
        let obstacles = self
            .targets
            .iter()
            .filter_map(|(reference, target)| reference.usable(target.as_ref(), catalog).err());
        let reasons: Vec<String> = obstacles.map(|obstacle| obstacle.to_string()).collect();
        if reasons.is_empty() { Ok(()) } else { Err(Error::conflict(reasons.join("; "))) }
    }
}

fn blame(step: &Step, error: Error) -> Error {
    Error { message: format!("step {}: {error}", step.r#ref), step_ref: Some(step.r#ref.clone()), ..error }
}

#[cfg(test)]
mod tests;
