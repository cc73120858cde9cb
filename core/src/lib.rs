//! Countersign's rules. Everything here is pure and synchronous: time, ids and readings of the outside
//! world arrive as arguments.

pub mod access;
pub mod approval;
pub mod catalog;
pub mod claim;
pub mod estate;
pub mod finding;
pub mod graph;
pub mod ledger;
pub mod limits;
pub mod machine;
pub mod notice;
pub mod plan;
pub mod proof;
pub mod retention;
pub mod schema;
pub mod signing;
pub mod source;
pub mod spend;
pub mod task;
pub mod workflow;

mod error;
mod hash;
mod ids;
mod json;
mod time;

pub use error::{Code, Error, Result};
pub use hash::{Hash, Hasher};
pub use ids::{Actor, ActorKind, ApprovalId, CommitId, RunId, Tenant};
pub use json::Json;
pub use time::{Millis, Timestamp};
