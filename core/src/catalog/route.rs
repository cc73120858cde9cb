//! Notification routes. A route needs no approval, so it reaches only actions marked `notifies`.

use super::{Catalog, check_list, enabled};
use crate::finding::Severity;
use crate::notice::{EventType, Notice};
use crate::{Actor, Error, Millis, Result, Timestamp, claim, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteSpec {
    pub name: String,
    /// The name of an action marked `notifies`, never a URL.
    pub destination: String,
    #[serde(default = "enabled")]
    pub enabled: bool,
    /// The events to send. With none, the route carries only tests.
    #[serde(default)]
    pub match_types: Vec<EventType>,
    #[serde(default)]
    pub match_kinds: Vec<String>,
    #[serde(default)]
    pub match_sources: Vec<String>,
    #[serde(default)]
    pub match_subject_kinds: Vec<String>,
    pub min_severity: Option<Severity>,
    #[serde(default)]
    pub dedup_window_seconds: u64,
    #[serde(default)]
    pub throttle_window_seconds: u64,
    /// Stored only: every matching route is sent to at once.
    #[serde(default)]
    pub priority: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    pub id: String,
    #[serde(flatten)]
    pub spec: RouteSpec,
    /// Whether the estate file declares it.
    pub from_estate: bool,
    pub owner_actor: Actor,
    pub created_at: Timestamp,
}

impl RouteSpec {
    pub fn check(&self, id: &str, catalog: &Catalog) -> Result<()> {
        limits::check_name("name", &self.name)?;
        limits::check_range(
            "match_types (its length)",
            Some(self.match_types.len()),
            0..=limits::LIST_ITEMS,
        )?;
        check_list("match_kinds", &self.match_kinds)?;
        check_list("match_sources", &self.match_sources)?;
        check_list("match_subject_kinds", &self.match_subject_kinds)?;
        let window = 0..=limits::LONGEST_WINDOW_SECONDS;
        limits::check_range("dedup_window_seconds", Some(self.dedup_window_seconds), window.clone())?;
        limits::check_range("throttle_window_seconds", Some(self.throttle_window_seconds), window)?;
        if !catalog.destinations().any(|name| name == self.destination) {
            return Err(Error::invalid(format!(
                "`{}` is not a destination: name an action that the estate marks `notifies: true`",
                self.destination
            )));
        }
        if catalog.routes.values().any(|other| other.id != id && other.spec.name == self.name) {
            return Err(Error::conflict(format!("a route named `{}` already exists", self.name)));
        }
        Ok(())
    }
}

impl Route {
    pub fn wants(&self, notice: &Notice) -> bool {
        let spec = &self.spec;
        let admits =
            |filter: &[String], value: &str| filter.is_empty() || filter.iter().any(|item| item == value);
        spec.enabled
            && spec.match_types.contains(&notice.event_type)
            && admits(&spec.match_kinds, &notice.kind)
            && admits(&spec.match_sources, notice.event_type.source())
            && admits(&spec.match_subject_kinds, &notice.subject_kind)
            && spec.min_severity.is_none_or(|least| notice.severity >= least)
    }

    /// The windows that sending this notice opens, each with the time for which it silences the route.
    fn quiet_windows(&self, notice: &Notice) -> Vec<(crate::Hash, Millis)> {
        let event_type = notice.event_type.to_string();
        let event = [&event_type, &notice.kind, &notice.subject_ref].map(String::as_str);
        let windows =
            [(&event[..], self.spec.dedup_window_seconds), (&[], self.spec.throttle_window_seconds)];
        // The length is part of the key, so that a changed window takes effect at once.
        let keyed = |(about, seconds): (&[&str], u64)| {
            (
                claim::key("quiet", &[&[self.id.as_str(), &seconds.to_string()], about].concat()),
                Millis::seconds(seconds),
            )
        };
        windows.into_iter().filter(|(_, seconds)| *seconds > 0).map(keyed).collect()
    }
}

/// The end of each window in which a route stays silent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quiet(std::collections::BTreeMap<crate::Hash, Timestamp>);

impl crate::ledger::Record for Quiet {
    const KIND: crate::ledger::Kind = crate::ledger::Kind::Quiet;
}

impl Quiet {
    /// Whether the route may send this notice now. If so, its windows open.
    pub fn admits(&mut self, route: &Route, notice: &Notice, now: Timestamp) -> bool {
        let windows = route.quiet_windows(notice);
        if windows.iter().any(|(key, _)| self.0.get(key).is_some_and(|end| now < *end)) {
            return false;
        }
        if !windows.is_empty() {
            // The whole record is written each time, so past the limit the windows that end first are forgotten.
            let mut ends: Vec<Timestamp> = self.0.values().copied().collect();
            ends.sort_by(|left, right| right.cmp(left));
            let forgotten_until = ends.get(limits::QUIET_WINDOWS).map_or(now, |end| now.max(*end));
            self.0.retain(|_, end| forgotten_until < *end);
            self.0.extend(windows.into_iter().map(|(key, length)| (key, now + length)));
        }
        true
    }
}

impl Catalog {
    pub fn destinations(&self) -> impl Iterator<Item = &str> {
        let usable = self.actions.iter().filter(|(_, action)| action.notifies && action.is_addressed());
        usable.map(|(name, _)| name.as_str())
    }
}
