//! Starts a state machine and waits for its end.
//!
//! The execution is named after the idempotency key, and every attempt looks it up first. So an attempt after
//! a crash finds what the lost one started, and a long wait is a series of short attempts.

use super::outcome_of;
use aws_sdk_sfn::Client;
use aws_sdk_sfn::operation::describe_execution::DescribeExecutionOutput;
use aws_sdk_sfn::types::{ExecutionStatus, StateMachineType};
use countersign_core::machine::{Dispatch, Outcome};
use countersign_core::{Json, Millis, Timestamp};
use countersign_engine::{Clock, SystemClock};

const SOONEST_LOOK: Millis = Millis::seconds(1);
const LATEST_LOOK: Millis = Millis::seconds(300);

pub(super) async fn run(
    config: &aws_config::SdkConfig,
    machine: &str,
    run_created_at: Timestamp,
    dispatch: &Dispatch,
) -> Result<Outcome, Outcome> {
    let sfn = Client::new(config);
    let mut round = 0;
    loop {
        round += 1;
        let name = format!("countersign-{}-{round}", dispatch.key);
        let arn = format!("{}:{name}", machine.replacen(":stateMachine:", ":execution:", 1));
        let execution = match sfn.describe_execution().execution_arn(&arn).send().await {
            Ok(execution) => execution,
            Err(cause)
                if cause.as_service_error().is_some_and(|error| error.is_execution_does_not_exist()) =>
            {
                start(&sfn, machine, &name, dispatch).await?;
                return Ok(Outcome::UnderWay { dispatch_ref: arn, ask_after: SOONEST_LOOK });
            }
            Err(cause) => {
                return Err(match outcome_of(cause) {
                    // An earlier attempt may have started the execution, and a refused lookup says nothing of it.
                    Outcome::Refused { why, reply, .. } if dispatch.attempt > 1 => {
                        Outcome::InDoubt { why, reply, retry_after: None }
                    }
                    outcome => outcome,
                });
            }
        };
        // A retry of a run has the same key. What failed before the retry began gets a new execution.
        let has_failed_before =
            execution.stop_date().is_some_and(|stopped| time_of(stopped) < run_created_at);
        if execution.status == ExecutionStatus::Succeeded || !has_failed_before {
            return Ok(conclude(execution));
        }
    }
}

async fn start(sfn: &Client, machine: &str, name: &str, dispatch: &Dispatch) -> Result<(), Outcome> {
    if sfn.describe_state_machine().state_machine_arn(machine).send().await.map_err(outcome_of)?.r#type
        != StateMachineType::Standard
    {
        let why = "only a Standard state machine can be called: an Express one cannot be looked up".into();
        return Err(Outcome::Refused { why, reply: None, transient: false, retry_after: None });
    }
    match sfn
        .start_execution()
        .state_machine_arn(machine)
        .name(name)
        .input(dispatch.arguments.text())
        .send()
        .await
    {
        // The lookup is eventually consistent, and can miss an execution that has only just started.
        Err(cause) if !cause.as_service_error().is_some_and(|error| error.is_execution_already_exists()) => {
            Err(outcome_of(cause))
        }
        _ => Ok(()),
    }
}

fn conclude(execution: DescribeExecutionOutput) -> Outcome {
    let DescribeExecutionOutput { execution_arn, status, start_date, output, error, cause, .. } = execution;
    match status {
        ExecutionStatus::Succeeded => {
            let output = output.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_else(Json::null);
            Outcome::Succeeded { output, dispatch_ref: Some(execution_arn) }
        }
        ExecutionStatus::Failed | ExecutionStatus::TimedOut | ExecutionStatus::Aborted => Outcome::Refused {
            why: format!("execution {execution_arn} ended as {status}"),
            reply: Some(Json::of(&serde_json::json!({"error": error, "cause": cause}))),
            transient: false,
            retry_after: None,
        },
        _ => {
            let elapsed = time_of(&start_date).until(SystemClock.now());
            Outcome::UnderWay {
                dispatch_ref: execution_arn,
                ask_after: Millis(elapsed.0 / 4).clamp(SOONEST_LOOK, LATEST_LOOK),
            }
        }
    }
}

fn time_of(time: &aws_sdk_sfn::primitives::DateTime) -> Timestamp {
    Timestamp(time.to_millis().unwrap_or_default())
}
