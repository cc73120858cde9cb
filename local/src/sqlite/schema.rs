//! The database's tables, and opening it.

use anyhow::{Result, bail};
use countersign_core::Hash;
use rusqlite::{Connection, TransactionBehavior};
use std::{path::Path, time::Duration};

/// Kept in `user_version`.
const FORMAT: u32 = 1;

/// Commits name their stream by number, which keeps the index that every commit dirties to a few pages.
const TABLES: &str = "
    CREATE TABLE store (key_fingerprint TEXT NOT NULL) STRICT;
    CREATE TABLE streams (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, seed BLOB) STRICT;
    CREATE TABLE commits (stream INTEGER NOT NULL, seq INTEGER NOT NULL, header BLOB NOT NULL, sealed BLOB NOT NULL) STRICT;
    CREATE UNIQUE INDEX commits_in_order ON commits (stream, seq);
    CREATE TRIGGER commits_never_change BEFORE UPDATE ON commits BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
    CREATE TRIGGER commits_never_go BEFORE DELETE ON commits BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
    CREATE TABLE index_rows (name TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (name, key)) STRICT, WITHOUT ROWID;
    CREATE TABLE markers (stream TEXT PRIMARY KEY, due INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE INDEX markers_in_order ON markers (due, stream);
    CREATE TABLE blobs (name TEXT PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
";

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(keep_trying))?;
    Ok(connection)
}

/// SQLite's own handler backs off to 100 ms, and could miss every gap that a busy server leaves.
pub(super) fn keep_trying(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(500));
    tries < 20_000
}

pub(super) fn open_for_writing(path: &Path, key_fingerprint: Hash) -> Result<Connection> {
    // SQLite gives its journal files the mode of the database. Closing any descriptor of a database drops
    // this process's locks on it, so an existing one is left alone.
    if !path.exists() {
        crate::data_dir::open_private(path)?;
    }
    let mut connection = connect(path)?;
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format > FORMAT {
        bail!("it has format {format}, from a newer release of Countersign; this one reads up to {FORMAT}");
    }
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;
         PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -8000; PRAGMA wal_autocheckpoint = 3000;",
    )?;

    if format == 0 {
        let creation = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        creation.execute_batch(TABLES)?;
        creation.execute("INSERT INTO store VALUES (?)", [key_fingerprint.to_string()])?;
        creation.pragma_update(None, "user_version", FORMAT)?;
        creation.commit()?;
    }
    let sealed_with: String =
        connection.query_row("SELECT key_fingerprint FROM store", [], |row| row.get(0))?;
    if sealed_with != key_fingerprint.to_string() {
        bail!("it was sealed with another key");
    }
    Ok(connection)
}
