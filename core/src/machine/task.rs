//! The control flow of a task: each step's output is the next one's `_`, and any failure ends it.

use super::state::{Flow, Loop, TaskState};
use super::turn::Turn;
use super::{Fact, RunStatus, Transition, World};
use crate::plan::Body;
use crate::task::{Foreach, TaskStep, Tool};
use crate::{Json, limits};
use serde_json::Value;

/// `Ok(None)` while the work is under way.
type Progress = Result<Option<Json>, String>;

impl Turn {
    fn task(&self) -> &TaskState {
        let Flow::Task(task) = &self.run.flow else { unreachable!("only tasks come here") };
        task
    }

    fn transition(&mut self, r#type: Transition, item: Option<usize>, value: Json) {
        self.record(Fact::Transition { r#type, step: self.task().step, item }, Some(value));
    }

    pub fn advance_task(&mut self, world: &World) {
        let plan = self.run.plan.clone();
        let Body::Task(program) = &plan.body else { unreachable!("only tasks come here") };
        if self.task().last.is_none() {
            self.transition(Transition::Init, None, plan.input.clone());
        }
        loop {
            let TaskState { step, value, .. } = self.task();
            let (is_last, value) = (step + 1 == program.main.len(), value.clone());
            let progress = match &program.main[*step] {
                TaskStep::Tool(tool) => self.call_tool(tool, &value, world),
                TaskStep::Foreach { foreach } => self.foreach(foreach, &value, world),
            };
            match progress {
                Ok(None) => return,
                Ok(Some(output)) if is_last => {
                    self.transition(Transition::Finish, None, output.clone());
                    return self.record(
                        Fact::Ended { status: RunStatus::Completed, detail: None, gate_status: None },
                        Some(output),
                    );
                }
                Ok(Some(output)) => self.transition(Transition::Step, None, output),
                Err(why) => {
                    return self.abort(
                        RunStatus::Failed,
                        format!("step {}: {why}", self.task().call_id()),
                        None,
                    );
                }
            }
        }
    }

    fn call_tool(&mut self, tool: &Tool, input: &Json, world: &World) -> Progress {
        if !self.task().current.status.has_ended() {
            let (plan, target) = (self.run.plan.clone(), tool.target());
            let arguments = || {
                let arguments = tool.arguments.eval(input)?;
                if arguments.text().len() > limits::VALUE_BYTES {
                    return Err(format!(
                        "its arguments are larger than the limit of {} bytes",
                        limits::VALUE_BYTES
                    ));
                }
                if let Some(schema) =
                    plan.target(&target).and_then(|target| target.action.as_ref()?.input_schema.as_ref())
                {
                    let value = arguments.parse().map_err(|error| error.message)?;
                    schema.check(&value).map_err(|why| {
                        format!("action {} does not take these arguments: {why}", tool.tool)
                    })?;
                }
                Ok(arguments)
            };
            self.drive_call(&self.task().call_id(), &target, arguments, world);
        }
        match &self.task().current {
            state if state.status.has_succeeded() => Ok(Some(state.reply.clone().unwrap_or_else(Json::null))),
            state if state.status.has_failed() => Err(state.detail.clone().unwrap_or_default()),
            _ => Ok(None),
        }
    }

    fn foreach(&mut self, foreach: &Foreach, input: &Json, world: &World) -> Progress {
        if self.task().looping.is_none() {
            self.record(Fact::Loop, Some(as_list(foreach.r#in.eval(input)?)?));
        }
        while let Some(Loop { items, results, bytes }) = &self.task().looping {
            if *bytes > limits::LOOP_BYTES {
                return Err(format!(
                    "the loop's results are larger than the limit of {} bytes",
                    limits::LOOP_BYTES
                ));
            }
            let position = results.len();
            let Some(item) = items.get(position).cloned() else {
                let mut outputs: Vec<&Json> = results.iter().collect();
                outputs.reverse();
                return Ok(Some(Json::of(&outputs)));
            };
            if self.task().last != Some(Transition::InitBranch) {
                self.transition(Transition::InitBranch, Some(position), item.clone());
            }
            let Some(output) = self.call_tool(&foreach.r#do, &item, world)? else { break };
            self.transition(Transition::FinishBranch, Some(position), output);
        }
        Ok(None)
    }
}

/// A loop goes over a list's items, a map's keys or a text's characters.
fn as_list(value: Json) -> Result<Json, String> {
    if value.text().starts_with('[') {
        return Ok(value);
    }
    match value.parse().map_err(|error| error.message)? {
        Value::Object(map) => Ok(Json::of(&map.keys().collect::<Vec<_>>())),
        Value::String(text) => Ok(Json::of(&text.chars().collect::<Vec<_>>())),
        _ => Err("`in` must give a list, a map or text".into()),
    }
}
