//! One decision: everything that follows from an event, up to the next effect or wait.

use super::state::{Flow, Phase, StepState};
use super::task::FrameId;
use super::{Dispatch, Fact, Report, Run, RunStatus, StepStatus, Transition};
use crate::approval::{Approval, ApprovalStatus, Terms};
use crate::catalog::{Catalog, stop::Stop};
use crate::finding::Concern;
use crate::graph::StepKind;
use crate::ledger::{Entry, GateStatus, Stamp};
use crate::notice::Notice;
use crate::plan::Files;
use crate::spend::Meters;
use crate::{ApprovalId, Json, Timestamp, limits};
use std::{collections::BTreeMap, sync::Arc};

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
    pub platform: crate::estate::Platform,
    /// No call starts that could outlast this. The run is left due, for another worker.
    pub calls_end_by: Timestamp,
}

/// What must happen with a decision's entries. All but `Send` are part of the same commit.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Only once the commit is durable, and only by the worker that made it.
    Send(Dispatch),
    OpenApproval(ApprovalId, Box<Terms>),
    StartTask(crate::RunId, Box<crate::plan::Plan>),
    SpendApproval(ApprovalId),
    WithdrawApproval(ApprovalId),
    Publish(uuid::Uuid, Notice),
    Raise(Concern),
    /// A negative amount gives back what was charged at `at`.
    Charge {
        action: String,
        micro_usd: i64,
        at: Timestamp,
    },
}

impl Effect {
    pub(super) fn writes_new_streams(&self) -> bool {
        matches!(self, Self::OpenApproval(..) | Self::StartTask(..) | Self::Raise(_) | Self::Charge { .. })
    }
}

#[derive(Debug)]
pub struct Decision {
    /// The run with `entries` applied.
    pub run: Run,
    pub entries: Vec<Entry<Fact>>,
    pub effects: Vec<Effect>,
    /// When to look at the run again; `None` once nothing more can happen to it by itself.
    pub due: Option<Timestamp>,
    /// If set, the decision is void: read this, and decide again.
    pub lacks: Option<Lack>,
}

/// What is too large to keep at hand, and is read only when a decision comes to it.
#[derive(Debug)]
pub enum Lack {
    Results(super::Recall),
}

pub(super) struct Turn {
    pub run: Run,
    pub stamp: Stamp,
    pub effects: Vec<Effect>,
    /// The stop that kept something from happening in this turn.
    pub held_by: Option<String>,
    /// What this turn's expressions have used.
    pub fuel: std::cell::Cell<usize>,
    pub lacks: Option<Lack>,
    entries: Vec<Entry<Fact>>,
    payload_bytes: usize,
    due: Timestamp,
}

impl Run {
    /// Takes in what the worker has heard of its calls, and goes on as far as the guards allow.
    pub fn advance(&self, stamp: Stamp, reports: &[Report], world: &World) -> Decision {
        let mut turn = Turn::new(self.clone(), stamp);
        reports.iter().for_each(|report| turn.take_report(report));
        turn.doubt_overdue_calls();
        if let Some(parent) = self.origin.parent.filter(|parent| world.ended_relatives.contains_key(parent)) {
            turn.abort(RunStatus::Cancelled, format!("run {parent}, of which it is a step, has ended"), None);
        }
        if !turn.run.status.has_ended() {
            match self.freezing_stop(world.catalog) {
                Some(stop) => turn.held_by = Some(stop.id.clone()),
                None => turn.proceed(world),
            }
        }
        turn.note_pause();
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
    pub fn new(run: Run, stamp: Stamp) -> Self {
        Self {
            run,
            stamp,
            effects: Vec::new(),
            held_by: None,
            lacks: None,
            entries: Vec::new(),
            payload_bytes: 0,
            fuel: 0.into(),
            due: Timestamp::NEVER,
        }
    }

    pub fn record(&mut self, fact: Fact, payload: Option<Json>) {
        // A reply does not count: what follows from it must get into the same commit.
        if matches!(fact, Fact::Transition(_) | Fact::Reduced { .. }) {
            self.payload_bytes += payload.as_ref().map_or(0, |payload| payload.text().len());
        }
        let entry = Entry { fact, payload };
        let folded = self.run.fold(self.stamp, &entry);
        assert!(folded.is_some(), "the machine decided an illegal entry: {:?}", entry.fact);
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
            let between_attempts =
                self.run.calls.iter().filter(|(_, call)| matches!(call.phase, Phase::Backoff { .. }));
            for call in between_attempts.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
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
            || self.fuel.get() >= limits::TURN_FUEL
    }

    /// How an approval was decided, or `None` while the run must wait for it.
    pub fn verdict(&mut self, id: ApprovalId, world: &World) -> Option<ApprovalStatus> {
        let approval = world.approvals.get(&id)?;
        match approval.status(self.stamp.at) {
            ApprovalStatus::Pending => {
                self.wake_at(approval.terms.expires_at);
                return None;
            }
            ApprovalStatus::Expired => self.effects.push(Effect::WithdrawApproval(id)),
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
        Decision { run: self.run, entries: self.entries, effects: self.effects, due, lacks: self.lacks }
    }
}
