//! Which graphs are valid, whom a refusal blames, and the one order of steps.

use super::*;
use crate::catalog::{Catalog, schedule::DesiredStatus};
use crate::estate::Estate;
use crate::source::{Diagnostic, Document, Problem};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::sync::Arc;

fn gate(name: &str, depends_on: &[impl AsRef<str>]) -> Value {
    let depends_on: Vec<&str> = depends_on.iter().map(AsRef::as_ref).collect();
    json!({"ref": name, "kind": "approval-gate", "depends_on": depends_on})
}

fn root(name: &str) -> Value {
    gate(name, &[""; 0])
}

fn configured(kind: &str, config: Value) -> Value {
    json!({"ref": "a", "kind": kind, "config": config})
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n}")).collect()
}

fn read(steps: &[Value], catalog: Option<&Catalog>) -> crate::Result<Draft> {
    Draft::read(&Document::json(&json!({"name": "graph", "steps": steps}).to_string())?, catalog)
}

fn problems(steps: &[Value]) -> Vec<Diagnostic> {
    read(steps, None).err().map(|error| error.problems).unwrap_or_default()
}

#[track_caller]
fn assert_blames(steps: &[Value], expected: &[(Problem, &str)]) {
    let found = problems(steps);
    let blamed: Vec<_> = found.iter().map(|it| (it.code, it.step_ref.as_deref().unwrap_or(""))).collect();
    assert_eq!(blamed, expected, "{steps:?}");
}

#[test]
fn each_kind_is_read_with_its_config() {
    for (kind, config) in [
        ("schedule-fire", json!({"schedule_id": "deploy"})),
        ("eventing-emit", json!({"label": "é".repeat(200)})),
        ("notify-test", json!({"route_id": "oncall"})),
        ("wait", json!({"seconds": 1})),
        ("wait", json!({"seconds": 86_400})),
        ("approval-gate", json!({"reason": "release window"})),
    ] {
        let draft = read(&[configured(kind, config.clone())], None).unwrap();
        assert_eq!(
            json!(draft.steps),
            json!([{"ref": "a", "kind": kind, "config": config, "depends_on": []}])
        );
        assert!(draft.enabled);
    }
}

#[test]
fn kinds_and_configs_are_typed() {
    for (kind, config, problem) in [
        ("shell", json!({}), Problem::BadValue),
        // The engine's own kind would let an author pick a receiver.
        ("deliver", json!({"to": "action deploy"}), Problem::BadValue),
        ("schedule-fire", json!({}), Problem::MissingKey),
        ("schedule-fire", json!({"schedule_id": "a", "url": "https://example.com"}), Problem::UnknownKey),
        ("eventing-emit", json!({"label": " "}), Problem::BadValue),
        ("eventing-emit", json!({"label": "x".repeat(201)}), Problem::OverLimit),
        ("wait", json!({"seconds": 0}), Problem::OverLimit),
        ("wait", json!({"seconds": 86_401}), Problem::OverLimit),
        ("wait", json!({"seconds": 1.5}), Problem::OverLimit),
        ("wait", json!({"seconds": "5"}), Problem::WrongType),
        ("approval-gate", json!({"reason": 5}), Problem::WrongType),
        ("approval-gate", json!([]), Problem::WrongType),
    ] {
        assert_blames(&[configured(kind, config)], &[(problem, "a")]);
    }
}

#[test]
fn refs_follow_the_documented_pattern() {
    for name in ["a", "0", "a_b-c", &"a".repeat(64)] {
        assert_blames(&[root(name)], &[]);
    }
    for name in ["", "A", "_a", "-a", "a b", "a/b", "a\n", "é", &"a".repeat(65)] {
        assert_blames(&[root(name)], &[(Problem::BadValue, name)]);
    }
}

#[test]
fn refs_are_unique_and_dependencies_exist_once() {
    assert_blames(&[root("a"), root("a")], &[(Problem::DuplicateRef, "a")]);
    assert_blames(&[root("a"), gate("b", &["a", "a"])], &[(Problem::DuplicateRef, "b")]);
    let misspelt = [root("build"), gate("ship", &["biuld"])];
    assert_blames(&misspelt, &[(Problem::UnknownStep, "ship")]);
    assert!(problems(&misspelt)[0].hint.contains("`build`"));
}

#[test]
fn each_cycle_is_named_once_and_its_bystanders_are_not_blamed() {
    let steps =
        [gate("d", &["b"]), gate("c", &["d"]), gate("b", &["c"]), gate("a", &["b"]), gate("e", &["e"])];
    assert_blames(&steps, &[(Problem::Cycle, "b"), (Problem::Cycle, "e")]);
    assert!(problems(&steps)[0].message.contains("b -> c -> d -> b"));
}

#[test]
fn a_graph_has_at_most_fifty_steps_and_a_fan_in_of_eight() {
    let roots = |count| names("s", count).iter().map(|name| root(name)).collect::<Vec<_>>();
    assert_blames(&roots(50), &[]);
    assert_blames(&roots(51), &[(Problem::OverLimit, "")]);
    let joined = |count| [roots(count), vec![gate("join", &names("s", count))]].concat();
    assert_blames(&joined(8), &[]);
    assert_blames(&joined(9), &[(Problem::OverLimit, "join")]);
}

#[test]
fn trap_excess_fan_out_blames_the_smallest_ref_first() {
    let fanned = |count| {
        let leaves = names("s", count).into_iter().map(|name| gate(&name, &["z", "b"]));
        [root("z"), root("b")].into_iter().chain(leaves).collect::<Vec<_>>()
    };
    assert_blames(&fanned(8), &[]);
    assert_blames(&fanned(9), &[(Problem::OverLimit, "b"), (Problem::OverLimit, "z")]);
}

#[test]
fn a_bad_config_does_not_hide_a_bad_shape() {
    let steps = [configured("wait", json!({})), gate("b", &["a", "nowhere"]), gate("c", &["c"])];
    assert_blames(&steps, &[(Problem::MissingKey, "a"), (Problem::UnknownStep, "b"), (Problem::Cycle, "c")]);
}

#[test]
fn targets_must_exist_and_not_be_retired() {
    let estate = Estate { schedules: [("deploy".into(), "ci".into())].into(), ..Estate::default() };
    let mut catalog = estate.laid_over(&Catalog::default()).unwrap();
    let fire = |id| [configured("schedule-fire", json!({"schedule_id": id}))];
    assert!(read(&fire("deploy"), Some(&catalog)).is_ok());
    assert!(read(&fire("deplyo"), Some(&catalog)).unwrap_err().problems[0].hint.contains("`deploy`"));
    let notify = [configured("notify-test", json!({"route_id": "deploy"}))];
    assert_eq!(read(&notify, Some(&catalog)).unwrap_err().problems[0].code, Problem::UnknownTarget);

    Arc::make_mut(catalog.schedules.get_mut("deploy").unwrap()).desired_status = DesiredStatus::Retired;
    let error = read(&fire("deploy"), Some(&catalog)).unwrap_err();
    assert_eq!(
        (&*error.message, error.step_ref.as_deref()),
        ("step a: schedule deploy is retired", Some("a"))
    );
}

#[test]
fn ties_in_the_order_break_by_ref() {
    let draft = read(&[gate("a", &["z", "m"]), root("z"), root("m"), root("b")], None).unwrap();
    let ordered = order(&draft.steps);
    assert_eq!(ordered.iter().map(|step| &step.r#ref).collect::<Vec<_>>(), ["b", "m", "z", "a"]);
    assert_eq!(ordered[3].depends_on, ["m", "z"]);
}

/// Nine steps keep every fan within its limit. Names are shuffled, so that they say nothing of the order.
fn acyclic_graph() -> impl Strategy<Value = Vec<Value>> {
    (Just(names("s", 9)).prop_shuffle(), any::<[[bool; 9]; 9]>()).prop_map(|(names, edges)| {
        let needs = |at: usize| (0..at).filter(|n| edges[at][*n]).map(|n| &names[n]).collect::<Vec<_>>();
        (0..names.len()).map(|at| gate(&names[at], &needs(at))).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_order_puts_dependencies_first_however_the_steps_are_listed(steps in acyclic_graph().prop_shuffle()) {
        let mut listed = read(&steps, None).unwrap().steps;
        let ordered = order(&listed);
        prop_assert_eq!(ordered.len(), listed.len());
        for (at, step) in ordered.iter().enumerate() {
            prop_assert!(step.depends_on.iter().all(|name| ordered[..at].iter().any(|it| it.r#ref == *name)));
        }
        listed.reverse();
        listed.iter_mut().for_each(|step| step.depends_on.reverse());
        prop_assert_eq!(order(&listed), ordered);
    }

    #[test]
    fn an_edge_back_always_makes_a_cycle(mut steps in acyclic_graph(), from in 1..9usize) {
        prop_assume!(steps[from]["depends_on"][0].is_string());
        let (name, needed) = (steps[from]["ref"].clone(), steps[from]["depends_on"][0].clone());
        let needed = steps.iter_mut().find(|step| step["ref"] == needed).unwrap();
        needed["depends_on"].as_array_mut().unwrap().push(name);
        prop_assert!(problems(&steps).iter().any(|problem| problem.code == Problem::Cycle));
    }
}
