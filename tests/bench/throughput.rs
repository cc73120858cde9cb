//! Durable calls per second, with every run under a standing approval and awaited.

use crate::{Bench, millis_since, report, report_times, text};
use futures_util::future::join_all;
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::{Duration, Instant};

const IN_FLIGHT: usize = 64;
const STEPS: u64 = 10;
const WARM_UP: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(6);
const STORED_RUNS: usize = 1_000_000;

/// A task whose calls follow one another, and are checked for their order.
pub struct Chain {
    pub bench: Bench,
    pub executions: String,
    runs: Cell<u64>,
}

impl Chain {
    pub async fn start() -> Self {
        let bench = Bench::start().await;
        let call = json!({"tool": "sink", "arguments": {"run": "$ arguments.run", "step": "$ _"}});
        let executions = bench.task(json!([{"foreach": {"in": "$ range(_.steps)", "do": call}}])).await;
        Self { bench, executions, runs: Cell::new(0) }
    }

    /// Returns the milliseconds from the request to the result.
    pub async fn run(&self, steps: u64) -> f64 {
        let (bench, run, start) = (&self.bench, self.runs.replace(self.runs.get() + 1), Instant::now());
        let execution = bench.execute(&self.executions, json!({"run": run, "steps": steps})).await;
        assert_eq!(execution["output"][steps as usize - 1]["call"], format!("{run}/{}", steps - 1));
        assert_eq!((bench.sink.take_steps(run), bench.sink.tally.lock().unwrap().misplaced), (steps, 0));
        millis_since(start)
    }

    pub async fn load(&self) -> Load {
        Load::of(&self.bench, async || _ = self.run(STEPS).await).await
    }
}

pub struct Load {
    calls_a_second: f64,
    cpu_ms_each: f64,
}

impl Load {
    async fn of(bench: &Bench, run: impl AsyncFn()) -> Self {
        let sample = || (bench.sink.tally.lock().unwrap().calls as f64, bench.cpu_ms(), Instant::now());
        let is_over = Cell::new(false);
        let measure = async {
            tokio::time::sleep(WARM_UP).await;
            let before = sample();
            tokio::time::sleep(WINDOW).await;
            is_over.set(true);
            (before, sample())
        };
        let client = async |_| {
            while !is_over.get() {
                run().await;
            }
        };
        let ((before, after), _) = tokio::join!(measure, join_all((0..IN_FLIGHT).map(client)));
        let calls = after.0 - before.0;
        Self {
            calls_a_second: calls / (after.2 - before.2).as_secs_f64(),
            cpu_ms_each: (after.1 - before.1) / calls,
        }
    }

    fn report(&self, what: &str, bench: &Bench) {
        let (Self { calls_a_second, cpu_ms_each }, memory) = (self, bench.peak_memory_mib());
        report(
            what,
            format!("{calls_a_second:.0} calls a second, {cpu_ms_each:.3} ms of CPU each, {memory:.0} MiB"),
        );
    }
}

fn report_bytes(what: &str, bench: &Bench) {
    report(what, (bench.stored_bytes() / bench.sink.tally.lock().unwrap().calls as f64).round());
}

pub async fn in_flight() {
    let chain = Chain::start().await;
    chain.load().await.report("tasks of ten calls, 64 in flight", &chain.bench);
    report_bytes("bytes stored for each of their calls", &chain.bench);
}

pub async fn graphs() {
    let bench = Bench::start().await;
    let graph = json!({"name": "chain", "steps": crate::chain_of((0..STEPS).map(|_| "sink".into()))});
    let id = bench.admin.post("/v1/m/orchestration/workflows", graph).await.expect(201)["id"].take();
    bench.stand(json!({"workflow_id": id})).await;
    let path = format!("/v1/m/orchestration/workflows/{}/run?wait=20", text(&id));
    let run = async || {
        assert_eq!(bench.admin.post(&path, Value::Null).await.expect(200)["run"]["status"], "completed")
    };
    Load::of(&bench, run).await.report("graphs of ten calls, 64 in flight", &bench);
    report_bytes("bytes stored for each of their calls", &bench);
}

pub async fn alone() {
    let (chain, mut times) = (Chain::start().await, Vec::new());
    for _ in 0..500 {
        times.push(chain.run(STEPS).await);
    }
    report_times("a task of ten calls, alone", times);
}

pub async fn slow_target() {
    for (runs, width) in [(10, 100), (1_000, 1)] {
        let bench = Bench::start().await;
        let (path, start) = (
            bench.task(json!([{"over": format!("$ range({width})"), "map": {"tool": "slow"}}])).await,
            Instant::now(),
        );
        join_all((0..runs).map(|_| bench.execute(&path, json!({})))).await;
        let figure = format!("{:.0} ms, {:.0} MiB", millis_since(start), bench.peak_memory_mib());
        report(&format!("1,000 calls at once, from {runs} runs, to a target that takes a second"), figure);
    }
}

/// The same server is measured before and after it is filled, with runs that make no call.
pub async fn full_store() {
    let chain = Chain::start().await;
    chain.load().await.report("tasks of ten calls, on an empty store", &chain.bench);
    let path = chain.bench.task(json!([{"log": "filling"}])).await;
    let fill = async |_| {
        for _ in 0..STORED_RUNS / IN_FLIGHT {
            chain.bench.execute(&path, json!({})).await;
        }
    };
    join_all((0..IN_FLIGHT).map(fill)).await;
    chain.load().await.report("the same, on a store of a million runs", &chain.bench);
}
