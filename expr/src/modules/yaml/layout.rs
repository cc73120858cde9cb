//! Lays out YAML text: indentation, the choice of quotes, and folding at 80 columns.

const WIDTH: usize = 80;

#[derive(Default)]
pub(super) struct Page {
    pub text: String,
    column: usize,
}

#[derive(PartialEq)]
pub(super) enum Quotes {
    None,
    Single,
    Double,
}

/// The lightest quoting that keeps the characters. The caller knows whether bare text would change type.
pub(super) fn quotes_for(text: &str) -> Quotes {
    let is_printable = |c: char| c == '\n' || (' '..='~').contains(&c);
    if !text.chars().all(is_printable) || text.contains(" \n") || text.contains("\n ") {
        return Quotes::Double;
    }
    let looks_like_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|opening| text.starts_with(opening))
        || matches!(text, "" | "-" | "?")
        || text.ends_with([' ', ':'])
        || [": ", " #", "\n"].iter().any(|mark| text.contains(mark));
    if looks_like_syntax { Quotes::Single } else { Quotes::None }
}

impl Page {
    pub fn write(&mut self, ascii: &str) {
        self.text.push_str(ascii);
        self.column += ascii.len();
    }

    pub fn new_line(&mut self, indent: usize) {
        self.text.push('\n');
        self.column = 0;
        self.write(&" ".repeat(indent));
    }

    /// `fold` is the indent of continuation lines; a key has none, as it must stay on one line.
    pub fn string(&mut self, text: &str, quotes: &Quotes, fold: Option<usize>) {
        match quotes {
            Quotes::None => self.words(text, fold),
            Quotes::Single => {
                self.write("'");
                self.words(&text.replace('\'', "''"), fold);
                self.write("'");
            }
            Quotes::Double => self.escaped(text, fold),
        }
    }

    fn words(&mut self, text: &str, fold: Option<usize>) {
        let bytes = text.as_bytes();
        for (at, c) in text.char_indices() {
            let before = at.checked_sub(1).map(|at| bytes[at]);
            let after = bytes.get(at + 1).copied();
            let between_words = [before, after].iter().all(|side| side.is_some_and(|byte| byte != b' '));
            match (c, fold) {
                (' ', Some(indent)) if between_words && self.column > WIDTH => self.new_line(indent),
                ('\n', _) => {
                    // A lone break reads back as a space, so each run needs one more.
                    self.text.push('\n');
                    if after != Some(b'\n') {
                        self.new_line(fold.unwrap_or(0));
                    }
                }
                _ => self.write(c.encode_utf8(&mut [0; 4])),
            }
        }
    }

    fn escaped(&mut self, text: &str, fold: Option<usize>) {
        self.write("\"");
        let chars: Vec<char> = text.chars().collect();
        let mut after_escape = false;
        for (at, &c) in chars.iter().enumerate() {
            let fold = fold.filter(|_| at > 0 && at + 1 < chars.len());
            let escape = escape(c);
            match &escape {
                Some(escape) => {
                    self.write(escape);
                    if let Some(indent) = fold.filter(|_| self.column > WIDTH + 1) {
                        self.fold_escaped(indent, chars[at + 1]);
                    }
                }
                None => {
                    if let Some(indent) = fold.filter(|_| (c == ' ' || after_escape) && self.column > WIDTH) {
                        self.fold_escaped(indent, c);
                    }
                    self.write(c.encode_utf8(&mut [0; 4]));
                }
            }
            after_escape = escape.is_some();
        }
        self.write("\"");
    }

    fn fold_escaped(&mut self, indent: usize, next: char) {
        self.write("\\");
        self.new_line(indent);
        if next == ' ' {
            self.write("\\");
        }
    }
}

fn escape(c: char) -> Option<String> {
    const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
    const LETTERS: &str = "0abtnvfre\"\\N_LP";
    if let Some((_, letter)) = NAMED.chars().zip(LETTERS.chars()).find(|&(named, _)| named == c) {
        return Some(format!("\\{letter}"));
    }
    match c as u32 {
        0x20..=0x7e => None,
        code @ ..=0xff => Some(format!("\\x{code:02X}")),
        code @ ..=0xffff => Some(format!("\\u{code:04X}")),
        code => Some(format!("\\U{code:08X}")),
    }
}
