//! The types that YAML 1.1 gives to bare text, and their values.

use std::sync::LazyLock;

use num_bigint::BigInt;
use regex::Regex;

use crate::error::{Result, value_error};
use crate::modules::{base64, datetime, integer};
use crate::value::Value;

const TIMESTAMP: &str = r"(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?):(\d\d:\d\d)(?:\.(\d*))?(?:[ \t]*(Z|([-+])(\d\d?)(:\d\d)?))?";

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?-u:{pattern})$")).expect("the patterns are constant")
}

static SHAPES: LazyLock<[(&str, Regex); 4]> = LazyLock::new(|| {
    let int = r"[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)";
    let decimal = r"([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?";
    let float = format!(r"{decimal}|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)");
    let date = r"\d{4}-\d\d-\d\d";
    [
        ("timestamp", whole(TIMESTAMP)),
        ("timestamp", whole(date)),
        ("int", whole(int)),
        ("float", whole(&float)),
    ]
});

pub(super) fn implicit_tag(text: &str) -> &'static str {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => "null",
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => "bool",
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => "bool",
        "<<" => "merge",
        "=" => "value",
        _ if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => "str",
        _ => SHAPES.iter().find(|(_, shape)| shape.is_match(text)).map_or("str", |&(tag, _)| tag),
    }
}

pub(super) fn construct(tag: &str, text: &str) -> Result<Value> {
    let value = match tag {
        "str" | "merge" | "value" => Some(Value::str(text)),
        "null" => Some(Value::None),
        "bool" => match text.to_lowercase().as_str() {
            "yes" | "true" | "on" => Some(Value::Bool(true)),
            "no" | "false" | "off" => Some(Value::Bool(false)),
            _ => None,
        },
        "int" => int(&text.replace('_', "")).map(Value::big),
        "float" => float(&text.replace('_', "").to_lowercase()).map(Value::Float),
        "binary" => Some(Value::Bytes(base64::to_bytes(text)?.into())),
        "timestamp" => timestamp(text),
        _ => None,
    };
    value.ok_or_else(|| value_error(format!("cannot read as a YAML {tag}: '{text}'")))
}

fn signed(text: &str) -> (i8, &str) {
    text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |digits| (-1, digits))
}

fn int(text: &str) -> Option<BigInt> {
    let (sign, digits) = signed(text);
    let size = match digits.split_at_checked(2) {
        _ if digits.len() > 4300 => return None,
        Some(("0b", digits)) => integer(digits, 2),
        Some(("0x", digits)) => integer(digits, 16),
        _ if digits.starts_with('0') => integer(digits, 8),
        _ => digits.split(':').try_fold(BigInt::ZERO, |sum, part| Ok(sum * 60 + integer(part, 10)?)),
    };
    size.ok().map(|size| size * sign)
}

fn float(text: &str) -> Option<f64> {
    let (sign, digits) = signed(text);
    let size = match digits {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        _ => digits.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?,
    };
    Some(size * f64::from(sign))
}

fn timestamp(text: &str) -> Option<Value> {
    let Some(parts) = SHAPES[0].1.captures(text) else { return datetime::date_from_iso(text) };
    let [year, month, day, hour, rest, fraction, zone, sign, hours, minutes] =
        std::array::from_fn(|at| parts.get(at + 1).map_or("", |part| part.as_str()));
    let zone = if sign.is_empty() { zone.to_owned() } else { format!("{sign}{hours:0>2}{minutes}") };
    datetime::datetime_from_iso(&format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{rest}.{fraction}0{zone}"))
}
