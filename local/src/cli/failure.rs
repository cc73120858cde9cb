//! Errors as the command line shows them: with the file, the line and a hint where there is one.

use super::exit::Exit;
use super::output::{self, Output, harmless};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use countersign_core::{Code, Error};
use serde_json::{Value, json};
use std::io::IsTerminal;

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure {
    pub error: Box<Error>,
    /// The path and text of the file that the error is about.
    pub source: Option<(String, String)>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error: error.into(), source: None }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(cause: anyhow::Error) -> Self {
        Error::new(Code::Unavailable, format!("{cause:#}")).into()
    }
}

impl Failure {
    pub fn to_json(&self) -> Value {
        let mut error = json!(self.error);
        if let Some((path, _)) = &self.source {
            error["file"] = path.as_str().into();
        }
        error
    }

    pub fn report(&self, out: Output) -> Exit {
        if out.json {
            output::print_json(&json!({"error": self.to_json()}));
        }
        self.explain();
        Exit::of_error(&self.error)
    }

    pub fn explain(&self) {
        let Error { message, problems, .. } = &*self.error;
        let text = match &self.source {
            None => format!("error: {}\n", harmless(message)),
            Some((path, _)) if problems.is_empty() => {
                format!("error: {}\n", harmless(&format!("{path}: {message}")))
            }
            Some((path, text)) => {
                problems.iter().map(|problem| annotate(Level::ERROR, path, text, problem)).collect()
            }
        };
        output::write(std::io::stderr(), &text);
    }
}

pub fn warn(path: &str, text: &str, warnings: &[countersign_core::source::Diagnostic]) {
    warnings
        .iter()
        .for_each(|warning| output::write(std::io::stderr(), &annotate(Level::WARNING, path, text, warning)));
}

fn annotate(level: Level, path: &str, text: &str, problem: &countersign_core::source::Diagnostic) -> String {
    let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() };
    // Only the problem's own line is handed over, so the cost does not grow with the file.
    let start = text.floor_char_boundary(problem.span.start);
    let line_start = text[..start].rfind(['\n', '\r']).map_or(0, |at| at + 1);
    let line = text[line_start..].split(['\n', '\r']).next().unwrap_or_default();
    let span = start - line_start..line.floor_char_boundary(problem.span.end.max(start) - line_start);
    // The renderer shows other control codes as symbols. These take two bytes, as does their stand-in.
    let line = line.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¿");
    let snippet = Snippet::source(line)
        .line_start(problem.line)
        .path(path)
        .annotation(AnnotationKind::Primary.span(span));
    let report = level
        .primary_title(harmless(&problem.to_string()))
        .element(snippet)
        .element(Level::HELP.message(harmless(&problem.hint)));
    renderer.render(&[report]) + "\n\n"
}
