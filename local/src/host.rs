//! An engine on a local store. Any number of processes may open one store; one at a time is its worker.

use crate::data_dir::DataDir;
use crate::{Scheduler, SqliteStore, nudge};
use anyhow::{Context, Result};
use countersign_engine::{Engine, SystemClock};
use std::{fs::File, path::Path, sync::Arc};

pub struct Host {
    pub engine: Engine,
    pub(crate) dir: DataDir,
    store: Arc<SqliteStore>,
    scheduler: Arc<Scheduler>,
}

impl Host {
    /// Creates the store if there is none.
    pub fn open(dir: &Path) -> Result<Self> {
        let dir = DataDir(dir.into());
        let host = (!dir.backup().exists()).then(|| Self::open_even_if_backup(dir.clone())).transpose()?;
        host.filter(|host| !host.store.is_backup).with_context(|| format!("{0} holds a backup, which is not a store until it is restored: countersign restore {0} --data NEW_DIR", dir.0.display()))
    }

    pub(crate) fn open_even_if_backup(dir: DataDir) -> Result<Self> {
        dir.create()?;
        // Two processes that start together must not both create the key or the schema.
        let opening = dir.lock_file("open")?;
        opening.lock()?;
        let key = dir.key()?;
        let store = SqliteStore::open(&dir.database(), key.fingerprint());
        let store = Arc::new(store.with_context(|| format!("cannot open {}", dir.database().display()))?);
        let fifo = dir.nudges();
        let scheduler = Scheduler::new(move || nudge::send(&fifo));
        let engine = Engine::new(store.clone(), scheduler.clone(), Arc::new(SystemClock), key);
        Ok(Self { engine, dir, store, scheduler })
    }

    /// Makes this process the worker: now, or as soon as the present one is gone. Says whether it is now.
    pub fn work(&self) -> Result<bool> {
        let lock = self.dir.lock_file("worker")?;
        let is_free = lock.try_lock().is_ok();
        let (engine, store, scheduler, fifo) =
            (self.engine.clone(), self.store.clone(), self.scheduler.clone(), self.dir.nudges());
        let take_over = move |lock: File| {
            let nudges =
                nudge::listen(&fifo).with_context(|| format!("cannot listen on {}", fifo.display()))?;
            scheduler.start(engine, store);
            tokio::spawn(async move {
                // The lock is held for as long as the runtime, and so any call of ours, lives.
                let _lock = lock;
                while nudges.next().await {
                    scheduler.look_again();
                }
                std::future::pending::<()>().await;
            });
            anyhow::Ok(())
        };
        if is_free {
            return take_over(lock).map(|()| true);
        }
        let runtime = tokio::runtime::Handle::current();
        std::thread::spawn(move || {
            let _entered = runtime.enter();
            if let Err(error) = lock.lock().map_err(Into::into).and_then(|()| take_over(lock)) {
                tracing::error!("cannot become the worker: {error:#}");
            }
        });
        Ok(false)
    }

    /// Starts no more calls, and waits for those under way.
    pub async fn drain(&self) {
        self.scheduler.drain().await;
    }
}
