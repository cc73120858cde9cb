//! The clients that carry out a call, and say honestly what is known of its outcome.

pub(crate) mod client;
mod command;
pub(crate) mod files;
pub(crate) mod http;
pub(crate) mod mcp;

use crate::Engine;
use crate::secrets::{Mask, Secrets};
use countersign_core::estate::Transport;
use countersign_core::machine::{Dispatch, Outcome};
use countersign_core::plan::Plan;
use countersign_core::{Json, RunId, Tenant, limits};
use futures_util::future::BoxFuture;
use serde_json::Value;
use std::sync::Arc;

/// A call whose intent is in the ledger.
pub(crate) struct Call {
    pub engine: Engine,
    pub tenant: Tenant,
    pub run: RunId,
    pub run_created_at: countersign_core::Timestamp,
    pub plan: Arc<Plan>,
    pub secrets: Arc<Secrets>,
    pub dispatch: Dispatch,
}

/// What is known by the action's timeout, and perhaps a result that may still come.
pub(crate) struct Sent {
    pub outcome: Outcome,
    pub late: Option<BoxFuture<'static, Outcome>>,
}

impl From<Outcome> for Sent {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, late: None }
    }
}

impl Call {
    pub async fn send(&self) -> Sent {
        let arguments = match self.dispatch.filled(|name| self.secrets.value(name)) {
            Ok(arguments) => arguments,
            Err(why) => return Outcome::NotSent { why }.into(),
        };
        match &self.dispatch.action.call {
            Transport::Http(http) => http::send(self, http, &arguments).await,
            Transport::Chat(chat) => http::send(self, &chat.http, &self.masked(arguments)).await,
            Transport::Command(command) => Box::pin(command::run(self, command, &arguments)).await.into(),
            Transport::Mcp(mcp) => Box::pin(mcp::send(self, mcp, &arguments)).await.into(),
            Transport::Sqs { .. } | Transport::StepFunctions { .. } => {
                Box::pin(self.send_to_cloud(arguments)).await.into()
            }
        }
    }

    fn masked(&self, value: Json) -> Json {
        if self.secrets.mask.is_idle() {
            value
        } else {
            Json::of(&reply_value(value.text().as_bytes(), &self.secrets.mask))
        }
    }

    async fn send_to_cloud(&self, arguments: Json) -> Outcome {
        let Some(cloud) = self.engine.cloud.get() else {
            return Outcome::NotSent { why: "there is no AWS client".into() };
        };
        let filled = Dispatch { arguments, ..self.dispatch.clone() };
        let sent = cloud.send(self.run, self.run_created_at, &filled);
        let mut outcome = tokio::time::timeout(self.dispatch.action.timeout_ms.duration(), sent)
            .await
            .unwrap_or_else(|_| self.timed_out());
        if let Outcome::Succeeded { output: reply, .. }
        | Outcome::Refused { reply: Some(reply), .. }
        | Outcome::InDoubt { reply: Some(reply), .. } = &mut outcome
        {
            *reply = self.masked(reply.clone());
        }
        outcome
    }

    fn timed_out(&self) -> Outcome {
        Outcome::in_doubt(format!("no answer within {}", self.dispatch.action.timeout_ms))
    }
}

/// A reply as a value: its JSON, else its text, else null. Secrets are masked.
fn reply_value(bytes: &[u8], mask: &Mask) -> Value {
    let mut value = serde_json::from_slice(bytes).unwrap_or_else(|_| match String::from_utf8_lossy(bytes) {
        text if text.trim().is_empty() => Value::Null,
        text => text.into(),
    });
    mask.value(&mut value);
    value
}

/// The target's own name for what it did is the reply's `dispatch_ref` or `id`.
fn succeeded(bytes: &[u8], mask: &Mask) -> Outcome {
    let output = reply_value(bytes, mask);
    let dispatch_ref = match output.get("dispatch_ref").or(output.get("id")) {
        Some(Value::String(name)) => Some(name.clone()),
        Some(Value::Number(name)) => Some(name.to_string()),
        _ => None,
    };
    let dispatch_ref = dispatch_ref.filter(|name| limits::check_name("id", name).is_ok());
    Outcome::Succeeded { output: Json::of(&output), dispatch_ref }
}

fn oversized(size: Option<u64>) -> Outcome {
    let size = size.map(|bytes| format!(" of {bytes} bytes")).unwrap_or_default();
    Outcome::Oversized {
        why: format!("its reply{size} is larger than the limit of {} bytes", limits::VALUE_BYTES),
    }
}
