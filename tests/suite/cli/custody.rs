//! A local store's proofs, backups and erasures, and the stored formats that every release must open.

use super::desk::{Desk, GATE, RUN, STORE, exit, text};
use crate::support::Server;
use serde_json::json;

const APPENDING: &str = "command: [sh, -c, 'echo sent >> calls']";

async fn verified(desk: &Desk, store: &str, options: &str) -> serde_json::Value {
    desk.write("key.pub", desk.run(&format!("key --data {store}")).await.expect(exit::SUCCESS).stdout);
    desk.json(&format!("export --out bundle.jsonl --data {store}")).await;
    desk.json(format!("verify bundle.jsonl --key key.pub {options}").trim_end()).await
}

#[tokio::test]
async fn a_run_that_was_approved_at_the_terminal_verifies_and_is_reported_as_such() {
    let desk = Desk::script("echo '{}'", "");
    desk.json(&format!("{RUN} --yes")).await;
    assert_eq!(verified(&desk, STORE, "").await["counts"]["votes_at_terminal"], 1);
    desk.run("verify bundle.jsonl --key key.pub").await.expect(exit::SUCCESS).mentions(&[
        "Verified",
        "at the terminal",
        "cannot prove",
    ]);
    desk.run("verify bundle.jsonl --key workflow.yaml")
        .await
        .expect(exit::WRONG_CALL)
        .mentions(&["workflow.yaml:1"]);
    desk.run("verify workflow.yaml --key key.pub").await.expect(exit::FAILED).mentions(&["line 1"]);
}

#[tokio::test]
async fn a_pinned_file_that_changed_is_replayed_as_it_was_found() {
    let desk = Desk::chain(&[
        ("edit", "command: [sh, -c, 'echo true >> act.sh']"),
        ("act", "command: [sh, act.sh]"),
    ]);
    desk.write("act.sh", "");
    desk.json_with(exit::REFUSED, &format!("{RUN} --yes")).await;
    assert_eq!(verified(&desk, STORE, "").await["not_replayed"], json!({}));
}

#[tokio::test]
async fn users_text_stays_text_in_both_reports() {
    let desk = Desk::script("echo '{\"id\": \"=1+1\"}'", "");
    desk.edit("workflow.yaml", "name: chain", "name: '@<script>x</script>'");
    desk.json(&format!("{RUN} --yes")).await;
    verified(&desk, STORE, "--html report.html --csv report.csv").await;
    let (html, csv) = (desk.read("report.html"), desk.read("report.csv"));
    assert!(html.contains("&lt;script&gt;") && !html.contains("<script>"), "{html}");
    assert!(csv.contains(",'=1+1,") && csv.contains(",'@<script>") && !csv.contains(",@"), "{csv}");
}

#[tokio::test]
async fn a_backup_of_a_served_store_sends_nothing_until_it_is_restored_and_released() {
    let (server, desk) = (Server::start(), Desk::chain(&[GATE, ("act", APPENDING)]));
    let live = desk.beside(&server);
    server.owner("other");
    let run =
        live.answering(&format!("{RUN} --json"), "y\n").await.expect(exit::WAITING).json()["run"].take();
    let (run, gate) = (text(&run), live.only("approvals").await);
    desk.write("before", live.run("checkpoint").await.stdout);
    live.json("backup --out backup").await;
    live.run("backup --out backup").await.expect(exit::WRONG_CALL).mentions(&["not empty"]);
    live.json(&format!("watch {run} --yes")).await;
    desk.write("after", live.run("checkpoint").await.stdout);

    desk.run("runs --data backup").await.expect(exit::UNAVAILABLE).mentions(&["countersign restore"]);
    assert_eq!(desk.json("restore backup").await["held_runs"], 1);
    assert_eq!(desk.json("checkpoint --tenant other").await["epoch"], 1);
    desk.json(&format!("approve {gate}")).await;
    desk.run(&format!("watch {run}")).await.expect(exit::WAITING).mentions(&["countersign release"]);
    assert_eq!(desk.read("calls"), "sent\n");
    desk.json("release --all").await;
    desk.json(&format!("watch {run}")).await;
    assert_eq!(desk.read("calls"), "sent\nsent\n");
    verified(&desk, STORE, "--checkpoint before").await;
    desk.run("verify bundle.jsonl --key key.pub --checkpoint after")
        .await
        .expect(exit::FAILED)
        .mentions(&["restored from a backup"]);
}

#[tokio::test]
async fn an_erased_key_is_in_no_file_and_a_server_forgets_what_it_had_read() {
    let (server, desk) = (Server::start(), Desk::empty());
    let (live, owner) = (desk.beside(&server), server.owner("default"));
    let steps = json!([{"foreach": {"in": "$ range(9000)", "do": {"evaluate": {"n": "$ _"}}}}, {"return": {"said": "$ arguments.name"}}]);
    desk.write("task.yaml", json!({"name": "long", "main": steps}).to_string());
    let run = live.json("run task.yaml --input name=Wilhelmina").await["run"].take();
    let shown = async || {
        owner.get(&format!("/executions/{}", text(&run))).await.expect(200).to_string().contains("Wilhelmina")
    };
    let store = rusqlite::Connection::open(server.data().join("countersign.db")).unwrap();
    let seed: Vec<u8> =
        store.query_one("SELECT seed FROM streams WHERE name LIKE '%/run/%'", [], |row| row.get(0)).unwrap();
    let snapshots = || store.query_one("SELECT count(*) FROM blobs", [], |row| row.get::<_, i64>(0)).unwrap();
    let is_on_disk = || {
        let files = ["countersign.db", "countersign.db-wal"]
            .map(|file| std::fs::read(server.data().join(file)).unwrap());
        files.iter().any(|bytes| bytes.windows(32).any(|window| window == seed))
    };
    assert_eq!((shown().await, snapshots(), is_on_disk()), (true, 1, true));
    live.json(&format!("erase {} --reason request", text(&run))).await;
    assert_eq!((shown().await, snapshots(), is_on_disk()), (false, 0, false));
}

#[tokio::test]
async fn the_store_and_the_bundle_of_format_1_still_open() {
    let desk = Desk::copy_of("tests/fixtures/format-1");
    let report = desk.json("verify bundle.jsonl --key key.pub --signers allowed_signers").await;
    assert_eq!(
        ["runs", "calls", "signed_votes", "erased_runs"]
            .map(|count| report["counts"][count].as_u64().unwrap()),
        [5, 4, 6, 1]
    );
    let runs = desk.items("runs --data store --tenant acme").await;
    assert_eq!(
        runs.iter().map(|run| text(&run["status"])).collect::<Vec<_>>(),
        ["completed", "completed", "completed", "completed", "running"]
    );
    let output =
        desk.json(&format!("show {} --data store --tenant acme", text(&runs[0]["id"]))).await["output"]
            .take();
    assert!(output["deploy"].is_object(), "{output}");
    desk.json("export --out again.jsonl --data store --tenant acme").await;
    let again = desk
        .json("verify again.jsonl --key key.pub --signers allowed_signers --checkpoint bundle.jsonl")
        .await;
    assert_eq!(again["counts"], report["counts"]);
    rusqlite::Connection::open(desk.path("store/countersign.db"))
        .unwrap()
        .pragma_update(None, "user_version", 1_000)
        .unwrap();
    desk.run("runs --data store").await.expect(exit::UNAVAILABLE).mentions(&["newer release"]);
}
