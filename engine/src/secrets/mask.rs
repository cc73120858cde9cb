//! Removes secrets from what a target says, before it is hashed or stored: raw, JSON-escaped,
//! percent-encoded or in base64.

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::Value;
use std::ops::Range;

const MASK: &str = "[secret]";

#[derive(Default)]
pub(crate) struct Mask(Option<AhoCorasick>);

/// Reads one escape at the start of a text: the bytes that it stands for, and its length.
type Unescape = fn(&str) -> Option<(Vec<u8>, usize)>;

impl Mask {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut forms: Vec<String> = secrets.flat_map(|secret| forms(secret)).collect();
        forms.sort();
        forms.dedup();
        Self(
            (!forms.is_empty())
                .then(|| AhoCorasick::new(forms).expect("secrets are bounded in size and number")),
        )
    }

    pub fn is_idle(&self) -> bool {
        self.0.is_none()
    }

    pub fn value(&self, value: &mut Value) {
        if self.0.is_none() {
            return;
        }
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => {
                if let Some(masked) = self.text(number.as_str()) {
                    *value = masked.into();
                }
            }
            Value::String(text) => *text = self.text(text).unwrap_or_else(|| std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => {
                map.values_mut().for_each(|item| self.value(item));
                if map.keys().any(|key| self.text(key).is_some()) {
                    *map = std::mem::take(map)
                        .into_iter()
                        .map(|(key, item)| (self.text(&key).unwrap_or(key), item))
                        .collect();
                }
            }
        }
    }

    /// The text with its secrets masked, if it has any.
    pub fn text(&self, text: &str) -> Option<String> {
        let finder = self.0.as_ref()?;
        let mut found: Vec<Range<usize>> =
            finder.find_overlapping_iter(text).map(|hit| hit.range()).collect();
        // Encoders differ in which characters they escape, so the text is decoded instead of guessing at forms.
        for (mark, unescape) in [('%', percent as Unescape), ('\\', json)] {
            if text.contains(mark) {
                let (decoded, starts) = decode(text, unescape);
                let source = |at: usize| starts[at] as usize;
                found.extend(
                    finder.find_overlapping_iter(&decoded).map(|hit| source(hit.start())..source(hit.end())),
                );
            }
        }
        found.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for range in &found {
            if range.start >= done {
                masked.extend([&text[done..range.start], MASK]);
            }
            done = done.max(range.end);
        }
        (!found.is_empty()).then(|| masked + &text[done..])
    }
}

/// A secret as itself, as a form field, and as the base64 digits that it alone decides at each alignment.
fn forms(secret: &str) -> Vec<String> {
    let mut forms = vec![secret.to_owned(), secret.replace(' ', "+")];
    for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        forms.push(alphabet.encode(secret));
        for lead in 0..3 {
            let digits = alphabet.encode([&[0; 2][..lead], secret.as_bytes()].concat());
            forms.push(digits[(lead * 8).div_ceil(6)..(lead + secret.len()) * 8 / 6].to_owned());
        }
    }
    forms
}

/// The decoded bytes, and for each of them, and for the end, where its source starts in `text`.
fn decode(text: &str, unescape: Unescape) -> (Vec<u8>, Vec<u32>) {
    let (mut decoded, mut starts, mut at) =
        (Vec::with_capacity(text.len()), Vec::with_capacity(text.len() + 1), 0);
    while let Some(next) = text[at..].chars().next() {
        let length = match unescape(&text[at..]) {
            Some((bytes, length)) => {
                decoded.extend(bytes);
                length
            }
            None => {
                decoded.extend(next.encode_utf8(&mut [0; 4]).bytes());
                next.len_utf8()
            }
        };
        starts.resize(decoded.len(), at as u32);
        at += length;
    }
    starts.push(at as u32);
    (decoded, starts)
}

fn percent(text: &str) -> Option<(Vec<u8>, usize)> {
    Some((hex::decode(text.strip_prefix('%')?.get(..2)?).ok()?, 3))
}

/// An escape is `\n`, `\u00e9` or a surrogate pair.
fn json(text: &str) -> Option<(Vec<u8>, usize)> {
    text.strip_prefix('\\')?;
    [2, 6, 12].into_iter().find_map(|length| {
        let decoded: String = serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?;
        Some((decoded.into_bytes(), length))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    const SECRET: &str = "p@ss w/rd\"+é😀?";

    fn mask() -> Mask {
        Mask::new([SECRET.to_owned(), "12345678".to_owned()].iter())
    }

    #[test]
    fn every_encoding_is_masked_and_the_rest_is_kept() {
        for form in [
            SECRET,
            "p%40ss%20w%2Frd%22%2B%C3%A9%F0%9F%98%80%3F",
            "p%40ss+w/rd%22%2b%c3%a9%f0%9f%98%80%3f",
            r#"p@ss w\/rd\"+\u00e9\ud83d\ude00?"#,
            r#"p@ss w/rd\"+é😀?"#,
            STANDARD_NO_PAD.encode(SECRET).as_str(),
            URL_SAFE_NO_PAD.encode(SECRET).as_str(),
        ] {
            assert_eq!(
                mask().text(&format!("100% <{form}> é\\")).as_deref(),
                Some("100% <[secret]> é\\"),
                "{form}"
            );
        }
        assert_eq!(mask().text("nothing here, 50% \\ é"), None);
    }

    #[test]
    fn base64_is_masked_at_every_alignment() {
        for lead in ["", "a", "ab", "Bearer "] {
            let masked = mask().text(&STANDARD.encode(format!("{lead}{SECRET}tail"))).unwrap();
            assert!(masked.contains(MASK) && masked.len() < MASK.len() + 22, "{masked}");
        }
    }

    #[test]
    fn keys_and_numbers_are_masked() {
        let mut value = json!({SECRET: [12345678, 7, {"a": SECRET}]});
        mask().value(&mut value);
        assert_eq!(value, json!({"[secret]": ["[secret]", 7, {"a": "[secret]"}]}));
    }
}
