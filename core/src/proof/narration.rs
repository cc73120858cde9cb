//! Tells what a bundle says happened, item by item, for the reports.

use super::runs::Track;
use crate::approval::{self, Approval, ApprovalStatus, Choice};
use crate::catalog::{Edit, EditKind, Item as _, stop::Stop};
use crate::ledger::{Entry, Row};
use crate::machine::{CallResult, Fact, Origin, RunStatus};
use crate::plan::{Plan, Subject};
use crate::{Actor, ApprovalId, Hash, Json, RunId, Timestamp};
use std::collections::HashMap;
use std::sync::Arc;

/// Items that wait for their case to name its subject, which an erased run does only at its end.
const WAITING: usize = 1_000;

/// Items come as their lines are read, before the verdict.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// Items of one case belong together.
    pub case: u64,
    pub at: Timestamp,
    pub event: &'static str,
    pub actor: Option<Actor>,
    pub subject: Option<Subject>,
    pub run: Option<RunId>,
    pub approval: Option<ApprovalId>,
    /// Of the run's plan; for a call, also of the gates before it and of the call itself.
    pub approvers: Vec<Actor>,
    pub step: Option<String>,
    pub target: Option<String>,
    pub plan_hash: Option<Hash>,
    pub detail: Option<String>,
    pub arguments: Option<Json>,
    pub plan: Option<Arc<Plan>>,
}

pub(super) struct Narrator<'a> {
    listener: &'a mut dyn FnMut(Item),
    case: u64,
    subject: Option<Subject>,
    /// By id, for refusals, which have no more than that.
    names: HashMap<String, String>,
    waiting: Vec<Item>,
}

impl<'a> Narrator<'a> {
    pub fn new(listener: &'a mut dyn FnMut(Item)) -> Self {
        Self { listener, case: 0, subject: None, names: HashMap::new(), waiting: Vec::new() }
    }

    pub fn tell(&mut self, mut item: Item) {
        if let Some(subject) = &mut item.subject {
            if subject.name == subject.id {
                self.names.get(&subject.id).into_iter().for_each(|name| subject.name.clone_from(name));
            } else if !self.names.contains_key(&subject.id) {
                self.names.insert(subject.id.clone(), subject.name.clone());
            }
            self.subject.get_or_insert_with(|| subject.clone());
        }
        self.waiting.push(item);
        if self.subject.is_some() || self.waiting.len() == WAITING {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for item in self.waiting.drain(..) {
            (self.listener)(Item {
                case: self.case,
                subject: item.subject.or_else(|| self.subject.clone()),
                ..item
            });
        }
    }

    pub fn end_case(&mut self) {
        self.flush();
        (self.case, self.subject) = (self.case + 1, None);
    }
}

pub(super) fn of_refusal(row: Row) -> Item {
    let Row {
        occurred_at: at,
        actor,
        approval_ref: approval,
        plan_hash,
        result: detail,
        subject_kind,
        subject_ref,
        ..
    } = row;
    let subject = serde_json::from_value(subject_kind.into())
        .ok()
        .map(|kind| Subject::new(kind, &subject_ref, &subject_ref));
    Item { at, event: "refused", actor: Some(actor), subject, approval, plan_hash, detail, ..Item::default() }
}

/// A change to what guards runs: a stop, the estate, a policy, a budget or an approver's keys.
pub(super) fn of_edit(Entry { fact, payload }: &Entry<Edit>, at: Timestamp) -> Option<Item> {
    let stop =
        payload.as_ref().filter(|_| fact.table == Stop::NAME).and_then(|stop| stop.parse::<Stop>().ok());
    let (event, detail) = match (fact.kind, stop) {
        _ if fact.is_private() || fact.actor == Actor::engine() => return None,
        (_, Some(stop)) => (
            if stop.is_active() { "stop in force" } else { "stop lifted" },
            format!("stop {}: {}", stop.id, stop.describe()),
        ),
        (EditKind::Put, _) => ("setting saved", format!("{} {}", fact.table, fact.id)),
        (EditKind::Remove, _) => ("setting removed", format!("{} {}", fact.table, fact.id)),
    };
    Some(Item { at, event, actor: Some(fact.actor.clone()), detail: Some(detail), ..Item::default() })
}

pub(super) fn of_approval(approval: &Approval, fact: &approval::Fact, at: Timestamp) -> Option<Item> {
    use approval::Fact;
    let (terms, mut plan) = (&approval.terms, None);
    let (event, actor, remarks) = match fact {
        Fact::Opened { .. } => {
            plan = approval.plan().ok().flatten();
            let about = terms
                .plan_hash()
                .is_none()
                .then(|| format!("{} {} {}", terms.action, terms.subject_kind, terms.subject_ref));
            ("asked", Some(&terms.requested_by), vec![about, terms.reason.clone()])
        }
        Fact::Voted { decision, by, signature } => {
            let remarks = vec![
                by.is_terminal().then(|| "at the terminal of a local store".into()),
                Some(if signature.is_some() { "signed" } else { "not signed" }.into()),
                approval.votes.last().and_then(|vote| vote.note.clone()),
            ];
            (if *decision == Choice::Approve { "approved" } else { "rejected" }, Some(by), remarks)
        }
        Fact::Closed { status: ApprovalStatus::Canceled, by } => {
            ("approval withdrawn", by.as_ref(), Vec::new())
        }
        Fact::Closed { status: ApprovalStatus::Expired, .. } => ("approval expired", None, Vec::new()),
        Fact::Erased { by } => ("approval erased", Some(by), Vec::new()),
        Fact::Closed { .. } | Fact::Spent { .. } => return None,
    };
    Some(Item {
        at,
        event,
        actor: actor.cloned(),
        detail: remarks.into_iter().flatten().reduce(|all, remark| format!("{all}; {remark}")),
        approval: Some(approval.id),
        run: terms.run(),
        step: approval.view(at).step_ref,
        plan_hash: terms.plan_hash(),
        subject: plan.as_ref().map(|plan| plan.subject.clone()),
        arguments: approval.call().filter(|_| event == "asked").map(|call| call.arguments),
        plan: plan.map(Into::into),
        ..Item::default()
    })
}

pub(super) fn of_run(track: &Track, Entry { fact, payload }: &Entry<Fact>, at: Timestamp) -> Option<Item> {
    let Origin { id, plan_hash, approval_ref, actor, .. } = &*track.origin;
    let item = |event, step: Option<&String>, detail: Option<&String>| Item {
        at,
        event,
        subject: track.plan.as_ref().map(|plan| plan.subject.clone()),
        run: Some(*id),
        approval: *approval_ref,
        approvers: track.approvers_of(step.map_or("", String::as_str)),
        plan_hash: Some(*plan_hash),
        actor: Some(actor.clone()),
        step: step.cloned(),
        detail: detail.cloned(),
        ..Item::default()
    };
    Some(match fact {
        Fact::Created { .. } => Item { plan: track.plan.clone(), ..item("run created", None, None) },
        Fact::Started { detail } => item("run started", None, detail.as_ref()),
        Fact::Intent { call, target, .. } => {
            let described = track.plan.as_ref().and_then(|plan| {
                let pinned = plan.target(target)?;
                let kind = if pinned.is_model() { "model" } else { "action" };
                Some(format!("{kind} {} ({})", pinned.action_name, pinned.action.as_ref()?.describe()))
            });
            let held = || track.state.as_ref().filter(|_| track.is_whole)?.arguments_of(call);
            let (target, arguments) =
                (described.or_else(|| Some(target.to_string())), payload.as_ref().or_else(held).cloned());
            Item { target, arguments, ..item("call", Some(call), None) }
        }
        Fact::Outcome { call, result, detail, dispatch_ref, .. } => {
            let event = match result {
                CallResult::Succeeded => "call succeeded",
                CallResult::Failed => "call failed",
                CallResult::NotSent => "call not sent",
                CallResult::Unknown => "outcome unknown",
                CallResult::UnderWay => "call under way",
            };
            item(event, Some(call), detail.as_ref().or(dispatch_ref.as_ref()))
        }
        Fact::Reconciled { call, detail, by, .. } => {
            Item { actor: by.clone(), ..item("call reconciled", Some(call), Some(detail)) }
        }
        Fact::Step { step_ref, detail, .. } if fact.is_refusal() => {
            item("refused", Some(step_ref), detail.as_ref())
        }
        Fact::Paused { stop } => item("stopped", None, Some(stop)),
        Fact::Restored => Item { actor: None, ..item("held after a restore", None, None) },
        Fact::Released { by } => Item { actor: Some(by.clone()), ..item("released", None, None) },
        Fact::Ended { status: RunStatus::Completed, .. } => item("run completed", None, None),
        Fact::Ended { status: RunStatus::Cancelled, detail, .. } => {
            item("run cancelled", None, detail.as_ref())
        }
        Fact::Ended { detail, .. } => item("run failed", None, detail.as_ref()),
        Fact::Erased { by, reason, remains } => Item {
            actor: Some(by.clone()),
            subject: Some(remains.subject.clone()),
            ..item("run erased", None, reason.as_ref())
        },
        _ => return None,
    })
}
