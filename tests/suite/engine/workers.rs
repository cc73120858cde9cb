//! Several workers on one store, and workers that die.

use super::faults::{Fault, recording};
use super::rig::{Node, Rig, TIMEOUT, fire};
use crate::support::Answer;
use countersign_core::machine::PausedReason;
use countersign_core::machine::RunStatus::Running;
use countersign_core::machine::StepStatus::{BudgetBlocked, Dispatched, Executing, Pending, Unknown};
use countersign_core::{Millis, limits::DEADLINE_MARGIN};
use countersign_engine::Clock;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::task::JoinHandle;

/// Gives each run to a worker of its own, and commits no intent until all of them have decided on one.
async fn race(rig: &Rig, runs: &[String]) {
    let (mut holds, mut works) = (Vec::new(), Vec::new());
    for run in runs {
        let worker = rig.rival();
        let hold = worker.store.inject(Fault::Hold, 1, recording("intent"));
        works.push(worker.spawn_work(run));
        hold.await_hits(1).await;
        holds.push(hold);
    }
    holds.iter().for_each(|hold| hold.end());
    try_join_all(works).await.unwrap();
}

/// Gives a run whose `build` has reached the target and has no answer yet, and the work on it.
async fn mid_call(rig: &Rig, worker: &Node) -> (String, JoinHandle<impl Sized + use<>>) {
    rig.target.script("build", [Answer::new(200, json!({"id": "slow-build"})).held()]);
    let run = rig.start(&[fire("build", &[]), fire("deploy", &["build"])]).await;
    let work = worker.spawn_work(&run);
    rig.target.await_requests("build", 1).await;
    (run, work)
}

async fn orphan(rig: &Rig) -> String {
    let (run, work) = mid_call(rig, &rig.rival()).await;
    work.abort();
    assert!(work.await.is_err_and(|end| end.is_cancelled()));
    run
}

async fn expect_held(rig: &Rig, run: &str) {
    assert_eq!(rig.statuses(run).await, (Running, vec![Unknown, Pending]));
    assert_eq!(rig.run(run).await.paused_reason, Some(PausedReason::OutcomeUnknown));
    assert_eq!((rig.calls("build"), rig.calls("deploy")), (1, 0));
}

#[tokio::test]
async fn trap_workers_that_reach_one_step_make_one_call() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("deploy", &[])]).await;
    race(&rig, &[run.clone(), run.clone(), run.clone()]).await;
    rig.expect_completion(&run, "deploy").await;
    assert_eq!(rig.recorded(&run, "intent").await, 1);
}

#[tokio::test]
async fn trap_a_rivals_commit_is_not_taken_for_ones_own_after_a_failure() {
    let rig = Rig::new().await;
    let (run, worker) = (rig.start(&[fire("deploy", &[])]).await, rig.rival());
    worker.store.inject(Fault::Fail, 1, recording("intent"));
    let resend = worker.store.inject(Fault::Hold, 1, recording("intent"));
    let work = worker.spawn_work(&run);
    resend.await_hits(1).await;
    rig.rival().work(&run).await;
    resend.end();
    work.await.unwrap();
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn trap_a_rivals_call_is_unknown_only_after_its_deadline() {
    let rig = Rig::new().await;
    let (run, survivor) = (orphan(&rig).await, rig.rival());
    let deadline = rig.clock.now() + TIMEOUT + DEADLINE_MARGIN;
    for span in [TIMEOUT, DEADLINE_MARGIN] {
        assert_eq!(survivor.work(&run).await, Some(deadline));
        assert_eq!(rig.statuses(&run).await, (Running, vec![Executing, Pending]));
        rig.clock.advance(span);
    }
    survivor.sweep().await;
    expect_held(&rig, &run).await;
}

#[tokio::test]
async fn trap_a_sole_worker_doubts_an_orphan_at_once_and_never_resends_it() {
    let rig = Rig::new().await;
    let run = orphan(&rig).await;
    rig.worker.sweep().await;
    expect_held(&rig, &run).await;
    rig.clock.advance(Millis::hours(48));
    rig.worker.work(&run).await;
    expect_held(&rig, &run).await;
}

#[tokio::test]
async fn better_a_slow_workers_result_settles_what_a_rival_doubted() {
    let rig = Rig::new().await;
    let (run, work) = mid_call(&rig, &rig.rival()).await;
    rig.clock.advance(Millis::hours(1));
    rig.rival().work(&run).await;
    expect_held(&rig, &run).await;
    rig.target.release();
    work.await.unwrap();
    rig.expect_completion(&run, "deploy").await;
    let rows = rig.list("orchestration/decisions?op_status=reconciled").await;
    assert_eq!(rows.iter().map(|row| &row["dispatch_ref"]).collect::<Vec<_>>(), ["slow-build"]);
}

#[tokio::test]
async fn better_parallel_calls_never_overspend_a_budget() {
    let rig = Rig::new().await;
    let (budget, mut runs, mut steps) = (rig.budget(3).await, Vec::new(), Vec::new());
    for _ in 0..4 {
        runs.push(rig.start(&[fire("pay", &[]), fire("tip", &[])]).await);
    }
    race(&rig, &runs).await;
    for run in &runs {
        steps.extend(rig.statuses(run).await.1);
    }
    let count = |status| steps.iter().filter(|step| **step == status).count();
    assert_eq!((count(Dispatched), count(BudgetBlocked)), (3, 5));
    assert_eq!((rig.calls("pay") + rig.calls("tip"), rig.spent(&budget).await), (3, 3_000_000));
}
