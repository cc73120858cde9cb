//! Subscriptions, and the signed events that they get (promises 29 and 30).

use super::fixture::*;
use crate::support::Received;
use hmac::{Hmac, KeyInit, Mac};

const SIGNAL: &str = "workflow.signal";

fn assert_signed(delivery: &Received, subscription: &Value) {
    let time = delivery.header("x-olivares-timestamp");
    let mac = Hmac::<sha2::Sha256>::new_from_slice(subscription["secret"].text().as_bytes()).unwrap();
    let digest = hex::encode(mac.chain_update(format!("{time}.{}", delivery.text)).finalize().into_bytes());
    assert_eq!(delivery.header("x-olivares-signature"), format!("t={time},v1={digest}"));
}

/// Subscribes to signals, with retries that begin after a second, at a path that gives these answers.
async fn flaky(w: &World, name: &str, attempts: u32, answers: impl IntoIterator<Item = Answer>) -> Value {
    w.target.script(&format!("hooks/{name}"), answers);
    let retries = json!({"max_attempts": attempts, "initial_interval_seconds": 1});
    w.editor.create(SUBSCRIPTIONS, w.subscription(name, &[SIGNAL]).with(retries)).await
}

#[tokio::test]
async fn promise_29_no_label_forges_another_type_of_event() {
    let w = World::new().await;
    w.subscribe("signals", &[SIGNAL]).await;
    w.subscribe("findings", &["finding.reported"]).await;
    let labels = ["edge.observed", "finding.reported", r#""},"Type":"edge.observed"#];
    for (earlier, label) in labels.into_iter().enumerate() {
        w.finish(&[step("say", "eventing-emit", json!({"label": label}), &[])]).await;
        let delivery = &w.target.await_requests("hooks/signals", earlier + 1).await[earlier];
        delivery.json().has(json!({"Type": SIGNAL}))["Payload"].has(json!({"label": label}));
        assert_eq!(delivery.header("x-olivares-event-type"), SIGNAL);
    }
    assert_eq!(w.sent("hooks/findings"), 0);
}

#[tokio::test]
async fn promise_30_subscribers_with_access_get_the_signal_signed() {
    let w = World::new().await;
    let subscriptions = [w.subscribe("one", &[SIGNAL]).await, w.subscribe("two", &[SIGNAL]).await];
    assert_ne!(subscriptions[0]["secret"], subscriptions[1]["secret"]);
    let leaver = w.owner.enrol("leaver", "write", &[]).await;
    leaver.create(SUBSCRIPTIONS, w.subscription("revoked", &[SIGNAL])).await;
    w.owner.delete(&format!("{TOKENS}/leaver")).await.expect(204);
    w.editor.create(SUBSCRIPTIONS, w.subscription("off", &[SIGNAL]).with(json!({"enabled": false}))).await;

    let run = w.start(&release_train()).await;
    let payload = json!({
        "workflow_ref": run["workflow_ref"],
        "run_ref": run["id"],
        "step_ref": "announce",
        "label": "starting",
    });
    for subscription in &subscriptions {
        let delivery =
            &w.target.await_requests(&format!("hooks/{}", subscription["name"].text()), 1).await[0];
        assert_signed(delivery, subscription);
        let event = delivery.json();
        event.has(json!({"ID": delivery.header("x-olivares-event"), "Tenant": "acme", "Payload": payload}));
        assert!(event["Seq"].is_number() && event["Source"].is_string(), "{event}");
        assert!(event["Time"].millis() >= run["started_at"].millis(), "{event}");
    }
    linger(200).await;
    assert_eq!((w.sent("hooks/revoked"), w.sent("hooks/off")), (0, 0));
}

#[tokio::test]
async fn a_subscription_shows_its_secret_once_and_stays_inside_the_estate() {
    let (w, outside) = (World::new().await, Target::start().await);
    let request = w.subscription("events", &[SIGNAL]);
    for endpoint in [outside.url("hooks/a"), w.target.url("deploy"), w.target.url("hooks/../deploy")] {
        w.editor.post(SUBSCRIPTIONS, request.with(json!({"endpoint": endpoint}))).await.expect(400);
    }
    let saved = w.editor.create(SUBSCRIPTIONS, request.clone()).await;
    let path = member(SUBSCRIPTIONS, saved.has(request.clone()).has(json!({"role": "viewer"})));
    let promoted = w.editor.put(&path, request.with(json!({"role": "owner"}))).await.expect(200);
    promoted.has(json!({"role": "editor", "secret_hint": saved["secret_hint"].text()}));
    for view in [promoted, w.owner.read(&path).await, w.owner.read(SUBSCRIPTIONS).await] {
        assert!(!view.to_string().contains(saved["secret"].text()), "{view}");
    }
    w.admin.delete(&path).await.expect(204);
    w.viewer.get(&path).await.expect(404);
}

#[tokio::test]
async fn approvals_and_findings_are_published() {
    let w = World::new().await;
    let types = ["approval.requested", "approval.resolved", "finding.reported"];
    for name in types {
        w.subscribe(name, &[name]).await;
    }
    w.policy(RUN_ACTION, json!({"required_approvals": 9})).await;
    let approval = w.ask(&w.save(&release_train()).await.run).await;
    w.approver.vote(&approval, "reject").await.expect(200);
    let finding = w.viewer.items(FINDINGS).await.remove(0);
    for (name, about) in types.into_iter().zip([&approval, &approval, finding["id"].text()]) {
        let event = w.target.await_requests(&format!("hooks/{name}"), 1).await[0].json();
        assert!(event.has(json!({"Type": name}))["Payload"].to_string().contains(about), "{event}");
    }
}

#[tokio::test]
async fn a_delivery_is_retried_only_after_a_passing_failure() {
    let w = World::new().await;
    let mut retried = Vec::new();
    for status in [408, 425, 429, 500, 503] {
        retried.push(flaky(&w, &status.to_string(), 5, [answer(status)]).await);
    }
    flaky(&w, "refuses", 5, [answer(400)]).await;
    flaky(&w, "redirects", 5, [with_header(answer(307), "location", &w.target.url("deploy"))]).await;
    flaky(&w, "down", 2, vec![answer(503); 3]).await;
    w.finish(&[emit("say", &[])]).await.has(json!({"status": "completed"}));

    for subscription in &retried {
        let attempts = w.target.await_requests(&format!("hooks/{}", subscription["name"].text()), 2).await;
        assert_eq!(attempts[0].header("x-olivares-event"), attempts[1].header("x-olivares-event"));
        assert_eq!(attempts[0].text, attempts[1].text);
        assert_signed(&attempts[1], subscription);
    }
    w.target.await_requests("hooks/down", 2).await;
    linger(2_700).await;
    let paths = ["hooks/503", "hooks/down", "hooks/refuses", "hooks/redirects", "deploy"];
    assert_eq!(paths.map(|path| w.sent(path)), [2, 2, 1, 1, 0]);
}

#[tokio::test]
async fn trap_a_stop_parks_webhooks_but_not_governance_events() {
    let w = World::new().await;
    flaky(&w, "signals", 2, [answer(503).held()]).await;
    w.subscribe("governance", &["approval.requested"]).await;
    w.finish(&[emit("say", &[])]).await;
    w.target.await_requests("hooks/signals", 1).await;
    w.target.await_requests("hooks/governance", 1).await;
    let stop = w.stop_estate().await;
    w.target.release();

    w.reenable(&stop).await.expect(202);
    w.target.await_requests("hooks/governance", 2).await;
    linger(1_600).await;
    assert_eq!(w.sent("hooks/signals"), 1);
    // The one attempt that is left must have survived the stop.
    w.lift(&stop).await;
    w.target.await_requests("hooks/signals", 2).await;
}
