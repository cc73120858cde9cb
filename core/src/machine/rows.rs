//! Which of a run's entries show in the ledger of decisions, and as what.

use super::{Fact, Run, RunStatus, StepStatus};
use crate::ledger::{GateStatus, Op, OpStatus, Row, Stamp};
use crate::plan::{SubjectKind, TargetRef};

pub(super) fn row(run: &Run, stamp: Stamp, fact: &Fact) -> Option<Row> {
    let subject = &run.plan.subject;
    if !subject.kind.needs_approval() {
        return None;
    }
    let granted = if run.origin.approval_ref.is_some() { GateStatus::Approved } else { GateStatus::NoGate };
    let row = |op, op_status, result: Option<String>| Row {
        run_ref: Some(run.id()),
        gate_status: granted,
        plan_hash: Some(run.origin.plan_hash),
        approval_ref: run.origin.approval_ref,
        result,
        ..Row::new(stamp, &run.origin.actor, subject.pair(), op, op_status)
    };
    let is_fire = subject.kind == SubjectKind::Schedule;
    let step_row = |step: &str, op_status, result, dispatch_ref: &Option<String>| {
        let planned = run.plan.steps().iter().find(|planned| planned.r#ref == step);
        Row {
            step_ref: (!is_fire).then(|| step.into()),
            schedule_ref: match planned.and_then(|planned| planned.kind.target()) {
                Some(TargetRef::Schedule(id)) => Some(id),
                _ => None,
            },
            dispatch_ref: dispatch_ref.clone(),
            ..row(if is_fire { Op::Fire } else { Op::RunStep }, op_status, result)
        }
    };
    match fact {
        // A step that a retry takes over did not act again.
        Fact::Step { step_ref, .. } if run.plan.is_kept(step_ref) => None,
        Fact::Step { step_ref, status, detail, approval_ref, gate_status, dispatch_ref, .. } => {
            let row = step_row(step_ref, op_status(*status)?, detail.clone(), dispatch_ref);
            Some(Row {
                approval_ref: approval_ref.or(row.approval_ref),
                gate_status: gate_status.unwrap_or(row.gate_status),
                ..row
            })
        }
        // A task may make any number of calls; its own entries list those that went well.
        Fact::Outcome { status: StepStatus::Dispatched, .. } if subject.kind == SubjectKind::Task => None,
        Fact::Outcome { call, status, detail, dispatch_ref, .. } => {
            Some(step_row(call, op_status(*status)?, detail.clone(), dispatch_ref))
        }
        Fact::Cleared { call, approval_ref, detail } => Some(Row {
            approval_ref: Some(*approval_ref),
            ..step_row(call, OpStatus::GatePassed, Some(detail.clone()), &None)
        }),
        Fact::Raise { approval_ref, status, detail, .. } => {
            let op_status = match status {
                GateStatus::Approved => OpStatus::GatePassed,
                GateStatus::NoGate => OpStatus::Skipped,
                _ => OpStatus::BudgetBlocked,
            };
            Some(Row {
                approval_ref: Some(*approval_ref),
                gate_status: *status,
                ..row(Op::Run, op_status, Some(detail.clone()))
            })
        }
        Fact::Reconciled { call, detail, dispatch_ref, .. } => {
            Some(step_row(call, OpStatus::Reconciled, Some(detail.clone()), dispatch_ref))
        }
        Fact::Restored => {
            Some(row(Op::Run, OpStatus::Blocked, Some("held: the store was restored from a backup".into())))
        }
        Fact::Released { by } => Some(row(Op::Run, OpStatus::GatePassed, Some(format!("released by {by}")))),
        Fact::Erased { by, .. } => {
            Some(row(Op::Erasure, OpStatus::Completed, Some(format!("erased by {by}"))))
        }
        _ if is_fire => None,
        Fact::Created { queued: true, .. } => {
            Some(Row { gate_status: GateStatus::Pending, ..row(Op::RunRequest, OpStatus::Requested, None) })
        }
        Fact::Started { detail } => {
            let retry_of = run.plan.retry.as_ref().map(|retry| format!("; a retry of run {}", retry.of));
            Some(row(
                Op::Run,
                OpStatus::Dispatched,
                detail.clone().map(|detail| detail + &retry_of.unwrap_or_default()),
            ))
        }
        Fact::Paused { stop } => {
            Some(row(Op::Run, OpStatus::Blocked, Some(format!("paused by the kill switch (stop {stop})"))))
        }
        Fact::Ended { status, detail, gate_status } => {
            let op_status = match status {
                RunStatus::Completed => OpStatus::Completed,
                RunStatus::Cancelled => OpStatus::Cancelled,
                _ => OpStatus::Failed,
            };
            Some(Row {
                gate_status: gate_status.unwrap_or(granted),
                ..row(Op::RunEnd, op_status, detail.clone())
            })
        }
        _ => None,
    }
}

fn op_status(status: StepStatus) -> Option<OpStatus> {
    Some(match status {
        StepStatus::Pending
        | StepStatus::Executing
        | StepStatus::Waiting
        | StepStatus::WaitingInput
        | StepStatus::Done => return None,
        StepStatus::Dispatched | StepStatus::Emitted | StepStatus::Notified => OpStatus::Dispatched,
        StepStatus::WaitingApproval => OpStatus::Requested,
        StepStatus::GatePassed => OpStatus::GatePassed,
        StepStatus::Unknown => OpStatus::Unknown,
        StepStatus::Blocked => OpStatus::Blocked,
        StepStatus::BudgetBlocked => OpStatus::BudgetBlocked,
        StepStatus::Failed => OpStatus::Failed,
        StepStatus::Skipped => OpStatus::Skipped,
    })
}
