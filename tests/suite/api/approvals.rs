//! Votes, and the policies that say how many are needed.

use super::fixture::*;
use futures_util::future::join_all;

/// Opens an approval by hand, as the editor.
async fn handmade(w: &World, fields: Value) -> String {
    w.editor.create(APPROVALS, json!({"action": "database.drop"}).with(fields)).await["id"].text().into()
}

#[tokio::test]
async fn votes_are_counted_to_the_quorum_and_listed() {
    let w = World::new().await;
    let id = handmade(&w, json!({"required_approvals": 2, "subject_kind": "table", "reason": "tidy"})).await;
    let votes = format!("{APPROVALS}/{id}/decisions");
    let service = w.owner.enrol("pipeline", "admin", &["service"]).await;
    for outsider in [&w.viewer, &service] {
        outsider.vote(&id, "approve").await.expect(403);
    }
    w.admin.vote(&id, "abstain").await.expect(400);
    let noted = |bytes| w.admin.post(&votes, json!({"decision": "approve", "note": "n".repeat(bytes)}));
    noted(4_097).await.expect(400);
    noted(4_096).await.expect(200).has(json!({"status": "pending", "approve_count": 1, "decided_at": null}));
    let approved = w.approver.vote(&id, "approve").await.expect(200);
    approved.has(
        json!({"status": "approved", "approve_count": 2, "requested_by": "user:editor", "reason": "tidy"}),
    );
    w.cosigner.vote(&id, "reject").await.expect(409);

    let votes = w.viewer.items(&votes).await;
    assert_eq!(column(&votes, "decider"), json!(["user:admin", "user:approver"]));
    votes[0].has(json!({"decision": "approve", "note": "n".repeat(4_096)}));
}

#[tokio::test]
async fn one_rejection_ends_an_approval_and_lists_filter_by_it() {
    let w = World::new().await;
    let rejected = handmade(&w, json!({"required_approvals": 2})).await;
    let pending = handmade(&w, json!({"action": "cache.flush"})).await;
    w.approve(&rejected).await;
    w.cosigner
        .vote(&rejected, "reject")
        .await
        .expect(200)
        .has(json!({"status": "rejected", "reject_count": 1}));
    w.admin.vote(&rejected, "approve").await.expect(409);
    for (filter, id) in
        [("status=rejected", &rejected), ("status=pending", &pending), ("action=cache.flush", &pending)]
    {
        assert_eq!(column(&w.viewer.items(&format!("{APPROVALS}?{filter}")).await, "id"), json!([id]));
    }
}

#[tokio::test]
async fn the_requester_or_an_admin_cancels_a_pending_approval() {
    let w = World::new().await;
    let cancel =
        async |caller: &Client, id: &str| caller.post(&format!("{APPROVALS}/{id}/cancel"), NO_BODY).await;
    for caller in [&w.editor, &w.admin] {
        let id = handmade(&w, json!({})).await;
        cancel(caller, &id).await.expect(200).has(json!({"status": "canceled"}));
        cancel(caller, &id).await.expect(409);
    }
    let flow = w.save(&release_train()).await;
    let id = w.ask(&flow.run).await;
    cancel(&w.editor, &id).await.expect(403);
    cancel(&w.admin, &id).await.expect(200);
    w.spend(&flow.run, &id).await.expect(403).has(json!({"gate_status": "rejected"}));
    cancel(&w.admin, &w.grant(&flow.run).await).await.expect(409);
}

#[tokio::test]
async fn an_undecided_approval_escalates_and_expires() {
    let w = World::new().await;
    let id = handmade(&w, json!({"escalate_in_seconds": 1, "expires_in_seconds": 2})).await;
    let expired = async || Some(w.approval(&id).await).filter(|approval| approval["status"] == "expired");
    eventually("it expires", expired).await.has(json!({"escalated": true}));
    w.approver.vote(&id, "approve").await.expect(409);
}

#[tokio::test]
async fn the_oldest_enabled_policy_that_matches_overrides_the_requester() {
    let w = World::new().await;
    let terms = async || w.approval(&handmade(&w, json!({"required_approvals": 1})).await).await;
    w.policy("cache.flush", json!({"required_approvals": 5})).await;
    let oldest = w.policy("database.drop", json!({"required_approvals": 3})).await;
    let blank = w.policy("", json!({"risk_tier": "critical"})).await;
    assert_eq!(w.viewer.read(&member(POLICIES, &oldest)).await, oldest);
    terms().await.has(json!({"required_approvals": 3, "policy_ref": oldest["id"]}));

    let disabled = json!({"name": "off", "kind": "approval", "enabled": false, "spec": oldest["spec"]});
    w.owner.put(&member(POLICIES, &oldest), disabled.clone()).await.expect(200).has(disabled);
    terms().await.has(json!({"required_approvals": 2, "risk_tier": "critical", "policy_ref": blank["id"]}));
    w.owner.delete(&member(POLICIES, &blank)).await.expect(204);
    terms().await.has(json!({"required_approvals": 1, "policy_ref": null}));
}

#[tokio::test]
async fn a_policy_stays_within_its_bounds() {
    let w = World::new().await;
    for spec in [
        json!({"required_approvals": 65}),
        json!({"expires_in_seconds": 400 * 86_400}),
        json!({"escalate_in_seconds": 400 * 86_400}),
        json!({"risk_tier": "extreme"}),
    ] {
        w.owner.post(POLICIES, json!({"name": "wide", "kind": "approval", "spec": spec})).await.expect(400);
    }
    w.policy("", json!({"required_approvals": 64, "expires_in_seconds": 365 * 86_400})).await;
    assert_eq!(w.viewer.items(POLICIES).await.len(), 1);
}

#[tokio::test]
async fn trap_simultaneous_votes_count_people_and_resolve_once() {
    let w = World::new().await;
    let spare = w.owner.enrol("approver", "read", &["approver"]).await;
    let id = handmade(&w, json!({"required_approvals": 2})).await;
    let together = async |voters: &[&Client]| {
        let replies = join_all(voters.iter().map(|voter| voter.vote(&id, "approve"))).await;
        sorted(replies.iter().map(|reply| reply.status).collect())
    };
    assert_eq!(together(&[&w.approver, &spare]).await, [200, 409]);
    w.approval(&id).await.has(json!({"status": "pending", "approve_count": 1}));
    assert_eq!(together(&[&w.cosigner, &w.admin, &w.owner]).await, [200, 409, 409]);
    w.approval(&id).await.has(json!({"status": "approved", "approve_count": 2}));
}

#[tokio::test]
async fn better_the_real_requester_is_recorded_and_cannot_approve() {
    let w = World::new().await;
    for path in [&w.save(&release_train()).await.run, FIRE] {
        let id = w.ask(path).await;
        w.admin.vote(&id, "approve").await.expect(403);
        w.approval(&id)
            .await
            .has(json!({"requested_by": "user:admin", "status": "pending", "approve_count": 0}));
    }
}

#[tokio::test]
async fn better_an_unspent_approval_can_be_revoked() {
    let w = World::new().await;
    let flow = w.save(&[fire("deploy", &[])]).await;
    let revoke =
        async |caller: &Client, id: &str| caller.post(&format!("{APPROVALS}/{id}/revoke"), NO_BODY).await;
    let id = w.grant(&flow.run).await;
    revoke(&w.editor, &id).await.expect(403);
    revoke(&w.approver, &id).await.expect(200);
    w.spend(&flow.run, &id).await.expect(403).has(json!({"gate_status": "rejected"}));
    assert_eq!(w.sent("deploy"), 0);
    revoke(&w.admin, w.launch(&flow).await["approval_ref"].text()).await.expect(409);
}

#[tokio::test]
async fn better_an_unspent_approval_expires() {
    // The vote must land inside the window, so a slow machine gets a wider one.
    for seconds in [2, 8, 32] {
        let w = World::new().await;
        w.policy(RUN_ACTION, json!({"expires_in_seconds": seconds})).await;
        let flow = w.save(&[fire("deploy", &[])]).await;
        let id = w.ask(&flow.run).await;
        if w.approver.vote(&id, "approve").await.status == 200 {
            eventually("it expires", async || (w.approval(&id).await["status"] == "expired").then_some(()))
                .await;
            w.spend(&flow.run, &id).await.expect(403).has(json!({"gate_status": "expired"}));
            return assert_eq!(w.sent("deploy"), 0);
        }
    }
    panic!("no vote was accepted");
}

#[tokio::test]
async fn better_approvers_see_the_plan_and_the_reason() {
    let w = World::new().await;
    let flow = w.save(&release_train()).await;
    let plan = w.dry_run(&flow).await;
    let run = w.launch(&flow).await;
    // They must see what they approve, not what the workflow has become.
    w.edit(&flow, &[fire("build", &[])]).await;
    let of_gate = w.approval(&w.open_gate(&run).await).await;
    of_gate.has(json!({"reason": "release window"}));
    for approval in [w.approval(run["approval_ref"].text()).await, of_gate] {
        approval["plan"].has(json!({"plan_hash": plan["plan_hash"], "steps": plan["steps"]}));
    }
}

#[tokio::test]
async fn f02_no_side_door_lets_a_requester_through_a_gate() {
    let w = World::new().await;
    w.policy(GATE_ACTION, json!({"required_approvals": 2})).await;
    let run = w.start(&release_train()).await;
    let id = w.open_gate(&run).await;
    let as_approver = w.owner.enrol("admin", "admin", &["approver"]).await;
    for requester in [&w.admin, &as_approver] {
        requester.vote(&id, "approve").await.expect(403);
    }
    w.resolve(&run, true).await.expect(409);
    let refusals = w.rows("op_status=blocked").await;
    assert_eq!(column(&refusals[..2], "actor"), json!(["user:admin", "user:admin"]));

    w.approve(&id).await;
    w.owner.enrol("approver", "admin", &[]).await.vote(&id, "approve").await.expect(409);
    w.approval(&id).await.has(json!({"status": "pending", "approve_count": 1, "required_approvals": 2}));
    w.latest(&run).await.step("hold").has(json!({"status": "waiting_approval"}));
    assert_eq!(w.sent("deploy"), 0);

    for spec in [json!({"required_aprovals": 2}), json!({"match": {"action": "orchestration.workflow.gaet"}})]
    {
        w.owner.post(POLICIES, json!({"name": "typo", "kind": "approval", "spec": spec})).await.expect(400);
    }
    w.try_save(&[step("hold", "approval-gate", json!({"aprovers": 2}), &[])]).await.expect(400);
}
