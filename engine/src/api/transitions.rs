//! Reading an execution's transitions, at a cost that follows the page and not the history.

use super::Context;
use super::listing::{Direction, Items, Window};
use crate::streams::Loaded;
use countersign_core::machine::{Run, TransitionRow};
use countersign_core::{Error, Result, RunId, limits};
use std::ops::Range;

/// Commits read at once.
const STRIDE: usize = 16;

impl Context {
    /// A page may be short of its limit, if its outputs are large.
    pub async fn transitions(&self, run: RunId, window: &Window) -> Result<Items<TransitionRow>> {
        let run = &self.load_run(run, None).await?;
        let count = self.as_execution(run.get()?)?.transition_count;
        let (is_newest_first, mut items, mut bytes) = (window.direction == Direction::Desc, Vec::new(), 0);
        // With a filter, the offset counts matching rows, which must be read to be counted.
        let (mut passed, mut to_skip) =
            if window.scope_id.is_some() { (0, window.offset) } else { (window.offset as u64, 0) };
        while passed < count && items.len() < window.limit() && bytes < limits::PAGE_BYTES {
            let next = count.min(passed + window.limit().min(limits::DEFAULT_PAGE) as u64);
            let mut rows = self
                .numbered(run, if is_newest_first { count - next..count - passed } else { passed..next })
                .await?;
            if is_newest_first {
                rows.reverse();
            }
            rows.retain(|row| window.scope_id.is_none_or(|scope| row.current.scope_id == scope));
            let skipped = to_skip.min(rows.len());
            bytes += rows[skipped..]
                .iter()
                .flat_map(|row| &row.output)
                .map(|output| output.text().len())
                .sum::<usize>();
            items.extend(rows.into_iter().skip(skipped));
            (passed, to_skip) = (next, to_skip - skipped);
        }
        items.truncate(window.limit());
        Ok(Items { items })
    }

    pub async fn transition(&self, run: RunId, id: &str) -> Result<TransitionRow> {
        let number = id.parse().ok().and_then(|id| TransitionRow::number_in(run, id));
        let window = Window {
            limit: Some(1),
            offset: number.map_or(usize::MAX, |number| number as usize),
            direction: Direction::Asc,
            ..Window::default()
        };
        self.transitions(run, &window).await?.items.pop().ok_or_else(|| Error::not_found("transition", id))
    }

    /// Finds the first of them by bisecting the run's commits.
    async fn numbered(&self, run: &Loaded<Run>, wanted: Range<u64>) -> Result<Vec<TransitionRow>> {
        let (mut low, mut high) = (0, run.chain.len);
        while high - low > STRIDE as u64 {
            let middle = low + (high - low) / 2;
            match self.rows_from(run, middle).await?.0.first() {
                Some(row) if row.number <= wanted.start => low = middle,
                _ => high = middle,
            }
        }
        let (mut found, mut from) = (Vec::new(), Some(low));
        while let Some(seq) = from.filter(|_| (found.len() as u64) < wanted.end - wanted.start) {
            let (rows, next) = self.rows_from(run, seq).await?;
            found.extend(rows.into_iter().filter(|row| wanted.contains(&row.number)));
            from = next;
        }
        Ok(found)
    }

    /// The first rows from a commit on, and the commit to go on from.
    async fn rows_from(
        &self,
        loaded: &Loaded<Run>,
        mut seq: u64,
    ) -> Result<(Vec<TransitionRow>, Option<u64>)> {
        let run = loaded.get()?;
        loop {
            let (commits, more) = self.engine.history::<Run>(loaded.stream().clone(), seq, STRIDE).await?;
            seq += commits.len() as u64;
            let rows: Vec<_> = commits
                .iter()
                .flat_map(|commit| TransitionRow::of_commit(run, commit.stamp, &commit.entries))
                .collect();
            if !rows.is_empty() || !more {
                return Ok((rows, more.then_some(seq)));
            }
        }
    }
}
