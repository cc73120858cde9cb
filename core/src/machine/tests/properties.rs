//! What holds of every history: random graphs and tasks, under random events.

use super::sim::{COST, Event, Sim, success};
use crate::approval::Choice;
use crate::graph::{Step, StepKind};
use crate::ledger::{Chain, Entry, Fold, Key, Stored, StreamId};
use crate::machine::*;
use crate::{Millis, Timestamp, plan::Body};
use proptest::test_runner::{Config, TestRng, TestRunner};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

fn bodies() -> impl Strategy<Value = Body> {
    let action = || select(vec!["once", "again"]);
    let kind = prop_oneof![
        4 => action().prop_map(|name| StepKind::ScheduleFire { schedule_id: name.into() }),
        1 => Just(StepKind::Wait { seconds: 60 }),
        1 => Just(StepKind::ApprovalGate { reason: None }),
        1 => Just(StepKind::EventingEmit { label: "news".into() }),
    ];
    let step = |(at, (kind, edges)): (usize, (StepKind, u8))| {
        let depends_on = (0..at).filter(|earlier| edges >> earlier & 1 == 1).map(|it| it.to_string());
        Step { r#ref: at.to_string(), kind, depends_on: depends_on.collect() }
    };
    let graph = vec((kind, any::<u8>()), 1..7)
        .prop_map(move |steps| Body::graph(&steps.into_iter().enumerate().map(step).collect::<Vec<_>>()));
    let tool = || action().prop_map(|name| json!({"tool": name, "arguments": "$ _"}));
    let foreach =
        (tool(), 0..3).prop_map(|(tool, n)| json!({"foreach": {"in": Vec::from_iter(0..n), "do": tool}}));
    let map = (tool(), 0..4, 1..4).prop_map(
        |(tool, n, width)| json!({"over": Vec::from_iter(0..n), "map": tool, "parallelism": width, "on_error": if width == 2 { "continue" } else { "fail" }}),
    );
    let parallel = (tool(), tool()).prop_map(
        |(tool, other)| json!({"parallel": [tool, {"if": "$ 1", "then": other}, {"sleep": {"seconds": 2}}]}),
    );
    let task =
        (tool(), vec(prop_oneof![tool(), foreach, map, parallel, Just(json!({"workflow": "inner"}))], 1..4))
            .prop_map(|(tool, main)| {
                Body::Task(
                    crate::Json::of(&json!({"workflows": {"main": main, "inner": [tool]}})).parse().unwrap(),
                )
            });
    prop_oneof![2 => graph, 1 => task]
}

fn events() -> impl Strategy<Value = Event> {
    let refused =
        |transient| Outcome::Refused { why: "no".into(), reply: None, transient, retry_after: None };
    let outcome = prop_oneof![
        5 => Just(success()),
        3 => Just(Outcome::in_doubt("silence")),
        2 => select(vec![refused(true), refused(false), Outcome::NotSent { why: "no route".into() }]),
        1 => Just(Outcome::Oversized { why: "too much".into() }),
    ];
    prop_oneof![
        16 => (0..8usize, outcome).prop_map(|(position, outcome)| Event::Hear(position, outcome)),
        8 => select(vec![1, 2, 3, 120, 90_000]).prop_map(|seconds| Event::Pass(Millis::seconds(seconds))),
        10 => Just(Event::Vote(Choice::Approve)),
        3 => select(vec![None, Some("once"), Some("again")]).prop_map(Event::Stop),
        4 => Just(Event::Lift),
        4 => any::<bool>().prop_map(Event::Resolve),
        1 => select(vec![Event::Cancel, Event::Vote(Choice::Reject)]),
    ]
}

fn for_all_histories(check: impl Fn(Sim)) {
    let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
    let random = TestRng::deterministic_rng(config.rng_algorithm);
    let outcome =
        TestRunner::new_with_rng(config, random).run(&(bodies(), vec(events(), 0..40)), |(body, events)| {
            let mut sim = Sim::new(body);
            events.into_iter().for_each(|event| sim.happen(event));
            check(sim);
            Ok(())
        });
    outcome.unwrap();
}

fn facts(sim: &Sim) -> impl Iterator<Item = &Fact> {
    sim.records.iter().flat_map(|record| &record.decision.entries).map(|entry| &entry.fact)
}

#[test]
fn the_stored_entries_fold_to_the_decided_state() {
    for_all_histories(|sim| {
        let mut folded = None;
        for record in &sim.records {
            for Entry { fact, payload } in record.decision.entries.clone() {
                let fact = serde_json::from_str(&serde_json::to_string(&fact).unwrap()).unwrap();
                Run::apply(&mut folded, record.stamp, &Entry { fact, payload }).unwrap();
            }
            let view = |run: &Run| json!(run.view(&record.catalog));
            assert_eq!(view(folded.as_ref().unwrap()), view(&record.decision.run));
        }
    });
}

#[test]
fn a_snapshot_and_the_commits_after_it_fold_to_the_same_state() {
    for_all_histories(|sim| {
        let mut chain = Chain::new(StreamId::from_stored("run"), Key::new([0; 32]));
        chain.len = 1;
        for pair in sim.records.windows(2) {
            let (snapshot, mut run) =
                (pair[0].decision.run.packed(&chain), sim.records[0].decision.run.clone());
            let value = |stored: &Stored| {
                if let Stored::Here(value) = stored { value.clone() } else { panic!("none is large") }
            };
            run.restore(&snapshot, &snapshot.values.iter().map(value).collect::<Vec<_>>()).unwrap();
            pair[1].decision.entries.iter().for_each(|entry| run.fold(pair[1].stamp, entry).unwrap());
            assert_eq!(json!(run.view(&pair[1].catalog)), json!(pair[1].decision.run.view(&pair[1].catalog)));
        }
    });
}

#[test]
fn steps_keep_their_order_and_an_unfinished_run_is_always_due() {
    for_all_histories(|sim| {
        for record in &sim.records {
            let view = record.decision.run.view(&record.catalog);
            let succeeded =
                |name: &String| view.steps.iter().any(|it| it.r#ref == *name && it.status.has_succeeded());
            for step in &view.steps {
                let has_begun = !matches!(step.status, StepStatus::Pending | StepStatus::Skipped);
                assert!(!has_begun || step.depends_on.iter().all(succeeded), "{view:?}");
                assert!(view.status != RunStatus::Completed || step.status.has_succeeded(), "{view:?}");
            }
            assert!(view.status.has_ended() || record.decision.due.is_some());
        }
    });
}

#[test]
fn nothing_is_sent_under_a_stop_or_after_the_end_or_twice_in_doubt() {
    for_all_histories(|sim| {
        let (mut is_running, mut may_have_left) = (false, BTreeSet::new());
        for record in &sim.records {
            for entry in &record.decision.entries {
                match &entry.fact {
                    Fact::Started { .. } => is_running = true,
                    Fact::Ended { .. } => is_running = false,
                    Fact::Outcome { call, result: CallResult::NotSent, .. } => {
                        assert!(may_have_left.remove(call))
                    }
                    Fact::Intent { call, target, .. } => {
                        let action = &record.decision.run.plan.target(target).unwrap().action_name;
                        assert!(is_running && record.catalog.stop_covering(action).is_none());
                        assert!(may_have_left.insert(call.clone()) || action == "again");
                    }
                    _ => {}
                }
            }
        }
    });
}

#[test]
fn what_stays_charged_is_the_cost_of_calls_not_known_to_have_failed() {
    for_all_histories(|sim| {
        // `doubted` holds the calls with an earlier attempt that may have acted.
        let (mut owed, mut doubted) = (BTreeMap::new(), BTreeSet::new());
        for fact in facts(&sim) {
            match fact {
                Fact::Intent { call, .. } => drop(owed.insert(call, true)),
                Fact::Outcome { call, result: CallResult::Unknown, retry_at: Some(_), .. } => {
                    doubted.insert(call);
                }
                Fact::Outcome {
                    call,
                    result: CallResult::Failed | CallResult::NotSent,
                    retry_at: None,
                    ..
                }
                | Fact::Step { step_ref: call, .. } => drop(owed.insert(call, doubted.contains(call))),
                Fact::Reconciled { call, happened, by: Some(_), .. } => drop(owed.insert(call, *happened)),
                Fact::Reconciled { call, happened, .. } => {
                    owed.insert(call, *happened || owed[call] && doubted.contains(call));
                }
                _ => {}
            }
        }
        assert_eq!(sim.charged(), owed.values().map(|is_owed| i64::from(*is_owed) * COST).sum::<i64>());
    });
}

#[test]
fn every_run_ends_once_the_faults_do() {
    for_all_histories(|mut sim| {
        for _ in 0..50 {
            for event in
                [Event::Lift, Event::Vote(Choice::Approve), Event::Resolve(true), Event::Hear(0, success())]
            {
                sim.happen(event);
            }
            let Some(due) = sim.last().due else { break };
            if due < Timestamp::NEVER {
                sim.happen(Event::Pass(sim.now.until(due)));
            }
        }
        assert!(sim.last().run.status.has_ended());
    });
}
