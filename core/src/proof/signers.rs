//! An `allowed_signers` file, as ssh-keygen(1) describes it: whose keys the auditor knows.

use crate::signing::{self, PublicKey, content_lines};
use crate::{Error, Result, Timestamp};
use wildmatch::WildMatch;

pub struct AllowedSigners(Vec<Allowed>);

struct Allowed {
    principals: String,
    namespaces: String,
    valid: std::ops::RangeInclusive<Timestamp>,
    key: PublicKey,
}

impl AllowedSigners {
    /// `source` names the file in errors.
    pub fn read(text: &str, source: &str) -> Result<Self> {
        let read = |(number, line)| {
            Allowed::read(line).map_err(|why| Error::invalid(format!("{source}:{number}: {why}")))
        };
        let all: Vec<Allowed> = content_lines(text).map(read).collect::<Result<_>>()?;
        if all.is_empty() { Err(Error::invalid(format!("{source} names no signer"))) } else { Ok(Self(all)) }
    }

    pub(super) fn allows(&self, principal: &str, key: &PublicKey, at: Timestamp) -> bool {
        self.0.iter().any(|it| {
            it.key == *key
                && it.valid.contains(&at)
                && is_listed(&it.principals, principal)
                && is_listed(&it.namespaces, signing::APPROVAL)
        })
    }
}

impl Allowed {
    fn read(line: &str) -> Result<Self, String> {
        let mut fields = split_unquoted(line, char::is_whitespace);
        let (principals, rest) = (
            fields.next().unwrap_or_default().trim_matches('"').replace("user:", ""),
            fields.collect::<Vec<_>>(),
        );
        let (options, key) = match rest.join(" ").parse() {
            Ok(key) => ("", key),
            Err(why) => (
                *rest.first().ok_or(why)?,
                rest[1..].join(" ").parse().map_err(|_| "write a name, then its public key")?,
            ),
        };
        let (mut namespaces, mut after, mut before) = ("*", Timestamp(0), Timestamp::NEVER);
        for option in split_unquoted(options, |c| c == ',') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match (name.to_ascii_lowercase().as_str(), value.trim_matches('"')) {
                ("namespaces", list) => namespaces = list,
                ("valid-after", time) => after = utc(time)?,
                ("valid-before", time) => before = utc(time)?,
                _ => {
                    return Err(format!(
                        "the option `{name}` is not supported; use namespaces, valid-after or valid-before"
                    ));
                }
            }
        }
        Ok(Self { principals, namespaces: namespaces.into(), valid: after..=before, key })
    }
}

fn split_unquoted(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let splits = move |c| {
        is_quoted ^= c == '"';
        !is_quoted && is_separator(c)
    };
    text.split(splits).filter(|part| !part.is_empty())
}

fn is_listed(patterns: &str, name: &str) -> bool {
    let matches = |pattern| WildMatch::new(pattern).matches(name);
    patterns.split(',').any(matches)
        && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
}

/// A verdict must not depend on where the auditor sits, so a time is UTC with or without its `Z`.
fn utc(time: &str) -> Result<Timestamp, String> {
    let digits = Some(time.trim_end_matches('Z'))
        .filter(|digits| digits.is_ascii() && [8, 12, 14].contains(&digits.len()));
    let parsed = digits.and_then(|digits| format!("{}T{:0<6}Z", &digits[..8], &digits[8..]).parse().ok());
    parsed.ok_or(format!("`{time}` is not a time like 20270131 or 202701311200Z"))
}
