//! Holds a bundle's streams against the log. Every leaf since the start of its scope is shown, so a history that was
//! dropped, cut or rewritten leaves one that nothing in the bundle answers to.

use super::{Checkpoint, Opening, Report};
use crate::ledger::{Head, Leaf, StreamId, Tree, time_of};
use crate::{Hash, Timestamp};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Coverage {
    tree: Tree,
    /// No leaf that is not shown was logged later. `None` if all are shown.
    hidden_until: Option<Timestamp>,
    logged_at: Timestamp,
    restores: Vec<Timestamp>,
    kept_root: Option<Hash>,
    streams: HashMap<Box<str>, Logged>,
}

#[derive(Default)]
struct Logged {
    heads: Vec<(u64, Hash)>,
    line: u64,
    is_required: bool,
    /// How much of it the bundle holds.
    shown: u64,
}

impl Coverage {
    pub fn new(opening: &Opening, kept: Option<&Checkpoint>) -> Result<Self, String> {
        if !opening.before.is_well_formed() {
            return Err("the log's frontier does not fit its size".into());
        }
        let tree = opening.before.clone();
        let kept_root = kept.filter(|kept| kept.size == tree.size).map(|_| tree.root());
        Ok(Self {
            hidden_until: (tree.size > 0).then_some(Timestamp::NEVER),
            tree,
            kept_root,
            ..Self::default()
        })
    }

    pub fn take_leaf(
        &mut self,
        text: &str,
        line: u64,
        report: &Report,
        kept: Option<&Checkpoint>,
    ) -> Result<(), String> {
        self.tree.push(text.as_bytes());
        if kept.is_some_and(|kept| kept.size == self.tree.size) {
            self.kept_root = Some(self.tree.root());
        }
        match Leaf::parse(text).ok_or_else(|| format!("`{text:.200}` is not a leaf"))? {
            Leaf::Time(at) => {
                self.logged_at = at.max(self.logged_at);
                // Past the kept checkpoint, a time could have been made up to disown the leaves before it.
                let floor =
                    kept.filter(|kept| kept.size < self.tree.size).map(|kept| kept.at).unwrap_or_default();
                self.hidden_until = self.hidden_until.map(|until| until.min(self.logged_at.max(floor)));
            }
            Leaf::Restored => self.restores.push(self.logged_at),
            Leaf::Head(Head { stream, len, hash, ends_run }) => {
                let (scope, began) = (&report.scope, stream.split_once('/').and_then(|(_, id)| time_of(id)));
                let is_in_scope = |began| {
                    scope.spans(began)
                        || ends_run
                            && scope.since.is_some_and(|since| began < since && since <= self.logged_at)
                };
                let logged = self.streams.entry(stream.into()).or_insert_with(|| Logged {
                    heads: Vec::with_capacity(1),
                    line,
                    ..Logged::default()
                });
                logged.is_required |= !scope.is_filtered() && began.is_some_and(is_in_scope);
                logged.heads.push((len, hash));
            }
        }
        Ok(())
    }

    /// Once all the leaves are read: the inclusion proof, and with a kept checkpoint the consistency proof.
    pub fn check_tree(&mut self, report: &mut Report, kept: Option<&Checkpoint>) {
        self.streams.values_mut().for_each(|logged| logged.heads.sort_unstable());
        let Some(own) = report.checkpoint.clone() else { return };
        if (self.tree.size, self.tree.root()) != (own.size, own.root) {
            report.fail(1, "the checkpoint", "the leaves that follow do not add up to its root");
        }
        let start = report
            .scope
            .run
            .and_then(|run| time_of(&run.to_string()))
            .or(report.scope.since)
            .unwrap_or_default();
        if self.hidden_until.is_some_and(|until| until >= start)
            && (kept.is_some() || !report.scope.is_filtered())
        {
            report.fail(
                1,
                "the log",
                format!("its leaves since {start} are not all shown; export again with --checkpoint"),
            );
        }
        report
            .notes
            .extend(self.restores.iter().map(|at| format!("The store was restored from a backup at {at}.")));
        let Some(kept) = kept else { return };
        let restored = if kept.epoch < own.epoch {
            "; the store has been restored from a backup since, which loses all that followed the backup"
        } else {
            ""
        };
        let older =
            if own.at < kept.at { "; if the bundle is simply the older, ask for a new one" } else { "" };
        let why = match self.kept_root {
            _ if kept.tenant != own.tenant => {
                format!("it is of tenant {}, and the bundle of {}", kept.tenant, own.tenant)
            }
            Some(root) if root == kept.root => {
                return report
                    .notes
                    .push(format!("The log extends the checkpoint that you kept, of {}.", kept.at));
            }
            Some(_) => format!(
                "the log was rewritten: its first {} leaves are not those that were signed at {}{restored}",
                kept.size, kept.at
            ),
            None if kept.size > self.tree.size => format!(
                "the log is cut short: it has {} leaves at {}, and had {} at {}{restored}{older}",
                self.tree.size, own.at, kept.size, kept.at
            ),
            None => "it is older than the leaves that are shown; export again with --checkpoint".into(),
        };
        report.fail(1, "the kept checkpoint", why);
    }

    /// Says whether the stream is new to the bundle. One that is repeated is checked again, and counted once.
    pub fn take_commit(&mut self, stream: &StreamId, len: u64, hash: Hash) -> Result<bool, String> {
        let name = stream.within_tenant();
        if !self.streams.contains_key(name) {
            self.streams.insert(name.into(), Logged::default());
        }
        let logged = self.streams.get_mut(name).expect("it was just put there");
        let is_new = len > logged.shown;
        logged.shown = logged.shown.max(len);
        let at_this_length = logged.heads[logged.heads.partition_point(|(logged, _)| *logged < len)..].iter();
        match at_this_length.take_while(|(logged, _)| *logged == len).all(|(_, head)| *head == hash) {
            true => Ok(is_new),
            false => Err("the history was rewritten: the log holds another hash for this commit".into()),
        }
    }

    pub fn finish(self, report: &mut Report) {
        let mut streams: Vec<_> = self.streams.iter().collect();
        streams.sort_unstable_by_key(|(name, logged)| (logged.line, *name));
        let (mut unlogged, mut older) = (0, 0);
        for (name, Logged { heads, line, is_required, shown }) in streams {
            let logged = heads.last().map_or(0, |(len, _)| *len);
            if *shown == 0 && *is_required {
                report.fail(*line, name, "it was dropped: the log names it, and the bundle lacks it");
            } else if *shown > 0 && *shown < logged {
                report.fail(
                    *line,
                    name,
                    format!("its tail was cut: the log holds {logged} commits, and the bundle {shown}"),
                );
            }
            if let Some(id) = name.strip_prefix("run/").filter(|_| *shown > 0) {
                unlogged += u64::from(*shown > logged);
                older += u64::from(self.hidden_until.is_some_and(|until| time_of(id) <= Some(until)));
            }
        }
        if let Some(run) = report
            .scope
            .run
            .filter(|run| self.streams.get(&*format!("run/{run}")).is_none_or(|it| it.shown == 0))
        {
            report.fail(1, format!("run/{run}"), "the bundle is of this run, and lacks it");
        }
        if unlogged > 0 {
            report.notes.push(format!("{unlogged} run(s) have commits that no leaf shown covers. The bundle's signature alone vouches for those."));
        }
        if older > 0 {
            report.notes.push(format!("{older} run(s) began before the leaves that are shown, so their earlier heads were not compared."));
        }
    }
}
