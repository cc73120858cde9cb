//! What a commit was decided from, and deciding it again from that.

use super::{CallResult, Decision, Fact, Move, Outcome, Report, Resolution, Run, World};
use crate::estate::Platform;
use crate::ledger::{Entry, Stamp, StreamId};
use crate::plan::{Files, Plan, Target};
use crate::{Actor, Error, Hash, Json, Millis, Result, RunId, Timestamp};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::PathBuf};

/// The version of the machine's rules. It goes up with any change that could make the same cause give other entries,
/// down to their wording or the fuel that an expression takes.
pub const RULES: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Create,
    #[default]
    Advance,
    Cancel,
    Resume,
    Resolve,
    Raise,
    Restore,
    Release,
    Erase,
}

/// Only what the commit's entries do not already say, so that an ordinary step adds next to nothing.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub event: Event,
    pub rules: u32,
    /// The guards that were read: each stream, and its length at the time.
    pub read: Vec<(StreamId, u64)>,
    pub by: Option<Actor>,
    /// Each report other than a success, with the position of the entry that it led to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heard: Vec<(usize, Outcome)>,
    /// The relatives that had ended, each with its length.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<(RunId, u64)>,
    /// The pinned files whose digests were not the plan's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<PathBuf, Option<Hash>>,
    /// On AWS, the longest timeout that the functions allow.
    pub longest_timeout: Option<Millis>,
    pub calls_end_by: Option<Timestamp>,
}

fn pins(plan: &Plan) -> Files {
    plan.targets
        .values()
        .flatten()
        .flat_map(Target::pinned)
        .filter_map(|(path, digest)| Some((path, digest?)))
        .collect()
}

impl Cause {
    pub(super) fn note_world(&mut self, plan: &Plan, world: &World, is_cut_short: bool) {
        let pinned = pins(plan);
        let differing = pinned
            .keys()
            .chain(world.files.keys())
            .filter(|path| pinned.get(*path) != world.files.get(*path));
        self.files = differing.map(|path| (path.clone(), world.files.get(path).copied())).collect();
        self.ended = world.ended_relatives.iter().map(|(id, run)| (*id, run.sources.latest.0 + 1)).collect();
        self.calls_end_by = Some(world.calls_end_by).filter(|at| is_cut_short && *at != Timestamp::NEVER);
        if let Platform::Lambda { longest_timeout } = world.platform {
            self.longest_timeout = Some(longest_timeout);
        }
    }

    pub(crate) fn files_of(&self, plan: &Plan) -> Files {
        let mut files = pins(plan);
        files.retain(|path, _| !self.files.contains_key(path));
        files.extend(self.files.iter().filter_map(|(path, digest)| Some((path.clone(), (*digest)?))));
        files
    }

    pub(crate) fn platform(&self) -> Platform {
        self.longest_timeout.map_or(Platform::Local, |longest_timeout| Platform::Lambda { longest_timeout })
    }
}

impl Run {
    /// Decides a recorded commit again, after the first. Of its entries it takes only what came from outside:
    /// replies, inputs and people's words.
    pub(crate) fn decide_again(
        &self,
        stamp: Stamp,
        cause: &Cause,
        entries: &[Entry<Fact>],
        world: &World,
    ) -> Result<Decision> {
        let unfit = || Error::corrupt("its entries do not fit its event");
        let Entry { fact, payload } = entries.last().ok_or_else(unfit)?;
        match (cause.event, &cause.by, fact) {
            (Event::Advance, ..) => Ok(self.advance(stamp, &self.reports(cause, entries), world)),
            (Event::Cancel, Some(by), _) => {
                let told: Option<String> = payload.as_ref().map(Json::parse).transpose()?;
                self.cancel(stamp, by, told.as_ref().and_then(|told| Some(told.split_once(": ")?.1)))
            }
            (Event::Resume, _, Fact::Transition(Move { key, .. })) => {
                self.take_input(stamp, payload.clone().ok_or_else(unfit)?, *key)
            }
            (Event::Resume, _, Fact::EarlyInput { key }) => {
                self.take_input(stamp, payload.clone().ok_or_else(unfit)?, Some(*key))
            }
            (Event::Resolve, _, Fact::Reconciled { call, happened, by: Some(by), detail, .. }) => {
                let evidence = detail.split_once(": ").ok_or_else(unfit)?.1.into();
                let output = payload.as_ref().map(Json::parse).transpose()?;
                self.resolve(
                    stamp,
                    by,
                    &Resolution { step_ref: Some(call.clone()), happened: *happened, evidence, output },
                )
            }
            (Event::Raise, Some(by), Fact::Raise { budget, .. }) => {
                self.request_budget(stamp, by, *budget, world.catalog)
            }
            (Event::Restore, ..) => Ok(self.hold_after_restore(stamp)),
            (Event::Release, _, Fact::Released { by }) => self.release(stamp, by),
            _ => Err(unfit()),
        }
    }

    /// A call that only ran past its deadline had no report, and the machine must find that again.
    fn reports(&self, cause: &Cause, entries: &[Entry<Fact>]) -> Vec<Report> {
        let report = |(position, Entry { fact, payload }): (usize, &Entry<Fact>)| {
            let (call, has_succeeded, dispatch_ref) = match fact {
                Fact::Outcome { call, result, dispatch_ref, .. } => {
                    (call, *result == CallResult::Succeeded, dispatch_ref)
                }
                Fact::Reconciled { call, happened, dispatch_ref, .. } => (call, *happened, dispatch_ref),
                _ => return None,
            };
            let outcome = match cause.heard.iter().find(|(at, _)| *at == position) {
                Some((_, outcome)) => outcome.clone().with_reply(payload.clone()),
                None => Outcome::Succeeded {
                    output: payload.clone().filter(|_| has_succeeded)?,
                    dispatch_ref: dispatch_ref.clone(),
                },
            };
            Some(Report { call: call.clone(), attempt: self.calls.get(call)?.attempt, outcome })
        };
        entries.iter().enumerate().filter_map(report).collect()
    }
}
