//! The stored form of a commit, and the chain that links commits. `docs/ledger-format.md` specifies both.

use super::{Entry, Key, Stamp, StreamId};
use crate::machine::Cause;
use crate::{CommitId, Error, Hash, Hasher, Json, Result, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use std::collections::BTreeMap;

/// The version of a commit's encoding.
pub const COMMIT_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// Its position in the stream, from 0.
    pub seq: u64,
    /// JSON: the facts, the payloads' digests and the previous commit's hash.
    pub header: Vec<u8>,
    /// The payloads, as a sealed JSON array.
    pub sealed: Vec<u8>,
}

/// A commit as a proof holds it: unsealed, with those of its payloads that are shown, by position.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Disclosed {
    pub stream: StreamId,
    pub seq: u64,
    pub header: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salt: Option<Hash>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub payloads: BTreeMap<usize, Json>,
}

/// What a disclosed commit says.
pub struct Shown<F> {
    pub opened: Opened<F>,
    pub prev: Hash,
    pub cause: Option<Cause>,
    /// The positions of the entries whose payloads are not shown.
    pub withheld: Vec<usize>,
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
    /// If so the key opens nothing, and commits are read without their payloads.
    pub is_erased: bool,
}

impl Chain {
    pub fn new(stream: StreamId, key: Key) -> Self {
        Self { stream, len: 0, head: Hash::default(), key, is_erased: false }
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
        let digests = payloads.iter().map(|payload| digest(salt, payload)).collect();
        let header = Header {
            v: COMMIT_FORMAT,
            id: stamp.id,
            at: stamp.at,
            prev: self.head,
            cause,
            entries: facts,
            digests,
        };
        let header = encode(&header, 512 + 256 * entries.len());
        let seq = self.len;
        (self.len, self.head) = (seq + 1, hash(&self.stream, seq, &header));
        let size = payloads.iter().map(|payload| payload.text().len() + 1).sum::<usize>() + 18;
        Commit { seq, header, sealed: self.key.seal(stamp.id.0, &self.head.0, encode(&payloads, size)) }
    }

    /// Checks and opens a commit, which becomes the head. A reader may skip ahead; the link is checked
    /// whenever it has not, and the seal vouches for the commit's content and place either way.
    pub fn open<F: DeserializeOwned>(&mut self, commit: Commit) -> Result<Opened<F>> {
        let (header, payloads) = self.unseal::<F>(commit.seq, &commit.header, commit.sealed)?;
        Ok(header.opened(commit.seq, self.head, |at| payloads.get(at).cloned()))
    }

    /// As `open`, for a proof.
    pub fn disclose(&mut self, Commit { seq, header, sealed }: Commit) -> Result<Disclosed> {
        let (Header { id, .. }, payloads) = self.unseal::<IgnoredAny>(seq, &header, sealed)?;
        Ok(Disclosed {
            stream: self.stream.clone(),
            seq,
            header: serde_json::from_slice(&header).expect("it was just read as JSON"),
            salt: (!payloads.is_empty()).then(|| self.key.salt(id.0)),
            payloads: payloads.into_iter().enumerate().collect(),
        })
    }

    fn unseal<F: DeserializeOwned>(
        &mut self,
        seq: u64,
        stored: &[u8],
        sealed: Vec<u8>,
    ) -> Result<(Header<F, IgnoredAny>, Vec<Json>)> {
        let fault =
            |what: &dyn std::fmt::Display| Error::corrupt(format!("commit {seq} of {}: {what}", self.stream));
        let header = Header::<F, IgnoredAny>::read(stored).map_err(|cause| fault(&cause))?;
        if seq < self.len || seq == self.len && header.prev != self.head {
            return Err(fault(&"it does not follow the commit before it"));
        }
        let (hash, mut payloads) = (hash(&self.stream, seq, stored), Vec::new());
        if !self.is_erased {
            let plain = self.key.open(header.id.0, &hash.0, sealed).map_err(|cause| fault(&cause))?;
            payloads = serde_json::from_slice(&plain).map_err(|cause| fault(&cause))?;
        }
        (self.len, self.head) = (seq + 1, hash);
        Ok((header, payloads))
    }
}

impl<F: DeserializeOwned, C: DeserializeOwned> Header<F, C> {
    fn read(stored: &[u8]) -> Result<Self, String> {
        let newer = |v| format!("it has version {v}, from a newer release of Countersign; upgrade");
        match serde_json::from_slice::<Self>(stored) {
            Ok(header) if header.v > COMMIT_FORMAT => Err(newer(header.v)),
            Ok(header) => Ok(header),
            Err(cause) => Err(match serde_json::from_slice(stored) {
                Ok(Version { v }) if v > COMMIT_FORMAT => newer(v),
                _ => cause.to_string(),
            }),
        }
    }

    fn opened(self, seq: u64, hash: Hash, payload: impl Fn(usize) -> Option<Json>) -> Opened<F> {
        let entries =
            self.entries.into_iter().map(|(fact, at)| Entry { fact, payload: at.and_then(&payload) });
        Opened { seq, stamp: Stamp { id: self.id, at: self.at }, hash, entries: entries.collect() }
    }
}

impl Disclosed {
    /// Checks each payload against its digest. The link to the commit before is the caller's to check.
    pub fn open<F: DeserializeOwned>(&self) -> Result<Shown<F>, String> {
        let stored = self.header.text().as_bytes();
        let mut header = Header::<F, Cause>::read(stored)?;
        for (at, payload) in &self.payloads {
            if self.salt.is_none_or(|salt| header.digests.get(*at) != Some(&digest(salt, payload))) {
                return Err(format!("payload {at} is not the one whose digest it holds"));
            }
        }
        let is_withheld =
            |entry: &usize| header.entries[*entry].1.is_some_and(|at| !self.payloads.contains_key(&at));
        Ok(Shown {
            withheld: (0..header.entries.len()).filter(is_withheld).collect(),
            prev: header.prev,
            cause: header.cause.take(),
            opened: header
                .opened(self.seq, hash(&self.stream, self.seq, stored), |at| self.payloads.get(&at).cloned()),
        })
    }

    /// Leaves out each payload that belongs to a fact which is `private`.
    pub fn withhold<F: DeserializeOwned>(&mut self, private: impl Fn(&F) -> bool) -> Result<()> {
        let header: Header<F, IgnoredAny> = self.header.parse()?;
        for at in header.entries.iter().filter(|(fact, _)| private(fact)).filter_map(|(_, at)| *at) {
            self.payloads.remove(&at);
        }
        self.salt.take_if(|_| self.payloads.is_empty());
        Ok(())
    }
}

fn hash(stream: &StreamId, seq: u64, header: &[u8]) -> Hash {
    Hasher::new("countersign/commit/1").field(stream.as_str()).field(seq.to_be_bytes()).field(header).finish()
}

fn digest(salt: Hash, payload: &Json) -> Hash {
    Hasher::new("countersign/payload/1").field(salt.0).field(payload.text()).finish()
}

fn encode(value: &impl Serialize, capacity: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(capacity);
    serde_json::to_writer(&mut bytes, value).expect("our types serialise");
    bytes
}
