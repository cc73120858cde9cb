//! One decision: everything that follows from an event, up to the next effect or wait.

use super::money::Shortfall;
use super::state::{Flow, Phase, StepState};
use super::task::FrameId;
use super::{
    Cause, Dispatch, Event, Fact, Legacy, Origin, Outcome, RULES, Recall, Report, Reservation, Run,
    RunStatus, StepStatus, Transition,
};
use crate::approval::{Approval, ApprovalStatus, Asker, Terms};
use crate::catalog::{Catalog, stop::Stop};
use crate::finding::Concern;
use crate::graph::StepKind;
use crate::ledger::{Entry, GateStatus, Stamp};
use crate::notice::Notice;
use crate::plan::Files;
use crate::spend::{MeterKey, Meters, Movement};
use crate::{ApprovalId, Json, Timestamp, limits};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// The guards, as they were read for this decision. The commit fails if any has moved since.
pub struct World<'a> {
    pub tenant: &'a crate::Tenant,
    pub catalog: &'a Catalog,
    pub files: &'a Files,
    /// An approval that could not be read is absent, and whatever waits for it keeps waiting.
    pub approvals: &'a BTreeMap<ApprovalId, Approval>,
    pub meters: &'a Meters,
    /// Those of the run's relatives that have ended.
    pub ended_relatives: &'a BTreeMap<crate::RunId, Run>,
    /// For a task's redrive.
    pub legacy: Option<&'a Arc<Legacy>>,
    pub platform: crate::estate::Platform,
    /// No call starts that could outlast this. The run is left due, for another worker.
    pub calls_end_by: Timestamp,
}

/// What must happen with a decision's entries. All but `Send` are part of the same commit.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Only once the commit is durable, and only by the worker that made it.
    Send(Dispatch),
    /// With the call that it is about, if it is about one.
    OpenApproval(ApprovalId, Box<Terms>, Option<Json>),
    StartTask(crate::RunId, Box<crate::plan::Plan>),
    SpendApproval(ApprovalId),
    WithdrawApproval(ApprovalId),
    Publish(uuid::Uuid, Notice),
    Raise(Concern),
    Meter(MeterKey, Movement),
}

#[derive(Debug)]
pub struct Decision {
    /// The run with `entries` applied.
    pub run: Run,
    pub entries: Vec<Entry<Fact>>,
    pub cause: Cause,
    pub effects: Vec<Effect>,
    /// When to look at the run again; `None` once nothing more can happen to it by itself.
    pub due: Option<Timestamp>,
    /// If set, the decision is void: read this, and decide again.
    pub lacks: Option<Recall>,
}

pub(super) struct Turn {
    pub run: Run,
    pub stamp: Stamp,
    pub cause: Cause,
    pub effects: Vec<Effect>,
    /// The stop that kept something from happening in this turn.
    pub held_by: Option<String>,
    /// What this turn's expressions have used.
    pub spent: countersign_expr::Spent,
    pub lacks: Option<Recall>,
    pub legacy: Option<Arc<Legacy>>,
    /// As they were read, with this turn's own movements.
    pub meters: Meters,
    pub moved_meters: BTreeSet<MeterKey>,
    /// The meters at which a call has had to wait its turn.
    pub lines: BTreeSet<MeterKey>,
    pub shortfall: Shortfall,
    /// Whether a call waits only for the run to have fewer approvals open.
    pub is_queueing_approvals: bool,
    /// Whether something that could have gone on was left for the next turn.
    pub is_cut_short: bool,
    entries: Vec<Entry<Fact>>,
    payload_bytes: usize,
    due: Timestamp,
}

impl Run {
    /// Takes in what the worker has heard of its calls, and goes on as far as the guards allow.
    pub fn advance(&self, stamp: Stamp, reports: &[Report], world: &World) -> Decision {
        let mut turn = Turn::new(self.clone(), stamp, Event::Advance);
        (turn.meters, turn.legacy) = (world.meters.clone(), world.legacy.cloned());
        for report in reports {
            let before = turn.entries.len();
            turn.take_report(report);
            if turn.entries.len() > before && !matches!(report.outcome, Outcome::Succeeded { .. }) {
                turn.cause.heard.push((turn.entries.len() - 1, report.outcome.clone()));
            }
        }
        turn.doubt_overdue_calls();
        if let Some(parent) = self.origin.parent.filter(|parent| world.ended_relatives.contains_key(parent)) {
            turn.abort(RunStatus::Cancelled, format!("run {parent}, of which it is a step, has ended"), None);
        }
        if !turn.run.status.has_ended() && !self.is_held {
            match self.freezing_stop(world.catalog) {
                Some(stop) => turn.held_by = Some(stop.id.clone()),
                None => turn.proceed(world),
            }
        }
        if !turn.is_cut_short || turn.run.status.has_ended() {
            turn.leave_lines();
        }
        turn.note_pause();
        turn.cause.note_world(&self.plan, world, turn.is_cut_short);
        turn.finish()
    }

    /// The stop that holds the whole run.
    pub(super) fn freezing_stop<'a>(&self, catalog: &'a Catalog) -> Option<&'a Arc<Stop>> {
        catalog.estate_stop().filter(|_| !self.is_exempt_from_stops())
    }

    pub(super) fn is_exempt_from_stops(&self) -> bool {
        matches!(self.plan.steps(), [step, ..] if matches!(step.kind, StepKind::Deliver { event_type, .. } if event_type.is_governance()))
    }
}

impl Turn {
    pub fn new(run: Run, stamp: Stamp, event: Event) -> Self {
        Self {
            run,
            stamp,
            cause: Cause { event, rules: RULES, ..Cause::default() },
            effects: Vec::new(),
            held_by: None,
            lacks: None,
            entries: Vec::with_capacity(8),
            payload_bytes: 0,
            spent: Default::default(),
            legacy: None,
            meters: Meters::new(),
            moved_meters: BTreeSet::new(),
            lines: BTreeSet::new(),
            shortfall: Shortfall::default(),
            is_queueing_approvals: false,
            is_cut_short: false,
            due: Timestamp::NEVER,
        }
    }

    pub fn record(&mut self, fact: Fact, payload: Option<Json>) {
        // A reply does not count: what follows from it must get into the same commit.
        if matches!(fact, Fact::Transition(_) | Fact::Reduced { .. } | Fact::Said { .. }) {
            self.payload_bytes += payload.as_ref().map_or(0, |payload| payload.text().len());
        }
        let entry = Entry { fact, payload };
        let holding = |run: &Run| {
            let call =
                run.calls.get(entry.fact.call()?).filter(|call| call.holding() != Default::default())?;
            Some((call.target.clone(), call.holding()))
        };
        let before = holding(&self.run);
        let folded = self.run.fold(self.stamp, &entry);
        assert!(folded.is_some(), "the machine decided an illegal entry: {:?}", entry.fact);
        let after = holding(&self.run);
        if let Some((target, _)) = before.as_ref().or(after.as_ref()) {
            let [before, after] =
                [&before, &after].map(|held| held.as_ref().map(|(_, holding)| *holding).unwrap_or_default());
            self.account(target, before, after);
        }
        if let Fact::Intent { target, reservation: Reservation { money, .. }, .. } = &entry.fact
            && !money.is_zero()
        {
            self.move_money(target, Movement::Spend(self.stamp.at, *money));
        }
        self.entries.push(entry);
    }

    /// For the one entry that makes a run, and so cannot be folded into it.
    pub fn begin_with(&mut self, entry: Entry<Fact>) {
        self.entries.push(entry);
    }

    pub fn set_step(&mut self, step: &str, state: StepState) {
        let StepState { status, detail, approval_ref, gate_status, dispatch_ref, until, reply, .. } = state;
        let fact = Fact::Step {
            step_ref: step.into(),
            status,
            detail,
            approval_ref,
            gate_status,
            dispatch_ref,
            until,
        };
        self.record(fact, reply);
    }

    pub fn end_step(&mut self, step: &str, status: StepStatus, detail: String) {
        self.set_step(step, StepState { status, detail: Some(detail), ..StepState::default() });
    }

    pub fn wake_at(&mut self, at: Timestamp) {
        self.due = self.due.min(at);
    }

    pub fn start(&mut self, approval: Option<&Approval>) {
        self.effects.extend(approval.map(|approval| Effect::SpendApproval(approval.id)));
        self.record(Fact::Started { detail: approval.map(Approval::signatures) }, None);
    }

    /// Ends the run without success.
    pub fn abort(&mut self, status: RunStatus, detail: String, gate_status: Option<GateStatus>) {
        self.abort_at(0, status, detail, None, gate_status);
    }

    /// `frame` is where a task's last transition stands, and `reason` says more than the public `detail`.
    pub fn abort_at(
        &mut self,
        frame: FrameId,
        status: RunStatus,
        detail: String,
        reason: Option<Json>,
        gate_status: Option<GateStatus>,
    ) {
        if let Flow::Task(_) = self.run.flow {
            self.run.raise.into_iter().for_each(|(id, _)| self.withdraw(id));
            let unsent = self.run.calls.iter().filter(|(_, call)| call.is_unsent());
            for call in unsent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.give_up(&call, StepStatus::Skipped, format!("the run was {status}"));
            }
            let r#type =
                if status == RunStatus::Cancelled { Transition::Cancelled } else { Transition::Error };
            self.record(
                Fact::Transition(self.move_of(r#type, frame)),
                reason.clone().or_else(|| Some(Json::of(&detail))),
            );
        }
        self.record(Fact::Ended { status, detail: Some(detail), gate_status }, reason);
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= limits::TURN_ENTRIES
            || self.payload_bytes >= limits::TURN_BYTES
            || self.spent.fuel.get() >= limits::TURN_FUEL
    }

    /// Other streams that this turn's commit writes.
    pub fn new_streams(&self) -> usize {
        let opens = |effect: &&Effect| {
            matches!(effect, Effect::OpenApproval(..) | Effect::StartTask(..) | Effect::Raise(_))
        };
        self.effects.iter().filter(opens).count() + self.moved_meters.len()
    }

    pub fn cut_short(&mut self) {
        self.is_cut_short = true;
        self.wake_at(self.stamp.at);
    }

    /// What a run asks for along its way is asked in the name of whoever asked for the run.
    pub fn asker<'a>(&self, origin: &'a Origin, world: &'a World) -> Asker<'a> {
        Asker {
            actor: origin.requested_by.as_ref().unwrap_or(&origin.actor),
            at: self.stamp.at,
            catalog: world.catalog,
        }
    }

    pub fn ask(&mut self, mut terms: Terms, call: Option<Json>) -> ApprovalId {
        let (origin, id) =
            (&self.run.origin, ApprovalId(self.stamp.id.derive("approval", self.entries.len())));
        terms.also_barred =
            Some(origin.actor.clone()).filter(|actor| *actor != terms.requested_by && !origin.actor_approved);

        self.wake_at(terms.expires_at);
        self.effects.push(Effect::OpenApproval(id, terms.into(), call));
        id
    }

    /// One that this very turn asked for is never opened.
    pub fn withdraw(&mut self, id: ApprovalId) {
        let is_unopened = self
            .effects
            .extract_if(.., |effect| matches!(effect, Effect::OpenApproval(asked, ..) if *asked == id))
            .count()
            > 0;
        if !is_unopened
            && !self
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::WithdrawApproval(gone) if *gone == id))
        {
            self.effects.push(Effect::WithdrawApproval(id));
        }
    }

    /// How an approval was decided, or `None` while the run must wait for it.
    pub fn verdict(&mut self, id: ApprovalId, world: &World) -> Option<ApprovalStatus> {
        let approval = world.approvals.get(&id)?;
        match approval.status(self.stamp.at) {
            ApprovalStatus::Pending => {
                self.wake_at(approval.terms.expires_at);
                return None;
            }
            ApprovalStatus::Expired => self.withdraw(id),
            _ => {}
        }
        Some(approval.status(self.stamp.at))
    }

    fn proceed(&mut self, world: &World) {
        if self
            .run
            .paused_by
            .as_ref()
            .is_some_and(|stop| world.catalog.active_stops().iter().all(|active| active.id != *stop))
        {
            self.record(Fact::Resumed, None);
        }
        if let (RunStatus::Queued, Some(approval)) = (self.run.status, self.run.origin.approval_ref) {
            match self.verdict(approval, world) {
                None => return,
                Some(ApprovalStatus::Approved) => self.start(world.approvals.get(&approval)),
                Some(status) => {
                    return self.abort(
                        RunStatus::Failed,
                        format!("its approval was {status}"),
                        Some(status.into()),
                    );
                }
            }
        }
        match self.run.flow {
            Flow::Graph(_) => self.advance_graph(world),
            Flow::Task(_) => self.advance_task(world),
        }
    }

    fn note_pause(&mut self) {
        match (self.held_by.take(), &self.run.paused_by) {
            (Some(stop), None) => self.record(Fact::Paused { stop }, None),
            (None, Some(_)) => self.record(Fact::Resumed, None),
            _ => {}
        }
    }

    pub fn finish(self) -> Decision {
        let deadlines = self.run.calls.values().filter_map(|call| match call.phase {
            Phase::InFlight { deadline } => Some(deadline),
            _ => None,
        });
        let due = deadlines.chain((!self.run.status.has_ended()).then_some(self.due)).min();
        Decision {
            run: self.run,
            entries: self.entries,
            cause: self.cause,
            effects: self.effects,
            due,
            lacks: self.lacks,
        }
    }
}
