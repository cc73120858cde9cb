//! Sends an HTTP action or a webhook. Redirects are never followed, and replies are bounded.

use super::{Call, Sent, oversized, reply_value, succeeded};
use crate::secrets::Mask;
use bytes::Bytes;
use countersign_core::estate::{Http, Setting};
use countersign_core::graph::StepKind;
use countersign_core::ledger::Key;
use countersign_core::machine::Outcome;
use countersign_core::plan::{TargetRef, Via};
use countersign_core::{Json, Millis, Tenant, limits};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connect, HttpConnector, capture_connection};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use std::{sync::OnceLock, time::Duration};

/// Below the five seconds after which common servers close an idle connection. A request that races such a
/// close looks as if it had been sent, and would be in doubt for no reason.
const IDLE: Duration = Duration::from_millis(1_500);
/// The most of an error's reply that is kept.
const COMPLAINT_BYTES: usize = 64 << 10;

/// Connections are pooled, and the system's certificates are read only when HTTPS is first used.
#[derive(Default)]
pub struct HttpClient {
    plain: OnceLock<Client<HttpConnector, Full<Bytes>>>,
    secure: OnceLock<Client<HttpsConnector<HttpConnector>, Full<Bytes>>>,
}

impl HttpClient {
    pub fn request(&self, request: Request<Full<Bytes>>) -> ResponseFuture {
        fn tcp() -> HttpConnector {
            let mut connector = HttpConnector::new();
            connector.set_nodelay(true);
            connector.enforce_http(false);
            connector
        }
        fn pooled<C: Connect + Clone>(connector: C) -> Client<C, Full<Bytes>> {
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE)
                .build(connector)
        }
        if request.uri().scheme_str() == Some("http") {
            return self.plain.get_or_init(|| pooled(tcp())).request(request);
        }
        let secure = self.secure.get_or_init(|| {
            let mut roots = rustls::RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            let tls = rustls::ClientConfig::builder_with_provider(
                rustls::crypto::aws_lc_rs::default_provider().into(),
            )
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
            pooled(
                HttpsConnectorBuilder::new()
                    .with_tls_config(tls)
                    .https_only()
                    .enable_http1()
                    .wrap_connector(tcp()),
            )
        });
        secure.request(request)
    }
}

/// Derived from the master key, so it is stored nowhere.
pub(crate) fn signing_secret(master: &Key, tenant: &Tenant, subscription: &str) -> String {
    format!("whsec_{}", master.derive(format!("subscription/{tenant}/{subscription}")).fingerprint())
}

pub(super) async fn send(call: &Call, http: &Http) -> Sent {
    let mut request = match request(call, http) {
        Ok(request) => request,
        Err(why) => return Outcome::NotSent { why }.into(),
    };
    let connection = capture_connection(&mut request);
    let (response, secrets) = (call.engine.http.request(request), call.secrets.clone());
    let mut exchange = Box::pin(async move { outcome(response, &secrets.mask).await });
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

fn request(call: &Call, http: &Http) -> Result<Request<Full<Bytes>>, String> {
    let dispatch = &call.dispatch;
    let body = dispatch.arguments.text();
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
                hex::encode(mac.chain_update(format!("{unix}.")).chain_update(body).finalize().into_bytes());
            Request::post(endpoint)
                .header("x-olivares-event", event.to_string())
                .header("x-olivares-event-type", event_type.to_string())
                .header("x-olivares-delivery", &dispatch.key)
                .header("x-olivares-timestamp", unix)
                .header("x-olivares-signature", format!("t={unix},v1={signature}"))
        }
        _ => Request::builder()
            .method(http.method.as_str())
            .uri(http.url.as_deref().unwrap_or_default())
            .header("countersign-run", call.run.to_string())
            .header("countersign-step", &dispatch.call),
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
        if !http.headers.contains_key(name.as_str()) {
            request = request.header(name, HeaderValue::from_static(default));
        }
    }
    let request = request.header("idempotency-key", &dispatch.key).body(Full::from(body.to_owned()));
    request.map_err(|cause| format!("the request is not valid: {cause}"))
}

async fn outcome(response: ResponseFuture, mask: &Mask) -> Outcome {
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
    // 303 is how a server says "done, see over there".
    if status.is_server_error() || status == StatusCode::SEE_OTHER {
        return Outcome::InDoubt { why, reply, retry_after };
    }
    Outcome::Refused { why, reply, transient: matches!(status.as_u16(), 408 | 425 | 429), retry_after }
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
