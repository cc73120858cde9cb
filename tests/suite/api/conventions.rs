//! What holds for every route: tiers, tenancy, strict bodies and pages.

use super::fixture::*;

/// Read, write, admin, owner.
#[derive(Clone, Copy)]
enum Tier {
    R,
    W,
    A,
    O,
}

struct Request {
    tier: Tier,
    method: &'static str,
    path: String,
    is_about_an_object: bool,
    body: Value,
}

impl Request {
    async fn send(&self, caller: &Client, status: u16) {
        let body = if self.body.is_null() { String::new() } else { self.body.to_string() };
        self.send_text(caller, &body, status).await;
    }

    async fn send_text(&self, caller: &Client, body: &str, status: u16) {
        let reply = caller.send(self.method, &self.path, body).await;
        assert_eq!(reply.status, status, "{} {} {body}: {}", self.method, self.path, reply.body);
        assert!(status < 400 || reply.body["error"]["message"].is_string(), "{}", reply.body);
    }
}

/// Makes one object of each kind, and gives a sound request for each route.
async fn requests(w: &World) -> Vec<Request> {
    use Tier::*;
    let flow = w.save(&release_train()).await;
    let run = w.launch(&flow).await;
    let approval = w.approval(&w.open_gate(&run).await).await;
    let revision = w.viewer.items(&flow.at("revisions")).await.remove(0);
    let execution = w.queue(foreach_task(), json!({"items": []})).await;
    let task = json!({"id": execution["task_id"]});
    let schedule = w.editor.create(SCHEDULES, schedule_of("deploy")).await;
    let stop = w.stop_action("verify").await;

    let mut all = Vec::new();
    let mut add = |tier, method, collection: &str, object: Option<(&Value, &str)>, body| {
        let path = object.map_or(collection.into(), |(item, rest)| member(collection, item) + rest);
        all.push(Request { tier, method, path, is_about_an_object: object.is_some(), body });
    };
    let policy = json!({"name": "p", "kind": "approval", "spec": {}});
    for (collection, editor, deleter, spec) in [
        (POLICIES, O, O, policy),
        (BUDGETS, O, O, json!({"name": "b", "limit_micro_usd": 9})),
        (ROUTES, W, A, json!({"name": "r", "destination": "page"})),
        (SUBSCRIPTIONS, W, A, w.subscription("s", &["workflow.signal"])),
    ] {
        let item = w.owner.create(collection, spec.clone()).await;
        add(R, "GET", collection, None, NO_BODY);
        add(editor, "POST", collection, None, spec.clone());
        add(R, "GET", collection, Some((&item, "")), NO_BODY);
        add(editor, "PUT", collection, Some((&item, "")), spec);
        add(deleter, "DELETE", collection, Some((&item, "")), NO_BODY);
        match collection {
            BUDGETS => add(R, "GET", collection, Some((&item, "/status")), NO_BODY),
            ROUTES => add(A, "POST", collection, Some((&item, "/test")), NO_BODY),
            _ => {}
        }
    }
    for list in [WORKFLOWS, RUNS, SCHEDULES, DECISIONS, APPROVALS, STOPS, FINDINGS, ESTATE] {
        add(R, "GET", list, None, NO_BODY);
    }
    for (collection, item, parts) in [
        (WORKFLOWS, &flow.saved, &["", "/revisions", "/runs"][..]),
        (&flow.at("runs"), &run, &[""]),
        (RUNS, &run, &["", "/plan", "/entries"]),
        (SCHEDULES, &schedule, &["", "/decisions"]),
        (APPROVALS, &approval, &["", "/decisions"]),
        (STOPS, &stop, &[""]),
        ("/tasks", &task, &["", "/executions"]),
        ("/executions", &execution, &[""]),
    ] {
        parts.iter().for_each(|part| add(R, "GET", collection, Some((item, part)), NO_BODY));
    }
    for (tier, method, path, body) in [
        (W, "POST", WORKFLOWS, json!({"name": "new"})),
        (W, "POST", SCHEDULES, schedule_of("build")),
        (W, "POST", APPROVALS, json!({"action": "cache.flush"})),
        (W, "POST", COST, json!({"provider_ref": "p", "model_ref": "m", "cost_micro_usd": 1})),
        (W, "POST", "/tasks", foreach_task()),
        (A, "POST", STOPS, json!({"scope_kind": "estate", "reason": "incident"})),
        (O, "PUT", ESTATE, json!({"actions": {}})),
        (O, "GET", SECRETS, NO_BODY),
        (O, "PUT", &format!("{SECRETS}/KEY"), json!({"value": "a value"})),
        (O, "DELETE", &format!("{SECRETS}/KEY"), NO_BODY),
        (O, "GET", TOKENS, NO_BODY),
        (R, "GET", &format!("{LEDGER}/held"), NO_BODY),
        (A, "POST", &format!("{LEDGER}/exports"), json!({})),
        (O, "POST", &format!("{LEDGER}/keys/rotate"), NO_BODY),
        (O, "POST", &format!("{LEDGER}/erasures"), json!({"id": UNKNOWN_ID})),
        (O, "POST", &format!("{LEDGER}/restore"), json!({})),
        (O, "PUT", &format!("{LEDGER}/retention"), json!({"days": 1})),
        (O, "PUT", &format!("{LEDGER}/signers/root"), json!({"keys": []})),
        (O, "DELETE", &format!("{LEDGER}/signers/root"), NO_BODY),
        (A, "POST", &format!("{LEDGER}/held/{UNKNOWN_ID}/release"), NO_BODY),
        (O, "POST", TOKENS, json!({"name": "deputy", "tier": "read"})),
        (O, "DELETE", &format!("{TOKENS}/viewer"), NO_BODY),
    ] {
        add(tier, method, path, None, body);
    }
    for (tier, method, collection, item, rest, body) in [
        (R, "POST", WORKFLOWS, &flow.saved, "/dry-run", json!({})),
        (W, "PATCH", WORKFLOWS, &flow.saved, "", json!({"enabled": false})),
        (W, "PUT", WORKFLOWS, &flow.saved, "/steps", json!({"steps": []})),
        (W, "POST", WORKFLOWS, &flow.saved, "/restore", json!({"revision_id": revision["id"]})),
        (W, "DELETE", WORKFLOWS, &flow.saved, "", NO_BODY),
        (A, "POST", WORKFLOWS, &flow.saved, "/run", json!({})),
        (A, "POST", RUNS, &run, "/cancel", NO_BODY),
        (A, "POST", RUNS, &run, "/retry", json!({})),
        (A, "POST", RUNS, &run, "/resolve", json!({"happened": true, "evidence": "seen"})),
        (W, "PATCH", SCHEDULES, &schedule, "", json!({"desired_status": "retired"})),
        (A, "POST", SCHEDULES, &schedule, "/fire", json!({})),
        (A, "POST", APPROVALS, &approval, "/decisions", json!({"decision": "approve"})),
        (W, "POST", APPROVALS, &approval, "/cancel", NO_BODY),
        (A, "POST", STOPS, &stop, "/reenable", json!({})),
        (A, "POST", STOPS, &stop, "/review", json!({"note": "justified"})),
        (W, "POST", "/tasks", &task, "/executions", json!({"input": {}})),
    ] {
        add(tier, method, collection, Some((item, rest)), body);
    }
    all
}

#[tokio::test]
async fn every_route_refuses_the_tiers_below_its_own() {
    let w = World::new().await;
    for request in requests(&w).await {
        for caller in &[&w.viewer, &w.editor, &w.admin][..request.tier as usize] {
            request.send(caller, 403).await;
        }
        if let Tier::R = request.tier {
            request.send(&w.viewer, 200).await;
        }
    }
}

#[tokio::test]
async fn another_tenant_sees_and_changes_nothing() {
    let w = World::new().await;
    let (requests, stranger) = (requests(&w).await, w.server.owner("rival"));
    let mut pretender = stranger.clone();
    pretender.tenant = w.owner.tenant.clone();
    for request in &requests {
        request.send(&pretender, 403).await;
        if request.is_about_an_object {
            request.send(&stranger, 404).await;
        } else if request.method == "GET" && ![ESTATE, TOKENS].contains(&request.path.as_str()) {
            assert!(stranger.items(&request.path).await.is_empty(), "{}", request.path);
        }
    }
    stranger.post(WORKFLOWS, json!({"name": "borrowed", "steps": release_train()})).await.expect(400);
    stranger.create(STOPS, json!({"scope_kind": "estate", "reason": "our own incident"})).await;
    w.finish(&[fire("build", &[])]).await.has(json!({"status": "completed"}));

    let own = stranger.create(WORKFLOWS, json!({"name": "own"})).await;
    let mut without_header = stranger.clone();
    without_header.tenant.clear();
    assert_eq!(column(&without_header.items(WORKFLOWS).await, "id"), json!([own["id"]]));
}

/// Julep's routes have conventions of their own.
#[tokio::test]
async fn unknown_fields_and_trailing_json_are_refused() {
    let w = World::new().await;
    for request in requests(&w)
        .await
        .iter()
        .filter(|request| request.path.starts_with("/v1/"))
        .filter(|request| request.body.is_object())
    {
        let sound = request.body.to_string();
        let with_extra = request.body.with(json!({"surprise": 1})).to_string();
        for body in [&with_extra, &format!("{sound} {{}}"), &sound[..sound.len() - 1]] {
            request.send_text(&w.owner, body, 400).await;
        }
    }
}

#[tokio::test]
async fn a_body_is_capped_at_four_mebibytes() {
    let w = World::new().await;
    let request = json!({"name": "padded"}).to_string();
    for (bytes, status) in [((4 << 20) + 1, 413), (4 << 20, 201)] {
        let padded = request.clone() + &" ".repeat(bytes - request.len());
        w.editor.send("POST", WORKFLOWS, &padded).await.expect(status);
    }
}

#[tokio::test]
async fn every_list_pages_oldest_first() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    for n in 0..3 {
        let name = json!({"name": format!("newer-{}", 9 - n)});
        w.editor.patch(&flow.path, json!({"description": name["name"]})).await.expect(200);
        w.launch(&flow).await;
        for (collection, spec) in [
            (WORKFLOWS, json!({})),
            (SCHEDULES, schedule_of("deploy")),
            (POLICIES, json!({"kind": "approval", "spec": {}})),
            (BUDGETS, json!({"limit_micro_usd": 9})),
            (ROUTES, json!({"destination": "page"})),
            (SUBSCRIPTIONS, w.subscription("s", &["finding.reported"])),
        ] {
            let item = w.owner.create(collection, spec.with(name.clone())).await;
            assert_eq!(w.viewer.items(collection).await.last().unwrap()["id"], item["id"], "{collection}");
        }
    }
    // With every run at its gate, the lists hold still.
    for run in w.viewer.items(RUNS).await {
        w.open_gate(&run).await;
    }
    let (revisions, runs) = (flow.at("revisions"), flow.at("runs"));
    for list in [
        WORKFLOWS,
        SCHEDULES,
        POLICIES,
        BUDGETS,
        ROUTES,
        SUBSCRIPTIONS,
        APPROVALS,
        DECISIONS,
        &revisions,
        &runs,
    ] {
        let whole = w.viewer.items(list).await;
        let first = w.viewer.read(&format!("{list}?limit=2")).await;
        first.has(json!({"items": whole[..2], "has_more": true}));
        let rest = w
            .viewer
            .read(&format!("{list}?limit={}&cursor={}", whole.len() - 2, first["cursor"].text()))
            .await;
        rest.has(json!({"items": whole[2..], "has_more": false, "cursor": null}));
    }
}

#[tokio::test]
async fn ids_are_uuid_v7_and_times_are_to_the_millisecond() {
    let w = World::new().await;
    let run = w.finish(&[emit("say", &[])]).await;
    for id in ["id", "workflow_ref", "approval_ref"] {
        assert_eq!(run[id].text().parse::<uuid::Uuid>().unwrap().get_version_num(), 7, "{id}");
    }
    for time in ["started_at", "finished_at"] {
        assert_eq!(run[time].text().replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00T00:00:00.000Z");
    }
}
