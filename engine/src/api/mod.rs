//! The use cases. Each is a method of [`Context`], and checks the caller's tier itself.

pub mod access;
pub mod agents;
pub mod approvals;
pub mod catalog;
pub mod checkpoints;
pub mod custody;
pub mod estate;
pub mod executions;
pub mod export;
pub mod ledger;
pub mod listing;
pub mod page;
pub mod runs;
pub mod spend;
pub mod standing;
pub mod start;
pub mod stops;
pub mod tasks;
pub mod transitions;
pub mod workflows;

use crate::Engine;
use crate::engine::{Snapshot, TenantCache};
use crate::streams::Loaded;
use countersign_core::access::Caller;
use countersign_core::ledger::Fold;
use countersign_core::{Result, Tenant};
use serde_json::Value;
use std::sync::Arc;

/// A signed-in caller, within one tenant. It is made for one request, and reads the catalog as of then.
#[derive(Clone)]
pub struct Context {
    engine: Engine,
    tenant: Arc<TenantCache>,
    caller: Caller,
}

impl Context {
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn tenant(&self) -> &Tenant {
        &self.tenant.name
    }

    /// Whether a reply may stay open while a run goes on.
    pub fn can_stream(&self) -> bool {
        self.engine.platform() == countersign_core::estate::Platform::Local
    }

    /// For checking and planning files against this tenant without storing them.
    pub fn catalog_copy(&self) -> countersign_core::catalog::Catalog {
        (*self.catalog()).clone()
    }

    fn worker(&self) -> crate::worker::Worker {
        crate::worker::Worker { engine: self.engine.clone(), tenant: self.tenant.clone() }
    }

    fn catalog(&self) -> Snapshot {
        self.tenant.catalog()
    }

    /// What a caller hands in is masked as a target's reply is, before it is hashed or stored.
    async fn masked(&self, value: Option<&Value>) -> Result<Option<Value>> {
        let Some(mut value) = value.cloned() else { return Ok(None) };
        self.engine.secrets(&self.tenant, &self.catalog()).await?.mask.value(&mut value);
        Ok(Some(value))
    }

    async fn load<S: Fold>(&self, id: impl std::fmt::Display) -> Result<Loaded<S>> {
        self.engine.load(self.tenant.stream(S::KIND, id)).await
    }

    async fn get<S: Fold>(&self, id: impl std::fmt::Display) -> Result<S> {
        self.load(id).await?.into_state()
    }
}
