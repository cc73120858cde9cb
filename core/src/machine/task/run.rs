//! The control flow of a task: each step's output is the next one's `_`, and any failure ends the run.

use super::{Doing, Frame, FrameId, Looping, Move, TaskState, Transition, names};
use crate::machine::state::Flow;
use crate::machine::turn::Turn;
use crate::machine::{Fact, Lack, Recall, RunStatus, World};
use crate::plan::TargetRef;
use crate::task::{Block, Case, Loop, Program, Step, StepKind, Template};
use crate::{Hash, Json, Millis, limits};
use countersign_expr::Env;
use serde_json::json;
use std::sync::Arc;

/// Whether the frame moved, or why the run fails.
type Moved = Result<bool, String>;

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
        let mut waiting: Vec<FrameId> = self.task().leaves.iter().rev().copied().collect();
        while let Some(id) = waiting.pop().filter(|_| !self.run.status.has_ended()) {
            if !self.task().leaves.contains(&id) {
                continue;
            }
            // A long stretch of pure work commits now and then, so that it can be cancelled and starves nobody.
            if self.is_full() {
                return self.wake_at(self.stamp.at);
            }
            let (frame, opened_from) = (self.task().frames[&id].clone(), self.task().transitions);
            match self.advance_frame(id, &frame, program, world) {
                Ok(false) => {}
                Ok(true) => {
                    waiting.extend(
                        frame
                            .parent
                            .map(|(parent, _)| parent)
                            .filter(|_| !self.task().frames.contains_key(&id)),
                    );
                    waiting.push(id);
                    waiting.extend((opened_from..self.task().transitions).rev());
                }
                Err(why) => self.fail(id, &frame, &why),
            }
        }
    }

    /// The reason may quote the run's data, so it is a payload, and the public fact names only the step.
    fn fail(&mut self, id: FrameId, frame: &Frame, why: &str) {
        let reason = Json::of(&format!("step {}: {why}", frame.place()));
        self.abort_at(id, RunStatus::Failed, format!("step {} failed", frame.place()), Some(reason), None);
    }

    fn advance_frame(&mut self, id: FrameId, frame: &Frame, program: &Program, world: &World) -> Moved {
        let (step, now) = (&program.blocks[frame.block][frame.step], self.stamp.at);
        if self.task().transitions >= limits::TRANSITIONS && !matches!(frame.doing, Doing::Waiting { .. }) {
            return Err(format!("the run has reached the limit of {} transitions", limits::TRANSITIONS));
        }
        match (&frame.doing, &step.kind) {
            (Doing::Ready, _) => self.begin(id, frame, step, program, world),
            (Doing::Done { output, returns }, _) => self.close(id, frame, program, output.clone(), *returns),
            (Doing::Looping(looping), StepKind::Loop(repeat)) => {
                self.repeat(id, frame, program, repeat, looping)
            }
            (Doing::Sleeping(until), _) if *until <= now => {
                self.close(id, frame, program, frame.value.clone(), false)
            }
            (Doing::Waiting { until, .. }, _) if *until <= now => {
                self.make(self.move_of(Transition::Resume, id), Json::null())?;
                Err("no input came in time".into())
            }
            (Doing::Sleeping(until) | Doing::Waiting { until, .. }, _) => {
                self.wake_at(*until);
                Ok(false)
            }
            (Doing::Branching | Doing::Looping(_), _) => Ok(false),
        }
    }

    /// The clock and the seed come from the commit, so deciding it again gives the same values.
    fn with_env<T>(
        &self,
        names: &dyn Fn(&str) -> Option<countersign_expr::Data>,
        salt: usize,
        work: impl FnOnce(&Env) -> T,
    ) -> T {
        let seed =
            self.stamp.id.0.as_u128() ^ (u128::from(self.task().transitions) << 32 | salt as u128) << 48;
        work(&Env { names, now_ms: self.stamp.at.0, seed, spent: &self.fuel })
    }

    fn in_scope<T>(&self, frame: &Frame, program: &Program, work: impl FnOnce(&Env) -> T) -> T {
        self.with_env(&|name| names::look_up(name, &self.run, self.task(), program, frame), 0, work)
    }

    fn begin(&mut self, id: FrameId, frame: &Frame, step: &Step, program: &Program, world: &World) -> Moved {
        let eval =
            |template: &Template| self.in_scope(frame, program, |env| template.eval(&frame.value, env));
        let output = match &step.kind {
            StepKind::Evaluate(template) => eval(template)?,
            StepKind::Return(template) => return self.close(id, frame, program, eval(template)?, true),
            StepKind::Set(template) => {
                let values = eval(template)?;
                self.record(Fact::Set { scope: frame.scope }, Some(values.clone()));
                values
            }
            StepKind::Get(key) => {
                let mut state = self.task().frames[&frame.scope].state.iter().flat_map(|state| state.iter());
                state.find(|(known, _)| known == key).map_or_else(Json::null, |(_, value)| value.clone())
            }
            StepKind::Log(template) => {
                self.record(Fact::Logged, Some(eval(template)?));
                frame.value.clone()
            }
            StepKind::Error(message) => return Err(message.clone()),
            StepKind::Prompt => return Err("no model is registered".into()),
            StepKind::Sleep(Millis(0)) => return Err("a sleep must last at least a second".into()),
            StepKind::Sleep(span) => {
                self.record(Fact::Sleep { frame: id, until: self.stamp.at + *span }, None);
                return Ok(true);
            }
            StepKind::Wait { info, timeout } => return self.wait(id, eval(info)?, *timeout),
            StepKind::Function { name, arguments } => {
                let call = format!(
                    "call_{:.24}",
                    Hash::of(format!("{}/{}", self.run.id(), frame.place()).as_bytes())
                );
                let info = json!({"id": call, "type": "function", "function": {"name": name, "arguments": eval(arguments)?}});
                return self.wait(id, Json::of(&info), limits::LONGEST_INPUT_WAIT);
            }
            StepKind::Workflow { name, arguments } => {
                let (block, arguments) = (
                    *program.workflows.get(name).ok_or(format!("there is no subworkflow `{name}`"))?,
                    eval(arguments)?,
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
            StepKind::Call { target, arguments } => {
                match self.call(frame, program, target, arguments, world)? {
                    Some(output) => output,
                    None => return Ok(false),
                }
            }
        };
        self.close(id, frame, program, output, false)
    }

    fn close(&mut self, id: FrameId, frame: &Frame, program: &Program, output: Json, returns: bool) -> Moved {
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
    fn open(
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
            ));
        }
        if self.task().frames.size() >= limits::OPEN_BRANCHES {
            return Err(format!("more branches are open than the limit of {}", limits::OPEN_BRANCHES));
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
            let holds = |condition: &Template| {
                self.in_scope(frame, program, |env| condition.is_true(&frame.value, env))
            };
            if condition.as_ref().map_or(Ok(true), holds)? {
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
        Err("no case of the switch matches; add `case: _` as the last".into())
    }

    fn wait(&mut self, id: FrameId, info: Json, timeout: Millis) -> Moved {
        self.make(Move { until: Some(self.stamp.at + timeout), ..self.move_of(Transition::Wait, id) }, info)?;
        match self.task().early.front().cloned() {
            Some((key, input)) => {
                self.make(Move { key: Some(key), ..self.move_of(Transition::Resume, id) }, input)
            }
            None => Ok(true),
        }
    }

    /// Between batches: reduces what has come in, then starts the next batch or ends the step.
    fn repeat(
        &mut self,
        id: FrameId,
        frame: &Frame,
        program: &Program,
        repeat: &Loop,
        looping: &Looping,
    ) -> Moved {
        if looping.bytes > limits::LOOP_BYTES {
            return Err(format!(
                "the loop's results are larger than the limit of {} bytes",
                limits::LOOP_BYTES
            ));
        }
        let so_far = looping.reduced.as_ref().unwrap_or(&repeat.initial);
        if let Some(reduce) = repeat.reduce.as_ref().filter(|_| !looping.results.is_empty()) {
            let reduced =
                looping.results.iter().try_fold(so_far.clone(), |results, (position, result)| {
                    let names = |name: &str| {
                        [("results", &results), ("_", result)]
                            .iter()
                            .find(|(known, _)| *known == name)?
                            .1
                            .data()
                    };
                    self.with_env(&names, *position, |env| reduce.eval(result, env))
                })?;
            self.record(Fact::Reduced { frame: id }, Some(reduced));
            return Ok(true);
        }
        if looping.started == looping.count {
            if looping.is_shelved {
                self.lacks = Some(Lack::Results(Recall::new(id, looping.began)));
                return Ok(false);
            }
            if looping.results.is_empty() {
                return self.close(id, frame, program, so_far.clone(), false);
            }
            let initial: Vec<Json> =
                so_far.parse().map_err(|_| "without `reduce`, `initial` must be a list")?;
            return self.close(
                id,
                frame,
                program,
                Json::of(&initial.iter().chain(looping.results.values()).collect::<Vec<_>>()),
                false,
            );
        }
        for position in looping.started..looping.count.min(looping.started + repeat.width) {
            let stem = format_args!("`{}`[{}].{}", frame.name, frame.step, repeat.name);
            let (name, body, item) = match repeat.items {
                None => (format!("PAR:{stem}[{position}]"), repeat.bodies[position], &frame.value),
                Some(_) if repeat.width == 1 => {
                    (format!("{stem}[{position}]"), repeat.bodies[0], &looping.items()[position])
                }
                Some(_) => (
                    format!("PAR:{stem}[{}][{}]", position / repeat.width, position % repeat.width),
                    repeat.bodies[0],
                    &looping.items()[position],
                ),
            };
            self.open((id, body, position), frame, name.into(), Some(frame.scope), item.clone())?;
        }
        Ok(true)
    }

    /// `None` while the call is under way, or held back.
    fn call(
        &mut self,
        frame: &Frame,
        program: &Program,
        target: &TargetRef,
        arguments: &Template,
        world: &World,
    ) -> Result<Option<Json>, String> {
        let place = frame.place();
        if !self.task().calls.contains_key(&place) {
            let arguments = self.in_scope(frame, program, |env| arguments.eval(&frame.value, env))?;
            if arguments.text().len() > limits::VALUE_BYTES {
                return Err(format!(
                    "its arguments are larger than the limit of {} bytes",
                    limits::VALUE_BYTES
                ));
            }
            if let Some(schema) =
                self.run.plan.target(target).and_then(|target| target.action.as_ref()?.input_schema.as_ref())
            {
                let value = arguments.parse().map_err(|error| error.message)?;
                schema
                    .check(&value)
                    .map_err(|why| format!("{target} does not take these arguments: {why}"))?;
            }
            self.drive_call(&place, target, || arguments, world);
        } else if !self.task().calls[&place].status.has_ended() {
            self.drive_call(
                &place,
                target,
                || unreachable!("a later attempt has the first one's arguments"),
                world,
            );
        }
        match self.task().calls.get(&place) {
            Some(call) if call.status.has_succeeded() => {
                Ok(Some(call.reply.clone().unwrap_or_else(Json::null)))
            }
            Some(call) if call.status.has_failed() => Err(call.detail.clone().unwrap_or_default()),
            _ => Ok(None),
        }
    }
}
