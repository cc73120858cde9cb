//! Countersign's HTTP API. It parses, calls the engine and renders; no rule lives here.
//!
//! One table of routes gives both the router and the OpenAPI document, so the two cannot drift apart.

mod api;
mod openapi;
mod reply;
mod request;
mod routes;
mod streams;

use axum::{Router, http::StatusCode, routing::get};
use countersign_core::{Code, Error};
use countersign_engine::Engine;
use serde_json::{Value, json};

/// A request that carries a `Context` as an extension is already signed in. Only code in this process can
/// attach one.
pub fn router(engine: Engine) -> Router {
    let wrong_method = Error::invalid("this route does not take this method; /openapi.json lists the routes");
    routes::all()
        .router
        .route("/healthz", get(|| async { reply::json(StatusCode::OK, &json!({"status": "ok"})) }))
        .route("/openapi.json", get(|| async { reply::json(StatusCode::OK, &openapi()) }))
        .fallback(|| async {
            reply::error(Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        })
        .method_not_allowed_fallback(|| async {
            (StatusCode::METHOD_NOT_ALLOWED, reply::error(wrong_method))
        })
        .with_state(engine)
}

pub fn openapi() -> Value {
    openapi::document(&routes::all().operations)
}
