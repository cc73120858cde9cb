//! Approvals: votes counted by person, a deadline that needs no sweep, and a single use.

mod signature;
mod standing;
mod terms;

pub use signature::{SigningKeys, Statement};
pub use standing::{Bounds, Standing, StandingRequest};
pub use terms::{ApprovalRequest, Asker, BUILT_IN, CALL, FIRE, Purpose, RAISE, Terms};

use crate::access::{Caller, Tier};
use crate::catalog::policy::RiskTier;
use crate::ledger::{Entry, Fold, GateStatus, Index, Kind, Stamp};
use crate::plan::{Plan, Preview};
use crate::{Actor, ApprovalId, Error, Hash, Json, Result, RunId, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
    Canceled,
    Expired,
}

impl std::fmt::Display for ApprovalStatus {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

impl From<ApprovalStatus> for GateStatus {
    fn from(status: ApprovalStatus) -> Self {
        match status {
            ApprovalStatus::Pending => Self::Pending,
            ApprovalStatus::Approved => Self::Approved,
            ApprovalStatus::Rejected | ApprovalStatus::Canceled => Self::Rejected,
            ApprovalStatus::Expired => Self::Expired,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    Reject,
}

impl std::fmt::Display for Choice {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ballot {
    pub decision: Choice,
    pub note: Option<String>,
    /// The hash that the voter saw. If it is not this approval's, the vote is refused.
    pub plan_hash: Option<Hash>,
    /// What `ssh-keygen -Y sign -n countersign-approval` makes of the vote's statement.
    pub signature: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    pub decision: Choice,
    pub decider: Actor,
    pub decider_user: String,
    pub decided_at: Timestamp,
    pub note: Option<String>,
    pub signature: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    /// Its payload, if any, is the plan or the call to be approved.
    Opened {
        id: ApprovalId,
        terms: Arc<Terms>,
    },
    /// Its payload, if any, is the note.
    Voted {
        decision: Choice,
        by: Actor,
        #[serde(skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
    },
    /// `by` is absent when the deadline or the end of its run closes it.
    Closed {
        status: ApprovalStatus,
        by: Option<Actor>,
    },
    Spent {
        run: RunId,
    },
    /// Its payloads are destroyed.
    Erased {
        by: Actor,
    },
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub id: ApprovalId,
    pub terms: Arc<Terms>,
    pub opened_at: Timestamp,
    subject: Option<Json>,
    pub votes: Vec<Vote>,
    pub spent_by: Option<RunId>,
    pub is_erased: bool,
    /// As last written; `status` also looks at the clock.
    recorded: ApprovalStatus,
    decided_at: Option<Timestamp>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Approval")]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub action: String,
    pub subject_kind: String,
    pub subject_ref: String,
    pub requested_by: Actor,
    pub status: ApprovalStatus,
    pub risk_tier: RiskTier,
    pub required_approvals: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_signature: bool,
    /// The last line of what a voter signs. Left out of lists and events.
    pub covers: Option<String>,
    pub approve_count: usize,
    pub reject_count: usize,
    pub reason: Option<String>,
    pub policy_ref: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub escalate_at: Option<Timestamp>,
    pub escalated: bool,
    pub decided_at: Option<Timestamp>,
    pub plan_hash: Option<Hash>,
    /// The run that waits for it, or that spent it.
    pub run_ref: Option<RunId>,
    pub step_ref: Option<String>,
    /// What is being approved. Left out of lists.
    pub plan: Option<Preview>,
    /// Left out of events.
    pub call: Option<CallPreview>,
    pub standing: Option<Bounds>,
    /// What a standing approval's runs have used, where it limits that. Left out of lists.
    pub used: Option<Used>,
}

/// One call, as its approver sees it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallPreview {
    pub action: String,
    pub target: String,
    /// Exactly what is sent, but for the values of secrets.
    pub arguments: Json,
    /// What a model said as it asked for the call. Nothing vouches for it.
    pub explanation: Option<String>,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Used {
    pub runs: u64,
    /// Counted only under a `total_budget`.
    pub spent: Option<crate::spend::Money>,
}

impl Approval {
    pub fn open(id: ApprovalId, terms: Terms, subject: Option<Json>) -> Entry<Fact> {
        Entry { fact: Fact::Opened { id, terms: terms.into() }, payload: subject }
    }

    /// Approved, and still to be spent on a run.
    fn is_unspent(&self) -> bool {
        let is_for_plan = matches!(self.terms.purpose, Purpose::Start { .. } | Purpose::Release { .. });
        self.recorded == ApprovalStatus::Approved && is_for_plan && self.spent_by.is_none()
    }

    /// What it covers, if it is a standing approval that was granted and is not revoked.
    pub fn standing(&self) -> Option<Standing> {
        let Purpose::Standing { definition_hash, bounds } = &self.terms.purpose else { return None };
        let (id, definition_hash, bounds, approvers) =
            (self.id, *definition_hash, bounds.clone(), self.approvers().cloned().collect());
        (self.recorded == ApprovalStatus::Approved).then_some(Standing {
            id,
            definition_hash,
            bounds,
            approvers,
            is_signed: self.votes.iter().all(|vote| vote.signature.is_some()),
        })
    }

    pub fn status(&self, now: Timestamp) -> ApprovalStatus {
        if self.standing().is_some_and(|standing| now >= standing.bounds.until) {
            return ApprovalStatus::Expired;
        }
        // A queued run starts by itself. Only a stop or an outage can delay it, and neither may fail it.
        let can_expire =
            self.recorded == ApprovalStatus::Pending || self.is_unspent() && self.terms.run().is_none();
        if can_expire && now >= self.terms.expires_at { ApprovalStatus::Expired } else { self.recorded }
    }

    pub fn is_recorded_pending(&self) -> bool {
        self.recorded == ApprovalStatus::Pending
    }

    pub fn approvers(&self) -> impl Iterator<Item = &Actor> {
        self.votes.iter().filter(|vote| vote.decision == Choice::Approve).map(|vote| &vote.decider)
    }

    /// Who approved, in words for the ledger.
    pub fn signatures(&self) -> String {
        signatures(self.approvers())
    }

    fn require_pending(&self, now: Timestamp) -> Result<()> {
        match self.status(now) {
            ApprovalStatus::Pending => Ok(()),
            status => Err(Error::conflict(format!("approval {} is already {status}", self.id))),
        }
    }

    pub fn vote(&self, caller: &Caller, ballot: &Ballot, now: Timestamp) -> Result<Vec<Entry<Fact>>> {
        let by = &caller.actor;
        if !caller.may_decide() {
            return Err(Error::forbidden(format!(
                "only a person who is an admin or an approver decides, and {by} is not"
            )));
        }
        limits::check_note("note", ballot.note.as_deref().unwrap_or_default())?;
        if self.terms.bars(by) {
            return Err(Error::forbidden(match by.is_terminal() {
                true => {
                    "this approval needs several people, so each must vote with a token of their own".into()
                }
                false => format!("{by} made this request, so others must decide it"),
            }));
        }
        self.require_pending(now)?;
        if self.votes.iter().any(|vote| vote.decider == *by) {
            return Err(Error::conflict(format!("{by} has already voted")));
        }
        if let Some(seen) = ballot.plan_hash.filter(|seen| Some(*seen) != self.terms.plan_hash()) {
            let hint = if self.call().is_some() { "; name the hash of its call" } else { "" };
            return Err(Error::conflict(format!("approval {} is not for the plan {seen}{hint}", self.id)));
        }
        let fact =
            Fact::Voted { decision: ballot.decision, by: by.clone(), signature: ballot.signature.clone() };
        let mut entries = vec![Entry { fact, payload: ballot.note.as_ref().map(Json::of) }];
        if ballot.decision == Choice::Reject {
            entries.push(closed(ApprovalStatus::Rejected, Some(by)));
        } else if self.approvers().count() + 1 >= self.terms.required_approvals as usize {
            entries.push(closed(ApprovalStatus::Approved, Some(by)));
        }
        Ok(entries)
    }

    pub fn cancel(&self, caller: &Caller, now: Timestamp) -> Result<Vec<Entry<Fact>>> {
        if caller.actor != self.terms.requested_by && caller.tier < Tier::Admin {
            return Err(Error::forbidden("only the requester or an admin cancels an approval"));
        }
        self.require_pending(now)?;
        Ok(vec![closed(ApprovalStatus::Canceled, Some(&caller.actor))])
    }

    /// Whether this approval lets `plan` start now; if not, why, and how its gate stands.
    pub fn admits(&self, plan: &Plan, now: Timestamp) -> Result<(), (GateStatus, Error)> {
        let id = self.id;
        let approved_hash = match &self.terms.purpose {
            Purpose::Start { subject, plan_hash } if *subject == plan.subject.id => *plan_hash,
            _ => {
                let why = format!(
                    "approval {id} was not requested to start {} {}",
                    plan.subject.kind.name(),
                    plan.subject.name
                );
                return Err((GateStatus::Rejected, Error::forbidden(why)));
            }
        };
        let status = self.status(now);
        if let Some(run) = self.spent_by {
            return Err((
                status.into(),
                Error::conflict(format!("approval {id} was already spent on run {run}")),
            ));
        }
        if approved_hash != plan.plan_hash {
            let approved = self.plan().map_err(|error| (GateStatus::Expired, error))?;
            let changes = approved.map(|approved| plan.changes_since(&approved)).unwrap_or_default();
            return Err((
                GateStatus::Expired,
                Error::forbidden(format!("the plan is not the one that approval {id} covers: {changes}")),
            ));
        }
        match status {
            ApprovalStatus::Approved => Ok(()),
            _ => Err((status.into(), Error::forbidden(format!("approval {id} is {status}")))),
        }
    }

    pub fn plan(&self) -> Result<Option<Plan>> {
        self.subject.as_ref().filter(|_| self.terms.run().is_none()).map(Json::parse).transpose()
    }

    pub fn call(&self) -> Option<CallPreview> {
        self.subject.as_ref().filter(|_| matches!(self.terms.purpose, Purpose::Call { .. }))?.parse().ok()
    }

    /// Takes back a standing approval, or a plan's that was granted and not yet spent.
    pub fn revoke(&self, caller: &Caller, now: Timestamp) -> Result<Vec<Entry<Fact>>> {
        if caller.actor != self.terms.requested_by && caller.tier < Tier::Admin && !caller.may_decide() {
            return Err(Error::forbidden("only the requester, an approver or an admin revokes an approval"));
        }
        if !self.is_unspent() && self.standing().is_none() || self.status(now) != ApprovalStatus::Approved {
            return Err(Error::conflict(
                "only a standing approval in force, or a plan's that is granted and unspent, can be revoked",
            ));
        }
        Ok(vec![closed(ApprovalStatus::Canceled, Some(&caller.actor))])
    }

    /// Closes an approval that nobody needs to decide any more, if it is still recorded as pending.
    pub fn withdraw(&self, by: Option<&Actor>, now: Timestamp) -> Option<Entry<Fact>> {
        match self.status(now) {
            ApprovalStatus::Pending => Some(closed(ApprovalStatus::Canceled, by)),
            ApprovalStatus::Expired if self.is_recorded_pending() => {
                Some(closed(ApprovalStatus::Expired, None))
            }
            _ => None,
        }
    }

    /// After a restore: the original store may have spent, revoked or refused it. One that a run still waits for stays,
    /// because that run is held.
    pub fn void(&self, by: &Actor, now: Timestamp) -> Option<Entry<Fact>> {
        let is_awaited = self.is_recorded_pending() && self.terms.run().is_some();
        (self.is_live(now) && !is_awaited).then(|| closed(ApprovalStatus::Canceled, Some(by)))
    }

    /// Whether it can still be decided, or let a run start.
    fn is_live(&self, now: Timestamp) -> bool {
        self.is_open() && self.status(now) != ApprovalStatus::Expired
    }

    fn is_open(&self) -> bool {
        self.is_recorded_pending() || self.is_unspent() || self.standing().is_some()
    }

    /// No entry follows these, so an approval whose time is up is closed with them.
    pub fn erase(&self, by: &Actor, now: Timestamp) -> Result<Vec<Entry<Fact>>> {
        if self.is_live(now) && self.terms.run().is_none() {
            return Err(Error::conflict(format!(
                "approval {} is still in force; cancel or revoke it first",
                self.id
            )));
        }
        let closing = self.is_open().then(|| closed(ApprovalStatus::Expired, None));
        Ok(closing.into_iter().chain([Entry::bare(Fact::Erased { by: by.clone() })]).collect())
    }

    pub fn view(&self, now: Timestamp) -> ApprovalView {
        let terms = Terms::clone(&self.terms);
        let status = self.status(now);
        let waited_until = self.decided_at.unwrap_or(now.min(terms.expires_at));
        ApprovalView {
            id: self.id,
            status,
            approve_count: self.approvers().count(),
            reject_count: self.votes.len() - self.approvers().count(),
            created_at: self.opened_at,
            escalated: terms.escalate_at.is_some_and(|at| at <= waited_until),
            decided_at: self.decided_at,
            plan_hash: terms.plan_hash(),
            run_ref: terms.run().or(self.spent_by),
            call: None,
            used: None,
            standing: if let Purpose::Standing { bounds, .. } = &terms.purpose {
                Some(bounds.clone())
            } else {
                None
            },
            step_ref: if let Purpose::Gate { step, .. } | Purpose::Call { step, .. } = terms.purpose {
                Some(step)
            } else {
                None
            },
            plan: None,
            action: terms.action,
            subject_kind: terms.subject_kind,
            subject_ref: terms.subject_ref,
            requested_by: terms.requested_by,
            risk_tier: terms.risk_tier,
            required_approvals: terms.required_approvals,
            needs_signature: terms.needs_signature,
            covers: None,
            reason: terms.reason,
            policy_ref: terms.policy_ref,
            expires_at: self.standing().map_or(terms.expires_at, |standing| standing.bounds.until),
            escalate_at: terms.escalate_at,
        }
    }
}

fn signatures<'a>(approvers: impl Iterator<Item = &'a Actor>) -> String {
    let name = |actor: &Actor| match actor.is_terminal() {
        true => "the person at the local store's terminal".into(),
        false => actor.to_string(),
    };
    format!("approved by {}", approvers.map(name).collect::<Vec<_>>().join(" and "))
}

fn closed(status: ApprovalStatus, by: Option<&Actor>) -> Entry<Fact> {
    Entry::bare(Fact::Closed { status, by: by.cloned() })
}

impl Fold for Approval {
    const KIND: Kind = Kind::Approval;
    type Fact = Fact;

    fn apply(state: &mut Option<Self>, stamp: Stamp, entry: &Entry<Fact>) -> Result<()> {
        match (&entry.fact, state.as_mut()) {
            (Fact::Opened { id, terms }, None) => {
                *state = Some(Self {
                    id: *id,
                    terms: terms.clone(),
                    opened_at: stamp.at,
                    subject: entry.payload.clone(),
                    votes: Vec::new(),
                    spent_by: None,
                    is_erased: false,
                    recorded: ApprovalStatus::Pending,
                    decided_at: None,
                });
            }
            (Fact::Voted { decision, by, signature }, Some(approval)) => approval.votes.push(Vote {
                decision: *decision,
                decider: by.clone(),
                decider_user: by.name().into(),
                decided_at: stamp.at,
                note: entry.payload.as_ref().map(Json::parse).transpose()?,
                signature: signature.clone(),
            }),
            (Fact::Closed { status, .. }, Some(approval)) => {
                (approval.recorded, approval.decided_at) = (*status, Some(stamp.at))
            }
            (Fact::Spent { run }, Some(approval)) if approval.is_unspent() => approval.spent_by = Some(*run),
            (Fact::Erased { .. }, Some(approval)) => {
                (approval.is_erased, approval.subject) = (true, None);
                approval.votes.iter_mut().for_each(|vote| vote.note = None);
            }
            (fact, _) => return Err(Error::corrupt(format!("{fact:?} is out of place in an approval"))),
        }
        Ok(())
    }

    fn indexes(&self) -> Vec<Index> {
        std::iter::once(Index::Approvals)
            .chain(self.is_recorded_pending().then_some(Index::PendingApprovals))
            .collect()
    }
}
