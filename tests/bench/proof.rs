//! What checkpoints cost the engine, and how fast a bundle is exported and verified.

use crate::support::countersign;
use crate::throughput::Chain;
use crate::{millis_since, report};
use futures_util::future::join_all;
use serde_json::Value;
use std::time::{Duration, Instant};

const CLIENTS: usize = 64;
/// Few enough to end before the server's next round of its own.
const RUNS_BETWEEN_CHECKPOINTS: usize = 64 * 50;
const ROUNDS: usize = 10;

/// The command's result, its seconds, and its peak memory in MiB.
async fn timed(chain: &Chain, line: &str) -> (Value, f64, f64) {
    let (dir, start, mut peak) = (chain.bench.server.data(), Instant::now(), 0.0);
    let mut command = countersign();
    command
        .args(line.split(' '))
        .args(["--json", "--data", "."])
        .current_dir(dir)
        .stdout(std::process::Stdio::piped());
    let mut child = command.spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        peak = crate::peak_memory_mib(child.id()).unwrap_or(peak);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let (seconds, output) = (start.elapsed().as_secs_f64(), child.wait_with_output().unwrap());
    assert!(output.status.success(), "{output:?}");
    (serde_json::from_slice(&output.stdout).unwrap(), seconds, peak)
}

pub async fn proofs() {
    let (chain, mut running, mut logging) = (Chain::start().await, 0.0, 0.0);
    let client = async |_| {
        for _ in 0..RUNS_BETWEEN_CHECKPOINTS / CLIENTS {
            chain.run(10).await;
        }
    };
    for _ in 0..ROUNDS {
        let start = Instant::now();
        join_all((0..CLIENTS).map(client)).await;
        running += millis_since(start);
        let start = Instant::now();
        chain.bench.admin.post("/v1/m/ledger/checkpoints", Value::Null).await.expect(200);
        logging += millis_since(start);
    }
    report(
        "checkpoints, as a share of the time of the runs that they cover",
        format!("{:.2}%", 100.0 * logging / running),
    );
    std::fs::write(chain.bench.server.data().join("key"), crate::text(&timed(&chain, "key").await.0["key"]))
        .unwrap();
    for (what, options) in [("with payloads", ""), ("without payloads", " --no-payloads")] {
        let (exported, seconds, memory) = timed(&chain, &format!("export --out bundle{options}")).await;
        let megabytes = exported["bytes"].as_f64().unwrap() / 1e6;
        report(
            &format!("`export` of {} runs, {what}", RUNS_BETWEEN_CHECKPOINTS * ROUNDS),
            format!("{seconds:.1} s, {megabytes:.0} MB, {memory:.0} MiB"),
        );
        verify(&chain, what, "").await;
        verify(&chain, &format!("{what}, with both reports"), " --html report.html --csv report.csv").await;
    }
    let run =
        chain.bench.execute(&chain.executions, serde_json::json!({"run": u32::MAX, "steps": 20_000})).await;
    timed(&chain, &format!("export {} --out bundle", crate::text(&run["id"]))).await;
    verify(&chain, "of one run of 20,000 calls", "").await;
}

async fn verify(chain: &Chain, what: &str, options: &str) {
    let (verified, seconds, memory) = timed(chain, &format!("verify bundle --key key{options}")).await;
    let entries = verified["counts"]["entries"].as_f64().unwrap();
    report(
        &format!("`verify`, {what}"),
        format!("{entries} entries, {:.0} a second, {memory:.0} MiB", entries / seconds),
    );
}
