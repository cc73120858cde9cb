//! Sends an HTTP action, a webhook, a task's own request or a model's. Redirects are never followed, and replies are bounded.

use super::{Call, Sent, oversized, reply_value, succeeded};
use crate::secrets::Mask;
use base64::Engine;
use bytes::Bytes;
use countersign_core::estate::{ApiCall, Http, Setting};
use countersign_core::graph::StepKind;
use countersign_core::ledger::Key;
use countersign_core::machine::Outcome;
use countersign_core::plan::{TargetRef, Via};
use countersign_core::{Json, Millis, Tenant, limits};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_util::client::legacy::{ResponseFuture, connect::capture_connection};
use serde_json::{Map, Value, json};

/// The most of an error's reply that is kept.
const COMPLAINT_BYTES: usize = 64 << 10;

/// What is asked of the target, which decides what is made of its reply.
#[derive(Clone, Copy, PartialEq)]
enum Exchange {
    Action,
    Chat,
    Api { wants_content: bool },
}

/// Derived from the master key, so it is stored nowhere.
pub(crate) fn signing_secret(master: &Key, tenant: &Tenant, subscription: &str) -> String {
    format!("whsec_{}", master.derive(format!("subscription/{tenant}/{subscription}")).fingerprint())
}

pub(super) async fn send(call: &Call, http: &Http, arguments: &Json) -> Sent {
    let (mut request, kind) = match request(call, http, arguments) {
        Ok(request) => request,
        Err(why) => return Outcome::NotSent { why }.into(),
    };
    let connection = capture_connection(&mut request);
    let (response, secrets) = (call.engine.http.request(request), call.secrets.clone());
    let mut exchange = Box::pin(async move { outcome(response, kind, &secrets.mask).await });
    let timeout = call.dispatch.action.timeout_ms;
    if let Ok(outcome) = tokio::time::timeout(timeout.duration(), &mut exchange).await {
        return outcome.into();
    }
    if connection.connection_metadata().is_none() {
        return Outcome::NotSent { why: format!("no connection within {timeout}") }.into();
    }
    if call.dispatch.target.retry_rule().idempotent {
        return call.timed_out().into();
    }
    let gave_up = call.timed_out();
    let late = async move {
        tokio::time::timeout(limits::LATE_RESULT_WINDOW.duration(), exchange).await.unwrap_or(gave_up)
    };
    Sent { outcome: call.timed_out(), late: Some(Box::pin(late)) }
}

fn request(call: &Call, http: &Http, arguments: &Json) -> Result<(Request<Full<Bytes>>, Exchange), String> {
    let dispatch = &call.dispatch;
    let (mut body, mut kind) = (
        arguments.text().to_owned(),
        if dispatch.target.is_model() { Exchange::Chat } else { Exchange::Action },
    );
    let step = call.plan.steps().iter().find(|step| step.r#ref == dispatch.call);
    let mut request = match (step.map(|step| &step.kind), &dispatch.target.via) {
        (
            Some(StepKind::Deliver { to: TargetRef::Subscription(id), event, event_type }),
            Via::Subscription { endpoint, .. },
        ) => {
            let unix = call.engine.now().0 / 1_000;
            let secret = signing_secret(&call.engine.key, &call.tenant, id);
            let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())
                .expect("HMAC takes a key of any length");
            let signature =
                hex::encode(mac.chain_update(format!("{unix}.")).chain_update(&body).finalize().into_bytes());
            Request::post(endpoint)
                .header("x-olivares-event", event.to_string())
                .header("x-olivares-event-type", event_type.to_string())
                .header("x-olivares-delivery", &dispatch.key)
                .header("x-olivares-timestamp", unix)
                .header("x-olivares-signature", format!("t={unix},v1={signature}"))
        }
        (_, Via::Prefix) => {
            // The cause could quote a secret that has just been filled in.
            let own = ApiCall::within(&dispatch.action, &body)
                .map_err(|_| "with its secrets filled in, the request is not allowed")?;
            (body, kind) = (own.body, Exchange::Api { wants_content: own.wants_content });
            let is_estates = |name: &str| {
                http.headers.contains_key(name) || name == "authorization" && http.bearer.is_some()
            };
            let headers = own.headers.into_iter().filter(|(name, _)| !is_estates(name));
            headers.fold(Request::builder().method(&*own.method).uri(own.url), |request, (name, value)| {
                request.header(name, value)
            })
        }
        _ => Request::builder()
            .method(http.method.as_str())
            .uri(http.url.as_deref().unwrap_or_default())
            .header(
                const { HeaderName::from_static("countersign-run") },
                &*call.run.0.as_hyphenated().encode_lower(&mut [0; 36]),
            )
            .header(const { HeaderName::from_static("countersign-step") }, &dispatch.call),
    };
    let value = |lead: &str, setting: &Setting| {
        let text = [lead, call.secrets.fill(setting)?].concat();
        HeaderValue::try_from(text)
            .map_err(|_| "a secret holds characters that no header can carry".to_owned())
    };
    for (name, setting) in &http.headers {
        request = request.header(name, value("", setting)?);
    }
    if let Some(bearer) = &http.bearer {
        request = request.header(header::AUTHORIZATION, value("Bearer ", bearer)?);
    }
    for (name, default) in [(header::CONTENT_TYPE, "application/json"), (header::USER_AGENT, "countersign")] {
        let is_wanted = name != header::CONTENT_TYPE || !matches!(kind, Exchange::Api { .. });
        if is_wanted && request.headers_ref().is_some_and(|headers| !headers.contains_key(&name)) {
            request = request.header(name, HeaderValue::from_static(default));
        }
    }
    // A provider would answer a model's later attempts with the first one's error.
    if kind != Exchange::Chat {
        request = request.header(const { HeaderName::from_static("idempotency-key") }, &dispatch.key);
    }
    request
        .body(Full::from(body))
        .map(|request| (request, kind))
        .map_err(|cause| format!("the request is not valid: {cause}"))
}

async fn outcome(response: ResponseFuture, kind: Exchange, mask: &Mask) -> Outcome {
    let (head, body) = match response.await {
        Ok(response) => response.into_parts(),
        Err(cause) if cause.is_connect() => return Outcome::NotSent { why: root_cause(&cause) },
        Err(cause) => return Outcome::in_doubt(format!("the connection broke: {}", root_cause(&cause))),
    };
    let status = head.status;
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let limit = if status.is_success() { limits::VALUE_BYTES } else { COMPLAINT_BYTES };
    let body = Limited::new(body, limit).collect().await.map(|body| body.to_bytes());
    if status.is_success() {
        return match body {
            Ok(bytes) if let Exchange::Api { wants_content } = kind => Outcome::Succeeded {
                output: api_output(&head, &bytes, wants_content, mask),
                dispatch_ref: None,
            },
            Ok(bytes) => succeeded(&bytes, mask),
            Err(cause) if cause.is::<LengthLimitError>() => {
                oversized(header(header::CONTENT_LENGTH).and_then(|size| size.parse().ok()))
            }
            Err(cause) => Outcome::in_doubt(format!("the reply broke off: {}", root_cause(&*cause))),
        };
    }
    let why = format!("the target answered {status}");
    let reply = body
        .ok()
        .map(|bytes| reply_value(&bytes, mask))
        .filter(|value| !value.is_null())
        .map(|value| Json::of(&value));
    let retry_after = header(header::RETRY_AFTER).and_then(retry_after);
    // A model's server that reports its own fault has not run the request, and one out of credit will not recover.
    if kind == Exchange::Chat && status != StatusCode::GATEWAY_TIMEOUT {
        let is_broke = reply.as_ref().is_some_and(|reply| reply.text().contains("insufficient_quota"));
        let transient =
            status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 425 | 429) && !is_broke;
        return Outcome::Refused { why, reply, transient, retry_after };
    }
    // 303 is how a server says "done, see over there".
    if status.is_server_error() || status == StatusCode::SEE_OTHER {
        return Outcome::InDoubt { why, reply, retry_after };
    }
    Outcome::Refused { why, reply, transient: matches!(status.as_u16(), 408 | 425 | 429), retry_after }
}

/// What an `api_call` tool gives in Julep.
fn api_output(head: &http::response::Parts, body: &[u8], wants_content: bool, mask: &Mask) -> Json {
    let headers: Map<String, Value> = head
        .headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let mut output = json!({"status_code": head.status.as_u16(), "headers": headers, "json": serde_json::from_slice::<Value>(body).ok()});
    mask.value(&mut output);
    if wants_content {
        // A secret that the body holds encoded would not be found again under a second encoding.
        let masked = mask.text(&String::from_utf8_lossy(body));
        output["content"] = base64::engine::general_purpose::STANDARD
            .encode(masked.as_ref().map_or(body, String::as_bytes))
            .into();
    }
    Json::of(&output)
}

fn retry_after(text: &str) -> Option<Millis> {
    text.trim().parse().map(Millis::seconds).ok().or_else(|| {
        let wait = httpdate::parse_http_date(text).ok()?.duration_since(std::time::SystemTime::now()).ok()?;
        Some(Millis(wait.as_millis() as u64 + 1))
    })
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
