//! The terminal. Whatever users and targets wrote is shown as text, never obeyed as control codes.

use serde::Serialize;
use std::io::Write;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// A line for people. With `--json` it goes to standard error.
    pub fn say(self, line: impl AsRef<str>) {
        self.write(&(harmless(line.as_ref()) + "\n"));
    }

    pub fn ask(self, question: &str) {
        self.write(&harmless(question));
    }

    fn write(self, text: &str) {
        if self.json { write(std::io::stderr(), text) } else { write(std::io::stdout(), text) }
    }

    /// The command's result: as JSON, or as `describe` tells it.
    pub fn result<T: Serialize>(self, value: &T, describe: impl FnOnce(&T)) {
        if self.json { print_json(value) } else { describe(value) }
    }

    /// Pads every column but the last.
    pub fn table(self, rows: impl IntoIterator<Item = Vec<String>>) {
        let rows: Vec<Vec<String>> =
            rows.into_iter().map(|row| row.iter().map(|cell| harmless(cell)).collect()).collect();
        let width = |column| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        let line = |row: &Vec<String>| {
            let cells: Vec<String> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}", width = width.min(&80)))
                .collect();
            format!("{}\n", cells.join("  ").trim_end())
        };
        self.write(&rows.iter().map(line).collect::<String>());
    }
}

pub fn print_json(value: &impl Serialize) {
    write(std::io::stdout(), &(serde_json::to_string(value).expect("our types serialise") + "\n"));
}

/// A closed pipe, as behind `| head`, must not end a run that is under way.
pub fn write(mut to: impl Write, text: &str) {
    let _ = to.write_all(text.as_bytes()).and_then(|()| to.flush());
}

/// Escapes line breaks too, so that no text can pass for a line of ours.
pub fn harmless(text: &str) -> String {
    let is_dangerous =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        if is_dangerous(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
        shown
    })
}

/// What an enum is called on the wire.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}
