//! The engine's shared state: its ports, its key, and what it caches for each tenant.

use crate::actions::client::HttpClient;
use crate::ports::{Clock, Cloud, Queue, Store};
use crate::secrets::Secrets;
use crate::streams::Loaded;
use crate::watch::Watchers;
use countersign_core::catalog::{Catalog, Vault};
use countersign_core::ledger::{Key, Kind, StreamId};
use countersign_core::{Result, Tenant, Timestamp};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, RwLock, atomic::AtomicI64};

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

pub struct Shared {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) cloud: std::sync::OnceLock<Arc<dyn Cloud>>,
    pub(crate) key: Key,
    pub(crate) http: HttpClient,
    pub(crate) mcp: crate::actions::mcp::Sessions,
    pub(crate) watchers: Watchers,
    pub(crate) recent: crate::recent::Recent,
    pub(crate) legacies: crate::legacies::Legacies,
    clock: Arc<dyn Clock>,
    tenants: RwLock<HashMap<Tenant, Arc<TenantCache>>>,
}

pub(crate) struct TenantCache {
    pub name: Tenant,
    catalog: RwLock<Snapshot>,
    pub secrets: Mutex<Option<(Vault, Arc<Secrets>)>>,
    /// Lines up this process's writers of the tenant's meters, which would otherwise keep undoing each other.
    pub spending: tokio::sync::Mutex<()>,
    /// Until then a checkpoint is sure to follow, without this process asking for one.
    pub log_is_due_until: AtomicI64,
}

/// A catalog as it was at one length of its stream. It may be stale: every commit checks that length.
#[derive(Clone)]
pub(crate) struct Snapshot(pub Arc<Loaded<Catalog>>);

impl Snapshot {
    fn new(mut loaded: Loaded<Catalog>) -> Self {
        loaded.state.get_or_insert_default();
        Self(Arc::new(loaded))
    }
}

impl std::ops::Deref for Snapshot {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        self.0.state.as_ref().expect("a snapshot starts from the empty catalog")
    }
}

impl std::ops::Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Engine {
    /// `key` seals every payload and secret, and must be kept outside the store.
    pub fn new(store: Arc<dyn Store>, queue: Arc<dyn Queue>, clock: Arc<dyn Clock>, key: Key) -> Self {
        let (cloud, http, mcp, watchers, recent, legacies, tenants) = Default::default();
        Self(Arc::new(Shared {
            store,
            queue,
            cloud,
            key,
            http,
            mcp,
            watchers,
            recent,
            legacies,
            clock,
            tenants,
        }))
    }

    pub fn with_cloud(self, cloud: Arc<dyn Cloud>) -> Self {
        self.cloud.get_or_init(|| cloud);
        self
    }

    pub(crate) fn platform(&self) -> countersign_core::estate::Platform {
        self.cloud.get().map(|cloud| cloud.platform()).unwrap_or_default()
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// A tenant's cache, which is kept only if the tenant exists or `create` is set, so that guessed names
    /// take no memory.
    pub(crate) async fn tenant(&self, name: &Tenant, create: bool) -> Result<Option<Arc<TenantCache>>> {
        if let Some(cache) = self.tenants.read().expect("no panic under this lock").get(name) {
            return Ok(Some(cache.clone()));
        }
        let loaded = self.load::<Catalog>(StreamId::new(name, Kind::Catalog, "main")).await?;
        if loaded.state.is_none() && !create {
            return Ok(None);
        }
        let (secrets, spending, log_is_due_until) = Default::default();
        let (name, catalog) = (name.clone(), Snapshot::new(loaded).into());
        let fresh = Arc::new(TenantCache { name, catalog, secrets, spending, log_is_due_until });
        Ok(Some(
            self.tenants
                .write()
                .expect("no panic under this lock")
                .entry(fresh.name.clone())
                .or_insert(fresh)
                .clone(),
        ))
    }

    pub(crate) async fn existing_tenant(&self, name: &Tenant) -> Result<Arc<TenantCache>> {
        Ok(self.tenant(name, true).await?.expect("it is created if need be"))
    }

    /// Brings the cached catalog up to what the store holds now.
    pub(crate) async fn refresh_catalog(&self, tenant: &TenantCache) -> Result<Snapshot> {
        let cached = tenant.catalog();
        Ok(match self.newer(&cached.0).await? {
            Some(newer) => tenant.install(newer),
            None => cached,
        })
    }
}

impl TenantCache {
    pub fn catalog(&self) -> Snapshot {
        self.catalog.read().expect("no panic under this lock").clone()
    }

    pub fn install(&self, loaded: Loaded<Catalog>) -> Snapshot {
        let mut cached = self.catalog.write().expect("no panic under this lock");
        if loaded.chain.len > cached.0.chain.len {
            *cached = Snapshot::new(loaded);
        }
        cached.clone()
    }

    pub fn log(&self) -> StreamId {
        self.stream(Kind::Log, "main")
    }

    pub fn stream(&self, kind: Kind, id: impl std::fmt::Display) -> StreamId {
        StreamId::new(&self.name, kind, id)
    }
}
