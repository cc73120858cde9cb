//! Attending a run: showing its progress, and putting its approvals to the person at a local terminal.

use super::args::Attendance;
use super::client::{Client, GOVERNANCE, ORCHESTRATION};
use super::exit::Exit;
use super::failure::Result;
use super::output::Output;
use super::render::purpose;
use countersign_core::approval::{ApprovalStatus, ApprovalView, CALL, RAISE};
use countersign_core::ledger::Row;
use countersign_core::machine::{PausedReason, RunView, StepStatus, StepView};
use countersign_core::plan::SubjectKind;
use countersign_core::{ApprovalId, Code, RunId};
use serde_json::json;
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How often a loop's count is shown.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// How long a server may be away, as for a restart, before waiting is given up.
const OUTAGE: Duration = Duration::from_secs(60);

pub struct Attendant<'a> {
    pub client: &'a Client,
    pub out: Output,
    says_yes: bool,
    waits: bool,
    /// Lines of standard input, read only once there is a question.
    answers: Option<mpsc::Receiver<String>>,
    /// The approval that the open question is about.
    asking: Option<ApprovalId>,
    /// Approvals that this terminal can do no more about.
    left_to_others: BTreeSet<ApprovalId>,
    pause: Duration,
}

impl<'a> Attendant<'a> {
    pub fn new(client: &'a Client, out: Output, attendance: Attendance) -> Self {
        let waits = attendance.wait || client.local().is_none() && !attendance.no_wait;
        let (answers, asking, left_to_others) = Default::default();
        Self {
            client,
            out,
            says_yes: attendance.yes,
            waits,
            answers,
            asking,
            left_to_others,
            pause: FIRST_PAUSE,
        }
    }

    /// Returns the approval once it is decided, or still pending if nobody here will decide or wait for it.
    pub async fn settle(&mut self, id: ApprovalId) -> Result<ApprovalView> {
        loop {
            let approval: ApprovalView = self.poll(&format!("{GOVERNANCE}/approvals/{id}")).await?;
            if approval.status != ApprovalStatus::Pending {
                self.drop_question();
                return Ok(approval);
            }
            if self.left_to_others.contains(&id) && !self.waits {
                return Ok(approval);
            }
            self.attend(Some(id)).await?;
        }
    }

    /// Follows a run until it ends, or can go no further with this terminal's help.
    pub async fn follow(&mut self, id: RunId) -> Result<Exit> {
        let (mut shown, mut shown_at) = (Vec::<StepView>::new(), Instant::now());
        let mut was_paused = None;
        loop {
            let run: RunView = self.poll(&format!("{ORCHESTRATION}/runs/{id}")).await?;
            let awaited = &run.awaited_approvals;
            if self.asking.is_some_and(|id| !awaited.contains(&id)) {
                self.drop_question();
            }
            // Progress waits while a question is open, so that the two do not run into each other.
            if self.asking.is_none() {
                let is_count_due = shown_at.elapsed() > PROGRESS_EVERY;
                if self.show_changes(&run, &shown, is_count_due) {
                    (shown, shown_at, self.pause) = (run.steps.clone(), Instant::now(), FIRST_PAUSE);
                }
            }
            let question = awaited.iter().copied().find(|id| !self.left_to_others.contains(id));
            if run.status.has_ended() || question.is_none() && self.is_stuck(&run, awaited).await? {
                return self.conclude(&run).await;
            }
            if std::mem::replace(&mut was_paused, run.paused_reason) != run.paused_reason {
                self.out.run_status(&run);
            }
            self.attend(self.asking.or(question)).await?;
        }
    }

    fn show_changes(&self, run: &RunView, shown: &[StepView], is_count_due: bool) -> bool {
        let is_news = |(position, step): &(usize, &StepView)| match shown.get(*position) {
            None => step.status != StepStatus::Pending,
            Some(old) => {
                (old.status, &old.detail) != (step.status, &step.detail)
                    || is_count_due && old.progress != step.progress
            }
        };
        let news: Vec<_> = run.steps.iter().enumerate().filter(is_news).collect();
        news.iter().for_each(|(_, step)| self.out.step(step, run));
        !news.is_empty()
    }

    async fn is_stuck(&self, run: &RunView, awaited: &[ApprovalId]) -> Result<bool> {
        let has = |status| run.steps.iter().any(|step| step.status == status);
        match run.paused_reason {
            Some(PausedReason::KillSwitch | PausedReason::Restored) => return Ok(!self.waits),
            _ if run.active => return Ok(false),
            Some(PausedReason::AwaitingInput) => return Ok(!self.waits),
            Some(PausedReason::Budget) if !self.waits => {}
            _ if has(StepStatus::Executing) || has(StepStatus::Waiting) => return Ok(false),
            Some(PausedReason::OutcomeUnknown) if awaited.is_empty() => return Ok(true),
            _ if awaited.is_empty() || self.waits => return Ok(false),
            _ => {}
        }
        for id in awaited {
            if self.client.get::<ApprovalView>(&format!("{GOVERNANCE}/approvals/{id}")).await?.status
                != ApprovalStatus::Pending
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn conclude(&self, run: &RunView) -> Result<Exit> {
        let (out, exit) = (self.out, Exit::of_run(run));
        let mut result =
            json!({"run": run.id, "status": run.status, "output": run.output, "plan_hash": run.plan_hash});
        for (key, value) in [("spend", json!(run.spend)), ("failed_items", json!(run.failed_items))] {
            if !value.is_null() {
                result[key] = value;
            }
        }
        if exit != Exit::Success {
            result["awaited_approvals"] = json!(run.awaited_approvals);
            (result["detail"], result["paused_reason"], result["steps"]) =
                (json!(run.detail), json!(run.paused_reason), json!(run.steps));
        }
        if !out.json {
            out.say("");
            out.say("Ledger");
            out.ledger(
                &self
                    .client
                    .all::<Row>(&format!("{ORCHESTRATION}/decisions"), &format!("run_ref={}", run.id))
                    .await?,
            );
            out.say("");
        }
        run.spend.iter().for_each(|spend| out.spend(spend));
        out.run_status(run);
        let id = run.id;
        match exit {
            Exit::OutcomeUnknown => out.say(format!(
                "Check with the target, then: countersign resolve {id} --happened|--not-happened --evidence TEXT"
            )),
            Exit::Waiting if run.paused_reason == Some(PausedReason::AwaitingInput) => {
                out.say(format!("To answer: countersign resume {id} --input JSON"));
            }
            Exit::Waiting if run.paused_reason == Some(PausedReason::Restored) => { out.say(format!("A restore holds it. To let it go on: countersign release {id}")); }
Exit::Waiting => out.say(format!("To go on: countersign watch {id}")),
            Exit::Failed | Exit::Refused | Exit::Expired if run.erased_at.is_none() && run.subject.kind != SubjectKind::Schedule => {
                out.say(format!("To run what is left under a fresh approval: countersign redrive {id}"));
            }
            Exit::Success if run.failed_items.is_some() => out.say(format!("To run only the failed items again: countersign redrive {id}")),
_ => {}
        }
        out.result(&result, |_| out.output("Output:", run));
        Ok(exit)
    }

    async fn poll<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<T> {
        let since = Instant::now();
        loop {
            match self.client.get(path).await {
                Err(failure)
                    if failure.error.code == Code::Unavailable
                        && self.pause > FIRST_PAUSE
                        && since.elapsed() < OUTAGE =>
                {
                    tokio::time::sleep(LONGEST_PAUSE).await;
                }
                result => return result,
            }
        }
    }

    /// Lets a little time pass, or takes the answer to the question about `pending` if it comes first.
    async fn attend(&mut self, pending: Option<ApprovalId>) -> Result<()> {
        let pause = self.pause;
        self.pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        let Some(id) = pending.filter(|id| !self.left_to_others.contains(id)) else {
            tokio::time::sleep(pause).await;
            return Ok(());
        };
        if self.asking != Some(id) {
            return self.raise_question(id).await;
        }
        let Ok(answer) =
            tokio::time::timeout(pause, self.answers.get_or_insert_with(read_lines).recv()).await
        else {
            return Ok(());
        };
        self.asking = None;
        if answer.is_none() || !std::io::stdin().is_terminal() {
            self.out.say(answer.as_deref().unwrap_or("(no answer)"));
        }
        match answer.map(|answer| answer.trim().to_lowercase()).as_deref() {
            Some("y" | "yes") => self.vote(id, "approve", None).await,
            Some("n" | "no") => self.vote(id, "reject", None).await,
            Some(_) => Ok(()),
            None => {
                self.leave_to_others(id, "It stays pending");
                Ok(())
            }
        }
    }

    async fn raise_question(&mut self, id: ApprovalId) -> Result<()> {
        let approval: ApprovalView = self.client.get(&format!("{GOVERNANCE}/approvals/{id}")).await?;
        if approval.status != ApprovalStatus::Pending {
            self.left_to_others.insert(id);
        } else if approval.needs_signature {
            self.leave_to_others(id, "It must be signed, so add --sign KEY to");
        } else if self.client.local().is_none() || approval.required_approvals > 1 {
            self.leave_to_others(
                id,
                &format!("It needs {} approval(s) from other people", approval.required_approvals),
            );
        } else if self.says_yes && !needs_a_look(&approval) {
            self.out.say(format!("Approving {} (--yes)", purpose(&approval)));
            self.vote(id, "approve", Some("given with --yes")).await?;
        } else {
            // What was typed before the question was put is not an answer to it.
            while std::io::stdin().is_terminal()
                && self.answers.as_mut().is_some_and(|lines| lines.try_recv().is_ok())
            {}
            approval.call.iter().for_each(|call| self.out.call(call));
            self.out.ask(&format!("Approve {}? [y/n] ", purpose(&approval)));
            self.asking = Some(id);
        }
        Ok(())
    }

    fn drop_question(&mut self) {
        if self.asking.take().is_some() {
            self.out.say("(decided elsewhere)");
        }
    }

    fn leave_to_others(&mut self, id: ApprovalId, why: &str) {
        self.out.say(format!("{why}: countersign approve {id}"));
        self.left_to_others.insert(id);
    }

    async fn vote(&mut self, id: ApprovalId, decision: &str, note: Option<&str>) -> Result<()> {
        self.left_to_others.insert(id);
        self.pause = FIRST_PAUSE;
        let ballot = json!({"decision": decision, "note": note});
        match self
            .client
            .post::<ApprovalView>(&format!("{GOVERNANCE}/approvals/{id}/decisions"), &ballot)
            .await
        {
            // It expired, or someone else decided it first; the next look shows which.
            Err(failure) if failure.error.code == Code::Conflict => Ok(()),
            voted => voted.map(drop),
        }
    }
}

/// Approving these unseen would undo the very guard that asks for them.
fn needs_a_look(approval: &ApprovalView) -> bool {
    [CALL, RAISE].contains(&approval.action.as_str())
}

fn read_lines() -> mpsc::Receiver<String> {
    let (lines, received) = mpsc::channel(16);
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(std::io::Result::ok).try_for_each(|line| lines.blocking_send(line))
    });
    received
}
