//! Engines that share one store and one clock, as separate processes would.
//!
//! Every wake-up is lost and the clock stands still, so nothing happens until a test makes it happen.

mod requests;

pub use requests::{APPROVER, fire, wait};

use super::faults::FaultyStore;
use crate::support::Target;
use async_trait::async_trait;
use countersign::Scheduler;
use countersign_core::access::{Tier, TokenRequest};
use countersign_core::ledger::{Key, Kind, StreamId};
use countersign_core::{Millis, Tenant, Timestamp};
use countersign_engine::{Clock, Engine, Queue, Shift, Store};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::{sync::watch, task::JoinHandle};

/// Every action's timeout: long enough that no load makes a call run out of real time.
pub const TIMEOUT: Millis = Millis::seconds(600);
/// The middle of a month, so that no budget's period ends during a test.
const START: Timestamp = Timestamp(1_800_000_000_000);

pub struct StillClock(Mutex<Timestamp>);

impl StillClock {
    pub fn set(&self, now: Timestamp) {
        *self.0.lock().unwrap() = now;
    }

    pub fn advance(&self, span: Millis) {
        let mut now = self.0.lock().unwrap();
        *now = *now + span;
    }
}

impl Clock for StillClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

struct LossyQueue;

#[async_trait]
impl Queue for LossyQueue {
    async fn wake(&self, _: &StreamId, _: Timestamp) -> countersign_core::Result<()> {
        Ok(())
    }

    fn works_here(&self) -> bool {
        false
    }
}

/// One engine, with its own caches and its own faults.
#[derive(Clone)]
pub struct Node {
    pub store: Arc<FaultyStore>,
    pub is_sole_worker: bool,
    engine: Engine,
}

impl Node {
    fn new(store: &Arc<dyn Store>, queue: Arc<dyn Queue>, clock: &Arc<StillClock>) -> Self {
        let store = FaultyStore::over(store.clone());
        let engine = Engine::new(store.clone(), queue, clock.clone(), Key::new([1; 32]));
        Self { store, is_sole_worker: true, engine }
    }

    /// Works on a run until it has to wait, and says when it is due next.
    pub async fn work(&self, run: &str) -> Option<Timestamp> {
        self.work_on(&StreamId::new(&Tenant::default(), Kind::Run, run)).await
    }

    pub fn spawn_work(&self, run: &str) -> JoinHandle<Option<Timestamp>> {
        let (node, run) = (self.clone(), run.to_owned());
        tokio::spawn(async move { node.work(&run).await })
    }

    async fn work_on(&self, stream: &StreamId) -> Option<Timestamp> {
        let (_never_drains, draining) = watch::channel(false);
        let shift = Shift { signal: Arc::default(), draining, is_sole_worker: self.is_sole_worker };
        let work = Box::pin(self.engine.work(stream, shift));
        tokio::time::timeout(Duration::from_secs(60), work).await.expect("the work comes to rest")
    }

    /// Works on whatever the markers say is due, until nothing is.
    pub async fn sweep(&self) {
        for _ in 0..50 {
            match self.store.markers(None, 1).await.unwrap().pop() {
                Some(marker) if marker.due <= self.engine.now() => drop(self.work_on(&marker.stream).await),
                _ => return,
            }
        }
        panic!("something stays due however often it is worked on");
    }
}

pub struct Rig {
    /// Answers the requests.
    pub api: Node,
    pub worker: Node,
    pub clock: Arc<StillClock>,
    pub target: Target,
    store: Arc<dyn Store>,
    router: axum::Router,
    tokens: HashMap<&'static str, String>,
    _dir: tempfile::TempDir,
}

impl Rig {
    pub async fn new() -> Self {
        let ((store, _dir), clock) = (super::sqlite::open().await, Arc::new(StillClock(START.into())));
        let [api, worker] = [(); 2].map(|()| Node::new(&store, Arc::new(LossyQueue), &clock));
        let terminal = api.engine.sign_in_at_terminal(&Tenant::default()).await.unwrap();
        let mut tokens = HashMap::new();
        for name in requests::PRINCIPALS {
            let request =
                TokenRequest { name: name.into(), tier: Tier::Owner, approver: false, service: false };
            tokens.insert(name, terminal.create_token(&request).await.unwrap().token);
        }
        let (router, target) = (countersign_web::router(api.engine.clone()), Target::start().await);
        let rig = Self { api, worker, clock, target, store, router, tokens, _dir };
        rig.apply_estate("").await;
        rig
    }

    /// A worker that knows it may have rivals.
    pub fn rival(&self) -> Node {
        Node { is_sole_worker: false, ..Node::new(&self.store, Arc::new(LossyQueue), &self.clock) }
    }

    /// Starts the local scheduler on an engine of its own, once `prepare` has had that engine's store.
    pub fn schedule<T>(&self, prepare: impl FnOnce(&FaultyStore) -> T) -> (Arc<Scheduler>, T) {
        let scheduler = Scheduler::new(|| ());
        let node = Node::new(&self.store, scheduler.clone(), &self.clock);
        let prepared = prepare(&node.store);
        scheduler.start(node.engine, node.store);
        (scheduler, prepared)
    }

    pub fn calls(&self, action: &str) -> usize {
        self.target.received(action).len()
    }
}
