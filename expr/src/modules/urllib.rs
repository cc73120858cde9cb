//! `urllib.parse`, which splits URLs as written rather than normalising them.

use percent_encoding::{percent_decode_str, percent_encode_byte};

use super::record::Record;
use super::{Functions, Module, append, flag, function, given, input, list, pair, str_or, text};
use crate::error::{Result, value_error};
use crate::native::{Args, Vm};
use crate::value::Value;

const FUNCTIONS: Functions = &[
    ("quote", quote),
    ("unquote", unquote),
    ("urlencode", urlencode),
    ("urlparse", |vm, args| split(vm, args, true)),
    ("urlsplit", |vm, args| split(vm, args, false)),
    ("parse_qs", parse_qs),
    ("parse_qsl", parse_qsl),
];
/// Those in which `;` starts the parameters of a path.
const SCHEMES_WITH_PARAMS: [&str; 11] =
    ["", "ftp", "http", "https", "imap", "mms", "rtsp", "sftp", "sip", "sips", "tel"];

pub(super) fn member(name: &str) -> Option<Value> {
    (name == "parse").then(|| Value::object(Module(|name| function(FUNCTIONS, name))))
}

fn require_utf8(encoding: Option<Value>) -> Result<()> {
    match str_or(&given(encoding), "utf8")?.to_lowercase().as_str() {
        "utf8" | "utf-8" => Ok(()),
        _ => Err(value_error("only UTF-8 is supported in URLs")),
    }
}

fn encode(vm: &mut Vm, value: &Value, safe: &str, space: &str) -> Result<String> {
    let bytes = if let Value::Bytes(bytes) = value { bytes } else { value.as_str()?.as_bytes() };
    vm.charge_bytes(3 * bytes.len())?;
    vm.charge_scan(bytes.len().saturating_mul(safe.len()))?;
    let mut out = String::new();
    for &byte in bytes {
        let is_safe = byte.is_ascii() && (safe.as_bytes().contains(&byte) || b"_.-~".contains(&byte));
        match byte {
            _ if is_safe || byte.is_ascii_alphanumeric() => out.push(byte.into()),
            b' ' => out.push_str(space),
            _ => out.push_str(percent_encode_byte(byte)),
        }
    }
    Ok(out)
}

fn quote(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], [safe, encoding, _]) = args.bind("quote", ["string"], ["safe", "encoding", "errors"])?;
    require_utf8(encoding)?;
    encode(vm, &source, str_or(&safe, "/")?, "%20").map(Value::str)
}

fn unquote(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], [encoding, _]) = args.bind("unquote", ["string"], ["encoding", "errors"])?;
    require_utf8(encoding)?;
    text(vm, percent_decode_str(source.as_str()?).decode_utf8_lossy())
}

fn urlencode(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([query], [spread, safe, quoter]) =
        args.bind("urlencode", ["query"], ["doseq", "safe", "quote_via"])?;
    let (spread, safe) = (flag(spread, false), str_or(&safe, "")?);
    let entries = match &query {
        Value::Dict(dict) => dict.entries(),
        other => vm.items(other)?.iter().map(|entry| pair(vm, entry)).collect::<Result<_>>()?,
    };
    let quoted = |vm: &mut Vm, value: &Value| {
        let value = if let Value::Bytes(_) = value { value.clone() } else { Value::str(vm.str(value)?) };
        match &quoter {
            Some(quoter) => {
                Ok(vm.call(quoter, Args::of(vec![value, Value::str(safe)]))?.as_str()?.to_owned())
            }
            None => encode(vm, &value, safe, "+"),
        }
    };
    let mut out = String::new();
    for (key, value) in entries {
        let key = quoted(vm, &key)?;
        let is_many = matches!(value, Value::List(_) | Value::Tuple(_) | Value::Set(_) | Value::Dict(_));
        for value in if spread && is_many { vm.items(&value)? } else { vec![value] } {
            let field = format!("{}{key}={}", if out.is_empty() { "" } else { "&" }, quoted(vm, &value)?);
            append(vm, &mut out, &field)?;
        }
    }
    Ok(Value::str(out))
}

fn query_fields(vm: &mut Vm, name: &str, args: Args) -> Result<Vec<(Value, Value)>> {
    let ([query], [keep_blank, strict, separator]) =
        args.bind(name, ["qs"], ["keep_blank_values", "strict_parsing", "separator"])?;
    let (keep_blank, strict, mut fields) = (flag(keep_blank, false), flag(strict, false), Vec::new());
    for field in input(vm, &query)?.split(str_or(&separator, "&")?).filter(|field| !field.is_empty()) {
        if strict && !field.contains('=') {
            return Err(value_error(format!("bad query field '{field}'")));
        }
        let (key, value) = field.split_once('=').unwrap_or((field, ""));
        if keep_blank || !value.is_empty() {
            vm.charge_items(2)?;
            let mut decode =
                |part: &str| text(vm, percent_decode_str(&part.replace('+', " ")).decode_utf8_lossy());
            fields.push((decode(key)?, decode(value)?));
        }
    }
    Ok(fields)
}

fn parse_qsl(vm: &mut Vm, args: Args) -> Result<Value> {
    let fields = query_fields(vm, "parse_qsl", args)?;
    list(vm, fields.into_iter().map(|(key, value)| Value::tuple(vec![key, value])).collect())
}

fn parse_qs(vm: &mut Vm, args: Args) -> Result<Value> {
    let mut groups = indexmap::IndexMap::<String, Vec<Value>>::new();
    for (key, value) in query_fields(vm, "parse_qs", args)? {
        groups.entry(key.as_str()?.into()).or_default().push(value);
    }
    Value::dict(vm, groups.into_iter().map(|(key, values)| (Value::str(key), Value::list(values))))
}

fn split(vm: &mut Vm, args: Args, with_params: bool) -> Result<Value> {
    let function = if with_params { "urlparse" } else { "urlsplit" };
    let ([url], [scheme, fragments]) = args.bind(function, ["url"], ["scheme", "allow_fragments"])?;
    vm.charge_bytes(512 + 4 * (url.as_str()?.len() + str_or(&scheme, "")?.len()))?;
    let url = url.as_str()?.trim_start_matches(|c| c <= ' ').replace(['\t', '\r', '\n'], "");
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) =
        url.split_once(':').filter(|parts| is_scheme(parts.0)).unwrap_or((str_or(&scheme, "")?, &url));
    let scheme = scheme.to_lowercase();
    let (netloc, rest) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len())),
        None => ("", rest),
    };
    if netloc.contains('[') != netloc.contains(']') {
        return Err(value_error("invalid IPv6 URL"));
    }
    let (rest, fragment) = rest.split_once('#').filter(|_| flag(fragments, true)).unwrap_or((rest, ""));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut fields = vec![
        ("scheme", &*scheme),
        ("netloc", netloc),
        ("path", path),
        ("query", query),
        ("fragment", fragment),
    ];
    if with_params {
        let last = path.rfind('/').unwrap_or(0);
        let mark =
            path[last..].find(';').filter(|_| SCHEMES_WITH_PARAMS.contains(&&*scheme)).map(|at| last + at);
        let (path, params) = mark.map_or((path, ""), |at| (&path[..at], &path[at + 1..]));
        fields.splice(2..3, [("path", path), ("params", params)]);
    }
    let (mut extras, whole) = (authority(netloc), Value::str(&url));
    extras.push(("geturl", Ok(Value::native("geturl", move |_, _| Ok(whole.clone())))));
    let fields = fields.into_iter().map(|(name, part)| (name, Value::str(part))).collect();
    Ok(Value::object(Record {
        name: if with_params { "ParseResult" } else { "SplitResult" },
        fields,
        extras,
    }))
}

fn authority(netloc: &str) -> Vec<(&'static str, Result<Value>)> {
    let (login, address) =
        netloc.rsplit_once('@').map_or((None, netloc), |(login, rest)| (Some(login), rest));
    let (user, password) = login.and_then(|login| login.split_once(':')).unzip();
    let (host, port) = match address.split_once('[').and_then(|(_, rest)| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.split_once(':').map_or("", |parts| parts.1)),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let port = match port.parse::<u16>() {
        _ if port.is_empty() => Ok(Value::None),
        Ok(number) if !port.starts_with('+') => Ok(Value::Int(number.into())),
        _ => Err(value_error("the port is not a number from 0 to 65535")),
    };
    let optional = |part: Option<&str>| Ok(part.map_or(Value::None, Value::str));
    vec![
        ("username", optional(user.or(login))),
        ("password", optional(password)),
        ("hostname", optional((!host.is_empty()).then_some(&host.to_lowercase()))),
        ("port", port),
    ]
}
