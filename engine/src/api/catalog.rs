//! Schedules, routes, subscriptions, policies and budgets: the catalog's items that callers edit one by one.

use super::Context;
use super::page::{Order, Page, Paging};
use crate::actions::http::signing_secret;
use crate::tx::{Tx, transact};
use countersign_core::access::Tier;
use countersign_core::catalog::Item;
use countersign_core::catalog::budget::{Budget, BudgetSpec};
use countersign_core::catalog::policy::{Policy, PolicySpec};
use countersign_core::catalog::route::{Route, RouteSpec};
use countersign_core::catalog::schedule::{Schedule, SchedulePatch, ScheduleSpec};
use countersign_core::catalog::subscription::{Subscription, SubscriptionSpec};
use countersign_core::ledger::OpStatus;
use countersign_core::{Result, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

/// An item that is created and replaced from a spec, and deleted by id.
pub trait Editable: Item + JsonSchema {
    type Spec: serde::de::DeserializeOwned + JsonSchema + Send + Sync + 'static;
    const EDITOR: Tier;
    const DELETER: Tier;
    /// Whether runs may be waiting for one to change.
    const HOLDS_RUNS: bool = false;

    /// Sorts oldest first.
    fn sort_key(&self) -> String;

    fn build(
        spec: &Self::Spec,
        id: &str,
        old: Option<&Self>,
        context: &Context,
        at: Timestamp,
    ) -> Result<Self>;
}

fn by_age(created_at: Timestamp, id: &str) -> String {
    format!("{:013}-{id}", created_at.0)
}

impl Editable for Policy {
    type Spec = PolicySpec;
    const EDITOR: Tier = Tier::Owner;
    const DELETER: Tier = Tier::Owner;

    fn sort_key(&self) -> String {
        self.id.clone()
    }

    fn build(spec: &PolicySpec, id: &str, _: Option<&Self>, context: &Context, _: Timestamp) -> Result<Self> {
        Self::new(id, spec, &context.catalog())
    }
}

impl Editable for Budget {
    type Spec = BudgetSpec;
    const HOLDS_RUNS: bool = true;
    const EDITOR: Tier = Tier::Owner;
    const DELETER: Tier = Tier::Owner;

    fn sort_key(&self) -> String {
        self.id.clone()
    }

    fn build(spec: &BudgetSpec, id: &str, _: Option<&Self>, context: &Context, _: Timestamp) -> Result<Self> {
        Self::new(id, spec, &context.catalog())
    }
}

impl Editable for Route {
    type Spec = RouteSpec;
    const EDITOR: Tier = Tier::Write;
    const DELETER: Tier = Tier::Admin;

    fn sort_key(&self) -> String {
        by_age(self.created_at, &self.id)
    }

    fn build(
        spec: &RouteSpec,
        id: &str,
        old: Option<&Self>,
        context: &Context,
        at: Timestamp,
    ) -> Result<Self> {
        spec.check(id, &context.catalog())?;
        let (spec, owner_actor) = (spec.clone(), context.caller.actor.clone());
        Ok(match old {
            Some(old) => Self { spec, ..old.clone() },
            None => Self { id: id.into(), spec, from_estate: false, owner_actor, created_at: at },
        })
    }
}

impl Editable for Subscription {
    type Spec = SubscriptionSpec;
    const EDITOR: Tier = Tier::Write;
    const DELETER: Tier = Tier::Admin;

    fn sort_key(&self) -> String {
        self.id.clone()
    }

    fn build(
        spec: &SubscriptionSpec,
        id: &str,
        old: Option<&Self>,
        context: &Context,
        at: Timestamp,
    ) -> Result<Self> {
        let spec = spec.clone().checked(&context.caller, &context.catalog())?;
        let secret = signing_secret(&context.engine.key, context.tenant(), id);
        let (secret_hint, owner_actor) = (secret[secret.len() - 4..].into(), context.caller.actor.clone());
        Ok(Self {
            id: id.into(),
            spec,
            secret_hint,
            owner_actor,
            created_at: old.map_or(at, |old| old.created_at),
        })
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NewSubscription {
    #[serde(flatten)]
    pub subscription: Subscription,
    /// The key of the webhooks' signatures. Shown this once.
    pub secret: String,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ScheduleView {
    #[serde(flatten)]
    pub schedule: Schedule,
    /// `healthy`, or `unwired` if the estate has no action of the subject's name.
    pub health: &'static str,
    pub last_fired_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Destination {
    pub name: String,
}

impl Context {
    pub fn item<T: Item>(&self, id: &str) -> Result<T> {
        self.catalog().get::<T>(id).map(|item| T::clone(item))
    }

    pub fn items<T: Editable>(&self, paging: &Paging) -> Page<T> {
        paging.of(T::table(&self.catalog()).values().map(|item| (item.sort_key(), T::clone(item))))
    }

    /// Creates an item, or with `id` replaces one.
    pub async fn put_item<T: Editable>(&self, id: Option<&str>, spec: &T::Spec) -> Result<T> {
        self.caller.require(T::EDITOR)?;
        Ok(transact!(self, |tx| {
            let old = id.map(|id| tx.catalog.get::<T>(id).cloned()).transpose()?;
            let id = id.map_or_else(|| tx.new_id().to_string(), Into::into);
            let item = T::build(spec, &id, old.as_deref(), self, tx.stamp.at)?;
            if T::HOLDS_RUNS && old.is_some() {
                tx.revisit_runs();
            }
            self.store_item(&mut tx, &id, item)?
        }))
    }

    pub(super) fn store_item<T: Item>(&self, tx: &mut Tx, id: &str, item: T) -> Result<T> {
        tx.edit_catalog(&[tx.catalog.put(&self.caller.actor, id, &item)?]).map(|()| item)
    }

    pub async fn delete_item<T: Editable>(&self, id: &str) -> Result<()> {
        self.caller.require(T::DELETER)?;
        transact!(self, |tx| {
            tx.edit_catalog(&[tx.catalog.remove::<T>(&self.caller.actor, id)?])?;
            if T::HOLDS_RUNS {
                tx.revisit_runs();
            }
        });
        Ok(())
    }

    pub async fn subscribe(&self, spec: &SubscriptionSpec) -> Result<NewSubscription> {
        let subscription: Subscription = self.put_item(None, spec).await?;
        Ok(NewSubscription {
            secret: signing_secret(&self.engine.key, self.tenant(), &subscription.id),
            subscription,
        })
    }

    pub fn destinations(&self, paging: &Paging) -> Page<Destination> {
        paging.of(self
            .catalog()
            .destinations()
            .map(|name| (name.to_owned(), Destination { name: name.into() })))
    }

    pub async fn create_schedule(&self, spec: &ScheduleSpec) -> Result<ScheduleView> {
        self.caller.require(Tier::Write)?;
        spec.check()?;
        let schedule = transact!(self, |tx| {
            let id = tx.new_id().to_string();
            let schedule = Schedule::new(id.clone(), spec.clone(), &self.caller.actor, tx.stamp.at);
            self.store_item(&mut tx, &id, schedule)?
        });
        self.schedule_view(schedule).await
    }

    pub async fn patch_schedule(&self, id: &str, patch: &SchedulePatch) -> Result<ScheduleView> {
        self.caller.require(Tier::Write)?;
        let schedule = transact!(self, |tx| {
            let schedule = tx.catalog.get::<Schedule>(id)?.patched(patch.clone())?;
            self.store_item(&mut tx, id, schedule)?
        });
        self.schedule_view(schedule).await
    }

    pub async fn schedule(&self, id: &str) -> Result<ScheduleView> {
        self.schedule_view(self.item(id)?).await
    }

    pub async fn schedules(&self, paging: &Paging) -> Result<Page<ScheduleView>> {
        let page = paging.of(self
            .catalog()
            .schedules
            .values()
            .map(|it| (by_age(it.created_at, &it.id), Schedule::clone(it))));
        let views =
            futures_util::future::try_join_all(page.items.iter().map(|it| self.schedule_view(it.clone())))
                .await?;
        Ok(page.with_items(views))
    }

    async fn schedule_view(&self, schedule: Schedule) -> Result<ScheduleView> {
        let schedule_ref = Some(schedule.id.clone());
        let fired = super::ledger::DecisionFilter {
            schedule_ref,
            op_status: Some(OpStatus::Dispatched),
            ..Default::default()
        };
        let latest =
            self.decisions(&fired, &Paging { limit: Some(1), cursor: None, order: Order::Newest }).await?;
        let health = if self.catalog().actions.contains_key(&schedule.spec.subject_ref) {
            "healthy"
        } else {
            "unwired"
        };
        Ok(ScheduleView { schedule, health, last_fired_at: latest.items.first().map(|row| row.occurred_at) })
    }
}
