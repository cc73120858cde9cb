//! Long loops: their width, limits across runs, and carrying on past items that fail.

use super::fixture::*;
use std::collections::BTreeSet;

fn echo(request: &crate::support::Received) -> Answer {
    Answer::new(200, request.json()["n"].take())
}

#[tokio::test]
async fn f10_a_map_keeps_its_width_and_its_order_through_a_restart() {
    let mut w = World::with(json!({"deploy": {"idempotent": true, "timeout": "5s", "attempts": 20}})).await;
    w.target.respond("deploy", |request| echo(request).after(request.json()["n"].as_u64().unwrap() * 7 % 11));
    let run = w.begin(json!([map_of(500, "deploy").with(json!({"parallelism": 4}))])).await;
    w.target.await_requests("deploy", 200).await;
    w.server.restart_gracefully().await;
    assert_eq!(w.ended(&run).await["output"], (0..500).collect::<Value>());
    let sent = w.target.received("deploy");
    let effects: BTreeSet<_> = sent.iter().map(|call| (call.header("idempotency-key"), &call.text)).collect();
    assert_eq!((effects.len(), w.target.most_at_once()), (500, 4));
}

#[tokio::test]
async fn max_concurrent_holds_across_runs_and_a_batch_does_not_starve_a_small_one() {
    let w = World::with(json!({"deploy": {"max_concurrent": 3}})).await;
    w.target.respond("deploy", |request| echo(request).held().after(5));
    let batch = w.begin(json!([map_of(60, "deploy")])).await;
    w.target.await_requests("deploy", 3).await;
    let small = w.begin(json!([{"tool": "deploy", "arguments": {"n": "small"}}])).await;
    let graph = w.start(&[fire("deploy", &[])]).await;
    for (run, step) in [(&small, "main.0"), (&graph, "deploy")] {
        w.reached(run, step, "waiting").await.step(step)["detail"].mentions("deploy takes 3 call(s) at once");
    }
    w.target.release();
    for run in [&small, &graph, &batch] {
        w.ended(run).await.has(json!({"status": "completed"}));
    }
    let turn = w.target.received("deploy").iter().position(|call| call.text.contains("small")).unwrap();
    assert!(turn < 12 && w.target.most_at_once() == 3, "its turn was {turn}");
}

#[tokio::test]
async fn a_cancelled_run_gives_up_its_places_and_its_turn() {
    let w = World::with(json!({"deploy": {"max_concurrent": 1}})).await;
    w.target.script("deploy", [answer(200).held()]);
    let first = w.begin(json!([map_of(5, "deploy")])).await;
    w.target.await_requests("deploy", 1).await;
    let second = w.begin(json!([map_of(2, "deploy")])).await;
    w.reached(&second, "main.0", "waiting").await;
    w.cancel(&first).await.expect(200);
    w.target.release();
    assert_eq!((&w.ended(&second).await["status"], w.sent("deploy")), (&json!("completed"), 3));
}

#[tokio::test]
async fn a_rate_slows_a_run_without_failing_it() {
    let w = World::with(json!({"deploy": {"rate": "4/500ms"}})).await;
    let run = w.complete(json!([map_of(10, "deploy")])).await;
    let starts: Vec<i64> =
        w.entries(&run, "intent").await.iter().map(|intent| intent["at"].millis()).collect();
    assert!(starts.len() == 10 && starts.windows(5).all(|five| five[4] - five[0] >= 500), "{starts:?}");
}

#[tokio::test]
async fn a_loop_carries_on_past_failures_at_any_depth_and_a_redrive_repeats_only_those() {
    let w = World::new().await;
    w.target
        .respond("deploy", |request| if request.text.contains('3') { answer(400) } else { echo(request) });
    let inner = json!([{"parallel": [{"tool": "deploy", "arguments": {"n": "$ _"}}, {"tool": "build", "arguments": {"n": "$ _"}}]}, {"evaluate": {"n": "$ _[0]"}}]);
    let main = json!([{"over": "$ range(15)", "map": {"workflow": "inner"}, "on_error": "continue", "parallelism": 4}]);
    let run =
        w.ended(&w.begin_with(json!({"name": "t", "main": main, "inner": inner}), json!({})).await).await;
    run.has(json!({"status": "completed", "failed_items": 2}));
    assert_eq!((&run["output"][2], &run["output"][13]["item"]), (&json!({"n": 2}), &json!(13)));
    run["output"][3]["error"].mentions("400");

    w.target.respond("deploy", echo);
    let (_, again) = w.redrive(&run, json!({})).await;
    assert_eq!(again["output"], (0..15).map(|n| json!({"n": n})).collect::<Value>());
    assert_eq!((w.sent("deploy"), w.sent("build"), &again["failed_items"]), (17, 15, &Value::Null));
    w.admin.post(&under(RUNS, &again, "retry"), NO_BODY).await.expect(409);
}

#[tokio::test]
async fn a_changed_target_ends_even_a_loop_that_carries_on() {
    let w = World::new().await;
    let queued = w
        .queue(
            json!({"name": "t", "main": [map_of(5, "deploy").with(json!({"on_error": "continue"}))]}),
            json!({}),
        )
        .await;
    w.set_estate(json!({"deploy": w.action("elsewhere")})).await;
    w.release(&queued).await["error"].mentions("changed after approval");
}
