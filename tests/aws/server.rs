//! Stands in for `countersign serve` and `countersign token create`, so that the black-box suite runs on DynamoDB.
//!
//! It works as the functions do: no resident worker, one step for each message, and a sweep. Its messages are
//! in memory and so are lost at each restart, and its DynamoDB misbehaves.

use countersign_aws::{AwsTargets, DynamoStore, master_key};
use countersign_aws_tests::{
    MASTER_SECRET, config, config_through, listen, proxy::Proxy, rig::Messages, storage,
};
use countersign_core::access::{Tier, TokenRequest};
use countersign_core::ledger::StreamId;
use countersign_core::{Hash, Json, Millis, Timestamp};
use countersign_engine::{Clock, Engine, Invocation, SystemClock, sweep};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{sync::mpsc, task::JoinHandle};

const STEP_TIMEOUT: Millis = Millis::seconds(900);
const SWEEP_EVERY: Millis = Millis::seconds(1);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let option = |name| &arguments[arguments.iter().position(|argument| argument == name).unwrap() + 1];
    let storage = storage(&format!("t{:.16}", Hash::of(option("--data").as_bytes()))).await;
    let proxy = Proxy::unreliable(50).await;
    let store = Arc::new(DynamoStore::new(&config_through(&proxy.url).await, storage));
    let (sender, mut messages) = mpsc::unbounded_channel();
    let (queue, targets) =
        (Arc::new(Messages(sender)), Arc::new(AwsTargets::new(&config().await, STEP_TIMEOUT)));
    let engine = Engine::new(store.clone(), queue, Arc::new(SystemClock), master_key(MASTER_SECRET))
        .with_cloud(targets);

    if arguments[0] == "token" {
        let owner =
            TokenRequest { name: arguments[2].clone(), tier: Tier::Owner, approver: false, service: false };
        let context = engine.sign_in_at_terminal(&option("--tenant").parse().unwrap()).await.unwrap();
        return println!("{}", Json::of(&context.create_token(&owner).await.unwrap()).text());
    }
    println!("{}", serde_json::json!({"url": listen(countersign_web::router(engine.clone())).await}));
    let (sender, mut swept) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let queue = Messages(sender);
        loop {
            let _ = sweep(&*store, &queue, SWEEP_EVERY, Timestamp::NEVER).await;
            proxy.take_seen();
            tokio::time::sleep(SWEEP_EVERY.duration()).await;
        }
    });
    // Sweeps come sixty times as often as on AWS. Were each to add an invocation, a slow machine would drown in them.
    let mut sweeping: HashMap<StreamId, JoinHandle<()>> = HashMap::new();
    loop {
        tokio::select! {
            Some((stream, at)) = messages.recv() => drop(tokio::spawn(deliver(engine.clone(), stream, at))),
            Some((stream, at)) = swept.recv() => {
                sweeping.retain(|_, invocation| !invocation.is_finished());
                sweeping.entry(stream.clone()).or_insert_with(|| tokio::spawn(deliver(engine.clone(), stream, at)));
            }
        }
    }
}

async fn deliver(engine: Engine, stream: StreamId, at: Timestamp) {
    tokio::time::sleep(engine.now().until(at).duration().min(Duration::from_secs(900))).await;
    let invocation =
        Invocation { calls_end_by: SystemClock.now() + STEP_TIMEOUT + Millis::seconds(10), steps: 1 };
    if let Err(error) = engine.step(&stream, invocation).await {
        eprintln!("{stream}: {error}");
    }
}
