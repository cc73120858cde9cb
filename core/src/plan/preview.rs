//! A plan as people read it: the dry run, and what an approver is shown.

use super::{Body, Plan, Retry, Subject, Target, TargetRef};
use crate::catalog::Catalog;
use crate::graph::{Step, StepKind};
use crate::spend::Ceiling;
use crate::task::{Program, Step as TaskStep, place_of};
use crate::{Hash, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub subject: Subject,
    pub plan_hash: Hash,
    pub definition_hash: Hash,
    pub enabled: bool,
    pub requires: Vec<String>,
    pub steps: Vec<PreviewStep>,
    pub input: Json,
    /// Everything that the hash pins about each target.
    pub targets: BTreeMap<TargetRef, Option<Target>>,
    pub retry: Option<Retry>,
    /// The most that the run may spend before someone raises it.
    pub budget: Option<Ceiling>,
    /// Absent if nothing in the plan has a price.
    pub worst_case: Option<super::WorstCase>,
    /// About the plan as a whole.
    pub warning: Option<String>,
    /// For an unfinished run: how the targets that it has yet to call have changed since its approval.
    pub voided_by: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PreviewStep {
    pub order: usize,
    pub r#ref: String,
    pub kind: String,
    pub action: String,
    pub requires: Vec<String>,
    pub depends_on: Vec<String>,
    pub warning: Option<String>,
}

const CALL_GUARDS: &[&str] = &["kill_switch_clear", "budget_headroom", "dispatcher_wired"];

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).into()).collect()
}

impl Plan {
    pub fn preview(&self, catalog: &Catalog) -> Preview {
        let mut steps: Vec<PreviewStep> = match &self.body {
            Body::Graph(steps) => steps.iter().map(|step| self.preview_graph_step(step, catalog)).collect(),
            Body::Task(program) => {
                let mut workflows: Vec<_> = program.workflows.iter().collect();
                workflows.sort_by_key(|(name, _)| *name != "main");
                let steps = workflows.into_iter().flat_map(|(name, block)| {
                    program.blocks[*block].iter().enumerate().map(move |step| (name, step))
                });
                steps
                    .map(|(workflow, (at, step))| {
                        self.preview_task_step(place_of(workflow, at), step, program, catalog)
                    })
                    .collect()
            }
        };
        let lacks_agent =
            self.program().is_some_and(|program| program.names.contains("agent") && program.agent.is_none());
        let mut warning =
            lacks_agent.then(|| "the task has no agent, so the fields of `agent` are blank".into());
        let has_input = self.input != Json::null();
        if let Some(error) = self.check_input().err().filter(|_| has_input) {
            match steps.iter_mut().find(|step| error.step_ref.as_ref() == Some(&step.r#ref)) {
                Some(step) => step.warning = step.warning.take().or(Some(error.message)),
                None => warning = Some(error.message),
            }
        }
        let is_taken = self.program().is_some()
            || !self.tasks.is_empty()
            || self.steps().iter().any(|step| self.input_schema_of(step).is_some());
        if !is_taken && has_input && self.input != Json::empty_object() {
            warning = Some("no action of this plan has an `input_schema`, so none is given the input".into());
        }
        Preview {
            subject: self.subject.clone(),
            plan_hash: self.plan_hash,
            definition_hash: self.definition_hash,
            enabled: true,
            requires: owned(if self.needs_approval() {
                &["hitl_approval", "kill_switch_clear"]
            } else {
                &["kill_switch_clear"]
            }),
            steps: (1..).zip(steps).map(|(order, step)| PreviewStep { order, ..step }).collect(),
            input: self.input.clone(),
            targets: self.targets.clone(),
            retry: self.retry.clone(),
            budget: Some(self.budget).filter(|budget| !budget.is_open()),
            worst_case: self.worst_case(),
            warning,
            voided_by: None,
        }
    }

    /// As a standing approval covers it.
    pub fn preview_for_any_input(self, budget: Ceiling, catalog: &Catalog) -> Preview {
        let plan = Self { budget, input: Json::null(), plan_hash: self.definition_hash, ..self };
        Preview { input: Json::empty_object(), ..plan.preview(catalog) }
    }

    fn preview_graph_step(&self, step: &Step, catalog: &Catalog) -> PreviewStep {
        let target = step.kind.target();
        let reach = target.as_ref().map(|target| self.describe(target)).unwrap_or_default();
        let mut warning = target.and_then(|target| self.warning(&target, catalog));
        let (mut action, requires): (String, &[&str]) = match &step.kind {
            StepKind::ScheduleFire { .. } if self.input_schema_of(step).is_some() => {
                (format!("fire {reach}, given the input"), CALL_GUARDS)
            }
            StepKind::ScheduleFire { .. } => (format!("fire {reach}"), CALL_GUARDS),
            StepKind::NotifyTest { .. } => {
                (format!("send a test through {reach}"), &["notify_actuator_wired"])
            }
            StepKind::Task { task_id, .. } => {
                let (text, problem) = self
                    .preview_embedded(step, catalog)
                    .unwrap_or_else(|error| (task_id.clone(), Some(error.message)));
                warning = problem;
                (format!("run task {text}"), CALL_GUARDS)
            }
            StepKind::Deliver { event_type, .. } => (format!("deliver {event_type} to {reach}"), &[]),
            StepKind::EventingEmit { label } => (format!("emit workflow.signal \"{label}\""), &[]),
            StepKind::Wait { seconds } => (format!("wait {}", crate::Millis::seconds(*seconds)), &[]),
            StepKind::ApprovalGate { reason: None } => ("hold for approval".into(), &["hitl_approval"]),
            StepKind::ApprovalGate { reason: Some(reason) } => {
                (format!("hold for approval: {reason}"), &["hitl_approval"])
            }
        };
        let is_kept = self.is_kept(&step.r#ref);
        if is_kept {
            action = format!("already done, not repeated: {action}");
        }
        PreviewStep {
            order: 0,
            r#ref: step.r#ref.clone(),
            kind: step.kind.name().into(),
            action,
            requires: owned(requires),
            depends_on: step.depends_on.clone(),
            warning: warning.filter(|_| !is_kept),
        }
    }

    /// The task's name, input and steps, and its first warning.
    fn preview_embedded(&self, step: &Step, catalog: &Catalog) -> crate::Result<(String, Option<String>)> {
        let preview = self.of_embedded(step)?.preview(catalog);
        let steps: Vec<String> =
            preview.steps.iter().map(|step| format!("{}: {}", step.r#ref, step.action)).collect();
        let input = if let StepKind::Task { input: Some(input), .. } = &step.kind {
            input.to_string()
        } else {
            "the input".into()
        };
        Ok((
            format!("{} on {input} ({})", preview.subject.name, steps.join("; ")),
            preview.steps.into_iter().find_map(|step| step.warning),
        ))
    }

    fn preview_task_step(
        &self,
        (name, depends_on): (String, Vec<String>),
        step: &TaskStep,
        program: &Program,
        catalog: &Catalog,
    ) -> PreviewStep {
        let within = program.within(step);
        let targets: Vec<&TargetRef> = within.iter().flat_map(|step| self.reached_by(step)).collect();
        PreviewStep {
            order: 0,
            r#ref: name,
            kind: step.kind_name.into(),
            action: self.narrate(step, program),
            requires: if targets.is_empty() { Vec::new() } else { owned(CALL_GUARDS) },
            depends_on,
            warning: targets
                .into_iter()
                .find_map(|target| self.warning(target, catalog))
                .or_else(|| within.iter().find_map(|step| self.undescribed_tool(step))),
        }
    }

    fn undescribed_tool(&self, step: &TaskStep) -> Option<String> {
        let crate::task::StepKind::Prompt(prompt) = &step.kind else { return None };
        let offer = prompt
            .offers(self)
            .into_iter()
            .find(|offer| offer.parameters.is_none() && offer.tool.target.is_some())?;
        let cure = if prompt.auto_run_tools {
            "give its action an `input_schema`"
        } else {
            "an action's schema is offered only with `auto_run_tools`"
        };
        Some(format!("the model is told of no arguments for `{}`; {cure}", offer.name))
    }

    pub(crate) fn reached_by<'a>(&'a self, step: &'a TaskStep) -> impl Iterator<Item = &'a TargetRef> {
        step.targets().flat_map(|named| self.targets.keys().filter(|target| named.includes(target)))
    }

    fn narrate(&self, step: &TaskStep, program: &Program) -> String {
        let branches: Vec<String> = step
            .branches()
            .into_iter()
            .map(|block| self.narrate(&program.blocks[block][0], program))
            .collect();
        match self
            .reached_by(step)
            .map(|target| self.describe(target))
            .reduce(|all, one| format!("{all} and {one}"))
        {
            Some(targets) => format!("{}, which calls {targets}", step.summary),
            None if branches.is_empty() => step.summary.clone(),
            None => format!("{}: ({})", step.summary, branches.join(" | ")),
        }
    }

    fn describe(&self, reference: &TargetRef) -> String {
        match (reference, self.target(reference)) {
            (TargetRef::Action(_) | TargetRef::Model(_), Some(Target { action: Some(action), .. })) => {
                format!("{reference} ({})", action.describe())
            }
            (_, Some(Target { action: Some(action), action_name, .. })) => {
                format!("{reference}: action {action_name} ({})", action.describe())
            }
            _ => reference.to_string(),
        }
    }

    fn warning(&self, reference: &TargetRef, catalog: &Catalog) -> Option<String> {
        let target = self.target(reference);
        match reference.usable(target, catalog) {
            Err(obstacle) => Some(obstacle.to_string()),
            Ok(_) => catalog.stop_covering(&target?.action_name).map(|stop| stop.describe()),
        }
    }
}
