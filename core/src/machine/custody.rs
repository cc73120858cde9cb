//! What is done to a run's record: holding it after a restore, releasing it, and erasing its payloads.

use super::state::Flow;
use super::turn::Turn;
use super::{Decision, Effect, Event, Fact, Origin, Outcome, Report, Run, RunStatus};
use crate::ledger::Stamp;
use crate::plan::{Plan, Subject, SubjectKind};
use crate::{Actor, Error, Json, Result, RunId, Timestamp, limits};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// All that an erased run still shows. With it, the erasure's commit alone gives the run's state.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remains {
    pub origin: Arc<Origin>,
    pub subject: Subject,
    pub actions: Vec<String>,
    pub retry_of: Option<RunId>,
    pub status: RunStatus,
    pub detail: Option<String>,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Run {
    /// The store that this one was copied from may have taken the run further, so it does nothing until it is released.
    pub fn hold_after_restore(&self, stamp: Stamp) -> Decision {
        let mut turn = Turn::new(self.clone(), stamp, Event::Restore);
        if !self.status.has_ended() && !self.is_held {
            for (call, attempt) in self.calls_in_flight() {
                turn.take_report(&Report {
                    call: call.into(),
                    attempt,
                    outcome: Outcome::in_doubt("the store was restored from a backup"),
                });
            }
            turn.record(Fact::Restored, None);
            // A finding would be delivered, and a restored store sends nothing.
            turn.effects.retain(|effect| !matches!(effect, Effect::Raise(_)));
        }
        turn.finish()
    }

    pub fn release(&self, stamp: Stamp, by: &Actor) -> Result<Decision> {
        if !self.is_held() {
            return Err(Error::conflict(format!("no restore holds run {}", self.id())));
        }
        let mut turn = Turn::new(self.clone(), stamp, Event::Release);
        turn.record(Fact::Released { by: by.clone() }, None);
        turn.wake_at(stamp.at);
        Ok(turn.finish())
    }

    pub fn is_held(&self) -> bool {
        self.is_held && !self.status.has_ended()
    }

    pub fn erase(&self, stamp: Stamp, by: &Actor, reason: Option<&str>) -> Result<Decision> {
        reason.map_or(Ok(()), |reason| limits::check_name("reason", reason))?;
        self.check_erasable()?;
        let mut turn = Turn::new(self.clone(), stamp, Event::Erase);
        if self.erased.is_none() {
            turn.record(
                Fact::Erased { by: by.clone(), reason: reason.map(Into::into), remains: self.remains() },
                None,
            );
        }
        Ok(turn.finish())
    }

    pub fn check_erasable(&self) -> Result<()> {
        match (self.status.has_ended(), self.calls_in_flight().next()) {
            (true, None) => Ok(()),
            (true, Some((call, _))) => {
                Err(Error::conflict(format!("run {} still waits for the result of {call}", self.id())))
            }
            (false, _) => Err(Error::conflict(format!("run {} has not ended; cancel it first", self.id()))),
        }
    }

    /// What an erasure would leave of it, or has left.
    pub fn remains(&self) -> Arc<Remains> {
        let of_whole = || Remains {
            origin: self.origin.clone(),
            subject: self.plan.subject.clone(),
            actions: self.plan.actions().cloned().collect(),
            retry_of: self.plan.retry.as_ref().map(|retry| retry.of),
            status: self.status,
            detail: self.detail.clone(),
            created_at: self.created_at,
            finished_at: self.finished_at,
        };
        self.erased.as_ref().map_or_else(|| of_whole().into(), |(_, remains)| remains.clone())
    }

    pub fn check_unerased(&self) -> Result<()> {
        if self.erased.is_some() {
            Err(Error::conflict(format!("run {} was erased", self.id())))
        } else {
            Ok(())
        }
    }

    pub fn erased_at(&self) -> Option<Timestamp> {
        self.erased.as_ref().map(|(at, _)| *at)
    }

    pub(super) fn of_remains(remains: &Arc<Remains>, stamp: Stamp) -> Self {
        let Remains { origin, subject, status, detail, created_at, finished_at, .. } =
            Remains::clone(remains);
        let flow = if subject.kind == SubjectKind::Task {
            Flow::Task(Box::default())
        } else {
            Flow::Graph(Vec::new())
        };
        let plan = Plan { subject, plan_hash: origin.plan_hash, input: Json::null(), ..Plan::default() };
        Self {
            flow,
            status,
            detail,
            created_at,
            finished_at,
            erased: Some((stamp.at, remains.clone())),
            ..Self::new(origin, plan.into(), stamp)
        }
    }
}
