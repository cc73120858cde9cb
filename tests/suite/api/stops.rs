//! The kill switch: what it freezes, and what lifting it takes (promises 36 and 37).

use super::fixture::*;

async fn frozen(w: &World, run: &Value) -> Value {
    let run = w.until(run, "the run is frozen", |run| run["paused_reason"] == "kill_switch").await;
    run.has(json!({"status": "running"})).clone()
}

/// A run that was stopped during `build`, whose answer then arrived. Gives the run and the stop.
async fn stopped_midway(w: &World) -> (Value, Value) {
    w.target.script("build", [answer(200).held()]);
    let run = w.start(&[fire("build", &[]), fire("deploy", &["build"]), notify("page", &["build"])]).await;
    w.target.await_requests("build", 1).await;
    let stop = w.stop_estate().await;
    w.target.release();
    (w.reached(&run, "build", "dispatched").await, stop)
}

#[tokio::test]
async fn promise_36_a_stop_freezes_the_whole_run_visibly() {
    let w = World::new().await;
    let run = w.start(&[gate("hold", &[]), wait("soak", 2, &[]), fire("deploy", &["hold"])]).await;
    let approval = w.open_gate(&run).await;
    let stop = w.stop_estate().await;
    let before = frozen(&w, &run).await;
    w.approve(&approval).await;
    linger(2_300).await;
    // Neither the decided gate nor the elapsed wait has moved.
    assert_eq!(frozen(&w, &run).await["steps"], before["steps"]);
    assert_eq!(w.sent("deploy"), 0);
    let state = w.viewer.read(&format!("{STOPS}/state")).await;
    state.has(json!({"estate_stopped": true, "active": [stop]}));
}

#[tokio::test]
async fn promise_37_lifting_a_stop_resumes_the_run() {
    let mut w = World::new().await;
    let (run, stop) = stopped_midway(&w).await;
    w.server.restart();
    frozen(&w, &run).await;
    assert_eq!(w.sent("deploy"), 0);
    w.lift(&stop).await;
    w.target.await_requests("deploy", 1).await;
    w.ended(&run).await.has(json!({"status": "completed", "paused_reason": null}));
    assert_eq!(["build", "deploy", "page"].map(|path| w.sent(path)), [1; 3]);
}

#[tokio::test]
async fn trap_a_long_freeze_writes_one_row() {
    let mut w = World::new().await;
    let (run, _) = stopped_midway(&w).await;
    run.has(json!({"paused_reason": "kill_switch"}));
    for _ in 0..2 {
        w.server.restart();
        linger(200).await;
        frozen(&w, &run).await;
    }
    assert_eq!(w.rows_of(&run, "&op_status=blocked").await.len(), 1);
}

#[tokio::test]
async fn trap_a_policy_cannot_lower_the_quorum_for_lifting() {
    let w = World::new().await;
    w.policy("security.killswitch.reenable", json!({"required_approvals": 1, "risk_tier": "low"})).await;
    let stop = w.stop_estate().await;
    let approval = w.reenable(&stop).await.expect(202)["approval"].take();
    approval.has(json!({"required_approvals": 2, "risk_tier": "critical"}));
    w.approve(approval["id"].text()).await;
    w.reenable(&stop).await.expect(202)["stop"].has(json!({"status": "active"}));
}

#[tokio::test]
async fn trap_a_stop_cancels_the_pending_fires_in_its_scope() {
    let w = World::new().await;
    let covered = w.ask(FIRE).await;
    let spared =
        [w.ask(&format!("{SCHEDULES}/build/fire")).await, w.ask(&w.save(&release_train()).await.run).await];
    w.stop_action("deploy").await.has(json!({"revoked_approvals": 1}));
    w.approval(&covered).await.has(json!({"status": "canceled"}));
    for id in spared {
        w.approval(&id).await.has(json!({"status": "pending"}));
    }
}

#[tokio::test]
async fn better_a_stop_of_one_action_pauses_only_its_step() {
    let w = World::new().await;
    let stop = w.stop_action("deploy").await;
    w.viewer.read(&format!("{STOPS}/state")).await.has(json!({"estate_stopped": false, "active": [stop]}));
    let run = w.start(&[fire("deploy", &[]), fire("build", &[]), fire("verify", &["build"])]).await;
    w.reached(&run, "verify", "dispatched").await;
    frozen(&w, &run).await.step("deploy").has(json!({"status": "pending"}));
    assert_eq!(w.sent("deploy"), 0);
    w.lift(&stop).await;
    w.ended(&run).await.has(json!({"status": "completed"}));
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn better_the_stop_is_checked_before_each_action() {
    let w = World::new().await;
    let (run, _) = stopped_midway(&w).await;
    linger(300).await;
    w.latest(&run).await.has_steps(json!({"build": "dispatched", "deploy": "pending", "page": "pending"}));
    assert_eq!((w.sent("deploy"), w.sent("page")), (0, 0));
}

#[tokio::test]
async fn better_the_paused_reason_clears_on_lifting() {
    let w = World::new().await;
    let run = w.start(&release_train()).await;
    w.open_gate(&run).await;
    let stop = w.stop_estate().await;
    frozen(&w, &run).await;
    w.lift(&stop).await;
    w.until(&run, "the pause clears", |run| run["paused_reason"].is_null())
        .await
        .has(json!({"status": "running"}));
}

#[tokio::test]
async fn a_stop_names_its_scope_and_reason_and_is_engaged_once() {
    let w = World::new().await;
    let request = json!({"scope_kind": "estate", "reason": "incident"});
    for flaw in [json!({"scope_ref": "deploy"}), json!({"scope_kind": "agent"}), json!({"reason": ""})] {
        w.admin.post(STOPS, request.with(flaw)).await.expect(400);
    }
    let stop = w.admin.create(STOPS, request.clone()).await;
    stop.has(request.clone()).has(json!({"status": "active", "engaged_by": "user:admin", "reviewed": false}));
    w.owner.post(STOPS, request).await.expect(409);
    assert_eq!(w.viewer.read(&member(STOPS, &stop)).await, stop);
    assert_eq!(w.viewer.items(STOPS).await, [stop]);
}

#[tokio::test]
async fn lifting_takes_two_other_people_and_starts_over_after_a_rejection() {
    let w = World::new().await;
    let stop = w.stop_estate().await;
    let pending = w.reenable(&stop).await.expect(202);
    let approval = &pending.has(json!({"status": "pending_approval"}))["approval"];
    approval.has(json!({
        "action": "security.killswitch.reenable",
        "subject_kind": "killswitch",
        "subject_ref": stop["id"],
    }));
    w.reenable(&stop).await.expect(202)["approval"].has(json!({"id": approval["id"]}));
    w.admin.vote(approval["id"].text(), "approve").await.expect(403);
    w.approver.vote(approval["id"].text(), "reject").await.expect(200);

    let lifted = w.lift(&stop).await;
    lifted.has(json!({"status": "reenabled", "reenabled_by": "user:admin"}));
    assert_ne!(lifted["reenable_approval"], approval["id"]);
    w.reenable(&stop).await.expect(409);
    w.viewer.read(&format!("{STOPS}/state")).await.has(json!({"estate_stopped": false, "active": []}));
}

#[tokio::test]
async fn someone_uninvolved_reviews_a_stop_before_the_next_is_lifted() {
    let w = World::new().await;
    let engager = w.owner.enrol("responder", "admin", &[]).await;
    let first = engager.create(STOPS, json!({"scope_kind": "estate", "reason": "incident"})).await;
    let review =
        async |by: &Client| by.post(&under(STOPS, &first, "review"), json!({"note": "justified"})).await;
    review(&w.owner).await.expect(409);
    w.lift(&first).await;
    let second = w.stop_estate().await;
    w.reenable(&second).await.expect(409);
    for involved in [&engager, &w.admin] {
        review(involved).await.expect(403);
    }
    review(&w.owner).await.expect(200).has(json!({"reviewed": true}));
    review(&w.owner).await.expect(409);
    w.lift(&second).await;
}
