//! Limits on how many calls a target gets at once, and how often. Runs that find no room stand in a line, and one
//! that takes its turn goes to the back, so a batch cannot starve a small run.

use super::Meter;
use crate::{Millis, RunId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The whole meter is written with each change, so further runs ask again later instead of joining.
const LINE: usize = 64;
/// A run that has not said for this long that it still waits has lost its place.
const FORGOTTEN_AFTER: Millis = Millis::seconds(60);
const GROUPS_IN_A_WINDOW: u64 = 20;

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pace {
    pub max_concurrent: Option<u32>,
    pub rate: Option<Rate>,
}

/// At most this many calls start in any window of this length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rate {
    pub calls: u32,
    pub window_ms: Millis,
}

impl Rate {
    /// Reads `60/m` or `5/10s`.
    pub fn parse(text: &str) -> Option<Self> {
        let (calls, window) = text.split_once('/')?;
        let window_ms =
            Millis::parse(window.trim()).or_else(|| Millis::parse(&format!("1{}", window.trim())))?;
        Some(Self { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, window_ms })
            .filter(|_| window_ms.0 > 0)
    }
}

impl Pace {
    pub fn is_free(&self) -> bool {
        *self == Self::default()
    }

    /// Why this run may not start a call now, and when a rate next makes room.
    pub fn obstacle(self, meter: &Meter, run: RunId, now: Timestamp) -> Option<(String, Timestamp)> {
        let ahead = meter.waiting(now).take_while(|waiting| *waiting != run).count() as i64;
        if let Some(most) = self.max_concurrent.filter(|most| meter.places + ahead >= i64::from(*most)) {
            return Some((format!("{most} call(s) at once"), Timestamp::NEVER));
        }
        let Rate { calls, window_ms } = self.rate?;
        let mut recent = meter.starts.iter().filter(|(until, _)| now < *until);
        let started: i64 = recent.clone().map(|(_, count)| i64::from(*count)).sum();
        let next = recent.next().map_or(Timestamp::NEVER, |(until, _)| *until);
        (started + ahead >= i64::from(calls)).then(|| (format!("{calls} call(s) in {window_ms}"), next))
    }
}

impl Meter {
    pub fn waiting(&self, now: Timestamp) -> impl Iterator<Item = RunId> {
        self.line.iter().filter(move |(_, said_at)| now < *said_at + FORGOTTEN_AFTER).map(|(run, _)| *run)
    }

    /// The run at the head of the line, if a change from `before` may have made room for it.
    pub fn next_after(&self, before: &Self, now: Timestamp) -> Option<RunId> {
        self.waiting(now)
            .next()
            .filter(|head| self.places < before.places || before.waiting(now).next() != Some(*head))
    }

    pub(super) fn join(&mut self, run: RunId, now: Timestamp) {
        self.line.retain(|(_, said_at)| now < *said_at + FORGOTTEN_AFTER);
        let has_room = self.line.len() < LINE;
        match self.line.iter_mut().find(|(waiting, _)| *waiting == run) {
            Some((_, said_at)) if said_at.until(now).0 > FORGOTTEN_AFTER.0 / 2 => *said_at = now,
            None if has_room => self.line.push((run, now)),
            _ => {}
        }
    }

    /// A group counts until a window after its latest start, so the limit is never passed.
    pub(super) fn note_start(&mut self, now: Timestamp, rate: Rate) {
        self.starts.retain(|(until, _)| now < *until);
        let (until, span) = (now + rate.window_ms, rate.window_ms.0.div_ceil(GROUPS_IN_A_WINDOW) as i64);
        match self.starts.last_mut().filter(|(last, _)| last.0 / span == until.0 / span) {
            Some(group) => *group = (until.max(group.0), group.1 + 1),
            None => self.starts.push((until, 1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spend::Movement;
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_window_holds_more_starts_than_the_rate(calls in 1..20u32, gaps in prop::collection::vec(0..90u64, 300)) {
            let rate = Rate { calls, window_ms: Millis(1_000) };
            let (pace, run) = (Pace { rate: Some(rate), ..Pace::default() }, RunId(uuid::Uuid::nil()));
            let (mut meter, mut now, mut started) = (Meter::default(), Timestamp(0), Vec::new());
            for gap in gaps {
                now = now + Millis(gap);
                match pace.obstacle(&meter, run, now) {
                    Some((_, next)) => prop_assert!(now < next && next <= now + rate.window_ms),
                    None => {
                        meter.apply(&Movement::Start(now, rate));
                        started.push(now);
                    }
                }
            }
            prop_assert!(started.len() > calls as usize);
            prop_assert!(started.windows(calls as usize + 1).all(|span| span[0].until(span[calls as usize]) >= rate.window_ms));
        }
    }
}
