//! The Queue on SQS. A message is only the name of a stream.

use async_trait::async_trait;
use countersign_core::ledger::StreamId;
use countersign_core::{Result, Timestamp};
use countersign_engine::{Clock, Queue, SystemClock};

/// The longest that SQS delays a message. Anything later is left to the sweep.
const LONGEST_DELAY_SECONDS: u64 = 900;

pub struct SqsQueue {
    sqs: aws_sdk_sqs::Client,
    url: String,
}

impl SqsQueue {
    pub fn new(config: &aws_config::SdkConfig, url: String) -> Self {
        Self { sqs: aws_sdk_sqs::Client::new(config), url }
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn wake(&self, stream: &StreamId, at: Timestamp) -> Result<()> {
        let delay = SystemClock.now().until(at).0.div_ceil(1_000);
        if delay <= LONGEST_DELAY_SECONDS {
            let message = self.sqs.send_message().queue_url(&self.url).message_body(stream.as_str());
            message.delay_seconds(delay as i32).send().await.map_err(crate::unavailable)?;
        }
        Ok(())
    }

    fn works_here(&self) -> bool {
        false
    }
}
