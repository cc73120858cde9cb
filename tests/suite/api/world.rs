//! A server with one tenant, a person for each role, and an estate that points at a recording target.

use super::fixture::*;
use crate::support::Server;
use std::cell::Cell;

pub struct World {
    pub server: Server,
    pub target: Target,
    pub owner: Client,
    /// Requests and starts runs, unless a test says otherwise.
    pub admin: Client,
    pub editor: Client,
    pub viewer: Client,
    pub approver: Client,
    pub cosigner: Client,
    names: Cell<u32>,
    is_crowded: bool,
}

/// A saved workflow.
pub struct Flow {
    pub id: String,
    pub path: String,
    /// Where both phases of a run are posted.
    pub run: String,
    pub saved: Value,
}

impl Flow {
    pub fn at(&self, rest: &str) -> String {
        format!("{}/{rest}", self.path)
    }
}

impl World {
    pub async fn new() -> Self {
        Self::with(json!({})).await
    }

    /// For a test with hundreds of runs, whose export would take minutes from a stand-in for DynamoDB.
    pub async fn crowded() -> Self {
        let mut world = Self::new().await;
        world.is_crowded = true;
        world
    }

    /// `settings` are as for `set_estate`.
    pub async fn with(settings: Value) -> Self {
        let server = Server::start();
        let owner = server.owner("acme");
        let world = Self {
            target: Target::start().await,
            admin: owner.enrol("admin", "admin", &[]).await,
            editor: owner.enrol("editor", "write", &[]).await,
            viewer: owner.enrol("viewer", "read", &[]).await,
            approver: owner.enrol("approver", "read", &["approver"]).await,
            cosigner: owner.enrol("cosigner", "read", &["approver"]).await,
            names: Cell::new(0),
            is_crowded: false,
            server,
            owner,
        };
        world.set_estate(settings).await;
        world
    }

    /// Each action posts to the target's path of its name. `build`, `deploy` and `verify` have schedules of
    /// their names, `page` is behind the route `oncall`, and subscriptions lie under `hooks`.
    /// The default model costs a dollar for 1,000 tokens out. `settings` adds to or replaces the fields of actions
    /// and of that model, by name.
    pub async fn set_estate(&self, settings: Value) {
        let mut estate = json!({"routes": {"oncall": {"action": "page"}}});
        for name in ["build", "deploy", "verify"] {
            estate["actions"][name] = self.action(name);
            estate["schedules"][name] = json!({"action": name});
        }
        estate["actions"]["page"] = self.action("page").with(json!({"notifies": true}));
        estate["actions"]["hooks"] = json!({"http": {"prefix": self.target.url("hooks/")}, "notifies": true});
        estate["models"][MODEL] =
            json!({"base_url": self.target.url("v1"), "price": {"input": 0, "output": 1000}});
        for (name, fields) in settings.as_object().unwrap() {
            let section = if name == MODEL { "models" } else { "actions" };
            estate[section][name] = estate[section].get(name).unwrap_or(&json!({})).with(fields.clone());
        }
        self.owner.put(ESTATE, estate).await.expect(200);
    }

    pub fn action(&self, path: &str) -> Value {
        json!({"http": {"url": self.target.url(path)}})
    }

    /// How many requests a path of the target has had.
    pub fn sent(&self, path: &str) -> usize {
        self.target.received(path).len()
    }

    fn fresh_name(&self) -> String {
        format!("item-{}", self.names.replace(self.names.get() + 1))
    }

    pub async fn try_save(&self, steps: &[Value]) -> Reply {
        self.editor.post(WORKFLOWS, json!({"name": self.fresh_name(), "steps": steps})).await
    }

    pub async fn save(&self, steps: &[Value]) -> Flow {
        let saved = self.try_save(steps).await.expect(201);
        let path = member(WORKFLOWS, &saved);
        Flow { id: saved["id"].text().into(), run: format!("{path}/run"), path, saved }
    }

    pub async fn edit(&self, flow: &Flow, steps: &[Value]) -> Value {
        self.editor.put(&flow.at("steps"), json!({"steps": steps})).await.expect(200)
    }

    pub async fn restore_first(&self, flow: &Flow) -> Reply {
        let revisions = self.viewer.items(&flow.at("revisions")).await;
        self.editor.post(&flow.at("restore"), json!({"revision_id": revisions[0]["id"]})).await
    }

    pub async fn dry_run(&self, flow: &Flow) -> Value {
        self.viewer.post(&flow.at("dry-run"), NO_BODY).await.expect(200)
    }

    pub async fn change_schedule(&self, id: &str, patch: Value) -> Value {
        self.editor.patch(&format!("{SCHEDULES}/{id}"), patch).await.expect(200)
    }

    pub async fn set_schedule_status(&self, id: &str, status: &str) {
        self.change_schedule(id, json!({"desired_status": status})).await;
    }

    /// Phase 1 of a run, a retry or a fire. Gives the approval's id.
    pub async fn ask(&self, path: &str) -> String {
        self.admin.post(path, NO_BODY).await.expect(202)["approval_ref"].text().into()
    }

    pub async fn approve(&self, approval: &str) {
        self.approver.vote(approval, "approve").await.expect(200);
    }

    pub async fn approval(&self, id: &str) -> Value {
        self.viewer.read(&format!("{APPROVALS}/{id}")).await
    }

    /// Phase 1, and the vote.
    pub async fn grant(&self, path: &str) -> String {
        let approval = self.ask(path).await;
        self.approve(&approval).await;
        approval
    }

    /// Phase 2.
    pub async fn spend(&self, path: &str, approval: &str) -> Reply {
        self.admin.post(path, json!({"approval_ref": approval})).await
    }

    pub async fn both_phases(&self, path: &str) -> Reply {
        self.spend(path, &self.grant(path).await).await
    }

    /// Starts a run and answers at once, even if the target holds a call.
    pub async fn launch(&self, flow: &Flow) -> Value {
        self.both_phases(&format!("{}?wait=0", flow.run)).await.expect(200)["run"].take()
    }

    pub async fn start(&self, steps: &[Value]) -> Value {
        self.launch(&self.save(steps).await).await
    }

    pub async fn finish(&self, steps: &[Value]) -> Value {
        self.ended(&self.start(steps).await).await
    }

    pub async fn latest(&self, run: &Value) -> Value {
        self.viewer.read(&member(RUNS, run)).await
    }

    pub async fn until(&self, run: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || Some(self.latest(run).await).filter(&holds)).await
    }

    pub async fn ended(&self, run: &Value) -> Value {
        self.until(run, "the run ends", |run| run["finished_at"].is_string()).await
    }

    /// The run, once a step has this status.
    pub async fn reached(&self, run: &Value, step: &str, status: &str) -> Value {
        self.until(run, &format!("{step} is {status}"), |run| run.step(step)["status"] == status).await
    }

    /// The approval of the gate `hold`, once the run has come to it.
    pub async fn open_gate(&self, run: &Value) -> String {
        let has_opened = |run: &Value| run.step("hold")["approval_ref"].is_string();
        self.until(run, "the gate opens", has_opened).await.step("hold")["approval_ref"].text().into()
    }

    /// Approves the gate `hold`, and gives the run once it has ended.
    pub async fn pass_gate(&self, run: &Value) -> Value {
        self.approve(&self.open_gate(run).await).await;
        self.ended(run).await
    }

    pub async fn cancel(&self, run: &Value) -> Reply {
        self.admin.post(&under(RUNS, run, "cancel"), NO_BODY).await
    }

    pub async fn resolve(&self, run: &Value, happened: bool) -> Reply {
        let resolution = json!({"happened": happened, "evidence": "the target's own log"});
        self.admin.post(&under(RUNS, run, "resolve"), resolution).await
    }

    pub async fn rows(&self, filter: &str) -> Vec<Value> {
        self.viewer.items(&format!("{DECISIONS}?{filter}")).await
    }

    /// `filter` is empty, or begins with `&`.
    pub async fn rows_of(&self, run: &Value, filter: &str) -> Vec<Value> {
        self.rows(&format!("run_ref={}{filter}", run["id"].text())).await
    }

    /// `rule` is the policy's spec, without its `match`.
    pub async fn policy(&self, action: &str, rule: Value) -> Value {
        let spec = rule.with(json!({"match": {"action": action}}));
        self.owner
            .create(POLICIES, json!({"name": self.fresh_name(), "kind": "approval", "spec": spec}))
            .await
    }

    /// A budget of one dollar, with these further fields.
    pub async fn budget(&self, fields: Value) -> Value {
        let budget = json!({"name": self.fresh_name(), "limit_micro_usd": 1_000_000, "period": "total"});
        self.owner.create(BUDGETS, budget.with(fields)).await
    }

    pub async fn report_cost(&self, micro_usd: u64) {
        let cost = json!({"provider_ref": "provider", "model_ref": "model", "cost_micro_usd": micro_usd});
        self.editor.post(COST, cost).await.expect(202).has(json!({"accepted": true}));
    }

    /// A subscription whose events arrive at the target's path `hooks/<name>`.
    pub fn subscription(&self, name: &str, types: &[&str]) -> Value {
        json!({"name": name, "event_types": types, "endpoint": self.target.url(&format!("hooks/{name}"))})
    }

    pub async fn subscribe(&self, name: &str, types: &[&str]) -> Value {
        self.editor.create(SUBSCRIPTIONS, self.subscription(name, types)).await
    }

    pub async fn stop_estate(&self) -> Value {
        self.admin.create(STOPS, json!({"scope_kind": "estate", "reason": "incident"})).await
    }

    pub async fn stop_action(&self, action: &str) -> Value {
        self.admin
            .create(STOPS, json!({"scope_kind": "agent", "scope_ref": action, "reason": "incident"}))
            .await
    }

    pub async fn reenable(&self, stop: &Value) -> Reply {
        self.admin.post(&under(STOPS, stop, "reenable"), json!({"reason": "mended"})).await
    }

    pub async fn lift(&self, stop: &Value) -> Value {
        let pending = self.reenable(stop).await.expect(202);
        for person in [&self.approver, &self.cosigner] {
            person.vote(pending["approval"]["id"].text(), "approve").await.expect(200);
        }
        self.reenable(stop).await.expect(200)
    }

    pub async fn try_execute(&self, task: &Value, input: Value) -> Reply {
        self.editor.post(&under("/tasks", task, "executions"), json!({"input": input})).await
    }

    /// Saves a task and asks for its execution, which is then queued.
    pub async fn queue(&self, task: Value, input: Value) -> Value {
        self.try_execute(&self.editor.create("/tasks", task).await, input).await.expect(201)
    }

    /// Runs these steps as a task, under a fresh approval.
    pub async fn begin(&self, main: Value) -> Value {
        self.begin_with(json!({"name": "task", "main": main}), json!({})).await
    }

    pub async fn begin_with(&self, task: Value, request: Value) -> Value {
        let execution = self
            .editor
            .create(&under("/tasks", &self.editor.create("/tasks", task).await, "executions"), request)
            .await;
        self.approve(execution["metadata"]["approval_ref"].text()).await;
        execution
    }

    pub async fn complete(&self, main: Value) -> Value {
        self.ended(&self.begin(main).await).await
    }

    /// The approvals that a run waits for along its way, once there are this many.
    pub async fn awaited(&self, run: &Value, count: usize) -> Vec<Value> {
        let holds = |run: &Value| {
            run["status"] == "running"
                && run["awaited_approvals"].as_array().is_some_and(|all| all.len() == count)
        };
        let mut approvals = Vec::new();
        for id in self.until(run, "it waits for approvals", holds).await["awaited_approvals"].list() {
            approvals.push(self.approval(id.text()).await);
        }
        approvals
    }

    /// Both phases of a retry. Gives what the approver saw, and the new run once it has ended.
    pub async fn redrive(&self, run: &Value, request: Value) -> (Value, Value) {
        let path = under(RUNS, run, "retry");
        let approval = self.admin.post(&path, request.clone()).await.expect(202)["approval_ref"].take();
        let shown = self.approval(approval.text()).await;
        self.approve(approval.text()).await;
        let started = self
            .admin
            .post(&format!("{path}?wait=0"), request.with(json!({"approval_ref": approval})))
            .await
            .expect(200);
        (shown, self.ended(&started["run"]).await)
    }

    pub async fn entries(&self, run: &Value, kind: &str) -> Vec<Value> {
        let entries = self.viewer.items(&under(RUNS, run, "entries?limit=1000")).await;
        entries.into_iter().filter(|entry| entry["kind"] == kind).collect()
    }

    /// Approves a queued execution, and gives it once it has ended.
    pub async fn release(&self, execution: &Value) -> Value {
        self.approve(execution["metadata"]["approval_ref"].text()).await;
        self.ended(execution).await;
        self.viewer.read(&member("/executions", execution)).await
    }
}

/// Whatever a test has made happen, its proof must verify, with every commit replayed.
impl Drop for World {
    fn drop(&mut self) {
        let is_local = self.server.data().join("countersign.db").exists();
        if std::thread::panicking() || !self.server.is_running() || self.is_crowded && !is_local {
            return;
        }
        let audit = super::audit::Audit::new(&self.owner);
        for options in ["", "--no-payloads"].into_iter().take(if is_local { 2 } else { 1 }) {
            let report = audit.export(options).verified("");
            let is_whole = options.is_empty() && report["counts"]["erased_runs"] == 0;
            assert!(!is_whole || report["not_replayed"] == json!({}), "{report}");
        }
    }
}
