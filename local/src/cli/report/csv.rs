//! The spreadsheet: the verdict and any faults, and then a row for each item.

use super::{Spool, excerpt, shown};
use crate::cli::output::word;
use countersign_core::Result;
use countersign_core::proof::{Item, Report};
use std::path::Path;

/// Without it, Excel does not read the file as UTF-8.
const MARK: &str = "\u{feff}";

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

pub struct Csv<'a>(Spool<'a>);

impl<'a> Csv<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        Spool::create(path, &format!("{MARK}at,event,")).map(Self)
    }

    pub fn add(&mut self, item: &Item) -> Result<()> {
        self.0.add(&row(item))
    }

    pub fn finish(self, report: &Report) -> Result<()> {
        let at = report.checkpoint.as_ref().map(|checkpoint| checkpoint.at).unwrap_or_default();
        let faults = report.faults.iter().map(|fault| ("fault", fault.to_string()));
        let rows = [("verdict", word(report.verdict))].into_iter().chain(faults);
        let rows = rows
            .flat_map(|(event, detail)| row(&Item { at, event, detail: Some(detail), ..Item::default() }));
        self.0.finish(&format!("{MARK}{}\n", COLUMNS.join(",")).bytes().chain(rows).collect::<Vec<u8>>())
    }
}

fn row(item: &Item) -> Vec<u8> {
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
    let mut writer = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
    writer
        .write_record(cells.map(as_text))
        .ok()
        .and_then(|()| writer.into_inner().ok())
        .expect("a vector takes any row")
}
