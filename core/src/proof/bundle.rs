//! The lines of a bundle. Each names the hash of the one before it, and the last signs that.

use crate::ledger::{Disclosed, Log, Tree};
use crate::plan::Plan;
use crate::signing::{self, PublicKey, Signer};
use crate::{Error, Hash, Json, Result, RunId, Tenant, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub prev: Hash,
    pub record: Record,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Record {
    Bundle(Box<Opening>),
    Leaves(Vec<String>),
    /// Begins a run with its approvals, its tasks and the runs that it retries; or one approval; or one refusal.
    Case {
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_retries: bool,
    },
    Outline(Box<Outline>),
    /// A meter, as the next commit of a run read it.
    Reading(Disclosed),
    Commit(Disclosed),
    End {
        signature: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Opening {
    pub format: u32,
    pub scope: Scope,
    pub checkpoint: Checkpoint,
    /// The log before the leaves that follow.
    pub before: Tree,
}

/// What a bundle claims to hold.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    /// One run, in place of the filters.
    pub run: Option<RunId>,
    /// The name or id of a workflow, a task or a schedule.
    pub workflow: Option<String>,
    /// An action or a model that the plan can reach.
    pub action: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Leaves out inputs, arguments, replies and notes.
    #[serde(default)]
    pub without_payloads: bool,
}

impl Scope {
    pub fn is_filtered(&self) -> bool {
        self.run.is_some() || self.workflow.is_some() || self.action.is_some()
    }

    pub fn spans(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}

/// In a bundle without payloads: the next run's plan, with only the digest of its input.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outline {
    pub plan: Plan,
    pub input: Hash,
}

impl Outline {
    /// A task's redrive has none, because its plan quotes the results that it takes over.
    pub fn of(plan: Plan) -> Option<Self> {
        let quotes_results = plan.retry.as_ref().is_some_and(|retry| retry.reusable.is_some());
        (!quotes_results)
            .then(|| Self { input: plan.input_digest(), plan: Plan { input: Json::null(), ..plan } })
    }
}

/// The signed root of a tenant's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub tenant: Tenant,
    /// How often the store had been restored.
    pub epoch: u64,
    pub size: u64,
    pub root: Hash,
    pub at: Timestamp,
    pub signature: String,
}

impl Checkpoint {
    pub fn sign(tenant: &Tenant, log: &Log, now: Timestamp, signer: &Signer) -> Self {
        let (tenant, epoch, size, root) = (tenant.clone(), log.epoch, log.tree.size, log.tree.root());
        let unsigned = Self { tenant, epoch, size, root, at: now.max(log.at), signature: String::new() };
        Self { signature: signer.sign(signing::CHECKPOINT, &unsigned.statement()), ..unsigned }
    }

    pub fn statement(&self) -> String {
        let Self { tenant, epoch, size, root, at, .. } = self;
        format!(
            "countersign checkpoint 1\ntenant: {tenant}\nepoch: {epoch}\nsize: {size}\nroot: {root}\nat: {at}\n"
        )
    }

    pub(super) fn check(&self, keys: &[PublicKey]) -> Result<PublicKey, String> {
        trusted_signer(signing::CHECKPOINT, &self.statement(), &self.signature, keys)
    }

    /// Reads a checkpoint that was kept, or takes one from the start of a bundle.
    pub fn read(source: impl std::io::Read) -> Result<Self> {
        let invalid = |cause| Error::invalid(format!("this is neither a checkpoint nor a bundle: {cause}"));
        let mut source = serde_json::Deserializer::from_reader(source);
        let mut first = serde_json::Value::deserialize(&mut source).map_err(invalid)?;
        let within = first.pointer_mut("/record/bundle/checkpoint").map(serde_json::Value::take);
        serde_json::from_value(within.unwrap_or(first)).map_err(invalid)
    }
}

/// What the last line signs, given the hash of the line before it.
pub fn closing_statement(prev: Hash) -> String {
    format!("countersign bundle 1\nlines: {prev}\n")
}

pub(super) fn trusted_signer(
    namespace: &str,
    message: &str,
    signature: &str,
    keys: &[PublicKey],
) -> Result<PublicKey, String> {
    let key = PublicKey::of_signature(namespace, message, signature)?;
    match keys.contains(&key) {
        true => Ok(key),
        false => {
            Err(format!("it is signed by {}, which is not among the keys that you gave", key.fingerprint()))
        }
    }
}
