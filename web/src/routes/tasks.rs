//! The routes that Julep's SDK calls.

use crate::api::Api;
use crate::request::{Call, Nothing, Unread};
use crate::streams;
use countersign_core::Error;
use countersign_core::access::Tier::{Owner, Read, Write};
use countersign_core::task::TaskDraft;
use countersign_engine::api::agents::Fields;
use countersign_engine::api::estate::NamedSecret;
use countersign_engine::api::executions::ExecutionRequest;
use countersign_engine::api::listing::Window;
use countersign_engine::api::runs::Wait;
use countersign_engine::api::workflows::DryRun;
use serde_json::{Value, json};

type List = Call<Nothing, Window>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct StatusChange {
    /// `running`, the default, or `cancelled`.
    status: Option<String>,
    input: Option<Value>,
    /// Why it is cancelled.
    reason: Option<String>,
}

pub(super) fn routes(api: &mut Api) {
    api.is_julep = true;
    agents(api);
    tasks(api);
    executions(api);
    secrets(api);
}

fn agents(api: &mut Api) {
    for route in ["POST /agents", "POST /agents/{id}"] {
        api.route(route, Write, 201, "Create or replace an agent", |c: Call<Fields>| async move {
            c.context.put_agent(c.param("id"), &c.body).await
        });
    }
    for route in ["PUT /agents/{id}", "PATCH /agents/{id}"] {
        api.route(route, Write, 200, "Change an agent", |c: Call<Fields>| async move {
            c.context.update_agent(c.id(), &c.body, c.is_put()).await
        });
    }
    api.route("GET /agents", Read, 200, "List agents", |c: List| async move {
        c.context.agents(&c.bracketed("metadata_filter"), &c.query).await
    });
    api.route("GET /agents/models", Read, 200, "List the estate's models", |c: Call| async move { Ok(json!({"models": c.context.estate().models.keys().map(|id| json!({"id": id})).collect::<Vec<_>>()})) });
    api.route("GET /agents/{id}", Read, 200, "Get an agent", |c: Call| async move {
        Ok(c.context.agent(c.id()).await?.view())
    });
    api.route("DELETE /agents/{id}", Write, 202, "Delete an agent", |c: Call| async move {
        c.context.delete_agent(c.id()).await
    });
    api.route("GET /agents/{id}/tools", Read, 200, "List an agent's tools", |c: List| async move {
        c.context.agent_tools(c.id(), &c.query).await
    });
    for (route, status) in [
        ("POST /agents/{id}/tools", 201),
        ("PUT /agents/{id}/tools/{tool}", 200),
        ("PATCH /agents/{id}/tools/{tool}", 200),
    ] {
        api.route(route, Write, status, "Add or change a tool", |c: Call<Fields>| async move {
            c.context.put_agent_tool(c.id(), c.param("tool"), &c.body, c.is_put()).await
        });
    }
    api.route("DELETE /agents/{id}/tools/{tool}", Write, 202, "Delete a tool", |c: Call| async move {
        c.context.delete_agent_tool(c.id(), c.param("tool").unwrap_or_default()).await
    });
}

fn tasks(api: &mut Api) {
    for route in ["POST /tasks", "POST /agents/{id}/tasks", "POST /agents/{id}/tasks/{task}"] {
        api.route(route, Write, 201, "Create or replace a task", |c: Call<Unread<TaskDraft>>| async move {
            c.context.put_task(c.param("id"), c.param("task"), &c.document).await?.view()
        });
    }
    for route in ["GET /tasks", "GET /agents/{id}/tasks"] {
        api.route(route, Read, 200, "List an agent's tasks, or those without one", |c: List| async move {
            c.context.tasks(c.param("id"), &c.query).await
        });
    }
    api.route(
        "PUT /tasks/{id}",
        Write,
        200,
        "Create or replace a task of no agent",
        |c: Call<Unread<TaskDraft>>| async move {
            c.context.put_task(None, Some(c.id()), &c.document).await?.view()
        },
    );
    api.route("POST /tasks/{id}/dry-run", Read, 200, "Show a task's plan", |c: Call<DryRun>| async move {
        c.context.dry_run_task(c.id(), &c.body).await
    });
    api.route("GET /tasks/{id}", Read, 200, "Get a task", |c: Call| async move {
        c.context.task(c.id()).await?.view()
    });
}

fn executions(api: &mut Api) {
    api.route(
        "POST /tasks/{id}/executions",
        Write,
        201,
        "Ask for an execution",
        |c: Call<ExecutionRequest, Wait>| async move { c.context.execute(c.id(), &c.body, &c.query).await },
    );
    api.route("GET /tasks/{id}/executions", Read, 200, "List a task's executions", |c: List| async move {
        c.context.executions(c.id(), &c.query).await
    });
    api.route("GET /executions/{run}", Read, 200, "Get an execution", |c: Call<Nothing, Wait>| async move {
        c.context.execution(c.run()?, &c.query).await
    });
    api.route(
        "PUT /executions/{run}",
        Write,
        200,
        "Resume or cancel an execution",
        |c: Call<StatusChange>| async move {
            match c.body.status.as_deref() {
                None | Some("running") => c
                    .context
                    .resume(c.run()?, c.body.input.as_ref(), c.header("idempotency-key"))
                    .await
                    .map(drop),
                Some("cancelled") => {
                    c.context.cancel_run(c.run()?, None, c.body.reason.as_deref()).await.map(drop)
                }
                Some(_) => Err(Error::invalid("`status` must be `running` or `cancelled`")),
            }
        },
    );
    api.route("GET /executions/{run}/transitions", Read, 200, "List transitions", |c: List| async move {
        c.context.transitions(c.run()?, &c.query).await
    });
    api.route(
        "GET /executions/{run}/transitions/{id}",
        Read,
        200,
        "Get a transition",
        |c: Call| async move { c.context.transition(c.run()?, c.id()).await },
    );
    api.stream("/executions/{run}/status.stream", "Follow an execution's status", streams::statuses);
    api.stream(
        "/executions/{run}/transitions.stream",
        "Follow an execution's transitions",
        streams::transitions,
    );
}

fn secrets(api: &mut Api) {
    for (route, status) in [("POST /secrets", 201), ("PUT /secrets/{id}", 200)] {
        api.route(route, Owner, status, "Create or change a secret", |c: Call<NamedSecret>| async move {
            c.context.put_named_secret(c.param("id"), &c.body).await
        });
    }
    api.route("GET /secrets", Owner, 200, "List secrets, without their values", |c: List| async move {
        c.context.named_secrets(&c.query)
    });
    api.route("DELETE /secrets/{id}", Owner, 202, "Delete a secret", |c: Call| async move {
        c.context.delete_named_secret(c.id()).await
    });
}
