//! The emergency stop. One person engages it at once; lifting it takes two others, and a review follows.

use super::Catalog;
use crate::ledger::Stamp;
use crate::{Actor, ApprovalId, Error, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Estate,
    /// One action, by name.
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopStatus {
    Active,
    Reenabled,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRequest {
    pub scope_kind: Scope,
    pub scope_ref: Option<String>,
    pub reason: String,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    pub id: String,
    pub scope_kind: Scope,
    pub scope_ref: Option<String>,
    pub status: StopStatus,
    pub reason: String,
    /// Set if its scope named no action when it was engaged.
    pub warning: Option<String>,
    pub source: String,
    pub engaged_by: Actor,
    pub engaged_at: Timestamp,
    pub revoked_approvals: usize,
    pub reenable_approval: Option<ApprovalId>,
    pub reenable_requested_by: Option<Actor>,
    pub reenabled_by: Option<Actor>,
    pub reenabled_at: Option<Timestamp>,
    pub reviewed: bool,
    pub reviewed_by: Option<Actor>,
    pub reviewed_at: Option<Timestamp>,
    pub review_note: Option<String>,
}

impl Stop {
    pub fn engage(request: StopRequest, by: &Actor, stamp: Stamp, catalog: &Catalog) -> Result<Self> {
        if request.reason.trim().is_empty() {
            return Err(Error::invalid("`reason` is empty"));
        }
        limits::check_note("reason", &request.reason)?;
        let scope_ref = request.scope_ref.filter(|action| !action.is_empty());
        match (request.scope_kind, &scope_ref) {
            (Scope::Estate, None) => {}
            (Scope::Estate, Some(_)) => {
                return Err(Error::invalid("a stop of the estate takes no `scope_ref`"));
            }
            (Scope::Agent, None) => return Err(Error::invalid("`scope_ref` must name the action to stop")),
            (Scope::Agent, Some(action)) => limits::check_name("scope_ref", action)?,
        }
        if let Some(active) = catalog.active_stops.iter().find(|stop| stop.scope_ref == scope_ref) {
            return Err(Error::conflict(format!("already stopped: {}", active.describe())));
        }
        Ok(Self {
            id: stamp.id.derive("stop", 0).to_string(),
            warning: scope_ref
                .as_ref()
                .filter(|name| !catalog.actions.contains_key(*name))
                .map(|name| format!("the estate has no action `{name}`, so this stops nothing")),
            scope_kind: request.scope_kind,
            scope_ref,
            status: StopStatus::Active,
            reason: request.reason,
            source: "operator".into(),
            engaged_by: by.clone(),
            engaged_at: stamp.at,
            revoked_approvals: 0,
            reenable_approval: None,
            reenable_requested_by: None,
            reenabled_by: None,
            reenabled_at: None,
            reviewed: false,
            reviewed_by: None,
            reviewed_at: None,
            review_note: None,
        })
    }

    pub fn is_active(&self) -> bool {
        self.status == StopStatus::Active
    }

    pub fn covers(&self, action: &str) -> bool {
        self.scope_ref.as_deref().is_none_or(|stopped| stopped == action)
    }

    pub fn describe(&self) -> String {
        let scope = self.scope_ref.as_ref().map_or("the estate".into(), |action| format!("action {action}"));
        let warning = self.warning.as_ref().map(|warning| format!("; {warning}")).unwrap_or_default();
        format!("{} stopped {scope} ({}){warning}", self.engaged_by, self.reason)
    }

    pub fn refusal(&self) -> Error {
        Error::new(crate::Code::Stopped, format!("the kill switch is engaged: {}", self.describe()))
    }

    pub fn check_liftable(&self, catalog: &Catalog) -> Result<()> {
        if !self.is_active() {
            return Err(Error::conflict("this stop has already been lifted"));
        }
        let is_unreviewed =
            |other: &&Arc<Stop>| other.scope_ref == self.scope_ref && !other.is_active() && !other.reviewed;
        match catalog.stops.values().find(is_unreviewed) {
            Some(earlier) => Err(Error::conflict(format!("review the earlier stop {} first", earlier.id))),
            None => Ok(()),
        }
    }

    pub fn lifted(&self, by: &Actor, at: Timestamp) -> Self {
        Self {
            status: StopStatus::Reenabled,
            reenabled_by: Some(by.clone()),
            reenabled_at: Some(at),
            ..self.clone()
        }
    }

    pub fn review(&self, by: &Actor, note: &str, at: Timestamp) -> Result<Self> {
        if note.trim().is_empty() {
            return Err(Error::invalid("`note` is empty"));
        }
        limits::check_note("note", note)?;
        if self.is_active() || self.reviewed {
            return Err(Error::conflict("a stop is reviewed once, after it has been lifted"));
        }
        let involved =
            [Some(&self.engaged_by), self.reenable_requested_by.as_ref(), self.reenabled_by.as_ref()];
        if involved.contains(&Some(by)) || by.kind() != crate::ActorKind::User {
            return Err(Error::forbidden(
                "the reviewer must be a person who neither engaged nor lifted the stop",
            ));
        }
        let (reviewed_by, review_note) = (Some(by.clone()), Some(note.into()));
        Ok(Self { reviewed: true, reviewed_by, reviewed_at: Some(at), review_note, ..self.clone() })
    }
}

impl Catalog {
    pub fn active_stops(&self) -> &[Arc<Stop>] {
        &self.active_stops
    }

    pub fn estate_stop(&self) -> Option<&Arc<Stop>> {
        self.active_stops.iter().find(|stop| stop.scope_kind == Scope::Estate)
    }

    pub fn stop_covering(&self, action: &str) -> Option<&Arc<Stop>> {
        self.active_stops.iter().find(|stop| stop.covers(action))
    }
}
