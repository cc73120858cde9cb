//! Redriving a task, as it was or on a new revision.

use super::fixture::*;

fn ticketing(second: &str) -> Value {
    let ticket = json!({"tool": "build", "arguments": {"title": "$ f'{time.time()} {random.random()} {execution.id}'"}});
    json!({"name": "t", "main": [ticket, {"tool": "deploy", "arguments": {"ticket": second}}]})
}

#[tokio::test]
async fn f13_a_redrive_after_an_edit_keeps_the_ticket() {
    let w = World::new().await;
    let first = w.ended(&w.begin_with(ticketing("$ _.di"), json!({})).await).await;
    let history = w.viewer.items(&under(RUNS, &first, "entries")).await;
    w.editor.put(&member("/tasks", &first["subject"]), ticketing("$ _.id")).await.expect(200);

    let (_, same) = w.redrive(&first, json!({})).await;
    same.has(json!({"status": "failed", "detail": first["detail"], "retry_of": first["id"]}));
    let (shown, mended) = w.redrive(&same, json!({"latest": true})).await;
    shown["plan"]["retry"]["changes"]
        .mentions(r#"step main.1 arguments ticket changed from "$ _.di" to "$ _.id""#);
    shown["plan"]["retry"]["reusable"]["first"][0].mentions("build-1");
    mended.has(json!({"status": "completed", "retry_of": same["id"]}));
    assert_eq!((w.sent("build"), w.target.received("deploy")[0].json()), (1, json!({"ticket": "build-1"})));
    assert_eq!(w.viewer.items(&under(RUNS, &first, "entries")).await, history);
    w.admin.post(&under(RUNS, &first, "retry"), NO_BODY).await.expect(409);
}

#[tokio::test]
async fn a_step_that_a_revision_moves_is_not_repeated_and_one_that_it_changes_is() {
    let w = World::new().await;
    let call = |action: &str, n: u64| json!({"tool": action, "arguments": {"n": n}});
    let first = w.complete(json!([call("build", 1), call("verify", 1), {"error": "typo"}])).await;
    let revised = w.editor.create("/tasks", json!({"name": "task", "main": [{"log": "new"}, call("build", 1), call("verify", 2), call("build", 1)]})).await;
    w.redrive(&first, json!({"task_id": revised["id"]})).await.1.has(json!({"output": {"id": "build-2"}}));
    assert_eq!((w.sent("build"), w.sent("verify")), (2, 2));
}

#[tokio::test]
async fn finished_turns_and_inputs_are_kept_and_an_answer_that_failed_is_asked_again() {
    let w = World::new().await;
    w.target.script("build", [answer(400)]);
    w.target
        .script(CHAT, [calls(&[("build", json!({})), ("deploy", json!({}))]), says("not JSON"), says("{}")]);
    let agent = agent_step(&["build", "deploy"])
        .with(json!({"settings": {"response_format": {"type": "json_object"}}}));
    let run = w.begin(json!([{"wait_for_input": {"info": {}}}, agent])).await;
    w.until(&run, "it asks", |run| run["paused_reason"] == "awaiting_input").await;
    w.editor.put(&member("/executions", &run), json!({"input": 1})).await.expect(200);
    w.ended(&run).await["detail"].mentions("not the JSON");
    w.redrive(&run, json!({})).await.1.has(json!({"output": "{}"}));
    assert_eq!((w.sent(CHAT), w.sent("build"), w.sent("deploy")), (3, 1, 1));
}

#[tokio::test]
async fn a_model_that_starts_afresh_repeats_no_effect_unasked() {
    let w = World::new().await;
    let paying = |arguments: &str| calls(&[("deploy", json!(arguments))]);
    w.target.script(
        CHAT,
        [
            paying(r#"{"to": "A", "sum": 20}"#),
            answer(400),
            paying(r#"{"sum": 20.0, "to": "A"}"#),
            paying(r#"{"to": "A", "sum": 19.99}"#),
        ],
    );
    let first = w.complete(json!([agent_step(&["deploy"])])).await;
    let revised = json!({"name": "task", "main": [{"log": "new"}, agent_step(&["deploy"]).with(json!({"prompt": "Take care."}))]});
    let (path, request) =
        (under(RUNS, &first, "retry"), json!({"task_id": w.editor.create("/tasks", revised).await["id"]}));
    let approval = w.editor.post(&path, request.clone()).await.expect(202)["approval_ref"].take();
    w.approve(approval.text()).await;
    let again =
        w.editor.post(&path, request.with(json!({"approval_ref": approval}))).await.expect(200)["run"].take();
    let asked = w.awaited(&again, 1).await.remove(0);
    asked["call"]["warning"].mentions("may repeat");
    assert_eq!((w.sent("deploy"), asked["call"]["arguments"]["sum"].to_string()), (1, "19.99".into()));
}

#[tokio::test]
async fn a_graph_is_retried_on_its_latest_revision_without_the_steps_that_stayed() {
    let w = World::new().await;
    w.target.script("deploy", [answer(400)]);
    let flow = w.save(&[fire("build", &[]), fire("deploy", &["build"])]).await;
    let first = w.ended(&w.launch(&flow).await).await;
    w.edit(&flow, &[fire("build", &[]), fire("verify", &["build"])]).await;
    let (shown, again) = w.redrive(&first, json!({"latest": true})).await;
    shown["plan"]["retry"]["changes"].mentions("step verify was added");
    assert_eq!((&again["status"], w.sent("build"), w.sent("verify")), (&json!("completed"), 1, 1));
}
