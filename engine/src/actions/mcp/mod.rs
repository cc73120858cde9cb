//! Calls a tool of an MCP server, at most once, and only if the server still describes it as the plan pins it.

mod failure;
mod http;
mod pool;
mod session;
mod stdio;

pub(crate) use pool::Sessions;

use super::{Call, oversized};
use crate::secrets::Mask;
use countersign_core::estate::{Mcp, McpTool, McpTools};
use countersign_core::machine::Outcome;
use countersign_core::{Json, limits};
use failure::Failure;
use rmcp::model::{CallToolRequestParams, CallToolResult, ErrorCode, RequestMetaObject};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

/// The most that is read of one answer: a value, and room for the protocol around it.
const MESSAGE_BYTES: usize = limits::VALUE_BYTES + (64 << 10);
const IDEMPOTENCY_KEY: &str = "countersign/idempotency-key";

pub(super) async fn send(call: &Call, mcp: &Mcp, arguments: &Json) -> Outcome {
    let not_sent = |why: &str| Outcome::NotSent { why: why.into() };
    let (dispatch, mask) = (&call.dispatch, &call.secrets.mask);
    let Some(pinned) = dispatch.target.mcp_tools() else { return not_sent("the plan pins no tools") };
    let Ok(arguments) = arguments.parse() else { return not_sent("the arguments cannot be read") };
    let Some((name, arguments)) = mcp.unwrap(arguments) else { return listed(pinned) };
    let Some(approved) = pinned.get(&name) else { return not_sent("the plan pins no such tool") };
    let Value::Object(arguments) = arguments else { return not_sent("a tool's arguments must be an object") };

    let deadline = Instant::now() + dispatch.action.timeout_ms.duration();
    let (lease, offered) = match call.engine.mcp.open(&call.tenant, &dispatch.target, &call.secrets).await {
        Ok(opened) => opened,
        Err(why) => return Outcome::NotSent { why },
    };
    if let Some(change) = change(approved, offered.get(&name)) {
        return Outcome::Changed { why: format!("the tool `{name}` changed after approval: {change}") };
    }

    let mut meta = RequestMetaObject::new();
    meta.insert(IDEMPOTENCY_KEY.into(), dispatch.key.as_str().into());
    let mut request = CallToolRequestParams::new(name).with_arguments(arguments);
    request.meta = Some(meta);
    let outcome = match timeout_at(deadline, lease.session.call(request)).await {
        Ok(Ok(result)) => return answered(&result, mask),
        Ok(Err(failure @ Failure::Rpc(_))) => return failed(failure, mask),
        Ok(Err(failure)) => failed(failure, mask),
        Err(_) => call.timed_out(),
    };
    lease.retire();
    outcome
}

fn listed(tools: &McpTools) -> Outcome {
    let tools = tools.iter().map(|(name, McpTool { description, input_schema, .. })| {
        json!({"name": name, "description": description, "input_schema": input_schema})
    });
    within_limit(&json!({"tools": tools.collect::<Vec<_>>()}))
}

fn change(approved: &McpTool, now: Option<&McpTool>) -> Option<String> {
    let Some(now) = now else { return Some("its server no longer offers it".into()) };
    let parts = [
        ("description", approved.description != now.description),
        ("input schema", approved.input_schema != now.input_schema),
        ("output schema", approved.output_schema != now.output_schema),
    ];
    let changed: Vec<_> = parts.into_iter().filter_map(|(part, differs)| differs.then_some(part)).collect();
    (!changed.is_empty()).then(|| format!("it has another {}", changed.join(" and ")))
}

fn answered(result: &CallToolResult, mask: &Mask) -> Outcome {
    let texts: Vec<&str> = result.content.iter().filter_map(|part| Some(&*part.as_text()?.text)).collect();
    let mut output = json!({
        "text": texts.join("\n"),
        "structured": result.structured_content,
        "content": result.content,
        "is_error": false,
    });
    mask.value(&mut output);
    if result.is_error != Some(true) {
        return within_limit(&output);
    }
    Outcome::Refused {
        why: "the tool reported an error".into(),
        reply: output["text"].as_str().filter(|text| !text.is_empty()).map(complaint),
        transient: false,
        retry_after: None,
    }
}

fn within_limit(output: &Value) -> Outcome {
    let output = Json::of(output);
    match output.text().len() {
        size if size > limits::VALUE_BYTES => oversized(Some(size as u64)),
        _ => Outcome::Succeeded { output, dispatch_ref: None },
    }
}

/// Takes text that is masked already, or the cut could leave half a secret.
fn complaint(text: &str) -> Json {
    Json::of(&&text[..text.floor_char_boundary(64 << 10)])
}

/// What a failure of `tools/call` itself says about whether the tool ran.
fn failed(failure: Failure, mask: &Mask) -> Outcome {
    let why = failure.explain(mask);
    match failure {
        Failure::Unreached(_) => Outcome::NotSent { why },
        Failure::TooLarge => oversized(None),
        Failure::Rpc(error) => {
            let reply = Some(complaint(mask.text(&error.message).as_deref().unwrap_or(&error.message)));
            match error.code {
                ErrorCode::INVALID_PARAMS | ErrorCode::METHOD_NOT_FOUND => {
                    Outcome::Refused { why, reply, transient: false, retry_after: None }
                }
                _ => Outcome::InDoubt { why, reply, retry_after: None },
            }
        }
        // 404 is how a server says that it has forgotten the session.
        Failure::Status(status) if status.is_client_error() => {
            let transient = matches!(status.as_u16(), 404 | 408 | 425 | 429);
            Outcome::Refused { why, reply: None, transient, retry_after: None }
        }
        Failure::Status(_) | Failure::Broken(_) | Failure::Closed => Outcome::in_doubt(why),
    }
}
