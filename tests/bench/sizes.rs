//! How the cost of a step follows the size of its values and the length of its run.

use crate::throughput::Chain;
use crate::{Bench, millis_since, report, text};
use serde_json::json;
use std::time::Instant;

pub async fn results() {
    for (bytes, calls) in [(200, 500), (100_000, 200), (10_000_000, 5)] {
        let bench = Bench::start().await;
        let pair = [
            json!({"tool": "sized", "arguments": {"bytes": bytes}}),
            json!({"evaluate": {"first": "$ _.rows[0].id"}}),
        ];
        let path = bench.task(pair.iter().cycle().take(2 * calls).cloned().collect()).await;
        let (calls, start) = (calls as f64, Instant::now());
        assert_eq!(bench.execute(&path, json!({})).await["output"], json!({"first": 0}));
        let (each, stored) = (millis_since(start) / calls, bench.stored_bytes() / calls);
        report(
            &format!("a call whose result of {bytes} bytes the next step reads"),
            format!("{each:.2} ms, {stored:.0} bytes stored, {:.0} MiB", bench.peak_memory_mib()),
        );
    }
}

pub async fn long_loops() {
    for steps in [100, 100_000] {
        let chain = Chain::start().await;
        let each = chain.run(steps).await / steps as f64;
        report(
            &format!("one loop of {steps} calls"),
            format!("{each:.3} ms each, {:.0} MiB", chain.bench.peak_memory_mib()),
        );
    }
}

pub async fn tool_loop() {
    let bench = Bench::start().await;
    let (path, start) = (
        bench
            .task(json!([{"prompt": "Go on.", "tools": ["sized"], "auto_run_tools": true, "unwrap": true}]))
            .await,
        Instant::now(),
    );
    assert_eq!(bench.execute(&path, json!({})).await["output"], "Done.");
    let figure = format!("{:.1} ms, {:.0} KB stored", millis_since(start), bench.stored_bytes() / 1e3);
    report("a tool loop of 25 turns, each adding 4 KB", figure);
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
