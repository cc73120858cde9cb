//! The stored form of a commit, and the chain that links commits. `docs/ledger.md` specifies both.

use super::{Entry, Key, Stamp, StreamId};
use crate::{CommitId, Error, Hash, Hasher, Json, Result, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The version of the rules that decided a commit, and of its encoding.
const SEMANTICS: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// Its position in the stream, from 0.
    pub seq: u64,
    /// JSON: the facts, the payloads' digests and the previous commit's hash.
    pub header: Vec<u8>,
    /// The payloads, as a sealed JSON array.
    pub sealed: Vec<u8>,
}

/// What a run's commit was decided from, besides its own history and the results in its entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub event: String,
    /// The guards that were read: each stream, and its length at the time.
    pub read: Vec<(StreamId, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Header<F, C> {
    v: u32,
    id: CommitId,
    at: Timestamp,
    prev: Hash,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<C>,
    /// Each fact, with the position of its payload.
    entries: Vec<(F, Option<usize>)>,
    digests: Vec<Hash>,
}

#[derive(Deserialize)]
struct Version {
    v: u32,
}

pub struct Opened<F> {
    pub seq: u64,
    pub stamp: Stamp,
    pub hash: Hash,
    pub entries: Vec<Entry<F>>,
}

/// The end of a stream: what it takes to append the next commit, or to check it.
#[derive(Clone, Debug)]
pub struct Chain {
    pub stream: StreamId,
    pub len: u64,
    pub head: Hash,
    pub(super) key: Key,
}

impl Chain {
    pub fn new(stream: StreamId, key: Key) -> Self {
        Self { stream, len: 0, head: Hash::default(), key }
    }

    pub fn append<F: Serialize>(
        &mut self,
        stamp: Stamp,
        cause: Option<&Cause>,
        entries: &[Entry<F>],
    ) -> Commit {
        // A value that several entries share, such as a loop's item and its call's arguments, is kept once.
        let mut payloads: Vec<&Json> = Vec::new();
        let mut facts = Vec::with_capacity(entries.len());
        for entry in entries {
            let position = entry.payload.as_ref().map(|payload| {
                payloads.iter().rposition(|kept| kept.is_shared_with(payload)).unwrap_or_else(|| {
                    payloads.push(payload);
                    payloads.len() - 1
                })
            });
            facts.push((&entry.fact, position));
        }
        let salt = self.key.salt(stamp.id.0);
        let digest = |payload: &&Json| {
            Hasher::new("countersign/payload/1").field(salt.0).field(payload.text()).finish()
        };
        let digests = payloads.iter().map(digest).collect();
        let header = Header {
            v: SEMANTICS,
            id: stamp.id,
            at: stamp.at,
            prev: self.head,
            cause,
            entries: facts,
            digests,
        };
        let header = encode(&header, 512 + 256 * entries.len());
        let seq = self.len;
        (self.len, self.head) = (seq + 1, self.hash(seq, &header));
        let size = payloads.iter().map(|payload| payload.text().len() + 1).sum::<usize>() + 18;
        Commit { seq, header, sealed: self.key.seal(stamp.id.0, &self.head.0, encode(&payloads, size)) }
    }

    /// Checks and opens a commit, which becomes the head. A reader may skip ahead; the link is checked
    /// whenever it has not, and the seal vouches for the commit's content and place either way.
    pub fn open<F: DeserializeOwned>(&mut self, commit: Commit) -> Result<Opened<F>> {
        let seq = commit.seq;
        let fault =
            |what: &dyn std::fmt::Display| Error::corrupt(format!("commit {seq} of {}: {what}", self.stream));
        let newer = |v| fault(&format!("it has version {v}, from a newer release of Countersign; upgrade"));
        let header = match serde_json::from_slice::<Header<F, serde::de::IgnoredAny>>(&commit.header) {
            Ok(header) if header.v > SEMANTICS => return Err(newer(header.v)),
            Ok(header) => header,
            Err(cause) => {
                return Err(match serde_json::from_slice(&commit.header) {
                    Ok(Version { v }) if v > SEMANTICS => newer(v),
                    _ => fault(&cause),
                });
            }
        };
        if seq < self.len || seq == self.len && header.prev != self.head {
            return Err(fault(&"it does not follow the commit before it"));
        }
        let hash = self.hash(seq, &commit.header);
        let plain = self.key.open(header.id.0, &hash.0, commit.sealed).map_err(|cause| fault(&cause))?;
        let payloads: Vec<Json> = serde_json::from_slice(&plain).map_err(|cause| fault(&cause))?;
        let entry = |(fact, at): (F, Option<usize>)| Entry {
            fact,
            payload: at.and_then(|at| payloads.get(at).cloned()),
        };
        let entries = header.entries.into_iter().map(entry).collect();
        (self.len, self.head) = (seq + 1, hash);
        Ok(Opened { seq, stamp: Stamp { id: header.id, at: header.at }, hash, entries })
    }

    fn hash(&self, seq: u64, header: &[u8]) -> Hash {
        Hasher::new("countersign/commit/1")
            .field(self.stream.as_str())
            .field(seq.to_be_bytes())
            .field(header)
            .finish()
    }
}

fn encode(value: &impl Serialize, capacity: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(capacity);
    serde_json::to_writer(&mut bytes, value).expect("our types serialise");
    bytes
}
