//! `countersign mcp`: an MCP server on stdio, through which an outside agent asks for runs and watches them.
//!
//! It cannot approve. Each tool calls fixed routes, and only ids that parse as UUIDs are put into a path.

use super::args::Global;
use super::client::{Client, GOVERNANCE, ORCHESTRATION, escaped};
use super::failure::Result;
use super::signals::Signals;
use countersign_core::approval::{ApprovalStatus, ApprovalView};
use countersign_core::machine::{RunStatus, RunView};
use countersign_core::spend::Ceiling;
use countersign_core::workflow::Workflow;
use countersign_core::{ApprovalId, Code, Error, Hash, RunId};
use countersign_engine::api::start::Phase;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// Below the minute after which common clients give up on a tool.
const LONGEST_WAIT: u64 = 50;
const POLL: Duration = Duration::from_millis(500);

const INSTRUCTIONS: &str = "Countersign runs workflows only as a person has approved them. Find one with \
    list_workflows, preview it with plan, ask for it with request_run, and follow it with watch. You cannot \
    approve: give the user the approval_ref, for `countersign approve` or the console.";

pub async fn serve(global: &Global) -> Result<()> {
    let client = Arc::new(Client::connect(global, false).await?.for_agent());
    let mut signals = Signals::listen()?;
    client.local().map(|(host, _)| host.work()).transpose()?;
    let session = async {
        match Server(client.clone()).serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(anyhow::Error::from),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    };
    let ended = tokio::select! {
        ended = session => ended,
        () = signals.next() => Ok(()),
    };
    if let Some((host, _)) = client.local() {
        signals.drain(host).await;
    }
    Ok(ended?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListWorkflows {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    /// The id of a graph or task, from list_workflows.
    id: Uuid,
    /// The run's input. A task's must fit its input_schema.
    input: Option<Map<String, Value>>,
    /// For a task: the most that the run may spend, in millionths of a US dollar.
    #[serde(default)]
    budget: Ceiling,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RequestRun {
    /// The id of a graph or task, from list_workflows.
    id: Uuid,
    /// The run's input. A task's must fit its input_schema.
    input: Option<Map<String, Value>>,
    /// For a task: the most that the run may spend, in millionths of a US dollar.
    #[serde(default)]
    budget: Ceiling,
    /// The hash that plan gave. If the plan is now another, the request is refused.
    plan_hash: Option<Hash>,
    /// For a graph: the approval that a person has granted, which starts the run.
    approval_ref: Option<ApprovalId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetRun {
    run_id: RunId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Watch {
    run_id: RunId,
    /// The most seconds to wait: 20 by default, 50 at most.
    wait: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetApproval {
    approval_ref: ApprovalId,
    /// The most seconds to wait while it is pending: none by default, 50 at most.
    wait: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListRuns {
    /// Only the runs of this graph or task.
    id: Option<Uuid>,
    status: Option<RunStatus>,
    /// 20 by default.
    limit: Option<u16>,
    /// From the page before.
    cursor: Option<String>,
}

fn tools() -> Vec<Tool> {
    let reads = |tool: Tool| tool.annotate(ToolAnnotations::new().read_only(true));
    vec![
        reads(tool::<ListWorkflows>(
            "list_workflows",
            "List the stored graphs and tasks that can be run, with each task's input schema.",
        )),
        reads(tool::<Plan>(
            "plan",
            "Show what a run with this input would do: its steps, all that it can reach, and its plan_hash. \
             No step runs and nothing is requested.",
        )),
        tool::<RequestRun>(
            "request_run",
            "Ask for a run. Unless a standing approval covers it or it needs none, a person must grant the \
             approval_ref that this returns. A task then starts by itself, and each call asks for another run. \
             For a graph, call this again with the same input and the granted approval_ref.",
        ),
        reads(tool::<GetRun>("get_run", "Get a run as it is now: its status, steps, spend and output.")),
        reads(tool::<Watch>(
            "watch",
            "Wait until a run ends or comes to need a person, or the time is up, and get it. It has ended \
             when it has a finished_at; otherwise call this again.",
        )),
        reads(tool::<GetApproval>(
            "get_approval",
            "Get an approval's status and votes, perhaps waiting for a decision. Only a person can decide it.",
        )),
        reads(tool::<ListRuns>("list_runs", "List runs, newest first, without their steps and outputs.")),
    ]
}

fn tool<T: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    // Some models' providers take no `$ref`.
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.ensure_object().entry("properties").or_insert(json!({}));
    Tool::new(name, description, std::mem::take(schema.ensure_object()))
}

struct Server(Arc<Client>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("countersign", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let result = match self.answer(&request.name, request.arguments.unwrap_or_default()).await {
            Ok(Some(answer)) => CallToolResult::structured(answer),
            Ok(None) => return Err(ErrorData::invalid_params("there is no such tool", None)),
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.error.message)]),
        };
        Ok(result.into())
    }
}

fn read<T: DeserializeOwned>(arguments: Map<String, Value>) -> Result<T> {
    let invalid = |cause| Error::invalid(format!("the arguments are not valid: {cause}")).into();
    serde_path_to_error::deserialize(Value::from(arguments)).map_err(invalid)
}

fn deadline(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds.min(LONGEST_WAIT))
}

impl Server {
    async fn answer(&self, tool: &str, arguments: Map<String, Value>) -> Result<Option<Value>> {
        Ok(Some(match tool {
            "list_workflows" => self.list_workflows(read(arguments)?).await?,
            "plan" => self.plan(read(arguments)?).await?,
            "request_run" => self.request_run(read(arguments)?).await?,
            "get_run" => json!(self.run(read::<GetRun>(arguments)?.run_id, 0).await?),
            "watch" => json!(self.watch(read(arguments)?).await?),
            "get_approval" => json!(self.approval(read(arguments)?).await?),
            "list_runs" => self.list_runs(read(arguments)?).await?,
            _ => return Ok(None),
        }))
    }

    async fn list_workflows(&self, _: ListWorkflows) -> Result<Value> {
        let graphs: Vec<Workflow> = self.0.all(&format!("{ORCHESTRATION}/workflows"), "").await?;
        let mut tasks = self.items("/tasks").await?;
        for agent in self.items("/agents").await? {
            let id = escaped(agent["id"].as_str().unwrap_or_default()).to_string();
            tasks.extend(self.items(&format!("/agents/{id}/tasks")).await?);
        }
        let graphs = graphs.iter().map(|graph| {
            json!({"kind": "graph", "id": graph.id, "name": graph.name, "description": graph.description, "enabled": graph.enabled})
        });
        let tasks = tasks.iter().map(|task| {
            let fields = ["id", "name", "description", "agent_id", "input_schema"];
            let fields = fields.map(|field| (field, task[field].clone()));
            Value::from_iter([("kind", "task".into())].into_iter().chain(fields))
        });
        Ok(json!({"workflows": graphs.chain(tasks).collect::<Vec<_>>()}))
    }

    /// Reads one of the lists that page by offset to its end.
    async fn items(&self, path: &str) -> Result<Vec<Value>> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Value>,
        }
        const LIMIT: usize = 1_000;
        let mut items = Vec::new();
        loop {
            let page: Page = self.0.get(&format!("{path}?limit={LIMIT}&offset={}", items.len())).await?;
            let is_last = page.items.len() < LIMIT;
            items.extend(page.items);
            if is_last {
                return Ok(items);
            }
        }
    }

    async fn is_task(&self, id: Uuid) -> Result<bool> {
        match self.0.get::<Value>(&format!("/tasks/{id}")).await {
            Err(failure) if failure.error.code == Code::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    async fn plan(&self, Plan { id, input, budget }: Plan) -> Result<Value> {
        let path = match self.is_task(id).await? {
            true => format!("/tasks/{id}/dry-run"),
            false => format!("{ORCHESTRATION}/workflows/{id}/dry-run"),
        };
        self.0.post(&path, &json!({"input": input, "budget": budget})).await
    }

    async fn request_run(&self, request: RequestRun) -> Result<Value> {
        let RequestRun { id, input, budget, plan_hash, approval_ref } = request;
        let mut body = json!({"input": input, "budget": budget, "plan_hash": plan_hash});
        if self.is_task(id).await? {
            if approval_ref.is_some() {
                return Err(
                    Error::invalid("a task starts by itself once it is approved; watch its run").into()
                );
            }
            #[derive(Deserialize)]
            struct Execution {
                id: RunId,
            }
            let execution: Execution = self.0.post(&format!("/tasks/{id}/executions?wait=0"), &body).await?;
            return Ok(requested(&self.run(execution.id, 0).await?));
        }
        if budget != Ceiling::default() {
            return Err(Error::invalid("only a task takes a budget").into());
        }
        body["approval_ref"] = json!(approval_ref);
        let phase: Phase = self.0.post(&format!("{ORCHESTRATION}/workflows/{id}/run?wait=0"), &body).await?;
        Ok(phase.run.as_ref().map(requested).unwrap_or_else(|| {
            json!({
                "run_id": null,
                "status": "awaiting_approval",
                "plan_hash": phase.plan_hash,
                "approval_ref": phase.approval_ref,
                "detail": phase.detail,
                "next": "Once a person has granted the approval, call request_run again with its approval_ref.",
            })
        }))
    }

    async fn run(&self, id: RunId, wait: u64) -> Result<RunView> {
        self.0.get(&format!("{ORCHESTRATION}/runs/{id}?wait={wait}")).await
    }

    /// The API does not hold its answer for a run that waits for a person, so such a run is polled.
    async fn watch(&self, Watch { run_id, wait }: Watch) -> Result<RunView> {
        let (deadline, first) = (deadline(wait.unwrap_or(20)), json!(self.run(run_id, 0).await?));
        loop {
            let run = self.run(run_id, deadline.saturating_duration_since(Instant::now()).as_secs()).await?;
            if run.finished_at.is_some() || Instant::now() >= deadline || !run.active && json!(run) != first {
                return Ok(run);
            }
            sleep(POLL).await;
        }
    }

    async fn approval(&self, GetApproval { approval_ref, wait }: GetApproval) -> Result<ApprovalView> {
        let deadline = deadline(wait.unwrap_or(0));
        loop {
            let approval: ApprovalView =
                self.0.get(&format!("{GOVERNANCE}/approvals/{approval_ref}")).await?;
            if approval.status != ApprovalStatus::Pending || Instant::now() >= deadline {
                return Ok(approval);
            }
            sleep(POLL).await;
        }
    }

    async fn list_runs(&self, ListRuns { id, status, limit, cursor }: ListRuns) -> Result<Value> {
        let mut path = format!("{ORCHESTRATION}/runs?order=newest&limit={}", limit.unwrap_or(20));
        for (name, value) in
            [("subject_ref", json!(id)), ("status", json!(status)), ("cursor", json!(cursor))]
        {
            path.extend(value.as_str().map(|value| format!("&{name}={}", escaped(value))));
        }
        let mut page: Value = self.0.get(&path).await?;
        for run in page["items"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            run.retain(|field, _| field != "steps" && field != "output");
        }
        Ok(page)
    }
}

fn requested(run: &RunView) -> Value {
    json!({
        "run_id": run.id,
        "status": run.status,
        "plan_hash": run.plan_hash,
        "approval_ref": run.approval_ref,
        "detail": run.detail,
        "next": match run.status {
            RunStatus::Queued => "It starts once a person has granted the approval. Follow it with watch.",
            _ => "Follow it with watch.",
        },
    })
}
