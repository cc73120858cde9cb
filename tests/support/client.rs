//! A caller of the API.

use axum::http::{HeaderMap, Request};
use countersign_engine::HttpClient;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use std::sync::{Arc, RwLock};

#[derive(Clone)]
pub struct Client {
    /// Shared with the server's handle, because a restart changes the port.
    pub url: Arc<RwLock<String>>,
    pub http: Arc<HttpClient>,
    pub idempotency_key: Option<String>,
    pub token: String,
    /// Sent as `X-Olivares-Tenant`, unless empty.
    pub tenant: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    /// The body, once the status is as expected.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }
}

impl Client {
    pub fn new(url: Arc<RwLock<String>>, token: &str, tenant: &str) -> Self {
        Self { url, http: Arc::default(), idempotency_key: None, token: token.into(), tenant: tenant.into() }
    }

    pub fn url(&self) -> String {
        self.url.read().unwrap().clone()
    }

    /// As an owner, makes a token and a client that holds it. `flags` may hold `approver` and `service`.
    pub async fn enrol(&self, name: &str, tier: &str, flags: &[&str]) -> Self {
        let (approver, service) = (flags.contains(&"approver"), flags.contains(&"service"));
        let request = json!({"name": name, "tier": tier, "approver": approver, "service": service});
        let issued = self.post("/v1/m/tokens", request).await.expect(201);
        Self { token: issued["token"].as_str().unwrap().into(), ..self.clone() }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    /// A null body is sent as none.
    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &if body.is_null() { String::new() } else { body.to_string() }).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, &body.to_string()).await
    }

    pub async fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        let mut request = Request::builder().method(method).uri(self.url() + path);
        request = request.header("authorization", format!("Bearer {}", self.token));
        if !self.tenant.is_empty() {
            request = request.header("x-olivares-tenant", &self.tenant);
        }
        if let Some(key) = &self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        let response = self.http.request(request.body(Full::from(body.to_owned())).unwrap()).await;
        let (head, body) = response.unwrap_or_else(|cause| panic!("{method} {path}: {cause:?}")).into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        let body = if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes).unwrap() };
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }
}
