//! Documents that people write: parsed once, checked in one pass, and every problem traced to its place.

mod node;
mod strict_json;
mod yaml;

pub use node::{Fields, Node, closest};

use crate::{Code, Error, Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::cell::RefCell;

/// The JSON library passes numbers and raw text to itself as maps with such keys. A user's map with one
/// would be hashed as one thing and read back as another.
const RESERVED_KEYS: &str = "$serde_json::private::";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    Syntax,
    DuplicateKey,
    UnknownKey,
    MissingKey,
    WrongType,
    OverLimit,
    BadValue,
    BadExpression,
    DuplicateRef,
    UnknownStep,
    Cycle,
    UnknownTarget,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub code: Problem,
    pub message: String,
    pub hint: String,
    /// A JSON Pointer to the value at fault.
    pub path: String,
    pub step_ref: Option<String>,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The bytes of the document to underline.
    #[serde(skip)]
    pub span: std::ops::Range<usize>,
}

impl Diagnostic {
    fn new(code: Problem, path: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let (message, hint, path) = (message.into(), hint.into(), path.to_owned());
        Self { code, message, hint, path, step_ref: None, line: 1, column: 1, span: 0..0 }
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.step_ref.iter().try_for_each(|step| write!(out, "step {step}: "))?;
        out.write_str(&self.message)
    }
}

/// The text of a document and its value.
#[derive(Clone, Debug)]
pub struct Document {
    pub text: String,
    pub value: Value,
    /// Found while parsing, and reported together with whatever `read` finds.
    problems: Vec<Diagnostic>,
}

impl Document {
    pub fn yaml(text: &str) -> Result<Self> {
        let text = checked(text)?;
        let (value, problems) = yaml::parse(text).map_err(|problem| refusal(vec![*problem]))?;
        Ok(Self { text: text.to_owned(), value, problems })
    }

    /// Empty text is `{}`.
    pub fn json(text: &str) -> Result<Self> {
        let text = checked(text)?;
        let value =
            strict_json::parse(if text.trim().is_empty() { "{}" } else { text }).map_err(|cause| {
                let hint = "send one JSON value, with each key once";
                let mut problem =
                    Diagnostic::new(Problem::Syntax, "", format!("invalid JSON: {cause}"), hint);
                let line_start: usize =
                    text.split_inclusive('\n').take(cause.line().saturating_sub(1)).map(str::len).sum();
                let at = text.floor_char_boundary(line_start + cause.column().saturating_sub(1));
                (problem.line, problem.column, problem.span) = (
                    cause.line(),
                    text[line_start..at].chars().count() + 1,
                    at..text.ceil_char_boundary(at + 1),
                );
                refusal(vec![problem])
            })?;
        Ok(Self { text: text.to_owned(), value, problems: Vec::new() })
    }

    /// A value that was checked before it was stored, and has no text to point into.
    pub(crate) fn stored(value: Value) -> Self {
        Self { text: String::new(), value, problems: Vec::new() }
    }

    /// Runs `reader` over the document, and refuses the whole if it reported anything.
    pub fn read<T>(&self, reader: impl FnOnce(&Node) -> Option<T>) -> Result<T> {
        self.read_with_warnings(reader).map(|(value, _)| value)
    }

    pub fn read_with_warnings<T>(
        &self,
        reader: impl FnOnce(&Node) -> Option<T>,
    ) -> Result<(T, Vec<Diagnostic>)> {
        let found = RefCell::new(node::Found { problems: self.problems.clone(), warnings: Vec::new() });
        let result = reader(&Node::root(&self.value, &found));
        let node::Found { mut problems, mut warnings } = found.into_inner();
        match result {
            Some(value) if problems.is_empty() => {
                self.locate(&mut warnings);
                Ok((value, warnings))
            }
            _ => {
                self.locate(&mut problems);
                Err(refusal(problems))
            }
        }
    }

    /// Reads a body whose type says all there is to check.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.value.is_object() {
            return Err(Error::invalid("the body must be a JSON object"));
        }
        serde_path_to_error::deserialize(&self.value).map_err(|cause| {
            Error::invalid(
                cause.to_string().replace("invalid number", "expected a whole number, not negative"),
            )
        })
    }

    /// Fills in each problem's line, column and span from its path.
    pub fn locate(&self, problems: &mut [Diagnostic]) {
        if !problems.is_empty() {
            yaml::locate(&self.text, problems);
        }
    }
}

fn checked(text: &str) -> Result<&str> {
    limits::check_document(text.len())?;
    Ok(text.trim_start_matches('\u{feff}'))
}

fn refusal(problems: Vec<Diagnostic>) -> Error {
    let first = problems.first().expect("a reader that gives up reports why");
    Error { code: Code::Invalid, message: first.to_string(), step_ref: first.step_ref.clone(), problems }
}

/// Extends a JSON Pointer by one key or index.
fn child_path(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

#[cfg(test)]
mod tests;
