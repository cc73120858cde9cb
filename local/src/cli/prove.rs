//! Commands for whoever answers to an auditor: keys, checkpoints, exports and erasure.

use super::args::Export;
use super::client::LEDGER;
use super::failure::Result;
use super::files::{NewFile, about};
use super::operate::Operator;
use super::output::print_json;
use super::verify::read_checkpoint;
use axum::http::Method;
use countersign_core::proof::{Checkpoint, Scope};
use countersign_core::retention::Retention;
use countersign_engine::api::checkpoints::PublicKeys;
use countersign_engine::api::custody::Erased;
use countersign_engine::api::export::{ExportPage, ExportRequest};
use serde_json::json;
use std::io::Write;

impl Operator {
    pub async fn export(&self, args: &Export) -> Result<()> {
        let (workflow, action, without_payloads) =
            (args.workflow.clone(), args.action.clone(), args.no_payloads);
        let scope =
            Scope { run: args.run, workflow, action, since: args.since, until: args.until, without_payloads };
        let checkpoint_size =
            args.checkpoint.as_deref().map(read_checkpoint).transpose()?.map(|kept| kept.size);
        let (mut request, mut file, mut bytes) = (
            ExportRequest { scope, checkpoint_size, cursor: None },
            NewFile::create(&args.out, r#"{"prev":"#)?,
            0,
        );
        let runs = loop {
            let page: ExportPage = self.client.post(&format!("{LEDGER}/exports"), &request).await?;
            file.write_all(page.text.as_bytes()).map_err(about(&args.out))?;
            (bytes, request.cursor) = (bytes + page.text.len(), page.cursor);
            if request.cursor.is_none() {
                break page.runs;
            }
        };
        file.finish()?;
        self.out.result(&json!({"out": args.out, "runs": runs, "bytes": bytes}), |_| {
            self.out.say(match runs {
                0 => format!(
                    "Warning: no run matches, so {} holds none. Check the names and the period.",
                    args.out.display()
                ),
                _ => format!(
                    "Wrote {runs} run(s) to {}. To check it: countersign verify {0} --key PUBLIC_KEY",
                    args.out.display()
                ),
            })
        });
        Ok(())
    }

    pub async fn key(&self, rotates: bool, all: bool) -> Result<()> {
        let keys: PublicKeys = match rotates {
            true => self.client.post(&format!("{LEDGER}/keys/rotate"), &json!({})).await?,
            false => self.client.get(&format!("{LEDGER}/keys")).await?,
        };
        self.out.result(&keys, |keys| {
            keys.earlier.iter().filter(|_| all).chain([&keys.key]).for_each(|key| self.out.say(key))
        });
        Ok(())
    }

    pub async fn checkpoint(&self) -> Result<()> {
        print_json(&self.client.post::<Checkpoint>(&format!("{LEDGER}/checkpoints"), &json!({})).await?);
        Ok(())
    }

    pub async fn erase(&self, id: uuid::Uuid, reason: &str) -> Result<()> {
        let erased: Erased =
            self.client.post(&format!("{LEDGER}/erasures"), &json!({"id": id, "reason": reason})).await?;
        self.out.result(&erased, |erased| {
            erased.runs.iter().for_each(|run| self.out.say(format!("Erased run {run}")));
            erased.approvals.iter().for_each(|approval| self.out.say(format!("Erased approval {approval}")));
            self.out.say("Backups and bundles that were made before still hold their payloads.");
        });
        Ok(())
    }

    pub async fn retention(&self, days: Option<u64>, off: bool) -> Result<()> {
        let method = if days.is_some() || off { Method::PUT } else { Method::GET };
        let retention: Retention =
            self.client.send(method, &format!("{LEDGER}/retention"), &Retention { days }).await?;
        self.out.result(&retention, |retention| {
            self.out.say(retention.days.map_or("Payloads are kept for good.".into(), |days| {
                format!("A run's payloads are erased {days} day(s) after its end.")
            }))
        });
        Ok(())
    }
}
