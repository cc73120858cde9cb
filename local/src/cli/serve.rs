//! `serve`: the API and the worker.

use super::args::Global;
use super::client::Client;
use super::failure::Result;
use super::files::SourceFile;
use super::output::Output;
use super::signals::Signals;
use crate::Host;
use anyhow::Context;
use axum::serve::ListenerExt;
use countersign_core::Error;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{path::Path, time::Duration};

/// How long requests under way get to finish at shutdown.
const LAST_REQUESTS: Duration = Duration::from_secs(2);
const BACKLOG: i32 = 4_096;

pub async fn serve(listen: &str, estate: Option<&Path>, global: &Global, out: Output) -> Result<()> {
    if global.url.is_some() {
        return Err(Error::invalid("`serve` takes --data and --listen, not --url").into());
    }
    let estate = estate.map(SourceFile::read).transpose()?;
    estate.iter().try_for_each(|estate| estate.estate().map(drop))?;
    let mut signals = Signals::listen()?;
    let listener =
        tokio::net::TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    // The usual backlog is 128, and a client that finds it full tries again only a second later.
    rustix::net::listen(&listener, BACKLOG).context("cannot listen")?;
    let address = listener.local_addr().context("cannot listen")?;
    // Every call and every client holds a socket, and the usual soft limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let dir = global.data_dir();
    let client = Client::on(Host::open(&dir.0)?, global, true).await?;
    let (host, router) = client.local().expect("it was opened here");
    if let Some(estate) = &estate {
        super::author::store_estate(&client, estate, countersign_core::estate::Others::Remove, out).await?;
    }
    if !host.work()? {
        out.say("Another process is this store's worker; this one takes over when it ends.");
    }
    let url = format!("http://{address}");
    out.result(&serde_json::json!({"url": url}), |_| out.say(format!("Listening on {url}")));
    if !address.ip().is_loopback() {
        out.say("Warning: this is plain HTTP beyond loopback; put a TLS proxy in front, or tokens travel in the clear.");
    }
    if client.terminal().await?.is_some_and(|context| context.catalog_copy().tokens.is_empty()) {
        out.say(format!(
            "To sign in, create a token:  countersign token create NAME --tier owner --data {}",
            dir.0.display()
        ));
        out.say("and send it as `Authorization: Bearer TOKEN`, or set COUNTERSIGN_TOKEN and pass --url.");
    }

    let (close, closed) = tokio::sync::oneshot::channel();
    let server = axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router.clone());
    let server =
        tokio::spawn(server.with_graceful_shutdown(async { closed.await.unwrap_or_default() }).into_future());
    signals.next().await;
    // The API stays up while calls end, so that they can still be stopped, cancelled and watched.
    signals.drain(host).await;
    let _ = close.send(());
    let _ = tokio::time::timeout(LAST_REQUESTS, server).await;
    Ok(())
}
