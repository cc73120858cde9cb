//! Findings and events, written in the commit that causes them.
//!
//! An event's deliveries are a run of their own, so they get the machine's intents, retries and stops.

use super::Tx;
use countersign_core::claim::{self, Claim};
use countersign_core::finding::{Concern, Finding, FindingStatus};
use countersign_core::graph::{Step, StepKind};
use countersign_core::machine::{Run, Warrant};
use countersign_core::notice::Notice;
use countersign_core::plan::{Body, Plan, Subject, SubjectKind, TargetRef};
use countersign_core::{Actor, Hash, Result, RunId, limits};
use std::collections::BTreeSet;
use uuid::Uuid;

impl Tx<'_> {
    pub fn raise(&mut self, concern: Concern) {
        if !self.concerns.contains(&concern) {
            self.concerns.push(concern);
        }
    }

    pub fn publish(&mut self, notice: impl FnOnce() -> Notice) {
        if !self.catalog.subscriptions.is_empty() || !self.catalog.routes.is_empty() {
            let id = self.new_id();
            self.notices.push((id, notice()));
        }
    }

    pub(super) async fn announce(&mut self) -> Result<()> {
        for concern in std::mem::take(&mut self.concerns) {
            self.report(concern).await?;
        }
        let mut claimed = BTreeSet::new();
        for (id, notice) in std::mem::take(&mut self.notices) {
            let receivers = self.receivers(&notice, &mut claimed).await?;
            for receivers in receivers.chunks(limits::GRAPH_STEPS) {
                self.deliver(id, &notice, receivers).await?;
            }
        }
        Ok(())
    }

    async fn report(&mut self, concern: Concern) -> Result<()> {
        let detail_hash = concern.digest();
        let latest = self.load::<Claim>(claim::key("finding", &[&detail_hash.to_string()])).await?;
        if let Some(claim) = &latest.state
            && self.load::<Finding>(claim.holder).await?.get()?.is_outstanding()
        {
            return Ok(());
        }
        let (id, at) = (self.new_id(), self.stamp.at);
        let finding = Finding { id, concern, status: FindingStatus::Open, detail_hash, occurred_at: at };
        self.keep(&latest, &Claim { holder: id, since: at });
        self.keep(&self.blank(id), &finding);
        self.publish(|| Notice::finding(&finding));
        Ok(())
    }

    /// `claimed` holds the quiet windows that earlier events of this transaction have opened.
    async fn receivers(&mut self, notice: &Notice, claimed: &mut BTreeSet<Hash>) -> Result<Vec<TargetRef>> {
        let (catalog, now) = (self.catalog.clone(), self.stamp.at);
        let subscribers = catalog
            .subscriptions
            .values()
            .filter(|subscription| subscription.wants(notice.event_type, &catalog));
        let mut receivers: Vec<_> =
            subscribers.map(|subscription| TargetRef::Subscription(subscription.id.clone())).collect();
        'routes: for route in catalog.routes.values() {
            if !route.wants(notice) {
                continue;
            }
            let mut claims = Vec::new();
            for (key, window) in route.quiet_windows(notice) {
                let last = self.load::<Claim>(key).await?;
                if claimed.contains(&key)
                    || last.state.as_ref().is_some_and(|claim| now < claim.since + window)
                {
                    continue 'routes;
                }
                claims.push((key, last));
            }
            for (key, last) in claims {
                claimed.insert(key);
                self.keep(&last, &Claim { holder: self.stamp.id.0, since: now });
            }
            receivers.push(TargetRef::Route(route.id.clone()));
        }
        Ok(receivers)
    }

    async fn deliver(&mut self, event: Uuid, notice: &Notice, receivers: &[TargetRef]) -> Result<()> {
        let event_type = notice.event_type;
        let step =
            |to: &TargetRef| Step::alone(&to.to_string(), StepKind::Deliver { to: to.clone(), event_type });
        let body = Body::graph(&receivers.iter().map(step).collect::<Vec<_>>());
        let subject = Subject::new(SubjectKind::Event, &event.to_string(), &event_type.to_string());
        let envelope = notice.envelope(event, &self.tenant.name, self.stamp.at);
        let plan = self.plan(subject, body).await.with_exact_input(envelope);
        self.create_run(&Actor::engine(), plan, Warrant::NotNeeded, None).await.map(drop)
    }

    pub async fn plan(&self, subject: Subject, body: Body) -> Plan {
        crate::actions::files::plan(&self.tenant.name, subject, body, &self.catalog).await
    }

    /// Writes a run that can start at once, and wakes the worker for it.
    pub async fn create_run(
        &mut self,
        actor: &Actor,
        plan: Plan,
        warrant: Warrant<'_>,
        earlier: Option<&Run>,
    ) -> Result<crate::streams::Loaded<Run>> {
        let id = RunId(self.new_id());
        let decision = Run::create(self.stamp, id, actor, plan, warrant, earlier);
        let (run, _) = self.enact(&self.blank(id), "create", decision).await?;
        self.wake(run.stream(), self.stamp.at);
        Ok(run)
    }
}
