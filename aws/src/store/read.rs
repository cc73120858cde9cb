//! Reads. Nothing scans, and everything but the index of markers is read consistently.

use super::DynamoStore;
use super::items::{
    self, DUE_INDEX, DUE_ORDER, DUE_SHARD, Item, NONCE, OBJECT, PARTITION, SHARDS, SORT, VALUE, WITNESS,
};
use crate::unavailable;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::AttributeValue;
use countersign_core::Result;
use countersign_core::ledger::StreamId;
use countersign_engine::ports::{IndexRow, Marker, Range, Slice, Span};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

/// A read of a stream stops early once it holds this much.
const SLICE_BYTES: usize = 4 << 20;
const WITNESSES_AT_ONCE: usize = 32;

/// A partition, and perhaps a bound on its sort key: the key's name, a comparison and a value.
fn within(
    query: QueryFluentBuilder,
    (name, partition): (&str, AttributeValue),
    bound: Option<(&str, &str, AttributeValue)>,
) -> QueryFluentBuilder {
    let query = query.expression_attribute_names("#p", name).expression_attribute_values(":p", partition);
    match bound {
        None => query.key_condition_expression("#p = :p"),
        Some((name, comparison, value)) => query
            .key_condition_expression(format!("#p = :p AND #s {comparison} :s"))
            .expression_attribute_names("#s", name)
            .expression_attribute_values(":s", value),
    }
}

/// Follows DynamoDB's 1 MB pages until there are `limit` items or no more.
async fn up_to(query: QueryFluentBuilder, limit: usize) -> Result<Vec<Item>> {
    let (mut found, mut start) = (Vec::new(), None);
    while found.len() < limit {
        let wanted = i32::try_from(limit - found.len()).unwrap_or(i32::MAX);
        let page =
            query.clone().limit(wanted).set_exclusive_start_key(start).send().await.map_err(unavailable)?;
        found.extend(page.items.unwrap_or_default());
        start = page.last_evaluated_key;
        if start.is_none() {
            break;
        }
    }
    Ok(found)
}

impl DynamoStore {
    pub(super) async fn read_item(&self, key: Item) -> Result<Option<Item>> {
        let get =
            self.db.get_item().table_name(&self.storage.state_table).set_key(Some(key)).consistent_read(true);
        Ok(get.send().await.map_err(unavailable)?.item)
    }

    pub(super) async fn read_value(&self, key: Item) -> Result<Option<Vec<u8>>> {
        match self.read_item(key).await? {
            Some(item) => self.value_of(&item).await.map(Some),
            None => Ok(None),
        }
    }

    async fn value_of(&self, item: &Item) -> Result<Vec<u8>> {
        if let Some(AttributeValue::B(bytes)) = item.get(VALUE) {
            return Ok(bytes.as_ref().into());
        }
        let object =
            self.s3.get_object().bucket(&self.storage.bucket).key(items::text_of(item, OBJECT)?).send().await;
        Ok(object.map_err(unavailable)?.body.collect().await.map_err(unavailable)?.to_vec())
    }

    pub(super) async fn read_commits(&self, stream: &StreamId, span: Span) -> Result<Slice> {
        let query = self.db.query().table_name(&self.storage.ledger_table).consistent_read(true);
        let partition = (PARTITION, items::partition(stream.as_str()));
        // One item past the limit tells whether the stream goes on.
        let (found, limit) = match span {
            Span::From { seq, limit } => (
                up_to(
                    within(query, partition, Some((SORT, ">=", items::number(seq)))),
                    limit.saturating_add(1),
                )
                .await?,
                limit,
            ),
            Span::Last => (up_to(within(query, partition, None).scan_index_forward(false), 1).await?, 1),
        };
        let (mut commits, mut bytes) = (Vec::new(), 0);
        for item in &found {
            if commits.len() == limit || bytes > SLICE_BYTES {
                return Ok(Slice { commits, more: true });
            }
            let packed = self.value_of(item).await?;
            bytes += packed.len();
            commits.push(items::unpack(item, &packed)?);
        }
        Ok(Slice { commits, more: false })
    }

    pub(super) async fn read_rows(&self, index: &str, range: Range<'_>) -> Result<Vec<IndexRow>> {
        let (mut rows, mut after) = (Vec::new(), range.after.map(str::to_owned));
        while rows.len() < range.limit {
            let wanted = range.limit - rows.len();
            let shard = |shard| {
                let query = self.db.query().table_name(&self.storage.state_table).consistent_read(true);
                let bound = after
                    .as_ref()
                    .map(|key| (SORT, if range.descending { "<" } else { ">" }, items::text(key)));
                let partition = (PARTITION, items::partition(&items::row_partition(index, shard)));
                up_to(within(query, partition, bound).scan_index_forward(!range.descending), wanted)
            };
            let found = try_join_all((0..SHARDS).map(shard)).await?.into_iter().flatten();
            let mut found = found
                .map(|item| Ok((items::text_of(&item, SORT)?.to_owned(), item)))
                .collect::<Result<Vec<_>>>()?;
            found.sort_by(
                |left, right| if range.descending { right.0.cmp(&left.0) } else { left.0.cmp(&right.0) },
            );
            found.truncate(wanted);
            let is_last = found.len() < wanted;
            after = found.last().map(|(key, _)| key.clone());
            let confirmed =
                stream::iter(found).map(|(key, item)| self.confirmed(key, item)).buffered(WITNESSES_AT_ONCE);
            rows.extend(confirmed.try_collect::<Vec<_>>().await?.into_iter().flatten());
            if is_last {
                break;
            }
        }
        Ok(rows)
    }

    /// A row that was written ahead of its commit counts only if that very commit is in the ledger.
    async fn confirmed(&self, key: String, item: Item) -> Result<Option<IndexRow>> {
        if let Some(AttributeValue::M(commit)) = item.get(WITNESS) {
            let get = self.db.get_item().table_name(&self.storage.ledger_table).set_key(Some(commit.clone()));
            let commit = get
                .projection_expression(NONCE)
                .consistent_read(true)
                .send()
                .await
                .map_err(unavailable)?
                .item;
            if commit.as_ref().and_then(|commit| commit.get(NONCE)) != item.get(NONCE) {
                return Ok(None);
            }
        }
        let value = item.get(VALUE).and_then(|value| value.as_b().ok()).map(|bytes| bytes.as_ref().into());
        Ok(Some(IndexRow { key, value: value.unwrap_or_default() }))
    }

    pub(super) async fn read_markers(&self, after: Option<&Marker>, limit: usize) -> Result<Vec<Marker>> {
        let shard = |shard: u8| {
            let query = self.db.query().table_name(&self.storage.state_table).index_name(DUE_INDEX);
            let bound = after
                .map(|marker| (DUE_ORDER, ">", items::text(items::due_order(marker.due, &marker.stream))));
            up_to(within(query, (DUE_SHARD, items::text(shard.to_string())), bound), limit)
        };
        let found = try_join_all((0..SHARDS).map(shard)).await?;
        let mut markers = found.iter().flatten().map(items::marker_of).collect::<Result<Vec<_>>>()?;
        markers.sort();
        markers.truncate(limit);
        Ok(markers)
    }
}
