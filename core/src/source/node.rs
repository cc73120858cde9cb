//! A cursor over a document that reports what is wrong and goes on, so that one pass finds every problem.
//!
//! Each reading method returns `None` only after it has reported why.

use super::{Diagnostic, Problem, child_path};
use crate::limits;
use serde_json::{Map, Value};
use std::{cell::RefCell, ops::RangeInclusive};

#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    path: String,
    /// What messages call this value.
    label: &'a str,
    step_ref: Option<&'a str>,
    found: &'a RefCell<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    pub problems: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

/// A map whose keys have been checked.
pub struct Fields<'a> {
    node: Node<'a>,
    map: &'a Map<String, Value>,
    known: &'static [&'static str],
}

impl<'a> Node<'a> {
    pub(super) fn root(value: &'a Value, found: &'a RefCell<Found>) -> Self {
        Self { value, path: String::new(), label: "", step_ref: None, found }
    }

    fn child(&self, key: &str, label: &'a str, value: &'a Value) -> Self {
        Self { value, path: child_path(&self.path, key), label, ..*self }
    }

    /// Attributes the problems found under this node to a step.
    pub fn in_step(self, step_ref: Option<&'a str>) -> Self {
        Self { step_ref, ..self }
    }

    pub fn report<T>(&self, code: Problem, message: impl Into<String>, hint: impl Into<String>) -> Option<T> {
        self.add(&mut self.found.borrow_mut().problems, Diagnostic::new(code, &self.path, message, hint));
        None
    }

    pub fn warn(&self, code: Problem, message: impl Into<String>, hint: impl Into<String>) {
        self.add(&mut self.found.borrow_mut().warnings, Diagnostic::new(code, &self.path, message, hint));
    }

    fn add(&self, list: &mut Vec<Diagnostic>, found: Diagnostic) {
        if list.len() < limits::PROBLEMS {
            list.push(Diagnostic { step_ref: self.step_ref.map(str::to_owned), ..found });
        }
    }

    pub fn refuse<T>(&self, message: impl Into<String>, hint: impl Into<String>) -> Option<T> {
        self.report(Problem::BadValue, message, hint)
    }

    fn subject(&self) -> String {
        if self.path.is_empty() { "the document".into() } else { format!("`{}`", self.label) }
    }

    fn expected<T>(&self, wanted: &str, hint: impl Into<String>) -> Option<T> {
        let found = match self.value {
            Value::Null => "nothing",
            Value::Bool(_) => "true or false",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        self.report(Problem::WrongType, format!("{} needs {wanted}, but has {found}", self.subject()), hint)
    }

    /// Text, possibly empty, of at most `most` characters.
    pub fn text(&self, most: usize) -> Option<&'a str> {
        let Some(text) = self.value.as_str() else {
            return self.expected("text", "put the text in quotes");
        };
        match limits::check_length(self.label, text, most) {
            Ok(()) => Some(text),
            Err(error) => self.report(Problem::OverLimit, error.message, "shorten it"),
        }
    }

    /// Text that is not blank.
    pub fn name(&self, most: usize) -> Option<&'a str> {
        match self.text(most)? {
            text if text.trim().is_empty() => {
                self.refuse(format!("{} is empty", self.subject()), "fill it in")
            }
            text => Some(text),
        }
    }

    pub fn flag(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.expected("true or false", "write `true` or `false`, unquoted"))
    }

    pub fn integer(&self, range: RangeInclusive<u64>) -> Option<u64> {
        let hint = format!("write a whole number from {} to {}", range.start(), range.end());
        match self.value {
            Value::Number(number) => number.as_u64().filter(|value| range.contains(value)).or_else(|| {
                let message = format!(
                    "{} is {number}; it must be {} to {}",
                    self.subject(),
                    range.start(),
                    range.end()
                );
                self.report(Problem::OverLimit, message, hint)
            }),
            _ => self.expected("a whole number", hint),
        }
    }

    /// One of a fixed set of words.
    pub fn choice(&self, choices: &[&'static str]) -> Option<&'static str> {
        let word = self.text(limits::NAME_CHARS)?;
        choices.iter().copied().find(|choice| *choice == word).or_else(|| {
            self.refuse(format!("`{word}` is not a valid {}", self.label), suggest(word, choices))
        })
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let Some(items) = self.value.as_array() else {
            return self.expected("a list", "write `[a, b]`, or one `- item` on each line");
        };
        Some(
            items
                .iter()
                .enumerate()
                .map(|(at, item)| self.child(&at.to_string(), self.label, item))
                .collect(),
        )
    }

    /// Reads every item, even after one fails.
    pub fn each<T>(&self, read: impl FnMut(&Self) -> Option<T>) -> Option<Vec<T>> {
        self.items()?.iter().map(read).collect::<Vec<_>>().into_iter().collect()
    }

    fn map(&self) -> Option<&'a Map<String, Value>> {
        self.value.as_object().or_else(|| self.expected("a map", "write `key: value` pairs"))
    }

    /// A map whose keys are the author's own.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        Some(self.map()?.iter().map(|(key, value)| (key.as_str(), self.child(key, key, value))).collect())
    }

    /// A map that may hold other keys than those asked for, and may spell a key with a trailing `_`.
    pub fn open_fields(&self) -> Option<Fields<'a>> {
        Some(Fields { node: self.clone(), map: self.map()?, known: &[] })
    }

    /// A map with these keys and no others.
    pub fn fields(&self, known: &'static [&'static str]) -> Option<Fields<'a>> {
        let map = self.map()?;
        for (key, value) in map.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            let unknown = self.child(key, key, value);
            unknown.report::<()>(Problem::UnknownKey, format!("unknown key `{key}`"), suggest(key, known));
        }
        Some(Fields { node: self.clone(), map, known })
    }
}

impl<'a> Fields<'a> {
    /// A null counts as absent.
    pub fn get(&self, key: &'static str) -> Option<Node<'a>> {
        let respelt = || self.map.get_key_value(&format!("{key}_")).filter(|_| self.known.is_empty());
        let (typed, value) =
            self.map.get_key_value(key).or_else(respelt).filter(|(_, value)| !value.is_null())?;
        Some(self.node.child(typed, key, value))
    }

    pub fn warn_of_others(&self, known: &[&str]) {
        let is_known =
            |key: &str| known.contains(&key) || key.strip_suffix('_').is_some_and(|key| known.contains(&key));
        for (key, value) in self.map.iter().filter(|(key, _)| !is_known(key)) {
            self.node.child(key, key, value).warn(
                Problem::UnknownKey,
                format!("the key `{key}` is ignored"),
                suggest(key, known),
            );
        }
    }

    pub fn require(&self, key: &'static str) -> Option<Node<'a>> {
        let is_misspelt = || {
            let mut unknown = self.map.keys().filter(|typed| !self.known.contains(&typed.as_str()));
            unknown.any(|typed| closest(typed, self.known.iter().copied()) == Some(key))
        };
        match self.get(key) {
            // The misspelling has been reported, with this key as its hint.
            None if !is_misspelt() => {
                self.node.report(Problem::MissingKey, format!("`{key}` is missing"), format!("add `{key}`"))
            }
            found => found,
        }
    }
}

/// The candidate that `word` is probably a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let tolerance = (word.len() / 3).clamp(1, 4);
    let near = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance);
    let scored = near.map(|candidate| (strsim::osa_distance(&word.to_lowercase(), candidate), candidate));
    scored.min().filter(|(distance, _)| *distance <= tolerance).map(|(_, candidate)| candidate)
}

fn suggest(word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}
