//! Sends a call's arguments as one message.

use aws_sdk_sqs::types::MessageAttributeValue;
use countersign_core::machine::{Dispatch, Outcome};
use countersign_core::{Json, RunId};

pub(super) async fn send(
    config: &aws_config::SdkConfig,
    queue_url: &str,
    run: RunId,
    dispatch: &Dispatch,
) -> Outcome {
    // These two are valid in JSON text, and SQS refuses them unless they are escaped.
    let body = dispatch.arguments.text().replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
    let mut message = aws_sdk_sqs::Client::new(config).send_message().queue_url(queue_url).message_body(body);
    let run = run.to_string();
    for (name, value) in
        [("Idempotency-Key", &dispatch.key), ("Countersign-Run", &run), ("Countersign-Step", &dispatch.call)]
    {
        let attribute = MessageAttributeValue::builder().data_type("String").string_value(value).build();
        message = message.message_attributes(name, attribute.expect("it has a data type"));
    }
    if queue_url.ends_with(".fifo") {
        message = message.message_group_id(run).message_deduplication_id(&dispatch.key);
    }
    match message.send().await {
        Ok(sent) => Outcome::Succeeded {
            output: Json::of(&serde_json::json!({"id": sent.message_id})),
            dispatch_ref: sent.message_id,
        },
        Err(cause) => super::outcome_of(cause),
    }
}
