//! Streamable HTTP over the engine's own client, so that TLS, proxies and redirects are as for any action.

use super::{
    MESSAGE_BYTES,
    failure::{Failure, too_large},
};
use crate::{HttpClient, secrets::Secrets};
use bytes::Bytes;
use countersign_core::Json;
use countersign_core::estate::{Http, Setting};
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, combinators::BoxBody};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};
use std::{collections::HashMap, error::Error, sync::Arc};

const SESSION: &str = "mcp-session-id";

type Headers = HashMap<HeaderName, HeaderValue>;
type Answer<T> = Result<T, StreamableHttpError<Failure>>;
type Reply = Response<BoxBody<Bytes, Failure>>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

/// Holds the credentials itself, where nothing of rmcp's can log them.
#[derive(Clone)]
pub(super) struct Link {
    client: Arc<HttpClient>,
    headers: HeaderMap,
}

pub(super) fn transport(
    client: Arc<HttpClient>,
    http: &Http,
    secrets: &Secrets,
) -> Result<StreamableHttpClientTransport<Link>, String> {
    let value = |lead: &str, setting: &Setting| {
        HeaderValue::try_from([lead, secrets.fill(setting)?].concat())
            .map_err(|_| "a secret holds characters that no header can carry".to_owned())
    };
    let mut headers = HeaderMap::from_iter([(header::USER_AGENT, HeaderValue::from_static("countersign"))]);
    for (name, setting) in &http.headers {
        headers.insert(HeaderName::try_from(name).map_err(|cause| cause.to_string())?, value("", setting)?);
    }
    if let Some(bearer) = &http.bearer {
        headers.insert(header::AUTHORIZATION, value("Bearer ", bearer)?);
    }
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let config = StreamableHttpClientTransportConfig::with_uri(http.url.as_deref().unwrap_or_default())
        // Otherwise rmcp sends a call again, in a session whose tools nobody has compared.
        .reinit_on_expired_session(false)
        // The estate paces calls. One that queued here could time out in doubt without having left.
        .max_concurrent_requests(1 << 16);
    Ok(StreamableHttpClientTransport::with_client(Link { client, headers }, config))
}

impl Link {
    async fn send(
        &self,
        (method, uri): (Method, &str),
        session: Option<Arc<str>>,
        protocol: Headers,
        body: Bytes,
    ) -> Answer<Reply> {
        let mut request = Request::builder().method(method).uri(uri);
        if let Some(headers) = request.headers_mut() {
            headers.clone_from(&self.headers);
            headers.extend(protocol);
        }
        let request = session.into_iter().fold(request, |request, id| request.header(SESSION, &*id));
        let request = request.body(Full::new(body)).map_err(|_| Failure::not_mcp())?;
        let response = self.client.request(request).await.map_err(|cause| match cause.is_connect() {
            true => Failure::Unreached(format!("the server cannot be reached: {}", root_cause(&cause))),
            false => broke(&cause),
        })?;
        Ok(response.map(|body| Limited::new(body, MESSAGE_BYTES).map_err(|cause| broke(&*cause)).boxed()))
    }
}

impl From<Failure> for StreamableHttpError<Failure> {
    fn from(failure: Failure) -> Self {
        Self::Client(failure)
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn broke(cause: &(dyn Error + 'static)) -> Failure {
    match cause.is::<LengthLimitError>() {
        true => Failure::TooLarge,
        false => Failure::Broken(format!("the connection broke: {}", root_cause(cause))),
    }
}

fn is_events(reply: &Reply) -> bool {
    let kind = reply.headers().get(header::CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
    reply.status().is_success() && kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

fn answer_events(reply: Reply, request: RequestId) -> Events {
    let events = SseStream::new(reply.into_body()).map(move |event| match event {
        Err(SseError::Body(cause)) if matches!(cause.downcast_ref(), Some(Failure::TooLarge)) => {
            let answer = ServerJsonRpcMessage::error(too_large(), Some(request.clone()));
            Ok(Sse::default().data(Json::of(&answer).text()))
        }
        event => event,
    });
    events.boxed()
}

impl StreamableHttpClient for Link {
    type Error = Failure;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        protocol: Headers,
    ) -> Answer<StreamableHttpPostResponse> {
        let body = Json::of(&message).text().to_owned().into();
        let reply = self.send((Method::POST, &uri), session, protocol, body).await?;
        let status = reply.status();
        let JsonRpcMessage::Request(request) = message else {
            return match status.is_success() {
                true => Ok(StreamableHttpPostResponse::Accepted),
                false => Err(Failure::Status(status).into()),
            };
        };
        let session = reply.headers().get(SESSION).and_then(|id| id.to_str().ok()).map(String::from);
        if is_events(&reply) {
            return Ok(StreamableHttpPostResponse::Sse(answer_events(reply, request.id), session));
        }
        let body = reply.into_body().collect().await.map(|body| body.to_bytes());
        let answer = body.and_then(|body| serde_json::from_slice(&body).map_err(|_| Failure::not_mcp()));
        let is_ours = |answer: &ServerJsonRpcMessage| matches!(answer, JsonRpcMessage::Error(error) if error.id.as_ref() == Some(&request.id));
        if status.is_success() || status == StatusCode::BAD_REQUEST && answer.as_ref().is_ok_and(is_ours) {
            return Ok(StreamableHttpPostResponse::Json(answer?, session));
        }
        Err(Failure::Status(status).into())
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        protocol: Headers,
    ) -> Answer<()> {
        // A server forgets an unused session by itself.
        let _ = self.send((Method::DELETE, &uri), Some(session), protocol, Bytes::new()).await;
        Ok(())
    }

    /// Only goes on with an answer that the server broke off. What it might say unasked is of no use.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut protocol: Headers,
    ) -> Answer<Events> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        let last_event = last_event.ok_or(StreamableHttpError::ServerDoesNotSupportSse)?;
        protocol.insert(HeaderName::from_static("last-event-id"), last_event);
        // Whatever goes wrong here, the request that is being answered has left.
        let reply = self.send((Method::GET, &uri), session, protocol, Bytes::new()).await;
        match reply.map_err(|_| Failure::Closed)? {
            reply if is_events(&reply) => Ok(SseStream::new(reply.into_body()).boxed()),
            _ => Err(StreamableHttpError::ServerDoesNotSupportSse),
        }
    }
}
