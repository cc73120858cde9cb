//! A graph's `task` step: a run of its own, under the graph's approval and with the graph's pinned targets.
//!
//! The two runs watch for each other's end. A graph goes on when its task ends, and a task is cancelled when
//! its graph ends first.

use super::state::StepState;
use super::turn::Turn;
use super::{Effect, Run, RunStatus, RunView, StepStatus, World};
use crate::RunId;
use crate::graph::{Step, StepKind};

impl Run {
    /// The runs whose end this one must hear of.
    pub fn relatives(&self) -> Vec<RunId> {
        self.children().chain(self.origin.parent).filter(|_| !self.status.has_ended()).collect()
    }

    /// The runs of its `task` steps that are under way.
    pub fn children(&self) -> impl Iterator<Item = RunId> {
        let running = self.graph_steps().filter(|(step, state)| {
            matches!(step.kind, StepKind::Task { .. }) && state.status == StepStatus::Executing
        });
        running.filter_map(|(_, state)| state.dispatch_ref.as_ref()?.parse().ok())
    }
}

impl RunView {
    /// A graph waits for whatever its task waits for.
    pub fn show_child(&mut self, child: Self) {
        let step = self.steps.iter_mut().find(|step| step.dispatch_ref == Some(child.id.to_string()));
        if let (Some(step), Some(current)) = (step, child.steps.iter().find(|step| !step.status.has_ended()))
        {
            let is_held = child.paused_reason.is_some();
            step.status =
                if is_held && current.status != StepStatus::Pending { current.status } else { step.status };
            (step.detail, step.progress) = (current.detail.clone(), current.progress);
        }
        self.active |= child.active || child.status.has_ended();
        self.paused_reason = self.paused_reason.or(child.paused_reason);
        self.awaited_approvals.extend(child.awaited_approvals);
    }
}

impl Turn {
    pub fn advance_embedded(&mut self, position: usize, step: &Step, state: StepState, world: &World) {
        let Some(child) = state.dispatch_ref.as_ref().and_then(|id| id.parse::<RunId>().ok()) else {
            let id = RunId(self.stamp.id.derive("task", position));
            return match self
                .run
                .plan
                .of_embedded(step)
                .and_then(|plan| plan.check_wired(world.catalog).map(|()| plan))
            {
                Ok(plan) => {
                    self.effects.push(Effect::StartTask(id, plan.into()));
                    self.set_step(
                        &step.r#ref,
                        StepState {
                            status: StepStatus::Executing,
                            dispatch_ref: Some(id.to_string()),
                            ..state
                        },
                    );
                }
                Err(error) => self.end_step(&step.r#ref, StepStatus::Blocked, error.message),
            };
        };
        let Some(ended) = world.ended_relatives.get(&child) else { return };
        let state = match ended.status {
            RunStatus::Completed => {
                StepState { status: StepStatus::Dispatched, reply: ended.output.clone(), ..state }
            }
            status => StepState {
                status: StepStatus::Failed,
                detail: Some(format!("its run {child} ended as {status}")),
                // A reference on a failed step says that it took effect, and so keeps a retry from repeating it.
                dispatch_ref: state.dispatch_ref.filter(|_| ended.may_have_acted || !ended.calls.is_empty()),
                reply: ended.output.clone(),
                ..state
            },
        };
        self.set_step(&step.r#ref, state);
    }
}
