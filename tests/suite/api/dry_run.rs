//! The plan that a dry run shows (promises 15 to 19).

use super::fixture::*;

#[tokio::test]
async fn promise_15_steps_come_in_order_with_actions_and_gates() {
    let w = World::new().await;
    let steps = [
        notify("alert", &["deploy"]),
        fire("deploy", &["hold", "rest"]),
        wait("rest", 5, &["start"]),
        gate("hold", &["start"]),
        emit("start", &[]),
    ];
    let plan = w.dry_run(&w.save(&steps).await).await;
    let steps =
        plan.has(json!({"enabled": true, "requires": ["hitl_approval", "kill_switch_clear"]}))["steps"]
            .list();
    assert_eq!(column(steps, "ref"), json!(["start", "hold", "rest", "deploy", "alert"]));
    assert_eq!(column(steps, "order"), json!([1, 2, 3, 4, 5]));
    let guards = ["kill_switch_clear", "budget_headroom", "dispatcher_wired"];
    assert_eq!(
        column(steps, "requires"),
        json!([[], ["hitl_approval"], [], guards, ["notify_actuator_wired"]])
    );
    plan.step("deploy").has(json!({"kind": "schedule-fire", "depends_on": ["hold", "rest"]}));
    plan.step("deploy")["action"].mentions("deploy");
    plan.step("alert")["action"].mentions("oncall");
}

#[tokio::test]
async fn promise_16_stale_references_are_warnings() {
    let w = World::new().await;
    let route = w.editor.create(ROUTES, json!({"name": "brief", "destination": "page"})).await;
    let page = step("page", "notify-test", json!({"route_id": route["id"]}), &[]);
    let flow = w.save(&[fire("build", &[]), fire("deploy", &[]), page]).await;
    w.set_schedule_status("deploy", "retired").await;
    w.admin.delete(&member(ROUTES, &route)).await.expect(204);

    let plan = w.dry_run(&flow).await;
    plan.step("build").has(json!({"warning": null}));
    plan.step("deploy")["warning"].mentions("retired");
    plan.step("page")["warning"].mentions(route["id"].text());
}

#[tokio::test]
async fn promise_17_a_dry_run_leaves_no_trace() {
    let w = World::new().await;
    w.subscribe("all", &["workflow.signal", "approval.requested"]).await;
    let flow = w.save(&[fire("deploy", &[]), notify("page", &[]), emit("say", &[]), gate("hold", &[])]).await;
    w.dry_run(&flow).await;
    linger(300).await;
    for list in [APPROVALS, DECISIONS, RUNS, FINDINGS] {
        assert!(w.viewer.items(list).await.is_empty(), "{list}");
    }
    assert_eq!(w.viewer.items(&flow.at("revisions")).await.len(), 1);
    assert_eq!(["deploy", "page", "hooks/all"].map(|path| w.sent(path)), [0; 3]);
}

#[tokio::test]
async fn promise_18_any_reader_may_dry_run() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let service = w.owner.enrol("dashboard", "read", &["service"]).await;
    let plan = w.dry_run(&flow).await;
    for caller in [&service, &w.editor, &w.owner] {
        assert_eq!(caller.post(&flow.at("dry-run"), NO_BODY).await.expect(200), plan);
    }
}

#[tokio::test]
async fn promise_19_the_hash_fingerprints_the_graph() {
    let w = World::new().await;
    let flow = w.save(&[wait("a", 1, &[]), emit("b", &[])]).await;
    let hash = w.dry_run(&flow).await["plan_hash"].take();
    assert_eq!(hex::decode(hash.text()).unwrap().len(), 32);
    assert_eq!(flow.saved["plan_hash"], hash);
    w.admin.post(&flow.run, NO_BODY).await.expect(202).has(json!({"plan_hash": hash}));

    let mut seen = vec![hash];
    for steps in [
        [wait("a", 2, &[]), emit("b", &[])],
        [wait("c", 1, &[]), emit("b", &[])],
        [wait("a", 1, &[]), emit("b", &["a"])],
        [wait("a", 1, &["b"]), emit("b", &[])],
        [wait("a", 1, &[]), gate("b", &[])],
    ] {
        let hash = w.edit(&flow, &steps).await["plan_hash"].take();
        assert!(!seen.contains(&hash), "{steps:?}");
        seen.push(hash);
    }
}

#[tokio::test]
async fn better_a_paused_schedule_is_a_warning() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    w.set_schedule_status("deploy", "paused").await;
    w.dry_run(&flow).await.step("deploy")["warning"].mentions("paused");
}
