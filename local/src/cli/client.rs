//! One way to call the API, whether it is a server's or a local store's in this process.

use super::args::Global;
use super::failure::Result;
use crate::Host;
use crate::data_dir::DataDir;
use axum::http::{Method, Request, StatusCode, header};
use axum::{Router, body::Bytes};
use countersign_core::{Code, Error, Json, Tenant};
use countersign_engine::api::page::Page;
use countersign_engine::{Context, HttpClient};
use http_body_util::{BodyExt, Full};
use serde::{Serialize, de::DeserializeOwned};
use std::{path::PathBuf, time::Duration};
use tower::ServiceExt;

pub const ORCHESTRATION: &str = "/v1/m/orchestration";
pub const GOVERNANCE: &str = "/v1/m/governance";
pub const LEDGER: &str = "/v1/m/ledger";

/// Longer than the server ever holds an answer.
const PATIENCE: Duration = Duration::from_secs(60);

pub enum Place {
    Local(DataDir),
    Server(String),
}

impl Global {
    /// A flag outranks both variables.
    pub fn place(&self) -> Place {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        match (&self.data, self.url.clone().or_else(|| variable("COUNTERSIGN_URL"))) {
            (None, Some(url)) => Place::Server(url.trim_end_matches('/').into()),
            _ => Place::Local(self.data_dir()),
        }
    }

    pub fn data_dir(&self) -> DataDir {
        let named = self.data.clone().or_else(|| {
            std::env::var_os("COUNTERSIGN_DATA").filter(|dir| !dir.is_empty()).map(PathBuf::from)
        });
        DataDir(named.unwrap_or_else(|| ".countersign".into()))
    }
}

pub struct Client {
    link: Link,
    tenant: Option<Tenant>,
    is_agent: bool,
}

enum Link {
    Local { host: Host, router: Router },
    Server { url: String, token: String, http: Box<HttpClient> },
}

/// A value as one part of a path or a query.
pub fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}

impl Client {
    /// A store or tenant is created only if `may_create`, so that a misspelt name is not taken for an empty one.
    pub async fn connect(global: &Global, may_create: bool) -> Result<Self> {
        let link = match global.place() {
            // Otherwise a forgotten --url would act on a local store, and as its owner.
            Place::Local(_)
                if global.data.is_none()
                    && std::env::var_os("COUNTERSIGN_TOKEN").is_some_and(|token| !token.is_empty()) =>
            {
                return Err(Error::invalid("COUNTERSIGN_TOKEN is set, but no server is named; pass --url, or --data to use a local store without the token").into());
            }
            Place::Local(dir) if !may_create && !dir.exists() && !dir.backup().exists() => {
                return Err(Error::invalid(format!(
                    "there is no store in {}; name one with --data, or a server with --url",
                    dir.0.display()
                ))
                .into());
            }
            Place::Local(dir) => return Self::on(Host::open(&dir.0)?, global, may_create).await,
            Place::Server(url) if !url.starts_with("http://") && !url.starts_with("https://") => {
                return Err(Error::invalid("the server's URL must start with https:// or http://").into());
            }
            Place::Server(url) => {
                let token = std::env::var("COUNTERSIGN_TOKEN")
                    .map_err(|_| Error::invalid("set COUNTERSIGN_TOKEN to call a server"))?;
                Link::Server { url, token: token.trim().into(), http: Box::default() }
            }
        };
        Ok(Self { link, tenant: global.tenant.clone(), is_agent: false })
    }

    pub async fn on(host: Host, global: &Global, may_create: bool) -> Result<Self> {
        if let Some(tenant) = global.tenant.as_ref().filter(|_| !may_create)
            && !host.engine.has_tenant(tenant).await?
        {
            return Err(Error::not_found("tenant", tenant).into());
        }
        let router = countersign_web::router(host.engine.clone());
        Ok(Self { link: Link::Local { host, router }, tenant: global.tenant.clone(), is_agent: false })
    }

    /// On a local store, acts as an outside agent instead of as the person at the terminal.
    pub fn for_agent(self) -> Self {
        Self { is_agent: true, ..self }
    }

    pub fn in_tenant(self, tenant: Tenant) -> Self {
        Self { tenant: Some(tenant), ..self }
    }

    pub fn local(&self) -> Option<(&Host, &Router)> {
        if let Link::Local { host, router } = &self.link { Some((host, router)) } else { None }
    }

    /// Whoever is at the terminal, a person or an agent, if the store is local.
    pub async fn terminal(&self) -> Result<Option<Context>> {
        let Some((host, _)) = self.local() else { return Ok(None) };
        let tenant = self.tenant.clone().unwrap_or_default();
        Ok(Some(match self.is_agent {
            true => host.engine.sign_in_as_agent(&tenant).await?,
            false => host.engine.sign_in_at_terminal(&tenant).await?,
        }))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, &serde_json::Map::new()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(Method::POST, path, body).await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, &serde_json::Map::new()).await
    }

    /// Reads a list to its end.
    pub async fn all<T: DeserializeOwned>(&self, path: &str, filter: &str) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page: Page<T> =
                self.get(&format!("{path}?limit=1000&cursor={}&{filter}", escaped(&cursor))).await?;
            items.extend(page.items);
            let Some(next) = page.cursor else { return Ok(items) };
            cursor = next;
        }
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let body = if method == Method::GET { Bytes::new() } else { Json::of(body).text().to_owned().into() };
        let (status, bytes) = self.exchange(method, path, body).await?;
        let unexpected = |cause| {
            Error::new(Code::Unavailable, format!("the answer ({status}) is not Countersign's: {cause}"))
        };
        if status.is_success() {
            return Ok(serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })
                .map_err(unexpected)?);
        }
        #[derive(serde::Deserialize)]
        #[serde(untagged)]
        enum Refusal {
            Error { error: Error },
            Phase { code: Code, detail: String },
        }
        Err(match serde_json::from_slice(&bytes).map_err(unexpected)? {
            Refusal::Error { error } => error.into(),
            Refusal::Phase { code, detail } => Error::new(code, detail).into(),
        })
    }

    async fn exchange(&self, method: Method, path: &str, body: Bytes) -> Result<(StatusCode, Bytes)> {
        let request = Request::builder().method(method).header(header::CONTENT_TYPE, "application/json");
        let invalid = |cause| Error::invalid(format!("the URL or the token cannot be used: {cause}"));
        match &self.link {
            Link::Local { router, .. } => {
                let mut request = request.uri(path).body(axum::body::Body::from(body)).map_err(invalid)?;
                self.terminal().await?.map(|context| request.extensions_mut().insert(context));
                let Ok(response) = router.clone().oneshot(request).await;
                Ok((response.status(), response.collect().await.map_err(Error::unavailable)?.to_bytes()))
            }
            Link::Server { url, token, http } => {
                let request = request
                    .uri(format!("{url}{path}"))
                    .header(header::AUTHORIZATION, format!("Bearer {token}"));
                let request =
                    request.header("x-olivares-tenant", self.tenant.as_ref().map_or("", Tenant::as_str));
                let response = http.request(request.body(Full::new(body)).map_err(invalid)?);
                let exchange = async {
                    let mut response = response.await?;
                    // A reply too large for Lambda comes as a link, which must not be sent our token.
                    if let (StatusCode::SEE_OTHER, Some(link)) =
                        (response.status(), response.headers().get(header::LOCATION))
                    {
                        response = http.request(Request::get(link.as_bytes()).body(Full::default())?).await?;
                    }
                    anyhow::Ok((response.status(), response.collect().await?.to_bytes()))
                };
                let outcome = tokio::time::timeout(PATIENCE, exchange)
                    .await
                    .unwrap_or_else(|elapsed| Err(elapsed.into()));
                Ok(outcome.map_err(|cause| anyhow::anyhow!("cannot reach {url}: {}", cause.root_cause()))?)
            }
        }
    }
}
