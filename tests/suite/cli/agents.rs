//! The two agent examples at a terminal, against a scripted model.

use super::desk::{Desk, RUN_TASK, exit, text};
use crate::api::fixture::{CHAT, Target, answer, calls, json, says};

async fn example(name: &str) -> (Desk, Target) {
    let (desk, model) = (Desk::example(name), Target::start().await);
    desk.edit("estate.yaml", "http://127.0.0.1:8080/v1", &model.url("v1"));
    (desk, model)
}

#[tokio::test]
async fn tickets_run_under_a_standing_approval_and_a_large_refund_is_asked_about() {
    let (desk, model) = example("refund-agent").await;
    desk.write("refunds.jsonl", "");
    desk.run("apply estate.yaml").await.expect(exit::SUCCESS);
    desk.run("approve --standing task.yaml --budget 2usd --expires 30d")
        .await
        .expect(exit::SUCCESS)
        .mentions(&["$2 in cost each"]);
    let refund =
        |amount: u64| [calls(&[("refund", json!({"order": "A1", "amount": amount}))]), says("Refunded.")];

    model.script(CHAT, refund(49));
    assert_eq!(desk.json("run task.yaml --input ticket=twice").await["output"], "Refunded.");

    model.script(CHAT, refund(80));
    let asked = desk.run("run task.yaml --input ticket=again --yes").await.expect(exit::WAITING);
    asked.mentions(&[r#"Arguments  {"order":"A1","amount":80}"#, "The model says, unchecked: It is due."]);
    assert_eq!(desk.read("refunds.jsonl").lines().count(), 1);
    desk.answering("run task.yaml --input ticket=again", "y\n")
        .await
        .expect(exit::SUCCESS)
        .mentions(&["Going on", "amount $80"]);
    assert_eq!(desk.read("refunds.jsonl").lines().last(), Some(r#"{"order":"A1","amount":80}"#));
}

#[tokio::test]
async fn a_batch_pauses_at_its_budget_carries_on_past_a_failure_and_is_redriven() {
    let (desk, model) = example("summariser").await;
    model.respond(
        CHAT,
        |request| if request.text.contains("Version 4") { answer(400) } else { says("Short.") },
    );
    let run = format!("{RUN_TASK} --input docs=@docs.jsonl --budget 0.001");
    desk.run(&run.replacen("run", "plan", 1).replace(" --yes", ""))
        .await
        .expect(exit::SUCCESS)
        .mentions(&["at most $0.0", "$2.5 and $10"]);

    let paused = desk.json_with(exit::WAITING, &run).await;
    assert_eq!((&paused["paused_reason"], model.received(CHAT).len()), (&json!("budget"), 0));
    let id = text(&paused["run"]);
    let raise = desk.json(&format!("raise {id} --budget 1")).await;
    desk.json(&format!("approve {}", text(&raise["id"]))).await;
    desk.run(&format!("watch {id}")).await.expect(exit::SUCCESS).mentions(&["1 failed item(s)"]);

    model.respond(CHAT, |_| says("Late."));
    let again = desk.json(&format!("redrive {id} --failed-only --yes")).await;
    let lines = desk.run(&format!("output {}", text(&again["run"]))).await.expect(exit::SUCCESS).stdout;
    assert_eq!(lines.lines().nth(1), Some(r#"{"document":"release","summary":"Late."}"#));
    assert_eq!((lines.lines().count(), model.received(CHAT).len()), (3, 4));
}

#[tokio::test]
async fn a_task_is_warned_of_what_it_lacks() {
    let (desk, _model) = example("summariser").await;
    desk.write("task.yaml", "name: t\nmain:\n- evaluate: {about: $ agent.about}\n");
    desk.run(RUN_TASK).await.expect(exit::SUCCESS).mentions(&["has no agent", r#"{"about":""}"#]);
    desk.write("task.yaml", "name: t\nmain:\n- {prompt: Hi, tools: [find], auto_run_tools: true}\n");
    desk.run("check task.yaml estate.yaml")
        .await
        .expect(exit::SUCCESS)
        .mentions(&["an action `find`", "`gpt-4o` under `models`"]);
}

#[tokio::test]
async fn a_corrected_file_is_redriven_and_pairs_are_passed_as_typed() {
    let desk = Desk::script("cat >>calls; echo 7", "");
    desk.write("task.yaml", "name: t\nmain:\n- tool: act\n- evaluate: {n: $ _ + arguments.m}\n");
    let failed = desk
        .json_with(exit::FAILED, &format!("{RUN_TASK} --input n=1 --input id=1e3 --input zip=0123"))
        .await;
    desk.edit("task.yaml", "arguments.m", "arguments.n");
    let redrive = format!("redrive {} task.yaml --yes", text(&failed["run"]));
    desk.run(&redrive).await.expect(exit::SUCCESS).mentions(&[
        "evaluate n changed",
        "Keeps      1 result",
        r#"{"n":8}"#,
    ]);
    assert_eq!(desk.read("calls"), "{\"n\":1,\"id\":\"1e3\",\"zip\":\"0123\"}\n");
}
