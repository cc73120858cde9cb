//! The files of a local store: what they give away, and when they are refused.

use super::desk::{Desk, RUN, STORE, exit, text, text_of};
use crate::support::Server;
use std::fs;
use std::os::unix::fs::PermissionsExt;

const KEY: &str = ".countersign/master.key";
const CREATE_TOKEN: &str = "token create owner --tier owner";

async fn with_store() -> Desk {
    let desk = Desk::empty();
    desk.json(CREATE_TOKEN).await;
    desk
}

#[tokio::test]
async fn no_token_secret_input_or_reply_is_readable_in_any_file() {
    // The server keeps the write-ahead log in place, so that is searched too.
    let server = Server::start();
    let desk = Desk::script("cat", "input_schema: {}, env: {KEY: {secret: KEY}}").beside(&server);
    let (secret, input, issued) = ("swordfish-7f3a9c", "card-4111-1111", desk.json(CREATE_TOKEN).await);
    desk.set_secret("KEY", secret).await;
    let result = desk.json(&format!(r#"{RUN} --yes --input {{"card":"{input}"}}"#)).await;
    assert_eq!(result["output"]["act"]["card"], input);

    let files = fs::read_dir(server.data()).unwrap().map(|entry| entry.unwrap().path());
    let stored: String = files.filter(|file| file.is_file()).map(|file| text_of(&file)).collect();
    assert!(stored.contains(text(&result["run"])), "the search must be able to find what is public");
    for private in [secret, input, text(&issued["token"])] {
        assert!(!stored.contains(private), "{private}");
    }
}

#[tokio::test]
async fn only_its_owner_can_read_a_store() {
    let desk = with_store().await;
    for file in [STORE, KEY, ".countersign/countersign.db"] {
        assert_eq!(fs::metadata(desk.path(file)).unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
}

#[tokio::test]
async fn a_missing_key_is_not_replaced_and_may_be_kept_elsewhere() {
    let desk = with_store().await;
    fs::rename(desk.path(KEY), desk.path("moved.key")).unwrap();
    desk.run(CREATE_TOKEN).await.expect(exit::UNAVAILABLE).mentions(&["master.key", "missing"]);
    assert!(!desk.has(KEY));
    assert_eq!(desk.with_variable("COUNTERSIGN_KEY_FILE", "moved.key").items("token list").await.len(), 1);
}

#[tokio::test]
async fn a_wrong_key_is_refused_and_harms_nothing() {
    let desk = with_store().await;
    let right = desk.read(KEY);
    for (wrong, clue) in [("ab".repeat(32), "another key"), (right[..32].into(), "64 hexadecimal digits")] {
        desk.write(KEY, wrong);
        desk.run(CREATE_TOKEN).await.expect(exit::UNAVAILABLE).mentions(&[clue]);
    }
    desk.write(KEY, right);
    assert_eq!(desk.items("token list").await.len(), 1);
}

#[tokio::test]
async fn a_store_from_a_newer_release_is_refused_and_left_as_it_is() {
    let desk = with_store().await;
    let database = desk.path(STORE).join("countersign.db");
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&database).unwrap();
    desk.run(CREATE_TOKEN).await.expect(exit::UNAVAILABLE).mentions(&["999", "newer release"]);
    assert!(fs::read(&database).unwrap() == before);
}

#[tokio::test]
async fn a_misspelt_store_or_tenant_is_not_taken_for_an_empty_one() {
    let desk = with_store().await;
    desk.run("stop --reason incident --data elsewhere")
        .await
        .expect(exit::WRONG_CALL)
        .mentions(&["elsewhere"]);
    desk.run("stop --reason incident --tenant defualt").await.expect(exit::WRONG_CALL).mentions(&["defualt"]);
    assert!(!desk.has("elsewhere"));
}

#[tokio::test]
async fn processes_that_create_a_store_together_share_it() {
    let desk = Desk::empty();
    let processes: Vec<_> =
        (0..4).map(|n| desk.start(&format!("token create reader-{n} --tier read"))).collect();
    for process in processes {
        process.end().await.expect(exit::SUCCESS);
    }
    assert_eq!(desk.items("token list").await.len(), 4);
}

#[tokio::test]
async fn a_token_without_a_server_never_acts_as_the_terminal() {
    let desk = Desk::chain(&[("only", "command: [cat]")]);
    desk.json_with(exit::WAITING, RUN).await;
    let approve = format!("approve {}", desk.only("approvals").await);
    desk.with_variable("COUNTERSIGN_TOKEN", "anything")
        .run(&approve)
        .await
        .expect(exit::WRONG_CALL)
        .mentions(&["--url"]);
    assert_eq!(desk.items("approvals").await.len(), 1);
}

#[tokio::test]
async fn the_terminal_has_no_vote_where_several_people_must_decide() {
    let desk = Desk::chain(&[("only", "command: [cat]")]);
    let server = crate::support::Server::start();
    let request = serde_json::json!({"action": "sign off", "required_approvals": 2});
    let approval = server.owner("default").post("/v1/m/governance/approvals", request).await.expect(201);
    let approve = format!("approve {}", approval["id"].as_str().unwrap());
    desk.beside(&server).run(&approve).await.expect(exit::REFUSED).mentions(&["token of their own"]);
}

#[tokio::test]
async fn a_run_adds_its_estate_to_the_stores_and_a_wrong_hash_changes_nothing() {
    let desk = Desk::chain(&[("first", "command: [cat]")]);
    desk.write("other.yaml", "actions: {other: {command: [cat]}}");
    desk.json("apply other.yaml").await;
    desk.json_with(exit::REFUSED, &format!("{RUN} --yes --hash {}", "0".repeat(64))).await;
    desk.run("stop --action first --reason drill").await.expect(exit::WRONG_CALL);
    desk.json(&format!("{RUN} --yes")).await;
    desk.json("stop --action other --reason drill").await;
}
