//! Deciding approvals.

use super::Context;
use super::page::{Page, Paging, admits};
use crate::tx::transact;
use countersign_core::access::{Caller, Tier};
use countersign_core::approval::{
    Approval, ApprovalRequest, ApprovalStatus, ApprovalView, Asker, Ballot, Fact, Vote,
};
use countersign_core::ledger::{Entry, Index, Op, OpStatus, Row};
use countersign_core::{ApprovalId, Code, Result, Timestamp};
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
            let id = ApprovalId(tx.new_id());
            tx.open_approval(id, terms, None)?.view(tx.stamp.at)
        }))
    }

    /// With the plan that it is about, if it is about one.
    pub async fn approval(&self, id: ApprovalId) -> Result<ApprovalView> {
        let approval: Approval = self.get(id).await?;
        let plan = match approval.terms.run() {
            Some(run) => Some(self.run_plan(run).await?),
            None => approval.plan()?.map(|plan| plan.preview(&self.catalog())),
        };
        Ok(ApprovalView { plan, ..approval.view(self.engine.now()) })
    }

    pub async fn approvals(&self, filter: &ApprovalFilter, paging: &Paging) -> Result<Page<ApprovalView>> {
        let index = if filter.status == Some(ApprovalStatus::Pending) {
            Index::PendingApprovals
        } else {
            Index::Approvals
        };
        let select = |row: crate::ports::IndexRow| async move {
            let view = self.get::<Approval>(row.key).await?.view(self.engine.now());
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
            match approval.vote(&self.caller, ballot, now) {
                Ok(entries) => Ok(tx.decide_approval(&loaded, &entries)?.view(now)),
                Err(error) if error.code == Code::Invalid => Err(error),
                Err(error) => {
                    tx.note(&Row {
                        approval_ref: Some(id),
                        gate_status: approval.status(now).into(),
                        plan_hash: approval.terms.plan_hash(),
                        result: Some(error.message.clone()),
                        ..Row::new(
                            tx.stamp,
                            &self.caller.actor,
                            ("approval", &id.to_string()),
                            Op::Decision,
                            OpStatus::Blocked,
                        )
                    });
                    Err(error)
                }
            }
        })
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
