//! A target on loopback that records every request, and answers as a test tells it to.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub text: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// Whether it is kept back until `Target::release`.
    pub is_held: bool,
    pub delay: Duration,
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string(), is_held: false, delay: Duration::ZERO }
    }

    pub fn after(self, millis: u64) -> Self {
        Self { delay: Duration::from_millis(millis), ..self }
    }

    pub fn held(self) -> Self {
        Self { is_held: true, ..self }
    }
}

type Rule = Arc<dyn Fn(&Received) -> Answer + Send + Sync>;

#[derive(Default)]
struct Shared {
    rules: Mutex<HashMap<String, Rule>>,
    /// Requests not yet answered: now, and at the most.
    open: Mutex<(usize, usize)>,
    received: Mutex<Vec<Received>>,
    scripts: Mutex<HashMap<String, VecDeque<Answer>>>,
    released: watch::Sender<bool>,
}

/// Unless scripted, a path answers 200 with `{"id": "<path>-<n>"}`, where n counts its requests from 1.
pub struct Target {
    base: String,
    shared: Arc<Shared>,
}

impl Target {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (base, shared) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Shared>::default());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(shared.clone()))
                .into_future(),
        );
        Self { base, shared }
    }

    /// Paths are written without their leading slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.base)
    }

    /// Queues the answers to a path's next requests.
    pub fn script(&self, path: &str, answers: impl IntoIterator<Item = Answer>) {
        self.shared.scripts.lock().unwrap().entry(path.into()).or_default().extend(answers);
    }

    /// Answers a path's requests once its script has run out.
    pub fn respond(&self, path: &str, rule: impl Fn(&Received) -> Answer + Send + Sync + 'static) {
        self.shared.rules.lock().unwrap().insert(path.into(), Arc::new(rule));
    }

    pub fn most_at_once(&self) -> usize {
        self.shared.open.lock().unwrap().1
    }

    /// Lets every held answer go, now and from now on.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }

    pub fn received(&self, path: &str) -> Vec<Received> {
        self.shared.received.lock().unwrap().iter().filter(|request| request.path == path).cloned().collect()
    }

    /// Waits until a path has had at least this many requests.
    pub async fn await_requests(&self, path: &str, count: usize) -> Vec<Received> {
        let what = format!("{path} has {count} request(s)");
        super::eventually(&what, async || Some(self.received(path)).filter(|got| got.len() >= count)).await
    }
}

/// Counts a request until it is answered, or its client has gone.
struct Open<'a>(&'a Shared);

impl<'a> Open<'a> {
    fn new(shared: &'a Shared) -> Self {
        let mut open = shared.open.lock().unwrap();
        *open = (open.0 + 1, open.1.max(open.0 + 1));
        Self(shared)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.open.lock().unwrap().0 -= 1;
    }
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response<String> {
    let (head, body) = request.into_parts();
    let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let path = head.uri.path()[1..].to_owned();
    let scripted = shared.scripts.lock().unwrap().get_mut(&path).and_then(VecDeque::pop_front);
    let request = Received {
        method: head.method.to_string(),
        path: path.clone(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: head.headers,
        text,
    };
    let scripted = scripted.or_else(|| shared.rules.lock().unwrap().get(&path).map(|rule| rule(&request)));
    let _open = Open::new(&shared);
    let count = {
        let mut received = shared.received.lock().unwrap();
        received.push(request);
        received.iter().filter(|request| request.path == path).count()
    };
    let answer = scripted.unwrap_or_else(|| Answer::new(200, json!({"id": format!("{path}-{count}")})));
    if answer.is_held {
        shared.released.subscribe().wait_for(|released| *released).await.unwrap();
    }
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    let response = answer
        .headers
        .iter()
        .fold(Response::builder(), |response, (name, value)| response.header(*name, value));
    response.status(answer.status).body(answer.body).unwrap()
}
