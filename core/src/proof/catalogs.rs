//! The catalog as it was at any length, for replays.

use crate::catalog::{Catalog, Edit, EditKind};
use crate::ledger::Entry;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Runs come roughly in the order of time, so a few versions serve nearly all of them.
const VERSIONS: usize = 16;

#[derive(Default)]
pub(super) struct Catalogs {
    commits: Vec<Vec<Entry<Edit>>>,
    versions: BTreeMap<usize, Arc<Catalog>>,
}

impl Catalogs {
    pub fn push(&mut self, entries: Vec<Entry<Edit>>) {
        self.commits.push(entries);
    }

    pub fn at(&mut self, len: u64) -> Result<Arc<Catalog>, String> {
        let len = len as usize;
        let commits = self.commits.get(..len).ok_or("the bundle lacks the catalog that it read")?;
        let (from, mut catalog) = self
            .versions
            .range(..=len)
            .next_back()
            .map(|(from, catalog)| (*from, catalog.clone()))
            .unwrap_or_default();
        for entry in commits[from..].iter().flatten() {
            match entry.fact.is_private() && entry.fact.kind == EditKind::Put {
                true => Arc::make_mut(&mut catalog).edit_unseen(&entry.fact),
                false => Arc::make_mut(&mut catalog)
                    .edit(entry)
                    .map_err(|error| format!("the catalog that it read: {error}"))?,
            }
        }
        if from < len && self.versions.len() == VERSIONS {
            self.versions.pop_first();
        }
        self.versions.insert(len, catalog.clone());
        Ok(catalog)
    }
}
