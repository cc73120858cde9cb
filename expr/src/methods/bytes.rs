//! Encodings, and the methods of bytes, most of which are the string methods in disguise.

use super::strings;
use crate::builtins::only;
use crate::error::{Error, Result, type_error, value_error};
use crate::native::{Args, Vm};
use crate::repr::escape;
use crate::value::Value;

pub const NAMES: &[&str] = &["decode", "fromhex", "hex", "maketrans", "translate"];

/// Bytes that must not count as letters or spaces are moved to this private-use block.
const DISGUISE: u32 = 0xe000;

pub fn byte(value: &Value) -> Result<u8> {
    u8::try_from(value.as_int()?).map_err(|_| value_error("a byte must be in range(0, 256)"))
}

fn raw(value: &Value) -> Result<&[u8]> {
    if let Value::Bytes(bytes) = value { Ok(bytes) } else { Err(value.expected("bytes")) }
}

fn disguise(vm: &mut Vm, bytes: &[u8]) -> Result<String> {
    vm.charge_bytes(3 * bytes.len())?;
    let code = |&byte: &u8| u32::from(byte) + if matches!(byte, 0x1c..0x20 | 0x80..) { DISGUISE } else { 0 };
    Ok(bytes.iter().map(code).filter_map(char::from_u32).collect())
}

fn disguise_argument(vm: &mut Vm, value: &Value, outermost: bool) -> Result<Value> {
    match value {
        Value::Str(_) => Err(value.expected("bytes")),
        Value::Bytes(bytes) => disguise(vm, bytes).map(Value::str),
        Value::List(_) | Value::Tuple(_) | Value::Object(_) if outermost => {
            let items = vm.items(value)?.into_iter().map(|item| disguise_argument(vm, &item, false));
            Ok(value.same_kind(items.collect::<Result<_>>()?))
        }
        _ => Ok(value.clone()),
    }
}

fn reveal(value: &Value) -> Value {
    match value {
        Value::Str(text) => Value::Bytes(text.chars().map(|character| character as u8).collect()),
        Value::List(list) | Value::Tuple(list) => value.same_kind(list.to_vec().iter().map(reveal).collect()),
        _ => value.clone(),
    }
}

pub fn call(vm: &mut Vm, bytes: &[u8], name: &str, mut args: Args) -> Result<Value> {
    vm.charge_bytes(bytes.len() + args.positional.iter().map(Value::weight).sum::<usize>())?;
    match name {
        "decode" => {
            let ([], [encoding, errors]) = args.bind(name, [], ["encoding", "errors"])?;
            decode(vm, bytes, encoding, errors)
        }
        "hex" => hex(vm, bytes, args),
        "fromhex" => {
            let text = only(name, args)?;
            let pairs = text.as_str()?.split_ascii_whitespace().flat_map(|word| word.as_bytes().chunks(2));
            let digit = |pair: &[u8], at: usize| char::from(*pair.get(at)?).to_digit(16);
            let bytes: Option<_> =
                pairs.map(|pair| Some((digit(pair, 0)? * 16 + digit(pair, 1)?) as u8)).collect();
            bytes.map(Value::Bytes).ok_or_else(|| value_error("not hexadecimal"))
        }
        "maketrans" => {
            let ([from, to], []) = args.bind(name, ["from", "to"], [])?;
            if raw(&from)?.len() != raw(&to)?.len() {
                return Err(value_error("maketrans arguments must have equal length"));
            }
            vm.charge_bytes(256)?;
            let mut table: Vec<u8> = (0..=255).collect();
            raw(&from)?.iter().zip(raw(&to)?).for_each(|(&from, &to)| table[usize::from(from)] = to);
            Ok(Value::Bytes(table.into()))
        }
        "translate" => {
            let ([table], [delete]) = args.bind(name, ["table"], ["delete"])?;
            let table = if table.is_none() { None } else { Some(raw(&table)?) };
            if table.is_some_and(|table| table.len() != 256) {
                return Err(value_error("the translation table must be 256 bytes long"));
            }
            let delete: std::collections::BTreeSet<_> =
                delete.as_ref().map_or(Ok(&[][..]), raw)?.iter().collect();
            let kept = bytes.iter().filter(|byte| !delete.contains(byte));
            Ok(Value::Bytes(kept.map(|&byte| table.map_or(byte, |table| table[usize::from(byte)])).collect()))
        }
        _ => {
            if matches!(name, "count" | "find" | "rfind" | "index" | "rindex")
                && let Some(first) = args.positional.first_mut().filter(|first| first.is_int())
            {
                *first = Value::Bytes([byte(first)?].into());
            }
            for argument in args.positional.iter_mut().chain(args.keywords.iter_mut().map(|(_, value)| value))
            {
                *argument = disguise_argument(vm, argument, true)?;
            }
            let text = disguise(vm, bytes)?.into();
            Ok(reveal(&strings::call(vm, &text, name, args)?))
        }
    }
}

fn hex(vm: &mut Vm, bytes: &[u8], args: Args) -> Result<Value> {
    let ([], [separator, group]) = args.bind("hex", [], ["sep", "bytes_per_sep"])?;
    let (separator, group) = (separator.as_ref().map_or(Ok(""), Value::as_str)?, super::int_or(&group, 1)?);
    if separator.len() > 1 {
        return Err(value_error("sep must be one ASCII character"));
    }
    vm.charge_bytes(3 * bytes.len())?;
    let mut out = String::new();
    for (at, &byte) in bytes.iter().enumerate() {
        let counted = if group < 0 { at } else { bytes.len() - at };
        if at > 0 && counted.is_multiple_of(group.unsigned_abs() as usize) {
            out.push_str(separator);
        }
        out.extend([byte >> 4, byte & 15].into_iter().filter_map(|digit| char::from_digit(digit.into(), 16)));
    }
    Ok(Value::str(out))
}

#[derive(Clone, Copy, PartialEq)]
enum Codec {
    Utf8,
    Ascii,
    Latin1,
}

fn codec(encoding: Option<Value>) -> Result<Codec> {
    let name = encoding.as_ref().map_or(Ok("utf8"), Value::as_str)?;
    let short: String = name.chars().take(20).filter(char::is_ascii_alphanumeric).collect();
    match &*short.to_ascii_lowercase() {
        "utf8" => Ok(Codec::Utf8),
        "ascii" | "usascii" => Ok(Codec::Ascii),
        "latin1" | "iso88591" => Ok(Codec::Latin1),
        _ => Err(Error::new("LookupError", format!("unknown encoding: {name}"))),
    }
}

fn handler(errors: &Option<Value>) -> Result<&str> {
    errors.as_ref().map_or(Ok("strict"), Value::as_str).map_err(|_| type_error("errors must be str"))
}

pub fn encode(vm: &mut Vm, text: &str, encoding: Option<Value>, errors: Option<Value>) -> Result<Value> {
    let (codec, errors) = (codec(encoding)?, handler(&errors)?);
    vm.charge_bytes(text.len())?;
    if codec == Codec::Utf8 {
        return Ok(Value::Bytes(text.as_bytes().into()));
    }
    vm.charge_bytes(3 * text.len())?;
    let mut out = Vec::new();
    for character in text.chars() {
        match (u8::try_from(character).ok().filter(|byte| byte.is_ascii() || codec == Codec::Latin1), errors)
        {
            (Some(byte), _) => out.push(byte),
            (None, "ignore") => {}
            (None, "replace") => out.push(b'?'),
            (None, "backslashreplace") => out.extend(escape(character).bytes()),
            (None, "xmlcharrefreplace") => out.extend(format!("&#{};", u32::from(character)).bytes()),
            _ => {
                return Err(Error::new(
                    "UnicodeEncodeError",
                    format!("cannot encode '{}'", escape(character)),
                ));
            }
        }
    }
    Ok(Value::Bytes(out.into()))
}

pub fn decode(vm: &mut Vm, bytes: &[u8], encoding: Option<Value>, errors: Option<Value>) -> Result<Value> {
    let (codec, errors) = (codec(encoding)?, handler(&errors)?);
    vm.charge_bytes(4 * bytes.len())?;
    if codec == Codec::Latin1 {
        return Ok(Value::str(bytes.iter().map(|&byte| char::from(byte)).collect::<String>()));
    }
    let mut out = String::new();
    // Alone, each byte above 127 is invalid UTF-8, which is just what ASCII needs.
    let run = if codec == Codec::Ascii { 1 } else { usize::MAX };
    for chunk in bytes.chunks(run).flat_map(<[u8]>::utf8_chunks) {
        out.push_str(chunk.valid());
        match (chunk.invalid(), errors) {
            ([], _) | (_, "ignore") => {}
            (_, "replace") => out.push(char::REPLACEMENT_CHARACTER),
            (invalid, "backslashreplace") => out.extend(invalid.iter().map(|&byte| escape(byte.into()))),
            ([byte, ..], _) => {
                return Err(Error::new("UnicodeDecodeError", format!("cannot decode byte {byte:#04x}")));
            }
        }
    }
    Ok(Value::str(out))
}
