//! Commands for owners: tokens, secrets and approvers' keys.

use super::args::{SecretCommand, SignerCommand, TokenCommand};
use super::client::escaped;
use super::failure::Result;
use super::files::{read_file, read_text};
use super::operate::Operator;
use axum::http::Method;
use countersign_core::Error;
use countersign_core::access::Token;
use countersign_core::approval::SigningKeys;
use countersign_core::catalog::SecretInfo;
use countersign_core::signing::PublicKey;
use countersign_engine::api::access::IssuedToken;
use serde_json::json;
use std::io::IsTerminal;

const TOKENS: &str = "/v1/m/tokens";
const SIGNERS: &str = "/v1/m/ledger/signers";
const SECRETS: &str = "/v1/m/secrets";

impl Operator {
    pub async fn token(&self, command: &TokenCommand) -> Result<()> {
        let out = self.out;
        match command {
            TokenCommand::Create { name, tier, approver, service } => {
                let request = json!({"name": name, "tier": tier, "approver": approver, "service": service});
                let issued: IssuedToken = self.client.post(TOKENS, &request).await?;
                // The token stands alone on standard output, so that `$(…)` captures it.
                out.result(&issued, |issued| {
                    let notice = format!(
                        "A token of tier {tier} for {name} in tenant {}. It is shown this once.\n",
                        issued.tenant
                    );
                    super::output::write(std::io::stderr(), &notice);
                    out.say(&issued.token);
                });
            }
            TokenCommand::List => {
                let cells = |Token { id, caller, revoked_at, .. }: &Token| {
                    let state = revoked_at.map_or("live".into(), |at| format!("revoked at {at}"));
                    vec![
                        id.clone(),
                        caller.actor.to_string(),
                        caller.tier.to_string(),
                        if caller.may_decide() { "yes" } else { "no" }.into(),
                        state,
                    ]
                };
                self.list(TOKENS, "", |out, tokens| {
                    out.listing(&["TOKEN", "PRINCIPAL", "TIER", "DECIDES", "STATE"], tokens, cells)
                })
                .await?;
            }
            TokenCommand::Revoke { which } => {
                self.client.delete(&format!("{TOKENS}/{}", escaped(which))).await?;
                out.result(&json!({"revoked": which}), |_| out.say("Revoked."));
            }
        }
        Ok(())
    }

    pub async fn signer(&self, command: &SignerCommand) -> Result<()> {
        let out = self.out;
        match command {
            SignerCommand::Set { name, files } => {
                let mut keys = Vec::new();
                for file in files {
                    keys.extend(
                        PublicKey::read_all(&read_file(file)?, &file.to_string_lossy())?
                            .iter()
                            .map(ToString::to_string),
                    );
                }
                let set: SigningKeys = self
                    .client
                    .send(Method::PUT, &format!("{SIGNERS}/{}", escaped(name)), &json!({"keys": keys}))
                    .await?;
                out.result(&set, |_| out.say(format!("{name} signs with {} key(s).", keys.len())));
            }
            SignerCommand::List => {
                let show = |out: super::output::Output, all: &[SigningKeys]| {
                    all.iter()
                        .for_each(|it| it.keys.iter().for_each(|key| out.say(format!("{} {key}", it.name))))
                };
                self.list(SIGNERS, "", show).await?
            }
            SignerCommand::Delete { name } => {
                self.client.delete(&format!("{SIGNERS}/{}", escaped(name))).await?;
                out.result(&json!({"deleted": name}), |_| out.say("Deleted."));
            }
        }
        Ok(())
    }

    pub async fn secret(&self, command: &SecretCommand) -> Result<()> {
        let out = self.out;
        match command {
            SecretCommand::Set { name } => {
                if std::io::stdin().is_terminal() {
                    out.say("Type the value, then Enter and Ctrl-D.");
                }
                let text = read_text(Ok(std::io::stdin()))
                    .map_err(|error| Error::invalid(format!("standard input: {error}")))?;
                // The line ending is the editor's or the shell's, not part of the secret.
                let value = json!({"value": text.trim_end_matches(['\r', '\n'])});
                let info: SecretInfo =
                    self.client.send(Method::PUT, &format!("{SECRETS}/{}", escaped(name)), &value).await?;
                out.result(&info, |_| out.say(format!("The secret {name} is set.")));
            }
            SecretCommand::List => {
                let cells = |it: &SecretInfo| {
                    vec![it.name.clone(), it.updated_at.to_string(), it.updated_by.to_string()]
                };
                self.list(SECRETS, "", |out, secrets| {
                    out.listing(&["SECRET", "SET AT", "BY"], secrets, cells)
                })
                .await?;
            }
            SecretCommand::Delete { name } => {
                self.client.delete(&format!("{SECRETS}/{}", escaped(name))).await?;
                out.result(&json!({"deleted": name}), |_| out.say("Deleted."));
            }
        }
        Ok(())
    }
}
