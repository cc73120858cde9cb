//! What a task's redrive takes over from the runs before it.
//!
//! The task starts again from its beginning, with the clock readings, random seeds and inputs that it had. So it
//! comes to the same calls, and each that has succeeded gives its result again without being sent.

use super::Fact;
use super::state::Run;
use super::task::{Doing, Move, Transition};
use super::turn::Turn;
use crate::ledger::{Entry, Fold, Stamp};
use crate::plan::{Reusable, TargetRef};
use crate::{Hash, Hasher, Json, Result, Timestamp};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const LISTED: usize = 20;

#[derive(Default)]
pub struct Legacy {
    /// By target and arguments, and then by call.
    results: HashMap<Hash, BTreeMap<String, Kept>>,
    pub(super) draws: HashMap<String, (Timestamp, uuid::Uuid)>,
    pub(super) sleeps: HashMap<String, Timestamp>,
    /// What followed at a place: the input after a wait's `info`, or a model's next request after one.
    sequels: HashMap<Hash, Json>,
    /// A call that is not safe to repeat, and that took effect although its step failed.
    pub(super) unrepeatable: Option<String>,
    /// Each conversation in which a model has called a target.
    chosen: BTreeSet<(String, TargetRef)>,
    recorded: usize,
}

struct Kept {
    order: usize,
    /// The start of its arguments, for the approver.
    asked: String,
    target: TargetRef,
    output: Json,
    dispatch_ref: Option<String>,
}

fn key(about: impl ToString, value: &Json) -> Hash {
    Hasher::new("countersign/legacy/1").field(about.to_string()).field(value.text()).finish()
}

/// A model that is asked again may order its keys or spell its numbers otherwise, and mean the same call.
fn call_key(target: &TargetRef, arguments: &Json) -> Hash {
    fn respell(value: &mut Value) {
        match value {
            Value::Number(number)
                if number.as_str().contains('.') && !number.as_str().contains(['e', 'E']) =>
            {
                *value =
                    number.as_str().trim_end_matches('0').trim_end_matches('.').parse().unwrap_or_default();
            }
            Value::Array(items) => items.iter_mut().for_each(respell),
            Value::Object(map) => {
                map.sort_keys();
                map.values_mut().for_each(respell);
            }
            _ => {}
        }
    }
    let Ok(mut value) = arguments.parse() else { return key(target, arguments) };
    respell(&mut value);
    key(target, &Json::of(&value))
}

/// For a call that a model chose, its conversation: its place without the step of `main`, which a revision may move.
fn conversation(call: &str) -> Option<&str> {
    let (place, turn) = call.split_once(':')?;
    turn.contains('.').then(|| place.splitn(3, '.').nth(2).unwrap_or_default())
}

impl Legacy {
    /// Takes in one entry of a run, and folds it into that run. Runs come oldest first.
    pub fn absorb(&mut self, run: &mut Option<Run>, stamp: Stamp, entry: &Entry<Fact>) -> Result<()> {
        run.as_ref().and_then(|run| self.note(run, entry));
        Run::apply(run, stamp, entry)
    }

    fn note(&mut self, run: &Run, Entry { fact, payload }: &Entry<Fact>) -> Option<()> {
        let frames = &run.task_state()?.frames;
        match fact {
            Fact::Outcome { call: id, status, dispatch_ref: dispatch_ref @ Some(_), .. }
            | Fact::Reconciled {
                call: id, status: Some(status), dispatch_ref: dispatch_ref @ Some(_), ..
            } => {
                let call = run.calls.get(id)?;
                if status.has_succeeded() {
                    self.recorded += 1;
                    self.chosen.extend(
                        conversation(id).map(|conversation| (conversation.into(), call.target.clone())),
                    );
                    let (target, output) = (call.target.clone(), payload.clone().unwrap_or_else(Json::null));
                    let asked = if let TargetRef::Model(_) = target {
                        String::new()
                    } else {
                        format!(" with {:.120}", call.arguments.text())
                    };
                    let kept = Kept {
                        order: self.recorded,
                        asked,
                        target,
                        output,
                        dispatch_ref: dispatch_ref.clone(),
                    };
                    self.results
                        .entry(call_key(&call.target, &call.arguments))
                        .or_default()
                        .insert(id.clone(), kept);
                } else if status.has_failed() && !run.plan.target(&call.target)?.retry_rule().idempotent {
                    self.unrepeatable = Some(id.clone());
                }
            }
            Fact::Drawn { place, at, seed } => drop(self.draws.insert(place.clone(), (*at, *seed))),
            Fact::Sleep { frame, until } => drop(self.sleeps.insert(frames.get(frame)?.place(), *until)),
            Fact::Said { frame, .. } => {
                let frame = frames.get(frame)?;
                self.sequels.insert(key(frame.place(), &frame.talk.as_ref()?.request), payload.clone()?);
            }
            Fact::Transition(Move { r#type: Transition::Resume, frame, .. }) => {
                let frame = frames.get(frame)?;
                let Doing::Waiting { info, .. } = &frame.doing else { return None };
                // A wait that timed out has no input to give again.
                self.sequels
                    .insert(key(frame.place(), info), payload.clone().filter(|_| !fact.is_timeout())?);
            }
            // An answer that made its own step fail would only do so again.
            Fact::Transition(
                Move { r#type: Transition::Error, frame, .. } | Move { failed: true, frame, .. },
            ) => {
                let frame = frames.get(frame)?;
                let talk = frame
                    .talk
                    .as_ref()
                    .filter(|_| run.task_state().is_some_and(|task| task.calls_of(frame).count() == 1))?;
                self.results.get_mut(&call_key(&talk.model, &talk.request))?.remove(&talk.call(frame));
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn sequel(&self, place: &str, to: &Json) -> Option<Json> {
        self.sequels.get(&key(place, to)).cloned()
    }

    pub(super) fn summary(&self, is_revised: bool) -> Reusable {
        let mut all: Vec<_> = self.results.values().flatten().collect();
        all.sort_by_key(|(_, kept)| kept.order);
        let line = |(call, kept): &(&String, &Kept)| {
            format!("{call}: {}{} gave {:.120}", kept.target, kept.asked, kept.output.text())
        };
        Reusable { count: all.len(), first: all.iter().take(LISTED).map(line).collect(), is_revised }
    }
}

impl Turn {
    /// Under a revision a conversation may start afresh, and its model does not know what it did the first time.
    pub(super) fn may_repeat_effect(&self, id: &str, target: &TargetRef) -> bool {
        let was_called = |conversation: &str| {
            self.legacy
                .as_ref()
                .is_some_and(|legacy| legacy.chosen.contains(&(conversation.into(), target.clone())))
        };
        self.run.plan.is_revised()
            && conversation(id).is_some_and(was_called)
            && self.run.plan.target(target).is_some_and(|target| !target.retry_rule().idempotent)
    }

    /// A revision may have moved a step, so there a call also takes the result of the only one like it, once.
    pub(super) fn keep_earlier_result(&mut self, id: &str, target: &TargetRef, arguments: &Json) -> bool {
        let (Some(legacy), Some(task)) = (self.legacy.clone(), self.run.task_state()) else { return false };
        let Some(alike) = legacy.results.get(&call_key(target, arguments)) else { return false };
        let moved = || alike.first_key_value().filter(|_| alike.len() == 1 && self.run.plan.is_revised());
        let Some((from, kept)) =
            alike.get_key_value(id).or_else(moved).filter(|(from, _)| !task.kept.contains(*from))
        else {
            return false;
        };
        self.record(
            Fact::Kept { call: id.into(), from: from.clone(), dispatch_ref: kept.dispatch_ref.clone() },
            Some(kept.output.clone()),
        );
        true
    }
}
