//! Drives one run: read the guards, decide, commit, and only then send.
//!
//! What has been heard of a call is kept until it is committed, however often the store fails.

use super::{AFTER_FAILURE, Invocation, Shift, Worker};
use crate::actions::{Call, Sent, files};
use crate::ports::Span;
use crate::secrets::Secrets;
use crate::streams::Loaded;
use crate::tx::Tx;
use countersign_core::catalog::Catalog;
use countersign_core::ledger::StreamId;
use countersign_core::machine::{Decision, Dispatch, Legacy, Outcome, Recall, Report, Run, World};
use countersign_core::plan::{Files, Plan};
use countersign_core::{Code, Millis, Result, Timestamp};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::task::JoinSet;

/// A run that is due again this soon stays with a resident worker, instead of being loaded again.
const SOON: Millis = Millis::seconds(2);

struct Driver<'a> {
    worker: &'a Worker,
    shift: Shift,
    /// What is left of it, if this is one invocation of a function.
    invocation: Option<Invocation>,
    run: Loaded<Run>,
    /// The attempts that this driver sent, until their outcomes are committed.
    sent: BTreeMap<String, u32>,
    listening: JoinSet<(String, u32, Sent)>,
    heard: Vec<Report>,
    legacy: Option<Arc<Legacy>>,
    /// While a run is on the move its marker stays in the past, so that a crash leaves it due and a step
    /// writes nothing but its commit. Whatever lets a parked run move sets the marker in the same commit.
    marker_is_early: bool,
    has_committed: bool,
}

enum Turned {
    Due(Option<Timestamp>),
    /// A guard moved as it committed, so it must turn again.
    Overtaken,
}

pub(super) async fn drive(
    worker: &Worker,
    stream: &StreamId,
    shift: Shift,
    invocation: Option<Invocation>,
) -> Result<Option<Timestamp>> {
    // Where every commit is checked, a stale copy is safe to start from: the first one finds it out.
    let run = match worker.engine.recent.get::<Run>(stream).filter(|_| worker.engine.store.checks_cheaply()) {
        Some(cached) => cached,
        None => worker.engine.load(stream.clone()).await?,
    };
    let legacy = match run.get()?.redrives() {
        Some(earlier) => Some(Box::pin(worker.engine.legacy(&worker.tenant, earlier)).await?),
        None => None,
    };
    let (sent, listening, heard) = Default::default();
    let mut driver = Driver {
        worker,
        shift,
        invocation,
        run,
        sent,
        listening,
        heard,
        legacy,
        marker_is_early: true,
        has_committed: false,
    };
    loop {
        let due = driver.turn_until_settled().await?;
        if driver.sent.is_empty() || driver.run.get()?.status.has_ended() {
            worker.engine.watchers.tell(&driver.run);
        }
        if driver.sent.is_empty() {
            let now = worker.engine.now();
            let is_soon = due.is_some_and(|due| due < now + SOON);
            let is_done = match driver.invocation {
                Some(invocation) => {
                    driver.listening.is_empty()
                        || now >= invocation.calls_end_by
                        || due.is_some_and(|due| due <= now)
                }
                None => *driver.shift.draining.borrow() || driver.listening.is_empty() && !is_soon,
            };
            if is_done {
                // A repeated message that changed nothing must not start a second line of messages.
                return Ok(due.filter(|_| driver.invocation.is_none() || driver.has_committed || is_soon));
            }
        }
        driver.wait(due).await;
    }
}

impl Driver<'_> {
    async fn turn_until_settled(&mut self) -> Result<Option<Timestamp>> {
        let mut setbacks: u64 = 0;
        loop {
            let longest_pause = match self.turn().await {
                Ok(Turned::Due(due)) => return Ok(due),
                Ok(Turned::Overtaken) => setbacks * 50,
                Err(error) if error.code == Code::Contended => setbacks.saturating_sub(1).min(40),
                Err(error) if self.heard.is_empty() && self.listening.is_empty() => return Err(error),
                Err(error) => {
                    tracing::warn!(stream = %self.run.stream(), %error, "holding on to a call's result");
                    50 + setbacks * 100
                }
            };
            if longest_pause > 0 {
                let longest = longest_pause.min(AFTER_FAILURE.0);
                tokio::time::sleep(Duration::from_millis(rand::random_range(longest / 2..=longest))).await;
            }
            setbacks += 1;
            Box::pin(self.catch_up()).await;
        }
    }

    /// A failed read is not reported here: the turn that follows reads or checks the same streams.
    async fn catch_up(&mut self) {
        let Worker { engine, tenant } = self.worker;
        if let Ok(Some(newer)) = engine.newer(&self.run).await {
            (self.run, self.marker_is_early) = (newer, false);
        }
        let _ = engine.refresh_catalog(tenant).await;
    }

    async fn turn(&mut self) -> Result<Turned> {
        let Worker { engine, tenant } = self.worker;
        let _in_line = if is_counted(self.run.get()?, &tenant.catalog()) {
            Some(tenant.spending.lock().await)
        } else {
            None
        };
        if !engine.store.checks_cheaply() {
            engine.refresh_catalog(tenant).await?;
        }
        let mut tx = Tx::begin(engine, tenant);
        let mut decision = self.decide(&mut tx).await?;
        while let Some(recall) = decision.lacks {
            Box::pin(self.recall(recall)).await?;
            tx = Tx::begin(engine, tenant);
            decision = self.decide(&mut tx).await?;
        }
        let (due, now) = (decision.due, tx.stamp.at);
        let (after, dispatches) = tx.enact(&self.run, decision).await?;
        let secrets = if dispatches.is_empty() { None } else { Some(tx.secrets().await?) };
        let is_moving = after.get()?.calls_in_flight().next().is_some() || due.is_some_and(|due| due <= now);
        if !(is_moving && self.marker_is_early) {
            tx.mark(after.stream(), if is_moving { Some(now) } else { due });
        }
        let unchecked = tx.commit().await?;

        self.has_committed |= after.chain.len > self.run.chain.len;
        (self.run, self.marker_is_early) = (after, is_moving);
        self.heard.clear();
        let run = self.run.get()?;
        self.sent.retain(|call, attempt| run.is_in_flight(call, *attempt));
        if let Some(secrets) = secrets {
            self.send(dispatches, &secrets, unchecked.is_empty()).await?;
        } else if !is_moving && due.is_some() && !self.still_holds(&unchecked).await {
            // The marker just written may have buried the one that a vote or a lifted stop had set.
            return Ok(Turned::Overtaken);
        }
        Ok(if self.heard.is_empty() { Turned::Due(due) } else { Turned::Overtaken })
    }

    async fn recall(&mut self, recall: Recall) -> Result<()> {
        let recall = self.worker.engine.recall(self.run.stream(), recall, self.run.chain.len).await?;
        self.run.state.as_mut().expect("it was decided on").put_back(recall);
        Ok(())
    }

    async fn decide(&self, tx: &mut Tx<'_>) -> Result<Decision> {
        let run = self.run.get()?;
        let plan = &run.plan;
        let files = if pins_files(plan) {
            Box::pin(files::of_targets(plan.targets.keys(), &tx.catalog)).await
        } else {
            Files::new()
        };
        let guarding = run.guarding_meters(&tx.catalog);
        let meters = if guarding.is_empty() {
            Default::default()
        } else {
            Box::pin(tx.guard_meters(guarding)).await?
        };
        let (mut approvals, mut look_again) = (BTreeMap::new(), Timestamp::NEVER);
        for id in run.awaited_approvals() {
            match Box::pin(tx.guard_approval(id)).await.and_then(Loaded::into_state) {
                Ok(approval) => drop(approvals.insert(id, approval)),
                Err(error) => {
                    tracing::warn!(approval = %id, %error, "its gate keeps waiting");
                    look_again = tx.stamp.at + AFTER_FAILURE;
                }
            }
        }
        let mut ended_relatives = BTreeMap::new();
        for id in run.relatives() {
            ended_relatives.extend(Box::pin(tx.guard_relative(id)).await?.map(|relative| (id, relative)));
        }
        let is_ours = |(call, attempt): &(&str, u32)| self.sent.get(*call) == Some(attempt);
        let orphans = run.calls_in_flight().filter(|flying| self.shift.is_sole_worker && !is_ours(flying));
        let lost = |(call, attempt): (&str, u32)| Report {
            call: call.into(),
            attempt,
            outcome: Outcome::in_doubt("the worker stopped before it recorded a result"),
        };
        let reports: Vec<Report> = self.heard.iter().cloned().chain(orphans.map(lost)).collect();

        let calls_end_by = match self.invocation {
            // While a call keeps this invocation alive, other branches may as well go on in it.
            Some(Invocation { steps: 0, .. }) if self.sent.len() <= self.heard.len() => Timestamp(0),
            Some(invocation) => invocation.calls_end_by,
            None if *self.shift.draining.borrow() => Timestamp(0),
            None => Timestamp::NEVER,
        };
        let (tenant, platform) = (&tx.tenant.name, tx.engine.platform());
        let world = World {
            tenant,
            catalog: &tx.catalog,
            files: &files,
            approvals: &approvals,
            meters: &meters,
            ended_relatives: &ended_relatives,
            legacy: self.legacy.as_ref(),
            platform,
            calls_end_by,
        };
        let decision = run.advance(tx.stamp, &reports, &world);
        Ok(Decision { due: decision.due.map(|due| due.min(look_again)), ..decision })
    }

    /// If the commit did not check the catalog, it is read now, and a call that it no longer allows is withdrawn.
    async fn send(
        &mut self,
        dispatches: Vec<Dispatch>,
        secrets: &Arc<Secrets>,
        was_checked: bool,
    ) -> Result<()> {
        let Worker { engine, tenant } = self.worker;
        let reread = if was_checked { None } else { Some(engine.refresh_catalog(tenant).await) };
        let run = self.run.get()?;
        for dispatch in dispatches {
            self.sent.insert(dispatch.call.clone(), dispatch.attempt);
            if reread.as_ref().is_some_and(|catalog| {
                !catalog.as_ref().is_ok_and(|catalog| run.may_still_send(&dispatch, catalog))
            }) {
                self.heard.push(Report {
                    call: dispatch.call,
                    attempt: dispatch.attempt,
                    outcome: Outcome::Withdrawn,
                });
                continue;
            }
            let (engine, tenant, plan, secrets) =
                (engine.clone(), tenant.name.clone(), run.plan.clone(), secrets.clone());
            let call = Call {
                engine,
                tenant,
                run: run.id(),
                run_created_at: run.created_at,
                plan,
                secrets,
                dispatch,
            };
            self.listening.spawn(async move {
                let sent = call.send().await;
                (call.dispatch.call, call.dispatch.attempt, sent)
            });
        }
        if let Some(invocation) = &mut self.invocation {
            invocation.steps = invocation.steps.saturating_sub(1);
        }
        Ok(())
    }

    async fn still_holds(&self, checks: &[(StreamId, u64)]) -> bool {
        for (stream, seq) in checks {
            let newer = self.worker.engine.store.read(stream, Span::From { seq: *seq, limit: 1 }).await;
            if !newer.is_ok_and(|newer| newer.commits.is_empty()) {
                return false;
            }
        }
        true
    }

    async fn wait(&mut self, due: Option<Timestamp>) {
        let (now, is_resting) = (self.worker.engine.now(), self.sent.is_empty());
        let alarm = match self.invocation {
            Some(invocation) if is_resting => {
                Some(due.unwrap_or(Timestamp::NEVER).min(invocation.calls_end_by))
            }
            // A call that is held back is due at once, and must not make this spin while another ends.
            Some(_) => due.map(|due| if due <= now { now + AFTER_FAILURE } else { due }),
            None => due.filter(|_| !*self.shift.draining.borrow()),
        };
        let mut ended = tokio::select! {
            biased;
            Some(ended) = self.listening.join_next() => Some(ended),
            () = self.shift.signal.notified() => return Box::pin(self.catch_up()).await,
            () = tokio::time::sleep(now.until(alarm.unwrap_or(now)).duration()), if alarm.is_some() => None,
            true = async { self.shift.draining.wait_for(|draining| *draining).await.is_ok() }, if is_resting => None,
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

fn is_counted(run: &Run, catalog: &Catalog) -> bool {
    run.plan.targets.values().flatten().any(|target| target.is_counted(catalog))
}

fn pins_files(plan: &Plan) -> bool {
    plan.targets.values().flatten().any(|target| !target.files.is_empty())
}
