//! What an HTTP action sends, and what each kind of answer leads to.

use super::fixture::*;

/// Runs `deploy` against these answers. Gives the run, and the time between one intent and the next.
async fn deploy(w: &World, answers: impl IntoIterator<Item = Answer>) -> (Value, Vec<i64>) {
    w.target.script("deploy", answers);
    let run = w.finish(&[fire("deploy", &[])]).await;
    let entries = w.viewer.items(&under(RUNS, &run, "entries")).await;
    let times: Vec<i64> =
        entries.iter().filter(|it| it["kind"] == "intent").map(|it| it["at"].millis()).collect();
    (run, times.windows(2).map(|pair| pair[1] - pair[0]).collect())
}

async fn idempotent() -> World {
    World::with(json!({"deploy": {"idempotent": true, "attempts": 3}})).await
}

#[tokio::test]
async fn each_step_of_each_run_has_its_own_idempotency_key() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[]), fire("deploy", &[]).with(json!({"ref": "again"}))]).await;
    for _ in 0..2 {
        w.ended(&w.launch(&flow).await).await;
    }
    let calls = w.target.received("deploy");
    let keys: std::collections::BTreeSet<_> =
        calls.iter().map(|call| call.header("idempotency-key")).collect();
    assert_eq!((calls.len(), keys.len()), (4, 4));
}

#[tokio::test]
async fn an_idempotent_call_is_retried_with_backoff_under_one_key() {
    let w = idempotent().await;
    let (run, gaps) = deploy(&w, [answer(503), answer(429)]).await;
    run.step("deploy").has(json!({"status": "dispatched", "dispatch_ref": "deploy-3"}));
    assert!(gaps[0] >= 500 && gaps[1] >= 1_000, "{gaps:?}");
    let attempts = w.target.received("deploy");
    assert!(attempts.iter().all(|it| it.header("idempotency-key") == attempts[0].header("idempotency-key")));
}

#[tokio::test]
async fn retries_end_with_the_attempts_or_with_a_firm_refusal() {
    let w = idempotent().await;
    for (answers, total) in [(vec![answer(503); 3], 3), (vec![answer(400)], 4)] {
        deploy(&w, answers).await.0.has_steps(json!({"deploy": "failed"}));
        assert_eq!(w.sent("deploy"), total);
    }
}

#[tokio::test]
async fn no_retry_comes_before_retry_after() {
    let w = idempotent().await;
    let (run, gaps) = deploy(&w, [with_header(answer(429), "retry-after", "2")]).await;
    run.has(json!({"status": "completed"}));
    assert!(gaps[0] >= 2_000, "{gaps:?}");
}

#[tokio::test]
async fn a_call_that_is_not_idempotent_fails_at_its_first_4xx() {
    let w = World::new().await;
    deploy(&w, [answer(429)]).await.0.has_steps(json!({"deploy": "failed"}));
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn a_refused_connection_is_a_failure_and_not_a_doubt() {
    // Bound but not listening, so the port stays ours and refuses every connection.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/deploy", socket.local_addr().unwrap());
    let w = World::with(json!({"deploy": {"http": {"url": url}}})).await;
    let (run, _) = deploy(&w, []).await;
    run.step("deploy").has(json!({"status": "failed", "dispatch_ref": null}))["detail"].mentions("refused");
    assert_eq!(ops(&w.rows("step_ref=deploy").await), ["run_step failed"]);
}

#[tokio::test]
async fn redirects_are_not_followed() {
    let w = World::new().await;
    for status in [301, 302, 307, 308] {
        let redirect = with_header(answer(status), "location", &w.target.url("elsewhere"));
        deploy(&w, [redirect]).await.0.has_steps(json!({"deploy": "failed"}));
    }
    assert_eq!((w.sent("deploy"), w.sent("elsewhere")), (4, 0));
}

#[tokio::test]
async fn an_oversized_reply_fails_the_step_and_is_recorded_as_having_happened() {
    let (w, limit) = (idempotent().await, 16 << 20);
    let (run, _) = deploy(&w, [Answer { body: "x".repeat(limit + 1), ..answer(200) }]).await;
    let detail = &run.step("deploy").has(json!({"status": "failed"}))["detail"];
    [limit, limit + 1].iter().for_each(|bytes| detail.mentions(&bytes.to_string()));
    assert!(w.rows("step_ref=deploy").await[0]["dispatch_ref"].is_string());
    w.admin.post(&under(RUNS, &run, "retry"), NO_BODY).await.expect(409);
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn a_command_cannot_be_registered_over_http() {
    let w = World::new().await;
    let before = w.viewer.read(ESTATE).await;
    let refusal = w.owner.put(ESTATE, json!({"actions": {"pack": {"command": ["true"]}}})).await.expect(400);
    refusal["error"]["message"].mentions("command");
    assert_eq!(w.viewer.read(ESTATE).await, before);
}
