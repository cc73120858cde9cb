//! Command actions: what a program is given, and what becomes of what it does.

use super::desk::{Desk, RUN, assert_mentions, exit, text};
use crate::support::eventually;
use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};
use std::io::Read;

const SECRET: &str = "swordfish-7f3a9c";
const GIVEN_SECRET: &str = "env: {TOKEN: {secret: CI_TOKEN}}";

async fn run(desk: &Desk, status: i32) -> Value {
    desk.json_with(status, &format!("{RUN} --yes")).await
}

#[tokio::test]
async fn input_arrives_as_json_on_standard_input_only_where_the_owner_allows_it() {
    let input = r#"{"big":123456789012345678901234567890,"shell":"$(id);`id`","version":1.10}"#;
    for (settings, expected) in [("input_schema: {type: object}", input), ("", "{}")] {
        let result = Desk::script("cat", settings).json(&format!("{RUN} --yes --input {input}")).await;
        assert_eq!(result["output"]["act"].to_string(), expected);
    }
}

#[tokio::test]
async fn a_command_inherits_no_credentials() {
    let desk = Desk::script("env > seen", "env: {MODE: live}");
    let desk = desk.with_variable("AWS_SECRET_ACCESS_KEY", SECRET).with_variable("COUNTERSIGN_TOKEN", SECRET);
    desk.json(&format!("{RUN} --yes --data store")).await;
    assert_mentions(&desk.read("seen"), &["MODE=live", "COUNTERSIGN_IDEMPOTENCY_KEY="]);
    assert!(!desk.read("seen").contains(SECRET));
}

#[tokio::test]
async fn a_secret_reaches_the_command_and_is_masked_in_all_that_it_says() {
    for (says, status) in [
        (r#"printf '{"id": "%s"}' "$TOKEN""#, exit::SUCCESS),
        (r#"echo "using $TOKEN""#, exit::SUCCESS),
        (r#"echo "denied: $TOKEN" >&2; exit 1"#, exit::FAILED),
    ] {
        let desk = Desk::script(&format!("printf %s \"$TOKEN\" > seen; {says}"), GIVEN_SECRET);
        desk.set_secret("CI_TOKEN", SECRET).await;
        let mut said = desk.run(&format!("{RUN} --yes")).await.expect(status).mentions(&["[secret]"]).said();
        assert_eq!(desk.read("seen"), SECRET);
        let run = desk.only("runs").await;
        for line in [&format!("show {run}"), &format!("show {run} --entries"), "ledger", "secret list"] {
            said += &desk.json(line).await.to_string();
        }
        assert!(!said.contains(SECRET), "{said}");
    }
}

#[tokio::test]
async fn a_command_whose_secret_is_not_set_does_not_start() {
    let desk = Desk::script("touch ran", GIVEN_SECRET);
    desk.run(&format!("{RUN} --yes")).await.expect(exit::REFUSED).mentions(&["secret set CI_TOKEN"]);
    assert!(!desk.has("ran"));
}

#[tokio::test]
async fn a_non_zero_exit_fails_once_with_what_the_command_said() {
    let desk = Desk::script("echo >> calls; echo 'disk is full' >&2; exit 42", "");
    let step = &run(&desk, exit::FAILED).await["steps"][0];
    assert_mentions(text(&step["detail"]), &["42", "disk is full"]);
    assert_eq!(desk.read("calls"), "\n");
}

#[tokio::test]
async fn an_idempotent_command_is_tried_again_under_the_same_key() {
    let script = "echo $COUNTERSIGN_IDEMPOTENCY_KEY >> keys; test -e tried || { touch tried; exit 1; }";
    let desk = Desk::script(script, "idempotent: true");
    run(&desk, exit::SUCCESS).await;
    let keys = desk.read("keys");
    assert!(matches!(keys.split_whitespace().collect::<Vec<_>>()[..], [a, b] if a == b), "{keys}");
}

#[tokio::test]
async fn a_command_that_fills_its_pipes_without_reading_is_not_left_blocked() {
    let desk = Desk::script("dd if=/dev/zero bs=1024 count=2048 >&2; echo 7", "input_schema: {}");
    desk.write("input.json", json!({"filler": "x".repeat(200_000)}).to_string());
    assert_eq!(desk.json(&format!("{RUN} --yes --input @input.json")).await["output"]["act"], 7);
}

#[tokio::test]
async fn a_timeout_kills_the_whole_process_group_and_the_outcome_is_unknown() {
    // On a busy machine the timeout may come before the script has a child; then it gets longer.
    for seconds in [1, 5, 25] {
        let script = "exec 3> alive; sleep 120 & echo started >&3; wait";
        let desk = Desk::script(script, &format!("timeout: {seconds}s"));
        assert!(std::process::Command::new("mkfifo").arg(desk.path("alive")).status().unwrap().success());
        let pipe = rustix::fs::open(desk.path("alive"), OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty());
        let (mut pipe, mut heard) = (std::fs::File::from(pipe.unwrap()), Vec::new());

        assert_eq!(run(&desk, exit::UNKNOWN).await["paused_reason"], "outcome_unknown");
        // A pipe ends only when every process that holds it is gone.
        eventually("the script's child is dead", async || pipe.read_to_end(&mut heard).ok()).await;
        if !heard.is_empty() {
            return;
        }
    }
    panic!("the script never started");
}

#[tokio::test]
async fn a_command_that_could_never_start_is_refused_before_anyone_approves() {
    for (script, mode, cause) in
        [("#!/bin/sh\r\n", 0o755, "LF line endings"), ("#!/bin/sh\n", 0o644, "chmod +x")]
    {
        let desk = Desk::chain(&[("only", "command: [./tool]")]);
        desk.write("tool", script);
        std::fs::set_permissions(desk.path("tool"), std::os::unix::fs::PermissionsExt::from_mode(mode))
            .unwrap();
        desk.run("check estate.yaml").await.expect(exit::WRONG_CALL).mentions(&[cause]);
    }
    let desk = Desk::chain(&[("only", "command: [echo hello]")]);
    desk.run("check estate.yaml").await.expect(exit::WRONG_CALL).mentions(&["no shell"]);
}
