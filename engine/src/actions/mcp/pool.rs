//! Sessions that are kept between calls. Calls share one only if they would have started the very same server.

use super::{failure::Failure, session::Session};
use crate::{HttpClient, secrets::Secrets};
use countersign_core::estate::{McpServer, McpTools};
use countersign_core::{Hash, Hasher, Json, Tenant, plan::Target};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout_at};

const IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Sessions {
    pool: Arc<Pool>,
    http: Arc<HttpClient>,
}

#[derive(Default)]
struct Pool(Mutex<HashMap<Hash, Entry>>);

struct Entry {
    slot: Arc<Slot>,
    used_at: Instant,
}

/// Calls that arrive together wait for one start.
type Slot = OnceCell<Arc<Session>>;

/// Keeps a session from counting as idle.
pub(super) struct Lease<'a> {
    pub session: Arc<Session>,
    claim: Claim<'a>,
}

struct Claim<'a> {
    pool: &'a Pool,
    key: Hash,
    slot: Arc<Slot>,
}

impl Sessions {
    pub async fn list(
        &self,
        tenant: &Tenant,
        target: &Target,
        secrets: &Secrets,
    ) -> Result<McpTools, String> {
        Ok(self.open(tenant, target, secrets).await?.1)
    }

    /// A session, and the tools that it has just listed.
    pub(super) async fn open(
        &self,
        tenant: &Tenant,
        target: &Target,
        secrets: &Secrets,
    ) -> Result<(Lease<'_>, McpTools), String> {
        let action = target.action.as_ref().ok_or("there is no such action")?;
        let server = &action.mcp().ok_or("the action is not an MCP server")?.server;
        let (key, deadline) =
            (key(tenant, server, target, secrets)?, Instant::now() + action.timeout_ms.duration());
        let mut may_replace = true;
        loop {
            let claim = self.pool.claim(key);
            may_replace &= claim.slot.initialized();
            let list = async {
                let start = async { Session::start(server, target, secrets, &self.http).await.map(Arc::new) };
                let session = claim.slot.get_or_try_init(|| start).await?;
                Ok::<_, Failure>((session.clone(), session.tools(&secrets.mask).await?))
            };
            let why = match timeout_at(deadline, list).await {
                Ok(Ok((session, tools))) => return Ok((Lease { session, claim }, tools)),
                // It may have died or expired while it was idle, and listing does no harm twice.
                Ok(Err(_)) if std::mem::take(&mut may_replace) => {
                    claim.retire();
                    continue;
                }
                Ok(Err(failure)) => failure.explain(&secrets.mask),
                Err(_) => format!("the server listed no tools within {}", action.timeout_ms),
            };
            claim.retire();
            return Err(why);
        }
    }
}

fn key(tenant: &Tenant, server: &McpServer, target: &Target, secrets: &Secrets) -> Result<Hash, String> {
    let names = target.action.iter().flat_map(|action| action.secrets());
    let values = names.map(|name| secrets.value(name)).collect::<Result<Vec<_>, _>>()?;
    Ok(Hasher::new("countersign/mcp-session")
        .field(Json::of(&(tenant, server, &target.files, values)).text())
        .finish())
}

impl Pool {
    fn entries(&self) -> MutexGuard<'_, HashMap<Hash, Entry>> {
        self.0.lock().expect("no panic under this lock")
    }

    fn claim(self: &Arc<Self>, key: Hash) -> Claim<'_> {
        let mut entries = self.entries();
        let entry = entries.entry(key).or_insert_with(|| {
            let slot = Arc::default();
            tokio::spawn(expire(Arc::downgrade(self), key, Arc::downgrade(&slot)));
            Entry { slot, used_at: Instant::now() }
        });
        Claim { pool: self, key, slot: entry.slot.clone() }
    }
}

async fn expire(pool: Weak<Pool>, key: Hash, slot: Weak<Slot>) -> Option<()> {
    let mut due = Instant::now() + IDLE;
    loop {
        sleep_until(due).await;
        let (pool, now) = (pool.upgrade()?, Instant::now());
        let mut entries = pool.entries();
        let entry = entries.get(&key).filter(|entry| Arc::as_ptr(&entry.slot) == slot.as_ptr())?;
        due = if slot.strong_count() > 1 { now + IDLE } else { entry.used_at + IDLE };
        if due <= now {
            return entries.remove(&key).map(drop);
        }
    }
}

impl Lease<'_> {
    /// No later call gets this session, and it ends once those under way have.
    pub fn retire(self) {
        self.claim.retire();
    }
}

impl Claim<'_> {
    fn retire(self) {
        self.pool.entries().retain(|_, entry| !Arc::ptr_eq(&entry.slot, &self.slot));
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(entry) = self.pool.entries().get_mut(&self.key) {
            entry.used_at = Instant::now();
        }
    }
}
