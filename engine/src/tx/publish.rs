//! Findings and events, written in the commit that causes them.
//!
//! Deliveries are a run of their own, so they get the machine's intents, retries and stops.

use super::Tx;
use countersign_core::catalog::route::Quiet;
use countersign_core::claim::{self, Claim};
use countersign_core::finding::{Concern, Finding, FindingStatus};
use countersign_core::graph::{Step, StepKind};
use countersign_core::machine::Warrant;
use countersign_core::notice::Notice;
use countersign_core::plan::{Body, Subject, SubjectKind, TargetRef};
use countersign_core::{Actor, Json, Result};
use std::collections::BTreeMap;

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
        let (catalog, now, notices) =
            (self.catalog.clone(), self.stamp.at, std::mem::take(&mut self.notices));
        let is_routed =
            catalog.routes.values().any(|route| notices.iter().any(|(_, notice)| route.wants(notice)));
        let stored = if is_routed { self.load::<Quiet>("routes").await? } else { self.blank("routes") };
        let mut quiet = stored.state.clone().unwrap_or_default();
        // A stop holds a whole run or none of it, so the events that it lets through get a run of their own.
        for is_governance in [true, false] {
            let (mut steps, mut envelopes) = (Vec::new(), BTreeMap::new());
            for (event, notice) in
                notices.iter().filter(|(_, notice)| notice.event_type.is_governance() == is_governance)
            {
                let (event, event_type) = (*event, notice.event_type);
                let subscribers = catalog.subscriptions.values().filter(|it| it.wants(event_type, &catalog));
                let routes =
                    catalog.routes.values().filter(|it| it.wants(notice) && quiet.admits(it, notice, now));
                let subscribers = subscribers.map(|it| TargetRef::Subscription(it.id.clone()));
                for to in subscribers.chain(routes.map(|it| TargetRef::Route(it.id.clone()))) {
                    envelopes.entry(event).or_insert_with(|| notice.envelope(event, &self.tenant.name, now));
                    steps.push(Step::alone(
                        &format!("{event} to {to}"),
                        StepKind::Deliver { to, event, event_type },
                    ));
                }
            }
            if !steps.is_empty() {
                let subject = Subject::new(SubjectKind::Event, &self.stamp.id.to_string(), "events");
                let plan =
                    self.plan(subject, Body::graph(&steps)).await.with_exact_input(Json::of(&envelopes));
                self.create_run(&Actor::engine(), plan, Warrant::NotNeeded, Default::default()).await?;
            }
        }
        if quiet != stored.state.clone().unwrap_or_default() {
            self.keep(&stored, &quiet);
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
}
