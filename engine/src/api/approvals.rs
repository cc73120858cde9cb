//! Deciding approvals.

use super::Context;
use super::page::{Page, Paging, admits};
use crate::tx::{Tx, transact};
use countersign_core::access::{Caller, Tier};
use countersign_core::approval::{
    Approval, ApprovalRequest, ApprovalStatus, ApprovalView, Asker, Ballot, Fact, Purpose, Used, Vote,
};
use countersign_core::ledger::{Entry, Index, Op, OpStatus, Row};
use countersign_core::spend::{Meter, MeterKey, Period};
use countersign_core::{ApprovalId, Code, Error, Result, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct ApprovalFilter {
    pub status: Option<ApprovalStatus>,
    pub action: Option<String>,
}

type Closing = fn(&Approval, &Caller, Timestamp) -> Result<Vec<Entry<Fact>>>;

impl Context {
    pub async fn request_approval_by_hand(&self, request: &ApprovalRequest) -> Result<ApprovalView> {
        self.caller.require(Tier::Write)?;
        Ok(transact!(self, |tx| {
            let terms = Asker { actor: &self.caller.actor, at: tx.stamp.at, catalog: &tx.catalog }
                .handmade(request.clone())?;
            let id = tx.new_approval_id();
            tx.open_approval(id, terms, None)?.view(tx.stamp.at)
        }))
    }

    /// With the plan that it is about, if it is about one.
    pub async fn approval(&self, id: ApprovalId) -> Result<ApprovalView> {
        let approval: Approval = self.get(id).await?;
        let plan = match approval.terms.run() {
            Some(run) => match self.run_plan(run).await {
                Err(Error { code: Code::NotFound, .. }) => None,
                plan => Some(plan?),
            },
            None => approval.plan()?.map(|plan| match approval.terms.purpose {
                Purpose::Standing { ref bounds, .. } => {
                    plan.preview_for_any_input(bounds.run_budget, &self.catalog())
                }
                _ => plan.preview(&self.catalog()),
            }),
        };
        let now = self.engine.now();
        let view = approval.view(now);
        let meter = if view.standing.is_some() {
            self.load::<Meter>(MeterKey::standing(id)).await?.state
        } else {
            None
        };
        let used = meter.map(|meter| Used {
            runs: meter.runs(Period::Total, now),
            spent: view
                .standing
                .as_ref()
                .filter(|bounds| !bounds.total_budget.is_open())
                .map(|_| meter.spent(Period::Total, now)),
        });
        Ok(ApprovalView { plan, used, covers: Some(approval.covers()), call: approval.call(), ..view })
    }

    pub async fn approvals(&self, filter: &ApprovalFilter, paging: &Paging) -> Result<Page<ApprovalView>> {
        let index = if filter.status == Some(ApprovalStatus::Pending) {
            Index::PendingApprovals
        } else {
            Index::Approvals
        };
        let select = |row: crate::ports::IndexRow| async move {
            let approval = self.get::<Approval>(row.key).await?;
            let view = ApprovalView { call: approval.call(), ..approval.view(self.engine.now()) };
            let is_wanted = filter.status.is_none_or(|status| status == view.status)
                && admits(&filter.action, &view.action);
            Ok(is_wanted.then_some(view))
        };
        self.page(index, paging, select).await
    }

    pub async fn votes(&self, id: ApprovalId, paging: &Paging) -> Result<Page<Vote>> {
        let votes = self.get::<Approval>(id).await?.votes.into_iter().enumerate();
        Ok(paging.of(votes.map(|(position, vote)| (format!("{position:03}"), vote))))
    }

    /// A vote that is refused is recorded too.
    pub async fn vote(&self, id: ApprovalId, ballot: &Ballot) -> Result<ApprovalView> {
        transact!(self, |tx| {
            let loaded = tx.load::<Approval>(id).await?;
            let (approval, now) = (loaded.get()?, tx.stamp.at);
            match self.cast(&tx, approval, ballot) {
                Ok(entries) => Ok(tx.decide_approval(&loaded, &entries)?.view(now)),
                Err(error) if error.code == Code::Invalid => Err(error),
                Err(error) => Err(self.note_refused_vote(&mut tx, approval, error)),
            }
        })
    }

    pub(super) fn cast(&self, tx: &Tx, approval: &Approval, ballot: &Ballot) -> Result<Vec<Entry<Fact>>> {
        let entries = approval.vote(&self.caller, ballot, tx.stamp.at)?;
        approval.check_signature(self.tenant(), &self.caller.actor, ballot, &tx.catalog).map(|()| entries)
    }

    pub(super) fn note_refused_vote(&self, tx: &mut Tx, approval: &Approval, error: Error) -> Error {
        tx.note(&Row {
            approval_ref: Some(approval.id),
            gate_status: approval.status(tx.stamp.at).into(),
            plan_hash: approval.terms.plan_hash(),
            result: Some(error.message.clone()),
            ..Row::new(
                tx.stamp,
                &self.caller.actor,
                ("approval", &approval.id.to_string()),
                Op::Decision,
                OpStatus::Blocked,
            )
        });
        error
    }

    pub async fn cancel_approval(&self, id: ApprovalId) -> Result<ApprovalView> {
        self.caller.require(Tier::Write)?;
        self.close_approval(id, Approval::cancel).await
    }

    pub async fn revoke_approval(&self, id: ApprovalId) -> Result<ApprovalView> {
        self.close_approval(id, Approval::revoke).await
    }

    async fn close_approval(&self, id: ApprovalId, closing: Closing) -> Result<ApprovalView> {
        Ok(transact!(self, |tx| {
            let loaded = tx.load::<Approval>(id).await?;
            tx.decide_approval(&loaded, &closing(loaded.get()?, &self.caller, tx.stamp.at)?)?
                .view(tx.stamp.at)
        }))
    }
}
