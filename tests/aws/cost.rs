//! Counts and prices what a run of ten calls uses, by running the real `step` function under a runtime API of
//! our own. `docs/aws.md` gives the method.

use axum::extract::State;
use axum::routing::{get, post};
use countersign_aws_tests::proxy::{Fate, Proxy, Seen};
use countersign_aws_tests::rig::Rig;
use countersign_aws_tests::{config_through, function_environment, listen, program};
use countersign_engine::{Clock, SystemClock};
use serde_json::{Value, json};
use std::{sync::Arc, time::Instant};
use tokio::sync::{Mutex, mpsc};

const CALLS: usize = 10;
/// Counted at the end of a long run, for each length that is given as an argument.
const LATE_CALLS: u32 = 32;
/// Dollars for a million of each, in us-east-1.
const WRITE_UNIT: f64 = 0.625;
const READ_UNIT: f64 = 0.125;
const SQS_REQUEST: f64 = 0.40;
const INVOCATION: f64 = 0.20;
const GB_SECOND: f64 = 16.6667;
const MEMORY_GB: f64 = 0.5;

/// A function's process, and the runtime API that feeds it.
struct Function {
    process: tokio::process::Child,
    events: mpsc::Sender<String>,
    replies: mpsc::Receiver<String>,
}

type Runtime = Arc<(Mutex<mpsc::Receiver<String>>, mpsc::Sender<String>)>;

impl Function {
    async fn start(handler: &str, environment: &[(&str, String)]) -> Self {
        let ((events, next_event), (reply, replies)) = (mpsc::channel(1), mpsc::channel(1));
        let next = async |State(runtime): State<Runtime>| {
            let event = runtime.0.lock().await.recv().await.unwrap_or_default();
            let deadline = (SystemClock.now().0 + 120_000).to_string();
            (
                [
                    ("lambda-runtime-aws-request-id", "id".to_owned()),
                    ("lambda-runtime-deadline-ms", deadline),
                ],
                event,
            )
        };
        let answered =
            async |State(runtime): State<Runtime>, body: String| runtime.1.send(body).await.unwrap();
        let api = axum::Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(next))
            .fallback(post(answered));
        let address =
            listen(api.with_state(Arc::new((Mutex::new(next_event), reply)))).await.replace("http://", "");
        let mut command = tokio::process::Command::new(program("COUNTERSIGN_TEST_BOOTSTRAP"));
        command
            .envs(environment.to_vec())
            .env("COUNTERSIGN_HANDLER", handler)
            .env("AWS_LAMBDA_RUNTIME_API", address);
        command.envs([
            ("AWS_LAMBDA_FUNCTION_NAME", handler),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "512"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ]);
        Self { process: command.kill_on_drop(true).spawn().unwrap(), events, replies }
    }

    /// Returns the seconds that it took.
    async fn invoke(&mut self, event: Value) -> f64 {
        let start = Instant::now();
        self.events.send(event.to_string()).await.unwrap();
        let reply = self.replies.recv().await.unwrap();
        assert!(!reply.contains("error") && !reply.contains("itemIdentifier"), "{reply}");
        start.elapsed().as_secs_f64()
    }

    fn peak_memory_mb(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id().unwrap())).unwrap();
        let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
        peak.parse::<f64>().unwrap() * 1.024 / 1e3
    }
}

fn message(stream: &str) -> Value {
    json!({"Records": [{"messageId": "id", "body": stream}]})
}

#[derive(Default)]
struct Usage {
    write_units: f64,
    read_units: f64,
    messages: usize,
    invocations: usize,
    seconds: f64,
}

impl Usage {
    fn add(&mut self, seen: &[Seen]) {
        for Seen { operation, reply, .. } in seen {
            let consumed = &reply["ConsumedCapacity"];
            let tables = consumed.as_array().map_or(std::slice::from_ref(consumed), Vec::as_slice);
            let units: f64 = tables.iter().filter_map(|table| table["CapacityUnits"].as_f64()).sum();
            match operation.as_str() {
                // A read that finds nothing still costs a unit, or half of one on an index.
                "GetItem" | "Query" => self.read_units += units.max(0.5),
                "PutItem" | "DeleteItem" | "TransactWriteItems" => self.write_units += units.max(1.0),
                _ => {}
            }
        }
    }

    /// A message is sent, received and deleted.
    fn report(&self, what: &str, per: usize) {
        let Self { write_units, read_units, messages, invocations, seconds } = *self;
        let requests = 3.0 * messages as f64 * SQS_REQUEST + invocations as f64 * INVOCATION;
        let dollars =
            (write_units * WRITE_UNIT + read_units * READ_UNIT + requests + seconds * MEMORY_GB * GB_SECOND)
                / per as f64;
        println!(
            "| {what} | {write_units} | {read_units} | {messages} | {invocations} | {:.0} | ${dollars:.2} |",
            seconds * 1e3
        );
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let proxy = Proxy::start(|operation, request| match operation {
        "SendMessage" => Fate::Swallowed,
        "GetSecretValue" => Fate::Passed,
        _ => {
            request["ReturnConsumedCapacity"] = "TOTAL".into();
            Fate::Passed
        }
    })
    .await;
    let sink = listen(
        axum::Router::new().fallback(async || json!({"call": "run/0", "data": "x".repeat(160)}).to_string()),
    )
    .await;
    let estate =
        json!({"actions": {"sink": {"http": {"url": sink}}}, "schedules": {"sink": {"action": "sink"}}});
    let rig = Rig::new(&config_through(&proxy.url).await, &estate).await;
    let mut environment = function_environment(&rig.storage, &format!("{}/queue", proxy.url)).await;
    environment
        .extend(["AWS_ENDPOINT_URL_DYNAMODB", "AWS_ENDPOINT_URL_SQS"].map(|name| (name, proxy.url.clone())));
    let with_steps =
        |steps: u32| [&environment[..], &[("COUNTERSIGN_STEPS_PER_INVOCATION", steps.to_string())]].concat();
    let task = json!({"name": "chain", "main": [{"foreach": {"in": "$ _", "do": {"tool": "sink"}}}]});
    let calls = |count| (0..count).map(|step| json!({"run": "run", "step": step})).collect::<Value>();
    let stream_of = |run| format!("default/run/{run}");

    println!(
        "| What | Write units | Read units | Messages | Invocations | ms | For a million |\n| --- |{}",
        " ---: |".repeat(6)
    );
    for (kind, steps) in [("task", 1), ("task", 16), ("graph", 1), ("graph", 16)] {
        proxy.take_seen();
        let fire = |n: usize| {
            let before: Vec<String> =
                n.checked_sub(1).iter().map(|before| format!("step-{before}")).collect();
            json!({"ref": format!("step-{n}"), "kind": "schedule-fire", "config": {"schedule_id": "sink"}, "depends_on": before})
        };
        let run = match kind {
            "task" => rig.start_task(&task, calls(CALLS)).await,
            _ => rig.start_graph(&json!({"name": format!("chain-{steps}"), "steps": (0..CALLS).map(fire).collect::<Value>()})).await,
        };
        let (mut before, mut during) = (Usage::default(), Usage::default());
        before.add(&proxy.take_seen());
        let mut has_message = true;
        while has_message {
            // Each message goes to a process that has never seen the run, as it may on Lambda.
            let mut function = Function::start("step", &with_steps(steps)).await;
            function.invoke(message("default/catalog/main")).await;
            proxy.take_seen();
            during.seconds += function.invoke(message(&stream_of(run))).await;
            (during.messages, during.invocations) = (during.messages + 1, during.invocations + 1);
            let seen = proxy.take_seen();
            during.add(&seen);
            has_message = seen.iter().any(|seen| seen.operation == "SendMessage");
        }
        assert_eq!(json!(rig.view(run).await.status), "completed");
        during.report(&format!("Calls of a {kind}, {steps} per invocation"), CALLS);
        if steps == 1 {
            before.report(&format!("Runs of a {kind}: storing, asking and approving"), 1);
        }
    }

    let counting =
        json!({"name": "long", "main": [{"foreach": {"in": "$ range(_)", "do": {"tool": "sink"}}}]});
    for length in std::env::args().filter_map(|argument| argument.parse::<u32>().ok()) {
        let (run, mut late) = (rig.start_task(&counting, json!(length)).await, Usage::default());
        let stream = countersign_core::ledger::StreamId::from_stored(&stream_of(run));
        // A warm process takes it most of the way. The calls that are counted span one snapshot's interval.
        let ahead = length - LATE_CALLS - 1;
        for steps in std::iter::repeat_n(500, ahead as usize / 500).chain([ahead % 500]) {
            rig.engine.step(&stream, rig.invocation(steps)).await.unwrap();
            proxy.take_seen();
        }
        for _ in 0..LATE_CALLS {
            let mut function = Function::start("step", &with_steps(1)).await;
            function.invoke(message("default/catalog/main")).await;
            proxy.take_seen();
            late.seconds += function.invoke(message(stream.as_str())).await;
            (late.messages, late.invocations) = (late.messages + 1, late.invocations + 1);
            late.add(&proxy.take_seen());
        }
        assert_eq!(rig.view(run).await.steps[0].progress, Some((length as usize - 1, length as usize)));
        late.report(&format!("{LATE_CALLS} calls at the end of a task of {length}"), LATE_CALLS as usize);
    }

    let mut sweep = Function::start("sweep", &environment).await;
    sweep.invoke(json!({})).await;
    proxy.take_seen();
    let mut idle = Usage { invocations: 1, seconds: sweep.invoke(json!({})).await, ..Usage::default() };
    idle.add(&proxy.take_seen());
    idle.report("Idle sweeps", 1);

    let (mut times, mut memory) = (Vec::new(), 0.0_f64);
    for _ in 0..21 {
        let (run, start) = (rig.start_task(&task, calls(2)).await, Instant::now());
        let mut function = Function::start("step", &with_steps(1)).await;
        function.invoke(message(&stream_of(run))).await;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        memory = memory.max(function.peak_memory_mb());
    }
    times.sort_by(f64::total_cmp);
    println!(
        "\n`step`, from its start to its answer to a run's first message: median {:.1} ms, in {memory:.0} MB",
        times[10]
    );
}
