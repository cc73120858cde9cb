//! Renders values and errors.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use countersign_core::source::{Diagnostic, Problem};
use countersign_core::{Code, Error};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub(crate) struct ErrorBody {
    error: Error,
}

pub(crate) fn status_of(code: Code) -> u16 {
    match code {
        Code::Invalid => 400,
        Code::Unauthenticated => 401,
        Code::BudgetBlocked => 402,
        Code::Forbidden => 403,
        Code::NotFound => 404,
        Code::Conflict => 409,
        Code::TooLarge => 413,
        Code::LimitReached => 422,
        Code::Stopped => 423,
        Code::Throttled => 429,
        Code::Corrupt => 500,
        Code::DispatchFailed | Code::ApprovalUnreadable => 502,
        Code::Unavailable | Code::Contended => 503,
    }
}

pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ];
    (status, headers, serde_json::to_vec(value).expect("our types serialise")).into_response()
}

pub(crate) fn with_status(status: u16, value: &impl Serialize) -> Response {
    match StatusCode::from_u16(status).expect("our statuses are valid") {
        StatusCode::NO_CONTENT => StatusCode::NO_CONTENT.into_response(),
        status => json(status, value),
    }
}

/// An error by Julep's conventions. Its SDK would repeat a 409 five times unless told not to.
pub(crate) fn julep_error(error: Error) -> Response {
    let is_shape = error.problems.iter().any(|problem| problem.code != Problem::BadExpression);
    let status = match error.code {
        Code::Unauthenticated => 403,
        Code::Invalid if is_shape => 422,
        Code::Unavailable | Code::Contended | Code::Corrupt => return self::error(error),
        code => status_of(code),
    };
    let mut body = serde_json::json!(ErrorBody { error: error.clone() });
    if status == 422 {
        let detail = |it: &Diagnostic| serde_json::json!({"type": it.code, "msg": it.message, "loc": it.path.split('/').skip(1).collect::<Vec<_>>()});
        body["error"]["details"] = error.problems.iter().map(detail).collect();
    } else {
        body["error"]["type"] = serde_json::json!(error.code);
    }
    ([("x-should-retry", "false")], with_status(status, &body)).into_response()
}

pub(crate) fn error(error: Error) -> Response {
    let status = status_of(error.code);
    if status >= 500 {
        tracing::error!(%error, "a request failed");
    }
    let mut response = with_status(status, &ErrorBody { error });
    if status == 401 {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
