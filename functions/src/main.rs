//! The Lambda handlers. They share one executable, and `COUNTERSIGN_HANDLER` says which one a function is.

mod api;
mod enrol;
mod step;
mod sweep;

use countersign_aws::Deployment;
use countersign_core::{Millis, Timestamp};
use lambda_runtime::{Context, Error};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    // rmcp's log can quote a server's words, unmasked.
    let filter = Targets::new().with_default(LevelFilter::WARN).with_target("rmcp", LevelFilter::OFF);
    tracing_subscriber::fmt().without_time().with_target(false).finish().with(filter).init();
    let deployment = Deployment::from_environment().await?;
    match std::env::var("COUNTERSIGN_HANDLER").unwrap_or_default().as_str() {
        "api" => api::serve(&deployment).await,
        "enrol" => enrol::serve(&deployment.engine().await?).await,
        "step" => step::serve(&deployment.engine().await?).await,
        "sweep" => sweep::serve(&deployment).await,
        _ => Err("COUNTERSIGN_HANDLER must be api, enrol, step or sweep".into()),
    }
}

/// This long before the invocation is cut off.
fn before_deadline(context: &Context, margin: Millis) -> Timestamp {
    Timestamp(context.deadline.saturating_sub(margin.0) as i64)
}
