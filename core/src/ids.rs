//! Typed identifiers, parsed once at the boundary.

use crate::{Error, Hasher, Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr, sync::Arc};
use uuid::Uuid;

macro_rules! uuid_type {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[schemars(inline)]
        pub struct $name(pub Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                text.parse().map(Self).map_err(|_| Error::new(crate::Code::NotFound, format!("`{text}` is not the whole id of any {}", $what)))
            }
        }
    };
}

uuid_type!(RunId, "run");
uuid_type!(ApprovalId, "approval");
uuid_type!(
    /// A UUIDv7 drawn by the writer: its nonce, and the seed of every id and jitter that the commit needs.
    CommitId,
    "commit"
);

impl CommitId {
    /// An id that sorts with this commit, and among its siblings by `position`.
    pub fn derive(self, purpose: &str, position: usize) -> Uuid {
        let mut bytes = self.0.into_bytes();
        let spread = Hasher::new(purpose).field(bytes).finish();
        bytes[12..14].copy_from_slice(&spread.0[..2]);
        bytes[14..].copy_from_slice(&(position as u16).to_be_bytes());
        Uuid::from_bytes(bytes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Tenant(Arc<str>);

impl Tenant {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Tenant {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for Tenant {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        limits::check_identifier("tenant", name).map(|()| Self(name.into()))
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// `user:<name>` for a person, whichever token they hold, or `token:<name>` for a service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Actor(Arc<str>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActorKind {
    User,
    Token,
}

impl Actor {
    /// The name of whoever opens a local store directly. No token can take it.
    pub const TERMINAL: &str = "terminal";

    pub fn person(name: &str) -> Self {
        Self(format!("user:{name}").into())
    }

    pub fn service(name: &str) -> Self {
        Self(format!("token:{name}").into())
    }

    /// The author of what the engine writes for itself.
    pub fn engine() -> Self {
        Self("system:engine".into())
    }

    pub fn kind(&self) -> ActorKind {
        if self.0.starts_with("user:") { ActorKind::User } else { ActorKind::Token }
    }

    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, name)| name)
    }

    pub fn is_terminal(&self) -> bool {
        self.name() == Self::TERMINAL
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
