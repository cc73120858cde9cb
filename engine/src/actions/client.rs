//! The HTTP client. Connections are pooled, and the system's certificates are read only when HTTPS is first used.
//! HTTPS goes through the proxy that `HTTPS_PROXY` names, except to loopback and to what `NO_PROXY` lists.

use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connect, HttpConnector, proxy::Tunnel};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use std::{sync::OnceLock, time::Duration};

/// Below the five seconds after which common servers close an idle connection. A request that races such a
/// close looks as if it had been sent, and would be in doubt for no reason.
const IDLE: Duration = Duration::from_millis(1_500);

type Pool<C> = OnceLock<Client<C, Full<Bytes>>>;

#[derive(Default)]
pub struct HttpClient {
    plain: Pool<HttpConnector>,
    secure: Pool<HttpsConnector<HttpConnector>>,
    tunnelled: Pool<HttpsConnector<Tunnel<HttpConnector>>>,
    proxies: OnceLock<Matcher>,
}

impl HttpClient {
    pub fn request(&self, request: Request<Full<Bytes>>) -> ResponseFuture {
        let uri = request.uri();
        if uri.scheme_str() == Some("http") {
            return self.plain.get_or_init(|| pooled(tcp())).request(request);
        }
        let proxy = self.proxies.get_or_init(Matcher::from_env).intercept(uri);
        let Some(proxy) =
            proxy.filter(|_| !countersign_core::estate::is_loopback(uri.host().unwrap_or_default()))
        else {
            return self.secure.get_or_init(|| pooled(with_tls(tcp()))).request(request);
        };
        let tunnel = || {
            proxy
                .basic_auth()
                .cloned()
                .into_iter()
                .fold(Tunnel::new(proxy.uri().clone(), tcp()), Tunnel::with_auth)
        };
        self.tunnelled.get_or_init(|| pooled(with_tls(tunnel()))).request(request)
    }
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.enforce_http(false);
    connector
}

fn pooled<C: Connect + Clone>(connector: C) -> Client<C, Full<Bytes>> {
    Client::builder(TokioExecutor::new())
        // One plain write costs less than a vectored one, and most requests are small.
        .http1_writev(false)
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .build(connector)
}

/// `SSL_CERT_FILE` and `SSL_CERT_DIR` take the place of the system's certificates.
pub(super) fn tls() -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

fn with_tls<C>(connector: C) -> HttpsConnector<C> {
    HttpsConnectorBuilder::new().with_tls_config(tls()).https_only().enable_http1().wrap_connector(connector)
}
