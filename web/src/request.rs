//! Parses a request into who is calling, and with what.

use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::{header, request::Parts};
use countersign_core::access::Tier;
use countersign_core::source::Document;
use countersign_core::{Code, Error, Result, RunId, limits};
use countersign_engine::api::page::Paging;
use countersign_engine::{Context, Engine};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use std::marker::PhantomData;

/// No body, or no parameters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nothing {}

/// A body that the engine reads from the document itself, so as to report all its problems at once.
pub(crate) struct Unread<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for Unread<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}

impl<'de, T> Deserialize<'de> for Unread<T> {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Ok(Self(PhantomData))
    }
}

pub(crate) struct Call<B = Nothing, Q = Nothing> {
    pub context: Context,
    pub body: B,
    pub document: Document,
    pub query: Q,
    pub paging: Paging,
    params: RawPathParams,
    parts: Parts,
    pairs: Vec<(String, String)>,
}

impl<B: DeserializeOwned, Q: DeserializeOwned> Call<B, Q> {
    /// `query_names` are the parameters of `Q`. Without them any other is ignored, as in Julep's API.
    pub async fn parse(
        engine: &Engine,
        request: Request,
        tier: Tier,
        query_names: Option<&[String]>,
    ) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let context = sign_in(engine, &mut parts).await?;
        let params = RawPathParams::from_request_parts(&mut parts, &())
            .await
            .map_err(|cause| Error::invalid(cause.body_text()))?;
        let bytes =
            Limited::new(body, limits::DOCUMENT_BYTES).collect().await.map_err(|cause| match cause
                .is::<LengthLimitError>(
            ) {
                true => Error::new(
                    Code::TooLarge,
                    format!("the body is larger than the limit of {} bytes", limits::DOCUMENT_BYTES),
                ),
                false => Error::invalid(format!("the body could not be read: {cause}")),
            })?;
        let mut pairs: Vec<(String, String)> =
            serde_urlencoded::from_str(parts.uri.query().unwrap_or_default()).unwrap_or_default();
        pairs.retain(|(_, value)| !value.is_empty());
        let read = || {
            let bytes = bytes.to_bytes();
            let text = str::from_utf8(&bytes)
                .map_err(|cause| Error::invalid(format!("the body is not UTF-8: {cause}")))?;
            let is_yaml = parts
                .headers
                .get(header::CONTENT_TYPE)
                .and_then(|kind| kind.to_str().ok())
                .is_some_and(|kind| kind.contains("yaml"));
            let document = if is_yaml { Document::yaml(text) } else { Document::json(text) }?;
            Ok((document.decode()?, document, query(&pairs, query_names)?))
        };
        // Someone who may not call this route at all is told that, not how to mend the request.
        let (body, document, (query, paging)) =
            read().map_err(|error| context.caller().require(tier).err().unwrap_or(error))?;
        Ok(Self { context, body, document, query, paging, params, parts, pairs })
    }
}

impl<B, Q> Call<B, Q> {
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    pub fn is_put(&self) -> bool {
        self.parts.method == axum::http::Method::PUT
    }

    /// The parameters written `name.KEY` or `name[KEY]`, by key.
    pub fn bracketed(&self, name: &str) -> Vec<(&str, &str)> {
        let keyed = self
            .pairs
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(name)?.strip_prefix(['.', '['])?, value)));
        keyed.map(|(key, value)| (key.trim_end_matches(']'), value.as_str())).collect()
    }

    pub fn id(&self) -> &str {
        self.param("id").expect("the route has this parameter")
    }

    pub fn run(&self) -> Result<RunId> {
        self.param("run").expect("the route has this parameter").parse()
    }
}

async fn sign_in(engine: &Engine, parts: &mut Parts) -> Result<Context> {
    if let Some(context) = parts.extensions.remove::<Context>() {
        return Ok(context);
    }
    let header = |name: &str| parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let authorization = header(header::AUTHORIZATION.as_str()).unwrap_or_default();
    let bearer = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    engine.sign_in(bearer.map_or("", |(_, token)| token.trim()), header("x-olivares-tenant").as_deref()).await
}

/// A misspelt filter is refused: ignoring it would answer a different question.
fn query<Q: DeserializeOwned>(pairs: &[(String, String)], names: Option<&[String]>) -> Result<(Q, Paging)> {
    fn decode<T: DeserializeOwned>(pairs: &[(String, String)]) -> Result<T> {
        let text = serde_urlencoded::to_string(pairs).expect("pairs of text encode");
        serde_urlencoded::from_str(&text)
            .map_err(|cause| Error::invalid(format!("the query `{text}` is not valid: {cause}")))
    }
    let Some(names) = names else { return Ok((decode(pairs)?, Paging::default())) };
    let (paging, own): (Vec<_>, Vec<_>) =
        pairs.iter().cloned().partition(|(name, _)| ["limit", "cursor", "order"].contains(&name.as_str()));
    if let Some((unknown, _)) = own.iter().find(|(name, _)| !names.contains(name)) {
        let known = [names, &["limit".into(), "cursor".into(), "order".into()]].concat().join(", ");
        return Err(Error::invalid(format!("unknown query parameter `{unknown}`; use one of: {known}")));
    }
    Ok((decode(&own)?, decode(&paging)?))
}
