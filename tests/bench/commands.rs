//! The command line, from start to exit, on a small file and on the largest that the limits allow.

use crate::support::countersign;
use crate::{millis_since, report_times};
use serde_json::json;
use std::time::Instant;

pub async fn command_line() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, value: serde_json::Value| {
        std::fs::write(dir.path().join(name), format!("{value:#}")).unwrap()
    };
    for (steps, actions) in [(3, 1), (50, 5_000)] {
        let named = |value: &dyn Fn(usize) -> serde_json::Value| {
            (0..actions).map(|n| (format!("a{n}"), value(n))).collect::<serde_json::Value>()
        };
        let (commands, schedules) =
            (named(&|_| json!({"command": ["true"]})), named(&|n| json!({"action": format!("a{n}")})));
        write("estate.yaml", json!({"actions": commands, "schedules": schedules}));
        let step = |n: usize| {
            let before: Vec<String> = n.checked_sub(1).iter().map(|before| format!("s{before}")).collect();
            json!({"ref": format!("s{n}"), "kind": "schedule-fire", "config": {"schedule_id": format!("a{}", n % actions)}, "depends_on": before})
        };
        write("graph.yaml", json!({"name": "chain", "steps": (0..steps).map(step).collect::<Vec<_>>()}));
        for command in [&["check"][..], &["plan"], &["run", "--yes"]] {
            let time = |_| {
                let start = Instant::now();
                let output = countersign()
                    .current_dir(&dir)
                    .args(command)
                    .args(["graph.yaml", "--estate", "estate.yaml"])
                    .output()
                    .unwrap();
                assert!(output.status.success(), "{output:?}");
                millis_since(start)
            };
            report_times(
                &format!("`{}`, {steps} command steps, {actions} in the estate", command[0]),
                (0..9).map(time).collect(),
            );
        }
    }
}
