//! The targets: one that answers at once and counts what it gets, a slow one, one of any size, and a model.

use axum::{Router, extract::State, routing::post, serve::ListenerExt};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Tally {
    pub calls: u64,
    /// Calls that were not the next one of their run: repeated, out of order, or after a lost one.
    pub misplaced: u64,
    pub last_call_at: Option<SystemTime>,
    next_step: HashMap<u64, u64>,
}

#[derive(Clone)]
pub struct Sink {
    pub url: String,
    pub tally: Arc<Mutex<Tally>>,
    pub called: Arc<Notify>,
}

#[derive(serde::Deserialize)]
struct Call {
    run: u64,
    step: u64,
}

impl Sink {
    pub async fn start() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4_096).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let sink = Self { url, tally: Arc::default(), called: Arc::default() };
        let router = Router::new()
            .route("/", post(answer))
            .route("/sized", post(sized))
            .route("/slow", post(slow))
            .route("/v1/chat/completions", post(chat))
            .with_state(sink.clone());
        tokio::spawn(
            axum::serve(listener.tap_io(|socket| socket.set_nodelay(true).unwrap()), router).into_future(),
        );
        sink
    }

    /// The calls that a run made in order.
    pub fn take_steps(&self, run: u64) -> u64 {
        self.tally.lock().unwrap().next_step.remove(&run).unwrap_or(0)
    }
}

async fn answer(State(sink): State<Sink>, body: String) -> String {
    let mut tally = sink.tally.lock().unwrap();
    (tally.calls, tally.last_call_at) = (tally.calls + 1, Some(SystemTime::now()));
    sink.called.notify_one();
    let Ok(Call { run, step }) = serde_json::from_str(&body) else { return "{}".into() };
    let expected = std::mem::replace(tally.next_step.entry(run).or_default(), step + 1);
    tally.misplaced += u64::from(expected != step);
    format!(r#"{{"call":"{run}/{step}","data":"{}"}}"#, "x".repeat(160))
}

async fn slow() -> &'static str {
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    "{}"
}

/// Rows of about 100 bytes, as an API would list them.
async fn sized(body: String) -> String {
    let rows = serde_json::from_str::<Value>(&body).unwrap()["bytes"].as_u64().unwrap() / 100;
    let row = |n| {
        format!(
            r#"{{"id":{n},"price":12.5,"tags":["new","blue"],"note":"a line of ordinary text, as rows have it"}}"#
        )
    };
    format!(r#"{{"rows":[{}]}}"#, (0..rows).map(row).collect::<Vec<_>>().join(","))
}

/// Calls `sized` in each turn but the 25th.
async fn chat(body: String) -> String {
    let message = match body.matches(r#""role":"tool""#).count() {
        24 => json!({"content": "Done."}),
        turn => {
            json!({"tool_calls": [{"id": format!("c{turn}"), "function": {"name": "sized", "arguments": r#"{"bytes":4000}"#}}]})
        }
    };
    json!({"choices": [{"message": message}], "usage": {"prompt_tokens": body.len() / 4, "completion_tokens": 20}}).to_string()
}
