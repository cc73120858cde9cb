//! Countersign on AWS: the Store on DynamoDB and S3, the Queue on SQS, and the SQS and Step Functions targets.
//! No rule of the product lives here.

mod deployment;
mod queue;
mod store;
mod targets;

pub use deployment::{Deployment, master_key, sdk_loader};
pub use queue::SqsQueue;
pub use store::{DynamoStore, Storage};
pub use targets::AwsTargets;

/// The SDK's errors say little without their causes.
fn describe(error: impl std::error::Error + 'static) -> String {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn unavailable(error: impl std::error::Error + 'static) -> countersign_core::Error {
    countersign_core::Error::unavailable(describe(error))
}
