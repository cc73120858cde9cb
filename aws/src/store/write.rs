//! Commits a batch. A lone commit is one conditional put; only writes that must not be parted from each
//! other share a transaction.
//!
//! Two kinds of write need none. A row with a value goes ahead of its commit and names it as its witness, so
//! that readers ignore the row unless the commit landed. Removals follow their commit, because a marker or a
//! listing that lingers is only a hint that turns out empty.

use super::DynamoStore;
use super::items::{self, Item, NONCE, OBJECT, PARTITION, SORT, VALUE, WITNESS, with};
use crate::unavailable;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{
    AttributeValue, ConditionCheck, Delete, Put, ReturnValuesOnConditionCheckFailure, TransactWriteItem,
};
use countersign_core::{Code, Error, Result};
use countersign_engine::ports::Batch;
use futures_util::future::{join_all, try_join_all};
use std::time::Duration;
use uuid::Uuid;

/// Past this an S3 object is cheaper than write units, and 100 such items still fit a transaction's 4 MB.
const INLINE_BYTES: usize = 16 << 10;
const TRANSACTION_ITEMS: usize = 100;
/// The SDK retries throttling, but not a write that met another's transaction.
const CONFLICT_TRIES: u32 = 8;

#[derive(Default)]
struct Writes {
    commits: Vec<Item>,
    /// Keys of commits that must not exist.
    absent: Vec<Item>,
    puts: Vec<Item>,
    rows_with_values: Vec<Item>,
    deletes: Vec<Item>,
    removals: Vec<Item>,
}

enum Attempt {
    Written,
    Refused,
    Conflicted,
}

impl DynamoStore {
    pub(super) async fn write(&self, batch: &Batch) -> Result<()> {
        let nonce = Uuid::now_v7();
        let mut writes = self.plan_writes(batch, nonce).await?;
        let mut ahead = Vec::new();
        if !writes.commits.is_empty() && self.write_rows_ahead(batch, &writes.rows_with_values, nonce).await?
        {
            ahead = std::mem::take(&mut writes.rows_with_values);
        }
        writes.puts.append(&mut writes.rows_with_values);
        if writes.commits.is_empty() {
            writes.deletes.append(&mut writes.removals);
        }
        let replaced_objects = self.objects_of_blobs(batch).await?;
        if let Err(error) = self.write_together(&writes, nonce).await {
            // Readers would pass over the rows of a commit that was refused, each time at the price of a read.
            if error.code == Code::Contended {
                self.remove(&ahead).await;
            }
            return Err(error);
        }
        self.remove(&writes.removals).await;
        for object in replaced_objects {
            if let Err(cause) = self.s3.delete_object().bucket(&self.storage.bucket).key(&object).send().await
            {
                tracing::warn!(object, cause = crate::describe(cause), "a replaced blob is left behind");
            }
        }
        Ok(())
    }

    async fn remove(&self, items: &[Item]) {
        let remove = |item: &Item| {
            let key = item
                .iter()
                .filter(|(name, _)| [PARTITION, SORT].contains(&name.as_str()))
                .map(|(name, value)| (name.clone(), value.clone()));
            self.db.delete_item().table_name(&self.storage.state_table).set_key(Some(key.collect())).send()
        };
        for cause in join_all(items.iter().map(remove)).await.into_iter().filter_map(Result::err) {
            tracing::warn!(cause = crate::describe(cause), "a stale marker or listing is left behind");
        }
    }

    async fn plan_writes(&self, batch: &Batch, nonce: Uuid) -> Result<Writes> {
        let mut writes = Writes::default();
        for (position, append) in batch.appends.iter().enumerate() {
            let key = with(items::commit_key(&append.stream, append.commit.seq), NONCE, items::bytes(nonce));
            writes.commits.push(
                self.with_value(key, items::pack(&append.commit), format!("commits/{nonce}/{position}"))
                    .await?,
            );
            writes.puts.extend(
                append.seed.map(|seed| with(items::seed_key(&append.stream), VALUE, items::bytes(seed.0))),
            );
        }
        writes.absent.extend(batch.checks.iter().map(|(stream, length)| items::commit_key(stream, *length)));
        for row in &batch.rows {
            let key = items::row_key(&row.index, &row.key);
            match &row.value {
                None => writes.removals.push(key),
                Some(value) if value.is_empty() => writes.puts.push(key),
                Some(value) => writes.rows_with_values.push(with(key, VALUE, items::bytes(value.clone()))),
            }
        }
        for (stream, due) in &batch.markers {
            match due {
                Some(due) => writes.puts.push(items::marker(stream, *due)),
                None => writes.removals.push(items::marker_key(stream)),
            }
        }
        for (position, (name, bytes)) in batch.blobs.iter().enumerate() {
            let key = items::blob_key(name);
            match bytes {
                Some(bytes) => writes
                    .puts
                    .push(self.with_value(key, bytes.clone(), format!("blobs/{nonce}/{position}")).await?),
                None => writes.deletes.push(key),
            }
        }
        Ok(writes)
    }

    /// An object is named after this write, so it never replaces one that a commit refers to.
    async fn with_value(&self, item: Item, value: Vec<u8>, object: String) -> Result<Item> {
        if value.len() <= INLINE_BYTES {
            return Ok(with(item, VALUE, items::bytes(value)));
        }
        self.s3
            .put_object()
            .bucket(&self.storage.bucket)
            .key(&object)
            .body(value.into())
            .send()
            .await
            .map_err(unavailable)?;
        Ok(with(item, OBJECT, items::text(object)))
    }

    async fn objects_of_blobs(&self, batch: &Batch) -> Result<Vec<String>> {
        let stored =
            try_join_all(batch.blobs.iter().map(|(name, _)| self.read_item(items::blob_key(name)))).await?;
        Ok(stored
            .iter()
            .flatten()
            .filter_map(|item| items::text_of(item, OBJECT).ok().map(Into::into))
            .collect())
    }

    /// False if one of the rows exists already: replacing it must wait for the commit.
    async fn write_rows_ahead(&self, batch: &Batch, rows: &[Item], nonce: Uuid) -> Result<bool> {
        let witness =
            AttributeValue::M(items::commit_key(&batch.appends[0].stream, batch.appends[0].commit.seq));
        let witnessed = rows
            .iter()
            .map(|row| with(with(row.clone(), WITNESS, witness.clone()), NONCE, items::bytes(nonce)));
        let attempts =
            try_join_all(witnessed.map(|row| self.put_new(&self.storage.state_table, row, nonce))).await?;
        Ok(attempts.iter().all(|attempt| matches!(attempt, Attempt::Written)))
    }

    async fn write_together(&self, writes: &Writes, nonce: Uuid) -> Result<()> {
        let actions = self.actions(writes)?;
        for tries in 0..CONFLICT_TRIES {
            let attempt = match (&writes.commits[..], actions.len()) {
                (_, 0) => Attempt::Written,
                ([commit], 1) => self.put_new(&self.storage.ledger_table, commit.clone(), nonce).await?,
                _ => self.transact(actions.clone(), nonce).await?,
            };
            match attempt {
                Attempt::Written => return Ok(()),
                Attempt::Refused => {
                    return Err(Error::new(Code::Contended, "another writer got there first"));
                }
                Attempt::Conflicted => {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..5 << tries))).await
                }
            }
        }
        Err(Error::unavailable("DynamoDB keeps cancelling the write for conflicts or throttling"))
    }

    /// The SDK resends a put whose reply was lost, and the item that then refuses it is our own.
    async fn put_new(&self, table: &str, item: Item, nonce: Uuid) -> Result<Attempt> {
        let put = self.db.put_item().table_name(table).set_item(Some(item)).condition_expression(is_absent());
        let Err(cause) = put
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
            .send()
            .await
        else {
            return Ok(Attempt::Written);
        };
        match cause.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(refusal))
                if is_ours(refusal.item(), nonce) =>
            {
                Ok(Attempt::Written)
            }
            Some(PutItemError::ConditionalCheckFailedException(_)) => Ok(Attempt::Refused),
            Some(PutItemError::TransactionConflictException(_)) => Ok(Attempt::Conflicted),
            _ => Err(unavailable(cause)),
        }
    }

    async fn transact(&self, actions: Vec<TransactWriteItem>, nonce: Uuid) -> Result<Attempt> {
        let transaction = self.db.transact_write_items().set_transact_items(Some(actions));
        let Err(cause) = transaction.client_request_token(nonce.to_string()).send().await else {
            return Ok(Attempt::Written);
        };
        let reasons = match cause.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                cancelled.cancellation_reasons()
            }
            Some(TransactWriteItemsError::TransactionInProgressException(_)) => {
                return Ok(Attempt::Conflicted);
            }
            _ => &[],
        };
        let has = |code| reasons.iter().any(|reason| reason.code() == Some(code));
        if reasons.iter().any(|reason| is_ours(reason.item(), nonce)) {
            Ok(Attempt::Written)
        } else if has("ConditionalCheckFailed") {
            Ok(Attempt::Refused)
        } else if has("TransactionConflict") || has("ThrottlingError") || has("ProvisionedThroughputExceeded")
        {
            Ok(Attempt::Conflicted)
        } else {
            Err(unavailable(cause))
        }
    }

    fn actions(&self, writes: &Writes) -> Result<Vec<TransactWriteItem>> {
        let (ledger, state) = (&self.storage.ledger_table, &self.storage.state_table);
        let mut actions = Vec::new();
        let action = TransactWriteItem::builder;
        for item in &writes.commits {
            let put = Put::builder()
                .table_name(ledger)
                .set_item(Some(item.clone()))
                .condition_expression(is_absent());
            let put =
                put.return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
            actions.push(action().put(put.build().map_err(unavailable)?).build());
        }
        for key in &writes.absent {
            let check = ConditionCheck::builder()
                .table_name(ledger)
                .set_key(Some(key.clone()))
                .condition_expression(is_absent());
            actions.push(action().condition_check(check.build().map_err(unavailable)?).build());
        }
        for item in &writes.puts {
            actions.push(
                action()
                    .put(
                        Put::builder()
                            .table_name(state)
                            .set_item(Some(item.clone()))
                            .build()
                            .map_err(unavailable)?,
                    )
                    .build(),
            );
        }
        for key in &writes.deletes {
            actions.push(
                action()
                    .delete(
                        Delete::builder()
                            .table_name(state)
                            .set_key(Some(key.clone()))
                            .build()
                            .map_err(unavailable)?,
                    )
                    .build(),
            );
        }
        if actions.len() > TRANSACTION_ITEMS {
            let message = format!(
                "this change needs {} items, and a DynamoDB transaction holds {TRANSACTION_ITEMS}",
                actions.len()
            );
            return Err(Error::new(Code::LimitReached, message));
        }
        Ok(actions)
    }
}

fn is_absent() -> String {
    format!("attribute_not_exists({PARTITION})")
}

fn is_ours(item: Option<&Item>, nonce: Uuid) -> bool {
    item.and_then(|item| item.get(NONCE)) == Some(&items::bytes(nonce))
}
