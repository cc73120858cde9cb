//! Pages. A cursor is the key of the last item, so no item that stays put is repeated or skipped.

use super::Context;
use crate::ports::{IndexRow, Range};
use countersign_core::ledger::Index;
use countersign_core::{Error, Result, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    pub has_more: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Oldest,
    Newest,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// 100 by default; more than 1,000 counts as 1,000.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
    #[serde(default)]
    pub order: Order,
}

impl Paging {
    pub(super) fn limit(&self) -> usize {
        self.limit.filter(|limit| *limit > 0).unwrap_or(limits::DEFAULT_PAGE).min(limits::PAGE)
    }

    pub(super) fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref().filter(|cursor| !cursor.is_empty())
    }

    /// The cursor of a list that follows a stream: a commit, and an entry within it.
    pub(super) fn position(&self) -> Result<Option<(u64, usize)>> {
        if self.order == Order::Newest {
            return Err(Error::invalid("this list comes oldest first only"));
        }
        let parse = |cursor: &str| {
            cursor
                .split_once('.')
                .and_then(|(seq, entry)| Some((seq.parse::<u32>().ok()?.into(), entry.parse().ok()?)))
        };
        self.cursor().map(|cursor| parse(cursor).ok_or_else(Self::bad_cursor)).transpose()
    }

    fn bad_cursor() -> Error {
        Error::invalid("`cursor` is not one that this list gave out")
    }

    /// `items` are in the order asked for, start after the cursor, and go past the limit if there are more.
    pub(super) fn finish<T>(&self, mut items: Vec<(String, T)>) -> Page<T> {
        let has_more = items.len() > self.limit();
        items.truncate(self.limit());
        let cursor = items.last().filter(|_| has_more).map(|(key, _)| key.clone());
        Page { items: items.into_iter().map(|(_, item)| item).collect(), cursor, has_more }
    }

    /// Pages through a list that is all in memory, by its items' keys.
    pub(super) fn of<T>(&self, items: impl IntoIterator<Item = (String, T)>) -> Page<T> {
        let is_ahead = |key: &str| {
            self.cursor()
                .is_none_or(|cursor| if self.order == Order::Newest { key < cursor } else { key > cursor })
        };
        let mut items: Vec<_> = items.into_iter().filter(|(key, _)| is_ahead(key)).collect();
        items.sort_by(|left, right| left.0.cmp(&right.0));
        if self.order == Order::Newest {
            items.reverse();
        }
        self.finish(items)
    }
}

impl<T> Page<T> {
    pub(super) fn with_items<U>(self, items: Vec<U>) -> Page<U> {
        Page { items, cursor: self.cursor, has_more: self.has_more }
    }
}

impl Context {
    /// Reads on through an index until the page is full of the rows that `select` keeps.
    pub(super) async fn page<T, F>(
        &self,
        index: Index,
        paging: &Paging,
        select: impl Fn(IndexRow) -> F,
    ) -> Result<Page<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let (index, limit) = (index.name(self.tenant()), paging.limit());
        let (mut after, mut items) = (paging.cursor().map(str::to_owned), Vec::new());
        if after.as_deref().is_some_and(|cursor| cursor.parse::<uuid::Uuid>().is_err()) {
            return Err(Paging::bad_cursor());
        }
        loop {
            let range = Range {
                after: after.as_deref(),
                descending: paging.order == Order::Newest,
                limit: limit.max(limits::DEFAULT_PAGE) + 1,
            };
            let rows = self.engine.store.range(&index, range).await?;
            let is_last = rows.len() < range.limit;
            for row in rows {
                let key = after.insert(row.key.clone());
                items.extend(select(row).await?.map(|item| (key.clone(), item)));
                if items.len() > limit {
                    return Ok(paging.finish(items));
                }
            }
            if is_last {
                return Ok(paging.finish(items));
            }
            tokio::task::yield_now().await;
        }
    }
}

/// A filter that is absent or empty lets everything through.
pub(super) fn admits(filter: &Option<String>, value: &str) -> bool {
    filter.as_deref().is_none_or(|wanted| wanted.is_empty() || wanted == value)
}
