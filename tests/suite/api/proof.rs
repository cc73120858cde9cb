//! The auditor's Friday: exports, checkpoints, signed approvals, erasure and restores.

use super::audit::{Audit, BUNDLE, said};
use super::fixture::*;
use std::process::{Command, Stdio};

const CUSTOMER: &str = "Wilhelmina Quayle";

fn greeting() -> Value {
    json!({"name": "greet", "main": [{"tool": "verify", "arguments": {"to": "$ _.customer"}}]})
}

fn ssh_keygen(audit: &Audit, line: &str, input: &str) -> std::process::Output {
    audit.write("message", input);
    let message = std::fs::File::open(audit.path("message")).unwrap();
    Command::new("ssh-keygen")
        .args(line.split(' '))
        .current_dir(audit.path(""))
        .stdin(message)
        .output()
        .unwrap()
}

fn make_key(audit: &Audit, name: &str, kind: &str) {
    said(0, &ssh_keygen(audit, &format!("-q -t {kind} -N  -f {name}"), ""));
}

#[tokio::test]
async fn a_week_is_proved_and_survives_a_rotation_and_an_erasure() {
    let w = World::new().await;
    let audit = Audit::new(&w.owner);
    let flow = w.save(&release_train()).await;
    let monday = w.pass_gate(&w.launch(&flow).await).await;
    let kept = audit.export(monday["id"].text()).read(BUNDLE);
    audit.write("monday.jsonl", &kept);
    let greeted = w.release(&w.queue(greeting(), json!({"customer": CUSTOMER})).await).await;
    audit.write("thursday.json", &audit.text("checkpoint"));
    w.editor.post(&flow.run, NO_BODY).await.expect(403);
    w.approver.vote(&w.ask(&flow.run).await, "reject").await.expect(200);

    let report =
        audit.export("--since 7d").verified("--checkpoint thursday.json --html report.html --csv report.csv");
    report["counts"].has(json!({"runs": 2, "calls": 2, "refusals": 2, "votes": 3}));
    for file in ["report.html", "report.csv"] {
        for part in ["user:admin", "user:approver", "refused", "rejected", "action deploy", CUSTOMER] {
            assert!(audit.read(file).contains(part), "{part} is not in {file}");
        }
    }
    let report =
        audit.export("--action deploy --since 7d --no-payloads").verified("--checkpoint monday.jsonl");
    report["counts"].has(json!({"runs": 1, "refusals": 2, "replayed_commits": 0}));
    Value::from(report["cannot_prove"].to_string()).mentions("complete");
    assert!(!audit.export("--no-payloads").read(BUNDLE).contains(CUSTOMER));

    audit.text("key rotate");
    audit.export("").refused("").mentions("not among the keys");
    audit.write("key", &audit.text("key --all"));
    audit.json(&format!("erase {} --reason request", greeted["id"].text()));
    let report = audit.export("").verified("--checkpoint thursday.json --csv report.csv");
    report["counts"].has(json!({"runs": 2, "erased_runs": 1}));
    Value::from(report["not_replayed"].to_string()).mentions(greeted["id"].text());
    assert!(audit.read("report.csv").contains("run erased") && !audit.read(BUNDLE).contains(CUSTOMER));
    audit.json("verify monday.jsonl --key key");
    w.admin.post(&under(RUNS, &greeted, "retry"), NO_BODY).await.expect(409);
    audit.json_as(&w.owner, 2, "export --out key");
    audit.json_as(&w.owner, 2, "verify monday.jsonl --key key --csv thursday.json");
    audit.json("verify monday.jsonl --key key --checkpoint monday.jsonl");
}

#[tokio::test]
async fn the_row_of_a_call_names_everyone_who_had_to_approve_it() {
    let w = World::with(json!({"deploy": {"approval": "each_call"}})).await;
    let (audit, run) = (
        Audit::new(&w.owner),
        w.start(&[gate("hold", &[]), fire("deploy", &["hold"]), fire("build", &[])]).await,
    );
    w.cosigner.vote(&w.open_gate(&run).await, "approve").await.expect(200);
    let asking = w.reached(&run, "deploy", "waiting_approval").await;
    w.owner.vote(asking.step("deploy")["approval_ref"].text(), "approve").await.expect(200);
    w.ended(&run).await;
    w.stop_estate().await;
    audit.export("").verified("--csv report.csv");
    let csv = Value::from(audit.read("report.csv"));
    for row in [
        ",call,user:admin,user:approver,item-0,",
        ",call,user:admin,user:approver user:cosigner user:root,item-0,",
        "each call)\",,{},",
        ",approved,user:root,,item-0,",
        ",stop in force,user:admin,",
    ] {
        csv.mentions(row);
    }
    assert!(csv.text().lines().nth(1).unwrap().contains(",verdict,"));
}

#[tokio::test]
async fn a_note_about_one_run_goes_with_it_and_not_with_its_standing_approval() {
    let w = World::new().await;
    let (audit, queued) = (Audit::new(&w.owner), w.queue(greeting(), json!({"customer": "x"})).await);
    audit.json_as(
        &w.approver,
        0,
        &format!("approve {} --standing --note Wilhelmina", queued["metadata"]["approval_ref"].text()),
    );
    assert!(audit.export("").read(BUNDLE).contains("Wilhelmina"));
    audit.json(&format!("erase {} --reason request", w.ended(&queued).await["id"].text()));
    assert!(!audit.export("").read(BUNDLE).contains("Wilhelmina"));
}

#[tokio::test]
async fn a_period_holds_each_run_that_was_unfinished_in_it() {
    let w = World::new().await;
    let audit = Audit::new(&w.owner);
    let (before, flow) = (w.finish(&[fire("build", &[])]).await, w.save(&release_train()).await);
    let (ends_within, stays_open) = (w.launch(&flow).await, w.launch(&flow).await);
    audit.text("checkpoint");
    linger(5).await;
    let since = audit.json("checkpoint")["at"].take();
    w.pass_gate(&ends_within).await;
    let within = w.finish(&[fire("verify", &[])]).await;
    let holds = |options: &str| {
        audit.export(options).verified("");
        [&before, &ends_within, &stays_open, &within]
            .map(|run| audit.read(BUNDLE).contains(&format!("acme/run/{}", run["id"].text())))
    };
    assert_eq!(holds(&format!("--since {}", since.text())), [false, true, true, true]);
    assert_eq!(holds(&format!("--until {}", since.text())), [true, true, true, false]);
    assert_eq!(holds(&format!("--workflow {}", flow.saved["name"].text())), [false, true, true, false]);
    assert_eq!(holds("--action verify"), [false, false, false, true]);
}

#[tokio::test]
async fn ssh_keygen_and_countersign_accept_each_others_signatures() {
    let w = World::new().await;
    let (audit, flow) = (Audit::new(&w.owner), w.save(&[fire("deploy", &[])]).await);
    w.policy(RUN_ACTION, json!({"require_signature": true, "required_approvals": 2})).await;
    for (name, kind) in [("approver", "ed25519"), ("cosigner", "ecdsa"), ("stranger", "rsa")] {
        make_key(&audit, name, kind);
    }
    audit.text("signer set approver approver.pub");
    audit.text("signer set cosigner cosigner.pub");
    audit.json_as(&w.owner, 3, "signer set admin cosigner.pub");
    audit.write("signers", &audit.text("signer list"));
    let id = w.ask(&flow.run).await;
    let votes = format!("{APPROVALS}/{id}/decisions");
    w.approver.vote(&id, "approve").await.expect(403)["error"]["message"].mentions("--sign");
    for key in ["stranger", "cosigner"] {
        audit.json_as(&w.approver, 3, &format!("approve {id} --sign {key}"))["error"]["message"]
            .mentions("not registered");
    }
    let approval = audit.json_as(&w.approver, 0, &format!("approve {id} --sign approver"));
    let statement = |decision| {
        let (plan, covers) = (approval["plan_hash"].text(), approval["covers"].text());
        format!(
            "countersign approval 1\ntenant: acme\napproval: {id}\ndecision: {decision}\nplan: {plan}\ncovers: {covers}\n"
        )
    };
    audit.write("vote.sig", w.viewer.items(&votes).await[0]["signature"].text());
    let check = "-Y verify -f signers -I approver -n countersign-approval -s vote.sig";
    said(0, &ssh_keygen(&audit, check, &statement("approve")));
    assert!(!ssh_keygen(&audit, check, &statement("reject")).status.success());

    for (namespace, decision, status) in [
        ("git", "approve", 403),
        ("countersign-approval", "reject", 403),
        ("countersign-approval", "approve", 200),
    ] {
        let signature = said(
            0,
            &ssh_keygen(&audit, &format!("-Y sign -f cosigner -n {namespace}"), &statement(decision)),
        );
        w.cosigner.post(&votes, json!({"decision": "approve", "signature": signature})).await.expect(status);
    }
    w.ended(&w.spend(&flow.run, &id).await.expect(200)["run"]).await;
    audit.export("").verified("--signers signers")["counts"].has(json!({"votes": 2, "signed_votes": 2}));
    audit.write("others", &audit.read("signers").replace("cosigner ", "someone "));
    let refusal = audit.refused("--signers others");
    assert!(
        refusal.text().contains("do not give to cosigner") && !refusal.text().contains("/run/"),
        "{refusal}"
    );
    w.complete(json!([{"tool": "build"}])).await;
    audit.export("").refused("--signers signers").mentions("not signed");
    audit.verified("--signers signers --allow-unsigned");

    let checkpoint = audit.json("checkpoint");
    let [size, root, at] = ["size", "root", "at"].map(|field| checkpoint[field].to_string().replace('"', ""));
    audit.write("checkpoint.sig", checkpoint["signature"].text());
    audit.write("server", &format!("server {}", audit.read("key")));
    let statement =
        format!("countersign checkpoint 1\ntenant: acme\nepoch: 0\nsize: {size}\nroot: {root}\nat: {at}\n");
    said(
        0,
        &ssh_keygen(
            &audit,
            "-Y verify -f server -I server -n countersign-checkpoint -s checkpoint.sig",
            &statement,
        ),
    );
}

#[tokio::test]
async fn a_key_in_an_agent_signs_a_standing_approval_that_a_policy_then_demands() {
    let w = World::new().await;
    let audit = Audit::new(&w.owner);
    let task = w.editor.create("/tasks", greeting()).await;
    let execute = async || w.try_execute(&task, json!({"customer": "x"})).await.expect(201);
    let unsigned = audit.json_as(
        &w.approver,
        0,
        &format!("approve {} --standing", execute().await["metadata"]["approval_ref"].text()),
    );
    assert_eq!(execute().await["metadata"]["approval_ref"], unsigned["id"]);
    w.policy("orchestration.task.execute", json!({"require_signature": true})).await;
    let single = execute().await["metadata"]["approval_ref"].take();
    w.approval(single.text()).await["reason"].mentions("needs signatures");

    make_key(&audit, "approver", "rsa");
    audit.text("signer set approver approver.pub");
    let ours =
        audit.command(&w.approver, &format!("approve {} --standing --sign approver.pub", single.text()));
    let mut agent = Command::new("ssh-agent");
    agent
        .args(["sh", "-c", r#"ssh-add -q approver && rm approver && exec "$@""#, "sh"])
        .arg(ours.get_program())
        .args(ours.get_args());
    said(
        0,
        &agent
            .env("COUNTERSIGN_TOKEN", &w.approver.token)
            .current_dir(audit.path(""))
            .stdin(Stdio::null())
            .output()
            .unwrap(),
    );
    let covered = w.ended(&execute().await).await;
    audit.write("signers", &audit.text("signer list"));
    audit.export(covered["id"].text()).verified("--signers signers")["counts"]
        .has(json!({"signed_votes": 1, "calls": 1}));
}

#[tokio::test]
async fn an_erasure_reaches_a_runs_approvals_tasks_and_retries_and_nothing_else() {
    let mut w = World::with(json!({"verify": {"approval": "each_call"}})).await;
    let task = w.editor.create("/tasks", greeting()).await;
    let flow = w.save(&[step("greet", "task", json!({"task_id": task["id"]}), &[])]).await;
    let start = async |customer: &str| {
        let request = json!({"input": {"customer": customer}});
        let approval = w.admin.post(&flow.run, request.clone()).await.expect(202)["approval_ref"].take();
        w.approve(approval.text()).await;
        w.admin.post(&flow.run, request.with(json!({"approval_ref": approval}))).await.expect(200)["run"]
            .take()
    };
    let (first, other) = (start(CUSTOMER).await, start("someone else").await);
    let erase = async |id: &Value| w.owner.post(&format!("{LEDGER}/erasures"), json!({"id": id})).await;
    let call = w.awaited(&first, 1).await[0]["id"].take();
    erase(&first["id"]).await.expect(409);
    w.approver
        .post(
            &format!("{APPROVALS}/{}/decisions", call.text()),
            json!({"decision": "reject", "note": CUSTOMER}),
        )
        .await
        .expect(200);
    let retry = w.both_phases(&under(RUNS, &w.ended(&first).await, "retry")).await.expect(200)["run"].take();
    w.approve(w.awaited(&retry, 1).await[0]["id"].text()).await;
    w.ended(&retry).await;
    let everything = async |w: &World| {
        let mut paths = vec![DECISIONS.to_owned(), under("/tasks", &task, "executions")];
        for run in w.viewer.items(RUNS).await {
            paths.extend(["", "/plan", "/entries", "/items"].map(|part| member(RUNS, &run) + part));
            paths.extend(["", "/transitions"].map(|part| member("/executions", &run) + part));
        }
        for approval in w.viewer.items(APPROVALS).await {
            paths.extend(["", "/decisions"].map(|part| member(APPROVALS, &approval) + part));
        }
        let mut text = Audit::new(&w.owner).export("").read(BUNDLE);
        for path in paths {
            let reply = w.viewer.get(&path).await;
            assert!([200, 404].contains(&reply.status), "{path}: {}", reply.body);
            text += &reply.body.to_string();
        }
        (text.contains(CUSTOMER), text.contains("someone else"))
    };
    assert_eq!(everything(&w).await, (true, true));
    let erased = erase(&call).await.expect(200);
    assert_eq!((erased["runs"].list().len(), erased["approvals"].list().len()), (4, 4));
    assert_eq!(erase(&retry["id"]).await.expect(200), erased);
    assert_eq!(everything(&w).await, (false, true));
    w.server.restart();
    assert_eq!(everything(&w).await, (false, true));
    assert!(
        w.latest(&retry).await.has(json!({"status": "completed", "output": null}))["erased_at"].is_string()
    );
    assert_eq!(ops(&w.rows_of(&first, "&op=erasure").await), ["erasure completed"]);
    w.admin.post(&under(RUNS, &first, "retry"), NO_BODY).await.expect(409);
    w.approve(w.awaited(&other, 1).await[0]["id"].text()).await;
    w.ended(&other).await.has(json!({"status": "completed"}));
}

#[tokio::test]
async fn a_restore_voids_what_is_unspent_and_holds_what_is_unfinished() {
    let w = World::new().await;
    let (audit, flow) = (Audit::new(&w.owner), w.save(&release_train()).await);
    let run = w.launch(&flow).await;
    let (gate, unspent) = (w.open_gate(&run).await, w.grant(&flow.run).await);
    audit.write("kept", &audit.text("checkpoint"));
    audit.json("restore").has(json!({"voided_approvals": 1, "held_runs": 1}));
    w.spend(&flow.run, &unspent).await.expect(403);
    w.approve(&gate).await;
    linger(300).await;
    assert_eq!((&w.latest(&run).await["paused_reason"], w.sent("deploy")), (&json!("restored"), 0));
    let release = format!("release {}", run["id"].text());
    audit.json_as(&w.owner.enrol("robot", "admin", &["service"]).await, 3, &release);
    assert_eq!(column(audit.json("release")["items"].list(), "id"), json!([run["id"]]));
    audit.json(&release);
    w.ended(&run).await.has(json!({"status": "completed"}));
    assert_eq!(audit.export("").verified("--checkpoint kept")["checkpoint"]["epoch"], 1);
}

#[tokio::test]
async fn a_cursor_serves_only_the_tenant_that_got_it() {
    let w = World::new().await;
    w.target.script("deploy", [Answer::new(200, json!("x".repeat(1_500_000)))]);
    w.finish(&[fire("deploy", &[])]).await;
    let exports = format!("{LEDGER}/exports");
    let cursor = w.admin.post(&exports, NO_BODY).await.expect(200)["cursor"].take();
    w.server.owner("other").post(&exports, json!({"cursor": cursor})).await.expect(400);
    w.admin.post(&exports, json!({"cursor": format!("{}00", cursor.text())})).await.expect(400);
    w.admin.post(&exports, json!({"cursor": cursor})).await.expect(200).has(json!({"cursor": null}));
}
