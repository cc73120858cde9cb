//! A tenant's log: a Merkle tree, as in RFC 6962, whose leaves are the heads of its streams. A checkpoint signs its root.

use super::{Chain, Kind, Record};
use crate::{Hash, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fmt;

/// The roots of the tree's perfect subtrees, largest first: all that it takes to append a leaf, or to find the root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    pub size: u64,
    pub frontier: Vec<Hash>,
}

impl Tree {
    pub fn is_well_formed(&self) -> bool {
        self.size < 1 << 62 && self.frontier.len() == self.size.count_ones() as usize
    }

    pub fn push(&mut self, leaf: &[u8]) {
        let leaf = Hash(Sha256::new().chain_update([0]).chain_update(leaf).finalize().into());
        let joined = self
            .frontier
            .drain(self.frontier.len() - self.size.trailing_ones() as usize..)
            .rfold(leaf, parent);
        self.frontier.push(joined);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        self.frontier.iter().copied().rev().reduce(parent).unwrap_or_else(|| Hash::of(b""))
    }
}

fn parent(right: Hash, left: Hash) -> Hash {
    Hash(Sha256::new().chain_update([1]).chain_update(left.0).chain_update(right.0).finalize().into())
}

/// A stream at one length.
#[derive(Clone, Debug, PartialEq)]
pub struct Head<'a> {
    /// `kind/id`.
    pub stream: &'a str,
    pub len: u64,
    pub hash: Hash,
    /// Whether this is the commit that ended a run.
    pub ends_run: bool,
}

/// A leaf is one line of text, so that its bytes leave no room for doubt.
#[derive(Clone, Debug, PartialEq)]
pub enum Leaf<'a> {
    /// No leaf before it was logged later.
    Time(Timestamp),
    /// The store was restored from a backup.
    Restored,
    Head(Head<'a>),
}

impl<'a> Leaf<'a> {
    pub fn of(chain: &'a Chain, ends_run: bool) -> Self {
        Self::Head(Head { stream: chain.stream.within_tenant(), len: chain.len, hash: chain.head, ends_run })
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let head = |stream, len: &str, hash: &str, ends_run| {
            Some(Self::Head(Head { stream, len: len.parse().ok()?, hash: hash.parse().ok()?, ends_run }))
        };
        match text.split(' ').collect::<Vec<_>>()[..] {
            ["time", at] => at.parse().ok().map(Self::Time),
            ["restored"] => Some(Self::Restored),
            [stream, len, hash] => head(stream, len, hash, false),
            [stream, len, hash, "ended"] => head(stream, len, hash, true),
            _ => None,
        }
    }
}

impl fmt::Display for Leaf<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(at) => write!(out, "time {at}"),
            Self::Restored => write!(out, "restored"),
            Self::Head(Head { stream, len, hash, ends_run }) => {
                write!(out, "{stream} {len} {hash}{}", if *ends_run { " ended" } else { "" })
            }
        }
    }
}

/// The log as one of its commits leaves it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    pub tree: Tree,
    pub at: Timestamp,
    /// How often the store has been restored.
    pub epoch: u64,
    /// What each signing key after the first is derived from, besides the master key.
    pub rotations: Vec<Hash>,
    /// Those that this commit added.
    pub leaves: Vec<String>,
}

impl Log {
    pub fn with_leaves(&self, now: Timestamp, added: impl IntoIterator<Item = String>) -> Self {
        let (mut tree, at) = (self.tree.clone(), now.max(self.at));
        let leaves: Vec<String> = std::iter::once(Leaf::Time(at).to_string()).chain(added).collect();
        leaves.iter().for_each(|leaf| tree.push(leaf.as_bytes()));
        Self { tree, at, epoch: self.epoch, rotations: self.rotations.clone(), leaves }
    }
}

impl Record for Log {
    const KIND: Kind = Kind::Log;
}
