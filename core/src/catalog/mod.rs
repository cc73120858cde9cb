//! A tenant's catalog: its tokens, estate, schedules, routes, policies, budgets and stops.
//!
//! They share one stream, so one read gives a consistent view of every guard, and one condition on its length
//! makes a commit fail if any of them has moved since.

pub mod budget;
pub mod policy;
pub mod route;
pub mod schedule;
pub mod stop;
pub mod subscription;

use crate::access::Token;
use crate::approval::{SigningKeys, Standing};
use crate::estate::{Action, Model};
use crate::ledger::{Entry, Fold, Kind, Stamp};
use crate::{Actor, Code, Error, Json, Result, Timestamp, limits};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, collections::BTreeSet, sync::Arc};
use {
    budget::Budget, policy::Policy, route::Route, schedule::Schedule, stop::Stop, subscription::Subscription,
};

pub type Table<T> = BTreeMap<String, Arc<T>>;

pub trait Item: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its name in the ledger and in messages.
    const NAME: &str;
    const LIMIT: usize;
    fn table(catalog: &Catalog) -> &Table<Self>;
}

macro_rules! tables {
    ($($field:ident: $item:ty = $name:literal, $limit:expr;)*) => {
        #[derive(Clone, Debug, Default)]
        pub struct Catalog {
            $(pub $field: Table<$item>,)*
            active_stops: Vec<Arc<Stop>>,
        }

        $(impl Item for $item {
            const NAME: &str = $name;
            const LIMIT: usize = $limit;
            fn table(catalog: &Catalog) -> &Table<Self> {
                &catalog.$field
            }
        })*

        impl Catalog {
            fn store(&mut self, table: &str, id: &str, item: Option<&Json>) -> Result<()> {
                match (table, item) {
                    $(($name, Some(item)) => drop(self.$field.insert(id.into(), item.parse()?)),
                    ($name, None) => drop(self.$field.remove(id)),)*
                    _ => return Err(Error::corrupt(format!("the catalog has no table `{table}`"))),
                }
                Ok(())
            }
        }
    };
}

tables! {
    actions: Action = "action", limits::CATALOG_ITEMS;
    budgets: Budget = "budget", limits::CATALOG_ITEMS;
    models: Model = "model", limits::CATALOG_ITEMS;
    policies: Policy = "policy", limits::CATALOG_ITEMS;
    quota: Quota = "quota", 1;
    routes: Route = "route", limits::CATALOG_ITEMS;
    schedules: Schedule = "schedule", limits::CATALOG_ITEMS;
    secrets: SecretInfo = "secret", limits::CATALOG_ITEMS;
    signers: SigningKeys = "signer", limits::CATALOG_ITEMS;
    standing: Standing = "standing approval", limits::CATALOG_ITEMS;
    stops: Stop = "stop", usize::MAX;
    subscriptions: Subscription = "subscription", limits::SUBSCRIPTIONS;
    tokens: Token = "token", usize::MAX;
    vault: Vault = "vault", 1;
    workflows: WorkflowName = "workflow", limits::WORKFLOWS;
}

/// A secret's value is not in the ledger; it is in the vault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SecretInfo {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub metadata: serde_json::Map<String, serde_json::Value>,
    pub created_at: Timestamp,
    pub updated_by: Actor,
    pub updated_at: Timestamp,
}

/// Names the sealed blob that holds the current value of every secret.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vault(pub uuid::Uuid);

/// How many executions a tenant may ask for in a UTC day. Without a number, any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    pub executions_per_day: Option<u64>,
}

/// The id of the live workflow that has a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkflowName(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub kind: EditKind,
    pub table: String,
    pub id: String,
    pub actor: Actor,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditKind {
    Put,
    Remove,
}

impl Edit {
    /// Whether a proof leaves out its payload: no replay reads it, and it is for owners or may hold a credential.
    pub fn is_private(&self) -> bool {
        [Token::NAME, Vault::NAME, SecretInfo::NAME, Subscription::NAME].contains(&self.table.as_str())
    }
}

impl Catalog {
    pub fn get<T: Item>(&self, id: &str) -> Result<&Arc<T>> {
        T::table(self).get(id).ok_or_else(|| Error::not_found(T::NAME, id))
    }

    pub fn put<T: Item>(&self, actor: &Actor, id: &str, item: &T) -> Result<Entry<Edit>> {
        let table = T::table(self);
        if table.len() >= T::LIMIT && !table.contains_key(id) {
            let message = format!("this tenant has reached its limit of {} of kind {}", T::LIMIT, T::NAME);
            return Err(Error::new(Code::LimitReached, message));
        }
        let edit = Edit { kind: EditKind::Put, table: T::NAME.into(), id: id.into(), actor: actor.clone() };
        Ok(Entry::with(edit, Json::of(item)))
    }

    pub fn remove<T: Item>(&self, actor: &Actor, id: &str) -> Result<Entry<Edit>> {
        self.get::<T>(id)?;
        Ok(Entry::bare(Edit {
            kind: EditKind::Remove,
            table: T::NAME.into(),
            id: id.into(),
            actor: actor.clone(),
        }))
    }

    pub(crate) fn edit(&mut self, entry: &Entry<Edit>) -> Result<()> {
        let item = match entry.fact.kind {
            EditKind::Put => Some(entry.payload()?),
            EditKind::Remove => None,
        };
        self.store(&entry.fact.table, &entry.fact.id, item)?;
        if entry.fact.table == Stop::NAME {
            self.active_stops = self.stops.values().filter(|stop| stop.is_active()).cloned().collect();
        }
        Ok(())
    }

    /// For an edit whose payload a proof leaves out. Of a secret, the machine asks only whether it exists.
    pub(crate) fn edit_unseen(&mut self, Edit { table, id, actor, .. }: &Edit) {
        if table == SecretInfo::NAME {
            let (description, metadata, created_at, updated_at) = Default::default();
            let info = SecretInfo {
                id: id.clone(),
                name: id.clone(),
                description,
                metadata,
                created_at,
                updated_by: actor.clone(),
                updated_at,
            };
            self.secrets.insert(id.clone(), info.into());
        }
    }

    pub fn live_tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values().map(Arc::as_ref).filter(|token| token.revoked_at.is_none())
    }

    /// The people who could decide an approval now.
    pub fn approvers(&self) -> BTreeSet<&Actor> {
        self.live_tokens()
            .filter(|token| token.caller.may_decide())
            .map(|token| &token.caller.actor)
            .collect()
    }

    pub fn quota(&self) -> Quota {
        self.quota.values().next().map(|quota| **quota).unwrap_or_default()
    }

    pub fn vault(&self) -> Option<Vault> {
        self.vault.values().next().map(|vault| **vault)
    }
}

impl Fold for Catalog {
    const KIND: Kind = Kind::Catalog;
    type Fact = Edit;

    fn apply(state: &mut Option<Self>, _: Stamp, entry: &Entry<Edit>) -> Result<()> {
        state.get_or_insert_default().edit(entry)
    }
}

/// A guard that is written without `enabled` is on.
pub(crate) fn enabled() -> bool {
    true
}

fn check_list(field: &str, items: &[String]) -> Result<()> {
    limits::check_range(&format!("{field} (its length)"), Some(items.len()), 0..=limits::LIST_ITEMS)?;
    items.iter().try_for_each(|item| limits::check_name(field, item))
}
