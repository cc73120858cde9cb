//! Reading streams: checking their commits, and folding them into state.

use crate::Engine;
use crate::ports::{Slice, Span};
use countersign_core::ledger::{Chain, Fold, KeySeed, Kind, Opened, Stored, StreamId};
use countersign_core::machine::{Recall, Run};
use countersign_core::{Error, Result};

/// Commits asked for at once.
const READ_AHEAD: usize = 512;

/// A stream's state, and the end of its chain when it was read.
#[derive(Clone, Debug)]
pub(crate) struct Loaded<S> {
    pub chain: Chain,
    pub seed: KeySeed,
    /// Of the payloads that went into `state`: a bound on the memory that it holds.
    pub bytes: usize,
    /// `None` for a stream that does not exist yet.
    pub state: Option<S>,
}

impl<S: Fold> Loaded<S> {
    pub fn stream(&self) -> &StreamId {
        &self.chain.stream
    }

    pub fn get(&self) -> Result<&S> {
        self.state.as_ref().ok_or_else(|| Error::not_found(S::KIND.name(), self.stream().id()))
    }

    pub fn into_state(self) -> Result<S> {
        self.get()?;
        Ok(self.state.expect("just checked"))
    }

    fn fold(&mut self, slice: Slice) -> Result<()> {
        for commit in slice.commits {
            if !self.is_self_contained() && commit.seq != self.chain.len {
                return Err(Error::corrupt(format!(
                    "commit {} of {} is missing",
                    self.chain.len,
                    self.stream()
                )));
            }
            self.bytes = if S::SELF_CONTAINED { 0 } else { self.bytes } + commit.sealed.len();
            let opened = self.chain.open(commit)?;
            opened
                .entries
                .iter()
                .try_for_each(|entry| S::apply(&mut self.state, opened.stamp, entry))
                .map_err(|error| Error {
                    message: format!("commit {} of {}: {error}", opened.seq, self.chain.stream),
                    ..error
                })?;
        }
        Ok(())
    }

    /// An erasure holds all that is left of a run.
    fn is_self_contained(&self) -> bool {
        S::SELF_CONTAINED || S::KIND == Kind::Run && self.chain.is_erased
    }

    fn rest(&self) -> Span {
        if self.is_self_contained() {
            Span::Last
        } else {
            Span::From { seq: self.chain.len, limit: READ_AHEAD }
        }
    }
}

pub(crate) fn snapshot_name(stream: &StreamId) -> String {
    format!("{stream}/snapshot")
}

impl Engine {
    /// A stream that nobody has written yet.
    pub(crate) fn blank<S>(&self, stream: StreamId) -> Loaded<S> {
        self.under_seed(stream, KeySeed(rand::random()))
    }

    fn under_seed<S>(&self, stream: StreamId, seed: KeySeed) -> Loaded<S> {
        let mut chain = Chain::new(stream, self.key.derive(seed.0));
        chain.is_erased = seed == KeySeed::DESTROYED;
        Loaded { chain, seed, bytes: 0, state: None }
    }

    /// The start of a stream's chain, if the stream exists.
    pub(crate) async fn chain_of(&self, stream: &StreamId) -> Result<Option<Chain>> {
        Ok(self.store.seed(stream).await?.map(|seed| self.under_seed::<()>(stream.clone(), seed).chain))
    }

    /// A stream that was read or written lately is only caught up.
    pub(crate) async fn load<S: Fold>(&self, stream: StreamId) -> Result<Loaded<S>> {
        let loaded = match self.recent.get::<S>(&stream) {
            None => Box::pin(self.read_whole(stream)).await?,
            Some(known) => match self.newer(&known).await? {
                None => return Ok(known),
                Some(newer) => newer,
            },
        };
        self.recent.put(&loaded);
        Ok(loaded)
    }

    async fn read_whole<S: Fold>(&self, stream: StreamId) -> Result<Loaded<S>> {
        let Some(seed) = self.store.seed(&stream).await? else { return Ok(self.blank(stream)) };
        let mut loaded = self.under_seed(stream, seed);
        if S::KIND == Kind::Run
            && !loaded.chain.is_erased
            && let Some(restored) = Box::pin(self.restore(&loaded)).await?
        {
            loaded = restored;
        }
        let slice = self.store.read(loaded.stream(), loaded.rest()).await?;
        self.fold_to_end(loaded, slice).await
    }

    /// The stream as of its snapshot, if it has one that can be read.
    async fn restore<S: Fold>(&self, blank: &Loaded<S>) -> Result<Option<Loaded<S>>> {
        let stored = self.store.blob(&snapshot_name(blank.stream())).await?;
        let Some(snapshot) = stored.and_then(|stored| blank.chain.open_snapshot(&stored)) else {
            return Ok(None);
        };
        let read = |seq| self.store.read(blank.stream(), Span::From { seq, limit: 1 });
        let (mut loaded, mut values) = (blank.clone(), Vec::new());
        loaded.fold(read(0).await?)?;
        let mut opened: Option<Opened<S::Fact>> = None;
        for stored in &snapshot.values {
            let value = match *stored {
                Stored::Here(ref value) => Some(value.clone()),
                Stored::At((seq, entry)) => {
                    if opened.as_ref().is_none_or(|opened| opened.seq != seq) {
                        opened = read(seq)
                            .await?
                            .commits
                            .pop()
                            .map(|commit| blank.chain.clone().open(commit))
                            .transpose()?;
                    }
                    opened.as_ref().and_then(|opened| opened.entries.get(entry)?.payload.clone())
                }
            };
            let Some(value) = value else { return Ok(None) };
            loaded.bytes += value.text().len();
            values.push(value);
        }
        (loaded.chain.len, loaded.chain.head) = (snapshot.len, snapshot.head);
        Ok(loaded.state.as_mut().and_then(|state| state.restore(&snapshot, &values)).map(|()| loaded))
    }

    /// Hands over each of a stream's commits from `seq` on.
    pub(crate) async fn each_commit<S: Fold>(
        &self,
        stream: &StreamId,
        mut seq: u64,
        mut visit: impl FnMut(Opened<S::Fact>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let (commits, more) = self.history::<S>(stream.clone(), seq, READ_AHEAD).await?;
            seq += commits.len() as u64;
            commits.into_iter().try_for_each(&mut visit)?;
            if !more {
                return Ok(());
            }
            tokio::task::yield_now().await;
        }
    }

    /// Gathers a loop's results from a run's commits before `end`.
    pub(crate) async fn recall(&self, run: &StreamId, mut recall: Recall, end: u64) -> Result<Recall> {
        self.each_commit::<Run>(run, recall.since, |commit| {
            commit.entries.iter().filter(|_| commit.seq < end).for_each(|entry| recall.read(entry));
            Ok(())
        })
        .await?;
        Ok(recall)
    }

    /// The same stream with what has been appended since, if anything has.
    pub(crate) async fn newer<S: Fold>(&self, known: &Loaded<S>) -> Result<Option<Loaded<S>>> {
        let slice = self.store.read(known.stream(), known.rest()).await?;
        match slice.commits.last() {
            Some(_) if known.chain.len == 0 => {
                Box::pin(self.read_whole(known.stream().clone())).await.map(Some)
            }
            Some(last) if last.seq >= known.chain.len => {
                Box::pin(self.fold_to_end(known.clone(), slice)).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(crate) async fn refresh<S: Fold>(&self, known: &mut Loaded<S>) -> Result<()> {
        if let Some(newer) = self.newer(known).await? {
            *known = newer;
        }
        Ok(())
    }

    async fn fold_to_end<S: Fold>(&self, mut loaded: Loaded<S>, mut slice: Slice) -> Result<Loaded<S>> {
        loop {
            let more = slice.more;
            loaded.fold(slice)?;
            if !more {
                return Ok(loaded);
            }
            tokio::task::yield_now().await;
            slice = self.store.read(loaded.stream(), loaded.rest()).await?;
        }
    }

    /// Some of a stream's commits from `seq` on, opened, and whether there are more.
    pub(crate) async fn history<S: Fold>(
        &self,
        stream: StreamId,
        seq: u64,
        limit: usize,
    ) -> Result<(Vec<Opened<S::Fact>>, bool)> {
        let mut chain =
            self.chain_of(&stream).await?.ok_or_else(|| Error::not_found(S::KIND.name(), stream.id()))?;
        let slice = self.store.read(&stream, Span::From { seq, limit }).await?;
        Ok((slice.commits.into_iter().map(|commit| chain.open(commit)).collect::<Result<_>>()?, slice.more))
    }
}
