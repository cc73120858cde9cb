//! Reading runs, waiting for them, and the commands that people give them.

use super::Context;
use super::listing::Items;
use super::page::{Page, Paging};
use crate::streams::Loaded;
use crate::tx::{Patience, Tx, transact};
use crate::watch::Watch;
use countersign_core::access::Tier;
use countersign_core::approval::{Approval, ApprovalStatus};
use countersign_core::catalog::route::Route;
use countersign_core::graph::{Step, StepKind};
use countersign_core::ledger::{Index, Stamp};
use countersign_core::machine::{
    Decision, PausedReason, Resolution, Run, RunStatus, RunView, StepStatus, Warrant,
};
use countersign_core::plan::{Body, Preview, Subject, SubjectKind};
use countersign_core::spend::Ceiling;
use countersign_core::workflow::Workflow;
use countersign_core::{Error, Json, Millis, Result, RunId, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Wait {
    /// Holds the answer for up to this many seconds (20 at most), until the run ends or waits for a person.
    pub wait: Option<u64>,
}

impl Wait {
    pub(super) const LONGEST: Self = Self { wait: Some(u64::MAX) };
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RunFilter {
    pub status: Option<RunStatus>,
    /// The id of a workflow or task.
    pub subject_ref: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RouteTest {
    pub destination: String,
    /// `delivered`, `failed`, or `pending` if it is still being tried.
    pub status: &'static str,
    pub detail: Option<String>,
}

impl Context {
    /// With `workflow`, a run of any other is not found.
    pub(super) async fn load_run(&self, id: RunId, workflow: Option<&str>) -> Result<Loaded<Run>> {
        let loaded = self.load::<Run>(id).await?;
        match workflow {
            Some(workflow) if loaded.get()?.plan.subject.id != workflow => {
                Err(Error::not_found("run of this workflow with the id", id))
            }
            _ => loaded.get().map(drop).map(|()| loaded),
        }
    }

    pub async fn run(&self, id: RunId, workflow: Option<&str>, wait: &Wait) -> Result<RunView> {
        let run = self.await_run(self.load_run(id, workflow).await?, wait).await?;
        let mut view = run.view(&self.catalog());
        for child in run.children().collect::<Vec<_>>() {
            view.show_child(self.load_run(child, None).await?.get()?.summary(&self.catalog()));
        }
        Ok(view)
    }

    /// The finished items of the loop that a task's `main` is in, or was in when it ended.
    pub async fn finished_items(&self, id: RunId) -> Result<Items<Json>> {
        let run = self.load_run(id, None).await?;
        let Some(recall) = run.get()?.recall_of_main() else { return Ok(Items { items: Vec::new() }) };
        Ok(Items { items: self.engine.recall(run.stream(), recall, u64::MAX).await?.in_order() })
    }

    /// The run that a command about `id` is for: a graph's task, if that is what is paused for this reason.
    async fn addressee(
        &self,
        id: RunId,
        workflow: Option<&str>,
        reason: PausedReason,
    ) -> Result<Loaded<Run>> {
        let run = self.load_run(id, workflow).await?;
        for child in run
            .get()?
            .children()
            .filter(|_| run.get().is_ok_and(|run| run.unknown_calls().next().is_none()))
            .collect::<Vec<_>>()
        {
            let child = self.load_run(child, None).await?;
            if child.get()?.paused_reason(&self.catalog()) == Some(reason) {
                return Ok(child);
            }
        }
        Ok(run)
    }

    /// The plan that a run executes.
    pub async fn run_plan(&self, id: RunId) -> Result<Preview> {
        let (run, catalog) = (self.load_run(id, None).await?.into_state()?, self.catalog());
        if run.erased_at().is_some() {
            return Err(Error::new(
                countersign_core::Code::NotFound,
                format!("the plan of run {id} was erased"),
            ));
        }
        let files = crate::actions::files::of_targets(run.plan.targets.keys(), &catalog).await;
        Ok(run.preview(&catalog, &files))
    }

    pub async fn runs(&self, filter: &RunFilter, paging: &Paging) -> Result<Page<RunView>> {
        let index = match (filter.status, &filter.subject_ref) {
            (Some(RunStatus::Queued | RunStatus::Running), _) => Index::OpenRuns,
            (Some(RunStatus::Failed | RunStatus::Cancelled), _) => Index::UnsuccessfulRuns,
            (_, Some(subject)) => Index::RunsOf(subject.clone()),
            (_, None) => Index::Runs,
        };
        let select = |row: crate::ports::IndexRow| async move {
            let run = self.load_run(row.key.parse()?, None).await?.into_state()?;
            let subject = &run.plan.subject;
            let is_wanted = subject.kind.needs_approval()
                && filter.status.is_none_or(|status| status == run.status)
                && super::page::admits(&filter.subject_ref, &subject.id);
            Ok(is_wanted.then(|| run.summary(&self.catalog())))
        };
        self.page(index, paging, select).await
    }

    pub async fn workflow_runs(
        &self,
        id: &str,
        filter: &RunFilter,
        paging: &Paging,
    ) -> Result<Page<RunView>> {
        self.get::<Workflow>(id).await?;
        self.runs(&RunFilter { subject_ref: Some(id.into()), ..filter.clone() }, paging).await
    }

    /// Waits until the run has ended, or can go no further without a person.
    pub(super) async fn await_run(&self, run: Loaded<Run>, wait: &Wait) -> Result<Run> {
        let Some(seconds @ 1..) = wait.wait else { return run.into_state() };
        let mut watch =
            Watch::start(&self.engine, run, Millis::seconds(seconds).min(limits::LONGEST_WAIT).duration())
                .await?;
        while !self.is_at_rest(watch.run.get()?).await? && watch.changed().await? {}
        watch.run.get().cloned()
    }

    async fn is_at_rest(&self, run: &Run) -> Result<bool> {
        if run.status.has_ended() {
            return Ok(true);
        }
        let is_paused = run.paused_reason(&self.catalog()).is_some();
        if run.is_active() || run.has_timer() && !is_paused {
            return Ok(false);
        }
        // An approval that is already decided means that the worker is about to go on.
        let awaited = run.awaited_approvals();
        for id in &awaited {
            if self.get::<Approval>(id).await?.status(self.engine.now()) != ApprovalStatus::Pending {
                return Ok(is_paused);
            }
        }
        Ok(is_paused || !awaited.is_empty())
    }

    /// Waits until a new run has done all that it can do at once.
    pub(super) async fn await_first_rest(&self, created: Loaded<Run>) -> Result<Run> {
        let mut watch = Watch::start(&self.engine, created, limits::LONGEST_WAIT.duration()).await?;
        while watch.run.get()?.is_active() && watch.changed().await? {}
        watch.run.get().cloned()
    }

    pub async fn cancel_run(
        &self,
        id: RunId,
        workflow: Option<&str>,
        reason: Option<&str>,
    ) -> Result<RunView> {
        let decide = |run: &Run, stamp| {
            if run.origin.actor != self.caller.actor {
                self.caller.require(Tier::Admin)?;
            }
            run.cancel(stamp, &self.caller.actor, reason)
        };
        self.command(self.load_run(id, workflow).await?, decide).await
    }

    /// `key` is the request's `Idempotency-Key`.
    pub async fn resume(
        &self,
        id: RunId,
        input: Option<&serde_json::Value>,
        key: Option<&str>,
    ) -> Result<RunView> {
        self.caller.require(Tier::Write)?;
        let input = Json::of(&self.masked(input).await?);
        self.command(self.addressee(id, None, PausedReason::AwaitingInput).await?, |run, stamp| {
            run.resume(stamp, input.clone(), key)
        })
        .await
    }

    pub async fn resolve(
        &self,
        id: RunId,
        workflow: Option<&str>,
        resolution: &Resolution,
    ) -> Result<RunView> {
        self.caller.require(Tier::Admin)?;
        let resolution =
            &Resolution { output: self.masked(resolution.output.as_ref()).await?, ..resolution.clone() };
        let decide = |run: &Run, stamp| run.resolve(stamp, &self.caller.actor, resolution);
        self.command(self.addressee(id, workflow, PausedReason::OutcomeUnknown).await?, decide).await
    }

    /// Opens the approval of another budget for a run.
    pub async fn request_budget(&self, id: RunId, budget: Ceiling) -> Result<RunView> {
        self.caller.require(Tier::Write)?;
        let decide =
            |run: &Run, stamp| run.request_budget(stamp, &self.caller.actor, budget, &self.catalog());
        self.command(self.load_run(id, None).await?, decide).await
    }

    /// Races the worker for the run's next commit, reading only what is new after each loss.
    pub(super) async fn command(
        &self,
        mut run: Loaded<Run>,
        decide: impl Fn(&Run, Stamp) -> Result<Decision>,
    ) -> Result<RunView> {
        let mut patience = Patience::default();
        loop {
            self.engine.refresh(&mut run).await?;
            let mut tx = Tx::begin(&self.engine, &self.tenant);
            let (after, _) = tx.enact(&run, decide(run.get()?, tx.stamp)?).await?;
            tx.wake(run.stream(), tx.stamp.at);
            match tx.commit().await {
                Ok(_) => return Ok(after.get()?.view(&self.catalog())),
                Err(error) => patience.wait(error).await?,
            }
        }
    }

    pub async fn test_route(&self, id: &str) -> Result<RouteTest> {
        self.caller.require(Tier::Admin)?;
        let (run, destination) = transact!(self, |tx| {
            let route = tx.catalog.get::<Route>(id)?.clone();
            if let Some(stop) = tx.catalog.stop_covering(&route.spec.destination) {
                return Err(stop.refusal());
            }
            let body = Body::graph(&[Step::alone("test", StepKind::NotifyTest { route_id: id.into() })]);
            let plan = tx.plan(Subject::new(SubjectKind::Route, id, &route.spec.name), body).await;
            (
                tx.create_run(&self.caller.actor, plan, Warrant::NotNeeded, Default::default()).await?,
                route.spec.destination.clone(),
            )
        });
        let step = self.await_run(run, &Wait::LONGEST).await?.summary(&self.catalog()).steps.remove(0);
        let status = match step.status {
            StepStatus::Notified => "delivered",
            status if status.has_failed() => "failed",
            _ => "pending",
        };
        Ok(RouteTest { destination, status, detail: step.detail })
    }
}
