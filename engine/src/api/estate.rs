//! The estate and its secrets.

use super::Context;
use super::agents::{Deleted, Fields};
use super::listing::Window;
use super::page::{Page, Paging};
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::catalog::{EditKind, SecretInfo};
use countersign_core::estate::{Estate, Others};
use countersign_core::{Error, Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    value: Value,
}

impl SecretValue {
    pub fn text(&self) -> Result<&str> {
        text_of(&self.value)
    }
}

fn text_of(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| Error::invalid("`value` must be text"))
}

#[derive(Deserialize, JsonSchema)]
pub struct NamedSecret {
    name: String,
    #[schemars(with = "String")]
    value: Value,
    description: Option<String>,
    metadata: Option<Fields>,
}

impl Context {
    pub fn estate(&self) -> Estate {
        Estate::of(&self.catalog())
    }

    pub async fn apply_estate(&self, estate: &Estate, others: Others) -> Result<Applied> {
        self.caller.require(Tier::Owner)?;
        let unsupported = estate
            .actions_and_models()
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
                "model" => before.models.contains_key(id),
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
            .actions_and_models()
            .flat_map(|(_, action)| action.secrets().chain(action.granted_secrets.iter().map(String::as_str)))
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
        self.change_secret(name, Some(value), |_| Ok(())).await
    }

    pub async fn delete_secret(&self, name: &str) -> Result<()> {
        self.change_secret(name, None, |_| Ok(())).await.map(drop)
    }

    fn secret_name(&self, id: &str) -> Result<String> {
        self.caller.require(Tier::Owner)?;
        let found =
            self.catalog().secrets.values().find(|secret| secret.id == id).map(|secret| secret.name.clone());
        found.ok_or_else(|| Error::not_found("secret", id))
    }

    /// Creates a secret, or with `id` changes one, as Julep's API does.
    pub async fn put_named_secret(&self, id: Option<&str>, given: &NamedSecret) -> Result<Value> {
        if id.map(|id| self.secret_name(id)).transpose()?.is_some_and(|name| name != given.name) {
            return Err(Error::invalid("actions refer to a secret by its name, so it cannot be renamed"));
        }
        let describe = |info: &mut SecretInfo| {
            if id.is_none() && self.catalog().secrets.contains_key(&given.name) {
                return Err(Error::conflict(format!("a secret named `{}` already exists", given.name)));
            }
            (info.description, info.metadata) =
                (given.description.clone(), given.metadata.clone().unwrap_or_default());
            Ok(())
        };
        self.change_secret(&given.name, Some(text_of(&given.value)?), describe)
            .await
            .map(|info| masked(&info))
    }

    pub fn named_secrets(&self, window: &Window) -> Result<Vec<Value>> {
        self.caller.require(Tier::Owner)?;
        let mut secrets: Vec<_> = self.catalog().secrets.values().cloned().collect();
        secrets.sort_by(|left, right| left.id.cmp(&right.id));
        Ok(window.of(secrets.iter().map(|info| (info.updated_at, masked(info))).collect()).items)
    }

    pub async fn delete_named_secret(&self, id: &str) -> Result<Deleted> {
        self.delete_secret(&self.secret_name(id)?).await.map(|()| self.deleted(id))
    }

    /// Without a value, deletes it.
    async fn change_secret(
        &self,
        name: &str,
        value: Option<&str>,
        describe: impl Fn(&mut SecretInfo) -> Result<()>,
    ) -> Result<SecretInfo> {
        self.caller.require(Tier::Owner)?;
        limits::check_identifier("secret", name)?;
        let (actor, least, most) = (&self.caller.actor, limits::SHORTEST_SECRET_BYTES, limits::SECRET_BYTES);
        if value.is_some_and(|value| !(least..=most).contains(&value.len()) || value.contains('\0')) {
            return Err(Error::invalid(format!(
                "a secret's value has {least} to {most} bytes, none of them NUL"
            )));
        }
        Ok(transact!(self, |tx| {
            let mut values = match tx.secrets().await {
                Err(error) if error.code == countersign_core::Code::Contended => continue,
                secrets => secrets?.values.clone(),
            };
            let (id, now, updated_by) = (tx.new_id().to_string(), tx.stamp.at, actor.clone());
            let mut info = match tx.catalog.secrets.get(name) {
                Some(old) => SecretInfo { updated_by, updated_at: now, ..SecretInfo::clone(old) },
                None => SecretInfo {
                    id,
                    name: name.into(),
                    description: None,
                    metadata: Fields::new(),
                    created_at: now,
                    updated_by,
                    updated_at: now,
                },
            };
            describe(&mut info)?;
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

fn masked(info: &SecretInfo) -> Value {
    let mut view = serde_json::json!(info);
    view["value"] = "ENCRYPTED".into();
    view
}
