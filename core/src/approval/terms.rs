//! What an approval asks, of whom and until when. The terms are fixed when it opens.

use crate::catalog::Catalog;
use crate::catalog::policy::{RiskTier, Rule};
use crate::finding::Concern;
use crate::plan::{Plan, SubjectKind};
use crate::spend::{Ceiling, Money};
use crate::{Actor, Hash, Hasher, Json, Millis, Result, RunId, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const RUN: &str = "orchestration.workflow.run";
const GATE: &str = "orchestration.workflow.gate";
pub const FIRE: &str = "orchestration.schedule.fire";
const EXECUTE: &str = "orchestration.task.execute";
const REENABLE: &str = "security.killswitch.reenable";
pub const CALL: &str = "orchestration.action.call";
pub const RAISE: &str = "finops.budget.raise";
const STANDING: &str = "orchestration.standing";
/// The engine's own approvals: each action, with the kind of its subject.
pub const BUILT_IN: [(&str, &str); 9] = [
    (RUN, "workflow"),
    (GATE, "workflow_step"),
    (FIRE, "schedule"),
    (EXECUTE, "task"),
    (REENABLE, "killswitch"),
    (CALL, "action"),
    (RAISE, "run"),
    (STANDING, "task"),
    (STANDING, "workflow"),
];

/// What an approval unlocks. Only the engine sets this, so an approval made by hand unlocks nothing,
/// whatever its text quotes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Handmade,
    /// A plan that a second request then starts.
    Start {
        subject: String,
        plan_hash: Hash,
    },
    /// A queued run, which starts by itself.
    Release {
        run: RunId,
        plan_hash: Hash,
    },
    Gate {
        run: RunId,
        step: String,
        plan_hash: Hash,
    },
    /// One call. Its hash covers the run's plan, the step and the arguments.
    Call {
        run: RunId,
        step: String,
        plan_hash: Hash,
    },
    Raise {
        run: RunId,
        plan_hash: Hash,
        budget: Ceiling,
        allowance: Money,
    },
    Standing {
        definition_hash: Hash,
        bounds: super::Bounds,
    },
    Reenable,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub purpose: Purpose,
    pub action: String,
    pub subject_kind: String,
    pub subject_ref: String,
    pub requested_by: Actor,
    /// Someone else who had a hand in the request, and so may not decide it.
    pub also_barred: Option<Actor>,
    pub reason: Option<String>,
    pub risk_tier: RiskTier,
    pub required_approvals: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_signature: bool,
    pub policy_ref: Option<String>,
    /// The deadline for deciding, and for spending a plan's approval.
    pub expires_at: Timestamp,
    pub escalate_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalRequest {
    pub action: String,
    #[serde(default)]
    pub subject_kind: String,
    #[serde(default)]
    pub subject_ref: String,
    pub reason: Option<String>,
    pub required_approvals: Option<u32>,
    pub expires_in_seconds: Option<u64>,
    pub escalate_in_seconds: Option<u64>,
}

/// Who asks, when, and under which policies.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub actor: &'a Actor,
    pub at: Timestamp,
    pub catalog: &'a Catalog,
}

fn action_to_run(kind: SubjectKind) -> &'static str {
    match kind {
        SubjectKind::Schedule => FIRE,
        SubjectKind::Task => EXECUTE,
        _ => RUN,
    }
}

fn quorum(rule: &Rule, risk_tier: Option<RiskTier>, asked: Option<u32>) -> u32 {
    rule.required_approvals.or(asked).unwrap_or(1).max(if risk_tier == Some(RiskTier::Critical) {
        2
    } else {
        1
    })
}

impl Catalog {
    /// How many people a run needs, and whether they must sign.
    pub(super) fn demands_of_run(&self, kind: SubjectKind) -> (u32, bool) {
        let rule = self.policy_for(action_to_run(kind), kind.name()).map(|policy| &policy.spec.spec);
        rule.map_or((1, false), |rule| (quorum(rule, rule.risk_tier, None), rule.require_signature))
    }
}

impl Asker<'_> {
    pub fn handmade(self, request: ApprovalRequest) -> Result<Terms> {
        limits::check_name("action", &request.action)?;
        limits::check_length("subject_kind", &request.subject_kind, limits::NAME_CHARS)?;
        limits::check_length("subject_ref", &request.subject_ref, limits::DESCRIPTION_CHARS)?;
        limits::check_note("reason", request.reason.as_deref().unwrap_or_default())?;
        let ApprovalRequest { required_approvals, expires_in_seconds, escalate_in_seconds, .. } = request;
        Rule { required_approvals, expires_in_seconds, escalate_in_seconds, ..Rule::default() }.check()?;
        Ok(self.terms(Purpose::Handmade, request))
    }

    /// With `queued`, the approval releases that run; without, a second request spends it.
    pub fn plan(self, plan: &Plan, queued: Option<RunId>) -> Terms {
        let (subject, plan_hash) = (&plan.subject, plan.plan_hash);
        let action = action_to_run(subject.kind);
        let purpose = match queued {
            Some(run) => Purpose::Release { run, plan_hash },
            None => Purpose::Start { subject: subject.id.clone(), plan_hash },
        };
        let verb = if plan.retry.is_some() { "retry" } else { "run" };
        let gap = self.catalog.why_uncovered(plan, self.actor, self.at).map(|why| format!("; {why}"));
        let reason = format!("{verb} {} {}{}", subject.kind.name(), subject.name, gap.unwrap_or_default());
        let subject_ref = format!("{}#plan={plan_hash}", subject.id);
        self.terms(purpose, ours(action, subject.kind.name(), subject_ref, Some(reason)))
    }

    pub fn gate(self, run: RunId, plan_hash: Hash, step: &str, reason: Option<String>) -> Terms {
        let derived = Hasher::new("countersign/gate/1").field(plan_hash.0).field(run.0).field(step).finish();
        let request = ours(GATE, "workflow_step", format!("{run}/{step}#plan={derived}"), reason);
        self.terms(Purpose::Gate { run, step: step.into(), plan_hash }, request)
    }

    pub fn call(self, run: RunId, plan_hash: Hash, step: &str, action: &str, arguments: &Json) -> Terms {
        let bound = Hasher::new("countersign/call/1")
            .field(plan_hash.0)
            .field(run.0)
            .field(step)
            .field(arguments.text())
            .finish();
        let request = ours(CALL, "action", format!("{action}#call={bound}"), Some(format!("call {action}")));
        self.terms(Purpose::Call { run, step: step.into(), plan_hash: bound }, request)
    }

    pub fn raise(
        self,
        run: RunId,
        plan_hash: Hash,
        budget: Ceiling,
        allowance: Money,
        reason: String,
    ) -> Terms {
        self.terms(
            Purpose::Raise { run, plan_hash, budget, allowance },
            ours(RAISE, "run", run.to_string(), Some(reason)),
        )
    }

    /// It needs at least what a single run would.
    pub fn standing(self, plan: &Plan, bounds: super::Bounds) -> Terms {
        let (subject, definition_hash) = (&plan.subject, plan.definition_hash);
        let reason = format!("{} {}: {bounds}", subject.kind.name(), subject.name);
        let request = ours(
            STANDING,
            subject.kind.name(),
            format!("{}#definition={definition_hash}", subject.id),
            Some(reason),
        );
        let (until, terms) =
            (bounds.until, self.terms(Purpose::Standing { definition_hash, bounds }, request));
        let (people, must_sign) = self.catalog.demands_of_run(subject.kind);
        Terms {
            required_approvals: terms.required_approvals.max(people),
            needs_signature: terms.needs_signature || must_sign,
            expires_at: terms.expires_at.min(until),
            ..terms
        }
    }

    pub fn reenable(self, stop: &str, reason: Option<String>) -> Terms {
        self.terms(Purpose::Reenable, ours(REENABLE, "killswitch", stop.into(), reason))
    }

    fn terms(self, purpose: Purpose, request: ApprovalRequest) -> Terms {
        let policy = self.catalog.policy_for(&request.action, &request.subject_kind);
        let rule = policy.map(|policy| policy.spec.spec.clone()).unwrap_or_default();
        let risk_tier = if request.action == REENABLE {
            RiskTier::Critical
        } else {
            rule.risk_tier.unwrap_or(RiskTier::High)
        };

        let window = rule.expires_in_seconds.or(request.expires_in_seconds).map(Millis::seconds);
        let escalation = rule.escalate_in_seconds.or(request.escalate_in_seconds).map(Millis::seconds);
        Terms {
            purpose,
            action: request.action,
            subject_kind: request.subject_kind,
            subject_ref: request.subject_ref,
            requested_by: self.actor.clone(),
            also_barred: None,
            reason: request.reason,
            risk_tier,
            required_approvals: quorum(&rule, Some(risk_tier), request.required_approvals),
            needs_signature: rule.require_signature,
            policy_ref: policy.map(|policy| policy.id.clone()),
            expires_at: self.at + window.unwrap_or(limits::APPROVAL_WINDOW),
            escalate_at: escalation.map(|span| self.at + span),
        }
    }
}

fn ours(action: &str, subject_kind: &str, subject_ref: String, reason: Option<String>) -> ApprovalRequest {
    ApprovalRequest {
        action: action.into(),
        subject_kind: subject_kind.into(),
        subject_ref,
        reason,
        ..Default::default()
    }
}

impl Terms {
    /// Nobody decides their own request, except the person at a local store's terminal when one is enough.
    /// Where more are needed the terminal has no vote, because it could be any of the others.
    pub fn bars(&self, actor: &Actor) -> bool {
        match actor.is_terminal() {
            true => self.required_approvals > 1,
            false => *actor == self.requested_by || Some(actor) == self.also_barred.as_ref(),
        }
    }

    pub fn run(&self) -> Option<RunId> {
        match self.purpose {
            Purpose::Release { run, .. }
            | Purpose::Gate { run, .. }
            | Purpose::Call { run, .. }
            | Purpose::Raise { run, .. } => Some(run),
            _ => None,
        }
    }

    pub fn plan_hash(&self) -> Option<Hash> {
        match self.purpose {
            Purpose::Start { plan_hash, .. }
            | Purpose::Release { plan_hash, .. }
            | Purpose::Gate { plan_hash, .. }
            | Purpose::Call { plan_hash, .. }
            | Purpose::Raise { plan_hash, .. }
            | Purpose::Standing { definition_hash: plan_hash, .. } => Some(plan_hash),
            Purpose::Handmade | Purpose::Reenable => None,
        }
    }

    /// The finding to raise if too few people could approve.
    pub fn shortfall(&self, subject: (&str, &str), catalog: &Catalog) -> Option<Concern> {
        if self.requested_by.is_terminal() && !self.bars(&self.requested_by) {
            return None;
        }
        let eligible = catalog.approvers().into_iter().filter(|person| !self.bars(person)).count();
        let title = format!(
            "{} needs {} approval(s), but only {eligible} other people may decide; add one with \
             `countersign token create NAME --tier read --approver`",
            self.action, self.required_approvals
        );
        (eligible < self.required_approvals as usize).then(|| Concern::new("orchestration", subject, title))
    }
}
