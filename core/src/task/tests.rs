//! Which tasks are valid, what is only a warning, and what their stored form keeps.

use super::{Program, TaskDraft};
use crate::source::{Diagnostic, Document, Problem};
use crate::{Json, Result, limits};
use serde_json::json;

fn read(rest: &str) -> Result<TaskDraft> {
    TaskDraft::read(&Document::yaml(&format!("name: task\n{rest}"))?)
}

fn places(found: &[Diagnostic]) -> Vec<(usize, Problem)> {
    found.iter().map(|it| (it.line, it.code)).collect()
}

const EVERY_KIND: &str = "
tools: [{name: find, type: integration, integration: {provider: web, method: search, setup: {key: hidden}, arguments: {n: 1.10}}}]
main:
  - {label: first, tool: find, arguments: {q: $ task.name}}
  - {if_: $ _, then: {return_: {a: b}}, else_: {sleep: {minutes: 1}}}
  - switch: [{case: $ _, then: {get: k}}, {case: _, then: {error: no}}]
  - foreach: {in_: $ _, do: {workflow: inner}}
  - {over: $ _, map: {set: {k: $ _}}, reduce: results + _, initial: 0}
  - {over: $ _, map: {tool: a}, parallelism: 2, on_error: continue}
  - parallel: [{log: a}, {prompt: b, unwrap: true}]
inner: [{wait_for_input: {info: {}}}]";

#[test]
fn a_task_survives_being_stored_and_being_sent_back() {
    let draft = read(EVERY_KIND).unwrap();
    assert_eq!(places(&draft.warnings), []);
    assert_eq!(Json::of(&draft.program).parse::<Program>().unwrap(), draft.program);
    let returned = TaskDraft::read(&Document::json(Json::of(&draft.document).text()).unwrap()).unwrap();
    assert_eq!((returned.program, returned.document), (draft.program, draft.document));
}

#[test]
fn spelling_and_a_tools_credentials_have_no_part_in_a_program() {
    let program = |text: &str| Json::of(&read(text).unwrap().program);
    assert_eq!(
        program("main: [{if: $ _, then: {tool: a}}]"),
        program("description: d\nmain: [{then: {arguments: _, tool: a}, if_: $ _}]")
    );
    assert_eq!(
        program("main: [{over: a, map: {log: b}, parallelism: 2}]"),
        program("main: [{over: a, map: {log: b}, parallelism: 2, initial: []}]")
    );
    assert!(!program(EVERY_KIND).text().contains("hidden"));
}

#[test]
fn every_problem_of_a_task_is_found_in_one_pass() {
    let lines = [
        "input_schema: {type: 7}",
        "main:",
        "  - dance: {}",
        "  - foreach:",
        "      in: $ _",
        "  - evaluate: {a: $ 1 +}",
        "  - set: {a: $ topic}",
    ];
    let expected = [
        (2, Problem::BadValue),
        (4, Problem::BadValue),
        (5, Problem::MissingKey),
        (7, Problem::BadExpression),
        (8, Problem::BadExpression),
    ];
    assert_eq!(places(&read(&lines.join("\n")).unwrap_err().problems), expected);
}

#[test]
fn what_julep_accepts_and_looks_wrong_is_a_warning() {
    let lines = [
        "main:",
        "  - {tool: a, argumnets: {}}",
        "  - log: $ 1 +",
        "  - workflow: absent",
        "  - log: $ steps['absent']",
        "  - {if: len(_) > 2, then: {log: big}}",
    ];
    let expected = [
        (3, Problem::UnknownKey),
        (4, Problem::BadExpression),
        (5, Problem::UnknownStep),
        (6, Problem::UnknownStep),
        (7, Problem::BadExpression),
    ];
    assert_eq!(places(&read(&lines.join("\n")).unwrap().warnings), expected);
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
    let schema = draft.program.input_schema.as_ref().unwrap();
    assert_eq!(schema.check(&json!({"card": 1})), Ok(()));
    let why = schema.check(&json!({"card": "confidential"})).unwrap_err();
    assert!(why.contains("card") && !why.contains("confidential"), "{why}");
}
