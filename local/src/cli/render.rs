//! Plans, runs, approvals and the ledger, for people.

use super::output::{Output, word};
use countersign_core::approval::{ApprovalView, CallPreview, RAISE};
use countersign_core::ledger::Row;
use countersign_core::machine::{RunView, Spend, StepStatus, StepView};
use countersign_core::plan::{Preview, Reusable};
use countersign_core::spend::{Measure, in_dollars};

/// The most of an input that is shown. The hash covers all of it.
const INPUT_CHARS: usize = 2_000;
const OUTPUT_BYTES: usize = 16 << 10;

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A person's evidence is both a step's detail and its reference, and is shown once.
fn unless_told<'a>(detail: &Option<String>, reference: &'a Option<String>) -> &'a Option<String> {
    if detail.as_ref().zip(reference.as_ref()).is_some_and(|(detail, reference)| detail.ends_with(reference))
    {
        &None
    } else {
        reference
    }
}

impl Output {
    pub fn plan(self, plan: &Preview) {
        self.say(format!(
            "Plan of {} {}{}",
            plan.subject.kind.name(),
            plan.subject.name,
            if plan.enabled { "" } else { " (disabled)" }
        ));
        let mut rows = Vec::new();
        for step in &plan.steps {
            let after = if step.depends_on.is_empty() {
                String::new()
            } else {
                format!("after {}", step.depends_on.join(", "))
            };
            rows.push(vec![format!("{:>3}", step.order), step.r#ref.clone(), after, step.action.clone()]);
            rows.extend(step.warning.iter().map(|warning| {
                vec![String::new(), String::new(), String::new(), format!("warning: {warning}")]
            }));
        }
        self.table(rows);
        let pinned = plan.targets.values().flatten().flat_map(|target| &target.files);
        for (file, digest) in pinned.collect::<std::collections::BTreeSet<_>>() {
            self.say(format!(
                "Pins       {file}  {}",
                digest.map_or("(unreadable)".into(), |digest| format!("sha256:{digest}"))
            ));
        }
        let input = plan.input.text();
        match input.char_indices().nth(INPUT_CHARS) {
            Some((end, _)) => {
                self.say(format!("Input      {}… ({} bytes; --json shows all)", &input[..end], input.len()))
            }
            None if input != "{}" => self.say(format!("Input      {input}")),
            None => {}
        }
        for (action, tools) in plan
            .targets
            .values()
            .flatten()
            .filter_map(|target| Some((&target.action_name, target.mcp_tools()?)))
        {
            self.say(format!(
                "Tools      {action}: {}",
                tools.keys().cloned().collect::<Vec<_>>().join(", ")
            ));
        }
        if let Some(retry) = &plan.retry {
            self.say(format!(
                "Redrives   {}; {}",
                retry.of,
                retry.changes.as_deref().unwrap_or("the plan is otherwise the same")
            ));
            for Reusable { count, first, .. } in retry.reusable.iter().filter(|reusable| reusable.count > 0) {
                self.say(format!("Keeps      {count} result(s), wherever it comes to the same call:"));
                first.iter().for_each(|result| self.say(format!("             {result}")));
            }
        }
        plan.budget.iter().for_each(|budget| self.say(format!("Budget     {budget}")));
        plan.worst_case.iter().for_each(|worst| self.say(format!("Cost       {}", worst.detail)));
        plan.warning.iter().for_each(|warning| self.say(format!("Warning    {warning}")));
        self.say(format!("Plan hash  {}", plan.plan_hash));
    }

    pub fn step(self, step: &StepView, run: &RunView) {
        let width = run.steps.iter().map(|step| step.r#ref.len()).max().unwrap_or(0);
        let progress = step.progress.map(|(done, all)| {
            let counts = [(step.running, "begun"), (step.failed, "failed")].map(|(count, word)| {
                count.filter(|count| *count > 0).map(|count| format!(", {count} {word}"))
            });
            format!(
                "{done} of {all}{}{}",
                counts.map(or_blank).concat(),
                or_blank(run.spend.as_ref().map(|spend| format!("; {}", spending(spend))))
            )
        });
        let until = match step.status {
            StepStatus::Waiting => step.not_before.map(|at| format!("until {at}")),
            StepStatus::Executing => {
                step.deadline.map(|at| format!("in doubt if nothing is recorded by {at}"))
            }
            StepStatus::WaitingApproval | StepStatus::WaitingInput => {
                step.deadline.map(|at| format!("expires at {at}"))
            }
            _ => None,
        };
        let notes: Vec<String> =
            [progress, step.detail.clone(), until, unless_told(&step.detail, &step.dispatch_ref).clone()]
                .into_iter()
                .flatten()
                .collect();
        self.say(
            format!("  {:width$}  {:16}  {}", step.r#ref, word(step.status), notes.join("; ")).trim_end(),
        );
    }

    pub fn run_status(self, run: &RunView) {
        let paused = run.paused_reason.map(|reason| format!(", paused ({})", word(reason)));
        let detail = run.detail.as_ref().map(|detail| format!(": {detail}"));
        let failed = run.failed_items.map(|count| format!(", with {count} failed item(s)"));
        self.say(format!(
            "Run {} is {}{}{}{}",
            run.id,
            run.status,
            or_blank(failed),
            or_blank(paused),
            or_blank(detail)
        ));
    }

    pub fn run(self, run: &RunView) {
        self.run_status(run);
        self.say(format!(
            "{} {}, started by {} at {}",
            run.subject.kind.name(),
            run.subject.name,
            run.actor,
            run.started_at
        ));
        run.steps.iter().for_each(|step| self.step(step, run));
        run.erased_at.iter().for_each(|at| self.say(format!("Its payloads were erased at {at}")));
        run.spend.iter().for_each(|spend| self.spend(spend));
        run.awaited_approvals
            .iter()
            .for_each(|id| self.say(format!("Waits for  countersign approvals {id}")));
        self.say(format!("Plan hash  {}", run.plan_hash));
        self.output("Output    ", run);
    }

    pub fn output(self, label: &str, run: &RunView) {
        match run.output.as_ref().map(|output| output.text()) {
            Some(long) if long.len() > OUTPUT_BYTES && run.status.has_ended() => {
                self.say(format!(
                    "{label} {long:.INPUT_CHARS$}… ({} bytes; `countersign output {}` prints all)",
                    long.len(),
                    run.id
                ));
            }
            Some(text) => self.say(format!("{label} {text}")),
            None => {}
        }
    }

    pub fn spend(self, spend: &Spend) {
        self.say(format!("Money      {}", spending(spend)));
    }

    /// The arguments stand apart from what the model said of them, and are never cut.
    pub fn call(self, call: &CallPreview) {
        self.say(format!("Call       {} ({})", call.action, call.target));
        self.say(format!("Arguments  {}", call.arguments.text()));
        call.warning.iter().for_each(|warning| self.say(format!("Warning    {warning}")));
        call.explanation.iter().for_each(|text| self.say(format!("The model says, unchecked: {text}")));
    }

    pub fn runs(self, runs: &[RunView]) {
        self.listing(&["RUN", "STATUS", "STARTED", "BY", "OF"], runs, |run| {
            let status = run
                .paused_reason
                .map_or(run.status.to_string(), |reason| format!("paused: {}", word(reason)));
            vec![
                run.id.to_string(),
                status,
                run.started_at.to_string(),
                run.actor.to_string(),
                run.subject.name.clone(),
            ]
        });
    }

    pub fn approvals(self, approvals: &[ApprovalView]) {
        self.listing(&["APPROVAL", "STATUS", "VOTES", "REQUESTED BY", "EXPIRES", "FOR"], approvals, |it| {
            let votes = format!("{} of {}", it.approve_count, it.required_approvals);
            vec![
                it.id.to_string(),
                it.status.to_string(),
                votes,
                it.requested_by.to_string(),
                it.expires_at.to_string(),
                purpose(it),
            ]
        });
    }

    pub fn approval(self, approval: &ApprovalView) {
        approval.plan.iter().for_each(|plan| self.plan(plan));
        approval.call.iter().for_each(|call| self.call(call));
        approval
            .plan_hash
            .iter()
            .filter(|_| approval.call.is_some())
            .for_each(|hash| self.say(format!("Call hash  {hash}")));
        if let Some(used) = approval.used {
            let spent = used.spent.map(|spent| {
                format!(
                    "; {}",
                    spending(&Spend { spent, reserved: Default::default(), limit: Default::default() })
                )
            });
            self.say(format!("Used       {} run(s){}", used.runs, or_blank(spent)));
        }
        if approval.needs_signature {
            self.say("Signature  required of each approver: approve with --sign KEY");
        }
        self.approvals(std::slice::from_ref(approval));
    }

    pub fn ledger(self, rows: &[Row]) {
        self.listing(&["AT", "OP", "STATUS", "STEP", "ACTOR", "RESULT"], rows, |row| {
            let result: Vec<&str> = [&row.result, unless_told(&row.result, &row.dispatch_ref)]
                .into_iter()
                .flatten()
                .map(String::as_str)
                .collect();
            vec![
                row.occurred_at.to_string(),
                word(row.op),
                word(row.op_status),
                or_blank(row.step_ref.as_ref()),
                row.actor.to_string(),
                result.join("; "),
            ]
        });
    }

    pub fn listing<T>(self, heads: &[&str], items: &[T], cells: impl Fn(&T) -> Vec<String>) {
        if items.is_empty() {
            return self.say("None.");
        }
        self.table(
            std::iter::once(heads.iter().map(|head| (*head).into()).collect()).chain(items.iter().map(cells)),
        );
    }
}

fn spending(Spend { spent, reserved, limit }: &Spend) -> String {
    let each = |measure| {
        let (spent, reserved, limit) = (spent.of(measure), reserved.of(measure), limit.of(measure));
        let held = (reserved > 0).then(|| format!(", reserved {}", in_dollars(reserved)));
        let left = limit.map(|limit| {
            format!(", {} left of {}", in_dollars((limit - spent - reserved).max(0)), in_dollars(limit))
        });
        (measure == Measure::Cost || spent + reserved > 0 || limit.is_some())
            .then(|| format!("{measure} {}{}{}", in_dollars(spent), or_blank(held), or_blank(left)))
    };
    Measure::BOTH.into_iter().filter_map(each).collect::<Vec<_>>().join("; ")
}

pub fn purpose(approval: &ApprovalView) -> String {
    let reason = approval.reason.as_ref().map(|reason| format!(": {reason}"));
    match (&approval.step_ref, approval.run_ref, approval.plan_hash) {
        (Some(step), Some(run), _) if let Some(call) = &approval.call => {
            let (text, is_long) = (call.arguments.text(), call.arguments.text().chars().count() > 200);
            format!(
                "{} {text:.200}{} at step {step} of run {run}",
                call.action,
                if is_long { "…" } else { "" }
            )
        }
        _ if approval.standing.is_some() => format!("standing{}", or_blank(reason)),
        (_, Some(run), _) if approval.action == RAISE => format!("raise for run {run}{}", or_blank(reason)),
        (Some(step), Some(run), _) => format!("gate {step} of run {run}{}", or_blank(reason)),
        (_, _, Some(hash)) => format!("plan {hash:.12}{}", or_blank(reason)),
        _ => format!("{} {}{}", approval.action, approval.subject_ref, or_blank(reason)),
    }
}
