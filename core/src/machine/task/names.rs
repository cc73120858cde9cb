//! What the names in a task's expressions stand for. Each is built only when an expression asks for it.

use super::{Frame, TaskState};
use crate::Json;
use crate::machine::Run;
use crate::task::{Program, agent::Agent};
use countersign_expr::Data;
use serde_json::{Value, json};

pub(super) fn look_up(
    name: &str,
    run: &Run,
    task: &TaskState,
    program: &Program,
    frame: &Frame,
) -> Option<Data> {
    let scope = &task.frames[&frame.scope];
    let of = |value: Value| Json::of(&value).data();
    let record =
        |stored: &Option<Json>| stored.as_ref().and_then(|stored| stored.parse().ok()).unwrap_or(json!({}));
    match name {
        "_" | "current_input" => frame.value.data(),
        "arguments" => run.plan.input.data(),
        "steps" => by_step(scope, program, |input, output| {
            let sides = [("input", Some(input)), ("output", output)].into_iter();
            Some(Data::map(sides.filter_map(|(side, value)| Some((Data::text(side), value?.data()?)))))
        }),
        "inputs" => by_step(scope, program, |input, _| input.data()),
        "outputs" => by_step(scope, program, |_, output| output?.data()),
        "state" => {
            let entries = scope.state.iter().flat_map(|state| state.iter());
            Some(Data::map(entries.filter_map(|(key, value)| Some((Data::text(key), value.data()?)))))
        }
        "execution" => {
            let own = [
                // A redrive goes on with the first run's work, so it must come to the same values.
                ("id", json!(run.root())),
                ("task_id", json!(run.plan.subject.id)),
                ("created_at", json!(run.created_at)),
                ("metadata", record(&task.metadata)),
            ];
            let own = own
                .into_iter()
                .map(|(key, value)| (key, of(value)))
                .chain([("input", run.plan.input.data())]);
            Some(Data::map(own.filter_map(|(key, value)| Some((Data::text(key), value?)))))
        }
        "task" => {
            let mut task = record(&program.task);
            task["id"] = run.plan.subject.id.as_str().into();
            of(task)
        }
        "agent" if program.agent.is_none() => of(Agent::new("", Default::default()).view()),
        "agent" => of(record(&program.agent)),
        "agent_tools" => of(record(&program.agent).get("tools").cloned().unwrap_or(json!([]))),
        "cursor" => of(json!({"workflow": frame.name, "step": frame.step})),
        "is_main" => of(json!(frame.parent.is_none())),
        "developer_id" | "user" | "session" => of(Value::Null),

        _ => None,
    }
}

/// A scope's top-level steps, by index and by label. The running one has only its input, and no label yet.
fn by_step(
    scope: &Frame,
    program: &Program,
    entry: impl Fn(&Json, Option<&Json>) -> Option<Data>,
) -> Option<Data> {
    let mut entries = Vec::new();
    for (position, (input, output)) in scope.history.as_ref()?.iter().enumerate() {
        let entry = entry(input, Some(output))?;
        entries.push((Data::index(position), entry.clone()));
        entries.extend(
            program.blocks[scope.block][position].label.as_deref().map(|label| (Data::text(label), entry)),
        );
    }
    entries.extend(entry(&scope.value, None).map(|running| (Data::index(scope.step), running)));
    Some(Data::map(entries))
}
