//! Waits and expiries, by a clock that is moved.

use super::rig::{APPROVER, Rig, fire, wait};
use countersign_core::Millis;
use countersign_core::ledger::GateStatus;
use countersign_core::machine::RunStatus::{Failed, Running};
use countersign_core::machine::StepStatus::{Blocked, Pending, Skipped, Waiting, WaitingApproval};
use countersign_engine::Clock;

const DAY: Millis = Millis::hours(24);
/// Far enough from a deadline that a worker does not stay for it.
const MINUTE: Millis = Millis::seconds(60);
const NEARLY_A_DAY: Millis = Millis(DAY.0 - MINUTE.0);

#[tokio::test]
async fn trap_an_approval_expires_without_a_sweep() {
    let rig = Rig::new().await;
    let (workflow, approval) = rig.request(&[fire("deploy", &[])]).await;
    rig.clock.advance(Millis(DAY.0 - 1));
    assert_eq!(rig.approval_status(&approval).await, "pending");
    rig.clock.advance(Millis(1));
    assert_eq!(rig.approval_status(&approval).await, "expired");
    rig.approve(APPROVER, &approval).await.expect(409);
    assert_eq!(rig.phase(&workflow, Some(&approval)).await.expect(403)["gate_status"], "expired");
    assert!(rig.list("governance/approvals?status=pending").await.is_empty());
    assert_ne!(rig.phase(&workflow, None).await.expect(202)["approval_ref"], approval);
}

#[tokio::test]
async fn better_an_unspent_approval_lasts_a_day() {
    let rig = Rig::new().await;
    let steps = [fire("deploy", &[])];
    let (prompt, tardy) = (rig.approved(&steps).await, rig.approved(&steps).await);
    rig.clock.advance(NEARLY_A_DAY);
    let run = rig.spend(&prompt.0, &prompt.1).await;
    rig.clock.advance(MINUTE);
    assert_eq!(rig.phase(&tardy.0, Some(&tardy.1)).await.expect(403)["gate_status"], "expired");
    assert_eq!(rig.approval_status(&prompt.1).await, "approved");
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn better_a_wait_of_a_day_ends_on_time() {
    let rig = Rig::new().await;
    let run = rig.start(&[wait(86_400), fire("deploy", &["wait"])]).await;
    let end = rig.clock.now() + DAY;
    for span in [NEARLY_A_DAY, MINUTE] {
        assert_eq!(rig.worker.work(&run).await, Some(end));
        assert_eq!(rig.statuses(&run).await, (Running, vec![Waiting, Pending]));
        rig.clock.advance(span);
    }
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn better_an_undecided_gate_blocks_after_a_day() {
    let rig = Rig::new().await;
    let (run, approval) = rig.start_gated().await;
    rig.clock.advance(NEARLY_A_DAY);
    rig.worker.work(&run).await;
    assert_eq!(rig.statuses(&run).await, (Running, vec![WaitingApproval, Pending]));
    rig.clock.advance(MINUTE);
    rig.approve(APPROVER, &approval).await.expect(409);
    rig.worker.sweep().await;
    assert_eq!(rig.statuses(&run).await, (Failed, vec![Blocked, Skipped]));
    assert_eq!(rig.run(&run).await.steps[0].gate_status, Some(GateStatus::Expired));
}

#[tokio::test]
async fn trap_a_gate_approved_in_time_holds_through_a_long_stop() {
    let rig = Rig::new().await;
    let ((run, approval), stop) = (rig.start_gated().await, rig.stop().await);
    rig.approve(APPROVER, &approval).await.expect(200);
    for _ in 0..3 {
        rig.clock.advance(DAY);
        rig.worker.work(&run).await;
    }
    assert_eq!(rig.statuses(&run).await, (Running, vec![WaitingApproval, Pending]));
    assert_eq!(rig.list(&format!("orchestration/decisions?run_ref={run}&op_status=blocked")).await.len(), 1);
    rig.lift(&stop).await;
    rig.expect_completion(&run, "deploy").await;
}
