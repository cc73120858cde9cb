//! A task's executions. One that can reach an action is queued until its plan is approved, unless a standing
//! approval covers it, and then starts by itself.

use super::Context;
use super::agents::Fields;
use super::listing::{Direction, Items, Window};
use super::runs::Wait;
use crate::streams::Loaded;
use crate::tx::{Extras, Tx, transact};
use countersign_core::access::Tier;
use countersign_core::catalog::Quota;
use countersign_core::ledger::{Index, Op, OpStatus, Row};
use countersign_core::machine::{Execution, Run, Warrant};
use countersign_core::plan::Plan;
use countersign_core::spend::{Ceiling, MeterKey, Movement, Period};
use countersign_core::{Code, Error, Hash, Json, Result, RunId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecutionRequest {
    pub input: Option<Value>,
    pub metadata: Option<Fields>,
    /// The most that the run may spend before someone raises it.
    #[serde(default)]
    pub budget: Ceiling,
    /// The hash that was previewed. If the plan is now another, the request is refused.
    pub plan_hash: Option<Hash>,
    /// Julep's SDK may send these three, which are ignored.
    pub output: Option<Value>,
    pub error: Option<Value>,
    pub transition_count: Option<Value>,
}

impl Context {
    pub async fn execute(&self, id: &str, request: &ExecutionRequest, wait: &Wait) -> Result<Execution> {
        let input = self.masked(request.input.as_ref()).await?;
        let metadata = request.metadata.clone().filter(|metadata| !metadata.is_empty()).map(Value::Object);
        let metadata = self.masked(metadata.as_ref()).await?.as_ref().map(Json::of);
        let run = transact!(self, |tx| {
            let task = tx.guard(id.to_lowercase()).await?;
            let plan = self.plan_task(&task, &tx.catalog).await?.with_input(input.as_ref());
            let plan = tx.catalog.budgeted(plan, request.budget)?;
            match self.admit(&mut tx, &plan, request).await? {
                Ok(()) => Ok(self.create_execution(&mut tx, plan, metadata.clone()).await?),
                Err(error) => {
                    let row = Row::new(
                        tx.stamp,
                        &self.caller.actor,
                        plan.subject.pair(),
                        Op::RunRequest,
                        OpStatus::Blocked,
                    );
                    tx.note(&Row {
                        plan_hash: Some(plan.plan_hash),
                        result: Some(error.message.clone()),
                        ..row
                    });
                    Err(error)
                }
            }
        })?;
        self.as_execution(&self.await_run(run, wait).await?)
    }

    async fn create_execution(
        &self,
        tx: &mut Tx<'_>,
        plan: Plan,
        metadata: Option<Json>,
    ) -> Result<Loaded<Run>> {
        let (actor, extras) = (&self.caller.actor, Extras { metadata, earlier: None });
        if !plan.needs_approval() {
            return tx.create_run(actor, plan, Warrant::NotNeeded, extras).await;
        }
        let Some(standing) = tx.use_standing(&plan, actor).await? else {
            let approval = tx.new_approval_id();
            return tx.create_run(actor, plan, Warrant::Awaited(approval), extras).await;
        };
        tx.create_run(actor, plan, Warrant::Standing(&standing), extras).await
    }

    /// The inner error is a refusal. Under a quota, it counts the execution in the commit that creates it.
    async fn admit(&self, tx: &mut Tx<'_>, plan: &Plan, request: &ExecutionRequest) -> Result<Result<()>> {
        let checked = self
            .caller
            .require(Tier::Write)
            .and_then(|()| tx.catalog.estate_stop().map_or(Ok(()), |stop| Err(stop.refusal())))
            .and_then(|()| plan.check_previewed(request.plan_hash))
            .and_then(|()| plan.check_input())
            .and_then(|()| plan.check_wired(&tx.catalog));
        let Some(limit) = tx.catalog.quota().executions_per_day.filter(|_| checked.is_ok()) else {
            return Ok(checked);
        };
        let (key, now) = (MeterKey::executions(), tx.stamp.at);
        if Box::pin(tx.guard_meter(&key)).await?.runs(Period::Daily, now) >= limit {
            return Ok(Err(Error::new(
                Code::Throttled,
                format!("the quota of {limit} executions a day is used up until midnight UTC"),
            )));
        }
        Box::pin(tx.move_meters(vec![(key, Movement::Run(now))], None)).await.map(Ok)
    }

    pub fn quota(&self) -> Quota {
        self.catalog().quota()
    }

    pub async fn set_quota(&self, quota: Quota) -> Result<Quota> {
        self.caller.require(Tier::Owner)?;
        Ok(transact!(self, |tx| self.store_item(&mut tx, "current", quota)?))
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
