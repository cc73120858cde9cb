//! Replacement text, with its escapes and references to groups.

use super::found::Match;
use super::pattern::{Pattern, invalid};
use crate::error::Result;
use crate::modules::append;
use crate::native::Vm;

/// Runs of text, each but the last followed by a group.
pub(super) struct Template(Vec<(String, Option<usize>)>);

impl Template {
    pub fn parse(mut rest: &str, pattern: &Pattern) -> Result<Template> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        while let Some((plain, escape)) = rest.split_once('\\') {
            text.push_str(plain);
            let digits = |radix, most| escape.chars().take(most).take_while(|c| c.is_digit(radix)).count();
            let c = escape.chars().next().ok_or_else(|| invalid("the replacement ends in a backslash"))?;
            rest = &escape[c.len_utf8()..];
            let group;
            if c == '0' || digits(8, 3) == 3 {
                let code;
                (code, rest) = escape.split_at(digits(8, 3));
                text.push(u8::from_str_radix(code, 8).map_err(invalid)?.into());
                continue;
            } else if c.is_ascii_digit() {
                (group, rest) = escape.split_at(digits(10, 2));
            } else if let Some(named) = escape.strip_prefix("g<") {
                (group, rest) = named.split_once('>').ok_or_else(|| invalid("a group's name lacks '>'"))?;
            } else {
                match "abfnrtv\\".find(c) {
                    Some(at) => text.push(b"\x07\x08\x0c\n\r\t\x0b\\"[at].into()),
                    None if c.is_ascii_alphabetic() => return Err(invalid(format!("bad escape \\{c}"))),
                    None => text.extend(['\\', c]),
                }
                continue;
            }
            let number = group.parse().ok().filter(|&number| number < pattern.regex.captures_len());
            let number = number.or_else(|| pattern.group_number(group));
            parts.push((
                std::mem::take(&mut text),
                Some(number.ok_or_else(|| invalid(format!("no group {group}")))?),
            ));
        }
        parts.push((text + rest, None));
        Ok(Template(parts))
    }

    pub fn expand(&self, vm: &mut Vm, found: &Match, out: &mut String) -> Result<()> {
        self.0.iter().try_for_each(|(text, group)| {
            append(vm, out, text)?;
            append(vm, out, group.and_then(|group| found.text(group)).unwrap_or_default())
        })
    }
}
