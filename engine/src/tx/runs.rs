//! Creating a run, under whatever lets it act.

use super::Tx;
use crate::streams::Loaded;
use countersign_core::approval::{Asker, Standing};
use countersign_core::machine::{Run, Warrant};
use countersign_core::plan::{Body, Plan, Subject};
use countersign_core::spend::{MeterKey, Movement};
use countersign_core::{Actor, ApprovalId, Json, Result, RunId};

/// What a run starts with, besides its plan.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    /// The run that a retry takes steps over from.
    pub earlier: Option<&'a Run>,
    /// What the caller attached to an execution.
    pub metadata: Option<Json>,
}

impl Tx<'_> {
    /// For a graph that runs no task.
    pub async fn plan(&self, subject: Subject, body: Body) -> Plan {
        self.engine.plan(self.tenant, (subject, body), Default::default(), &self.catalog).await
    }

    /// Finds a standing approval with room for this run, and counts the run against it.
    pub async fn use_standing(&mut self, plan: &Plan, actor: &Actor) -> Result<Option<Standing>> {
        let (catalog, now) = (self.catalog.clone(), self.stamp.at);
        for standing in catalog.standing_for(plan, actor, now) {
            if standing.is_counted() {
                let key = MeterKey::standing(standing.id);
                if !standing.has_room(&Box::pin(self.guard_meter(&key)).await?, now) {
                    continue;
                }
                Box::pin(self.move_meters(vec![(key, Movement::Run(now))], None)).await?;
            }
            return Ok(Some(standing.clone()));
        }
        Ok(None)
    }

    /// Writes a run, and sees that the worker comes to it. One that is to await an approval opens it.
    pub async fn create_run(
        &mut self,
        actor: &Actor,
        plan: Plan,
        warrant: Warrant<'_>,
        extras: Extras<'_>,
    ) -> Result<Loaded<Run>> {
        let (id, mut due) = (RunId(self.new_id()), self.stamp.at);
        if let Warrant::Awaited(approval) = warrant {
            let terms = Asker { actor, at: self.stamp.at, catalog: &self.catalog }.plan(&plan, Some(id));
            due = terms.expires_at;
            self.ask_for(approval, terms, plan.subject.pair(), None)?;
        }
        let mut decision = Run::create(self.stamp, id, actor, plan, warrant, extras.earlier);
        if let Some(metadata) = extras.metadata {
            decision = decision.with_metadata(self.stamp, metadata);
        }
        let (run, _) = self.enact(&self.blank(id), decision).await?;
        self.wake(run.stream(), due);
        Ok(run)
    }

    pub fn new_approval_id(&mut self) -> ApprovalId {
        ApprovalId(self.new_id())
    }
}
