//! Commands for approvers.

use super::args::{Approve, Remarks};
use super::author;
use super::client::{GOVERNANCE, ORCHESTRATION};
use super::exit::Exit;
use super::failure::Result;
use super::files::{FileKind, SourceFile, json_option};
use super::operate::Operator;
use super::output::Output;
use countersign_core::approval::{ApprovalStatus, ApprovalView, Choice, Statement};
use countersign_core::machine::RunView;
use countersign_core::signing;
use countersign_core::spend::Ceiling;
use countersign_core::{ApprovalId, Error, RunId};
use countersign_engine::api::access::Identity;
use serde_json::json;
use std::io::{Seek, Write};
use std::process::Command;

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

    pub async fn vote(&self, id: ApprovalId, remarks: &Remarks, decision: Choice) -> Result<()> {
        self.cast(id, remarks, decision).await?;
        self.approvals(Some(id), false).await
    }

    async fn cast(&self, id: ApprovalId, remarks: &Remarks, decision: Choice) -> Result<ApprovalView> {
        let signature = self.sign(id, remarks, decision).await?;
        let ballot = json!({"decision": decision, "note": remarks.note, "plan_hash": remarks.hash, "signature": signature});
        self.client.post(&format!("{GOVERNANCE}/approvals/{id}/decisions"), &ballot).await
    }

    /// OpenSSH does the signing, as it does for Git, so that passphrases, agents and hardware keys all work.
    async fn sign(&self, id: ApprovalId, remarks: &Remarks, decision: Choice) -> Result<Option<String>> {
        let Some(key) = &remarks.sign else { return Ok(None) };
        let approval: ApprovalView = self.client.get(&format!("{GOVERNANCE}/approvals/{id}")).await?;
        let Identity { tenant, .. } = self.client.get("/v1/m/identity").await?;
        // A signature cannot be taken back, so this is not left to the server.
        if let Some(seen) = remarks.hash.filter(|seen| Some(*seen) != approval.plan_hash) {
            return Err(Error::conflict(format!("approval {id} is not for the plan {seen}")).into());
        }
        let covers = &approval.covers.unwrap_or_default();
        let statement =
            Statement { tenant: &tenant, approval: id, decision, plan_hash: approval.plan_hash, covers }
                .to_string();
        statement.lines().for_each(|line| self.out.say(format!("Signing    {line}")));
        let sign = || {
            let mut message = tempfile::tempfile()?;
            message.write_all(statement.as_bytes())?;
            message.rewind()?;
            Command::new("ssh-keygen")
                .args(["-q", "-Y", "sign", "-n", signing::APPROVAL, "-f"])
                .arg(key)
                .stdin(message)
                .output()
        };
        let signed =
            sign().map_err(|cause| Error::invalid(format!("signing needs OpenSSH's ssh-keygen: {cause}")))?;
        match signed.status.success() {
            true => Ok(Some(String::from_utf8_lossy(&signed.stdout).into())),
            false => Err(Error::invalid(format!(
                "ssh-keygen cannot sign with {}: {}",
                key.display(),
                String::from_utf8_lossy(&signed.stderr).trim()
            ))
            .into()),
        }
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
            request["signature"] = json!(self.sign(id, remarks, Choice::Approve).await?);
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
        // The server leaves a signed vote to us, and the hash that was named for a single run is not this approval's.
        let is_own_to_sign = remarks.sign.is_some() && request.get("approval_ref").is_some();
        if approval.status == ApprovalStatus::Pending
            && (is_own_to_sign || approval.required_approvals == 1 && self.client.local().is_some())
        {
            let (hash, note) = (
                approval.plan.as_ref().map(|plan| plan.definition_hash),
                remarks.note.clone().filter(|_| request.get("approval_ref").is_none()),
            );
            let remarks = Remarks { hash, note, sign: remarks.sign.clone() };
            approval = self.cast(approval.id, &remarks, Choice::Approve).await?;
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
