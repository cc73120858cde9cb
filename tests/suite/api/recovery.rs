//! Crashes, timeouts and outcomes that nobody knows (promise 42).

use super::fixture::*;

/// A world whose `deploy` has a short timeout, and a run whose call to it the target is holding.
async fn held_call(settings: Value) -> (World, Value) {
    let w = World::with(json!({"deploy": json!({"timeout": "2s"}).with(settings)})).await;
    w.target.script("deploy", [answer(200).held()]);
    let run = w.start(&[fire("deploy", &[]), fire("verify", &["deploy"])]).await;
    w.target.await_requests("deploy", 1).await;
    (w, run)
}

/// Asserts that `deploy` was sent once, is unknown, and holds `verify`.
async fn assert_in_doubt(w: &World, run: &Value) {
    w.reached(run, "deploy", "unknown").await;
    // Longer than the first backoff, so that a wrongful second attempt would show.
    linger(800).await;
    let run = w.latest(run).await;
    run.has(json!({"status": "running", "paused_reason": "outcome_unknown"}));
    run.has_steps(json!({"deploy": "unknown", "verify": "pending"}));
    assert_eq!((w.sent("deploy"), w.sent("verify")), (1, 0));
}

/// The row of the late result, which bears the target's own reference.
async fn late_row(w: &World, run: &Value) -> Value {
    let find = async || {
        let rows = w.rows_of(run, "&op_status=reconciled").await;
        Some(rows.into_iter().filter(|row| row["dispatch_ref"] == "receipt").collect::<Vec<_>>())
            .filter(|rows| !rows.is_empty())
    };
    let mut rows = eventually("the late result is recorded", find).await;
    assert_eq!(rows.len(), 1);
    rows.remove(0)
}

#[tokio::test]
async fn promise_42_a_late_result_is_reconciled() {
    let (w, run) = held_call(json!({})).await;
    w.reached(&run, "deploy", "unknown").await;
    w.target.release();
    late_row(&w, &run).await.has(json!({"step_ref": "deploy", "actor": "user:admin"}));
    w.ended(&run).await.has(json!({"status": "completed"}));
    assert_eq!((w.sent("deploy"), w.sent("verify")), (1, 1));
}

#[tokio::test]
async fn trap_a_crash_after_the_claim_is_never_resent() {
    let (mut w, run) = held_call(json!({})).await;
    for _ in 0..2 {
        w.server.restart();
        assert_in_doubt(&w, &run).await;
    }
    assert_eq!(ops(&w.rows("step_ref=deploy").await), ["run_step unknown"]);
}

#[tokio::test]
async fn trap_a_timeout_after_transmitting_is_unknown() {
    let (w, run) = held_call(json!({})).await;
    assert_in_doubt(&w, &run).await;
    w.latest(&run).await.step("deploy")["detail"].mentions("unknown");
}

#[tokio::test]
async fn trap_a_result_after_the_step_was_settled_only_adds_a_row() {
    let (w, run) = held_call(json!({})).await;
    w.reached(&run, "deploy", "unknown").await;
    w.resolve(&run, false).await.expect(200);
    w.ended(&run).await;
    w.target.release();
    late_row(&w, &run).await.has(json!({"actor": "user:admin"}));
    let run = w.latest(&run).await;
    run.has(json!({"status": "failed"})).has_steps(json!({"deploy": "failed", "verify": "skipped"}));
    assert_eq!(w.sent("verify"), 0);
}

#[tokio::test]
async fn better_an_unknown_outcome_holds_dependents_until_resolved() {
    for (happened, status) in [(true, "completed"), (false, "failed")] {
        let w = World::new().await;
        w.target.script("deploy", [answer(500)]);
        let run = w.start(&[fire("deploy", &[]), fire("verify", &["deploy"])]).await;
        assert_in_doubt(&w, &run).await;
        w.resolve(&run, happened).await.expect(200);
        w.ended(&run).await.has(json!({"status": status}));
        w.resolve(&run, happened).await.expect(409);
        assert_eq!((w.sent("deploy"), w.sent("verify")), (1, happened.into()));
    }
}

#[tokio::test]
async fn a_call_under_way_keeps_its_outcome_when_its_run_is_cancelled() {
    let (w, run) = held_call(json!({"timeout": "30s"})).await;
    w.cancel(&run).await.expect(200);
    w.target.release();
    late_row(&w, &run).await;
    w.latest(&run).await.has(json!({"status": "cancelled"}));
    assert_eq!(w.sent("verify"), 0);
}

#[tokio::test]
async fn f05_a_slow_call_is_sent_once() {
    let (w, run) = held_call(json!({"timeout": "60s"})).await;
    linger(3_000).await;
    w.target.release();
    w.ended(&run).await.has(json!({"status": "completed"}));
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn f05_an_interrupted_call_waits_to_be_settled_on_the_record() {
    let (mut w, run) = held_call(json!({})).await;
    w.server.kill();
    w.target.release();
    w.server.restart();
    assert_in_doubt(&w, &run).await;
    w.resolve(&run, true).await.expect(200);
    w.ended(&run).await.has(json!({"status": "completed"}));
    let settled = &w.rows_of(&run, "&op_status=reconciled").await[0]["result"];
    ["user:admin", "the target's own log"].iter().for_each(|words| settled.mentions(words));
    assert_eq!((w.sent("deploy"), w.sent("verify")), (1, 1));
}

#[tokio::test]
async fn f05_an_interrupted_idempotent_call_is_resent_with_its_key() {
    let (mut w, run) = held_call(json!({"idempotent": true, "attempts": 10})).await;
    w.server.restart();
    w.ended(&run).await.has(json!({"status": "completed"}));
    let attempts = w.target.received("deploy");
    assert_eq!(attempts[0].header("idempotency-key"), attempts[1].header("idempotency-key"));
}

#[tokio::test]
async fn f07_a_run_never_waits_on_nothing() {
    let mut w =
        World::with(json!({"deploy": {"idempotent": true, "timeout": "2s", "attempts": 3, "cost": 1}})).await;
    let budget = w.budget(json!({})).await;
    w.target.script("deploy", [answer(503), answer(200).held(), answer(200).held(), answer(200).held()]);
    let run = w.start(&[fire("deploy", &[])]).await;
    w.target.await_requests("deploy", 2).await;
    w.server.restart();
    let has_ended = |run: &Value| {
        let step = run.step("deploy");
        let says_until_when = step["deadline"].is_string() || step["not_before"].is_string();
        assert!(run["status"] != "running" || says_until_when, "{run}");
        run["status"] != "running"
    };
    let run = w.until(&run, "the run gives up", has_ended).await;
    run.has(json!({"status": "failed"})).step("deploy")["detail"].mentions("3 attempts");
    assert!(w.sent("deploy") <= 3);
    // Nothing stays reserved. The call may have acted, so it stays charged, once for all its attempts.
    let status = w.viewer.read(&under(BUDGETS, &budget, "status")).await;
    status.has(json!({"spend_micro_usd": 1_000_000, "reserved_micro_usd": 0}));
}

/// A run whose wait and gate each last this long, once both have begun, and the gate's approval.
async fn timers(w: &World, seconds: i64) -> (Value, String) {
    w.policy(GATE_ACTION, json!({"expires_in_seconds": seconds})).await;
    let steps =
        [wait("soak", seconds, &[]), gate("hold", &[]), fire("build", &["soak"]), fire("deploy", &["hold"])];
    let run = w.start(&steps).await;
    let approval = w.open_gate(&run).await;
    (w.until(&run, "the wait begins", |run| run.step("soak")["status"] != "pending").await, approval)
}

#[tokio::test]
async fn f11_a_restart_moves_no_deadline() {
    let mut w = World::new().await;
    let (run, approval) = timers(&w, 3_600).await;
    let before = w.approval(&approval).await;
    w.server.restart();
    linger(300).await;
    assert_eq!(w.latest(&run).await, run);
    assert_eq!(w.approval(&approval).await, before);
}

#[tokio::test]
async fn f11_timers_end_once_whether_they_fall_due_during_an_outage_or_after() {
    for outage in [0, 3_200] {
        let mut w = World::with(json!({"build": {"idempotent": true}})).await;
        let (begun, approval) = timers(&w, 3).await;
        w.server.kill();
        linger(outage).await;
        w.server.restart();
        let run = w.ended(&begun).await;
        run.has_steps(json!({"soak": "done", "build": "dispatched", "hold": "blocked", "deploy": "skipped"}));
        for step in ["soak", "hold"] {
            assert!(run.step(step)["at"].millis() >= run["started_at"].millis() + 3_000, "{run}");
        }
        assert_eq!(ops(&w.rows("step_ref=hold").await), ["run_step requested", "run_step blocked"]);
        assert_eq!(ops(&w.rows("step_ref=build&op_status=dispatched").await).len(), 1);
        w.approver.vote(&approval, "approve").await.expect(409);
        assert_eq!(w.sent("deploy"), 0);
    }
}
