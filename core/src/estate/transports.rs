//! Reads how an action or a model is reached.

use super::api_call::is_settable;
use super::read::{dollars, identifier};
use super::{Chat, Command, Disk, Http, Mcp, McpServer, Setting, Transport, parse_url};
use crate::limits;
use crate::source::{Fields, Node, Problem};
use std::collections::BTreeMap;

const LONG_TEXT: usize = 64 << 10;
const METHODS: [&str; 6] = ["POST", "PUT", "PATCH", "DELETE", "GET", "HEAD"];

/// `fields` are the action's, of which a command takes some.
pub(super) fn transport(action: &Node, fields: &Fields, disk: Option<&Disk>) -> Option<Transport> {
    let kinds = ["http", "command", "mcp", "sqs", "step_functions"];
    let [(kind, node)] =
        &kinds.iter().filter_map(|kind| Some((*kind, fields.get(kind)?))).collect::<Vec<_>>()[..]
    else {
        return action.refuse(
            "an action has either `http`, `command`, `mcp`, `sqs` or `step_functions`",
            "write exactly one of them",
        );
    };
    if *kind != "command" && node.value.get("command").is_none() {
        for stray in [fields.get("env"), fields.get("pins"), fields.get("unpinned")].into_iter().flatten() {
            stray.refuse::<()>("this is only for a command", "remove it");
        }
    }
    match *kind {
        "http" => http(node, &node.fields(&["method", "url", "prefix", "methods", "bearer", "headers"])?)
            .map(Transport::Http),
        "command" => command(node, fields, disk).map(Transport::Command),
        "mcp" => mcp(node, fields, disk).map(Transport::Mcp),
        "sqs" => sqs(node),
        _ => step_functions(node),
    }
}

fn mcp(node: &Node, action: &Fields, disk: Option<&Disk>) -> Option<Mcp> {
    let fields = node.fields(&["command", "url", "bearer", "headers", "tool"])?;
    let server =
        match (fields.get("command"), fields.get("url"), fields.get("bearer").or(fields.get("headers"))) {
            (Some(argv), None, None) => McpServer::Stdio(command(&argv, action, disk)?),
            (None, Some(_), _) => McpServer::Http(http(node, &fields)?),
            _ => {
                return node.refuse(
                    "`mcp` has either a `command`, or a `url` with its credentials",
                    "write exactly one of the two",
                );
            }
        };
    Some(Mcp {
        server,
        tool: fields.get("tool").and_then(|tool| tool.name(limits::NAME_CHARS)).map(Into::into),
    })
}

pub(super) fn chat(name: &str, fields: &Fields) -> Option<Chat> {
    let base =
        fields.require("base_url").and_then(|node| match parse_url(node.name(limits::DESCRIPTION_CHARS)?) {
            Ok(url) => Some(url),
            Err(cause) => {
                node.refuse(cause, "write it like `https://api.openai.com/v1`; the key goes in `api_key`")
            }
        });
    let bearer = fields.get("api_key").and_then(|node| secret(&node));
    let prices = fields.get("price").and_then(|node| node.fields(&["input", "output"]));
    let price = |key| {
        prices.as_ref().and_then(|prices| dollars(&prices.require(key)?, "a million tokens")).unwrap_or(0)
    };
    let settings = fields.get("settings").and_then(|node| node.entries()).unwrap_or_default();
    let (headers, mut url) = (headers(fields, bearer.is_some()), base?);
    url.path_segments_mut().ok()?.pop_if_empty().extend(["chat", "completions"]);
    Some(Chat {
        http: Http {
            method: "POST".into(),
            url: Some(url.into()),
            prefix: None,
            methods: Vec::new(),
            bearer,
            headers,
        },
        model: fields.get("model").and_then(|node| node.name(limits::NAME_CHARS)).unwrap_or(name).into(),
        input_price: price("input"),
        output_price: price("output"),
        max_input_tokens: fields.get("max_input_tokens").and_then(|node| node.integer(1..=1 << 32)),
        settings: settings.into_iter().map(|(key, node)| (key.to_owned(), node.value.clone())).collect(),
    })
}

fn http(node: &Node, fields: &Fields) -> Option<Http> {
    let method = fields.get("method").and_then(|node| node.choice(&METHODS));
    let methods = fields.get("methods").and_then(|list| match fields.get("prefix") {
        Some(_) => list.each(|method| method.choice(&METHODS).map(String::from)),
        None => list.refuse("`methods` is only for a `prefix`", "with a `url`, write `method`"),
    });
    let mut methods = methods.unwrap_or_default();
    methods.sort();
    methods.dedup();
    let address = |key| {
        let node = fields.get(key)?;
        match parse_url(node.name(limits::DESCRIPTION_CHARS)?) {
            Ok(url) if key == "url" || url.query().is_none() => Some(String::from(url)),
            Ok(_) => node.refuse("a prefix has no query", "end it at a `/` of the path"),
            Err(cause) => node
                .refuse(cause, "write it like `https://ci.example.com/deploy`; credentials go in `bearer`"),
        }
    };
    if fields.get("url").is_some() == fields.get("prefix").is_some() {
        node.refuse::<()>("`http` has either a `url` or a `prefix`", "write exactly one of the two");
    }
    let bearer = fields.get("bearer").and_then(|node| secret(&node));
    let headers = headers(fields, bearer.is_some());
    Some(Http {
        method: method.unwrap_or("POST").into(),
        url: address("url"),
        prefix: address("prefix"),
        methods,
        bearer,
        headers,
    })
}

fn headers(fields: &Fields, has_bearer: bool) -> BTreeMap<String, Setting> {
    let mut headers = BTreeMap::new();
    for (name, node) in fields.get("headers").and_then(|node| node.entries()).unwrap_or_default() {
        let name = name.to_ascii_lowercase();
        if !is_settable(&name) || headers.contains_key(&name) || name == "authorization" && has_bearer {
            node.refuse::<()>(
                format!("the header `{name}` is invalid, reserved or set twice"),
                "remove or rename it",
            );
        }
        // Readers and approvers see the estate, so a credential must not be written into it.
        let value = if name == "authorization" { secret(&node) } else { setting(&node, |c| c.is_control()) };
        headers.extend(value.map(|value| (name, value)));
    }
    headers
}

fn sqs(node: &Node) -> Option<Transport> {
    let node = node.fields(&["queue_url"])?.require("queue_url")?;
    match parse_url(node.name(limits::DESCRIPTION_CHARS)?) {
        Ok(url) => Some(Transport::Sqs { queue_url: url.into() }),
        Err(cause) => node.refuse(cause, "write the queue's URL, as `aws sqs get-queue-url` prints it"),
    }
}

fn step_functions(node: &Node) -> Option<Transport> {
    let node = node.fields(&["state_machine_arn"])?.require("state_machine_arn")?;
    let arn = node.name(limits::DESCRIPTION_CHARS)?;
    match arn.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "states", _, _, "stateMachine", name] if !name.is_empty() => {
            Some(Transport::StepFunctions { state_machine_arn: arn.into() })
        }
        _ => node.refuse(
            "this is not the ARN of a state machine",
            "write `arn:aws:states:REGION:ACCOUNT:stateMachine:NAME`, without a version or alias",
        ),
    }
}

fn secret(node: &Node) -> Option<Setting> {
    if !node.value.is_object() {
        let hint = "store it with `countersign secret set NAME`, and write `{secret: NAME}` here";
        return node.refuse("a credential must be a reference to a secret", hint);
    }
    let name = node.fields(&["secret"])?.require("secret")?;
    Some(Setting::Secret { secret: identifier(&name, "secret", name.text(limits::NAME_CHARS)?)?.into() })
}

fn setting(node: &Node, is_forbidden: fn(char) -> bool) -> Option<Setting> {
    if node.value.is_object() { secret(node) } else { clean_text(node, is_forbidden).map(Setting::Text) }
}

fn clean_text(node: &Node, is_forbidden: fn(char) -> bool) -> Option<String> {
    match node.text(LONG_TEXT)? {
        text if text.contains(is_forbidden) => {
            node.refuse("this text holds a control character", "remove it")
        }
        text => Some(text.into()),
    }
}

fn command(node: &Node, fields: &Fields, disk: Option<&Disk>) -> Option<Command> {
    let Some(disk) = disk else {
        let hint = "apply this file on the server, with `--data` or `serve --estate`; the AWS deployment runs no commands";
        return node.refuse("a command can only come from a file on the server's own disk", hint);
    };
    let mut env = BTreeMap::new();
    for (name, node) in fields.get("env").and_then(|node| node.entries()).unwrap_or_default() {
        identifier(&node, "variable", name);
        env.extend(setting(&node, |c| c == '\0').map(|value| (name.to_owned(), value)));
    }
    let existing = |node: &Node, path: &str| match (disk.is_file)(path) {
        true => Some(path.to_owned()),
        false => node.report(
            Problem::UnknownTarget,
            format!("there is no file `{path}`"),
            "paths start at the estate file's directory",
        ),
    };
    let listed = fields.get("pins").and_then(|pins| pins.each(|pin| existing(pin, pin.name(LONG_TEXT)?)));
    let argv = node.each(|word| clean_text(word, |c| c == '\0'))?;
    let Some((program, arguments)) = argv.split_first().filter(|(program, _)| !program.is_empty()) else {
        return node
            .refuse("the command is empty", "write the program and its arguments, like `[./pack.sh]`");
    };
    // An interpreter's script is an argument, so every argument that is a file is pinned unless it is exempted.
    let exempt = fields
        .get("unpinned")
        .and_then(|list| {
            list.each(|item| match item.name(LONG_TEXT)? {
                name if arguments.iter().any(|argument| argument == name) => Some(name),
                name => item.refuse(
                    format!("`{name}` is not an argument of the command"),
                    "write it as it stands in `command`",
                ),
            })
        })
        .unwrap_or_default();
    let mut pins = listed.unwrap_or_default();
    pins.extend(
        arguments.iter().filter(|word| !exempt.contains(&word.as_str()) && (disk.is_file)(word)).cloned(),
    );
    if program.contains('/') {
        pins.push(existing(node, program)?);
        if let Some((defect, hint)) = (disk.defect)(program) {
            return node.refuse(format!("`{program}` {defect}"), hint);
        }
    } else if program.contains(' ') {
        return node.refuse(
            "no shell splits the command into words",
            "write each word as an item, like `[echo, hello]`",
        );
    }
    pins.sort();
    pins.dedup();
    Some(Command { argv, dir: disk.dir.into(), pins, env })
}
