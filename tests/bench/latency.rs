//! How soon the server is ready, how soon it reacts, and what it costs to do nothing.

use crate::support::{Server, countersign};
use crate::{Bench, millis_since, report, report_times, text};
use countersign_core::Timestamp;
use serde_json::{Value, json};
use std::time::{Duration, Instant, UNIX_EPOCH};

const SAMPLES: usize = 20;
const PARKED_RUNS: usize = 1_000;
const IDLE: Duration = Duration::from_secs(10);

pub async fn start_up() {
    let (mut new, mut existing) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let start = Instant::now();
        let mut server = Server::start();
        new.push(millis_since(start));
        let owner = server.owner("default");
        server.kill();
        let start = Instant::now();
        server.restart();
        owner.get("/v1/m/identity").await.expect(200);
        existing.push(millis_since(start));
    }
    report_times("`serve` listening, new store", new);
    report_times("`serve` has answered a signed-in request, after a kill", existing);
}

impl Bench {
    /// A workflow in which one step of this kind holds back a call. Returns the path that starts it.
    async fn holding(&self, kind: &str, config: Value) -> String {
        let call = json!({"ref": "call", "kind": "schedule-fire", "config": {"schedule_id": "sink"}, "depends_on": ["hold"]});
        let workflow =
            json!({"name": kind, "steps": [{"ref": "hold", "kind": kind, "config": config}, call]});
        let created = self.admin.post("/v1/m/orchestration/workflows", workflow).await.expect(201);
        format!("/v1/m/orchestration/workflows/{}/run", text(&created["id"]))
    }

    /// Starts a run, and returns its first step.
    async fn park(&self, path: &str) -> Value {
        let approval = self.admin.post(path, Value::Null).await.expect(202)["approval_ref"].take();
        self.approve(&approval).await;
        self.admin.post(path, json!({"approval_ref": approval})).await.expect(200)["run"]["steps"][0].take()
    }

    /// Milliseconds from a time that the server gave to the next call's arrival.
    async fn call_comes_after(&self, time: &Value) -> f64 {
        self.sink.called.notified().await;
        let arrival =
            self.sink.tally.lock().unwrap().last_call_at.unwrap().duration_since(UNIX_EPOCH).unwrap();
        arrival.as_secs_f64() * 1e3 - serde_json::from_value::<Timestamp>(time.clone()).unwrap().0 as f64
    }
}

pub async fn wake_ups() {
    let bench = Bench::start().await;
    let (wait, gate) =
        (bench.holding("wait", json!({"seconds": 3})).await, bench.holding("approval-gate", json!({})).await);
    let (mut timers, mut votes, mut outside_votes) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        timers.push(bench.call_comes_after(&bench.park(&wait).await["not_before"]).await);

        let approval = bench.approve(&bench.park(&gate).await["approval_ref"]).await;
        votes.push(bench.call_comes_after(&approval["decided_at"]).await);

        let mut approve = tokio::process::Command::from(countersign());
        approve
            .args(["approve", text(&bench.park(&gate).await["approval_ref"]), "--json", "--data"])
            .arg(bench.server.data());
        let approval: Value = serde_json::from_slice(&approve.output().await.unwrap().stdout).unwrap();
        outside_votes.push(bench.call_comes_after(&approval["decided_at"]).await);
    }
    report_times("from a wait's end to the next call", timers);
    report_times("from a vote to the next call", votes);
    report_times("the same, voting from a second process", outside_votes);
}

pub async fn idle() {
    let bench = Bench::start().await;
    let gate = bench.holding("approval-gate", json!({})).await;
    for _ in 0..PARKED_RUNS {
        bench.park(&gate).await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    let before = bench.cpu_ms();
    tokio::time::sleep(IDLE).await;
    report("CPU in 10 idle seconds, 1,000 runs parked", format!("{:.2} ms", bench.cpu_ms() - before));
}
