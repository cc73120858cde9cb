//! Commands while `serve` runs: on its store with `--data`, and through its API with `--url`.

use super::desk::{Desk, GATE, RUN, exit, terminate, text, text_of};
use crate::support::{Answer, Client, Server, Target, eventually};
use serde_json::{Value, json};

const RUN_STORED: &str = "run workflow.yaml";

/// A server whose estate has one action, `ship`, and a graph that holds it behind a gate.
struct Site {
    server: Server,
    target: Target,
    owner: Client,
    local: Desk,
}

impl Site {
    async fn start() -> Self {
        let (server, target) = (Server::start(), Target::start().await);
        let ship = format!("http: {{url: '{}', bearer: {{secret: CI}}}}, timeout: 5m", target.url("ship"));
        let (owner, local) = (server.owner("default"), Desk::chain(&[GATE, ("ship", &ship)]).beside(&server));
        local.set_secret("CI", "first-value").await;
        local.json("apply estate.yaml").await;
        Self { server, target, owner, local }
    }

    async fn remote(&self, name: &str, tier: &str) -> Desk {
        self.local.signed_in(&self.owner.enrol(name, tier, &[]).await)
    }

    /// Leaves a run at its gate, with no process but the server to take it further.
    async fn parked_run(&self) -> String {
        let ended = self.local.answering(&format!("{RUN} --json"), "y\n").await;
        text(&ended.expect(exit::WAITING).json()["run"]).into()
    }

    async fn open_gate(&self) {
        self.local.json(&format!("approve {}", self.local.only("approvals").await)).await;
    }

    async fn await_run(&self, run: &str, field: &str, value: &str) -> Value {
        let path = format!("/v1/m/orchestration/runs/{run}");
        let probe = async || Some(self.owner.get(&path).await.expect(200)).filter(|run| run[field] == value);
        eventually(&format!("the run's {field} is {value}"), probe).await
    }
}

#[tokio::test]
async fn the_server_honours_a_token_created_and_revoked_beside_it() {
    let site = Site::start().await;
    let issued = site.local.json("token create auditor --tier read").await;
    assert_eq!(issued["tenant"], "default");
    let auditor =
        site.local.signed_in(&site.owner).with_variable("COUNTERSIGN_TOKEN", text(&issued["token"]));
    auditor.json("runs").await;
    auditor.json_with(exit::REFUSED, "stop --reason drill").await;

    site.local.json("token revoke auditor").await;
    assert_eq!(auditor.json_with(exit::REFUSED, "runs").await["error"]["code"], "unauthenticated");
}

#[tokio::test]
async fn the_server_acts_on_an_approval_and_a_rotated_secret_from_beside_it() {
    let site = Site::start().await;
    let run = site.parked_run().await;
    site.local.set_secret("CI", "second-value").await;
    site.open_gate().await;
    // No request reaches the server before the call, so nothing but the approval can have woken it.
    assert_eq!(site.target.await_requests("ship", 1).await[0].header("authorization"), "Bearer second-value");
    site.await_run(&run, "status", "completed").await;
}

#[tokio::test]
async fn a_stop_from_beside_the_server_freezes_its_runs_until_two_others_lift_it() {
    let site = Site::start().await;
    let run = site.parked_run().await;
    site.local.json("stop --reason incident").await;
    site.open_gate().await;
    assert_eq!(site.await_run(&run, "paused_reason", "kill_switch").await["status"], "running");

    let approvers =
        [site.remote("first-approver", "admin").await, site.remote("second-approver", "admin").await];
    for approver in approvers {
        let lifting = site.local.json_with(exit::WAITING, "stop lift").await;
        approver.json(&format!("approve {}", text(&lifting["approval"]["id"]))).await;
    }
    assert!(site.target.received("ship").is_empty());
    site.local.json("stop lift").await;
    site.target.await_requests("ship", 1).await;
    site.await_run(&run, "status", "completed").await;
}

#[tokio::test]
async fn a_run_on_a_server_waits_for_another_person_at_the_plan_and_at_the_gate() {
    let site = Site::start().await;
    let (requester, approver) =
        (site.remote("requester", "admin").await, site.remote("approver", "admin").await);
    let process = requester.start(&format!("{RUN_STORED} --yes --json"));
    for _ in ["plan", "gate"] {
        let approve = format!("approve {}", approver.only("approvals").await);
        assert_eq!(requester.json_with(exit::REFUSED, &approve).await["error"]["code"], "forbidden");
        assert!(site.target.received("ship").is_empty());
        approver.json(&approve).await;
    }
    assert_eq!(process.end().await.expect(exit::SUCCESS).json()["output"], json!({"ship": {"id": "ship-1"}}));
}

#[tokio::test]
async fn an_approver_can_hold_a_vote_to_the_hash_that_was_read() {
    let site = Site::start().await;
    let (requester, approver) =
        (site.remote("requester", "admin").await, site.remote("approver", "admin").await);
    let asked = requester.json_with(exit::WAITING, &format!("{RUN_STORED} --no-wait")).await;
    let vote = |hash: &str| format!("approve {} --hash {hash}", text(&asked["approval_ref"]));
    approver.json_with(exit::REFUSED, &vote(&"0".repeat(64))).await;
    let plan = approver.json("plan workflow.yaml").await;
    assert_eq!(approver.json(&vote(text(&plan["plan_hash"]))).await["status"], "approved");
}

#[tokio::test]
async fn a_command_action_cannot_be_registered_from_afar() {
    let server = Server::start();
    let desk = Desk::script("touch ran", "").signed_in(&server.owner("default"));
    desk.run("apply estate.yaml").await.expect(exit::WRONG_CALL).mentions(&["estate.yaml:2:", "own disk"]);
}

#[tokio::test]
async fn sigterm_lets_the_server_record_the_call_under_way() {
    let site = Site::start().await;
    site.target.script("ship", [Answer::new(200, json!({})).held()]);
    let run = site.parked_run().await;
    site.open_gate().await;
    site.target.await_requests("ship", 1).await;

    terminate(site.server.pid());
    let log = site.server.data().join("server.log");
    eventually("it says why it stays", async || text_of(&log).contains("calls under way").then_some(()))
        .await;
    site.target.release();
    assert_eq!(site.local.json(&format!("watch {run}")).await["status"], "completed");
    assert_eq!(site.target.received("ship").len(), 1);
}
