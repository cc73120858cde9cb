//! Countersign's use cases and its worker: load, decide, commit, act.
//!
//! A back end supplies the [`Store`] and [`Queue`] ports. A front end signs a caller in and calls the methods
//! of the [`Context`] that it gets.

pub mod api;
pub mod ports;

mod actions;
mod checkpoints;
mod engine;
mod erasure;
mod legacies;
mod planning;
mod recent;
mod secrets;
mod streams;
mod tx;
mod watch;
mod worker;

pub use actions::client::HttpClient;
pub use api::Context;
pub use engine::Engine;
pub use ports::{Clock, Cloud, Queue, Store, SystemClock};
pub use worker::{Invocation, Shift, sweep};
