//! The tool loop, and approvals of single calls.

use super::fixture::*;

async fn refunding() -> World {
    let w = World::new().await;
    let schema = json!({"type": "object", "required": ["order", "amount"], "properties": {"amount": {"type": "number"}}});
    let refund = w
        .action("refund")
        .with(json!({"approval": "each_call", "input_schema": schema, "description": "Pays back."}));
    w.set_estate(json!({"refund": refund, "note": w.action("note")})).await;
    w
}

/// What the model was told of each call before its latest turn, by the call's id.
fn told(w: &World) -> Vec<(String, String)> {
    let request = w.target.received(CHAT).pop().unwrap().json();
    let results = request["messages"].list().iter().filter(|message| message["role"] == "tool");
    results.map(|it| (it["tool_call_id"].text().into(), it["content"].text().into())).collect()
}

#[tokio::test]
async fn f04_two_pending_calls_keep_their_own_answers() {
    let mut w = refunding().await;
    let (a, b) = (json!({"order": "A", "amount": 20}), json!({"order": "B", "amount": 900}));
    w.target.script(
        CHAT,
        [
            calls(&[("refund", a.clone()), ("refund", b.clone()), ("note", json!({"text": "C"}))]),
            says("Done."),
        ],
    );
    let run = w.begin(json!([agent_step(&["refund", "note"])])).await;
    let asked = w.awaited(&run, 2).await;
    let listed = w.viewer.items(&format!("{APPROVALS}?status=pending")).await;
    assert_eq!(listed.iter().map(|it| &it["call"]["arguments"]).collect::<Vec<_>>(), [&a, &b]);
    asked[0]["call"].has(json!({"action": "refund", "explanation": "It is due."}));

    let decide = |approval: &Value, decision: &str, seen: &Value| {
        (
            under(APPROVALS, approval, "decisions"),
            json!({"decision": decision, "plan_hash": seen["plan_hash"], "note": "too much"}),
        )
    };
    for (voter, (path, ballot), status) in [
        (&w.approver, decide(&asked[1], "approve", &asked[0]), 409),
        (&w.approver, decide(&asked[1], "reject", &asked[1]), 200),
    ] {
        voter.post(&path, ballot).await.expect(status);
    }
    w.until(&run, "it rests", |run| {
        run["active"] == false && run["awaited_approvals"] == json!([asked[0]["id"]])
    })
    .await
    .has(json!({"paused_reason": "awaiting_approval"}));
    w.server.restart();
    w.approve(asked[0]["id"].text()).await;

    w.ended(&run).await.has(json!({"status": "completed", "output": "Done."}));
    assert_eq!(
        (w.sent("refund"), w.target.received("refund")[0].json(), w.sent("note"), w.sent(CHAT)),
        (1, a, 1, 2)
    );
    let expected = [
        ("c0", r#"{"id":"refund-1"}"#),
        ("c1", r#"{"error":"its approval was rejected; it said: too much"}"#),
        ("c2", r#"{"id":"note-1"}"#),
    ];
    assert_eq!(told(&w), expected.map(|(id, text)| (id.to_owned(), text.to_owned())));
}

#[tokio::test]
async fn a_model_is_told_of_its_mistakes_and_nobody_is_asked_about_them() {
    let w = refunding().await;
    w.target.script("note", [Answer::new(404, json!("no such ticket"))]);
    let mistakes = [
        ("deploy", json!({})),
        ("refund", json!({"order": "A", "amount": "lots"})),
        ("refund", json!("{\"order\": ")),
        ("refund", json!(r#"{"order": "A", "amount": 1, "amount": 900}"#)),
        ("note", json!({})),
    ];
    w.target.script(CHAT, [calls(&mistakes), says("Sorry.")]);
    w.complete(json!([agent_step(&["refund", "note"])])).await.has(json!({"output": "Sorry."}));
    let causes = ["no tool", "amount", "invalid JSON", "twice", "no such ticket"];
    assert!(
        told(&w)
            .iter()
            .map(|(_, text)| text)
            .zip(causes)
            .filter(|(text, cause)| text.contains(cause))
            .count()
            == 5,
        "{:?}",
        told(&w)
    );
    assert_eq!((w.sent("deploy"), w.sent("refund"), w.viewer.items(APPROVALS).await.len()), (0, 0, 1));
    let offered = w.target.received(CHAT)[0].json()["tools"].take();
    offered[0]["function"].has(json!({"name": "refund", "description": "Pays back."}));
    assert_eq!(
        (offered.list().len(), &offered[0]["function"]["parameters"]["required"]),
        (2, &json!(["order", "amount"]))
    );
}

#[tokio::test]
async fn the_calls_of_a_turn_run_at_once_and_a_function_waits_for_the_client() {
    let mut w = World::new().await;
    w.target.script("build", [answer(200).held(), answer(200).held()]);
    w.target.script(
        CHAT,
        [
            calls(&[
                ("ask", json!({"q": "Which?"})),
                ("ci", json!({"branch": "evil"})),
                ("ci", json!({"n": 2})),
            ]),
            says("Built."),
        ],
    );
    let tools = json!([
        {"name": "ask", "type": "function", "function": {"parameters": {"type": "object"}}},
        {"name": "ci", "type": "integration", "integration": {"provider": "build", "arguments": {"branch": "main"}}},
    ]);
    let run = w
        .begin_with(
            json!({"name": "t", "tools": tools, "main": [{"prompt": "Go.", "auto_run_tools": true}]}),
            json!({}),
        )
        .await;
    let sent = w.target.await_requests("build", 2).await;
    assert!(sent.iter().all(|call| call.json()["branch"] == "main"));
    w.target.release();
    let waiting = w.until(&run, "it asks", |run| run["paused_reason"] == "awaiting_input").await;
    assert_eq!(waiting["output"]["function"], json!({"name": "ask", "arguments": {"q": "Which?"}}));
    w.server.restart();
    w.editor.put(&member("/executions", &run), json!({"input": "the blue one"})).await.expect(200);
    assert_eq!(w.ended(&run).await["output"]["choices"][0]["message"]["content"], "Built.");
    assert_eq!((told(&w)[0].1.as_str(), w.sent("build"), w.sent(CHAT)), ("the blue one", 2, 2));
}

#[tokio::test]
async fn turns_are_limited() {
    let w = World::new().await;
    w.target.respond(CHAT, |_| calls(&[("build", json!({"max_turns": 1000}))]));
    w.complete(json!([agent_step(&["build"])])).await["detail"].mentions("after 25 turns");
    assert_eq!((w.sent(CHAT), w.sent("build")), (25, 24));
}

#[tokio::test]
async fn a_condition_decides_which_calls_are_asked_about_and_fails_closed() {
    let w = World::with(json!({"deploy": {"approval": {"when": "$ _.amount > 50"}}})).await;
    let items = json!([{"amount": 50}, {"amount": 50.01}, {"amount": "51"}, {}]);
    let run = w.begin(json!([{"over": items, "map": {"tool": "deploy"}}])).await;
    let asked = w.awaited(&run, 3).await;
    assert_eq!(w.target.await_requests("deploy", 1).await[0].json(), items[0]);
    w.approver.vote(asked[0]["id"].text(), "reject").await.expect(200);
    w.ended(&run).await.has(json!({"status": "failed"}));
    assert_eq!(
        (w.sent("deploy"), w.viewer.items(&format!("{APPROVALS}?status=pending")).await.len()),
        (1, 0)
    );
}

#[tokio::test]
async fn many_calls_are_asked_about_a_few_at_a_time() {
    let w = World::with(json!({"deploy": {"approval": "each_call"}})).await;
    let run = w.begin(json!([map_of(35, "deploy")])).await;
    for count in [32, 3] {
        for approval in w.awaited(&run, count).await {
            w.approve(approval["id"].text()).await;
        }
        w.target.await_requests("deploy", 32).await;
    }
    assert_eq!((&w.ended(&run).await["status"], w.sent("deploy")), (&json!("completed"), 35));
}

#[tokio::test]
async fn a_graph_is_held_to_each_call_and_to_deny_as_well() {
    let w = World::with(json!({"deploy": {"approval": "each_call"}, "build": {"approval": "deny"}})).await;
    let run = w.start(&[fire("deploy", &[]), fire("build", &[])]).await;
    let asked = w.awaited(&run, 1).await.remove(0);
    w.admin.vote(asked["id"].text(), "approve").await.expect(403);
    assert_eq!(w.sent("deploy"), 0);
    w.approve(asked["id"].text()).await;
    w.ended(&run).await.has_steps(json!({"build": "failed", "deploy": "dispatched"}));
    assert_eq!(w.sent("build"), 0);
}

#[tokio::test]
async fn an_unknown_outcome_holds_the_conversation_until_it_is_resolved() {
    let w = World::new().await;
    w.target.script("deploy", [answer(504)]);
    w.target.script(CHAT, [calls(&[("deploy", json!({}))]), says("Done.")]);
    let run = w.begin(json!([agent_step(&["deploy"])])).await;
    w.until(&run, "it is in doubt", |run| run["paused_reason"] == "outcome_unknown").await;
    assert_eq!(w.sent(CHAT), 1);
    w.resolve(&run, true).await.expect(200);
    assert_eq!((&w.ended(&run).await["output"], w.sent("deploy")), (&json!("Done."), 1));
    assert_eq!(told(&w)[0].1, r#"{"done":true}"#);
}
