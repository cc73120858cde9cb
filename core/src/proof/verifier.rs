//! Reads a bundle line by line: the lines' own chain, the checkpoint, and each stream's chain.

use super::bundle::trusted_signer;
use super::case::{Case, record_of};
use super::coverage::Coverage;
use super::narration;
use super::{AllowedSigners, Checkpoint, FORMAT, Item, Line, Opening, Record, Report, closing_statement};
use crate::approval;
use crate::catalog::Edit;
use crate::ledger::{Disclosed, Kind, Shown, StreamId};
use crate::machine::{Fact, RULES};
use crate::signing::{self, PublicKey};
use crate::{Error, Hash, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What the auditor brings. A bundle vouches for none of it.
#[derive(Default)]
pub struct Trust {
    pub keys: Vec<PublicKey>,
    pub kept: Option<Checkpoint>,
    pub signers: Option<AllowedSigners>,
    pub allows_unsigned: bool,
}

pub struct Verifier<'a> {
    case: Case<'a>,
    stage: Stage,
    line: u64,
    prev: Hash,
    coverage: Coverage,
    ends: HashMap<StreamId, End>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Opening,
    Leaves,
    Streams,
    Closed,
}

#[derive(Default)]
struct End {
    len: u64,
    head: Hash,
    /// After a fault nothing more is made of the stream, so that one cause gives one fault.
    is_broken: bool,
    /// The line of the first payload that is missing, unless an erasure accounts for it.
    lacks_since: Option<u64>,
}

impl<'a> Verifier<'a> {
    pub fn new(trust: &'a Trust, listener: Option<&'a mut dyn FnMut(Item)>) -> Self {
        let case = Case::new(trust, listener);
        Self {
            case,
            stage: Stage::Opening,
            line: 0,
            prev: Hash::default(),
            coverage: Coverage::default(),
            ends: HashMap::new(),
        }
    }

    /// Takes the file's next line. An error means that this release cannot judge the bundle, which is no fault of it.
    pub fn read(&mut self, bytes: &[u8]) -> Result<()> {
        self.line += 1;
        let bytes = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .filter(|_| self.line == 1)
            .unwrap_or(bytes)
            .trim_ascii();
        if bytes.is_empty() {
            return Ok(());
        }
        if self.stage == Stage::Opening {
            self.refuse_newer(bytes, "/record/bundle/format", FORMAT)?;
        }
        let expected = std::mem::replace(&mut self.prev, Hash::of(bytes));
        let Line { prev, record } = match serde_json::from_slice(bytes) {
            Ok(line) => line,
            Err(cause) => {
                self.fail("the bundle", format!("this is not a line as `export` writes them: {cause}"));
                return Ok(());
            }
        };
        if prev != expected {
            self.fail("the bundle", "this line does not follow the one before: one of them was changed or moved, or a line is missing");
        }
        if self.stage == Stage::Leaves && !matches!(record, Record::Leaves(_)) {
            self.coverage.check_tree(&mut self.case.report, self.case.trust.kept.as_ref());
            self.stage = Stage::Streams;
        }
        match (self.stage, record) {
            (Stage::Opening, Record::Bundle(opening)) => self.open(*opening),
            (Stage::Leaves, Record::Leaves(leaves)) => {
                for leaf in leaves {
                    let taken = self.coverage.take_leaf(
                        &leaf,
                        self.line,
                        &self.case.report,
                        self.case.trust.kept.as_ref(),
                    );
                    taken.unwrap_or_else(|why| self.fail("the log", why));
                }
            }
            (Stage::Streams, Record::Case { has_retries }) => {
                self.end_case();
                self.case.has_retries = has_retries;
            }
            (Stage::Streams, Record::Outline(outline)) => self.case.outline = Some(*outline),
            (Stage::Streams, Record::Reading(reading)) => {
                match reading.open().and_then(|shown| record_of(&shown)) {
                    Ok(meter) => drop(
                        self.case.readings.insert((reading.stream, reading.seq.saturating_add(1)), meter),
                    ),
                    Err(why) => self.fail(format!("the reading of {}", reading.stream), why),
                }
            }
            (Stage::Streams, Record::Commit(commit)) => {
                // The machine asserts what its own histories guarantee, and a forged one need not be like those.
                let taken = catch_unwind(AssertUnwindSafe(|| self.take_commit(&commit)));
                if let Err(why) = taken.unwrap_or(Err("the machine could not have written it".into())) {
                    self.refuse_unreadable(&commit)?;
                    self.ends.entry(commit.stream.clone()).or_default().is_broken = true;
                    self.case.approvals.retain(|id, _| id.to_string() != commit.stream.id());
                    self.case.objections.push(why);
                }
                for why in std::mem::take(&mut self.case.objections) {
                    self.fail(format!("commit {} of {}", commit.seq, commit.stream), why);
                }
            }
            (Stage::Streams, Record::End { signature }) => {
                self.stage = Stage::Closed;
                match trusted_signer(
                    signing::BUNDLE,
                    &closing_statement(prev),
                    &signature,
                    &self.case.trust.keys,
                ) {
                    Ok(key) => self.case.report.signed_by = Some(key.fingerprint()),
                    Err(why) => self.fail("the bundle's signature", why),
                }
            }
            _ => self.fail("the bundle", "this line is out of place"),
        }
        Ok(())
    }

    fn fail(&mut self, place: impl ToString, what: impl ToString) {
        self.case.report.fail(self.line, place, what);
    }

    fn refuse_newer(&self, json: &[u8], pointer: &str, ours: u32) -> Result<()> {
        let version =
            serde_json::from_slice::<Value>(json).ok().and_then(|value| value.pointer(pointer)?.as_u64());
        match version.filter(|version| *version > u64::from(ours)) {
            Some(version) => Err(Error::invalid(format!(
                "line {} has version {version}, from a newer release of Countersign; this one reads up to {ours}, so upgrade to verify it",
                self.line
            ))),
            None => Ok(()),
        }
    }

    /// A newer release may write entries that this one does not know.
    fn refuse_unreadable(&self, commit: &Disclosed) -> Result<()> {
        let header = commit.header.text().as_bytes();
        self.refuse_newer(header, "/v", crate::ledger::COMMIT_FORMAT)?;
        if commit.open::<Fact>().is_err() { self.refuse_newer(header, "/cause/rules", RULES) } else { Ok(()) }
    }

    fn open(&mut self, opening: Opening) {
        let trust = self.case.trust;
        for (name, checkpoint) in
            [("the checkpoint", Some(&opening.checkpoint)), ("the kept checkpoint", trust.kept.as_ref())]
        {
            checkpoint
                .and_then(|checkpoint| checkpoint.check(&trust.keys).err())
                .into_iter()
                .for_each(|why| self.fail(name, why));
        }
        match Coverage::new(&opening, trust.kept.as_ref()) {
            Ok(coverage) => self.coverage = coverage,
            Err(why) => self.fail("the log", why),
        }
        (self.stage, self.case.tenant) = (Stage::Leaves, opening.checkpoint.tenant.clone());
        (self.case.report.scope, self.case.report.checkpoint) = (opening.scope, Some(opening.checkpoint));
    }

    fn take_commit(&mut self, commit: &Disclosed) -> Result<(), String> {
        let (tenant, kind, id) = commit.stream.parts().map_err(|error| error.message)?;
        if tenant != self.case.tenant {
            return Err("it belongs to another tenant".into());
        }
        let unnamed = |error: Error| error.message;
        match kind {
            Kind::Run => {
                let Some(shown) = self.link(commit, |fact| matches!(fact, Fact::Erased { .. }))? else {
                    return Ok(());
                };
                self.case.take_run(id.parse().map_err(unnamed)?, &shown)
            }
            Kind::Approval => {
                let Some(shown) = self.link(commit, |fact| matches!(fact, approval::Fact::Erased { .. }))?
                else {
                    return Ok(());
                };
                self.case.take_approval(id.parse().map_err(unnamed)?, &shown.opened)
            }
            Kind::Note => self.link(commit, |_| false)?.map_or(Ok(()), |shown| self.case.take_note(&shown)),
            Kind::Catalog if id == "main" => {
                let shown = self.link(commit, |_: &Edit| true)?.filter(|_| self.case.is_new);
                let Some(Shown { opened, .. }) = shown else { return Ok(()) };
                if self.case.report.scope.run.is_none() && self.case.report.scope.spans(opened.stamp.at) {
                    opened
                        .entries
                        .iter()
                        .for_each(|entry| self.case.tell(|| narration::of_edit(entry, opened.stamp.at)));
                }
                self.case.catalogs.push(opened.entries);
                Ok(())
            }
            _ => Err("a bundle holds no such stream".into()),
        }
    }

    /// Checks a commit against its payloads, its stream and the log. `None` if its stream is already at fault.
    fn link<F: DeserializeOwned>(
        &mut self,
        commit: &Disclosed,
        excuses_payloads: fn(&F) -> bool,
    ) -> Result<Option<Shown<F>>, String> {
        let end = self.ends.entry(commit.stream.clone()).or_default();
        let shown = commit.open::<F>().and_then(|shown| {
            self.case.is_new =
                self.coverage.take_commit(&commit.stream, commit.seq.saturating_add(1), shown.opened.hash)?;
            Ok(shown)
        });
        if end.is_broken {
            return Ok(None);
        }
        let shown = shown?;
        if commit.seq == 0 && !self.case.is_new && commit.stream.kind() != Some(Kind::Catalog) {
            *end = End::default();
        }
        if commit.seq != end.len {
            return Err(format!("commit {} should come here", end.len));
        }
        if shown.prev != end.head {
            return Err("it does not follow the commit before it: one of them was changed".into());
        }
        (end.len, end.head) = (end.len + 1, shown.opened.hash);
        end.lacks_since = end.lacks_since.or((!shown.withheld.is_empty()).then_some(self.line));
        end.lacks_since.take_if(|_| {
            self.case.report.scope.without_payloads
                || shown.opened.entries.iter().any(|entry| excuses_payloads(&entry.fact))
        });
        self.case.report.counts.entries +=
            if self.case.is_new { shown.opened.entries.len() as u64 } else { 0 };
        Ok(Some(shown))
    }

    fn end_case(&mut self) {
        for (stream, end) in self.ends.extract_if(|stream, _| stream.kind() != Some(Kind::Catalog)) {
            if let Some(line) = end.lacks_since.filter(|_| !end.is_broken) {
                self.case.report.fail(line, stream, "payloads are missing, and no erasure accounts for them");
            }
        }
        self.case.end(self.line);
    }

    pub fn finish(mut self) -> Report {
        self.end_case();
        if self.stage != Stage::Closed {
            self.fail("the bundle", "it is cut short: it ends without its signature");
        }
        let Case { mut report, trust, .. } = self.case;
        if self.stage == Stage::Closed {
            self.coverage.finish(&mut report);
        }
        report.state_limits(trust);
        report
    }
}
