//! A scratch directory in which commands are typed, and the processes that they start.

use crate::support::{Client, Server, countersign, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, sync::Arc};
use tempfile::{NamedTempFile, TempDir};

/// The documented exit statuses.
pub mod exit {
    pub const SUCCESS: i32 = 0;
    pub const FAILED: i32 = 1;
    pub const WRONG_CALL: i32 = 2;
    pub const REFUSED: i32 = 3;
    pub const EXPIRED: i32 = 4;
    pub const UNKNOWN: i32 = 5;
    pub const CANCELLED: i32 = 6;
    pub const WAITING: i32 = 7;
    pub const UNAVAILABLE: i32 = 8;
    pub const INTERRUPTED: i32 = 130;
}

/// Where a store is when no option names one.
pub const STORE: &str = ".countersign";
pub const RUN: &str = "run workflow.yaml --estate estate.yaml";
pub const PLAN: &str = "plan workflow.yaml --estate estate.yaml";
pub const RUN_TASK: &str = "run task.yaml --estate estate.yaml --yes";
/// Stands for an approval gate among the steps of `Desk::chain`.
pub const GATE: (&str, &str) = ("hold", "");

#[derive(Clone)]
pub struct Desk {
    dir: Arc<TempDir>,
    options: Vec<String>,
    variables: Vec<(&'static str, String)>,
}

impl Desk {
    pub fn empty() -> Self {
        Self { dir: Arc::new(tempfile::tempdir().unwrap()), options: Vec::new(), variables: Vec::new() }
    }

    pub fn example(name: &str) -> Self {
        Self::copy_of(&format!("examples/{name}"))
    }

    pub fn copy_of(directory: &str) -> Self {
        let (desk, source) = (Self::empty(), format!("{}/../{directory}/.", env!("CARGO_MANIFEST_DIR")));
        assert!(Command::new("cp").arg("-R").arg(source).arg(desk.dir.path()).status().unwrap().success());
        // Someone may have tried the example in place.
        for leftover in ["out", STORE] {
            let _ = fs::remove_dir_all(desk.path(leftover));
        }
        desk
    }

    /// A graph whose steps follow one another. Each has a name and the fields of the action that it fires.
    pub fn chain(steps: &[(&str, &str)]) -> Self {
        let (mut graph, mut actions, mut schedules) = (String::new(), String::new(), String::new());
        let mut before = "";
        for (name, action) in steps {
            let kind = if (*name, *action) == GATE {
                "approval-gate".into()
            } else {
                actions += &format!("  {name}: {{{action}}}\n");
                schedules += &format!("  {name}: {{action: {name}}}\n");
                format!("schedule-fire, config: {{schedule_id: {name}}}")
            };
            graph += &format!("  - {{ref: {name}, kind: {kind}, depends_on: [{before}]}}\n");
            before = name;
        }
        let desk = Self::empty();
        desk.write("workflow.yaml", format!("name: chain\nsteps:\n{graph}"));
        desk.write("estate.yaml", format!("actions:\n{actions}schedules:\n{schedules}"));
        desk
    }

    /// A graph of one step, `act`, which runs this shell script.
    pub fn script(script: &str, settings: &str) -> Self {
        let desk = Self::chain(&[("act", &format!("command: [sh, act.sh], {settings}"))]);
        desk.write("act.sh", script);
        desk
    }

    pub fn with_variable(&self, name: &'static str, value: &str) -> Self {
        Self { variables: [&self.variables[..], &[(name, value.into())]].concat(), ..self.clone() }
    }

    /// Commands open the server's store directly.
    pub fn beside(&self, server: &Server) -> Self {
        Self { options: vec!["--data".into(), server.data().display().to_string()], ..self.clone() }
    }

    /// Commands go to the client's server, with its token.
    pub fn signed_in(&self, client: &Client) -> Self {
        Self {
            options: vec!["--url".into(), client.url()],
            ..self.with_variable("COUNTERSIGN_TOKEN", &client.token)
        }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn has(&self, file: &str) -> bool {
        self.path(file).exists()
    }

    pub fn read(&self, file: &str) -> String {
        text_of(&self.path(file))
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(file), contents).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        assert_mentions(&self.read(file), &[from]);
        self.write(file, self.read(file).replace(from, to));
    }

    /// Starts a command, split at spaces, and keeps its standard input open.
    pub fn start(&self, line: &str) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut command = countersign();
        command
            .args(line.split(' '))
            .args(&self.options)
            .envs(self.variables.clone())
            .current_dir(self.dir.path());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Process { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub async fn answering(&self, line: &str, input: &str) -> Ended {
        let mut process = self.start(line);
        process.type_in(input);
        process.child.stdin.take();
        process.end().await
    }

    pub async fn run(&self, line: &str) -> Ended {
        self.answering(line, "").await
    }

    /// The result of a command that must end with this status.
    pub async fn json_with(&self, status: i32, line: &str) -> Value {
        self.run(&format!("{line} --json")).await.expect(status).json()
    }

    pub async fn json(&self, line: &str) -> Value {
        self.json_with(exit::SUCCESS, line).await
    }

    pub async fn items(&self, line: &str) -> Vec<Value> {
        self.json(line).await["items"].as_array().unwrap().clone()
    }

    /// The id of the only item of a list, once it has one.
    pub async fn only(&self, line: &str) -> String {
        let listed = async || Some(self.items(line).await).filter(|items| !items.is_empty());
        let items = eventually(&format!("`{line}` lists something"), listed).await;
        assert_eq!(items.len(), 1, "{items:?}");
        text(&items[0]["id"]).into()
    }

    /// The status of each step of a run.
    pub async fn statuses(&self, run: &str) -> Vec<String> {
        let shown = self.json(&format!("show {run}")).await;
        shown["steps"].as_array().unwrap().iter().map(|step| text(&step["status"]).into()).collect()
    }

    pub async fn set_secret(&self, name: &str, value: &str) {
        self.answering(&format!("secret set {name}"), &format!("{value}\n")).await.expect(exit::SUCCESS);
    }
}

/// Output goes to files, so that the process never blocks on a full pipe. Dropping it is a SIGKILL.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn type_in(&mut self, text: &str) {
        // A command that has already ended is judged by its status.
        let _ = self.child.stdin.as_mut().unwrap().write_all(text.as_bytes());
    }

    pub async fn await_text(&mut self, wanted: &str) {
        eventually(&format!("`{wanted}` is printed"), async || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let said = text_of(self.stdout.path()) + &text_of(self.stderr.path());
            assert!(said.contains(wanted) || !has_ended, "it ended without `{wanted}`:\n{said}");
            said.contains(wanted).then_some(())
        })
        .await;
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub async fn end(mut self) -> Ended {
        let status = eventually("the command ends", async || self.child.try_wait().unwrap()).await;
        Ended {
            status: status.code(),
            stdout: text_of(self.stdout.path()),
            stderr: text_of(self.stderr.path()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Ended {
    status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.said());
        self
    }

    #[track_caller]
    pub fn mentions(self, parts: &[&str]) -> Self {
        assert_mentions(&self.said(), parts);
        self
    }

    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|cause| panic!("not JSON: {cause}\n{}", self.said()))
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into()
}

pub fn terminate(pid: u32) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::TERM).unwrap();
}
