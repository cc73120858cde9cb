//! Commits that fail, and commits that succeed without their writer hearing of it.

use super::faults::{ALWAYS, Fault, recording};
use super::rig::{APPROVER, Rig, fire};
use countersign_core::machine::{RunStatus::Running, StepStatus::Executing};

#[tokio::test]
async fn trap_a_claim_that_cannot_be_recorded_is_not_acted_on() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("deploy", &[])]).await;
    let fault = rig.worker.store.inject(Fault::Fail, ALWAYS, recording("intent"));
    assert!(rig.worker.work(&run).await.is_some(), "it must try again");
    rig.expect_untouched(&run, "deploy").await;
    fault.end();
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn better_a_result_is_kept_until_it_can_be_committed() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("deploy", &[])]).await;
    let fault = rig.worker.store.inject(Fault::Fail, ALWAYS, recording("outcome"));
    let work = rig.worker.spawn_work(&run);
    // More failures than one transaction puts up with.
    fault.await_hits(12).await;
    assert_eq!(rig.statuses(&run).await, (Running, vec![Executing]));
    fault.end();
    work.await.unwrap();
    rig.expect_completion(&run, "deploy").await;
    assert_eq!(rig.run(&run).await.steps[0].dispatch_ref.as_deref(), Some("deploy-1"));
}

#[tokio::test]
async fn better_a_lost_reply_to_a_start_makes_one_run() {
    let rig = Rig::new().await;
    let (workflow, approval) = rig.approved(&[fire("deploy", &[])]).await;
    let fault = rig.api.store.inject(Fault::LoseReply, 1, recording("created"));
    let run = rig.spend(&workflow, &approval).await;
    fault.end();
    rig.phase(&workflow, Some(&approval)).await.expect(409);
    assert_eq!(rig.list("orchestration/runs").await.len(), 1);
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn better_a_start_that_never_hears_from_the_store_still_makes_one_run() {
    let rig = Rig::new().await;
    let (workflow, approval) = rig.approved(&[fire("deploy", &[])]).await;
    let fault = rig.api.store.inject(Fault::LoseReply, ALWAYS, recording("created"));
    rig.phase(&workflow, Some(&approval)).await.expect(503);
    fault.end();
    rig.phase(&workflow, Some(&approval)).await.expect(409);
    let runs = rig.list("orchestration/runs").await;
    assert_eq!(runs.len(), 1);
    rig.expect_completion(runs[0]["id"].as_str().unwrap(), "deploy").await;
}

#[tokio::test]
async fn better_a_lost_reply_to_an_intent_or_a_result_counts_once() {
    for fact in ["intent", "outcome"] {
        let rig = Rig::new().await;
        let (budget, run) = (rig.budget(10).await, rig.start(&[fire("pay", &[])]).await);
        let fault = rig.worker.store.inject(Fault::LoseReply, 1, recording(fact));
        rig.expect_completion(&run, "pay").await;
        fault.end();
        assert_eq!((rig.recorded(&run, fact).await, rig.spent(&budget).await), (1, 1_000_000), "{fact}");
    }
}

#[tokio::test]
async fn better_a_lost_reply_to_a_vote_counts_once() {
    let rig = Rig::new().await;
    let (run, approval) = rig.start_gated().await;
    let fault = rig.api.store.inject(Fault::LoseReply, 1, recording("voted"));
    assert_eq!(rig.approve(APPROVER, &approval).await.expect(200)["status"], "approved");
    fault.end();
    assert_eq!(rig.list(&format!("governance/approvals/{approval}/decisions")).await.len(), 1);
    rig.expect_completion(&run, "deploy").await;
}
