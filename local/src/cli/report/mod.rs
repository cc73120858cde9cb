//! What `verify` found, for people: in words, as a page and as a spreadsheet.

mod csv;
mod html;

pub use self::csv::Csv;
pub use html::Html;

use super::files::{NewFile, about};
use countersign_core::Result;
use countersign_core::proof::{Counts, Report, Scope, Verdict};
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

/// Headings with their lines. The first is the verdict.
pub fn findings(report: &Report) -> Vec<(&'static str, Vec<String>)> {
    let Counts {
        runs,
        calls,
        refusals,
        entries,
        replayed_commits,
        erased_runs,
        votes,
        signed_votes,
        faults,
        ..
    } = report.counts;
    let mut contents = vec![
        format!(
            "{runs} run(s), {calls} call(s), {refusals} refusal(s), {erased_runs} erased run(s); {entries} entries"
        ),
        format!("{votes} vote(s) to approve, {signed_votes} of them signed"),
        format!("{replayed_commits} commit(s) were replayed, and gave the same entries"),
        describe(&report.scope),
    ];
    contents.extend(report.checkpoint.iter().map(|it| {
        format!("Checkpoint of tenant {} at {}: {} leaves, root {}", it.tenant, it.at, it.size, it.root)
    }));
    contents.extend(report.signed_by.iter().map(|key| format!("Signed by {key}")));
    let more = faults - report.faults.len() as u64;
    let faults =
        report.faults.iter().map(ToString::to_string).chain((more > 0).then(|| format!("and {more} more")));
    let not_replayed = report
        .not_replayed
        .iter()
        .map(|(why, (count, first))| format!("{count} commit(s), from {first}: {why}"));
    let sections = [
        ("FAILED", faults.collect()),
        (if report.verdict == Verdict::Verified { "Verified" } else { "The bundle claims" }, contents),
        ("Not replayed", not_replayed.collect()),
        ("Notes", report.notes.clone()),
        ("This cannot prove", report.cannot_prove.iter().map(ToString::to_string).collect()),
    ];
    sections.into_iter().filter(|(_, lines): &(_, Vec<String>)| !lines.is_empty()).collect()
}

fn describe(Scope { run, workflow, action, since, until, without_payloads }: &Scope) -> String {
    let parts = [
        Some(run.map_or("Everything".into(), |run| format!("Run {run}"))),
        workflow.as_ref().map(|name| format!("of {name}")),
        action.as_ref().map(|name| format!("that can reach {name}")),
        since.map(|at| format!("from {at}")),
        until.map(|at| format!("before {at}")),
        without_payloads.then(|| "without payloads".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(" ")
}

/// A report's file. Its items wait in another, because the verdict comes first and is known last.
struct Spool<'a> {
    path: &'a Path,
    file: NewFile,
    items: BufWriter<File>,
}

impl<'a> Spool<'a> {
    fn create(path: &'a Path, lead: &str) -> Result<Self> {
        Ok(Self {
            path,
            file: NewFile::create(path, lead)?,
            items: BufWriter::new(tempfile::tempfile().map_err(about(path))?),
        })
    }

    fn add(&mut self, item: &[u8]) -> Result<()> {
        self.items.write_all(item).map_err(about(self.path))
    }

    fn finish(mut self, top: &[u8]) -> Result<()> {
        let write = || {
            let mut items = self.items.into_inner()?;
            items.rewind()?;
            self.file.write_all(top)?;
            std::io::copy(&mut items, &mut self.file)
        };
        write().map_err(about(self.path))?;
        self.file.finish()
    }
}

/// A reply or an argument can be megabytes; the bundle has all of it.
fn excerpt(text: &str) -> String {
    let shown = text.floor_char_boundary(2_000);
    super::output::harmless(&text[..shown]) + if shown < text.len() { "…" } else { "" }
}

fn shown(value: &Option<impl ToString>) -> String {
    value.as_ref().map(|value| excerpt(&value.to_string())).unwrap_or_default()
}
