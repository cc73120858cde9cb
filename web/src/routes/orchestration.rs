//! Workflows, runs, schedules and the ledger of decisions.

use crate::api::{Api, Status};
use crate::request::{Call, Nothing, Unread};
use countersign_core::access::Tier::{Admin, Read, Write};
use countersign_core::catalog::schedule::{SchedulePatch, ScheduleSpec};
use countersign_core::graph::{Draft, StepsUpdate};
use countersign_core::ledger::OpStatus;
use countersign_core::machine::Resolution;
use countersign_engine::api::ledger::DecisionFilter;
use countersign_engine::api::runs::{RunFilter, Wait};
use countersign_engine::api::start::{Phase, StartRequest, Startable};
use countersign_engine::api::workflows::{DryRun, PlanRequest, Restore, WorkflowFilter, WorkflowPatch};

pub(super) fn routes(api: &mut Api) {
    workflows(api);
    runs(api);
    schedules(api);
    api.route(
        "GET /decisions",
        Read,
        200,
        "Read the ledger of decisions",
        |c: Call<Nothing, DecisionFilter>| async move { c.context.decisions(&c.query, &c.paging).await },
    );
}

fn phase(refusals: &[u16]) -> Status<Phase> {
    let of = |phase: &Phase| match phase.code {
        Some(code) => crate::reply::status_of(code),
        None if phase.op_status == OpStatus::Requested => 202,
        None => 200,
    };
    Status { all: [&[200, 202, 403, 409, 423], refusals].concat(), of: Some(of) }
}

fn workflows(api: &mut Api) {
    api.route("POST /workflows", Write, 201, "Create a workflow", |c: Call<Unread<Draft>>| async move {
        c.context.create_workflow(&c.document).await
    });
    api.route("GET /workflows", Read, 200, "List workflows", |c: Call<Nothing, WorkflowFilter>| async move {
        c.context.workflows(&c.query, &c.paging).await
    });
    api.route("GET /workflows/{id}", Read, 200, "Get a workflow", |c: Call| async move {
        c.context.workflow(c.id()).await
    });
    api.route(
        "PATCH /workflows/{id}",
        Write,
        200,
        "Describe, enable or disable",
        |c: Call<WorkflowPatch>| async move { c.context.patch_workflow(c.id(), &c.body).await },
    );
    api.route("DELETE /workflows/{id}", Write, 204, "Archive a workflow", |c: Call| async move {
        c.context.archive_workflow(c.id()).await
    });
    api.route(
        "PUT /workflows/{id}/steps",
        Write,
        200,
        "Replace the graph",
        |c: Call<Unread<StepsUpdate>>| async move { c.context.replace_steps(c.id(), &c.document).await },
    );
    api.route("GET /workflows/{id}/revisions", Read, 200, "List revisions", |c: Call| async move {
        c.context.revisions(c.id(), &c.paging).await
    });
    api.route(
        "POST /workflows/{id}/restore",
        Write,
        200,
        "Restore a revision",
        |c: Call<Restore>| async move { c.context.restore_workflow(c.id(), &c.body).await },
    );
    api.route("POST /workflows/{id}/dry-run", Read, 200, "Show the plan", |c: Call<DryRun>| async move {
        c.context.dry_run(c.id(), &c.body).await
    });
    api.route(
        "POST /dry-run",
        Read,
        200,
        "Show the plan of an unsaved definition",
        |c: Call<PlanRequest>| async move { c.context.plan_definition(&c.body).await },
    );
    api.route(
        "POST /workflows/{id}/run",
        Admin,
        phase(&[]),
        "Request or start a run",
        |c: Call<StartRequest, Wait>| async move {
            c.context.start(Startable::Workflow(c.id()), &c.body, &c.query).await
        },
    );
    api.route("GET /workflows/{id}/runs", Read, 200, "List a workflow's runs", |c: Call<Nothing, RunFilter>| async move {
        c.context.workflow_runs(c.id(), &c.query, &c.paging).await
    });
}

fn runs(api: &mut Api) {
    api.route("GET /runs", Read, 200, "List runs", |c: Call<Nothing, RunFilter>| async move {
        c.context.runs(&c.query, &c.paging).await
    });
    api.route("GET /runs/{run}/plan", Read, 200, "Show a run's plan", |c: Call| async move {
        c.context.run_plan(c.run()?).await
    });
    api.route(
        "GET /runs/{run}/items",
        Read,
        200,
        "List the finished items of a task's present loop",
        |c: Call| async move { c.context.finished_items(c.run()?).await },
    );
    api.route("GET /runs/{run}/entries", Read, 200, "Read a run's entries", |c: Call| async move {
        c.context.run_entries(c.run()?, &c.paging).await
    });
    api.route(
        "POST /runs/{run}/budget",
        Write,
        202,
        "Ask for a larger budget",
        |c: Call<countersign_core::spend::Ceiling>| async move {
            c.context.request_budget(c.run()?, c.body).await
        },
    );
    for run in ["/runs/{run}", "/workflows/{id}/runs/{run}"] {
        api.route(&format!("GET {run}"), Read, 200, "Get a run", |c: Call<Nothing, Wait>| async move {
            c.context.run(c.run()?, c.param("id"), &c.query).await
        });
        api.route(
            &format!("POST {run}/cancel"),
            Write,
            200,
            "Cancel one's own run, or as an admin any",
            |c: Call| async move { c.context.cancel_run(c.run()?, c.param("id"), None).await },
        );
        api.route(
            &format!("POST {run}/resolve"),
            Admin,
            200,
            "Settle an unknown outcome",
            |c: Call<Resolution>| async move { c.context.resolve(c.run()?, c.param("id"), &c.body).await },
        );
        api.route(
            &format!("POST {run}/retry"),
            Admin,
            phase(&[]),
            "Request or start a retry",
            |c: Call<StartRequest, Wait>| async move {
                c.context.start(Startable::Retry(c.run()?, c.param("id")), &c.body, &c.query).await
            },
        );
    }
}

fn schedules(api: &mut Api) {
    api.route("POST /schedules", Write, 201, "Create a schedule", |c: Call<ScheduleSpec>| async move {
        c.context.create_schedule(&c.body).await
    });
    api.route("GET /schedules", Read, 200, "List schedules", |c: Call| async move {
        c.context.schedules(&c.paging).await
    });
    api.route("GET /schedules/{id}", Read, 200, "Get a schedule", |c: Call| async move {
        c.context.schedule(c.id()).await
    });
    api.route(
        "PATCH /schedules/{id}",
        Write,
        200,
        "Change a schedule",
        |c: Call<SchedulePatch>| async move { c.context.patch_schedule(c.id(), &c.body).await },
    );
    api.route(
        "POST /schedules/{id}/fire",
        Admin,
        phase(&[402, 429, 502]),
        "Request or make a direct fire",
        |c: Call<StartRequest>| async move {
            c.context.start(Startable::Schedule(c.id()), &c.body, &Wait::default()).await
        },
    );
    api.route(
        "GET /schedules/{id}/decisions",
        Read,
        200,
        "Read a schedule's decisions",
        |c: Call| async move { c.context.schedule_decisions(c.id(), &c.paging).await },
    );
}
