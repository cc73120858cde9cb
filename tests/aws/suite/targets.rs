//! The `sqs` and `step_functions` actions.

use aws_sdk_sfn::types::StateMachineType;
use countersign_aws_tests::proxy::{Fate, Proxy};
use countersign_aws_tests::rig::Rig;
use countersign_aws_tests::{config, config_through, curl, new_queue, unique};
use countersign_core::machine::{RunStatus, RunView, StepStatus};
use countersign_engine::api::start::Startable;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering};

/// A machine that waits, and then ends in `last`.
pub async fn state_machine(kind: StateMachineType, last: Value) -> String {
    let definition = json!({"StartAt": "wait", "States": {"wait": {"Type": "Wait", "Seconds": 2, "Next": "last"}, "last": last}});
    let machine =
        aws_sdk_sfn::Client::new(&config().await).create_state_machine().name(unique("machine")).r#type(kind);
    let machine = machine.definition(definition.to_string()).role_arn(new_role().await);
    machine.send().await.unwrap().state_machine_arn
}

async fn new_role() -> String {
    let trust = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": {"Service": "states.amazonaws.com"}, "Action": "sts:AssumeRole"}]});
    let form = format!("Action=CreateRole&Version=2010-05-08&RoleName={}", unique("machine"));
    let reply = curl(
        "iam",
        "/",
        &["--data", &form, "--data-urlencode", &format!("AssumeRolePolicyDocument={trust}")],
    )
    .await;
    reply.split(['<', '>']).find(|text| text.starts_with("arn:")).unwrap().into()
}

pub fn succeeding() -> Value {
    json!({"Type": "Pass", "Result": {"deployed": true}, "End": true})
}

async fn executions(machine: &str) -> usize {
    aws_sdk_sfn::Client::new(&config().await)
        .list_executions()
        .state_machine_arn(machine)
        .send()
        .await
        .unwrap()
        .executions
        .len()
}

async fn start(action: &Value, proxy: Proxy) -> (Rig, countersign_core::RunId) {
    let estate = json!({"actions": {"act": action}, "schedules": {"act": {"action": "act"}}});
    let rig = Rig::new(&config_through(&proxy.url).await, &estate).await;
    let run = rig.start_graph(&json!({"name": "one", "steps": [{"ref": "act", "kind": "schedule-fire", "config": {"schedule_id": "act"}}]})).await;
    (rig, run)
}

/// Fires one action, and loses the first reply to the operation named.
async fn fire(action: Value, lost: &'static str) -> (Rig, RunView) {
    let has_struck = AtomicBool::new(false);
    let rule = move |operation: &str, _: &mut Value| match operation == lost
        && !has_struck.swap(true, Ordering::Relaxed)
    {
        true => Fate::ReplyLost,
        false => Fate::Passed,
    };
    let (mut rig, run) = start(&action, Proxy::start(rule).await).await;
    rig.deliver(1).await;
    let view = rig.view(run).await;
    (rig, view)
}

#[tokio::test]
async fn a_message_carries_the_idempotency_key_and_is_not_sent_again_when_in_doubt() {
    let sqs = aws_sdk_sqs::Client::new(&config().await);
    for (suffix, lost, status) in [
        ("", "", StepStatus::Dispatched),
        (".fifo", "", StepStatus::Dispatched),
        ("", "SendMessage", StepStatus::Unknown),
    ] {
        let queue = new_queue(&(unique("target") + suffix)).await;
        let (_, run) = fire(json!({"sqs": {"queue_url": queue}}), lost).await;
        let received = sqs
            .receive_message()
            .queue_url(&queue)
            .max_number_of_messages(10)
            .message_attribute_names("All")
            .send()
            .await
            .unwrap();
        let [message] = received.messages() else { panic!("{received:?}") };
        assert_eq!((run.steps[0].status, message.body()), (status, Some("{}")));
        assert_eq!(run.steps[0].dispatch_ref, message.message_id.clone().filter(|_| lost.is_empty()));
        assert_eq!(
            message.message_attributes().unwrap()["Idempotency-Key"].string_value().unwrap().len(),
            32
        );
    }
}

#[tokio::test]
async fn a_start_in_doubt_is_settled_by_looking_the_execution_up_and_awaited_to_its_end() {
    let machine = state_machine(StateMachineType::Standard, succeeding()).await;
    let (_, run) =
        fire(json!({"step_functions": {"state_machine_arn": machine}, "attempts": 2}), "StartExecution")
            .await;
    assert_eq!((run.status, json!(run.output)), (RunStatus::Completed, json!({"act": {"deployed": true}})));
    assert!(run.steps[0].dispatch_ref.as_ref().unwrap().contains(":execution:"));
    assert_eq!(executions(&machine).await, 1);
}

#[tokio::test]
async fn a_failed_execution_fails_its_step_and_a_retry_starts_another() {
    let machine = state_machine(StateMachineType::Standard, json!({"Type": "Fail", "Error": "NoRoom"})).await;
    let (mut rig, run) = fire(json!({"step_functions": {"state_machine_arn": machine}}), "").await;
    assert_eq!((run.status, executions(&machine).await), (RunStatus::Failed, 1));
    assert!(run.steps[0].detail.as_ref().unwrap().contains("ended as FAILED"), "{run:?}");
    let retry = rig.start(Startable::Retry(run.id, None)).await;
    rig.deliver(1).await;
    assert_eq!((rig.view(retry).await.status, executions(&machine).await), (RunStatus::Failed, 2));
}

#[tokio::test]
async fn an_execution_that_is_lost_sight_of_is_unknown_not_failed() {
    let machine = state_machine(StateMachineType::Standard, succeeding()).await;
    let action = json!({"step_functions": {"state_machine_arn": machine}, "attempts": 1});
    for is_cancelled in [true, false] {
        let has_started = AtomicBool::new(false);
        let rule = move |operation: &str, _: &mut Value| match has_started
            .fetch_or(operation == "StartExecution", Ordering::Relaxed)
        {
            true if operation == "DescribeExecution" => Fate::ReplyLost,
            _ => Fate::Passed,
        };
        let (mut rig, run) = start(&action, Proxy::start(rule).await).await;
        if is_cancelled {
            let (stream, _) = std::iter::from_fn(|| rig.messages.try_recv().ok()).last().unwrap();
            rig.engine.step(&stream, rig.invocation(1)).await.unwrap();
            rig.owner.cancel_run(run, None, None).await.unwrap();
        }
        rig.deliver(1).await;
        assert_eq!(rig.view(run).await.steps[0].status, StepStatus::Unknown);
    }
}

#[tokio::test]
async fn an_express_machine_is_never_started() {
    let machine = state_machine(StateMachineType::Express, succeeding()).await;
    let (_, run) = fire(json!({"step_functions": {"state_machine_arn": machine}}), "").await;
    assert!(
        run.status == RunStatus::Failed && run.steps[0].detail.as_ref().unwrap().contains("Standard"),
        "{run:?}"
    );
}
