//! Countersign on one machine: the Store on SQLite, the Queue on tokio, and the command line.

pub mod cli;

mod data_dir;
mod host;
mod nudge;
mod scheduler;
mod sqlite;

pub use host::Host;
pub use scheduler::Scheduler;
pub use sqlite::SqliteStore;
