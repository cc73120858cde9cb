//! The `base64` module, which unlike Python's goes from text to text.

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD};

use super::{function, input, text};
use crate::error::{Result, value_error};
use crate::native::{Args, Vm};
use crate::value::Value;

pub(super) fn member(name: &str) -> Option<Value> {
    function(&[("b64encode", encode), ("b64decode", decode)], name)
}

fn encode(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("b64encode", ["s"], [])?;
    match &source {
        Value::Bytes(bytes) => text(vm, STANDARD.encode(bytes)),
        other => text(vm, STANDARD.encode(other.as_str()?)),
    }
}

fn decode(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("b64decode", ["s"], [])?;
    let bytes = to_bytes(input(vm, &source)?)?;
    text(vm, String::from_utf8(bytes).map_err(|_| value_error("the decoded bytes are not UTF-8"))?)
}

/// Skips stray characters, and stops at the first padding that completes a group.
pub(super) fn to_bytes(encoded: &str) -> Result<Vec<u8>> {
    let (mut symbols, mut padding) = (Vec::new(), 0);
    for byte in encoded.bytes() {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/') {
            symbols.push(byte);
            padding = 0;
        } else if byte == b'=' && symbols.len() % 4 >= 2 {
            padding += 1;
            if (symbols.len() + padding) % 4 == 0 {
                break;
            }
        }
    }
    if (symbols.len() + padding) % 4 != 0 || !encoded.is_ascii() {
        return Err(value_error("base64 must be ASCII and correctly padded"));
    }
    let lenient = NO_PAD.with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(symbols).map_err(value_error)
}
