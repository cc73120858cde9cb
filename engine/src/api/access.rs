//! Signing in, tokens, and approvers' keys.

use super::Context;
use super::page::{Page, Paging};
use crate::Engine;
use crate::tx::transact;
use countersign_core::access::{self, Caller, Tier, Token, TokenRequest};
use countersign_core::approval::SigningKeys;
use countersign_core::{Code, Error, Result, Tenant};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    pub id: String,
    pub tenant: Tenant,
    pub principal: String,
    pub tier: Tier,
    /// Shown this once.
    pub token: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub tenant: Tenant,
    #[serde(flatten)]
    pub caller: Caller,
}

impl Engine {
    /// `claimed_tenant` is the tenant that the request names, if it names one.
    pub async fn sign_in(&self, bearer: &str, claimed_tenant: Option<&str>) -> Result<Context> {
        let unknown = || Error::new(Code::Unauthenticated, "the token is missing, unknown or revoked");
        let tenant =
            self.tenant(&access::tenant_of(bearer).ok_or_else(unknown)?, false).await?.ok_or_else(unknown)?;
        let catalog = self.refresh_catalog(&tenant).await?;
        let token = catalog.tokens.get(&access::digest(bearer).to_string());
        let caller = token.filter(|token| token.revoked_at.is_none()).ok_or_else(unknown)?.caller.clone();
        if claimed_tenant.is_some_and(|claimed| !claimed.is_empty() && claimed != tenant.name.as_str()) {
            return Err(Error::forbidden("the token belongs to another tenant"));
        }
        Ok(Context { engine: self.clone(), tenant, caller })
    }

    pub async fn has_tenant(&self, tenant: &Tenant) -> Result<bool> {
        Ok(self.tenant(tenant, false).await?.is_some())
    }

    /// For whoever holds the store and its key. The tenant is created by its first write.
    pub async fn sign_in_at_terminal(&self, tenant: &Tenant) -> Result<Context> {
        let tenant = self.existing_tenant(tenant).await?;
        self.refresh_catalog(&tenant).await?;
        Ok(Context { engine: self.clone(), tenant, caller: Caller::terminal() })
    }

    /// For an outside agent to which the holder of the store has given `countersign mcp`.
    pub async fn sign_in_as_agent(&self, tenant: &Tenant) -> Result<Context> {
        Ok(Context { caller: Caller::agent(), ..self.sign_in_at_terminal(tenant).await? })
    }
}

impl Context {
    pub fn identity(&self) -> Identity {
        Identity { tenant: self.tenant().clone(), caller: self.caller.clone() }
    }

    pub async fn create_token(&self, request: &TokenRequest) -> Result<IssuedToken> {
        self.caller.require(Tier::Owner)?;
        let bearer = access::bearer(self.tenant(), rand::random());
        let digest = access::digest(&bearer);
        let id = transact!(self, |tx| {
            let caller = request.caller(tx.catalog.tokens.values().map(AsRef::as_ref))?;
            let token = Token {
                id: tx.new_id().to_string(),
                digest,
                caller,
                created_at: tx.stamp.at,
                revoked_at: None,
            };
            tx.edit_catalog(&[tx.catalog.put(&self.caller.actor, &digest.to_string(), &token)?])?;
            token.id
        });
        Ok(IssuedToken {
            id,
            tenant: self.tenant().clone(),
            principal: request.name.clone(),
            tier: request.tier,
            token: bearer,
        })
    }

    pub fn tokens(&self, paging: &Paging) -> Result<Page<Token>> {
        self.caller.require(Tier::Owner)?;
        Ok(paging.of(self.catalog().tokens.values().map(|token| (token.id.clone(), Token::clone(token)))))
    }

    pub fn signers(&self, paging: &Paging) -> Page<SigningKeys> {
        paging.of(self.catalog().signers.iter().map(|(name, keys)| (name.clone(), SigningKeys::clone(keys))))
    }

    pub async fn set_signer(&self, name: &str, keys: &[String]) -> Result<SigningKeys> {
        self.caller.require(Tier::Owner)?;
        Ok(transact!(self, |tx| {
            let keys = SigningKeys::new(name, keys, &tx.catalog)?;
            self.store_item(&mut tx, name, keys)?
        }))
    }

    pub async fn delete_signer(&self, name: &str) -> Result<()> {
        self.caller.require(Tier::Owner)?;
        transact!(self, |tx| tx
            .edit_catalog(&[tx.catalog.remove::<SigningKeys>(&self.caller.actor, name)?])?);
        Ok(())
    }

    /// Revokes one token by its id, or all of a principal's by their name.
    pub async fn revoke_tokens(&self, which: &str) -> Result<()> {
        self.caller.require(Tier::Owner)?;
        transact!(self, |tx| {
            let named = tx
                .catalog
                .live_tokens()
                .filter(|token| token.id == which || token.caller.actor.name() == which);
            let revoked = named.map(|token| Token { revoked_at: Some(tx.stamp.at), ..token.clone() });
            let edits =
                revoked.map(|token| tx.catalog.put(&self.caller.actor, &token.digest.to_string(), &token));
            let edits = edits.collect::<Result<Vec<_>>>()?;
            if edits.is_empty() {
                return Err(Error::not_found("live token or principal", which));
            }
            tx.edit_catalog(&edits)?;
        });
        Ok(())
    }
}
