//! Indexes and markers: their order, their cursors, and changing them.

use super::kit::{Kit, row};
use countersign_core::Timestamp;
use countersign_core::ledger::StreamId;
use countersign_engine::ports::{Batch, Range};

async fn put(kit: &Kit, index: &str, rows: &[(&str, Option<&str>)]) {
    let rows = rows.iter().map(|(key, value)| row(index, key, *value)).collect();
    kit.write(Batch { rows, ..Batch::default() }).await;
}

async fn mark(kit: &Kit, markers: &[(&StreamId, Option<i64>)]) {
    let markers = markers.iter().map(|&(stream, due)| (stream.clone(), due.map(Timestamp))).collect();
    kit.write(Batch { markers, ..Batch::default() }).await;
}

pub async fn rows_page_in_byte_order_both_ways(kit: Kit) {
    let (index, keys) = (kit.name("index"), ["a", "é", "9", "B", "ab", "10", "a/b", "z"]);
    put(&kit, &index, &keys.map(|key| (key, Some(key)))).await;
    let mut expected = ["10", "9", "B", "a", "a/b", "ab", "z", "é"].map(|key| (key, key));
    for descending in [false, true] {
        for limit in [1, 3, 8, 9] {
            kit.expect_range(&index, Range { after: None, descending, limit }, &expected).await;
        }
        expected.reverse();
    }
}

pub async fn a_cursor_need_not_be_a_key(kit: Kit) {
    let index = kit.name("index");
    put(&kit, &index, &[("b", Some("")), ("d", Some(""))]).await;
    for (descending, expected) in [(false, "d"), (true, "b")] {
        kit.expect_range(&index, Range { after: Some("c"), descending, limit: 10 }, &[(expected, "")]).await;
    }
}

pub async fn rows_are_replaced_and_removed(kit: Kit) {
    let index = kit.name("index");
    put(&kit, &index, &[("changed", Some("old")), ("kept", Some("")), ("removed", Some("old"))]).await;
    put(&kit, &index, &[("changed", Some("new")), ("removed", None), ("never there", None)]).await;
    kit.expect_rows(&index, &[("changed", "new"), ("kept", "")]).await;
}

pub async fn names_that_begin_alike_are_separate_indexes(kit: Kit) {
    let rows = [("runs", "a/b"), ("runs/a", "b"), ("runs/ab", "b")];
    for (index, key) in rows {
        put(&kit, &kit.name(index), &[(key, Some(index))]).await;
    }
    for (index, key) in rows {
        kit.expect_rows(&kit.name(index), &[(key, index)]).await;
    }
    kit.expect_rows(&kit.name("run"), &[]).await;
}

pub async fn markers_page_by_time_then_stream(kit: Kit) {
    let [a, b, c, d, e, f] = ["a", "b", "c", "d", "e", "f"].map(|id| kit.stream(id));
    // Times of different widths, and a tie that spans pages.
    let expected = [(9, &f), (10, &b), (10, &c), (10, &d), (1_800_000_000_000, &e), (Timestamp::NEVER.0, &a)];
    mark(&kit, &expected.iter().rev().map(|&(due, stream)| (stream, Some(due))).collect::<Vec<_>>()).await;
    for limit in [2, 100] {
        kit.expect_markers(limit, &expected).await;
    }
}

pub async fn a_stream_has_one_marker_until_it_is_removed(kit: Kit) {
    let [moved, still, unmarked] = ["moved", "still", "unmarked"].map(|id| kit.stream(id));
    mark(&kit, &[(&moved, Some(20)), (&still, Some(50))]).await;
    mark(&kit, &[(&moved, Some(90))]).await;
    kit.expect_markers(100, &[(50, &still), (90, &moved)]).await;
    mark(&kit, &[(&moved, Some(10))]).await;
    kit.expect_markers(100, &[(10, &moved), (50, &still)]).await;
    mark(&kit, &[(&moved, None), (&unmarked, None)]).await;
    kit.expect_markers(100, &[(50, &still)]).await;
}
