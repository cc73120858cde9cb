//! What the checks of runs and approvals share. The catalog and the standing approvals are kept throughout; runs and their
//! own approvals last for one case, so that memory does not grow with them.

use super::approvals::History;
use super::catalogs::Catalogs;
use super::narration::{self, Narrator};
use super::runs::Track;
use super::{Item, Outline, Report, Trust};
use crate::approval::Terms;
use crate::ledger::{OpStatus, Row, Saved, Shown, StreamId};
use crate::machine::Legacy;
use crate::spend::Meter;
use crate::{ApprovalId, RunId, Tenant};
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::sync::Arc;

pub(super) struct Case<'a> {
    pub trust: &'a Trust,
    pub report: Report,
    pub tenant: Tenant,
    /// Whether the commit in hand is in the bundle for the first time.
    pub is_new: bool,
    pub catalogs: Catalogs,
    pub spent: HashMap<ApprovalId, RunId>,
    pub standing_uses: HashMap<ApprovalId, u64>,
    pub approvals: HashMap<ApprovalId, History>,
    /// The terms that the replay gave to approvals whose streams are still to come.
    pub asked: HashMap<ApprovalId, Terms>,
    pub runs: HashMap<RunId, Track>,
    pub has_retries: bool,
    pub legacy: Option<Arc<Legacy>>,
    pub outline: Option<Outline>,
    pub readings: HashMap<(StreamId, u64), Meter>,
    /// Faults of the commit in hand that leave the rest of its stream to be checked.
    pub objections: Vec<String>,
    narrator: Option<Narrator<'a>>,
}

impl<'a> Case<'a> {
    pub(super) fn new(trust: &'a Trust, listener: Option<&'a mut dyn FnMut(Item)>) -> Self {
        let (report, tenant, is_new, catalogs, spent, standing_uses, approvals, asked) = Default::default();
        let (runs, has_retries, legacy, outline, readings, objections) = Default::default();
        Self {
            trust,
            report,
            tenant,
            is_new,
            catalogs,
            spent,
            standing_uses,
            approvals,
            asked,
            runs,
            has_retries,
            legacy,
            outline,
            readings,
            objections,
            narrator: listener.map(Narrator::new),
        }
    }

    pub(super) fn end(&mut self, line: u64) {
        self.forget_single_approvals();
        for (id, run) in self
            .runs
            .drain()
            .filter(|(_, run)| run.plan.is_none() && !run.is_erased && run.origin.parent.is_none())
        {
            match run.may_be_retry {
                true => self.report.counts.runs_without_plan += 1,
                false => self.report.fail(
                    line,
                    format!("run/{id}"),
                    "its plan is missing, and no erasure accounts for that",
                ),
            }
        }
        (self.asked, self.readings, self.legacy, self.outline) = Default::default();
        self.narrator.iter_mut().for_each(Narrator::end_case);
    }

    pub(super) fn tell(&mut self, item: impl FnOnce() -> Option<Item>) {
        if let Some(narrator) = self.narrator.as_mut().filter(|_| self.is_new) {
            item().into_iter().for_each(|item| narrator.tell(item));
        }
    }

    pub(super) fn take_note(&mut self, commit: &Shown<Saved>) -> Result<(), String> {
        let row: Row = record_of(commit)?;
        if row.op_status != OpStatus::Requested {
            self.report.counts.refusals += u64::from(self.is_new);
            self.tell(|| Some(narration::of_refusal(row)));
        }
        Ok(())
    }
}

pub(super) fn record_of<R: DeserializeOwned>(commit: &Shown<Saved>) -> Result<R, String> {
    commit
        .opened
        .entries
        .last()
        .and_then(|entry| entry.payload.as_ref()?.parse().ok())
        .ok_or("it lacks its record".into())
}
