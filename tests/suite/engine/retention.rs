//! Retention erases each run once it has been over for long enough, however long it ran.

use super::rig::{Rig, fire, wait};
use countersign_core::Millis;
use countersign_engine::{Clock, SystemClock};
use serde_json::json;

#[tokio::test]
async fn runs_and_unused_approvals_are_erased_as_they_grow_old() {
    let rig = Rig::new().await;
    // Age is told from ids, which the real clock draws.
    rig.clock.set(SystemClock.now());
    let mut short = Vec::new();
    for _ in 0..40 {
        short.push(rig.start(&[fire("build", &[])]).await);
        rig.worker.sweep().await;
    }
    let long = rig.start(&[wait(20 * 3_600)]).await;
    let (_, rejected) = rig.request(&[fire("deploy", &[])]).await;
    rig.post(&format!("governance/approvals/{rejected}/cancel"), json!({})).await.expect(200);
    rig.put("ledger/retention", json!({"days": 0})).await.expect(400);
    rig.put("ledger/retention", json!({"days": 1})).await.expect(200);
    let erased_after = async |hours| {
        rig.worker.sweep().await;
        rig.clock.advance(Millis::hours(hours));
        rig.worker.sweep().await;
        let runs = rig.list("orchestration/runs").await;
        let has_plan = rig.get(&format!("governance/approvals/{rejected}")).await["plan"].is_object();
        (
            runs.iter().filter(|run| run["erased_at"].is_string()).count(),
            rig.run(&long).await.erased_at.is_some(),
            has_plan,
        )
    };
    assert_eq!(erased_after(21).await, (0, false, true));
    assert_eq!(erased_after(4).await, (short.len(), false, false));
    assert_eq!(erased_after(21).await, (short.len() + 1, true, false));
}
