//! Builds values from the events of a YAML parser.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, Tag};

use super::scalar::{construct, implicit_tag};
use crate::error::{Error, Result};
use crate::modules::list;
use crate::native::{Args, Vm};
use crate::value::Value;

pub fn load(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("load", ["stream"], [])?;
    let source = source.as_str()?;
    vm.charge(source.len())?;
    let events = Parser::new_from_str(source).map(|event| event.map(|(event, _)| event).map_err(invalid));
    let mut reader = Reader { events, anchors: HashMap::new(), size: 0 };
    let document = reader.node(vm)?;
    if document.is_some() && reader.node(vm)?.is_some() {
        return Err(invalid("expected a single document"));
    }
    Ok(document.map_or(Value::None, |node| node.value))
}

fn invalid(reason: impl std::fmt::Display) -> Box<Error> {
    Error::new("YAMLError", reason)
}

struct Node {
    value: Value,
    is_merge_key: bool,
}

struct Reader<I> {
    events: I,
    /// Each anchored value, with the number of nodes it stands for.
    anchors: HashMap<usize, (Value, usize)>,
    /// Nodes so far, counting aliases as if expanded.
    size: usize,
}

impl<'a, I: Iterator<Item = Result<Event<'a>>>> Reader<I> {
    /// The next node, or `None` at the end of a collection or of the stream.
    fn node(&mut self, vm: &mut Vm) -> Result<Option<Node>> {
        let size_before = self.size;
        let mut is_merge_key = false;
        let (value, anchor) = loop {
            break match self.events.next().transpose()? {
                None | Some(Event::SequenceEnd { .. } | Event::MappingEnd { .. }) => return Ok(None),
                Some(Event::Alias { anchor_id, .. }) => {
                    let known = self.anchors.get(&anchor_id).cloned();
                    let (value, size) =
                        known.ok_or_else(|| invalid("an alias lies inside its own anchor"))?;
                    vm.charge(size)?;
                    self.size += size;
                    (value, 0)
                }
                Some(Event::Scalar { value, style, anchor_id, tag, .. }) => {
                    let implicit =
                        if matches!(style, ScalarStyle::Plain { .. }) { implicit_tag(&value) } else { "str" };
                    let tag = standard_tag(tag.as_deref())?.unwrap_or(implicit);
                    is_merge_key = tag == "merge";
                    vm.charge_bytes(value.len())?;
                    (construct(tag, &value)?, anchor_id)
                }
                Some(Event::SequenceStart { anchor_id, tag, .. }) => {
                    standard_tag(tag.as_deref())?;
                    (vm.nested(|vm| self.sequence(vm))?, anchor_id)
                }
                Some(Event::MappingStart { anchor_id, tag, .. }) => {
                    let entries = vm.nested(|vm| self.entries(vm))?;
                    match standard_tag(tag.as_deref())? {
                        Some("set") => (Value::set(vm, entries.into_iter().map(|entry| entry.0))?, anchor_id),
                        _ => (Value::dict(vm, entries)?, anchor_id),
                    }
                }
                Some(_) => continue,
            };
        };
        self.size += 1;
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.size - size_before));
        }
        Ok(Some(Node { value, is_merge_key }))
    }

    fn sequence(&mut self, vm: &mut Vm) -> Result<Value> {
        let mut items = Vec::new();
        while let Some(item) = self.node(vm)? {
            items.push(item.value);
        }
        list(vm, items)
    }

    /// Later entries win, so merged ones come first, and the first of a merged list comes last.
    fn entries(&mut self, vm: &mut Vm) -> Result<Vec<(Value, Value)>> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        while let Some(key) = self.node(vm)? {
            let value = self.node(vm)?.map_or(Value::None, |node| node.value);
            if !key.is_merge_key {
                own.push((key.value, value));
                continue;
            }
            let sources = if let Value::List(sources) = &value { sources.to_vec() } else { vec![value] };
            for source in sources.iter().rev() {
                let Value::Dict(source) = source else { return Err(invalid("only mappings can be merged")) };
                vm.charge_items(source.len())?;
                merged.extend(source.entries());
            }
        }
        merged.append(&mut own);
        Ok(merged)
    }
}

fn standard_tag(tag: Option<&Tag>) -> Result<Option<&str>> {
    match tag.map(Tag::parts) {
        None | Some(("", "!") | ("!", "")) => Ok(None),
        Some(("tag:yaml.org,2002:", name)) if !name.contains('/') => Ok(Some(name)),
        Some((handle, name)) => Err(invalid(format!("unknown tag {handle}{name}"))),
    }
}
