//! The control flow of a task: each step's output is the next one's `_`, and a failure ends the run, unless a loop
//! around it carries on.

use super::{Doing, Frame, FrameId, Move, TaskState, Transition};
use crate::machine::state::{Flow, Phase};
use crate::machine::turn::Turn;
use crate::machine::{Fact, RunStatus, World};
use crate::task::{Block, Case, Loop, Program, Step, StepKind};
use crate::{Json, Millis, limits};
use serde_json::json;
use std::sync::Arc;

/// Whether the frame moved.
pub(super) type Moved = Result<bool, Failure>;

pub(super) struct Failure {
    /// It may quote the run's data.
    pub why: String,
    /// Whether it is the whole run's, even within a loop that carries on.
    pub ends_run: bool,
}

impl Failure {
    pub fn of_run(why: String) -> Self {
        Self { why, ends_run: true }
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self { why, ends_run: false }
    }
}

impl Turn {
    pub(in crate::machine) fn task(&self) -> &TaskState {
        let Flow::Task(task) = &self.run.flow else { unreachable!("only tasks come here") };
        task
    }

    /// A transition at a frame's cursor. Before `init`, the cursor is the start of `main`.
    pub(in crate::machine) fn move_of(&self, r#type: Transition, frame: FrameId) -> Move {
        let task = self.task();
        let start =
            || ("main".into(), 0, 0, self.run.plan.program().map_or(0, |program| program.workflows["main"]));
        let (workflow, step, scope, block) =
            task.frames.get(&frame).map_or_else(start, |it| (it.name.clone(), it.step, it.scope, it.block));
        Move {
            r#type,
            block,
            n: task.transitions,
            frame,
            workflow,
            step,
            scope,
            label: None,
            opens: None,
            callee: None,
            returns: false,
            failed: false,
            until: None,
            key: None,
        }
    }

    fn make(&mut self, transition: Move, value: Json) -> Moved {
        self.record(Fact::Transition(transition), Some(value));
        Ok(true)
    }

    pub(in crate::machine) fn advance_task(&mut self, world: &World) {
        let plan = self.run.plan.clone();
        let program = plan.program().expect("only tasks come here");
        if self.task().transitions == 0 {
            self.record(Fact::Transition(self.move_of(Transition::Init, 0)), Some(plan.input.clone()));
        }
        self.hear_of_raise(world);
        let mut waiting: Vec<FrameId> = self.task().leaves.iter().rev().copied().collect();
        while let Some(id) = waiting.pop().filter(|_| !self.run.status.has_ended()) {
            if !self.task().leaves.contains(&id) || self.is_listening(id) {
                continue;
            }
            // A long stretch of pure work commits now and then, so that it can be cancelled and starves nobody.
            if self.is_full() || self.moved_meters.len() > limits::NEW_STREAMS_AT_ONCE {
                return self.cut_short();
            }
            let (frame, opened_from) = (self.task().frames[&id].clone(), self.task().transitions);
            let moved = self
                .advance_frame(id, &frame, program, world)
                .or_else(|failure| self.fail(id, &frame, failure));
            if moved.unwrap_or(false) {
                waiting.extend(
                    frame.parent.map(|(parent, _)| parent).filter(|_| !self.task().frames.contains_key(&id)),
                );
                waiting.push(id);
                waiting.extend((opened_from..self.task().transitions).rev());
            }
        }
        if self.is_queueing_approvals && self.run.awaited_approvals().len() < limits::CALL_APPROVALS {
            self.cut_short();
        }
        if !self.is_cut_short && !self.run.status.has_ended() {
            self.ask_for_money(world);
        }
    }

    /// Whether a branch only waits for its call to end, as most of a wide loop's do in any one turn.
    fn is_listening(&self, id: FrameId) -> bool {
        let frame = &self.task().frames[&id];
        frame.history.is_none()
            && self
                .run
                .calls
                .get(&*frame.path)
                .is_some_and(|call| matches!(call.phase, Phase::InFlight { .. }))
    }

    /// The reason may quote the run's data, so it is a payload, and the public fact names only the step.
    fn fail(&mut self, id: FrameId, frame: &Frame, Failure { why, ends_run }: Failure) -> Moved {
        let reason = Json::of(&format!("step {}: {why}", frame.place()));
        if frame.may_fail && !ends_run {
            return self.close_failed(id, frame, reason);
        }
        self.abort_at(id, RunStatus::Failed, format!("step {} failed", frame.place()), Some(reason), None);
        Ok(false)
    }

    /// Passes a failure outwards. At the loop that carries on, it becomes the item's result.
    pub(super) fn close_failed(&mut self, id: FrameId, frame: &Frame, reason: Json) -> Moved {
        let (parent, position) = frame.parent.expect("it is within a loop");
        let output = match &self.task().frames[&parent].doing {
            Doing::Looping(looping) if looping.carries_on => {
                Json::of(&json!({"error": reason, "item": looping.items()[position]}))
            }
            _ => reason,
        };
        self.make(Move { failed: true, ..self.move_of(Transition::FinishBranch, id) }, output)
    }

    fn advance_frame(&mut self, id: FrameId, frame: &Frame, program: &Program, world: &World) -> Moved {
        let (step, now) = (&program.blocks[frame.block][frame.step], self.stamp.at);
        if self.task().transitions >= limits::TRANSITIONS && !matches!(frame.doing, Doing::Waiting { .. }) {
            return Err(Failure::of_run(format!(
                "the run has reached the limit of {} transitions",
                limits::TRANSITIONS
            )));
        }
        match (&frame.doing, &step.kind) {
            (Doing::Ready, _) => self.begin(id, frame, step, program, world),
            (Doing::Done { output, returns }, _) => self.close(id, frame, program, output.clone(), *returns),
            (Doing::Failed(reason), _) => self.close_failed(id, frame, reason.clone()),
            (Doing::Looping(looping), StepKind::Loop(repeat)) => {
                self.repeat(id, frame, program, repeat, looping)
            }
            (Doing::Sleeping(until), _) if *until <= now => {
                self.close(id, frame, program, frame.value.clone(), false)
            }
            (Doing::Waiting { until, .. }, _) if *until <= now => {
                self.make(
                    Move { until: Some(*until), ..self.move_of(Transition::Resume, id) },
                    Json::null(),
                )?;
                Err("no input came in time".to_owned().into())
            }
            (Doing::Sleeping(until) | Doing::Waiting { until, .. }, _) => {
                self.wake_at(*until);
                Ok(false)
            }
            (Doing::Branching | Doing::Looping(_), _) => Ok(false),
        }
    }

    fn begin(&mut self, id: FrameId, frame: &Frame, step: &Step, program: &Program, world: &World) -> Moved {
        let output = match &step.kind {
            StepKind::Evaluate(template) => self.value_of(template, frame, program)?,
            StepKind::Return(template) => {
                let output = self.value_of(template, frame, program)?;
                return self.close(id, frame, program, output, true);
            }
            StepKind::Set(template) => {
                let values = self.value_of(template, frame, program)?;
                self.record(Fact::Set { scope: frame.scope }, Some(values.clone()));
                values
            }
            StepKind::Get(key) => {
                let mut state = self.task().frames[&frame.scope].state.iter().flat_map(|state| state.iter());
                state.find(|(known, _)| known == key).map_or_else(Json::null, |(_, value)| value.clone())
            }
            StepKind::Log(template) => {
                let logged = self.value_of(template, frame, program)?;
                self.record(Fact::Logged, Some(logged));
                frame.value.clone()
            }
            StepKind::Error(message) => return Err(message.clone().into()),
            StepKind::Prompt(prompt) => return self.converse(id, frame, program, prompt, world),
            StepKind::Sleep(Millis(0)) => {
                return Err("a sleep must last at least a second".to_owned().into());
            }
            StepKind::Sleep(span) => {
                let earlier =
                    self.legacy.as_ref().and_then(|legacy| legacy.sleeps.get(&frame.place()).copied());
                self.record(Fact::Sleep { frame: id, until: earlier.unwrap_or(self.stamp.at + *span) }, None);
                return Ok(true);
            }
            StepKind::Wait { info, timeout } => {
                let info = self.value_of(info, frame, program)?;
                return self.wait(id, frame, info, *timeout);
            }
            StepKind::Workflow { name, arguments } => {
                let (block, arguments) = (
                    *program.workflows.get(name).ok_or(format!("there is no subworkflow `{name}`"))?,
                    self.value_of(arguments, frame, program)?,
                );
                self.make(
                    Move { callee: Some(name.clone()), ..self.move_of(Transition::Step, id) },
                    arguments.clone(),
                )?;
                return self.open((id, block, 0), frame, name.as_str().into(), None, arguments);
            }
            StepKind::Choose(cases) => return self.choose(id, frame, program, cases),
            StepKind::Loop(Loop { items, bodies, .. }) => {
                let items = match items {
                    Some(items) => self.in_scope(frame, program, |env| items.items(&frame.value, env))?,
                    None => Json::of(&vec![(); bodies.len()]),
                };
                self.record(Fact::Loop { frame: id }, Some(items));
                return Ok(true);
            }
            StepKind::Call { tool, arguments } => {
                return self.call_tool(id, frame, program, (tool, arguments), world);
            }
        };
        self.close(id, frame, program, output, false)
    }

    pub(super) fn close(
        &mut self,
        id: FrameId,
        frame: &Frame,
        program: &Program,
        output: Json,
        returns: bool,
    ) -> Moved {
        let steps = &program.blocks[frame.block];
        let r#type = match frame.parent {
            _ if !returns && frame.step + 1 < steps.len() => Transition::Step,
            Some(_) => Transition::FinishBranch,
            None => Transition::Finish,
        };
        let label = steps[frame.step].label.clone().filter(|_| !returns);
        self.make(
            Move { label, returns: returns && frame.scope != id, ..self.move_of(r#type, id) },
            output.clone(),
        )?;
        if r#type == Transition::Finish {
            self.record(
                Fact::Ended { status: RunStatus::Completed, detail: None, gate_status: None },
                Some(output),
            );
        }
        Ok(true)
    }

    /// Without a `scope` to share, the branch is a named workflow with one of its own.
    pub(super) fn open(
        &mut self,
        opens: (FrameId, Block, usize),
        parent: &Frame,
        workflow: Arc<str>,
        scope: Option<FrameId>,
        value: Json,
    ) -> Moved {
        if parent.depth >= limits::TASK_DEPTH {
            return Err(format!(
                "subworkflows and branches are nested deeper than the limit of {}",
                limits::TASK_DEPTH
            )
            .into());
        }
        if self.task().frames.size() >= limits::OPEN_BRANCHES {
            return Err(Failure::of_run(format!(
                "more branches are open than the limit of {}",
                limits::OPEN_BRANCHES
            )));
        }
        let id = self.task().transitions;
        self.make(
            Move {
                workflow,
                scope: scope.unwrap_or(id),
                opens: Some(opens),
                block: opens.1,
                ..self.move_of(Transition::InitBranch, id)
            },
            value,
        )
    }

    fn choose(&mut self, id: FrameId, frame: &Frame, program: &Program, cases: &[Case]) -> Moved {
        for (position, Case { condition, body, name }) in cases.iter().enumerate() {
            if condition.as_ref().map_or(Ok(true), |test| {
                self.in_scope(frame, program, |env| test.is_true(&frame.value, env))
            })? {
                let name = format!("`{}`[{}].{name}", frame.name, frame.step);
                return self.open(
                    (id, *body, position),
                    frame,
                    name.into(),
                    Some(frame.scope),
                    frame.value.clone(),
                );
            }
        }
        Err("no case of the switch matches; add `case: _` as the last".to_owned().into())
    }

    pub(super) fn wait(&mut self, id: FrameId, frame: &Frame, info: Json, timeout: Millis) -> Moved {
        let earlier = self.legacy.as_ref().and_then(|legacy| legacy.sequel(&frame.place(), &info));
        self.make(Move { until: Some(self.stamp.at + timeout), ..self.move_of(Transition::Wait, id) }, info)?;
        if let Some(input) = earlier {
            return self.make(self.move_of(Transition::Resume, id), input);
        }
        match self.task().early.front().cloned() {
            Some((key, input)) => {
                self.make(Move { key: Some(key), ..self.move_of(Transition::Resume, id) }, input)
            }
            None => Ok(true),
        }
    }
}
