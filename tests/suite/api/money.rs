//! Budgets that pause a task, and the approvals that raise them.

use super::fixture::*;

/// Each prompt reserves a cent, which is what the stub's answer costs.
fn prompts(count: u64) -> Value {
    json!({"name": "t", "main": [{"over": format!("$ range({count})"), "map": {"prompt": "Item {_}", "settings": {"max_tokens": 10}}}]})
}

fn cents(count: u64) -> Value {
    json!({"cost_micro_usd": count * 10_000})
}

fn spend(run: &Value) -> [u64; 3] {
    ["spent", "reserved", "limit"]
        .map(|part| run["spend"][part]["cost_micro_usd"].as_u64().unwrap_or(0) / 10_000)
}

#[tokio::test]
async fn f16_parallel_calls_do_not_overspend() {
    let mut w = World::new().await;
    w.target.respond(CHAT, |_| says("Done.").held());
    let run = w.begin_with(prompts(50), json!({"budget": cents(10)})).await;
    w.target.await_requests(CHAT, 10).await;
    linger(300).await;
    assert_eq!((w.sent(CHAT), spend(&w.latest(&run).await)), (10, [0, 10, 10]));
    w.target.release();
    let raise = w.awaited(&run, 1).await.remove(0);
    w.server.restart();
    linger(300).await;
    let paused = w.latest(&run).await;
    assert_eq!((w.sent(CHAT), spend(&paused), &paused["paused_reason"]), (10, [10, 0, 10], &json!("budget")));
    raise["reason"].mentions("from $0.1 in cost to $0.5 in cost");
    w.approve(raise["id"].text()).await;
    assert_eq!((spend(&w.ended(&run).await), w.sent(CHAT)), ([50, 0, 50], 50));
}

#[tokio::test]
async fn what_a_call_does_not_use_is_free_for_the_next() {
    let w = World::new().await;
    w.target.respond(CHAT, |_| says("Done."));
    let mut task = prompts(8);
    task["main"][0]["map"]["settings"]["max_tokens"] = 30.into();
    assert_eq!(spend(&w.ended(&w.begin_with(task, json!({"budget": cents(10)})).await).await), [8, 0, 10]);
}

#[tokio::test]
async fn a_raise_can_be_named_and_one_that_is_rejected_loses_no_work() {
    let w = World::new().await;
    w.target.respond(CHAT, |_| says("Done."));
    let run = w.begin_with(prompts(6), json!({"budget": cents(2)})).await;
    let proposed = w.awaited(&run, 1).await.remove(0);
    w.editor.post(&under(RUNS, &run, "budget"), cents(1)).await.expect(400);
    let named = w.editor.post(&under(RUNS, &run, "budget"), cents(3)).await.expect(202)["awaited_approvals"]
        [0]
    .take();
    w.approver.vote(proposed["id"].text(), "approve").await.expect(409);
    w.approve(named.text()).await;
    w.until(&run, "the raise is spent", |run| spend(run) == [3, 0, 3]).await;
    w.approver.vote(w.awaited(&run, 1).await[0]["id"].text(), "reject").await.expect(200);
    w.ended(&run).await["detail"].mentions("the raise was rejected");
    assert_eq!(w.viewer.read(&under(RUNS, &run, "items")).await["items"].list().len(), 3);
    let (_, again) = w.redrive(&run, json!({})).await;
    assert_eq!((again["output"].list().len(), spend(&again), w.sent(CHAT)), (6, [3, 0, 3], 6));
}

#[tokio::test]
async fn small_amounts_in_many_runs_do_not_escape_a_total() {
    let w = World::with(json!({"deploy": {"amount": "$ _.sum"}})).await;
    let total =
        json!({"dimension": "agent", "key": "deploy", "measure": "amount", "limit_micro_usd": 200_000_000});
    let budget = w.budget(total.clone()).await;
    let paying = |sum: Value| json!([{"tool": "deploy", "arguments": {"sum": sum}}]);
    for sum in [json!(-500), json!("49"), json!(null)] {
        w.complete(paying(sum)).await["detail"].mentions("not a number from 0");
    }
    futures_util::future::join_all((0..7).map(|_| w.begin(paying(json!(49))))).await;
    let pending = format!("{APPROVALS}?status=pending");
    let raises = eventually("three runs pause", async || {
        Some(w.viewer.items(&pending).await).filter(|all| all.len() == 3)
    })
    .await;
    assert_eq!(w.sent("deploy"), 4);

    w.approve(raises[0]["id"].text()).await;
    w.ended(&json!({"id": raises[0]["run_ref"]})).await;
    w.viewer
        .read(&under(BUDGETS, &budget, "status"))
        .await
        .has(json!({"spend_micro_usd": 245_000_000, "unsettled_micro_usd": 0}));
    assert_eq!(w.sent("deploy"), 5);

    let raised = total.with(json!({"name": "more", "period": "total", "limit_micro_usd": 400_000_000}));
    w.owner.put(&member(BUDGETS, &budget), raised).await.expect(200);
    for raise in &raises[1..] {
        w.ended(&json!({"id": raise["run_ref"]})).await.has(json!({"status": "completed"}));
    }
    assert_eq!((w.sent("deploy"), w.viewer.items(&pending).await.len()), (7, 0));
}

#[tokio::test]
async fn a_models_budget_is_shared_by_its_runs() {
    let w = World::new().await;
    w.target.respond(CHAT, |_| says("Done."));
    w.budget(json!({"dimension": "model", "key": MODEL, "limit_micro_usd": 50_000})).await;
    w.ended(&w.begin_with(prompts(3), json!({})).await).await;
    let second = w.begin_with(prompts(3), json!({})).await;
    w.awaited(&second, 1).await[0]["reason"].mentions("spent $0.05, reserved $0, limit $0.05");
    assert_eq!(w.sent(CHAT), 5);
}
