//! Writes a run's decision, and the approvals and charges that go with it, into a transaction.

use super::Tx;
use crate::streams::Loaded;
use countersign_core::approval::{self, Approval, Standing, Terms};
use countersign_core::claim::{self, Claim};
use countersign_core::ledger::{Entry, Kind};
use countersign_core::machine::{Cause, Decision, Dispatch, Effect, Run, Warrant};
use countersign_core::notice::{EventType, Notice};

use countersign_core::spend::{Meter, MeterKey, Meters, Movement};
use countersign_core::{Actor, ApprovalId, Json, Result, RunId};
use std::collections::BTreeSet;

/// A run's head is logged whenever it comes to rest, and this often while it is on the move.
const UNLOGGED_COMMITS: u64 = 256;

/// A run with relatives claims this key as it ends. Unlike its own stream, the claim stays still until then.
fn end_of(run: RunId) -> countersign_core::Hash {
    claim::key("ended", &[&run.to_string()])
}

impl Tx<'_> {
    /// A relative that has ended. If it has not, the commit fails should it end first.
    pub async fn guard_relative(&mut self, id: RunId) -> Result<Option<Run>> {
        let ending = self.load::<Claim>(end_of(id)).await?;
        if ending.state.is_some() {
            return self.load(id).await?.into_state().map(Some);
        }
        self.check(&ending);
        Ok(None)
    }

    /// Reads an approval as a guard: the commit fails if it changes first.
    pub async fn guard_approval(&mut self, id: ApprovalId) -> Result<Loaded<Approval>> {
        if !self.approvals.contains_key(&id) {
            let loaded = self.load(id).await?;
            self.check(&loaded);
            self.approvals.insert(id, loaded);
        }
        Ok(self.approvals[&id].clone())
    }

    /// Reads meters as guards. They need no check: a call that takes anything from one appends to it.
    pub async fn guard_meters(&mut self, keys: BTreeSet<MeterKey>) -> Result<Meters> {
        let mut meters = Meters::new();
        for key in keys {
            meters.insert(key.clone(), self.guard_meter(&key).await?);
        }
        Ok(meters)
    }

    pub async fn guard_meter(&mut self, key: &MeterKey) -> Result<Meter> {
        Ok(self.meter(key).await?.state.unwrap_or_default())
    }

    async fn meter(&mut self, key: &MeterKey) -> Result<Loaded<Meter>> {
        if !self.meters.contains_key(key) {
            let loaded = self.load(key).await?;
            self.meters.insert(key.clone(), loaded);
        }
        Ok(self.meters[key].clone())
    }

    /// At most once for each meter in a transaction. If its line can move, the run at the head is woken.
    pub async fn move_meters(
        &mut self,
        movements: Vec<(MeterKey, Movement)>,
        mover: Option<RunId>,
    ) -> Result<()> {
        let now = self.stamp.at;
        for key in movements.iter().map(|(key, _)| key).collect::<BTreeSet<_>>() {
            let loaded = self.meter(key).await?;
            let before = loaded.state.clone().unwrap_or_default();
            let mut after = before.clone();
            movements
                .iter()
                .filter(|(moved, _)| moved == key)
                .for_each(|(_, movement)| after.apply(movement));
            if after == before {
                // What was decided still rests on it, as when one call took the place that another gave up.
                self.check(&loaded);
                continue;
            }
            self.keep(&loaded, &after);
            if let Some(next) = after.next_after(&before, now).filter(|next| Some(*next) != mover) {
                self.wake(&self.tenant.stream(Kind::Run, next), now);
            }
            let budgets = self.catalog.budgets.values().filter(|budget| budget.meter() == *key);
            self.concerns.extend(budgets.filter_map(|budget| budget.crossed(&before, &after, self.stamp.at)));
        }
        Ok(())
    }

    /// Appends the decision's entries, if it has any. Returns the run, and the calls to send once committed.
    pub async fn enact(
        &mut self,
        before: &Loaded<Run>,
        decision: Decision,
    ) -> Result<(Loaded<Run>, Vec<Dispatch>)> {
        let Decision { run, entries, effects, cause, due, .. } = decision;
        let after = if entries.is_empty() {
            self.check(before);
            before.clone()
        } else {
            let meters = self.meters.values().map(|meter| (meter.stream().clone(), meter.chain.len));
            let cause = Cause { read: self.batch.checks.iter().cloned().chain(meters).collect(), ..cause };
            // A run on the move is cached only now and then: whoever reads it catches up by a few commits.
            let is_over = run.status.has_ended();
            let is_worth_keeping =
                !is_over && (run.calls_in_flight().next().is_none() || before.chain.len % 16 == 15);
            // Ended runs would push everything else out of the cache, and out of the processor's.
            self.ended.extend(is_over.then(|| before.stream().clone()));
            let is_resting = is_over
                || run.calls_in_flight().next().is_none() && due.is_none_or(|due| due > self.stamp.at);
            let is_logged = run.plan.subject.kind.needs_approval()
                && (is_resting || (before.chain.len + 1).is_multiple_of(UNLOGGED_COMMITS));
            let after = self.append_uncached(before, &entries, run, Some(&cause));
            if is_logged {
                self.log_head(&after.chain, is_over && before.get().is_ok_and(|run| !run.status.has_ended()));
            }
            self.written.extend(is_worth_keeping.then(|| crate::recent::Kept::of(&after)).flatten());
            if let Some(snapshot) = after.get()?.snapshot(&after.chain) {
                let sealed = after.chain.seal_snapshot(self.stamp.id, &snapshot);
                self.put_blob(crate::streams::snapshot_name(after.stream()), Some(sealed));
            }
            after
        };
        let (mut calls, mut movements) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Send(dispatch) => calls.push(dispatch),
                Effect::OpenApproval(id, terms, call) => {
                    drop(self.ask_for(id, *terms, after.get()?.plan.subject.pair(), call)?)
                }
                Effect::StartTask(id, plan) => {
                    let parent = after.get()?;
                    let Decision { run, entries, cause, .. } = Run::create(
                        self.stamp,
                        id,
                        &parent.origin.actor,
                        *plan,
                        Warrant::Inherited(parent),
                        None,
                    );
                    let child = self.append_uncached(&self.blank(id), &entries, run, Some(&cause));
                    self.wake(child.stream(), self.stamp.at);
                }
                Effect::SpendApproval(id) => {
                    let approval = Box::pin(self.guard_approval(id)).await?;
                    self.append(&approval, &[Entry::bare(approval::Fact::Spent { run: after.get()?.id() })])?;
                }
                Effect::WithdrawApproval(id) => {
                    let approval = Box::pin(self.guard_approval(id)).await?;
                    if let Some(closing) = approval.get()?.withdraw(None, self.stamp.at) {
                        self.amend_approval(&approval, &[closing])?;
                    }
                }
                Effect::Publish(id, notice) => self.notices.push((id, notice)),
                Effect::Raise(concern) => self.raise(concern),
                Effect::Meter(key, movement) => movements.push((key, movement)),
            }
        }
        let relatives = before
            .state
            .as_ref()
            .filter(|_| after.get().is_ok_and(|run| run.status.has_ended()))
            .map(Run::relatives);
        if let Some(relatives) = relatives.filter(|relatives| !relatives.is_empty()) {
            let id = after.get()?.id();
            self.keep(&self.blank(end_of(id)), &Claim { holder: id.0, since: self.stamp.at });
            relatives
                .into_iter()
                .for_each(|run| self.wake(&self.tenant.stream(Kind::Run, run), self.stamp.at));
        }
        if !movements.is_empty() {
            Box::pin(self.move_meters(movements, Some(after.get()?.id()))).await?;
        }
        Ok((after, calls))
    }

    /// Raises a finding if too few people could approve.
    pub fn ask_for(
        &mut self,
        id: ApprovalId,
        terms: Terms,
        about: (&str, &str),
        subject: Option<Json>,
    ) -> Result<Approval> {
        terms.shortfall(about, &self.catalog).into_iter().for_each(|concern| self.raise(concern));
        self.open_approval(id, terms, subject)
    }

    pub fn open_approval(&mut self, id: ApprovalId, terms: Terms, subject: Option<Json>) -> Result<Approval> {
        self.open_with(id, vec![Approval::open(id, terms, subject)])
    }

    /// `entries` may hold its first vote as well.
    pub fn open_with(&mut self, id: ApprovalId, entries: Vec<Entry<approval::Fact>>) -> Result<Approval> {
        let loaded = self.append(&self.blank(id), &entries)?;
        let approval: &Approval = loaded.get()?;
        self.list_standing(approval)?;
        // A run watches the deadline of its own approvals.
        if approval.terms.run().is_none() && approval.is_recorded_pending() {
            self.wake(loaded.stream(), approval.terms.expires_at);
        }
        self.tell_of(
            approval,
            if approval.is_recorded_pending() {
                EventType::ApprovalRequested
            } else {
                EventType::ApprovalResolved
            },
        );
        loaded.into_state()
    }

    pub fn amend_approval(
        &mut self,
        before: &Loaded<Approval>,
        entries: &[Entry<approval::Fact>],
    ) -> Result<Approval> {
        let approval = self.append(before, entries)?.into_state()?;
        self.list_standing(&approval)?;
        if !approval.is_recorded_pending() {
            if approval.terms.run().is_none() {
                self.mark(before.stream(), None);
            }
            self.tell_of(&approval, EventType::ApprovalResolved);
        }
        Ok(approval)
    }

    /// As `amend_approval`, for a person's decision: the run that waits for it becomes due in the same commit.
    pub fn decide_approval(
        &mut self,
        before: &Loaded<Approval>,
        entries: &[Entry<approval::Fact>],
    ) -> Result<Approval> {
        let approval = self.amend_approval(before, entries)?;
        if let Some(run) = approval.terms.run().filter(|_| !approval.is_recorded_pending()) {
            self.wake(&self.tenant.stream(Kind::Run, run), self.stamp.at);
        }
        Ok(approval)
    }

    /// The catalog lists the standing approvals in force, so that starting a run reads nothing more, and fails if
    /// one is revoked meanwhile.
    fn list_standing(&mut self, approval: &Approval) -> Result<()> {
        let (catalog, id, engine) = (self.catalog.clone(), approval.id.to_string(), Actor::engine());
        let edit = match approval.standing() {
            Some(standing) => catalog.put(&engine, &id, &standing)?,
            None if catalog.standing.contains_key(&id) => catalog.remove::<Standing>(&engine, &id)?,
            None => return Ok(()),
        };
        let expired =
            catalog.standing.iter().filter(|(other, it)| **other != id && it.bounds.until <= self.stamp.at);
        let edits = expired.map(|(other, _)| catalog.remove::<Standing>(&engine, other)).chain([Ok(edit)]);
        self.edit_catalog(&edits.collect::<Result<Vec<_>>>()?)
    }

    fn tell_of(&mut self, approval: &Approval, event_type: EventType) {
        let (terms, at) = (&approval.terms, self.stamp.at);
        self.publish(|| {
            Notice::new(
                event_type,
                &terms.action,
                (&terms.subject_kind, &terms.subject_ref),
                &approval.view(at),
            )
        });
    }
}
