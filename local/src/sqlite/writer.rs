//! Group commit: one thread takes every batch that is waiting, and makes them durable with one sync.

use countersign_core::ledger::StreamId;
use countersign_core::{Code, Error, Result};
use countersign_engine::ports::{Append, Batch};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use std::collections::{HashMap, hash_map::Entry};
use std::sync::{Arc, mpsc};
use tokio::sync::oneshot;

/// Bounds how long another process waits for the write lock.
const GROUP: usize = 1_024;

/// After a group this large, the next waits a moment for company. Each group costs a sync and a copy of every page
/// that it touches, and under load that time is better spent on the runs.
const BUSY_GROUP: usize = 4;
const GATHERING: std::time::Duration = std::time::Duration::from_micros(600);
/// Batches written between two rounds of the copier: few enough that a round's sync hardly delays a commit's.
const BETWEEN_COPIES: usize = 256;

const KNOWN_ENDS: usize = 1_024;

pub(super) type Request = (Arc<Batch>, oneshot::Sender<Result<()>>);

pub(super) fn run(
    mut connection: Connection,
    requests: &mpsc::Receiver<Request>,
    copier: &mpsc::SyncSender<()>,
) {
    let (mut is_busy, mut uncopied, mut ends) = (false, 0, Ends::default());
    while let Ok(first) = requests.recv() {
        if is_busy {
            std::thread::sleep(GATHERING);
        }
        let mut group = vec![first];
        let outcomes = write_group(&mut connection, &mut group, requests, &mut ends);
        if outcomes.is_err() {
            ends.of.clear();
        }
        (is_busy, uncopied) = (group.len() >= BUSY_GROUP, uncopied + group.len());
        if uncopied >= BETWEEN_COPIES && copier.try_send(()).is_ok() {
            uncopied = 0;
        }
        if group
            .iter()
            .flat_map(|(batch, _)| &batch.appends)
            .any(|append| append.commit.seq > 0 && append.seed.is_some())
        {
            empty_log(&mut connection).unwrap_or_else(
                |cause| tracing::warn!(%cause, "an erased key stays in the log until that is written over"),
            );
        }
        for (position, (_, reply)) in group.into_iter().enumerate() {
            let _ = reply.send(match &outcomes {
                Ok(held) if held[position] => Ok(()),
                Ok(_) => Err(Error::new(Code::Contended, "another writer got there first")),
                Err(cause) => Err(Error::unavailable(cause)),
            });
        }
    }
}

/// The log holds earlier copies of pages, and so of a seed that was replaced. A long read, such as a backup's, is not
/// waited for: every run would wait too.
fn empty_log(connection: &mut Connection) -> anyhow::Result<()> {
    connection.busy_handler(None::<fn(i32) -> bool>)?;
    let is_done = |_| {
        let is_busy =
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).unwrap_or(true);
        std::thread::sleep(std::time::Duration::from_millis(u64::from(is_busy)));
        !is_busy
    };
    let is_empty = (0..200).any(is_done);
    connection.busy_handler(Some(super::schema::keep_trying))?;
    anyhow::ensure!(is_empty, "the database is being read");
    Ok(())
}

/// Takes in further requests as it goes. Says of each batch whether its conditions held.
fn write_group(
    connection: &mut Connection,
    group: &mut Vec<Request>,
    requests: &mpsc::Receiver<Request>,
    ends: &mut Ends,
) -> rusqlite::Result<Vec<bool>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version = transaction.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
    if std::mem::replace(&mut ends.version, version) != version || ends.of.len() > KNOWN_ENDS {
        ends.of.clear();
    }
    let mut held = Vec::new();
    loop {
        group.extend(requests.try_iter().take(GROUP - group.len()));
        if held.len() == group.len() {
            return transaction.commit().map(|()| held);
        }
        for (batch, _) in &group[held.len()..] {
            held.push(write(&transaction, batch, &mut ends.of)?);
        }
    }
}

/// A stream's number, unless it is new, and its length.
type End = (Option<i64>, u64);

/// The streams that were looked at lately. They hold until another connection writes, which changes `version`.
#[derive(Default)]
struct Ends {
    version: i64,
    of: HashMap<StreamId, End>,
}

fn write(db: &Connection, batch: &Batch, ends: &mut HashMap<StreamId, End>) -> rusqlite::Result<bool> {
    let appended = batch.appends.iter().map(|append| (&append.stream, append.commit.seq));
    for (stream, expected) in batch.checks.iter().map(|(stream, length)| (stream, *length)).chain(appended) {
        let end = match ends.entry(stream.clone()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let mut query = db.prepare_cached("SELECT id, (SELECT max(seq) FROM commits WHERE stream = streams.id) FROM streams WHERE name = ?")?;
                let end = query
                    .query_row([stream.as_str()], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64 + 1)));
                *unknown.insert(end.optional()?.unwrap_or_default())
            }
        };
        if end.1 != expected {
            return Ok(false);
        }
    }
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(values);
    for Append { stream, commit, seed } in &batch.appends {
        let (id, length) = ends.get_mut(stream).expect("it was just checked");
        if id.is_none() {
            execute(
                "INSERT INTO streams (name, seed) VALUES (?, ?)",
                params![stream.as_str(), seed.map(|seed| seed.0)],
            )?;
            *id = Some(db.last_insert_rowid());
        } else if let Some(seed) = seed {
            execute("UPDATE streams SET seed = ? WHERE id = ?", params![seed.0, *id])?;
        }
        execute(
            "INSERT INTO commits VALUES (?, ?, ?, ?)",
            params![*id, commit.seq as i64, commit.header, commit.sealed],
        )?;
        *length += 1;
    }
    for row in &batch.rows {
        match &row.value {
            Some(value) => execute(
                "INSERT OR REPLACE INTO index_rows VALUES (?, ?, ?)",
                params![row.index, row.key, value],
            ),
            None => execute("DELETE FROM index_rows WHERE name = ? AND key = ?", params![row.index, row.key]),
        }?;
    }
    for (stream, due) in &batch.markers {
        match due {
            Some(due) => {
                execute("INSERT OR REPLACE INTO markers VALUES (?, ?)", params![stream.as_str(), due.0])
            }
            None => execute("DELETE FROM markers WHERE stream = ?", params![stream.as_str()]),
        }?;
    }
    for (name, bytes) in &batch.blobs {
        match bytes {
            Some(bytes) => execute("INSERT OR REPLACE INTO blobs VALUES (?, ?)", params![name, bytes]),
            None => execute("DELETE FROM blobs WHERE name = ?", params![name]),
        }?;
    }
    Ok(true)
}
