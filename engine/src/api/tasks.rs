//! Tasks and their executions. An execution is queued until its plan is approved, and then starts by itself.

use super::Context;
use super::page::{Page, Paging};
use super::runs::Wait;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::approval::Asker;
use countersign_core::ledger::{Change, Index, Op, OpStatus, Row};
use countersign_core::machine::{Execution, Run, Warrant};
use countersign_core::plan::{Body, Plan, Subject, SubjectKind};
use countersign_core::source::Document;
use countersign_core::task::{Task, TaskDraft};
use countersign_core::{ApprovalId, Error, Hash, Result, RunId};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecutionRequest {
    pub input: Option<serde_json::Value>,
    /// The hash that was previewed. If the plan is now another, the request is refused.
    pub plan_hash: Option<Hash>,
}

impl Context {
    pub async fn create_task(&self, document: &Document) -> Result<Task> {
        self.caller.require(Tier::Write)?;
        let (draft, actor) = (TaskDraft::read(document)?, &self.caller.actor);
        Ok(transact!(self, |tx| {
            let task = Task {
                id: tx.new_id().to_string(),
                draft: draft.clone(),
                owner_actor: actor.clone(),
                created_at: tx.stamp.at,
            };
            tx.save(&tx.blank(&task.id), &task, Change::Create, actor);
            task
        }))
    }

    pub async fn task(&self, id: &str) -> Result<Task> {
        self.get(id).await
    }

    pub async fn tasks(&self, paging: &Paging) -> Result<Page<Task>> {
        self.page(Index::Tasks, paging, |row| async { self.get(row.key).await.map(Some) }).await
    }

    pub async fn execute(&self, id: &str, request: &ExecutionRequest) -> Result<Execution> {
        let task: Task = self.get(id).await?;
        let (subject, actor) = (Subject::new(SubjectKind::Task, id, &task.draft.name), &self.caller.actor);
        transact!(self, |tx| {
            let plan = tx
                .plan(subject.clone(), Body::Task(task.draft.program.clone()))
                .await
                .with_input(request.input.as_ref());
            let catalog = tx.catalog.clone();
            match self.admit(&plan, request) {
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
                    let terms = Asker { actor, at: tx.stamp.at, catalog: &catalog }.plan(&plan, Some(id));
                    let decision = Run::create(tx.stamp, id, actor, plan, Warrant::Awaited(approval), None);
                    let (run, _) = tx.enact(&tx.blank(id), "create", decision).await?;
                    terms
                        .shortfall(subject.pair(), &catalog)
                        .into_iter()
                        .for_each(|concern| tx.raise(concern));
                    tx.wake(run.stream(), terms.expires_at);
                    tx.open_approval(approval, terms, None)?;
                    Ok(run.get()?.execution(&catalog))
                }
            }
        })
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

    pub async fn execution(&self, id: RunId, wait: &Wait) -> Result<Execution> {
        let run = self.load_run(id, None).await?;
        if run.get()?.plan.subject.kind != SubjectKind::Task {
            return Err(Error::not_found("execution", id));
        }
        Ok(self.await_run(run, wait).await?.execution(&self.catalog()))
    }
}
