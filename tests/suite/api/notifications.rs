//! Routes: the tests that they carry (promise 28), and the events that they select.

use super::fixture::*;

/// A route for signals to `page`, with these further fields.
async fn route(w: &World, fields: Value) -> Value {
    let route = json!({"name": "signals", "destination": "page", "match_types": ["workflow.signal"]});
    w.editor.create(ROUTES, route.with(fields)).await
}

/// The labels of the signals that `page` has had, sorted, once there are at least `count`.
async fn labels(w: &World, count: usize) -> Vec<String> {
    w.target.await_requests("page", count).await;
    linger(300).await;
    let signals = w.target.received("page");
    let mut labels: Vec<String> =
        signals.iter().map(|got| got.json()["Payload"]["label"].text().into()).collect();
    labels.sort();
    labels
}

#[tokio::test]
async fn promise_28_a_notify_step_sends_a_test_through_its_route() {
    let w = World::new().await;
    let run = w.finish(&[notify("alert", &[])]).await;
    run.has(json!({"status": "completed"})).has_steps(json!({"alert": "notified"}));
    assert_eq!(w.sent("page"), 1);
    w.target.received("page")[0].json()["Type"].mentions("test");
    assert_eq!(ops(&w.rows("step_ref=alert").await), ["run_step dispatched"]);
}

#[tokio::test]
async fn better_notified_means_delivered() {
    let w = World::new().await;
    w.target.script("page", [answer(404)]);
    w.finish(&[notify("alert", &[])])
        .await
        .has(json!({"status": "failed"}))
        .has_steps(json!({"alert": "failed"}));
    assert_eq!(w.sent("page"), 1);
}

#[tokio::test]
async fn a_route_reaches_only_actions_that_notify() {
    let w = World::new().await;
    assert_eq!(column(&w.viewer.items("/v1/m/notify/destinations").await, "name"), json!(["page"]));
    let saved = route(&w, json!({})).await;
    let path = member(ROUTES, saved.has(json!({"enabled": true, "owner_actor": "user:editor"})));
    for destination in ["deploy", "absent", &w.target.url("page")] {
        let request = json!({"name": "side door", "destination": destination});
        w.editor.post(ROUTES, request.clone()).await.expect(400);
        w.editor.put(&path, request).await.expect(400);
    }
    w.editor.post(ROUTES, json!({"name": "signals", "destination": "page"})).await.expect(409);
    assert_eq!(w.viewer.read(&path).await, saved);
    w.admin.delete(&path).await.expect(204);
    assert_eq!(column(&w.viewer.items(ROUTES).await, "id"), json!(["oncall"]));
}

#[tokio::test]
async fn testing_a_route_reports_what_became_of_the_test() {
    let w = World::new().await;
    w.target.script("page", [answer(200), answer(403)]);
    for status in ["delivered", "failed"] {
        let result = w.admin.post(&format!("{ROUTES}/oncall/test"), NO_BODY).await.expect(200);
        result.has(json!({"destination": "page", "status": status}));
    }
    assert_eq!(w.sent("page"), 2);
}

#[tokio::test]
async fn a_route_gets_only_the_events_that_match() {
    let w = World::new().await;
    for fields in [
        json!({"name": "matches", "match_kinds": ["wanted"], "match_subject_kinds": ["workflow"]}),
        json!({"name": "disabled", "enabled": false}),
        json!({"name": "by type", "match_types": ["finding.reported"]}),
        json!({"name": "by source", "match_sources": ["security"]}),
        json!({"name": "by subject", "match_subject_kinds": ["budget"]}),
        json!({"name": "by severity", "min_severity": "critical"}),
    ] {
        route(&w, fields).await;
    }
    w.finish(&[emit("unwanted", &[]), emit("wanted", &["unwanted"])]).await;
    assert_eq!(labels(&w, 1).await, ["wanted"]);
}

#[tokio::test]
async fn a_route_drops_repeats_within_its_dedup_window() {
    let w = World::new().await;
    route(&w, json!({"dedup_window_seconds": 3_600})).await;
    let flow = w.save(&[emit("one", &[]), emit("two", &[])]).await;
    for _ in 0..2 {
        w.ended(&w.launch(&flow).await).await;
    }
    assert_eq!(labels(&w, 2).await, ["one", "two"]);
}

#[tokio::test]
async fn a_throttled_route_is_silent_for_its_window() {
    let w = World::new().await;
    let saved = route(&w, json!({"throttle_window_seconds": 3_600})).await;
    w.finish(&[emit("first", &[]), emit("second", &["first"])]).await;
    w.finish(&[emit("third", &[])]).await;
    assert_eq!(labels(&w, 1).await, ["first"]);

    let brief = json!({
        "name": "brief",
        "destination": "page",
        "match_types": saved["match_types"],
        "throttle_window_seconds": 1,
    });
    w.editor.put(&member(ROUTES, &saved), brief).await.expect(200);
    linger(1_100).await;
    w.finish(&[emit("fourth", &[])]).await;
    assert_eq!(labels(&w, 2).await, ["first", "fourth"]);
}
