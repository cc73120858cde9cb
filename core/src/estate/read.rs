//! Reads an estate file.

use super::{Action, Command, Estate, Http, Setting, Transport, parse_url};
use crate::schema::Schema;
use crate::source::{Document, Fields, Node, Problem, closest};
use crate::{Millis, Result, limits};
use std::collections::BTreeMap;

/// The disk that an estate file came from. Without one, commands are refused.
pub struct Disk<'a> {
    /// The file's directory, as an absolute path.
    pub dir: &'a str,
    /// Whether a path, relative to `dir`, names a regular file.
    pub is_file: &'a dyn Fn(&str) -> bool,
    /// What keeps such a file from being executed, and how to mend it.
    pub defect: &'a dyn Fn(&str) -> Option<(&'static str, &'static str)>,
}

const LONG_TEXT: usize = 64 << 10;

impl Estate {
    pub fn is_estate(document: &Document) -> bool {
        let mut keys = document.value.as_object().into_iter().flat_map(|map| map.keys());
        document.value.get("steps").is_none()
            && keys.any(|key| closest(key, ["actions", "schedules", "routes"]).is_some())
    }

    pub fn read(document: &Document, disk: Option<&Disk>) -> Result<Self> {
        document.read(|root| {
            let fields = root.fields(&["actions", "schedules", "routes"])?;
            let actions: BTreeMap<&str, Option<Action>> = named(fields.get("actions"), "action")
                .into_iter()
                .map(|(name, node)| (name, action(&node, disk)))
                .collect();
            let bind = |key, what| -> BTreeMap<String, String> {
                let bound = named(fields.get(key), what).into_iter();
                bound
                    .filter_map(|(name, node)| Some((name.into(), binding(&node, &actions, what)?)))
                    .collect()
            };
            let (schedules, routes) = (bind("schedules", "schedule"), bind("routes", "route"));
            let actions =
                actions.into_iter().filter_map(|(name, action)| Some((name.into(), action?))).collect();
            Some(Self { actions, schedules, routes })
        })
    }
}

fn named<'a>(section: Option<Node<'a>>, what: &str) -> Vec<(&'a str, Node<'a>)> {
    let Some(section) = section else { return Vec::new() };
    let entries = section.entries().unwrap_or_default();
    if entries.len() > limits::CATALOG_ITEMS {
        let message = format!("there are {} of these; the limit is {}", entries.len(), limits::CATALOG_ITEMS);
        section.report::<()>(Problem::OverLimit, message, "spread them over tenants");
        return Vec::new();
    }
    for (name, node) in &entries {
        identifier(node, what, name);
    }
    entries
}

fn identifier<'a>(node: &Node, what: &str, name: &'a str) -> Option<&'a str> {
    match limits::check_identifier(what, name) {
        Ok(()) => Some(name),
        Err(error) => node.refuse(error.message, "rename it"),
    }
}

fn binding(node: &Node, actions: &BTreeMap<&str, Option<Action>>, what: &str) -> Option<String> {
    let node = node.fields(&["action"])?.require("action")?;
    let name = node.name(limits::NAME_CHARS)?;
    let Some(action) = actions.get(name) else {
        let hint = closest(name, actions.keys().copied());
        let hint = hint.map_or("add it under `actions`".into(), |meant| format!("did you mean `{meant}`?"));
        return node.report(Problem::UnknownTarget, format!("no action is named `{name}`"), hint);
    };
    match action {
        Some(action) if !action.is_addressed() => node
            .refuse(format!("action `{name}` has only a prefix, so it cannot be called"), "give it a `url`"),
        Some(action) if what == "route" && !action.notifies => node.refuse(
            format!("a route needs no approval, so it cannot use `{name}`"),
            "mark the action `notifies: true` if all it does is notify",
        ),
        _ => Some(name.into()),
    }
}

fn action(node: &Node, disk: Option<&Disk>) -> Option<Action> {
    let fields = node.fields(&[
        "http",
        "command",
        "sqs",
        "step_functions",
        "env",
        "pins",
        "unpinned",
        "timeout",
        "idempotent",
        "attempts",
        "cost",
        "input_schema",
        "notifies",
        "approval",
    ])?;
    let kinds = ["http", "command", "sqs", "step_functions"];
    let call = match &kinds.iter().filter_map(|kind| Some((*kind, fields.get(kind)?))).collect::<Vec<_>>()[..]
    {
        [("command", argv)] => command(argv, &fields, disk).map(Transport::Command),
        [(kind, node)] => {
            for stray in [fields.get("env"), fields.get("pins"), fields.get("unpinned")].into_iter().flatten()
            {
                stray.refuse::<()>("this is only for a command", "remove it");
            }
            match *kind {
                "http" => http(node).map(Transport::Http),
                "sqs" => sqs(node),
                _ => step_functions(node),
            }
        }
        _ => node.refuse(
            "an action has either `http`, `command`, `sqs` or `step_functions`",
            "write exactly one of them",
        ),
    };
    let flag = |key| fields.get(key).and_then(|node| node.flag()).unwrap_or(false);
    let attempts = fields.get("attempts").and_then(|node| node.integer(1..=limits::ATTEMPTS.into()));
    fields.get("approval").and_then(|node| node.choice(&["plan"]));
    Some(Action {
        timeout_ms: fields.get("timeout").and_then(|node| timeout(&node)).unwrap_or(limits::DEFAULT_TIMEOUT),
        // An execution is started under a name of its own and looked up by it, so asking twice starts one.
        idempotent: flag("idempotent") || matches!(call, Some(Transport::StepFunctions { .. })),
        attempts: attempts.map_or(limits::DEFAULT_ATTEMPTS, |count| count as u32),
        cost_micro_usd: fields.get("cost").and_then(|node| cost(&node)).unwrap_or(0),
        notifies: flag("notifies"),
        input_schema: fields.get("input_schema").and_then(|node| Schema::read(&node)),
        call: call?,
    })
}

fn timeout(node: &Node) -> Option<Millis> {
    let allowed = |span: &Millis| (Millis(1)..=limits::LONGEST_TIMEOUT).contains(span);
    node.value.as_str().and_then(Millis::parse).filter(allowed).or_else(|| {
        let message =
            format!("`timeout` must be a time with its unit, of at most {}", limits::LONGEST_TIMEOUT);
        node.refuse(message, "write it like `500ms`, `30s` or `5m`")
    })
}

fn cost(node: &Node) -> Option<u64> {
    let dollars = node.value.as_f64().filter(|dollars| *dollars == 0.0 || (1e-6..=1e9).contains(dollars));
    dollars.map(|dollars| (dollars * 1e6).round() as u64).or_else(|| {
        node.refuse(
            "`cost` must be the dollars that one call costs, from 0.000001",
            "write a number, like `0.25`",
        )
    })
}

fn http(node: &Node) -> Option<Http> {
    let fields = node.fields(&["method", "url", "prefix", "bearer", "headers"])?;
    let method =
        fields.get("method").and_then(|node| node.choice(&["POST", "PUT", "PATCH", "DELETE", "GET"]));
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
    let mut headers = BTreeMap::new();
    for (name, node) in fields.get("headers").and_then(|node| node.entries()).unwrap_or_default() {
        let name = name.to_ascii_lowercase();
        let is_token =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_ours = ["host", "content-length", "transfer-encoding", "connection", "idempotency-key"]
            .contains(&name.as_str());
        if !is_token || is_ours || headers.contains_key(&name) || name == "authorization" && bearer.is_some()
        {
            node.refuse::<()>(
                format!("the header `{name}` is invalid, reserved or set twice"),
                "remove or rename it",
            );
        }
        // Readers and approvers see the estate, so a credential must not be written into it.
        let value = if name == "authorization" { secret(&node) } else { setting(&node, |c| c.is_control()) };
        headers.extend(value.map(|value| (name, value)));
    }
    Some(Http {
        method: method.unwrap_or("POST").into(),
        url: address("url"),
        prefix: address("prefix"),
        bearer,
        headers,
    })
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
