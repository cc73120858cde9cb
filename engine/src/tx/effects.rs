//! Writes a run's decision, and the approvals and charges that go with it, into a transaction.

use super::Tx;
use crate::streams::Loaded;
use countersign_core::approval::{self, Approval, Terms};
use countersign_core::claim::{self, Claim};
use countersign_core::ledger::{Cause, Entry, Kind};
use countersign_core::machine::{Decision, Dispatch, Effect, Run, Warrant};
use countersign_core::notice::{EventType, Notice};
use countersign_core::plan::Plan;
use countersign_core::spend::{Meter, MeterKey, Meters};
use countersign_core::{ApprovalId, Result, RunId, Timestamp};
use std::collections::BTreeMap;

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

    /// Reads the meters of the budgets that can refuse this plan's calls. They need no check: a call that
    /// costs anything appends to them, and one that costs nothing cannot overspend.
    pub async fn guard_meters(&mut self, plan: &Plan) -> Result<Meters> {
        let catalog = self.catalog.clone();
        let mut meters = Meters::new();
        for target in plan.targets.values().flatten().filter(|target| target.is_metered()) {
            let keys: Vec<MeterKey> =
                catalog.budgets_guarding(&target.action_name).map(|budget| budget.meter()).collect();
            for key in keys {
                meters.insert(key.clone(), self.guard_meter(&key).await?.state.unwrap_or_default());
            }
        }
        Ok(meters)
    }

    async fn guard_meter(&mut self, key: &MeterKey) -> Result<Loaded<Meter>> {
        if !self.meters.contains_key(key) {
            let loaded = self.load(key).await?;
            self.meters.insert(key.clone(), loaded);
        }
        Ok(self.meters[key].clone())
    }

    /// Adds amounts, each with the time that it belongs to. At most once in a transaction.
    pub async fn charge(&mut self, charges: BTreeMap<MeterKey, Vec<(Timestamp, i64)>>) -> Result<()> {
        for (key, amounts) in charges {
            let loaded = self.guard_meter(&key).await?;
            let before = loaded.state.clone().unwrap_or_default();
            let mut after = before.clone();
            amounts.into_iter().for_each(|(at, micro_usd)| after.add(at, micro_usd));
            self.keep(&loaded, &after);
            let budgets = self.catalog.budgets.values().filter(|budget| budget.meter() == key);
            self.concerns.extend(budgets.filter_map(|budget| budget.crossed(&before, &after, self.stamp.at)));
        }
        Ok(())
    }

    /// Appends the decision's entries, if it has any. Returns the run, and the calls to send once committed.
    pub async fn enact(
        &mut self,
        before: &Loaded<Run>,
        event: &str,
        decision: Decision,
    ) -> Result<(Loaded<Run>, Vec<Dispatch>)> {
        let Decision { run, entries, effects, .. } = decision;
        let after = if entries.is_empty() {
            self.check(before);
            before.clone()
        } else {
            let meters = self.meters.values().map(|meter| (meter.stream().clone(), meter.chain.len));
            let cause = Cause {
                event: event.into(),
                read: self.batch.checks.iter().cloned().chain(meters).collect(),
            };
            // A run on the move is cached only now and then: whoever reads it catches up by a few commits.
            let is_worth_keeping = run.calls_in_flight().next().is_none() || before.chain.len % 16 == 1;
            let after = self.append_uncached(before, &entries, run, Some(&cause));
            self.written.extend(is_worth_keeping.then(|| crate::recent::Kept::of(&after)).flatten());
            if let Some(snapshot) = after.get()?.snapshot(&after.chain) {
                let sealed = after.chain.seal_snapshot(self.stamp.id, &snapshot);
                self.put_blob(crate::streams::snapshot_name(after.stream()), Some(sealed));
            }
            after
        };
        let (mut calls, mut charges) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for effect in effects {
            match effect {
                Effect::Send(dispatch) => calls.push(dispatch),
                Effect::OpenApproval(id, terms) => drop(self.open_approval(id, *terms, None)?),
                Effect::StartTask(id, plan) => {
                    let parent = after.get()?;
                    let Decision { run, entries, .. } = Run::create(
                        self.stamp,
                        id,
                        &parent.origin.actor,
                        *plan,
                        Warrant::Inherited(parent),
                        None,
                    );
                    let child = self.append_folded(&self.blank(id), &entries, run);
                    self.wake(child.stream(), self.stamp.at);
                }
                Effect::SpendApproval(id) => {
                    let approval = self.guard_approval(id).await?;
                    self.append(&approval, &[Entry::bare(approval::Fact::Spent { run: after.get()?.id() })])?;
                }
                Effect::WithdrawApproval(id) => {
                    let approval = self.guard_approval(id).await?;
                    if let Some(closing) = approval.get()?.withdraw(None, self.stamp.at) {
                        self.amend_approval(&approval, &[closing])?;
                    }
                }
                Effect::Publish(id, notice) => self.notices.push((id, notice)),
                Effect::Raise(concern) => self.raise(concern),
                Effect::Charge { action, micro_usd, at } => {
                    MeterKey::of_action(&action)
                        .into_iter()
                        .for_each(|key| charges.entry(key).or_default().push((at, micro_usd)));
                }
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
        if !charges.is_empty() {
            Box::pin(self.charge(charges)).await?;
        }
        Ok((after, calls))
    }

    pub fn open_approval(&mut self, id: ApprovalId, terms: Terms, plan: Option<&Plan>) -> Result<Approval> {
        let loaded = self.append(&self.blank(id), &[Approval::open(id, terms, plan)])?;
        let approval: &Approval = loaded.get()?;
        // A run watches the deadline of its own approvals.
        if approval.terms.run().is_none() {
            self.wake(loaded.stream(), approval.terms.expires_at);
        }
        self.tell_of(approval, EventType::ApprovalRequested);
        loaded.into_state()
    }

    pub fn amend_approval(
        &mut self,
        before: &Loaded<Approval>,
        entries: &[Entry<approval::Fact>],
    ) -> Result<Approval> {
        let approval = self.append(before, entries)?.into_state()?;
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
