//! One run, the world around it, and a record of everything that was decided.

use crate::access::Caller;
use crate::approval::{self, Approval, Asker, Ballot, Choice, Terms};
use crate::catalog::Catalog;
use crate::catalog::stop::{Scope, Stop, StopRequest};
use crate::ledger::{Entry, Fold, Stamp};
use crate::machine::*;
use crate::plan::{Body, Files, Plan, Subject, SubjectKind};
use crate::spend::{Meter, MeterKey, Period};
use crate::{Actor, ApprovalId, CommitId, Json, Millis, RunId, Tenant, Timestamp};
use crate::{estate::Estate, source::Document};
use serde_json::json;
use std::collections::BTreeMap;
use uuid::Uuid;

pub const COST: i64 = 1_000_000;

#[derive(Clone, Debug)]
pub enum Event {
    Pass(Millis),
    /// Of the attempts that have no certain outcome yet, the one at this position.
    Hear(usize, Outcome),
    /// Of one action, or of the estate.
    Stop(Option<&'static str>),
    Lift,
    Vote(Choice),
    Resolve(bool),
    Cancel,
}

pub struct Record {
    pub stamp: Stamp,
    pub catalog: Catalog,
    pub decision: Decision,
}

pub struct Sim {
    pub records: Vec<Record>,
    pub now: Timestamp,
    catalog: Catalog,
    approvals: BTreeMap<ApprovalId, Approval>,
    unanswered: Vec<(String, u32)>,
}

pub fn success() -> Outcome {
    Outcome::Succeeded { output: Json::of(&[1, 2]), dispatch_ref: None }
}

impl Sim {
    /// The actions are `once` and the idempotent `again`. The run is queued for its approval.
    pub fn new(body: Body) -> Self {
        let action = |idempotent| json!({"http": {"method": "POST", "url": "https://target.invalid/"}, "cost": 1, "idempotent": idempotent});
        let estate = json!({
            "actions": {"once": action(false), "again": action(true)},
            "schedules": {"once": {"action": "once"}, "again": {"action": "again"}},
        });
        let estate = Estate::read(&Document::json(&estate.to_string()).unwrap(), None).unwrap();
        let catalog = estate.laid_over(&Catalog::default()).unwrap();
        let kind = if let Body::Task(_) = body { SubjectKind::Task } else { SubjectKind::Workflow };
        let plan =
            Plan::new(&Tenant::default(), Subject::new(kind, "id", "name"), body, &catalog, &Files::new());
        let (records, now, approvals, unanswered) = Default::default();
        let mut sim = Self { records, now, catalog, approvals, unanswered };
        let (actor, run, approval) =
            (Actor::person("requester"), RunId(Uuid::nil()), ApprovalId(Uuid::max()));
        sim.open(approval, Asker { actor: &actor, at: now, catalog: &sim.catalog }.plan(&plan, Some(run)));
        sim.commit(Run::create(sim.stamp(), run, &actor, plan, Warrant::Awaited(approval), None));
        sim
    }

    pub fn last(&self) -> &Decision {
        &self.records.last().unwrap().decision
    }

    pub fn charged(&self) -> i64 {
        let effects = self.records.iter().flat_map(|record| &record.decision.effects);
        let mut meter = Meter::default();
        for effect in effects {
            if let Effect::Meter(key, movement) = effect
                && *key == MeterKey::global()
            {
                meter.apply(movement);
            }
        }
        let (spent, run) = (meter.spent(Period::Total, self.now), &self.last().run);
        assert_eq!((spent, meter.reserved), (run.spent, run.reserved()));
        spent.cost_micro_usd
    }

    fn stamp(&self) -> Stamp {
        let serial = self.records.len() as u64;
        Stamp { id: CommitId(Uuid::from_u64_pair(serial, serial * 7_919)), at: self.now }
    }

    fn open(&mut self, id: ApprovalId, terms: Terms) {
        self.amend(id, [Approval::open(id, terms, None)]);
    }

    fn amend(&mut self, id: ApprovalId, entries: impl IntoIterator<Item = Entry<approval::Fact>>) {
        let mut state = self.approvals.remove(&id);
        entries.into_iter().for_each(|entry| Approval::apply(&mut state, self.stamp(), &entry).unwrap());
        self.approvals.insert(id, state.unwrap());
    }

    fn commit(&mut self, decision: Decision) {
        for effect in decision.effects.clone() {
            match effect {
                Effect::Send(dispatch) => self.unanswered.push((dispatch.call, dispatch.attempt)),
                Effect::OpenApproval(id, terms, _) => self.open(id, *terms),
                _ => {}
            }
        }
        self.records.push(Record { stamp: self.stamp(), catalog: self.catalog.clone(), decision });
    }

    fn put(&mut self, stop: &Stop) {
        self.catalog.edit(&self.catalog.put(&Actor::engine(), &stop.id, stop).unwrap()).unwrap();
    }

    /// Lets the event happen, unless it is refused, and then advances the run.
    pub fn happen(&mut self, event: Event) {
        let (run, stamp, admin) = (self.last().run.clone(), self.stamp(), Caller::terminal());
        let mut reports = Vec::new();
        match event {
            Event::Pass(span) => self.now = self.now + span,
            Event::Hear(..) if self.unanswered.is_empty() => {}
            Event::Hear(position, outcome) => {
                let (call, attempt) = self.unanswered.remove(position % self.unanswered.len());
                if let Outcome::InDoubt { .. } = outcome {
                    self.unanswered.push((call.clone(), attempt));
                }
                reports.push(Report { call, attempt, outcome });
            }
            Event::Stop(action) => {
                let scope_kind = if action.is_some() { Scope::Agent } else { Scope::Estate };
                let request =
                    StopRequest { scope_kind, scope_ref: action.map(Into::into), reason: "a drill".into() };
                Stop::engage(request, &admin.actor, stamp, &self.catalog)
                    .iter()
                    .for_each(|stop| self.put(stop));
            }
            Event::Lift => {
                for stop in self.catalog.clone().active_stops() {
                    self.put(&stop.lifted(&admin.actor, stamp.at));
                }
            }
            Event::Vote(decision) => {
                for id in run.awaited_approvals() {
                    let ballot = Ballot { decision, note: None, plan_hash: None, signature: None };
                    self.amend(id, self.approvals[&id].vote(&admin, &ballot, stamp.at).unwrap_or_default());
                }
            }
            Event::Resolve(happened) => {
                let step_ref = run.unknown_calls().next().map(Into::into);
                let resolution = Resolution { step_ref, happened, evidence: "its log".into(), output: None };
                run.resolve(stamp, &admin.actor, &resolution).into_iter().for_each(|it| self.commit(it));
            }
            Event::Cancel => run.cancel(stamp, &admin.actor, None).into_iter().for_each(|it| self.commit(it)),
        }
        let world = World {
            tenant: &Tenant::default(),
            catalog: &self.catalog,
            files: &Files::new(),
            approvals: &self.approvals,
            meters: &BTreeMap::new(),
            ended_relatives: &Default::default(),
            platform: Default::default(),
            legacy: None,
            calls_end_by: Timestamp::NEVER,
        };
        self.commit(self.last().run.advance(self.stamp(), &reports, &world));
    }
}
