//! The command line, from start to exit, on small files and on large ones.

use crate::support::countersign;
use crate::{millis_since, report, text};
use serde_json::{Value, json};
use std::time::Instant;

/// Each command's name, with its milliseconds on files of one size.
fn time_all(steps: usize, actions: usize, items: usize) -> Vec<(&'static str, f64)> {
    let dir = tempfile::tempdir().unwrap();
    let write =
        |name: &str, value: Value| std::fs::write(dir.path().join(name), format!("{value:#}")).unwrap();
    let named =
        |value: &dyn Fn(usize) -> Value| (0..actions).map(|n| (format!("a{n}"), value(n))).collect::<Value>();
    let (commands, schedules) =
        (named(&|_| json!({"command": ["true"]})), named(&|n| json!({"action": format!("a{n}")})));
    write("estate.yaml", json!({"actions": commands, "schedules": schedules}));
    write(
        "graph.yaml",
        json!({"name": "chain", "steps": crate::chain_of((0..steps).map(|n| format!("a{}", n % actions)))}),
    );
    write(
        "task.yaml",
        json!({"name": "double", "main": [{"over": "$ _", "map": {"evaluate": {"twice": "$ _ * 2"}}}]}),
    );
    write("input.json", (0..items).collect());

    let give = |line: &str| {
        let output = countersign().current_dir(&dir).args(line.split(' ')).arg("--json").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    let run: Value = serde_json::from_slice(&give("run task.yaml --input @input.json")).unwrap();
    let commands = [
        ("check", "check graph.yaml --estate estate.yaml"),
        ("plan", "plan graph.yaml --estate estate.yaml"),
        ("apply", "apply estate.yaml graph.yaml"),
        ("run, of a graph", "run graph.yaml --yes"),
        ("run, of a task", "run task.yaml --input @input.json"),
        ("eval", "eval _[-1] --names @names.json"),
        ("runs", "runs"),
        ("approvals", "approvals --all"),
        ("ledger", "ledger"),
        ("show", "show RUN"),
        ("show --entries", "show RUN --entries"),
        ("watch", "watch RUN"),
        ("output", "output RUN"),
        ("approve --standing", "approve --standing graph.yaml"),
        ("token create", "token create reader --tier read"),
    ];
    write("names.json", json!({"_": (0..items).collect::<Value>()}));
    let time = |(name, line): (&'static str, &str)| {
        let once = |_| {
            let start = Instant::now();
            give(&line.replace("RUN", text(&run["run"])));
            millis_since(start)
        };
        let mut times: Vec<f64> = (0..5).map(once).collect();
        times.sort_by(f64::total_cmp);
        (name, times[2])
    };
    commands.into_iter().map(time).collect()
}

pub async fn command_line() {
    for ((name, small), (_, large)) in time_all(3, 1, 10).into_iter().zip(time_all(50, 5_000, 10_000)) {
        report(&format!("`{name}`, small and large"), format!("{small:.1} ms, {large:.0} ms"));
    }
}
