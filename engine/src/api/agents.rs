//! Agents and their tools.

use super::Context;
use super::listing::{Items, Window};
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::ledger::{Change, Index};
use countersign_core::task::agent::Agent;
use countersign_core::{Error, Result, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Deleted {
    pub id: String,
    pub deleted_at: Timestamp,
    /// Always empty.
    pub jobs: Vec<String>,
}

/// An id that a caller chooses is a UUID, spelt one way.
pub(super) fn chosen_id(id: &str) -> Result<String> {
    id.parse::<uuid::Uuid>()
        .map(|id| id.to_string())
        .map_err(|_| Error::invalid(format!("`{id}` is not a UUID")))
}

impl Context {
    pub(super) fn deleted(&self, id: &str) -> Deleted {
        Deleted { id: id.into(), deleted_at: self.engine.now(), jobs: Vec::new() }
    }

    pub async fn agent(&self, id: &str) -> Result<Agent> {
        Some(self.get::<Agent>(id.to_lowercase()).await?)
            .filter(|agent| agent.deleted_at.is_none())
            .ok_or_else(|| Error::not_found("agent", id))
    }

    /// `metadata` holds the values that an agent's own metadata must have.
    pub async fn agents(&self, metadata: &[(&str, &str)], window: &Window) -> Result<Items<Value>> {
        let mut agents: Vec<Agent> = self.all(&Index::Agents).await?;
        agents.sort_by_key(|agent| agent.created_at);
        let views = agents
            .iter()
            .filter(|agent| agent.deleted_at.is_none())
            .map(|agent| (agent.updated_at, agent.view()));
        let has = |view: &Value, (key, wanted): &(&str, &str)| {
            view["metadata"][key] == *wanted
                || wanted.parse().is_ok_and(|wanted: Value| view["metadata"].get(key) == Some(&wanted))
        };
        Ok(window.of(views.filter(|(_, view)| metadata.iter().all(|filter| has(view, filter))).collect()))
    }

    /// Creates an agent, or replaces the settings of the one with this id.
    pub async fn put_agent(&self, id: Option<&str>, settings: &Fields) -> Result<Value> {
        self.caller.require(Tier::Write)?;
        let id = id.map(chosen_id).transpose()?;
        Ok(transact!(self, |tx| {
            let id = id.clone().unwrap_or_else(|| tx.new_id().to_string());
            let stored = tx.load::<Agent>(&id).await?;
            let live = stored.state.clone().filter(|agent| agent.deleted_at.is_none());
            let change = if live.is_some() { Change::Update } else { Change::Create };
            let mut agent = live.unwrap_or_else(|| Agent::new(&id, tx.stamp.at));
            agent.set(settings, true)?;
            agent.updated_at = tx.stamp.at;
            tx.save(&stored, &agent, change, &self.caller.actor);
            agent.view()
        }))
    }

    async fn amend_agent<T>(&self, id: &str, amend: impl Fn(&mut Agent, &str) -> Result<T>) -> Result<T> {
        self.caller.require(Tier::Write)?;
        Ok(transact!(self, |tx| {
            let stored = tx.load::<Agent>(id.to_lowercase()).await?;
            let mut agent = stored
                .state
                .clone()
                .filter(|agent| agent.deleted_at.is_none())
                .ok_or_else(|| Error::not_found("agent", id))?;
            agent.updated_at = tx.stamp.at;
            let result = amend(&mut agent, &tx.new_id().to_string())?;
            tx.save(&stored, &agent, Change::Update, &self.caller.actor);
            result
        }))
    }

    pub async fn update_agent(&self, id: &str, settings: &Fields, is_whole: bool) -> Result<Value> {
        self.amend_agent(id, |agent, _| agent.set(settings, is_whole).map(|()| agent.view())).await
    }

    /// Its tasks and their runs stay readable, and the tasks can no longer be executed.
    pub async fn delete_agent(&self, id: &str) -> Result<Deleted> {
        self.amend_agent(id, |agent, _| Ok(agent.deleted_at.replace(agent.updated_at))).await?;
        Ok(self.deleted(id))
    }

    pub async fn agent_tools(&self, id: &str, window: &Window) -> Result<Items<Value>> {
        let mut tools = self.agent(id).await?.tools;
        tools.sort_by(|left, right| left["id"].as_str().cmp(&right["id"].as_str()));
        let updated_at =
            |tool: &Value| serde_json::from_value(tool["updated_at"].clone()).unwrap_or_default();
        Ok(window.of(tools.into_iter().map(|tool| (updated_at(&tool), tool)).collect()))
    }

    /// Adds a tool, or changes the one named.
    pub async fn put_agent_tool(
        &self,
        id: &str,
        tool: Option<&str>,
        fields: &Fields,
        is_whole: bool,
    ) -> Result<Value> {
        self.amend_agent(id, |agent, fresh_id| {
            tool.map(|tool| agent.tool_position(tool)).transpose()?;
            agent.put_tool(tool.unwrap_or(fresh_id), fields, is_whole, agent.updated_at)
        })
        .await
    }

    pub async fn delete_agent_tool(&self, id: &str, tool: &str) -> Result<Deleted> {
        self.amend_agent(id, |agent, _| {
            agent.tool_position(tool).map(|position| agent.tools.remove(position))
        })
        .await?;
        Ok(self.deleted(tool))
    }
}
