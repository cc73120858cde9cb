//! A run's snapshots. Their size follows what the run is doing, not how long it has gone on: large values and
//! a long loop's results stay in the commits that recorded them.

use super::Fact;
use super::state::{Flow, Run};
use super::task::{Doing, FrameId, Move, Transition};
use crate::json::Identity;
use crate::ledger::{Address, Chain, Entry, Snapshot, Stamp, Stored};
use crate::{CommitId, Json, limits};
use std::collections::HashMap;

/// Commits from one snapshot of a small state to the next.
const INTERVAL: u64 = 32;
/// A state with more frames and finished steps than this is taken less often, in proportion.
const SMALL_STATE: usize = 128;
const LARGE_BYTES: usize = 4 << 10;

/// Where the fold stands in its stream, and where its large values came from.
#[derive(Clone, Debug, Default)]
pub(super) struct Sources {
    commit: Option<CommitId>,
    pub latest: Address,
    large: rpds::HashTrieMapSync<Identity, Address>,
}

impl Sources {
    pub fn after_first(stamp: Stamp) -> Self {
        Self { commit: Some(stamp.id), ..Self::default() }
    }

    pub fn note(&mut self, stamp: Stamp, payload: Option<&Json>) {
        let (seq, entry) = self.latest;
        self.latest =
            if self.commit.replace(stamp.id) == Some(stamp.id) { (seq, entry + 1) } else { (seq + 1, 0) };
        if let Some(large) = payload.filter(|payload| payload.text().len() > LARGE_BYTES).map(Json::identity)
            && !self.large.contains_key(&large)
        {
            self.large.insert_mut(large, self.latest);
        }
    }
}

impl Run {
    /// The snapshot to store with the commit that ends `chain`, if one is due.
    pub fn snapshot(&self, chain: &Chain) -> Option<Snapshot> {
        let interval = || {
            let frames = self.task_state().into_iter().flat_map(|task| task.frames.values());
            let size: usize =
                frames.map(|frame| 1 + frame.history.as_ref().map_or(0, |steps| steps.len())).sum();
            INTERVAL * size.div_ceil(SMALL_STATE).next_power_of_two() as u64
        };
        let is_due = match self.status.has_ended() {
            true => chain.len >= INTERVAL && self.erased.is_none(),
            false => chain.len.is_multiple_of(INTERVAL) && chain.len.is_multiple_of(interval()),
        };
        is_due.then(|| self.packed(chain))
    }

    pub(super) fn packed(&self, chain: &Chain) -> Snapshot {
        let (mut run, mut values, mut positions) = (self.clone(), Vec::new(), HashMap::new());
        run.shelve_results();
        run.each_value(&mut |value| {
            let position = *positions.entry(value.identity()).or_insert_with_key(|identity| {
                values.push(
                    self.sources
                        .large
                        .get(identity)
                        .map_or(Stored::Here(value.clone()), |at| Stored::At(*at)),
                );
                values.len() - 1
            });
            *value = Json::of(&position);
        });
        Snapshot { len: chain.len, head: chain.head, state: Json::of(&run), values }
    }

    pub(super) fn unpack(&mut self, snapshot: &Snapshot, values: &[Json]) -> Option<()> {
        let mut run = Self { plan: self.plan.clone(), ..snapshot.state.parse().ok()? };
        let mut is_whole = true;
        run.each_value(
            &mut |value| match value.parse().ok().and_then(|position: usize| values.get(position)) {
                Some(found) => *value = found.clone(),
                None => is_whole = false,
            },
        );
        run.sources.latest = (snapshot.len - 1, 0);
        for (stored, value) in snapshot.values.iter().zip(values) {
            if let Stored::At(address) = stored {
                run.sources.large.insert_mut(value.identity(), *address);
            }
        }
        is_whole.then(|| *self = run)
    }

    fn shelve_results(&mut self) {
        let Flow::Task(task) = &mut self.flow else { return };
        task.each_frame(|frame| {
            if let Doing::Looping(looping) = &mut frame.doing
                && (looping.is_shelved || looping.results.size() > limits::PARALLELISM)
            {
                (looping.is_shelved, looping.results) = (true, Default::default());
            }
        });
    }

    fn each_value(&mut self, visit: &mut dyn FnMut(&mut Json)) {
        self.output.iter_mut().for_each(&mut *visit);
        self.calls.values_mut().for_each(|call| visit(&mut call.arguments));
        match &mut self.flow {
            Flow::Graph(steps) => steps.iter_mut().flat_map(|step| &mut step.reply).for_each(visit),
            Flow::Task(task) => task.each_value(visit),
        }
    }

    pub fn recall_of_main(&self) -> Option<Recall> {
        let Doing::Looping(looping) = &self.task_state()?.frames.get(&0)?.doing else { return None };
        Some(Recall::new(0, looping.began))
    }

    pub fn put_back(&mut self, recall: Recall) {
        if let Flow::Task(task) = &mut self.flow
            && let Some(Doing::Looping(looping)) =
                task.frames.get_mut(&recall.frame).map(|frame| &mut frame.doing)
        {
            recall
                .results
                .into_iter()
                .for_each(|(position, result)| looping.results.insert_mut(position, result));
            looping.is_shelved = false;
        }
    }
}

/// Gathers a loop's results from the run's commits.
#[derive(Clone, Debug)]
pub struct Recall {
    /// The commit in which the loop began.
    pub since: u64,
    frame: FrameId,
    first_branch: FrameId,
    open: HashMap<FrameId, usize>,
    results: Vec<(usize, Json)>,
}

impl Recall {
    pub(super) fn new(frame: FrameId, (since, first_branch): (u64, FrameId)) -> Self {
        Self { since, frame, first_branch, open: HashMap::new(), results: Vec::new() }
    }

    pub fn in_order(mut self) -> Vec<Json> {
        self.results.sort_by_key(|(position, _)| *position);
        self.results.into_iter().map(|(_, result)| result).collect()
    }

    pub fn read(&mut self, entry: &Entry<Fact>) {
        match &entry.fact {
            Fact::Transition(Move { frame, opens: Some((parent, _, position)), .. })
                if *parent == self.frame && *frame >= self.first_branch =>
            {
                self.open.insert(*frame, *position);
            }
            Fact::Transition(Move { frame, r#type: Transition::FinishBranch, .. }) => {
                self.results.extend(self.open.remove(frame).zip(entry.payload.clone()));
            }
            _ => {}
        }
    }
}
