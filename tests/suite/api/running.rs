//! How a run moves through its graph, and how people cancel and retry it (promises 31 to 35 and 38).

use super::fixture::*;

#[tokio::test]
async fn promise_31_a_step_starts_after_its_dependencies_succeed() {
    let w = World::new().await;
    w.target.script("build", [answer(200).held()]);
    let run = w.start(&[fire("build", &[]), emit("say", &[]), fire("deploy", &["build", "say"])]).await;
    w.target.await_requests("build", 1).await;
    linger(200).await;
    let midway = w.reached(&run, "say", "emitted").await;
    midway.has_steps(json!({"build": "executing", "say": "emitted", "deploy": "pending"}));
    assert_eq!(w.sent("deploy"), 0);

    w.target.release();
    let run = w.ended(&run).await;
    run.has_steps(json!({"build": "dispatched", "say": "emitted", "deploy": "dispatched"}));
    run.step("deploy").has(json!({"dispatch_ref": "deploy-1"}));
}

#[tokio::test]
async fn promise_32_everything_downstream_of_a_failure_is_skipped() {
    let w = World::new().await;
    w.target.script("build", [answer(400)]);
    let steps =
        [fire("build", &[]), gate("hold", &["build"]), fire("deploy", &["hold"]), fire("verify", &[])];
    let statuses = json!({"build": "failed", "hold": "skipped", "deploy": "skipped", "verify": "dispatched"});
    w.finish(&steps).await.has_steps(statuses);
    assert_eq!(["build", "deploy", "verify"].map(|path| w.sent(path)), [1, 0, 1]);
    assert!(w.viewer.items(&format!("{APPROVALS}?action={GATE_ACTION}")).await.is_empty());
}

#[tokio::test]
async fn promise_33_one_failed_step_fails_the_run() {
    let w = World::new().await;
    w.target.script("deploy", [Answer::new(422, json!({"error": "no such release"}))]);
    let run = w.finish(&[fire("build", &[]), fire("deploy", &[]), fire("verify", &[])]).await;
    let failed = run.has(json!({"status": "failed"})).step("deploy");
    failed.has(json!({"status": "failed", "dispatch_ref": null}))["detail"].mentions("422");
    assert_eq!(ops(&w.rows("op=run_end").await), ["run_end failed"]);
}

#[tokio::test]
async fn promise_34_a_wait_shows_when_it_resumes() {
    let w = World::new().await;
    let run = w.start(&[wait("soak", 3_600, &[]), fire("deploy", &["soak"])]).await;
    let run = w.reached(&run, "soak", "waiting").await;
    let soak = run.step("soak");
    assert_eq!(soak["not_before"].millis() - soak["at"].millis(), 3_600_000);
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn promise_35_a_gate_holds_until_its_own_approval_is_decided() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let (passed, rejected) = (w.launch(&flow).await, w.launch(&flow).await);
    let approval = w.approval(&w.open_gate(&passed).await).await;
    approval.has(json!({"action": GATE_ACTION, "subject_kind": "workflow_step", "status": "pending"}));
    approval["subject_ref"].mentions(&format!("{}/hold#plan=", passed["id"].text()));

    w.approver.vote(&w.open_gate(&rejected).await, "reject").await.expect(200);
    w.policy(GATE_ACTION, json!({"expires_in_seconds": 1})).await;
    for run in [rejected, w.launch(&flow).await] {
        w.ended(&run).await.has_steps(json!({"announce": "emitted", "hold": "blocked", "deploy": "skipped"}));
    }
    assert_eq!(w.sent("deploy"), 0);
    let statuses = json!({"announce": "emitted", "hold": "gate_passed", "deploy": "dispatched"});
    w.pass_gate(&passed).await.has_steps(statuses);
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn promise_38_waits_and_gates_advance_with_no_request_open() {
    let w = World::new().await;
    let run = w.start(&[gate("hold", &[]), wait("soak", 1, &["hold"]), fire("deploy", &["soak"])]).await;
    w.approve(&w.open_gate(&run).await).await;
    // Only the target is watched, so no request of ours can be what moves the run.
    w.target.await_requests("deploy", 1).await;
    let run = w.ended(&run).await;
    run.step("soak").has(json!({"status": "done"}));
    assert!(run.step("deploy")["at"].millis() >= run.step("hold")["at"].millis() + 1_000, "{run}");
}

#[tokio::test]
async fn trap_a_failed_dependency_skips_without_waiting_for_the_others() {
    let w = World::new().await;
    for soak in ["a-soak", "z-soak"] {
        w.target.script("build", [answer(400)]);
        let steps = [wait(soak, 86_400, &[]), fire("build", &[]), fire("deploy", &[soak, "build"])];
        let run = w.reached(&w.start(&steps).await, "deploy", "skipped").await;
        run.has(json!({"status": "running"})).step(soak).has(json!({"status": "waiting"}));
    }
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn trap_a_client_that_hangs_up_loses_no_outcome() {
    let w = World::new().await;
    w.target.script("build", [answer(200).held()]);
    let flow = w.save(&[fire("build", &[]), fire("deploy", &["build"])]).await;
    let approval = w.grant(&flow.run).await;
    // The request is dropped, and its connection with it, once the target has the call.
    tokio::select! {
        _ = w.spend(&flow.run, &approval) => {}
        _ = w.target.await_requests("build", 1) => {}
    }
    linger(100).await;
    w.target.release();
    let run = w.ended(&w.viewer.items(RUNS).await[0]).await;
    run.has(json!({"status": "completed"})).step("build").has(json!({"dispatch_ref": "receipt"}));
    assert_eq!((w.sent("build"), w.sent("deploy")), (1, 1));
}

#[tokio::test]
async fn better_branches_and_runs_go_on_side_by_side() {
    let w = World::new().await;
    for path in ["build", "deploy"] {
        w.target.script(path, [answer(200).held()]);
    }
    let slow = w.start(&[fire("build", &[]), fire("deploy", &[])]).await;
    for path in ["build", "deploy"] {
        w.target.await_requests(path, 1).await;
    }
    w.finish(&[fire("verify", &[])]).await.has(json!({"status": "completed"}));
    w.latest(&slow).await.has_steps(json!({"build": "executing", "deploy": "executing"}));
    w.target.release();
    w.ended(&slow).await.has(json!({"status": "completed"}));
}

#[tokio::test]
async fn better_a_run_can_be_cancelled() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let run = w.launch(&flow).await;
    let approval = w.open_gate(&run).await;
    let path = under(&flow.at("runs"), &run, "cancel");
    w.editor.post(&path, NO_BODY).await.expect(403);
    w.admin.post(&path, NO_BODY).await.expect(200).has(json!({"status": "cancelled"}));
    w.admin.post(&path, NO_BODY).await.expect(409);
    w.approver.vote(&approval, "approve").await.expect(409);
    assert_eq!(ops(&w.rows("op=run_end").await), ["run_end cancelled"]);
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn better_a_retry_needs_a_fresh_approval_and_keeps_successes() {
    let w = World::new().await;
    w.target.script("deploy", [answer(400)]);
    let flow = w.save(&[fire("build", &[]), fire("deploy", &["build"]), fire("verify", &["deploy"])]).await;
    let failed = w.ended(&w.launch(&flow).await).await;
    let retry = under(&flow.at("runs"), &failed, "retry");
    w.spend(&retry, failed["approval_ref"].text()).await.expect(409);
    w.spend(&retry, &w.grant(&flow.run).await).await.expect(403);

    let again = w.ended(&w.both_phases(&retry).await.expect(200)["run"]).await;
    again.has(json!({"status": "completed"})).step("build").has(json!({"dispatch_ref": "build-1"}));
    assert_eq!(["build", "deploy", "verify"].map(|path| w.sent(path)), [1, 2, 1]);
    let attempts = w.target.received("deploy");
    assert_eq!(attempts[0].header("idempotency-key"), attempts[1].header("idempotency-key"));
    assert_eq!(w.latest(&failed).await, failed);
    for spent in [retry, under(RUNS, &again, "retry")] {
        w.admin.post(&spent, NO_BODY).await.expect(409);
    }
}

#[tokio::test]
async fn better_an_unwired_step_is_blocked_and_reported() {
    let w = World::new().await;
    let schedule = w.editor.create(SCHEDULES, schedule_of("unregistered")).await;
    let flow = w.save(&[step("ship", "schedule-fire", json!({"schedule_id": schedule["id"]}), &[])]).await;
    w.dry_run(&flow).await.step("ship")["warning"].mentions("unregistered");
    let run = w.ended(&w.launch(&flow).await).await;
    run.has(json!({"status": "failed"})).has_steps(json!({"ship": "blocked"}));
    w.viewer.items(FINDINGS).await[0]["title"].mentions("unregistered");
}
