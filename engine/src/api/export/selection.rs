//! Which runs, approvals and refusals an export holds. A run belongs to a period if it was unfinished at any time in it.

use super::super::Context;
use crate::ports::Range;
use countersign_core::approval::Approval;
use countersign_core::catalog::schedule::Schedule;
use countersign_core::ledger::{Head, Index, Kind, Leaf, Row, StreamId, key_before, time_of};
use countersign_core::machine::{Remains, Run};
use countersign_core::plan::Subject;
use countersign_core::proof::Scope;
use countersign_core::task::Task;
use countersign_core::workflow::Workflow;
use countersign_core::{Error, Result, Timestamp, limits};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Selection {
    pub scope: Scope,
    /// Those of whatever `scope.workflow` names.
    subjects: Vec<String>,
    /// Last first.
    sources: Vec<Source>,
}

#[derive(Serialize, Deserialize)]
enum Source {
    One(StreamId),
    /// The ids of an index between two keys.
    Listed {
        kind: Kind,
        only_open: bool,
        after: String,
        before: String,
    },
    /// A run that ended as the open ones were listed is in neither list until this is done.
    Checkpoint,
    /// Runs that began before the period and ended in it or since, from this commit of the log on.
    Ended(u64),
}

impl Selection {
    pub fn begin(&mut self, first_log_commit: u64, now: Timestamp) {
        if self.scope.run.is_some() {
            return;
        }
        let (since, until) = (
            self.scope.since.unwrap_or_default(),
            *self.scope.until.insert(self.scope.until.unwrap_or(now).min(now)),
        );
        let listed = |kind, only_open, after, before| Source::Listed {
            kind,
            only_open,
            after: key_before(after),
            before: key_before(before),
        };
        self.sources =
            [Kind::Note, Kind::Approval, Kind::Run].map(|kind| listed(kind, false, since, until)).into();
        if self.scope.since.is_some() {
            self.sources.extend([
                Source::Ended(first_log_commit),
                Source::Checkpoint,
                listed(Kind::Run, true, Timestamp(0), since),
            ]);
        }
    }

    fn admits<'a>(&self, subject: &Subject, mut actions: impl Iterator<Item = &'a String>) -> bool {
        let Scope { workflow, action, .. } = &self.scope;
        workflow.as_ref().is_none_or(|name| subject.name == *name || self.subjects.contains(&subject.id))
            && action.as_ref().is_none_or(|action| actions.any(|reached| reached == action))
    }

    fn admits_run(&self, run: &Remains) -> bool {
        run.subject.kind.needs_approval() && self.admits(&run.subject, run.actions.iter())
    }
}

impl Context {
    pub(super) async fn select(&self, scope: Scope) -> Result<Selection> {
        let (mut subjects, mut sources) = (Vec::new(), Vec::new());
        if let Some(run) = scope.run {
            if scope
                != (Scope { run: scope.run, without_payloads: scope.without_payloads, ..Scope::default() })
            {
                return Err(Error::invalid("give either a run or filters, not both"));
            }
            sources.push(Source::One(self.tenant.stream(Kind::Run, run)));
        }
        if scope.since.is_some_and(|since| since > scope.until.unwrap_or(self.engine.now())) {
            return Err(Error::invalid("the period begins after its end, or in the future"));
        }
        if let Some(name) = &scope.workflow {
            limits::check_name("workflow", name)?;
            let (catalog, tasks) = (self.catalog(), self.all::<Task>(&Index::TasksOf(String::new())).await?);
            let is_id = self.get::<Workflow>(name).await.is_ok()
                || self.get::<Task>(name).await.is_ok()
                || catalog.get::<Schedule>(name).is_ok();
            subjects.extend(is_id.then(|| name.clone()));
            subjects.extend(catalog.workflows.get(name).map(|id| id.0.clone()));
            subjects.extend(tasks.into_iter().filter(|task| task.name == *name).map(|task| task.id));
        }
        Ok(Selection { scope, subjects, sources })
    }

    /// `None` once every source is used up.
    pub(super) async fn next_candidates(&self, selection: &mut Selection) -> Result<Option<Vec<StreamId>>> {
        let Some(source) = selection.sources.pop() else { return Ok(None) };
        Ok(Some(match source {
            Source::One(run) => vec![run],
            Source::Listed { kind, only_open, after, before } => {
                let index = match kind {
                    Kind::Note => Index::Notes,
                    Kind::Approval => Index::Approvals,
                    _ if only_open => Index::OpenRuns,
                    _ => Index::Runs,
                };
                let range = Range { after: Some(&after), descending: false, limit: limits::DEFAULT_PAGE };
                let mut rows = self.engine.store.range(&index.name(self.tenant()), range).await?;
                rows.retain(|row| row.key < before);
                selection.sources.extend(rows.last().map(|last| Source::Listed {
                    kind,
                    only_open,
                    after: last.key.clone(),
                    before,
                }));
                rows.iter().map(|row| self.tenant.stream(kind, &row.key)).collect()
            }
            Source::Checkpoint => self.worker().log_heads().await.map(|_| Vec::new())?,
            Source::Ended(seq) if seq >= self.worker().load_log().await?.chain.len => Vec::new(),
            Source::Ended(seq) => {
                selection.sources.push(Source::Ended(seq + 1));
                let (log, since) = (self.log_at(seq).await?, selection.scope.since);
                let ended =
                    log.leaves.iter().filter(|_| Some(log.at) >= since).filter_map(|leaf| match Leaf::parse(
                        leaf,
                    )? {
                        Leaf::Head(Head { stream, ends_run: true, .. }) => stream.strip_prefix("run/"),
                        _ => None,
                    });
                ended.filter(|id| time_of(id) < since).map(|id| self.tenant.stream(Kind::Run, id)).collect()
            }
        }))
    }

    /// The streams that make a candidate's case, if it has one. What another case is sure to hold has none.
    pub(super) async fn case_of(&self, candidate: StreamId, selection: &Selection) -> Result<Vec<StreamId>> {
        let (scope, id) = (&selection.scope, candidate.id());
        let is_wanted = match candidate.kind() {
            Some(Kind::Run) => {
                let Some(run) = self
                    .load::<Run>(id)
                    .await?
                    .state
                    .map(|run| run.remains())
                    .filter(|run| selection.admits_run(run))
                else {
                    return Ok(Vec::new());
                };
                if let Some(parent) = run.origin.parent.filter(|_| scope.run.is_none()) {
                    let parent = self.get::<Run>(parent).await?.remains();
                    if selection.admits_run(&parent)
                        && parent.finished_at.is_none_or(|at| Some(at) >= scope.since)
                    {
                        return Ok(Vec::new());
                    }
                }
                let line = self.worker().line_to(run.origin.id).await?;
                return Ok(line.into_iter().map(|run| self.tenant.stream(Kind::Run, run)).collect());
            }
            Some(Kind::Approval) => match self.load::<Approval>(id).await?.state {
                Some(approval)
                    if approval
                        .terms
                        .run()
                        .or(approval.spent_by)
                        .is_none_or(|run| time_of(&run.to_string()) >= scope.until) =>
                {
                    approval
                        .plan()?
                        .map_or(!scope.is_filtered(), |plan| selection.admits(&plan.subject, plan.actions()))
                }
                _ => false,
            },
            // A refusal names no action, and a refused vote no workflow, so those filters keep them all.
            _ => self.load::<Row>(id).await?.state.is_some_and(|row| {
                scope.workflow.is_none()
                    || row.subject_kind == "approval"
                    || selection.subjects.contains(&row.subject_ref)
            }),
        };
        Ok(is_wanted.then_some(candidate).into_iter().collect())
    }
}
