//! A small tenant with one of everything, and its bundle.

use crate::api::audit::{Audit, BUNDLE};
use crate::api::fixture::*;
use countersign_core::ledger::Key;
use countersign_core::proof::{AllowedSigners, Checkpoint, Report, Trust, Verifier};
use countersign_core::signing::Signer;
use std::sync::LazyLock;

pub struct History {
    pub bundle: String,
    pub bare_bundle: String,
    /// The server's own, which its operator holds.
    pub signer: Signer,
    /// Two runs of one plan, each past a gate.
    pub releases: [Value; 2],
    /// A task that deploys only if its build is good.
    pub branching: Value,
    signers: String,
}

pub static HISTORY: LazyLock<History> = LazyLock::new(|| {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(make())
});

async fn make() -> History {
    let (w, key) = (World::with(json!({"deploy": {"cost": 1}})).await, Signer::from_seed(&[3; 32]));
    w.budget(json!({"limit_micro_usd": 50_000_000})).await;
    let approve = async |id: &str| {
        let approval = w.approval(id).await;
        let (plan, covers) = (approval["plan_hash"].text(), approval["covers"].text());
        let statement = format!(
            "countersign approval 1\ntenant: acme\napproval: {id}\ndecision: approve\nplan: {plan}\ncovers: {covers}\n"
        );
        let ballot =
            json!({"decision": "approve", "signature": key.sign("countersign-approval", &statement)});
        w.approver.post(&format!("{APPROVALS}/{id}/decisions"), ballot).await.expect(200);
    };
    let flow = w.save(&release_train()).await;
    let launch = async || {
        let approval = w.ask(&flow.run).await;
        approve(&approval).await;
        w.spend(&flow.run, &approval).await.expect(200)["run"].take()
    };
    let release = async || {
        let run = launch().await;
        approve(&w.open_gate(&run).await).await;
        w.ended(&run).await
    };
    let releases = [release().await, release().await];
    w.target.script("build", [Answer::new(200, json!({"good": true}))]);
    let main =
        json!([{"tool": "build"}, {"if": "$ _.good", "then": {"tool": "deploy"}, "else": {"tool": "page"}}]);
    let queued = w.queue(json!({"name": "ship", "main": main}), json!({"version": "1.4"})).await;
    approve(queued["metadata"]["approval_ref"].text()).await;
    let branching = w.ended(&queued).await;
    w.editor.post(&flow.run, NO_BODY).await.expect(403);
    let erased = w
        .ended(
            &w.queue(json!({"name": "echo", "main": [{"return": {"said": "$ _"}}]}), json!({"text": "gone"}))
                .await,
        )
        .await;
    let audit = Audit::new(&w.owner);
    audit.json(&format!("erase {} --reason request", erased["id"].text()));
    launch().await;

    let master = std::fs::read_to_string(w.server.data().join("master.key")).unwrap();
    let signer = Key::new(hex::decode(master.trim()).unwrap().try_into().unwrap()).derive("signing").signer();
    let [bundle, bare_bundle] = ["", "--no-payloads"].map(|options| audit.export(options).read(BUNDLE));
    History {
        bundle,
        bare_bundle,
        signer,
        releases,
        branching,
        signers: format!("approver {}", key.public_key()),
    }
}

impl History {
    pub fn trust(&self) -> Trust {
        Trust { keys: vec![self.signer.public_key()], ..Trust::default() }
    }

    pub fn with_signers(&self) -> Trust {
        Trust { signers: Some(AllowedSigners::read(&self.signers, "signers").unwrap()), ..self.trust() }
    }

    pub fn with_checkpoint(&self) -> Trust {
        Trust { kept: Some(Checkpoint::read(self.bundle.as_bytes()).unwrap()), ..self.trust() }
    }
}

pub fn verify(bundle: &str, trust: &Trust) -> countersign_core::Result<Report> {
    let mut verifier = Verifier::new(trust, None);
    bundle.lines().try_for_each(|line| verifier.read(line.as_bytes()))?;
    Ok(verifier.finish())
}
