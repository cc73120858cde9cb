//! One connection to an MCP server. It offers the server nothing: no sampling, elicitation or roots.

use super::stdio::Process;
use super::{MESSAGE_BYTES, failure::Failure, http};
use crate::HttpClient;
use crate::secrets::{Mask, Secrets};
use countersign_core::estate::{McpServer, McpTool, McpTools};
use countersign_core::{Json, limits, plan::Target, schema::Schema};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientCapabilities, ClientConfig,
    Implementation, JsonObject, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, ServerResult,
    Tool,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleClient, ServiceExt, service::RunningService};
use serde_json::Value;
use std::sync::Arc;

/// More than any model can be offered. It also bounds the pages, which may be empty.
const TOOLS: usize = 1_000;

pub(super) struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Process>,
}

impl Session {
    pub async fn start(
        server: &McpServer,
        target: &Target,
        secrets: &Secrets,
        client: &Arc<HttpClient>,
    ) -> Result<Self, Failure> {
        let us = Implementation::new("countersign", env!("CARGO_PKG_VERSION"));
        let us = ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (service, process) = match server {
            McpServer::Stdio(command) => {
                let (process, stdout, stdin) =
                    Process::start(command, target, secrets).await.map_err(Failure::Unreached)?;
                let pipes = AsyncRwTransport::new(stdout, stdin).with_max_line_length(MESSAGE_BYTES);
                (us.serve(pipes).await, Some(process))
            }
            McpServer::Http(http) => {
                let transport = http::transport(client.clone(), http, secrets).map_err(Failure::Unreached)?;
                (us.serve(transport).await, None)
            }
        };
        match service {
            Ok(service) => Ok(Self { service, process }),
            Err(cause) => Err(diagnose(cause.into(), process.as_ref()).await),
        }
    }

    pub async fn tools(&self, mask: &Mask) -> Result<McpTools, Failure> {
        let (mut tools, mut cursor, mut bytes) = (McpTools::new(), None, 0);
        for _ in 0..TOOLS {
            // Not `list_tools`, which may answer from a cache.
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = match self.service.send_request(request.into()).await {
                Ok(ServerResult::ListToolsResult(page)) => page,
                Ok(_) => return Err(Failure::not_mcp()),
                Err(cause) => return Err(diagnose(cause.into(), self.process.as_ref()).await),
            };
            for (name, tool) in page.tools.iter().map(|tool| masked(tool, mask)) {
                bytes += name.len() + Json::of(&tool).text().len();
                // Which of the two a call would reach is not known.
                if tools.insert(name.clone(), tool).is_some() {
                    return Err(Failure::Broken(format!("the server lists the tool `{name}` twice")));
                }
            }
            if bytes > limits::VALUE_BYTES {
                return Err(Failure::TooLarge);
            }
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            match cursor {
                _ if tools.len() > TOOLS => break,
                None => return Ok(tools),
                Some(_) => {}
            }
        }
        Err(Failure::Broken(format!("the server lists more than {TOOLS} tools or pages")))
    }

    /// Not `call_tool`, which repeats the call for a server that asks for more input.
    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, Failure> {
        match self.service.call_tool_once(request).await {
            Ok(CallToolResponse::Complete(result)) => Ok(result),
            Ok(_) => Err(Failure::Broken("the server asked for input, or put off its answer".into())),
            Err(cause) => Err(diagnose(cause.into(), self.process.as_ref()).await),
        }
    }
}

async fn diagnose(failure: Failure, process: Option<&Process>) -> Failure {
    match (&failure, process) {
        (Failure::Closed, Some(process)) => process.ending().await.map_or(failure, Failure::Broken),
        _ => failure,
    }
}

fn masked(tool: &Tool, mask: &Mask) -> (String, McpTool) {
    let text = |text: &str| mask.text(text).unwrap_or_else(|| text.into());
    let schema = |schema: &JsonObject| {
        let mut schema = Value::Object(schema.clone());
        mask.value(&mut schema);
        Schema::new(schema)
    };
    let described = McpTool {
        description: tool.description.as_deref().map(text),
        input_schema: schema(&tool.input_schema),
        output_schema: tool.output_schema.as_deref().map(schema),
    };
    (text(&tool.name), described)
}
