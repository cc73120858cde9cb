//! Measures the release binary with default settings, through its public API. `docs/performance.md` gives
//! the method. `cargo bench -- WORD` runs only the parts whose name contains the word.

mod commands;
mod expressions;
mod latency;
mod proof;
mod reading;
mod sink;
mod sizes;
#[expect(unused, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod throughput;

use serde_json::{Value, json};
use sink::Sink;
use support::{Client, Server};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A server whose actions call the sink, an admin who asks, and another person who approves.
struct Bench {
    server: Server,
    sink: Sink,
    admin: Client,
    approver: Client,
}

impl Bench {
    async fn start() -> Self {
        let (server, sink) = (Server::start(), Sink::start().await);
        let admin = server.owner("default");
        let at = |path: &str| json!({"http": {"url": format!("{}{path}", sink.url)}});
        let estate = json!({
            "actions": {"sink": at(""), "sized": at("sized"), "slow": at("slow")},
            "models": {"gpt-4o": {"base_url": format!("{}v1", sink.url), "price": {"input": 1, "output": 1}}},
            "schedules": {"sink": {"action": "sink"}},
        });
        admin.put("/v1/m/estate", estate).await.expect(200);
        Self { approver: admin.enrol("approver", "read", &["approver"]).await, server, sink, admin }
    }

    async fn approve(&self, approval: &Value) -> Value {
        let path = format!("/v1/m/governance/approvals/{}/decisions", text(approval));
        self.approver.post(&path, json!({"decision": "approve"})).await.expect(200)
    }

    async fn stand(&self, subject: Value) {
        self.approve(
            &self.admin.post("/v1/m/governance/standing-approvals", subject).await.expect(201)["id"],
        )
        .await;
    }

    /// Stores a task under a standing approval, and gives the path that executes it.
    async fn task(&self, main: Value) -> String {
        let task = self.admin.post("/tasks", json!({"name": "task", "main": main})).await.expect(201);
        self.stand(json!({"task_id": task["id"]})).await;
        format!("/tasks/{}/executions", text(&task["id"]))
    }

    /// Gives the execution once it has succeeded.
    async fn execute(&self, path: &str, input: Value) -> Value {
        let mut execution =
            self.admin.post(&format!("{path}?wait=20"), json!({"input": input})).await.expect(201);
        while ["queued", "starting", "running"].contains(&text(&execution["status"])) {
            execution =
                self.admin.get(&format!("/executions/{}?wait=20", text(&execution["id"]))).await.expect(200);
        }
        assert_eq!(execution["status"], "succeeded", "{}", execution["error"]);
        execution
    }

    fn stored_bytes(&self) -> f64 {
        let store = rusqlite::Connection::open(self.server.data().join("countersign.db")).unwrap();
        store
            .query_one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| {
                row.get(0)
            })
            .unwrap()
    }

    /// Milliseconds of processor time, over all its threads.
    fn cpu_ms(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.server.pid())).unwrap();
        let stats =
            threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
    }

    fn peak_memory_mib(&self) -> f64 {
        peak_memory_mib(self.server.pid()).unwrap()
    }
}

fn peak_memory_mib(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

/// A graph's steps, each after the one before, that fire these schedules.
fn chain_of(schedules: impl Iterator<Item = String>) -> Value {
    let step = |(n, schedule): (usize, String)| {
        let before: Vec<String> = n.checked_sub(1).iter().map(|before| format!("s{before}")).collect();
        json!({"ref": format!("s{n}"), "kind": "schedule-fire", "config": {"schedule_id": schedule}, "depends_on": before})
    };
    schedules.enumerate().map(step).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn report(what: &str, figure: impl std::fmt::Display) {
    println!("| {what} | {figure} |");
}

fn report_times(what: &str, mut millis: Vec<f64>) {
    millis.sort_by(f64::total_cmp);
    let (count, median, worst) = (millis.len(), millis[millis.len() / 2], millis[millis.len() - 1]);
    report(what, format!("median {median:.1} ms, worst {worst:.1} ms, of {count}"));
}

fn millis_since(start: std::time::Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    // A thousand clients each hold a socket, and so does each call.
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: most, maximum: most },
    )
    .unwrap();
    println!("| Measure | Result |\n| --- | --- |");
    macro_rules! parts {
        ($($module:ident::$part:ident),*) => {
            $(if stringify!($part).contains(&word) { $module::$part().await })*
        };
    }
    parts!(
        throughput::in_flight,
        throughput::graphs,
        throughput::alone,
        throughput::slow_target,
        reading::under_writes
    );
    parts!(
        sizes::results,
        sizes::long_loops,
        sizes::pure_loops,
        sizes::tool_loop,
        expressions::beside_cpython
    );
    parts!(latency::start_up, latency::wake_ups, latency::idle, commands::command_line);
    parts!(proof::proofs, throughput::full_store);
}
