//! Tasks and their executions.

use crate::api::Api;
use crate::request::{Call, Nothing, Unread};
use countersign_core::access::Tier::{Read, Write};
use countersign_core::task::TaskDraft;
use countersign_engine::api::runs::Wait;
use countersign_engine::api::tasks::ExecutionRequest;

pub(super) fn routes(api: &mut Api) {
    api.route("POST /tasks", Write, 201, "Create a task", |c: Call<Unread<TaskDraft>>| async move {
        c.context.create_task(&c.document).await
    });
    api.route(
        "GET /tasks",
        Read,
        200,
        "List tasks",
        |c: Call| async move { c.context.tasks(&c.paging).await },
    );
    api.route(
        "GET /tasks/{id}",
        Read,
        200,
        "Get a task",
        |c: Call| async move { c.context.task(c.id()).await },
    );
    api.route(
        "POST /tasks/{id}/executions",
        Write,
        201,
        "Ask for an execution",
        |c: Call<ExecutionRequest>| async move { c.context.execute(c.id(), &c.body).await },
    );
    api.route("GET /executions/{run}", Read, 200, "Get an execution", |c: Call<Nothing, Wait>| async move {
        c.context.execution(c.run()?, &c.query).await
    });
}
