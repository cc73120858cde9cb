//! Compiles patterns, keeps the recent ones, and finds their matches.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};

use super::found::Match;
use super::syntax::translate;
use crate::error::{Error, Result};
use crate::native::Vm;
use crate::value::Value;

/// Bounds on a compiled pattern's bytes, each with the fuel that one use costs. The cost is the same
/// whether or not the pattern was kept, so that an outcome never depends on earlier evaluations.
const SIZES: [(usize, usize); 3] = [(16 << 10, 40), (256 << 10, 600), (4 << 20, 20_000)];
const KEPT: usize = 32;

thread_local! {
    static RECENT: RefCell<HashMap<String, Pattern>> = RefCell::default();
}

pub(super) enum Anchor {
    None,
    Start,
    Both,
}

#[derive(Clone)]
pub(super) struct Pattern {
    pub regex: Rc<Regex>,
    fuel: usize,
}

pub(super) fn invalid(reason: impl std::fmt::Display) -> Box<Error> {
    Error::new("RegexError", reason)
}

impl Pattern {
    pub fn new(vm: &mut Vm, source: &Value, anchor: Anchor) -> Result<Pattern> {
        vm.charge_items(source.as_str()?.len())?;
        let source = translate(source.as_str()?);
        // Compiled alone first, since wrapping could balance stray parentheses.
        let bare = Pattern::kept(source.clone())?;
        let pattern = match anchor {
            Anchor::None => bare,
            Anchor::Start => Pattern::kept(format!(r"\A(?:{source})"))?,
            Anchor::Both => Pattern::kept(format!(r"\A(?:{source})\z"))?,
        };
        vm.charge(pattern.fuel)?;
        Ok(pattern)
    }

    fn kept(source: String) -> Result<Pattern> {
        RECENT.with_borrow_mut(|recent| {
            if let Some(pattern) = recent.get(&source) {
                return Ok(pattern.clone());
            }
            if recent.len() >= KEPT {
                recent.clear();
            }
            let pattern = Pattern::compile(&source)?;
            recent.insert(source, pattern.clone());
            Ok(pattern)
        })
    }

    fn compile(source: &str) -> Result<Pattern> {
        for (bytes, fuel) in SIZES {
            if source.len() > bytes / 32 {
                continue;
            }
            match RegexBuilder::new(source).size_limit(bytes).nest_limit(100).build() {
                Ok(regex) => return Ok(Pattern { regex: Rc::new(regex), fuel }),
                Err(regex::Error::CompiledTooBig(_)) => {}
                // The lines before the last show the respelled pattern, which the author never wrote.
                Err(error) => {
                    let message = error.to_string();
                    return Err(invalid(message.rsplit("error: ").next().unwrap_or_default()));
                }
            }
        }
        Err(invalid("the pattern is too large"))
    }

    pub fn group_number(&self, name: &str) -> Option<usize> {
        self.regex.capture_names().position(|known| known == Some(name))
    }

    /// A `limit` of zero means all.
    pub fn matches(&self, vm: &mut Vm, subject: &Value, limit: i64) -> Result<Vec<Match>> {
        let Value::Str(text) = subject else { return Err(subject.expected("str")) };
        vm.charge(text.len().saturating_mul(self.fuel) / 640)?;
        let (mut all, mut groups) = (Vec::new(), self.regex.capture_locations());
        let (mut from, mut counted, mut characters) = (0, 0, 0);
        while (limit == 0 || (all.len() as i64) < limit) && from <= text.len() {
            let Some(whole) = self.regex.captures_read_at(&mut groups, text, from) else { break };
            vm.charge_items(groups.len())?;
            // Some patterns read to the end of the text for every match.
            vm.charge((text.len() - from) / 4096)?;
            characters += text[counted..whole.start()].chars().count();
            counted = whole.start();
            let spans = (0..groups.len()).map(|at| groups.get(at).map(|(start, end)| start..end)).collect();
            all.push(Match {
                pattern: self.clone(),
                subject: text.clone(),
                spans,
                characters_before: characters,
            });
            from = whole.end();
            if whole.is_empty() {
                from += text[from..].chars().next().map_or(1, char::len_utf8);
            }
        }
        Ok(all)
    }
}
