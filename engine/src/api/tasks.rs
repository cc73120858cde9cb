//! Storing tasks, and planning them.

use super::Context;
use super::agents::chosen_id;
use super::listing::{Items, Window};
use crate::tx::{Tx, transact};
use countersign_core::access::Tier;
use countersign_core::catalog::Catalog;
use countersign_core::claim::{self, Claim};
use countersign_core::ledger::{Change, Index};
use countersign_core::plan::{Body, Embedded, Plan, Subject, SubjectKind, TargetRef};
use countersign_core::source::Document;
use countersign_core::task::{Program, Task, TaskDraft};
use countersign_core::{Code, Error, Json, Result};
use serde_json::Value;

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

    /// The task with its agent's tools, settings and record as they are now, where they matter to it.
    async fn program(&self, task: &Task) -> Result<Program> {
        let Some(agent) = &task.agent_id else { return Ok(task.program.clone()) };
        let (agent, names) = (self.agent(agent).await?, &task.program.names);
        let inherits = !agent.tools.is_empty() && task.view()?["inherit_tools"] == true;
        let prompts = task.program.targets().iter().any(|target| matches!(target, TargetRef::Model(_)));
        if !inherits && !prompts && !names.contains("agent") && !names.contains("agent_tools") {
            return Ok(task.program.clone());
        }
        Ok(TaskDraft::read_under(&Document::json(task.document.text())?, Some(&agent))?.program)
    }

    pub(super) async fn plan_task(&self, task: &Task, catalog: &Catalog) -> Result<Plan> {
        let definition =
            (Subject::new(SubjectKind::Task, &task.id, &task.name), Body::Task(self.program(task).await?));
        Ok(self.engine.plan(&self.tenant, definition, Embedded::new(), catalog).await)
    }

    /// Plans a graph, with the tasks that its steps run as they are now.
    pub(super) async fn plan_graph(&self, subject: Subject, body: Body) -> Result<Plan> {
        let tasks = self.embedded(&body).await?;
        Ok(self.engine.plan(&self.tenant, (subject, body), tasks, &self.catalog()).await)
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
}
