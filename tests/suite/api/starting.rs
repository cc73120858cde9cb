//! The two phases that start a run, and who may take part in them (promises 20 to 22, 25 and 26).

use super::fixture::*;
use futures_util::future::join_all;

#[tokio::test]
async fn promise_20_both_phases_need_an_admin_and_an_approval() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    w.editor.post(&flow.run, NO_BODY).await.expect(403);
    let approval = w.ask(&flow.run).await;
    for offered in [approval.as_str(), UNKNOWN_ID, "nonsense"] {
        w.spend(&flow.run, offered).await.expect(403).has(json!({"op_status": "blocked", "run": null}));
    }
    w.approve(&approval).await;
    w.editor.post(&flow.run, json!({"approval_ref": approval})).await.expect(403);
    assert!(w.viewer.items(RUNS).await.is_empty());
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn promise_21_phase_one_only_opens_an_approval() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let phase = w.admin.post(&flow.run, NO_BODY).await.expect(202);
    phase.has(json!({"op": "run_request", "op_status": "requested"}));
    phase.has(json!({"gate_status": "pending", "requires_approval": true}));
    let approval = w.approval(phase["approval_ref"].text()).await;
    let subject = format!("{}#plan={}", flow.id, phase["plan_hash"].text());
    approval.has(json!({"action": RUN_ACTION, "subject_kind": "workflow", "subject_ref": subject}));
    approval.has(json!({"status": "pending", "risk_tier": "high", "required_approvals": 1}));
    assert_eq!(approval["expires_at"].millis() - approval["created_at"].millis(), 86_400_000);
    assert!(w.viewer.items(RUNS).await.is_empty());
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn promise_22_phase_two_consumes_a_human_decision() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let approval = w.grant(&flow.run).await;
    let phase = w.spend(&flow.run, &approval).await.expect(200);
    phase.has(
        json!({"op": "run", "op_status": "dispatched", "gate_status": "approved", "approval_ref": approval}),
    );
    let run = &phase["run"];
    run.has(json!({"status": "running", "workflow_ref": flow.id, "plan_hash": flow.saved["plan_hash"]}));
    run.has_steps(json!({"announce": "emitted", "hold": "waiting_approval", "deploy": "pending"}));
    w.spend(&flow.run, &approval).await.expect(409).has(json!({"op_status": "blocked"}));

    assert_eq!(column(&w.viewer.items(&flow.at("runs")).await, "id"), json!([run["id"]]));
    w.viewer.get(&member(&flow.at("runs"), run)).await.expect(200);
    w.viewer.get(&member(&w.save(&[]).await.at("runs"), run)).await.expect(404);
}

#[tokio::test]
async fn promise_25_with_nobody_to_approve_the_run_is_refused_and_reported() {
    let w = World::new().await;
    let alone = w.server.owner("solo");
    let flow = alone.create(WORKFLOWS, json!({"name": "lonely", "steps": [emit("say", &[])]})).await;
    let path = under(WORKFLOWS, &flow, "run");
    let phase = alone.post(&path, NO_BODY).await.expect(202);
    phase.has(json!({"gate_status": "no_gate"}));
    let refusal = alone.post(&path, json!({"approval_ref": phase["approval_ref"]})).await.expect(403);
    refusal.has(json!({"op_status": "blocked", "gate_status": "no_gate"}));

    let findings = alone.items(FINDINGS).await;
    assert_eq!(column(&findings, "subject_ref"), json!([flow["id"]]));
    findings[0].has(json!({"kind": "orchestration", "severity": "medium", "status": "open"}));
    assert!(alone.items(RUNS).await.is_empty());
}

#[tokio::test]
async fn promise_26_no_cron_or_event_starts_a_workflow() {
    let w = World::new().await;
    for trigger in [json!({"cron": "* * * * *"}), json!({"on": "workflow.signal"})] {
        w.editor.post(WORKFLOWS, trigger.with(json!({"name": "triggered"}))).await.expect(400);
    }
    let flow = w.save(&[fire("deploy", &[])]).await;
    let listener = schedule_of(&flow.id).with(json!({"trigger_kind": "event"}));
    w.editor.post(SCHEDULES, listener.with(json!({"subject_kind": "workflow"}))).await.expect(400);
    w.editor.create(SCHEDULES, listener).await;
    w.grant(&flow.run).await;
    w.finish(&[emit("signal", &[])]).await;
    linger(300).await;
    assert!(w.viewer.items(&flow.at("runs")).await.is_empty());
    assert_eq!(w.sent("deploy"), 0);
}

#[tokio::test]
async fn trap_concurrent_second_phases_start_one_run() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let approval = w.grant(&flow.run).await;
    let replies = join_all((0..6).map(|_| w.spend(&flow.run, &approval))).await;
    assert_eq!(sorted(replies.iter().map(|reply| reply.status).collect()), [200, 409, 409, 409, 409, 409]);
    let runs = w.viewer.items(RUNS).await;
    w.ended(&runs[0]).await;
    assert_eq!((runs.len(), w.sent("deploy")), (1, 1));
    assert_eq!(w.rows("op=run&op_status=blocked").await.len(), 5);
}

#[tokio::test]
async fn trap_a_refusal_leaves_the_approval_unspent() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let approval = w.ask(&flow.run).await;
    w.spend(&flow.run, &approval).await.expect(403).has(json!({"gate_status": "pending"}));
    w.approve(&approval).await;
    let stop = w.stop_estate().await;
    w.spend(&flow.run, &approval).await.expect(423);
    w.lift(&stop).await;
    w.ended(&w.spend(&flow.run, &approval).await.expect(200)["run"]).await;
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn trap_a_repeated_first_phase_gives_the_same_approval() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let asked = join_all((0..4).map(|_| w.ask(&flow.run))).await;
    assert_eq!(asked, vec![w.ask(&flow.run).await; 4]);
    assert_eq!(w.viewer.items(APPROVALS).await.len(), 1);

    w.approver.vote(&asked[0], "reject").await.expect(200);
    w.spend(&flow.run, &asked[0]).await.expect(403).has(json!({"gate_status": "rejected"}));
    assert_ne!(w.ask(&flow.run).await, asked[0]);
}

#[tokio::test]
async fn trap_an_approval_of_something_else_starts_no_run() {
    let w = World::new().await;
    let (flow, twin) = (w.save(&release_train()).await, w.save(&release_train()).await);
    let run = w.launch(&flow).await;
    let of_gate = w.open_gate(&run).await;
    let subject = format!("{}#plan={}", flow.id, flow.saved["plan_hash"].text());
    let lookalike = json!({"action": RUN_ACTION, "subject_kind": "workflow", "subject_ref": subject});
    let handmade = w.admin.create(APPROVALS, lookalike).await["id"].text().to_owned();
    for approval in [of_gate, handmade, w.ask(&twin.run).await, w.ask(FIRE).await] {
        w.approve(&approval).await;
        w.spend(&flow.run, &approval).await.expect(403);
    }
    assert_eq!(w.viewer.items(RUNS).await.len(), 1);
}

#[tokio::test]
async fn better_a_start_can_pin_the_hash_and_the_version() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let edited = w.edit(&flow, &[fire("build", &[])]).await;
    for (seen, status) in [(&flow.saved, 409), (&edited, 202)] {
        for field in ["plan_hash", "version"] {
            w.admin.post(&flow.run, json!({field: seen[field]})).await.expect(status);
        }
    }
    assert_eq!(column(&w.viewer.items(APPROVALS).await, "plan_hash"), json!([edited["plan_hash"]]));
}

#[tokio::test]
async fn better_the_gate_is_built_in_and_needs_enough_approvers() {
    let w = World::new().await;
    // The owner and the two approvers are one too few.
    w.policy(RUN_ACTION, json!({"required_approvals": 4})).await;
    let flow = w.save(&release_train()).await;
    w.admin.post(&flow.run, NO_BODY).await.expect(202).has(json!({"gate_status": "no_gate"}));
    w.owner.enrol("deputy", "admin", &[]).await;
    w.admin.post(&flow.run, NO_BODY).await.expect(202).has(json!({"gate_status": "pending"}));
}
