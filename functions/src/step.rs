//! `step`: for each message, execute a step, write its transition, and queue the next.
//!
//! A message is acknowledged only after all three. One that fails is reported alone, and comes again.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use countersign_aws::Deployment;
use countersign_core::Millis;
use countersign_core::ledger::StreamId;
use countersign_engine::{Engine, Invocation};
use lambda_runtime::{Error, LambdaEvent, service_fn};

/// Left after the last call's timeout, to record its outcome and queue what follows.
const WRAP_UP: Millis = Millis::seconds(10);

pub async fn serve(engine: &Engine) -> Result<(), Error> {
    let steps = Deployment::number("COUNTERSIGN_STEPS_PER_INVOCATION")?.max(1);
    lambda_runtime::run(service_fn(|event: LambdaEvent<SqsEvent>| async move {
        let invocation = Invocation { calls_end_by: crate::before_deadline(&event.context, WRAP_UP), steps };
        let work = |message: SqsMessage| async move {
            let stream = StreamId::from_stored(&message.body.unwrap_or_default());
            let error = engine.step(&stream, invocation).await.err()?;
            tracing::error!(?stream, %error, "the message will come again");
            message.message_id
        };
        let mut response = SqsBatchResponse::default();
        response.set_failures(
            futures_util::future::join_all(event.payload.records.into_iter().map(work))
                .await
                .into_iter()
                .flatten(),
        );
        Ok::<_, Error>(response)
    }))
    .await
}
