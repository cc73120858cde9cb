//! What people ask of the rig, through the router.

use super::{Rig, TIMEOUT};
use crate::support::Reply;
use axum::{body::Body, http::Request};
use countersign_core::machine::{RunStatus, RunView, StepStatus};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::ServiceExt;

const OPERATOR: &str = "operator";
pub const APPROVER: &str = "approver";
const SECOND_APPROVER: &str = "second-approver";
pub const PRINCIPALS: [&str; 3] = [OPERATOR, APPROVER, SECOND_APPROVER];

fn step(name: &str, kind: &str, config: Value, after: &[&str]) -> Value {
    json!({"ref": name, "kind": kind, "config": config, "depends_on": after})
}

/// A step that calls the action of its own name.
pub fn fire(action: &str, after: &[&str]) -> Value {
    step(action, "schedule-fire", json!({"schedule_id": action}), after)
}

/// A step named `gate`.
fn gate() -> Value {
    step("gate", "approval-gate", json!({}), &[])
}

/// A step named `wait`.
pub fn wait(seconds: u64) -> Value {
    step("wait", "wait", json!({"seconds": seconds}), &[])
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

impl Rig {
    /// `path` is under `/v1/m`, unless it starts with a slash. A null body is sent as none.
    async fn send(&self, principal: &str, method: &str, path: &str, body: Value) -> Reply {
        let request = Request::builder().method(method).uri(if path.starts_with('/') {
            path.into()
        } else {
            format!("/v1/m/{path}")
        });
        let request = request.header("authorization", format!("Bearer {}", self.tokens[principal]));
        let body = if body.is_null() { Body::empty() } else { body.to_string().into() };
        let (head, body) =
            self.router.clone().oneshot(request.body(body).unwrap()).await.unwrap().into_parts();
        let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send(OPERATOR, "GET", path, Value::Null).await.expect(200)
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await["items"].as_array().unwrap().clone()
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(OPERATOR, "PUT", path, body).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(OPERATOR, "POST", path, body).await
    }

    /// Each action calls the target's path of its own name, after `prefix`. Only `probe` is idempotent, and
    /// only `pay` and `tip` cost anything: a dollar each.
    pub async fn apply_estate(&self, prefix: &str) {
        let mut estate = json!({"actions": {}, "schedules": {}});
        for name in ["build", "deploy", "probe", "pay", "tip"] {
            estate["actions"][name] = json!({
                "http": {"method": "POST", "url": self.target.url(&format!("{prefix}{name}"))},
                "timeout": format!("{}ms", TIMEOUT.0),
                "idempotent": name == "probe",
                "cost": u8::from(matches!(name, "pay" | "tip")),
            });
            estate["schedules"][name] = json!({"action": name});
        }
        self.send(OPERATOR, "PUT", "estate", estate).await.expect(200);
    }

    pub async fn budget(&self, dollars: u64) -> String {
        let budget = json!({"name": "everything", "limit_micro_usd": dollars * 1_000_000});
        text(&self.post("finops/budgets", budget).await.expect(201)["id"])
    }

    pub async fn spent(&self, budget: &str) -> u64 {
        self.get(&format!("finops/budgets/{budget}/status")).await["spend_micro_usd"].as_u64().unwrap()
    }

    /// Creates a workflow and asks to run it. Gives its id and the approval's.
    pub async fn request(&self, steps: &[Value]) -> (String, String) {
        let draft = json!({"name": uuid::Uuid::now_v7(), "steps": steps});
        let workflow = text(&self.post("orchestration/workflows", draft).await.expect(201)["id"]);
        let approval = text(&self.phase(&workflow, None).await.expect(202)["approval_ref"]);
        (workflow, approval)
    }

    pub async fn approved(&self, steps: &[Value]) -> (String, String) {
        let (workflow, approval) = self.request(steps).await;
        self.approve(APPROVER, &approval).await.expect(200);
        (workflow, approval)
    }

    /// Phase 2 with an approval, and phase 1 without. It does not wait for a worker.
    pub async fn phase(&self, workflow: &str, approval: Option<&str>) -> Reply {
        self.post(
            &format!("orchestration/workflows/{workflow}/run?wait=0"),
            json!({"approval_ref": approval}),
        )
        .await
    }

    pub async fn spend(&self, workflow: &str, approval: &str) -> String {
        text(&self.phase(workflow, Some(approval)).await.expect(200)["run"]["id"])
    }

    /// Gives a run that no worker has seen yet.
    pub async fn start(&self, steps: &[Value]) -> String {
        let (workflow, approval) = self.approved(steps).await;
        self.spend(&workflow, &approval).await
    }

    /// Gives a run that waits at a gate before `deploy`, and the gate's approval.
    pub async fn start_gated(&self) -> (String, String) {
        let run = self.start(&[gate(), fire("deploy", &["gate"])]).await;
        self.worker.sweep().await;
        let approval = self.run(&run).await.steps[0].approval_ref.unwrap().to_string();
        (run, approval)
    }

    pub async fn approve(&self, principal: &str, approval: &str) -> Reply {
        let path = format!("governance/approvals/{approval}/decisions");
        self.send(principal, "POST", &path, json!({"decision": "approve"})).await
    }

    pub async fn approval_status(&self, approval: &str) -> String {
        text(&self.get(&format!("governance/approvals/{approval}")).await["status"])
    }

    pub async fn stop(&self) -> String {
        let request = json!({"scope_kind": "estate", "reason": "a drill"});
        text(&self.post("governance/killswitch", request).await.expect(201)["id"])
    }

    pub async fn lift(&self, stop: &str) {
        let path = format!("governance/killswitch/{stop}/reenable");
        let approval = text(&self.post(&path, json!({})).await.expect(202)["approval"]["id"]);
        for principal in [APPROVER, SECOND_APPROVER] {
            self.approve(principal, &approval).await.expect(200);
        }
        self.post(&path, json!({})).await.expect(200);
    }

    pub async fn run(&self, run: &str) -> RunView {
        serde_json::from_str(&self.get(&format!("orchestration/runs/{run}")).await.to_string()).unwrap()
    }

    /// The run's status, and its steps' in their order.
    pub async fn statuses(&self, run: &str) -> (RunStatus, Vec<StepStatus>) {
        let view = self.run(run).await;
        (view.status, view.steps.iter().map(|step| step.status).collect())
    }

    /// How many entries of a kind the run has.
    pub async fn recorded(&self, run: &str, kind: &str) -> usize {
        let entries = self.list(&format!("orchestration/runs/{run}/entries")).await;
        entries.iter().filter(|entry| entry["kind"] == kind).count()
    }

    /// Sweeps, and expects the run to complete with one call to `action` in all.
    pub async fn expect_completion(&self, run: &str, action: &str) {
        self.worker.sweep().await;
        let view = self.run(run).await;
        assert_eq!((view.status, self.calls(action)), (RunStatus::Completed, 1), "{view:#?}");
    }

    /// Expects a run of one step that has neither called `action` nor recorded that it would.
    pub async fn expect_untouched(&self, run: &str, action: &str) {
        assert_eq!(self.statuses(run).await, (RunStatus::Running, vec![StepStatus::Pending]));
        assert_eq!((self.calls(action), self.recorded(run, "intent").await), (0, 0));
    }
}
