//! Standing approvals.

use super::fixture::*;

const STANDING: &str = "/v1/m/governance/standing-approvals";

/// A task, and the standing approval that the approver gave with its first run.
async fn standing(w: &World, bounds: Value) -> (Value, Value) {
    let task = w.editor.create("/tasks", foreach_task()).await;
    let first = w.try_execute(&task, json!({"items": []})).await.expect(201);
    let request = bounds.with(json!({"approval_ref": first["metadata"]["approval_ref"]}));
    w.editor.post(STANDING, request.clone()).await.expect(403);
    let standing = w.approver.create(STANDING, request).await;
    w.ended(&first).await.has(json!({"status": "completed"}));
    (task, standing)
}

async fn is_covered(client: &Client, task: &Value, request: Value) -> bool {
    let execution = client.create(&under("/tasks", task, "executions"), request).await;
    execution["metadata"].get("awaited_approvals").is_none()
}

fn one() -> Value {
    json!({"input": {"items": [1]}})
}

#[tokio::test]
async fn it_covers_only_its_inputs_and_its_count_and_each_use_is_in_the_ledger() {
    let w = World::new().await;
    let (task, standing) =
        standing(&w, json!({"max_runs": 3, "input_schema": {"properties": {"items": {"maxItems": 1}}}}))
            .await;
    assert!(!is_covered(&w.editor, &task, json!({"input": {"items": [1, 2]}})).await);
    let covered = futures_util::future::join_all((0..6).map(|_| is_covered(&w.editor, &task, one()))).await;
    assert_eq!(covered.iter().filter(|it| **it).count(), 3);
    w.target.await_requests("deploy", 3).await;
    let uses = w.rows(&format!("approval_ref={}&op=run", standing["id"].text())).await;
    uses[0]["result"].mentions("approved by user:approver");
    assert_eq!((uses.len(), &w.approval(standing["id"].text()).await["used"]["runs"]), (3, &json!(3)));
}

#[tokio::test]
async fn promise_01_it_covers_no_other_definition_or_target_and_ends_when_revoked() {
    let w = World::new().await;
    let (task, standing) = standing(&w, json!({})).await;
    let mut edited = foreach_task();
    edited["main"][0]["foreach"]["do"]["arguments"]["force"] = true.into();
    assert!(!is_covered(&w.editor, &w.editor.create("/tasks", edited).await, one()).await);
    w.set_estate(json!({"deploy": w.action("elsewhere")})).await;
    assert!(!is_covered(&w.editor, &task, one()).await);
    w.set_estate(json!({"deploy": {"max_concurrent": 5}})).await;
    assert!(is_covered(&w.editor, &task, one()).await);
    w.cosigner.post(&under(APPROVALS, &standing, "revoke"), NO_BODY).await.expect(200);
    assert!(!is_covered(&w.editor, &task, one()).await);
}

#[tokio::test]
async fn it_expires() {
    let w = World::new().await;
    let (task, standing) = standing(&w, json!({"expires_in_seconds": 1})).await;
    eventually("it expires", async || {
        (w.approval(standing["id"].text()).await["status"] == "expired").then_some(())
    })
    .await;
    assert!(!is_covered(&w.editor, &task, one()).await);
}

#[tokio::test]
async fn it_is_no_way_round_the_second_person_or_a_policy() {
    let w = World::new().await;
    let task = w.editor.create("/tasks", foreach_task()).await;
    let asked = w.editor.create(STANDING, json!({"task_id": task["id"]})).await;
    assert!(!is_covered(&w.editor, &task, one()).await);
    w.admin.vote(asked["id"].text(), "approve").await.expect(200);
    assert!(is_covered(&w.editor, &task, one()).await && !is_covered(&w.admin, &task, one()).await);
    w.policy("orchestration.task.execute", json!({"required_approvals": 2})).await;
    assert!(!is_covered(&w.editor, &task, one()).await);
    w.editor.create(STANDING, json!({"task_id": task["id"]})).await.has(json!({"required_approvals": 2}));
}

#[tokio::test]
async fn its_budgets_bound_each_run_and_all_of_them() {
    let w = World::with(json!({"deploy": {"cost": 1}})).await;
    let dollars = |count: u64| json!({"cost_micro_usd": count * 1_000_000});
    let (task, _) = standing(&w, json!({"run_budget": dollars(2), "total_budget": dollars(3)})).await;
    assert!(!is_covered(&w.editor, &task, one().with(json!({"budget": dollars(3)}))).await);
    let previewed =
        w.viewer.post(&under("/tasks", &task, "dry-run"), json!({"input": {"items": []}})).await.expect(200);
    let execution = w
        .editor
        .create(
            &under("/tasks", &task, "executions"),
            json!({"input": {"items": []}, "plan_hash": previewed["plan_hash"]}),
        )
        .await;
    assert_eq!(
        (&previewed["budget"], &execution["metadata"]["plan_hash"]),
        (&dollars(2), &previewed["plan_hash"])
    );
    w.viewer.items(&format!("{APPROVALS}?status=pending")).await[0]["reason"]
        .mentions("the budget is above its own");
    for (why, sent) in [("raise its budget from $2", 2), ("standing approval", 3)] {
        let run = w.try_execute(&task, json!({"items": [1, 2, 3]})).await.expect(201);
        w.awaited(&run, 1).await[0]["reason"].mentions(why);
        assert_eq!(w.sent("deploy"), sent);
    }
    assert!(!is_covered(&w.editor, &task, one()).await);
}

#[tokio::test]
async fn a_graph_under_one_starts_in_one_request_and_its_gates_still_hold() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    w.approve(w.admin.create(STANDING, json!({"workflow_id": flow.id})).await["id"].text()).await;
    let started = w.admin.post(&flow.run, NO_BODY).await.expect(200);
    assert_eq!(w.sent("deploy"), 0);
    w.pass_gate(&started["run"]).await.has(json!({"status": "completed"}));
}
