//! What reaches the terminal: JSON alone when asked for, and never another author's control codes.

use super::desk::{Desk, GATE, PLAN, RUN, exit, terminate, text};

const ECHO: (&str, &str) = ("echo", "command: [cat]");
const ABSENT: &str = "00000000-0000-7000-8000-000000000000";

#[tokio::test]
async fn every_command_prints_one_json_object_and_nothing_else() {
    let desk = Desk::chain(&[ECHO, GATE]);
    let waiting = desk.answering(&format!("{RUN} --json"), "y\n").await.expect(exit::WAITING).json();
    let (run, gate) = (text(&waiting["run"]), desk.only("approvals").await);
    let secret = desk.answering("secret set KEY --json", "long enough").await.expect(exit::SUCCESS);
    assert_eq!(secret.json()["name"], "KEY");
    for (line, status, key) in [
        ("check workflow.yaml", exit::SUCCESS, "ok"),
        (PLAN, exit::SUCCESS, "plan_hash"),
        ("eval text", exit::SUCCESS, "value"),
        ("apply estate.yaml workflow.yaml", exit::SUCCESS, "items"),
        (&format!("approvals {gate}"), exit::SUCCESS, "plan"),
        (&format!("reject {gate}"), exit::SUCCESS, "status"),
        (&format!("approve {gate}"), exit::REFUSED, "error"),
        (&format!("watch {run}"), exit::REFUSED, "run"),
        (&format!("show {run}"), exit::SUCCESS, "steps"),
        (&format!("show {run} --entries"), exit::SUCCESS, "items"),
        (&format!("redrive {run} --yes"), exit::SUCCESS, "output"),
        (&format!("resolve {ABSENT} --happened --evidence none"), exit::WRONG_CALL, "error"),
        (&format!("cancel {ABSENT}"), exit::WRONG_CALL, "error"),
        ("runs", exit::SUCCESS, "items"),
        ("ledger", exit::SUCCESS, "items"),
        ("findings", exit::SUCCESS, "items"),
        ("token create reader --tier read", exit::SUCCESS, "token"),
        ("token list", exit::SUCCESS, "items"),
        ("token revoke reader", exit::SUCCESS, "revoked"),
        ("secret list", exit::SUCCESS, "items"),
        ("secret delete KEY", exit::SUCCESS, "deleted"),
        ("stop --reason drill", exit::SUCCESS, "id"),
        ("stop status", exit::SUCCESS, "active"),
        ("stop lift", exit::WAITING, "approval"),
        (&format!("stop review {ABSENT} --note none"), exit::WRONG_CALL, "error"),
        ("openapi", exit::SUCCESS, "paths"),
        ("completions bash", exit::SUCCESS, "script"),
    ] {
        let result = desk.json_with(status, line).await;
        assert!(result.get(key).is_some(), "`{line}` gave no `{key}`: {result}");
    }
}

#[tokio::test]
async fn serve_prints_its_address_as_json_and_how_to_sign_in_beside_it() {
    let desk = Desk::chain(&[ECHO]);
    let mut server = desk.start("serve --listen 127.0.0.1:0 --estate estate.yaml --json");
    server.await_text("countersign token create").await;
    terminate(server.pid());
    let ready = server.end().await.expect(exit::SUCCESS).json();
    assert!(text(&ready["url"]).starts_with("http://127.0.0.1:"), "{ready}");
}

#[tokio::test]
async fn a_wrong_call_is_an_error_in_json_too() {
    for line in ["show not-an-id", "token create reader --tier chief", "run"] {
        assert!(Desk::empty().json_with(exit::WRONG_CALL, line).await["error"]["message"].is_string());
    }
}

/// Clears the screen in both its forms, rings the bell, returns the carriage and turns the text round.
const HOSTILE: &str = r"marker\u001b[2J\u009b2J\u0007\r\u202e\nPlan hash  forged";

#[track_caller]
fn assert_harmless(said: &str) {
    assert!(said.contains("marker"), "{said:?}");
    assert!(!said.contains(['\u{1b}', '\u{9b}', '\u{7}', '\r', '\u{202e}']), "{said:?}");
    assert!(!said.contains("\nPlan hash  forged"), "{said:?}");
}

#[tokio::test]
async fn control_codes_in_names_and_replies_are_shown_as_text() {
    let desk =
        Desk::chain(&[GATE, ("replies", "command: [cat, reply]"), ("fails", "command: [sh, fail.sh]")]);
    desk.edit("workflow.yaml", "name: chain", &format!("name: \"{HOSTILE}\""));
    desk.edit("workflow.yaml", "approval-gate", &format!("approval-gate, config: {{reason: \"{HOSTILE}\"}}"));
    desk.write("reply", format!(r#"{{"id": "{HOSTILE}"}}"#));
    desk.write("fail.sh", r"printf 'marker\033[2J\r\a.' >&2; exit 1");

    assert_harmless(&desk.answering(RUN, "y\ny\n").await.expect(exit::FAILED).said());
    let show = format!("show {}", desk.only("runs").await);
    for line in [PLAN, "runs", &show, "ledger", "approvals --all"] {
        assert_harmless(&desk.run(line).await.expect(exit::SUCCESS).said());
    }
}

#[tokio::test]
async fn control_codes_in_a_faulty_file_are_shown_as_text() {
    let desk = Desk::empty();
    for line in [&format!("\"{HOSTILE}\": 1"), "marker: \u{1b}[2J\u{7}", "marker: 1 # \u{9b}2J\u{202e}"] {
        desk.write("faulty.yaml", format!("name: faulty\n{line}\n"));
        assert_harmless(&desk.run("check faulty.yaml").await.expect(exit::WRONG_CALL).said());
    }
}
