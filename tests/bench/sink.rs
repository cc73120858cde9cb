//! A target that answers at once, and counts what it gets.

use axum::{Router, extract::State, routing::post, serve::ListenerExt};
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
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let sink = Self { url, tally: Arc::default(), called: Arc::default() };
        let router = Router::new().route("/", post(answer)).with_state(sink.clone());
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
