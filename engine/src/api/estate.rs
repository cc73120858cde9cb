//! The estate and its secrets.

use super::Context;
use super::page::{Page, Paging};
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::catalog::{EditKind, SecretInfo};
use countersign_core::estate::{Action, Estate, Others};
use countersign_core::{Error, Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// Such as "added action deploy". Empty if the estate was already so.
    pub changes: Vec<String>,
    /// Secrets that actions name and that are not set.
    pub missing_secrets: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    /// Not typed as text, because the error for a wrong type would quote the value.
    #[schemars(with = "String", description = "The secret itself.")]
    value: serde_json::Value,
}

impl SecretValue {
    pub fn text(&self) -> Result<&str> {
        self.value.as_str().ok_or_else(|| Error::invalid("`value` must be text"))
    }
}

impl Context {
    pub fn estate(&self) -> Estate {
        Estate::of(&self.catalog())
    }

    pub async fn apply_estate(&self, estate: &Estate, others: Others) -> Result<Applied> {
        self.caller.require(Tier::Owner)?;
        let unsupported = estate
            .actions
            .iter()
            .filter_map(|(name, action)| self.engine.platform().check(name, action).err());
        if let Some(reasons) =
            unsupported.take(limits::PROBLEMS).reduce(|all, reason| format!("{all}; {reason}"))
        {
            return Err(Error::invalid(reasons));
        }
        let before = self.estate();
        let edits = transact!(self, |tx| {
            let edits =
                estate.applied_to(&tx.catalog, others).edits(&tx.catalog, &self.caller.actor, tx.stamp.at)?;
            tx.edit_catalog(&edits)?;
            edits
        });
        let changes = edits.into_iter().map(|entry| {
            let (table, id) = (entry.fact.table.as_str(), &entry.fact.id);
            let existed = match table {
                "action" => before.actions.contains_key(id),
                "schedule" => before.schedules.contains_key(id),
                _ => before.routes.contains_key(id),
            };
            let verb = match entry.fact.kind {
                EditKind::Remove => "removed",
                EditKind::Put if existed => "changed",
                EditKind::Put => "added",
            };
            format!("{verb} {table} {id}")
        });
        let catalog = self.catalog();
        let missing = estate
            .actions
            .values()
            .flat_map(Action::secrets)
            .filter(|name| !catalog.secrets.contains_key(*name));
        let missing: std::collections::BTreeSet<&str> = missing.collect();
        Ok(Applied {
            changes: changes.collect(),
            missing_secrets: missing.into_iter().map(Into::into).collect(),
        })
    }

    pub fn secrets(&self, paging: &Paging) -> Result<Page<SecretInfo>> {
        self.caller.require(Tier::Owner)?;
        Ok(paging.of(self
            .catalog()
            .secrets
            .values()
            .map(|secret| (secret.name.clone(), SecretInfo::clone(secret)))))
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<SecretInfo> {
        self.caller.require(Tier::Owner)?;
        limits::check_identifier("secret", name)?;
        let (least, most) = (limits::SHORTEST_SECRET_BYTES, limits::SECRET_BYTES);
        if !(least..=most).contains(&value.len()) || value.contains('\0') {
            return Err(Error::invalid(format!(
                "a secret's value has {least} to {most} bytes, none of them NUL"
            )));
        }
        self.change_secret(name, Some(value)).await
    }

    pub async fn delete_secret(&self, name: &str) -> Result<()> {
        self.caller.require(Tier::Owner)?;
        self.change_secret(name, None).await.map(drop)
    }

    async fn change_secret(&self, name: &str, value: Option<&str>) -> Result<SecretInfo> {
        let actor = &self.caller.actor;
        Ok(transact!(self, |tx| {
            let mut values = match tx.secrets().await {
                Err(error) if error.code == countersign_core::Code::Contended => continue,
                secrets => secrets?.values.clone(),
            };
            let info = SecretInfo { name: name.into(), updated_by: actor.clone(), updated_at: tx.stamp.at };
            let edit = match value {
                Some(value) => {
                    values.insert(name.into(), value.into());
                    tx.catalog.put(actor, name, &info)?
                }
                None => {
                    values.remove(name);
                    tx.catalog.remove::<SecretInfo>(actor, name)?
                }
            };
            let vault = tx.replace_vault(&values);
            tx.edit_catalog(&[edit, tx.catalog.put(actor, "current", &vault)?])?;
            info
        }))
    }
}
