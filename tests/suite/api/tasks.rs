//! Tasks and their executions, which are queued until someone approves them.

use super::fixture::*;

async fn queue_three(w: &World) -> Value {
    w.queue(foreach_task(), json!({"items": ["a", "b", "c"]})).await
}

#[tokio::test]
async fn a_task_is_validated_and_served_under_both_prefixes() {
    let w = World::new().await;
    for flaw in [json!({"main": []}), json!({"main": [{"tol": "deploy"}]}), json!({"name": ""})] {
        w.editor.post("/tasks", foreach_task().with(flaw)).await.expect(422);
    }
    let task = w.editor.create("/api/tasks", foreach_task()).await;
    task["main"][0]["foreach"]["do"].has(json!({"kind_": "tool_call", "tool": "deploy"}));
    for collection in ["/tasks", "/api/tasks"] {
        assert_eq!(w.viewer.read(&member(collection, &task)).await, task);
        assert_eq!(w.viewer.read(collection).await["items"], json!([task]));
    }
}

#[tokio::test]
async fn an_execution_is_queued_until_approved_and_then_calls_for_each_item() {
    let mut w = World::new().await;
    let queued = queue_three(&w).await;
    w.server.restart();
    linger(300).await;
    w.viewer.read(&member("/executions", &queued)).await.has(json!({"status": "queued"}));
    assert_eq!(w.sent("deploy"), 0);

    let output = json!([{"id": "deploy-1"}, {"id": "deploy-2"}, {"id": "deploy-3"}]);
    w.release(&queued).await.has(json!({"status": "succeeded", "output": output, "input": queued["input"]}));
    let bodies: Vec<Value> = w.target.received("deploy").iter().map(|call| call.json()).collect();
    assert_eq!(column(&bodies, "item"), json!(["a", "b", "c"]));
}

#[tokio::test]
async fn a_step_gets_the_output_of_the_one_before() {
    let w = World::new().await;
    let main =
        json!([{"tool": "build"}, {"tool": "deploy", "arguments": {"artifact": "$ _.id", "to": "staging"}}]);
    let queued = w.queue(json!({"name": "ship", "main": main}), json!({})).await;
    w.release(&queued).await.has(json!({"output": {"id": "deploy-1"}}));
    assert_eq!(w.target.received("deploy")[0].json(), json!({"artifact": "build-1", "to": "staging"}));
}

#[tokio::test]
async fn a_loop_over_nothing_succeeds_without_a_call() {
    let w = World::new().await;
    let queued = w.queue(foreach_task(), json!({"items": []})).await;
    w.release(&queued).await.has(json!({"status": "succeeded", "output": []}));
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn a_failed_item_ends_the_loop_with_one_error() {
    let w = World::new().await;
    w.target.script("deploy", [answer(200), answer(400)]);
    let failed = w.release(&queue_three(&w).await).await;
    failed.has(json!({"status": "failed"}))["error"].mentions("400");
    let entries = w.viewer.items(&under(RUNS, &failed, "entries")).await;
    assert_eq!(entries.iter().filter(|entry| entry["type"] == "error").count(), 1);
    assert_eq!(w.sent("deploy"), 2);
}

#[tokio::test]
async fn an_execution_that_is_rejected_cancelled_or_left_to_expire_calls_nothing() {
    let w = World::new().await;
    let (rejected, cancelled) = (queue_three(&w).await, queue_three(&w).await);
    w.approver.vote(rejected["metadata"]["approval_ref"].text(), "reject").await.expect(200);
    w.editor.post(&under(RUNS, &cancelled, "cancel"), NO_BODY).await.expect(200);
    w.policy("", json!({"expires_in_seconds": 1})).await;
    for (execution, status) in
        [(rejected, "failed"), (cancelled, "cancelled"), (queue_three(&w).await, "failed")]
    {
        w.ended(&execution).await;
        w.viewer.read(&member("/executions", &execution)).await.has(json!({"status": status}));
        w.cosigner.vote(execution["metadata"]["approval_ref"].text(), "approve").await.expect(409);
    }
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn a_target_changed_while_queued_is_not_called() {
    let w = World::new().await;
    let queued = queue_three(&w).await;
    w.set_estate(json!({"deploy": w.action("elsewhere")})).await;
    w.release(&queued).await.has(json!({"status": "failed"}));
    assert_eq!((w.sent("deploy"), w.sent("elsewhere")), (0, 0));
}

#[tokio::test]
async fn an_execution_is_refused_for_bad_input_an_unbound_tool_or_a_stop() {
    let w = World::new().await;
    let schema = json!({"input_schema": {"type": "object", "required": ["items"]}});
    let strict = w.editor.create("/tasks", foreach_task().with(schema)).await;
    w.try_execute(&strict, json!({})).await.expect(400)["error"]["message"].mentions("items");

    let unbound =
        w.editor.create("/tasks", json!({"name": "loose", "main": [{"tool": "unregistered"}]})).await;
    let refusal = w.try_execute(&unbound, json!({})).await;
    assert!((400..500).contains(&refusal.status), "{refusal:?}");
    refusal.body["error"]["message"].mentions("unregistered");

    w.stop_estate().await;
    w.try_execute(&strict, json!({"items": [1]})).await.expect(423);
    assert!(w.viewer.items(RUNS).await.is_empty());
    assert_eq!(w.rows("op_status=blocked").await.len(), 3);
}
