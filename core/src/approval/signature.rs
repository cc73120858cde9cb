//! Countersigned votes: what an approver signs, and whose keys the server accepts.

use super::{Approval, Ballot, Choice};
use crate::catalog::Catalog;
use crate::signing::{self, PublicKey};
use crate::{Actor, ApprovalId, Error, Hash, Json, Result, Tenant, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The text that a vote's signature is over.
pub struct Statement<'a> {
    pub tenant: &'a Tenant,
    pub approval: ApprovalId,
    pub decision: Choice,
    pub plan_hash: Option<Hash>,
    /// The approval's purpose, which binds a gate to its run and a standing approval to its bounds.
    pub covers: &'a str,
}

impl std::fmt::Display for Statement<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tenant, approval, decision, plan_hash, covers } = self;
        let plan = plan_hash.map_or("none".into(), |hash| hash.to_string());
        writeln!(
            out,
            "countersign approval 1\ntenant: {tenant}\napproval: {approval}\ndecision: {decision}\nplan: {plan}\ncovers: {covers}"
        )
    }
}

/// A person's SSH public keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SigningKeys {
    pub name: String,
    pub keys: Vec<String>,
}

impl SigningKeys {
    pub fn new(name: &str, keys: &[String], catalog: &Catalog) -> Result<Self> {
        limits::check_identifier("principal", name)?;
        limits::check_range("keys (its length)", Some(keys.len()), 1..=limits::LIST_ITEMS)?;
        let keys = keys
            .iter()
            .map(|key| key.parse::<PublicKey>().map(|key| key.to_string()).map_err(Error::invalid));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        // One key under two names could make a quorum alone.
        match catalog
            .signers
            .values()
            .find(|other| other.name != name && other.keys.iter().any(|key| keys.contains(key)))
        {
            Some(other) => Err(Error::conflict(format!("one of these keys belongs to {}", other.name))),
            None => Ok(Self { name: name.into(), keys }),
        }
    }
}

impl Approval {
    pub fn covers(&self) -> String {
        Json::of(&self.terms.purpose).text().into()
    }

    pub fn statement(&self, tenant: &Tenant, decision: Choice) -> String {
        Statement {
            tenant,
            approval: self.id,
            decision,
            plan_hash: self.terms.plan_hash(),
            covers: &self.covers(),
        }
        .to_string()
    }

    /// The key that signed a ballot, if one did. Refusing is safe, so a rejection never needs one.
    pub fn signer(&self, tenant: &Tenant, ballot: &Ballot) -> Result<Option<PublicKey>> {
        match &ballot.signature {
            Some(signature) => PublicKey::of_signature(
                signing::APPROVAL,
                &self.statement(tenant, ballot.decision),
                signature,
            )
            .map(Some)
            .map_err(Error::forbidden),
            None if self.terms.needs_signature && ballot.decision == Choice::Approve => {
                Err(Error::forbidden(format!(
                    "a policy requires a signature: countersign approve {} --sign KEY",
                    self.id
                )))
            }
            None => Ok(None),
        }
    }

    /// Where no policy asks for a signature, someone without registered keys may sign with any: the auditor judges it.
    pub fn check_signature(
        &self,
        tenant: &Tenant,
        by: &Actor,
        ballot: &Ballot,
        catalog: &Catalog,
    ) -> Result<()> {
        let Some(key) = self.signer(tenant, ballot)? else { return Ok(()) };
        let is_theirs = catalog
            .signers
            .get(by.name())
            .map_or(!self.terms.needs_signature, |known| known.keys.contains(&key.to_string()));
        if is_theirs {
            return Ok(());
        }
        Err(Error::forbidden(format!(
            "the key {} is not registered for {by}; an owner does that with `countersign signer set {} KEY.pub`",
            key.fingerprint(),
            by.name()
        )))
    }
}
