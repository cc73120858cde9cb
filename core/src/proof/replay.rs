//! Moves a run's state on by one commit: by deciding it again and comparing, or where that cannot be done by folding it.

use super::case::Case;
use super::runs::Track;
use crate::approval::Purpose;
use crate::ledger::{Entry, Kind, Opened, Shown};
use crate::machine::{Cause, Decision, Effect, Fact, Legacy, RULES, Run, Warrant, World};
use crate::plan::Plan;
use crate::spend::{MeterKey, Meters};
use crate::{Json, Timestamp};
use std::collections::BTreeMap;

const ERASED: &str = "their payloads were erased";
const WITHHELD: &str = "the bundle was exported without payloads";
const OTHER_RULES: &str = "they were decided under another version of the rules";

impl Case<'_> {
    pub(super) fn advance(&mut self, track: &mut Track, commit: &Shown<Fact>) -> Result<(), String> {
        let Shown { opened, cause, withheld, .. } = commit;
        let without_payloads = if self.report.scope.without_payloads { WITHHELD } else { ERASED };
        let is_whole =
            track.is_whole && track.plan.is_some() && self.runs.values().all(|other| other.is_whole);
        let why_not = match cause {
            _ if !is_whole || track.is_erased => without_payloads,
            Some(cause) if cause.rules == RULES => return self.replay(track, opened, cause),
            _ => OTHER_RULES,
        };
        let first = || (0, format!("commit {} of run {}", opened.seq, track.origin.id));
        self.report.not_replayed.entry(why_not).or_insert_with(first).0 += u64::from(self.is_new);
        let Some(plan) = &track.plan else { return Ok(()) };
        let is_first = track.state.is_none();
        let run =
            track.state.get_or_insert_with(|| Run::new(track.origin.clone(), plan.clone(), opened.stamp));
        for (position, entry) in opened.entries.iter().enumerate().skip(usize::from(is_first)) {
            let payload = entry
                .payload
                .clone()
                .or_else(|| withheld.binary_search(&position).ok().map(|_| stand_in(&entry.fact)));
            let folded = run.fold(opened.stamp, &Entry { fact: entry.fact.clone(), payload });
            folded
                .filter(|()| run.was_free_to_start(&entry.fact))
                .ok_or_else(|| format!("entry {position} is not legal where it stands"))?;
        }
        Ok(())
    }

    fn replay(&mut self, track: &mut Track, commit: &Opened<Fact>, cause: &Cause) -> Result<(), String> {
        let decision = match &track.state {
            None => self.create_again(track, commit)?,
            Some(run) => self.decide_again(run, commit, cause)?,
        };
        let (decided, recorded) = (&decision.entries, &commit.entries);
        if let Some(position) =
            (0..decided.len().max(recorded.len())).find(|at| decided.get(*at) != recorded.get(*at))
        {
            let [decided, recorded] = [decided, recorded].map(|entries| {
                entries
                    .get(position)
                    .map_or("nothing".into(), |entry| format!("{:.400}", Json::of(entry).text()))
            });
            return Err(format!(
                "entry {position} is not what the plan does: the ledger has {recorded}, and the replay gives {decided}"
            ));
        }
        for effect in decision.effects {
            if let Effect::OpenApproval(id, terms, _) = effect {
                self.asked.insert(id, *terms);
            }
        }
        self.report.counts.replayed_commits += u64::from(self.is_new);
        track.state = Some(decision.run);
        Ok(())
    }

    fn state_of(&self, run: crate::RunId) -> Result<&Run, String> {
        self.runs
            .get(&run)
            .and_then(|track| track.state.as_ref())
            .ok_or_else(|| format!("the bundle lacks run {run}"))
    }

    fn create_again(&mut self, track: &Track, commit: &Opened<Fact>) -> Result<Decision, String> {
        let (origin, stamp, plan) =
            (&track.origin, commit.stamp, track.plan.as_deref().expect("it is whole"));
        self.legacy = plan
            .retry
            .as_ref()
            .filter(|_| plan.program().is_some())
            .map(|_| self.legacy_of(plan))
            .transpose()?
            .map(Into::into);
        let history = origin
            .approval_ref
            .filter(|_| origin.parent.is_none())
            .map(|id| self.approval(id))
            .transpose()?;
        let standing = history.and_then(|history| history.standing_at(stamp.at));
        let warrant = match (origin.parent, &standing, history.and_then(|history| history.latest())) {
            (Some(parent), ..) => Warrant::Inherited(self.state_of(parent)?),
            (_, Some(standing), _) => Warrant::Standing(standing),
            (.., Some(approval)) if matches!(approval.terms.purpose, Purpose::Release { .. }) => {
                Warrant::Awaited(approval.id)
            }
            (.., Some(approval)) => Warrant::Granted(approval),
            _ => Warrant::NotNeeded,
        };
        let earlier = plan.retry.as_ref().map(|retry| self.state_of(retry.of)).transpose()?;
        let decision = Run::create(stamp, origin.id, &origin.actor, plan.clone(), warrant, earlier);
        Ok(match commit.entries.last() {
            Some(Entry { fact: Fact::Metadata, payload: Some(metadata) }) => {
                decision.with_metadata(stamp, metadata.clone())
            }
            _ => decision,
        })
    }

    fn legacy_of(&self, plan: &Plan) -> Result<Legacy, String> {
        let before = |plan: &Plan| self.runs.get(&plan.retry.as_ref()?.of);
        let line = std::iter::successors(before(plan), |track| before(track.plan.as_ref()?));
        let mut legacy = Legacy::default();
        for track in line.take(self.runs.len()).collect::<Vec<_>>().into_iter().rev() {
            let mut state = None;
            track
                .history
                .iter()
                .try_for_each(|(stamp, entry)| legacy.absorb(&mut state, *stamp, entry))
                .map_err(|error| error.message)?;
        }
        Ok(legacy)
    }

    fn decide_again(&mut self, run: &Run, commit: &Opened<Fact>, cause: &Cause) -> Result<Decision, String> {
        let (mut catalog, mut approvals, mut meters) = (None, BTreeMap::new(), Meters::new());
        let awaited = run.awaited_approvals();
        for (stream, len) in &cause.read {
            match stream.kind() {
                Some(Kind::Catalog) => catalog = Some(self.catalogs.at(*len)?),
                Some(Kind::Approval)
                    if let Some(id) = awaited.iter().find(|id| stream.id().parse().ok() == Some(id.0)) =>
                {
                    approvals
                        .extend(self.approval(*id)?.at_length(*len).map(|approval| (*id, approval.clone())));
                }
                Some(Kind::Meter) => {
                    let meter =
                        self.readings.remove(&(stream.clone(), *len)).or((*len == 0).then(Default::default));
                    meters.insert(
                        MeterKey::of_stream(stream),
                        meter.ok_or_else(|| format!("the bundle lacks its reading of {stream}"))?,
                    );
                }
                _ => {}
            }
        }
        let ending = |(id, len): &(_, u64)| match run.origin.parent {
            // Of a parent, the machine asks only whether it has ended.
            Some(parent) if parent == *id => Ok((*id, run.clone())),
            _ => self
                .runs
                .get(id)
                .and_then(|child| Some((*id, child.endings.get(len)?.clone())))
                .ok_or(format!("run {id} had not ended")),
        };
        let world = World {
            tenant: &self.tenant,
            catalog: &*catalog.ok_or("it did not read the catalog")?,
            files: &cause.files_of(&run.plan),
            approvals: &approvals,
            meters: &meters,
            ended_relatives: &cause.ended.iter().map(ending).collect::<Result<_, _>>()?,
            legacy: self.legacy.as_ref().filter(|_| run.redrives().is_some()),
            platform: cause.platform(),
            calls_end_by: cause.calls_end_by.unwrap_or(Timestamp::NEVER),
        };
        run.decide_again(commit.stamp, cause, &commit.entries, &world)
            .map_err(|error| format!("the machine refuses it: {error}"))
    }
}

/// A value of the right shape, in place of one that is not shown.
fn stand_in(fact: &Fact) -> Json {
    if let Fact::Loop { .. } = fact { Json::of(&[(); 0]) } else { Json::empty_object() }
}
