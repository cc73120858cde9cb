//! A tenant's secrets: one sealed blob outside the ledger, replaced whole at each change.

mod mask;

pub(crate) use mask::Mask;

use crate::tx::Tx;
use crate::{Engine, engine::TenantCache};
use countersign_core::catalog::{Catalog, Vault};
use countersign_core::estate::Setting;
use countersign_core::ledger::Key;
use countersign_core::{Code, Error, Json, Result};
use std::{collections::BTreeMap, sync::Arc};

/// Has no `Debug`, so that no value can reach a log.
#[derive(Default)]
pub(crate) struct Secrets {
    pub values: BTreeMap<String, String>,
    pub mask: Mask,
}

impl Secrets {
    pub fn value(&self, name: &str) -> Result<&str, String> {
        self.values.get(name).map(String::as_str).ok_or_else(|| format!("the secret {name} is not set"))
    }

    pub fn fill<'a>(&'a self, setting: &'a Setting) -> Result<&'a str, String> {
        match setting {
            Setting::Text(text) => Ok(text),
            Setting::Secret { secret } => self.value(secret),
        }
    }
}

fn vault_name(tenant: &TenantCache, vault: Vault) -> String {
    format!("{}/vault/{}", tenant.name, vault.0)
}

impl Engine {
    fn vault_key(&self) -> Key {
        self.key.derive("vault")
    }

    /// The secrets that this catalog names.
    pub(crate) async fn secrets(&self, tenant: &TenantCache, catalog: &Catalog) -> Result<Arc<Secrets>> {
        let Some(vault) = catalog.vault() else { return Ok(Arc::default()) };
        let cache = || tenant.secrets.lock().expect("no panic under this lock");
        if let Some((_, secrets)) = cache().as_ref().filter(|(cached, _)| *cached == vault) {
            return Ok(secrets.clone());
        }
        let name = vault_name(tenant, vault);
        let Some(sealed) = self.store.blob(&name).await? else {
            return Err(match Box::pin(self.refresh_catalog(tenant)).await?.vault() == Some(vault) {
                true => Error::corrupt("the store has lost its secrets"),
                false => Error::new(Code::Contended, "a secret changed meanwhile; try again"),
            });
        };
        let plain = self.vault_key().open(vault.0, name.as_bytes(), sealed)?;
        let values: BTreeMap<String, String> =
            serde_json::from_slice(&plain).map_err(|_| Error::corrupt("the secrets cannot be read"))?;
        let secrets = Arc::new(Secrets { mask: Mask::new(values.values()), values });
        *cache() = Some((vault, secrets.clone()));
        Ok(secrets)
    }
}

impl Tx<'_> {
    pub async fn secrets(&self) -> Result<Arc<Secrets>> {
        self.engine.secrets(self.tenant, &self.catalog).await
    }

    /// Writes a new vault and deletes the old one. The caller puts what this returns in the catalog.
    pub fn replace_vault(&mut self, values: &BTreeMap<String, String>) -> Vault {
        let vault = Vault(self.stamp.id.0);
        let name = vault_name(self.tenant, vault);
        let sealed = self.engine.vault_key().seal(vault.0, name.as_bytes(), Json::of(values).text().into());
        self.put_blob(name, Some(sealed));
        if let Some(old) = self.catalog.vault() {
            self.put_blob(vault_name(self.tenant, old), None);
        }
        vault
    }
}
