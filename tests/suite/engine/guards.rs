//! Guards that cannot be read, or that move between the reading and the commit.

use super::faults::{ALWAYS, Fault, reading, recording};
use super::rig::{APPROVER, Node, Rig, fire};
use countersign_core::ledger::Kind;
use countersign_core::machine::PausedReason;
use countersign_core::machine::RunStatus::{Failed, Running};
use countersign_core::machine::StepStatus::{Blocked, Pending, Skipped, WaitingApproval};
use serde_json::Value;

/// Lets `change` happen after the worker has decided on its first intent, and before the store sees it.
async fn overtake<T>(worker: &Node, run: &str, change: impl Future<Output = T>) -> T {
    let held = worker.store.inject(Fault::Hold, 1, recording("intent"));
    let work = worker.spawn_work(run);
    held.await_hits(1).await;
    let changed = change.await;
    held.end();
    work.await.unwrap();
    changed
}

#[tokio::test]
async fn trap_an_unreadable_stop_refuses_both_phases() {
    let rig = Rig::new().await;
    let (workflow, approval) = rig.approved(&[fire("deploy", &[])]).await;
    let fault = rig.api.store.inject(Fault::Fail, ALWAYS, reading(Kind::Catalog));
    for offered in [None, Some(&*approval)] {
        assert!(rig.phase(&workflow, offered).await.expect(503)["error"]["message"].is_string());
    }
    fault.end();
    assert!(rig.list("orchestration/runs").await.is_empty());
    rig.expect_completion(&rig.spend(&workflow, &approval).await, "deploy").await;
}

#[tokio::test]
async fn trap_a_worker_that_cannot_read_the_stop_starts_nothing() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("deploy", &[])]).await;
    let fault = rig.worker.store.inject(Fault::Fail, ALWAYS, reading(Kind::Catalog));
    assert!(rig.worker.work(&run).await.is_some(), "it must try again");
    rig.expect_untouched(&run, "deploy").await;
    fault.end();
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn trap_an_earlier_reading_does_not_stand_in_for_an_unreadable_stop() {
    let rig = Rig::new().await;
    let (earlier, run) = (rig.start(&[fire("build", &[])]).await, rig.start(&[fire("deploy", &[])]).await);
    rig.worker.work(&earlier).await;
    rig.stop().await;
    let fault = rig.worker.store.inject(Fault::Fail, ALWAYS, reading(Kind::Catalog));
    rig.worker.work(&run).await;
    fault.end();
    rig.expect_untouched(&run, "deploy").await;
}

#[tokio::test]
async fn trap_a_gate_whose_approval_is_unreadable_keeps_waiting() {
    let rig = Rig::new().await;
    let (run, approval) = rig.start_gated().await;
    rig.approve(APPROVER, &approval).await.expect(200);
    let fault = rig.worker.store.inject(Fault::Fail, ALWAYS, reading(Kind::Approval));
    let work = rig.worker.spawn_work(&run);
    // A second lookup shows that the first one's decision is committed, and that the worker comes back.
    fault.await_hits(2).await;
    assert_eq!(rig.statuses(&run).await, (Running, vec![WaitingApproval, Pending]));
    fault.end();
    work.await.unwrap();
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn trap_an_approval_unreadable_in_phase_two_stays_unspent() {
    let rig = Rig::new().await;
    let (workflow, approval) = rig.approved(&[fire("deploy", &[])]).await;
    let fault = rig.api.store.inject(Fault::Fail, ALWAYS, reading(Kind::Approval));
    assert!(rig.phase(&workflow, Some(&approval)).await.expect(502)["error"]["message"].is_string());
    fault.end();
    assert_eq!(rig.list("orchestration/decisions?op=run&op_status=blocked").await.len(), 1);
    assert_eq!(rig.list("orchestration/runs").await, Vec::<Value>::new());
    rig.expect_completion(&rig.spend(&workflow, &approval).await, "deploy").await;
}

#[tokio::test]
async fn better_an_unreadable_meter_permits_no_spending() {
    let rig = Rig::new().await;
    let (budget, run) = (rig.budget(10).await, rig.start(&[fire("pay", &[])]).await);
    let fault = rig.worker.store.inject(Fault::Fail, ALWAYS, reading(Kind::Meter));
    rig.worker.work(&run).await;
    fault.end();
    assert_eq!((rig.calls("pay"), rig.recorded(&run, "intent").await, rig.spent(&budget).await), (0, 0, 0));
}

#[tokio::test]
async fn trap_a_stop_that_overtakes_an_intent_leaves_the_step_pending() {
    for shares_the_engine in [true, false] {
        let rig = Rig::new().await;
        let run = rig.start(&[fire("deploy", &[])]).await;
        let stop = overtake(if shares_the_engine { &rig.api } else { &rig.worker }, &run, rig.stop()).await;
        rig.expect_untouched(&run, "deploy").await;
        assert_eq!(rig.run(&run).await.paused_reason, Some(PausedReason::KillSwitch));
        rig.lift(&stop).await;
        rig.expect_completion(&run, "deploy").await;
    }
}

#[tokio::test]
async fn trap_a_change_that_overtakes_an_intent_reaches_neither_target() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("deploy", &[])]).await;
    overtake(&rig.worker, &run, rig.apply_estate("moved/")).await;
    assert_eq!(rig.statuses(&run).await, (Failed, vec![Blocked]));
    assert_eq!((rig.calls("deploy"), rig.calls("moved/deploy")), (0, 0));
}

#[tokio::test]
async fn better_a_cancel_that_overtakes_an_intent_sends_nothing() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("deploy", &[])]).await;
    let path = format!("orchestration/runs/{run}/cancel");
    overtake(&rig.worker, &run, rig.post(&path, Value::Null)).await.expect(200);
    assert_eq!((rig.statuses(&run).await.1, rig.calls("deploy")), (vec![Skipped], 0));
}
