//! `check`, `plan` and `eval`, which need no store, and the files and input that `run` is given.

use super::desk::{Desk, PLAN, RUN, RUN_TASK, STORE, assert_mentions, exit, text};
use serde_json::json;

const FAULTY: &str = "\
name: faulty
steps:
  - ref: soak
    kind: wait
    config: {seconds: 0}
  - ref: ship
    kind: schedule-fier
  - ref: hold
    kind: approval-gate
    depends_on: [saok]
    retries: 3
";

/// The line, column and step of each problem, and a part of its hint.
const PROBLEMS: [(u64, u64, &str, &str); 4] = [
    (5, 23, "soak", "1 to 86400"),
    (7, 11, "ship", "`schedule-fire`"),
    (10, 18, "hold", "`soak`"),
    (11, 5, "hold", "depends_on"),
];

#[tokio::test]
async fn check_shows_every_problem_with_its_place_step_source_line_and_hint() {
    let desk = Desk::empty();
    for contents in [FAULTY.to_owned(), format!("\u{feff}{}", FAULTY.replace('\n', "\r\n"))] {
        desk.write("faulty.yaml", contents);
        let ended = desk.run("check faulty.yaml").await.expect(exit::WRONG_CALL);
        for (line, column, step, hint) in PROBLEMS {
            let place = format!("faulty.yaml:{line}:{column}\n");
            let report = ended.stderr.split("\n\n").find(|report| report.contains(&place));
            let report = report.unwrap_or_else(|| panic!("nothing at {place}{}", ended.stderr));
            let source = FAULTY.lines().nth(line as usize - 1).unwrap();
            assert_mentions(report, &[&format!("step {step}"), source, hint]);
        }
    }
    assert!(!desk.has(STORE));
}

#[tokio::test]
async fn check_goes_on_past_a_bad_file_and_reports_as_json() {
    let desk = Desk::example("greetings");
    desk.write("faulty.yaml", FAULTY);
    let report =
        desk.json_with(exit::WRONG_CALL, "check faulty.yaml absent.yaml task.yaml estate.yaml").await;
    let verdicts: Vec<_> = report["files"].as_array().unwrap().iter().map(|file| &file["ok"]).collect();
    assert_eq!(verdicts, [false, false, true, true]);

    let problems = report["files"][0]["error"]["problems"].as_array().unwrap();
    let mut found: Vec<_> =
        problems.iter().map(|it| json!([it["line"], it["column"], it["step_ref"]])).collect();
    found.sort_by_key(|it| it[0].as_u64());
    assert_eq!(found, PROBLEMS.map(|(line, column, step, _)| json!([line, column, step])));
}

#[tokio::test]
async fn check_looks_targets_up_in_the_estate() {
    let desk = Desk::example("release-train");
    desk.json("check workflow.yaml estate.yaml").await;
    desk.edit("workflow.yaml", "schedule_id: publish", "schedule_id: publsh");
    let ended = desk.run("check workflow.yaml --estate estate.yaml").await;
    ended.expect(exit::WRONG_CALL).mentions(&["workflow.yaml:21:27", "did you mean `publish`"]);
}

#[tokio::test]
async fn a_run_of_a_bad_file_leaves_no_store() {
    let desk = Desk::example("release-train");
    desk.write("faulty.yaml", FAULTY);
    desk.write("empty.yaml", "");
    desk.write("latin1.yaml", b"name: a\ndescription: caf\xe9\n");
    for (line, clue) in [
        ("run faulty.yaml", "faulty.yaml:5:23"),
        ("run empty.yaml", "empty.yaml"),
        ("run latin1.yaml", "line 2"),
        ("run absent.yaml", "absent.yaml"),
        ("run estate.yaml", "--estate"),
        ("run workflow.yaml", "schedule pack"),
        ("run workflow.yaml --estate faulty.yaml", "faulty.yaml"),
        ("run workflow.yaml --estate estate.yaml --input {", "--input"),
        ("apply estate.yaml faulty.yaml", "faulty.yaml"),
    ] {
        desk.run(line).await.expect(exit::WRONG_CALL).mentions(&[clue]);
        assert!(!desk.has(STORE), "{line}");
    }
}

#[tokio::test]
async fn input_that_the_schema_refuses_leaves_no_store() {
    let desk = Desk::example("greetings");
    desk.run(&format!("{RUN_TASK} --input {{}}")).await.expect(exit::WRONG_CALL).mentions(&["people"]);
    assert!(!desk.has(STORE));
}

#[tokio::test]
async fn the_spelling_of_a_file_does_not_change_the_hash() {
    let desk = Desk::example("release-train");
    let (hash, yaml) = (desk.json(PLAN).await["plan_hash"].clone(), desk.read("workflow.yaml"));
    let as_json = countersign_core::source::Document::yaml(&yaml).unwrap().value;
    for spelling in [
        format!("\u{feff}{yaml}"),
        yaml.replace('\n', "\r\n"),
        format!("---\n{}", yaml.replace('\n', " # why\n")),
        format!("{as_json:#}"),
    ] {
        desk.write("workflow.yaml", &spelling);
        assert_eq!(desk.json(PLAN).await["plan_hash"], hash, "{spelling}");
    }
    desk.write("workflow.yaml", yaml.replace("seconds: 2", "seconds: 3"));
    assert_ne!(desk.json(PLAN).await["plan_hash"], hash);
}

#[tokio::test]
async fn plan_changes_nothing_and_gives_the_hash_that_run_is_held_to() {
    let desk = Desk::script("touch ran", "input_schema: {type: object}");
    let hash = desk.json(&format!(r#"{PLAN} --input {{"n":1}}"#)).await["plan_hash"].clone();
    assert!(!desk.has(STORE));

    let run_with = |input| format!("{RUN} --yes --hash {} --input {input}", text(&hash));
    desk.json_with(exit::REFUSED, &run_with(r#"{"n":1.0}"#)).await;
    assert!(!desk.has("ran"));
    assert_eq!(desk.json(&run_with(r#"{"n":1}"#)).await["plan_hash"], hash);
    assert!(desk.has("ran"));
}

#[tokio::test]
async fn eval_gives_a_value_or_an_error() {
    let desk = Desk::empty();
    let eval = |expression| {
        let mut command = crate::support::countersign();
        command.args(["eval", expression, "--json", "--names", r#"{"_": {"price": 1.10}}"#]);
        let output = command.current_dir(desk.path("")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(eval("$ _.price"), (exit::SUCCESS, "{\"value\":1.1}\n".into()));
    assert_eq!(eval("plain text"), (exit::SUCCESS, "{\"value\":\"plain text\"}\n".into()));
    let (status, reply) = eval("$ _.total");
    assert!(
        status == exit::FAILED && reply.starts_with(r#"{"error":"#) && reply.contains("total"),
        "{reply}"
    );
    assert!(!desk.has(STORE));
}

#[tokio::test]
async fn the_greetings_task_calls_its_tool_for_each_item_in_order() {
    let desk = Desk::example("greetings");
    desk.write("input.json", r#"{"people": [{"name": "owner"}, {"name": "réviseur"}]}"#);
    let plan = desk.json("plan task.yaml --estate estate.yaml --input @input.json").await;
    let result = desk.json(&format!("{RUN_TASK} --input @input.json")).await;
    let greetings = ["owner", "réviseur"].map(|to| json!({"greeting": "Hello", "to": to}));
    let run = desk.only("runs").await;
    assert_eq!(
        result,
        json!({"run": run, "status": "completed", "output": greetings, "plan_hash": plan["plan_hash"]})
    );
}

#[tokio::test]
async fn a_rejected_task_calls_nothing() {
    let desk = Desk::script("touch ran", "");
    desk.write("task.yaml", "{name: task, main: [{tool: act}]}");
    desk.answering("run task.yaml --estate estate.yaml", "n\n").await.expect(exit::REFUSED);
    assert!(!desk.has("ran"));
}

#[tokio::test]
async fn f14_what_yaml_could_misread_reaches_the_target_as_typed() {
    let desk = Desk::example("greetings");
    desk.write("task.yaml", "name: typed\nmain: [{tool: echo, arguments: {all: [NO, on, 1.10, 0123, '1e3', 12:30, 2027-01-02, 9007199254740993]}}]");
    let expected = r#"{"all":["NO","on",1.10,"0123","1e3","12:30","2027-01-02",9007199254740993]}"#;
    assert_eq!(desk.json(RUN_TASK).await["output"].to_string(), expected);
}

#[tokio::test]
async fn a_task_that_waits_for_input_exits_until_it_is_resumed() {
    let desk = Desk::empty();
    desk.write(
        "task.yaml",
        "name: ask\nmain: [{wait_for_input: {info: {q: ready}}}, {evaluate: {said: $ _.upper()}}]",
    );
    let waiting = desk.json_with(exit::WAITING, "run task.yaml").await;
    assert_eq!(waiting["output"]["q"], "ready");
    let resume = format!("resume {} --input \"yes\"", waiting["run"].as_str().unwrap());
    assert_eq!(desk.json(&resume).await["output"]["said"], "YES");
}
