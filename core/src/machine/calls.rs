//! The start of a call, for graphs and tasks alike: the guards, and then the intent.

use super::state::{Call, Phase, StepState};
use super::turn::Turn;
use super::{Effect, Fact, StepStatus, World};
use crate::estate::Action;
use crate::finding::Concern;
use crate::plan::{Obstacle, Target, TargetRef};
use crate::spend::{Money, from_dollars};
use crate::{Hasher, Json, limits};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One attempt, ready to send.
#[derive(Clone, Debug)]
pub struct Dispatch {
    pub call: String,
    pub attempt: u32,
    pub reference: TargetRef,
    /// The very reading that the guards passed.
    pub target: Target,
    pub action: Arc<Action>,
    pub arguments: Json,
    pub secrets: Vec<SecretSlot>,
    pub key: String,
}

/// A place in a call's arguments where a secret's value goes. Slots are kept beside the arguments, so no text in
/// them can pass for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretSlot {
    pub name: String,
    /// The byte of the arguments' JSON at which its placeholder starts.
    pub at: usize,
}

impl SecretSlot {
    pub(super) fn placeholder(name: &str) -> String {
        format!("[secret:{name}]")
    }
}

impl Dispatch {
    /// The arguments as the target gets them.
    pub fn filled<'a>(&self, value_of: impl Fn(&str) -> Result<&'a str, String>) -> Result<Json, String> {
        if self.secrets.is_empty() {
            return Ok(self.arguments.clone());
        }
        let mut text = self.arguments.text().to_owned();
        for SecretSlot { name, at } in self.secrets.iter().rev() {
            let quoted = Json::of(value_of(name)?);
            text.replace_range(
                *at..at + SecretSlot::placeholder(name).len(),
                &quoted.text()[1..quoted.text().len() - 1],
            );
        }
        Json::from_text(text)
    }
}

/// What a step asks to have sent.
pub(super) struct Request {
    pub arguments: Json,
    pub secrets: Vec<SecretSlot>,
    /// What a model said as it asked for it.
    pub explanation: Option<String>,
}

impl From<Json> for Request {
    fn from(arguments: Json) -> Self {
        Self { arguments, secrets: Vec::new(), explanation: None }
    }
}

impl super::Run {
    /// Whether a call that passed the guards before its intent still passes them under a newer catalog.
    pub fn may_still_send(&self, dispatch: &Dispatch, catalog: &crate::catalog::Catalog) -> bool {
        let is_stopped =
            catalog.stop_covering(&dispatch.target.action_name).is_some() && !self.is_exempt_from_stops();
        let files = dispatch.target.pinned().filter_map(|(path, digest)| Some((path, digest?))).collect();
        let live = dispatch.reference.resolve_again(Some(&dispatch.target), catalog, &files);
        !is_stopped && live.as_ref() == Some(&dispatch.target)
    }
}

impl Turn {
    /// Starts a step's call, or its next attempt, if the time has come and every guard allows it. `request` is asked
    /// for once. An error says why it can never be sent, and may quote it.
    pub fn drive_call(
        &mut self,
        id: &str,
        reference: &TargetRef,
        request: impl FnOnce(&mut Self, &Target) -> Result<Request, String>,
        world: &World,
    ) -> Result<(), String> {
        let now = self.stamp.at;
        let known = match self.run.calls.get(id) {
            None if self.run.step(id).is_some_and(|step| step.status.has_ended()) => return Ok(()),
            None => None,
            Some(call @ Call { phase: Phase::Held, .. }) => Some(call.clone()),
            Some(call @ Call { phase: Phase::Backoff { until }, .. }) if *until <= now => Some(call.clone()),
            Some(Call { phase: Phase::Backoff { until }, .. }) => {
                self.wake_at(*until);
                return Ok(());
            }
            Some(_) => return Ok(()),
        };
        let Some((target, action)) = self.admit(id, reference, world) else { return Ok(()) };
        if now + action.timeout_ms > world.calls_end_by {
            self.cut_short();
            return Ok(());
        }
        let (call, explanation) = match known {
            Some(call) => (call, None),
            None => {
                let Request { arguments, secrets, explanation } = request(self, &target)?;
                if self.keep_earlier_result(id, reference, &arguments) {
                    return Ok(());
                }
                let wanted = check(reference, &target, &action, &arguments)?;
                let key = Hasher::new("countersign/idempotency/1")
                    .field(self.run.root().0)
                    .field(id)
                    .field(arguments.text());
                let key = hex::encode(&key.finish().0[..16]);
                (Call::new(reference.clone(), arguments, secrets, key, wanted), explanation)
            }
        };
        let Some(reservation) = self.clear(id, &call, &target, explanation, world) else { return Ok(()) };

        let Call { attempt, arguments, secrets, key, .. } = call;
        let is_recorded = self.run.calls.contains_key(id);
        let intent = Fact::Intent {
            call: id.into(),
            attempt: attempt + 1,
            target: reference.clone(),
            key: key.clone(),
            deadline: now + action.timeout_ms + limits::DEADLINE_MARGIN,
            secrets: if is_recorded { Vec::new() } else { secrets.clone() },
            reservation,
        };
        self.record(intent, (!is_recorded).then(|| arguments.clone()));
        let (call, reference, attempt) = (id.into(), reference.clone(), attempt + 1);
        self.effects.push(Effect::Send(Dispatch {
            call,
            attempt,
            reference,
            target,
            action,
            arguments,
            secrets,
            key,
        }));
        Ok(())
    }

    /// Why may quote the arguments, so it is kept as the step's reply, which is sealed.
    pub fn refuse_arguments(&mut self, id: &str, why: &str) {
        let (detail, reply) = (Some("its arguments were refused".into()), Some(Json::of(why)));
        self.set_step(id, StepState { status: StepStatus::Failed, detail, reply, ..StepState::default() });
    }

    /// The stop, and then the target.
    fn admit(&mut self, id: &str, reference: &TargetRef, world: &World) -> Option<(Target, Arc<Action>)> {
        let plan = self.run.plan.clone();
        let pinned = plan.target(reference);
        let stop = pinned.and_then(|pinned| world.catalog.stop_covering(&pinned.action_name));
        if let Some(stop) = stop.filter(|_| !self.run.is_exempt_from_stops()) {
            self.held_by = Some(stop.id.clone());
            return None;
        }
        let live = reference.resolve_again(pinned, world.catalog, world.files);
        let usable = reference.usable(live.as_ref(), world.catalog).and_then(|action| {
            let name = live.as_ref().map_or("", |live| &live.action_name);
            world.platform.check(name, action).map(|()| action.clone()).map_err(Obstacle::Unwired)
        });
        let (status, why) = match usable {
            Err(Obstacle::Inactive(why)) if plan.program().is_none() => (StepStatus::Failed, why),
            _ if plan.subject.kind.needs_approval() && pinned != live.as_ref() => (
                StepStatus::Blocked,
                format!("the target changed after approval: {}", reference.changes(pinned, live.as_ref())),
            ),
            Err(Obstacle::Unwired(why) | Obstacle::Inactive(why)) => {
                self.effects.push(Effect::Raise(Concern::new(
                    "orchestration",
                    self.concern_subject(reference),
                    why.clone(),
                )));
                (StepStatus::Blocked, why)
            }
            Ok(action) => return Some((live?, action)),
        };
        self.give_up(id, status, why);
        None
    }

    /// Each delivery is a run of its own, so its findings are about the receiver, and are raised once.
    pub fn concern_subject<'a>(&'a self, reference: &'a TargetRef) -> (&'a str, &'a str) {
        match reference {
            TargetRef::Subscription(id) => ("subscription", id),
            TargetRef::Route(id) if !self.run.plan.subject.kind.needs_approval() => ("route", id),
            _ => self.run.plan.subject.pair(),
        }
    }
}

/// Refuses arguments that cannot be sent, and says the most that sending them can spend.
fn check(reference: &TargetRef, target: &Target, action: &Action, arguments: &Json) -> Result<Money, String> {
    let bytes = arguments.text().len();
    if bytes > limits::VALUE_BYTES {
        return Err(format!(
            "its arguments, of {bytes} bytes, are larger than the limit of {}",
            limits::VALUE_BYTES
        ));
    }
    target
        .check_arguments(arguments)
        .map_err(|why| format!("{reference} does not take these arguments: {why}"))?;
    let cost_micro_usd = match action.chat().filter(|_| action.can_spend()) {
        Some(chat) => {
            chat.price(chat.most_usage(&arguments.parse().map_err(|error| error.message)?, bytes as u64))
        }
        None => action.cost_micro_usd as i64,
    };
    let amount = action.amount.as_ref().map(|amount| {
        let dollars =
            action.work_out(amount, arguments).and_then(|dollars| from_dollars(dollars.parse().ok()?));
        dollars.ok_or(format!(
            "{reference} counts `{}`, which is not a number from 0 for these arguments",
            amount.source
        ))
    });
    Ok(Money { cost_micro_usd, amount_micro_usd: amount.transpose()?.unwrap_or(0) })
}
