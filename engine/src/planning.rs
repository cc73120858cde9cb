//! Planning a definition against the targets as they are now: their pinned files, and their MCP servers' tools.

use crate::Engine;
use crate::actions::{files, mcp};
use crate::engine::TenantCache;
use countersign_core::Tenant;
use countersign_core::catalog::Catalog;
use countersign_core::estate::Listings;
use countersign_core::plan::{Body, Embedded, Plan, Subject};
use std::collections::BTreeMap;

impl Engine {
    pub(crate) async fn plan(
        &self,
        tenant: &TenantCache,
        definition: (Subject, Body),
        tasks: Embedded,
        catalog: &Catalog,
    ) -> Plan {
        plan(&tenant.name, definition, tasks, catalog, Some((self, tenant))).await
    }
}

/// Without a `store` there are no secrets, so a server that needs one cannot be asked.
pub(crate) async fn plan(
    tenant: &Tenant,
    (subject, body): (Subject, Body),
    tasks: Embedded,
    catalog: &Catalog,
    store: Option<(&Engine, &TenantCache)>,
) -> Plan {
    let reached = body.targets(&tasks, catalog);
    let files = files::of_targets(reached.iter(), catalog).await;
    let targets = reached.iter().filter_map(|reference| reference.resolve(catalog, &files));
    let servers =
        targets.filter(|target| target.action.as_ref().is_some_and(|action| action.mcp().is_some()));
    let mut listings = Listings::new();
    for (name, target) in
        servers.map(|target| (target.action_name.clone(), target)).collect::<BTreeMap<_, _>>()
    {
        let list = async {
            let Some((engine, cache)) = store else {
                return mcp::Sessions::default().list(tenant, &target, &Default::default()).await;
            };
            let secrets = engine.secrets(cache, catalog).await.map_err(|error| error.message)?;
            engine.mcp.list(tenant, &target, &secrets).await
        };
        listings.insert(name, Box::pin(list).await);
    }
    Plan::embedding(tenant, subject, body, tasks, catalog, &files, &listings)
}
