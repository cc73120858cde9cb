//! Stands between the SDK and the stand-ins. It shows each request to a rule, which says what befalls it.

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{Response, request::Parts};
use countersign_engine::HttpClient;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Passed,
    Throttled,
    /// Cancelled as if another transaction held one of its items.
    Conflicted,
    /// Carried out, and then answered with a server error.
    ReplyLost,
    /// Answered as the same request was the time before.
    Stale,
    /// Carried out twice.
    Doubled,
    /// Acknowledged, and not carried out.
    Swallowed,
}

/// A request in one of AWS's JSON protocols.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Such as `PutItem` or `SendMessage`.
    pub operation: String,
    pub request: Value,
    pub reply: Value,
    pub fate: Fate,
}

type Rule = Box<dyn Fn(&str, &mut Value) -> Fate + Send + Sync>;

struct Shared {
    rule: Rule,
    http: HttpClient,
    seen: Mutex<Vec<Seen>>,
    earlier_replies: Mutex<HashMap<String, Bytes>>,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
}

impl Proxy {
    /// The rule may also change the request.
    pub async fn start(rule: impl Fn(&str, &mut Value) -> Fate + Send + Sync + 'static) -> Self {
        Self::start_on("127.0.0.1", rule).await
    }

    pub async fn start_on(
        address: &str,
        rule: impl Fn(&str, &mut Value) -> Fate + Send + Sync + 'static,
    ) -> Self {
        let (http, seen, earlier_replies) = Default::default();
        let shared = Arc::new(Shared { rule: Box::new(rule), http, seen, earlier_replies });
        Self {
            url: crate::listen_on(address, axum::Router::new().fallback(relay).with_state(shared.clone()))
                .await,
            shared,
        }
    }

    /// One DynamoDB request in `rarity` meets a fault that fits it, and every other read of the index is stale.
    pub async fn unreliable(rarity: u64) -> Self {
        let dice = Mutex::new(<rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(rarity));
        Self::start(move |operation, request| {
            let roll = rand::Rng::next_u64(&mut *dice.lock().unwrap());
            match (operation, roll % (3 * rarity)) {
                ("Query", _) if request.get("IndexName").is_some() && roll % 2 == 0 => Fate::Stale,
                ("GetItem" | "Query" | "PutItem" | "DeleteItem" | "TransactWriteItems", 0) => Fate::Throttled,
                ("PutItem" | "TransactWriteItems", 1) => Fate::Conflicted,
                ("GetItem" | "Query" | "PutItem" | "DeleteItem" | "TransactWriteItems", 2) => Fate::ReplyLost,
                _ => Fate::Passed,
            }
        })
        .await
    }

    /// What has come through since the last call.
    pub fn take_seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response<Full<Bytes>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let Some(target) = head.headers.get("x-amz-target").and_then(|target| target.to_str().ok()) else {
        return shared.forward("S3", &head, body).await.map(Full::new);
    };
    let (service, operation) = target.rsplit_once('.').unwrap();
    let service = if service.starts_with("DynamoDB") { "DYNAMODB" } else { "SQS" };
    let mut request: Value = serde_json::from_slice(&body).unwrap();
    let fate = (shared.rule)(operation, &mut request);
    let body = request.to_string();
    let forward = async || shared.forward(service, &head, body.clone().into()).await;
    let earlier = shared.earlier_replies.lock().unwrap().get(&body).cloned();
    let response = match (fate, earlier) {
        (Fate::Throttled, _) => refusal(400, "ProvisionedThroughputExceededException", json!({})),
        (Fate::Conflicted, _) if operation == "PutItem" => {
            refusal(400, "TransactionConflictException", json!({}))
        }
        (Fate::Conflicted, _) => refusal(
            400,
            "TransactionCanceledException",
            json!({"CancellationReasons": [{"Code": "TransactionConflict"}]}),
        ),
        (Fate::Swallowed, _) => Response::new("{}".into()),
        (Fate::Stale, Some(earlier)) => Response::new(earlier),
        (Fate::ReplyLost, _) => {
            forward().await;
            refusal(500, "InternalServerError", json!({}))
        }
        (Fate::Doubled, _) => {
            forward().await;
            forward().await
        }
        (Fate::Passed | Fate::Stale, _) => forward().await,
    };
    if request.get("IndexName").is_some() && response.status().is_success() {
        shared.earlier_replies.lock().unwrap().insert(body, response.body().clone());
    }
    let reply = serde_json::from_slice(response.body()).unwrap_or_default();
    shared.seen.lock().unwrap().push(Seen { operation: operation.into(), request, reply, fate });
    response.map(Full::new)
}

impl Shared {
    async fn forward(&self, service: &str, head: &Parts, body: Bytes) -> Response<Bytes> {
        let mut head = head.clone();
        head.uri = format!("{}{}", crate::endpoint(service), head.uri).parse().unwrap();
        head.headers.remove("content-length");
        let (head, body) =
            self.http.request(Request::from_parts(head, Full::new(body))).await.unwrap().into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    }
}

fn refusal(status: u16, kind: &str, mut body: Value) -> Response<Bytes> {
    body["__type"] = format!("com.amazonaws.dynamodb.v20120810#{kind}").into();
    Response::builder().status(status).body(body.to_string().into()).unwrap()
}
