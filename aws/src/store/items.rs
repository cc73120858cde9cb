//! The keys and attributes of items. Their names count towards an item's size, so they are short.

use aws_sdk_dynamodb::types::AttributeValue;
use countersign_core::ledger::{Commit, StreamId};
use countersign_core::{Error, Hash, Result, Timestamp};
use countersign_engine::ports::Marker;
use std::collections::HashMap;

pub type Item = HashMap<String, AttributeValue>;

pub const PARTITION: &str = "p";
pub const SORT: &str = "s";
/// The bytes, or else `OBJECT`: the key of the S3 object that holds them.
pub const VALUE: &str = "v";
pub const OBJECT: &str = "o";
/// The write that made a commit.
pub const NONCE: &str = "n";
/// On a row that was written ahead of its commit: that commit's key. `NONCE` then names its write.
pub const WITNESS: &str = "w";
/// The index of markers, and its keys.
pub const DUE_INDEX: &str = "due";
pub const DUE_SHARD: &str = "ds";
pub const DUE_ORDER: &str = "do";

/// Each index, and the markers, are spread over this many partitions. It is part of the stored format.
pub const SHARDS: u8 = 4;

pub fn damaged() -> Error {
    Error::corrupt("an item in DynamoDB does not have the form that Countersign writes")
}

pub fn text(text: impl Into<String>) -> AttributeValue {
    AttributeValue::S(text.into())
}

pub fn number(number: u64) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

pub fn bytes(bytes: impl Into<Vec<u8>>) -> AttributeValue {
    AttributeValue::B(aws_sdk_dynamodb::primitives::Blob::new(bytes))
}

pub fn text_of<'a>(item: &'a Item, name: &str) -> Result<&'a str> {
    item.get(name).and_then(|value| value.as_s().ok()).map(String::as_str).ok_or_else(damaged)
}

pub fn with(mut item: Item, name: &str, value: AttributeValue) -> Item {
    item.insert(name.into(), value);
    item
}

/// A caller can ask for any name, and DynamoDB refuses a key over 2,048 bytes instead of not finding it.
pub fn partition(name: &str) -> AttributeValue {
    text(if name.len() > 2_000 { Hash::of(name.as_bytes()).to_string() } else { name.into() })
}

fn key(name: &str, sort: AttributeValue) -> Item {
    Item::from([(PARTITION.into(), partition(name)), (SORT.into(), sort)])
}

fn shard_of(name: &str) -> u8 {
    Hash::of(name.as_bytes()).0[0] % SHARDS
}

pub fn commit_key(stream: &StreamId, seq: u64) -> Item {
    key(stream.as_str(), number(seq))
}

pub fn seed_key(stream: &StreamId) -> Item {
    key(&format!("seed#{stream}"), text("-"))
}

pub fn blob_key(name: &str) -> Item {
    key(&format!("blob#{name}"), text("-"))
}

pub fn marker_key(stream: &StreamId) -> Item {
    key(&format!("marker#{stream}"), text("-"))
}

pub fn row_partition(index: &str, shard: u8) -> String {
    format!("row#{shard}#{index}")
}

pub fn row_key(index: &str, row: &str) -> Item {
    key(&row_partition(index, shard_of(row)), text(row))
}

pub fn due_order(due: Timestamp, stream: &StreamId) -> String {
    format!("{:019}#{stream}", due.0.max(0))
}

pub fn marker(stream: &StreamId, due: Timestamp) -> Item {
    let item = with(marker_key(stream), DUE_SHARD, text(shard_of(stream.as_str()).to_string()));
    with(item, DUE_ORDER, text(due_order(due, stream)))
}

pub fn marker_of(item: &Item) -> Result<Marker> {
    let (due, stream) = text_of(item, DUE_ORDER)?.split_once('#').ok_or_else(damaged)?;
    Ok(Marker { due: Timestamp(due.parse().map_err(|_| damaged())?), stream: StreamId::from_stored(stream) })
}

/// The length of the deflated header, that header, and the sealed payloads. Deflating keeps the commit of
/// an ordinary step under the 1 KB of one write unit.
pub fn pack(commit: &Commit) -> Vec<u8> {
    let header = miniz_oxide::deflate::compress_to_vec(&commit.header, 6);
    [&(header.len() as u32).to_be_bytes()[..], &header, &commit.sealed].concat()
}

pub fn unpack(item: &Item, packed: &[u8]) -> Result<Commit> {
    let read = || {
        let (length, rest) = packed.split_first_chunk()?;
        let (header, sealed) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let seq = item.get(SORT)?.as_n().ok()?.parse().ok()?;
        Some(Commit {
            seq,
            header: miniz_oxide::inflate::decompress_to_vec(header).ok()?,
            sealed: sealed.into(),
        })
    };
    read().ok_or_else(damaged)
}
