//! The files that commands read and write.

use super::failure::{Failure, Result};
use countersign_core::catalog::Catalog;
use countersign_core::estate::{Disk, Estate};
use countersign_core::graph::Draft;
use countersign_core::source::{Diagnostic, Document};
use countersign_core::task::TaskDraft;
use countersign_core::{Error, limits};
use serde_json::Value;
use std::io::Read;
use std::path::{Path, PathBuf};

pub struct SourceFile {
    path: PathBuf,
    pub document: Document,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Estate,
    Graph,
    Task,
}

/// Reads just past the limit, so that a larger file is refused without being read whole.
pub fn read_text(from: std::io::Result<impl Read>) -> countersign_core::Result<String> {
    let mut bytes = Vec::new();
    let read = from.and_then(|from| from.take(limits::DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| Error::invalid(format!("it cannot be read: {cause}")))?;
    limits::check_document(bytes.len())?;
    let text = String::from_utf8(bytes).map_err(|cause| {
        let line = 1 + cause.as_bytes()[..cause.utf8_error().valid_up_to()]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        Error::invalid(format!("line {line} is not UTF-8; save it as UTF-8"))
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn read_file(path: &Path) -> countersign_core::Result<String> {
    read_text(std::fs::File::open(path)).map_err(about(path))
}

pub fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::invalid(format!("{}: {cause}", path.display()))
}

/// A file that only its owner can read, and that takes its name once it is whole.
pub struct NewFile {
    path: PathBuf,
    partial: std::io::BufWriter<tempfile::NamedTempFile>,
}

impl NewFile {
    /// It replaces only a file that begins with `lead`, and so is one of its own kind: never a key or a store.
    pub fn create(path: &Path, lead: &str) -> countersign_core::Result<Self> {
        let whole = std::path::absolute(path).map_err(about(path))?;
        if whole.exists() && !whole.is_file() || path == "-" {
            return Err(about(path)("name a plain file"));
        }
        let mut start = Vec::new();
        if let Ok(existing) = std::fs::File::open(path) {
            existing.take(lead.len() as u64).read_to_end(&mut start).map_err(about(path))?;
        }
        if !lead.as_bytes().starts_with(&start) {
            return Err(about(path)("it exists, and is another kind of file; choose a new name"));
        }
        let partial = tempfile::NamedTempFile::new_in(whole.parent().unwrap_or(&whole));
        Ok(Self {
            path: path.into(),
            partial: std::io::BufWriter::new(partial.map_err(|cause| {
                about(path)(format!("its directory cannot be written to: {}", cause.kind()))
            })?),
        })
    }

    pub fn finish(self) -> countersign_core::Result<()> {
        let partial = self.partial.into_inner().map_err(about(&self.path))?;
        partial.as_file().sync_all().map_err(about(&self.path))?;
        partial.persist(&self.path).map(drop).map_err(about(&self.path))
    }
}

impl std::io::Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.partial.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.partial.flush()
    }
}

fn parse(path: &Path, parser: fn(&str) -> countersign_core::Result<Document>) -> Result<Document> {
    let about = |text: &str, error: Error| Failure {
        error: error.into(),
        source: Some((path.display().to_string(), text.into())),
    };
    let text = read_text(std::fs::File::open(path)).map_err(|error| about("", error))?;
    parser(&text).map_err(|error| about(&text, error))
}

/// The value of an option that takes JSON, or `@FILE`.
pub fn json_option(option: &str, argument: Option<&str>) -> Result<Option<Value>> {
    let Some(argument) = argument else { return Ok(None) };
    let (name, text) = match argument.strip_prefix('@') {
        Some(path) => (path, read_text(std::fs::File::open(path))),
        None => (option, Ok(argument.into())),
    };
    let not_blank = |text: String| {
        if text.trim().is_empty() { Err(Error::invalid("it is empty, and should be JSON")) } else { Ok(text) }
    };
    let document = text.and_then(not_blank).and_then(|text| Document::json(&text));
    let hint = if Path::new(argument).is_file() {
        format!("; to read the file, write @{argument}")
    } else {
        String::new()
    };
    Ok(Some(document.map_err(|error| Error::new(error.code, format!("{name}: {error}{hint}")))?.value))
}

/// A run's input: one JSON value, or a map made of `KEY=VALUE` pairs. A value that is not JSON is text.
pub fn input_option(arguments: &[String]) -> Result<Option<Value>> {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let mut fields = serde_json::Map::new();
    for argument in arguments {
        let Some((key, value)) = argument.split_once('=').filter(|(key, _)| is_key(key)) else {
            return match arguments {
                [whole] => json_option("--input", Some(whole)),
                _ => Err(Error::invalid("with several --input, each must be KEY=VALUE").into()),
            };
        };
        let value = match value.strip_prefix('@') {
            Some(path) if path.ends_with(".jsonl") => json_lines(path)?,
            Some(path) if path.ends_with(".json") => json_option("--input", Some(value))?.unwrap_or_default(),
            Some(path) => text_of(path)?.into(),
            // `1e3` may be a commit's id, and as a number it would not be passed as typed.
            None => Document::json(value)
                .ok()
                .map(|it| it.value)
                .filter(|it| {
                    !value.trim().is_empty()
                        && (!it.is_number() || it.as_number().is_some_and(|it| it.as_str() == value))
                })
                .unwrap_or(value.into()),
        };
        if fields.insert(key.into(), value).is_some() {
            return Err(Error::invalid(format!("--input gives `{key}` twice")).into());
        }
    }
    Ok((!fields.is_empty()).then(|| fields.into()))
}

fn text_of(path: &str) -> Result<String> {
    Ok(read_text(std::fs::File::open(path))
        .map_err(|error| Error::new(error.code, format!("{path}: {error}")))?)
}

fn json_lines(path: &str) -> Result<Value> {
    let text = text_of(path)?;
    let item = |(line, number)| match Document::json(line) {
        Ok(document) => Ok(document.value),
        Err(error) => Err(Error::invalid(format!(
            "{path}, line {number}: {}",
            error.message.replace("at line 1 column", "at column")
        ))
        .into()),
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(item).collect()
}

fn defect_of_program(path: &Path) -> Option<(&'static str, &'static str)> {
    if rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_err() {
        return Some(("is not executable", "run `chmod +x` on it"));
    }
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(256).read_to_end(&mut start).ok()?;
    let first_line = start.split(|byte| *byte == b'\n').next()?;
    let is_spoilt = first_line.starts_with(b"#!") && first_line.ends_with(b"\r")
        || first_line.starts_with("\u{feff}#!".as_bytes());
    is_spoilt.then_some((
        "has a `#!` line that the system cannot read",
        "save it with LF line endings and no byte order mark",
    ))
}

impl SourceFile {
    pub fn read(path: &Path) -> Result<Self> {
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        Ok(Self {
            path: path.into(),
            document: parse(path, if is_json { Document::json } else { Document::yaml })?,
        })
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub fn kind(&self) -> FileKind {
        match &self.document {
            document if TaskDraft::is_task(document) => FileKind::Task,
            document if Estate::is_estate(document) => FileKind::Estate,
            _ => FileKind::Graph,
        }
    }

    /// Ties an error to this file. A server found its problems in the JSON that we sent, so they are placed again.
    pub fn blame(&self, failure: impl Into<Failure>) -> Failure {
        let mut error = failure.into().error;
        if error.problems.is_empty() {
            return Failure { error, source: None };
        }
        self.document.locate(&mut error.problems);
        Failure { error, source: Some((self.name(), self.document.text.clone())) }
    }

    pub fn estate(&self) -> Result<Estate> {
        let absolute =
            std::path::absolute(&self.path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        let dir = absolute.as_deref().and_then(Path::to_str);
        let dir = dir
            .ok_or_else(|| Error::invalid(format!("the directory of {} has no usable name", self.name())))?;
        let path_of = |file: &str| Path::new(dir).join(file);
        let disk = Disk {
            dir,
            is_file: &|file| path_of(file).is_file(),
            defect: &|file| defect_of_program(&path_of(file)),
        };
        Estate::read(&self.document, Some(&disk)).map_err(|error| self.blame(error))
    }

    /// With a catalog, a graph's schedules and routes are looked up in it. Warnings are shown, and returned.
    pub fn check(&self, catalog: Option<&Catalog>) -> Result<Vec<Diagnostic>> {
        let warnings = match self.kind() {
            FileKind::Estate => return self.estate().map(|_| Vec::new()),
            FileKind::Graph => Draft::read(&self.document, catalog).map(|_| Vec::new()),
            FileKind::Task => TaskDraft::read(&self.document).map(|draft| draft.warnings),
        };
        let warnings = warnings.map_err(|error| self.blame(error))?;
        super::failure::warn(&self.name(), &self.document.text, &warnings);
        Ok(warnings)
    }

    pub fn read_definition(path: &Path) -> Result<Self> {
        let file = Self::read(path)?;
        if file.kind() == FileKind::Estate {
            return Err(Error::invalid(format!(
                "{} is an estate; name a graph or a task, and pass this with --estate",
                file.name()
            ))
            .into());
        }
        Ok(file)
    }
}
