//! What a check finds, and what it has to say about it.

use super::{Checkpoint, Scope, Trust};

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
    pub(super) fn state_limits(&mut self, trust: &Trust) {
        let counts = &self.counts;
        if counts.votes_at_terminal > 0 {
            self.notes.push(format!(
                "{} approval(s) were given at the terminal of a local store, by whoever could open it. That may be the person who asked.",
                counts.votes_at_terminal
            ));
        }
        let limits = [
            (
                true,
                "That a target did what its reply says, or that nothing reached it by another way than Countersign.",
            ),
            (
                true,
                "That the recorded times, replies, file digests and meter readings are true: they are the server's word.",
            ),
            (
                self.scope.is_filtered(),
                "That this export is complete: it is of one run, or filtered by workflow or action.",
            ),
            (
                trust.kept.is_none(),
                "That the holder of the signing key did not rewrite the whole log. Give a --checkpoint that you kept.",
            ),
            (
                trust.kept.is_some(),
                "That the holder of the signing key did not rewrite or leave out what came after the checkpoint that you kept.",
            ),
            (
                counts.votes > 0 && trust.signers.is_none(),
                "That the people named cast their votes. Give --signers to check their signatures.",
            ),
            (
                counts.votes > counts.signed_votes && trust.signers.is_some(),
                "That the people named cast the votes that are not signed.",
            ),
            (
                !self.not_replayed.is_empty(),
                "That the commits which were not replayed are what their plans would do.",
            ),
            (
                counts.erased_runs > 0,
                "What an erased run's plan was, and so that its calls went to that plan's targets.",
            ),
            (
                counts.runs_without_plan > 0,
                "What a redrive's plan was, and so that its calls went to that plan's targets: it is shown only with payloads.",
            ),
        ];
        self.cannot_prove =
            limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit)).collect();
    }

    pub(super) fn fail(&mut self, line: u64, place: impl ToString, what: impl ToString) {
        (self.verdict, self.counts.faults) = (Verdict::Failed, self.counts.faults + 1);
        if self.faults.len() < FAULTS {
            self.faults.push(Fault { line, place: place.to_string(), what: what.to_string() });
        }
    }
}
