//! The two-phase start, for a workflow's run, a run's retry and a schedule's direct fire.
//!
//! Phase 1 only opens an approval. Phase 2 spends it and creates the run in one commit. Every refusal is
//! recorded, and leaves the approval as it was.

use super::Context;
use super::runs::Wait;
use crate::streams::Loaded;
use crate::tx::{Extras, Tx, transact};
use countersign_core::access::Tier;
use countersign_core::approval::{Approval, ApprovalStatus, Asker};
use countersign_core::catalog::budget::BudgetAction;
use countersign_core::catalog::schedule::{DesiredStatus, Schedule};
use countersign_core::claim::{self, Claim};
use countersign_core::graph::{Step, StepKind};
use countersign_core::ledger::{GateStatus, Op, OpStatus, Row};
use countersign_core::machine::{Run, RunView, StepStatus, Warrant};
use countersign_core::plan::{Body, Plan, Subject, SubjectKind};
use countersign_core::spend::{Ceiling, Money};
use countersign_core::workflow::Workflow;
use countersign_core::{ApprovalId, Code, Error, Hash, Json, Result, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRequest {
    /// Absent in phase 1.
    pub approval_ref: Option<String>,
    /// The same in both phases. A retry keeps its run's input.
    pub input: Option<serde_json::Value>,
    /// The hash that was previewed. If the plan is now another, the request is refused.
    pub plan_hash: Option<Hash>,
    /// The workflow's version that was previewed, likewise.
    pub version: Option<u64>,
    /// In phase 1: if the caller's last request for this very plan is granted and unspent, answer with it.
    #[serde(default)]
    pub reuse_approval: bool,
    /// For a retry: run the definition as it is now, instead of the one that failed.
    #[serde(default)]
    pub latest: bool,
    /// For a task's retry: run this task instead.
    pub task_id: Option<String>,
    /// For a task's retry. By default, what the earlier run's came to.
    #[serde(default)]
    pub budget: Ceiling,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Phase {
    pub op: Op,
    pub op_status: OpStatus,
    pub plan_hash: Hash,
    pub approval_ref: Option<ApprovalId>,
    pub gate_status: GateStatus,
    pub requires_approval: Option<bool>,
    pub detail: String,
    pub dispatch_ref: Option<String>,
    /// Why it was refused, if it was.
    pub code: Option<Code>,
    pub run: Option<RunView>,
}

#[derive(Clone, Copy)]
pub enum Startable<'a> {
    Workflow(&'a str),
    /// A run, and the workflow that the request says it belongs to.
    Retry(RunId, Option<&'a str>),
    Schedule(&'a str),
}

struct Prepared {
    plan: Plan,
    /// Why it cannot start, whatever the approval says.
    obstacle: Option<Error>,
    /// The run that is retried, and the claim that lets it be retried once.
    earlier: Option<(Run, Loaded<Claim>)>,
}

enum Answer {
    /// Refused with an error body.
    Error(Error),
    Phase(Phase),
    Started(Phase, Box<Loaded<Run>>),
}

impl Phase {
    fn refused(self, gate_status: GateStatus, error: Error) -> Answer {
        let op_status = if matches!(error.code, Code::BudgetBlocked | Code::Throttled) {
            OpStatus::BudgetBlocked
        } else {
            OpStatus::Blocked
        };
        Answer::Phase(Self { op_status, gate_status, detail: error.message, code: Some(error.code), ..self })
    }
}

impl Context {
    pub async fn start(&self, what: Startable<'_>, request: &StartRequest, wait: &Wait) -> Result<Phase> {
        let answer = transact!(self, |tx| {
            let prepared = self.prepare(&mut tx, what, request).await?;
            let (subject, blank) = (prepared.plan.subject.clone(), blank_phase(&prepared.plan, request));
            let answer = self.answer(&mut tx, prepared, request, blank.clone()).await?;
            let unstarted = match &answer {
                Answer::Error(error) => {
                    Some(Phase { op_status: OpStatus::Blocked, detail: error.message.clone(), ..blank })
                }
                Answer::Phase(phase) => Some(phase.clone()),
                Answer::Started(..) => None,
            };
            if let Some(Phase { op, op_status, plan_hash, approval_ref, gate_status, detail, .. }) = unstarted
            {
                let row = Row::new(tx.stamp, &self.caller.actor, subject.pair(), op, op_status);
                tx.note(&Row {
                    plan_hash: Some(plan_hash),
                    approval_ref,
                    gate_status,
                    result: Some(detail),
                    ..row
                });
            }
            answer
        });
        match answer {
            Answer::Error(error) => Err(error),
            Answer::Phase(phase) => Ok(phase),
            Answer::Started(phase, run) if phase.op == Op::Fire => {
                Ok(fired(phase, self.await_run(*run, &Wait::LONGEST).await?.view(&self.catalog())))
            }
            Answer::Started(phase, run) => {
                let run = if wait.wait.is_some() {
                    self.await_run(*run, wait).await?
                } else {
                    self.await_first_rest(*run).await?
                };
                Ok(Phase { run: Some(run.view(&self.catalog())), ..phase })
            }
        }
    }

    async fn prepare(
        &self,
        tx: &mut Tx<'_>,
        what: Startable<'_>,
        request: &StartRequest,
    ) -> Result<Prepared> {
        let input = self.masked(request.input.as_ref()).await?;
        let (input, is_retry) = (input.as_ref(), matches!(what, Startable::Retry(..)));
        if !is_retry && (request.latest || request.task_id.is_some() || !request.budget.is_open()) {
            return Err(Error::invalid("`latest`, `task_id` and `budget` are only for a retry"));
        }
        match what {
            Startable::Workflow(id) => {
                let workflow = self.guard_workflow(tx, id).await?;
                let (subject, body) = super::workflows::definition(&workflow);
                let obstacle = workflow.check_runnable().and(workflow.check_version(request.version)).err();
                Ok(Prepared {
                    plan: self.plan_graph(subject, body).await?.with_input(input),
                    obstacle,
                    earlier: None,
                })
            }
            Startable::Schedule(id) => {
                let schedule = tx.catalog.get::<Schedule>(id)?;
                let subject = Subject::new(SubjectKind::Schedule, id, &schedule.spec.name);
                let body =
                    Body::graph(&[Step::alone("fire", StepKind::ScheduleFire { schedule_id: id.into() })]);
                let obstacle = (schedule.desired_status != DesiredStatus::Active)
                    .then(|| Error::conflict(format!("schedule {id} is not active")));
                Ok(Prepared { plan: tx.plan(subject, body).await.with_input(input), obstacle, earlier: None })
            }
            Startable::Retry(..) if input.is_some() => {
                Err(Error::invalid("a retry keeps its run's input; leave out `input`"))
            }
            Startable::Retry(id, workflow) => {
                Box::pin(self.prepare_retry(tx, self.load_run(id, workflow).await?, request)).await
            }
        }
    }

    async fn prepare_retry(
        &self,
        tx: &mut Tx<'_>,
        loaded: Loaded<Run>,
        request: &StartRequest,
    ) -> Result<Prepared> {
        tx.check(&loaded);
        let earlier = loaded.into_state()?;
        earlier.check_unerased()?;
        let (id, subject) = (earlier.id(), &earlier.plan.subject);
        let as_it_was = || self.plan_graph(subject.clone(), earlier.plan.body.clone());
        let (fresh, legacy, runnable) = match (subject.kind, &request.task_id) {
            (SubjectKind::Workflow, None) => {
                let workflow = self.guard_workflow(tx, &subject.id).await?;
                let fresh =
                    if request.latest { self.plan_workflow(&workflow).await? } else { as_it_was().await? };
                (fresh, None, workflow.check_runnable())
            }
            (SubjectKind::Task, other) => {
                let fresh = match other.as_ref().or(request.latest.then_some(&subject.id)) {
                    Some(task) => self.plan_task(&self.task(task).await?, &tx.catalog).await?,
                    None => as_it_was().await?,
                };
                let wired = fresh.check_wired(&tx.catalog);
                (fresh, Some(self.engine.legacy(&self.tenant, id).await?), wired)
            }
            (SubjectKind::Workflow, _) => return Err(Error::invalid("`task_id` is only for a task's run")),
            (kind, _) => {
                return Err(Error::invalid(format!(
                    "the run of a {} cannot be retried; start it anew",
                    kind.name()
                )));
            }
        };
        let fresh = fresh.with_budget(request.budget)?;
        let claim = tx.load::<Claim>(claim::key("retry", &[&id.to_string()])).await?;
        let retried = claim
            .state
            .as_ref()
            .map(|claim| Error::conflict(format!("run {id} was already retried as run {}", claim.holder)));
        let (plan, obstacle) =
            match runnable.and_then(|()| earlier.plan_retry(fresh.clone(), legacy.as_deref())) {
                Ok(plan) => (plan, retried),
                Err(obstacle) => (fresh, Some(obstacle)),
            };
        Ok(Prepared { plan, obstacle, earlier: Some((earlier, claim)) })
    }

    /// The hash is checked, and the snapshot taken, from this one read.
    async fn guard_workflow(&self, tx: &mut Tx<'_>, id: &str) -> Result<Workflow> {
        let loaded = tx.load::<Workflow>(id).await?;
        tx.check(&loaded);
        loaded.into_state()
    }

    async fn answer(
        &self,
        tx: &mut Tx<'_>,
        prepared: Prepared,
        request: &StartRequest,
        phase: Phase,
    ) -> Result<Answer> {
        let plan = &prepared.plan;
        let tier = if plan.subject.kind == SubjectKind::Task { Tier::Write } else { Tier::Admin };
        if let Some(error) = self.caller.require(tier).err().or(prepared.obstacle.clone()) {
            return Ok(Answer::Error(error));
        }
        let stop = match plan.subject.kind {
            SubjectKind::Schedule => plan
                .targets
                .values()
                .flatten()
                .find_map(|target| tx.catalog.stop_covering(&target.action_name)),
            _ => tx.catalog.estate_stop(),
        };
        if let Some(stop) = stop {
            let offered = match phase.approval_ref {
                Some(id) => self.get::<Approval>(id).await.ok(),
                None => None,
            };
            let gate_status =
                offered.map_or(GateStatus::NoGate, |approval| approval.status(tx.stamp.at).into());
            return Ok(phase.refused(gate_status, stop.refusal()));
        }
        if let Err(error) = plan.check_previewed(request.plan_hash) {
            return Ok(Answer::Error(error));
        }
        match (phase.op, phase.approval_ref) {
            (Op::RunRequest | Op::FireRequest, _) => {
                if let Err(error) = plan.check_input() {
                    return Ok(Answer::Error(error));
                }
                let Some(standing) = tx.use_standing(plan, &self.caller.actor).await? else {
                    return self.request_approval(tx, plan, request.reuse_approval, phase).await;
                };
                let run = tx
                    .create_run(
                        &self.caller.actor,
                        prepared.plan,
                        Warrant::Standing(&standing),
                        Extras::default(),
                    )
                    .await?;
                let (approval_ref, detail) = (Some(standing.id), standing.to_string());
                let started = Phase {
                    op: Op::Run,
                    op_status: OpStatus::Dispatched,
                    gate_status: GateStatus::Approved,
                    approval_ref,
                    detail,
                    ..phase
                };
                Ok(Answer::Started(started, run.into()))
            }
            (_, Some(id)) => match tx.guard_approval(id).await.map(|loaded| loaded.state) {
                Ok(Some(approval)) => self.spend_approval(tx, prepared, &approval, phase).await,
                Ok(None) => Ok(phase
                    .refused(GateStatus::Rejected, Error::forbidden(format!("there is no approval {id}")))),
                Err(cause) => Ok(Answer::Error(Error::new(
                    Code::ApprovalUnreadable,
                    format!("approval {id} cannot be read: {cause}"),
                ))),
            },
            (_, None) => Ok(phase.refused(
                GateStatus::Rejected,
                Error::forbidden("`approval_ref` is not the id of an approval"),
            )),
        }
    }

    async fn request_approval(
        &self,
        tx: &mut Tx<'_>,
        plan: &Plan,
        reuses: bool,
        phase: Phase,
    ) -> Result<Answer> {
        let (catalog, at) = (tx.catalog.clone(), tx.stamp.at);
        let terms = Asker { actor: &self.caller.actor, at, catalog: &catalog }.plan(plan, None);
        let latest = tx.load::<Claim>(claim::key("approval", &[&terms.action, &terms.subject_ref])).await?;
        let serves = |it: &Approval| match it.status(at) {
            ApprovalStatus::Approved => {
                reuses && it.spent_by.is_none() && it.terms.requested_by == self.caller.actor
            }
            status => status == ApprovalStatus::Pending,
        };
        let pending = match &latest.state {
            Some(claim) => Some(self.get::<Approval>(claim.holder).await?).filter(serves),
            None => None,
        };
        let approval = match pending {
            Some(approval) => approval,
            None => {
                let id = tx.new_id();
                tx.keep(&latest, &Claim { holder: id, since: at });
                tx.open_approval(ApprovalId(id), terms, Some(Json::of(plan)))?
            }
        };
        let (gate_status, detail) = match approval.terms.shortfall(plan.subject.pair(), &catalog) {
            _ if !approval.is_recorded_pending() => (GateStatus::Approved, approval.signatures()),
            Some(concern) => {
                tx.raise(concern.clone());
                (GateStatus::NoGate, concern.title)
            }
            None => (
                GateStatus::Pending,
                "once the approval is granted, send this request again with its `approval_ref`".into(),
            ),
        };
        let (approval_ref, requires_approval) = (Some(approval.id), Some(true));
        Ok(Answer::Phase(Phase {
            op_status: OpStatus::Requested,
            approval_ref,
            gate_status,
            requires_approval,
            detail,
            ..phase
        }))
    }

    async fn spend_approval(
        &self,
        tx: &mut Tx<'_>,
        prepared: Prepared,
        approval: &Approval,
        phase: Phase,
    ) -> Result<Answer> {
        let Prepared { plan, earlier, .. } = prepared;
        let started = Phase {
            op_status: OpStatus::Dispatched,
            gate_status: GateStatus::Approved,
            detail: approval.signatures(),
            ..phase.clone()
        };
        match (approval.admits(&plan, tx.stamp.at), approval.spent_by) {
            (Ok(()), _) => {}
            // A direct fire that is asked for again answers with what happened the first time.
            (Err((_, error)), Some(run)) if error.code == Code::Conflict && phase.op == Op::Fire => {
                return Ok(Answer::Started(started, tx.load(run).await?.into()));
            }
            (Err((gate_status, error)), _) => {
                let shortfall = approval
                    .terms
                    .shortfall(plan.subject.pair(), &tx.catalog)
                    .filter(|_| gate_status == GateStatus::Pending);
                let Some(concern) = shortfall else { return Ok(phase.refused(gate_status, error)) };
                tx.raise(concern.clone());
                return Ok(phase.refused(GateStatus::NoGate, Error::forbidden(concern.title)));
            }
        }
        if phase.op == Op::Fire {
            let priced = |target| {
                tx.catalog
                    .caps_on(target)
                    .map(move |cap| (cap, target.action.as_ref().map_or(0, |action| action.cost_micro_usd)))
            };
            let caps: Vec<_> = plan.targets.values().flatten().flat_map(priced).collect();
            let meters = tx.guard_meters(caps.iter().map(|(cap, _)| cap.meter.clone()).collect()).await?;
            let overdrafts = caps
                .into_iter()
                .filter_map(|(cap, cost)| cap.overdraft(Money::cost(cost as i64), &meters, tx.stamp.at));
            if let Some(overdraft) = overdrafts.min_by_key(|overdraft| overdraft.cap.action) {
                let code = if overdraft.cap.action == BudgetAction::Throttle {
                    Code::Throttled
                } else {
                    Code::BudgetBlocked
                };
                return Ok(phase.refused(GateStatus::Approved, Error::new(code, overdraft.detail)));
            }
        }
        let run = tx
            .create_run(
                &self.caller.actor,
                plan,
                Warrant::Granted(approval),
                Extras { earlier: earlier.as_ref().map(|(run, _)| run), metadata: None },
            )
            .await?;
        if let Some((_, claim)) = &earlier {
            tx.keep(claim, &Claim { holder: run.get()?.id().0, since: tx.stamp.at });
        }
        Ok(Answer::Started(started, run.into()))
    }
}

fn blank_phase(plan: &Plan, request: &StartRequest) -> Phase {
    let offered = request.approval_ref.as_deref().filter(|offered| !offered.is_empty());
    let op = match (plan.subject.kind, offered) {
        (SubjectKind::Schedule, None) => Op::FireRequest,
        (SubjectKind::Schedule, Some(_)) => Op::Fire,
        (_, None) => Op::RunRequest,
        (_, Some(_)) => Op::Run,
    };
    Phase {
        op,
        op_status: OpStatus::Blocked,
        plan_hash: plan.plan_hash,
        approval_ref: offered.and_then(|offered| offered.parse().ok()),
        gate_status: GateStatus::NoGate,
        requires_approval: None,
        detail: String::new(),
        dispatch_ref: None,
        code: None,
        run: None,
    }
}

/// A direct fire answers with the outcome of its one step.
fn fired(phase: Phase, run: RunView) -> Phase {
    let Some(step) = run.steps.first() else { return Phase { run: Some(run), ..phase } };
    let (op_status, code) = match step.status {
        StepStatus::Dispatched => (OpStatus::Dispatched, None),
        StepStatus::Pending | StepStatus::Executing => (OpStatus::Requested, None),
        StepStatus::BudgetBlocked => (OpStatus::BudgetBlocked, Some(Code::BudgetBlocked)),
        StepStatus::Unknown => (OpStatus::Unknown, Some(Code::DispatchFailed)),
        StepStatus::Blocked => (OpStatus::Blocked, Some(Code::DispatchFailed)),
        _ => (OpStatus::Failed, Some(Code::DispatchFailed)),
    };
    let (detail, dispatch_ref) = (step.detail.clone().unwrap_or(phase.detail), step.dispatch_ref.clone());
    Phase { op_status, code, detail, dispatch_ref, plan_hash: run.plan_hash, run: Some(run), ..phase }
}
