//! What tests and benchmarks share: a server process, a client for it, and a target for it to call.

mod client;
mod server;
mod target;

pub use client::{Client, Reply};
pub use server::{Server, countersign};
pub use target::{Answer, Received, Target};

use std::time::{Duration, Instant};

/// Asks until `probe` gives a value. The limit only ends a test that has failed; it measures nothing.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        // Asking less often as time passes leaves the processor to the work that is awaited.
        tokio::time::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)),
        )
        .await;
    }
}
