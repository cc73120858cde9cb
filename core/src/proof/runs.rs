//! Checks that whatever a run did had an approval. These checks read only facts, and the plan where there is one, so they
//! hold for a run that cannot be replayed.

use super::case::Case;
use super::{Outline, narration};
use crate::approval::{Approval, ApprovalStatus, Purpose, Standing};
use crate::catalog::Catalog;
use crate::ledger::{Entry, GateStatus, Shown, Stamp};
use crate::machine::{Fact, Origin, Run, RunStatus, StepStatus, Transition};
use crate::plan::Plan;
use crate::{Actor, ApprovalId, RunId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// What is known of a run so far.
pub(super) struct Track {
    pub origin: Arc<Origin>,
    pub plan: Option<Arc<Plan>>,
    /// Absent without a plan.
    pub state: Option<Run>,
    /// The state at each length since its end, for its relatives.
    pub endings: BTreeMap<u64, Run>,
    /// Whether every payload so far is shown.
    pub is_whole: bool,
    pub is_erased: bool,
    /// Kept only where a later run may take over its results.
    pub history: Vec<(Stamp, Entry<Fact>)>,
    status: RunStatus,
    approvers: Vec<Actor>,
    /// Who approved each gate that it has passed, and each single call.
    passed: HashMap<String, Vec<Actor>>,
    /// Whether another run came before it in its case.
    pub may_be_retry: bool,
    /// Each open branch's last transition, where there is no state to hold that.
    branches: HashMap<u64, Transition>,
    /// The runs of its `task` steps, each with its step.
    tasks: HashMap<RunId, String>,
}

impl Track {
    /// Everyone whose approval a step had to have.
    pub fn approvers_of(&self, step: &str) -> Vec<Actor> {
        let (mut all, mut before) = (self.approvers.clone(), vec![step]);
        for planned in self.plan.iter().flat_map(|plan| plan.steps().iter().rev()) {
            if before.contains(&planned.r#ref.as_str()) {
                before.extend(planned.depends_on.iter().map(String::as_str));
            }
        }
        all.extend(before.iter().filter_map(|step| self.passed.get(*step)).flatten().cloned());
        all.sort();
        all.dedup();
        all
    }
}

fn require(condition: bool, what: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(what.into()) }
}

impl Case<'_> {
    pub(super) fn take_run(&mut self, id: RunId, commit: &Shown<Fact>) -> Result<(), String> {
        let Shown { opened, withheld, .. } = commit;
        let mut track = match opened.entries.first().filter(|_| opened.seq == 0) {
            Some(first) => self.begin(id, first)?,
            None => self.runs.remove(&id).ok_or("it does not begin with the run's creation")?,
        };
        track.is_whole &= withheld.is_empty();
        for (position, entry) in opened.entries.iter().enumerate() {
            let is_first = (opened.seq, position) == (0, 0);
            let checked =
                if is_first { Ok(()) } else { self.check_entry(&mut track, entry, opened.stamp, opened.seq) };
            checked.map_err(|why| format!("entry {position}: {why}"))?;
            self.report.counts.refusals += u64::from(entry.fact.is_refusal() && self.is_new);
            self.tell(|| narration::of_run(&track, entry, opened.stamp.at));
        }
        self.advance(&mut track, commit)?;
        if let Some(ended) =
            track.state.as_ref().filter(|_| track.status.has_ended() && track.origin.parent.is_some())
        {
            track.endings.insert(opened.seq + 1, ended.clone());
        }
        if self.has_retries && track.origin.parent.is_none() {
            track.history.extend(opened.entries.iter().map(|entry| (opened.stamp, entry.clone())));
        }
        self.runs.insert(id, track);
        Ok(())
    }

    fn begin(&mut self, id: RunId, first: &Entry<Fact>) -> Result<Track, String> {
        let Fact::Created { origin, .. } = &first.fact else {
            return Err("it does not begin with the run's creation".into());
        };
        require(origin.id == id, "it is the history of another run")?;
        let own: Option<Plan> =
            first.payload.as_ref().map(|plan| plan.parse()).transpose().map_err(|error| error.message)?;
        let (outline, whole) =
            (self.outline.take(), own.map(|plan| Outline { input: plan.input_digest(), plan }));
        let plan = match (origin.parent, whole.or(outline)) {
            (Some(parent), own) => {
                let parent =
                    self.runs.get(&parent).ok_or("the bundle lacks the run of which it is a step")?;
                let step = parent.tasks.get(&id).ok_or("no step of its parent started it")?;
                require(
                    (parent.origin.plan_hash, parent.origin.approval_ref)
                        == (origin.plan_hash, origin.approval_ref),
                    "it is not under its parent's approval",
                )?;
                let cut = parent.plan.as_ref().map(|plan| {
                    let step = plan.steps().iter().find(|it| it.r#ref == *step && it.kind.name() == "task");
                    step.and_then(|step| plan.of_embedded(step).ok())
                        .ok_or("its parent's plan holds no such task")
                });
                let cut = cut.transpose()?;
                require(
                    cut.as_ref().zip(own).is_none_or(|(cut, own)| own.plan == *cut),
                    "its plan is not the one that its parent's holds",
                )?;
                cut
            }
            (None, Some(Outline { plan, input })) => {
                require(
                    plan.has_true_hashes(&self.tenant, input) && plan.plan_hash == origin.plan_hash,
                    "its plan does not have the hash that it claims",
                )?;
                Some(plan)
            }
            (None, None) => None,
        };
        require(
            origin.approval_ref.is_some() || plan.as_ref().is_none_or(|plan| !plan.needs_approval()),
            "its plan needs an approval, and it has none",
        )?;
        self.report.counts.runs += u64::from(self.is_new);
        let (state, endings, history, approvers, passed, branches, tasks) = Default::default();
        let (origin, plan, status) = (origin.clone(), plan.map(Arc::new), RunStatus::Queued);
        Ok(Track {
            origin,
            plan,
            state,
            endings,
            is_whole: true,
            is_erased: false,
            history,
            status,
            approvers,
            passed,
            may_be_retry: !self.runs.is_empty(),
            branches,
            tasks,
        })
    }

    fn check_entry(
        &mut self,
        track: &mut Track,
        entry: &Entry<Fact>,
        stamp: Stamp,
        seq: u64,
    ) -> Result<(), String> {
        let (run, plan_hash, fact) = (track.origin.id, track.origin.plan_hash, &entry.fact);
        require(
            !track.is_erased && (!track.status.has_ended() || fact.may_follow_the_end()),
            "it follows the run's end",
        )?;
        track.tasks.extend(fact.starts_task().map(|(step, task)| (task, step.into())));
        match fact {
            Fact::Started { .. } => {
                (track.approvers, track.status) = (self.check_start(track, stamp)?, RunStatus::Running)
            }
            Fact::Ended { status, .. } => track.status = *status,
            Fact::Intent { target, .. } => {
                require(
                    track.status == RunStatus::Running && track.origin.approval_ref.is_some(),
                    "it is a call without an approval",
                )?;
                if track
                    .plan
                    .as_ref()
                    .is_some_and(|plan| plan.target(target).is_none_or(|target| target.action.is_none()))
                {
                    return Err(format!("it calls {target}, which is no target of the plan"));
                }
                self.report.counts.calls += u64::from(self.is_new);
            }
            // A retry's first commit holds the gates that an earlier run passed.
            Fact::Step { step_ref, status: StepStatus::GatePassed, approval_ref, .. } if seq > 0 => {
                let is_for_this =
                    |purpose: &Purpose| *purpose == Purpose::Gate { run, step: step_ref.clone(), plan_hash };
                track.passed.insert(step_ref.clone(), self.granted(*approval_ref, is_for_this)?);
            }
            Fact::Cleared { call, approval_ref, .. } => {
                let is_for_this = |purpose: &Purpose| matches!(purpose, Purpose::Call { run: of, step, .. } if (*of, step) == (run, call));
                track.passed.insert(call.clone(), self.granted(Some(*approval_ref), is_for_this)?);
            }
            Fact::Raise { approval_ref, status: GateStatus::Approved, budget, allowance, .. } => {
                self.granted(Some(*approval_ref), |purpose| {
                    *purpose == Purpose::Raise { run, plan_hash, budget: *budget, allowance: *allowance }
                })?;
            }
            Fact::Transition(moved) if track.plan.is_none() => {
                require(
                    moved.r#type.may_follow(track.branches.insert(moved.frame, moved.r#type)),
                    "this transition may not follow its branch's last",
                )?;
            }
            Fact::Erased { .. } => {
                track.is_erased = true;
                self.report.counts.erased_runs += u64::from(self.is_new);
            }
            _ => {}
        }
        Ok(())
    }

    fn granted(
        &self,
        id: Option<ApprovalId>,
        is_for_this: impl Fn(&Purpose) -> bool,
    ) -> Result<Vec<Actor>, String> {
        let id = id.ok_or("it passes without an approval")?;
        let approval = self.approval(id)?.latest().filter(|approval| is_for_this(&approval.terms.purpose));
        let approval = approval.ok_or_else(|| format!("approval {id} is for something else"))?;
        require(
            approval.status(approval.opened_at) == ApprovalStatus::Approved,
            "its approval was not granted",
        )?;
        Ok(approval.approvers().cloned().collect())
    }

    /// Returns who approved.
    fn check_start(&mut self, track: &Track, stamp: Stamp) -> Result<Vec<Actor>, String> {
        let origin = &track.origin;
        require(track.status == RunStatus::Queued, "the run has already started")?;
        if let Some(parent) = origin.parent.and_then(|parent| self.runs.get(&parent)) {
            return require(parent.status != RunStatus::Queued, "its parent has not started")
                .map(|()| parent.approvers_of(&parent.tasks[&origin.id]));
        }
        let Some(id) = origin.approval_ref else { return Ok(Vec::new()) };
        let history = self.approval(id)?;
        let approval = history.latest().ok_or("its approval is empty")?;
        if let Purpose::Standing { .. } = approval.terms.purpose {
            let standing = history
                .standing_at(stamp.at)
                .ok_or_else(|| format!("standing approval {id} was not in force"))?;
            return self.check_standing(track, standing, stamp);
        }
        let is_for_this = |approval: &Approval| match &approval.terms.purpose {
            Purpose::Start { subject, plan_hash } => {
                *plan_hash == origin.plan_hash
                    && track.plan.as_ref().is_none_or(|plan| plan.subject.id == *subject)
            }
            purpose => *purpose == Purpose::Release { run: origin.id, plan_hash: origin.plan_hash },
        };
        require(is_for_this(approval), &format!("approval {id} is for another plan or run"))?;
        let before = history.before_spending(stamp).filter(|_| approval.spent_by == Some(origin.id));
        match before.ok_or_else(|| format!("approval {id} was not spent on this start"))?.status(stamp.at) {
            ApprovalStatus::Approved => Ok(approval.approvers().cloned().collect()),
            status => Err(format!("approval {id} was {status} by then")),
        }
    }

    fn check_standing(
        &mut self,
        track: &Track,
        mut standing: Standing,
        stamp: Stamp,
    ) -> Result<Vec<Actor>, String> {
        let id = standing.id;
        standing.bounds.input_schema.take_if(|_| !track.is_whole);
        if let Some(plan) = &track.plan {
            let is_other = plan.definition_hash != standing.definition_hash || plan.retry.is_some();
            let gap = Catalog::default().gap(&standing, plan, &track.origin.actor, stamp.at);
            if let Some(why) = is_other.then_some("it is for another definition").or(gap) {
                return Err(format!("standing approval {id} does not cover it: {why}"));
            }
        }
        let uses = self.standing_uses.entry(id).or_default();
        *uses += u64::from(self.is_new);
        require(
            standing.bounds.max_runs.is_none_or(|most| *uses <= most),
            "its standing approval has been used more often than it allows",
        )?;
        Ok(standing.approvers)
    }
}
