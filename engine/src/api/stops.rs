//! The emergency stop: engage, lift and review.

use super::Context;
use super::approvals::ApprovalFilter;
use super::page::{Page, Paging};
use crate::tx::{Tx, transact};
use countersign_core::access::Tier;
use countersign_core::approval::{Approval, ApprovalStatus, ApprovalView, Asker};
use countersign_core::catalog::stop::{Stop, StopRequest};
use countersign_core::notice::{EventType, Notice};
use countersign_core::{Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StopState {
    pub estate_stopped: bool,
    pub active: Vec<Stop>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reenable {
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub note: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Lifting {
    /// `status` is `pending_approval`.
    Pending {
        status: String,
        approval: Box<ApprovalView>,
        stop: Stop,
    },
    Lifted(Stop),
}

impl Context {
    pub fn stop_state(&self) -> StopState {
        let catalog = self.catalog();
        let active = catalog.active_stops().iter().map(|stop| Stop::clone(stop)).collect();
        StopState { estate_stopped: catalog.estate_stop().is_some(), active }
    }

    pub fn stops(&self, paging: &Paging) -> Page<Stop> {
        paging.of(self.catalog().stops.values().map(|stop| (stop.id.clone(), Stop::clone(stop))))
    }

    pub async fn engage_stop(&self, request: &StopRequest) -> Result<Stop> {
        self.caller.require(Tier::Admin)?;
        let stop = transact!(self, |tx| {
            let stop = Stop::engage(request.clone(), &self.caller.actor, tx.stamp, &tx.catalog)?;
            self.switch(&mut tx, stop, EventType::StopEngaged)?
        });
        // The stop is in force by now, so a failure to tidy up must not make it look as if it were not.
        self.cancel_fire_approvals(&stop).await.or_else(|error| {
            tracing::warn!(%error, "pending approvals of direct fires may be left; the stop refuses them anyway");
            Ok(stop)
        })
    }

    fn switch(&self, tx: &mut Tx, stop: Stop, event_type: EventType) -> Result<Stop> {
        tx.revisit_runs();
        tx.publish(|| Notice::new(event_type, "killswitch", ("killswitch", &stop.id), &stop));
        self.store_item(tx, &stop.id.clone(), stop)
    }

    async fn cancel_fire_approvals(&self, stop: &Stop) -> Result<Stop> {
        let filter = ApprovalFilter {
            status: Some(ApprovalStatus::Pending),
            action: Some(countersign_core::approval::FIRE.into()),
        };
        let (mut paging, mut revoked_approvals) = (Paging::default(), 0);
        loop {
            let page = self.approvals(&filter, &paging).await?;
            for view in page.items {
                revoked_approvals += transact!(self, |tx| {
                    let loaded = tx.load::<Approval>(view.id).await?;
                    let approval = loaded.get()?;
                    let is_covered = approval.plan()?.is_some_and(|plan| {
                        plan.targets.values().flatten().any(|target| stop.covers(&target.action_name))
                    });
                    let closing =
                        approval.withdraw(Some(&self.caller.actor), tx.stamp.at).filter(|_| is_covered);
                    closing
                        .map(|closing| tx.amend_approval(&loaded, &[closing]))
                        .transpose()?
                        .into_iter()
                        .count()
                });
            }
            paging.cursor = page.cursor;
            if paging.cursor.is_none() {
                break;
            }
        }
        if revoked_approvals == 0 {
            return Ok(stop.clone());
        }
        self.amend_stop(&stop.id, |stop, _| Ok(Stop { revoked_approvals, ..stop.clone() })).await
    }

    /// The first request opens an approval. Once two other people have granted it, the next lifts the stop.
    pub async fn lift_stop(&self, id: &str, request: &Reenable) -> Result<Lifting> {
        self.caller.require(Tier::Admin)?;
        limits::check_note("reason", request.reason.as_deref().unwrap_or_default())?;
        let actor = &self.caller.actor;
        let pending = |approval: ApprovalView, stop| Lifting::Pending {
            status: "pending_approval".into(),
            approval: approval.into(),
            stop,
        };
        Ok(transact!(self, |tx| {
            let (catalog, now) = (tx.catalog.clone(), tx.stamp.at);
            let stop = Stop::clone(catalog.get(id)?);
            stop.check_liftable(&catalog)?;
            let approval = match stop.reenable_approval {
                Some(approval) => Some(tx.guard_approval(approval).await?.get()?.view(now)),
                None => None,
            };
            match approval {
                Some(approval) if approval.status == ApprovalStatus::Approved => {
                    Lifting::Lifted(self.switch(&mut tx, stop.lifted(actor, now), EventType::StopLifted)?)
                }
                Some(approval) if approval.status == ApprovalStatus::Pending => pending(approval, stop),
                _ => {
                    let terms =
                        Asker { actor, at: now, catalog: &catalog }.reenable(id, request.reason.clone());

                    let approval = tx.new_approval_id();
                    let stop = Stop {
                        reenable_approval: Some(approval),
                        reenable_requested_by: Some(actor.clone()),
                        ..stop
                    };
                    pending(
                        tx.ask_for(approval, terms, ("killswitch", id), None)?.view(now),
                        self.store_item(&mut tx, id, stop)?,
                    )
                }
            }
        }))
    }

    pub async fn review_stop(&self, id: &str, review: &Review) -> Result<Stop> {
        self.caller.require(Tier::Admin)?;
        self.amend_stop(id, |stop, tx| stop.review(&self.caller.actor, &review.note, tx.stamp.at)).await
    }

    async fn amend_stop(&self, id: &str, amend: impl Fn(&Stop, &Tx) -> Result<Stop>) -> Result<Stop> {
        Ok(transact!(self, |tx| {
            let stop = amend(tx.catalog.get::<Stop>(id)?, &tx)?;
            self.store_item(&mut tx, id, stop)?
        }))
    }
}
