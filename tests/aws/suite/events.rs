//! Each handler, given its sample from `events/`: by `sam local invoke`, and by the runtime interface emulator.

use crate::support::eventually;
use crate::{ROOT, output_of};
use countersign_aws_tests::proxy::{Fate, Proxy};
use countersign_aws_tests::rig::Rig;
use countersign_aws_tests::{config, function_environment, new_queue, program, unique};
use countersign_core::catalog::stop::{Scope, StopRequest};
use serde_json::{Value, json};
use tokio::process::Command;

type Environment = Vec<(&'static str, String)>;

/// Checks the replies and what is stored. `invoke` is given a function's name, its variables and an event.
async fn go_through_the_events(invoke: impl AsyncFn(&str, &Environment, &str) -> Value) {
    let (rig, queue) = (Rig::new(&config().await, &json!({})).await, new_queue(&unique("events")).await);
    let environment = function_environment(&rig.storage, &queue).await;
    let event = |name: &str| std::fs::read_to_string(format!("{ROOT}/events/{name}.json")).unwrap();

    let issued = invoke("Enrol", &environment, &event("enrol")).await;
    let reply =
        invoke("Api", &environment, &event("api").replace("TOKEN", issued["token"].as_str().unwrap())).await;
    let identity: Value = serde_json::from_str(reply["body"].as_str().unwrap()).unwrap();
    assert_eq!((&reply["statusCode"], &identity["actor"]), (&json!(200), &json!("user:root")));

    // A stop makes the tenant's catalog due, which is the stream that the sample message names. The log is due too.
    rig.owner
        .engage_stop(&StopRequest { scope_kind: Scope::Estate, scope_ref: None, reason: "drill".into() })
        .await
        .unwrap();
    assert_eq!(invoke("Sweep", &environment, &event("sweep")).await, json!({"queued": 2}));
    let received = aws_sdk_sqs::Client::new(&config().await)
        .receive_message()
        .queue_url(&queue)
        .max_number_of_messages(2)
        .send()
        .await
        .unwrap();
    assert!(received.messages().iter().any(|message| message.body() == Some("default/catalog/main")));

    assert_eq!(
        invoke("Step", &environment, &event("step")).await,
        json!({"batchItemFailures": [{"itemIdentifier": "second"}]})
    );
    assert_eq!(
        invoke("Sweep", &environment, &event("sweep")).await,
        json!({"queued": 1}),
        "only the log is left"
    );
}

#[tokio::test]
async fn the_runtime_interface_emulator_runs_each_event() {
    go_through_the_events(async |function, environment, event| {
        let free = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let [front, back] = free.map(|listener| listener.local_addr().unwrap().to_string());
        let mut emulator = Command::new(program("COUNTERSIGN_TEST_EMULATOR"));
        emulator.args([
            "--runtime-interface-emulator-address",
            &front,
            "--runtime-api-address",
            &back,
            "--log-level",
            "error",
        ]);
        emulator
            .arg(program("COUNTERSIGN_TEST_BOOTSTRAP"))
            .envs(environment.clone())
            .env("COUNTERSIGN_STEPS_PER_INVOCATION", "1");
        let _running = emulator
            .env("COUNTERSIGN_HANDLER", function.to_lowercase())
            .stdout(std::process::Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        eventually("the emulator listens", async || tokio::net::TcpStream::connect(&front).await.ok()).await;
        let caller =
            crate::support::Client::new(std::sync::Arc::new(format!("http://{front}").into()), "", "");
        caller.send("POST", "/2015-03-31/functions/function/invocations", event).await.expect(200)
    })
    .await;
}

/// `.ci/aws` runs this where it can have a Docker engine, and says so where it cannot.
#[tokio::test]
#[ignore = "needs a Docker engine"]
async fn sam_local_invoke_runs_each_event() {
    // A container cannot reach the stand-ins on loopback, so a proxy listens on Docker's bridge.
    let gateway = ["network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Gateway}}"];
    let proxy =
        Proxy::start_on(output_of(Command::new("docker").args(gateway)).await.trim(), |_, _| Fate::Passed)
            .await;
    // SAM passes on only the variables that the template declares.
    let built = format!("{ROOT}/.aws-sam/build");
    let declare = |line: &str| match line.split_once("COUNTERSIGN_BUCKET:") {
        Some((indent, _)) => format!("{indent}AWS_ENDPOINT_URL: {}\n{line}\n", proxy.url),
        None => format!("{line}\n"),
    };
    let template: String =
        std::fs::read_to_string(format!("{built}/template.yaml")).unwrap().lines().map(declare).collect();
    std::fs::write(format!("{built}/local.yaml"), template).unwrap();

    go_through_the_events(async |function, environment, event| {
        let dir = tempfile::tempdir().unwrap();
        let (variables_file, event_file) = (dir.path().join("variables.json"), dir.path().join("event.json"));
        let mut variables: Value = environment.iter().cloned().collect();
        variables["AWS_ENDPOINT_URL"] = proxy.url.as_str().into();
        std::fs::write(&variables_file, json!({function: variables}).to_string()).unwrap();
        std::fs::write(&event_file, event).unwrap();
        let mut sam = Command::new("sam");
        sam.args(["local", "invoke", function, "--template", &format!("{built}/local.yaml")]);
        sam.arg("--env-vars").arg(variables_file).arg("--event").arg(event_file);
        if let Ok(image) = std::env::var("COUNTERSIGN_TEST_IMAGE") {
            sam.args(["--invoke-image", &image, "--skip-pull-image"]);
        }
        serde_json::from_str(output_of(&mut sam).await.trim().lines().last().unwrap()).unwrap()
    })
    .await;
}
