//! Countersign on AWS: the Store on DynamoDB and S3, the Queue on SQS, and the SQS and Step Functions targets.
//! No rule of the product lives here.

mod deployment;
mod queue;
mod store;
mod targets;

pub use deployment::{Deployment, master_key, sdk_config};
pub use queue::SqsQueue;
pub use store::{DynamoStore, Storage};
pub use targets::AwsTargets;

use aws_sdk_dynamodb::error::DisplayErrorContext;

/// The SDK's errors say little unless they are shown with their causes. Their debug dump is left out.
fn describe(cause: impl std::error::Error) -> String {
    let text = DisplayErrorContext(cause).to_string();
    text.split_once(" (").map_or(text.clone(), |(causes, _)| causes.into())
}

fn unavailable(cause: impl std::error::Error) -> countersign_core::Error {
    countersign_core::Error::unavailable(describe(cause))
}
