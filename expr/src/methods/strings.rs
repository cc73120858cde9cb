//! The string methods that search, split, join and pad.

use std::sync::Arc;

use super::characters::{self, is_space};
use super::{bytes, given, int_or, no_arguments};
use crate::access::bound;
use crate::builtins::only;
use crate::error::{Result, type_error, value_error};
use crate::native::{Args, Vm, no_attribute};
use crate::value::Value;

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "center", "count", "endswith", "expandtabs", "find", "index", "join", "ljust", "lstrip", "partition",
    "removeprefix", "removesuffix", "replace", "rfind", "rindex", "rjust", "rpartition", "rsplit", "rstrip",
    "split", "splitlines", "startswith", "strip", "zfill",
];

pub fn call(vm: &mut Vm, text: &Arc<str>, name: &str, args: Args) -> Result<Value> {
    if !matches!(name, "startswith" | "endswith") {
        vm.charge_scan(text.len() + args.positional.iter().map(Value::weight).sum::<usize>())?;
    }
    match name {
        "count" | "find" | "rfind" | "index" | "rindex" | "startswith" | "endswith" => {
            search(vm, text, name, args)
        }
        "split" | "rsplit" => split(vm, text, name, args),
        "splitlines" => split_lines(vm, text, args),
        "strip" | "lstrip" | "rstrip" => strip(vm, text, name, args),
        "center" | "ljust" | "rjust" | "zfill" => pad(vm, text, name, args),
        "expandtabs" => expand_tabs(vm, text, args),
        "maketrans" => make_table(vm, args),
        "translate" => translate(vm, text, &only(name, args)?),
        "encode" => {
            let ([], [encoding, errors]) = args.bind(name, [], ["encoding", "errors"])?;
            bytes::encode(vm, text, encoding, errors)
        }
        "removeprefix" => vm.new_str(text.strip_prefix(only(name, args)?.as_str()?).unwrap_or(text)),
        "removesuffix" => vm.new_str(text.strip_suffix(only(name, args)?.as_str()?).unwrap_or(text)),
        "join" => {
            let mut out = String::new();
            for (at, item) in vm.iterate(&only(name, args)?)?.enumerate() {
                vm.append(&mut out, if at > 0 { text } else { "" })?;
                vm.append(&mut out, item.as_str()?)?;
            }
            Ok(Value::str(out))
        }
        "replace" => {
            let ([old, new], [limit]) = args.bind(name, ["old", "new"], ["count"])?;
            let (old, new) = (old.as_str()?, new.as_str()?);
            let count = text.matches(old).take(limit_of(&limit)?).count();
            vm.charge(count / 4)?;
            vm.charge_bytes(count.saturating_mul(new.len()).saturating_add(text.len()))?;
            Ok(Value::str(text.replacen(old, new, count)))
        }
        "partition" | "rpartition" => {
            let separator = only(name, args)?;
            let separator = separator_of(&separator)?;
            let parts = match name {
                "partition" => text.split_once(separator).map_or([text, "", ""], |(a, b)| [a, separator, b]),
                _ => text.rsplit_once(separator).map_or(["", "", text], |(a, b)| [a, separator, b]),
            };
            pieces(vm, parts.into_iter()).map(Value::tuple)
        }
        _ => {
            no_arguments(name, args)?;
            vm.charge_bytes(if name.starts_with("is") { 0 } else { 3 * text.len() })?;
            vm.charge(text.len() / 16)?;
            characters::call(text, name).ok_or_else(|| no_attribute("str", name))
        }
    }
}

/// A count for which any negative number means no limit.
fn limit_of(limit: &Option<Value>) -> Result<usize> {
    Ok(usize::try_from(int_or(limit, -1)?).unwrap_or(usize::MAX))
}

fn separator_of(separator: &Value) -> Result<&str> {
    Some(separator.as_str()?).filter(|text| !text.is_empty()).ok_or_else(|| value_error("empty separator"))
}

fn pieces<'t>(vm: &mut Vm, parts: impl Iterator<Item = &'t str>) -> Result<Vec<Value>> {
    vm.charge_items(0)?;
    parts.map(|part| vm.new_str(part)).collect()
}

fn search(vm: &mut Vm, text: &Arc<str>, name: &str, args: Args) -> Result<Value> {
    let ([wanted], [start, stop]) = args.bind(name, ["sub"], ["start", "end"])?;
    let count = vm.char_count(text)?;
    let (start, stop) = (bound(start.as_ref(), count, 0)?, bound(stop.as_ref(), count, count)?.min(count));
    let window = if start <= stop { Some(vm.substring(text, count, start, stop)?) } else { None };
    if name.ends_with("with") {
        for affix in if matches!(wanted, Value::Tuple(_)) { vm.items(&wanted)? } else { vec![wanted] } {
            let affix = affix.as_str()?;
            vm.charge_scan(affix.len())?;
            if window.is_some_and(|part| {
                if name == "endswith" { part.ends_with(affix) } else { part.starts_with(affix) }
            }) {
                return Ok(Value::Bool(true));
            }
        }
        return Ok(Value::Bool(false));
    }
    let wanted = wanted.as_str()?;
    if name == "count" {
        return Ok(Value::size(window.map_or(0, |window| window.matches(wanted).count())));
    }
    let found = window.and_then(|window| {
        let at = if name.starts_with('r') { window.rfind(wanted) } else { window.find(wanted) }?;
        Some(start + window[..at].chars().count())
    });
    match found {
        Some(at) => Ok(Value::size(at)),
        None if name.ends_with("find") => Ok(Value::Int(-1)),
        None => Err(value_error("substring not found")),
    }
}

fn split(vm: &mut Vm, text: &str, name: &str, args: Args) -> Result<Value> {
    let ([], [separator, limit]) = args.bind(name, [], ["sep", "maxsplit"])?;
    let (most, backwards) = (limit_of(&limit)?.saturating_add(1), name == "rsplit");
    let mut parts = match given(&separator) {
        Some(separator) if backwards => pieces(vm, text.rsplitn(most, separator_of(separator)?))?,
        Some(separator) => pieces(vm, text.splitn(most, separator_of(separator)?))?,
        None => {
            let mut rest = text;
            let words = (1..=most).map_while(|number| {
                rest = if backwards {
                    rest.trim_end_matches(is_space)
                } else {
                    rest.trim_start_matches(is_space)
                };
                let cut = match backwards {
                    true => rest.rsplit_once(is_space).map(|(rest, word)| (word, rest)),
                    false => rest.split_once(is_space),
                };
                let word;
                (word, rest) = cut.filter(|_| number < most).unwrap_or((rest, ""));
                (!word.is_empty()).then_some(word)
            });
            pieces(vm, words)?
        }
    };
    if backwards {
        parts.reverse();
    }
    Ok(Value::list(parts))
}

fn split_lines(vm: &mut Vm, mut rest: &str, args: Args) -> Result<Value> {
    let ([], [keep_ends]) = args.bind("splitlines", [], ["keepends"])?;
    let keep_ends = keep_ends.is_some_and(|keep| keep.truth());
    let is_break = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let lines = std::iter::from_fn(|| {
        let (at, ending) = rest.match_indices(is_break).next().unwrap_or((rest.len(), ""));
        let line;
        (line, rest) = rest.split_at(at + ending.len() + usize::from(rest[at..].starts_with("\r\n")));
        (!line.is_empty()).then(|| if keep_ends { line } else { &line[..at] })
    });
    pieces(vm, lines).map(Value::list)
}

fn strip(vm: &mut Vm, text: &str, name: &str, args: Args) -> Result<Value> {
    let ([], [unwanted]) = args.bind(name, [], ["chars"])?;
    let unwanted = given(&unwanted).map(Value::as_str).transpose()?;
    let unwanted = unwanted.map(|unwanted| unwanted.chars().collect::<std::collections::BTreeSet<_>>());
    let goes = |c| unwanted.as_ref().map_or_else(|| is_space(c), |unwanted| unwanted.contains(&c));
    vm.new_str(match name {
        "lstrip" => text.trim_start_matches(goes),
        "rstrip" => text.trim_end_matches(goes),
        _ => text.trim_matches(goes),
    })
}

fn pad(vm: &mut Vm, text: &str, name: &str, args: Args) -> Result<Value> {
    let (width, fill) = match name {
        "zfill" => (only(name, args)?, Some(Value::str("0"))),
        _ => args.bind(name, ["width"], ["fillchar"]).map(|([width], [fill])| (width, fill))?,
    };
    let (width, fill) = (width.as_int()?.max(0) as usize, fill.as_ref().map_or(Ok(" "), Value::as_str)?);
    if fill.chars().count() != 1 {
        return Err(type_error("the fill character must be exactly one character long"));
    }
    let missing = width.saturating_sub(text.chars().count());
    vm.charge_bytes(missing.saturating_mul(fill.len()).saturating_add(text.len()))?;
    let before = match name {
        "ljust" => 0,
        "center" => missing / 2 + (missing & width & 1),
        _ => missing,
    };
    let (sign, body) = text.split_at(usize::from(name == "zfill" && text.starts_with(['+', '-'])));
    Ok(Value::str([sign, &fill.repeat(before), body, &fill.repeat(missing - before)].concat()))
}

fn expand_tabs(vm: &mut Vm, text: &str, args: Args) -> Result<Value> {
    let ([], [size]) = args.bind("expandtabs", [], ["tabsize"])?;
    let (size, mut column, mut out) = (int_or(&size, 8)?.max(0) as usize, 0_usize, String::new());
    for character in text.chars() {
        let (shown, count) = match character {
            '\t' => (' ', column.checked_rem(size).map_or(0, |used| size - used)),
            _ => (character, 1),
        };
        vm.charge_bytes(count.saturating_mul(shown.len_utf8()))?;
        out.extend(std::iter::repeat_n(shown, count));
        column = if matches!(character, '\n' | '\r') { 0 } else { column + count };
    }
    Ok(Value::str(out))
}

fn make_table(vm: &mut Vm, args: Args) -> Result<Value> {
    let code = |character: Value| match &character {
        Value::Str(text) => text.parse::<char>().map(|c| Value::Int(c as i64)).map_err(value_error),
        _ => character.as_int().map(Value::Int),
    };
    let mut entries = Vec::new();
    match args.bind("maketrans", ["from"], ["to", "remove"])? {
        ([table @ Value::Dict(_)], [None, None]) => entries = vm.pairs(&table)?,
        ([from], [Some(to), remove]) => {
            if from.as_str()?.chars().count() != to.as_str()?.chars().count() {
                return Err(value_error("the first two maketrans arguments must have equal length"));
            }
            for (from, to) in vm.iterate(&from)?.zip(vm.iterate(&to)?) {
                entries.push((from, code(to)?));
            }
            let removed = vm.items(&remove.unwrap_or(Value::str("")))?;
            entries.extend(removed.into_iter().map(|character| (character, Value::None)));
        }
        ([other], _) => return Err(other.expected("a dict")),
    }
    let entries = entries.into_iter().map(|(from, to)| Ok((code(from)?, to))).collect::<Result<Vec<_>>>()?;
    Value::dict(vm, entries)
}

fn translate(vm: &mut Vm, text: &str, table: &Value) -> Result<Value> {
    let Value::Dict(table) = table else { return Err(table.expected("a dict")) };
    vm.charge_bytes(4 * text.len())?;
    let mut out = String::new();
    for character in text.chars() {
        match table.get(vm, &Value::Int(character as i64))? {
            None => out.push(character),
            Some(Value::None) => {}
            Some(Value::Str(replacement)) => vm.append(&mut out, &replacement)?,
            Some(code) => {
                let character = u32::try_from(code.as_int()?).ok().and_then(char::from_u32);
                out.push(character.ok_or_else(|| value_error("not a code point"))?);
            }
        }
    }
    Ok(Value::str(out))
}
