//! The `sqs` and `step_functions` actions.

mod sqs;
mod step_functions;

use async_trait::async_trait;
use aws_config::{SdkConfig, retry::RetryConfig};
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use countersign_core::estate::{Platform, Transport};
use countersign_core::machine::{Dispatch, Outcome};
use countersign_core::{Json, Millis, RunId, Timestamp};
use countersign_engine::Cloud;

pub struct AwsTargets {
    config: SdkConfig,
    longest_timeout: Millis,
}

impl AwsTargets {
    pub fn new(config: &SdkConfig, longest_timeout: Millis) -> Self {
        // Each attempt has an intent of its own, so the SDK must make no further ones.
        Self { config: config.to_builder().retry_config(RetryConfig::disabled()).build(), longest_timeout }
    }
}

#[async_trait]
impl Cloud for AwsTargets {
    fn platform(&self) -> Platform {
        Platform::Lambda { longest_timeout: self.longest_timeout }
    }

    async fn send(&self, run: RunId, run_created_at: Timestamp, dispatch: &Dispatch) -> Outcome {
        match &dispatch.action.call {
            Transport::Sqs { queue_url } => sqs::send(&self.config, queue_url, run, dispatch).await,
            Transport::StepFunctions { state_machine_arn } => {
                step_functions::run(&self.config, state_machine_arn, run_created_at, dispatch)
                    .await
                    .unwrap_or_else(|outcome| outcome)
            }
            Transport::Http(_) | Transport::Command(_) | Transport::Mcp(_) | Transport::Chat(_) => {
                Outcome::NotSent { why: "this is not an AWS action".into() }
            }
        }
    }
}

/// What a failed request says of its effect. AWS's own words may quote the request, so they go in the payload.
fn outcome_of<E: ProvideErrorMetadata + std::error::Error + 'static>(cause: SdkError<E>) -> Outcome {
    match &cause {
        SdkError::ConstructionFailure(_) => Outcome::NotSent { why: crate::describe(cause) },
        SdkError::ServiceError(refusal) => {
            let (code, reply) =
                (refusal.err().code().unwrap_or("an error"), refusal.err().message().map(Json::of));
            let hint = if code.starts_with("AccessDenied") {
                ": add the target to the stack's TargetQueueArns or TargetStateMachineArns"
            } else {
                ""
            };
            let why = format!("AWS answered {code}{hint}");
            if !refusal.raw().status().is_client_error() {
                Outcome::InDoubt { why, reply, retry_after: None }
            } else if code.contains("Throttl") {
                Outcome::NotSent { why }
            } else {
                Outcome::Refused { why, reply, transient: false, retry_after: None }
            }
        }
        _ => Outcome::in_doubt(crate::describe(cause)),
    }
}
