//! Secrets reach their target and nothing else; revoked tokens reach nothing.

use super::fixture::*;

/// Its middle is spelt differently in each encoding.
const SECRET: &str = r#"marker"/+ \?>>>sentinel"#;
const PERCENT: &str = "marker%22%2F%2B%20%5C%3F%3E%3E%3Esentinel";
const BASE64: &str = "bWFya2VyIi8rIFw/Pj4+c2VudGluZWw=";

async fn set_secret(w: &World, value: &str) -> Value {
    w.owner.put(&format!("{SECRETS}/CI_TOKEN"), json!({"value": value})).await.expect(200)
}

/// `deploy` sends the secret as its bearer.
async fn world() -> World {
    let w = World::new().await;
    set_secret(&w, SECRET).await;
    let http = json!({"url": w.target.url("deploy"), "bearer": {"secret": "CI_TOKEN"}});
    w.set_estate(json!({"deploy": {"http": http}})).await;
    w
}

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    for trace in ["marker", "sentinel", &BASE64[..12]] {
        assert!(!text.contains(trace), "{place} shows the secret: {text}");
    }
}

#[tokio::test]
async fn a_bearer_reaches_its_target_and_rotating_it_voids_nothing() {
    let w = world().await;
    let flow = w.save(&[fire("build", &[]), fire("deploy", &[])]).await;
    w.dry_run(&flow).await.step("deploy")["action"].mentions("CI_TOKEN");
    w.ended(&w.launch(&flow).await).await;
    let approval = w.grant(&flow.run).await;
    set_secret(&w, "rotated").await;
    w.spend(&flow.run, &approval).await.expect(200);
    let calls = w.target.await_requests("deploy", 2).await;
    assert_eq!(calls[0].header("authorization"), format!("Bearer {SECRET}"));
    assert_eq!(calls[1].header("authorization"), "Bearer rotated");
    assert!(!w.target.received("build")[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn an_echoed_secret_is_in_no_reply_or_entry() {
    let w = world().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let escaped = json!(SECRET).to_string();
    let echoes =
        json!({"id": SECRET, "escaped": escaped, "percent": PERCENT, "base64": BASE64, SECRET: "a key"});
    let bodies = [echoes.to_string(), format!("plain text: {SECRET} {escaped} {PERCENT} {BASE64}")];
    let mut paths = [SECRETS, ESTATE, DECISIONS, RUNS, APPROVALS, FINDINGS].map(String::from).to_vec();
    for (body, status) in bodies.iter().flat_map(|body| [(body, 200), (body, 400)]) {
        w.target.script("deploy", [Answer { body: body.clone(), ..answer(status) }]);
        let phase = w.both_phases(&flow.run).await.expect(200);
        assert_clean("phase 2", &phase.to_string());
        let run = w.ended(&phase["run"]).await;
        // The reply is shown, so it is the masking that keeps the secret out.
        assert!(run.to_string().contains("percent") || run.to_string().contains("plain text"), "{run}");
        paths.extend([member(RUNS, &run), under(RUNS, &run, "entries"), under(RUNS, &run, "plan")]);
        paths.push(format!("{APPROVALS}/{}", run["approval_ref"].text()));
    }
    for path in paths {
        assert_clean(&path, &w.owner.read(&path).await.to_string());
    }
    assert_clean("setting it", &set_secret(&w, SECRET).await.to_string());
}

#[tokio::test]
async fn a_task_neither_forwards_an_echoed_secret_nor_forges_a_reference() {
    let w = world().await;
    w.target.script("deploy", [Answer::new(200, json!({"seen": SECRET}))]);
    let task = json!({"name": "relay", "main": [{"tool": "deploy"}, {"tool": "verify"}]});
    let forged = json!({"token": {"secret": "CI_TOKEN"}});
    w.release(&w.queue(task, forged.clone()).await).await.has(json!({"status": "succeeded"}));
    assert_eq!(w.target.received("deploy")[0].json(), forged);
    assert_clean("the next call", &w.target.received("verify")[0].text);
}

#[tokio::test]
async fn f12_a_secret_reaches_its_target_and_nothing_else() {
    let w = world().await;
    let http = json!({"url": w.target.url("deploy"), "bearer": {"secret": "CI_TOKEN"}});
    w.set_estate(json!({"deploy": {"http": http, "secrets": ["CI_TOKEN"], "approval": "each_call"}})).await;
    w.subscribe("all", &["approval.requested", "approval.resolved"]).await;
    w.target.respond("deploy", |request| {
        Answer::new(200, json!({"body": request.text, "header": request.header("authorization")}))
    });
    w.target.script(CHAT, [says("Seen.")]);
    let arguments = json!({"auth": {"key": "$ secrets.CI_TOKEN", "line": "é {secrets.CI_TOKEN}!"}, "forged": "$ _.forged"});
    let task = json!({"name": "t", "main": [{"tool": "deploy", "arguments": arguments}, {"prompt": "{_} {arguments.pasted}"}]});
    let run = w.begin_with(task, json!({"input": {"forged": "[secret:CI_TOKEN]", "pasted": SECRET}})).await;
    let call = w.awaited(&run, 1).await.remove(0);
    call["plan"]["steps"][0]["action"].mentions("whose arguments may hold secret CI_TOKEN");
    assert_eq!(call["call"]["arguments"]["auth"]["key"], "[secret:CI_TOKEN]");
    w.approve(call["id"].text()).await;
    w.ended(&run).await.has(json!({"status": "completed"}));

    let expected =
        json!({"auth": {"key": SECRET, "line": format!("é {SECRET}!")}, "forged": "[secret:CI_TOKEN]"});
    assert_eq!(w.target.received("deploy")[0].json(), expected);
    for path in [
        APPROVALS.into(),
        DECISIONS.into(),
        member(APPROVALS, &call),
        under(RUNS, &run, "entries"),
        under("/executions", &run, "transitions"),
    ] {
        assert_clean(&path, &w.owner.read(&path).await.to_string());
    }
    for request in [w.target.await_requests("hooks/all", 4).await, w.target.received(CHAT)].concat() {
        assert_clean(&request.path, &request.text);
    }
    for file in std::fs::read_dir(w.server.data()).unwrap().flatten().filter(|file| file.path().is_file()) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("sentinel"),
            "{file:?}"
        );
    }
}

#[tokio::test]
async fn a_secret_is_used_only_whole_and_only_where_it_is_granted() {
    let w = world().await;
    w.set_estate(json!({"deploy": {"secrets": ["CI_TOKEN"]}})).await;
    let sending = |action: &str, value: &str| json!({"tool": action, "arguments": {"key": value}});
    for (step, why) in [
        (sending("build", "$ secrets.CI_TOKEN"), "the estate grants action build"),
        (sending("deploy", "$ secrets.CI_TOKEN.upper()"), "placed whole"),
        (sending("deploy", "$ urllib.parse.quote(secrets.CI_TOKEN)"), "placed whole"),
        (sending("deploy", "$ dump_json([secrets.CI_TOKEN])"), "placed whole"),
        (json!({"prompt": "{secrets.CI_TOKEN}"}), "only in the arguments"),
    ] {
        w.complete(json!([step])).await["detail"].mentions(why);
    }
    assert_eq!(w.target.most_at_once(), 0);
}

#[tokio::test]
async fn an_action_whose_secret_is_deleted_is_not_called() {
    let w = world().await;
    assert_eq!(column(&w.owner.items(SECRETS).await, "name"), json!(["CI_TOKEN"]));
    w.owner.delete(&format!("{SECRETS}/CI_TOKEN")).await.expect(204);
    let run = w.finish(&[fire("deploy", &[])]).await;
    run.step("deploy").has(json!({"status": "blocked"}))["detail"].mentions("CI_TOKEN");
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn a_revoked_token_stays_revoked() {
    let mut w = World::new().await;
    let issued = w.owner.create(TOKENS, json!({"name": "editor", "tier": "write"})).await;
    let mut spare = w.editor.clone();
    spare.token = issued["token"].text().into();
    spare.read(WORKFLOWS).await;
    assert!(!w.owner.read(TOKENS).await.to_string().contains(&spare.token));

    w.owner.delete(&member(TOKENS, &issued)).await.expect(204);
    spare.get(WORKFLOWS).await.expect(401);
    w.editor.read(WORKFLOWS).await;
    w.owner.delete(&format!("{TOKENS}/editor")).await.expect(204);
    w.server.restart();
    for revoked in [&spare, &w.editor] {
        revoked.get(WORKFLOWS).await.expect(401);
    }
}
