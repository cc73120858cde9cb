//! Tasks and their executions. One that can reach an action is queued until its plan is approved, and then
//! starts by itself.

use super::Context;
use super::agents::{Fields, chosen_id};
use super::listing::{Direction, Items, Window};
use super::runs::Wait;
use crate::actions::files;
use crate::tx::{Tx, transact};
use countersign_core::access::Tier;
use countersign_core::approval::Asker;
use countersign_core::catalog::Quota;
use countersign_core::claim::{self, Claim};
use countersign_core::ledger::{Change, Index, Op, OpStatus, Row};
use countersign_core::machine::{Execution, Run, Warrant};
use countersign_core::plan::{Body, Embedded, Plan, Subject, SubjectKind};
use countersign_core::source::Document;
use countersign_core::spend::{Meter, Period};
use countersign_core::task::{Program, Task, TaskDraft};
use countersign_core::{ApprovalId, Code, Error, Hash, Json, Result, RunId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecutionRequest {
    pub input: Option<Value>,
    pub metadata: Option<Fields>,
    /// The hash that was previewed. If the plan is now another, the request is refused.
    pub plan_hash: Option<Hash>,
    /// Julep's SDK may send these three, which are ignored.
    pub output: Option<Value>,
    pub error: Option<Value>,
    pub transition_count: Option<Value>,
}

impl Context {
    /// Creates a task, or replaces the one with this id. Executions under way keep the version that they began with.
    pub async fn put_task(&self, agent: Option<&str>, id: Option<&str>, document: &Document) -> Result<Task> {
        self.caller.require(Tier::Write)?;
        let agent_id = match agent {
            Some(agent) => Some(self.agent(agent).await?.id),
            None => None,
        };
        let (draft, actor, id) =
            (TaskDraft::read(document)?, &self.caller.actor, id.map(chosen_id).transpose()?);
        Ok(transact!(self, |tx| {
            let id = id.clone().unwrap_or_else(|| tx.new_id().to_string());
            let stored = tx.load::<Task>(&id).await?;
            if stored.state.as_ref().is_some_and(|old| old.agent_id != agent_id) {
                return Err(Error::conflict(format!("task {id} belongs to another agent")));
            }
            let (change, created_at) = stored
                .state
                .as_ref()
                .map_or((Change::Create, tx.stamp.at), |old| (Change::Update, old.created_at));
            let (name, document, program) =
                (draft.name.clone(), Json::of(&draft.document_of(&id)), draft.program.clone());
            if let Some(canonical) = draft.canonical_name() {
                self.claim_name(&mut tx, canonical, &id).await?;
            }
            if let Some(same) = stored.state.as_ref().filter(|old| old.document == document) {
                return Ok(same.clone());
            }
            let task = Task {
                id,
                agent_id: agent_id.clone(),
                name,
                document,
                program,
                owner_actor: actor.clone(),
                created_at,
                updated_at: tx.stamp.at,
            };
            tx.save(&stored, &task, change, actor);
            task
        }))
    }

    async fn claim_name(&self, tx: &mut Tx<'_>, name: &str, id: &str) -> Result<()> {
        let claim = tx.load::<Claim>(claim::key("task", &[name])).await?;
        let holder = claim.state.as_ref().map(|claim| claim.holder.to_string());
        if let Some(other) = holder.as_ref().filter(|holder| *holder != id) {
            let other = tx.load::<Task>(other).await?;
            tx.check(&other);
            if other.get()?.view()?["canonical_name"] == name {
                return Err(Error::conflict(format!(
                    "task {} has the canonical name `{name}`",
                    other.get()?.id
                )));
            }
        }
        if holder.as_deref() != Some(id) {
            tx.keep(
                &claim,
                &Claim { holder: id.parse().expect("a task's id is a UUID"), since: tx.stamp.at },
            );
        }
        Ok(())
    }

    pub async fn task(&self, id: &str) -> Result<Task> {
        self.get(id.to_lowercase()).await
    }

    pub async fn tasks(&self, agent: Option<&str>, window: &Window) -> Result<Items<Value>> {
        let owner = match agent {
            Some(agent) => self.agent(agent).await?.id,
            None => String::new(),
        };
        let mut tasks: Vec<Task> = self.all(&Index::TasksOf(owner)).await?;
        tasks.sort_by_key(|task| task.created_at);
        Ok(window.of(tasks.iter().map(|task| Ok((task.updated_at, task.view()?))).collect::<Result<_>>()?))
    }

    /// The task with its agent's tools and record as they are now, where they matter to it.
    async fn program(&self, task: &Task) -> Result<Program> {
        let Some(agent) = &task.agent_id else { return Ok(task.program.clone()) };
        let (agent, names) = (self.agent(agent).await?, &task.program.names);
        if agent.tools.is_empty() && !names.contains("agent") && !names.contains("agent_tools") {
            return Ok(task.program.clone());
        }
        Ok(TaskDraft::read_under(&Document::json(task.document.text())?, Some(&agent))?.program)
    }

    pub async fn execute(&self, id: &str, request: &ExecutionRequest, wait: &Wait) -> Result<Execution> {
        let task = self.task(id).await?;
        let (subject, actor) = (Subject::new(SubjectKind::Task, &task.id, &task.name), &self.caller.actor);
        let program = self.program(&task).await?;
        let run = transact!(self, |tx| {
            let plan = tx
                .plan(subject.clone(), Body::Task(program.clone()))
                .await
                .with_input(request.input.as_ref());
            let (catalog, now) = (tx.catalog.clone(), tx.stamp.at);
            let admitted = match self.admit(&plan, request) {
                Ok(()) => self.count_execution(&mut tx).await?,
                refused => refused,
            };
            match admitted {
                Err(error) => {
                    let row = Row::new(tx.stamp, actor, subject.pair(), Op::RunRequest, OpStatus::Blocked);
                    tx.note(&Row {
                        plan_hash: Some(plan.plan_hash),
                        result: Some(error.message.clone()),
                        ..row
                    });
                    Err(error)
                }
                Ok(()) => {
                    let (id, approval) = (RunId(tx.new_id()), ApprovalId(tx.new_id()));
                    let terms = plan
                        .needs_approval()
                        .then(|| Asker { actor, at: now, catalog: &catalog }.plan(&plan, Some(id)));
                    let warrant =
                        if terms.is_some() { Warrant::Awaited(approval) } else { Warrant::NotNeeded };
                    let mut decision = Run::create(tx.stamp, id, actor, plan, warrant, None);
                    if let Some(metadata) = request.metadata.as_ref().filter(|metadata| !metadata.is_empty())
                    {
                        decision = decision.with_metadata(tx.stamp, Json::of(metadata));
                    }
                    let (run, _) = tx.enact(&tx.blank(id), "create", decision).await?;
                    tx.wake(run.stream(), terms.as_ref().map_or(now, |terms| terms.expires_at));
                    if let Some(terms) = terms {
                        terms
                            .shortfall(subject.pair(), &catalog)
                            .into_iter()
                            .for_each(|concern| tx.raise(concern));
                        tx.open_approval(approval, terms, None)?;
                    }
                    Ok(run)
                }
            }
        })?;
        self.as_execution(&self.await_run(run, wait).await?)
    }

    pub fn quota(&self) -> Quota {
        self.catalog().quota()
    }

    pub async fn set_quota(&self, quota: Quota) -> Result<Quota> {
        self.caller.require(Tier::Owner)?;
        Ok(transact!(self, |tx| self.store_item(&mut tx, "current", quota)?))
    }

    /// Counts in the commit that creates the run, and only under a quota. The inner error is the refusal.
    async fn count_execution(&self, tx: &mut Tx<'_>) -> Result<Result<()>> {
        let Some(limit) = tx.catalog.quota().executions_per_day else { return Ok(Ok(())) };
        let stored = tx.load::<Meter>("executions").await?;
        let mut meter = stored.state.clone().unwrap_or_default();
        if meter.spent(Period::Daily, tx.stamp.at) >= limit {
            return Ok(Err(Error::new(
                Code::Throttled,
                format!("the quota of {limit} executions a day is used up until midnight UTC"),
            )));
        }
        meter.add(tx.stamp.at, 1);
        tx.keep(&stored, &meter);
        Ok(Ok(()))
    }

    /// Plans a graph, with the tasks that its steps run as they are now.
    pub(super) async fn plan_graph(&self, subject: Subject, body: Body) -> Result<Plan> {
        let tasks = self.embedded(&body).await?;
        Ok(files::plan(self.tenant(), subject, body, tasks, &self.catalog()).await)
    }

    pub(super) async fn embedded(&self, body: &Body) -> Result<Embedded> {
        let mut tasks = Embedded::new();
        for id in body.task_ids().collect::<Vec<_>>() {
            let load = async {
                let task = self.task(id).await?;
                Ok((task.name.clone(), self.program(&task).await?))
            };
            match load.await {
                Err(Error { code: Code::NotFound, .. }) => {}
                task => drop(tasks.insert(id.clone(), task?)),
            }
        }
        Ok(tasks)
    }

    fn admit(&self, plan: &Plan, request: &ExecutionRequest) -> Result<()> {
        self.caller.require(Tier::Write)?;
        let catalog = self.catalog();
        if let Some(stop) = catalog.estate_stop() {
            return Err(stop.refusal());
        }
        plan.check_previewed(request.plan_hash)?;
        plan.check_input()?;
        plan.check_wired(&catalog)
    }

    pub(super) fn as_execution(&self, run: &Run) -> Result<Execution> {
        run.execution(&self.catalog()).ok_or_else(|| Error::not_found("execution", run.id()))
    }

    pub async fn execution(&self, id: RunId, wait: &Wait) -> Result<Execution> {
        self.as_execution(&self.await_run(self.load_run(id, None).await?, wait).await?)
    }

    pub async fn executions(&self, task: &str, window: &Window) -> Result<Items<Execution>> {
        let (index, mut items) = (Index::RunsOf(self.task(task).await?.id), Vec::new());
        for key in
            self.keys(&index, window.direction == Direction::Desc, window.offset, window.limit()).await?
        {
            items.push(self.execution(key.parse()?, &Wait::default()).await?);
        }
        Ok(Items { items })
    }
}
