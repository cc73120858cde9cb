//! Group commit: one thread takes every batch that is waiting, and makes them durable with one sync.

use countersign_core::ledger::StreamId;
use countersign_core::{Code, Error, Result};
use countersign_engine::ports::Batch;
use rusqlite::{Connection, TransactionBehavior, params};
use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use tokio::sync::oneshot;

/// Bounds how long another process waits for the write lock.
const GROUP: usize = 1_024;

pub(super) type Request = (Arc<Batch>, oneshot::Sender<Result<()>>);

pub(super) fn run(mut connection: Connection, requests: &mpsc::Receiver<Request>) {
    while let Ok(first) = requests.recv() {
        let mut group = vec![first];
        let outcomes = write_group(&mut connection, &mut group, requests);
        for (position, (_, reply)) in group.into_iter().enumerate() {
            let _ = reply.send(match &outcomes {
                Ok(held) if held[position] => Ok(()),
                Ok(_) => Err(Error::new(Code::Contended, "another writer got there first")),
                Err(cause) => Err(Error::unavailable(cause)),
            });
        }
    }
}

/// Takes in further requests as it goes. Says of each batch whether its conditions held.
fn write_group(
    connection: &mut Connection,
    group: &mut Vec<Request>,
    requests: &mpsc::Receiver<Request>,
) -> rusqlite::Result<Vec<bool>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (mut held, mut lengths) = (Vec::new(), HashMap::new());
    loop {
        group.extend(requests.try_iter().take(GROUP - group.len()));
        if held.len() == group.len() {
            return transaction.commit().map(|()| held);
        }
        for (batch, _) in &group[held.len()..] {
            held.push(write(&transaction, batch, &mut lengths)?);
        }
    }
}

/// `lengths` holds the streams that this transaction has already looked at.
fn write(db: &Connection, batch: &Batch, lengths: &mut HashMap<StreamId, u64>) -> rusqlite::Result<bool> {
    let appended = batch.appends.iter().map(|append| (&append.stream, append.commit.seq));
    for (stream, expected) in batch.checks.iter().map(|(stream, length)| (stream, *length)).chain(appended) {
        if !lengths.contains_key(stream) {
            let mut query = db.prepare_cached("SELECT max(seq) FROM commits WHERE stream = ?")?;
            let last: Option<i64> = query.query_row([stream.as_str()], |row| row.get(0))?;
            lengths.insert(stream.clone(), last.map_or(0, |seq| seq as u64 + 1));
        }
        if lengths[stream] != expected {
            return Ok(false);
        }
    }
    let execute = |sql, values: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(values);
    for append in &batch.appends {
        let (stream, commit) = (append.stream.as_str(), &append.commit);
        execute(
            "INSERT INTO commits VALUES (?, ?, ?, ?)",
            params![stream, commit.seq as i64, commit.header, commit.sealed],
        )?;
        if let Some(seed) = append.seed {
            execute("INSERT INTO seeds VALUES (?, ?)", params![stream, seed.0])?;
        }
        lengths.insert(append.stream.clone(), commit.seq + 1);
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
