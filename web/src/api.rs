//! The table of routes: each entry becomes a handler and an OpenAPI operation.

use crate::reply;
use crate::request::{Call, Nothing};
use crate::streams::{Following, Position};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::routing::on;
use countersign_core::access::Tier;
use countersign_core::{Code, Error, Result};
use countersign_engine::Engine;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use std::sync::{Arc, LazyLock};

#[derive(Default)]
pub(crate) struct Api {
    pub router: Router<Engine>,
    pub operations: Vec<Operation>,
    /// What the paths of the next routes start with.
    pub prefix: String,
    /// Whether the next routes follow Julep's conventions for errors and queries.
    pub is_julep: bool,
}

pub(crate) struct Operation {
    pub method: Method,
    pub path: String,
    pub summary: String,
    /// The engine enforces this; a test holds the two together.
    pub tier: Tier,
    pub statuses: Vec<u16>,
    pub body: fn(&mut SchemaGenerator) -> Schema,
    pub query: fn(&mut SchemaGenerator) -> Schema,
    pub reply: fn(&mut SchemaGenerator) -> Schema,
}

/// The statuses that come with a route's own reply, and how a reply picks one.
pub(crate) struct Status<R> {
    pub all: Vec<u16>,
    pub of: Option<fn(&R) -> u16>,
}

impl<R> From<u16> for Status<R> {
    fn from(status: u16) -> Self {
        Self { all: vec![status], of: None }
    }
}

impl Api {
    /// A GET that answers with server-sent events about an execution.
    pub fn stream(&mut self, path: &str, summary: &str, events: fn(Following) -> axum::body::Body) {
        let serve = move |State(engine): State<Engine>, request: Request| async move {
            let start = async {
                let call = Following::parse(&engine, request, Tier::Read, None).await?;
                call.context.execution(call.run()?, &Default::default()).await?;
                Ok(([("content-type", "text/event-stream"), ("cache-control", "no-store")], events(call)))
            };
            start.await.map_err(reply::julep_error)
        };
        let path = format!("{}{path}", self.prefix);
        self.router = std::mem::take(&mut self.router).route(&path, axum::routing::get(serve));
        let (body, reply) =
            (SchemaGenerator::subschema_for::<Nothing>, SchemaGenerator::subschema_for::<String>);
        let (summary, query) = (format!("{summary}, as server-sent events"), Position::json_schema);
        self.operations.push(Operation {
            method: Method::GET,
            path,
            summary,
            tier: Tier::Read,
            statuses: vec![200],
            body,
            query,
            reply,
        });
    }

    /// `route` is a method and a path, such as `GET /workflows/{id}`.
    pub fn route<B, Q, R, F>(
        &mut self,
        route: &str,
        tier: Tier,
        status: impl Into<Status<R>>,
        summary: &str,
        handler: fn(Call<B, Q>) -> F,
    ) where
        B: DeserializeOwned + JsonSchema + Send + 'static,
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let (method, path) = (method.parse::<Method>().expect("a method"), format!("{}{path}", self.prefix));
        let Status { all: statuses, of: status_of } = status.into();
        let (usual_status, only_reads, is_julep) = (statuses[0], method == Method::GET, self.is_julep);
        let query_names = Arc::new(LazyLock::new(|| {
            crate::openapi::properties(Q::json_schema).into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        }));
        let serve = move |State(engine): State<Engine>, request: Request| async move {
            let respond = Box::pin(async move {
                let value = handler(
                    Call::parse(&engine, request, tier, (!is_julep).then(|| &query_names[..])).await?,
                )
                .await?;
                Ok(reply::with_status(status_of.map_or(usual_status, |of| of(&value)), &value))
            });
            // A change runs as a task of its own, so that a client that hangs up cannot leave it half done.
            let lost = |_| Err(Error::new(Code::Unavailable, "the request was interrupted"));
            let outcome =
                if only_reads { respond.await } else { tokio::spawn(respond).await.unwrap_or_else(lost) };
            outcome.unwrap_or_else(if is_julep { reply::julep_error } else { reply::error })
        };
        let filter = method.clone().try_into().expect("a usual method");
        self.router = std::mem::take(&mut self.router).route(&path, on(filter, serve));
        let (body, query, reply) =
            (SchemaGenerator::subschema_for::<B>, Q::json_schema, SchemaGenerator::subschema_for::<R>);
        self.operations.push(Operation {
            method,
            path,
            summary: summary.into(),
            tier,
            statuses,
            body,
            query,
            reply,
        });
    }
}
