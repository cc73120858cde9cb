//! How work is cut into invocations, and the guards that DynamoDB cannot check within a write.

use crate::support::Target;
use countersign_aws_tests::proxy::{Fate, Proxy};
use countersign_aws_tests::rig::Rig;
use countersign_aws_tests::{config, config_through};
use countersign_core::catalog::stop::{Scope, StopRequest};
use countersign_core::machine::{PausedReason, RunStatus, StepStatus};
use countersign_core::{Millis, RunId};
use countersign_engine::Invocation;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

fn estate(target: &Target) -> Value {
    json!({"actions": {"call": {"http": {"url": target.url("call")}, "attempts": 1}, "hook": {"http": {"url": target.url("hook")}, "notifies": true}},
           "schedules": {"call": {"action": "call"}}})
}

async fn calls(rig: &Rig, count: usize) -> RunId {
    rig.start_task(
        &json!({"name": "loop", "main": [{"foreach": {"in": "$ _", "do": {"tool": "call"}}}]}),
        (0..count).collect(),
    )
    .await
}

#[tokio::test]
async fn an_invocation_makes_as_many_calls_as_it_is_allowed_and_queues_the_rest() {
    for (steps, invocations) in [(1, 10), (4, 3), (16, 1)] {
        let target = Target::start().await;
        let mut rig = Rig::new(&config().await, &estate(&target)).await;
        let run = calls(&rig, 10).await;
        assert_eq!(rig.deliver(steps).await, invocations);
        assert_eq!((rig.view(run).await.status, target.received("call").len()), (RunStatus::Completed, 10));
    }
}

#[tokio::test]
async fn only_the_start_of_a_run_is_a_transaction() {
    let (target, proxy) = (Target::start().await, Proxy::start(|_, _| Fate::Passed).await);
    let mut rig = Rig::new(&config_through(&proxy.url).await, &estate(&target)).await;
    calls(&rig, 10).await;
    proxy.take_seen();
    rig.deliver(1).await;
    let mut seen = proxy.take_seen();
    // A process asks for a checkpoint once in ten seconds, with whatever commit it is making.
    seen.retain(|seen| !seen.request.to_string().contains("marker#default/log/"));
    assert_eq!(
        ["TransactWriteItems", "Scan"].map(|name| seen.iter().filter(|seen| seen.operation == name).count()),
        [1, 0]
    );
}

#[tokio::test]
async fn a_call_that_could_outlast_the_function_is_left_to_the_next() {
    let target = Target::start().await;
    let mut rig = Rig::new(&config().await, &estate(&target)).await;
    let run = calls(&rig, 1).await;
    let (stream, _) = std::iter::from_fn(|| rig.messages.try_recv().ok()).last().unwrap();
    let too_short = Invocation { calls_end_by: rig.engine.now() + Millis::seconds(29), steps: 1 };
    rig.engine.step(&stream, too_short).await.unwrap();
    assert!(target.received("call").is_empty());
    assert_eq!((rig.deliver(1).await, rig.view(run).await.status), (1, RunStatus::Completed));
}

#[tokio::test]
async fn an_action_that_no_function_could_carry_out_is_refused_with_the_estate() {
    let rig = Rig::new(&config().await, &json!({})).await;
    let slow = json!({"actions": {"slow": {"http": {"url": "https://example.com/"}, "timeout": "101s"}}});
    assert!(rig.apply(&slow).await.unwrap_err().message.contains("action slow has a timeout of 1m 41s"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_that_lands_just_before_an_intent_withdraws_it() {
    // The rule runs as the intent is on its way to DynamoDB, after the worker has read the guards.
    let (target, interloper) =
        (Target::start().await, Arc::new(Mutex::new(None::<countersign_engine::Context>)));
    let waiting = interloper.clone();
    let proxy = Proxy::start(move |operation, _| {
        let owner = waiting.lock().unwrap().take_if(|_| operation == "PutItem");
        if let Some(owner) = owner {
            let stop = StopRequest { scope_kind: Scope::Estate, scope_ref: None, reason: "drill".into() };
            tokio::task::block_in_place(|| {
                tokio::runtime::Handle::current().block_on(owner.engage_stop(&stop))
            })
            .unwrap();
        }
        Fate::Passed
    })
    .await;
    let mut rig = Rig::new(&config_through(&proxy.url).await, &estate(&target)).await;
    let run = rig.start_graph(&json!({"name": "one", "steps": [{"ref": "a", "kind": "schedule-fire", "config": {"schedule_id": "call"}}]})).await;
    *interloper.lock().unwrap() = Some(rig.owner.clone());
    rig.deliver(1).await;

    let view = rig.view(run).await;
    assert_eq!(
        (view.paused_reason, view.steps[0].status),
        (Some(PausedReason::KillSwitch), StepStatus::Pending)
    );
    assert!(target.received("call").is_empty());
    let entries = json!(rig.owner.run_entries(run, &Default::default()).await.unwrap().items);
    let kinds: Vec<_> = entries
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry.get("result").unwrap_or(&entry["kind"]))
        .collect();
    assert_eq!(kinds, ["created", "started", "intent", "not_sent", "paused"]);
}

#[tokio::test]
async fn the_widest_graph_opens_and_withdraws_its_gates_within_the_limit_of_a_transaction() {
    let target = Target::start().await;
    let mut rig = Rig::new(&config().await, &estate(&target)).await;
    let listener = json!({"name": "all", "endpoint": target.url("hook"), "event_types": ["approval.requested", "approval.resolved"]});
    rig.owner.subscribe(&serde_json::from_value(listener).unwrap()).await.unwrap();
    let gates: Vec<Value> =
        (0..50).map(|n| json!({"ref": format!("gate-{n}"), "kind": "approval-gate"})).collect();
    let run = rig.start_graph(&json!({"name": "wide", "steps": gates})).await;
    rig.deliver(1).await;
    assert!(rig.view(run).await.steps.iter().all(|step| step.status == StepStatus::WaitingApproval));
    rig.owner.cancel_run(run, None, None).await.unwrap();
    rig.deliver(1).await;
    assert_eq!(target.received("hook").len(), 2 * 51);
}
