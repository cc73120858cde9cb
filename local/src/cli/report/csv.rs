//! The spreadsheet: a row for each item, and a last one for the verdict.

use super::{excerpt, shown};
use crate::cli::files::{NewFile, about};
use crate::cli::output::word;
use countersign_core::Result;
use countersign_core::proof::{Item, Report};
use std::io::Write;
use std::path::Path;

const COLUMNS: [&str; 12] = [
    "at",
    "event",
    "actor",
    "approvers",
    "workflow",
    "run",
    "step",
    "target",
    "detail",
    "arguments",
    "approval",
    "plan_hash",
];

pub struct Csv<'a>(&'a Path, csv::Writer<NewFile>);

impl<'a> Csv<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        let mut file = NewFile::create(path)?;
        // Without the mark, Excel does not read it as UTF-8.
        file.write_all("\u{feff}".as_bytes()).map_err(about(path))?;
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(COLUMNS).map_err(about(path))?;
        Ok(Self(path, writer))
    }

    pub fn add(&mut self, item: &Item) -> Result<()> {
        let cells: [String; COLUMNS.len()] = [
            item.at.to_string(),
            item.event.into(),
            shown(&item.actor),
            excerpt(&item.approvers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")),
            shown(&item.subject.as_ref().map(|subject| &subject.name)),
            shown(&item.run),
            shown(&item.step),
            shown(&item.target),
            shown(&item.detail),
            shown(&item.arguments.as_ref().map(|arguments| arguments.text())),
            shown(&item.approval),
            shown(&item.plan_hash),
        ];
        // A spreadsheet would run a cell that starts like a formula.
        let as_text = |cell: String| {
            if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
        };
        self.1.write_record(cells.map(as_text)).map_err(about(self.0))
    }

    pub fn finish(mut self, report: &Report) -> Result<()> {
        let at = report.checkpoint.as_ref().map(|checkpoint| checkpoint.at).unwrap_or_default();
        for fault in &report.faults {
            self.add(&Item { at, event: "fault", detail: Some(fault.to_string()), ..Item::default() })?;
        }
        self.add(&Item { at, event: "verdict", detail: Some(word(report.verdict)), ..Item::default() })?;
        self.1.into_inner().map_err(about(self.0))?.finish()
    }
}
