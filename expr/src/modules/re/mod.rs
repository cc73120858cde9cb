//! The `re` module, with RE2's syntax.

mod found;
mod pattern;
mod syntax;
mod template;

use found::Match;
use pattern::{Anchor, Pattern};
use template::Template;

use super::{Functions, append, function, input, int_or, list, text};
use crate::error::Result;
use crate::native::{Args, Vm};
use crate::value::Value;

const FUNCTIONS: Functions = &[
    ("search", search),
    ("match", |vm, args| first(vm, "match", args, Anchor::Start)),
    ("fullmatch", fullmatch),
    ("findall", findall),
    ("finditer", finditer),
    ("split", split),
    ("sub", |vm, args| Ok(substitute(vm, "sub", args)?.0)),
    ("subn", |vm, args| substitute(vm, "subn", args).map(|(text, count)| Value::tuple(vec![text, count]))),
    ("escape", escape),
];

pub(super) fn member(name: &str) -> Option<Value> {
    function(FUNCTIONS, name)
}

pub(super) fn search(vm: &mut Vm, args: Args) -> Result<Value> {
    first(vm, "search", args, Anchor::None)
}

pub(super) fn fullmatch(vm: &mut Vm, args: Args) -> Result<Value> {
    first(vm, "fullmatch", args, Anchor::Both)
}

fn matches(vm: &mut Vm, name: &str, args: Args, anchor: Anchor, limit: i64) -> Result<Vec<Match>> {
    let ([pattern, subject], []) = args.bind(name, ["pattern", "string"], [])?;
    Pattern::new(vm, &pattern, anchor)?.matches(vm, &subject, limit)
}

fn first(vm: &mut Vm, name: &str, args: Args, anchor: Anchor) -> Result<Value> {
    Ok(matches(vm, name, args, anchor, 1)?.pop().map_or(Value::None, Value::object))
}

fn finditer(vm: &mut Vm, args: Args) -> Result<Value> {
    Ok(Value::list(matches(vm, "finditer", args, Anchor::None, 0)?.into_iter().map(Value::object).collect()))
}

fn findall(vm: &mut Vm, args: Args) -> Result<Value> {
    let (all, empty) = (matches(vm, "findall", args, Anchor::None, 0)?, Value::str(""));
    let items = all.iter().map(|found| match found.spans.len() {
        groups @ ..=2 => found.group(vm, groups - 1, &empty),
        _ => found.groups(vm, &empty).map(Value::tuple),
    });
    items.collect::<Result<_>>().map(Value::list)
}

fn split(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([pattern, subject], [limit]) = args.bind("split", ["pattern", "string"], ["maxsplit"])?;
    let (whole, mut parts, mut done) = (subject.as_str()?, Vec::new(), 0);
    for found in Pattern::new(vm, &pattern, Anchor::None)?.matches(vm, &subject, int_or(limit, 0)?)? {
        parts.push(text(vm, &whole[done..found.range().start])?);
        parts.extend(found.groups(vm, &Value::None)?);
        done = found.range().end;
    }
    parts.push(text(vm, &whole[done..])?);
    list(vm, parts)
}

fn substitute(vm: &mut Vm, name: &str, args: Args) -> Result<(Value, Value)> {
    let ([pattern, replacement, subject], [limit]) =
        args.bind(name, ["pattern", "repl", "string"], ["count"])?;
    let pattern = Pattern::new(vm, &pattern, Anchor::None)?;
    let template = match &replacement {
        Value::Str(_) => Some(Template::parse(input(vm, &replacement)?, &pattern)?),
        _ => None,
    };
    let all = pattern.matches(vm, &subject, int_or(limit, 0)?)?;
    let (whole, count, mut out, mut done) = (subject.as_str()?, all.len(), String::new(), 0);
    for found in all {
        append(vm, &mut out, &whole[done..found.range().start])?;
        done = found.range().end;
        match &template {
            Some(template) => template.expand(vm, &found, &mut out)?,
            None => {
                let made = vm.call(&replacement, Args::of(vec![Value::object(found)]))?;
                append(vm, &mut out, made.as_str()?)?;
            }
        }
    }
    append(vm, &mut out, &whole[done..])?;
    Ok((Value::str(out), Value::size(count)))
}

fn escape(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("escape", ["pattern"], [])?;
    let mut out = String::new();
    for c in input(vm, &source)?.chars() {
        match c {
            '\0' => out.push_str(r"\x00"),
            c if c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_' => out.extend(['\\', c]),
            c => out.push(c),
        }
    }
    text(vm, out)
}
