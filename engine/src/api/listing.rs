//! Lists as Julep's SDK pages through them: by offset, newest first, until a page is empty.

use super::Context;
use crate::ports::Range;
use countersign_core::ledger::{Fold, Index};
use countersign_core::{Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct Items<T> {
    pub items: Vec<T>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Asc,
    #[default]
    Desc,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SortBy {
    #[default]
    CreatedAt,
    UpdatedAt,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Window {
    /// 100 by default; more than 1,000 counts as 1,000.
    pub limit: Option<usize>,
    pub offset: usize,
    /// Executions and transitions are always in the order of their creation.
    pub sort_by: SortBy,
    pub direction: Direction,
    /// Only for transitions.
    pub scope_id: Option<uuid::Uuid>,
}

impl Window {
    pub(super) fn limit(&self) -> usize {
        self.limit.unwrap_or(limits::DEFAULT_PAGE).min(limits::PAGE)
    }

    /// `items` are oldest first, each with the time of its last change.
    pub(super) fn of<T>(&self, mut items: Vec<(Timestamp, T)>) -> Items<T> {
        if self.sort_by == SortBy::UpdatedAt {
            items.sort_by_key(|(updated_at, _)| *updated_at);
        }
        if self.direction == Direction::Desc {
            items.reverse();
        }
        Items {
            items: items.into_iter().skip(self.offset).take(self.limit()).map(|(_, item)| item).collect(),
        }
    }
}

impl Context {
    /// Up to `count` keys of an index, after the first `skipped`.
    pub(super) async fn keys(
        &self,
        index: &Index,
        descending: bool,
        mut skipped: usize,
        count: usize,
    ) -> Result<Vec<String>> {
        let (index, mut keys, mut after) = (index.name(self.tenant()), Vec::new(), None);
        loop {
            let limit = skipped.saturating_add(count - keys.len()).min(limits::PAGE);
            let rows =
                self.engine.store.range(&index, Range { after: after.as_deref(), descending, limit }).await?;
            let found = rows.len();
            after = rows.last().map(|row| row.key.clone());
            keys.extend(rows.into_iter().skip(skipped).map(|row| row.key));
            skipped = skipped.saturating_sub(found);
            if found < limit || keys.len() == count {
                return Ok(keys);
            }
        }
    }

    /// For records whose ids the caller may choose, and which must therefore be sorted here.
    pub(super) async fn all<S: Fold>(&self, index: &Index) -> Result<Vec<S>> {
        let mut records = Vec::new();
        for key in self.keys(index, false, 0, usize::MAX).await? {
            records.push(self.get(key).await?);
        }
        Ok(records)
    }
}
