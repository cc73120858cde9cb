//! Durable calls per second. Every run is asked for, approved by a second person, and awaited.

use crate::{Bench, millis_since, report, report_times, text};
use serde_json::json;
use std::cell::Cell;
use std::time::{Duration, Instant};

const IN_FLIGHT: usize = 64;
const STEPS: u64 = 10;
const WARM_UP: Duration = Duration::from_secs(5);
const WINDOW: Duration = Duration::from_secs(10);

struct Loop {
    bench: Bench,
    executions: String,
    runs: Cell<u64>,
}

impl Loop {
    async fn start() -> Self {
        let bench = Bench::start().await;
        let task = json!({"name": "chain", "main": [{"foreach": {"in": "$ _.calls", "do": {"tool": "sink", "arguments": "$ _"}}}]});
        let executions =
            format!("/tasks/{}/executions", text(&bench.admin.post("/tasks", task).await.expect(201)["id"]));
        Self { bench, executions, runs: Cell::new(0) }
    }

    /// Returns the milliseconds from the request to the result.
    async fn run(&self, steps: u64) -> f64 {
        let (bench, run, start) = (&self.bench, self.runs.replace(self.runs.get() + 1), Instant::now());
        let calls: Vec<String> = (0..steps).map(|step| format!(r#"{{"run":{run},"step":{step}}}"#)).collect();
        let request = format!(r#"{{"input":{{"calls":[{}]}}}}"#, calls.join(","));
        let mut execution = bench.admin.send("POST", &self.executions, &request).await.expect(201);
        bench.approve(&execution["metadata"]["approval_ref"]).await;
        while ["queued", "running"].contains(&text(&execution["status"])) {
            execution =
                bench.admin.get(&format!("/executions/{}?wait=20", text(&execution["id"]))).await.expect(200);
        }
        assert_eq!(
            execution["output"][steps as usize - 1]["call"],
            format!("{run}/{}", steps - 1),
            "{execution}"
        );
        assert_eq!((bench.sink.take_steps(run), bench.sink.tally.lock().unwrap().misplaced), (steps, 0));
        millis_since(start)
    }

    async fn repeat(&self, time: Duration) -> Vec<f64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < time {
            times.push(self.run(STEPS).await);
        }
        times
    }
}

pub async fn in_flight() {
    let task = Loop::start().await;
    let sample = || (task.bench.sink.tally.lock().unwrap().calls as f64, task.bench.cpu_ms(), Instant::now());
    let measure = async {
        tokio::time::sleep(WARM_UP).await;
        let before = sample();
        tokio::time::sleep(WINDOW).await;
        (before, sample())
    };
    let clients = (0..IN_FLIGHT).map(|_| task.repeat(WARM_UP + WINDOW + Duration::from_millis(200)));
    let ((before, after), _) = tokio::join!(measure, futures_util::future::join_all(clients));
    let calls = after.0 - before.0;
    report("durable calls a second, 64 runs in flight", (calls / (after.2 - before.2).as_secs_f64()).round());
    report("server CPU for each call", format!("{:.3} ms", (after.1 - before.1) / calls));
    report("server memory at its peak", format!("{:.0} MiB", task.bench.peak_memory_mib()));
    let stored = std::fs::metadata(task.bench.server.data().join("countersign.db")).unwrap().len();
    report("bytes stored for each call", (stored as f64 / sample().0).round());
}

pub async fn alone() {
    report_times("a run of ten calls, alone", Loop::start().await.repeat(Duration::from_secs(3)).await);
}

pub async fn long_loops() {
    for steps in [1_000, 100_000] {
        let task = Loop::start().await;
        let each = task.run(steps).await / steps as f64;
        report(
            &format!("one loop of {steps} calls"),
            format!("{each:.3} ms each, {:.0} MiB", task.bench.peak_memory_mib()),
        );
    }
}

pub async fn pure_loops() {
    let body = json!({"evaluate": {"double": "$ _ * 2", "of": "$ steps[0].input.count"}});
    let items = "$ range(_.count)";
    for (name, step) in [
        ("foreach", json!({"foreach": {"in": items, "do": body}})),
        ("map", json!({"over": items, "map": body})),
    ] {
        for count in [10_000, 100_000] {
            let bench = Bench::start().await;
            let task = bench
                .admin
                .post("/tasks", json!({"name": name, "main": [step, {"evaluate": {"items": "$ len(_)"}}]}))
                .await
                .expect(201);
            let (path, start) = (format!("/tasks/{}/executions?wait=20", text(&task["id"])), Instant::now());
            assert_eq!(
                bench.admin.post(&path, json!({"input": {"count": count}})).await.expect(201)["output"]["items"],
                count
            );
            let each = millis_since(start) * 1e3 / f64::from(count);
            report(
                &format!("a `{name}` that evaluates {count} items"),
                format!("{each:.1} µs each, {:.0} MiB", bench.peak_memory_mib()),
            );
        }
    }
}
