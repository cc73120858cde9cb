//! Writes a result as compact JSON.

use crate::error::{Error, Result, type_error, value_error};
use crate::native::Vm;
use crate::value::Value;

const MAX_DEPTH: usize = 100;
const MAX_BYTES: usize = 64 << 20;

pub fn json(vm: &mut Vm, value: &Value) -> Result<String> {
    let mut out = Vec::new();
    write(vm, value, 0, &mut out)?;
    String::from_utf8(out).map_err(value_error)
}

fn room_for(bytes: usize, out: &[u8]) -> Result<()> {
    if out.len() + bytes > MAX_BYTES {
        return Err(Error::new("MemoryError", "the result is larger than 64 MiB"));
    }
    Ok(())
}

fn write(vm: &mut Vm, value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::List(_) | Value::Tuple(_) | Value::Dict(_) if depth >= MAX_DEPTH => {
            return Err(value_error(format!("the result is circular or more than {MAX_DEPTH} levels deep")));
        }
        Value::Str(text) => write_text(text, out)?,
        Value::List(_) | Value::Tuple(_) => {
            out.push(b'[');
            for (at, item) in vm.iterate(value)?.enumerate() {
                out.extend((at > 0).then_some(b','));
                vm.nested(|vm| write(vm, &item, depth + 1, out))?;
            }
            out.push(b']');
        }
        Value::Dict(dict) => {
            out.push(b'{');
            for (at, (key, item)) in dict.entries().iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                match key {
                    Value::Str(text) => write_text(text, out)?,
                    _ => write_text(&scalar(vm, key)?, out)?,
                }
                out.push(b':');
                vm.nested(|vm| write(vm, item, depth + 1, out))?;
            }
            out.push(b'}');
        }
        Value::Object(object) if let Some(plain) = object.plain() => write(vm, &plain, depth, out)?,
        _ => out.extend(scalar(vm, value)?.bytes()),
    }
    room_for(0, out)
}

fn write_text(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let escapes = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 1,
        ..b' ' => 5,
        _ => 0,
    });
    // Escapes are worth counting only near the limit.
    if out.len() + 6 * text.len() > MAX_BYTES {
        room_for(text.len() + escapes.sum::<usize>(), out)?;
    }
    serde_json::to_writer(out, text).map_err(value_error)
}

fn scalar(vm: &mut Vm, value: &Value) -> Result<String> {
    match value {
        Value::None => Ok("null".into()),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Int(number) => Ok(number.to_string()),
        Value::Float(number) if !number.is_finite() => Err(value_error("NaN and infinity are not JSON")),
        Value::Big(_) | Value::Float(_) => vm.repr(value),
        _ => Err(type_error(format!("an object of type '{}' is not JSON serializable", value.type_name()))),
    }
}
