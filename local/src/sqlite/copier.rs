//! Copies the write-ahead log into the database on a thread of its own. The writer would have to stall every run for it.
//!
//! Under load the log grows as it is copied, and starts over only once the writer has copied the last pages itself.

use std::path::Path;
use std::sync::mpsc;

/// Returns the means to ask for a round. The thread ends when that is dropped.
pub(super) fn start(path: &Path) -> anyhow::Result<mpsc::SyncSender<()>> {
    let connection = super::schema::connect(path)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    // Closing any descriptor of a database drops this process's locks on it, so this one stays open.
    let file = std::mem::ManuallyDrop::new(std::fs::File::open(path)?);
    let (ask, asked) = mpsc::sync_channel(0);
    std::thread::Builder::new().name("sqlite-copier".into()).spawn(move || {
        // A round that fails leaves its pages to the writer, which reports what is wrong.
        for () in asked {
            let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            // SQLite syncs only after the log's last page, which would leave all of this to the writer.
            let _ = file.sync_data();
        }
    })?;
    Ok(ask)
}
