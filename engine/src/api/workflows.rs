//! Authoring graphs: create, edit, restore, archive and dry-run.

use super::Context;
use super::page::{Page, Paging};
use crate::tx::{Tx, transact};
use countersign_core::access::Tier;
use countersign_core::catalog::{Catalog, WorkflowName};
use countersign_core::graph::{Draft, StepsUpdate};
use countersign_core::ledger::{Change, Kind};
use countersign_core::plan::{Body, Plan, Preview, Subject, SubjectKind};
use countersign_core::source::Document;
use countersign_core::spend::Ceiling;
use countersign_core::task::TaskDraft;
use countersign_core::workflow::Workflow;
use countersign_core::{Actor, ActorKind, CommitId, Error, Json, Result, Tenant, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowPatch {
    pub description: Option<String>,
    pub enabled: Option<bool>,
    /// The version that was edited. If the workflow has moved on, the change is refused.
    pub version: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    pub revision_id: String,
    pub version: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRun {
    pub input: Option<Value>,
    /// Only for a task.
    #[serde(default)]
    pub budget: Ceiling,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    /// A graph or a task, as it would be created.
    pub definition: Value,
    pub input: Option<Value>,
    /// Only for a task.
    #[serde(default)]
    pub budget: Ceiling,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct WorkflowFilter {
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub id: CommitId,
    pub op: Change,
    pub snapshot: Workflow,
    pub actor: Actor,
    pub actor_kind: ActorKind,
    pub at: Timestamp,
}

pub(super) fn definition(workflow: &Workflow) -> (Subject, Body) {
    (Subject::new(SubjectKind::Workflow, &workflow.id, &workflow.name), Body::graph(workflow.steps()))
}

impl Context {
    pub async fn create_workflow(&self, document: &Document) -> Result<Workflow> {
        self.caller.require(Tier::Write)?;
        Ok(transact!(self, |tx| {
            let draft = Draft::read(document, Some(&tx.catalog))?;
            if tx.catalog.workflows.contains_key(&draft.name) {
                return Err(Error::conflict(format!("a workflow named `{}` already exists", draft.name)));
            }
            let workflow = self.hashed(Workflow::new(draft, &self.caller.actor, tx.stamp), true).await?;
            self.store_item(&mut tx, &workflow.name, WorkflowName(workflow.id.clone()))?;
            tx.save(&tx.blank(&workflow.id), &workflow, Change::Create, &self.caller.actor);
            workflow
        }))
    }

    pub async fn replace_steps(&self, id: &str, document: &Document) -> Result<Workflow> {
        self.revise(id, Change::Update, |tx, current| {
            let update = StepsUpdate::read(document, &tx.catalog)?;
            Ok(current.revise(update.version, tx.stamp.at)?.with_steps(update.steps))
        })
        .await
    }

    pub async fn patch_workflow(&self, id: &str, patch: &WorkflowPatch) -> Result<Workflow> {
        self.revise(id, Change::Update, |tx, current| {
            limits::check_length(
                "description",
                patch.description.as_deref().unwrap_or_default(),
                limits::DESCRIPTION_CHARS,
            )?;
            let next = current.revise(patch.version, tx.stamp.at)?;
            let description = patch.description.clone().or(next.description).filter(|text| !text.is_empty());
            Ok(Workflow { description, enabled: patch.enabled.unwrap_or(next.enabled), ..next })
        })
        .await
    }

    pub async fn restore_workflow(&self, id: &str, restore: &Restore) -> Result<Workflow> {
        self.caller.require(Tier::Write)?;
        let earlier = self.find_revision(id, &restore.revision_id).await?.snapshot;
        let document = Document::json(Json::of(&json!({"steps": earlier.steps()})).text())?;
        self.revise(id, Change::Restore, |tx, current| {
            let next = current
                .revise(restore.version, tx.stamp.at)?
                .with_steps(StepsUpdate::read(&document, &tx.catalog)?.steps);
            Ok(Workflow { description: earlier.description.clone(), enabled: earlier.enabled, ..next })
        })
        .await
    }

    /// Frees the name and stops new runs. Revisions, runs and the ledger stay readable.
    pub async fn archive_workflow(&self, id: &str) -> Result<()> {
        let archive = |tx: &mut Tx, current: &Workflow| {
            let next = current.revise(None, tx.stamp.at)?;
            tx.edit_catalog(&[tx.catalog.remove::<WorkflowName>(&self.caller.actor, &next.name)?])?;
            Ok(Workflow { enabled: false, archived_at: Some(tx.stamp.at), ..next })
        };
        self.revise(id, Change::Archive, archive).await.map(drop)
    }

    async fn revise(
        &self,
        id: &str,
        change: Change,
        edit: impl Fn(&mut Tx, &Workflow) -> Result<Workflow>,
    ) -> Result<Workflow> {
        self.caller.require(Tier::Write)?;
        Ok(transact!(self, |tx| {
            let current = tx.load::<Workflow>(id).await?;
            let next = edit(&mut tx, current.get()?)?;
            let is_edited = next.steps != current.get()?.steps;
            let next = self.hashed(next, is_edited).await?;
            tx.save(&current, &next, change, &self.caller.actor);
            next
        }))
    }

    pub(super) async fn plan_workflow(&self, workflow: &Workflow) -> Result<Plan> {
        let (subject, body) = definition(workflow);
        self.plan_graph(subject, body).await
    }

    /// With `is_edited`, its steps are new, and the tasks that they name must exist.
    async fn hashed(&self, workflow: Workflow, is_edited: bool) -> Result<Workflow> {
        let plan = self.plan_workflow(&workflow).await?;
        if is_edited {
            plan.check_tasks()?;
        }
        Ok(Workflow { plan_hash: plan.plan_hash, ..workflow })
    }

    pub async fn workflow(&self, id: &str) -> Result<Workflow> {
        self.hashed(self.get(id).await?, false).await
    }

    pub async fn workflows(&self, filter: &WorkflowFilter, paging: &Paging) -> Result<Page<Workflow>> {
        let catalog = self.catalog();
        let named = catalog.workflows.iter().filter(|(name, _)| super::page::admits(&filter.name, name));
        let ids = paging.of(named.map(|(_, id)| (id.0.clone(), id.0.clone())));
        let workflows =
            futures_util::future::try_join_all(ids.items.iter().map(|id| self.workflow(id))).await?;
        Ok(ids
            .with_items(workflows.into_iter().map(|workflow| Workflow { steps: None, ..workflow }).collect()))
    }

    pub async fn revisions(&self, id: &str, paging: &Paging) -> Result<Page<Revision>> {
        let mut seq = paging.position()?.map_or(0, |(seq, _)| seq.saturating_add(1));
        let mut revisions = Vec::new();
        loop {
            let (commits, more) = self
                .engine
                .history::<Workflow>(self.tenant.stream(Kind::Workflow, id), seq, paging.limit() + 1)
                .await?;
            for commit in commits {
                for entry in commit.entries {
                    let (snapshot, actor) = (entry.payload()?.parse()?, entry.fact.actor);
                    let (id, op, at) = (commit.stamp.id, entry.fact.kind, commit.stamp.at);
                    revisions.push((
                        format!("{}.0", commit.seq),
                        Revision { id, op, snapshot, actor_kind: actor.kind(), actor, at },
                    ));
                }
                seq = commit.seq + 1;
            }
            if !more || revisions.len() > paging.limit() {
                return Ok(paging.finish(revisions));
            }
        }
    }

    async fn find_revision(&self, id: &str, revision_id: &str) -> Result<Revision> {
        let mut paging = Paging::default();
        loop {
            let page = self.revisions(id, &paging).await?;
            if let Some(found) =
                page.items.into_iter().find(|revision| revision.id.to_string() == revision_id)
            {
                return Ok(found);
            }
            paging.cursor = Some(
                page.cursor
                    .ok_or_else(|| Error::not_found("revision of this workflow with the id", revision_id))?,
            );
        }
    }

    pub async fn dry_run(&self, id: &str, request: &DryRun) -> Result<Preview> {
        let workflow: Workflow = self.get(id).await?;
        let plan = self.plan_workflow(&workflow).await?;
        Ok(Preview { enabled: workflow.enabled, ..self.preview(plan, request).await? })
    }

    pub async fn dry_run_task(&self, id: &str, request: &DryRun) -> Result<Preview> {
        self.preview(self.plan_task(&self.task(id).await?, &self.catalog()).await?, request).await
    }

    async fn preview(&self, plan: Plan, request: &DryRun) -> Result<Preview> {
        let input = self.masked(request.input.as_ref()).await?;
        let catalog = self.catalog();
        Ok(catalog.budgeted(plan.with_input(input.as_ref()), request.budget)?.preview(&catalog))
    }

    /// The dry run of a definition that is not stored. Its hash is the one that it will have once it is.
    pub async fn plan_definition(&self, request: &PlanRequest) -> Result<Preview> {
        let document = Document::json(Json::of(&request.definition).text())?;
        let (plan, enabled) =
            plan_document(self.tenant(), &document, request.input.as_ref(), &self.catalog(), Some(self))
                .await?;
        Ok(Preview { enabled, ..self.catalog().budgeted(plan, request.budget)?.preview(&self.catalog()) })
    }
}

/// Plans a graph or a task against a catalog. A store is needed only to find the tasks of `task` steps.
/// Also says whether it is enabled.
pub async fn plan_document(
    tenant: &Tenant,
    document: &Document,
    input: Option<&Value>,
    catalog: &Catalog,
    store: Option<&Context>,
) -> Result<(Plan, bool)> {
    let (subject, body, enabled) = if TaskDraft::is_task(document) {
        let draft = TaskDraft::read(document)?;
        (Subject::new(SubjectKind::Task, "", &draft.name), Body::Task(draft.program), true)
    } else {
        let draft = Draft::read(document, None)?;
        (Subject::new(SubjectKind::Workflow, "", &draft.name), Body::graph(&draft.steps), draft.enabled)
    };
    let (tasks, input) = match store {
        Some(context) => (context.embedded(&body).await?, context.masked(input).await?),
        None => (Default::default(), input.cloned()),
    };
    let store = store.map(|context| (&context.engine, &*context.tenant));
    let plan = crate::planning::plan(tenant, (subject, body), tasks, catalog, store)
        .await
        .with_input(input.as_ref());
    Ok((plan, enabled))
}
