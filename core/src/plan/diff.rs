//! Says in words how two plans, or two versions of a target, differ.

use super::{Plan, Target, TargetRef};
use serde_json::{Value, json};

/// More than this is a different plan altogether, and listing on helps nobody.
const LISTED: usize = 8;
const SHOWN_CHARS: usize = 80;

impl Plan {
    pub fn changes_since(&self, approved: &Self) -> String {
        let mut changes = Vec::new();
        compare("", Some(&outline(approved)), Some(&outline(self)), true, &mut changes);
        summarise(changes)
    }
}

impl TargetRef {
    pub fn changes(&self, pinned: Option<&Target>, live: Option<&Target>) -> String {
        let mut changes = Vec::new();
        compare(&self.to_string(), Some(&json!(pinned)), Some(&json!(live)), true, &mut changes);
        summarise(changes)
    }
}

fn outline(plan: &Plan) -> Value {
    let steps = plan.steps().iter().map(|step| (format!("step {}", step.r#ref), json!(step)));
    let targets = plan.targets.iter().map(|(reference, target)| (reference.to_string(), json!(target)));
    let rest = [
        ("input".into(), plan.input.parse().unwrap_or_default()),
        ("retry".into(), json!(plan.retry)),
        ("budget".into(), json!(plan.budget)),
    ];
    let digest = |task| json!(crate::Hash::of(crate::Json::of(task).text().as_bytes()));
    let tasks = plan.tasks.iter().map(|(id, task)| (format!("task {id}"), digest(task)));
    steps
        .chain(plan.program().into_iter().flat_map(|program| program.outline()))
        .chain(targets)
        .chain(tasks)
        .chain(rest)
        .collect()
}

fn compare(
    path: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    with_values: bool,
    changes: &mut Vec<String>,
) {
    match (old.filter(|value| !value.is_null()), new.filter(|value| !value.is_null())) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let inner = match key.as_str() {
                    // These only group other fields.
                    "Ok" | "via" | "schedule" | "route" | "spec" | "call" | "config" if with_values => {
                        path.to_owned()
                    }
                    _ if path.is_empty() => key.clone(),
                    _ => format!("{path}{}{key}", if with_values { " " } else { "." }),
                };
                // This text goes into the ledger's rows, which hold no payload data.
                let with_values = with_values && inner != "input";
                compare(&inner, old.get(key), new.get(key), with_values, changes);
            }
        }
        _ if old == new => {}
        (None, Some(_)) => changes.push(format!("{path} was added")),
        (Some(_), None) => changes.push(format!("{path} was removed")),
        (Some(old), Some(new)) if with_values => {
            changes.push(format!("{path} changed from {} to {}", show(old), show(new)))
        }
        _ => changes.push(format!("{path} changed")),
    }
}

fn show(value: &Value) -> String {
    if let Some(digest) = value.as_str().and_then(|text| text.parse::<crate::Hash>().ok()) {
        return format!("sha256:{digest:.12}");
    }
    let text = value.to_string();
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn summarise(mut changes: Vec<String>) -> String {
    if changes.len() > LISTED {
        let more = changes.split_off(LISTED).len();
        changes.push(format!("and {more} more"));
    }
    changes.join("; ")
}
