//! `backup`, `restore` and `release`.

use super::args::Global;
use super::client::{Client, LEDGER, Place};
use super::failure::Result;
use super::files::{about, read_file};
use super::operate::Operator;
use super::output::Output;
use crate::Host;
use crate::data_dir::{DataDir, write_key};
use crate::sqlite::backup;
use anyhow::Context;
use countersign_core::machine::RunView;
use countersign_core::{Code, Error, RunId};
use countersign_engine::api::custody::{Part, Restoration};
use serde_json::json;
use std::path::Path;

fn local(global: &Global) -> Result<DataDir> {
    match global.place() {
        Place::Local(dir) => Ok(dir),
        Place::Server(_) => {
            Err(Error::invalid("this works on a store's directory, so name one with --data").into())
        }
    }
}

/// Takes the master key along if it lies beside the database, and says whether it did.
fn copy(from: &DataDir, database: &Path, to: &DataDir, name: &Path) -> Result<bool> {
    if to.0.read_dir().is_ok_and(|mut entries| {
        entries.any(|entry| entry.is_ok_and(|entry| entry.file_name() != "lost+found"))
    }) {
        return Err(about(&to.0)("it is not empty; name a new directory").into());
    }
    to.create()?;
    backup::copy(database, name)
        .with_context(|| format!("cannot copy {} to {}", database.display(), name.display()))?;
    let has_key = from.own_key().exists();
    if has_key {
        write_key(&to.own_key(), read_file(&from.own_key())?.trim())?;
    }
    Ok(has_key)
}

pub fn back_up(to: &Path, global: &Global, out: Output) -> Result<()> {
    let (from, to) = (local(global)?, DataDir(to.into()));
    if !from.exists() {
        return Err(Error::invalid(format!(
            "there is no store in {}; name one with --data",
            from.0.display()
        ))
        .into());
    }
    let has_key = copy(&from, &from.database(), &to, &to.backup())?;
    out.result(&json!({"out": to.0, "has_key": has_key}), |_| {
        let key = if has_key {
            "It holds the master key, so guard it as you do the store"
        } else {
            "It opens only with the master key, which is kept elsewhere"
        };
        out.say(format!("Backed up to {}. {key}.", to.0.display()))
    });
    Ok(())
}

pub async fn restore(from: Option<&Path>, global: &Global, out: Output) -> Result<()> {
    let (mut total, Some(from)) = (Restoration::default(), from) else {
        return make_safe(&Client::connect(global, false).await?, Restoration::default())
            .await
            .map(|total| tell(&total, out));
    };
    let (from, to) = (DataDir(from.into()), local(global)?);
    // A copy of a store's whole directory serves as well.
    let database = [from.backup(), from.database()].into_iter().find(|path| path.exists());
    copy(
        &from,
        &database.ok_or_else(|| about(&from.0)("this is not a directory that `backup` wrote"))?,
        &to,
        &to.database(),
    )?;
    let mut client = Client::on(Host::open_even_if_backup(to.clone())?, global, true).await?;
    for tenant in backup::tenants(&to.database())? {
        client = client.in_tenant(tenant);
        total = make_safe(&client, Restoration { next: Part::default(), ..total }).await?;
    }
    backup::unmark(&to.database())?;
    tell(&total, out);
    Ok(())
}

async fn make_safe(client: &Client, mut progress: Restoration) -> Result<Restoration> {
    while progress.next != Part::Done {
        progress = client.post(&format!("{LEDGER}/restore"), &progress).await?;
    }
    Ok(progress)
}

fn tell(Restoration { voided_approvals, held_runs, .. }: &Restoration, out: Output) {
    out.result(&json!({"voided_approvals": voided_approvals, "held_runs": held_runs}), |_| {
        out.say(format!("Restored. {voided_approvals} unspent or standing approval(s) are void, and {held_runs} unfinished run(s) are held."));
        if *held_runs > 0 {
            out.say("The original may have taken them further. `countersign release` lists them; release or cancel each.");
        }
    });
}

impl Operator {
    pub async fn release(&self, run: Option<RunId>, all: bool) -> Result<()> {
        let held = format!("{LEDGER}/held");
        let runs = match run {
            Some(run) => vec![run],
            None if all => self.client.all::<RunView>(&held, "").await?.iter().map(|run| run.id).collect(),
            None => return self.list(&held, "", Output::runs).await,
        };
        for run in &runs {
            match self.client.post::<RunView>(&format!("{held}/{run}/release"), &json!({})).await {
                // A task is released with its graph.
                Err(failure) if all && failure.error.code == Code::Conflict => {}
                released => drop(released?),
            }
        }
        self.out.result(&json!({"released": runs}), |_| {
            self.out.say(format!("Released {} run(s). They go on under `serve` or `watch`.", runs.len()))
        });
        Ok(())
    }
}
