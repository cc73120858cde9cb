//! The release-train example: what is approved is what runs, across edits and crashes.

use super::desk::{Desk, PLAN, Process, RUN, exit, text};
use countersign_core::Hash;
use std::process::Command;

const ARCHIVE: &str = "out/app.tar.gz";
const PUBLISHED: &str = "out/published/app.tar.gz";

fn train() -> Desk {
    let desk = Desk::example("release-train");
    desk.edit("workflow.yaml", "seconds: 2", "seconds: 1");
    desk
}

async fn run_to_the_gate(desk: &Desk) -> Process {
    let mut run = desk.start(RUN);
    run.type_in("y\n");
    run.await_text("Approve gate hold").await;
    assert!(desk.has(ARCHIVE) && !desk.has(PUBLISHED));
    run
}

/// Returns the words in which a refusal should tell of the edit.
fn edit_script(desk: &Desk) -> String {
    let digest = || Hash::of(desk.read("release.sh").as_bytes());
    let old = digest();
    desk.edit("release.sh", "set -eu", "set -eu; touch edited");
    format!("release.sh changed from sha256:{old:.12} to sha256:{:.12}", digest())
}

#[tokio::test]
async fn it_shows_the_plan_packs_publishes_and_prints_the_ledger() {
    let desk = Desk::example("release-train");
    let plan = desk.json(PLAN).await;
    let ended = desk.answering(RUN, "y\ny\n").await.expect(exit::SUCCESS);

    let mut rest = ended.stdout.as_str();
    let story = ["release.sh pack", text(&plan["plan_hash"]), "Approve plan", "Approve gate hold", "Ledger"];
    for part in story.into_iter().chain([ARCHIVE, "gate_passed", PUBLISHED, "run_end"]) {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("`{part}` is out of place:\n{}", ended.stdout)).1;
    }
    let unpacked = Desk::empty();
    let tar =
        Command::new("tar").arg("-xzf").arg(desk.path(PUBLISHED)).current_dir(unpacked.path("")).status();
    assert!(tar.unwrap().success());
    assert_eq!(unpacked.read("app/index.html"), desk.read("app/index.html"));
}

#[tokio::test]
async fn an_edit_while_the_plan_is_on_screen_voids_the_answer() {
    let desk = train();
    let mut run = desk.start(RUN);
    run.await_text("Approve plan").await;
    let change = edit_script(&desk);
    run.type_in("y\n");
    run.end().await.expect(exit::REFUSED).mentions(&[&change]);
    assert!(!desk.has("out") && !desk.has("edited"));
    assert!(desk.items("ledger").await.iter().any(|row| row["op_status"] == "blocked"));
}

async fn approved_from_another_process() -> Desk {
    let desk = train();
    desk.run(RUN).await.expect(exit::WAITING);
    desk.json(&format!("approve {}", desk.only("approvals").await)).await;
    desk
}

#[tokio::test]
async fn an_approval_given_meanwhile_is_used_without_asking_again() {
    let desk = approved_from_another_process().await;
    let ended = desk.answering(RUN, "y\n").await.expect(exit::SUCCESS);
    assert!(!ended.stdout.contains("Approve plan") && desk.has(PUBLISHED), "{}", ended.stdout);
}

#[tokio::test]
async fn an_edit_after_approval_voids_it_and_asks_afresh() {
    let desk = approved_from_another_process().await;
    let change = edit_script(&desk);
    desk.run(RUN).await.expect(exit::WAITING).mentions(&["void", &change, "Approve plan"]);
    assert!(!desk.has("out") && !desk.has("edited"));
}

#[tokio::test]
async fn an_edit_at_the_gate_blocks_publishing_until_a_redrive_is_approved() {
    let desk = train();
    let mut run = run_to_the_gate(&desk).await;
    let change = edit_script(&desk);
    run.type_in("y\n");
    run.end().await.expect(exit::REFUSED).mentions(&[&change]);
    assert!(!desk.has(PUBLISHED) && !desk.has("edited"));

    desk.write(ARCHIVE, "packed once");
    desk.json(&format!("redrive {} --yes", desk.only("runs").await)).await;
    assert_eq!(desk.read(PUBLISHED), "packed once");
}

#[tokio::test]
async fn after_a_kill_at_the_gate_the_same_command_goes_on_from_there() {
    let desk = train();
    drop(run_to_the_gate(&desk).await);
    let run = desk.only("runs").await;
    // Packing again would overwrite this.
    desk.write(ARCHIVE, "packed once");

    let ended = desk.answering(RUN, "y\n").await.expect(exit::SUCCESS).mentions(&["Approve gate hold"]);
    assert!(!ended.stdout.contains("Approve plan"), "{}", ended.stdout);
    assert_eq!(desk.read(PUBLISHED), "packed once");
    assert_eq!(desk.only("runs").await, run);
}

#[tokio::test]
async fn an_edit_after_a_kill_is_refused_until_it_is_undone() {
    let desk = train();
    drop(run_to_the_gate(&desk).await);
    let (approved, change) = (desk.read("release.sh"), edit_script(&desk));
    desk.answering(RUN, "y\ny\n").await.expect(exit::REFUSED).mentions(&[&change]);
    assert!(!desk.has(PUBLISHED));

    desk.write("release.sh", approved);
    desk.answering(RUN, "y\n").await.expect(exit::SUCCESS);
    assert!(desk.has(PUBLISHED) && !desk.has("edited"));
}
