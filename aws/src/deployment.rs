//! A stack's resources, as its template names them to each function, and the engine over them.

use crate::{AwsTargets, DynamoStore, SqsQueue, Storage, unavailable};
use aws_config::{BehaviorVersion, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_s3::presigning::PresigningConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use countersign_core::ledger::Key;
use countersign_core::{Error, Hasher, Millis, Result};
use countersign_engine::{Engine, SystemClock};
use std::{sync::Arc, time::Duration};

/// Of the `step` function's timeout, what loading a run and recording a result may take.
const STEP_OVERHEAD: Millis = Millis::seconds(20);
const LINK_LIFETIME: Duration = Duration::from_secs(300);

pub struct Deployment {
    pub store: Arc<DynamoStore>,
    pub queue: Arc<SqsQueue>,
    config: SdkConfig,
}

/// Region, credentials and endpoints come from the environment, as for any AWS tool.
pub fn sdk_loader() -> aws_config::ConfigLoader {
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .build_https();
    let retries =
        RetryConfig::standard().with_max_attempts(6).with_initial_backoff(Duration::from_millis(25));
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(10)).build();
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(http)
        .retry_config(retries)
        .timeout_config(timeouts)
}

pub fn master_key(secret: &str) -> Key {
    Key::new(Hasher::new("countersign/master/1").field(secret).finish().0)
}

fn setting(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| Error::invalid(format!("the variable {name} is not set")))
}

impl Deployment {
    pub fn number(name: &str) -> Result<u32> {
        setting(name)?
            .parse()
            .map_err(|_| Error::invalid(format!("the variable {name} is not a whole number")))
    }

    pub async fn from_environment() -> Result<Self> {
        let config = sdk_loader().load().await;
        let storage = Storage {
            ledger_table: setting("COUNTERSIGN_LEDGER_TABLE")?,
            state_table: setting("COUNTERSIGN_STATE_TABLE")?,
            bucket: setting("COUNTERSIGN_BUCKET")?,
        };
        let (store, queue) =
            (DynamoStore::new(&config, storage), SqsQueue::new(&config, setting("COUNTERSIGN_QUEUE_URL")?));
        Ok(Self { store: Arc::new(store), queue: Arc::new(queue), config })
    }

    /// Fetches the master key, which only the functions that open streams may do.
    pub async fn engine(&self) -> Result<Engine> {
        let secrets = aws_sdk_secretsmanager::Client::new(&self.config);
        let secret = secrets.get_secret_value().secret_id(setting("COUNTERSIGN_KEY_SECRET")?).send();
        let (secret, ()) = futures_util::future::try_join(
            async { secret.await.map_err(unavailable) },
            self.store.check_format(),
        )
        .await?;
        let key = master_key(
            &secret.secret_string.ok_or_else(|| Error::corrupt("the master key's secret holds no text"))?,
        );
        let step_timeout = Millis::seconds(Self::number("COUNTERSIGN_STEP_TIMEOUT")?.into());
        let targets = AwsTargets::new(&self.config, Millis(step_timeout.0.saturating_sub(STEP_OVERHEAD.0)));
        Ok(Engine::new(self.store.clone(), self.queue.clone(), Arc::new(SystemClock), key)
            .with_cloud(Arc::new(targets)))
    }

    /// Puts a reply that is too large for Lambda where the caller can fetch it for a short while.
    pub async fn link_to(&self, reply: Vec<u8>) -> Result<String> {
        let (s3, bucket) = self.store.bucket();
        let key = format!("replies/{:032x}", rand::random::<u128>());
        let put = s3.put_object().bucket(bucket).key(&key).content_type("application/json");
        put.body(reply.into()).send().await.map_err(unavailable)?;
        let lifetime = PresigningConfig::expires_in(LINK_LIFETIME).map_err(unavailable)?;
        Ok(s3
            .get_object()
            .bucket(bucket)
            .key(key)
            .presigned(lifetime)
            .await
            .map_err(unavailable)?
            .uri()
            .into())
    }
}
