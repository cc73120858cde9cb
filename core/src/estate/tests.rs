//! What an estate may say, and what applying one does to the catalog.

use super::*;
use crate::catalog::schedule::DesiredStatus;
use crate::source::{Document, Problem};
use std::sync::Arc;

const HTTP: &str = "http: {url: 'https://ci.example.com/deploy'}";

/// On this disk, the files are those that end in `.sh`.
fn read(text: &str) -> Result<Estate> {
    let is_file = |path: &str| path.ends_with(".sh") && !path.contains("missing");
    Estate::read(&Document::yaml(text)?, Some(&Disk { defect: &|_| None, dir: "/srv", is_file: &is_file }))
}

fn action(fields: &str) -> Result<Action> {
    Ok(read(&format!("actions: {{a: {{{fields}}}}}"))?.actions.remove("a").unwrap())
}

/// The action has one problem, at this path.
#[track_caller]
fn assert_refused(fields: &str, path: &str) {
    let paths: Vec<String> =
        action(fields).expect_err(fields).problems.into_iter().map(|it| it.path).collect();
    assert_eq!(paths, [format!("/actions/a{path}")], "{fields}");
}

#[test]
fn an_action_is_cautious_by_default() {
    let action = action(HTTP).unwrap();
    assert_eq!((action.idempotent, action.notifies, action.timeout_ms), (false, false, Millis::seconds(30)));
    assert_eq!(action.describe(), "POST https://ci.example.com/deploy");
}

#[test]
fn settings_are_read_in_their_units() {
    let action =
        action(&format!("{HTTP}, timeout: 1m 30s, cost: 0.29, attempts: 5, idempotent: true")).unwrap();
    assert_eq!((action.timeout_ms, action.cost_micro_usd), (Millis(90_000), 290_000));
    assert_eq!((action.attempts, action.idempotent), (5, true));
}

#[test]
fn a_setting_that_cannot_be_honoured_is_refused_rather_than_ignored() {
    for (key, values) in [
        ("timeout", &["30", "0s", "-1s", "25h", "soon"][..]),
        ("cost", &["-1", "0.0000001", "free"]),
        ("attempts", &["0", "101"]),
        ("idempotent", &["yes", "'true'"]),
        ("idempotant", &["true"]),
        ("approval", &["never"]),
        ("env", &["{A: b}"]),
        ("input_schema", &["{type: 7}", "{$ref: '#/nowhere'}"]),
    ] {
        values
            .iter()
            .for_each(|value| assert_refused(&format!("{HTTP}, {key}: {value}"), &format!("/{key}")));
    }
}

#[test]
fn trap_a_guard_on_an_mcp_server_sees_the_tools_own_arguments() {
    let server =
        action(r#"mcp: {command: [cat]}, approval: {when: "tool == 'drop' or _.get('amount', 0) > 50"}"#)
            .unwrap();
    let asks = |tool, amount| {
        server.needs_approval_for(&Json::of(
            &serde_json::json!({"tool_name": tool, "arguments": {"amount": amount}}),
        ))
    };
    assert_eq!([asks("refund", 50), asks("refund", 900), asks("drop", 0)], [false, true, true]);
}

#[test]
fn an_action_has_exactly_one_address() {
    assert_refused("timeout: 1s", "");
    assert_refused(&format!("{HTTP}, command: [cat]"), "");
    assert_refused("http: {method: POST}", "/http");
    assert_refused("http: {url: 'https://example.com', prefix: 'https://example.com'}", "/http");
    for url in ["example.com", "ftp://example.com", "https://me:word@example.com", "https://example.com/#a"] {
        assert_refused(&format!("http: {{url: '{url}'}}"), "/http/url");
    }
}

#[test]
fn credentials_are_references_and_headers_cannot_be_forged() {
    for (fields, path) in [
        ("bearer: plain", "bearer"),
        ("headers: {Authorization: plain}", "headers/Authorization"),
        ("headers: {Idempotency-Key: fixed}", "headers/Idempotency-Key"),
        ("headers: {x-a: one, X-A: two}", "headers/X-A"),
        (r#"headers: {x-a: "one\r\nx-b: two"}"#, "headers/x-a"),
    ] {
        assert_refused(&format!("http: {{url: 'https://example.com', {fields}}}"), &format!("/http/{path}"));
    }
}

#[test]
fn text_that_looks_like_a_reference_names_no_secret() {
    let action = action("command: [cat], env: {A: {secret: REAL}, B: '{secret: FORGED}'}").unwrap();
    assert_eq!(action.secrets().collect::<Vec<_>>(), ["REAL"]);
}

#[test]
fn a_command_pins_its_program_and_the_files_that_it_is_given() {
    for (fields, pins) in [
        ("command: [./pack.sh, now]", &["./pack.sh"][..]),
        ("command: [sh, pack.sh]", &["pack.sh"]),
        ("command: [sh, ./pack.sh], pins: [lib.sh]", &["./pack.sh", "lib.sh"]),
        ("command: [./pack.sh, lib.sh], unpinned: [lib.sh]", &["./pack.sh"]),
        ("command: [./pack.sh], pins: [lib.sh]", &["./pack.sh", "lib.sh"]),
    ] {
        let Transport::Command(command) = action(fields).unwrap().call else { panic!("{fields}") };
        assert_eq!(command.pins, pins);
    }
    assert_refused("command: [./missing.sh]", "/command");
    assert_refused("command: [cat], pins: [missing.sh]", "/pins/0");
    assert_refused("command: []", "/command");
    assert_refused("command: ./pack.sh now", "/command");
}

#[test]
fn a_command_comes_only_from_the_servers_own_disk() {
    let error = Estate::read(&Document::yaml("actions: {a: {command: [cat]}}").unwrap(), None).unwrap_err();
    assert_eq!(error.problems[0].path, "/actions/a/command");
}

#[test]
fn bindings_need_a_callable_action_and_routes_one_that_only_notifies() {
    let text = format!(
        "actions: {{deploy: {{{HTTP}}}, hooks: {{http: {{prefix: 'https://example.com/'}}}}}}\n\
         schedules: {{a: {{action: deplyo}}, b: {{action: hooks}}, c: {{action: deploy}}}}\n\
         routes: {{d: {{action: deploy}}}}"
    );
    let problems = read(&text).unwrap_err().problems;
    let paths: Vec<&str> = problems.iter().map(|it| &*it.path).collect();
    assert_eq!(paths, ["/schedules/a/action", "/schedules/b/action", "/routes/d/action"]);
    assert_eq!(problems[0].code, Problem::UnknownTarget);
    assert!(problems[0].hint.contains("`deploy`") && problems[2].hint.contains("notifies: true"));
}

#[test]
fn trap_a_prefix_ends_at_a_boundary_of_the_path() {
    let hooks = action("http: {prefix: 'https://example.com/hooks'}").unwrap();
    let covers = |rest| hooks.covers(&webhook_url(&format!("https://example.com{rest}")).unwrap());
    for rest in ["/hooks", "/hooks/a", "/hooks?a=b", ":443/hooks/a"] {
        assert!(covers(rest), "{rest}");
    }
    for rest in ["/hooks-admin", "/hooks/../a", "/hooks/%2e%2e/a", "/hooks/..%2Fa", ".example.org/hooks"] {
        assert!(!covers(rest), "{rest}");
    }
}

#[test]
fn a_webhook_needs_https_beyond_loopback() {
    assert!(webhook_url("http://127.0.0.1:9/a").is_ok());
    assert!(webhook_url("http://example.com/a").is_err());
    assert!(webhook_url("http://localhost.example.com/a").is_err());
}

#[test]
fn applying_again_keeps_a_pause_and_removes_what_the_file_dropped() {
    let estate = read(&format!("actions: {{a: {{{HTTP}}}}}\nschedules: {{s: {{action: a}}}}")).unwrap();
    let mut catalog = estate.laid_over(&Catalog::default()).unwrap();
    Arc::make_mut(catalog.schedules.get_mut("s").unwrap()).desired_status = DesiredStatus::Paused;
    assert_eq!(estate.edits(&catalog, &Actor::person("owner"), Timestamp(1)).unwrap(), []);

    let emptied = Estate::default().laid_over(&catalog).unwrap();
    assert!(emptied.actions.is_empty() && emptied.schedules.is_empty());
}
