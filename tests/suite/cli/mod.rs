//! The `countersign` command, on a local store and against a server.
