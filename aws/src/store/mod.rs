//! The Store on two DynamoDB tables and a bucket. `docs/aws.md` shows their layout.
//!
//! Commits are in a table of their own, so that roles can be denied every change to it but a put.

mod items;
mod read;
mod write;

use async_trait::async_trait;
use countersign_core::ledger::{KeySeed, StreamId};
use countersign_core::{Error, Result};
use countersign_engine::ports::{Batch, IndexRow, Marker, Range, Slice, Span, Store};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Storage {
    pub ledger_table: String,
    pub state_table: String,
    pub bucket: String,
}

pub struct DynamoStore {
    db: aws_sdk_dynamodb::Client,
    s3: aws_sdk_s3::Client,
    storage: Storage,
}

impl DynamoStore {
    pub fn new(config: &aws_config::SdkConfig, storage: Storage) -> Self {
        // An endpoint that is not AWS's has no host name for each bucket.
        let has_own_endpoint =
            ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"].iter().any(|name| std::env::var_os(name).is_some());
        let s3 = aws_sdk_s3::config::Builder::from(config).force_path_style(has_own_endpoint).build();
        Self { db: aws_sdk_dynamodb::Client::new(config), s3: aws_sdk_s3::Client::from_conf(s3), storage }
    }

    /// The first format is marked by no item, so that a new stack needs no step to set it up.
    pub async fn check_format(&self) -> Result<()> {
        match self.blob("format").await? {
            None => Ok(()),
            Some(format) => Err(Error::corrupt(format!(
                "the tables have format {}, from a newer release of Countersign; this one reads up to 1",
                String::from_utf8_lossy(&format)
            ))),
        }
    }

    pub(crate) fn bucket(&self) -> (&aws_sdk_s3::Client, &str) {
        (&self.s3, &self.storage.bucket)
    }
}

#[async_trait]
impl Store for DynamoStore {
    async fn commit(&self, batch: Arc<Batch>) -> Result<()> {
        self.write(&batch).await
    }

    /// A check doubles a write's cost, and every run of a tenant would contend for the catalog's item.
    fn checks_cheaply(&self) -> bool {
        false
    }

    async fn read(&self, stream: &StreamId, span: Span) -> Result<Slice> {
        self.read_commits(stream, span).await
    }

    async fn seed(&self, stream: &StreamId) -> Result<Option<KeySeed>> {
        let Some(bytes) = self.read_value(items::seed_key(stream)).await? else { return Ok(None) };
        bytes.try_into().map(|seed| Some(KeySeed(seed))).map_err(|_| items::damaged())
    }

    async fn range(&self, index: &str, range: Range<'_>) -> Result<Vec<IndexRow>> {
        self.read_rows(index, range).await
    }

    async fn markers(&self, after: Option<&Marker>, limit: usize) -> Result<Vec<Marker>> {
        self.read_markers(after, limit).await
    }

    async fn blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_value(items::blob_key(name)).await
    }
}
