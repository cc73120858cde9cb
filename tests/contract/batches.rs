//! A batch's conditions, and that it is written whole or not at all.

use super::kit::{Kit, SEED, append, appending, commit, row};
use countersign_core::Timestamp;
use countersign_core::ledger::StreamId;
use countersign_engine::ports::Batch;
use futures_util::future::join;

fn guarded(stream: &StreamId, guard: &StreamId, length: u64) -> Batch {
    Batch { checks: vec![(guard.clone(), length)], ..appending(stream, commit(0, "guarded")) }
}

/// Sets, or with `None` removes, a row, a marker and a blob that are all called `name`.
fn sundries(kit: &Kit, name: &str, value: Option<&str>) -> Batch {
    Batch {
        rows: vec![row(&kit.name("index"), name, value)],
        markers: vec![(kit.stream(name), value.map(|_| Timestamp(1)))],
        blobs: vec![(kit.name(name), value.map(Into::into))],
        ..Batch::default()
    }
}

/// Offers a batch twice: with a stale append after its own, and with a stale check.
async fn refuse(kit: &Kit, batch: Batch) {
    let (moved, _) = kit.filled("moved", 1).await;
    let appends = [&batch.appends[..], &[append(&moved, commit(0, "stale"))]].concat();
    assert!(!kit.offer(Batch { appends, ..batch.clone() }).await);
    assert!(!kit.offer(Batch { checks: vec![(moved, 0)], ..batch }).await);
}

pub async fn a_check_fails_once_its_stream_has_grown(kit: Kit) {
    let ((guard, commits), stream) = (kit.filled("guard", 2).await, kit.stream("guarded"));
    for (length, holds) in [(0, false), (1, false), (2, true)] {
        assert_eq!(kit.offer(guarded(&stream, &guard, length)).await, holds, "length {length}");
    }
    assert_eq!(kit.read_all(&guard).await, commits);
}

pub async fn a_check_of_length_zero_means_absent(kit: Kit) {
    let guard = kit.stream("guard");
    kit.write(guarded(&kit.stream("early"), &guard, 0)).await;
    kit.write(appending(&guard, commit(0, "first"))).await;
    assert!(!kit.offer(guarded(&kit.stream("late"), &guard, 0)).await);
}

pub async fn a_check_guards_a_batch_without_appends(kit: Kit) {
    let (stream, _) = kit.filled("marked", 2).await;
    let mark = |length, due| Batch {
        checks: vec![(stream.clone(), length)],
        markers: vec![(stream.clone(), Some(Timestamp(due)))],
        ..Batch::default()
    };
    kit.write(mark(2, 10)).await;
    assert!(!kit.offer(mark(1, 20)).await);
    kit.expect_markers(100, &[(10, &stream)]).await;
}

pub async fn racers_that_check_each_other_never_both_win(kit: Kit) {
    for round in 0..10 {
        let [left, right] = ["left", "right"].map(|side| kit.stream(&format!("{side}{round}")));
        let won = join(kit.offer(guarded(&left, &right, 0)), kit.offer(guarded(&right, &left, 0))).await;
        assert_ne!(won.0, won.1, "round {round}");
    }
}

pub async fn a_refused_batch_adds_nothing(kit: Kit) {
    let (fresh, (begun, commits)) = (kit.stream("fresh"), kit.filled("begun", 1).await);
    let appends = vec![append(&fresh, commit(0, "refused")), append(&begun, commit(1, "refused"))];
    refuse(&kit, Batch { appends, ..sundries(&kit, "refused", Some("value")) }).await;
    assert_eq!(kit.read_all(&fresh).await, []);
    assert_eq!(kit.store.seed(&fresh).await.unwrap(), None);
    assert_eq!(kit.read_all(&begun).await, commits);
    assert_eq!(kit.blob(&kit.name("refused")).await, None);
    // An empty list could be mere lag. One that holds a later write says more.
    kit.write(sundries(&kit, "later", Some("value"))).await;
    kit.expect_rows(&kit.name("index"), &[("later", "value")]).await;
    kit.expect_markers(100, &[(1, &kit.stream("later"))]).await;
}

pub async fn a_refused_batch_removes_nothing(kit: Kit) {
    kit.write(sundries(&kit, "kept", Some("value"))).await;
    refuse(&kit, sundries(&kit, "kept", None)).await;
    assert_eq!(kit.blob(&kit.name("kept")).await, Some("value".into()));
    kit.expect_rows(&kit.name("index"), &[("kept", "value")]).await;
    kit.expect_markers(100, &[(1, &kit.stream("kept"))]).await;
}

/// Ninety items, if each commit, seed, row and marker is one.
pub async fn a_wide_batch_is_written_whole(kit: Kit) {
    let (index, keys) = (kit.name("index"), (0..30).map(|key| format!("{key:02}")).collect::<Vec<_>>());
    let streams: Vec<StreamId> = keys[..20].iter().map(|key| kit.stream(key)).collect();
    kit.write(Batch {
        appends: streams.iter().map(|stream| append(stream, commit(0, stream.id()))).collect(),
        rows: keys.iter().map(|key| row(&index, key, Some(key))).collect(),
        markers: streams.iter().map(|stream| (stream.clone(), Some(Timestamp(5)))).collect(),
        ..Batch::default()
    })
    .await;
    for stream in &streams {
        assert_eq!(kit.read_all(stream).await, [commit(0, stream.id())]);
        assert_eq!(kit.store.seed(stream).await.unwrap(), Some(SEED));
    }
    kit.expect_rows(&index, &keys.iter().map(|key| (&**key, &**key)).collect::<Vec<_>>()).await;
    kit.expect_markers(100, &streams.iter().map(|stream| (5, stream)).collect::<Vec<_>>()).await;
}

pub async fn blobs_are_put_replaced_and_deleted(kit: Kit) {
    let put = |name: &str, bytes| Batch { blobs: vec![(name.into(), bytes)], ..Batch::default() };
    let (name, neighbour) = (kit.name("blob"), kit.name("blob/2"));
    kit.write(put(&neighbour, Some(vec![2]))).await;
    assert_eq!(kit.blob(&name).await, None);
    for bytes in [Some(vec![0, 0xff]), Some(vec![3; 1 << 20]), Some(Vec::new()), None, None] {
        kit.write(put(&name, bytes.clone())).await;
        assert!(kit.blob(&name).await == bytes, "a blob of {:?} bytes", bytes.map(|bytes| bytes.len()));
    }
    assert_eq!(kit.blob(&neighbour).await, Some(vec![2]));
}
