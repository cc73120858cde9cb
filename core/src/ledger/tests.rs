//! The chain gives back what was written, and refuses anything else.

use super::*;
use crate::Code;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use uuid::Uuid;

const STREAM: &str = "default/run/1";
const KEY: [u8; 32] = [7; 32];

fn chain_of(stream: &str, key: [u8; 32]) -> Chain {
    Chain::new(StreamId::from_stored(stream), Key::new(key))
}

fn chain() -> Chain {
    chain_of(STREAM, KEY)
}

fn stamp(n: u64) -> Stamp {
    Stamp { id: CommitId(Uuid::from_u128(n.into())), at: Timestamp(n as i64) }
}

fn entry(payload: &str) -> Entry<Value> {
    Entry::with(json!({"kind": "noted"}), Json::of(payload))
}

/// One commit for each payload.
fn write(mut chain: Chain, payloads: &[&str]) -> Vec<Commit> {
    payloads.iter().map(|payload| chain.append(stamp(chain.len), None, &[entry(payload)])).collect()
}

fn read(mut chain: Chain, commits: &[Commit]) -> Result<Vec<Opened<Value>>> {
    commits.iter().map(|commit| chain.open(commit.clone())).collect()
}

#[track_caller]
fn refusal(chain: Chain, commits: &[Commit]) -> String {
    let error = read(chain, commits).err().expect("it should be refused");
    assert_eq!(error.code, Code::Corrupt);
    error.message
}

fn header(commit: &Commit) -> Value {
    serde_json::from_slice(&commit.header).unwrap()
}

/// Commits are the stored format: every later release must read these bytes.
#[test]
fn the_stored_form_is_pinned() {
    let pinned_header = concat!(
        r#"{"v":1,"id":"00000000-0000-0000-0000-000000000000","at":"1970-01-01T00:00:00.000Z","#,
        r#""prev":"0000000000000000000000000000000000000000000000000000000000000000","#,
        r#""entries":[[{"kind":"noted"},0]],"#,
        r#""digests":["43ea485ed229339566ad35c81bf039fe40ec47caa0ea7391ee4ca0b27dd2eb08"]}"#,
    );
    let sealed = hex::decode("2c13acb660beced9346b3e7d4dad086eb22b3a9a5dbbaf6ba9").unwrap();
    let pinned = [Commit { seq: 0, header: pinned_header.into(), sealed }];
    assert_eq!(write(chain(), &["hello"]), pinned);
    let opened = read(chain(), &pinned).unwrap().remove(0);
    assert_eq!(opened.entries, [entry("hello")]);
    assert_eq!(opened.hash.to_string(), "d73a770a8051ee410498030d296dc52e217058fca0ad74646f046be1513463cc");
}

#[test]
fn any_flipped_bit_is_refused() {
    let commits = write(chain(), &["first", "second"]);
    let header_bytes = commits[1].header.len();
    for bit in 0..8 * (header_bytes + commits[1].sealed.len()) {
        let mut altered = commits.clone();
        let Commit { header, sealed, .. } = &mut altered[1];
        *header.iter_mut().chain(sealed).nth(bit / 8).unwrap() ^= 1 << (bit % 8);
        refusal(chain(), &altered);
    }
}

#[test]
fn a_commit_cannot_be_moved_to_another_position() {
    let commits = write(chain(), &["a", "b", "c"]);
    for order in [&[0, 2, 1][..], &[0, 2], &[1, 2], &[0, 0]] {
        let moved = order.iter().zip(0..).map(|(from, seq)| Commit { seq, ..commits[*from].clone() });
        refusal(chain(), &moved.collect::<Vec<_>>());
    }
}

#[test]
fn a_commit_from_behind_the_head_is_refused() {
    let commits = write(chain(), &["a", "b", "c"]);
    for order in [[0, 2, 1], [0, 1, 1]] {
        refusal(chain(), &order.map(|at| commits[at].clone()));
    }
}

#[test]
fn a_commit_from_another_history_does_not_follow() {
    let (ours, theirs) = (write(chain(), &["a", "b"]), write(chain(), &["other", "b"]));
    let why = refusal(chain(), &[ours[0].clone(), theirs[1].clone()]);
    assert!(why.contains("commit 1") && why.contains(STREAM), "{why}");
}

#[test]
fn another_stream_tenant_or_key_opens_nothing() {
    let commits = write(chain(), &["a"]);
    for reader in [chain_of("default/run/2", KEY), chain_of("acme/run/1", KEY), chain_of(STREAM, [8; 32])] {
        refusal(reader, &commits);
    }
}

#[test]
fn payloads_cannot_be_swapped_or_cut_off() {
    let commits = write(chain(), &["a", "b"]);
    for sealed in [commits[1].sealed.clone(), Vec::new()] {
        refusal(chain(), &[Commit { sealed, ..commits[0].clone() }]);
    }
}

#[test]
fn a_reader_may_start_at_the_last_commit_and_append_after_it() {
    let commits = write(chain(), &["a", "b", "c"]);
    let mut reader = chain();
    assert_eq!(reader.open::<Value>(commits[1].clone()).unwrap().entries, [entry("b")]);
    assert_eq!(write(reader, &["c"]), commits[2..]);
}

#[test]
fn a_refused_commit_leaves_the_reader_where_it_was() {
    let (commits, mut reader) = (write(chain(), &["a"]), chain());
    assert!(reader.open::<Value>(Commit { sealed: Vec::new(), ..commits[0].clone() }).is_err());
    assert_eq!((reader.len, reader.head), (0, chain().head));
}

#[test]
fn a_payload_can_be_neither_read_nor_recognised_without_the_key() {
    let commits =
        [write(chain(), &["confidential"; 2]), write(chain_of(STREAM, [8; 32]), &["confidential"])].concat();
    for bytes in commits.iter().flat_map(|commit| [&commit.header, &commit.sealed]) {
        assert!(!String::from_utf8_lossy(bytes).contains("confidential"));
    }
    let digests: std::collections::BTreeSet<_> =
        commits.iter().map(|it| header(it)["digests"].to_string()).collect();
    assert_eq!(digests.len(), commits.len());
}

#[test]
fn a_shared_payload_is_stored_once() {
    let shared = entry("large");
    let entries = [shared.clone(), entry("other"), shared];
    let commit = chain().append(stamp(0), None, &entries);
    assert_eq!(header(&commit)["digests"].as_array().unwrap().len(), 2);
    assert_eq!(read(chain(), &[commit]).unwrap()[0].entries, entries);
}

#[test]
fn a_newer_version_is_refused_as_such_whatever_its_shape() {
    let commit = write(chain(), &["a"]).remove(0);
    let mut same_shape = header(&commit);
    same_shape["v"] = 2.into();
    for newer in [same_shape, json!({"v": 2, "layout": "unknown"})] {
        let why = refusal(chain(), &[Commit { header: newer.to_string().into(), ..commit.clone() }]);
        assert!(why.contains("newer release"), "{why}");
    }
}

#[test]
fn a_stream_name_gives_its_parts_back_even_if_the_id_has_slashes() {
    for (kind, _) in Kind::NAMES {
        let stream = StreamId::new(&Tenant::default(), kind, "../acme/run/1");
        assert_eq!(stream.parts().unwrap(), (Tenant::default(), kind, "../acme/run/1"));
    }
}

#[test]
fn a_key_does_not_show_in_debug_output() {
    assert_eq!(format!("{:?}", chain()), format!("{:?}", chain_of(STREAM, [8; 32])));
}

fn any_entry() -> impl Strategy<Value = Entry<Value>> {
    (".{0,8}", prop::option::of(prop::option::of(".{0,40}"))).prop_map(|(kind, payload)| Entry {
        fact: json!({"kind": kind}),
        payload: payload.as_ref().map(Json::of),
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_reads_back(history in prop::collection::vec(prop::collection::vec(any_entry(), 0..4), 1..6)) {
        let (mut writer, mut reader) = (chain(), chain());
        let cause = crate::machine::Cause { read: vec![(writer.stream.clone(), 3)], ..Default::default() };
        for (entries, seq) in history.into_iter().zip(0..) {
            let opened = reader.open::<Value>(writer.append(stamp(seq), Some(&cause), &entries)).unwrap();
            prop_assert_eq!((opened.seq, opened.stamp, opened.hash), (seq, stamp(seq), writer.head));
            prop_assert_eq!(opened.entries, entries);
        }
    }
}
