//! `sweep`: once a minute, queues whatever is due. It makes lost messages harmless, and hands long timers to
//! SQS as they come near.

use countersign_aws::Deployment;
use countersign_core::Millis;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;

/// Two periods, so that a timer is on time even if one sweep fails.
const HORIZON: Millis = Millis::seconds(120);
const WRAP_UP: Millis = Millis::seconds(5);

pub async fn serve(deployment: &Deployment) -> Result<(), Error> {
    lambda_runtime::run(service_fn(|event: LambdaEvent<IgnoredAny>| async move {
        let deadline = crate::before_deadline(&event.context, WRAP_UP);
        let queued =
            countersign_engine::sweep(&*deployment.store, &*deployment.queue, HORIZON, deadline).await?;
        Ok::<_, Error>(serde_json::json!({"queued": queued}))
    }))
    .await
}
