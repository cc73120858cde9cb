//! The plan of a run that takes over the finished work of another.

use super::state::{Phase, StepState};
use super::{Legacy, Run, RunStatus};
use crate::graph::{Step, StepKind};
use crate::plan::{Plan, Retry};
use crate::{Error, Result};
use std::collections::BTreeSet;

impl Run {
    /// The run before it, if it is a task's redrive and may still come to that run's results.
    pub fn redrives(&self) -> Option<crate::RunId> {
        Some(self.plan.retry.as_ref()?.of).filter(|_| self.task_state().is_some() && !self.status.has_ended())
    }

    /// Turns `fresh`, a definition against today's targets, into the plan of this run's retry. `legacy` is a task's.
    pub fn plan_retry(&self, fresh: Plan, legacy: Option<&Legacy>) -> Result<Plan> {
        let has_failed_items = self.status == RunStatus::Completed
            && self.task_state().is_some_and(|task| task.failed_items > 0);
        if !matches!(self.status, RunStatus::Failed | RunStatus::Cancelled) && !has_failed_items {
            return Err(Error::conflict(format!(
                "only a run that failed, was cancelled or has failed items is retried, and this one is {}",
                self.status
            )));
        }
        if let Some(parent) = self.origin.parent {
            return Err(Error::conflict(format!("this is a step of run {parent}; retry that")));
        }
        let mut unsettled =
            self.calls.iter().filter(|(_, call)| !matches!(call.phase, Phase::Resolved { .. }));
        if let Some((step, _)) = unsettled.next() {
            return Err(Error::conflict(format!(
                "the outcome of step {step} is not known yet; resolve it first"
            )));
        }
        let budget = fresh.budget.or(self.budget);
        let fresh = fresh.with_exact_input(self.plan.input.clone()).with_budget(budget)?;
        let changes = Some(fresh.changes_since(&Plan { retry: None, ..Plan::clone(&self.plan) }))
            .filter(|changes| !changes.is_empty());
        let (kept, reusable) = match legacy {
            Some(Legacy { unrepeatable: Some(step), .. }) => return Err(would_repeat(step)),
            Some(legacy) => (
                BTreeSet::new(),
                Some(legacy.summary(self.plan.is_revised() || fresh.body != self.plan.body)),
            ),
            None => (self.kept_steps(&fresh)?, None),
        };
        Ok(fresh.with_retry(Retry { of: self.id(), root: self.root(), kept, changes, reusable }))
    }

    fn kept_steps(&self, fresh: &Plan) -> Result<BTreeSet<String>> {
        let is_same = |step: &Step| {
            fresh.steps().iter().any(|new| (&new.r#ref, &new.kind) == (&step.r#ref, &step.kind))
        };
        let has_acted = |state: &StepState| state.status.has_succeeded() || state.dispatch_ref.is_some();
        // A gate was passed for the targets of that time, so it is asked again if one behind it has changed.
        let mut before_a_change = BTreeSet::new();
        for step in fresh.steps().iter().rev() {
            let state = self
                .step(&step.r#ref)
                .filter(|_| self.plan.steps().iter().any(|old| old.r#ref == step.r#ref && is_same(old)));
            let has_changed = match step.kind {
                StepKind::Task { .. } => self.plan.definition_hash != fresh.definition_hash,
                _ => step
                    .kind
                    .target()
                    .is_some_and(|target| self.plan.target(&target) != fresh.target(&target)),
            };
            if state.is_none_or(|state| has_changed && !has_acted(state))
                || before_a_change.contains(&step.r#ref)
            {
                before_a_change.extend(&step.depends_on);
            }
        }
        if let Some((step, _)) =
            self.graph_steps().find(|(_, state)| has_acted(state) && state.status.has_failed())
        {
            return Err(would_repeat(&step.r#ref));
        }
        let kept = self.graph_steps().filter(|(step, state)| {
            let is_stale_gate =
                matches!(step.kind, StepKind::ApprovalGate { .. }) && before_a_change.contains(&step.r#ref);
            state.status.has_succeeded() && !is_stale_gate && is_same(step)
        });
        Ok(kept.map(|(step, _)| step.r#ref.clone()).collect())
    }
}

fn would_repeat(step: &str) -> Error {
    Error::conflict(format!("step {step} failed after it took effect, so a retry would repeat it"))
}
