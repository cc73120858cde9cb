//! A backup is a copy of the database with a mark on it. No store opens with that mark, so a copy cannot start sending
//! what its original has sent; a restore takes it off last.

use anyhow::{Context, Result};
use countersign_core::Tenant;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use std::path::Path;

/// Kept in `application_id`: "CSbk".
const MARK: i32 = 0x4353_626b;

/// Copies one moment of a database, which may be in use.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let dir = to.parent().context("it has no directory")?;
    let partial = tempfile::NamedTempFile::new_in(dir)?;
    let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    source.execute("VACUUM INTO ?", [partial.path().to_str().context("its path is not UTF-8")?])?;
    Connection::open(partial.path())?.pragma_update(None, "application_id", MARK)?;
    partial.as_file().sync_all()?;
    partial.persist_noclobber(to)?;
    Ok(std::fs::File::open(dir)?.sync_all()?)
}

pub(super) fn is_marked(connection: &Connection) -> rusqlite::Result<bool> {
    connection.pragma_query_value(None, "application_id", |row| row.get(0)).map(|id: i32| id == MARK)
}

pub fn unmark(database: &Path) -> Result<()> {
    Ok(super::schema::connect(database)?.pragma_update(None, "application_id", 0)?)
}

pub fn tenants(database: &Path) -> Result<Vec<Tenant>> {
    let (connection, mut tenants) = (super::schema::connect(database)?, Vec::<Tenant>::new());
    // `0` follows `/`, so this skips all of one tenant's streams.
    let next = |last: Option<&Tenant>| {
        let past = last.map(|last| format!("{last}0")).unwrap_or_default();
        connection
            .query_row("SELECT name FROM streams WHERE name >= ? ORDER BY name LIMIT 1", [past], |row| {
                row.get::<_, String>(0)
            })
            .optional()
    };
    while let Some(stream) = next(tenants.last())? {
        tenants.push(countersign_core::ledger::StreamId::from_stored(&stream).parts()?.0);
    }
    Ok(tenants)
}
