//! The engine in this process, over a store that can be made to fail and a clock that can be moved.

#[path = "../../contract/mod.rs"]
mod contract;

mod commits;
mod deadlines;
mod faults;
mod guards;
mod recovery;
mod retention;
mod rig;
mod snapshots;
mod sqlite;
mod workers;
