//! An engine on DynamoDB in the test's own process, whose messages the test delivers.

use async_trait::async_trait;
use aws_config::SdkConfig;
use countersign_aws::{AwsTargets, DynamoStore, Storage, master_key};
use countersign_core::approval::{Ballot, Choice};
use countersign_core::estate::{Estate, Others};
use countersign_core::ledger::StreamId;
use countersign_core::machine::RunView;
use countersign_core::source::Document;
use countersign_core::{ApprovalId, Error, Millis, Result, RunId, Timestamp};
use countersign_engine::api::executions::ExecutionRequest;
use countersign_engine::api::runs::Wait;
use countersign_engine::api::start::{StartRequest, Startable};
use countersign_engine::{Context, Engine, Invocation, Queue, SystemClock};
use serde_json::Value;
use std::sync::Arc;
use tokio::sync::mpsc;

pub const LONGEST_TIMEOUT: Millis = Millis::seconds(100);

pub struct Messages(pub mpsc::UnboundedSender<(StreamId, Timestamp)>);

#[async_trait]
impl Queue for Messages {
    async fn wake(&self, stream: &StreamId, at: Timestamp) -> Result<()> {
        self.0.send((stream.clone(), at)).map_err(Error::unavailable)
    }

    fn works_here(&self) -> bool {
        false
    }
}

pub struct Rig {
    pub engine: Engine,
    pub owner: Context,
    pub storage: Storage,
    pub messages: mpsc::UnboundedReceiver<(StreamId, Timestamp)>,
}

fn document(value: &Value) -> Document {
    Document::json(&value.to_string()).unwrap()
}

impl Rig {
    /// The store's and the targets' requests go where `config` says.
    pub async fn new(config: &SdkConfig, estate: &Value) -> Self {
        let (storage, (sender, messages)) =
            (crate::storage(&crate::unique("rig")).await, mpsc::unbounded_channel());
        let (store, key) =
            (Arc::new(DynamoStore::new(config, storage.clone())), master_key(crate::MASTER_SECRET));
        let engine = Engine::new(store, Arc::new(Messages(sender)), Arc::new(SystemClock), key);
        let engine = engine.with_cloud(Arc::new(AwsTargets::new(config, LONGEST_TIMEOUT)));
        let owner = engine.sign_in_at_terminal(&Default::default()).await.unwrap();
        let rig = Self { engine, owner, storage, messages };
        rig.apply(estate).await.unwrap();
        rig
    }

    pub async fn apply(&self, estate: &Value) -> Result<()> {
        self.owner.apply_estate(&Estate::read(&document(estate), None)?, Others::Remove).await.map(drop)
    }

    pub async fn approve(&self, id: Option<ApprovalId>) {
        self.owner
            .vote(
                id.unwrap(),
                &Ballot { decision: Choice::Approve, note: None, plan_hash: None, signature: None },
            )
            .await
            .unwrap();
    }

    pub async fn start_task(&self, task: &Value, input: Value) -> RunId {
        let task = self.owner.put_task(None, None, &document(task)).await.unwrap();
        let queued = self
            .owner
            .execute(
                &task.id,
                &ExecutionRequest { input: Some(input), ..Default::default() },
                &Wait::default(),
            )
            .await
            .unwrap();
        self.approve(queued.metadata["approval_ref"].as_str().map(|id| id.parse().unwrap())).await;
        queued.id
    }

    pub async fn start_graph(&self, graph: &Value) -> RunId {
        self.start(Startable::Workflow(&self.owner.create_workflow(&document(graph)).await.unwrap().id)).await
    }

    pub async fn start(&self, what: Startable<'_>) -> RunId {
        let at_once = Wait { wait: Some(0) };
        let approval = self.owner.start(what, &StartRequest::default(), &at_once).await.unwrap().approval_ref;
        self.approve(approval).await;
        let request = StartRequest { approval_ref: approval.map(|id| id.to_string()), ..Default::default() };
        self.owner.start(what, &request, &at_once).await.unwrap().run.unwrap().id
    }

    pub async fn view(&self, run: RunId) -> RunView {
        self.owner.run(run, None, &Wait::default()).await.unwrap()
    }

    pub fn invocation(&self, steps: u32) -> Invocation {
        Invocation { calls_end_by: self.engine.now() + LONGEST_TIMEOUT + Millis::seconds(10), steps }
    }

    /// Delivers messages, each at its time, until none is due within a minute. Returns how many.
    pub async fn deliver(&mut self, steps: u32) -> usize {
        let mut count = 0;
        while let Ok((stream, at)) = self.messages.try_recv() {
            let delay = self.engine.now().until(at);
            if delay < Millis::seconds(60) {
                tokio::time::sleep(delay.duration()).await;
                self.engine.step(&stream, self.invocation(steps)).await.unwrap();
                count += 1;
            }
        }
        count
    }
}
