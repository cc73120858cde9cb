//! What a check finds, and what it has to say about it.

use super::{Checkpoint, Scope};

use serde::Serialize;
use std::collections::BTreeMap;

/// A broken bundle can have a fault on every line.
const FAULTS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Verified,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    pub scope: Scope,
    pub checkpoint: Option<Checkpoint>,
    /// The fingerprint of the key that signed the bundle.
    pub signed_by: Option<String>,
    pub counts: Counts,
    /// The first hundred.
    pub faults: Vec<Fault>,
    /// For each reason, how many commits were not replayed, and the first of them.
    pub not_replayed: BTreeMap<&'static str, (u64, String)>,
    pub notes: Vec<String>,
    pub cannot_prove: Vec<&'static str>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    pub runs: u64,
    pub calls: u64,
    pub refusals: u64,
    pub entries: u64,
    pub replayed_commits: u64,
    pub erased_runs: u64,
    /// Redrives of tasks, in a bundle without payloads.
    pub runs_without_plan: u64,
    /// Votes to approve.
    pub votes: u64,
    pub votes_at_terminal: u64,
    pub signed_votes: u64,
    pub faults: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    pub line: u64,
    /// Such as `commit 3 of default/run/…`.
    pub place: String,
    pub what: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "line {}, {}: {}", self.line, self.place, self.what)
    }
}

impl Report {
    pub(super) fn fail(&mut self, line: u64, place: impl ToString, what: impl ToString) {
        (self.verdict, self.counts.faults) = (Verdict::Failed, self.counts.faults + 1);
        if self.faults.len() < FAULTS {
            self.faults.push(Fault { line, place: place.to_string(), what: what.to_string() });
        }
    }
}
