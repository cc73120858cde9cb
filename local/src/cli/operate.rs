//! Commands for operators: look at runs, settle and stop.

use super::args::{Resolve, StopCommand};
use super::client::{Client, GOVERNANCE, ORCHESTRATION, escaped};
use super::exit::Exit;
use super::failure::Result;
use super::files::json_option;
use super::output::{Output, word, write};

use countersign_core::catalog::stop::Stop;
use countersign_core::finding::Finding;
use countersign_core::machine::RunView;
use countersign_core::{Error, Json, RunId};
use countersign_engine::api::stops::{Lifting, StopState};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub struct Operator {
    pub client: Client,
    pub out: Output,
}

impl Operator {
    /// Lists are always read to their end.
    pub async fn list<T: Serialize + DeserializeOwned>(
        &self,
        path: &str,
        filter: &str,
        show: impl FnOnce(Output, &[T]),
    ) -> Result<()> {
        let items: Vec<T> = self.client.all(path, filter).await?;
        #[derive(Serialize)]
        struct Whole<T> {
            items: Vec<T>,
            has_more: bool,
        }
        self.out.result(&Whole { items, has_more: false }, |whole| show(self.out, &whole.items));
        Ok(())
    }

    pub async fn runs(&self, status: Option<&str>) -> Result<()> {
        self.list(
            &format!("{ORCHESTRATION}/runs"),
            &format!("status={}", status.unwrap_or_default()),
            Output::runs,
        )
        .await
    }

    pub async fn show(&self, run: RunId) -> Result<()> {
        self.show_run(&self.client.get(&format!("{ORCHESTRATION}/runs/{run}")).await?);
        Ok(())
    }

    pub async fn output(&self, run: RunId) -> Result<Exit> {
        let run: RunView = self.client.get(&format!("{ORCHESTRATION}/runs/{run}")).await?;
        if run.erased_at.is_some() {
            return Err(Error::conflict(format!("run {} was erased", run.id)).into());
        }
        let output = match run.output.clone().filter(|_| run.status.has_ended()) {
            Some(output) => output,
            None => {
                let items = self
                    .client
                    .get::<Value>(&format!("{ORCHESTRATION}/runs/{}/items", run.id))
                    .await?["items"]
                    .take();
                let count = items.as_array().map_or(0, Vec::len);
                write(
                    std::io::stderr(),
                    &format!(
                        "The run is {}, so these are only the {count} finished item(s) of its present loop.\n",
                        run.status
                    ),
                );
                Json::of(&items)
            }
        };
        let items =
            output.parse::<Vec<Json>>().ok().filter(|_| !self.out.json).unwrap_or(vec![output.clone()]);
        write(std::io::stdout(), &items.iter().flat_map(|item| [item.text(), "\n"]).collect::<String>());
        Ok(Exit::of_run(&run))
    }

    fn show_run(&self, run: &RunView) {
        self.out.result(run, |run| self.out.run(run));
    }

    pub async fn entries(&self, run: RunId) -> Result<()> {
        let cells = |entry: &serde_json::Map<String, Value>| {
            let mut rest = entry.clone();
            let mut take = |key| rest.shift_remove(key).map(word).unwrap_or_default();
            let mut cells =
                vec![take("id"), take("at"), format!("{:.12}", take("commit_hash")), take("kind")];
            rest.shift_remove("payload");
            cells.push(Value::Object(rest).to_string());
            cells
        };
        let path = format!("{ORCHESTRATION}/runs/{run}/entries");
        self.list(&path, "", |out, entries| {
            out.listing(&["ENTRY", "AT", "COMMIT", "KIND", "FACT"], entries, cells)
        })
        .await
    }

    pub async fn cancel(&self, run: RunId) -> Result<()> {
        self.show_run(&self.client.post(&format!("{ORCHESTRATION}/runs/{run}/cancel"), &json!({})).await?);
        Ok(())
    }

    pub async fn resolve(&self, args: &Resolve) -> Result<()> {
        let output = json_option("--output", args.output.as_deref())?;
        let resolution = json!({"step_ref": args.step, "happened": args.happened, "evidence": args.evidence, "output": output});
        let run: RunView =
            self.client.post(&format!("{ORCHESTRATION}/runs/{}/resolve", args.run), &resolution).await?;
        self.show_run(&run);
        if !run.status.has_ended() {
            self.out.say(format!("To follow it: countersign watch {}", run.id));
        }
        Ok(())
    }

    pub async fn ledger(&self, run: Option<RunId>) -> Result<()> {
        let filter = run.map(|run| format!("run_ref={run}")).unwrap_or_default();
        self.list(&format!("{ORCHESTRATION}/decisions"), &filter, Output::ledger).await
    }

    pub async fn findings(&self) -> Result<()> {
        let cells = |it: &Finding| {
            vec![it.id.to_string(), word(it.status), word(it.concern.severity), it.concern.title.clone()]
        };
        self.list("/v1/m/security/findings", "", |out, findings| {
            out.listing(&["FINDING", "STATUS", "SEVERITY", "TITLE"], findings, cells)
        })
        .await
    }

    pub async fn stop(&self, reason: Option<&str>, action: Option<&str>) -> Result<()> {
        // A stop on a misspelt action would say "stopped" and stop nothing.
        if let Some(action) = action
            && self.client.get::<Value>("/v1/m/estate").await?["actions"].get(action).is_none()
        {
            return Err(
                Error::invalid(format!("nothing was stopped: the estate has no action `{action}`")).into()
            );
        }
        let request = json!({"scope_kind": if action.is_some() { "agent" } else { "estate" }, "scope_ref": action, "reason": reason});
        let stop: Stop = self.client.post(&format!("{GOVERNANCE}/killswitch"), &request).await?;
        self.out.result(&stop, |stop| {
            self.out.say(format!(
                "Stop {}: {}. No new call starts until it is lifted.",
                stop.id,
                stop.describe()
            ))
        });
        Ok(())
    }

    pub async fn manage_stop(&self, command: &StopCommand) -> Result<Exit> {
        let (stops, out) = (format!("{GOVERNANCE}/killswitch"), self.out);
        let state: StopState = self.client.get(&format!("{stops}/state")).await?;
        match command {
            StopCommand::Status => out.result(&state, |state| {
                out.listing(&["STOP", "SINCE", "WHAT"], &state.active, |it| {
                    vec![it.id.clone(), it.engaged_at.to_string(), it.describe()]
                });
            }),
            StopCommand::Lift { id, reason } => {
                let id = match (id, &state.active[..]) {
                    (Some(id), _) | (None, [Stop { id, .. }]) => id,
                    (None, active) => {
                        return Err(Error::invalid(format!(
                            "{} stops are active; see `countersign stop status`",
                            active.len()
                        ))
                        .into());
                    }
                };
                let lifting = self
                    .client
                    .post(&format!("{stops}/{}/reenable", escaped(id)), &json!({"reason": reason}))
                    .await?;
                out.result(&lifting, |lifting| match lifting {
                    Lifting::Lifted(_) => out.say(format!("Lifted. Someone who took no part must now run: countersign stop review {id} --note TEXT")),
                    Lifting::Pending { approval, .. } => out.say(format!(
                        "Still stopped. Two other people must run `countersign approve {}`; then give this command again.",
                        approval.id
                    )),
                });
                if let Lifting::Pending { .. } = lifting {
                    return Ok(Exit::Waiting);
                }
            }
            StopCommand::Review { id, note } => {
                let stop: Stop = self
                    .client
                    .post(&format!("{stops}/{}/review", escaped(id)), &json!({"note": note}))
                    .await?;
                out.result(&stop, |_| out.say("Reviewed."));
            }
        }
        Ok(Exit::Success)
    }
}
