//! The Store on one SQLite file, in WAL mode, with every commit synced.
//!
//! Reads run on the caller's thread: they are bounded, never wait for a writer, and mostly take less time
//! than a hop to another thread would.

pub mod backup;
mod copier;
mod schema;
mod writer;

use async_trait::async_trait;
use countersign_core::ledger::{Commit, KeySeed, StreamId};
use countersign_core::{Error, Hash, Result, Timestamp};
use countersign_engine::ports::{Batch, IndexRow, Marker, Range, Slice, Span, Store};
use rusqlite::{Connection, OptionalExtension, params};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

/// A read of a stream stops early once it holds this much.
const SLICE_BYTES: usize = 4 << 20;

pub struct SqliteStore {
    pub(crate) is_backup: bool,
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: mpsc::Sender<writer::Request>,
}

impl SqliteStore {
    /// Creates the database if need be. It refuses to open under any key but the one it was created with.
    pub fn open(path: &Path, key_fingerprint: Hash) -> anyhow::Result<Self> {
        let connection = schema::open_for_writing(path, key_fingerprint)?;
        let is_backup = backup::is_marked(&connection)?;
        let ((writer, requests), copier) = (mpsc::channel(), copier::start(path)?);
        std::thread::Builder::new()
            .name("sqlite-writer".into())
            .spawn(move || writer::run(connection, &requests, &copier))?;
        Ok(Self { is_backup, path: path.into(), readers: Mutex::default(), writer })
    }

    fn query<T>(
        &self,
        sql: &str,
        read: impl FnOnce(&mut rusqlite::Statement) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let readers = || self.readers.lock().expect("no panic under this lock");
        let idle = readers().pop();
        let connection = idle.map_or_else(|| schema::connect(&self.path), Ok).map_err(Error::unavailable)?;
        let result = connection.prepare_cached(sql).and_then(|mut statement| read(&mut statement));
        readers().push(connection);
        result.map_err(Error::unavailable)
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn commit(&self, batch: Arc<Batch>) -> Result<()> {
        let (reply, outcome) = tokio::sync::oneshot::channel();
        self.writer.send((batch, reply)).map_err(Error::unavailable)?;
        outcome.await.map_err(Error::unavailable)?
    }

    async fn read(&self, stream: &StreamId, span: Span) -> Result<Slice> {
        let (sql, from, limit) = match span {
            Span::From { seq, limit } => (
                "SELECT seq, header, sealed FROM commits WHERE stream = (SELECT id FROM streams WHERE name = ?) AND seq >= ? ORDER BY seq",
                seq,
                limit,
            ),
            Span::Last => (
                "SELECT seq, header, sealed FROM commits WHERE stream = (SELECT id FROM streams WHERE name = ?) AND seq >= ? ORDER BY seq DESC LIMIT 1",
                0,
                1,
            ),
        };
        self.query(sql, |statement| {
            let (mut rows, mut commits, mut bytes) =
                (statement.query(params![stream.as_str(), from as i64])?, Vec::new(), 0);
            while let Some(row) = rows.next()? {
                if commits.len() == limit || bytes > SLICE_BYTES {
                    return Ok(Slice { commits, more: true });
                }
                let commit =
                    Commit { seq: row.get::<_, i64>(0)? as u64, header: row.get(1)?, sealed: row.get(2)? };
                bytes += commit.header.len() + commit.sealed.len();
                commits.push(commit);
            }
            Ok(Slice { commits, more: false })
        })
    }

    async fn seed(&self, stream: &StreamId) -> Result<Option<KeySeed>> {
        self.query("SELECT seed FROM streams WHERE name = ? AND seed IS NOT NULL", |statement| {
            statement.query_row([stream.as_str()], |row| row.get(0).map(KeySeed)).optional()
        })
    }

    async fn range(&self, index: &str, range: Range<'_>) -> Result<Vec<IndexRow>> {
        let (sql, edge) = match range.descending {
            false => ("SELECT key, value FROM index_rows WHERE name = ? AND key > ? ORDER BY key", ""),
            true => (
                "SELECT key, value FROM index_rows WHERE name = ? AND key < ? ORDER BY key DESC",
                "\u{10ffff}",
            ),
        };
        self.query(sql, |statement| {
            let row = |row: &rusqlite::Row| Ok(IndexRow { key: row.get(0)?, value: row.get(1)? });
            statement.query_map([index, range.after.unwrap_or(edge)], row)?.take(range.limit).collect()
        })
    }

    async fn markers(&self, after: Option<&Marker>, limit: usize) -> Result<Vec<Marker>> {
        let (due, stream) = after.map_or((i64::MIN, ""), |marker| (marker.due.0, marker.stream.as_str()));
        self.query(
            "SELECT due, stream FROM markers WHERE (due, stream) > (?, ?) ORDER BY due, stream",
            |statement| {
                let marker = |row: &rusqlite::Row| {
                    Ok(Marker {
                        due: Timestamp(row.get(0)?),
                        stream: StreamId::from_stored(&row.get::<_, String>(1)?),
                    })
                };
                statement.query_map(params![due, stream], marker)?.take(limit).collect()
            },
        )
    }

    async fn blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.query("SELECT bytes FROM blobs WHERE name = ?", |statement| {
            statement.query_row([name], |row| row.get(0)).optional()
        })
    }
}
