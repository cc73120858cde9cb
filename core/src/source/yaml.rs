//! YAML to JSON values, changing nothing that was typed.
//!
//! Only `null`, `true`, `false` and JSON's own numbers are not text, and numbers keep their digits. So `NO`,
//! `0123` and `12:30` stay as written, and so does `1.10`.

use super::{Diagnostic, Problem, child_path};
use crate::limits;
use granit_parser::{Event, Parser, ScalarStyle, Span};
use serde_json::{Map, Value};
use std::collections::HashMap;

type Parsed<T> = Result<T, Box<Diagnostic>>;
type Located<'a> = (Event<'a>, Span);

pub(super) fn parse(text: &str) -> Parsed<(Value, Vec<Diagnostic>)> {
    let mut builder = Builder::new(Parser::new_from_str(text));
    Ok((builder.document()?, builder.problems))
}

/// A problem whose own path is not in the text, as under an alias, points at the nearest ancestor that is.
pub(super) fn locate(text: &str, problems: &mut [Diagnostic]) {
    let mut builder = Builder::new(Parser::new_from_str(text));
    builder.places =
        problems.iter().flat_map(|problem| lineage(&problem.path)).map(|path| (path.into(), None)).collect();
    // Places seen before a syntax error are still right.
    let _ = builder.document();
    for problem in problems.iter_mut().filter(|problem| problem.code != Problem::DuplicateKey) {
        let found = lineage(&problem.path).find_map(|path| builder.places[path]);
        if let Some(place) = found {
            let span = match (problem.code, place) {
                (Problem::UnknownKey, Place { key: Some(key), .. }) => key,
                (_, Place { key: Some(key), is_scalar: false, .. }) => key,
                _ => place.value,
            };
            point(problem, span);
        }
    }
}

fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| path.rsplit_once('/').map(|(parent, _)| parent))
}

fn point(problem: &mut Diagnostic, span: Span) {
    problem.line = span.start.line();
    problem.column = span.start.col() + 1;
    problem.span = span.byte_range().unwrap_or_default();
}

fn problem_at(code: Problem, span: Span, message: impl Into<String>, hint: &str) -> Box<Diagnostic> {
    let mut problem = Diagnostic::new(code, "", message, hint);
    point(&mut problem, span);
    Box::new(problem)
}

#[derive(Clone, Copy)]
struct Place {
    key: Option<Span>,
    value: Span,
    is_scalar: bool,
}

struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Builder<I> {
    events: I,
    anchors: HashMap<usize, Anchored>,
    /// The size of what has been built so far, copies included.
    bytes: usize,
    copied_bytes: usize,
    deepest: usize,
    problems: Vec<Diagnostic>,
    /// The paths to look out for, when locating.
    places: HashMap<String, Option<Place>>,
}

impl<'a, I: Iterator<Item = Result<Located<'a>, granit_parser::ScanError>>> Builder<I> {
    fn new(events: I) -> Self {
        let (anchors, places) = (HashMap::new(), HashMap::new());
        Self { events, anchors, bytes: 0, copied_bytes: 0, deepest: 0, problems: Vec::new(), places }
    }

    /// The next event that shapes the value.
    fn next(&mut self) -> Parsed<Located<'a>> {
        for event in self.events.by_ref() {
            let (event, span) = event.map_err(|cause| {
                let hint = "check the indentation, and quote text that contains `: `, ` #` or brackets";
                problem_at(
                    Problem::Syntax,
                    Span::empty(*cause.marker()),
                    format!("invalid YAML: {}", cause.info()),
                    hint,
                )
            })?;
            if let Event::Scalar { .. }
            | Event::Alias { .. }
            | Event::SequenceStart { .. }
            | Event::SequenceEnd { .. }
            | Event::MappingStart { .. }
            | Event::MappingEnd { .. }
            | Event::StreamEnd { .. } = event
            {
                return Ok((event, span));
            }
        }
        Err(Box::new(Diagnostic::new(Problem::Syntax, "", "the file ends too early", "close every bracket")))
    }

    fn document(&mut self) -> Parsed<Value> {
        let mut found = Value::Null;
        loop {
            let first = self.next()?;
            let span = first.1;
            if matches!(first.0, Event::StreamEnd { .. }) {
                return Ok(found);
            }
            match self.value(first, None, "", 0)? {
                // A stray `---` before or after the content starts an empty document.
                Value::Null => {}
                value if found.is_null() => found = value,
                _ => {
                    let hint = "keep one document in each file";
                    return Err(problem_at(Problem::Syntax, span, "a second document starts here", hint));
                }
            }
        }
    }

    fn value(
        &mut self,
        (event, span): Located,
        key: Option<Span>,
        path: &str,
        depth: usize,
    ) -> Parsed<Value> {
        if let Some(place) = self.places.get_mut(path) {
            let is_scalar =
                matches!(&event, Event::Scalar { value, .. } if !value.is_empty() || key.is_none());
            place.get_or_insert(Place { key, value: span, is_scalar });
        }
        let (bytes_before, deepest_before) = (self.bytes, std::mem::take(&mut self.deepest));
        let is_container = matches!(event, Event::SequenceStart { .. } | Event::MappingStart { .. });
        self.reach(depth + usize::from(is_container), span)?;
        self.bytes += size_of::<Value>();
        let (value, anchor, tag) = match event {
            Event::Alias { anchor_id, .. } => (self.copy(anchor_id, span, depth)?, 0, None),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.bytes += value.len();
                let is_text = tag.as_ref().is_some_and(|tag| tag.core_suffix() == Some("str"));
                let value = if is_text || !is_plain(style) { value.into() } else { plain(&value, span)? };
                (value, anchor_id, tag.filter(|_| !is_text))
            }
            Event::SequenceStart { anchor_id, tag, .. } => (self.list(path, depth)?, anchor_id, tag),
            Event::MappingStart { anchor_id, tag, .. } => (self.map(path, depth)?, anchor_id, tag),
            _ => return Err(problem_at(Problem::Syntax, span, "a value is missing", "write a value here")),
        };
        if tag.is_some() {
            let hint = "remove the tag, or quote text that starts with `!`";
            return Err(problem_at(Problem::Syntax, span, "YAML tags are not supported", hint));
        }
        if anchor != 0 {
            let (bytes, height) = (self.bytes - bytes_before, self.deepest - depth);
            self.count_copy(bytes, span)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn reach(&mut self, depth: usize, span: Span) -> Parsed<()> {
        self.deepest = self.deepest.max(depth);
        if depth > limits::NESTING {
            let message = format!("nested deeper than {} levels", limits::NESTING);
            return Err(problem_at(Problem::OverLimit, span, message, "flatten the value"));
        }
        Ok(())
    }

    fn count_copy(&mut self, bytes: usize, span: Span) -> Parsed<()> {
        self.copied_bytes += bytes;
        if self.copied_bytes > limits::ALIASED_BYTES {
            let message = format!("aliases expand to more than {} bytes", limits::ALIASED_BYTES);
            return Err(problem_at(Problem::OverLimit, span, message, "use fewer aliases"));
        }
        Ok(())
    }

    fn copy(&mut self, anchor: usize, span: Span, depth: usize) -> Parsed<Value> {
        let Some(&Anchored { bytes, height, .. }) = self.anchors.get(&anchor) else {
            return Err(problem_at(
                Problem::Syntax,
                span,
                "this alias refers to itself",
                "write the value out",
            ));
        };
        self.reach(depth + height, span)?;
        self.count_copy(bytes, span)?;
        self.bytes += bytes;
        Ok(self.anchors[&anchor].value.clone())
    }

    /// Paths are built only along the way to a place that is wanted.
    fn path_to(&self, parent: &str, key: impl ToString) -> String {
        if self.places.contains_key(parent) { child_path(parent, &key.to_string()) } else { "-".into() }
    }

    fn list(&mut self, path: &str, depth: usize) -> Parsed<Value> {
        let mut items = Vec::new();
        loop {
            let next = self.next()?;
            if matches!(next.0, Event::SequenceEnd { .. }) {
                return Ok(Value::Array(items));
            }
            items.push(self.value(next, None, &self.path_to(path, items.len()), depth + 1)?);
        }
    }

    fn map(&mut self, path: &str, depth: usize) -> Parsed<Value> {
        let (mut entries, mut merged) = (Map::new(), Vec::new());
        loop {
            let (key, is_bare, key_span) = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (Event::Scalar { value, style, .. }, span) => (value.into_owned(), is_plain(style), span),
                (_, span) => {
                    let hint = "quote text that starts with `{`, `[` or `*`";
                    return Err(problem_at(Problem::Syntax, span, "a key must be text", hint));
                }
            };
            if key.starts_with(super::RESERVED_KEYS) {
                return Err(problem_at(
                    Problem::BadValue,
                    key_span,
                    format!("the key `{key}` is reserved"),
                    "rename it",
                ));
            }
            self.bytes += key.len();
            let next = self.next()?;
            let value = self.value(next, Some(key_span), &self.path_to(path, &key), depth + 1)?;
            if is_bare && key == "<<" {
                let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
                merged.extend(sources.into_iter().map(|source| (source, key_span)));
            } else if !entries.contains_key(&key) {
                entries.insert(key, value);
            } else if self.problems.len() < limits::PROBLEMS {
                let message = format!("the key `{key}` appears twice");
                self.problems.push(*problem_at(
                    Problem::DuplicateKey,
                    key_span,
                    message,
                    "keep one of the two",
                ));
            }
        }
        for (source, span) in merged {
            let Value::Object(source) = source else {
                return Err(problem_at(
                    Problem::WrongType,
                    span,
                    "`<<` merges only maps",
                    "point it at a map",
                ));
            };
            for (key, value) in source {
                entries.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(entries))
    }
}

fn is_plain(style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Plain { .. })
}

fn plain(text: &str, span: Span) -> Parsed<Value> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ => match text.parse::<serde_json::Number>() {
            Ok(number) if number.as_str() == text => Value::Number(number),
            // `12e45` may well be a commit's id, and as a number it would not be sent as typed.
            Ok(number) => {
                let hint = format!("put it in quotes if it is text, or write `{number}`");
                return Err(problem_at(
                    Problem::BadValue,
                    span,
                    format!("`{text}` could be text or a number"),
                    &hint,
                ));
            }
            Err(_) => text.into(),
        },
    })
}
