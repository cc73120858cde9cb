//! Who may do what.

use crate::{Actor, ActorKind, Error, Hash, Hasher, Result, Tenant, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[serde(alias = "viewer")]
    Read,
    #[serde(alias = "editor")]
    Write,
    Admin,
    Owner,
}

impl std::fmt::Display for Tier {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Caller {
    pub actor: Actor,
    pub tier: Tier,
    /// May decide approvals though below the admin tier.
    pub approver: bool,
}

/// The name of an outside agent on a local store. No token can take it.
const AGENT: &str = "mcp";

impl Caller {
    /// An outside agent on a local store. It may ask for runs, and being a service, decides nothing.
    pub fn agent() -> Self {
        Self { actor: Actor::service(AGENT), tier: Tier::Admin, approver: false }
    }

    /// Whoever can open a local store holds its key, and so is its owner.
    pub fn terminal() -> Self {
        Self { actor: Actor::person(Actor::TERMINAL), tier: Tier::Owner, approver: true }
    }

    pub fn require(&self, tier: Tier) -> Result<()> {
        if self.tier >= tier {
            return Ok(());
        }
        Err(Error::forbidden(format!("this needs the {tier} tier, and {} has {}", self.actor, self.tier)))
    }

    pub fn may_decide(&self) -> bool {
        self.actor.kind() == ActorKind::User && (self.approver || self.tier >= Tier::Admin)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// The person or service. Tokens with one name are one principal.
    pub name: String,
    pub tier: Tier,
    #[serde(default)]
    pub approver: bool,
    #[serde(default)]
    pub service: bool,
}

/// What is stored of a token: never its value.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub digest: Hash,
    #[serde(flatten)]
    pub caller: Caller,
    pub created_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
}

impl TokenRequest {
    pub fn caller<'a>(&self, mut existing: impl Iterator<Item = &'a Token>) -> Result<Caller> {
        limits::check_identifier("principal", &self.name)?;
        if self.name.eq_ignore_ascii_case(Actor::TERMINAL) {
            return Err(Error::invalid(
                "the name `terminal` stands for whoever opens a local store; choose another",
            ));
        }
        if self.name.eq_ignore_ascii_case(AGENT) {
            return Err(Error::invalid(
                "the name `mcp` stands for an agent that uses a local store; choose another",
            ));
        }
        if self.service && self.approver {
            return Err(Error::invalid("a service never decides approvals, so it cannot be an approver"));
        }
        let actor = if self.service { Actor::service(&self.name) } else { Actor::person(&self.name) };
        // One name under two identities could request with one and approve with the other.
        let is_namesake = |other: &Actor| *other != actor && other.name().eq_ignore_ascii_case(&self.name);
        if let Some(token) = existing.find(|token| is_namesake(&token.caller.actor)) {
            return Err(Error::conflict(format!(
                "the name `{}` belongs to {}",
                self.name, token.caller.actor
            )));
        }
        Ok(Caller { actor, tier: self.tier, approver: self.approver })
    }
}

/// A bearer token names its tenant, so that signing in reads one catalog.
pub fn bearer(tenant: &Tenant, random: [u8; 32]) -> String {
    format!("cs_{tenant}_{}", hex::encode(random))
}

pub fn tenant_of(bearer: &str) -> Option<Tenant> {
    bearer.strip_prefix("cs_")?.rsplit_once('_')?.0.parse().ok()
}

pub fn digest(bearer: &str) -> Hash {
    Hasher::new("countersign/token/1").field(bearer).finish()
}
