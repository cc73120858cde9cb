//! The vocabulary of these tests: paths, steps, and ways to read replies.

pub use super::world::{Flow, World};
pub use crate::support::{Answer, Client, Reply, Target, eventually};
pub use serde_json::{Value, json};
use std::time::Duration;

pub const WORKFLOWS: &str = "/v1/m/orchestration/workflows";
pub const RUNS: &str = "/v1/m/orchestration/runs";
pub const SCHEDULES: &str = "/v1/m/orchestration/schedules";
pub const DECISIONS: &str = "/v1/m/orchestration/decisions";
pub const APPROVALS: &str = "/v1/m/governance/approvals";
pub const POLICIES: &str = "/v1/m/governance/policies";
pub const STOPS: &str = "/v1/m/governance/killswitch";
pub const BUDGETS: &str = "/v1/m/finops/budgets";
pub const COST: &str = "/v1/m/finops/cost";
pub const ROUTES: &str = "/v1/m/notify/routes";
pub const SUBSCRIPTIONS: &str = "/v1/m/eventing/subscriptions";
pub const FINDINGS: &str = "/v1/m/security/findings";
pub const LEDGER: &str = "/v1/m/ledger";
pub const ESTATE: &str = "/v1/m/estate";
pub const SECRETS: &str = "/v1/m/secrets";
pub const TOKENS: &str = "/v1/m/tokens";

pub const MODEL: &str = "gpt-4o";
/// The target's path that the model is behind.
pub const CHAT: &str = "v1/chat/completions";

pub const RUN_ACTION: &str = "orchestration.workflow.run";
pub const GATE_ACTION: &str = "orchestration.workflow.gate";

/// The direct fire of the estate's schedule `deploy`.
pub const FIRE: &str = "/v1/m/orchestration/schedules/deploy/fire";
/// Well formed, and the id of nothing.
pub const UNKNOWN_ID: &str = "01900000-0000-7000-8000-000000000000";
pub const NO_BODY: Value = Value::Null;

pub fn step(name: &str, kind: &str, config: Value, after: &[&str]) -> Value {
    json!({"ref": name, "kind": kind, "config": config, "depends_on": after})
}

/// Fires the schedule that has the step's name.
pub fn fire(name: &str, after: &[&str]) -> Value {
    step(name, "schedule-fire", json!({"schedule_id": name}), after)
}

/// Its label is its name.
pub fn emit(name: &str, after: &[&str]) -> Value {
    step(name, "eventing-emit", json!({"label": name}), after)
}

pub fn notify(name: &str, after: &[&str]) -> Value {
    step(name, "notify-test", json!({"route_id": "oncall"}), after)
}

pub fn wait(name: &str, seconds: i64, after: &[&str]) -> Value {
    step(name, "wait", json!({"seconds": seconds}), after)
}

pub fn gate(name: &str, after: &[&str]) -> Value {
    step(name, "approval-gate", json!({"reason": "release window"}), after)
}

pub fn release_train() -> [Value; 3] {
    let announce = step("announce", "eventing-emit", json!({"label": "starting"}), &[]);
    [announce, gate("hold", &["announce"]), fire("deploy", &["hold"])]
}

pub fn schedule_of(action: &str) -> Value {
    json!({"name": "nightly", "subject_kind": "agent", "subject_ref": action, "trigger_kind": "manual"})
}

/// A task that calls `deploy` with each of its input's `items`.
pub fn foreach_task() -> Value {
    let call = json!({"tool": "deploy", "arguments": {"item": "$ _"}});
    json!({"name": "each", "main": [{"foreach": {"in": "$ _.items", "do": call}}]})
}

pub fn answer(status: u16) -> Answer {
    Answer::new(status, json!({"id": "receipt"}))
}

/// A model's answer, of ten tokens.
pub fn says(text: &str) -> Answer {
    completion(json!({"role": "assistant", "content": text}))
}

/// A model's turn that calls these tools, with the ids `c0`, `c1` and so on.
pub fn calls(tools: &[(&str, Value)]) -> Answer {
    let call = |(n, (name, arguments)): (usize, &(&str, Value))| json!({"id": format!("c{n}"), "type": "function", "function": {"name": name, "arguments": arguments.as_str().map_or(arguments.to_string(), Into::into)}});
    completion(
        json!({"role": "assistant", "content": "It is due.", "tool_calls": tools.iter().enumerate().map(call).collect::<Vec<_>>()}),
    )
}

fn completion(message: Value) -> Answer {
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 10});
    Answer::new(
        200,
        json!({"id": "chat", "choices": [{"index": 0, "finish_reason": "stop", "message": message}], "usage": usage}),
    )
}

/// A prompt whose model may call these tools.
pub fn agent_step(tools: &[&str]) -> Value {
    json!({"prompt": "Handle it.", "auto_run_tools": true, "unwrap": true, "tools": tools})
}

/// A map of `count` items, each of which is the argument `n` of an action.
pub fn map_of(count: u64, action: &str) -> Value {
    json!({"over": format!("$ range({count})"), "map": {"tool": action, "arguments": {"n": "$ _"}}})
}

pub fn with_header(answer: Answer, name: &'static str, value: &str) -> Answer {
    Answer { headers: vec![(name, value.into())], ..answer }
}

/// Gives something that must not happen the chance to. A slow machine can only make the test more lenient.
pub async fn linger(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub fn member(collection: &str, item: &Value) -> String {
    format!("{collection}/{}", item["id"].text())
}

pub fn under(collection: &str, item: &Value, rest: &str) -> String {
    format!("{}/{rest}", member(collection, item))
}

/// One field of each item, as a JSON list.
pub fn column(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}

/// Ledger rows, each as its `op` and `op_status`.
pub fn ops(rows: &[Value]) -> Vec<String> {
    rows.iter().map(|row| format!("{} {}", row["op"].text(), row["op_status"].text())).collect()
}

pub fn sorted(mut statuses: Vec<u16>) -> Vec<u16> {
    statuses.sort();
    statuses
}

pub trait Json {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    /// A time, in milliseconds since the epoch.
    fn millis(&self) -> i64;
    /// A step of a run or a plan.
    fn step(&self, name: &str) -> &Value;
    /// A copy, with these fields added or replaced.
    fn with(&self, fields: Value) -> Value;
    /// Asserts these fields and ignores the others. A null stands for a field that is absent.
    fn has(&self, fields: Value) -> &Value;
    /// Asserts that this text holds `words`.
    fn mentions(&self, words: &str);
    /// Asserts the status of every step of a run.
    fn has_steps(&self, statuses: Value);
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        let Some(text) = self.as_str() else { panic!("{self} is not text") };
        text
    }

    #[track_caller]
    fn list(&self) -> &[Value] {
        let Some(items) = self.as_array() else { panic!("{self} is not a list") };
        items
    }

    #[track_caller]
    fn millis(&self) -> i64 {
        serde_json::from_value::<countersign_core::Timestamp>(self.clone()).unwrap().0
    }

    #[track_caller]
    fn step(&self, name: &str) -> &Value {
        self["steps"].list().iter().find(|step| step["ref"] == name).expect("the step is listed")
    }

    fn with(&self, fields: Value) -> Value {
        let mut merged = self.as_object().unwrap().clone();
        merged.extend(fields.as_object().unwrap().clone());
        merged.into()
    }

    #[track_caller]
    fn has(&self, fields: Value) -> &Value {
        for (name, expected) in fields.as_object().unwrap() {
            assert_eq!(&self[name], expected, "`{name}` of {self}");
        }
        self
    }

    #[track_caller]
    fn mentions(&self, words: &str) {
        assert!(self.text().contains(words), "{self} does not mention `{words}`");
    }

    #[track_caller]
    fn has_steps(&self, statuses: Value) {
        let steps = self["steps"].list().iter();
        let found: Value = steps.map(|step| (step["ref"].text(), step["status"].clone())).collect();
        assert_eq!(found, statuses, "{self}");
    }
}

/// What these tests need of a client beyond the harness.
pub trait Requests {
    async fn read(&self, path: &str) -> Value;
    async fn create(&self, path: &str, body: Value) -> Value;
    async fn patch(&self, path: &str, body: Value) -> Reply;
    async fn delete(&self, path: &str) -> Reply;
    /// The items of a list that fits in one page.
    async fn items(&self, path: &str) -> Vec<Value>;
    async fn vote(&self, approval: &str, decision: &str) -> Reply;
}

impl Requests for Client {
    async fn read(&self, path: &str) -> Value {
        self.get(path).await.expect(200)
    }

    async fn create(&self, path: &str, body: Value) -> Value {
        self.post(path, body).await.expect(201)
    }

    async fn patch(&self, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, &body.to_string()).await
    }

    async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "").await
    }

    async fn items(&self, path: &str) -> Vec<Value> {
        self.read(path).await.has(json!({"has_more": false}))["items"].list().to_vec()
    }

    async fn vote(&self, approval: &str, decision: &str) -> Reply {
        self.post(&format!("{APPROVALS}/{approval}/decisions"), json!({"decision": decision})).await
    }
}
