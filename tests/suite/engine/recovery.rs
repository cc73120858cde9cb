//! Runs go on from their markers alone, and through a store that keeps failing.

use super::faults::{ALWAYS, Fault, Op};
use super::rig::{APPROVER, Rig, fire, wait};
use crate::support::eventually;
use countersign::Scheduler;
use countersign_core::Millis;
use countersign_core::machine::RunStatus::{Completed, Running};
use countersign_core::machine::StepStatus::{Dispatched, Pending, Unknown, Waiting};
use countersign_core::machine::{PausedReason, RunView, StepView};
use countersign_engine::Store;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Lets time pass until the run has ended, or is held by an unknown outcome.
async fn settled(rig: &Rig, scheduler: &Scheduler, run: &str) -> RunView {
    eventually("the run ends or is held", async || {
        rig.clock.advance(Millis::seconds(1));
        scheduler.look_again();
        let view = rig.run(run).await;
        (view.status.has_ended() || view.paused_reason == Some(PausedReason::OutcomeUnknown)).then_some(view)
    })
    .await
}

#[tokio::test]
async fn better_markers_alone_finish_a_run_and_are_then_gone() {
    let rig = Rig::new().await;
    let (run, approval) = rig.start_gated().await;
    rig.approve(APPROVER, &approval).await.expect(200);
    rig.expect_completion(&run, "deploy").await;
    // The last heads are logged in one round, and the next finds nothing.
    for _ in 0..2 {
        rig.clock.advance(countersign_core::Millis::seconds(60));
        rig.worker.sweep().await;
    }
    assert_eq!(rig.worker.store.markers(None, 10).await.unwrap(), []);
}

#[tokio::test]
async fn better_markers_alone_resume_a_run_when_its_stop_lifts() {
    let rig = Rig::new().await;
    let run = rig.start(&[wait(60), fire("deploy", &["wait"])]).await;
    rig.worker.sweep().await;
    let stop = rig.stop().await;
    rig.clock.advance(Millis::hours(1));
    rig.worker.sweep().await;
    assert_eq!(rig.statuses(&run).await, (Running, vec![Waiting, Pending]));
    rig.lift(&stop).await;
    assert_eq!(rig.run(&run).await.paused_reason, None);
    rig.expect_completion(&run, "deploy").await;
}

#[tokio::test]
async fn better_a_lifting_outlasts_a_failure_to_pass_it_on() {
    let rig = Rig::new().await;
    let (run, stop) = (rig.start(&[fire("deploy", &[])]).await, rig.stop().await);
    rig.worker.sweep().await;
    rig.lift(&stop).await;
    let wakes_a_run = |op: &Op| matches!(op, Op::Commit(batch) if batch.markers.iter().any(|(stream, _)| stream.as_str().contains("/run/")));
    let (scheduler, fault) = rig.schedule(|store| store.inject(Fault::Fail, ALWAYS, wakes_a_run));
    // More failures than one transaction puts up with.
    eventually("the worker has come back to it", async || {
        scheduler.look_again();
        (fault.hits() >= 12).then_some(())
    })
    .await;
    fault.end();
    assert_eq!((settled(&rig, &scheduler, &run).await.status, rig.calls("deploy")), (Completed, 1));
}

#[tokio::test]
async fn better_a_scheduler_that_starts_late_finds_what_is_due() {
    let rig = Rig::new().await;
    let run = rig.start(&[fire("build", &[]), fire("deploy", &["build"])]).await;
    let _scheduler = rig.schedule(|_| ());
    eventually("the run completes", async || (rig.run(&run).await.status == Completed).then_some(())).await;
    assert_eq!((rig.calls("build"), rig.calls("deploy")), (1, 1));
}

/// Chooses every `period`th operation, from the `first` on.
fn every(period: usize, first: usize) -> impl Fn(&Op) -> bool {
    let count = AtomicUsize::new(0);
    move |_| count.fetch_add(1, SeqCst) % period == first
}

async fn survive(seed: u64, fault: Fault, period: usize) {
    let (rig, mut random, mut runs) = (Rig::new().await, StdRng::seed_from_u64(seed), Vec::new());
    rig.budget(100).await;
    let steps =
        [fire("build", &[]), fire("probe", &[]), fire("pay", &["build"]), fire("deploy", &["pay", "probe"])];
    for _ in 0..3 {
        runs.push(rig.start(&steps).await);
    }
    // The faults do end, because a short period lets no piece of work through whole.
    let chooses = every(period, random.random_range(0..period));
    let (scheduler, rule) = rig.schedule(|store| store.inject(fault, 60, chooses));
    for run in &runs {
        settled(&rig, &scheduler, run).await;
    }
    rule.end();
    scheduler.drain().await;

    for run in &runs {
        let view = rig.run(run).await;
        let case = format!("seed {seed}, {fault:?} every {period}: {view:#?}");
        // The idempotent call may lose every attempt to doubt. Nothing else has a reason to fail.
        let is_excused =
            |step: &StepView| step.status == Unknown || step.r#ref == "probe" && step.status.has_failed();
        assert!(view.status == Completed || view.steps.iter().any(is_excused), "{case}");
        for step in &view.steps {
            let received = rig.target.received(&step.r#ref);
            let calls: Vec<_> =
                received.iter().filter(|call| call.header("countersign-run") == run).collect();
            let mut keys: Vec<_> = calls.iter().map(|call| call.header("idempotency-key")).collect();
            keys.dedup();
            assert!(keys.len() <= 1 && (calls.len() <= 1 || step.r#ref == "probe"), "repeated; {case}");
            assert!(step.status != Dispatched || !calls.is_empty(), "claimed, and never sent; {case}");
            assert!(step.status != Pending || calls.is_empty(), "sent, and not recorded; {case}");
        }
    }
}

#[tokio::test]
async fn trap_no_pattern_of_faults_repeats_a_call_or_strands_a_run() {
    let cases =
        [2, 3, 5, 7, 11].into_iter().flat_map(|period| [(Fault::Fail, period), (Fault::LoseReply, period)]);
    for (seed, (fault, period)) in (0..).zip(cases) {
        survive(seed, fault, period).await;
    }
}
