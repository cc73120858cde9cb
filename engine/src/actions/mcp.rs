use super::Call;
use crate::secrets::Secrets;
use countersign_core::Tenant;
use countersign_core::estate::{Mcp, McpTools};
use countersign_core::machine::Outcome;
use countersign_core::plan::Target;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Sessions {}

impl Sessions {
    pub async fn list(&self, _: &Tenant, _: &Target, _: &Arc<Secrets>) -> Result<McpTools, String> {
        Err("there is no MCP client".into())
    }
}

pub(super) async fn send(_: &Call, _: &Mcp, _arguments: &countersign_core::Json) -> Outcome {
    Outcome::NotSent { why: "there is no MCP client".into() }
}
