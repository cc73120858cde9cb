//! Schedules, and firing one directly.

use super::fixture::*;

#[tokio::test]
async fn a_schedule_is_created_within_its_bounds_and_patched() {
    let w = World::new().await;
    let cron = json!({"trigger_kind": "cron", "cadence_spec": "0 3 * * *", "expected_interval_seconds": 60});
    let request = schedule_of("deploy").with(cron);
    for flaw in [
        json!({"trigger_kind": "manual"}),
        json!({"trigger_kind": "hourly"}),
        json!({"subject_ref": ""}),
        json!({"expected_interval_seconds": 59}),
        json!({"expected_interval_seconds": 31_622_401}),
        json!({"grace_factor": 11}),
    ] {
        w.editor.post(SCHEDULES, request.with(flaw)).await.expect(400);
    }
    let schedule = w.editor.create(SCHEDULES, request.clone()).await;
    schedule
        .has(request)
        .has(json!({"desired_status": "active", "grace_factor": 2, "owner_actor": "user:editor"}));
    assert_eq!(w.viewer.items(SCHEDULES).await.last(), Some(&schedule));

    let path = member(SCHEDULES, &schedule);
    w.editor.patch(&path, json!({"desired_status": "asleep"})).await.expect(400);
    let patch =
        json!({"desired_status": "paused", "subject_ref": "build", "expected_interval_seconds": 31_622_400});
    w.change_schedule(schedule["id"].text(), patch.clone()).await;
    assert_eq!(w.viewer.read(&path).await, schedule.with(patch));
}

#[tokio::test]
async fn a_direct_fire_takes_two_phases_and_replays_its_outcome() {
    let w = World::new().await;
    let phase = w.admin.post(FIRE, NO_BODY).await.expect(202);
    let id = phase.has(json!({"op": "fire_request", "gate_status": "pending"}))["approval_ref"].text();
    let subject = format!("deploy#plan={}", phase["plan_hash"].text());
    let terms =
        json!({"action": "orchestration.schedule.fire", "subject_kind": "schedule", "subject_ref": subject});
    w.approval(id).await.has(terms);
    w.spend(FIRE, id).await.expect(403);
    w.approve(id).await;
    for _ in 0..2 {
        let fired = w.spend(FIRE, id).await.expect(200);
        fired.has(json!({"op": "fire", "op_status": "dispatched", "dispatch_ref": "deploy-1"}));
    }
    assert_eq!(w.sent("deploy"), 1);
    let rows = w.viewer.items(&format!("{SCHEDULES}/deploy/decisions")).await;
    assert_eq!(ops(&rows), ["fire_request requested", "fire blocked", "fire dispatched"]);
    w.viewer.read(&format!("{SCHEDULES}/deploy")).await.has(json!({"last_fired_at": rows[2]["occurred_at"]}));
}

#[tokio::test]
async fn a_failed_fire_is_a_bad_gateway_and_its_replay_sends_nothing() {
    let w = World::new().await;
    w.target.script("deploy", [answer(400)]);
    let id = w.grant(FIRE).await;
    for _ in 0..2 {
        w.spend(FIRE, &id).await.expect(502).has(json!({"op_status": "failed", "dispatch_ref": null}));
    }
    assert_eq!(w.sent("deploy"), 1);
}

#[tokio::test]
async fn a_fire_is_refused_while_inactive_repointed_or_stopped() {
    let w = World::new().await;
    let id = w.grant(FIRE).await;
    w.set_schedule_status("deploy", "paused").await;
    w.spend(FIRE, &id).await.expect(409);
    w.change_schedule("deploy", json!({"desired_status": "active", "subject_ref": "build"})).await;
    w.spend(FIRE, &id).await.expect(403);
    w.stop_action("build").await;
    w.spend(FIRE, &id).await.expect(423);
    w.admin.post(FIRE, NO_BODY).await.expect(423);
    assert_eq!((w.sent("build"), w.sent("deploy")), (0, 0));
}

#[tokio::test]
async fn better_a_cadence_is_hashed_and_fires_nothing() {
    let w = World::new().await;
    let cron = json!({"trigger_kind": "cron", "cadence_spec": "* * * * * *"});
    let schedule = w.editor.create(SCHEDULES, schedule_of("deploy").with(cron)).await;
    let path = under(SCHEDULES, &schedule, "fire");
    let id = w.grant(&path).await;
    linger(1_200).await;
    w.change_schedule(schedule["id"].text(), json!({"cadence_spec": "0 3 * * *"})).await;
    w.spend(&path, &id).await.expect(403)["detail"].mentions("cadence");
    assert_eq!(w.sent("deploy"), 0);
}
