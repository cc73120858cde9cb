//! `run`, `redrive` and `watch`: the commands that see a run through, and work on it if the store is local.

use super::args::{Attendance, Global, Redrive, RunArgs};
use super::attend::Attendant;
use super::author;
use super::client::{Client, GOVERNANCE, ORCHESTRATION};
use super::exit::Exit;
use super::failure::Result;
use super::files::{FileKind, SourceFile, input_option, json_option};
use super::output::Output;
use super::signals;
use countersign_core::approval::{ApprovalStatus, ApprovalView};
use countersign_core::estate::Others;
use countersign_core::ledger::GateStatus;
use countersign_core::machine::RunView;
use countersign_core::plan::{Preview, Subject, SubjectKind};
use countersign_core::workflow::Workflow;
use countersign_core::{ApprovalId, Code, Error, Hash, RunId};
use countersign_engine::api::access::Identity;
use countersign_engine::api::page::Page;
use countersign_engine::api::start::Phase;
use countersign_engine::api::workflows::plan_document;
use serde_json::{Value, json};

pub async fn run(args: &RunArgs, global: &Global, out: Output) -> Result<Exit> {
    let (definition, budget) = (&args.definition, args.definition.budget.ceiling());
    let (file, input) = (SourceFile::read_definition(&definition.file)?, input_option(&definition.input)?);
    let estate = definition.estate.as_deref().map(SourceFile::read).transpose()?;
    estate.iter().try_for_each(|estate| estate.estate().map(drop))?;
    // Other workflows may be running on this store, so the estate's file adds and changes, and removes nothing.
    if let Some(catalog) =
        author::check_together(&estate.iter().chain([&file]).collect::<Vec<_>>(), Others::Keep, global)
            .await?
    {
        let (plan, _) = plan_document(
            &global.tenant.clone().unwrap_or_default(),
            &file.document,
            input.as_ref(),
            &catalog,
            author::local_store(global).await?.as_ref(),
        )
        .await?;
        plan.check_input()?;
        catalog.budgeted(plan, budget)?.check_previewed(args.hash)?;
    }
    let client = Client::connect(global, true).await?;
    if let Some(estate) = &estate {
        author::store_estate(&client, estate, Others::Keep, out).await?;
    }
    let plan = author::dry_run(&client, &file, input.as_ref(), budget).await?;
    out.plan(&plan);
    out.say("");
    let workflow =
        if file.kind() == FileKind::Graph { Some(author::store_graph(&client, &file).await?) } else { None };
    let (_presence, is_alone) = presence(&client, &plan)?;
    let unfinished =
        if is_alone && !args.new { unfinished_run(&client, &plan, workflow.as_ref()).await? } else { None };

    let mut attendant = Attendant::new(&client, out, args.attendance);
    let request = json!({"input": input, "budget": budget, "plan_hash": args.hash.unwrap_or(plan.plan_hash)});
    working(&client, out, async {
        match (unfinished, workflow) {
            (Some(run), _) => {
                out.say(format!("Going on with run {run}"));
                attendant.follow(run).await
            }
            (None, Some(workflow)) => {
                let path = format!("{ORCHESTRATION}/workflows/{}/run", workflow.id);
                explain_void_approval(&attendant, &workflow, &path, &request).await?;
                two_phases(&mut attendant, &path, request, false).await
            }
            (None, None) => {
                let task = author::store_task(&client, &file).await?;
                #[derive(serde::Deserialize)]
                struct Queued {
                    id: RunId,
                }
                let queued: Queued = client
                    .post(&format!("/tasks/{}/executions", task["id"].as_str().unwrap_or_default()), &request)
                    .await?;
                attendant.follow(queued.id).await
            }
        }
    })
    .await
}

pub async fn redrive(client: &Client, args: &Redrive, out: Output) -> Result<Exit> {
    let path = format!("{ORCHESTRATION}/runs/{}", args.run);
    let mut request = json!({"latest": args.latest || args.file.is_some(), "budget": args.budget.ceiling()});
    if let Some(file) = args.file.as_deref().map(SourceFile::read_definition).transpose()? {
        file.check(None)?;
        let Subject { kind, name, .. } = client.get::<RunView>(&path).await?.subject;
        match (file.kind(), kind) {
            (FileKind::Task, SubjectKind::Task) => {
                request["task_id"] = author::store_task(client, &file).await?["id"].take()
            }
            (FileKind::Graph, SubjectKind::Workflow) if file.document.value["name"] == name => {
                drop(author::store_graph(client, &file).await?)
            }
            _ => {
                return Err(Error::invalid(format!(
                    "{} is not a revision of {} {name}",
                    file.name(),
                    kind.name()
                ))
                .into());
            }
        }
    }
    working(
        client,
        out,
        two_phases(
            &mut Attendant::new(client, out, args.attendance),
            &format!("{path}/retry"),
            request,
            true,
        ),
    )
    .await
}

pub async fn resume(
    client: &Client,
    run: RunId,
    input: Option<&str>,
    attendance: Attendance,
    out: Output,
) -> Result<Exit> {
    let answer = json!({"input": json_option("--input", input)?});
    client.send::<()>(axum::http::Method::PUT, &format!("/executions/{run}"), &answer).await?;
    working(client, out, Attendant::new(client, out, attendance).follow(run)).await
}

pub async fn watch(client: &Client, run: RunId, attendance: Attendance, out: Output) -> Result<Exit> {
    out.plan(&client.get(&format!("{ORCHESTRATION}/runs/{run}/plan")).await?);
    out.say("");
    working(client, out, Attendant::new(client, out, attendance).follow(run)).await
}

/// On a local store, this process is the worker meanwhile, unless another already is.
async fn working(client: &Client, out: Output, job: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let mut signals = signals::Signals::listen()?;
    client.local().map(|(host, _)| host.work()).transpose()?;
    let exit = tokio::select! {
        exit = job => exit,
        () = signals.next() => {
            out.say("");
            out.say("Interrupted. Nothing is lost: `countersign approvals` and `countersign runs` list what is open.");
            out.result(&json!({"status": "interrupted"}), |_| ());
            Ok(Exit::Interrupted)
        }
    };
    if let Some((host, _)) = client.local() {
        signals.drain(host).await;
    }
    exit
}

/// Every local `run` of a definition shares one lock. Only one that finds itself alone takes an unfinished
/// run to be abandoned.
fn presence(client: &Client, plan: &Preview) -> anyhow::Result<(Option<std::fs::File>, bool)> {
    let Some((host, _)) = client.local() else { return Ok((None, false)) };
    let lock = host.dir.lock_file(&format!("run-{:.8}", Hash::of(plan.subject.name.as_bytes())))?;
    let is_alone = lock.try_lock().is_ok();
    lock.lock_shared()?;
    Ok((Some(lock), is_alone))
}

/// The terminal's latest unfinished run of this definition and input.
async fn unfinished_run(
    client: &Client,
    plan: &Preview,
    workflow: Option<&Workflow>,
) -> Result<Option<RunId>> {
    let runs = format!("{ORCHESTRATION}/runs");
    let mut open: Vec<RunView> = client.all(&runs, "status=queued").await?;
    open.extend(client.all(&runs, "status=running").await?);
    for run in
        open.iter().rev().filter(|run| run.actor.is_terminal() && run.subject.name == plan.subject.name)
    {
        if run.plan_hash == plan.plan_hash {
            return Ok(Some(run.id));
        }
        let is_same_graph =
            |workflow: &Workflow| run.subject.id == workflow.id && workflow.updated_at < Some(run.started_at);
        let approved: Preview = client.get(&format!("{runs}/{}/plan", run.id)).await?;

        if approved.input != plan.input || !workflow.map_or(approved.voided_by.is_some(), is_same_graph) {
            continue;
        }
        let Some(changes) = approved.voided_by else { return Ok(Some(run.id)) };
        let id = run.id;
        return Err(Error::forbidden(format!(
            "the approval of unfinished run {id} is void: {changes}. Undo the change to go on with it, or end it with \
             `countersign cancel {id}` and run the new plan"
        ))
        .into());
    }
    Ok(None)
}

/// If this caller's last approval for the workflow was granted for another plan, says what has changed.
/// The refusal is recorded, as any attempt to use it would be.
async fn explain_void_approval(
    attendant: &Attendant<'_>,
    workflow: &Workflow,
    path: &str,
    request: &Value,
) -> Result<()> {
    let client = attendant.client;
    let me = client.get::<Identity>("/v1/m/identity").await?.caller.actor;
    let latest: Page<ApprovalView> =
        client.get(&format!("{GOVERNANCE}/approvals?order=newest&limit=20")).await?;
    let last =
        latest.items.iter().find(|it| it.requested_by == me && it.subject_ref.starts_with(&workflow.id));
    let is_unspent = |it: &&ApprovalView| it.status == ApprovalStatus::Approved && it.run_ref.is_none();
    if let Some(void) = last.filter(is_unspent).filter(|it| json!(it.plan_hash) != request["plan_hash"]) {
        let attempt =
            json!({"input": request["input"], "plan_hash": request["plan_hash"], "approval_ref": void.id});
        if let Err(failure) = client.post::<Phase>(path, &attempt).await {
            attendant.out.say(format!("The earlier approval is void: {}", failure.error));
        }
    }
    Ok(())
}

async fn two_phases(
    attendant: &mut Attendant<'_>,
    path: &str,
    mut request: Value,
    shows_plan: bool,
) -> Result<Exit> {
    request["reuse_approval"] = true.into();
    let (client, out) = (attendant.client, attendant.out);
    loop {
        let phase: Phase = client.post(&format!("{path}?wait=0"), &request).await?;
        if let Some(run) = &phase.run {
            out.say(format!("Run {}, {}", run.id, phase.detail));
            return attendant.follow(run.id).await;
        }
        let id = phase.approval_ref.ok_or_else(|| Error::corrupt("the request opened no approval"))?;
        if phase.gate_status == GateStatus::NoGate {
            out.say(format!("Warning: {}", phase.detail));
        }
        if shows_plan {
            client
                .get::<ApprovalView>(&format!("{GOVERNANCE}/approvals/{id}"))
                .await?
                .plan
                .iter()
                .for_each(|plan| out.plan(plan));
        }
        let status = attendant.settle(id).await?.status;
        let exit = match status {
            ApprovalStatus::Approved => match start(attendant, path, request.clone(), id).await {
                // A like request shared the approval and spent it first, so this one asks for its own.
                Err(failure) if failure.error.code == Code::Conflict && is_spent(client, id).await? => {
                    continue;
                }
                run => return attendant.follow(run?).await,
            },
            ApprovalStatus::Pending => Exit::Waiting,
            ApprovalStatus::Expired => Exit::Expired,
            ApprovalStatus::Rejected | ApprovalStatus::Canceled => Exit::Refused,
        };
        let next = if exit == Exit::Waiting { " Once it is granted, give this command again." } else { "" };
        out.say(format!("Nothing ran: approval {id} is {status}.{next}"));
        out.result(&json!({"run": null, "status": status, "output": null, "plan_hash": phase.plan_hash, "approval_ref": id}), |_| ());
        return Ok(exit);
    }
}

async fn is_spent(client: &Client, id: ApprovalId) -> Result<bool> {
    Ok(client.get::<ApprovalView>(&format!("{GOVERNANCE}/approvals/{id}")).await?.run_ref.is_some())
}

/// Phase 2. The approval pins the plan by now, and its refusal says what changed, so no hash is sent.
async fn start(
    attendant: &Attendant<'_>,
    path: &str,
    mut request: Value,
    approval: ApprovalId,
) -> Result<RunId> {
    (request["approval_ref"], request["plan_hash"]) = (json!(approval), Value::Null);
    let phase: Phase = attendant.client.post(&format!("{path}?wait=0"), &request).await?;
    let run = phase.run.ok_or_else(|| Error::corrupt("the approval started no run"))?.id;
    attendant.out.say(format!("Run {run}, {}", phase.detail));
    Ok(run)
}
