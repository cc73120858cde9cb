//! A worker that has never seen a run reads a bounded tail of it.

use super::rig::Rig;
use serde_json::json;

#[tokio::test]
async fn promise_07_a_late_step_reads_no_more_than_an_early_one() {
    let rig = Rig::new().await;
    let item = json!([{"sleep": {"seconds": 5}}, {"evaluate": {"n": "$ _", "of": "$ len(arguments.large)"}}]);
    let main = json!([{"set": {"kept": "$ _.large"}}, {"foreach": {"in": "$ range(300)", "do": {"workflow": "item"}}}, {"evaluate": {"all": "$ _", "kept": "$ len(state.kept)"}}]);
    let task = rig.post("/tasks", json!({"name": "long", "main": main, "item": item})).await.expect(201);
    let path = format!("/tasks/{}/executions", task["id"].as_str().unwrap());
    let run = rig.post(&path, json!({"input": {"large": "x".repeat(50_000)}})).await.expect(201)["id"].take();

    let mut reads = Vec::new();
    loop {
        let stranger = rig.rival();
        let due = stranger.work(run.as_str().unwrap()).await;
        reads.push(stranger.store.commits_read());
        rig.clock.advance(countersign_core::Millis::seconds(5));
        if due.is_none() {
            break;
        }
    }
    // The last turn gathers the loop's results, once.
    reads.pop();
    assert!(reads.len() == 300 && reads.iter().all(|count| *count < 50), "{reads:?}");
    let all: Vec<_> = (0..300).map(|n| json!({"n": n, "of": 50_000})).collect();
    assert_eq!(
        rig.get(&format!("/executions/{}", run.as_str().unwrap())).await["output"],
        json!({"all": all, "kept": 50_000})
    );
}
