//! Checks an approval by casting each of its votes again, under the rules that the server applies.

use super::case::Case;
use super::narration;
use crate::access::{Caller, Tier};
use crate::approval::{Approval, ApprovalStatus, Ballot, Choice, Fact, Purpose, Standing};
use crate::ledger::{Entry, Fold, Opened, Stamp};
use crate::signing::APPROVAL;
use crate::{ApprovalId, Millis, Timestamp};

/// On AWS a run may start on a reading of the catalog that a revocation has just overtaken, and clocks differ.
const SLACK: Millis = Millis::seconds(5);

/// An approval after each of its commits.
#[derive(Default)]
pub(super) struct History(Vec<(Stamp, Approval)>);

impl History {
    pub fn latest(&self) -> Option<&Approval> {
        self.0.last().map(|(_, approval)| approval)
    }

    pub fn at_length(&self, len: u64) -> Option<&Approval> {
        self.0.get((len as usize).checked_sub(1)?).map(|(_, approval)| approval)
    }

    /// As it was when a run's commit spent it.
    pub fn before_spending(&self, by: Stamp) -> Option<&Approval> {
        let spent =
            self.0.iter().position(|(stamp, approval)| *stamp == by && approval.spent_by.is_some())?;
        self.at_length(spent as u64)
    }

    pub fn standing_at(&self, time: Timestamp) -> Option<Standing> {
        let since = self.0.iter().position(|(_, approval)| approval.standing().is_some())?;
        let (granted, approval) = &self.0[since];
        let is_revoked = self.0[since..]
            .iter()
            .any(|(stamp, approval)| approval.standing().is_none() && stamp.at + SLACK < time);
        approval
            .standing()
            .filter(|standing| granted.at <= time + SLACK && time < standing.bounds.until && !is_revoked)
    }
}

impl Case<'_> {
    pub(super) fn approval(&self, id: ApprovalId) -> Result<&History, String> {
        self.approvals
            .get(&id)
            .ok_or_else(|| format!("it rests on approval {id}, which is missing or at fault"))
    }

    /// Approvals that stand serve many runs, so they outlast a case.
    pub(super) fn forget_single_approvals(&mut self) {
        self.approvals.retain(|_, history| {
            history.latest().is_some_and(|it| matches!(it.terms.purpose, Purpose::Standing { .. }))
        });
    }

    pub(super) fn take_approval(&mut self, id: ApprovalId, commit: &Opened<Fact>) -> Result<(), String> {
        let history = self.approvals.entry(id).or_default();
        history.0.truncate(commit.seq as usize);
        let (mut state, stamp, mut verdict) = (history.latest().cloned(), commit.stamp, None);
        for entry in &commit.entries {
            let called_for = verdict.take();
            match (&entry.fact, &state) {
                (fact, _) if called_for.as_ref() == Some(fact) => {}
                _ if called_for.is_some() => return Err("its votes call for another end".into()),
                (_, Some(Approval { is_erased: true, .. })) => {
                    return Err("an entry follows its erasure".into());
                }
                (Fact::Opened { id: own, terms }, _)
                    if *own != id || self.asked.remove(&id).is_some_and(|asked| asked != **terms) =>
                {
                    return Err("it is not the approval that was asked for".into());
                }
                (Fact::Voted { .. }, Some(approval)) => verdict = self.cast_again(approval, entry, stamp)?,
                (
                    Fact::Closed {
                        status: ApprovalStatus::Approved | ApprovalStatus::Rejected | ApprovalStatus::Pending,
                        ..
                    },
                    _,
                ) => {
                    return Err("it is decided without the votes that it needs".into());
                }
                (Fact::Spent { run }, _) if *self.spent.entry(id).or_insert(*run) != *run => {
                    return Err("it is spent on two runs".into());
                }
                _ => {}
            }
            Approval::apply(&mut state, stamp, entry).map_err(|error| error.message)?;
            self.tell(|| narration::of_approval(state.as_ref()?, &entry.fact, stamp.at));
        }
        match (verdict, state) {
            (None, Some(approval)) => self.approvals.entry(id).or_default().0.push((stamp, approval)),
            _ => return Err("it lacks the entry that its votes call for".into()),
        }
        Ok(())
    }

    /// Returns the entry that must follow, if the vote decides the approval.
    fn cast_again(
        &mut self,
        approval: &Approval,
        entry: &Entry<Fact>,
        stamp: Stamp,
    ) -> Result<Option<Fact>, String> {
        let Fact::Voted { decision, by, signature } = entry.fact.clone() else { return Ok(None) };
        let ballot = Ballot { decision, note: None, plan_hash: None, signature };
        let voter = Caller { actor: by.clone(), tier: Tier::Read, approver: true };
        let refused = |error: crate::Error| format!("the vote of {by} is not valid: {error}");
        let mut entries = approval.vote(&voter, &ballot, stamp.at).map_err(refused)?;
        let key = approval.signer(&self.tenant, &ballot).map_err(refused)?;
        match (&self.trust.signers, &key) {
            (Some(signers), Some(key)) if !signers.allows(by.name(), key, stamp.at) => {
                self.objections.push(format!("the vote of {by} is signed by {}, which the allowed signers do not give to {} at that time, in the namespace {APPROVAL}", key.fingerprint(), by.name()));
            }
            (Some(_), None) if decision == Choice::Approve && !self.trust.allows_unsigned => {
                self.objections.push(format!("the vote of {by} is not signed; pass --allow-unsigned to take the server's word for such votes"));
            }
            _ => {}
        }
        let signer_of = |vote: &crate::approval::Vote| {
            approval
                .signer(
                    &self.tenant,
                    &Ballot { decision: vote.decision, signature: vote.signature.clone(), ..ballot.clone() },
                )
                .ok()?
        };
        if key.is_some() && approval.votes.iter().any(|vote| signer_of(vote) == key) {
            return Err(format!("the vote of {by} is signed by the same key as an earlier one"));
        }
        self.report.counts.refusals += u64::from(decision == Choice::Reject && self.is_new);
        if decision == Choice::Approve && self.is_new {
            let counts = &mut self.report.counts;
            counts.votes += 1;
            counts.votes_at_terminal += u64::from(by.is_terminal());
            counts.signed_votes += u64::from(key.is_some());
        }
        Ok(entries.drain(1..).next().map(|entry| entry.fact))
    }
}
