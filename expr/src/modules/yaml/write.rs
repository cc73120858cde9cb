//! Writes values as block-style YAML with sorted keys.

use super::layout::{Page, Quotes, quotes_for};
use super::scalar::implicit_tag;
use crate::error::Result;
use crate::modules::{sort_by_key, text};
use crate::native::{Args, Vm};
use crate::value::Value;

const LONGEST_SIMPLE_KEY: usize = 122;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Key,
    /// After `key:`.
    Value,
    /// After `-`, `?` or a lone `:`, where a collection starts on the same line.
    Item,
}

pub fn dump(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([value], []) = args.bind("dump", ["data"], [])?;
    let mut page = Page::default();
    node(vm, &mut page, &value, Place::Root, 0)?;
    let is_collection = matches!(value, Value::List(_) | Value::Tuple(_) | Value::Dict(_));
    let is_open_ended = !is_collection && !page.text.starts_with(['\'', '"']);
    text(vm, page.text + if is_open_ended { "\n...\n" } else { "\n" })
}

/// `indent` is that of the node's own lines.
fn node(vm: &mut Vm, page: &mut Page, value: &Value, place: Place, indent: usize) -> Result<()> {
    let (members, indent): (Vec<_>, _) = match value {
        Value::List(items) | Value::Tuple(items) if value.truth() => {
            // A list under a key is level with the key.
            let indent = if place == Place::Value { indent - 2 } else { indent };
            (items.to_vec().into_iter().map(|item| (None, item)).collect(), indent)
        }
        Value::Dict(dict) if value.truth() => {
            // Keys of mixed types have no order, and stay as they are.
            let entries = match sort_by_key(vm, dict.entries()) {
                Err(error) if error.message.starts_with("TypeError") => dict.entries(),
                sorted => sorted?,
            };
            (entries.into_iter().map(|(key, item)| (Some(key), item)).collect(), indent)
        }
        _ => return scalar(vm, page, value, place, indent.max(2)),
    };
    vm.charge_items(members.len())?;
    for (at, (key, item)) in members.iter().enumerate() {
        vm.charge_bytes(2 * indent)?;
        if at > 0 || place == Place::Value {
            page.new_line(indent);
        } else if place == Place::Item {
            page.write(" ");
        }
        vm.nested(|vm| member(vm, page, key.as_ref(), item, indent))?;
    }
    Ok(())
}

fn member(vm: &mut Vm, page: &mut Page, key: Option<&Value>, item: &Value, indent: usize) -> Result<()> {
    let Some(key) = key else {
        page.write("-");
        return node(vm, page, item, Place::Item, indent + 2);
    };
    let is_simple = match key {
        Value::Str(key) => (1..=LONGEST_SIMPLE_KEY).contains(&key.chars().count()) && !key.contains('\n'),
        other => !matches!(other, Value::Tuple(_)),
    };
    if is_simple {
        node(vm, page, key, Place::Key, indent)?;
    } else {
        page.write("?");
        node(vm, page, key, Place::Item, indent + 2)?;
        page.new_line(indent);
    }
    page.write(":");
    node(vm, page, item, if is_simple { Place::Value } else { Place::Item }, indent + 2)
}

fn scalar(vm: &mut Vm, page: &mut Page, value: &Value, place: Place, indent: usize) -> Result<()> {
    if matches!(place, Place::Value | Place::Item) {
        page.write(" ");
    }
    let literal = match value {
        Value::Str(text) => {
            // At worst every character is escaped and starts a line.
            vm.charge_bytes(text.len().saturating_mul(8 + indent))?;
            let quotes = match quotes_for(text) {
                Quotes::None if implicit_tag(text) != "str" => Quotes::Single,
                quotes => quotes,
            };
            page.string(text, &quotes, (place != Place::Key).then_some(indent));
            return Ok(());
        }
        Value::None => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Float(x) if !x.is_finite() => vm.repr(value)?.replace("inf", ".inf").replace("nan", ".nan"),
        // Without a point, an exponent would read back as text.
        Value::Float(_) => vm.repr(value).map(|x| if x.contains('.') { x } else { x.replace('e', ".0e") })?,
        Value::List(_) | Value::Tuple(_) => "[]".into(),
        Value::Dict(_) => "{}".into(),
        _ if matches!(value.type_name(), "int" | "date" | "datetime") => vm.str(value)?,
        _ => return Err(value.expected("a value that YAML can hold")),
    };
    page.write(&literal);
    Ok(())
}
