//! Asking for a standing approval, or granting one together with a single run's.

use super::Context;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::approval::{Approval, ApprovalView, Asker, Ballot, Choice, Purpose, StandingRequest};
use countersign_core::ledger::Fold;
use countersign_core::plan::{Plan, SubjectKind};
use countersign_core::{ApprovalId, Error, Json, Result};

impl Context {
    pub async fn stand(&self, request: &StandingRequest) -> Result<ApprovalView> {
        let plan = match (request.approval_ref, &request.task_id, &request.workflow_id) {
            (Some(single), None, None) => return self.stand_by(single, request).await,
            (None, Some(task), None) => {
                self.caller.require(Tier::Write)?;
                let plan = self.plan_task(&self.task(task).await?, &self.catalog()).await?;
                plan.check_wired(&self.catalog()).map(|()| plan)?
            }
            (None, None, Some(workflow)) => {
                self.caller.require(Tier::Admin)?;
                self.plan_workflow(&self.get(workflow).await?).await?
            }
            _ => {
                return Err(Error::invalid(
                    "give exactly one of `approval_ref`, `task_id` and `workflow_id`",
                ));
            }
        };
        if let Some(seen) = request.plan_hash.filter(|seen| *seen != plan.definition_hash) {
            return Err(Error::conflict(format!(
                "the definition's hash is {}, not {seen}",
                plan.definition_hash
            )));
        }
        let id = transact!(self, |tx| {
            let (id, at) = (tx.new_approval_id(), tx.stamp.at);
            let terms = Asker { actor: &self.caller.actor, at, catalog: &tx.catalog }
                .standing(&plan, request.bounds(&plan, at)?);
            tx.ask_for(id, terms, plan.subject.pair(), Some(Json::of(&plan)))?.id
        });
        self.approval(id).await
    }

    /// Whoever asked for the single run stands as the requester, so the voter is again a second person.
    async fn stand_by(&self, single: ApprovalId, request: &StandingRequest) -> Result<ApprovalView> {
        let id = transact!(self, |tx| {
            let (loaded, at) = (tx.load::<Approval>(single).await?, tx.stamp.at);
            let approval = loaded.get()?;
            let plan = match approval.terms.purpose {
                Purpose::Release { run, .. } => {
                    Some(Plan::clone(&self.load_run(run, None).await?.get()?.plan))
                }
                Purpose::Start { .. } => approval.plan()?,
                _ => None,
            };
            let plan = plan.filter(|plan| plan.retry.is_none() && plan.subject.kind != SubjectKind::Schedule);
            let plan = plan.ok_or_else(|| {
                Error::invalid(format!("approval {single} is not for a first run of a task or a workflow"))
            })?;
            let terms = Asker { actor: &approval.terms.requested_by, at, catalog: &tx.catalog }
                .standing(&plan, request.bounds(&plan, at)?);
            let (note, plan_hash, signature) =
                (request.note.clone(), request.plan_hash, request.signature.clone());
            let ballot = Ballot { decision: Choice::Approve, note, plan_hash, signature };
            // Nobody can sign for an approval before it has an id.
            let is_voted_apart = terms.needs_signature || ballot.signature.is_some();
            match self.cast(&tx, approval, &ballot) {
                Err(error) => Err(self.note_refused_vote(&mut tx, approval, error)),
                Ok(votes) => {
                    tx.decide_approval(&loaded, &votes)?;
                    // The one run's input, and the note about it, have no part in what stands.
                    let (id, mut standing) = (tx.new_approval_id(), None);
                    let opened = Approval::open(
                        id,
                        terms,
                        Some(Json::of(&plan.with_exact_input(Json::empty_object()))),
                    );
                    Approval::apply(&mut standing, tx.stamp, &opened)?;
                    let votes = match is_voted_apart {
                        true => Vec::new(),
                        false => self.cast(
                            &tx,
                            &standing.expect("it is open"),
                            &Ballot { plan_hash: None, note: None, ..ballot },
                        )?,
                    };
                    Ok(tx.open_with(id, [vec![opened], votes].concat())?.id)
                }
            }
        })?;
        self.approval(id).await
    }
}
