//! Every test that needs a store, a server or the binary, in one executable so that it links once.

mod api;
mod cli;
mod engine;
mod forgery;
#[path = "../support/mod.rs"]
mod support;
