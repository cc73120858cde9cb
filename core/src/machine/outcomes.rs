//! What each outcome of a call leads to, for graphs and tasks alike.
//!
//! A call in doubt is sent again only if its action is idempotent. Otherwise it is unknown until a late
//! result or a person settles it.

use super::state::{Call, Phase, StepState};
use super::turn::Turn;
use super::{CallResult, Effect, Fact, StepStatus};
use crate::finding::Concern;
use crate::plan::{RetryRule, Target, TargetRef};
use crate::{Json, Millis, Timestamp, limits};

/// As a commit's cause records it, it has no reply: that is the payload of an entry.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[serde(skip)]
    Succeeded { output: Json, dispatch_ref: Option<String> },
    /// The target has it in hand. The next attempt, after this long, only asks how it is going.
    UnderWay { dispatch_ref: String, ask_after: Millis },
    /// A guard moved between the intent and the send, so it never left. This spends no attempt.
    Withdrawn,
    /// It took effect, but its reply is past the limit.
    Oversized { why: String },
    /// It never left, because the target turned out not to be the one that was approved.
    Changed { why: String },
    /// It certainly never left.
    NotSent { why: String },
    /// The target said no. If `transient`, it might say yes later.
    Refused {
        why: String,
        #[serde(skip)]
        reply: Option<Json>,
        transient: bool,
        retry_after: Option<Millis>,
    },
    /// It may or may not have taken effect.
    InDoubt {
        why: String,
        #[serde(skip)]
        reply: Option<Json>,
        retry_after: Option<Millis>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub call: String,
    pub attempt: u32,
    pub outcome: Outcome,
}

impl Outcome {
    pub(super) fn with_reply(mut self, recorded: Option<Json>) -> Self {
        if let Self::Refused { reply, .. } | Self::InDoubt { reply, .. } = &mut self {
            *reply = recorded;
        }
        self
    }

    pub fn in_doubt(why: impl Into<String>) -> Self {
        Self::InDoubt { why: why.into(), reply: None, retry_after: None }
    }
}

/// An outcome, taken apart.
struct Heard {
    result: CallResult,
    /// What the step becomes if this is the last attempt and nothing is in doubt.
    status: StepStatus,
    why: Option<String>,
    reply: Option<Json>,
    dispatch_ref: Option<String>,
    may_retry: bool,
    retry_after: Option<Millis>,
}

impl Heard {
    fn of(outcome: &Outcome, call: &Call, rule: RetryRule) -> Self {
        let failure = |result, why: &str, reply: &Option<Json>, may_retry, retry_after| Self {
            result,
            status: StepStatus::Failed,
            why: Some(why.into()),
            reply: reply.clone(),
            dispatch_ref: None,
            may_retry,
            retry_after,
        };
        match outcome {
            Outcome::Succeeded { output, dispatch_ref } => Self {
                result: CallResult::Succeeded,
                status: call.success(),
                why: None,
                reply: Some(output.clone()),
                dispatch_ref: Some(dispatch_ref.as_ref().unwrap_or(&call.key).clone()),
                may_retry: false,
                retry_after: None,
            },
            Outcome::UnderWay { dispatch_ref, ask_after } => Self {
                status: StepStatus::Executing,
                dispatch_ref: Some(dispatch_ref.clone()),
                ..failure(CallResult::UnderWay, "it is still under way", &None, true, Some(*ask_after))
            },
            Outcome::Withdrawn => Self {
                status: StepStatus::Pending,
                ..failure(
                    CallResult::NotSent,
                    "not sent: a guard moved after its intent",
                    &None,
                    true,
                    Some(Millis(0)),
                )
            },
            Outcome::Oversized { why } => {
                let why = format!("the call took effect, but {why}");
                Self {
                    dispatch_ref: Some(call.key.clone()),
                    ..failure(CallResult::Succeeded, &why, &None, false, None)
                }
            }
            Outcome::Changed { why } => Self {
                status: StepStatus::Blocked,
                ..failure(
                    CallResult::NotSent,
                    &format!("the target changed after approval: {why}"),
                    &None,
                    false,
                    None,
                )
            },
            Outcome::NotSent { why } => {
                failure(CallResult::NotSent, &format!("not sent: {why}"), &None, true, None)
            }
            Outcome::Refused { why, reply, transient, retry_after } => {
                failure(CallResult::Failed, why, reply, *transient && rule.idempotent, *retry_after)
            }
            Outcome::InDoubt { why, reply, retry_after } => {
                failure(CallResult::Unknown, why, reply, rule.idempotent, *retry_after)
            }
        }
    }
}

impl Call {
    pub(super) fn success(&self) -> StepStatus {
        match self.target {
            TargetRef::Route(_) | TargetRef::Subscription(_) => StepStatus::Notified,
            _ => StepStatus::Dispatched,
        }
    }
}

const MAY_HAVE_ACTED: &str = "; an attempt may have taken effect";

impl Turn {
    /// Ends a step whose call has not been sent, or is between attempts.
    pub fn give_up(&mut self, id: &str, status: StepStatus, mut why: String) {
        if let Some(asked) = self
            .run
            .step(id)
            .filter(|step| step.status == StepStatus::WaitingApproval)
            .and_then(|step| step.approval_ref)
        {
            self.withdraw(asked);
        }
        if let Some(call) = self.run.calls.get(id).cloned() {
            if call.is_under_way {
                let (detail, known) = (
                    Some(format!("outcome unknown: it was under way when {why}")),
                    self.run.step(id).cloned(),
                );
                return self.set_step(
                    id,
                    StepState {
                        status: StepStatus::Unknown,
                        detail,
                        until: None,
                        ..known.unwrap_or_default()
                    },
                );
            }
            self.refund_unless_doubted(id, &call);
            why.push_str(if call.doubted { MAY_HAVE_ACTED } else { "" });
        }
        self.end_step(id, status, why);
    }

    /// A call that may have acted stays charged, so that a budget never counts too little.
    fn refund_unless_doubted(&mut self, id: &str, call: &Call) {
        if !call.doubted {
            self.recharge(id, |charged| -charged);
        }
    }

    pub fn doubt_overdue_calls(&mut self) {
        let is_overdue =
            |call: &Call| matches!(call.phase, Phase::InFlight { deadline } if deadline <= self.stamp.at);
        let overdue = self.run.calls.iter().filter(|(_, call)| is_overdue(call));
        let outcome = || Outcome::in_doubt("no result was recorded by its deadline");
        let reports: Vec<Report> = overdue
            .map(|(id, call)| Report { call: id.clone(), attempt: call.attempt, outcome: outcome() })
            .collect();
        reports.iter().for_each(|report| self.take_report(report));
    }

    /// A report about a call that is settled, or about an earlier attempt, changes nothing.
    pub fn take_report(&mut self, report: &Report) {
        let Some(call) =
            self.run.calls.get(&report.call).filter(|call| call.attempt == report.attempt).cloned()
        else {
            return;
        };
        let Some(rule) = self.run.plan.target(&call.target).map(Target::retry_rule) else { return };
        let heard = Heard::of(&report.outcome, &call, rule);
        let is_known = match heard.result {
            CallResult::Succeeded | CallResult::Failed => true,
            CallResult::NotSent => !call.is_under_way,
            CallResult::Unknown | CallResult::UnderWay => false,
        };
        if let Phase::InFlight { .. } = call.phase {
            let may_have_run = !matches!(heard.result, CallResult::Failed | CallResult::NotSent);
            self.settle_attempt(
                &report.call,
                heard.reply.as_ref().filter(|_| heard.result == CallResult::Succeeded),
                may_have_run,
            );
        }
        match call.phase {
            Phase::InFlight { .. } if !heard.status.has_ended() && !self.run.status.has_ended() => {
                let retry_at = heard.retry_after.map(|pause| self.stamp.at + pause);
                self.record_outcome(&report.call, &call, heard, retry_at)
            }
            Phase::InFlight { .. } if !(is_known && self.run.status.has_ended()) => {
                self.conclude(&report.call, &call, heard, rule)
            }
            Phase::Backoff { .. } if heard.result == CallResult::Succeeded => {
                self.reconcile(&report.call, &call, heard)
            }
            Phase::InFlight { .. } | Phase::Unknown | Phase::Resolved { .. } if is_known => {
                self.reconcile(&report.call, &call, heard)
            }
            _ => {}
        }
    }

    fn record_outcome(&mut self, id: &str, call: &Call, heard: Heard, retry_at: Option<Timestamp>) {
        let Heard { result, status, why: detail, dispatch_ref, reply, .. } = heard;
        self.record(
            Fact::Outcome {
                call: id.into(),
                attempt: call.attempt,
                result,
                status,
                detail,
                dispatch_ref,
                retry_at,
            },
            reply,
        );
    }

    fn conclude(&mut self, id: &str, call: &Call, heard: Heard, rule: RetryRule) {
        let (result, mut status) = (heard.result, heard.status);
        let (attempt, has_ended) = (call.failures + 1, self.run.status.has_ended());
        let retry_at = (heard.may_retry && attempt < rule.attempts && !has_ended)
            .then(|| self.retry_time(attempt, rule, heard.retry_after));
        // Nobody approved a notification, so nobody would come to resolve one.
        let is_held = match result {
            CallResult::Succeeded | CallResult::Failed => false,
            CallResult::NotSent => call.is_under_way,
            CallResult::Unknown | CallResult::UnderWay => {
                has_ended && !matches!(call.target, TargetRef::Model(_))
                    || call.is_under_way
                    || !rule.idempotent && self.run.plan.subject.kind.needs_approval()
            }
        };
        let why = heard.why.clone().map(|why| match retry_at {
            Some(at) => format!("attempt {attempt} of {}: {why}; trying again at {at}", rule.attempts),
            None if is_held => format!("outcome unknown: {why}; its idempotency key is {}", call.key),
            None => {
                let attempts =
                    if attempt > 1 { format!(", after {attempt} attempts") } else { String::new() };
                let doubt = if call.doubted || result == CallResult::Unknown { MAY_HAVE_ACTED } else { "" };
                format!("{why}{attempts}{doubt}")
            }
        });
        if retry_at.is_some() {
            status = StepStatus::Executing;
        } else if is_held {
            status = StepStatus::Unknown;
        } else if result != CallResult::Succeeded {
            if result != CallResult::Unknown {
                self.refund_unless_doubted(id, call);
            }
            if self.run.plan.subject.kind == crate::plan::SubjectKind::Event {
                let title = format!("an event could not be delivered to {}", call.target);
                self.effects.push(Effect::Raise(Concern::new(
                    "eventing",
                    self.concern_subject(&call.target),
                    title,
                )));
            }
        }
        self.record_outcome(id, call, Heard { status, why, ..heard }, retry_at);
    }

    fn reconcile(&mut self, id: &str, call: &Call, heard: Heard) {
        let happened = heard.result == CallResult::Succeeded;
        let is_open = !matches!(call.phase, Phase::Resolved { .. });
        let was_charged = call.phase != Phase::Resolved { happened: false };
        // This result speaks for the last attempt only.
        let may_have_acted = happened || call.doubted_earlier;
        if happened && !was_charged || was_charged && !may_have_acted {
            self.recharge(id, |charged| if happened { charged } else { -charged });
        }
        let detail = format!("late result: {}", heard.why.as_deref().unwrap_or("the call succeeded"));
        let status = if heard.status.has_ended() { heard.status } else { StepStatus::Failed };
        let (status, dispatch_ref) = (is_open.then_some(status), heard.dispatch_ref);
        self.record(
            Fact::Reconciled { call: id.into(), happened, status, by: None, detail, dispatch_ref },
            heard.reply,
        );
    }

    /// Doubles with each attempt, adds up to a quarter as jitter, and never comes before `Retry-After`.
    fn retry_time(&self, attempt: u32, rule: RetryRule, retry_after: Option<Millis>) -> Timestamp {
        let delay = rule.first_delay.0.saturating_mul(1 << (attempt - 1).min(32));
        let jitter = self.stamp.id.0.as_u64_pair().1 % (delay / 4 + 1);
        let asked = retry_after.unwrap_or(Millis(0)).min(limits::LONGEST_RETRY_AFTER);
        self.stamp.at + Millis(delay.saturating_add(jitter)).min(rule.longest_delay).max(asked)
    }
}
