//! Commands for approvers.

use super::args::{Approve, Remarks};
use super::author;
use super::client::{GOVERNANCE, ORCHESTRATION};
use super::exit::Exit;
use super::failure::Result;
use super::files::{FileKind, SourceFile, json_option};
use super::operate::Operator;
use super::output::Output;
use countersign_core::approval::{ApprovalStatus, ApprovalView};
use countersign_core::machine::RunView;
use countersign_core::spend::Ceiling;
use countersign_core::{ApprovalId, Error, RunId};
use serde_json::json;

impl Operator {
    pub async fn approvals(&self, id: Option<ApprovalId>, all: bool) -> Result<()> {
        let path = format!("{GOVERNANCE}/approvals");
        let Some(id) = id else {
            return self.list(&path, if all { "" } else { "status=pending" }, Output::approvals).await;
        };
        self.out
            .result(&self.client.get(&format!("{path}/{id}")).await?, |approval| self.out.approval(approval));
        Ok(())
    }

    pub async fn vote(&self, id: ApprovalId, remarks: &Remarks, decision: &str) -> Result<()> {
        self.cast(id, remarks, decision).await?;
        self.approvals(Some(id), false).await
    }

    async fn cast(
        &self,
        id: ApprovalId,
        Remarks { hash, note }: &Remarks,
        decision: &str,
    ) -> Result<ApprovalView> {
        let ballot = json!({"decision": decision, "note": note, "plan_hash": hash});
        self.client.post(&format!("{GOVERNANCE}/approvals/{id}/decisions"), &ballot).await
    }

    pub async fn stand(&self, Approve { subject, remarks, bounds, .. }: &Approve) -> Result<Exit> {
        let mut request = json!({
            "expires_in_seconds": bounds.expires, "max_runs": bounds.max_runs, "plan_hash": remarks.hash, "note": remarks.note,
            "input_schema": json_option("--input-schema", bounds.input_schema.as_deref())?,
            "run_budget": Ceiling { cost_micro_usd: bounds.budget, amount_micro_usd: bounds.amount_budget },
            "total_budget": Ceiling { cost_micro_usd: bounds.total_budget, amount_micro_usd: bounds.total_amount_budget },
        });
        if let Ok(id) = subject.parse::<ApprovalId>() {
            request["approval_ref"] = json!(id);
        } else {
            let file = SourceFile::read_definition(subject.as_ref())?;
            file.check(None)?;
            match file.kind() {
                FileKind::Task => {
                    request["task_id"] = author::store_task(&self.client, &file).await?["id"].take()
                }
                _ => request["workflow_id"] = author::store_graph(&self.client, &file).await?.id.into(),
            }
        }
        let mut approval: ApprovalView =
            self.client.post(&format!("{GOVERNANCE}/standing-approvals"), &request).await?;
        if approval.status == ApprovalStatus::Pending
            && approval.required_approvals == 1
            && self.client.local().is_some()
        {
            approval = self.cast(approval.id, remarks, "approve").await?;
        }
        self.approvals(Some(approval.id), false).await?;
        if approval.status == ApprovalStatus::Pending {
            self.out
                .say(format!("It stands once other people have run: countersign approve {}", approval.id));
            return Ok(Exit::Waiting);
        }
        Ok(Exit::Success)
    }

    pub async fn revoke(&self, id: ApprovalId) -> Result<()> {
        let approval: ApprovalView =
            self.client.post(&format!("{GOVERNANCE}/approvals/{id}/revoke"), &json!({})).await?;
        self.out.result(&approval, |_| self.out.say("Revoked. Runs that have already started go on."));
        Ok(())
    }

    pub async fn raise(&self, run: RunId, budget: Ceiling) -> Result<()> {
        if budget.is_open() {
            return Err(Error::invalid("give --budget or --amount-budget").into());
        }
        let mut run: RunView =
            self.client.post(&format!("{ORCHESTRATION}/runs/{run}/budget"), &budget).await?;
        let asked =
            run.awaited_approvals.pop().ok_or_else(|| Error::corrupt("the request opened no approval"))?;
        self.out.say(format!("To grant it: countersign approve {asked}"));
        self.approvals(Some(asked), false).await
    }
}
