//! The real template and handlers, deployed to a stand-in that enforces roles, and driven by the command line.

use crate::output_of;
use crate::support::{Answer, Target, countersign, eventually};
use crate::targets::{state_machine, succeeding};
use countersign_aws_tests::proxy::{Fate, Proxy};
use countersign_aws_tests::{curl, endpoint, new_queue, unique};
use serde_json::{Value, json};
use std::process::Stdio;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

struct Stack {
    name: String,
    url: String,
    owner: String,
    approver: String,
    dir: tempfile::TempDir,
}

/// Calls Lambda's own API.
async fn lambda(method: &str, path: &str, body: &Value) -> Value {
    let request = ["--request", method, "--json", &body.to_string()];
    serde_json::from_str(&curl("lambda", &format!("/2015-03-31/functions{path}"), &request).await).unwrap()
}

impl Stack {
    async fn deploy(parameters: &[String]) -> Self {
        let name = unique("cs");
        let mut deploy = Command::new("sam");
        let log = output_of(
            deploy
                .args(["deploy", "--no-confirm-changeset", "--stack-name", &name, "--parameter-overrides"])
                .args(parameters),
        )
        .await;
        // The stand-in's own host names need a resolver that knows them, so its path for them is used.
        let gateway = log.split("://").filter_map(|rest| rest.split_once(".execute-api.")).last().unwrap().0;
        let url = format!("{}/_aws/execute-api/{gateway}/$default", endpoint("APIGATEWAYV2"));
        let mut enrol = Command::new("sam");
        let issued = output_of(enrol.args([
            "remote",
            "invoke",
            "Enrol",
            "--stack-name",
            &name,
            "--event-file",
            "events/enrol.json",
        ]))
        .await;
        let owner = serde_json::from_str::<Value>(&issued).unwrap()["token"].as_str().unwrap().into();
        let mut stack = Self { name, url, owner, approver: String::new(), dir: tempfile::tempdir().unwrap() };
        let issued = stack
            .cli(&stack.owner, &["token", "create", "approver", "--tier", "read", "--approver"], "")
            .await;
        stack.approver = issued["token"].as_str().unwrap().into();
        stack
    }

    async fn cli(&self, token: &str, arguments: &[&str], input: &str) -> Value {
        let mut command = Command::from(countersign());
        command
            .current_dir(&self.dir)
            .env("COUNTERSIGN_TOKEN", token)
            .args(arguments)
            .args(["--json", "--url", &self.url]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let result: Value = serde_json::from_slice(&child.wait_with_output().await.unwrap().stdout).unwrap();
        assert!(result.get("error").is_none(), "{arguments:?}: {result}");
        result
    }

    async fn function(&self, logical_name: &str) -> Value {
        let is_ours = |function: &&Value| {
            function["FunctionName"].as_str().unwrap().starts_with(&format!("{}-{logical_name}-", self.name))
        };
        lambda("GET", "?MaxItems=1000", &json!({})).await["Functions"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_ours)
            .unwrap()
            .clone()
    }

    /// Every message that the `api` and `step` functions send from now on meets this fate.
    async fn doom_messages(&self, fate: Fate) -> Proxy {
        let proxy = Proxy::start(move |_, _| fate).await;
        for name in ["Api", "Step"] {
            let mut function = self.function(name).await;
            function["Environment"]["Variables"]["AWS_ENDPOINT_URL_SQS"] = proxy.url.clone().into();
            let path = format!("/{}/configuration", function["FunctionName"].as_str().unwrap());
            lambda("PUT", &path, &json!({"Environment": function["Environment"]})).await;
        }
        proxy
    }

    /// Runs a graph as its owner, while a second person approves whatever is asked.
    async fn run(&self, graph: &str, actions: Value, sweeps: bool) -> Value {
        let schedules: Value =
            actions.as_object().unwrap().keys().map(|name| (name, json!({"action": name}))).collect();
        std::fs::write(
            self.dir.path().join("estate.json"),
            json!({"actions": actions, "schedules": schedules}).to_string(),
        )
        .unwrap();
        self.cli(&self.owner, &["apply", "estate.json"], "").await;
        let sweep =
            format!("/{}/invocations", self.function("Sweep").await["FunctionName"].as_str().unwrap());
        let attend = eventually("the run ends", async || {
            for approval in self.cli(&self.approver, &["approvals"], "").await["items"].as_array().unwrap() {
                self.cli(&self.approver, &["approve", approval["id"].as_str().unwrap()], "").await;
            }
            if sweeps {
                lambda("POST", &sweep, &json!({})).await;
            }
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            None
        });
        let arguments = ["run", graph];
        tokio::select! {
            result = self.cli(&self.owner, &arguments, "") => result,
            never = attend => never,
        }
    }
}

/// One test, because a deployment takes a while and its scenarios change the functions' settings in turn.
#[tokio::test]
async fn the_release_train_acts_once_however_its_messages_fare() {
    let (granted, forbidden) = (unique("granted"), unique("forbidden"));
    let machine = state_machine("STANDARD".into(), succeeding()).await;
    let queue_arn = machine.replace(":states:", ":sqs:").split(":stateMachine:").next().unwrap().to_owned()
        + ":"
        + &granted;
    let stack =
        Stack::deploy(&[format!("TargetQueueArns={queue_arn}"), format!("TargetStateMachineArns={machine}")])
            .await;
    let train = format!("{}/examples/release-train/workflow.yaml", crate::ROOT);
    stack.cli(&stack.owner, &["secret", "set", "CI_TOKEN"], "a-token-for-ci\n").await;

    // The step function's role reaches the targets that the stack was given, and no others.
    for (queue, status) in [(granted, "completed"), (forbidden, "failed")] {
        let actions = json!({"pack": {"step_functions": {"state_machine_arn": machine}}, "publish": {"sqs": {"queue_url": new_queue(&queue).await}}});
        let result = stack.run(&train, actions, false).await;
        assert_eq!(
            (&result["status"], &result["output"]["pack"]),
            (&json!(status), &json!({"deployed": true})),
            "{result}"
        );
        assert_eq!(
            result["steps"][4]["detail"].to_string().contains("AccessDenied"),
            status == "failed",
            "{result}"
        );
    }

    for fate in [Fate::Passed, Fate::Doubled, Fate::Swallowed] {
        let (target, proxy) = (Target::start().await, stack.doom_messages(fate).await);
        // Too large for an item, and for a reply through Lambda.
        let archive = "x".repeat(if fate == Fate::Passed { 7 << 20 } else { 7 });
        target.script("publish", [Answer::new(200, json!(archive))]);
        let action = |path| json!({"http": {"url": target.url(path), "bearer": {"secret": "CI_TOKEN"}}});
        let result = stack
            .run(
                &train,
                json!({"pack": action("pack"), "publish": action("publish")}),
                fate == Fate::Swallowed,
            )
            .await;
        assert!(
            result["status"] == "completed" && result["output"]["publish"] == archive,
            "{fate:?}: {:.500}",
            result.to_string()
        );
        for path in ["pack", "publish"] {
            let received = target.received(path);
            assert_eq!(
                received.iter().map(|request| request.header("authorization")).collect::<Vec<_>>(),
                ["Bearer a-token-for-ci"]
            );
        }
        assert!(proxy.take_seen().len() >= 3, "the functions' messages did not come through the proxy");
        let rows = stack.cli(&stack.owner, &["ledger", "--run", result["run"].as_str().unwrap()], "").await;
        assert_eq!(rows["items"].as_array().unwrap().len(), 7);
    }
}
