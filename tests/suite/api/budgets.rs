//! Budgets, which guard a workflow's fires as they guard direct ones (promise 27).

use super::fixture::*;

#[tokio::test]
async fn promise_27_a_workflow_passes_the_guards_of_a_direct_fire() {
    let w = World::new().await;
    let steps = [fire("deploy", &[]), emit("after", &["deploy"])];
    w.both_phases(FIRE).await.expect(200);
    w.finish(&steps).await.has(json!({"status": "completed"}));
    let calls = w.target.received("deploy");
    assert_eq!(calls[0].text, calls[1].text);

    w.budget(json!({})).await;
    w.report_cost(1_000_000).await;
    w.both_phases(FIRE).await.expect(402);
    let run = w.finish(&steps).await;
    run.has(json!({"status": "failed"})).has_steps(json!({"deploy": "budget_blocked", "after": "skipped"}));
    assert_eq!(ops(&w.rows_of(&run, "&step_ref=deploy").await), ["run_step budget_blocked"]);

    w.stop_estate().await;
    for path in [FIRE, &w.save(&steps).await.run] {
        w.admin.post(path, NO_BODY).await.expect(423).has(json!({"op_status": "blocked"}));
    }
    assert_eq!(w.sent("deploy"), 2);
}

#[tokio::test]
async fn a_spent_budget_blocks_throttles_or_only_alerts() {
    let w = World::new().await;
    w.report_cost(600_000).await;
    for (fields, status) in [
        (json!({}), 200),
        (json!({"reserved_micro_usd": 400_000}), 402),
        (json!({"limit_micro_usd": 600_000, "action": "throttle"}), 429),
        (json!({"limit_micro_usd": 1, "action": "alert"}), 200),
        (json!({"limit_micro_usd": 1, "enabled": false}), 200),
    ] {
        let (budget, before) = (w.budget(fields).await, w.sent("deploy"));
        w.both_phases(FIRE).await.expect(status);
        assert_eq!(w.sent("deploy") - before, usize::from(status == 200), "{budget}");
        w.owner.delete(&member(BUDGETS, &budget)).await.expect(204);
    }
}

#[tokio::test]
async fn a_budget_shows_how_it_stands_and_can_be_raised() {
    let w = World::new().await;
    let budget = w.budget(json!({})).await;
    let status = async || w.viewer.read(&under(BUDGETS, &budget, "status")).await;
    w.report_cost(250_000).await;
    status().await.has(json!({
        "spend_micro_usd": 250_000,
        "remaining_micro_usd": 750_000,
        "consumed_pct": 25,
        "over": false,
    }));
    w.report_cost(750_000).await;
    status().await.has(json!({"remaining_micro_usd": 0, "over": true}));
    let approval = w.grant(FIRE).await;
    w.spend(FIRE, &approval).await.expect(402);

    let raised = json!({"name": "raised", "limit_micro_usd": 2_000_000, "period": "total"});
    w.owner.put(&member(BUDGETS, &budget), raised.clone()).await.expect(200).has(raised);
    w.spend(FIRE, &approval).await.expect(200);
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn a_cost_counts_only_in_its_own_period() {
    let w = World::new().await;
    let old = json!({
        "provider_ref": "p",
        "model_ref": "m",
        "cost_micro_usd": 7,
        "occurred_at": "2020-01-01T00:00:00Z",
    });
    w.editor.post(COST, old).await.expect(202);
    for (period, spend) in [("daily", 0), ("weekly", 0), ("monthly", 0), ("total", 7)] {
        let budget = w.budget(json!({"period": period})).await;
        w.viewer.read(&under(BUDGETS, &budget, "status")).await.has(json!({"spend_micro_usd": spend}));
    }
}

#[tokio::test]
async fn a_budget_of_one_action_is_not_overspent_by_parallel_steps() {
    let w = World::with(json!({"deploy": {"cost": 0.4}, "build": {"cost": 5}})).await;
    w.owner
        .post(BUDGETS, json!({"name": "keyless", "limit_micro_usd": 1, "dimension": "agent"}))
        .await
        .expect(400);
    let budget = w.budget(json!({"dimension": "agent", "key": "deploy"})).await;
    let mut steps = ["a", "b", "c", "d"].map(|name| fire("deploy", &[]).with(json!({"ref": name}))).to_vec();
    steps.push(fire("build", &[]));
    w.finish(&steps).await.has(json!({"status": "failed"}));
    assert_eq!((w.sent("deploy"), w.sent("build")), (2, 1));
    w.viewer.read(&under(BUDGETS, &budget, "status")).await.has(json!({"spend_micro_usd": 800_000}));
}

#[tokio::test]
async fn better_a_budget_guards_by_default_and_always_fails_closed() {
    let w = World::new().await;
    let budget =
        w.owner.create(BUDGETS, json!({"name": "plain", "limit_micro_usd": 1, "fail_closed": false})).await;
    budget.has(json!({
        "enabled": true,
        "action": "block",
        "fail_closed": true,
        "dimension": "global",
        "period": "monthly",
    }));
    assert_eq!(w.viewer.read(&member(BUDGETS, &budget)).await, budget);
    assert_eq!(w.viewer.items(BUDGETS).await, [budget]);
}

#[tokio::test]
async fn a_guard_that_would_guard_nothing_is_refused_or_says_so() {
    let w = World::new().await;
    let budget = |key| json!({"name": key, "dimension": "agent", "key": key, "limit_micro_usd": 1});
    w.owner.post(BUDGETS, budget("delpoy")).await.expect(201)["warning"].mentions("no action `delpoy`");
    assert_eq!(w.owner.post(BUDGETS, budget("deploy")).await.expect(201).get("warning"), None);

    let policy = async |wanted| {
        w.owner.post(POLICIES, json!({"name": "rule", "kind": "approval", "spec": {"match": wanted}})).await
    };
    for misspelt in [
        json!({"subject_kind": "workflows"}),
        json!({"action": "workflow.gate"}),
        json!({"action": GATE_ACTION, "subject_kind": "workflow"}),
    ] {
        policy(misspelt).await.expect(400);
    }
    policy(json!({"action": "deploy"})).await.expect(201)["warning"].mentions("made by hand");
    assert_eq!(policy(json!({"action": RUN_ACTION})).await.expect(201).get("warning"), None);
    policy(json!({"action": RUN_ACTION})).await.expect(201)["warning"].mentions("never applies");
}
