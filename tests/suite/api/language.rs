//! The task language, through Julep's routes.
//!
//! `runs.jsonl` holds model-written tasks, each with the transitions that Julep itself made of it.

use super::fixture::*;

fn execution_path(execution: &Value) -> String {
    format!("/executions/{}", execution["id"].as_str().unwrap())
}

async fn execute(client: &Client, task: Value, input: Value) -> String {
    let agent = client.post("/agents", json!({"name": "agent"})).await.expect(201);
    let task = client.post(&under("/agents", &agent, "tasks"), task).await.expect(201);
    execution_path(
        &client.post(&under("/tasks", &task, "executions"), json!({"input": input})).await.expect(201),
    )
}

async fn approve(w: &World, execution: &str) {
    let approval = w.editor.get(execution).await.expect(200)["metadata"]["approval_ref"].clone();
    w.approver
        .post(
            &format!("{APPROVALS}/{}/decisions", approval.as_str().unwrap()),
            json!({"decision": "approve"}),
        )
        .await
        .expect(200);
}

async fn at_rest(client: &Client, execution: &str) -> Value {
    let is_resting =
        |it: &Value| !["queued", "starting", "running"].contains(&it["status"].as_str().unwrap());
    eventually("the execution rests", async || {
        Some(client.get(&format!("{execution}?wait=5")).await.expect(200)).filter(is_resting)
    })
    .await
}

async fn transitions(client: &Client, execution: &str, query: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    loop {
        let page =
            client.get(&format!("{execution}/transitions?offset={}&{query}", rows.len())).await.expect(200);
        match page["items"].as_array().unwrap() {
            items if items.is_empty() => return rows,
            items => rows.extend(items.clone()),
        }
    }
}

/// With keys sorted, and the ids of tool calls made alike.
fn comparable(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    if value["type"] == "function" {
        value["id"] = "call_ID".into();
    }
    value.to_string()
}

fn outline(row: &Value) -> String {
    let cursor = |cursor: &Value| format!("{}[{}]", cursor["workflow"], cursor["step"]);
    format!(
        "{} {} {} {} {}",
        cursor(&row["current"]),
        row["type"],
        cursor(&row["next"]),
        comparable(&row["output"]),
        row["step_label"]
    )
}

async fn replay(client: &Client, case: Value) {
    let (id, resumes) = (&case["id"], case["resumes"].as_array().unwrap());
    let execution = execute(client, case["task"].clone(), case["input"].clone()).await;
    for input in resumes {
        assert_eq!(at_rest(client, &execution).await["status"], "awaiting_input", "{id}");
        client.put(&execution, json!({"status": "running", "input": input})).await.expect(200);
    }
    let (ended, rows) =
        (at_rest(client, &execution).await, transitions(client, &execution, "direction=asc").await);
    assert_eq!(ended["status"], case["status"], "{id}: {ended}");
    let count = |kind: &str| rows.iter().filter(|row| row["type"] == kind).count();
    assert_eq!(
        (count("resume"), count("error")),
        (resumes.len(), usize::from(case["status"] == "failed")),
        "{id}"
    );
    if case["status"] == "failed" {
        return;
    }
    assert_eq!(comparable(&ended["output"]), comparable(&case["output"]), "{id}");
    let ordered = |rows: &[Value]| {
        let mut lines: Vec<String> = rows.iter().filter(|row| row["type"] != "resume").map(outline).collect();
        if lines.iter().any(|line| line.contains("PAR:")) {
            lines.sort_by_key(|line| Some(line.clone()).filter(|line| !line.starts_with("\"main\"")));
        }
        lines
    };
    assert_eq!(ordered(&rows), ordered(case["transitions"].as_array().unwrap()), "{id}");
}

#[tokio::test]
async fn every_run_of_the_corpus_makes_the_transitions_that_julep_made() {
    let w = World::new().await;
    let cases: Vec<Value> =
        include_str!("runs.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for cases in cases.chunks(8) {
        futures_util::future::join_all(cases.iter().map(|case| replay(&w.editor, case.clone()))).await;
    }
}

fn task(main: Value) -> Value {
    json!({"name": "task", "main": main})
}

#[tokio::test]
async fn parallel_steps_share_an_input_and_their_waits_are_answered_oldest_first() {
    let w = World::new().await;
    let ask = |who: &str| json!({"wait_for_input": {"info": {"who": who, "about": "$ _.topic"}}});
    let steps = json!([{"parallel": [ask("first"), {"set": {"k": "$ 1"}}, ask("second")]}, {"evaluate": {"all": "$ _", "k": "$ state.k"}}]);
    let execution = execute(&w.editor, task(steps), json!({"topic": "tea"})).await;
    for who in ["first", "second"] {
        assert_eq!(at_rest(&w.editor, &execution).await["output"], json!({"who": who, "about": "tea"}));
        w.editor.put(&execution, json!({"input": who})).await.expect(200);
    }
    assert_eq!(
        at_rest(&w.editor, &execution).await["output"],
        json!({"all": ["first", {"k": 1}, "second"], "k": 1})
    );
    w.editor.put(&execution, json!({"input": "late"})).await.expect(404);
}

#[tokio::test]
async fn f06_input_with_a_key_is_kept_for_its_wait_and_used_once() {
    let w = World::new().await;
    let wait = json!({"wait_for_input": {"info": {}}});
    let execution = execute(&w.editor, task(json!([{"tool": "deploy"}, wait, wait])), json!({})).await;
    w.editor.put(&execution, json!({"input": "unkeyed"})).await.expect(404);
    let keyed = Client { idempotency_key: Some("job-1".into()), ..w.editor.clone() };
    for _ in 0..2 {
        keyed.put(&execution, json!({"input": "early"})).await.expect(200);
    }
    approve(&w, &execution).await;
    assert_eq!(at_rest(&w.editor, &execution).await["status"], "awaiting_input");
    keyed.put(&execution, json!({"input": "early"})).await.expect(200);
    let rows = transitions(&w.editor, &execution, "direction=asc").await;
    assert_eq!(column(&rows, "type"), json!(["init", "step", "wait", "resume", "step", "wait"]));
    assert_eq!(rows[3]["output"], "early");
}

#[tokio::test]
async fn f06_no_answer_that_comes_before_its_wait_is_lost() {
    let w = World::crowded().await;
    w.target.respond("deploy", |_| answer(200).after(20));
    let waiting =
        w.editor.create("/tasks", task(json!([{"tool": "deploy"}, {"wait_for_input": {"info": {}}}]))).await;
    let standing =
        w.editor.create("/v1/m/governance/standing-approvals", json!({"task_id": waiting["id"]})).await;
    w.approve(standing["id"].text()).await;
    let keyed = Client { idempotency_key: Some("job".into()), ..w.editor.clone() };
    let race = async |n: usize| {
        let execution = w.try_execute(&waiting, json!({})).await.expect(201);
        for _ in 0..=n % 2 {
            keyed.put(&execution_path(&execution), json!({"input": n})).await.expect(200);
        }
        assert_eq!(w.ended(&execution).await["output"], n);
    };
    for wave in 0..20 {
        futures_util::future::join_all((0..10).map(|n| race(wave * 10 + n))).await;
    }
}

#[tokio::test]
async fn f09_a_reply_past_the_limit_fails_at_once_and_is_never_sent_again() {
    let w = World::with(json!({"deploy": {"idempotent": true}})).await;
    w.target.script("deploy", [Answer { body: "x".repeat((16 << 20) + 1), ..answer(200) }]);
    let run = w.complete(json!([{"tool": "deploy"}])).await;
    for part in ["main.0", "took effect", "16777217", "16777216"] {
        run["detail"].mentions(part);
    }
    w.entries(&run, "outcome").await[0].has(json!({"result": "succeeded", "status": "failed"}));
    assert_eq!((w.sent("deploy"), w.viewer.items(RUNS).await.len()), (1, 1));
}

#[tokio::test]
async fn f14_values_reach_the_target_as_typed_and_a_round_trip_keeps_the_hash() {
    let w = World::new().await;
    let yaml = "name: t\nmain:\n- tool: deploy\n  arguments: {a: NO, b: on, c: 1.10, d: 0123, e: 12:30, f: 2027-01-02, g: 9007199254740993}\n";
    let read = |text: &str| {
        countersign_core::source::Document::yaml(text).and_then(|it| it.read(|root| Some(root.value.clone())))
    };
    for (from, to) in [("NO", "1e3"), ("b: on", "a: on")] {
        assert_eq!(read(&yaml.replace(from, to)).unwrap_err().problems[0].line, 4);
    }
    let first = w.queue(read(yaml).unwrap(), json!({})).await;
    w.release(&first).await;
    let typed =
        r#"{"a":"NO","b":"on","c":1.10,"d":"0123","e":"12:30","f":"2027-01-02","g":9007199254740993}"#;
    assert_eq!(w.target.received("deploy")[0].text, typed);
    let exported = w.viewer.read(&format!("/tasks/{}", first["task_id"].text())).await;
    assert_eq!(w.queue(exported, json!({})).await["metadata"]["plan_hash"], first["metadata"]["plan_hash"]);
}

#[tokio::test]
async fn the_sdks_smaller_fields_mean_what_they_do_in_julep() {
    let w = World::new().await;
    let named = task(json!([{"if": "$ 1", "then": {"wait_for_input": {"info": {}}}}]))
        .with(json!({"canonical_name": "one"}));
    let saved = w.editor.create("/tasks", named.clone()).await;
    w.editor.post("/tasks", named.clone()).await.expect(409);
    w.editor.post("/tasks", named.with(json!({"canonical_name": "1 two"}))).await.expect(422);
    w.editor.post(&under("/tasks", &saved, "executions"), json!({"plan_hsah": ""})).await.expect(400);
    let execution = execution_path(&w.try_execute(&saved, json!({})).await.expect(201));
    at_rest(&w.editor, &execution).await;
    w.editor.put(&execution, json!({"status": "cancelled", "reason": "too late"})).await.expect(200);
    let rows = transitions(&w.viewer, &execution, "").await;
    rows[0]["output"].mentions("too late");
    assert_eq!(
        [1, 3].map(|at| rows[at]["metadata"]["step_type"].text()),
        ["WaitForInputStep", "IfElseWorkflowStep"]
    );
    w.editor.put(&member("/tasks", &saved), task(json!([{"log": "renamed"}]))).await.expect(200);
    w.editor.create("/tasks", named).await;
}

#[tokio::test]
async fn a_map_waits_for_its_batch_and_holds_up_no_other_run() {
    let w = World::new().await;
    w.target.script("deploy", (0..4).map(|_| answer(200).held()));
    let steps = json!([{"over": "$ range(30)", "parallelism": 4, "map": {"workflow": "one"}, "reduce": "results + [_.n]"}]);
    let mut mapping = task(steps);
    mapping["one"] =
        json!([{"tool": "deploy", "arguments": {"n": "$ _"}}, {"evaluate": {"n": "$ inputs[0]"}}]);
    let execution = execute(&w.editor, mapping, json!({})).await;
    approve(&w, &execution).await;
    w.target.await_requests("deploy", 4).await;
    let small = execute(&w.editor, task(json!([{"log": "meanwhile"}])), json!({})).await;
    assert_eq!((&at_rest(&w.editor, &small).await["status"], w.sent("deploy")), (&json!("succeeded"), 4));
    w.target.release();
    assert_eq!(at_rest(&w.editor, &execution).await["output"], (0..30).collect::<Value>());
    assert_eq!(w.sent("deploy"), 30);
}

#[tokio::test]
async fn a_timeout_and_a_cancel_each_become_a_transition() {
    let w = World::new().await;
    let waiting = |timeout: &str| task(json!([{"wait_for_input": {"info": {}, "timeout": timeout}}]));
    let (brief, long) = (
        execute(&w.editor, waiting("1s"), json!({})).await,
        execute(&w.editor, waiting("1h"), json!({})).await,
    );
    at_rest(&w.editor, &long).await;
    w.editor.put(&long, json!({"status": "cancelled"})).await.expect(200);
    assert_eq!(
        column(&transitions(&w.editor, &long, "").await, "type"),
        json!(["cancelled", "wait", "init"])
    );
    let ended = eventually("it times out", async || {
        Some(at_rest(&w.editor, &brief).await).filter(|it| it["status"] == "failed")
    })
    .await;
    ended["error"].mentions("no input came in time");
    assert_eq!(
        column(&transitions(&w.editor, &brief, "").await, "type"),
        json!(["error", "resume", "wait", "init"])
    );
}

#[tokio::test]
async fn endless_recursion_fails_with_the_limit_named() {
    let w = World::new().await;
    let execution = execute(&w.editor, task(json!([{"workflow": "main"}])), json!({})).await;
    at_rest(&w.editor, &execution).await["error"].mentions("limit of 4000");
}

#[tokio::test]
async fn a_long_history_is_paged_both_ways_without_gap_or_repeat() {
    let w = World::new().await;
    let steps =
        json!([{"foreach": {"in": "$ range(40)", "do": {"tool": "deploy", "arguments": {"n": "$ _"}}}}]);
    let execution = execute(&w.editor, task(steps), json!({})).await;
    approve(&w, &execution).await;
    assert_eq!(at_rest(&w.editor, &execution).await["transition_count"], 82);
    let (rows, mut newest_first) = (
        transitions(&w.viewer, &execution, "direction=asc").await,
        transitions(&w.viewer, &execution, "limit=7").await,
    );
    newest_first.reverse();
    assert_eq!((rows.len(), &rows), (82, &newest_first));
    assert_eq!(
        w.viewer.get(&member(&format!("{execution}/transitions"), &rows[61])).await.expect(200),
        rows[61]
    );
}

#[tokio::test]
async fn progress_counts_a_call_that_succeeded_after_the_cancel() {
    let w = World::new().await;
    w.target.script("deploy", [answer(200), answer(200).held()]);
    let execution = execute(&w.editor, foreach_task(), json!({"items": [1, 2, 3]})).await;
    approve(&w, &execution).await;
    w.target.await_requests("deploy", 2).await;
    w.editor.put(&execution, json!({"status": "cancelled"})).await.expect(200);
    w.target.release();
    let run = w.editor.read(&execution).await;
    let run =
        w.until(&run, "the result is in", |run: &Value| run["steps"][0]["progress"] == json!([2, 3])).await;
    assert_eq!((&run["status"], w.sent("deploy")), (&json!("cancelled"), 2));
}

#[tokio::test]
async fn a_quota_refuses_before_a_run_is_created() {
    let w = World::new().await;
    w.admin.put("/v1/m/quota", json!({"executions_per_day": 9})).await.expect(403);
    w.owner.put("/v1/m/quota", json!({"executions_per_day": 3})).await.expect(200);
    let executions =
        under("/tasks", &w.editor.create("/tasks", task(json!([{"log": "hello"}]))).await, "executions");
    let replies =
        futures_util::future::join_all((0..6).map(|_| w.editor.post(&executions, json!({"input": {}}))))
            .await;
    assert_eq!(sorted(replies.iter().map(|reply| reply.status).collect()), [201, 201, 201, 429, 429, 429]);
    assert_eq!(w.viewer.read(&executions).await["items"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn promise_02_a_task_step_runs_its_pinned_task_under_the_graphs_approval() {
    let w = World::new().await;
    let missing =
        json!({"name": "missing", "steps": [step("each", "task", json!({"task_id": UNKNOWN_ID}), &[])]});
    assert_eq!(w.editor.post(WORKFLOWS, missing).await.expect(400)["error"]["step_ref"], "each");
    let config = json!({"task_id": w.editor.create("/tasks", foreach_task()).await["id"], "input": {"items": ["a", "b"]}});
    let run = w.finish(&[step("each", "task", config, &[]), fire("build", &["each"])]).await;
    assert_eq!((&run["status"], &run["output"]["each"][1]["id"]), (&json!("completed"), &json!("deploy-2")));
    assert_eq!((w.sent("deploy"), w.sent("build"), w.viewer.items(APPROVALS).await.len()), (2, 1, 1));
}

#[tokio::test]
async fn a_graph_shows_what_its_task_waits_for_and_passes_the_answer_on() {
    let w = World::new().await;
    let waiting = w.editor.create("/tasks", task(json!([{"wait_for_input": {"info": {}}}]))).await;
    let run = w.start(&[step("ask", "task", json!({"task_id": waiting["id"]}), &[])]).await;
    w.reached(&run, "ask", "waiting_input")
        .await
        .has(json!({"paused_reason": "awaiting_input", "active": false}));
    w.editor.put(&execution_path(&run), json!({"input": 7})).await.expect(200);
    assert_eq!(w.ended(&run).await["output"], json!({"ask": 7}));
}

#[tokio::test]
async fn cancelling_a_graph_cancels_its_task_and_no_retry_repeats_it() {
    let w = World::new().await;
    let waiting =
        w.editor.create("/tasks", task(json!([{"tool": "deploy"}, {"wait_for_input": {"info": {}}}]))).await;
    let run = w.start(&[step("ask", "task", json!({"task_id": waiting["id"]}), &[])]).await;
    let run =
        w.until(&run, "the task asks", |run: &Value| run.step("ask")["status"] == "waiting_input").await;
    let child = format!("/executions/{}", run.step("ask")["dispatch_ref"].as_str().unwrap());
    assert_eq!(at_rest(&w.viewer, &child).await["status"], "awaiting_input");
    w.admin.post(&under(RUNS, &run, "cancel"), NO_BODY).await.expect(200);
    eventually("the task is cancelled", async || {
        (at_rest(&w.viewer, &child).await["status"] == "cancelled").then_some(())
    })
    .await;
    w.admin.post(&under(RUNS, &run, "retry"), NO_BODY).await.expect(409);
}

#[tokio::test]
async fn f09_a_ten_megabyte_reply_passes_to_the_next_step() {
    let w = World::new().await;
    w.target.script("deploy", [Answer::new(200, json!({"log": "x".repeat(10_000_000), "version": 7}))]);
    let steps = json!([{"tool": "deploy"}, {"evaluate": {"version": "$ _.version", "size": "$ len(_.log)"}}]);
    let execution = execute(&w.editor, task(steps), json!({})).await;
    approve(&w, &execution).await;
    assert_eq!(at_rest(&w.editor, &execution).await["output"], json!({"version": 7, "size": 10_000_000}));
    assert_eq!(
        column(&transitions(&w.viewer, &execution, "").await, "type"),
        json!(["finish", "step", "init"])
    );
}

#[tokio::test]
async fn heavy_pure_work_commits_as_it_goes() {
    let w = World::new().await;
    let heavy = json!({"evaluate": {"total": "$ sum(n * n for n in range(100000))"}});
    let execution = execute(&w.editor, task(json!([heavy, heavy, heavy])), json!({})).await;
    let ended = at_rest(&w.editor, &execution).await;
    let entries = w.viewer.items(&under(RUNS, &ended, "entries")).await;
    let commits: std::collections::BTreeSet<String> =
        entries.iter().map(|entry| entry["commit_hash"].to_string()).collect();
    assert_eq!((&ended["output"]["total"], commits.len()), (&json!(333_328_333_350_000_u64), 4));
}
