//! The `countersign` command, on a local store and against a server.

mod agents;
mod authoring;
mod commands;
mod custody;
mod desk;
mod endings;
mod output;
mod release_train;
mod serving;
mod store;
