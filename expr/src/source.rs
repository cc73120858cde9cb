//! Decides whether a string is code or a template, and parses it within bounds.

use std::ops::Range;

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::{Mode, lexer, parse_expression};
use ruff_text_size::TextRange;

use crate::Parsed;
use crate::data::{Data, Shape};
use crate::error::{Error, Result};
use crate::lower::lower;
use crate::tree::{Kind, Node};

const MAX_BYTES: usize = 4 << 20;
const MAX_TOKENS: usize = 100_000;
const MAX_BRACKETS: usize = 100;

/// The Python that is parsed, and where its bytes came from.
pub struct Source<'a> {
    pub text: &'a str,
    code: String,
    /// Offsets in `code` and in `text` from which the two run in step.
    anchors: Vec<(usize, usize)>,
}

pub fn parse(text: &str) -> Result<Parsed> {
    let body = checked(text)?;
    if body.starts_with("$ ") {
        return parse_code(text);
    }
    if !body.contains("{{") && looks_like_code(body) {
        // Prose can look like code. Code that parses and is refused stays an error.
        if let Ok(parsed) = Source::code(text, body).parse() {
            return parsed;
        }
    }
    let start = text.len() - text.trim_start().len();
    if !body.contains(['{', '}', '\\', '\r']) {
        let root = Node { kind: Kind::PlainText(body.into()), span: start..start + body.len() };
        return Ok(Parsed { text: text.into(), root, free_names: Vec::new() });
    }
    let mut parsed = Source::template(text, body, start).parse()??;
    if let Kind::Constant(Data(Shape::Str(plain))) = &parsed.root.kind {
        parsed.root.kind = Kind::PlainText(plain.clone());
    }
    Ok(parsed)
}

pub fn parse_code(text: &str) -> Result<Parsed> {
    let body = checked(text)?;
    Source::code(text, body.strip_prefix("$ ").unwrap_or(body).trim_start()).parse()?
}

fn checked(text: &str) -> Result<&str> {
    if text.len() > MAX_BYTES {
        return Err(Error::new("SyntaxError", format!("the text is longer than {MAX_BYTES} bytes")));
    }
    Ok(text.trim())
}

fn looks_like_code(body: &str) -> bool {
    body == "_"
        || body.starts_with("_.")
        || ((body.starts_with('[') || body.starts_with("_[")) && body.ends_with(']'))
        || body.contains("inputs[")
        || body.contains("outputs[")
}

impl<'a> Source<'a> {
    /// `code` ends where the trimmed text does.
    fn code(text: &'a str, code: &str) -> Source<'a> {
        let start = text.trim_end().len() - code.len();
        Source { text, code: code.into(), anchors: vec![(0, start)] }
    }

    /// Makes an f-string of a template, escaping the quotes that are outside its fields.
    fn template(text: &'a str, body: &str, start: usize) -> Source<'a> {
        let mut source = Source { text, code: "f'''".into(), anchors: Vec::new() };
        let halve_braces = body.contains("{{");
        let mut characters = body.char_indices().peekable();
        let mut scanner = Scanner::default();
        while let Some((at, mut character)) = characters.next() {
            // Python reads every line ending in its source as a line feed.
            if character == '\r' {
                characters.next_if(|&(_, next)| next == '\n');
                character = '\n';
            }
            if halve_braces && matches!(character, '{' | '}') {
                characters.next_if(|&(_, next)| next == character);
            }
            let last = characters.peek().is_none();
            if scanner.needs_escape(character, last) {
                source.code.push('\\');
            }
            if source.anchors.is_empty() || source.origin(source.code.len()) != start + at {
                source.anchors.push((source.code.len(), start + at));
            }
            source.code.push(character);
        }
        source.anchors.push((source.code.len(), start + body.len()));
        source.code.push_str("'''");
        source
    }

    fn origin(&self, offset: usize) -> usize {
        let anchor = self.anchors.partition_point(|&(code, _)| code <= offset).saturating_sub(1);
        let (code, text) = self.anchors.get(anchor).copied().unwrap_or_default();
        text + offset.saturating_sub(code)
    }

    pub fn span(&self, range: TextRange) -> Range<usize> {
        let limit = self.text.trim_end().len();
        let place = |offset| self.text.floor_char_boundary(self.origin(offset).min(limit));
        let start = place(range.start().to_usize());
        start..place(range.end().to_usize()).max(start)
    }

    /// The outer error says that it is not Python, the inner that it is Python we refuse.
    fn parse(&self) -> Result<Result<Parsed>> {
        // The parser's tree is dropped recursively, and can be as deep as it has tokens.
        let stack = (512 << 10) + self.count_tokens()? * 1024;
        stacker::maybe_grow(stack, stack, || match parse_expression(&self.code) {
            Ok(syntax) => Ok(lower(self, syntax.expr())),
            Err(error) => {
                Err(Error::new("SyntaxError", &error.error).at(self.text, self.span(error.location)))
            }
        })
    }

    fn count_tokens(&self) -> Result<usize> {
        let mut lexer = lexer::lex(&self.code, Mode::Expression);
        let mut depth = 0_usize;
        for count in 0..MAX_TOKENS {
            match lexer.next_token() {
                TokenKind::EndOfFile => return Ok(count),
                TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => depth += 1,
                TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_BRACKETS {
                return Err(Error::new("SyntaxError", "too many nested brackets"));
            }
        }
        Err(Error::new("SyntaxError", format!("the expression has more than {MAX_TOKENS} tokens")))
    }
}

/// Follows a template far enough to tell its text from its fields.
#[derive(Default)]
struct Scanner {
    /// The open brackets, and `:` for a field that has reached its format spec.
    open: Vec<char>,
    quote: Option<char>,
    after_backslash: bool,
    field_is_empty: bool,
}

impl Scanner {
    fn needs_escape(&mut self, character: char, last: bool) -> bool {
        let escaped = std::mem::take(&mut self.after_backslash);
        let field_is_empty = std::mem::take(&mut self.field_is_empty);
        self.after_backslash = character == '\\' && !escaped;
        if let Some(quote) = self.quote {
            self.quote = (character != quote || escaped).then_some(quote);
            return false;
        }
        match (self.open.last(), character) {
            (None | Some(':'), '\'') => return !escaped,
            (None, '\\') => return last && !escaped,
            (None | Some(':'), '{') => {
                self.field_is_empty = self.open.is_empty();
                self.open.push('f');
            }
            // A doubled brace is text.
            (_, '{') if field_is_empty => self.open.clear(),
            (Some(_), '}') => drop(self.open.pop()),
            (None | Some(':'), _) => {}
            (Some('f'), ':') => {
                self.open.pop();
                self.open.push(':');
            }
            (_, '\'' | '"') => self.quote = Some(character),
            (_, '(' | '[' | '{') => self.open.push(character),
            (_, ')' | ']') => drop(self.open.pop()),
            _ => {}
        }
        false
    }
}
