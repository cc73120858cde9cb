//! Drives one run: read the guards, decide, commit, and only then send.
//!
//! What has been heard of a call is kept until it is committed, however often the store fails.

use super::{AFTER_FAILURE, Shift, Worker};
use crate::actions::{Call, Sent, files};
use crate::streams::Loaded;
use crate::tx::Tx;
use countersign_core::ledger::StreamId;
use countersign_core::machine::{Outcome, Report, Run, World};
use countersign_core::plan::{Files, Plan};
use countersign_core::{Code, Result, Timestamp};
use std::{collections::BTreeMap, time::Duration};
use tokio::task::JoinSet;

/// A run that is due again this soon stays in memory, instead of being loaded again.
const LINGER: Duration = Duration::from_secs(2);

struct Driver<'a> {
    worker: &'a Worker,
    shift: Shift,
    run: Loaded<Run>,
    /// The attempts that this driver sent, until their outcomes are committed.
    sent: Vec<(String, u32)>,
    listening: JoinSet<(String, u32, Sent)>,
    heard: Vec<Report>,
    /// While calls are in flight the marker stays in the past, so that a crash leaves the run due.
    marker_is_early: bool,
}

pub(super) async fn drive(worker: &Worker, stream: &StreamId, shift: Shift) -> Result<Option<Timestamp>> {
    let run = worker.engine.load_run(stream.clone()).await?;
    run.get()?;
    let (sent, listening, heard) = Default::default();
    let mut driver = Driver { worker, shift, run, sent, listening, heard, marker_is_early: false };
    loop {
        let due = driver.turn_until_committed().await?;
        if driver.sent.is_empty() || driver.run.get()?.status.has_ended() {
            worker.engine.watchers.tell(&driver.run);
        }
        if driver.sent.is_empty() {
            let is_soon = due.is_some_and(|due| worker.engine.now().until(due).duration() < LINGER);
            if *driver.shift.draining.borrow() || driver.listening.is_empty() && !is_soon {
                return Ok(due);
            }
        }
        driver.wait(due).await;
    }
}

impl Driver<'_> {
    async fn turn_until_committed(&mut self) -> Result<Option<Timestamp>> {
        let mut pause = Duration::from_millis(50);
        loop {
            let error = match self.turn().await {
                Ok(due) => return Ok(due),
                Err(error) => error,
            };
            if error.code != Code::Contended {
                if self.heard.is_empty() && self.listening.is_empty() {
                    return Err(error);
                }
                tracing::warn!(stream = %self.run.stream(), %error, "holding on to a call's result");
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(AFTER_FAILURE.duration());
            }
            self.catch_up().await;
        }
    }

    /// A failed read is not reported here: the commit that follows checks the same streams.
    async fn catch_up(&mut self) {
        let Worker { engine, tenant } = self.worker;
        let _ = engine.refresh(&mut self.run).await;
        let _ = engine.refresh_catalog(tenant).await;
    }

    async fn turn(&mut self) -> Result<Option<Timestamp>> {
        let Worker { engine, tenant } = self.worker;
        let run = self.run.get()?;
        let plan = &run.plan;
        let _in_line = if costs_money(plan) { Some(tenant.spending.lock().await) } else { None };
        let mut tx = Tx::begin(engine, tenant);

        let files = if pins_files(plan) {
            files::of_targets(plan.targets.keys(), &tx.catalog).await
        } else {
            Files::new()
        };
        let meters = if tx.catalog.budgets.is_empty() {
            Default::default()
        } else {
            Box::pin(tx.guard_meters(plan)).await?
        };
        let (mut approvals, mut look_again) = (BTreeMap::new(), None);
        for id in run.awaited_approvals() {
            match tx.guard_approval(id).await.and_then(Loaded::into_state) {
                Ok(approval) => drop(approvals.insert(id, approval)),
                Err(error) => {
                    tracing::warn!(approval = %id, %error, "its gate keeps waiting");
                    look_again = Some(tx.stamp.at + AFTER_FAILURE);
                }
            }
        }
        let is_ours = |(call, attempt): &(&str, u32)| {
            self.sent.iter().any(|sent| sent.0 == *call && sent.1 == *attempt)
        };
        let orphans = run.calls_in_flight().filter(|flying| self.shift.is_sole_worker && !is_ours(flying));
        let lost = |(call, attempt): (&str, u32)| Report {
            call: call.into(),
            attempt,
            outcome: Outcome::in_doubt("the worker stopped before it recorded a result"),
        };
        let reports: Vec<Report> = self.heard.iter().cloned().chain(orphans.map(lost)).collect();

        let may_call = !*self.shift.draining.borrow();
        let world = World {
            tenant: &tenant.name,
            catalog: &tx.catalog,
            files: &files,
            approvals: &approvals,
            meters: &meters,
            may_call,
        };
        let decision = run.advance(tx.stamp, &reports, &world);
        let due = decision.due.map(|due| look_again.map_or(due, |sooner| due.min(sooner)));
        let (after, dispatches) = tx.enact(&self.run, "advance", decision).await?;
        let secrets = if dispatches.is_empty() { None } else { Some(tx.secrets().await?) };

        let is_calling = after.get()?.calls_in_flight().next().is_some();
        if !(is_calling && self.marker_is_early) {
            tx.mark(after.stream(), if is_calling { Some(tx.stamp.at) } else { due });
        }
        tx.commit().await?;

        (self.run, self.marker_is_early) = (after, is_calling);
        self.heard.clear();
        let run = self.run.get()?;
        self.sent.retain(|sent| run.calls_in_flight().any(|flying| flying == (&sent.0, sent.1)));
        for (dispatch, secrets) in dispatches.into_iter().zip(secrets.iter().cycle().cloned()) {
            self.sent.push((dispatch.call.clone(), dispatch.attempt));
            let call = Call {
                engine: engine.clone(),
                tenant: tenant.name.clone(),
                run: run.id(),
                plan: run.plan.clone(),
                secrets,
                dispatch,
            };
            self.listening.spawn(async move {
                let sent = call.send().await;
                (call.dispatch.call, call.dispatch.attempt, sent)
            });
        }
        Ok(due)
    }

    async fn wait(&mut self, due: Option<Timestamp>) {
        let until_due = self.worker.engine.now().until(due.unwrap_or(Timestamp::NEVER)).duration();
        let is_resting = self.sent.is_empty();
        // While draining, a call that is held back is due at once, and must not make this spin.
        let has_timer = due.is_some() && !*self.shift.draining.borrow();
        let mut ended = tokio::select! {
            biased;
            Some(ended) = self.listening.join_next() => Some(ended),
            () = self.shift.signal.notified() => return self.catch_up().await,
            () = tokio::time::sleep(until_due), if has_timer => None,
            () = async { drop(self.shift.draining.wait_for(|draining| *draining).await) }, if is_resting => None,
        };
        while let Some(result) = ended {
            match result {
                Ok((call, attempt, Sent { outcome, late })) => {
                    self.heard.push(Report { call: call.clone(), attempt, outcome });
                    if let Some(late) = late {
                        self.listening.spawn(async move { (call, attempt, late.await.into()) });
                    }
                }
                Err(cause) => {
                    tracing::error!(%cause, "a call was lost, and will be in doubt at its deadline")
                }
            }
            ended = self.listening.try_join_next();
        }
    }
}

fn costs_money(plan: &Plan) -> bool {
    plan.targets.values().flatten().any(|target| target.cost() > 0)
}

fn pins_files(plan: &Plan) -> bool {
    plan.targets.values().flatten().any(|target| !target.files.is_empty())
}
