//! Ending in good order: the first signal lets calls under way finish, and a second does not.

use crate::Host;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub fn listen() -> anyhow::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    pub async fn drain(&mut self, host: &Host) {
        let impatience = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let notice = "Waiting for calls under way. Interrupt again to leave their outcomes unknown.\n";
            super::output::write(std::io::stderr(), notice);
            self.next().await;
        };
        tokio::select! {
            () = host.drain() => {}
            () = impatience => {}
        }
    }
}
