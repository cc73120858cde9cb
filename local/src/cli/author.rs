//! Commands for authors: `check`, `plan`, `eval` and `apply`.

use super::args::{Definition, Global};
use super::client::{Client, ORCHESTRATION, Place, escaped};
use super::exit::Exit;
use super::failure::{Failure, Result};
use super::files::{FileKind, SourceFile, input_option, json_option};
use super::output::{Output, print_json, word};
use axum::http::Method;
use countersign_core::catalog::Catalog;
use countersign_core::estate::{Estate, Others};
use countersign_core::graph::Draft;
use countersign_core::plan::{Body, Preview, TargetRef};
use countersign_core::spend::Ceiling;
use countersign_core::task::TaskDraft;
use countersign_core::workflow::Workflow;
use countersign_core::{Code, Error};
use countersign_engine::api::estate::Applied;
use countersign_engine::api::workflows::plan_document;
use serde_json::{Value, json};
use std::path::PathBuf;

/// One estate among the files is taken as the estate of the others.
pub fn check(paths: &[PathBuf], estate: Option<PathBuf>, out: Output) -> Exit {
    let paths: Vec<&PathBuf> = estate.iter().filter(|estate| !paths.contains(estate)).chain(paths).collect();
    let files: Vec<Result<SourceFile>> = paths.iter().map(|path| SourceFile::read(path)).collect();
    let is_the_estate = |file: &&SourceFile| {
        estate
            .as_ref()
            .map_or(file.kind() == FileKind::Estate, |path| path.display().to_string() == file.name())
    };
    let catalog = match files.iter().flatten().filter(is_the_estate).collect::<Vec<_>>()[..] {
        [only] => only.estate().ok().and_then(|estate| estate.laid_over(&Catalog::default()).ok()),
        _ => None,
    };
    let mut reports = Vec::new();
    for (path, file) in paths.iter().zip(files) {
        let name = path.display().to_string();
        let checked = file.and_then(|file| match is_the_estate(&&file) {
            true => file.estate().map(|_| (FileKind::Estate, Vec::new())),
            false => file.check(catalog.as_ref()).map(|warnings| {
                catalog
                    .iter()
                    .flat_map(|catalog| unbound(&file, catalog))
                    .for_each(|why| out.say(format!("{name}: warning: {why}")));
                (file.kind(), warnings)
            }),
        });
        reports.push(match checked {
            Ok((kind, warnings)) => {
                out.say(format!("{name}: a valid {}", word(kind)));
                json!({"file": name, "ok": true, "kind": kind, "warnings": warnings})
            }
            Err(failure) => {
                failure.explain();
                json!({"file": name, "ok": false, "error": failure.to_json()})
            }
        });
    }
    let ok = reports.iter().all(|report| report["ok"] == true);
    out.result(&json!({"ok": ok, "files": reports}), |_| ());
    if ok { Exit::Success } else { Exit::WrongCall }
}

/// What a task calls and the estate does not have.
fn unbound(file: &SourceFile, catalog: &Catalog) -> Vec<String> {
    let Some(draft) = TaskDraft::read(&file.document).ok() else { return Vec::new() };
    let obstacle = |reference: TargetRef| {
        let target =
            reference.resolve(catalog, &Default::default()).filter(|target| target.action.is_none())?;
        reference.usable(Some(&target), catalog).err().map(|obstacle| obstacle.to_string())
    };
    Body::Task(draft.program).targets(&Default::default(), catalog).into_iter().filter_map(obstacle).collect()
}

pub async fn local_store(global: &Global) -> Result<Option<countersign_engine::Context>> {
    if global.data_dir().exists() { Client::connect(global, true).await?.terminal().await } else { Ok(None) }
}

/// A local store's catalog as it would be under this estate. Nothing is created or written.
pub async fn local_catalog(global: &Global, estate: Option<&Estate>, others: Others) -> Result<Catalog> {
    let stored = local_store(global).await?.map(|context| context.catalog_copy()).unwrap_or_default();
    Ok(estate
        .map(|estate| estate.applied_to(&stored, others).laid_over(&stored))
        .transpose()?
        .unwrap_or(stored))
}

pub async fn plan(definition: &Definition, global: &Global, out: Output) -> Result<()> {
    let (file, input) = (SourceFile::read_definition(&definition.file)?, input_option(&definition.input)?);
    file.check(None)?;
    let preview = match (global.place(), &definition.estate) {
        (Place::Server(_), Some(_)) => {
            return Err(Error::invalid("a server plans against its own estate; leave out --estate").into());
        }
        (Place::Server(_), None) => {
            dry_run(
                &Client::connect(global, false).await?,
                &file,
                input.as_ref(),
                definition.budget.ceiling(),
            )
            .await?
        }
        (Place::Local(_), estate) => {
            let estate = estate.as_deref().map(|path| SourceFile::read(path)?.estate()).transpose()?;
            let (catalog, tenant) = (
                local_catalog(global, estate.as_ref(), Others::Keep).await?,
                global.tenant.clone().unwrap_or_default(),
            );
            let (plan, enabled) = plan_document(
                &tenant,
                &file.document,
                input.as_ref(),
                &catalog,
                local_store(global).await?.as_ref(),
            )
            .await?;
            Preview { enabled, ..catalog.budgeted(plan, definition.budget.ceiling())?.preview(&catalog) }
        }
    };
    out.result(&preview, |preview| out.plan(preview));
    Ok(())
}

pub async fn dry_run(
    client: &Client,
    file: &SourceFile,
    input: Option<&Value>,
    budget: Ceiling,
) -> Result<Preview> {
    let request = json!({"definition": file.document.value, "input": input, "budget": budget});
    client.post(&format!("{ORCHESTRATION}/dry-run"), &request).await.map_err(|failure| file.blame(failure))
}

pub fn eval(expression: &str, names: Option<&str>, out: Output) -> Result<Exit> {
    let given = json_option("--names", names)?.unwrap_or_default();
    let names = |name: &str| countersign_expr::Data::from_json(&given.get(name)?.to_string()).ok();
    let env = countersign_expr::Env {
        names: &names,
        now_ms: countersign_engine::Clock::now(&countersign_engine::SystemClock).0,
        seed: rand::random(),
        spent: &Default::default(),
    };
    match countersign_expr::Expr::parse(expression)
        .and_then(|parsed| parsed.eval(&env))
        .map_err(|error| error.to_string())
    {
        Ok(value) if out.json => super::output::write(std::io::stdout(), &format!("{{\"value\":{value}}}\n")),
        Ok(value) => out.say(value),
        Err(cause) => {
            out.json.then(|| print_json(&json!({"error": cause})));
            Failure::from(Error::invalid(cause)).explain();
            return Ok(Exit::Failed);
        }
    }
    Ok(Exit::Success)
}

/// Checks files together, so that one bad file leaves the store as it was, or not yet there.
/// Returns the catalog that a local store would have.
pub async fn check_together(
    files: &[&SourceFile],
    others: Others,
    global: &Global,
) -> Result<Option<Catalog>> {
    let (estates, definitions): (Vec<&SourceFile>, Vec<_>) =
        files.iter().partition(|file| file.kind() == FileKind::Estate);
    let estate = match estates[..] {
        [] => None,
        [only] => Some(only.estate()?),
        _ => {
            return Err(Error::invalid(
                "a tenant has one estate, and each would replace the other; name one",
            )
            .into());
        }
    };
    let catalog = match global.place() {
        Place::Local(_) => Some(local_catalog(global, estate.as_ref(), others).await?),
        Place::Server(_) => None,
    };
    definitions.into_iter().try_for_each(|file| file.check(catalog.as_ref()).map(drop))?;
    Ok(catalog)
}

pub async fn apply(paths: &[PathBuf], global: &Global, out: Output) -> Result<()> {
    let mut files = paths.iter().map(|path| SourceFile::read(path)).collect::<Result<Vec<_>>>()?;
    files.sort_by_key(SourceFile::kind);
    check_together(&files.iter().collect::<Vec<_>>(), Others::Remove, global).await?;
    let client = Client::connect(global, true).await?;
    let mut stored = Vec::new();
    for file in &files {
        let (id, result) = match file.kind() {
            FileKind::Estate => (None, json!(store_estate(&client, file, Others::Remove, out).await?)),
            FileKind::Graph => store_graph(&client, file).await.map(|it| (Some(it.id.clone()), json!(it)))?,
            FileKind::Task => {
                store_task(&client, file).await.map(|it| (it["id"].as_str().map(Into::into), it))?
            }
        };
        out.say(format!("{}: stored{}", file.name(), id.map(|id| format!(" as {id}")).unwrap_or_default()));
        stored.push(json!({"file": file.name(), "kind": file.kind(), "stored": result}));
    }
    out.result(&json!({"items": stored}), |_| ());
    Ok(())
}

/// Only a local store takes commands, since they name files on this disk.
pub async fn store_estate(
    client: &Client,
    file: &SourceFile,
    others: Others,
    out: Output,
) -> Result<Applied> {
    let estate = file.estate()?;
    let applied: Applied = match client.terminal().await? {
        Some(context) => context.apply_estate(&estate, others).await?,
        None => client
            .send(Method::PUT, &format!("/v1/m/estate?others={}", word(others)), &file.document.value)
            .await
            .map_err(|failure| file.blame(failure))?,
    };
    if !applied.changes.is_empty() {
        out.say(format!("Estate: {}", applied.changes.join(", ")));
    }
    for name in &applied.missing_secrets {
        out.say(format!("Warning: the secret {name} is not set; run `countersign secret set {name}`"));
    }
    Ok(applied)
}

/// Its id comes from its name, so that an edited file is a new version of the same task.
pub async fn store_task(client: &Client, file: &SourceFile) -> Result<Value> {
    let name = file.document.value["name"].as_str().unwrap_or_default();
    let digest = countersign_core::Hasher::new("countersign/task/1").field(name).finish().0;
    let id = uuid::Builder::from_custom_bytes(*digest.first_chunk().expect("it has 32 bytes")).into_uuid();
    client
        .send(Method::PUT, &format!("/tasks/{id}"), &file.document.value)
        .await
        .map_err(|failure| file.blame(failure))
}

/// Creates the workflow of the file's name, or brings it in line with the file.
pub async fn store_graph(client: &Client, file: &SourceFile) -> Result<Workflow> {
    let (draft, body) =
        (Draft::read(&file.document, None).map_err(|error| file.blame(error))?, &file.document.value);
    let workflows = format!("{ORCHESTRATION}/workflows");
    let find = async || {
        client
            .all::<Workflow>(&workflows, &format!("name={}", escaped(&draft.name)))
            .await
            .map(|mut found| found.pop())
    };
    let listed = match find().await? {
        Some(listed) => listed,
        None => match client.post(&workflows, body).await {
            // Another process created it in the meantime.
            Err(failure) if failure.error.code == Code::Conflict => find().await?.ok_or(failure)?,
            created => return created.map_err(|failure| file.blame(failure)),
        },
    };
    let path = format!("{workflows}/{}", listed.id);
    let mut workflow: Workflow = client.get(&path).await?;
    if workflow.steps() != draft.steps {
        let update = json!({"steps": draft.steps});
        workflow = client
            .send(Method::PUT, &format!("{path}/steps"), &update)
            .await
            .map_err(|failure| file.blame(failure))?;
    }
    // A file that is silent on `enabled` does not switch a disabled workflow back on.
    let enabled = body.get("enabled").and_then(Value::as_bool).unwrap_or(workflow.enabled);
    if (enabled, &draft.description) != (workflow.enabled, &workflow.description) {
        let patch = json!({"description": draft.description.unwrap_or_default(), "enabled": enabled});
        workflow = client.send(Method::PATCH, &path, &patch).await?;
    }
    Ok(workflow)
}
