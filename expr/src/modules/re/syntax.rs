//! Respells an RE2 pattern for the `regex` crate, whose classes are Unicode and whose syntax is stricter.

use std::str::Chars;

pub(super) fn translate(pattern: &str) -> String {
    let mut out = String::with_capacity(pattern.len());
    let mut rest = pattern.chars();
    while let Some(c) = rest.next() {
        match c {
            '\\' => escape(&mut rest, &mut out),
            '[' => class(&mut rest, &mut out),
            // Braces that do not count repeats are text, as when matching JSON.
            '{' if !counts_repeats(rest.as_str()) => out.push_str(r"\{"),
            c => out.push(c),
        }
    }
    out
}

fn counts_repeats(after_brace: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = after_brace.trim_start_matches(is_digit);
    rest.len() < after_brace.len()
        && rest.strip_prefix(',').map_or(rest, |upper| upper.trim_start_matches(is_digit)).starts_with('}')
}

fn escape(rest: &mut Chars, out: &mut String) {
    let Some(c) = rest.next() else { return out.push('\\') };
    match c {
        'd' => out.push_str("[0-9]"),
        'D' => out.push_str("[^0-9]"),
        'w' => out.push_str("[0-9A-Za-z_]"),
        'W' => out.push_str("[^0-9A-Za-z_]"),
        's' => out.push_str(r"[\t\n\f\r ]"),
        'S' => out.push_str(r"[^\t\n\f\r ]"),
        'b' => out.push_str(r"(?-u:\b)"),
        'B' => out.push_str(r"(?-u:\B)"),
        'Q' => {
            let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
            out.push_str(&regex::escape(quoted));
            *rest = after.chars();
        }
        'p' | 'P' | 'x' if rest.as_str().starts_with('{') => {
            let (name, after) = rest.as_str()[1..].split_once('}').unwrap_or(("", ""));
            match name.strip_prefix('^') {
                Some(name) => out.push_str(&format!(r"[^\{c}{{{name}}}]")),
                None => out.push_str(&format!(r"\{c}{{{name}}}")),
            }
            *rest = after.chars();
        }
        '0'..='7' if c == '0' || rest.as_str().starts_with(|next: char| next.is_digit(8)) => {
            let mut code = c as u32 - '0' as u32;
            for digit in rest.clone().take(2).map_while(|next| next.to_digit(8)) {
                code = code * 8 + digit;
                rest.next();
            }
            out.push_str(&format!(r"\x{{{code:x}}}"));
        }
        // Escaped, these would be word boundaries.
        '<' | '>' => out.push(c),
        c => out.extend(['\\', c]),
    }
}

/// RE2 has neither nested classes nor set operators.
fn class(rest: &mut Chars, out: &mut String) {
    out.push('[');
    if rest.as_str().starts_with('^') {
        out.extend(rest.next());
    }
    let start = out.len();
    let mut can_open_range = false;
    let mut in_range = false;
    while let Some(c) = rest.next() {
        let ahead = rest.as_str();
        let mut is_single = true;
        match c {
            ']' if out.len() > start => return out.push(']'),
            '-' if can_open_range && !ahead.starts_with(']') => {
                out.push('-');
                (can_open_range, in_range) = (false, true);
                continue;
            }
            '\\' => {
                is_single = !ahead.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']);
                escape(rest, out);
            }
            '[' if names_posix_class(ahead) => {
                is_single = false;
                out.push('[');
                out.extend(rest.by_ref().take_while(|&c| c != ']'));
                out.push(']');
            }
            '[' | ']' | '&' | '~' | '-' => out.extend(['\\', c]),
            c => out.push(c),
        }
        (can_open_range, in_range) = (is_single && !in_range, false);
    }
}

fn names_posix_class(after_bracket: &str) -> bool {
    let is_name = |c: char| c.is_ascii_lowercase() || c == '^';
    after_bracket.strip_prefix(':').is_some_and(|name| name.trim_start_matches(is_name).starts_with(":]"))
}
