//! Match objects.

use std::ops::Range;
use std::sync::Arc;

use super::pattern::Pattern;
use super::template::Template;
use crate::error::{Error, Result};
use crate::modules::{input, text};
use crate::native::{Args, Object, Vm, no_attribute};
use crate::value::Value;

pub(super) struct Match {
    pub pattern: Pattern,
    pub subject: Arc<str>,
    /// The bytes of each group, the whole match first.
    pub spans: Vec<Option<Range<usize>>>,
    /// Positions are reported in characters.
    pub characters_before: usize,
}

impl Match {
    pub fn range(&self) -> Range<usize> {
        self.spans[0].clone().unwrap_or_default()
    }

    pub fn text(&self, group: usize) -> Option<&str> {
        self.subject.get(self.spans.get(group)?.clone()?)
    }

    pub fn group(&self, vm: &mut Vm, group: usize, default: &Value) -> Result<Value> {
        self.text(group).map_or_else(|| Ok(default.clone()), |found| text(vm, found))
    }

    pub fn groups(&self, vm: &mut Vm, default: &Value) -> Result<Vec<Value>> {
        vm.charge_items(self.spans.len())?;
        (1..self.spans.len()).map(|group| self.group(vm, group, default)).collect()
    }

    fn number(&self, key: &Value) -> Result<usize> {
        let number = match key {
            Value::Str(name) => self.pattern.group_number(name),
            other => usize::try_from(other.as_int()?).ok().filter(|&number| number < self.spans.len()),
        };
        number.ok_or_else(|| Error::new("IndexError", "no such group"))
    }

    fn span(&self, vm: &mut Vm, name: &str, args: Args) -> Result<[Value; 2]> {
        let ([], [key]) = args.bind(name, [], ["group"])?;
        vm.charge_scan(self.range().len())?;
        let position = |byte| self.characters_before + self.subject[self.range().start..byte].chars().count();
        Ok(match &self.spans[key.map_or(Ok(0), |key| self.number(&key))?] {
            Some(span) => [span.start, span.end].map(position).map(Value::size),
            None => [-1, -1].map(Value::Int),
        })
    }
}

impl Object for Match {
    fn type_name(&self) -> &'static str {
        "Match"
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        Ok((name == "string").then(|| Value::Str(self.subject.clone())))
    }

    fn has_method(&self, name: &str) -> bool {
        matches!(name, "group" | "groups" | "groupdict" | "start" | "end" | "span" | "expand")
    }

    fn call_method(&self, vm: &mut Vm, name: &str, args: Args) -> Result<Value> {
        let default =
            |args: Args| args.bind(name, [], ["default"]).map(|([], [it])| it.unwrap_or(Value::None));
        match name {
            "group" => match &args.rest(name)?[..] {
                [] => self.group(vm, 0, &Value::None),
                [key] => self.index(vm, key),
                keys => keys.iter().map(|key| self.index(vm, key)).collect::<Result<_>>().map(Value::tuple),
            },
            "groups" => self.groups(vm, &default(args)?).map(Value::tuple),
            "groupdict" => {
                let groups = self.groups(vm, &default(args)?)?;
                let named = self.pattern.regex.capture_names().skip(1).zip(groups);
                Value::dict(vm, named.filter_map(|(name, group)| Some((Value::str(name?), group))))
            }
            "start" => self.span(vm, name, args).map(|[start, _]| start),
            "end" => self.span(vm, name, args).map(|[_, end]| end),
            "span" => self.span(vm, name, args).map(|span| Value::tuple(span.into())),
            "expand" => {
                let (([template], []), mut out) = (args.bind(name, ["template"], [])?, String::new());
                Template::parse(input(vm, &template)?, &self.pattern)?.expand(vm, self, &mut out)?;
                Ok(Value::str(out))
            }
            _ => Err(no_attribute(self.type_name(), name)),
        }
    }

    fn index(&self, vm: &mut Vm, key: &Value) -> Result<Value> {
        self.group(vm, self.number(key)?, &Value::None)
    }
}
