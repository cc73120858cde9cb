//! Each way that a run can end, its exit status, and the way on from there.

use super::desk::{Desk, GATE, Process, RUN, exit, terminate, text};
use crate::support::{Answer, Server, Target};
use serde_json::json;

/// Each of these adds a line to a file whenever it is called.
const FIRST: (&str, &str) = ("first", "command: [sh, -c, 'echo >> first']");
const LAST: (&str, &str) = ("last", "command: [sh, -c, 'echo >> last']");
const DIES: (&str, &str) = ("dies", "command: [sh, -c, 'echo >> dies; kill -KILL $$']");

fn calls(desk: &Desk, step: &str) -> usize {
    if desk.has(step) { desk.read(step).lines().count() } else { 0 }
}

/// Approves everything, and returns the run's id.
async fn run_until(desk: &Desk, status: i32) -> String {
    text(&desk.json_with(status, &format!("{RUN} --yes")).await["run"]).into()
}

#[tokio::test]
async fn only_a_yes_approves_a_plan() {
    for (answers, status) in [("n\n", exit::REFUSED), ("", exit::WAITING), ("\nyep\nok\n", exit::WAITING)] {
        let desk = Desk::chain(&[FIRST]);
        desk.answering(RUN, answers).await.expect(status);
        assert_eq!((calls(&desk, "first"), desk.items("runs").await.len()), (0, 0), "{answers:?}");
    }
}

#[tokio::test]
async fn a_rejected_gate_skips_what_follows() {
    let desk = Desk::chain(&[FIRST, GATE, LAST]);
    desk.answering(RUN, "y\nn\n").await.expect(exit::REFUSED);
    assert_eq!(desk.statuses(&desk.only("runs").await).await, ["dispatched", "blocked", "skipped"]);
    assert_eq!(calls(&desk, "last"), 0);
}

#[tokio::test]
async fn an_unanswered_plan_or_gate_expires() {
    for (action, answers) in [("orchestration.workflow.run", ""), ("orchestration.workflow.gate", "y\n")] {
        let server = Server::start();
        let spec = json!({"match": {"action": action}, "expires_in_seconds": 1});
        let policy = json!({"name": "hurry", "kind": "approval", "spec": spec});
        server.owner("default").post("/v1/m/governance/policies", policy).await.expect(201);
        let desk = Desk::chain(&[GATE, LAST]).beside(&server);
        let mut run = desk.start(RUN);
        run.type_in(answers);
        run.end().await.expect(exit::EXPIRED).mentions(&["expired"]);
        assert_eq!(calls(&desk, "last"), 0);
    }
}

#[tokio::test]
async fn a_redrive_needs_a_fresh_approval_and_keeps_finished_steps() {
    let desk = Desk::chain(&[FIRST, ("check", "command: [test, -e, mended]"), LAST]);
    let run = run_until(&desk, exit::FAILED).await;
    assert_eq!(desk.statuses(&run).await, ["dispatched", "failed", "skipped"]);

    desk.write("mended", "");
    desk.answering(&format!("redrive {run}"), "n\n").await.expect(exit::REFUSED);
    assert_eq!(calls(&desk, "last"), 0);
    desk.answering(&format!("redrive {run}"), "y\n").await.expect(exit::SUCCESS);
    assert_eq!((calls(&desk, "first"), calls(&desk, "last")), (1, 1));
}

#[tokio::test]
async fn an_unknown_outcome_holds_the_run_until_someone_says_it_happened() {
    let desk = Desk::chain(&[DIES, LAST]);
    let run = run_until(&desk, exit::UNKNOWN).await;
    assert_eq!(run_until(&desk, exit::UNKNOWN).await, run);
    desk.run(&format!("watch {run}")).await.expect(exit::UNKNOWN).mentions(&["countersign resolve"]);
    assert_eq!(desk.statuses(&run).await, ["unknown", "pending"]);

    desk.json(&format!("resolve {run} --happened --evidence receipt-42")).await;
    desk.run(&format!("watch {run}")).await.expect(exit::SUCCESS).mentions(&["reconciled", "receipt-42"]);
    assert_eq!((calls(&desk, "dies"), calls(&desk, "last")), (1, 1));
}

#[tokio::test]
async fn a_call_that_did_not_happen_fails_the_run_and_is_not_sent_again() {
    let desk = Desk::chain(&[DIES, LAST]);
    let run = run_until(&desk, exit::UNKNOWN).await;
    desk.json(&format!("resolve {run} dies --not-happened --evidence checked")).await;
    desk.json_with(exit::FAILED, &format!("watch {run}")).await;
    assert_eq!((calls(&desk, "dies"), calls(&desk, "last")), (1, 0));
}

#[tokio::test]
async fn cancelling_from_another_process_ends_the_run_and_its_gate() {
    let desk = Desk::chain(&[GATE, LAST]);
    let mut process = desk.start(RUN);
    process.type_in("y\n");
    process.await_text("Approve gate").await;
    let (run, gate) = (desk.only("runs").await, desk.only("approvals").await);

    assert_eq!(desk.json(&format!("cancel {run}")).await["status"], "cancelled");
    process.end().await.expect(exit::CANCELLED);
    desk.run(&format!("approve {gate}")).await.expect(exit::REFUSED);
    assert_eq!(calls(&desk, "last"), 0);
}

#[tokio::test]
async fn a_stop_refuses_a_new_run() {
    let desk = Desk::chain(&[FIRST]);
    desk.json("apply estate.yaml").await;
    desk.json("stop --reason incident").await;
    desk.run(&format!("{RUN} --yes")).await.expect(exit::REFUSED).mentions(&["incident"]);
    assert_eq!(calls(&desk, "first"), 0);
}

/// A run whose first call has reached the target, which keeps its answer back.
async fn mid_call() -> (Target, Desk, Process) {
    let target = Target::start().await;
    target.script("slow", [Answer::new(200, json!({"id": "slow-1"})).held()]);
    let desk =
        Desk::chain(&[("slow", &format!("http: {{url: '{}'}}, timeout: 5m", target.url("slow"))), LAST]);
    let process = desk.start(&format!("{RUN} --yes"));
    target.await_requests("slow", 1).await;
    (target, desk, process)
}

#[tokio::test]
async fn sigterm_lets_the_call_under_way_finish_and_starts_no_other() {
    let (target, desk, mut process) = mid_call().await;
    terminate(process.pid());
    process.await_text("Waiting for calls under way").await;
    target.release();
    process.end().await.expect(exit::INTERRUPTED);
    let run = desk.only("runs").await;
    assert_eq!(desk.statuses(&run).await, ["dispatched", "pending"]);

    desk.json(&format!("watch {run}")).await;
    assert_eq!((target.received("slow").len(), calls(&desk, "last")), (1, 1));
}

#[tokio::test]
async fn a_kill_during_a_call_leaves_it_unknown_and_it_is_not_sent_again() {
    let (target, desk, process) = mid_call().await;
    drop(process);
    run_until(&desk, exit::UNKNOWN).await;
    assert_eq!((target.received("slow").len(), calls(&desk, "last")), (1, 0));
}

#[tokio::test]
async fn a_redrive_spends_the_approval_that_was_granted_while_it_was_away() {
    let desk = Desk::chain(&[("check", "command: [test, -e, mended]")]);
    let redrive = format!("redrive {}", run_until(&desk, exit::FAILED).await);
    desk.write("mended", "");
    desk.json_with(exit::WAITING, &redrive).await;
    desk.json(&format!("approve {}", desk.only("approvals").await)).await;
    assert_eq!(desk.json(&redrive).await["status"], "completed");
}
