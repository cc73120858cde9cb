//! A request that a task spells out itself. It is allowed only within an action's prefix and methods.

use super::{Action, Transport, parse_url};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Headers that frame or address a request, or that a server may take for another method or path.
const RESERVED_HEADERS: [&str; 10] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "idempotency-key",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) fn is_settable(header: &str) -> bool {
    let is_token =
        !header.is_empty() && header.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_token && !RESERVED_HEADERS.contains(&header)
}

#[derive(Deserialize)]
struct Arguments {
    method: String,
    url: String,
    params: Option<Value>,
    headers: Option<Map<String, Value>>,
    cookies: Option<Map<String, Value>>,
    #[serde(alias = "json_")]
    json: Option<Value>,
    data: Option<Map<String, Value>>,
    content: Option<String>,
    files: Option<Value>,
    include_response_content: Option<bool>,
}

pub struct ApiCall {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub wants_content: bool,
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A list gives its key once for each item.
fn pairs(fields: &Map<String, Value>) -> impl Iterator<Item = (&String, String)> {
    fields.iter().flat_map(|(key, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .map(move |item| (key, text(item)))
    })
}

impl ApiCall {
    /// Builds the final request from a call's arguments, and checks it against the action.
    pub fn within(action: &Action, arguments: &str) -> Result<Self, String> {
        let Transport::Http(http) = &action.call else { return Err("the action is not an HTTP one".into()) };
        let given: Arguments =
            serde_json::from_str(arguments).map_err(|cause| format!("this is not a request: {cause}"))?;
        let (method, mut url) = (given.method.to_ascii_uppercase(), parse_url(&given.url)?);
        match &given.params {
            Some(Value::Object(params)) if params.is_empty() => {}
            Some(Value::Object(params)) => drop(url.query_pairs_mut().extend_pairs(pairs(params))),
            Some(query) => url.set_query(Some(&text(query))),
            None => {}
        }
        if !http.methods.contains(&method) || !action.covers(url.as_str()) {
            url.set_query(None);
            return Err(format!("{method} {url} is outside {}", action.describe()));
        }
        if given.files.is_some() {
            return Err("`files` cannot be sent".into());
        }
        let mut headers: Vec<_> = given
            .headers
            .iter()
            .flat_map(pairs)
            .map(|(name, value)| (name.to_ascii_lowercase(), value))
            .collect();
        let cookies = given.cookies.iter().flat_map(pairs).map(|(name, value)| format!("{name}={value}"));
        headers.extend(
            cookies.reduce(|all, cookie| format!("{all}; {cookie}")).map(|all| ("cookie".into(), all)),
        );
        if let Some((name, _)) =
            headers.iter().find(|(name, value)| !is_settable(name) || value.contains(char::is_control))
        {
            return Err(format!("the header `{name}` is invalid or reserved"));
        }
        let (kind, body) = match (given.content, given.data, given.json) {
            (Some(content), ..) => (None, content),
            (_, Some(data), _) => {
                let form =
                    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(&data)).finish();
                (Some("application/x-www-form-urlencoded"), form)
            }
            (.., Some(json)) => (Some("application/json"), json.to_string()),
            _ => (None, String::new()),
        };
        let kind = kind.filter(|_| headers.iter().all(|(name, _)| name != "content-type"));
        headers.extend(kind.map(|kind| ("content-type".into(), kind.into())));
        Ok(Self {
            method,
            url: url.into(),
            headers,
            body,
            wants_content: given.include_response_content.unwrap_or(true),
        })
    }
}
