//! An approval covers one plan: what voids it, and what does not (promises 23 and 24).

use super::fixture::*;

/// Asserts that phase 2 is refused as stale, and gives the explanation.
async fn stale(w: &World, flow: &Flow, approval: &str) -> Value {
    w.spend(&flow.run, approval).await.expect(403).has(json!({"op_status": "blocked"}))["detail"].clone()
}

#[tokio::test]
async fn promise_23_an_edit_between_phases_voids_the_approval() {
    let w = World::new().await;
    let flow = w.save(&[fire("build", &[])]).await;
    let approval = w.grant(&flow.run).await;
    w.edit(&flow, &[fire("deploy", &[])]).await;
    stale(&w, &flow, &approval).await;
    assert!(w.viewer.items(RUNS).await.is_empty());
    assert_eq!((w.sent("build"), w.sent("deploy")), (0, 0));
}

#[tokio::test]
async fn promise_24_a_run_executes_its_snapshot() {
    let mut w = World::new().await;
    let flow = w.save(&release_train()).await;
    let run = w.launch(&flow).await;
    w.edit(&flow, &[gate("hold", &[]), fire("build", &["hold"])]).await;
    // After a restart the snapshot can only come from the store.
    w.server.restart();
    let run = w.pass_gate(&run).await;
    run.has(json!({"status": "completed", "plan_hash": flow.saved["plan_hash"]}));
    assert_eq!((w.sent("build"), w.sent("deploy")), (0, 1));
}

#[tokio::test]
async fn trap_a_target_changed_between_phases_voids_the_approval() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[]), notify("page", &[])]).await;
    for patch in [
        json!({"subject_ref": "build"}),
        json!({"cadence_spec": "0 3 * * *"}),
        json!({"desired_status": "paused"}),
    ] {
        let approval = w.grant(&flow.run).await;
        w.change_schedule("deploy", patch).await;
        stale(&w, &flow, &approval).await;
    }
    let mut route = json!({"name": "oncall", "destination": "page"});
    for change in [json!({"name": "renamed"}), json!({"enabled": false})] {
        let approval = w.grant(&flow.run).await;
        route = route.with(change);
        w.editor.put(&format!("{ROUTES}/oncall"), route.clone()).await.expect(200);
        stale(&w, &flow, &approval).await;
    }
    assert_eq!(["build", "deploy", "page"].map(|path| w.sent(path)), [0; 3]);
}

#[tokio::test]
async fn trap_a_target_changed_mid_run_blocks_its_step() {
    let w = World::new().await;
    let behind_gate = ["build", "deploy", "verify"].map(|name| fire(name, &["hold"]));
    let run = w.start(&[&behind_gate[..], &[gate("hold", &[]), notify("page", &["hold"])]].concat()).await;
    w.set_estate(json!({"deploy": w.action("elsewhere"), "page": w.action("elsewhere")})).await;
    w.set_schedule_status("build", "paused").await;
    w.change_schedule("verify", json!({"subject_ref": "build"})).await;
    let statuses = json!({
        "hold": "gate_passed",
        "build": "failed",
        "deploy": "blocked",
        "verify": "blocked",
        "page": "blocked",
    });
    w.pass_gate(&run).await.has_steps(statuses);
    assert_eq!(["build", "deploy", "verify", "page", "elsewhere"].map(|path| w.sent(path)), [0; 5]);
}

#[tokio::test]
async fn trap_a_change_that_races_the_start_is_never_acted_on() {
    let w = World::new().await;
    let mut dispatched = 0;
    for round in 0..20 {
        w.set_estate(json!({})).await;
        let flow = w.save(&[fire("deploy", &[])]).await;
        let approval = w.grant(&flow.run).await;
        let change = async {
            linger(round / 2).await;
            match round % 2 {
                0 => w.set_estate(json!({"deploy": w.action("elsewhere")})).await,
                _ => drop(w.edit(&flow, &[fire("build", &[])]).await),
            }
        };
        let (reply, ()) = tokio::join!(w.spend(&flow.run, &approval), change);
        if reply.status != 403 {
            dispatched += usize::from(w.ended(&reply.expect(200)["run"]).await["status"] == "completed");
        }
    }
    assert_eq!(["deploy", "elsewhere", "build"].map(|path| w.sent(path)), [dispatched, 0, 0]);
}

#[tokio::test]
async fn trap_the_same_plan_keeps_its_approval() {
    let mut w = World::new().await;
    let flow = w.save(&[emit("a", &[]), emit("b", &[]), fire("deploy", &["a", "b"])]).await;
    let approval = w.grant(&flow.run).await;
    let same = json!({"plan_hash": flow.saved["plan_hash"]});
    w.edit(&flow, &[fire("deploy", &["b", "a"]), emit("b", &[]), emit("a", &[])]).await.has(same.clone());
    w.editor.patch(&flow.path, json!({"description": "reworded"})).await.expect(200).has(same.clone());
    w.edit(&flow, &[fire("build", &[])]).await;
    w.restore_first(&flow).await.expect(200).has(same);
    w.server.restart();
    w.ended(&w.spend(&flow.run, &approval).await.expect(200)["run"]).await;
    assert_eq!((w.sent("build"), w.sent("deploy")), (0, 1));
}

#[tokio::test]
async fn better_a_stale_hash_says_what_changed() {
    let w = World::new().await;
    let flow = w.save(&[wait("soak", 600, &[]), emit("untouched", &[])]).await;
    let approval = w.grant(&flow.run).await;
    w.edit(&flow, &[wait("soak", 1, &[]), emit("untouched", &[])]).await;
    let detail = stale(&w, &flow, &approval).await;
    ["soak", "seconds"].iter().for_each(|word| detail.mentions(word));
    assert!(!detail.text().contains("untouched"), "{detail}");
}

#[tokio::test]
async fn f01_an_approval_is_spent_only_on_its_exact_plan() {
    let deploy = json!({"input_schema": {"type": "object"}, "cost": 10});
    let w = World::with(json!({"deploy": deploy})).await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let input = json!({"environment": "staging", "release": 41});
    let approval = w.admin.post(&flow.run, json!({"input": input})).await.expect(202)["approval_ref"].take();
    w.approve(approval.text()).await;
    let start = |input: Value| w.admin.post(&flow.run, json!({"approval_ref": approval, "input": input}));
    let refused =
        async |input: Value, difference| start(input).await.expect(403)["detail"].mentions(difference);

    refused(input.with(json!({"environment": "prod"})), "environment").await;
    refused(input.with(json!({"release": 42})), "release").await;
    for (change, difference) in [(json!({"cost": 11}), "cost"), (w.action("elsewhere"), "elsewhere")] {
        w.set_estate(json!({"deploy": deploy.with(change)})).await;
        refused(input.clone(), difference).await;
    }
    w.set_estate(json!({"deploy": deploy})).await;
    w.edit(&flow, &[fire("deploy", &[]), fire("verify", &[])]).await;
    refused(input.clone(), "verify").await;
    w.restore_first(&flow).await.expect(200);
    assert_eq!(w.rows("op=run&op_status=blocked").await.len(), 5);
    assert_eq!(w.sent("deploy"), 0);

    let (first, second) = tokio::join!(start(input.clone()), start(input.clone()));
    assert_eq!(sorted(vec![first.status, second.status]), [200, 409]);
    w.ended(&w.viewer.items(RUNS).await[0]).await;
    assert_eq!(["deploy", "elsewhere", "verify"].map(|path| w.sent(path)), [1, 0, 0]);
    assert_eq!(w.target.received("deploy")[0].json(), input);
}

#[tokio::test]
async fn input_reaches_only_an_action_with_a_schema_that_it_fits() {
    let w =
        World::with(json!({"deploy": {"input_schema": {"type": "object", "required": ["release"]}}})).await;
    let flow = w.save(&[fire("build", &[]), fire("deploy", &[])]).await;
    w.admin.post(&flow.run, json!({"input": {"other": 1}})).await.expect(400);
    let request = json!({"input": {"release": 41}});
    let approval = w.admin.post(&flow.run, request.clone()).await.expect(202)["approval_ref"].take();
    w.approve(approval.text()).await;
    let phase = w.admin.post(&flow.run, request.with(json!({"approval_ref": approval}))).await.expect(200);
    w.ended(&phase["run"]).await;
    assert_eq!(w.target.received("build")[0].json(), json!({}));
    assert_eq!(w.target.received("deploy")[0].json(), request["input"]);
}
