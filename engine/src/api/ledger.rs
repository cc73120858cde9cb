//! Reading the record: the ledger of decisions, a run's entries, and findings.

use super::Context;
use super::page::{Page, Paging, admits};
use crate::ports::IndexRow;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::catalog::schedule::Schedule;
use countersign_core::finding::{Finding, FindingStatus, Severity};
use countersign_core::ledger::{Change, Entry, Index, Kind, Op, OpStatus, Row};
use countersign_core::machine::{Fact, Run};
use countersign_core::{Error, Hash, Result, RunId, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct DecisionFilter {
    pub run_ref: Option<RunId>,
    pub step_ref: Option<String>,
    pub schedule_ref: Option<String>,
    pub subject_ref: Option<String>,
    pub approval_ref: Option<countersign_core::ApprovalId>,
    pub op: Option<Op>,
    pub op_status: Option<OpStatus>,
}

impl DecisionFilter {
    fn admits(&self, row: &Row) -> bool {
        admits(&self.step_ref, row.step_ref.as_deref().unwrap_or_default())
            && admits(&self.schedule_ref, row.schedule_ref.as_deref().unwrap_or_default())
            && admits(&self.subject_ref, &row.subject_ref)
            && self.approval_ref.is_none_or(|id| Some(id) == row.approval_ref)
            && self.op.is_none_or(|op| op == row.op)
            && self.op_status.is_none_or(|status| status == row.op_status)
    }
}

/// One entry of a run: `kind`, that kind's fields, and its `payload` if it has one.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RunEntry {
    /// The commit's position in the run, and the entry's in the commit.
    pub id: String,
    pub at: Timestamp,
    /// The commit's hash, which covers every commit before it.
    pub commit_hash: Hash,
    #[serde(flatten)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub entry: Entry<Fact>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct FindingFilter {
    pub kind: Option<String>,
    pub severity: Option<Severity>,
    pub status: Option<FindingStatus>,
    pub source: Option<String>,
    pub subject_kind: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Triage {
    pub status: FindingStatus,
}

impl Context {
    pub async fn decisions(&self, filter: &DecisionFilter, paging: &Paging) -> Result<Page<Row>> {
        if let Some(run) = filter.run_ref {
            let rows = self.rows_of_run(run).await?.into_iter().filter(|row| filter.admits(row));
            return Ok(paging.of(rows.map(|row| (row.id.to_string(), row))));
        }
        let index = filter
            .schedule_ref
            .clone()
            .filter(|id| !id.is_empty())
            .map_or(Index::Decisions, Index::DecisionsOfSchedule);
        let select = |stored: IndexRow| async move {
            let row = serde_json::from_slice(&stored.value)
                .map_err(|cause| Error::corrupt(format!("ledger row {}: {cause}", stored.key)))?;
            Ok(Some(row).filter(|row| filter.admits(row)))
        };
        self.page(index, paging, select).await
    }

    pub async fn schedule_decisions(&self, id: &str, paging: &Paging) -> Result<Page<Row>> {
        self.item::<Schedule>(id)?;
        self.decisions(&DecisionFilter { schedule_ref: Some(id.into()), ..Default::default() }, paging).await
    }

    /// Derived from the run's own entries, by the rule that fills the index.
    async fn rows_of_run(&self, id: RunId) -> Result<Vec<Row>> {
        let (run, mut rows) = (self.load_run(id, None).await?, Vec::new());
        self.engine
            .each_commit::<Run>(run.stream(), 0, |commit| {
                rows.extend(Row::of_commit(run.get()?, commit.stamp, &commit.entries));
                Ok(())
            })
            .await?;
        Ok(rows)
    }

    pub async fn run_entries(&self, id: RunId, paging: &Paging) -> Result<Page<RunEntry>> {
        let after = paging.position()?;
        let (mut seq, mut items, mut bytes) = (after.map_or(0, |(seq, _)| seq), Vec::new(), 0);
        loop {
            let (commits, more) = self
                .engine
                .history::<Run>(self.tenant.stream(Kind::Run, id), seq, paging.limit() + 2)
                .await?;
            for commit in commits {
                seq = commit.seq + 1;
                for (position, entry) in commit.entries.into_iter().enumerate() {
                    if after.is_some_and(|after| (commit.seq, position) <= after) {
                        continue;
                    }
                    if items.len() == paging.limit() || bytes > limits::PAGE_BYTES {
                        return Ok(Page {
                            cursor: items.last().map(|last: &RunEntry| last.id.clone()),
                            items,
                            has_more: true,
                        });
                    }
                    bytes += entry.payload.as_ref().map_or(0, |payload| payload.text().len());
                    items.push(RunEntry {
                        id: format!("{}.{position}", commit.seq),
                        at: commit.stamp.at,
                        commit_hash: commit.hash,
                        entry,
                    });
                }
            }
            if !more {
                return Ok(Page { items, cursor: None, has_more: false });
            }
        }
    }

    pub async fn finding(&self, id: &str) -> Result<Finding> {
        self.get(id).await
    }

    pub async fn findings(&self, filter: &FindingFilter, paging: &Paging) -> Result<Page<Finding>> {
        let select = |row: IndexRow| async move {
            let finding: Finding = self.get(row.key).await?;
            let concern = &finding.concern;
            let is_wanted = admits(&filter.kind, &concern.kind)
                && admits(&filter.source, &concern.source)
                && admits(&filter.subject_kind, &concern.subject_kind)
                && filter.severity.is_none_or(|severity| severity == concern.severity)
                && filter.status.is_none_or(|status| status == finding.status);
            Ok(is_wanted.then_some(finding))
        };
        self.page(Index::Findings, paging, select).await
    }

    pub async fn triage(&self, id: &str, triage: &Triage) -> Result<Finding> {
        self.caller.require(Tier::Write)?;
        Ok(transact!(self, |tx| {
            let loaded = tx.load::<Finding>(id).await?;
            let finding = Finding { status: triage.status, ..loaded.get()?.clone() };
            tx.save(&loaded, &finding, Change::Update, &self.caller.actor);
            finding
        }))
    }
}
