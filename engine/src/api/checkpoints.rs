//! Checkpoints, and the keys that sign them.

use super::Context;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::ledger::{Change, Log};
use countersign_core::proof::Checkpoint;
use countersign_core::signing::Signer;
use countersign_core::{Hash, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublicKeys {
    /// The one that signs now, as a line of an SSH `.pub` file.
    pub key: String,
    /// Those that signed before it, oldest first.
    pub earlier: Vec<String>,
}

impl Context {
    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        self.worker().log_heads().await?;
        Ok(self.signed(self.worker().load_log().await?.get()?))
    }

    pub(super) fn signed(&self, log: &Log) -> Checkpoint {
        Checkpoint::sign(self.tenant(), log, self.engine.now(), &self.signer_of(log))
    }

    pub(super) fn signer_of(&self, log: &Log) -> Signer {
        self.worker().signer(log.rotations.last())
    }

    pub async fn public_keys(&self) -> Result<PublicKeys> {
        let log = self.worker().load_log().await?.into_state()?;
        let rotations = std::iter::once(None).chain(log.rotations.iter().map(Some));
        let mut earlier: Vec<_> = rotations
            .map(|rotation| format!("{} countersign", self.worker().signer(rotation).public_key()))
            .collect();
        Ok(PublicKeys { key: earlier.pop().expect("there is a first key"), earlier })
    }

    pub async fn rotate_key(&self) -> Result<PublicKeys> {
        self.caller.require(Tier::Owner)?;
        self.amend_log(None, |log| log.rotations.push(Hash(rand::random()))).await?;
        self.public_keys().await
    }

    pub(super) async fn amend_log(&self, leaf: Option<String>, change: impl Fn(&mut Log)) -> Result<()> {
        transact!(self, |tx| {
            let before = self.worker().load_log().await?;
            let mut log = before.get()?.with_leaves(tx.stamp.at, leaf.clone());
            change(&mut log);
            tx.save(&before, &log, Change::Update, &self.caller.actor);
        });
        Ok(())
    }
}
