//! Faults that show only over many runs: cancels that race the worker, and pages that shift.

use super::fixture::*;
use futures_util::{StreamExt, stream};
use std::collections::BTreeSet;

/// Starts run number `n` and cancels it at a moment that depends on `n`. Gives the run as it ended.
async fn race_cancel(w: &World, flow: &Flow, n: u64) -> Value {
    let (path, request) = (format!("{}?wait=0", flow.run), json!({"input": {"n": n}}));
    let approval = w.admin.post(&path, request.clone()).await.expect(202)["approval_ref"].take();
    w.approve(approval.text()).await;
    let run =
        w.admin.post(&path, request.with(json!({"approval_ref": approval}))).await.expect(200)["run"].take();
    match n % 20 {
        0 => {}
        19 => drop(w.ended(&run).await),
        moment => linger(moment * moment / 4).await,
    }
    let reply = w.cancel(&run).await;
    let status = if reply.status == 200 {
        "cancelled"
    } else {
        reply.expect(409)["error"]["message"].mentions("completed");
        "completed"
    };
    w.latest(&run).await.has(json!({"status": status})).clone()
}

#[tokio::test]
async fn f08_the_reply_to_a_cancel_agrees_with_how_the_run_ends() {
    let numbered = json!({"input_schema": {"type": "object"}});
    let w = World::with(json!({"build": numbered, "deploy": numbered})).await;
    let flow = w.save(&[fire("build", &[]), fire("deploy", &["build"])]).await;
    let runs: Vec<Value> =
        stream::iter(0..200).map(|n| race_cancel(&w, &flow, n)).buffered(4).collect().await;

    let is_settled = |run: &Value| run["steps"].list().iter().all(|step| step["status"] != "executing");
    for run in &runs {
        w.until(run, "its calls are settled", is_settled).await.has(json!({"status": run["status"]}));
    }
    let calls = [w.target.received("build"), w.target.received("deploy")].concat();
    let numbers: Vec<Value> = calls.iter().map(|call| call.json()["n"].take()).collect();
    for (n, run) in runs.iter().enumerate() {
        let entries = w.viewer.items(&under(RUNS, run, "entries")).await;
        let end = entries.iter().position(|entry| entry["kind"] == "ended").unwrap();
        assert!(entries[end..].iter().all(|entry| entry["kind"] != "intent"), "{entries:?}");
        let recorded = w.rows_of(run, "").await.iter().filter(|row| row["dispatch_ref"].is_string()).count();
        assert_eq!(recorded, numbers.iter().filter(|number| **number == n).count(), "{run}");
        assert!(run["status"] == "cancelled" || recorded == 2, "{run}");
    }
}

/// The ids of a whole list, read by cursor. `meanwhile` runs between some of the pages.
async fn walk(w: &World, list: &str, size: usize, meanwhile: impl AsyncFn() -> Value) -> Vec<String> {
    let (mut ids, mut cursor) = (Vec::new(), String::new());
    for turn in 0.. {
        let page = w.viewer.read(&format!("{list}limit={size}{cursor}")).await;
        assert!(page["items"].list().len() <= size);
        ids.extend(page["items"].list().iter().map(|item| item["id"].text().to_owned()));
        if page["has_more"] == false {
            break;
        }
        cursor = format!("&cursor={}", page["cursor"].text());
        if turn % 100 == 0 {
            meanwhile().await;
        }
    }
    ids
}

#[tokio::test]
async fn f15_pages_neither_repeat_nor_skip() {
    let w = World::crowded().await;
    let task = w.editor.create("/tasks", foreach_task()).await;
    // Each item writes four entries.
    let oldest = w.try_execute(&task, json!({"items": vec![0; 625]})).await.expect(201);
    w.release(&oldest).await.has(json!({"status": "succeeded"}));
    let queue = async || w.try_execute(&task, json!({"items": []})).await.expect(201);
    let queued: Vec<Value> = stream::iter(1..1_050).map(|_| queue()).buffered(16).collect().await;

    let runs = queued.iter().chain([&oldest]).map(|run| run["id"].text().into()).collect();
    let approvals = queued.iter().map(|run| run["metadata"]["approval_ref"].text().into()).collect();
    let history = under(RUNS, &oldest, "entries?");
    let entries: BTreeSet<String> = walk(&w, &history, 1_000, queue).await.into_iter().collect();
    assert!(entries.len() >= 2_500);
    let lists =
        [(format!("{RUNS}?"), runs), (format!("{APPROVALS}?status=pending&"), approvals), (history, entries)];
    for (list, expected) in lists {
        let mut order = None;
        for size in [1, 7, 100] {
            let mut ids = walk(&w, &list, size, queue).await;
            ids.retain(|id| expected.contains(id));
            assert_eq!(ids.len(), expected.len(), "{list} by {size}");
            assert!(ids.iter().cloned().collect::<BTreeSet<_>>() == expected, "{list} by {size}");
            assert!(*order.get_or_insert_with(|| ids.clone()) == ids, "{list} by {size} is in another order");
        }
    }
    let found = walk(&w, &format!("{RUNS}?order=newest&status=completed&"), 7, queue).await;
    assert_eq!(found, [oldest["id"].text()]);
    assert_eq!(w.viewer.read(&format!("{RUNS}?limit=5000")).await["items"].list().len(), 1_000);
}
