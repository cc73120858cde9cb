//! Appending to streams, and reading them back.

use super::kit::{Kit, SEED, appending, commit};
use countersign_core::ledger::{Commit, KeySeed};
use countersign_engine::ports::{Slice, Span};
use futures_util::future::join_all;

pub async fn a_taken_position_is_contended(kit: Kit) {
    let (stream, commits) = kit.filled("taken", 3).await;
    for seq in 0..3 {
        assert!(!kit.offer(appending(&stream, commit(seq, "rival"))).await, "position {seq}");
    }
    assert_eq!(kit.read_all(&stream).await, commits);
}

pub async fn one_of_many_racers_wins(kit: Kit) {
    let (stream, mut winners) = (kit.stream("raced"), Vec::new());
    for seq in 0..3 {
        let entrants: Vec<Commit> = (0..16).map(|racer| commit(seq, &format!("racer {racer}"))).collect();
        let won =
            join_all(entrants.iter().map(|entrant| kit.offer(appending(&stream, entrant.clone())))).await;
        winners.extend(entrants.into_iter().zip(won).filter_map(|(entrant, won)| won.then_some(entrant)));
        assert_eq!(winners.len() as u64, seq + 1);
    }
    assert_eq!(kit.read_all(&stream).await, winners);
}

pub async fn a_missing_stream_is_empty(kit: Kit) {
    let stream = kit.stream("missing");
    for span in [Span::From { seq: 0, limit: 10 }, Span::From { seq: 5, limit: 10 }, Span::Last] {
        assert_eq!(kit.store.read(&stream, span).await.unwrap(), Slice::default(), "{span:?}");
    }
    assert_eq!(kit.store.seed(&stream).await.unwrap(), None);
}

pub async fn a_seed_outlasts_later_commits(kit: Kit) {
    let (stream, _) = kit.filled("seeded", 3).await;
    let mut rival = appending(&stream, commit(0, "rival"));
    rival.appends[0].seed = Some(KeySeed([9; 32]));
    assert!(!kit.offer(rival).await);
    assert_eq!(kit.store.seed(&stream).await.unwrap(), Some(SEED));
}

pub async fn a_later_commit_can_replace_the_seed(kit: Kit) {
    let (stream, _) = kit.filled("erased", 2).await;
    let mut erasure = appending(&stream, commit(2, "erasure"));
    erasure.appends[0].seed = Some(KeySeed::DESTROYED);
    assert!(kit.offer(erasure).await);
    assert_eq!(kit.store.seed(&stream).await.unwrap(), Some(KeySeed::DESTROYED));
}

pub async fn pages_cover_a_stream_once(kit: Kit) {
    // More than ten, so that positions which are sorted as text come out wrong.
    let (stream, commits) = kit.filled("paged", 12).await;
    for limit in [1, 4, 5, 12, 13] {
        for from in [0, 7, 11, 12] {
            let read = kit.read_from(&stream, from as u64, limit).await;
            assert_eq!(read, commits[from..], "from {from} by {limit}");
        }
    }
}

pub async fn the_last_commit_is_read_alone(kit: Kit) {
    let stream = kit.stream("growing");
    for seq in 0..12 {
        kit.write(appending(&stream, commit(seq, "latest"))).await;
        let expected = Slice { commits: vec![commit(seq, "latest")], more: false };
        assert_eq!(kit.store.read(&stream, Span::Last).await.unwrap(), expected);
    }
}

pub async fn names_that_begin_alike_are_separate_streams(kit: Kit) {
    let mut streams = Vec::new();
    for (id, length) in [("a/0", 4), ("a#0", 3), ("a0", 2), ("a", 1), ("a/", 0)] {
        streams.push(kit.filled(id, length).await);
    }
    for (stream, commits) in streams {
        assert_eq!(kit.read_all(&stream).await, commits);
        assert_eq!(kit.store.read(&stream, Span::Last).await.unwrap().commits.last(), commits.last());
        assert_eq!(kit.store.seed(&stream).await.unwrap().is_some(), !commits.is_empty());
    }
}

pub async fn large_commits_come_back_whole(kit: Kit) {
    // The period is prime, so that pieces which are put back in the wrong order differ.
    let bytes = |count: usize| (0..251).collect::<Vec<u8>>().repeat(count / 251 + 1);
    let (stream, mut commits) = (kit.stream("large"), Vec::new());
    for (seq, (header, sealed)) in (0..).zip([(1, 1 << 20), (1, 10 << 20), (1, 1), (1 << 20, 1)]) {
        let commit = Commit { seq, header: bytes(header), sealed: bytes(sealed) };
        kit.write(appending(&stream, commit.clone())).await;
        commits.push(commit);
        // `assert_eq!` would print megabytes.
        assert!(kit.store.read(&stream, Span::Last).await.unwrap().commits.last() == commits.last(), "{seq}");
    }
    let rival = Commit { sealed: vec![1; 1 << 20], ..commit(1, "rival") };
    assert!(!kit.offer(appending(&stream, rival)).await);
    assert!(kit.read_all(&stream).await == commits, "the stream is not as it was written");
}
