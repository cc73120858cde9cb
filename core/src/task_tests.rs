//! Which tasks are valid, and what their arguments evaluate to.

use crate::source::{Document, Problem};
use crate::task::TaskDraft;
use crate::{Json, Result, limits};
use serde_json::{Value, json};

fn read(rest: &str) -> Result<TaskDraft> {
    TaskDraft::read(&Document::yaml(&format!("name: task\n{rest}"))?)
}

fn arguments(step: &str, input: &Value) -> Result<String, String> {
    let draft = read(&format!("main: [{step}]")).unwrap();
    draft.program.main[0].tool().arguments.eval(&Json::of(input)).map(|value| value.text().to_owned())
}

#[test]
fn a_task_survives_being_stored() {
    let text = "input_schema: {type: object}\n\
                main: [{tool: list}, {foreach: {in: $ _.items, do: {tool: echo, arguments: {n: 1.10}}}}]";
    let draft = read(text).unwrap();
    let steps: Vec<_> = draft.program.main.iter().map(|step| (step.kind(), &*step.tool().tool)).collect();
    assert_eq!(steps, [("tool", "list"), ("foreach", "echo")]);
    assert_eq!(Json::of(&draft).parse::<TaskDraft>().unwrap(), draft);
}

#[test]
fn arguments_are_evaluated_at_any_depth_and_keep_their_order() {
    let step = "{tool: a, arguments: {z: [$ _.id, 1.10, NO], a: {all: $ _}}}";
    assert_eq!(arguments(step, &json!({"id": 7})).unwrap(), r#"{"z":[7,1.10,"NO"],"a":{"all":{"id":7}}}"#);
}

#[test]
fn a_tool_without_arguments_is_given_the_input() {
    for step in ["{tool: a}", "{tool: a, arguments: _}"] {
        assert_eq!(arguments(step, &json!({"id": 7})).unwrap(), r#"{"id":7}"#);
    }
}

#[test]
fn input_is_data_and_is_never_evaluated() {
    let input = json!({"said": "$ _.hidden", "hidden": 1});
    assert_eq!(arguments("{tool: a, arguments: [$ _.said]}", &input).unwrap(), r#"["$ _.hidden"]"#);
}

#[test]
fn a_missing_field_is_an_error_that_names_it() {
    assert!(arguments("{tool: a, arguments: [$ _.total]}", &json!({})).unwrap_err().contains("`total`"));
}

#[test]
fn every_problem_of_a_task_is_found_in_one_pass() {
    let lines = [
        "input_schema: {type: 7}",
        "main:",
        "  - tool: a",
        "    argumnets: {}",
        "  - dance: {}",
        "  - foreach:",
        "      in: $ 1 +",
        "  - tool: b",
        "    arguments: {deep: [$ _.]}",
    ];
    let problems = read(&lines.join("\n")).unwrap_err().problems;
    let found: Vec<_> = problems.iter().map(|it| (it.line, it.code, &*it.path)).collect();
    let expected = [
        (2, Problem::BadValue, "/input_schema"),
        (5, Problem::UnknownKey, "/main/0/argumnets"),
        (6, Problem::BadValue, "/main/1"),
        (8, Problem::BadValue, "/main/2/foreach/in"),
        (7, Problem::MissingKey, "/main/2/foreach"),
        (10, Problem::BadValue, "/main/3/arguments/deep/0"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn the_number_of_steps_is_bounded_on_both_sides() {
    let with_steps = |count| read(&format!("main: [{}]", "{tool: a},".repeat(count)));
    assert!(with_steps(limits::TASK_STEPS).is_ok());
    for count in [0, limits::TASK_STEPS + 1] {
        assert_eq!(with_steps(count).unwrap_err().problems[0].code, Problem::OverLimit);
    }
}

#[test]
fn a_refused_input_is_described_without_its_values() {
    let draft = read("input_schema: {properties: {card: {type: integer}}}\nmain: [{tool: a}]").unwrap();
    let schema = draft.program.input_schema.unwrap();
    assert_eq!(schema.check(&json!({"card": 1})), Ok(()));
    let why = schema.check(&json!({"card": "confidential"})).unwrap_err();
    assert!(why.contains("card") && !why.contains("confidential"), "{why}");
}
