//! The ledger of decisions (promises 39 to 41 and 43), and findings.

use super::fixture::*;

#[tokio::test]
async fn promise_39_acting_steps_append_to_the_ledger_of_direct_fires() {
    let w = World::new().await;
    let run = w.start(&release_train()).await;
    w.open_gate(&run).await;
    let before = w.rows("").await;
    w.pass_gate(&run).await;
    let rows = w.rows("").await;
    let steps = ["run_step dispatched", "run_step requested", "run_step gate_passed", "run_step dispatched"];
    assert_eq!(
        ops(&rows),
        [&["run_request requested", "run dispatched"][..], &steps, &["run_end completed"]].concat()
    );
    assert_eq!(rows[..before.len()], before);
    for row in &rows {
        row.has(json!({
            "subject_kind": "workflow",
            "subject_ref": run["workflow_ref"],
            "plan_hash": run["plan_hash"],
        }));
    }

    w.both_phases(FIRE).await.expect(200);
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        w.owner.send(method, DECISIONS, "{}").await.expect(405);
    }
    let after = w.rows("").await;
    assert_eq!(after[..7], rows);
    assert_eq!(ops(&after[7..]), ["fire_request requested", "fire dispatched"]);
    assert_eq!(w.rows("order=newest").await, after.into_iter().rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn promise_40_rows_are_attributed_to_whoever_started_the_run() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let approval = w.grant(&flow.run).await;
    let phase = w.owner.post(&flow.run, json!({"approval_ref": approval})).await.expect(200);
    let starter = json!({"actor": "user:root", "actor_kind": "user"});
    w.pass_gate(&phase["run"]).await.has(starter.clone());
    let rows = w.rows("").await;
    assert_eq!(rows.len(), 7);
    rows[0].has(json!({"op": "run_request", "actor": "user:admin"}));
    for row in &rows[1..] {
        row.has(starter.clone());
    }
}

#[tokio::test]
async fn promise_41_refused_runs_are_recorded() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let approval = w.ask(&flow.run).await;
    w.spend(&flow.run, &approval).await.expect(403);
    w.approver.vote(&approval, "reject").await.expect(200);
    w.spend(&flow.run, &approval).await.expect(403);
    w.stop_estate().await;
    w.admin.post(&flow.run, NO_BODY).await.expect(423);

    let rows = w.rows("op_status=blocked").await;
    assert_eq!(column(&rows, "op"), json!(["run", "run", "run_request"]));
    assert_eq!(column(&rows[..2], "gate_status"), json!(["pending", "rejected"]));
    rows[0].has(json!({"approval_ref": approval, "actor": "user:admin", "subject_ref": flow.id}));
}

#[tokio::test]
async fn promise_43_the_ledger_matches_what_the_target_got() {
    let w = World::new().await;
    w.target.script("deploy", [answer(400)]);
    let steps =
        [wait("rest", 1, &[]), fire("build", &[]), fire("deploy", &["build"]), fire("verify", &["deploy"])];
    let rows = w.rows_of(&w.finish(&steps).await, "&op=run_step").await;
    assert_eq!(column(&rows, "step_ref"), json!(["build", "deploy", "verify"]));
    assert_eq!(column(&rows, "op_status"), json!(["dispatched", "failed", "skipped"]));
    assert_eq!(column(&rows, "dispatch_ref"), json!(["build-1", null, null]));
    assert_eq!(["build", "deploy", "verify"].map(|path| w.sent(path)), [1, 1, 0]);
}

#[tokio::test]
async fn better_every_refusal_is_recorded() {
    let w = World::new().await;
    let (empty, disabled, sound) =
        (w.save(&[]).await, w.save(&release_train()).await, w.save(&release_train()).await);
    w.editor.patch(&disabled.path, json!({"enabled": false})).await.expect(200);
    for (flow, caller, body, status) in [
        (&empty, &w.admin, NO_BODY, 409),
        (&disabled, &w.admin, NO_BODY, 409),
        (&sound, &w.admin, json!({"version": 9}), 409),
        (&sound, &w.editor, NO_BODY, 403),
    ] {
        let error = caller.post(&flow.run, body).await.expect(status)["error"].take();
        let recorded = json!({"subject_ref": flow.id, "op_status": "blocked", "result": error["message"]});
        w.rows("order=newest").await[0].has(recorded);
    }
    assert_eq!(w.rows("").await.len(), 4);
}

#[tokio::test]
async fn better_rows_are_filtered_by_run_step_and_schedule() {
    let w = World::new().await;
    let flow = w.save(&[fire("build", &[]), fire("deploy", &["build"])]).await;
    let first = w.ended(&w.launch(&flow).await).await;
    let second = w.ended(&w.launch(&flow).await).await;
    assert_eq!(column(&w.rows_of(&second, "").await, "run_ref"), json!(vec![&second["id"]; 4]));
    let deploys = w.rows("step_ref=deploy").await;
    assert_eq!(column(&deploys, "run_ref"), json!([first["id"], second["id"]]));
    assert_eq!(w.rows("schedule_ref=deploy").await, deploys);
    assert_eq!(w.viewer.items(&format!("{SCHEDULES}/deploy/decisions")).await, deploys);
    assert_eq!(w.rows_of(&first, "&step_ref=deploy").await, deploys[..1]);
}

#[tokio::test]
async fn findings_are_filtered_and_triaged() {
    let w = World::new().await;
    w.policy(RUN_ACTION, json!({"required_approvals": 9})).await;
    w.ask(&w.save(&release_train()).await.run).await;
    let finding = w.viewer.items(FINDINGS).await.remove(0);
    let count =
        async |field: &str, value: &str| w.viewer.items(&format!("{FINDINGS}?{field}={value}")).await.len();
    for (field, other) in [
        ("kind", "other"),
        ("severity", "low"),
        ("status", "resolved"),
        ("source", "other"),
        ("subject_kind", "other"),
    ] {
        assert_eq!((count(field, finding[field].text()).await, count(field, other).await), (1, 0), "{field}");
    }
    let path = member(FINDINGS, &finding);
    w.viewer.patch(&path, json!({"status": "dismissed"})).await.expect(403);
    w.editor.patch(&path, json!({"status": "forgotten"})).await.expect(400);
    for status in ["triaged", "resolved", "dismissed", "open"] {
        w.editor.patch(&path, json!({"status": status})).await.expect(200);
        assert_eq!(w.viewer.read(&path).await, finding.with(json!({"status": status})));
    }
}
