//! Editing, restoring and archiving a workflow (promises 12 to 14).

use super::fixture::*;

#[tokio::test]
async fn promise_12_put_swaps_the_whole_graph_or_nothing() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let half_good = json!({"steps": [emit("good", &[]), fire("absent", &[])]});
    w.editor.put(&flow.at("steps"), half_good).await.expect(400);
    w.editor.put(&flow.at("steps/deploy"), fire("build", &[])).await.expect(404);
    assert_eq!(w.viewer.read(&flow.path).await, flow.saved);

    let steps = [fire("build", &[])];
    let edited = w.edit(&flow, &steps).await;
    edited.has(json!({"steps": steps, "step_count": 1, "version": 2}));
    assert_ne!(edited["plan_hash"], flow.saved["plan_hash"]);
}

#[tokio::test]
async fn promise_13_every_change_appends_a_snapshot() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let edited = w.edit(&flow, &[fire("build", &[])]).await;
    let described = w.admin.patch(&flow.path, json!({"description": "builds"})).await.expect(200);
    w.admin.patch(&flow.path, json!({"name": "renamed"})).await.expect(400);
    let restored = w.restore_first(&flow).await.expect(200);

    let revisions = w.viewer.items(&flow.at("revisions")).await;
    assert_eq!(column(&revisions, "op"), json!(["create", "update", "update", "restore"]));
    assert_eq!(column(&revisions, "snapshot"), json!([flow.saved, edited, described, restored]));
    revisions[2].has(json!({"actor": "user:admin", "actor_kind": "user"}));
}

#[tokio::test]
async fn promise_14_a_restore_is_validated_like_an_edit() {
    let w = World::new().await;
    let (flow, other) = (w.save(&release_train()).await, w.save(&[]).await);
    w.edit(&flow, &[fire("build", &[])]).await;
    w.editor.patch(&flow.path, json!({"description": "later", "enabled": false})).await.expect(200);
    let restored = w.restore_first(&flow).await.expect(200);
    restored.has(json!({"steps": release_train(), "description": null, "enabled": true, "version": 4}));

    let foreign = w.viewer.items(&other.at("revisions")).await;
    w.editor.post(&flow.at("restore"), json!({"revision_id": foreign[0]["id"]})).await.expect(404);
    w.set_schedule_status("deploy", "retired").await;
    w.restore_first(&flow).await.expect(400)["error"].has(json!({"step_ref": "deploy"}));
    w.viewer.read(&flow.path).await.has(json!({"version": 4}));
}

#[tokio::test]
async fn better_an_edit_can_pin_the_version() {
    let w = World::new().await;
    let flow = w.save(&[]).await;
    let path = flow.at("steps");
    let edit = |name| w.editor.put(&path, json!({"steps": [fire(name, &[])], "version": 1}));
    let (build, deploy) = tokio::join!(edit("build"), edit("deploy"));
    assert_eq!(sorted(vec![build.status, deploy.status]), [200, 409]);
    let winner = if build.status == 200 { build } else { deploy };
    assert_eq!(w.viewer.read(&flow.path).await, winner.body);
}

#[tokio::test]
async fn better_delete_archives_and_keeps_history() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let run = w.ended(&w.launch(&flow).await).await;
    let (rows, unspent) = (w.rows_of(&run, "").await, w.grant(&flow.run).await);
    w.editor.delete(&flow.path).await.expect(204);

    assert!(w.viewer.items(WORKFLOWS).await.is_empty());
    w.spend(&flow.run, &unspent).await.expect(409);
    assert_eq!(w.viewer.read(&member(&flow.at("runs"), &run)).await, run);
    assert_eq!(w.viewer.items(&flow.at("revisions")).await[0]["snapshot"], flow.saved);
    assert_eq!(w.rows_of(&run, "").await, rows);
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn disabling_refuses_new_runs_and_lets_live_ones_finish() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let run = w.launch(&flow).await;
    w.editor.patch(&flow.path, json!({"enabled": false})).await.expect(200);
    w.dry_run(&flow).await.has(json!({"enabled": false}));
    w.admin.post(&flow.run, NO_BODY).await.expect(409)["error"]["message"].mentions("disabled");
    w.pass_gate(&run).await.has(json!({"status": "completed"}));
    assert_eq!(w.sent("deploy"), 1);
}
