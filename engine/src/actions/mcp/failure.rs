//! Why a request to an MCP server got no result, in words that are the same each time, since a plan may hash them.

use crate::secrets::Mask;
use http::StatusCode;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ErrorData, transport::DynamicTransportError};
use std::fmt;

const EXPLANATION_CHARS: usize = 300;

#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The request certainly never left.
    Unreached(String),
    Status(StatusCode),
    Rpc(ErrorData),
    TooLarge,
    Closed,
    Broken(String),
}

/// Stands in for an answer that passed the limit in an event stream, since rmcp drops a stream's own errors.
pub(super) fn too_large() -> ErrorData {
    ErrorData::internal_error("the answer is larger than Countersign reads", None)
}

impl Failure {
    pub fn not_mcp() -> Self {
        Self::Broken("the server's answer is not the one that MCP requires".into())
    }

    pub fn explain(&self, mask: &Mask) -> String {
        let text = self.to_string();
        mask.text(&text).unwrap_or(text).chars().take(EXPLANATION_CHARS).collect()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreached(why) | Self::Broken(why) => out.write_str(why),
            Self::Status(status) => write!(out, "the server answered {status}"),
            Self::Rpc(error) => write!(out, "the server answered error {}: {}", error.code.0, error.message),
            Self::TooLarge => out.write_str("the server's answer is too large"),
            Self::Closed => out.write_str("the server closed the connection"),
        }
    }
}

impl std::error::Error for Failure {}

impl From<DynamicTransportError> for Failure {
    fn from(cause: DynamicTransportError) -> Self {
        match cause.error.downcast_ref::<StreamableHttpError<Self>>() {
            Some(StreamableHttpError::Client(failure)) => failure.clone(),
            _ => Self::Closed,
        }
    }
}

impl From<ServiceError> for Failure {
    fn from(cause: ServiceError) -> Self {
        match cause {
            ServiceError::McpError(error) if error == too_large() => Self::TooLarge,
            ServiceError::McpError(error) => Self::Rpc(error),
            ServiceError::TransportSend(cause) => cause.into(),
            ServiceError::TransportClosed | ServiceError::Cancelled { .. } => Self::Closed,
            ServiceError::ResponseTooLarge { .. } => Self::TooLarge,
            _ => Self::not_mcp(),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(cause: ClientInitializeError) -> Self {
        match cause {
            ClientInitializeError::JsonRpcError(error) => Self::Rpc(error),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Closed,
            ClientInitializeError::ResponseTooLarge { .. } => Self::TooLarge,
            _ => Self::not_mcp(),
        }
    }
}
