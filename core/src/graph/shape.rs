//! The shape of a graph: unique refs, known dependencies, bounded fans, no cycles, and one order.

use super::{Step, read::Outline};
use crate::limits;
use crate::source::{Problem, closest};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

type Edges<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Goes by ref, so that the step blamed first does not depend on how the file is ordered.
pub(super) fn check(outlines: &[Outline]) {
    let mut steps: BTreeMap<&str, &Outline> = BTreeMap::new();
    for outline in outlines {
        if steps.contains_key(outline.name) {
            let message = format!("duplicate ref: two steps are named `{}`", outline.name);
            outline.name_node.report::<()>(Problem::DuplicateRef, message, "rename one of them");
        } else {
            steps.insert(outline.name, outline);
        }
    }
    let edges: Edges = steps.values().map(|step| (step.name, dependencies(step, &steps))).collect();
    for (name, step) in &steps {
        let fan_out = edges.values().filter(|needs| needs.contains(name)).count();
        for (what, count, limit) in
            [("fan-in", edges[name].len(), limits::FAN_IN), ("fan-out", fan_out, limits::FAN_OUT)]
        {
            if count > limit {
                let message = format!("its {what} is {count}; the limit is {limit}");
                step.name_node.report::<()>(
                    Problem::OverLimit,
                    message,
                    "group some of the steps behind one more",
                );
            }
        }
    }
    let mut reported = BTreeSet::new();
    for (name, step) in &steps {
        if let Some(cycle) = cycle_through(name, &edges).filter(|_| !reported.contains(name)) {
            let message = format!("its dependencies form a cycle: {} -> {name}", cycle.join(" -> "));
            step.name_node.report::<()>(Problem::Cycle, message, "remove one of these dependencies");
            reported.extend(cycle);
        }
    }
}

fn dependencies<'a>(step: &Outline<'a>, steps: &BTreeMap<&str, &Outline>) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    for (name, node) in &step.depends_on {
        if !steps.contains_key(name) {
            let meant = closest(name, steps.keys().copied());
            let hint = meant
                .map_or("name the `ref` of another step".into(), |meant| format!("did you mean `{meant}`?"));
            node.report::<()>(
                Problem::UnknownStep,
                format!("it depends on `{name}`, but no step has that ref"),
                hint,
            );
        } else if !found.insert(*name) {
            node.report::<()>(Problem::DuplicateRef, format!("it depends on `{name}` twice"), "list it once");
        }
    }
    found
}

/// The shortest way from a step back to itself.
fn cycle_through<'a>(start: &'a str, edges: &Edges<'a>) -> Option<Vec<&'a str>> {
    let mut paths = VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(path) = paths.pop_front() {
        for next in &edges[path[path.len() - 1]] {
            if *next == start {
                return Some(path);
            }
            if seen.insert(next) {
                paths.push_back([&path[..], &[next]].concat());
            }
        }
    }
    None
}

/// The canonical form of a valid graph: dependencies first, ties broken by ref, `depends_on` sorted.
pub fn order(steps: &[Step]) -> Vec<Step> {
    let mut waiting: Vec<&Step> = steps.iter().collect();
    waiting.sort_by_key(|step| &step.r#ref);
    let (mut ordered, mut placed) = (Vec::new(), BTreeSet::new());
    while let Some(ready) =
        waiting.iter().position(|step| step.depends_on.iter().all(|name| placed.contains(name)))
    {
        let step = waiting.remove(ready);
        placed.insert(&step.r#ref);
        let mut step = step.clone();
        step.depends_on.sort();
        ordered.push(step);
    }
    assert!(waiting.is_empty(), "graphs are validated before they are ordered");
    ordered
}
