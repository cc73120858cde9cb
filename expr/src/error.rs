//! The one error type, named after Python's classes.

use std::fmt;
use std::ops::Range;

/// Why an expression could not be parsed or evaluated.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// The Python error class, the reason and the sub-expression at fault.
    pub message: String,
    /// Bytes of the text that was parsed.
    pub span: Option<Range<usize>>,
}

/// The error is boxed because every step of an evaluation moves a `Result`.
pub type Result<T> = std::result::Result<T, Box<Error>>;

impl Error {
    /// An error of a Python class, such as `ValueError`. The evaluator adds the place.
    #[cold]
    pub(crate) fn new(class: &str, reason: impl fmt::Display) -> Box<Error> {
        Box::new(Error { message: format!("{class}: {}", shorten(&reason.to_string(), 300)), span: None })
    }

    /// Blames a part of the source, unless a smaller part is blamed already.
    #[cold]
    pub(crate) fn blame(&mut self, source: &str, span: Range<usize>) {
        if self.span.is_none() {
            if let Some(part) = source.get(span.clone()).filter(|part| !part.trim().is_empty()) {
                self.message = format!("{} in `{}`", self.message, shorten(part, 120));
            }
            self.span = Some(span);
        }
    }

    pub(crate) fn at(mut self: Box<Self>, source: &str, span: Range<usize>) -> Box<Error> {
        self.blame(source, span);
        self
    }
}

fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn type_error(reason: impl fmt::Display) -> Box<Error> {
    Error::new("TypeError", reason)
}

pub fn value_error(reason: impl fmt::Display) -> Box<Error> {
    Error::new("ValueError", reason)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
