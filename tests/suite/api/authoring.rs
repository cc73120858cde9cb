//! What a graph may hold, and how one that may not is refused (promises 1 to 11).

use super::fixture::*;

/// Asserts that the graph is refused on account of `culprit`, and gives the error.
async fn refused(w: &World, steps: &[Value], culprit: &str) -> Value {
    let error = w.try_save(steps).await.expect(400)["error"].take();
    error.has(json!({"step_ref": culprit}))["message"].mentions(culprit);
    error
}

fn leaves(hub: &str, count: usize, after: &[&str]) -> Vec<Value> {
    (0..count).map(|n| emit(&format!("{hub}-{n}"), after)).collect()
}

fn fan_out(hub: &str, count: usize) -> Vec<Value> {
    [vec![emit(hub, &[])], leaves(hub, count, &[hub])].concat()
}

fn fan_in(hub: &str, count: usize) -> Vec<Value> {
    let sources = leaves(hub, count, &[]);
    let sink = emit(hub, &[]).with(json!({"depends_on": column(&sources, "ref")}));
    [sources, vec![sink]].concat()
}

#[tokio::test]
async fn promise_01_release_train_needs_the_write_tier() {
    let w = World::new().await;
    let schedule = w.editor.create(SCHEDULES, schedule_of("deploy")).await;
    let request = r#"{
    "name": "release-train",
    "steps": [
      {"ref":"announce","kind":"eventing-emit","config":{"label":"starting"},"depends_on":[]},
      {"ref":"hold","kind":"approval-gate","config":{"reason":"release window"},"depends_on":["announce"]},
      {"ref":"deploy","kind":"schedule-fire","config":{"schedule_id":"<id>"},"depends_on":["hold"]}
    ]}"#
    .replace("<id>", schedule["id"].text());
    w.viewer.send("POST", WORKFLOWS, &request).await.expect(403);
    let saved = w.editor.send("POST", WORKFLOWS, &request).await.expect(201);
    saved.has(serde_json::from_str(&request).unwrap());
    saved.has(json!({"enabled": true, "version": 1, "step_count": 3, "owner_actor": "user:editor"}));
    assert_eq!(w.viewer.read(&member(WORKFLOWS, &saved)).await, saved);
    w.editor.send("POST", WORKFLOWS, &request).await.expect(409);
}

#[tokio::test]
async fn promise_02_no_step_names_a_command_url_or_payload() {
    let w = World::new().await;
    let url = w.target.url("deploy");
    for (kind, config) in [
        ("http", json!({"url": url})),
        ("command", json!({"command": ["true"]})),
        ("deliver", json!({"to": "oncall"})),
        ("schedule-fire", json!({"schedule_id": "deploy", "url": url})),
        ("schedule-fire", json!({"schedule_id": "deploy", "payload": {"force": true}})),
        ("notify-test", json!({"route_id": url})),
    ] {
        refused(&w, &[step("reach", kind, config, &[])], "reach").await;
    }
}

#[tokio::test]
async fn promise_03_configs_are_typed() {
    let w = World::new().await;
    for good in [fire("deploy", &[]), emit("say", &[]), notify("page", &[]), wait("rest", 1, &[])] {
        let key = good["config"].as_object().unwrap().keys().next().unwrap();
        for config in [json!({}), good["config"].with(json!({"extra": 1})), json!({key: [true]})] {
            refused(&w, &[good.with(json!({"config": config}))], good["ref"].text()).await;
        }
        w.save(&[good]).await;
    }
    refused(&w, &[step("hold", "approval-gate", json!({"reasn": "typo"}), &[])], "hold").await;
    w.save(&[step("hold", "approval-gate", json!({}), &[])]).await;
}

#[tokio::test]
async fn promise_04_refs_are_unique_and_well_formed() {
    let w = World::new().await;
    refused(&w, &[emit("twin", &[]), wait("twin", 1, &[])], "twin").await;
    for name in ["Upper", "-dash", "two words", &"a".repeat(65)] {
        refused(&w, &[emit(name, &[])], name).await;
    }
    w.save(&[emit("0_a-b", &[]), emit(&"a".repeat(64), &[])]).await;
}

#[tokio::test]
async fn promise_05_cycles_are_refused() {
    let w = World::new().await;
    refused(&w, &[emit("selfish", &["selfish"])], "selfish").await;
    w.try_save(&[emit("a", &["c"]), emit("b", &["a"]), emit("c", &["b"])]).await.expect(400);
    w.save(&[emit("a", &[]), emit("b", &["a"]), emit("c", &["a"]), emit("d", &["b", "c"])]).await;
}

#[tokio::test]
async fn promise_06_dependencies_exist_and_do_not_repeat() {
    let w = World::new().await;
    refused(&w, &[emit("orphan", &["absent"])], "orphan").await["message"].mentions("absent");
    refused(&w, &[emit("first", &[]), emit("second", &["first", "first"])], "second").await;
}

#[tokio::test]
async fn promise_07_excess_fan_is_refused() {
    let w = World::new().await;
    for fan in [fan_in, fan_out] {
        w.save(&fan("hub", 8)).await;
        refused(&w, &fan("hub", 9), "hub").await;
    }
}

#[tokio::test]
async fn promise_08_missing_or_retired_targets_are_refused() {
    let w = World::new().await;
    refused(&w, &[fire("absent", &[])], "absent").await;
    refused(&w, &[step("page", "notify-test", json!({"route_id": UNKNOWN_ID}), &[])], "page").await;
    w.set_schedule_status("deploy", "retired").await;
    let error = refused(&w, &release_train(), "deploy").await;
    error.has(json!({"message": "step deploy: schedule deploy is retired"}));
}

#[tokio::test]
async fn promise_09_waits_last_from_a_second_to_a_day() {
    let w = World::new().await;
    for seconds in [json!(0), json!(-1), json!(86_401), json!(1.5), json!("5")] {
        refused(&w, &[step("rest", "wait", json!({"seconds": seconds}), &[])], "rest").await;
    }
    w.save(&[wait("short", 1, &[]), wait("long", 86_400, &[])]).await;
}

#[tokio::test]
async fn promise_10_a_refused_graph_stores_nothing() {
    let w = World::new().await;
    let draft = json!({"name": "draft", "steps": [emit("good", &[]), wait("bad", 0, &[])]});
    w.editor.post(WORKFLOWS, draft).await.expect(400);
    assert!(w.viewer.items(WORKFLOWS).await.is_empty());
    w.editor.create(WORKFLOWS, json!({"name": "draft"})).await.has(json!({"step_count": 0}));
}

#[tokio::test]
async fn promise_11_a_refusal_names_the_step() {
    let w = World::new().await;
    let steps = [emit("before", &[]), wait("culprit", 0, &["before"]), emit("after", &["culprit"])];
    let error = refused(&w, &steps, "culprit").await;
    let flow = w.save(&[]).await;
    let on_edit = w.editor.put(&flow.at("steps"), json!({"steps": steps})).await.expect(400);
    on_edit["error"].has(json!({"step_ref": "culprit", "message": error["message"]}));
}

#[tokio::test]
async fn trap_the_smallest_ref_is_blamed_for_fan_out() {
    let w = World::new().await;
    for hubs in [["alpha", "omega"], ["omega", "alpha"]] {
        refused(&w, &hubs.map(|hub| fan_out(hub, 9)).concat(), "alpha").await;
    }
}

#[tokio::test]
async fn better_a_cycle_is_named_with_a_member() {
    let w = World::new().await;
    let steps = [emit("bystander", &["ping"]), emit("ping", &["pong"]), emit("pong", &["ping"])];
    let error = w.try_save(&steps).await.expect(400)["error"].take();
    assert!(["ping", "pong"].contains(&error["step_ref"].text()), "{error}");
    ["cycle", "ping", "pong"].iter().for_each(|word| error["message"].mentions(word));
}

#[tokio::test]
async fn better_long_text_is_refused_and_not_cut() {
    let w = World::new().await;
    // Two bytes each, since the limits count characters.
    for (excess, status) in [(1, 400), (0, 201)] {
        let (short, long) = ("é".repeat(200 + excess), "é".repeat(2_000 + excess));
        for draft in [
            json!({"name": short}),
            json!({"name": "described", "description": long}),
            json!({"name": "label", "steps": [step("say", "eventing-emit", json!({"label": short}), &[])]}),
            json!({
                "name": "reason",
                "steps": [step("hold", "approval-gate", json!({"reason": short}), &[])],
            }),
        ] {
            let reply = w.editor.post(WORKFLOWS, draft.clone()).await.expect(status);
            if status == 201 {
                reply.has(draft);
            }
        }
    }
}

#[tokio::test]
async fn better_no_dependencies_is_an_empty_list() {
    let w = World::new().await;
    let flow = w.save(&[json!({"ref": "say", "kind": "eventing-emit", "config": {"label": "hello"}})]).await;
    for view in [&flow.saved, &w.dry_run(&flow).await, &w.launch(&flow).await] {
        view.step("say").has(json!({"depends_on": []}));
    }
}

#[tokio::test]
async fn a_graph_holds_fifty_steps_and_a_tenant_two_hundred_graphs() {
    let w = World::new().await;
    w.try_save(&leaves("step", 51, &[])).await.expect(400);
    let first = w.save(&leaves("step", 50, &[])).await;
    for _ in 1..200 {
        w.save(&[]).await;
    }
    w.try_save(&[]).await.expect(422);
    let page = w.viewer.read(WORKFLOWS).await;
    assert_eq!(page.has(json!({"has_more": true}))["items"].list().len(), 100);
    page["items"][0].has(json!({"id": first.id, "step_count": 50, "steps": null}));
}
